"""Integrates out one unknown whose log density, given the others, is a kernel. Its prior may be mixed or truncated."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from bayesc import families
from bayesc.conjugacy.kernels import matching, substitution
from bayesc.conjugacy.kernels.matching import Term
from bayesc.conjugacy.kernels.registry import fitting
from bayesc.conjugacy.kernels.table import Kernel
from bayesc.conjugacy.separate import Piece, is_normal, split
from bayesc.conjugacy.squares import affine_squares
from bayesc.errors import ImproperError
from bayesc.expr import Interval, Node, affine, leaves, ops, substitute, variable_of
from bayesc.expr.solve import undone
from bayesc.families import Law, Mixture, Plain, Point, Truncated
from bayesc.families.nodes import greater, is_always, is_infinite, is_never, lesser
from bayesc.plan.cancellation import merged
from bayesc.plan.gaussian import dense
from bayesc.plan.part import Conditional, Derivation, Factor, Free
from bayesc.plan.problem import Problem
from bayesc.plan.rules import gaussian
from bayesc.plan.rules.interface import Match, take_apart

_BY_COMPONENT = "each component is updated on its own, and its weight is multiplied by its evidence"


class Integral(NamedTuple):
    rule: str
    log_mass: Node  # for each element of the unknown
    law: Law
    outer: Callable[..., Node] | None = None  # the unknown is this function of a variable with that law
    kernel: Kernel | None = None


Integrator = Callable[[Free, list[Piece]], Integral | None]
Integrated = tuple[Integral, list[Node]]  # with what the pieces hold beside the unknown


def candidates(problem: Problem) -> list[list[str]]:
    """Children before their parents. An unknown that bounds another must stay."""
    bounding = {name for free in problem.free.values() for name in free.lower.unknowns | free.upper.unknowns}
    return [[name] for name in reversed(problem.free) if name not in bounding]


def for_sampler(problem: Problem) -> list[list[str]]:
    """Only whole layers of groups pay: the sampler loses dimensions, and meets a density as simple as before."""
    parents = frozenset().union(*(free.prior.unknowns for free in problem.free.values()))
    layers = {name for name, free in problem.free.items() if free.node.size > 1 and free.domain.lower == 0} - parents
    return [names for names in candidates(problem) if names[0] in layers]


def match(problem: Problem, names: list[str]) -> Match | None:
    free, factors = problem.free[names[0]], problem.holding(names)
    mixed = [f for f in factors if f.is_prior and f.sources == (free.name,) and is_mixed(free.prior)]
    if free.domain.discrete or (is_mixed(free.prior) and not mixed):
        return None
    pieces, rest = take_apart([factor for factor in factors if factor not in mixed], free.node.unknowns)
    if integral := _over_prior(free, pieces, _by_squares):
        return _as_match(free, integral, [], rest)
    found = _by_kernels(free, pieces, problem.ranges) or _by_substitution(free, pieces, problem.ranges)
    return _as_match(free, *found, rest) if found else None


def _as_match(free: Free, integral: Integral, beside: list[Node], rest: list[Factor]) -> Match:
    variable, definitions, kernel = free.node, {}, integral.kernel
    derivation = Derivation(((_BY_COMPONENT, None),) if is_mixed(free.prior) else (), kernel)
    if integral.outer and kernel:
        variable = ops.unknown(f"{free.name}.inner", free.node.shape)
        definitions[free.node] = outer = integral.outer(ops, variable)
        subject = kernel.inner(ops, free.node) if kernel.inner else undone(outer, variable, free.node)
        derivation = Derivation((("change of variable to", subject),) if subject is not None else (), kernel, subject)
    log_mass = ops.broadcast(integral.log_mass, free.node.shape[: free.node.ndim - free.domain.rank])
    own = [factor for factor in rest if factor.sources == (free.name,)]
    log_masses = [*merged([log_mass, *(factor.node for factor in own)], free.prior, integral.law), *beside]
    others = [factor for factor in rest if factor not in own]
    return Match(integral.rule, log_masses, [Conditional(variable, integral.law)], definitions, others, derivation)


def _by_substitution(free: Free, pieces: list[Piece], ranges: Mapping[str, Interval]) -> Integrated | None:
    """A monotone function of the unknown may have a whole kernel, as pct / 100 has under a uniform prior."""
    ends = ops.core(free.lower), ops.core(free.upper)
    if free.domain.kind != "real" or is_mixed(free.prior) or not all(x.settled and not x.shape for x in ends):
        return None
    for change in substitution.changes(pieces, free.node, (float(ends[0].value), float(ends[1].value))):
        inner = replace(free, lower=ops.number(change.ends[0]), upper=ops.number(change.ends[1]))
        found = _by_kernels(inner, change.pieces(pieces, free.node), {**ranges, free.name: change.ends})
        if found and not (found[0].outer or isinstance(found[0].law, Truncated) or _overflows(found[0].law)):
            return found[0]._replace(outer=change.outer), found[1]
    return None


def _overflows(law: Law) -> bool:
    """Whether some of its mass lies beyond double precision, where the unknown itself need not."""
    beyond = law.log_mass(1e300, ops.INFINITY)
    return beyond.settled and bool((beyond.value > -40).any())


def _by_kernels(free: Free, pieces: list[Piece], ranges: Mapping[str, Interval]) -> Integrated | None:
    # The plain pieces alone rule out most unknowns, and need no algebra.
    plain = matching.terms([p for p in pieces if is_normal(p.function, free.node.unknowns)], free.node, ranges)
    if not any(fitting(plain)):
        return None
    terms = matching.terms(pieces, free.node, ranges)
    bound = [term for term in terms if term.form != "1"]

    def by_kernel(part: Free, own: list[Piece]) -> Integral | None:
        more = matching.terms(own, free.node, ranges)
        found = _by_kernel(part, [*bound, *more])
        rest = [_by_element(term.piece.node, free) for term in more if term.form == "1"]
        return found and found._replace(log_mass=ops.add(found.log_mass, *rest))

    found = _over_prior(free, [term.piece for term in bound], lambda part, every: by_kernel(part, every[len(bound) :]))
    return found and (found, [term.piece.node for term in terms if term.form == "1"])


def is_mixed(law: Law) -> bool:
    return isinstance(law.base if isinstance(law, Truncated) else law, Mixture)


def _by_element(node: Node, free: Free) -> Node:
    """A term of the unknown's own density, with one entry for each of its values."""
    shape = free.node.shape[: free.node.ndim - free.domain.rank]
    return ops.total(node, tuple(range(len(shape), node.ndim)))


