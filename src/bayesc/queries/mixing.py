"""A law whose arguments are a grid's unknowns, averaged over the grid's nodes."""

import numpy as np

from bayesc import marginals
from bayesc.engines.result import Result
from bayesc.expr import Array, Callback, Program, Shape, ops
from bayesc.families import Law, Plain
from bayesc.marginals import Marginal

_FAINT = 1e-6  # the weight of the outermost nodes, whose share of a variance betrays a heavy tail


def over_nodes(law: Law, shape: Shape, result: Result) -> Marginal | None:
    """None if no nodes are close enough for the law: the mixture would be a comb."""
    summed = all(free.domain.discrete for free in result.part.free)
    if not summed and any(end.unknowns for end in law.bounds() if not law.domain.discrete):
        return None
    nodes = [node for node, _ in law.ranked_nodes()]
    program = Program(nodes)

    def components(values: dict[str, Array]) -> Marginal:
        arrays, count = dict(zip(nodes, program(values), strict=True)), next(iter(values.values())).shape[-1]
        at_nodes = law.map_ranked(lambda node, rank: ops.data("", np.moveaxis(arrays[node], -1, -1 - rank)))
        return marginals.of_law(at_nodes, (*shape, count))

    if (found := result.mixture(components)) is None:
        return None
    (parts, weights), mixed = found, marginals.Compound(*found)
    with np.errstate(all="ignore"):
        squares = np.square(parts.mean() - (parts.mean() @ weights)[..., None]) + np.square(parts.sd())
        heavy = ~(squares @ (weights * _faint(weights)) < 1e-3 * (squares @ weights))
    return _with_exact_moments(mixed, law, result) if heavy.any() else mixed


def _faint(weights: Array) -> Array:
    ordered = np.sort(weights)
    return weights < ordered[np.searchsorted(ordered.cumsum(), _FAINT)]


def _with_exact_moments(mixed: Marginal, law: Law, result: Result) -> Marginal:
    """From the engine, which follows the tails beyond its nodes."""
    if (
        not (isinstance(law, Plain) and law.family.mean and law.family.variance)
        or law.shape != ops.add(*law.args).shape
    ):
        return mixed
    means, variances = (ops.call(Callback("moment", f), *law.args) for f in (law.family.mean, law.family.variance))
    mean = result.expectation(means)[0]
    variance = result.expectation(variances + (means - np.nan_to_num(mean)) ** 2)[0]
    if np.isinf(variance).any() and law.domain.lower == -np.inf:
        # With an infinite mean spread, both tails have infinite means.
        spread = result.expectation(ops.where(variances < np.inf, ops.sqrt(variances), 0))[0]
        mean = np.where(np.isinf(spread), np.nan, mean)
    return mixed.with_moments(mean, np.sqrt(variance))
