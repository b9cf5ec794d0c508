"""A least-squares system over a grid of its parameters, from far fewer factors than the grid has points."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayesc.numerics.arrays import Array
from bayesc.numerics.combinations import Combinations
from bayesc.numerics.interpolation import MOMENT_TOLERANCE, TOLERANCE, Function, Interpolated, Mass
from bayesc.numerics.lanes import LANES
from bayesc.numerics.least_squares import LeastSquares

if TYPE_CHECKING:
    from bayesc.numerics.estimates import Estimates

# By the number of parameters: the work at one point, below which a polynomial takes as long as the factors.
_LEAST_WORK = {1: 5_000, 2: 5_000, 3: 5_000, 4: 20_000}
_GAIN_BY_LANES = 4  # steps of a rotation that take as long as one element of an array
_MOST_SHARED = 20_000  # unknowns whose moments are all interpolated together
_WORTH_ESTIMATING = 20  # steps of a factor, for each entry of the matrix
_ROUNDING = 1e-14  # of a long sum


class ManyPoints:
    """Weights are taken in logarithms, against the commonest: a scale that they all share then needs no terms."""

    def __init__(self, system: LeastSquares, parameters: int) -> None:
        self.system, self.work = system, system.work // (_GAIN_BY_LANES if system.rotates else 1)
        self.pays = system.work >= _LEAST_WORK.get(parameters - 1, np.inf)
        rows = np.bincount(system.weights.slots, minlength=parameters)[1:]
        self._is_weight, self._common = rows > 0, int(rows.argmax()) if len(rows) else 0
        self._is_ratio = self._is_weight & (np.arange(len(rows)) != self._common)
        self._together = LANES if system.rotates else 1
        self._origin: float | None = None
        self._mass: Mass | None = None
        self._totals = self._table(lambda parameters: system.totals(parameters), system.size, 1, _of_totals)

    def totals(self, parameters: Array) -> Array:
        return self._from(self._totals, np.arange(2), parameters, self.system.totals)

    @cached_property
    def estimates(self) -> "Estimates | None":
        """None unless they are much cheaper than a factor."""
        system = self.system
        if system.rotates or not system.has_products or system.pattern.tail == system.size:
            return None
        if system.work < _WORTH_ESTIMATING * sum(products.matrix.nnz for products in system.products.values()):
            return None
        from bayesc.numerics.estimates import Estimates

        return Estimates({slot: products.matrix for slot, products in system.products.items()})

    def estimated_totals(self, parameters: Array) -> Array:
        assert self.estimates
        found = self.estimates.totals(parameters)
        if (unsettled := np.isnan(found).any(1)).any():
            found[unsettled] = self.totals(parameters[unsettled])
        return found

    def focus(self, parameters: Array, weights: Array) -> None:
        """Errors will count by these weights."""
        if self.pays:
            self._mass = Mass(self._coordinates(parameters), weights)
            self._totals.focus(self._mass)
            self.__dict__.pop("_elements", None)

    def moments_of(self, asked: Combinations, values: Array) -> Callable[[Array], Array]:
        """As `Combinations.moments`, for coefficients that are fixed."""
        elements, size = asked.elements(values), self.system.size
        has_tail = self.system.pattern.tail < size  # its inverse costs the same for one element as for all
        if elements is not None and (size <= _MOST_SHARED or has_tail):
            table, outputs = self._elements, np.concatenate([elements, size + elements])
        else:
            table, outputs = self._table_of(asked, values), np.arange(2 * asked.count)
        return lambda parameters: self._from(table, outputs, parameters, lambda at: asked.moments(at, values[None]))

    @cached_property
    def _elements(self) -> Interpolated:
        every = np.arange(self.system.size)
        return self._table_of(Combinations(self.system, len(every), every, every), np.ones(len(every)))

    def _table_of(self, asked: Combinations, values: Array) -> Interpolated:
        return self._table(lambda parameters: asked.moments(parameters, values[None]), 0, -1, _of_moments)

    def _table(self, exact: Function, slope: int, power: int, tolerance: Function) -> Interpolated:
        """Of pairs, less the common weight: the first has this slope in its logarithm, and the second this power."""

        def outputs(coordinates: Array) -> Array:
            pairs, common = exact(self._parameters(coordinates)), coordinates[:, [self._common]]
            if self._origin is None:  # near the mass, as the tolerances come from the outputs
                self._origin = float(common[0, 0])
            first, second = pairs.reshape(len(pairs), 2, -1).swapaxes(0, 1)
            return np.hstack(
                [first - slope * (common - self._origin), np.log(second) - power * (common - self._origin)]
            )

        return Interpolated(outputs, tolerance, self._together, self._mass)

    def _from(self, table: Interpolated, outputs: Array, parameters: Array, exact: Function) -> Array:
        if not self.pays:
            return exact(parameters)
        found, served = table(coordinates := self._coordinates(parameters), outputs)
        if not served.any():
            return exact(parameters)
        found, common = found.reshape(len(found), 2, -1), coordinates[:, [self._common]] - self._origin
        if is_totals := table is self._totals:
            found[:, 0] += self.system.size * common
        found[:, 1] += common if is_totals else -common
        np.exp(found[:, 1], out=found[:, 1])
        if not served.all():
            found[~served] = exact(parameters[~served]).reshape(-1, *found.shape[1:])
        return found[..., 0] if is_totals else found

    def _coordinates(self, parameters: Array) -> Array:
        coordinates = np.where(self._is_weight, np.log(parameters[:, 1:]), parameters[:, 1:])
        coordinates[:, self._is_ratio] -= coordinates[:, [self._common]]
        return coordinates

    def _parameters(self, coordinates: Array) -> Array:
        logs = coordinates + self._is_ratio * coordinates[:, [self._common]]
        return np.column_stack([np.ones(len(logs)), np.where(self._is_weight, np.exp(logs), logs)])


def _of_totals(typical: Array) -> Array:
    sizes = np.array([abs(typical[0]), np.exp(typical[1])])
    return (TOLERANCE + _ROUNDING * np.sqrt(sizes) * sizes) / [1, 1 + sizes[1]]


def _of_moments(typical: Array) -> Array:
    log_variances = np.split(typical, 2)[1]
    return MOMENT_TOLERANCE * np.concatenate([np.exp(log_variances / 2), np.ones(len(log_variances))])