def _over_prior(free: Free, pieces: list[Piece], integrator: Integrator) -> Integral | None:
    """Each component of a mixture updates on its own, and is weighed by its evidence."""
    prior = free.prior
    if not is_mixed(prior):
        return integrator(free, pieces)
    mixture = prior.base if isinstance(prior, Truncated) else prior
    assert isinstance(mixture, Mixture)
    found = [_component(free, part, pieces, integrator) for part in mixture.parts]
    integrals = [integral for integral in found if integral and not integral.outer]
    if len(integrals) < len(found):
        return None
    logs = [ops.log(w) + integral.log_mass for w, integral in zip(mixture.weights, integrals, strict=True)]
    total = reduce(ops.logaddexp, logs)
    law = Mixture([ops.apply("exp", log - total) for log in logs], [integral.law for integral in integrals])
    kept = mixture.log_mass(prior.lower, prior.upper) if isinstance(prior, Truncated) else 0
    first = next((integral for integral in integrals if not isinstance(integral.law, Point)), integrals[0])
    return first._replace(log_mass=total - kept, law=law)


def _component(free: Free, law: Law, pieces: list[Piece], integrator: Integrator) -> Integral | None:
    if isinstance(law, Point):
        return _at_point(free, law, pieces)
    lower, upper = law.bounds()
    part = Free(free.node, law.domain, greater(free.lower, lower), lesser(free.upper, upper), law)
    if law.domain.discrete or part.lower.unknowns or part.upper.unknowns:
        return None
    if is_mixed(law):
        return _over_prior(part, pieces, integrator)
    own = split(law.log_density(free.node), free.node.unknowns)
    found = integrator(part, pieces + [piece for piece in own if piece.function is not ops.ONE])
    rest = [_by_element(piece.node, free) for piece in own if piece.function is ops.ONE]
    return found and found._replace(log_mass=ops.add(found.log_mass, *rest))


def _at_point(free: Free, point: Point, pieces: list[Piece]) -> Integral | None:
    totals = [ops.where((point.value >= free.lower) * (point.value <= free.upper), 0, -ops.INFINITY)]
    for piece in pieces:
        mentions = [leaf for leaf in leaves(piece.function) if free.name in leaf.unknowns]
        if free.node.shape and (len(mentions) != 1 or variable_of(mentions[0]) is not free.node):
            return None
        value = substitute(piece.node, {free.node: ops.broadcast(point.value, free.node.shape)})
        totals.append(matching.collect(value, mentions[0] if free.node.shape else free.node))
    return Integral("Point", ops.add(*totals), point)


