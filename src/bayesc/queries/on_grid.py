"""A law whose arguments are a grid's unknowns, averaged over the grid's nodes."""

from collections.abc import Callable, Mapping

import numpy as np

from bayesc import marginals
from bayesc.engines.result import Result
from bayesc.expr import Array, Callback, Node, Program, Shape, gather, ops
from bayesc.families import Law, Plain
from bayesc.marginals import Marginal

_FAINT = 1e-6  # the weight of the outermost nodes, whose share of a variance betrays a heavy tail
_AGREED = 3e-5  # of an sd
_TRIED = 4


def components_of(law: Law, shape: Shape) -> Callable[[Mapping[str, Array]], Marginal]:
    """A function from a batch of values of the law's unknowns to the law at each, in a new last axis."""
    nodes = [node for node, _ in law.ranked_nodes()]
    program = Program(nodes)

    def components(values: Mapping[str, Array]) -> Marginal:
        arrays = dict(zip(nodes, program(values), strict=True))
        at_nodes = law.map_ranked(
            lambda node, rank: ops.data("", np.moveaxis(arrays[node], -1, -1 - rank) if rank else arrays[node])
        )
        return marginals.of_law(at_nodes, (*shape, next(iter(values.values())).shape[-1]))

    return components


def over_nodes(law: Law, shape: Shape, result: Result, light_tailed: bool) -> Marginal | None:
    """None if the nodes are too far apart for a smooth mixture. `light_tailed` if every moment is finite."""
    summed = all(free.domain.discrete for free in result.part.free)
    if not summed and any(end.unknowns for end in law.bounds() if not law.domain.discrete):
        return None
    components = components_of(law, shape)
    if (found := result.mixture(components)) is None:
        return None
    mixed = marginals.Compound(found.parts, found.weights)
    explosive = isinstance(law, Plain) and law.family.explosive
    if not explosive and not _is_heavy(mixed):
        return mixed
    if light_tailed and not explosive:
        finer = marginals.Compound(components(result.values), result.weights)
        if np.all(np.abs(finer.mean() - mixed.mean()) + np.abs(finer.sd() - mixed.sd()) < _AGREED * finer.sd()):
            return mixed.with_moments(finer.mean(), finer.sd())
    return with_exact_moments(mixed, law, result)


@np.errstate(all="ignore")
def _is_heavy(mixed: marginals.Compound) -> bool:
    (means, sds), (mean, sd), weights = mixed.parts.mean_and_sd(), mixed.mean_and_sd(), mixed.weights
    ordered = np.sort(weights)
    faint = (weights < ordered[ordered.cumsum().searchsorted(_FAINT)]).nonzero()[0]
    squares = np.square(means.take(faint, -1) - mean[..., None]) + np.square(sds.take(faint, -1))
    return not ((squares @ weights[faint] < 1e-3 * sd**2) & (sd < np.inf)).all()


def mean_of(law: Plain) -> Node:
    assert law.family.mean
    if law.family.log_mean:
        return ops.apply("exp", law.family.log_mean(ops, *law.args))
    return ops.call(Callback("mean", law.family.mean), *law.args)


def with_exact_moments(mixed: Marginal, law: Law, result: Result) -> Marginal:
    """From the engine, which follows the tails beyond its nodes. Among many elements, a few are tried first."""
    if not (isinstance(law, Plain) and law.family.mean and law.family.variance):
        return mixed
    if law.shape != ops.add(*law.args).shape:
        return mixed
    if mixed.size > _TRIED and law.shape == mixed.shape:
        rough = np.array([mixed.mean().ravel(), mixed.sd().ravel()])
        tried = rough[1].argsort()[np.linspace(0, mixed.size - 1, _TRIED).astype(np.intp)]
        few = law.map(lambda part: gather(ops.broadcast(part, law.shape), tried) if part.shape else part)
        assert isinstance(few, Plain)
        exact = np.array(_exact_moments(few, result))
        shared = [np.unique(row) if not np.isfinite(row).any() else row[:0] for row in exact]
        agreed = np.abs(exact - rough[:, tried]) < _AGREED * rough[1, tried]
        if all(len(value) == 1 or row.all() for value, row in zip(shared, agreed, strict=True)):
            moments = (
                value[0] if len(value) else row.reshape(mixed.shape) for value, row in zip(shared, rough, strict=True)
            )
            return mixed.with_moments(*moments)
    return mixed.with_moments(*_exact_moments(law, result))


def _exact_moments(law: Plain, result: Result) -> tuple[Array, Array]:
    assert law.family.variance
    means, variances = mean_of(law), ops.call(Callback("variance", law.family.variance), *law.args)
    mean = result.expectation(means)[0]
    if not np.isfinite(mean).any():
        return mean, np.full(mean.shape, np.nan)
    variance = result.expectation(variances + (means - np.nan_to_num(mean, posinf=0, neginf=0)) ** 2)[0]
    if law.family.log_mean:
        square = result.expectation(mean_of(law.family.images["square"](*law.args)))[0]
        variance = np.where(np.isinf(square), np.inf, variance)
    if np.isinf(variance).any() and law.domain.lower == -np.inf:
        # With an infinite mean spread, both tails have infinite means.
        spread = result.expectation(ops.where(variances < np.inf, ops.sqrt(variances), 0))[0]
        mean = np.where(np.isinf(spread), np.nan, mean)
    return mean, np.sqrt(variance)
