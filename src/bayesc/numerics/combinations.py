"""The means and variances of linear combinations of a sparse Gaussian, with no dense covariance."""

from typing import Any

import numpy as np
from scipy import sparse

from bayesc.numerics import sparse_loops as loops
from bayesc.numerics.arrays import Array
from bayesc.numerics.cholesky import Factor
from bayesc.numerics.least_squares import LeastSquares
from bayesc.numerics.rotations import Asked

_LEAST_SHARE = 1e-7  # of the sizes of its terms, that a sum of covariances may come to
_FEW = 12  # combinations that are solved for along with rotations, as that is quicker than to keep the factors
_AT_ONCE = 1 << 22  # numbers in the right sides of a solve


class Combinations:
    """The rows of a sparse matrix, whose values come with each batch of points, as (points or 1, entries)."""

    def __init__(self, system: LeastSquares, count: int, rows: Array, columns: Array) -> None:
        self.system, self.count, pattern = system, count, system.pattern
        self._order = np.lexsort((pattern.ranks[columns], rows))
        self._rows, self._columns = rows[self._order], columns[self._order]
        self._firsts = self._rows.searchsorted(np.arange(count + 1))
        self._adding = sparse.csr_array((np.ones(len(rows)), np.arange(len(rows)), self._firsts), (count, len(rows)))
        # The selected inverse serves a row whose pairs it holds, as it does if it holds those with the first.
        outside = pattern.locate(self._columns[self._firsts[self._rows]], self._columns) < 0
        self._solved = self._adding @ outside > 0
        by_inverse = 2 * pattern.work + np.square(np.diff(self._firsts)[~self._solved], dtype=float).sum()
        if np.count_nonzero(~self._solved) * len(pattern.indices) <= by_inverse:
            self._solved[:], by_inverse = True, 0
        self.work = by_inverse + (1 + np.count_nonzero(self._solved)) * len(pattern.indices)

    def moments(self, parameters: Array, values: Array) -> Array:
        """(points, 2, rows): the means, less those at the system's centre, and the variances."""
        if len(values) == 1 and (found := self._in_lanes(parameters, values[0, self._order])) is not None:
            return found
        found, values = np.empty((len(parameters), 2, self.count)), self._sorted(values, len(parameters))
        for some in self.system.batches(len(parameters), min(self.count, 4)):
            solution = self.system.solve(parameters[some])
            found[some, 0] = self._summed(values[some] * solution.mean().take(self._columns, 1))
            found[some, 1] = self._variances(solution.factor, values[some])
        return found

    def elements(self, values: Array) -> Array | None:
        """Which unknown each row is, if each is just one."""
        return self._columns if np.array_equal(self._rows, np.arange(self.count)) and (values == 1).all() else None

    def at_centre(self, values: Array) -> Array:
        return self._summed(self._sorted(values, len(values)) * self.system.centre[self._columns])

    def roots(self, parameters: Array, values: Array) -> Array:
        """(points, rows, rows): lower triangles, each of which times its transpose is the covariance."""
        found, values = np.empty((len(parameters), self.count, self.count)), self._sorted(values, len(parameters))
        for some in self.system.batches(len(parameters), self.count):
            whitened = self._whitened(self.system.solve(parameters[some]).factor, values[some], np.arange(self.count))
            lower = np.swapaxes(np.linalg.qr(whitened, mode="r"), 1, 2)
            found[some] = lower * np.copysign(1, np.diagonal(lower, 0, 1, 2))[:, None]
        return found

    def _in_lanes(self, parameters: Array, values: Array) -> Array | None:
        ranks = self.system.pattern.ranks[self._columns]
        if self.count <= _FEW or self._solved.all():
            order = np.argsort(ranks, kind="stable")
            asked = Asked(ranks[order].astype(np.uint32), self._rows[order].astype(np.uint32), 1.0 * values[order])
            return self.system.moments(parameters, asked, self.count)
        return None if self.elements(values) is None else self.system.smoothed(parameters, ranks)

    def _sorted(self, values: Array, points: int) -> Array:
        return np.broadcast_to(values[:, self._order], (points, len(self._order)))

    def _summed(self, terms: Array) -> Array:
        return terms if np.array_equal(self._rows, np.arange(self.count)) else (self._adding @ terms.T).T

    def _variances(self, factor: Factor, values: Array) -> Array:
        variances, solved = np.empty((len(values), self.count)), self._solved
        if not solved.all():
            served = ~solved[self._rows]
            firsts = np.flatnonzero(served).searchsorted(self._firsts)
            terms, own = np.zeros(values.shape), np.ascontiguousarray(values[:, served])
            products, pattern = np.zeros(own.shape), factor.pattern
            ranks = pattern.ranks[self._columns]
            pattern.run(loops.times_inverse, factor.inverse, (firsts, ranks[served], own), products)
            terms[:, served] = own * products
            variances = self._summed(terms)
            sizes = self._summed(values**2 * factor.inverse.take(pattern.starts[ranks], 1))
            solved = solved | (variances < _LEAST_SHARE * sizes).any(0)
        rows, step = np.flatnonzero(solved), max(1, _AT_ONCE // factor.pivots.size)
        for some in np.split(rows, range(step, len(rows), step)) if len(rows) else ():
            whitened = self._whitened(factor, values, some)
            variances[:, some] = np.einsum("pik,pik->pk", whitened, whitened)
        return variances

    def _whitened(self, factor: Factor, values: Array, rows: Array) -> Array:
        entries = np.flatnonzero(np.isin(self._rows, rows))
        sides = np.zeros((len(values), self.system.size, len(rows)))
        places: Any = slice(None), self._columns[entries], rows.searchsorted(self._rows[entries])
        np.add.at(sides, places, values[:, entries])
        return factor.solve_lower(sides)
