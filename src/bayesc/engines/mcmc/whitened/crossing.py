"""Two large crossed groupings would fill a factor. They are factored apart, and fixed maps make up for most of that."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesc.expr import Array
from bayesc.numerics.cholesky import Factor

_LARGE, _CROSSED = 64, 3  # effects so many, with so many partners each, are factored apart
_DIRECTIONS, _WORTH_A_STRETCH = (12, 48), 0.15  # how many are sought, and the least |log sd|
_INTERLEAVED = 16  # effects whose entries take turns in a shear, so that no step waits for the one before


class Remedy(NamedTuple):
    """For the elements in the order of the factor. The whitened field is stretched first, and then sheared."""

    pairs: Array  # (count, 2): an element of the largest grouping, which loses a multiple of an element of another
    multiples: Array
    directions: Array  # as in a `Metric`
    stretch: Array


class Crossing:
    """Of a matrix with entries at these rows and columns, whose elements come in batches of these sizes."""

    def __init__(self, sizes: Array, rows: Array, columns: Array) -> None:
        owners = np.repeat(np.arange(len(sizes)), sizes)
        links = np.bincount(owners[rows] * len(sizes) + owners[columns], minlength=len(sizes) ** 2)
        links = links.reshape(len(sizes), -1)
        crossed = (links + links.T > _CROSSED * np.maximum.outer(sizes, sizes)) & (
            np.minimum.outer(sizes, sizes) >= _LARGE
        )
        blocks = np.full(len(sizes), -1)
        for k in np.argsort(-sizes):
            blocks[k] = min(set(range(len(sizes))) - set(blocks[crossed[k]].tolist()))
        self._rows, self._columns, one, other = rows, columns, blocks[owners[rows]], blocks[owners[columns]]
        self.in_factor = one == other  # what joins two blocks is left out, and the rest stays positive definite
        sheared = np.flatnonzero(((one == 0) != (other == 0)) & crossed[owners[rows], owners[columns]])
        pairs = np.where(one[sheared] == 0, [rows[sheared], columns[sheared]], [columns[sheared], rows[sheared]])
        order = np.argsort(pairs[0], kind="stable")
        targets = pairs[0, order]
        order = order[np.lexsort([np.arange(len(order)) - np.searchsorted(targets, targets), targets // _INTERLEAVED])]
        self._sheared, self._pairs = sheared[order], pairs[:, order].T
        self._counts = list(_DIRECTIONS)

    def remedy(self, entries: Array, factor: Factor, is_zero: Array) -> Remedy:
        """The shear is the first term of what the factor lacks, and changes no volume.

        The groupings and an intercept still trade off along a few directions, which Lanczos's method finds.
        """
        from scipy.sparse.linalg import LinearOperator, eigsh

        rows, columns, shape = self._rows, self._columns, (len(is_zero), len(is_zero))
        pairs = factor.pattern.ranks[self._pairs]
        multiples = (entries[self._sheared] / np.sqrt(factor.pivots[pairs].prod(1))).astype(np.float32)
        shear = sparse.eye_array(shape[0]) - sparse.csr_array((multiples, tuple(pairs.T)), shape)
        half = sparse.csr_array((entries / (1 + (rows == columns)), (rows, columns)), shape)
        matrix, back = half + half.T + sparse.diags_array(is_zero * 1.0), shear.T.tocsr()
        whitened = LinearOperator(
            shape, lambda z: back @ factor.solve_lower(matrix @ factor.solve_upper(shear @ z)), dtype=float
        )
        start = np.random.default_rng(0).standard_normal(shape[0]) * ~is_zero[factor.pattern.order]
        while True:
            count = min(self._counts[0], shape[0] - 1)
            precisions, directions = eigsh(whitened, count, which="BE", v0=start, tol=0.02, ncv=2 * count + 12)
            logs = -0.5 * np.log(np.maximum(precisions, 1e-12))
            worth = np.abs(logs) > _WORTH_A_STRETCH
            if np.count_nonzero(worth) < count / 2 or len(self._counts) == 1:
                break
            del self._counts[0]
        stretched = np.ascontiguousarray(directions.T[worth]), np.expm1(logs[worth])
        return Remedy(np.ascontiguousarray(pairs, np.uint32), multiples, *stretched)


def no_remedy(size: int) -> Remedy:
    return Remedy(np.zeros((0, 2), np.uint32), np.zeros(0, np.float32), np.zeros((0, size)), np.zeros(0))
