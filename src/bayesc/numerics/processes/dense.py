"""Solves processes by factoring I + sqrt(h) K sqrt(h), which is positive definite however singular K is."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import cache, cached_property

import numpy as np
from scipy.linalg import lapack
from threadpoolctl import ThreadpoolController

from bayesc.numerics import effort
from bayesc.numerics.arrays import Array
from bayesc.numerics.processes.evidence import Evidence, triangles
from bayesc.numerics.processes.kernels import Kernel
from bayesc.numerics.processes.spectra import Shifted, Spectrum, ThinSpectrum, thin_root

_SMALL = 40  # points, up to which NumPy's loop over a stack beats calls to LAPACK from Python
_CHUNK = 1 << 17  # elements of the matrices that are held at once
_BAND = 1 << 14  # elements of a matrix that are computed at a time, so that they stay in the cache
_THIN_FROM = 400  # points, from which a thin root of a smooth kernel is worth trying
_WELL_SEEN = 1 + 1e-5  # a pivot, from which a variance as a difference keeps about nine digits
_LENGTHS = 13  # distinct ones, among the nodes of a polynomial
_KEPT = 20_000_000  # elements of the eigenvectors that are kept
# Points, below which BLAS is quicker on one thread: NumPy's pool and SciPy's spin in each other's way.
_THREADED = 1000

_libraries = cache(ThreadpoolController)


def distances(points: Array) -> Array:
    """Between each two of (..., points, coordinates)."""
    gaps = (x[..., None] - x[..., None, :] for x in np.moveaxis(points, -1, 0))
    return np.sqrt(sum(gap * gap for gap in gaps))


class Dense:
    """A stack of groups with equally many points. Arrays have the groups in their second axis, then the points."""

    def __init__(self, kernel: Kernel, points: Array, worth_a_spectrum: int, work: int) -> None:
        self._work = work  # of one case
        self.kernel, self.distances, self._worth_a_spectrum = kernel, distances(points), worth_a_spectrum
        # Evenly spaced points, or groups with the same points, are at few distinct distances from each other.
        few = len(np.unique(self.distances[:2, :8])) < self.distances[:2, :8].size / 2
        self._distinct = np.unique(self.distances, return_inverse=True) if few else None
        self._spectra: dict[bytes, Spectrum] = {}
        self._may_be_thin = kernel.is_smooth and len(points) == 1 and points.shape[1] >= _THIN_FROM
        self._too_short: list[Array] = []  # arguments at which there was no thin root
        self._last_root: tuple[bytes, Array] | None = None

    def covariance(self, arguments: Array) -> Array:
        if self._distinct and (arguments == arguments[..., :1]).all():
            distinct, places = self._distinct
            return self.kernel.covariance(np, distinct, arguments[..., :1].swapaxes(0, 1)).take(places, axis=1)
        return self.kernel.covariance(np, self.distances, arguments.swapaxes(0, 1)[..., None, None])

    def scaled(self, arguments: Array, roots: Array) -> Array:
        """The covariance times the roots on both sides. Of a large one, only the upper triangle is set."""
        side = self.distances.shape[-1]
        if self._distinct or side * side < 2 * _BAND:
            return self.covariance(arguments) * (roots * roots.mT)
        matrix, step = np.empty((max(len(arguments), len(roots)), *self.distances.shape)), 1 + 2 * _BAND // side
        for start in range(0, side, step):
            rows, columns = slice(start, start + step), slice(start, side)
            band = self.kernel.covariance(
                np, self.distances[:, rows, columns], arguments.swapaxes(0, 1)[..., None, None]
            )
            np.multiply(band * roots[..., rows, :], roots[..., columns, :].mT, out=matrix[..., rows, columns])
        return matrix

    def gradient(self, seen: Evidence, of_gram: Array, of_log: float, moved: Array) -> tuple[Array, ...]:
        """See `Process.gradient`. One inverse serves all the arguments."""
        factor = _Cholesky(self, seen)
        inverse, precisions = _inverse(factor.lower), factor.roots**2
        divisor = np.where(precisions > 0, precisions, np.inf)
        variances = (1 - np.einsum("...ii->...i", inverse)) / divisor[..., 0]
        inverse *= factor.roots
        inverse *= factor.roots.mT
        pulls = inverse @ seen.values
        of_covariance = of_log * inverse - pulls @ of_gram @ pulls.mT
        if self._distinct and (moved == moved[..., :1]).all():
            distinct, places = self._distinct
            kernels = self.kernel.covariance(np, distinct, moved[..., :1].swapaxes(0, 1))
            ends = kernels @ np.bincount(places.ravel(), of_covariance.ravel())
        else:
            ends = np.array([np.vdot(self.covariance(one[None]), of_covariance) for one in moved])
        return pulls / divisor, variances, ends

    def whiten(self, seen: Evidence) -> tuple[Array, ...]:
        def short(factor: _Cholesky | Shifted) -> tuple[Array, Array]:
            whitened, logs = factor.whiten()
            return triangles(whitened), logs

        return self._solve(seen, short if self._may_be_thin else lambda x: x.whiten())

    def smooth(self, seen: Evidence) -> tuple[Array, ...]:
        return self._solve(seen, lambda factor: (factor.smooth(),))

    def variances(self, seen: Evidence) -> tuple[Array, ...]:
        return self._solve(seen, lambda factor: (np.maximum(factor.variances(), 0),))

    def colour(self, seen: Evidence) -> tuple[Array, ...]:
        return self._joined(
            seen,
            [(at, (self.root(some.arguments, 1 / seen.scale[0]) @ some.values,)) for at, some in self._chunks(seen)],
        )

    def colour_transposed(self, seen: Evidence) -> tuple[Array, ...]:
        return ((self.root(seen.arguments, 1 / seen.scale[0]).mT @ seen.values),)

    def root(self, arguments: Array, nugget: float) -> Array:
        """The last is kept, as a gradient asks for it again."""
        key, last = arguments.tobytes() + np.float64(nugget).tobytes(), self._last_root
        if last is None or last[0] != key:
            matrix = self.covariance(arguments)
            np.einsum("...ii->...i", matrix)[...] *= 1 + nugget
            last = self._last_root = key, _cholesky(matrix)
        return last[1]

    def _chunks(self, seen: Evidence, cases: Array | None = None) -> list[tuple[Array, Evidence]]:
        cases = np.arange(seen.case_count) if cases is None else cases
        step = len(cases) if len(seen.arguments) == len(seen.scale) == len(seen.weights) == 1 else 0
        step = max(1, step, _CHUNK // self.distances.size)
        return [(at := cases[start : start + step], seen.cases(at)) for start in range(0, len(cases), step)]

    def _solve(self, seen: Evidence, task: "Callable[[_Cholesky | Shifted], tuple[Array, ...]]") -> tuple[Array, ...]:
        found, left = [], np.ones(seen.case_count, bool)
        in_turn = seen.case_count > 1 and self.distances.shape[-1] < _THREADED
        with _libraries().limit(limits=1, user_api="blas") if in_turn else nullcontext():
            for at, spectrum in self.with_spectra(seen, self._worth_a_spectrum):
                found.append((at, task(Shifted(spectrum, seen.cases(at), self.kernel))))
                left[at] = False
            for at, some in self._chunks(seen, np.flatnonzero(left)):
                found.append((at, task(_Cholesky(self, some))))
                effort.spend(len(at) * self._work)
        return self._joined(seen, found)

    @staticmethod
    def _joined(seen: Evidence, found: list[tuple[Array, tuple[Array, ...]]]) -> tuple[Array, ...]:
        results = tuple(np.empty((seen.case_count, *part.shape[1:])) for part in found[0][1])
        for at, parts in found:
            for result, part in zip(results, parts, strict=True):
                result[at] = part
        return results

    def with_spectra(self, seen: Evidence, fewest: int) -> Iterator[tuple[Array, Spectrum]]:
        """The sets of cases that differ only in amplitude and noise, so that one eigendecomposition serves each.

        Unless it is thin, a new one is made only for a set of at least `fewest`.
        """
        if self.distances.shape[-1] <= _SMALL or len(seen.weights) > 1 or len(seen.arguments) < seen.case_count:
            return
        if fewest < self._worth_a_spectrum and _LENGTHS * 3 * self.distances.size > _KEPT:
            return  # they would be dropped before they were used again
        shapes, weights = seen.arguments.copy(), seen.weights[0]
        shapes[:, self.kernel.amplitudes] = 1
        distinct, which = np.unique(shapes, axis=0, return_inverse=True)
        for number, shape in enumerate(distinct):
            at, key = np.flatnonzero(which == number), shape.tobytes() + weights.tobytes()
            if key not in self._spectra and np.isfinite(shape).all() and np.isfinite(weights).all():
                if seen.case_count > 1 and (root := self.thin_root(shape)) is not None:
                    self._keep(key, ThinSpectrum(root, weights), 1)
                elif len(at) >= fewest:
                    self._keep(key, Spectrum(self.covariance(shape[None])[0], weights), self._worth_a_spectrum)
            if key in self._spectra:
                yield at, self._spectra[key]

    def thin_root(self, shape: Array) -> Array | None:
        """It is not tried again at arguments that are about as short as some at which it failed."""
        if not self._may_be_thin or any((shape <= 1.2 * failed).all() for failed in self._too_short):
            return None
        rows, arguments = self.distances[0], list(shape[:, 0])
        root = thin_root(lambda point: self.kernel.covariance(np, rows[point], arguments), len(rows))
        if root is None or not np.isfinite(root).all():
            self._too_short += [shape] * (root is None)
            return None
        return root

    def _keep(self, key: bytes, spectrum: Spectrum, cases: int) -> None:
        while self._spectra and 3 * sum(one.vectors.size for one in self._spectra.values()) > _KEPT:
            del self._spectra[next(iter(self._spectra))]
        self._spectra[key] = spectrum
        effort.spend(cases * self._work)


class _Cholesky:
    def __init__(self, solver: Dense, seen: Evidence) -> None:
        self._solver, self._arguments, self.values = solver, seen.arguments, seen.values
        self.roots = np.sqrt(seen.scale[:, None, None] * seen.weights)[..., None]
        matrix = solver.scaled(seen.arguments, self.roots)
        np.einsum("...ii->...i", matrix)[...] += 1
        self.lower = _cholesky(matrix)

    @cached_property
    def prior(self) -> Array:
        return self._solver.covariance(self._arguments)

    def _whitened(self, columns: Array) -> Array:
        return _solve_lower(self.lower, self.roots * columns)

    def whiten(self) -> tuple[Array, Array]:
        return self._whitened(self.values), 2 * np.log(np.einsum("...ii->...i", self.lower)).sum(-1)

    @property
    def _is_well_seen(self) -> bool:
        """Whether every point is seen so well that its moments follow from the noise's, with no need of the prior."""
        return self.lower.shape[-1] > _SMALL and bool((np.einsum("...ii->...i", self.lower) > _WELL_SEEN).all())

    def smooth(self) -> Array:
        solved = _solve_lower(self.lower, self._whitened(self.values), transposed=True)
        return self.values - solved / self.roots if self._is_well_seen else self.prior @ (self.roots * solved)

    def variances(self) -> Array:
        if not self._is_well_seen:
            return np.einsum("...ii->...i", self.prior) - np.square(self._whitened(self.prior)).sum(-2)
        inverses = (lapack.dtrtri(self.lower[at], lower=True)[0] for at in np.ndindex(self.lower.shape[:-2]))
        shares = np.reshape([np.einsum("ij,ij->j", one, one) for one in inverses], self.lower.shape[:-1])
        return (1 - shares) / self.roots[..., 0] ** 2


