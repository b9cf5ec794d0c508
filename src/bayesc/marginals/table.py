"""Discrete distributions that are given value by value."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesc.expr import Array
from bayesc.marginals import entries
from bayesc.marginals.intervals import Intervals
from bayesc.marginals.marginal import Rowwise
from bayesc.marginals.masses import Masses
from bayesc.marginals.quantiles import TIE
from bayesc.numerics import roots


class ProbabilityTable(Rowwise):
    """Probabilities of values in the last axis, in any order and with repeats. They are normalised."""

    method = "grid"
    discrete = True

    def __init__(self, values: ArrayLike, probabilities: ArrayLike) -> None:
        x, mass = np.broadcast_arrays(np.asarray(values, dtype=float), np.asarray(probabilities, dtype=float))
        self._number(x.shape[:-1])
        self._values, self._masses = Masses.of(x.reshape(-1, x.shape[-1]), mass.reshape(-1, x.shape[-1]))
        self.integer = bool((x == np.floor(x)).all())
        self._sums: dict[bool, Array] = {}

    def _cumulated(self, upper: bool) -> Array:
        """The mass before each value, or from it on, and after the last."""
        if upper not in self._sums:
            direction = -1 if upper else 1
            sums = np.pad(self._masses[:, ::direction].cumsum(axis=1), ((0, 0), (1, 0)))
            self._sums[upper] = np.ascontiguousarray((sums / sums[:, -1:])[:, ::direction])
        return self._sums[upper]

    def log_density_at(self, x: Array) -> Array:
        at = np.minimum(roots.rank(self._values, self._rows, x, inclusive=False), self._values.shape[1] - 1)
        return np.log(np.where(self._values[self._rows, at] == x, self._masses[self._rows, at], 0.0))

    def tail_at(self, x: Array, upper: bool) -> Array:
        return self._cumulated(upper)[self._rows, roots.rank(self._values, self._rows, x)]

    def quantile_at(self, p: Array, upper: bool) -> Array:
        sums = -self._cumulated(True) if upper else self._cumulated(False)
        target = -np.minimum(p * (1 + TIE), 1 - TIE) if upper else np.maximum(p * (1 - TIE), 5e-324)
        at = np.clip(roots.rank(sums, self._rows, target, inclusive=False) - 1, 0, self._values.shape[1] - 1)
        return np.where((p >= 0) & (p <= 1), self._values[self._rows, at], np.nan)

    def ends(self) -> tuple[Array, Array]:
        return self.quantile_at(np.array(0.0), False), self.quantile_at(np.array(0.0), True)

    def quadrature_rule(self) -> tuple[Array, Array]:
        return np.moveaxis(self._values[self._rows], -1, 0), np.moveaxis(self._masses[self._rows], -1, 0)

    def modes(self) -> Array:
        return Masses(self._values[self._rows], self._masses[self._rows]).modes()

    def hdi_pieces(self, level: Array, tails: Array | None = None) -> Intervals:
        return Masses(self._values[self._rows], self._masses[self._rows]).region(level)


class Point(ProbabilityTable):
    """A value that is certain."""

    method = "exact"

    def __init__(self, value: ArrayLike) -> None:
        super().__init__(np.asarray(value, dtype=float)[..., None], 1.0)

    def _moments(self) -> tuple[Array, Array]:
        return self._values[self._rows, 0], np.zeros(self.shape)

    def family_entries(self) -> Sequence[dict[str, Any]]:
        return entries.names("Point", {"value": self._values[self._rows.ravel(), 0]})
