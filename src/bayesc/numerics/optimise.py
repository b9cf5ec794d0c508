"""The local maxima of a batched log density, by Newton's method from many starts at once.

    modes = find_modes(log_density, starts)    # it maps an array of (dimensions, count), as starts is, to (count,)

Derivatives are finite differences a fraction of a standard deviation wide, so noise, kinks and walls do no harm.
An iteration takes two calls, whatever the number of starts. Its points grow with the square of the dimensions,
unless there is a gradient to take differences of.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np

from bayesc.numerics.arrays import Array
from bayesc.numerics.constants import LOG_ROOT_TWO_PI

LogDensity: TypeAlias = Callable[[Array], Array]
WithGradient: TypeAlias = Callable[[Array], tuple[Array, Array]]  # a row for each point: log densities and gradients

_STEP, _GRADIENT_STEP = 0.1, 1e-3  # of a difference of log densities, and of gradients, in standard deviations
_LENGTHS = np.array([1, 2, 6, 0.5, 0.15, 0.03, 3e-3])  # tried along each Newton step
_FASTEST_GROWTH = 30.0  # of a scale, in one iteration
_FASTEST_SHRINKAGE = 1e3
_CLOSE = 0.02  # a squared step in standard deviations: a mode is only a place to begin, so a seventh of one will do
_FADING = 1e-4  # a squared step below which no longer one is tried: it would leap to where the slope is all rounding
_FLAT = 1e-11  # a curvature that is all rounding, in differences of gradients
_SETTLED = 4.0  # the greatest factor by which a scale may still be changing
_SAME_HILL = 9.0  # a squared distance in standard deviations, within which no valley hides one mode from another
HOPELESS = 60.0  # a deficit of log density that no width makes up for
_STEEPEST = 1e150  # of a difference, whose square must not overflow
_FARTHEST = 1e100  # beyond it, products of coordinates overflow


class Mode(NamedTuple):
    point: Array
    log_density: float
    root: Array  # root @ root.T is the covariance of the Gaussian that fits there
    converged: bool  # if not, the search stopped at a wall or ran out of iterations on a slope

    @property
    def log_mass(self) -> float:
        """Laplace's approximation."""
        return float(self.log_density + np.linalg.slogdet(self.root)[1] + len(self.point) * LOG_ROOT_TWO_PI)

    def is_near(self, other: "Mode") -> bool:
        """Whether it is within a standard deviation of the other."""
        return bool(np.sum(np.linalg.solve(other.root, self.point - other.point) ** 2) <= 1)


def find_modes(
    log_density: LogDensity,
    starts: Array,
    scales: Array | None = None,
    iterations: int = 40,
    known: Sequence[Mode] = (),
    sparing: bool = False,
) -> list[Mode]:
    """The distinct modes, with those already `known`, highest first; none if the density is 0 at every start.

    `scales`, which broadcasts against `starts`, is a first guess at the standard deviations. NaN counts as density 0.
    `sparing` takes more calls and fewer points, for a density of which one point costs far more than a call.
    """
    roots = np.maximum(1.0 if scales is None else scales, 1e-9 * np.abs(starts)).T[:, None, :] * np.eye(len(starts))
    return newton(log_density, np.array(starts.T, dtype=float), roots, iterations, known, sparing=sparing)


