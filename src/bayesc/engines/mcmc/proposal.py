"""A density to propose from: for each mode, a Normal with heavy tails mixed in, bent along each axis, then sheared."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, softmax

from bayesc.engines.modes import Mode
from bayesc.expr import Array

_HEAVY_SHARE, _HEAVY_DEGREES = 0.06, 3  # of the Student-t that keeps the weights bounded
_KNOTS = np.array([-2.3, -1.5, -0.75, 0.0, 0.75, 1.5, 2.3])
_FAR = 1e9
_ENDS = np.array([-_FAR, *_KNOTS, _FAR])


class Lobe(NamedTuple):
    """x = centre + root @ bend(z), where each axis bends by straight lines from `_ENDS` to its row of `bends`."""

    centre: Array
    root: Array
    bends: Array | None = None

    def place(self, z: Array) -> Array:
        if self.bends is not None:
            z = np.column_stack([np.interp(axis, _ENDS, ends) for axis, ends in zip(z.T, self.bends, strict=True)])
        return self.centre + z @ self.root.T

    def whiten(self, points: Array) -> Array:
        return (points - self.centre) @ np.linalg.inv(self.root).T

    def log_density(self, points: Array) -> Array:
        z, log_volume = self.whiten(points), np.linalg.slogdet(self.root)[1]
        for axis, ends in enumerate(() if self.bends is None else self.bends):
            piece, slopes = np.searchsorted(ends[1:-1], z[:, axis]), np.diff(ends) / np.diff(_ENDS)
            knot = piece.clip(1)
            z[:, axis] = _ENDS[knot] + (z[:, axis] - ends[knot]) / slopes[piece]
            log_volume = log_volume + np.log(slopes)[piece]
        return _log_base(np.einsum("ij,ij->i", z, z), z.shape[1]) - log_volume

    def refit(self, points: Array, weights: Array, bend: bool) -> "Lobe":
        """By the weighted moments, and with `bend` the quantiles too, as far as there are points to go by."""
        size, z = len(self.centre), self.whiten(points)
        trust = 1 / (1 + 2 * size * (weights @ weights))
        mean = weights @ z
        covariance = trust * ((z - mean).T * weights) @ (z - mean) + (1 - trust) * np.eye(size)
        # With the symmetric root of the correlations, each axis stays close to one unknown, and so to its skew.
        root = self.root @ np.linalg.cholesky(covariance)
        sds = np.linalg.norm(root, axis=1, keepdims=True)
        turn, lengths, _ = np.linalg.svd(root / sds)
        lobe = Lobe(self.centre + self.root @ mean, sds * (turn * lengths) @ turn.T)
        if not bend:
            return lobe
        bends = []
        for axis in lobe.whiten(points).T:
            order = np.argsort(axis)
            found = np.interp(ndtr(_KNOTS), np.cumsum(weights[order]) - weights[order] / 2, axis[order])
            knots = 0.95 * trust * found + (1 - 0.95 * trust) * _KNOTS
            # The tails go on a little wider than they were heading.
            low, high = 1.2 * _FAR * (np.diff(knots) / np.diff(_KNOTS))[[0, -1]]
            bends.append([-low, *knots, high])
        return lobe._replace(bends=np.array(bends))


class Proposal(NamedTuple):
    lobes: list[Lobe]
    shares: Array

    @classmethod
    def at(cls, modes: list[Mode], width: float) -> "Proposal":
        shares = 0.9 * softmax([mode.log_mass for mode in modes]) + 0.1 / len(modes)
        return cls([Lobe(mode.point, width * mode.root) for mode in modes], shares)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Points, and the log density at each."""
        z = rng.standard_normal((count, len(self.lobes[0].centre)))
        heavy = np.flatnonzero(rng.random(count) < _HEAVY_SHARE)
        z[heavy] *= np.sqrt(_HEAVY_DEGREES / rng.chisquare(_HEAVY_DEGREES, (len(heavy), 1)))
        if len(self.lobes) == 1:
            points = self.lobes[0].place(z)
            return points, self.lobes[0].log_density(points)
        chosen = rng.choice(len(self.lobes), count, p=self.shares)
        for k, lobe in enumerate(self.lobes):
            z[chosen == k] = lobe.place(z[chosen == k])
        return z, np.logaddexp.reduce(self._by_lobe(z))

    def _by_lobe(self, points: Array) -> Array:
        return np.array([lobe.log_density(points) for lobe in self.lobes]) + np.log(self.shares)[:, None]

    def refit(self, points: Array, weights: Array, bend: bool) -> "Proposal":
        owned = (softmax(self._by_lobe(points), axis=0) if len(self.lobes) > 1 else np.ones((1, 1))) * weights + 1e-300
        masses = owned.sum(1)
        lobes = [lobe.refit(points, own / own.sum(), bend) for lobe, own in zip(self.lobes, owned, strict=True)]
        return Proposal(lobes, 0.97 * masses / masses.sum() + 0.03 / len(lobes))


def _log_base(squares: Array, size: int) -> Array:
    nu = _HEAVY_DEGREES
    normal = math.log(1 - _HEAVY_SHARE) - size / 2 * math.log(2 * math.pi) - squares / 2
    constant = math.lgamma((nu + size) / 2) - math.lgamma(nu / 2) - size / 2 * math.log(nu * math.pi)
    heavy = math.log(_HEAVY_SHARE) + constant - (nu + size) / 2 * np.log(1 + squares / nu)
    return heavy + np.log(1 + np.exp(normal - heavy))