def _cholesky(matrices: Array) -> Array:
    """Where rounding has left a matrix indefinite, its diagonal is lifted by as much as that rounding."""
    if matrices.shape[-1] <= _SMALL:
        try:
            return np.linalg.cholesky(matrices)
        except np.linalg.LinAlgError:
            pass
    uppers = [_cholesky_of_one(one).T for one in matrices.reshape(-1, *matrices.shape[-2:])]
    return (uppers[0] if len(uppers) == 1 else np.array(uppers)).reshape(matrices.shape).mT


def _cholesky_of_one(matrix: Array) -> Array:
    rounding = np.finfo(float).eps * np.trace(matrix)
    for lift in (0, rounding, 100 * rounding):
        lifted = matrix + np.diag(np.full(len(matrix), lift)) if lift else matrix
        lower, failed = lapack.dpotrf(lifted.T, lower=True)  # the transpose is in Fortran's order
        if not failed:
            return lower
    return np.full(matrix.shape, np.nan)


def _inverse(lower: Array) -> Array:
    """Of the matrices with these Cholesky factors."""
    factors = lower.reshape(-1, *lower.shape[-2:])
    halves = np.array([lapack.dpotri(one, lower=True)[0].T for one in factors]).reshape(lower.shape)
    whole = halves + halves.mT
    np.einsum("...ii->...i", whole)[...] /= 2
    return whole


def _solve_lower(lower: Array, columns: Array, transposed: bool = False) -> Array:
    if len(lower) == 1 < len(columns):
        side_by_side = np.moveaxis(columns, 0, 2)
        solved = _solve_lower(lower, side_by_side.reshape(1, *lower.shape[1:3], -1), transposed)
        return np.moveaxis(solved.reshape(side_by_side.shape), 2, 0)
    solved = np.empty((*lower.shape[:-1], columns.shape[-1]))
    columns, side = np.broadcast_to(columns, solved.shape), lower.shape[-1]
    if lower[..., 0, 0].size < side:
        for at in np.ndindex(lower.shape[:-2]):
            solved[at] = lapack.dtrtrs(lower[at], columns[at], lower=True, trans=int(transposed))[0]
        return solved
    for i in reversed(range(side)) if transposed else range(side):
        done = slice(i + 1, side) if transposed else slice(i)
        row = lower[..., done, i] if transposed else lower[..., i, done]
        known = np.einsum("...j,...jk->...k", row, solved[..., done, :])
        solved[..., i, :] = (columns[..., i, :] - known) / lower[..., i, i, None]
    return solved