def newton(
    log_density: LogDensity,
    points: Array,
    roots: Array,
    iterations: int,
    known: Sequence[Mode] = (),
    with_gradient: WithGradient | None = None,
    sparing: bool = False,
    tolerance: float = _CLOSE,
    widest: Array | None = None,
) -> list[Mode]:
    """`find_modes` from points in rows, each with a guess at the root of its covariance.

    A search ends once its squared step, in standard deviations, is below `tolerance`. Where a direction is flat, or
    rises toward a maximum at infinity, its scale would grow without limit. `widest` has a limit for each axis.
    """
    found, reached = list(known), None
    with np.errstate(all="ignore"):
        for left in reversed(range(iterations)):
            if with_gradient:
                logs, gradients, hessians = _from_gradients(with_gradient, points, roots)
            else:
                logs, gradients, hessians = _from_values(log_density, points, roots, sparing, reached)
            alive = np.isfinite(logs)
            if not alive.all():
                points, roots, logs, gradients, hessians = (
                    x[alive] for x in (points, roots, logs, gradients, hessians)
                )
            if not len(points):
                break
            limits = None if widest is None else np.maximum(widest, np.abs(points) / 10)
            roots, move, gain, rescaled, concave = _newton_step(gradients, hessians, roots, limits)
            done = (gain < tolerance) & (rescaled < _SETTLED)
            converged = done & concave if with_gradient else done.copy()  # wide differences blur a Hessian's sign
            if searching := not done.all():
                lengths = np.where(gain[:, None] < _FADING, np.minimum(_LENGTHS, 1), _LENGTHS)
                tried = points[:, None] + lengths[:, :, None] * move[:, None]
                values = _uphill(log_density, tried, logs) if sparing else _evaluate(log_density, tried)
                rows, best = np.arange(len(points)), values.argmax(1)
                rise = values[rows, best] - logs
                points = np.where((rise > 0)[:, None], tried[rows, best], points)
                logs = np.where(rise > 0, values[rows, best], logs)
                done |= (rise < tolerance / 20) & (rescaled < _SETTLED)
                done |= (np.abs(points).max(1) > _FARTHEST) | (left == 0)
            going = _distinct(points, logs, roots, found, done, (gain < 1) & concave)
            if found and searching:  # a search that is far below a mode, and barely climbing, is given up
                lowest = max(mode.log_density for mode in found) - HOPELESS
                going = [k for k in going if logs[k] + 10 * max(rise[k], 0) > lowest]
            found += [Mode(points[k], float(logs[k]), roots[k], bool(converged[k])) for k in going if done[k]]
            going = [k for k in going if not done[k]]
            if not going:
                break
            points, roots, reached = points[going], roots[going], logs[going]
    return sorted(found, key=lambda mode: -mode.log_density)


def _evaluate(log_density: LogDensity, points: Array) -> Array:
    values = log_density(points.reshape(-1, points.shape[-1]).T).reshape(points.shape[:-1])
    return np.where(values < np.inf, values, -np.inf)


def _uphill(log_density: LogDensity, tried: Array, logs: Array) -> Array:
    """As `_evaluate` along each line, but only from the full step to the first peak above `logs`; the rest is -inf."""
    values = np.full(tried.shape[:-1], -np.inf)
    values[:, :2] = _evaluate(log_density, tried[:, :2])
    for k in range(2, len(_LENGTHS)):
        best, is_longer = values.argmax(1), _LENGTHS[k] > 1
        previous = k - 1 if is_longer or _LENGTHS[k - 1] < 1 else 0
        rows = (best == previous) | (values.max(1) <= logs)
        if rows.any():
            values[rows, k] = _evaluate(log_density, tried[rows, k])
    return values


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


@cache
def _steps_by_pair(dimensions: int) -> tuple[Array, Array]:
    """For each two axes, the stencil's step along their sum, and the square of the ratio of the sum to that step."""
    steps, pairs = np.diag(np.arange(dimensions)), _pairs(dimensions)
    steps[pairs] = steps.T[pairs] = dimensions + np.arange(len(pairs[0]))
    return steps, 1 + 3 * np.eye(dimensions)


def _from_gradients(with_gradient: WithGradient, points: Array, roots: Array) -> tuple[Array, Array, Array]:
    """As `_from_values`, by forward differences of gradients."""
    around = points[:, None] + _GRADIENT_STEP * np.eye(points.shape[1] + 1, points.shape[1], -1) @ roots.mT
    values, gradients = with_gradient(around.reshape(-1, points.shape[1]))
    gradients = gradients.reshape(around.shape) @ roots
    hessians = (gradients[:, 1:] - gradients[:, :1]) / _GRADIENT_STEP
    values = np.where(np.isfinite(hessians).all(axis=(1, 2)), values[:: around.shape[1]], -np.inf)
    return values, gradients[:, 0], (hessians + hessians.mT) / 2


