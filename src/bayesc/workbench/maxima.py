"""The highest maximum of a likelihood, and the information there: it may be flat, at infinity, or at a kink."""

from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from bayesc.expr import Array
from bayesc.families import Censored, Law, Mixture, Truncated
from bayesc.numerics.optimise import LogDensity, WithGradient, find_modes, newton

_WIDENINGS = (1, 3, 10, 30, 100, 300)  # of the posterior's spread: a prior can hold it far from the likelihood's top
_STARTS_AT_EACH = 16
_MOST_WORK = 2e9  # elements computed, which is a few seconds
_STEPS = 20  # that a search takes, as a rule
_MOST_AT_ONCE = 12  # dimensions; `find_modes` needs their square in points for each step
_MOST_DIMENSIONS = 100
_FARTHEST = 1e9  # in spreads; out there, a sum of coordinates loses the digits that tell two likelihoods apart
_HIGHER = 1e-3  # in log likelihood, well above what rounding or an unfinished search leaves
_DIFFERENCE = 1e-4  # in standard deviations
_FLAT = 1e-7  # the least information of a direction that differences can show, against that of the axes
_ARRIVED = 1e-10  # a squared step in standard errors; the step after it leaves only rounding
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


class Highest(NamedTuple):
    maximum: Maximum
    starts: Array  # the points from which it was reached
    local: bool = False  # the likelihood is higher elsewhere, but has no maximum there


@np.errstate(all="ignore")
def highest(surface: WithGradient, starts: Array, cost: float, unbounded: bool) -> Highest:
    """`starts` are posterior draws, one to a row, and `cost` is the work of one evaluation.

    Where the likelihood is known to be `unbounded`, its higher maxima are spurious, and the nearest is kept.
    """
    nearest = nearest_maximum(surface, starts)
    if unbounded:
        return Highest(nearest, starts, local=True)
    if not (0 < starts.shape[1] <= _MOST_DIMENSIONS and np.isfinite(nearest.log_likelihood)):
        return Highest(nearest, starts)
    best = Highest(nearest, starts)
    for point in _rivals(surface, starts, nearest.log_likelihood + _HIGHER, cost):
        moved = np.vstack([point, starts - starts.mean(axis=0) + point])
        other = nearest_maximum(surface, moved)
        if _is_regular(nearest) and not _is_regular(other):
            unbounded = True
        elif other.log_likelihood > best.maximum.log_likelihood + _HIGHER:
            best = Highest(other, moved)
    return Highest(nearest, starts, local=True) if unbounded else best


@np.errstate(all="ignore")
def nearest_maximum(surface: WithGradient, starts: Array) -> Maximum:
    """From the highest of the starts, which are rows, and whose spread sets the scale."""
    values = np.fmax(surface(starts)[0], -np.inf)
    point, top = starts[values.argmax()], values.max()
    if not len(point) or not np.isfinite(top):
        return Maximum(point, float(top), np.empty((0, 0)), np.empty((0, 0)), point, point, False, not len(point))
    spread = np.maximum(starts.std(axis=0), 1e-9 * np.abs(point)) + 1e-300
    root, widest = np.diag(spread), 10 * np.maximum(spread, 1)
    search = partial(newton, with_gradient=surface, tolerance=_ARRIVED, widest=widest)
    if modes := search(_values_of(surface), point[None], root[None], _MOST_STEPS):
        point, root = modes[0].point, modes[0].root
    steps = _DIFFERENCE / np.linalg.norm(np.linalg.inv(root), axis=0)
    maximum = _examined(surface, point, steps, spread)
    # So close to the top the values differ by rounding alone, and the last step is taken on trust.
    return _examined(surface, point + maximum.onward, steps, spread) if maximum.smooth else maximum


def _values_of(surface: WithGradient) -> LogDensity:
    return lambda columns: surface(np.ascontiguousarray(columns.T))[0]


