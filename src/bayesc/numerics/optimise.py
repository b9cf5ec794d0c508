"""The local maxima of a batched log density, by Newton's method from many starts at once.

    modes = find_modes(log_density, starts)    # it maps an array of (dimensions, count), as starts is, to (count,)

Derivatives are finite differences a fraction of a standard deviation wide, so noise, kinks and walls do no harm.
An iteration takes two calls, whatever the number of starts.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np

from bayesc.numerics.arrays import Array

LogDensity: TypeAlias = Callable[[Array], Array]

_STEP = 0.1  # of a difference, in standard deviations
_LENGTHS = np.array([1, 2, 6, 0.5, 0.15, 0.03, 3e-3])  # tried along each Newton step
_FASTEST_GROWTH = 30.0  # of a scale, in one iteration
_FASTEST_SHRINKAGE = 1e3
_HOPELESS = 60.0
_FARTHEST = 1e100


class Mode(NamedTuple):
    point: Array
    height: float
    root: Array  # root @ root.T is the covariance of the Gaussian that fits there
    converged: bool  # if not, the search stopped at a wall or ran out of iterations on a slope

    @property
    def log_mass(self) -> float:
        """Laplace's approximation."""
        return float(self.height + np.linalg.slogdet(self.root)[1] + len(self.point) * 0.5 * np.log(2 * np.pi))


def find_modes(
    log_density: LogDensity,
    starts: Array,
    scales: Array | None = None,
    iterations: int = 40,
    known: Sequence[Mode] = (),
) -> list[Mode]:
    """The distinct modes, with those already `known`, highest first; none if the density is 0 at every start.

    `scales`, which broadcasts against `starts`, is a first guess at the standard deviations. NaN counts as density 0.
    """
    points = np.array(starts.T, dtype=float)
    guess = np.broadcast_to(1.0 if scales is None else scales, starts.shape).T
    roots = np.maximum(guess, 1e-9 * np.abs(points))[:, None, :] * np.eye(len(starts))
    found = list(known)
    with np.errstate(all="ignore"):
        for left in reversed(range(iterations)):
            around = _evaluate(log_density, points[:, None] + _stencil(len(starts)) @ roots.mT)
            alive = np.isfinite(around[:, 0])
            if not alive.all():
                points, roots, around = points[alive], roots[alive], around[alive]
            if not len(points):
                break
            heights = around[:, 0]
            roots, step, rescaled = _newton(around, roots)
            gain = (step * step).sum(1)
            move = (roots @ step[:, :, None])[:, :, 0]
            done = (gain < 0.02) & (rescaled < 4)
            converged = done.copy()
            if not done.all():
                tried = points[:, None] + _LENGTHS[:, None] * move[:, None]
                values = _evaluate(log_density, tried)
                rows, best = np.arange(len(points)), values.argmax(1)
                rise = values[rows, best] - heights
                points = np.where((rise > 0)[:, None], tried[rows, best], points)
                heights = np.where(rise > 0, values[rows, best], heights)
                done |= (rise < 1e-3) & (rescaled < 4) | (np.abs(points).max(1) > _FARTHEST) | (left == 0)
            going = _distinct(points, heights, roots, found)
            if found and not converged.all():  # a search that is far below a mode, and barely climbing, is given up
                lowest = max(mode.height for mode in found) - _HOPELESS
                going = [k for k in going if heights[k] + 10 * max(rise[k], 0) > lowest]
            found += [Mode(points[k], float(heights[k]), roots[k], bool(converged[k])) for k in going if done[k]]
            going = [k for k in going if not done[k]]
            if not going:
                break
            points, roots = points[going], roots[going]
    return sorted(found, key=lambda mode: -mode.height)


def _evaluate(log_density: LogDensity, points: Array) -> Array:
    values = log_density(points.reshape(-1, points.shape[-1]).T).reshape(points.shape[:-1])
    return np.where(values < np.inf, values, -np.inf)


@cache
def _stencil(dimensions: int) -> Array:
    """The centre, then a step forward along each axis and each sum of two, then the same steps backward."""
    axes = np.eye(dimensions)
    first, second = _pairs(dimensions)
    forward = np.concatenate([axes, axes[first] + axes[second]])
    return _STEP * np.concatenate([np.zeros((1, dimensions)), forward, -forward])


@cache
def _pairs(dimensions: int) -> tuple[Array, ...]:
    return np.triu_indices(dimensions, 1)


def _newton(around: Array, roots: Array) -> tuple[Array, Array, Array]:
    """The new roots, the step in their coordinates, and the greatest factor by which a scale changed."""
    count, dimensions = roots.shape[:2]
    changes = (around[:, 1:] - around[:, :1]).reshape(count, 2, -1)
    walled = np.isinf(changes)
    if walled.any():  # a wall is taken for a slope down, as steep as the ground on the other side
        mirrored = np.where(walled[:, ::-1], -1.0, -np.abs(changes[:, ::-1]))
        changes = np.where(walled, mirrored, changes)
    changes = np.clip(changes, -1e150, 1e150)
    slope = (changes[:, 0, :dimensions] - changes[:, 1, :dimensions]) / (2 * _STEP)
    bends = -changes.sum(1) / _STEP**2
    curvature = bends[:, :dimensions, None] * np.eye(dimensions)
    if dimensions > 1:
        first, second = _pairs(dimensions)
        crossed = (bends[:, dimensions:] - bends[:, first] - bends[:, second]) / 2
        curvature[:, first, second] = curvature[:, second, first] = crossed
    sizes, directions = np.linalg.eigh(curvature)
    sizes = np.maximum(np.abs(sizes), _FASTEST_GROWTH**-2)
    factors = np.maximum(sizes**-0.5, 1 / _FASTEST_SHRINKAGE)
    step = (slope[:, None, :] @ directions)[:, 0] / sizes / factors
    return roots @ (directions * factors[:, None, :]), step, np.maximum(factors, 1 / factors).max(1)


def _distinct(points: Array, heights: Array, roots: Array, found: list[Mode]) -> list[int]:
    """The searches that are not within a standard deviation, by the measure of both, of a higher one or of a mode."""
    known = len(found)
    if known + len(points) == 1:
        return [0]
    if found:
        points = np.concatenate([[mode.point for mode in found], points])
        roots = np.concatenate([[mode.root for mode in found], roots])
    try:
        gaps = (points - points[:, None]) @ np.linalg.inv(roots).mT
    except np.linalg.LinAlgError:  # scales too unlike for doubles: such searches are simply not merged
        return np.argsort(-heights).tolist()
    near = (gaps * gaps).sum(2) < 1
    twins = (near & near.T).tolist()
    kept = list(range(known))
    for k in (np.argsort(-heights) + known).tolist():
        if not any(twins[k][other] for other in kept):
            kept.append(k)
    return [k - known for k in kept[known:]]
