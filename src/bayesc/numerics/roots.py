"""Many one-dimensional searches at once. None has an absolute tolerance, so a scale of 1e-300 is as good as 1."""

from collections.abc import Callable

import numpy as np

from bayesc.numerics.arrays import Array

# Each is called with trial points and the positions of the problems that are still open.
Equation = Callable[[Array, Array], tuple[Array, Array | None]]
Function = Callable[[Array, Array], Array]

_MAGNITUDE = np.int64(2**63 - 1)
_ZOOM = np.linspace(0.0, 1.0, 13)[:, None]


def root(equation: Equation, lower: Array, upper: Array, start: Array, slope: Array, tolerance: float = 1e-10) -> Array:
    """Where increasing functions cross 0, by Newton's method inside a bracket, which may be infinite.

    `equation` gives values and slopes, or None in place of slopes for secants. `slope` is a guess at them.
    """
    found, x, unsolved = np.array(start, dtype=float), start, np.arange(len(start))
    reach, last_x, last, to_beat = 1 / slope, x, x, np.full(len(x), np.inf)
    for turn in range(300):
        value, exact = equation(x, unsolved)
        if exact is not None:
            slope = exact
        elif turn:
            slope = (value - last) / (x - last_x)
        high, size = value > 0, np.abs(value)
        lower, upper = np.where(high, lower, x), np.where(high, x, upper)
        step = x - value / slope
        inside = (step > lower) & (step < upper)
        found[unsolved] = np.where(inside, step, x)
        going = (size > tolerance) & (np.nextafter(lower, np.inf) < upper)
        if not going.any():
            break
        trusted = inside & (size < to_beat)
        if not trusted.all():
            reach = np.where(trusted, reach, reach * 2.0 ** min(turn, 30))
            safe = _between(lower, upper, reach, by_rank=turn % 3 == 2)
            stuck = (step == x) & (size < to_beat)  # the root is within a rounding error, or the slope is wrong
            step = np.where(trusted, step, np.where(stuck, np.nextafter(x, np.where(high, lower, upper)), safe))
            trusted |= stuck
        last_x, last, x, to_beat = x, value, step, np.where(trusted, 0.7 * size, np.inf)
        if not going.all():
            unsolved, state = unsolved[going], (x, lower, upper, reach, last_x, last, to_beat)
            x, lower, upper, reach, last_x, last, to_beat = (each[going] for each in state)
    return found


def summit(function: Function, lower: Array, x: Array, upper: Array, best: Array) -> tuple[Array, Array]:
    """The place and height of a peak in each bracket, given its `best` value so far, at `x`. It may be a kink."""
    x, best, unsolved = x.copy(), best.copy(), np.arange(len(x))
    for _ in range(40):
        if not len(unsolved):
            break
        trial = lower + (upper - lower) * _ZOOM
        height = function(trial, unsolved)
        columns = np.arange(len(unsolved))
        top = np.where(np.isnan(height), -np.inf, height).argmax(axis=0)
        here, peak = trial[top, columns], height[top, columns]
        better = peak > best[unsolved]
        x[unsolved[better]], best[unsolved[better]] = here[better], peak[better]

        # Once the top is too flat to compare heights on, a parabola places it.
        left, right = height[top - 1, columns] - peak, height[(top + 1) % len(_ZOOM), columns] - peak
        width = (upper - lower) * _ZOOM[1]
        flat = (left + right > -1e-7) & (best[unsolved] - peak < 1e-7)
        curved = flat & (left + right < 0) & (top > 0) & (top < len(_ZOOM) - 1)
        x[unsolved[curved]] = (here + width * (left - right) / (2 * (left + right)))[curved]

        centre = x[unsolved]
        going = ~flat & (centre + width > centre)
        lower, upper = np.maximum(centre - width, lower)[going], np.minimum(centre + width, upper)[going]
        unsolved = unsolved[going]
    return x, best


def rank(table: Array, rows: Array, x: Array, inclusive: bool = True) -> Array:
    """How many entries in each ascending row of `table` are below `x`, or equal to it if `inclusive`."""
    rows, x = np.broadcast_arrays(rows, x)
    if len(table) == 1:
        return np.asarray(np.searchsorted(table[0], x, "right" if inclusive else "left"))
    length = table.shape[1]
    compare = np.less_equal if inclusive else np.less
    flat, first = table.ravel(), rows * length
    at = first
    while length > 1:
        half = length // 2
        at = at + half * compare(flat[at + half], x)
        length -= half
    return at - first + compare(flat[at], x)


def _between(lower: Array, upper: Array, reach: Array | float, by_rank: bool) -> Array:
    """The midpoint, of the numbers or of their ranks among the doubles, but no more than `reach` into an open end."""
    low, high = _mirrored(lower.view(np.int64)), _mirrored(upper.view(np.int64))
    ranked = _mirrored((low >> 1) + (high >> 1) + (low & high & 1)).view(float)
    middle = ranked if by_rank else lower / 2 + upper / 2
    middle = np.where(upper == np.inf, lower + reach, np.where(lower == -np.inf, upper - reach, middle))
    return np.where((middle > lower) & (middle < upper), middle, ranked)


def _mirrored(bits: Array) -> Array:
    """Turns the bits of doubles into integers that sort as the doubles do, and back."""
    return bits ^ ((bits >> 63) & _MAGNITUDE)
