"""Finds where the mass lies: a scan of dispersed points, Newton's method from the promising ones, and a look around."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import permutations, product

import numpy as np

from bayesc.engines.grid.nested import Layout
from bayesc.engines.grid.rays import DOUBT, Rays, is_narrow, screened
from bayesc.engines.grid.target import Target
from bayesc.errors import ImproperError
from bayesc.expr import Array, ops
from bayesc.expr.solve import switches
from bayesc.numerics.optimise import Mode, find_modes
from bayesc.plan.parameters.starts import starting_points

_SEED = np.random.SeedSequence(0)  # hashing it takes longer than a scan's draws
_SCAN_WORK = 2e5
_SCAN = (32, 192)  # the fewest and the most points
_SEARCHES = (48, 8, 12)  # at most, by the number of axes
_SEARCH_WORK = 2e4
_MOST_MODES = (64, 12, 8)
_NEGLIGIBLE = 30  # a difference of log masses
_THINNEST = 1e8  # the condition number of a ridge
_LISTING_WORK = 3e8
_MOST_LISTED = (200_000, 3000, 300)


def search(target: Target) -> tuple[Layout, Rays]:
    """The modes, heaviest first, and the rays from the first. Nothing depends on the user's seed."""
    rng = np.random.Generator(np.random.PCG64(_SEED))
    listed = _listed(target)
    points, logs = _scan(target.estimated or target, listed, rng)
    modes = _climb(target.estimated or target, points, logs)
    if target.estimated:
        modes = _confirmed(target, modes)
    best = modes[0]
    if _ran_away(target, best):
        start = np.where(_tame(target, points), logs, -np.inf).argmax()
        best = Mode(points[:, start], logs[start], np.eye(target.size), False)
    rays = Rays(target, best)
    if (others := _other_starts(target, modes, rays)).size:
        modes = _weightiest(target, _newton(target, others, rays.sds[:, None], modes))
        if modes[0].log_mass > best.log_mass + 1 and not _ran_away(target, modes[0]):
            rays = Rays(target, modes[0])
    return Layout(modes, modes[0].log_mass, listed), rays


def _confirmed(target: Target, modes: list[Mode]) -> list[Mode]:
    """The density's own modes, from those of its estimate. A narrow one is already close enough to begin from."""
    points = np.column_stack([mode.point for mode in modes])
    if len(modes) == 1 and is_narrow(target, modes[0]):
        return [modes[0]._replace(log_density=float(target.log_density(points)[0]))]
    sds = np.column_stack([np.linalg.norm(mode.root, axis=1) for mode in modes])
    return _weightiest(target, _newton(target, points, np.minimum(sds, 1)) or modes)


def _listed(target: Target) -> dict[int, Array]:
    listed = {}
    most = min(_MOST_LISTED[target.size - 1], _LISTING_WORK / (target.cost + 1))
    for axis in target.integer.nonzero()[0].tolist():
        lower, upper = target.changes[axis].lower, target.changes[axis].upper
        if lower.settled and upper.settled and 0 <= upper.value.max() - lower.value.min() < most:
            listed[axis] = np.arange(np.ceil(lower.value.min()) - 1, np.floor(upper.value.max()) + 2)
    return listed


def _scan(target: Target, listed: dict[int, Array], rng: np.random.Generator) -> tuple[Array, Array]:
    """Points at which the density is positive, and its logarithm there."""
    count = int(min(max(_SCAN_WORK / (target.cost + 1), _SCAN[0]), _SCAN[1]))
    for more in (1, 8):
        points = starting_points(target.scale, more * count, rng)
        if target.size == 1 and listed:
            points = listed[0][None]
        logs = target.log_density(points)
        if (alive := logs > -np.inf).any():
            return points[:, alive], logs[alive]
    point = _within_walls(target, points)
    return point, target.log_density(point)


