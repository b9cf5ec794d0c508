"""Sets of intervals for many distributions at once, and the level set that holds a given mass."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from bayesc.expr import Array
from bayesc.numerics import roots
from bayesc.numerics.grouping import runs_of

# Given rows, the node before each crossing and the thresholds crossed: the places, and the CDF at them.
Locate = Callable[[Array, Array, Array], tuple[Array, Array]]

_FEW = 32  # rows, for which the calls of a search cost more than a few passes over every node
_MARGIN = 4.0  # so far below where an exponential's HDI would end, a density counts as level: no bump there matters
_WOBBLE = 1e-5  # of a log density: the noise of a plateau, which makes no peak
_MISSED = 1e-3  # of the mass outside, by which the pairs may miss it before the tails are scaled to hold it
_INWARD, _SIDES = np.array([[1.0], [-1.0]]), np.array([[0.0], [1.0]])


class Intervals(NamedTuple):
    """Sorted by the element that owns them, and then ascending. Every element has at least one."""

    owner: Array
    lower: Array
    upper: Array

    @staticmethod
    def joined(pieces: Iterable[tuple[Array, Intervals]]) -> Intervals:
        """From the intervals of subsets of the elements, each given with the positions of its members."""
        moved = [(members[found.owner], found.lower, found.upper) for members, found in pieces]
        owner, lower, upper = (np.concatenate(column) for column in zip(*moved, strict=True))
        order = np.lexsort((-upper, lower, owner))
        return Intervals(owner[order], lower[order], upper[order])

    def merged(self, gap: float = 0.0) -> Intervals:
        """With those that overlap, all but touch, or are within `gap` of each other, made one."""
        found = self
        while True:
            lower, upper = found.lower, found.upper
            slack = gap + 1e-9 * np.maximum(upper[1:] - lower[:-1], 1e-4 * np.abs(lower[1:]))
            joins = (found.owner[1:] == found.owner[:-1]) & (lower[1:] - upper[:-1] <= np.nan_to_num(slack, posinf=0))
            if not joins.any():
                return found
            first = np.flatnonzero(np.append(True, ~joins))
            found = Intervals(found.owner[first], lower[first], np.maximum.reduceat(upper, first))

    def only(self, kept: Array) -> Intervals:
        return Intervals(self.owner[kept], self.lower[kept], self.upper[kept])

    def of_elements(self, index: Array) -> Intervals:
        """Those of the elements at these positions, which may repeat."""
        owner, piece = runs_of(np.bincount(self.owner)[index])
        at = np.searchsorted(self.owner, index)[owner] + piece
        return Intervals(owner, self.lower[at], self.upper[at])

    def grouped(self, items: list[Any], count: int) -> list[list[Any]]:
        """One item for each interval, as a list for each element."""
        if len(items) == count:
            return [[item] for item in items]
        ends = np.searchsorted(self.owner, np.arange(count + 1)).tolist()
        return [items[ends[i] : ends[i + 1]] for i in range(count)]


def runs(chosen: Array) -> tuple[Array, Array]:
    """The rows and columns at which runs of True start and stop, alternately. A stop is just past its run."""
    padded = np.zeros((len(chosen), chosen.shape[1] + 2), dtype=bool)
    padded[:, 1:-1] = chosen
    rows, columns = np.divmod(np.flatnonzero(padded[:, 1:] != padded[:, :-1]), chosen.shape[1] + 1)
    return rows, columns


def level_set(
    log_density: Array, locate: Locate, level: Array, start: Array, tolerance: float
) -> tuple[Intervals, Array]:
    """Where a log density, which is monotone between the nodes of each row, exceeds the threshold that leaves `level`.

    An interval that reaches the first or last node ends at an infinity. The mass that was reached comes back too.
    """
    count, last = log_density.shape

    def cut(threshold: Array, which: Array) -> tuple[Intervals, Array]:
        row, node = runs((log_density if len(which) == count else log_density[which]) >= threshold[:, None])
        x, mass = np.where(node == 0, -np.inf, np.inf), (node == last).astype(float)
        inner = np.flatnonzero((node > 0) & (node < last))
        x[inner], mass[inner] = locate(which[row[inner]], node[inner] - 1, threshold[row[inner]])
        return Intervals(row[::2], x[::2], x[1::2]), np.bincount(row[::2], mass[1::2] - mass[::2], len(which))

    def excess(threshold: Array, which: Array) -> tuple[Array, None]:
        outside = np.maximum(1 - cut(threshold, which)[1], 0.0)
        return np.log(outside / (1 - level[which])), None

    top = np.minimum(log_density.max(axis=1), 1e4)
    start = np.where(np.isfinite(start) & (start < top), start, top - 1)
    threshold = roots.root(excess, np.full(count, -np.inf), top, start, np.full(count, 1.2), tolerance)
    return cut(threshold, np.arange(count))


def interpolated_set(
    log_density: Array, below: Array, places: Array, level: Array, rise: Array | None = None
) -> Intervals:
    """The level set for nodes so close that the log density is all but linear between them. `below` is the CDF.

    `rise` is by how much the log density of `places` grows across each cell, unless they are uniform.
    """
    log_density = log_density - 1e-7 * np.abs(below - 0.5)  # of a flat density, take the middle

    def locate(row: Array, node: Array, threshold: Array) -> tuple[Array, Array]:
        at = row * log_density.shape[1] + node
        share = (threshold - log_density.take(at)) / (log_density.take(at + 1) - log_density.take(at))
        part = share if rise is None else np.expm1(share * rise[row, node]) / np.expm1(rise[row, node])
        x, mass = places.take(at), below.take(at)
        return x + share * (places.take(at + 1) - x), mass + part * (below.take(at + 1) - mass)

    rows, tail = np.arange(len(log_density)), (1 - level[:, None]) / 2
    start = (
        log_density[rows, (below >= tail).argmax(axis=1)] + log_density[rows, (below >= 1 - tail).argmax(axis=1) - 1]
    ) / 2
    return level_set(log_density, locate, level, start, 2e-3)[0]


def on_one_hill(log_density: Array, below: Array, level: Array) -> Array | None:
    """The CDF at both ends of the same set, with no search; exactly 0 or 1 where it reaches the first or last node.

    Each node is paired with the place of equal density across the peak, and the pairs are interpolated. One `interp`
    serves all rows, as each is moved into a range of its own. None for many rows, several peaks or a plateau.
    """
    count, length = log_density.shape
    if count > _FEW:
        return None
    rows, top = np.arange(count), log_density.argmax(axis=1)
    shifts, on_right = 100.0 * rows[:, None], np.arange(length) > top[:, None]
    sides, deepest = np.where(on_right, 1.0, -1.0), _MARGIN - math.log1p(-level.max())
    depths = sides * np.minimum(log_density[rows, top, None] - log_density, deepest)
    shifted = (depths + shifts).ravel()
    ascending = np.maximum.accumulate(shifted)
    if not (ascending - shifted).max() < _WOBBLE:
        return None
    below = np.minimum(np.maximum(below, 1e-15), 1 - 1e-15)
    logits = np.log(below / (1 - below)).ravel()  # all but linear in the depth, in both tails
    across = np.interp(np.minimum(np.maximum(-depths, depths[:, :1]), depths[:, -1:]) + shifts, ascending, logits)
    keys = -sides * np.log(np.abs(on_right - below) + 1 / (1 + np.exp(-sides * across)))  # of the mass outside
    keys[rows, top] = 0
    outside, ends = 1 - level, keys[:, :: length - 1].T * _INWARD
    at = np.maximum(wanted := np.log(outside), ends) * _INWARD + shifts.T
    keys = (keys + shifts).ravel()
    if not (np.abs(np.interp(at, keys, depths.ravel())) < deepest - 1).all():
        return None
    tails = (wanted > ends) / (1 + np.exp(np.interp(at, keys, logits) * -_INWARD))
    excess = (tails[0] + tails[1]) / outside
    return _SIDES + _INWARD * tails / excess if np.abs(excess - 1).max() < _MISSED else None
