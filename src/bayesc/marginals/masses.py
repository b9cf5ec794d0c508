"""The mode and the highest-density region of discrete distributions that are listed value by value."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayesc.expr import Array
from bayesc.marginals.intervals import Intervals, runs
from bayesc.marginals.quantiles import TIE


class Masses(NamedTuple):
    """A row of ascending values for each distribution, and their probabilities."""

    values: Array
    masses: Array

    @staticmethod
    def of(values: Array, weights: Array) -> Masses:
        """From rows in any order, with repeats and with any total."""
        values, weights = np.broadcast_arrays(values, weights)
        if not (values[:, 1:] > values[:, :-1]).all():
            values, weights = _merged(values, weights)
        return Masses(values, weights / weights.sum(axis=1, keepdims=True))

    def modes(self) -> Array:
        values, masses = self
        return values[np.arange(len(values)), (masses >= masses.max(axis=1, keepdims=True) * (1 - TIE)).argmax(axis=1)]

    def likeliest(self, level: Array) -> Array:
        """Which values are the fewest that reach the level."""
        masses = self.masses
        central = 1 - 1e-6 * np.abs(masses.cumsum(axis=1) - masses / 2 - 0.5)  # of equals, take the middle ones
        order = np.argsort(-masses * central, axis=1, kind="stable")
        ranked = np.take_along_axis(masses, order, 1)
        needed = (ranked.cumsum(axis=1) - ranked < level[:, None] * (1 - TIE)) & (ranked > 0)
        chosen = np.empty(masses.shape, dtype=bool)
        np.put_along_axis(chosen, order, needed, 1)
        return chosen

    def region(self, level: Array) -> Intervals:
        """The likeliest values, as runs of neighbours."""
        values, chosen = self.values, self.likeliest(level)
        # Between neighbours goes a link, which holds if both are chosen and it skips no integer.
        integer = (values == np.floor(values)).all()
        chain = np.repeat(chosen, 2, axis=1)[:, :-1]
        chain[:, 1::2] &= chosen[:, 1:] & (np.diff(values, axis=1) <= 1 if integer else True)
        row, link = runs(chain)
        return Intervals(row[::2], values[row[::2], link[::2] // 2], values[row[::2], link[1::2] // 2])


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
