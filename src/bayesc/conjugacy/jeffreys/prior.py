"""Jeffreys' prior: the root of a variable's Fisher information, with the factors that are free of it dropped."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from bayesc import families
from bayesc.conjugacy.jeffreys.allowed import allowed
from bayesc.conjugacy.jeffreys.information import information, log_likelihood_pieces
from bayesc.conjugacy.kernels import matching
from bayesc.conjugacy.kernels.registry import fitting
from bayesc.conjugacy.kernels.table import BUILT_IN, Kernel
from bayesc.conjugacy.separate import split, with_last_axes
from bayesc.conjugacy.squares import affine_squares
from bayesc.conjugacy.symbolic.asking import ask_sympy
from bayesc.conjugacy.symbolic.trees import is_dense, to_node, to_tree
from bayesc.errors import SpecError
from bayesc.expr import Array, Interval, Node, Shape, affine, evaluate, interval, ops, substitute, walk
from bayesc.expr.intervals import without_abs
from bayesc.families import Censored, Derived, Flat, Law, Mixture, Plain, Point, Truncated
from bayesc.numerics import rules

Child = tuple[Law, Shape, Node | None]  # a variable's law, its shape, and the weights of its rows

_RATIONAL = frozenset({"add", "mul", "weigh", "div", "pow", "exp", "log", "logaddexp"})
_MOST_NODES = 80


class _Share(NamedTuple):
    """What the rows of one child tell about a pair of mentions of the variable: `scale * varying` each."""

    scale: Node
    varying: Node
    mentions: tuple[Node, Node]
    rows: Shape


def prior(variable: Node, children: Sequence[Child], bounds: Sequence[Node] = (), with_mass: bool = True) -> Law:
    """`children` depend on `variable` directly, and their information adds. `bounds` truncate the prior.

    Its mass may be a quadrature of quadratures, which a caller that wants only the form can do without.
    """
    # When a study would have stopped watching each row is not in the data, so censoring plays no part.
    children = [(law.base if isinstance(law, Censored) else law, shape, weight) for law, shape, weight in children]
    laws = [law for law, _, _ in children]
    if not laws:
        raise _refusal(variable, "no observed variable depends on it")
    for law in laws:
        _check_regular(variable, law)
    if (law_of_block := _by_determinant(variable, laws)) is not None:
        return law_of_block
    ends = _within(variable, allowed(variable, laws), bounds)
    if all(_is_quadratic(law, variable) for law in laws):
        return Flat(*ends)
    shares = [share for child in children for share in _shares(variable, child, ends)]
    if all(share.varying is ops.ONE for share in shares):
        return Flat(*ends)
    independent = not variable.shape or all(_is_alone(share, variable) for share in shares)
    log_density = without_abs(_log_information(variable, shares), {variable.attr: ends}) / 2
    return _normalised(variable, log_density, ends, by_quadrature=independent and with_mass)


def _within(variable: Node, ends: Interval, bounds: Sequence[Node]) -> Interval:
    if not bounds:
        return ends
    if not all(bound.settled and bound.size == 1 for bound in bounds):
        raise _refusal(variable, "the bounds of its truncation are not two known numbers")
    lower, upper = max(ends[0], bounds[0].value.item()), min(ends[1], bounds[1].value.item())
    if lower >= upper:
        raise _refusal(variable, "the likelihood allows no value between its bounds")
    return lower, upper


def _refusal(variable: Node, reason: str) -> SpecError:
    name = variable.attr
    return SpecError(f"{name} has no Jeffreys prior, because {reason}", fix=f"give {name} another prior")


def _check_regular(variable: Node, law: Law) -> None:
    name = variable.attr
    if isinstance(law, Plain):
        for key, argument in law.written.items():
            if name in argument.unknowns and law.family.keywords[key].discrete:
                raise _refusal(variable, f"{law.name}'s {key} is a whole number, which has no Fisher information")
    value = ops.data("", None, law.shape)
    if any(name in slack.unknowns for slack in law.support_constraints(value)) or (
        isinstance(law, Point) and name in law.unknowns
    ):
        raise _refusal(variable, f"it moves the support of a {law.name}, where the Fisher information is undefined")
    for part in law.parts if isinstance(law, Mixture) else [law.base] if isinstance(law, Truncated) else []:
        _check_regular(variable, part)


def _by_determinant(variable: Node, laws: Sequence[Law]) -> Law | None:
    """For a simplex or a covariance. Each kernel fixes the information up to a factor, whatever the likelihood."""
    kinds = {
        law.family.keywords[key].kind
        for law in laws
        if isinstance(law, Plain)
        for key, argument in law.written.items()
        if _is_mention(ops.core(ops.split_scalar(argument)[1]), variable) and variable.shape
    }
    kernels = [kernel for kernel in BUILT_IN if kernel.support.rank and kernel.support.kind in kinds]
    if not kernels:
        return None
    support = kernels[0].support
    pieces = [piece for law in laws for piece in log_likelihood_pieces(law, variable)]
    terms = matching.terms(pieces, variable, {variable.attr: (support.lower, support.upper)})
    if not any(fitting(terms, kernels.__contains__)):  # the determinants below hold for these bases alone
        raise _refusal(variable, "the determinant of its information has no closed form")
    size = variable.shape[-1]
    if support.shares:  # the information is diag(1 / p)
        return families.DIRICHLET(ops.broadcast(0.5, (size,)))
    return Derived(lambda x: -(size + 1) / 2 * ops.logdet(x), domain=support)  # and here it is inv(x) ⊗ inv(x)


def _is_mention(node: Node, variable: Node) -> bool:
    return node is variable or (node.op == "take" and node.args[0] is variable and not node.args[1].unknowns)


def _is_quadratic(law: Law, variable: Node) -> bool:
    """Whether the variable only shifts a quadratic form, whose curvature is constant."""
    if not law.domain.rank:
        return False
    squares = affine_squares(log_likelihood_pieces(law, variable), variable.unknowns)
    return squares is not None and all(square.covariance is not None for square, _ in squares)


def _shares(variable: Node, child: Child, ends: Interval) -> list[_Share]:
    law, shape, weight = child
    rows, count = shape[: len(shape) - law.domain.rank], ops.ONE if weight is None else weight
    factored = {pair: _factored(ops.core(term), variable, ends) for pair, term in information(law, variable).items()}
    return [_Share(count * scale, varying, pair, rows) for pair, (scale, varying) in factored.items()]


def _factored(term: Node, variable: Node, ends: Interval) -> tuple[Node, Node]:
    """What is free of the variable, and the rest."""
    free = [factor for factor in ops.factors_of(term) if variable.attr not in factor.unknowns]
    rest = ops.mul(*(factor for factor in ops.factors_of(term) if variable.attr in factor.unknowns))
    is_power = ops.split_power(rest)[0].op in ("number", "unknown")
    if is_power or sum(1 for _ in walk([rest], lambda node: node.op in _RATIONAL)) > _MOST_NODES:
        return ops.mul(*free), rest
    symbols: dict[Node, str] = {}
    tree = to_tree(rest, lambda node: node.op in _RATIONAL, symbols)
    if is_dense(tree):
        return ops.mul(*free), rest
    positive = {name: interval(node, {variable.attr: ends})[0] >= 0 for node, name in symbols.items()}
    varying = [name for node, name in symbols.items() if variable.attr in node.unknowns]
    named = {name: node for node, name in symbols.items()}
    scale, rest = (to_node(factor, named) for factor in ask_sympy("factors", tree, varying, positive))
    return ops.mul(*free, scale), rest


def _log_information(variable: Node, shares: list[_Share]) -> Node:
    """For each element of the variable."""
    alike = {_for_each_element(share, variable) for share in shares}
    if len(alike) == 1 and (varying := alike.pop()) is not None:
        return _log_of_factors(varying)
    factors = [set(ops.factors_of(share.scale)) for share in shares]
    common = {factor for factor in set.intersection(*factors) if not factor.shape}
    totals = []
    for share in shares:
        scale, varying, (first, second), rows = share
        kept = ops.mul(*(factor for factor in ops.factors_of(scale) if factor not in common))
        values = ops.broadcast(kept * varying, rows)
        if _is_alone(share, variable):
            totals.append(matching.collect(values, first))
        else:
            both = with_last_axes(values, 1) * _jacobian(first, variable) * _jacobian(second, variable)
            totals.append(ops.reshape(ops.total_to(both, (variable.size,)), variable.shape))
    return ops.log(ops.abs(ops.add(*totals)))


def _for_each_element(share: _Share, variable: Node) -> Node | None:
    """The varying factor in terms of the variable itself, if it is the same in all the rows of an element."""
    mention = share.mentions[0]
    alone = substitute(share.varying, {mention: ops.unknown("one element")})
    alike = _is_alone(share, variable) and not alone.shape and variable.attr not in alone.unknowns
    return substitute(share.varying, {mention: variable}) if alike else None


def _is_alone(share: _Share, variable: Node) -> bool:
    """Whether each row tells of just one element."""
    first, second = share.mentions
    return first is second and _is_mention(first, variable)


def _log_of_factors(varying: Node) -> Node:
    return ops.add(
        *(exponent * ops.log(ops.abs(base)) for base, exponent in map(ops.split_power, ops.factors_of(varying)))
    )


def _jacobian(mention: Node, variable: Node) -> Node:
    form = affine(mention, variable.unknowns)
    if form is None:
        raise _refusal(variable, f"bayesc cannot carry its information through {mention!r}")
    return form.matrix(variable, mention.shape)


def _normalised(variable: Node, log_density: Node, ends: Interval, by_quadrature: bool) -> Law:
    """A family if it is one, else with its mass found by quadrature, else improper."""
    terms = matching.terms(split(log_density, variable.unknowns), variable, {variable.attr: ends})

    def is_on_support(kernel: Kernel) -> bool:
        return kernel.support[:2] == ends and not (kernel.support.rank or kernel.starts_at_bound or kernel.inner)

    kernel = None  # if one fits with its arguments out of their domains, the prior is improper
    for kernel in fitting(terms, is_on_support):
        law = kernel.posterior(*map(ops.core, matching.coefficients(terms, kernel, variable)))
        if all(argument.settled for argument in law.args) and matching.is_valid(law):
            return law.map(_as_number)
    known = by_quadrature and log_density.unknowns == variable.unknowns and not log_density.has_symbols
    mass = _log_mass(variable, log_density, ends) if known and kernel is None else None
    whole = log_density if mass is None else log_density - mass
    return Derived(lambda x: substitute(whole, {variable: x}), *ends, proper=mass is not None)


def _as_number(argument: Node) -> Node:
    values = argument.value
    return ops.number(float(values.flat[0])) if (values == values.flat[0]).all() else argument


def _rule_on(lower: float, upper: float, count: int) -> tuple[Array, Array]:
    if lower == -inf and upper == inf:
        return rules.sinh_trapezoid_between(-1e28, 1e28, count, core=1e-6)
    if upper - lower < inf:
        p, weights = rules.tanh_sinh(count, 6.15 / count)  # to within 2e-15 of each end
        return lower + (upper - lower) * p, (upper - lower) * weights
    p, weights = rules.tanh_sinh(count, 7.87 / count)  # odds from 1e-35 to 1e35
    return lower + p / p[::-1] if lower > -inf else upper - p / p[::-1], weights / p[::-1] ** 2


@np.errstate(all="ignore")
def _log_mass(variable: Node, log_density: Node, ends: Interval) -> Array | None:
    """Of each element, by rules under which any integrable tail falls fast. None if one does not."""
    last = None
    for count in (2**9, 2**11, 2**13):
        x, weights = _rule_on(*ends, count)
        logs = evaluate(log_density, {variable.attr: np.broadcast_to(x, variable.shape + x.shape)}) + np.log(weights)
        logs = np.where(np.isfinite(logs), logs, -inf)
        mass = logsumexp(logs, axis=-1)
        if not (np.maximum(logs[..., 0], logs[..., -1]) < mass - 13).all():
            return None
        if last is not None and np.allclose(mass, last, rtol=0, atol=1e-6):
            return mass
        last = mass
    return None
