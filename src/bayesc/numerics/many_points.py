"""A least-squares system over a grid of its parameters, from far fewer factors than the grid has points."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from bayesc.numerics.arrays import Array
from bayesc.numerics.combinations import Combinations
from bayesc.numerics.interpolation import Interpolated
from bayesc.numerics.lanes import LANES
from bayesc.numerics.least_squares import LeastSquares

_MOST_PARAMETERS = 4
_LEAST_WORK = 5_000  # at one point, below which a polynomial takes as long as a factor
_GAIN_BY_LANES = 4  # steps of a rotation that take as long as one element of an array
_MOST_SHARED = 20_000  # unknowns whose moments are all interpolated together
_TOLERANCE = 1e-6  # of a log density, where a grid accepts 1e-4
_MOMENT_TOLERANCE = 1e-5  # of a mean in sds, and of a log variance
_ROUNDING = 1e-14  # of a long sum


class ManyPoints:
    """Weights are taken in logarithms, against the commonest: a scale that they all share then needs no terms."""

    def __init__(self, system: LeastSquares, parameters: int) -> None:
        self.system, self.work = system, system.work // (_GAIN_BY_LANES if system.rotates else 1)
        self.pays = 1 < parameters <= 1 + _MOST_PARAMETERS and system.work >= _LEAST_WORK
        rows = np.bincount(system.weights.slots, minlength=parameters)[1:]
        self._is_weight, self._common = rows > 0, int(rows.argmax()) if len(rows) else 0
        self._is_ratio = self._is_weight & (np.arange(len(rows)) != self._common)
        self._together = LANES if system.rotates else 1
        self._totals = Interpolated(
            lambda at: _with_log(system.totals(self._parameters(at))), _of_totals, self._together
        )

    def totals(self, parameters: Array) -> Array:
        return self._from(self._totals, np.arange(2), parameters, self.system.totals)

    def moments_of(self, asked: Combinations, values: Array) -> Callable[[Array], Array]:
        """As `Combinations.moments`, for coefficients that are fixed."""
        elements, size = asked.elements(values), self.system.size
        if elements is not None and size <= _MOST_SHARED:
            table, outputs = self._elements, np.concatenate([elements, size + elements])
        else:
            table, outputs = self._table_of(asked, values), np.arange(2 * asked.count)
        return lambda parameters: self._from(table, outputs, parameters, lambda at: asked.moments(at, values[None]))

    @cached_property
    def _elements(self) -> Interpolated:
        every = np.arange(self.system.size)
        return self._table_of(Combinations(self.system, len(every), every, every), np.ones(len(every)))

    def _table_of(self, asked: Combinations, values: Array) -> Interpolated:
        return Interpolated(
            lambda at: _with_log(asked.moments(self._parameters(at), values[None])), _of_moments, self._together
        )

    def _from(self, table: Interpolated, outputs: Array, parameters: Array, exact: Callable[[Array], Array]) -> Array:
        if not self.pays:
            return exact(parameters)
        coordinates = np.where(self._is_weight, np.log(parameters[:, 1:]), parameters[:, 1:])
        coordinates[:, self._is_ratio] -= coordinates[:, [self._common]]
        found, served = table(coordinates, outputs)
        if not served.any():
            return exact(parameters)
        found = found.reshape(len(found), 2, -1)
        np.exp(found[:, 1], out=found[:, 1])
        if not served.all():
            found[~served] = exact(parameters[~served]).reshape(-1, *found.shape[1:])
        return found[..., 0] if table is self._totals else found

    def _parameters(self, coordinates: Array) -> Array:
        logs = coordinates + self._is_ratio * coordinates[:, [self._common]]
        return np.column_stack([np.ones(len(logs)), np.where(self._is_weight, np.exp(logs), logs)])


def _with_log(pairs: Array) -> Array:
    """With the second of each pair, a sum of squares or a variance, in logarithms."""
    return np.column_stack([pairs[:, 0], np.log(pairs[:, 1])])


def _of_totals(typical: Array) -> Array:
    sizes = np.array([abs(typical[0]), np.exp(typical[1])])
    return (_TOLERANCE + _ROUNDING * np.sqrt(sizes) * sizes) / [1, 1 + sizes[1]]


def _of_moments(typical: Array) -> Array:
    log_variances = np.split(typical, 2)[1]
    return _MOMENT_TOLERANCE * np.concatenate([np.exp(log_variances / 2), np.ones(len(log_variances))])