def _within_walls(target: Target, points: Array) -> Array:
    """A point of a support that is too small to hit by chance, found by shrinking the worst broken inequality."""
    from scipy.optimize import minimize

    tests = [test for test in switches(target.scale.log_density, kinks=False) if test.op != "equal"]
    if tests:
        gaps = ops.concatenate([ops.reshape(test.args[0] - test.args[1], (test.size,)) for test in tests])
        measure = target.function(gaps)

        def rounded(point: Array) -> Array:
            return np.where(target.integer, np.round(point), point)[:, None]

        def worst(points: Array) -> Array:
            return np.nan_to_num(measure(points).max(0), nan=np.inf)

        def stop_inside(point: Array) -> None:
            if target.log_density(rounded(point))[0] > -np.inf:
                raise StopIteration

        for start in points.T[worst(points).argsort()[:3]]:
            limits = {"xatol": 0, "fatol": 0, "maxiter": 300 * target.size}
            found = minimize(
                lambda point: worst(point[:, None])[0],
                start,
                method="Nelder-Mead",
                callback=stop_inside,
                options=limits,
            )
            if target.log_density(rounded(found.x))[0] > -np.inf:
                return rounded(found.x)
    names = " and ".join(dict.fromkeys(map(target.name, range(target.size))))
    raise ImproperError(
        f"the data are impossible: their probability is 0 for every value of {names} that the prior allows",
        fix="widen the prior, or check the data against the support of their distribution",
    )


