"""The sparse QR factor of weighted rows, by Givens rotations without square roots (Gentleman; George and Heath).

No row is ever squared, so weights may differ by any factor: a step of a series may have an sd of 1e-30 beside noise
of 1. Several sets of weights go through at once, in the processor's vector lanes.
"""

from typing import NamedTuple

import numpy as np

from bayesc.numerics.arrays import Array

LANES = 16


class Scaled(NamedTuple):
    """Numbers of which each is a fixed one times one of some parameters."""

    fixed: Array
    slots: Array  # of the parameters

    def at(self, parameters: Array) -> Array:
        return self.fixed * parameters.take(self.slots, -1)


def working_rows(firsts: Array, columns: Array, size: int, tail: int) -> Array:
    """Where each row of the factor is kept between its first rotation and its last: in a ring, unless it lives long.

    The rows of the matrix are in the order of their first columns, and the offset is in column `size`.
    """
    lengths = np.diff(firsts)
    born = np.minimum(np.arange(size + 1), tail)  # the full columns all meet at the first of them
    np.minimum.at(born, columns, np.repeat(columns[firsts[:-1][lengths > 0]], lengths[lengths > 0]).astype(born.dtype))
    lives = np.arange(size + 1) - born
    lives[-1] = size
    ring = 1 + int(np.argmin(np.arange(size + 1) - np.bincount(lives, minlength=size + 1).cumsum()))
    lasting = lives >= ring
    lasting[-1] = True
    return np.where(lasting, ring + lasting.cumsum() - 1, np.arange(size + 1) % ring).astype(np.int32)


def rotate(
    starts: Array,
    indices: Array,
    rows: tuple[Array, ...],
    homes: Array,
    parameters: Array,
    lanes: tuple[int, ...],
    outputs: tuple[Array, Array, Array],
    most: int,
) -> int:
    """Gives the number of steps for one point, or stops at `most`. The length of `lanes` is known to the compiler.

    `parameters` has a row for each point. For each, the outputs get the log determinant and the least sum of squares;
    and, unless they are empty, the factor and the right side that goes with its unit triangle.
    """
    firsts, columns, values, value_slots, weights, weight_slots = rows
    totals, factors, sides = outputs
    n, size, steps = len(lanes), len(starts) - 1, 0
    offset, width = homes[size], 0
    for j in range(size):
        width = max(width, starts[j + 1] - starts[j] + 1)
    triangle, x = np.zeros((offset + 1, width, n)), np.zeros((offset + 1, n))
    filled, present = np.zeros((offset + 1, width), np.bool_), np.zeros(offset + 1, np.bool_)
    given, w, lead, c, s = np.empty((parameters.shape[1], n)), np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    for first in range(0, len(parameters), n):
        used, row, steps = min(n, len(parameters) - first), 0, 0
        logs, product, squares = np.zeros(n), np.ones(n), np.zeros(n)
        for k in range(n):
            for slot in range(len(given)):
                given[slot, k] = parameters[first + min(k, used - 1), slot]
        for column in range(size + 1):
            while row < len(weights) and columns[firsts[row]] == column:
                for p in range(firsts[row], firsts[row + 1]):
                    at, value, slot = homes[columns[p]], values[p], value_slots[p]
                    present[at] = True
                    for k in range(n):
                        x[at, k] += value * given[slot, k]
                value, slot = weights[row], weight_slots[row]
                for k in range(n):
                    w[k] = value * given[slot, k]
                row, j = row + 1, column
                while j < size:
                    home, start, count, absorbed = homes[j], starts[j], starts[j + 1] - starts[j], True
                    for k in range(n):
                        before, entry = triangle[home, 0, k], x[home, k]
                        after = before + w[k] * entry * entry
                        inverse = 1 / (after if after != 0 else 1.0)
                        c[k], s[k] = before * inverse if after != 0 else 1.0, w[k] * entry * inverse
                        triangle[home, 0, k], lead[k], x[home, k] = after, entry, 0.0
                        w[k] *= c[k]
                        absorbed &= w[k] == 0
                    present[home], following = False, size
                    for q in range(count, 0, -1):
                        other = indices[start + q] if q < count else size
                        at = homes[other]
                        if present[at] or filled[home, q]:
                            for k in range(n):
                                entry, kept = x[at, k], triangle[home, q, k]
                                x[at, k] = 0.0 if absorbed else entry - lead[k] * kept
                                triangle[home, q, k] = c[k] * kept + s[k] * entry
                            filled[home, q], present[at], following = True, not absorbed, other
                            steps += 1
                    j = size if absorbed else following
                for k in range(n):
                    squares[k] += w[k] * x[offset, k] * x[offset, k]
                    x[offset, k] = 0.0
                if steps >= most:
                    return steps
            if column == size:
                break
            home, start, count = homes[column], starts[column], starts[column + 1] - starts[column]
            extreme = False
            for k in range(n):
                product[k] *= triangle[home, 0, k]
                extreme |= (product[k] > 1e100) | (product[k] < 1e-100)
            if extreme:
                for k in range(n):
                    logs[k], product[k] = logs[k] + np.log(product[k]), 1.0
            for k in range(used if len(factors) else 0):
                sides[first + k, column] = -triangle[home, count, k]
                for q in range(count):
                    factors[first + k, start + q] = triangle[home, q, k]
            for q in range(count + 1):
                filled[home, q] = False
                for k in range(n):
                    triangle[home, q, k] = 0.0
        for k in range(used):
            totals[first + k, 0], totals[first + k, 1] = logs[k] + np.log(product[k]), squares[k]
    return steps
