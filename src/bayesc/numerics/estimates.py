"""A cheap estimate of a least-squares system's totals, by conjugate gradients, for where a factor is expensive.

The least sum of squares converges. The log determinant is Lanczos quadrature with one fixed probe (Ubaru, Chen and
Saad 2017), so it is a smooth function of the weights, and is out by no more than about the root of the unknowns.
"""

from typing import Any

import numpy as np
from scipy import sparse

from bayesc.numerics.arrays import Array
from bayesc.numerics.jit import loop
from bayesc.numerics.lanes import LANES, any_lane, below, load, store

_HALF = LANES // 2  # points at a time, each with a lane for its right side and one for the probe
_NODES, _MOST_STEPS = 14, 150  # of the quadrature, and of the whole iteration
_SETTLED, _SHARE_SETTLED = 1e-4, 1e-9  # a step's gain in the sum of squares; far from the mass, as a share of it


class Estimates:
    """`blocks` holds, by the parameter that weights them, the products of some rows whose last column is the offset."""

    def __init__(self, blocks: dict[int, Any]) -> None:
        self._slots = list(blocks)
        self._size = size = blocks[self._slots[0]].shape[0] - 1
        stacked = sparse.vstack([block[:size, :size] for block in blocks.values()], format="csr")
        self._matrix = stacked.indptr.astype(np.uint32), stacked.indices.astype(np.uint32), stacked.data
        self._diagonals = np.array([block.diagonal() for block in blocks.values()]).T
        self._sides = np.hstack([block[:size, [size]].toarray() for block in blocks.values()])
        self._probe = np.random.default_rng(0).choice([-1.0, 1.0], (size, 1))
        self._space = np.zeros((4, size, LANES))

    def totals(self, parameters: Array) -> Array:
        """As `LeastSquares.totals`; nan where the iteration does not settle."""
        found = np.full((len(parameters), 2), np.nan)
        usable = np.flatnonzero(np.isfinite(parameters).all(1))
        for start in range(0, len(usable), _HALF):
            some = usable[start : start + _HALF]
            found[some] = self._of_lanes(parameters[np.resize(some, _HALF)][:, self._slots].T)[: len(some)]
        return found

    def _of_lanes(self, weights: Array) -> Array:
        largest = weights.max(0)
        weights = weights / largest
        diagonal, (residuals, inverses, *_) = self._diagonals @ weights, self._space
        squares, diagonal = diagonal[-1], diagonal[:-1]
        residuals[:, :_HALF], residuals[:, _HALF:] = self._sides @ weights, np.sqrt(diagonal) * self._probe
        inverses[:, :_HALF] = inverses[:, _HALF:] = 1 / diagonal
        sums, record = np.zeros((3, LANES)), np.zeros((2 * _MOST_STEPS, LANES))
        sums[0, :_HALF], sums[1] = squares, np.append(_SETTLED / largest, np.full(_HALF, np.inf))
        _iterate(*self._matrix, np.tile(weights, 2).copy(), tuple(self._space), sums, record)
        least = sums[0, :_HALF]
        log_determinant = np.log(diagonal).sum(0) + self._size * (np.log(largest) + _mean_log(record[:, _HALF:]))
        is_sound = (sums[2, :_HALF] == 0) & (least > 1e-9 * squares)
        return np.where(is_sound, [log_determinant, least * largest], np.nan).T


def _mean_log(record: Array) -> Array:
    """Of the eigenvalues, by the Gauss rule that the lengths and the turns of the steps define."""
    lengths, turns, k = record[: 2 * _NODES : 2].T, record[1 : 2 * _NODES : 2].T, np.arange(_NODES)
    factor = np.zeros((len(lengths), _NODES, _NODES))
    factor[:, k, k], factor[:, k[1:], k[:-1]] = lengths**-0.5, np.sqrt(turns / lengths)[:, :-1]
    is_sound = np.asarray(np.isfinite(factor).all((1, 2)))
    vectors, roots, _ = np.linalg.svd(np.where(is_sound[:, None, None], factor, 0))
    return np.where(is_sound, (vectors[:, 0] ** 2 * 2 * np.log(np.maximum(roots, 1e-300))).sum(1), np.nan)


@loop
def _iterate(
    firsts: Array, columns: Array, values: Array, weights: Array, space: tuple[Array, ...], sums: Array, record: Array
) -> None:
    """`sums` has the sums of squares, which fall; the gains that count as none; and whether a lane is unsettled."""
    residuals, inverses, directions, images = space
    size, zero = len(residuals), 0.0 * load(weights, 0)
    norm, turn, earlier = zero, zero, zero
    for i in range(size):
        store(directions, i, zero)
        norm = norm + load(residuals, i) * load(residuals, i) * load(inverses, i)
    for step in range(_MOST_STEPS):
        for i in range(size):
            store(directions, i, load(inverses, i) * load(residuals, i) + turn * load(directions, i))
        curvature = zero + 1e-300
        for i in range(size):
            image = zero
            for block in range(len(weights)):
                total, row = zero, block * size + i
                for p in range(firsts[row], firsts[row + 1]):
                    total = total + values[p] * load(directions, columns[p])
                image = image + load(weights, block) * total
            store(images, i, image)
            curvature = curvature + image * load(directions, i)
        length, following = (norm + 1e-300) / curvature, zero
        for i in range(size):
            left = load(residuals, i) - length * load(images, i)
            store(residuals, i, left)
            following = following + left * left * load(inverses, i)
        gain, turn, norm = length * norm, following / (norm + 1e-300), following
        store(record, 2 * step, length)
        store(record, 2 * step + 1, turn)
        store(sums, 0, load(sums, 0) - gain)
        store(sums, 2, below(load(sums, 1) + _SHARE_SETTLED * load(sums, 0), gain + earlier))
        if step >= _NODES - 1 and not any_lane(load(sums, 2)):
            return
        earlier = gain
