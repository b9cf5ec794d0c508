"""A law whose arguments are a grid's unknowns, averaged over the grid's nodes."""

import numpy as np

from bayesc import marginals
from bayesc.engines.result import Result
from bayesc.expr import Array, Callback, Node, Program, Shape, ops
from bayesc.families import Law, Plain
from bayesc.marginals import Marginal
from bayesc.marginals.compounds import Compound

_FAINT = 1e-6  # the weight of the outermost nodes, whose share of a variance betrays a heavy tail
_NARROW = 0.3  # a component's spread, in that of the components' means, below which neighbours may not overlap


def over_nodes(law: Law, shape: Shape, result: Result) -> Marginal | None:
    """None if the nodes are too far apart for the law: the mixture would be a comb."""
    ranked = law.ranked_nodes()
    arrays = dict(zip((node for node, _ in ranked), Program([node for node, _ in ranked])(result.values), strict=True))

    def at_nodes(node: Node, rank: int) -> Node:
        return ops.data("", np.moveaxis(arrays[node], -1, -1 - rank))

    weights = result.weights
    parts = marginals.of_law(law.map_ranked(at_nodes), (*shape, len(weights)))
    mixed = Compound(parts, weights)
    if all(free.domain.discrete for free in result.part.free):
        return mixed
    means, sds = parts.mean(), parts.sd()
    with np.errstate(all="ignore"):
        squares = np.square(means - (means @ weights)[..., None])
        between = squares @ weights
        narrow = (np.maximum(sds, law.domain.discrete) < _NARROW * np.sqrt(between)[..., None]) @ weights
        squares += np.square(sds)
        heavy = ~(squares @ (weights * _faint(weights)) < 1e-3 * (squares @ weights))
    if (narrow > 1e-3).any() or any(end.unknowns for end in law.bounds() if not law.domain.discrete):
        return None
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
