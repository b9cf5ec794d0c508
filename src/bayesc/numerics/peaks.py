"""The peaks of many functions of one variable at once, by grid search on a shrinking bracket and a last parabola."""

from collections.abc import Callable

import numpy as np

from bayesc.numerics.arrays import Array

# It is called with trial points, a column for each problem that is still open, and the positions of those problems.
Function = Callable[[Array, Array], Array]

_GRID = np.linspace(0.0, 1.0, 13)[:, None]
_FLAT = 1e-7  # values closer than this, about the root of a rounding error, cannot be compared
_MOST_ROUNDS = 40  # each shrinks a bracket 6 times, so these shrink it by 1e31


@np.errstate(all="ignore")
def summit(function: Function, lower: Array, x: Array, upper: Array, best: Array) -> tuple[Array, Array]:
    """The place and value of a peak in each bracket, given its `best` value so far, at `x`. It may be a kink."""
    x, best, unsolved = x.copy(), best.copy(), np.arange(len(x))
    for _ in range(_MOST_ROUNDS):
        if not len(unsolved):
            break
        trial = lower + (upper - lower) * _GRID
        values = function(trial, unsolved)
        columns = np.arange(len(unsolved))
        top = np.where(np.isnan(values), -np.inf, values).argmax(axis=0)
        here, peak = trial[top, columns], values[top, columns]
        better = peak > best[unsolved]
        x[unsolved[better]], best[unsolved[better]] = here[better], peak[better]

        # Once the top is too flat to compare values on, a parabola places it.
        left, right = values[top - 1, columns] - peak, values[(top + 1) % len(_GRID), columns] - peak
        width = (upper - lower) * _GRID[1]
        level = (left + right > -_FLAT) & (best[unsolved] - peak < _FLAT)
        curved = level & (left + right < 0) & (top > 0) & (top < len(_GRID) - 1)
        x[unsolved[curved]] = (here + width * (left - right) / (2 * (left + right)))[curved]

        centre = x[unsolved]
        going = ~level & (centre + width > centre)
        lower, upper = np.maximum(centre - width, lower)[going], np.minimum(centre + width, upper)[going]
        unsolved = unsolved[going]
    return x, best
