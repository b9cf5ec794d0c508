"""A density to propose from: for each mode, a Normal with heavy tails mixed in, warped on each axis, then sheared."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, softmax

from bayesc.expr import Array
from bayesc.numerics.constants import LOG_TWO_PI
from bayesc.numerics.optimise import Mode
from bayesc.numerics.rules import kronecker

_HEAVY_SHARE, _LIGHT_SHARE, _HEAVY_DEGREES = 0.05, 0.01, 3  # of the Student-t that keeps the weights bounded
_KNOTS = np.array([-2.6, -1.9, -1.25, -0.6, 0.0, 0.6, 1.25, 1.9, 2.6])
_GUARD_SHARE, _GUARD_WIDTH = 0.12, 1.5
_FAR = 1e9
_ENDS = np.array([-_FAR, *_KNOTS, _FAR])
_GAPS, _KNOT_OF_PIECE = np.diff(_ENDS), np.array([0, *range(len(_KNOTS))])


class Lobe(NamedTuple):
    """x = centre + root @ warp(z), where each axis warps by straight lines from `_ENDS` to its row of `warps`."""

    centre: Array
    root: Array
    warps: Array | None = None
    heavy: float = _HEAVY_SHARE  # the same in all the lobes of a proposal

    def place(self, z: Array) -> Array:
        axes = np.ascontiguousarray(z.T)
        if self.warps is not None:
            axes = _along_lines(axes, _KNOTS[None], self.warps[:, 1:-1], np.diff(self.warps) / _GAPS)[0]
        return (self.root @ axes + self.centre[:, None]).T

    def whiten(self, points: Array) -> Array:
        return (np.linalg.inv(self.root) @ np.subtract(points.T, self.centre[:, None], order="C")).T

    def log_density(self, points: Array) -> Array:
        z, log_volume = self.whiten(points).T, np.linalg.slogdet(self.root)[1]
        if self.warps is not None:
            slopes = _GAPS / np.diff(self.warps)
            z, pieces = _along_lines(z, self.warps[:, 1:-1], _KNOTS[None], slopes)
            log_volume = log_volume - np.log(slopes).take(pieces).sum(0)
        return _log_base(np.einsum("ij,ij->j", z, z), len(z), self.heavy) - log_volume

    def refit(self, points: Array, weights: Array, warp: bool) -> "Lobe":
        """By the weighted moments, and with `warp` the quantiles too, as far as there are points to go by."""
        size, z = len(self.centre), self.whiten(points)
        trust = 1 / (1 + 2 * size * (weights @ weights))
        mean = weights @ z
        covariance = trust * ((z - mean).T * weights) @ (z - mean) + (1 - trust) * np.eye(size)
        lobe = Lobe(self.centre + self.root @ mean, _aligned(self.root @ np.linalg.cholesky(covariance)))
        if not warp:
            return lobe
        knots = []
        for axis in lobe.whiten(points).T:
            order = np.argsort(axis)
            found = np.interp(ndtr(_KNOTS), np.cumsum(weights[order]) - weights[order] / 2, axis[order])
            knots.append(trust * found + (1 - trust) * _KNOTS)
        return lobe._replace(warps=_ends(np.array(knots)))

    def corrected(self, points: Array, log_densities: Array) -> tuple["Lobe", float]:
        """A Normal lobe with each axis shifted, stretched and skewed; and the sd that is left in the log weights.

        Near a Normal, a regression of the log density on Hermite polynomials needs far fewer points than moments do.
        """
        lobe = Lobe(self.centre, _aligned(self.root))
        z = lobe.whiten(points)
        squares, size = np.vecdot(z, z), len(self.centre)
        usual = squares < size + 4 * math.sqrt(2 * size)  # not from the heavy tails
        z, excess = z[usual], (log_densities + squares / 2)[usual]
        if not np.isfinite(excess).all():
            return self, np.inf
        design = np.column_stack([np.ones(len(z)), z, z * z - 1, z * (z * z - 3)])
        fitted = np.linalg.solve(design.T @ design, design.T @ (excess - excess.mean()))
        left = np.sum((excess - excess.mean() - design @ fitted) ** 2) * len(z) / (len(z) - len(fitted)) ** 2
        shifts, stretches, skews = fitted[1:].reshape(3, size, 1)
        stretch, skew = stretches.clip(-0.3, 1), skews.clip(-0.1, 0.1)  # within these, the warps rise all the way
        left += 2 * np.sum((stretches - stretch) ** 2) + 6 * np.sum((skews - skew) ** 2)
        knots = shifts + (1 + stretch) * _KNOTS + skew * (_KNOTS**2 - 1)
        return lobe._replace(warps=_ends(knots)), math.sqrt(left)

    def lightened(self) -> "Lobe":
        """With few heavy tails, and its warps going on as they were heading."""
        return self._replace(
            warps=self.warps if self.warps is None else _ends(self.warps[:, 1:-1], 1), heavy=_LIGHT_SHARE
        )


class Proposal(NamedTuple):
    lobes: list[Lobe]
    shares: Array

    @classmethod
    def at(cls, modes: list[Mode], wide: bool) -> "Proposal":
        """Laplace's approximation, or one with tails that reach much further."""
        warps = _ends(np.tile(_KNOTS + 0.3 * _KNOTS**3, (len(modes[0].point), 1))) if wide else None
        shares = 0.9 * softmax([mode.log_mass for mode in modes]) + 0.1 / len(modes)
        return cls([Lobe(mode.point, mode.root, warps) for mode in modes], shares)

    def draw(self, count: int, rng: np.random.Generator, even: bool = False) -> tuple[Array, Array]:
        """Points, and the log density at each. `even` ones are not independent, but make a better pilot."""
        size = len(self.lobes[0].centre)
        shares = kronecker(count, rng.random(size + 2)) if even else rng.random((count, 2))
        z = ndtri(shares[:, :-2]) if even else rng.standard_normal((size, count)).T
        heavy = np.flatnonzero(shares[:, -2] < self.lobes[0].heavy)
        z[heavy] *= np.sqrt(_HEAVY_DEGREES / rng.chisquare(_HEAVY_DEGREES, (len(heavy), 1)))
        if len(self.lobes) == 1:
            points = self.lobes[0].place(z)
            return points, self.lobes[0].log_density(points)
        chosen = np.searchsorted(self.shares.cumsum()[:-1], shares[:, -1])
        for k, lobe in enumerate(self.lobes):
            own = np.flatnonzero(chosen == k)
            z[own] = lobe.place(z.take(own, 0))
        by_lobe = self._by_lobe(z)
        peak = by_lobe.max(0)
        return z, peak + np.log(np.exp(by_lobe - peak).sum(0))

    def _by_lobe(self, points: Array) -> Array:
        return np.array([lobe.log_density(points) for lobe in self.lobes]) + np.log(self.shares)[:, None]

    def refit(self, points: Array, weights: Array, warp: bool) -> "Proposal":
        owned = (softmax(self._by_lobe(points), axis=0) if len(self.lobes) > 1 else np.ones((1, 1))) * weights + 1e-300
        masses = owned.sum(1)
        lobes = [lobe.refit(points, own / own.sum(), warp) for lobe, own in zip(self.lobes, owned, strict=True)]
        return Proposal(lobes, 0.97 * masses / masses.sum() + 0.03 / len(lobes))

    def guarded(self) -> "Proposal":
        """With a wider copy of each lobe (Hesterberg's defensive mixture)."""
        wider = [lobe._replace(root=_GUARD_WIDTH * lobe.root) for lobe in self.lobes]
        return Proposal([*self.lobes, *wider], np.outer([1 - _GUARD_SHARE, _GUARD_SHARE], self.shares).ravel())