def _by_squares(free: Free, pieces: list[Piece]) -> Integral | None:
    """The Gaussian kernel of one unknown, which may be bounded, and tilted by a linear term."""
    names = free.node.unknowns
    linear = [piece for piece in pieces if variable_of(piece.function) is free.node]
    squares = affine_squares([piece for piece in pieces if piece not in linear], names)
    if free.domain.kind != "real" or not squares or any(square.covariance is not None for square, _ in squares):
        return None
    if any(affine(piece.function, names) is None for piece in linear):
        return None
    tilt = ops.add(*(matching.collect(ops.broadcast(p.coefficient, p.shape), p.function) for p in linear))
    found = dense.integrate_one(free.node, squares, tilt)
    if found is None or not matching.is_valid(found[1]):
        return None
    return _confined(gaussian.NAME, *found, free.lower, free.upper)


def _by_kernel(free: Free, terms: Sequence[Term]) -> Integral | None:
    """By a kernel on just the unknown's support if there is one, and otherwise by one that must be truncated."""
    truncated, improper = None, False
    for kernel in fitting(terms, lambda kernel: kernel.support.kind == free.domain.kind):
        found = _normalised(kernel, free, terms)
        if found and not isinstance(found.law, Truncated):
            return found
        truncated = truncated or found
        improper = improper or (_spans(kernel, free) and not found)
    if improper and not truncated and not free.prior.proper:
        raise ImproperError(
            f"the posterior of {free.name} is improper: prior times likelihood has no finite integral",
            fix=f"give {free.name} a proper prior, or more data",
        )
    return truncated


def _spans(kernel: Kernel, free: Free) -> bool:
    """Whether the kernel's support is the unknown's."""
    starts = (
        is_never(free.lower <= 0) if kernel.starts_at_bound else is_always(ops.equal(free.lower, kernel.support.lower))
    )
    return starts and is_always(ops.equal(free.upper, kernel.support.upper))


def _normalised(kernel: Kernel, free: Free, terms: Sequence[Term]) -> Integral | None:
    support, lower, upper = kernel.support, free.lower, free.upper
    for outside in (lower < support.lower, upper > support.upper):
        if outside.unknowns or (outside.settled and outside.value.any()):
            return None
    posterior = kernel.posterior(*matching.coefficients(terms, kernel, free.node), *[lower] * kernel.starts_at_bound)
    if not matching.is_valid(posterior):
        return None
    log_mass = matching.log_normaliser(kernel, posterior, free.node)
    if support.rank or _is_own_family(free, posterior):
        return Integral(kernel.name, log_mass, posterior, kernel=kernel)
    if kernel.inner:
        lower, upper = kernel.inner(ops, lower), kernel.inner(ops, upper)
    least, most = posterior.bounds()
    if any(test.settled and test.value.any() for test in (lower < least, upper > most)):
        return None
    found = _confined(kernel.name, log_mass, posterior, lower, upper)
    if isinstance(found.law, Truncated) and posterior.unknowns and not _has_own_base(free, posterior):
        return None  # the arguments might leave their domain where the truncated kernel is still proper
    return found._replace(outer=kernel.outer, kernel=kernel)


def _is_own_family(free: Free, posterior: Plain) -> bool:
    """Whether the prior is of the posterior's family, and nothing has narrowed its support."""
    prior = free.prior
    return isinstance(prior, Plain) and prior.family is posterior.family and prior.bounds() == (free.lower, free.upper)


def _has_own_base(free: Free, posterior: Plain) -> bool:
    prior = free.prior.base if isinstance(free.prior, Truncated) else free.prior
    return isinstance(prior, Plain) and prior.family is posterior.family


def _confined(rule: str, log_mass: Node, posterior: Plain, lower: Node, upper: Node) -> Integral:
    least, most = posterior.bounds()
    lower = -ops.INFINITY if lower is least or is_always(lower <= least) else lower
    upper = ops.INFINITY if upper is most or is_always(upper >= most) else upper
    if is_infinite(lower) and is_infinite(upper):
        return Integral(rule, log_mass, posterior)
    return Integral(rule, log_mass + posterior.log_mass(lower, upper), families.Truncated(posterior, lower, upper))
