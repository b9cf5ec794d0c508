"""Correlation matrices, by their canonical partial correlations (Lewandowski, Kurowicka and Joe, 2009)."""

import math

import numpy as np

from bayesc.expr import Array, Node, numeric, ops
from bayesc.families.domains.domain import Domain
from bayesc.families.domains.positive_definite import PositiveDefinite
from bayesc.families.domains.structure import Image

_UNIT_TOLERANCE = 1e-8  # about half the digits of a double, as for symmetry


class Correlation(PositiveDefinite):
    words = "a correlation matrix: symmetric and positive definite, with 1 on its diagonal"
    prior = "LKJ(2, size=K)"
    emitted_test, saturates = None, True

    def holds(self, x: Array) -> Array:
        unit = (np.abs(np.diagonal(x, axis1=-2, axis2=-1) - 1) <= _UNIT_TOLERANCE).all(axis=-1)
        return np.asarray(super().holds(x) & unit)

    def trial(self, elements: Array) -> Array:
        return super().trial(np.where(np.eye(elements.shape[-1]), 1.0, elements))

    def dimension(self, length: int) -> int:
        return length * (length - 1) // 2

    def from_line(self, z: Node, length: int, lower: Node, upper: Node) -> Image:
        """Each partial correlation is tanh(z). It takes that share of the length left in its row of the factor."""
        rows, columns = np.tril_indices(length, -1)
        places = np.zeros((length, length), dtype=np.intp)
        places[rows, columns] = places[columns, rows] = np.arange(len(rows))
        below, identity = ops.as_node(np.tri(length, k=-1)), ops.as_node(np.eye(length))
        log_left = math.log(4) + 2 * z - 2 * ops.softplus(2 * z)  # log(1 - tanh(z)^2)
        mirrored = ops.subscript(2 * ops.logistic(2 * z) - 1, (..., places))
        partials = mirrored * below
        remaining = ops.exp((ops.subscript(log_left, (..., places)) * below) @ ops.as_node(np.tri(length, k=-1).T / 2))
        factor = (partials + identity) * remaining
        product = mirrored if length == 2 else factor @ ops.transpose(factor)
        log_jacobian = ops.total(log_left * ops.as_node((length - columns) / 2))
        shortcuts = [(ops.cholesky, factor), (ops.logdet, ops.total_last(log_left))]
        return Image(product * (1 - identity) + identity, log_jacobian, shortcuts)

    def to_line(self, x: Array, lower: Array, upper: Array) -> Array:
        root, (rows, columns) = numeric.cholesky(x), np.tril_indices(x.shape[-1], -1)
        remaining = np.sqrt(np.cumsum(root[..., ::-1] ** 2, axis=-1)[..., ::-1])
        return np.arcsinh(root[..., rows, columns] / remaining[..., rows, columns + 1])


CORRELATION = Domain(kind=Correlation(), rank=2)
