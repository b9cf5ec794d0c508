"""The intrinsic conditional autoregression: effects on a map, of which neighbours are alike."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bayesc.expr import Array, Node, ops
from bayesc.families.domains import POSITIVE, REAL, Domain
from bayesc.families.domains.zero_sums import ZeroSums
from bayesc.families.laws.law import Drawing, Form, Law, Mapper
from bayesc.numerics.constants import LOG_ROOT_TWO_PI


class Neighbours:
    """`pairs` holds the positions of each two neighbours once, among the areas with these labels."""

    def __init__(self, pairs: Array, labels: Sequence[str]) -> None:
        from scipy import sparse
        from scipy.sparse import csgraph

        self.pairs, self.labels = pairs, labels
        signs, edges = np.tile([1.0, -1.0], len(pairs)), np.arange(pairs.size) // 2
        self.differences = sparse.csc_array((signs, (edges, pairs.ravel())), shape=(len(pairs), len(labels)))
        laplacian = self.differences.T @ self.differences
        self.zero_sums = ZeroSums(csgraph.connected_components(laplacian, directed=False)[1].astype(np.intp))

    def _factor(self):  # type: ignore[no-untyped-def]
        """Of the Laplacian without one area of each part, which leaves it positive definite."""
        from scipy.sparse.linalg import splu

        kept = self.differences[:, self.zero_sums.others]
        return splu((kept.T @ kept).tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})

    @cached_property
    def log_determinant(self) -> float:
        """Of the Laplacian on the vectors that sum to 0, by the matrix-tree theorem."""
        return float(np.log(np.abs(self._factor().U.diagonal())).sum() + np.log(self.zero_sums.sizes).sum())

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """With a scale of 1: the least-squares fit of the effects to independent differences."""
        others, effects = self.zero_sums.others, np.zeros((count, len(self.zero_sums.parts)))
        pulls = self.differences.T @ rng.standard_normal((len(self.pairs), count))
        effects[:, others] = self._factor().solve(pulls[others]).T
        return self.zero_sums.trial(effects)


class ICAR(Law):
    name = "ICAR"
    form = Form("ICAR(sigma, edges=[a, b])", {"sigma": POSITIVE, "edges": REAL}, required=2, positional=1, rank=1)

    def __init__(self, sigma: Node, neighbours: Neighbours) -> None:
        self.sigma, self.neighbours, self.pairs = sigma, neighbours, neighbours.pairs

    @property
    def domain(self) -> Domain:
        return Domain(kind=self.neighbours.zero_sums, rank=1)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.neighbours.zero_sums.parts.shape

    def map_ranked(self, function: Mapper) -> ICAR:
        return ICAR(function(self.sigma, 0), self.neighbours)

    def log_density(self, x: Node) -> Node:
        one, other = (ops.take(x, np.ascontiguousarray(ends)) for ends in self.pairs.T)
        free = len(self.neighbours.zero_sums.others)
        constant = 0.5 * self.neighbours.log_determinant - free * (ops.log(self.sigma) + LOG_ROOT_TWO_PI)
        return constant - 0.5 * self.sigma**-2 * ops.total((one - other) ** 2)

    def draw_between(self, drawing: Drawing, lower: Node, upper: Node) -> Array:
        sigma = drawing.array(self.sigma)
        return np.where(sigma >= 0, sigma, np.nan)[:, None] * self.neighbours.draw(drawing.size[0], drawing.rng)
