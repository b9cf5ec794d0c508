"""The sparse Cholesky factor: a pattern is analysed once, and then serves any values.

SciPy has no sparse Cholesky factor and no selected inverse, and the libraries that have them lack wheels for some
platform or a free licence. So SciPy finds the order, LAPACK takes the full columns, and short loops take the rest.
"""

from functools import cached_property
from typing import Any

import numpy as np
import scipy  # it loads `linalg` on first use, and only a factor with full columns needs that
from scipy import sparse

from bayesc.numerics import sparse_loops as loops
from bayesc.numerics.arrays import Array
from bayesc.numerics.grouping import runs_of
from bayesc.numerics.orderings import Ordering, best_ordering, in_order, pattern_of, ranks_of


def analyse(size: int, rows: Array, columns: Array, with_tail: bool = True, order: Array | None = None) -> "Pattern":
    """For the entries of a symmetric matrix. A pair off the diagonal is given once, and entries at one place add up.

    Raises MemoryError if the factor would be too large.
    """
    half = sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape=(size, size))
    graph = sparse.csr_array(half + half.T)
    ordering = best_ordering(graph, with_tail=with_tail) if order is None else in_order(graph, "as given", order)
    if ordering is None:
        raise MemoryError(f"the factor of a sparse matrix of {size:,} rows would be too large")
    return Pattern(graph, ordering, (rows, columns))


class Pattern:
    """Of the factor of a matrix in a new `order`, laid out as `sparse_loops` says."""

    def __init__(self, graph: Any, ordering: Ordering, entries: tuple[Array, Array] | None = None) -> None:
        self.method, self.order, _, self.tail, self.work = ordering
        self.size, self.ranks = len(self.order), ranks_of(self.order)
        self.starts, self.indices = pattern_of(graph, ordering)
        self.places = self.locate(*entries) if entries else np.zeros(0, np.int64)

    def locate(self, rows: Array, columns: Array) -> Array:
        """Where a factor or an inverse holds these entries of the matrix; -1 for one outside the pattern."""
        places = np.empty(len(rows), np.int64)
        self.run(loops.locate, self.ranks[rows], self.ranks[columns], places)
        return places

    def targets(self) -> Array:
        """Where each product of the elimination goes, in turn, if there is no tail. Thousands of factors repay it."""
        partners = np.repeat(self.starts[1:], np.diff(self.starts)) - np.arange(len(self.indices))
        partners[self.starts[:-1]] = 0
        first, later = runs_of(partners)
        return self.locate(*(self.order[self.indices[x]] for x in (first, first + later))).astype(np.uint32)

    def factor(self, values: Array) -> "Factor":
        """From a value for each entry that was analysed. Raises LinAlgError unless the matrix is positive definite."""
        return self.factor_in_place(np.bincount(self.places, values, len(self.indices)))

    def factor_in_place(self, values: Array) -> "Factor":
        """From the matrix, laid out as its factor will be."""
        self.run(loops.eliminate_one, values)
        if self.tail < self.size:
            square, links = np.empty((self.size - self.tail,) * 2), np.full((2, self.size), -1)
            self.run(loops.complement, values, square, links)
            lower, failed = scipy.linalg.lapack.dpotrf(square.T, lower=True, overwrite_a=True, clean=False)
            if failed:
                raise np.linalg.LinAlgError("the matrix is not positive definite")
            roots = lower.diagonal()
            self.run(loops.pack, values, lower.T, 1 / roots, False)
            values[self.starts[self.tail : -1]] = roots**2
        factor = Factor(self, values)
        if not (factor.pivots > 0).all():
            raise np.linalg.LinAlgError("the matrix is not positive definite")
        return factor

    def run(self, loop: Any, *arguments: Any) -> Any:
        return loops.run(loop, (self.starts, self.indices, self.tail), *arguments)

    def unpacked(self, values: Array, scales: Array) -> Array:
        """The full columns, times their scales, in a square whose upper triangle is left unset."""
        square = np.empty((self.size - self.tail,) * 2)
        self.run(loops.pack, values, square, scales, True)
        return square.T


class Factor:
    """Q = P' L L' P. `values` holds L as a unit triangle, and the squares of its diagonal as `pivots`.

    What is solved for is a vector, or a matrix of columns. If `values` has a first axis for a stack of factors, so
    has every argument and result.
    """

    def __init__(self, pattern: Pattern, values: Array) -> None:
        self.pattern, self.values, self.pivots = pattern, values, values.take(pattern.starts[:-1], -1)
        self._stack, self._axis = values.reshape(-1, values.shape[-1]), values.ndim - 1

    @property
    def log_determinant(self) -> Array:
        return np.log(self.pivots).sum(-1)

    def solve_lower(self, b: Array) -> Array:
        """L^-1 P b, whose square is b' Q^-1 b."""
        return self._scaled(self._solved(b.take(self.pattern.order, self._axis), transposed=False))

    def solve_upper(self, z: Array) -> Array:
        """P' L'^-1 z, which has the covariance Q^-1 if z is standard Normal."""
        return self.solve_unit_upper(self._scaled(z))

    def solve_unit_upper(self, z: Array) -> Array:
        """As `solve_upper`, with the unit triangle. It may overwrite z."""
        return self._solved(z, transposed=True).take(self.pattern.ranks, self._axis)

    @cached_property
    def inverse(self) -> Array:
        """On the whole pattern of the factor, where `Pattern.locate` finds an entry."""
        pattern, inverses = self.pattern, self._stack.copy()
        for values in inverses if pattern.tail < pattern.size else ():
            roots = np.sqrt(values[pattern.starts[pattern.tail : -1]])
            np.fill_diagonal(lower := pattern.unpacked(values, roots), roots)
            square = scipy.linalg.lapack.dpotri(lower, lower=True, overwrite_c=True)[0]
            pattern.run(loops.pack, values, square.T, np.ones(len(roots)), False)
        pattern.run(loops.invert_each, inverses, np.empty(pattern.size))
        return inverses.reshape(self.values.shape)

    def _scaled(self, b: Array) -> Array:
        return b / np.sqrt(self.pivots).reshape(self.pivots.shape + (1,) * (b.ndim - self.pivots.ndim))

    def _solved(self, b: Array, transposed: bool) -> Array:
        sides = np.ascontiguousarray(b.reshape(len(self._stack), self.pattern.size, -1).swapaxes(1, 2), float)
        if transposed:
            self._solve_full_columns(sides, transposed)
        self.pattern.run(loops.solve_each, self._stack, sides, transposed)
        if not transposed:
            self._solve_full_columns(sides, transposed)
        return sides.swapaxes(1, 2).reshape(b.shape)

    def _solve_full_columns(self, sides: Array, transposed: bool) -> None:
        pattern, count = self.pattern, self.pattern.size - self.pattern.tail
        for values, x in zip(self._stack, sides[..., pattern.tail :], strict=True) if count else ():
            blas = scipy.linalg.blas
            if len(x) == 1:  # they lie as BLAS packs a triangle
                packed = values[pattern.starts[pattern.tail] :]
                x[0] = blas.dtpsv(count, packed, x[0], lower=True, trans=transposed, diag=True)
            else:
                lower = pattern.unpacked(values, np.ones(count))
                x[:] = blas.dtrsm(1.0, lower, x.T, lower=True, trans_a=transposed, diag=True).T
