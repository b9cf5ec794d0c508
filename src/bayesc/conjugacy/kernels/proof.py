"""Proves a rule, or checks a family, before it is used. A proof is remembered until its code changes."""

import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from inspect import getsourcefile
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from bayesc import cache
from bayesc.conjugacy.kernels import matching
from bayesc.conjugacy.kernels.table import Kernel
from bayesc.conjugacy.separate import split
from bayesc.conjugacy.symbolic.asking import ask_sympy
from bayesc.conjugacy.symbolic.trees import to_tree
from bayesc.errors import PluginError
from bayesc.expr import ELEMENTWISE, Array, Node, evaluate, numeric, ops, walk
from bayesc.families import Domain, Family, Plain

_TRIALS, _POINTS, _TOLERANCE, _MOST_TERMS = 3, 4, 1e-6, 100_000
_SIZE = 2  # of a trial vector or matrix


class _Disproved(Exception):
    pass


def prove(item: Family | Kernel) -> None:
    """Raises PluginError, with the reason, unless the item is sound."""
    kind = "rule" if isinstance(item, Kernel) else "family"
    try:
        x = ops.unknown("x", (_SIZE,) * item.support.rank)
        functions: list[Any]
        if isinstance(item, Kernel):
            check, functions = partial(check_rule, item), [item.basis, item.posterior]
            law = _symbolic_posterior(item, x)[1]
            claims = [item.log_density(x, law), *item.basis(ops, x), *([item.outer(ops, x)] if item.outer else [])]
        else:
            check, functions = partial(check_family, item), [item.log_density, item.bounds]
            law = item(*(ops.unknown(name, (_SIZE,) * domain.rank) for name, domain in item.arguments.items()))
            claims = [law.log_density(x)]
        steps = [(node.op, repr(node)) for node in walk([*claims, *law.bounds()])]
        files = [getsourcefile(f) for f in [*functions, law.family.log_density] if hasattr(f, "__code__")]
        sources = (__file__, *(file for file in files if file and Path(file).is_file()))
        key = repr([kind, item.support, law.family.support, law.family.arguments, steps])
        cache.remember("proof", key, check, sources)
    except _Disproved as fault:
        raise PluginError(f"the {kind} {item.name} is refused: {fault}") from None
    except Exception as error:
        cause = f"the {kind} {item.name} is refused: it raises {type(error).__name__}: {error}"
        raise PluginError(cause, fix="write its formulas with arithmetic and the functions of `m` alone") from error


def check_rule(kernel: Kernel) -> None:
    """The kernel identity in symbols, and then Bayes' rule in numbers."""
    if kernel.support.discrete:
        raise _Disproved("its support is discrete, and such unknowns are summed without a rule")
    x = ops.unknown("x", (_SIZE,) * kernel.support.rank)
    given, posterior = _symbolic_posterior(kernel, x)
    try:
        distinct = len(matching.basis_forms(kernel)) == len(given) and "" not in matching.basis_forms(kernel)
    except ValueError:
        distinct = False
    if not distinct:
        raise _Disproved("each function of its basis must be one term in x, and no two may be alike")
    pieces = split(kernel.log_density(x, posterior), x.unknowns)
    terms = matching.terms(pieces, x, {"x": (kernel.support.lower, kernel.support.upper)})
    for term in matching.misfits(terms, kernel):
        if not _vanishes(term.piece.coefficient):
            raise _Disproved(f"the log density of {posterior} has the term {term.piece.node}, outside the basis")
    found = matching.coefficients(terms, kernel, x)
    for function, wanted, actual in zip(kernel.basis(ops, x), given, found, strict=True):
        if not _vanishes(actual - wanted):
            raise _Disproved(f"in {posterior} the term {function} has the coefficient {actual}, not {wanted}")
    _check_bayes_rule(kernel, x)


def _symbolic_posterior(kernel: Kernel, x: Node) -> tuple[list[Node], Plain]:
    given = [ops.unknown(f"c{i + 1}", function.shape) for i, function in enumerate(kernel.basis(ops, x))]
    return given, kernel.posterior(*given, *[ops.unknown("bound")] * kernel.starts_at_bound)


def _vanishes(difference: Node) -> bool:
    if ops.core(difference) is ops.ZERO:
        return True
    symbols: dict[Node, str] = {}
    tree = to_tree(difference, lambda node: node.op in ELEMENTWISE and node.op != "call", symbols)
    return bool(ask_sympy("vanishes", tree, list(symbols.values())))


