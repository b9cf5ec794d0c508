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
from bayesc.numerics.orderings import Ordering, best_ordering, pattern_of, ranks_of


def analyse(size: int, rows: Array, columns: Array) -> "Pattern":
    """For the entries of a symmetric matrix. A pair off the diagonal is given once, and entries at one place add up.

    Raises MemoryError if the factor would be too large.
    """
    half = sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape=(size, size))
    graph = sparse.csr_array(half + half.T)
    if (ordering := best_ordering(graph)) is None:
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

    def factor(self, values: Array) -> "Factor":
        """From a value for each entry that was analysed. Raises LinAlgError unless the matrix is positive definite."""
        return self.factor_in_place(np.bincount(self.places, values, len(self.indices)))

    def factor_in_place(self, values: Array) -> "Factor":
        """From the matrix, laid out as its factor will be."""
        self.run(loops.eliminate, self.tail, values)
        if self.tail < self.size:
            square, links = np.empty((self.size - self.tail,) * 2), np.full((2, self.size), -1)
            self.run(loops.complement, self.tail, values, square, links)
            lower, failed = scipy.linalg.lapack.dpotrf(square.T, lower=True, overwrite_a=True, clean=False)
            if failed:
                raise np.linalg.LinAlgError("the matrix is not positive definite")
            roots = lower.diagonal()
            self.pack(lower.T, values, 1 / roots)
            values[self.starts[self.tail : -1]] = roots**2
        factor = Factor(self, values)
        if not (factor.pivots > 0).all():
            raise np.linalg.LinAlgError("the matrix is not positive definite")
        return factor

    def run(self, loop: Any, *arguments: Any) -> Any:
        return loops.run(loop, self.starts, self.indices, *arguments)

    def unpacked(self, values: Array, scales: Array) -> Array:
        """The full columns of the unit triangle, times their scales, in a square whose upper triangle is left unset."""
        square = np.empty((self.size - self.tail,) * 2)
        loops.run(loops.pack, self.starts, self.tail, values, square, scales, True)
        np.fill_diagonal(square, scales)
        return square.T

    def pack(self, square: Array, values: Array, scales: Array) -> None:
        loops.run(loops.pack, self.starts, self.tail, values, square, scales, False)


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

    def solve(self, b: Array) -> Array:
        return self.solve_upper(self.solve_lower(b))

    def solve_lower(self, b: Array) -> Array:
        """L^-1 P b, whose square is b' Q^-1 b."""
        return self._scaled(self._solved(loops.solve_lower, b.take(self.pattern.order, self._axis)))

    def solve_upper(self, z: Array) -> Array:
        """P' L'^-1 z, which has the covariance Q^-1 if z is standard Normal."""
        return self.solve_unit_upper(self._scaled(z))

    def solve_unit_upper(self, z: Array) -> Array:
        """As `solve_upper`, with the unit triangle. It may overwrite z."""
        return self._solved(loops.solve_upper, z).take(self.pattern.ranks, self._axis)

    def variances(self) -> Array:
        """The diagonal of the inverse."""
        return self.inverse.take(self.pattern.starts[self.pattern.ranks], -1)

    @cached_property
    def inverse(self) -> Array:
        """On the whole pattern of the factor, where `Pattern.locate` finds an entry."""
        pattern, inverses = self.pattern, np.zeros(self._stack.shape)
        for values, inverse in zip(self._stack, inverses, strict=True) if pattern.tail < pattern.size else ():
            roots = np.sqrt(values[pattern.starts[pattern.tail : -1]])
            square = scipy.linalg.lapack.dpotri(pattern.unpacked(values, roots), lower=True, overwrite_c=True)[0]
            pattern.pack(square.T, inverse, np.ones(len(roots)))
        pattern.run(loops.invert, pattern.tail, self._stack, inverses)
        return inverses.reshape(self.values.shape)

    def _scaled(self, b: Array) -> Array:
        return b / np.sqrt(self.pivots).reshape(self.pivots.shape + (1,) * (b.ndim - self.pivots.ndim))

    def _solved(self, loop: Any, b: Array) -> Array:
        x = np.ascontiguousarray(b, float).reshape(len(self._stack), self.pattern.size, -1)
        if loop is loops.solve_upper:
            self._solve_full_columns(x, transposed=True)
        self.pattern.run(loop, self.pattern.tail, self._stack, x)
        if loop is loops.solve_lower:
            self._solve_full_columns(x, transposed=False)
        return x.reshape(b.shape)

    def _solve_full_columns(self, sides: Array, transposed: bool) -> None:
        pattern, count = self.pattern, self.pattern.size - self.pattern.tail
        for values, x in zip(self._stack, sides[:, pattern.tail :], strict=True) if count else ():
            blas = scipy.linalg.blas
            if x.shape[1] == 1:  # they lie as BLAS packs a triangle
                packed = values[pattern.starts[pattern.tail] :]
                x[:, 0] = blas.dtpsv(count, packed, x[:, 0], lower=True, trans=transposed, diag=True)
            else:
                lower = pattern.unpacked(values, np.ones(count))
                x[:] = blas.dtrsm(1.0, lower, x.T, side=True, lower=True, trans_a=not transposed, diag=True).T
