"""One kind of distribution, averaged over the weighted nodes of a grid."""

from collections.abc import Callable, Iterator
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from bayesc.expr import Array
from bayesc.marginals import moments, quantiles, sketch, stand_ins
from bayesc.marginals.curve import FAINTEST
from bayesc.marginals.intervals import Intervals
from bayesc.marginals.marginal import Marginal
from bayesc.marginals.parametric import Parametric
from bayesc.marginals.stacked import stack

_BLOCK = 2**20  # numbers in memory at once


class Compound(Marginal):
    """`parts` has the nodes in its last axis. If `rough`, summaries are read off a sketch, to about 1e-4 sd."""

    method = "grid"
    faintest_tail = FAINTEST

    def __init__(self, parts: Marginal, weights: ArrayLike, rough: bool = True) -> None:
        self.parts, self.shape, self.rough = parts, parts.shape[:-1], rough
        self.weights = np.asarray(weights, dtype=float) / np.add.reduce(weights)
        if not self.weights.all():  # a node without weight may have no valid arguments either
            kept = np.flatnonzero(self.weights)
            self.parts, self.weights = _at_nodes(parts, kept), self.weights[kept]
        self.discrete, self.integer = parts.discrete, parts.integer

    def _average(self, x: Array, function: Callable[[Marginal, Array], Array]) -> Array:
        shape = np.broadcast_shapes(x.shape, self.shape)
        count = int(np.prod(shape))
        if count * len(self.weights) <= _BLOCK:
            return self._total(function(self.parts, x[..., None]), shape)
        x, found = np.broadcast_to(x, shape).ravel(), np.empty(count)
        owner = np.broadcast_to(np.arange(self.size).reshape(self.shape), shape).ravel()
        for block in self._blocks(count):
            parts = self.parts if self.size == 1 else self.parts.take_rows(owner[block])
            found[block] = self._total(function(parts, x[block, None]).reshape(len(block), -1), block.shape)
        return found.reshape(shape)

    def _total(self, values: Array, shape: tuple[int, ...]) -> Array:
        return np.broadcast_to(values, (*shape, len(self.weights))) @ self.weights

    def _blocks(self, count: int) -> Iterator[Array]:
        step = max(1, _BLOCK // len(self.weights))
        return (np.arange(start, min(start + step, count)) for start in range(0, count, step))

    def log_density_at(self, x: Array) -> Array:
        return np.log(self._average(x, lambda parts, x: np.exp(parts.log_density_at(x))))

    def tail_at(self, x: Array, upper: bool) -> Array:
        return np.minimum(self._average(x, lambda parts, x: parts.tail_at(x, upper)), 1.0)

    def ends(self) -> tuple[Array, Array]:
        lower, upper = self.parts.ends()
        return lower.min(axis=-1) if lower.ndim else lower, upper.max(axis=-1) if upper.ndim else upper

    def split_atoms(self) -> tuple[Array, Marginal, Marginal] | None:
        if not (split := self.parts.split_atoms()):
            return None
        mass = self.parts.spread(split[0])
        return mass @ self.weights, self._reweighted(split[1], mass), self._reweighted(split[2], 1 - mass)

    def _reweighted(self, parts: Marginal, shares: Array) -> Marginal:
        """Each element has weights of its own, and so a compound of its own."""
        parts, weights = parts.broadcast_to(self.parts.shape), shares.reshape(self.size, -1) * self.weights
        rows = (parts.take_rows(np.asarray(k)) for k in range(self.size))
        own = (row if row.any() else self.weights for row in weights)
        return stack([Compound(*pair, self.rough) for pair in zip(rows, own, strict=True)], self.shape)

    def _moments(self) -> tuple[Array, Array]:
        means, sds = self.parts.mean_and_sd()
        mean = means @ self.weights
        gaps = means - mean[..., None]
        variance = np.square(gaps, out=gaps) @ self.weights + np.square(sds, out=gaps) @ self.weights
        if ((variance > 1e-290) & (variance < np.inf)).all():
            return mean, np.sqrt(variance)
        weights = self.weights.reshape(-1, *(1,) * len(self.shape))
        return moments.of_mixture(np.moveaxis(means, -1, 0), np.moveaxis(sds, -1, 0), weights)

    def rough_quantile(self, p: Array, upper: bool) -> tuple[Array, Array]:
        start, scale = super().rough_quantile(p, upper)
        if np.isfinite(scale).all():
            return start, scale
        return self.at_node(np.asarray(self.weights.argmax())).rough_quantile(p, upper)

    def at_node(self, node: Array) -> Marginal:
        return self.parts.take(np.asarray(np.arange(self.size).reshape(self.shape) * len(self.weights) + node))

    def quadrature_rule(self) -> tuple[Array, Array]:
        if not self.discrete or self.integer:
            return super().quadrature_rule()
        values, masses = self.parts.quadrature_rule()
        first, second = (np.moveaxis(each, -1, 0).reshape(-1, *self.shape) for each in (values, masses * self.weights))
        return first, second

    def landmarks(self) -> Array:
        """Quantiles of some nodes' own distributions, which cost far less than the whole's and show small modes too."""
        nodes = np.unique(np.searchsorted(self.weights.cumsum(), (np.arange(48) + 0.5) / 48))
        some, few = _at_nodes(self.parts, nodes), _at_nodes(self.parts, nodes[:: -(-len(nodes) // 8)])
        middles = some.spread(some.quantile_at(np.array(0.5), False))
        outer = quantiles.both_tails(few, np.array([1e-9, 1e-4, 0.01, 0.06, 0.17, 0.33]))
        return np.concatenate([middles.T, outer.swapaxes(1, 2).reshape(-1, self.size)])

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return self.at_node(rng.choice(len(self.weights), (count, *self.shape), p=self.weights)).sample(1, rng)[0]

    def positions(self, level: float) -> tuple[Array, Array, Intervals]:
        return stand_ins.positions(self, sketch.stand_ins(self, level), level)

    def _narrow(self, index: Array) -> None:
        self.parts = self.parts.take_rows(index)

    def rows(self, index: Array) -> "Compound":
        return cast(Compound, self.take(index))

    def pruned(self, lost: float) -> "Compound":
        """Without the lightest nodes, as many as hold that much of the weight."""
        order = self.weights.argsort()
        kept = order[self.weights[order].cumsum() > lost]
        return self if len(kept) > 0.9 * len(order) else Compound(_at_nodes(self.parts, kept), self.weights[kept])


def _at_nodes(parts: Marginal, nodes: Array) -> Marginal:
    shape = (*parts.shape[:-1], len(nodes))
    if isinstance(parts, Parametric) and not any(rank for _, rank in parts.ranked_arguments()):
        arguments = [each if each.shape[-1:] in ((), (1,)) else each.take(nodes, axis=-1) for each in parts.arguments]
        return Parametric(parts.family, arguments, shape)
    return parts[..., nodes]
