"""The maximum of a log likelihood to full precision, by Newton's method, with the Hessian and its flat directions."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from bayesc.expr import Array
from bayesc.numerics.optimise import WithGradient

_DIFFERENCE = 1e-4  # in standard deviations
_FLAT = 1e-7  # the least information of a direction that counts, against that of the axes
_ARRIVED = 1e-10  # a squared step in standard errors; the step after it leaves only rounding
_LENGTHS = np.array([1, 3, 0.3, 0.1, 0.01, 1e-3, 1e-5])  # tried along each Newton step
_MOST_STEPS = 200  # toward a maximum at infinity each gains about one unit, and some 25 show that it is one
_MOST_KINKED = 8  # dimensions
_ALL_INTEGERS = 1000  # so few values that each is tried


class Maximum(NamedTuple):
    point: Array
    log_likelihood: float
    root: Array  # root @ root.T is the inverse of the information, across the directions that are not flat
    flat: Array  # a column for each direction in which the likelihood does not change
    onward: Array  # Newton's next step, which has vanished unless the top is at infinity
    steps: Array  # for finite differences along each axis
    runs_away: bool
    smooth: bool  # the gradient has vanished, as it does not at a kink or a wall


@np.errstate(all="ignore")
def climb(surface: WithGradient, starts: Array) -> Maximum:
    """From the highest of the starts, which are rows, and whose spread sets the scale.

    Unlike `numerics.optimise.newton`, it never moves along a flat direction, and it follows a maximum at infinity.
    """
    values = np.fmax(surface(starts)[0], -np.inf)
    point, top = starts[values.argmax()], values.max()
    if not len(point) or not np.isfinite(top):
        return Maximum(point, float(top), np.empty((0, 0)), np.empty((0, 0)), point, point, False, not len(point))
    spread = np.maximum(starts.std(axis=0), 1e-9 * np.abs(point)) + 1e-300
    scales, size, arrived = spread, len(point), 0
    for _ in range(_MOST_STEPS):
        steps = _DIFFERENCE * np.minimum(scales, np.maximum(spread, 1))
        gradients = np.nan_to_num(
            surface(point + np.concatenate([np.zeros((1, size)), np.diag(steps), -np.diag(steps)]))[1]
        )
        information = (gradients[1 + size :] - gradients[1 : 1 + size]) / (2 * steps[:, None])
        diagonal = np.abs(np.diagonal(information))
        scales = np.where(diagonal > 0, diagonal**-0.5, spread)
        sizes, directions = np.linalg.eigh(scales * (information + information.T) / 2 * scales[:, None])
        firm = np.abs(sizes) > _FLAT
        root = scales[:, None] * directions[:, firm] / np.sqrt(np.abs(sizes[firm]))
        onward = root @ (root.T @ gradients[0])
        arrived += gradients[0] @ onward < _ARRIVED
        if arrived == 2:
            break
        # So close to the top the values differ by rounding alone, and Newton's step is taken on trust.
        tried = point + _LENGTHS[: 1 if gradients[0] @ onward < 1e-4 else None, None] * onward
        values = np.nan_to_num(surface(tried)[0], nan=-np.inf)
        if not values.max() > top - 1e-9 * (1 + abs(top)):
            break
        point, top = tried[values.argmax()], values.max()
    flat = scales[:, None] * directions[:, sizes <= _FLAT]
    flat /= np.abs(flat / spread[:, None]).max(axis=0, initial=1)  # shortened as a whole, so that it stays flat
    smooth = gradients[0] @ onward < 1e-6 and np.linalg.norm(gradients[0] @ flat) < 1e-4
    runs_away = (np.abs(onward) > 1e-3 * spread).any()
    return Maximum(point, float(top), root, flat, onward, steps, bool(runs_away), bool(smooth))


@np.errstate(all="ignore")
def kinks(surface: WithGradient, maximum: Maximum, starts: Array) -> Array | None:
    """The top where Newton's method fails, by Nelder and Mead's. It is sought from several places, a row for each."""
    from scipy import optimize

    spread, size = starts.std(axis=0), starts.shape[1]
    if size > _MOST_KINKED:
        return None

    def depth(u: Array) -> float:
        return float(np.fmin(-surface((maximum.point + spread * u)[None])[0][0], np.inf))

    found = []
    for u in (np.full(size, -1.0), np.full(size, 1.0), (starts[0] - maximum.point) / spread):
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
        found.append((before, maximum.point + spread * u))
    depths, points = map(np.array, zip(*found, strict=True))
    return points if np.ptp(depths) < 1e-6 else None


def best_integers(profile: Callable[[float], float], lower: float, upper: float, starts: Array) -> list[float]:
    """The integers between two bounds at which a log likelihood is greatest; none if it keeps on rising."""
    profile = cache(profile)
    tried = set(np.arange(lower, upper + 1).tolist() if upper - lower < _ALL_INTEGERS else starts.tolist())
    best, step = max(tried, key=profile), float(np.ceil(starts.std()) + 1)
    while step >= 1:
        near = [min(best + step, upper), max(best - step, lower)]
        tried.update(near)
        moved = max([best, *near], key=profile)
        best, step = moved, step // 2 if moved == best else 2 * step
        if abs(best - starts.mean()) > 1e4 * (starts.std() + 1) or len(tried) > 2 * _ALL_INTEGERS:
            return []
    return sorted(k for k in tried if profile(k) >= profile(best) - 1e-13 * (100 + abs(profile(best))))
