"""The top of a log likelihood to full precision, with what is known of the ground around it."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from bayesc.expr import Array

_DIFFERENCE = 1e-4  # in standard deviations
_FLAT = 1e-7  # the least curvature of a direction that counts, against that of the axes
_ARRIVED = 1e-10
_LENGTHS = np.array([1, 3, 0.3, 0.1, 0.01, 1e-3, 1e-5])
_MOST_STEPS = 200
_MOST_KINKED = 8  # dimensions
_ALL_WHOLES = 1000  # so few values that each is tried

Surface = Callable[[Array], tuple[Array, Array]]  # of a row for each point: the heights, and a row of slopes for each


class Summit(NamedTuple):
    point: Array
    height: float
    root: Array  # root @ root.T is the inverse of the curvature, across the directions that are not flat
    flat: Array  # a column for each direction in which the height does not change
    onward: Array  # Newton's next step, which has vanished unless the top is at infinity
    steps: Array  # for finite differences along each axis
    runs_away: bool
    smooth: bool  # the slope has vanished, as it does not at a kink or a wall


@np.errstate(all="ignore")
def climb(surface: Surface, starts: Array) -> Summit:
    """Newton's method from the highest of the starts, which are rows, and whose spread sets the scale."""
    heights = np.fmax(surface(starts)[0], -np.inf)
    point, top = starts[heights.argmax()], heights.max()
    if not len(point) or not np.isfinite(top):
        return Summit(point, float(top), np.empty((0, 0)), np.empty((0, 0)), point, point, False, not len(point))
    spread = np.maximum(starts.std(axis=0), 1e-9 * np.abs(point)) + 1e-300
    scales, size, arrived = spread, len(point), 0
    for _ in range(_MOST_STEPS):
        steps = _DIFFERENCE * np.minimum(scales, np.maximum(spread, 1))
        slopes = np.nan_to_num(
            surface(point + np.concatenate([np.zeros((1, size)), np.diag(steps), -np.diag(steps)]))[1]
        )
        curvature = (slopes[1 + size :] - slopes[1 : 1 + size]) / (2 * steps[:, None])
        bends = np.abs(np.diagonal(curvature))
        scales = np.where(bends > 0, bends**-0.5, spread)
        sizes, directions = np.linalg.eigh(scales * (curvature + curvature.T) / 2 * scales[:, None])
        firm = np.abs(sizes) > _FLAT
        root = scales[:, None] * directions[:, firm] / np.sqrt(np.abs(sizes[firm]))
        onward = root @ (root.T @ slopes[0])
        arrived += slopes[0] @ onward < _ARRIVED
        if arrived == 2:
            break
        # So close to the top the heights differ by rounding alone, and Newton's step is taken on trust.
        tried = point + _LENGTHS[: 1 if slopes[0] @ onward < 1e-4 else None, None] * onward
        heights = np.nan_to_num(surface(tried)[0], nan=-np.inf)
        if not heights.max() > top - 1e-9 * (1 + abs(top)):
            break
        point, top = tried[heights.argmax()], heights.max()
    flat = scales[:, None] * directions[:, sizes <= _FLAT]
    flat /= np.abs(flat / spread[:, None]).max(axis=0, initial=1)  # shortened as a whole, so that it stays flat
    smooth = slopes[0] @ onward < 1e-6 and np.linalg.norm(slopes[0] @ flat) < 1e-4
    runs_away = (np.abs(onward) > 1e-3 * spread).any()
    return Summit(point, float(top), root, flat, onward, steps, bool(runs_away), bool(smooth))


@np.errstate(all="ignore")
def kinks(surface: Surface, summit: Summit, starts: Array) -> Array | None:
    """The top where Newton's method fails, by Nelder and Mead's. It is sought from several places, a row for each."""
    from scipy import optimize

    spread, size = starts.std(axis=0), starts.shape[1]
    if size > _MOST_KINKED:
        return None

    def depth(u: Array) -> float:
        return float(np.fmin(-surface((summit.point + spread * u)[None])[0][0], np.inf))

    found = []
    for u in (np.full(size, -1.0), np.full(size, 1.0), (starts[0] - summit.point) / spread):
        u, before = u if np.isfinite(depth(u)) else 0 * u, np.inf
        for restart in range(12):  # a simplex may collapse against a crease
            simplex = u + (-0.3) ** (restart % 3) * np.eye(size + 1, size, -1)
            settings = {"initial_simplex": simplex, "xatol": 1e-8, "fatol": 1e-11, "adaptive": size > 2}
            best = optimize.minimize(depth, u, method="Nelder-Mead", options=settings)
            u, gain, before = best.x, before - best.fun, best.fun
            if gain < 1e-9:
                break
        if not (gain < 1e-9 and np.abs(u).max() < 100):
            return None
        found.append((before, summit.point + spread * u))
    depths, points = map(np.array, zip(*found, strict=True))
    return points if np.ptp(depths) < 1e-6 else None


def best_wholes(height_at: Callable[[float], float], lower: float, upper: float, starts: Array) -> list[float]:
    """The whole numbers between two bounds at which a height is greatest; none if it keeps on rising."""
    height_at = cache(height_at)
    tried = set(np.arange(lower, upper + 1).tolist() if upper - lower < _ALL_WHOLES else starts.tolist())
    best, step = max(tried, key=height_at), float(np.ceil(starts.std()) + 1)
    while step >= 1:
        near = [min(best + step, upper), max(best - step, lower)]
        tried.update(near)
        moved = max([best, *near], key=height_at)
        best, step = moved, step // 2 if moved == best else 2 * step
        if abs(best - starts.mean()) > 1e4 * (starts.std() + 1) or len(tried) > 2 * _ALL_WHOLES:
            return []
    return sorted(k for k in tried if height_at(k) >= height_at(best) - 1e-13 * (100 + abs(height_at(best))))
