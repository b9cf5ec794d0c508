"""The sparse QR factor of weighted rows, by Givens rotations without square roots (Gentleman; George and Heath).

No row is ever squared, so weights may differ by any factor: a step of a series may have an sd of 1e-30 beside noise
of 1. Several sets of weights go through at once, in the processor's vector lanes.
"""

from typing import NamedTuple

import numpy as np

from bayesc.numerics.arrays import Array
from bayesc.numerics.lanes import LANES, any_lane, below, load, store

# What a cancellation leaves in a heavy row would outweigh a light row, so past this ratio of weights it is set to 0.
_STIFF, _CANCELLED = 1e14, 1e-12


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
    space: tuple[Array, ...],
    outputs: tuple[Array, ...],
    most: int,
) -> int:
    """Gives the number of steps for one point, or stops at `most`. `space` is from `work_space`.

    `parameters` has a row for each point. For each, the outputs get the log determinant and the least sum of squares;
    and, unless they are empty, the factor and the right side that goes with its unit triangle.
    """
    firsts, columns, values, value_slots, weights, weight_slots = rows
    triangle, x, given, sums, filled, present = space
    totals, factors, sides = outputs
    size, width, offset, steps = len(starts) - 1, len(triangle) // len(x), len(x) - 1, 0
    for first in range(0, len(parameters), LANES):
        used, row, steps = min(LANES, len(parameters) - first), 0, 0
        for k in range(LANES):
            sums[0, k], sums[1, k], sums[2, k] = 0.0, 0.0, 1.0  # the two totals, and pivots whose logarithm is owed
            for slot in range(len(given)):
                given[slot, k] = parameters[first + min(k, used - 1), slot]
        is_stiff = False
        for k in range(used):
            least, largest = np.inf, 0.0
            for slot in range(len(given)):
                least, largest = min(least, abs(given[slot, k])), max(largest, abs(given[slot, k]))
            is_stiff |= largest > _STIFF * least
        for column in range(size + 1):
            while row < len(weights) and columns[firsts[row]] == column:
                for p in range(firsts[row], firsts[row + 1]):
                    at = homes[columns[p]]
                    present[at] = True
                    store(x, at, load(x, at) + values[p] * load(given, value_slots[p]))
                weight, row, j = weights[row] * load(given, weight_slots[row]), row + 1, column
                while j < size:
                    home, start, count = homes[j], starts[j], starts[j + 1] - starts[j]
                    lead, before = load(x, home), load(triangle, home * width)
                    after = before + weight * lead * lead
                    empty = below(after, 1e-300)
                    inverse = 1.0 / (after + empty)
                    cosine, sine = (before + empty) * inverse, weight * lead * inverse
                    weight = weight * cosine
                    store(triangle, home * width, after)
                    store(x, home, 0.0)
                    goes_on, present[home], j = any_lane(weight), False, size
                    for q in range(count, 0, -1):
                        other = indices[start + q] if q < count else size
                        at, place = homes[other], home * width + q
                        if present[at] or filled[place]:
                            entry, kept = load(x, at), load(triangle, place)
                            store(triangle, place, cosine * kept + sine * entry)
                            filled[place], present[at], steps = True, goes_on, steps + 1
                            if goes_on:
                                left = entry - lead * kept
                                if is_stiff and q < count:
                                    left = left * below(_CANCELLED**2 * entry * entry, left * left)
                                store(x, at, left)
                                j = other
                            else:
                                store(x, at, 0.0)
                store(sums, 1, load(sums, 1) + weight * load(x, offset) * load(x, offset))
                store(x, offset, 0.0)
                if steps >= most:
                    return steps
            if column == size:
                break
            place, start, count = homes[column] * width, starts[column], starts[column + 1] - starts[column]
            product = load(sums, 2) * load(triangle, place)
            store(sums, 2, product)
            if any_lane(below(1e100, product) + below(product, 1e-100)) or column == size - 1:
                for k in range(used):
                    sums[0, k] += np.log(sums[2, k])
                store(sums, 2, 1.0)
            for k in range(used if len(factors) else 0):
                sides[first + k, column] = -triangle[place + count, k]
                for q in range(count):
                    factors[first + k, start + q] = triangle[place + q, k]
            for q in range(count + 1):
                filled[place + q] = False
                store(triangle, place + q, 0.0)
        for k in range(used):
            totals[first + k, 0], totals[first + k, 1] = sums[0, k], sums[1, k]
    return steps


def work_space(homes: int, width: int, parameters: int) -> tuple[Array, ...]:
    """The rows of the factor that are at work, the row that goes through them, the parameters and the sums, all in
    lanes that start at a line of the cache; and which entries of the first two may be other than 0."""
    lengths = np.array([homes * width, homes, parameters, 3])
    flat = np.zeros(lengths.sum() * LANES + 8)
    rows = flat[-flat.ctypes.data % 64 // 8 :][: lengths.sum() * LANES].reshape(-1, LANES)
    return *np.split(rows, lengths.cumsum()[:-1]), np.zeros(homes * width, bool), np.zeros(homes, bool)
