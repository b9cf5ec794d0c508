"""The search for a target's modes: before sampling, to propose from them, and after, for any that the chains missed.

Where a model has alike terms, a mode with their labels swapped is a start from which to look for another. That finds
the labellings which no permutation of the unknowns gives, as under stick-breaking weights, and those of unequal mass.
"""

import math
from collections.abc import Iterable

import numpy as np

from bayesc.engines.mcmc.in_lanes import InLanes
from bayesc.engines.mcmc.target import Differentiable, Target
from bayesc.expr import Array
from bayesc.numerics.bfgs import climb
from bayesc.numerics.optimise import Mode, find_modes

CHEAP = 3e4  # instructions for a point
MOST_MODES = 8  # in a proposal
_SEARCHES, _WIDE_SEARCHES = 8, 64
_NOTICEABLE, _NEGLIGIBLE = 4.0, 12.0  # deficits of log mass
_WORTH_A_GRADIENT = 5e6  # instructions in one step of Newton's method by differences
_MOST_CLIMBED = 60  # dimensions; the largest unknowns past these are held at a draw


def modes_of(target: Target, rng: np.random.Generator) -> list[Mode]:
    """Those that hold any mass, highest first."""

    def search(count: int) -> list[Mode]:
        batches = (target.starts(count, rng, 2) for _ in range(max(1, _WIDE_SEARCHES // 2 // count)))
        return _weighty(_climbed(target, next(batches), batches), _NEGLIGIBLE)

    if target.is_log_concave:  # any start leads to its one mode
        modes = _climbed(target, np.zeros((1, target.size)))
        if modes and modes[0].converged:
            return modes
    modes = [] if target.labels.alike else search(_SEARCHES * (2 if target.cost < CHEAP else 1))
    if len(modes) > 1 or target.labels.alike:
        modes = search(_WIDE_SEARCHES)
    fresh = modes if target.labels.alike else []
    while fresh and len(modes) <= MOST_MODES and len(starts := target.swapped(np.array([x.point for x in fresh]))):
        fresh = [x for x in _climbed(target, starts) if x.converged and not any(map(x.is_near, modes))]
        modes = _weighty([*modes, *fresh], _NEGLIGIBLE)
        fresh = [x for x in fresh if any(x is kept for kept in modes)]
    return modes


def rivals_among(target: Target, modes: list[Mode]) -> dict[str, Array]:
    """The unknowns at each mode, if several matter."""
    peaks = [mode.point for mode in _weighty(modes, _NOTICEABLE) if mode.converged]
    return target.natural(np.array(peaks)) if len(peaks) > 1 else {}


def missed_labellings(
    target: Differentiable, points: Array, covered: int, rng: np.random.Generator
) -> dict[str, Array]:
    """The unknowns at any modes that matter beside that of the last of `points`, which stand for `covered` labellings.

    An element that is beyond all the draws at their own mode too, as a hierarchy's scale may be, is given as NaN.
    """
    if covered >= math.prod(map(math.factorial, target.labels.alike)):
        return {}
    sizes = target.scale.sizes
    order = np.argsort(sizes, kind="stable")
    moving = np.isin(target.scale.owners, order[sizes[order].cumsum() <= _MOST_CLIMBED])
    own = points[-1:]
    starts = np.vstack([target.swapped(own), np.where(moving, target.scattered(4 * _SEARCHES, rng), own)])
    starts = starts[np.isfinite(target.log_density(starts))]
    held: dict[bytes, list[Array]] = {}
    for start in starts:
        held.setdefault(start[~moving].tobytes(), []).append(start)
    home = _climbed_within(target, own, moving)
    found = [mode for alike in held.values() for mode in _climbed_within(target, np.array(alike), moving)]
    if not home:
        return {}

    def height(mode: Mode) -> float:
        return mode.log_mass if mode.converged and home[0].converged else mode.log_density

    peaks = [
        x.point for x in found if height(x) > height(home[0]) - _NOTICEABLE and (x.converged or not home[0].converged)
    ]
    at_modes, draws = (
        target.natural(np.array([home[0].point, *peaks])),
        target.natural(points[:: len(points) // 200 + 1]),
    )
    for name, x in at_modes.items():
        is_typical = (draws[name].min(-1) <= x[..., 0]) & (x[..., 0] <= draws[name].max(-1))
        at_modes[name] = np.where(is_typical[..., None], x, np.nan)
    return at_modes


def _weighty(modes: list[Mode], deficit: float) -> list[Mode]:
    modes = sorted(modes, key=lambda mode: -mode.log_density)
    least = max((mode.log_mass for mode in modes), default=0) - deficit
    return [mode for mode in modes if mode.log_mass > least or mode is modes[0]]


def _climbed(target: Target, starts: Array, further: Iterable[Array] = ()) -> list[Mode]:
    is_light = len(starts) * target.size**2 * target.cost < _WORTH_A_GRADIENT
    if isinstance(target, Differentiable) or (isinstance(target, InLanes) and not is_light):
        return climb(target.of_columns, target.with_gradient, starts, further)
    return find_modes(target.of_columns, starts.T)


def _climbed_within(target: Differentiable, starts: Array, moving: Array) -> list[Mode]:
    """Along the `moving` axes alone, from starts that agree on the others. A root has only those axes."""

    def whole(some: Array) -> Array:
        points = np.tile(starts[0], (len(some), 1))
        points[:, moving] = some
        return points

    def with_gradient(some: Array) -> tuple[Array, Array]:
        log_densities, gradients = target.with_gradient(whole(some))
        return log_densities, gradients[:, moving]

    if not moving.any():
        return [Mode(starts[0], float(target.log_density(starts)[0]), np.eye(1), False)]
    found = climb(lambda columns: target.log_density(whole(columns.T)), with_gradient, starts[:, moving])
    return [mode._replace(point=whole(mode.point[None])[0]) for mode in found]
