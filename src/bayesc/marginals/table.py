"""Discrete distributions that are given value by value."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesc.expr import Array
from bayesc.marginals import entries
from bayesc.marginals.intervals import Intervals, runs
from bayesc.marginals.marginal import Marginal, Rowwise
from bayesc.marginals.quantiles import TIE
from bayesc.numerics import roots


class Table(Rowwise):
    """Probabilities of values in the last axis, in any order and with repeats. A `complete` table is normalised."""

    method = "grid"
    discrete = True

    def __init__(self, values: ArrayLike, probabilities: ArrayLike, complete: bool = True) -> None:
        x, mass = np.broadcast_arrays(np.asarray(values, dtype=float), np.asarray(probabilities, dtype=float))
        self._number(x.shape[:-1])
        x, mass = x.reshape(-1, x.shape[-1]), mass.reshape(-1, x.shape[-1])
        if not (x[:, 1:] > x[:, :-1]).all():
            x, mass = _merged(x, mass)
        self._values, self._masses = x, mass / mass.sum(axis=1, keepdims=True) if complete else mass
        self._whole = bool((x == np.floor(x)).all())
        self._sums: dict[bool, Array] = {}

    def _cumulated(self, upper: bool) -> Array:
        """The mass before each value, or from it on, and after the last."""
        if upper not in self._sums:
            direction = -1 if upper else 1
            sums = np.pad(self._masses[:, ::direction].cumsum(axis=1), ((0, 0), (1, 0)))
            self._sums[upper] = np.ascontiguousarray((sums / sums[:, -1:])[:, ::direction])
        return self._sums[upper]

    def _log_density(self, x: Array) -> Array:
        at = np.minimum(roots.rank(self._values, self._rows, x, inclusive=False), self._values.shape[1] - 1)
        return np.log(np.where(self._values[self._rows, at] == x, self._masses[self._rows, at], 0.0))

    def _tail(self, x: Array, upper: bool) -> Array:
        return self._cumulated(upper)[self._rows, roots.rank(self._values, self._rows, x)]

    def _quantile(self, p: Array, upper: bool) -> Array:
        sums = -self._cumulated(True) if upper else self._cumulated(False)
        target = -np.minimum(p * (1 + TIE), 1 - TIE) if upper else np.maximum(p * (1 - TIE), 5e-324)
        at = np.clip(roots.rank(sums, self._rows, target, inclusive=False) - 1, 0, self._values.shape[1] - 1)
        return np.where((p >= 0) & (p <= 1), self._values[self._rows, at], np.nan)

    def _support(self) -> tuple[Array, Array]:
        return self._quantile(np.array(0.0), False), self._quantile(np.array(0.0), True)

    def _rule(self) -> tuple[Array, Array]:
        return np.moveaxis(self._values[self._rows], -1, 0), np.moveaxis(self._masses[self._rows], -1, 0)

    def _mode(self) -> Array:
        masses = self._masses[self._rows]
        return self._values[self._rows, (masses >= masses.max(axis=1, keepdims=True) * (1 - TIE)).argmax(axis=1)]

    def _hdi(self, level: Array, tails: Array | None = None) -> Intervals:
        """The fewest values that reach the level, as runs of neighbours."""
        values, chosen = self._likeliest(level)
        # Between neighbours goes a link, which holds if both are chosen and it skips no whole number.
        chain = np.repeat(chosen, 2, axis=1)[:, :-1]
        chain[:, 1::2] &= chosen[:, 1:] & (np.diff(values, axis=1) <= 1 if self._whole else True)
        row, link = runs(chain)
        return Intervals(row[::2], values[row[::2], link[::2] // 2], values[row[::2], link[1::2] // 2])

    def _likeliest(self, level: Array) -> tuple[Array, Array]:
        values, masses = self._values[self._rows], self._masses[self._rows]
        central = 1 - 1e-6 * np.abs(masses.cumsum(axis=1) - masses / 2 - 0.5)  # of equals, take the middle ones
        order = np.argsort(-masses * central, axis=1, kind="stable")
        ranked = np.take_along_axis(masses, order, 1)
        chosen = np.empty(masses.shape, dtype=bool)
        np.put_along_axis(
            chosen, order, (ranked.cumsum(axis=1) - ranked < level[:, None] * (1 - TIE)) & (ranked > 0), 1
        )
        return values, chosen


def _merged(values: Array, masses: Array) -> tuple[Array, Array]:
    """Each row's distinct values, ascending, with their total masses. A short row repeats its last, with no mass."""
    order = values.argsort(axis=1)
    values, masses = np.take_along_axis(values, order, 1), np.take_along_axis(masses, order, 1)
    place = np.zeros(values.shape, dtype=np.intp)
    np.cumsum(values[:, 1:] != values[:, :-1], axis=1, out=place[:, 1:])
    width = place.max() + 1
    distinct = np.repeat(values[:, -1:], width, axis=1)
    np.put_along_axis(distinct, place, values, 1)
    slots = place + width * np.arange(len(values))[:, None]
    return distinct, np.bincount(slots.ravel(), masses.ravel(), distinct.size).reshape(distinct.shape)


class Point(Table):
    """A value that is certain."""

    method = "exact"

    def __init__(self, value: ArrayLike) -> None:
        super().__init__(np.asarray(value, dtype=float)[..., None], 1.0)

    def _moments(self) -> tuple[Array, Array]:
        return self._values[self._rows, 0], np.zeros(self.shape)

    def _names(self) -> Sequence[dict[str, Any]]:
        return entries.names("Point", {"value": self._values[self._rows.ravel(), 0]})


class Smoothed(Marginal):
    """Whole numbers too many to list, each spread over the unit around it so that they can be searched as a curve."""

    def __init__(self, base: Marginal) -> None:
        self.base, self.shape = base, base.shape

    def _log_density(self, x: Array) -> Array:
        x = np.clip(x, *self.base._support())
        left, right = self.base._log_density(np.floor(x)), self.base._log_density(np.ceil(x))
        return np.where(left == right, left, left + (x - np.floor(x)) * (right - left))

    def _tail(self, x: Array, upper: bool) -> Array:
        whole = np.round(x)
        return self.base._tail(whole, upper) + (1 if upper else -1) * (whole + 0.5 - x) * self.base._atom(whole)

    def _quantile(self, p: Array, upper: bool) -> Array:
        return self.base._quantile(p, upper)

    def _landmarks(self) -> Array:
        return self.base._landmarks()

    def _support(self) -> tuple[Array, Array]:
        lower, upper = self.base._support()
        return lower - 0.5, upper + 0.5

    def _narrow(self, index: Array) -> None:
        self.base = self.base._take(index)
