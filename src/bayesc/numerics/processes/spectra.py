"""The eigenvectors of a kernel matrix, which serve a process at every amplitude and noise."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.linalg import eigh, svd

from bayesc.numerics.arrays import Array
from bayesc.numerics.processes.evidence import Evidence, triangles
from bayesc.numerics.processes.kernels import Kernel

_ROUNDING = 1e-14  # of a variance: no more than a full factor would lose
_ALIKE = 1e-2  # a ratio of roots of weights, down to which dividing by them loses little
_MOST_RANK = 0.2  # of the points, past which a full Cholesky factor is as quick
_PROMISING = 0.4, 1e-2  # by this share of the most steps, so little of a variance must be left


def thin_root(row: Callable[[int], Array], side: int) -> Array | None:
    """F with F'F = K to rounding, by pivoted Cholesky on the rows that it asks for; None unless F has few rows."""
    most, variance = int(_MOST_RANK * side), row(0)[0]
    root, left = np.empty((most, side)), np.full(side, variance)
    for rank in range(most):
        largest = left[pivot := int(left.argmax())]
        if largest < _ROUNDING * variance:
            return root[:rank].copy()
        if rank > _PROMISING[0] * most and not largest < _PROMISING[1] * variance:
            break
        root[rank] = (row(pivot) - root[:rank, pivot] @ root[:rank]) / np.sqrt(largest)
        left -= root[rank] ** 2
        left[pivot] = 0
    return None


class Spectrum:
    """Of sqrt(weights) K sqrt(weights), at an amplitude of 1. Arrays have the groups in their first axis."""

    def __init__(self, covariance: Array, weights: Array) -> None:
        self.prior, self.roots = covariance, np.sqrt(weights)[..., None]
        scaled = self.roots * covariance * self.roots.mT
        pairs = [eigh(one.T, driver="evd", check_finite=False, overwrite_a=True) for one in scaled]
        self.eigenvalues = np.maximum([values for values, _ in pairs], 0)
        self.vectors = np.array([vectors.T for _, vectors in pairs]).mT
        self.variances = np.einsum("...ii->...i", covariance)

    @cached_property
    def crossed(self) -> Array:
        """The covariances of the process with its projections on the eigenvectors."""
        if self.roots.min() > _ALIKE * self.roots.max():
            return self.vectors * self.eigenvalues[:, None] / self.roots
        return self.prior @ (self.roots * self.vectors)


class ThinSpectrum(Spectrum):
    """Of one group, from its `thin_root`. The eigenvalues that are left out are 0."""

    def __init__(self, root: Array, weights: Array) -> None:
        self._root, self.roots = root.T[None], np.sqrt(weights)[..., None]
        vectors, singular, turn = svd(root.T * self.roots[0], full_matrices=False, check_finite=False)
        self.eigenvalues, self.vectors, self._turn = singular[None] ** 2, vectors[None], turn.T * singular
        self.variances = np.square(self._root).sum(-1)

    @cached_property
    def crossed(self) -> Array:
        return self._root @ self._turn


class Shifted:
    """A spectrum at some amplitudes and noises. Each product with it takes all the cases at once."""

    def __init__(self, spectrum: Spectrum, seen: Evidence, kernel: Kernel) -> None:
        self.spectrum, self.values, self.scale = spectrum, spectrum.roots * seen.values, seen.scale[:, None, None]
        self.variance = np.prod(seen.arguments[:, kernel.amplitudes], axis=1)[..., None] ** 2
        self.signal = self.scale * self.variance * spectrum.eigenvalues
        self.precisions = self.scale / (1 + self.signal)
        self.projected = _times(spectrum.vectors.mT, self.values)

    def whiten(self) -> tuple[Array, Array]:
        whitened = np.sqrt(self.precisions)[..., None] * self.projected
        if isinstance(self.spectrum, ThinSpectrum):
            noise = triangles(self.values - _times(self.spectrum.vectors, self.projected))
            noise = np.broadcast_to(np.sqrt(self.scale)[..., None] * noise, (len(whitened), *noise.shape[1:]))
            whitened = np.concatenate([whitened, noise], 2)
        return whitened, np.log1p(self.signal).sum(-1)

    def smooth(self) -> Array:
        return _times(self.spectrum.crossed, (self.variance * self.precisions)[..., None] * self.projected)

    def variances(self) -> Array:
        explained = _times(np.square(self.spectrum.crossed), (self.variance * self.precisions)[..., None])[..., 0]
        return self.variance * (self.spectrum.variances - explained)


def _times(matrices: Array, columns: Array) -> Array:
    """(groups, m, n) times (cases, groups, n, k)."""
    product = matrices @ columns.transpose(1, 2, 0, 3).reshape(*columns.shape[1:3], -1)
    return product.reshape(*matrices.shape[:2], len(columns), -1).transpose(2, 0, 1, 3)