def _check_bayes_rule(kernel: Kernel, x: Node) -> None:
    """prior * likelihood = posterior * evidence, where the likelihood is the kernel and the evidence an integral."""
    rng, basis = np.random.default_rng(0), kernel.basis(ops, x)
    members = list(islice(_members(kernel, basis, rng), 2 * _TRIALS))
    if len(members) < 2:
        raise _Disproved("no coefficients that were tried give its posterior valid arguments")
    for (before, prior), (after, posterior) in zip(members[::2], members[1::2], strict=False):
        gains = zip(before, after, basis, strict=True)
        joint = kernel.log_density(x, prior) + ops.add(*(ops.total((new - old) * f) for old, new, f in gains))
        lower, upper = (1.0, np.inf) if kernel.starts_at_bound else kernel.support[:2]
        if posterior.family.periodic:
            lower, upper = (float(end.value) for end in posterior.bounds())
        points = np.stack([_inside(kernel.support.within(lower, upper), rng) for _ in range(_POINTS)], axis=-1)
        gaps = evaluate(joint - kernel.log_density(x, posterior), {"x": points})
        inner = kernel.inner(ops, x) if kernel.inner else x
        if not (x.shape or evaluate(posterior.allows(inner), {"x": points}).all()):
            raise _Disproved(f"{posterior} does not cover the rule's support")
        if kernel.outer and not np.allclose(evaluate(kernel.outer(ops, inner), {"x": points}), points):
            raise _Disproved("its `outer` does not undo its `inner`")
        masses = [] if x.shape else [_mass(f, lower, upper) for f in (joint - gaps[0], kernel.log_density(x, prior))]
        if not np.allclose([*np.exp(gaps - gaps[0]), *masses], 1, rtol=0, atol=_TOLERANCE):
            raise _Disproved(
                f"Bayes' rule fails from {prior} to {posterior}: they do not integrate to 1 on its support"
            )


def _members(kernel: Kernel, basis: Sequence[Node], rng: np.random.Generator) -> Iterator[tuple[list[Array], Plain]]:
    """Coefficients of either sign for which the kernel is a distribution."""
    for _ in range(200):
        sizes = [
            _inside(kernel.support, rng) + np.eye(_SIZE) if f.ndim == 2 else rng.uniform(1, 6, f.shape) for f in basis
        ]
        coefficients = [size * rng.choice([1, 1, -1]) for size in sizes]
        law = kernel.posterior(*map(ops.as_node, coefficients), *[ops.ONE] * kernel.starts_at_bound)
        if _is_valid(law.family, [argument.value for argument in law.args]):
            yield coefficients, law


def check_family(family: Family) -> None:
    """A density that does not integrate to 1 would give wrong posteriors for its arguments, and no sign of it."""
    if not family.name.isidentifier():
        raise _Disproved("its name must be one that a spec can call")
    rng = np.random.default_rng(0)
    trials = ([_inside(domain, rng) for domain in family.arguments.values()] for _ in range(200))
    for arguments in islice(
        (trial for trial in trials if _is_valid(family, trial)), _TRIALS * (not family.support.rank)
    ):
        law = family(*arguments)
        density, (lower, upper) = law.log_density(ops.unknown("x")), (float(end.value) for end in law.bounds())
        if family.support.discrete:
            values = np.arange(max(lower, -_MOST_TERMS), min(upper, _MOST_TERMS) + 1)
            values = values[family.support.contains(values)]
            terms = np.broadcast_to(np.exp(evaluate(density, {"x": values})), values.shape)
            mass, unseen = terms.sum(), 100 * _MOST_TERMS * terms[np.abs(values) == _MOST_TERMS].sum()
        else:
            mass, unseen = _mass(density, lower, upper), 0.0
        if not -_TOLERANCE - unseen <= mass - 1 <= _TOLERANCE:
            raise _Disproved(f"the density of {law} has a total of {mass:.7g}, not 1")


def _is_valid(family: Family, arguments: Sequence[Array]) -> bool:
    inside = (domain.contains(value).all() for domain, value in zip(family.arguments.values(), arguments, strict=True))
    return all(inside) and all(np.all(condition.slack(numeric, *arguments) > 0) for condition in family.conditions)


def _inside(domain: Domain, rng: np.random.Generator) -> Array:
    """A value of moderate size."""
    start = domain.lower if domain.lower > -np.inf else min(domain.upper, 2) - 4
    values = start + min(domain.upper - start, 12 if domain.discrete else 4) * rng.uniform(
        0.25, 0.9, (_SIZE,) * domain.rank
    )
    return domain.trial(values)


def _mass(log_density: Node, lower: float, upper: float) -> float:
    from scipy import integrate

    def density(x: float) -> float:
        return np.exp(evaluate(log_density, {"x": np.array([x])})[0])

    with warnings.catch_warnings(action="ignore"):
        return integrate.quad(density, lower, upper, epsabs=1e-10, epsrel=1e-10, limit=200)[0]