def _from_values(
    log_density: LogDensity, points: Array, roots: Array, sparing: bool, logs: Array | None
) -> tuple[Array, Array, Array]:
    """The log densities, which may be known, and their gradients and Hessians in the coordinates of the roots."""
    count, dimensions = points.shape
    stencil = points[:, None] + _stencil(dimensions) @ roots.mT
    if sparing:  # a step along two axes is taken forward only, and its reverse is what a quadratic would give
        around, half = np.empty(stencil.shape[:2]), stencil.shape[1] // 2
        taken = slice(int(logs is not None), 1 + half + dimensions)
        around[:, 0] = 0 if logs is None else logs
        around[:, taken] = _evaluate(log_density, stencil[:, taken])
        slopes, (first, second) = around[:, 1 : 1 + dimensions] - around[:, 1 + half : taken.stop], _pairs(dimensions)
        backward = around[:, 1 + dimensions : 1 + half] - slopes[:, first] - slopes[:, second]
        around[:, taken.stop :] = np.where(np.isfinite(backward), backward, -np.inf)
    else:
        around = _evaluate(log_density, stencil)
    changes = (around[:, 1:] - around[:, :1]).reshape(count, 2, -1)
    if not np.abs(changes).max(initial=0) < _STEEPEST:
        walled = np.isinf(changes)  # a wall is taken for a slope down, as steep as the ground on the other side
        mirrored = np.where(walled[:, ::-1], -1.0, -np.abs(changes[:, ::-1]))
        changes = np.where(walled, mirrored, changes).clip(-_STEEPEST, _STEEPEST)
    gradients = (changes[:, 0, :dimensions] - changes[:, 1, :dimensions]) / (2 * _STEP)
    halves = (changes[:, 0] + changes[:, 1]) / (2 * _STEP**2)  # of the second derivative along each step
    steps, factors = _steps_by_pair(dimensions)
    hessians = halves.take(steps, 1) * factors - halves[:, :dimensions, None] - halves[:, None, :dimensions]
    return around[:, 0], gradients, hessians


def _newton_step(gradients: Array, hessians: Array, roots: Array, widest: Array | None) -> tuple[Array, ...]:
    """The new roots, the move, its square in standard deviations, the greatest change of a scale, and concavity."""
    signed, directions = np.linalg.eigh(-hessians) if roots.shape[1] > 1 else (-hessians[:, 0], np.ones((1, 1, 1)))
    axes, slopes = roots @ directions, (gradients[:, None, :] @ directions)[:, 0]
    sizes = np.maximum(np.abs(signed), _FASTEST_GROWTH**-2)
    factors = np.maximum(sizes**-0.5, 1 / _FASTEST_SHRINKAGE)
    if widest is not None:  # a scale that is held back no longer bounds the curvature, which fades with the gradient
        factors = np.minimum(factors, 1 / np.abs(axes / widest[:, :, None]).max(1))
        is_curved = np.abs(signed) > np.maximum((slopes / _FASTEST_GROWTH) ** 2, _FLAT)
        sizes = np.where(is_curved, np.abs(signed), sizes)
    steps = slopes / sizes
    move, rescaled = (axes @ steps[:, :, None])[:, :, 0], np.maximum(factors, 1 / factors).max(1)
    return axes * factors[:, None, :], move, (slopes * steps).sum(1), rescaled, signed[:, 0] > 0


def _distinct(points: Array, logs: Array, roots: Array, found: list[Mode], done: Array, on_top: Array) -> list[int]:
    """The searches that are not within a standard deviation, by the measure of both, of a higher one or of a mode.

    One that is not `done` must be further from a mode, or from a search that is `on_top` of its hill.
    """
    known = len(found)
    if known + len(points) == 1:
        return [0]
    if found:
        points = np.concatenate([[mode.point for mode in found], points])
        roots = np.concatenate([[mode.root for mode in found], roots])
    try:
        gaps = (points - points[:, None]) @ np.linalg.inv(roots).mT
    except np.linalg.LinAlgError:  # scales too unlike for doubles: such searches are simply not merged
        return np.argsort(-logs).tolist()
    squares = np.vecdot(gaps, gaps)
    limits = np.where(~done[:, None] & [*(mode.converged for mode in found), *on_top.tolist()], _SAME_HILL, 1)
    twins = (np.maximum(squares, squares.T)[known:] < limits).tolist()
    kept = list(range(known))
    for k in (-logs).argsort().tolist():
        if not any(map(twins[k].__getitem__, kept)):
            kept.append(known + k)
    return [k - known for k in kept[known:]]