class Rooted(NamedTuple):
    """A proposal in the square roots of the scales on some `axes`, whose logarithms have a long tail toward 0."""

    inner: Proposal
    axes: Array

    def roots_of(self, points: Array) -> Array:
        return np.where(self.axes, np.exp(points / 2), points)

    def draw(self, count: int, rng: np.random.Generator, even: bool = False) -> tuple[Array, Array]:
        """A negative root is given an infinite density, and so is never accepted."""
        points, log_density = self.inner.draw(count, rng, even)
        roots = points[:, self.axes]
        points[:, self.axes] = 2 * np.log(np.abs(roots))
        return points, np.where((roots > 0).all(1), log_density + np.log(np.abs(roots) / 2).sum(1), np.inf)


def _along_lines(x: Array, knots: Array, images: Array, slopes: Array) -> tuple[Array, Array]:
    """Each row through its own broken line, and the flat position among `slopes` of the piece that each point is on."""
    pieces = (x[:, None] > knots[..., None]).view(np.uint8).sum(1, dtype=np.uint8)
    pieces = pieces + np.arange(0, slopes.size, slopes.shape[1])[:, None]
    intercepts = images[:, _KNOT_OF_PIECE] - slopes * knots[:, _KNOT_OF_PIECE]
    return intercepts.take(pieces) + slopes.take(pieces) * x, pieces


def _aligned(root: Array) -> Array:
    """With the symmetric root of the correlations, each axis stays close to one unknown, and so to its skew."""
    sds = np.linalg.norm(root, axis=1, keepdims=True)
    turn, lengths, _ = np.linalg.svd(root / sds)
    return sds * (turn * lengths) @ turn.T


def _ends(knots: Array, widening: float = 1.25) -> Array:
    """For a row of knots on each axis. The tails go on a little wider than they were heading."""
    reach = widening * _FAR * np.diff(knots) / np.diff(_KNOTS)
    return np.hstack([-reach[:, :1], knots, reach[:, -1:]])


def _log_base(squares: Array, size: int, share: float) -> Array:
    nu = _HEAVY_DEGREES
    normal = math.log(1 - share) - size / 2 * LOG_TWO_PI - squares / 2
    constant = math.lgamma((nu + size) / 2) - math.lgamma(nu / 2) - size / 2 * math.log(nu * math.pi)
    heavy = math.log(share) + constant - (nu + size) / 2 * np.log(1 + squares / nu)
    return heavy + np.log(1 + np.exp(normal - heavy))