def _examined(surface: WithGradient, point: Array, steps: Array, spread: Array) -> Maximum:
    """The observed information is from central differences along the axes, which keep a flat direction flat."""
    values, gradients = surface(point + np.vstack([0 * steps, np.diag(steps), -np.diag(steps)]))
    gradient, (above, below) = np.nan_to_num(gradients[0]), np.split(np.nan_to_num(gradients[1:]), 2)
    information = (below - above) / (2 * steps[:, None])
    diagonal = np.abs(np.diagonal(information))
    scales = np.where(diagonal > 0, diagonal**-0.5, spread)
    sizes, directions = np.linalg.eigh(scales * (information + information.T) / 2 * scales[:, None])
    directions, firm = scales[:, None] * directions, np.abs(sizes) > _FLAT
    if not firm.all():
        root = directions[:, firm] / np.sqrt(np.abs(sizes[firm]))
        sizes[~firm] = _faint_information(surface, point, directions[:, ~firm].T, root)
    root = directions[:, sizes != 0] / np.sqrt(np.abs(sizes[sizes != 0]))
    onward, flat = root @ (root.T @ gradient), directions[:, sizes <= 0]
    flat /= np.abs(flat / spread[:, None]).max(axis=0, initial=1)  # shortened as a whole, so that it stays flat
    smooth = gradient @ onward < 1e-6 and np.linalg.norm(gradient @ flat) < 1e-4
    runs_away = (np.abs(onward) > 1e-3 * spread).any()
    return Maximum(point, float(values[0]), root, flat, onward, steps, bool(runs_away), bool(smooth))


def _faint_information(surface: WithGradient, point: Array, directions: Array, root: Array) -> Array:
    """0, unless long steps along a row show a parabola, as they do for the slope on a predictor far from 0."""
    lengths = np.array([-2, -1, 1, 2])[:, None] * _FLAT**-0.5
    values, gradients = surface(np.vstack([point, *(point + length * directions for length in lengths)]))
    values = values + np.sum((gradients @ root) ** 2, axis=1) / 2  # what is lost by straying across the ridge
    found = 2 * (values[0] - values[1:]).reshape(len(lengths), -1) / lengths**2
    is_parabola = (np.ptp(found, axis=0) < 0.05 * found.min(axis=0)) & (found.min(axis=0) > 1e-6 * _FLAT)
    return np.where(is_parabola, found[1:3].mean(axis=0), 0)


def can_collapse(law: Law) -> bool:
    """Whether a part of a mixture has its own centre and spread, and so can shrink onto one row without limit."""
    if isinstance(law, Censored | Truncated):
        return can_collapse(law.base)
    if not isinstance(law, Mixture):
        return False
    densities = [part for part in law.parts if not (part.domain.discrete or part.has_points)]
    uses = Counter(node for part in densities for node in set(part.nodes()) if node.unknowns)
    return len(densities) > 1 and any(sum(uses[node] == 1 for node in set(part.nodes())) > 1 for part in densities)


def _is_regular(maximum: Maximum) -> bool:
    return maximum.smooth and not maximum.runs_away


def _rivals(surface: WithGradient, starts: Array, least: float, cost: float) -> list[Array]:
    """The ends of searches from scattered points that come out higher than `least`; at most three."""
    size, centre, spread = starts.shape[1], starts.mean(axis=0), starts.std(axis=0) + 1e-300
    calls = _STEPS * (size**2 + size + 8 if size <= _MOST_AT_ONCE else 2 * size + 8)
    most = _STARTS_AT_EACH * len(_WIDENINGS) if size <= _MOST_AT_ONCE else 3
    count = int(min(most, _MOST_WORK // (calls * max(cost, 1))))
    if not count:
        return []
    widths = np.resize(_WIDENINGS, count)[:, None] * spread
    scattered = centre + widths * np.random.default_rng(0).standard_normal((count, size))
    if size > _MOST_AT_ONCE:
        maxima = [nearest_maximum(surface, starts - centre + point) for point in scattered]
        return [maximum.point for maximum in maxima if maximum.log_likelihood > least]
    modes = find_modes(_values_of(surface), scattered.T, spread[:, None])
    modes = [mode for mode in modes if (np.abs(mode.point - centre) < _FARTHEST * spread).all()]
    return [mode.point for mode in modes[:3] if mode.log_density > least]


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
