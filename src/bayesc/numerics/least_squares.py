"""Sparse weighted least squares, read as a Gaussian: exp(-sum of weight * (row @ x + offset)^2 / 2).

The pattern is fixed. Weights, coefficients and offsets are fixed numbers times parameters, of which each point of a
batch has a row. Rotations keep every digit, and are used where they cost little more than the normal equations.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayesc.numerics import effort, normal_equations
from bayesc.numerics import sparse_loops as loops
from bayesc.numerics.arrays import Array, unsigned
from bayesc.numerics.cholesky import Factor, Pattern
from bayesc.numerics.lanes import LANES
from bayesc.numerics.orderings import best_ordering, ranks_of
from bayesc.numerics.rotations import (
    NOTHING_ASKED,
    Asked,
    Outputs,
    Scaled,
    rotate,
    smooth,
    work_space,
    working_rows,
    zero_lanes,
)

_ROTATIONS_PAY = 8  # the most steps for each of the normal equations, as lanes make them about so much quicker
_CALLS = 30_000  # steps that take as long as the Python around one Cholesky factor
_SPARE_STEPS = 5_000_000  # that rotations may take at a point where the normal equations fail
_FEW_WEIGHTS = 16  # parameters, for each of which the products of the rows are kept
_AT_ONCE = 1 << 22  # numbers in a stack of factors
_MOST_SPACE = 1 << 20  # entries at work in rotations: 130 MB
_MOST_IN_LANES = 1 << 21  # entries of factors that are kept in lanes: 270 MB
_CACHED = 1 << 13  # as many as stay in the processor's cache
_MOST_PAIRS = 300_000_000  # of entries that share a row


class Solution(NamedTuple):
    """For each point of a batch. All is nan at one where rounding leaves too few digits."""

    factor: Factor
    sides: Array  # what the unit triangle times the mean comes to, less the centre

    def mean(self, noise: Array | None = None) -> Array:
        """Less the centre. With standard Normal noise, it is a draw."""
        spread = 0 if noise is None else noise / np.sqrt(self.factor.pivots)
        return self.factor.solve_unit_upper(self.sides + spread)


def pattern_for(shape: tuple[int, int], rows: Array, columns: Array, times: Array | None = None) -> Pattern | None:
    """Of the factor, or None if that would be too large. Entries past the last column are left out.

    `times` is as for `best_ordering`.
    """
    inside = columns < shape[1]
    marks = sparse.csr_array((np.ones(np.count_nonzero(inside), bool), (rows[inside], columns[inside])), shape=shape)
    if np.square(np.diff(marks.indptr), dtype=float).sum() > _MOST_PAIRS:
        return None
    graph = (marks.T @ marks).T  # the product is held by columns, and is symmetric
    ordering = best_ordering(graph, times)
    return ordering and Pattern(graph, ordering)


def _counting_order(keys: Array, count: int) -> Array:
    """As a stable `argsort` of integers below `count`, in linear time: SciPy transposes by a counting sort."""
    marks = np.ones(len(keys), bool), keys, np.arange(len(keys) + 1, dtype=np.int32)
    return sparse.csr_array(marks, (len(keys), count)).tocsc().indices


class LeastSquares:
    """Entries at one place add up. Those in the column after the last are the offsets, and every row has one.

    Parameter 0 is always 1.
    """

    def __init__(self, pattern: Pattern, rows: Array, columns: Array, entries: Scaled, weights: Scaled) -> None:
        self.pattern, self.size = pattern, pattern.size
        columns, count = np.append(pattern.ranks, np.int32(self.size))[columns], len(weights.fixed)
        leading, lengths = np.full(count, self.size, np.int32), np.bincount(rows, minlength=count)
        np.minimum.at(leading, rows, columns)
        born = np.arange(self.size + 1, dtype=np.int32)
        np.minimum.at(born, columns, leading[rows])
        # The rows go by their first columns, where a short one fills the least, and their entries by rising column.
        by_lead = np.argsort(leading * np.int64(lengths.max() + 1) + lengths, kind="stable")
        order = _counting_order(columns, self.size + 1)
        order = order[_counting_order(ranks_of(by_lead)[rows[order]], count)]
        self.firsts, self.columns = np.append(0, lengths[by_lead].cumsum()), columns[order]
        self.entries, self.weights = Scaled(*(x[order] for x in entries)), Scaled(*(x[by_lead] for x in weights))
        homes, ring = working_rows(born, pattern.tail)
        self._space = int(homes[-1]) + 1, int(np.diff(pattern.starts).max()) + 1
        self._layout = pattern.starts.astype(np.uint32), unsigned(pattern.indices)
        by_entry = unsigned(self.columns), self.entries.fixed, unsigned(self.entries.slots)
        self._to_rotate = (
            (self.firsts.astype(np.uint32), *by_entry, self.weights.fixed, unsigned(self.weights.slots)),
            homes,
            ring,
        )
        self.is_fixed = not self.entries.slots.any()  # only weights vary
        self.centre = np.zeros(self.size)

        self.work = pattern.work + 4 * len(pattern.indices) + len(rows) * (2 if self.has_products else 20) + _CALLS
        most = int(max(_ROTATIONS_PAY * self.work, _SPARE_STEPS))
        ones = np.ones((1, 1 + max(self.entries.slots.max(), self.weights.slots.max())))
        fits = math.prod(self._space) <= _MOST_SPACE
        steps = self._rotate(ones, Outputs(np.empty((1, 2))), most=most) if fits else most
        self._can_rotate = steps < most
        self.rotates = self._can_rotate and steps < _ROTATIONS_PAY * self.work
        if self.rotates:
            self.work = steps

    def recentre(self, parameters: Array) -> None:
        """Moves the origin to the mean at one point, so that large offsets cancel once and not afresh at each."""
        centre = self.solve(parameters[None]).mean()[0]
        if self.is_fixed and np.isfinite(centre).all():
            self.entries.fixed[self.firsts[1:] - 1] += self._matrix(parameters) @ np.append(
                centre[self.pattern.order], 0
            )
            self.centre += centre
            self.__dict__.pop("products", None)

    def totals(self, parameters: Array) -> Array:
        """For each point, the log determinant of the precision and the least sum of squares."""
        return self._factored(parameters, keep=False)[0]

    def solve(self, parameters: Array) -> Solution:
        _, values, sides = self._factored(parameters, keep=True)
        return Solution(Factor(self.pattern, values), sides)

    def moments(self, parameters: Array, asked: Asked, count: int) -> Array | None:
        """(points, 2, count): the means, less the centre's, and the variances of a few combinations. No factor is
        kept. None unless rotations serve."""
        if not self.rotates or count * self._space[0] > _MOST_SPACE:
            return None
        moments = np.empty((len(parameters), 2 * count))
        self._rotate(parameters, Outputs(np.empty((len(parameters), 2)), moments=moments), asked)
        return moments.reshape(-1, 2, count)

    def smoothed(self, parameters: Array, ranks: Array) -> Array | None:
        """As `moments`, of any number of the unknowns themselves, by their places in the order of elimination."""
        pattern, length = self.pattern, len(self.pattern.indices) + self.size
        if not self.rotates or length > _MOST_IN_LANES:
            return None
        step = LANES * max(1, _CACHED // length)
        wanted = np.array([len(pattern.indices) + ranks, pattern.starts[ranks]])
        room, column = zero_lanes(step // LANES * length), zero_lanes(self._space[1])
        found = np.empty((2, len(ranks), -(-len(parameters) // LANES), LANES))
        for first in range(0, len(parameters), step):
            some = parameters[first : first + step]
            in_lanes = room[: (sets := -(-len(some) // LANES)) * length]
            self._rotate(some, Outputs(np.empty((len(some), 2)), in_lanes=in_lanes))
            loops.run(smooth, (*self._layout, self.size), in_lanes, column)
            by_entry = in_lanes.reshape(sets, length, LANES).swapaxes(0, 1)
            found[:, :, first // LANES : first // LANES + sets] = by_entry[wanted]
        return found.reshape(2, len(ranks), -1)[..., : len(parameters)].transpose(2, 0, 1)

    def batches(self, count: int, columns: int = 1) -> Iterator[slice]:
        """Of as many points as can be solved together, for so many right sides."""
        step = max(LANES // 4 if self.rotates else 1, _AT_ONCE // (len(self.pattern.indices) + columns * self.size))
        step -= step % LANES * (step > LANES)
        return (slice(start, start + step) for start in range(0, count, step))

    def diagonal(self, parameters: Array) -> Array:
        """Of the precision at one point, in the order of elimination."""
        terms = np.repeat(self.weights.at(parameters), np.diff(self.firsts)) * self.entries.at(parameters) ** 2
        return np.bincount(self.columns, terms, self.size + 1)[:-1]

    def gradient(self, parameters: Array) -> Array:
        """Of the sum of the two `totals` at one point, by the parameters."""
        solution = self.solve(parameters[None])
        x = np.append(solution.mean()[0][self.pattern.order], 1)
        weights, entries, rows = self.weights.at(parameters), self.entries.at(parameters), self._rows
        residuals = np.bincount(rows, entries * x[self.columns])
        # Each entry's share: the residual times its unknown, plus the covariance of the two.
        shares, (firsts, inside) = residuals[rows] * x[self.columns], self._coefficients
        covariances = np.zeros((1, len(inside)))
        inverse, given = solution.factor.inverse, (firsts, self.columns[inside], entries[None, inside])
        self.pattern.run(loops.times_inverse, inverse, given, covariances)
        shares[inside] += covariances[0]
        by_weight = residuals**2 + np.bincount(rows[inside], entries[inside] * covariances[0], len(weights))
        count = len(parameters)
        by_entry = np.bincount(self.entries.slots, 2 * weights[rows] * shares * self.entries.fixed, count)
        return by_entry + np.bincount(self.weights.slots, by_weight * self.weights.fixed, count)

    def _factored(self, parameters: Array, keep: bool) -> tuple[Array, ...]:
        """The totals; and, if they are to be kept, the factors and their right sides."""
        if self.rotates:
            effort.spend(self.work * len(parameters) / 4)  # in lanes, four steps take as long as one
            return self._by_rotations(parameters, keep)
        outputs, failed = self._outputs(len(parameters), keep), []
        for k, point in enumerate(parameters):
            found = self._by_normal_equations(point) if np.isfinite(point).all() else None
            effort.spend(self.work)
            failed += [k] * (found is None)
            for output, value in zip(outputs, found or [np.nan] * 3, strict=True):
                output[k : k + 1] = value
        if failed and self._can_rotate:
            for output, values in zip(outputs, self._by_rotations(parameters[failed], keep), strict=True):
                output[failed[: len(values)]] = values
        return outputs

    def _outputs(self, count: int, keep: bool) -> tuple[Array, ...]:
        kept = count * keep
        return np.empty((count, 2)), np.empty((kept, len(self.pattern.indices))), np.empty((kept, self.size))

    def _by_rotations(self, parameters: Array, keep: bool) -> tuple[Array, ...]:
        outputs = self._outputs(len(parameters), keep)
        self._rotate(parameters, Outputs(*outputs))
        return outputs

    def _rotate(self, parameters: Array, outputs: Outputs, asked: Asked = NOTHING_ASKED, most: int = 1 << 62) -> int:
        space = work_space(*self._space, parameters.shape[1], outputs.moments.shape[1] // 2)
        arguments = *self._to_rotate, np.ascontiguousarray(parameters, float), asked, space, outputs, most
        return loops.run(rotate, *self._layout, *arguments)

    def _by_normal_equations(self, parameters: Array) -> tuple[Array, Array, Array] | None:
        weights, matrix = self.weights.at(parameters), self._matrix(parameters)
        if self.has_products:
            terms = [(parameters[slot], products) for slot, products in self.products.items()]
        else:
            terms = [(1, normal_equations.products_of(self.pattern, matrix, weights))]
        return normal_equations.solve(self.pattern, matrix, weights, terms, may_repair=not self._can_rotate)

    @property
    def has_products(self) -> bool:
        return self.is_fixed and self.weights.slots.max() <= _FEW_WEIGHTS

    @cached_property
    def products(self) -> dict[int, normal_equations.Products]:
        """Of the rows that each parameter weights."""
        matrix, (fixed, slots) = self._matrix(np.ones(1)), self.weights
        return {
            slot: normal_equations.products_of(self.pattern, matrix[slots == slot], fixed[slots == slot])
            for slot in np.unique(slots)
        }

    def _matrix(self, parameters: Array) -> Any:
        values = self.entries.fixed if self.is_fixed else self.entries.at(parameters)
        return sparse.csr_array((values, self.columns, self._short_firsts), shape=(len(self.firsts) - 1, self.size + 1))

    @cached_property
    def _short_firsts(self) -> Array:
        return self.firsts.astype(self.columns.dtype)  # SciPy would copy the columns to match longer integers

    @cached_property
    def _rows(self) -> Array:
        return np.repeat(np.arange(len(self.firsts) - 1), np.diff(self.firsts))

    @cached_property
    def _coefficients(self) -> tuple[Array, Array]:
        """Without the offsets: where each row starts, and which entries are left."""
        inside = np.flatnonzero(self.columns < self.size)
        return inside.searchsorted(self.firsts), inside
