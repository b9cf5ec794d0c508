"""Where an expression of one variable changes sign, when no formula says."""

import numpy as np

from bayesc.expr import Array
from bayesc.numerics.grouping import turns_of
from bayesc.numerics.peaks import summit
from bayesc.numerics.roots import least, root
from bayesc.queries.integrate.batches import Batch, Integrand, at_scores

_SCAN = np.linspace(-8, 8, 33)
_WIDTH = 1e-13  # of a last bracket, relative: narrower ones only chase the rounding in `g`


def scan_points(batch: Batch, points: Array) -> Array:
    """For each problem, ascending values that cover the variable's range, with one on either side of each point."""
    x = at_scores(batch.kinds[:, None], _SCAN)[batch.kind]
    step = 1 if batch.kinds.discrete else 1e-9 * (np.abs(points) + x[:, 17:18] - x[:, 15:16])
    beside = np.concatenate([points - step, points + step], axis=1)
    beside = np.fmin(np.fmax(np.round(beside) if batch.kinds.discrete else beside, x[:, :1]), x[:, -1:])
    return np.sort(np.concatenate([x, beside], axis=1), axis=1)


def search(batch: Batch, g: Integrand, x: Array, is_costly: bool) -> Array:
    """For each problem, the values at which `g` changes sign, padded with nan. Each row of `x` is an ascending scan."""
    integer = batch.kinds.discrete
    values = g(x, np.arange(len(x))[:, None])
    before, here, after = values[:, :-2], values[:, 1:-1], values[:, 2:]
    # Two zeros can hide between the same two points, where `g` turns back just short of the axis.
    rise = np.sign(here) * np.array([before - here, after - here])
    owner, column = np.nonzero((rise[0] > 0) & (rise[1] >= 0) & (np.abs(here) < 4 * rise.max(axis=0)))
    if len(owner):
        x, nearest = x.copy(), here[owner, column]

        def closeness(x: Array, at: Array) -> Array:
            return -g(np.round(x.T) if integer else x.T, owner[at, None]).T / nearest[at]

        lower, middle, upper = (x[owner, column + step] for step in range(3))
        turn = summit(closeness, lower, middle, upper, np.full(len(owner), -1.0))[0]
        x[owner, column + 1] = np.round(turn) if integer else turn
        values[owner, column + 1] = g(x[owner, column + 1], owner)
    state = np.nan_to_num(np.sign(values), nan=2)
    owner, column = np.nonzero(state[:, 1:] != state[:, :-1])
    low, high, left = x[owner, column], x[owner, column + 1], state[owner, column]

    def signed(x: Array, at: Array) -> Array:
        here = g(x, owner[at])
        size = np.clip(np.nan_to_num(np.abs(here), nan=1), 1e-300, 1e300)
        return np.where(np.nan_to_num(np.sign(here), nan=2) != left[at], size, -size)

    rank = turns_of(owner)
    found = np.full((len(x), rank.max(initial=-1) + 1), np.nan)
    if integer or not is_costly:  # bisection takes more steps than secants, but each has less to do
        middle, stride = low / 2 + high / 2, 16 * (high - low)
        found[owner, rank] = least(lambda x, at: signed(x, at) > 0, low + integer, high, middle, stride, integer)
    elif len(owner):
        slope = np.abs(values[owner, column + 1] - values[owner, column]) / (high - low)
        start = low + np.abs(values[owner, column]) / slope
        start = np.where((low < start) & (start < high), start, low / 2 + high / 2)
        found[owner, rank] = root(lambda x, at: (signed(x, at), None), low, high, start, slope, 0.0, _WIDTH)
    return found
