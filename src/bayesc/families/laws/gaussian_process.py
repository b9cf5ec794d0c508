"""A function's values at some points, which are the more alike the nearer those are."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesc.expr import Array, Node, Shape, ops
from bayesc.expr.operations.process import NUGGET, Sight, evidence_of
from bayesc.expr.sparse import SparseAffine
from bayesc.families.domains import REAL, VECTOR
from bayesc.families.laws.law import Drawing, Form, Law, Mapper
from bayesc.numerics.constants import LOG_ROOT_TWO_PI
from bayesc.numerics.processes.process import Process

_MOST_WEIGHTS = 4_000_000  # points times combinations of them, whose variances are worth it at each node of a grid


def unseen(process: Process, arguments: Sequence[Node]) -> Sight:
    return Sight(process, ops.ONE, ops.ZERO, tuple(arguments))


def known_at(prior: Sight, count: int) -> Sight:
    """With its first `count` points known, but for the nugget."""
    scale, weights = (
        1 / (NUGGET * prior.process.kernel.variance(prior.arguments)),
        np.arange(prior.process.size) < count,
    )
    if scale.shape:
        return prior._replace(weights=ops.take(scale, prior.process.groups) * weights)
    return prior._replace(scale=scale, weights=ops.as_node(weights.astype(float)))


def _mapped(sight: Sight, function: Mapper) -> Sight:
    arguments = tuple(function(one, one.ndim) for one in sight.arguments)
    return Sight(sight.process, function(sight.scale, 0), function(sight.weights, sight.weights.ndim), arguments)


class ProcessValues(Law):
    """`mean`, plus what the sight of a process leaves uncertain at its last points."""

    name, domain = "GaussianProcess", VECTOR

    def __init__(self, mean: Node, sight: Sight) -> None:
        self.mean, self.sight = mean, sight
        self._places = np.arange(sight.process.size - mean.size, sight.process.size)

    def __repr__(self) -> str:
        kernel = self.sight.process.kernel.spell(list(map(str, self.sight.arguments)))
        return f"{self.name}({ops.core(self.mean)}, {kernel})"

    @property
    def shape(self) -> Shape:
        return self.mean.shape

    def ranked_nodes(self) -> list[tuple[Node, int]]:
        return [(one, one.ndim) for one in (self.mean, self.sight.scale, self.sight.weights, *self.sight.arguments)]

    def map_ranked(self, function: Mapper) -> ProcessValues:
        return ProcessValues(ops.broadcast(function(self.mean, 1), self.shape), _mapped(self.sight, function))

    def centred(self) -> ProcessValues:
        return ProcessValues(ops.broadcast(0, self.shape), self.sight)

    def argument_constraints(self) -> list[Node]:
        return [one for one in self.sight.arguments if one.unknowns]

    def moments(self, node: Node, combinations: SparseAffine) -> tuple[Node, Node] | None:
        """As those of a `GaussianDraw`, where the mean is 0. Multiples of single elements come much the cheapest."""
        count, rows = combinations.offset.size, combinations.rows
        if len(np.unique(rows)) == len(rows):
            terms = combinations.coefficients**2 * ops.take(self.sight.variances(), self._places[combinations.columns])
            return ops.broadcast(0, (count,)), ops.segment_sum(terms, rows, (count,))
        if self.sight.process.size * count > _MOST_WEIGHTS:
            return None
        return ops.broadcast(0, (count,)), self.sight.variances(self._columns(combinations))

    def covariance_root(self, node: Node, combinations: SparseAffine) -> Node:
        return self.sight.root(self._columns(combinations))

    def _columns(self, combinations: SparseAffine) -> Node:
        shape = self.sight.process.size, combinations.offset.size
        cells = self._places[combinations.columns] * shape[1] + combinations.rows
        return ops.segment_sum(combinations.coefficients, cells, shape)

    def log_density(self, x: Node) -> Node:
        """The covariance gains what rounding may have taken from it, so that it has a Cholesky factor."""
        process = self.sight.process
        root = self.sight.root(ops.as_node(np.eye(process.size, x.size, x.size - process.size)))
        prior = ops.take(
            ops.broadcast(process.kernel.variance(self.sight.arguments), (process.group_count,)),
            process.groups[self._places],
        )
        covariance = root @ ops.transpose(root) + prior * (16 * process.largest * np.finfo(float).eps * np.eye(x.size))
        return -0.5 * (ops.mahalanobis(x - self.mean, covariance) + ops.logdet(covariance)) - x.size * LOG_ROOT_TWO_PI

    def draw_between(self, drawing: Drawing, lower: Node, upper: Node) -> Array:
        process, *nodes, arguments = self.sight
        nodes[1] = ops.broadcast(nodes[1], (process.size,))
        arrays = [np.moveaxis(drawing.array(one, one.ndim), 0, -1) for one in (*nodes, *arguments)]
        seen = evidence_of(process, np.zeros((process.size, 1, 1)), *arrays)
        return drawing.array(self.mean, 1) + process.draw(seen, drawing.size[0], drawing.rng)[:, self._places]


class Extension(NamedTuple):
    """A process at further points, which follow its own in `prior`."""

    variable: str
    mean: Node
    prior: Sight


class GaussianProcess(ProcessValues):
    """`labels` name its points. If it is integrated out, its `extension` is too, which needs no nugget."""

    form = Form(
        "GaussianProcess(mean, kernel), or with by=g", dict.fromkeys(("mean", "kernel", "by"), REAL), 2, 0, 2, rank=1
    )

    def __init__(self, mean: Node, sight: Sight, labels: Sequence[str], extension: Extension | None = None) -> None:
        super().__init__(mean, sight)
        self.labels, self.extension = labels, extension

    def map_ranked(self, function: Mapper) -> GaussianProcess:
        own, further = super().map_ranked(function), self.extension
        if further:
            mean = ops.broadcast(function(further.mean, 1), further.mean.shape)
            further = Extension(further.variable, mean, _mapped(further.prior, function))
        return GaussianProcess(own.mean, own.sight, self.labels, further)

    def log_density(self, x: Node) -> Node:
        return known_at(self.sight, x.size).log_density(ops.reshape(x - self.mean, (x.size, 1)))


class NewPoints(ProcessValues):
    """A process at further points, given `fitted`, its values at the others."""

    def __init__(self, fitted: Node, fitted_mean: Node, mean: Node, prior: Sight) -> None:
        self.fitted, self.own_mean, self.prior = fitted.attr, mean, prior
        sight, size = known_at(prior, fitted.size), prior.process.size
        values = ops.reshape(ops.concatenate([fitted - fitted_mean, ops.broadcast(0, mean.shape)]), (size, 1))
        super().__init__(mean + ops.take(sight.mean(values), np.arange(fitted.size, size)), sight)
