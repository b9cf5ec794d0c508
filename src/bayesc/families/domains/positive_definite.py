"""Covariance matrices, with a log-Cholesky parametrisation (Pinheiro and Bates, 1996)."""

import math

import numpy as np

from bayesc.expr import Array, Node, numeric, ops
from bayesc.families.domains.domain import Domain
from bayesc.families.domains.structure import Image, Structure

_ASYMMETRY = 1e-8  # of a correlation: about half the digits of a double, which an inverse may lose
_LEAST_EIGENVALUE = 1e-15  # of the correlations: a few rounding errors


class PositiveDefinite(Structure):
    words = "a symmetric, positive definite matrix"
    prior = "InverseWishart"
    emitted_test: str | None = "is_positive_definite"

    def holds(self, x: Array) -> Array:
        if x.shape[-1] != x.shape[-2]:
            return np.asarray(False)
        diagonal = np.diagonal(x, axis1=-2, axis2=-1)
        sd = np.sqrt(np.where(diagonal > 0, diagonal, 1))
        scaled = x / sd[..., None] / sd[..., None, :]  # so that units of very different size do not matter
        symmetric = (np.abs(scaled - np.swapaxes(scaled, -1, -2)) <= _ASYMMETRY).all(axis=(-2, -1))
        return symmetric & (np.linalg.eigvalsh(scaled)[..., 0] > _LEAST_EIGENVALUE)

    def trial(self, elements: Array) -> Array:
        """The diagonal gives the variances, and a corner the correlation of an autoregression."""
        sd, steps = np.sqrt(np.abs(np.diagonal(elements, axis1=-2, axis2=-1))), np.arange(elements.shape[-1])
        correlations = (np.tanh(elements[..., :1, -1:]) / 2) ** np.abs(steps[:, None] - steps)
        return sd[..., None] * correlations * sd[..., None, :]

    def dimension(self, length: int) -> int:
        return length * (length + 1) // 2

    def from_line(self, z: Node, length: int, lower: Node, upper: Node) -> Image:
        """L @ L.T, where each row of L is a positive number times a row of a unit triangle, so that units cancel."""
        places = np.zeros((length, length), dtype=np.intp)
        places[np.tril_indices(length, -1)] = np.arange(length, z.shape[-1])
        logs = ops.subscript(z, (..., slice(length)))
        unit = ops.subscript(z, (..., places)) * ops.as_node(np.tri(length, k=-1)) + ops.as_node(np.eye(length))
        factor = ops.exp(ops.reshape(logs, (*logs.shape, 1))) * unit
        log_jacobian = (length + 1) * ops.total(logs) + logs.size * math.log(2)
        shortcuts = [(ops.cholesky, factor), (ops.logdet, 2 * ops.total_last(logs))]
        return Image(factor @ ops.transpose(factor), log_jacobian, shortcuts)

    def to_line(self, x: Array, lower: Array, upper: Array) -> Array:
        root, (row, column) = numeric.cholesky(x), np.tril_indices(x.shape[-1], -1)
        diagonal = np.diagonal(root, axis1=-2, axis2=-1)
        return np.concatenate([np.log(diagonal), (root / diagonal[..., None])[..., row, column]], axis=-1)


POSITIVE_DEFINITE = Domain(kind=PositiveDefinite(), rank=2)