def _climb(target: Target, points: Array, logs: Array) -> list[Mode]:
    most = _SEARCHES[target.size - 1]
    if target.size == 1:
        return _weightiest(target, _newton(target, *_peaks_on_line(points[0], logs, most)))
    # The best points of their neighbourhoods are those that are farthest from any better one.
    points = points[:, np.argsort(-logs)[: max(len(logs) * 2 // 3, 16)][:400]]
    ranks = points.argsort(1).argsort(1).astype(np.float32)
    squares = (ranks * ranks).sum(0)
    isolation = squares + (ranks.T @ (-2 * ranks) + squares + _only_earlier(len(squares))).min(1)
    fewest = 2 if target.expensive else 4
    starts = points[:, np.argsort(-isolation)[: int(np.clip(_SEARCH_WORK / (target.cost + 1), fewest, most))]]
    scales = np.where(target.logarithmic[:, None], 1, 1 + np.abs(starts) / 10)
    return _weightiest(target, _newton(target, starts, scales))


def _peaks_on_line(places: Array, logs: Array, most: int) -> tuple[Array, Array]:
    """The highest local maxima among the places, and the sd of a parabola through each and its neighbours."""
    places, order = np.unique(places, return_index=True)
    gaps, rises = places[1:] - places[:-1], logs[order[1:]] - logs[order[:-1]]
    slopes, gaps = np.concatenate([[np.inf], rises / gaps, [-np.inf]]), np.concatenate([[0], gaps, [0]])
    peaks = ((slopes[:-1] > 0) & (slopes[1:] <= 0)).nonzero()[0]
    peaks = peaks[(-logs[order[peaks]]).argsort()[:most]]
    spans, starts = gaps[peaks] + gaps[peaks + 1], places[None, peaks]
    sds = np.sqrt(spans / 2 / (slopes[peaks] - slopes[peaks + 1]))
    return starts, np.minimum(np.maximum(np.maximum(spans, sds), 1e-3), 1 + np.abs(starts))


@lru_cache(maxsize=8)
def _only_earlier(count: int) -> Array:
    return np.where(np.tri(count, k=-1), 0, np.inf).astype(np.float32)


def _newton(target: Target, starts: Array, scales: Array, known: Sequence[Mode] = ()) -> list[Mode]:
    """Integers stay where they start: the quadrature follows a slope along them by itself."""
    if not target.integer.any():
        sparing = target.expensive and target.together == 1
        return find_modes(target.log_density, starts, scales, known=known, sparing=sparing)
    moving = ~target.integer
    modes = list(known)
    for held in np.unique(starts[target.integer], axis=1).T:
        chosen = (held == starts[target.integer].T).all(1)
        base = starts[:, chosen][:, :1]

        def completed(points: Array, base: Array = base) -> Array:
            whole = np.repeat(base, points.shape[1], axis=1)
            whole[moving] = points
            return whole

        if not moving.any():
            modes.append(Mode(base[:, 0], target.log_density(base)[0], np.eye(target.size), True))
            continue
        guesses = np.broadcast_to(scales, starts.shape)[moving][:, chosen]
        for mode in find_modes(lambda at: target.log_density(completed(at)), starts[moving][:, chosen], guesses):
            root = np.eye(target.size)
            root[np.ix_(moving, moving)] = mode.root
            modes.append(mode._replace(point=completed(mode.point[:, None])[:, 0], root=root))
    return modes


def _weightiest(target: Target, modes: list[Mode]) -> list[Mode]:
    if len(modes) == 1:
        return modes
    masses = np.array([mode.log_mass for mode in modes])
    order = np.argsort(-masses)[: _MOST_MODES[target.size - 1]]
    return [modes[k] for k in order if masses[k] >= masses[order[0]] - _NEGLIGIBLE - DOUBT * target.is_estimate]


def _tame(target: Target, points: Array) -> Array:
    return (np.abs(points.T) / np.where(target.logarithmic, 100, 1e40)).max(1) < 1


def _ran_away(target: Target, mode: Mode) -> bool:
    """Whether a search ended where numbers overflow, or on a ridge so long that they cannot tell its width."""
    if not _tame(target, mode.point[:, None])[0]:
        return True
    return np.abs(mode.root).max() > 1e40 or _thinness(mode.root) > _THINNEST


def _thinness(root: Array) -> float:
    if len(root) == 1:
        return 1.0
    rows = root / np.sqrt(np.vecdot(root, root))[:, None]
    bound = 2 / abs(np.linalg.det(rows))  # which takes a fraction of the time
    return float(bound if bound < _THINNEST else np.linalg.cond(rows))


def _other_starts(target: Target, modes: list[Mode], rays: Rays) -> Array:
    """Bumps on the rays, and mirror images of the best mode, for those that no known mode accounts for."""
    log, best = rays.log, modes[0]
    bumps = np.zeros(log.shape, bool)
    bumps[:, 1:-1] = (log[:, 1:-1] > log[:, :-2] + 0.1) & (log[:, 1:-1] > log[:, 2:] + 0.1)
    bumps &= log > best.log_density - (1e4 if target.size == 1 else 2 * _NEGLIGIBLE)  # else it may only cross a ridge
    starts, logs = rays.points[:, bumps.ravel()], log[bumps]
    if not target.logarithmic.all() or target.size > 1:
        # Swapping labels exchanges some axes and, where a share becomes its complement, reflects another.
        turned = best.point[np.array(list(permutations(range(target.size))))]
        unbounded = target.logarithmic & [change.upper is ops.INFINITY for change in target.changes]
        signs = [(1,) if scale and target.expensive else (1, -1) for scale in unbounded]  # a scale is no share
        images = (turned[:, None] * list(product(*signs))).reshape(-1, target.size)[1:].T
        images[target.integer] = np.round(images[target.integer])
        halfway = (images + best.point[:, None]) / 2
        halfway[target.integer] = np.round(halfway[target.integer])
        seen, between = screened(target, best, np.concatenate([images, halfway], 1), DOUBT).reshape(2, -1)
        close = (seen > best.log_density - _NEGLIGIBLE) & (seen > between + 1)
        starts, logs = np.concatenate([starts, images[:, close]], 1), np.concatenate([logs, seen[close]])
    if not len(logs):
        return starts
    new = _tame(target, starts)
    for mode in modes if new.any() else ():
        new &= (np.linalg.lstsq(mode.root, starts - mode.point[:, None])[0] ** 2).sum(0) > 2 * _NEGLIGIBLE + 20
    return starts[:, new][:, np.argsort(-logs[new])[: _SEARCHES[1]]]
