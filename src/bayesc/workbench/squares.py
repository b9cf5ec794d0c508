"""Least squares on a few unknowns, from many starts at once."""

from collections.abc import Callable

import numpy as np

from bayesc.expr import Array

_STEP = 1e-6
_DAMPINGS = np.array([1e-12, 1e-6, 1e-3, 0.03, 1, 30])
_SOLVED = 1e-24


@np.errstate(all="ignore")
def least_squares(residuals: Callable[[Array], Array], starts: Array, kept: int = 6, iterations: int = 60) -> Array:
    """The best point that Levenberg and Marquardt's method finds from the best `kept` of the starts.

    Points and residuals run along the last axis. A point with a residual that is not finite is ruled out.
    """

    def costs(points: Array) -> Array:
        return np.nan_to_num(np.sum(residuals(points) ** 2, axis=-1), nan=np.inf, posinf=np.inf)

    cost = costs(starts)
    best = np.argsort(cost, kind="stable")[:kept]
    points, cost, unit = starts[best], cost[best], np.eye(starts.shape[-1])
    for _ in range(iterations):
        near = residuals(points[:, None] + _STEP * np.concatenate([0 * unit[:1], unit, -unit]))
        here, up, down = np.split(np.where(np.isfinite(near), near, 0), [1, 1 + len(unit)], axis=1)
        slopes = (up - down) / (2 * _STEP)
        sizes = np.linalg.norm(slopes, axis=-1, keepdims=True) + 1e-12
        slopes = slopes / sizes
        damped = (slopes @ slopes.mT)[:, None] + _DAMPINGS[:, None, None] * unit
        steps = (np.linalg.solve(damped, (slopes @ here.mT)[:, None]) / sizes[:, None])[..., 0]
        steps = np.concatenate([steps, steps / np.maximum(np.abs(steps).max(axis=-1, keepdims=True), 2)], axis=1)
        tried = points[:, None] - np.clip(steps, -8, 8)
        tried_cost = costs(tried)
        rows, pick = np.arange(len(points)), tried_cost.argmin(axis=1)
        gained = tried_cost[rows, pick] < cost * (1 - 1e-9)
        points = np.where(gained[:, None], tried[rows, pick], points)
        cost = np.where(gained, tried_cost[rows, pick], cost)
        if not gained.any() or cost.min() < _SOLVED:
            break
    return points[cost.argmin()]
