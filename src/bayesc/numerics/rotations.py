"""The sparse QR factor of weighted rows, by Givens rotations without square roots (Gentleman; George and Heath).

No row is ever squared, so weights may differ by any factor: a step of a series may have an sd of 1e-30 beside noise
of 1. Several sets of weights go through at once, in the processor's vector lanes.
"""

from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from bayesc.numerics.arrays import Array
from bayesc.numerics.lanes import LANES, any_lane, below, load, store
from bayesc.numerics.sparse_loops import Shape, invert, solve_upper

# What a cancellation leaves in a heavy row would outweigh a light row, so past this ratio of weights it is set to 0.
_STIFF, _CANCELLED = 1e14, 1e-12
_RANGE = 2.0**200  # within which a product of pivots is kept
_DECAYED = 1e-280  # the square of a number that is dropped before it becomes subnormal, which is slow


class Scaled(NamedTuple):
    """Numbers of which each is a fixed one times one of some parameters."""

    fixed: Array
    slots: Array  # of the parameters

    def at(self, parameters: Array) -> Array:
        return self.fixed * parameters.take(self.slots, -1)


class Asked(NamedTuple):
    """The terms of some linear combinations of the unknowns, by rising column."""

    columns: Array
    rows: Array
    values: Array


NOTHING_ASKED = Asked(np.zeros(0, np.uint32), np.zeros(0, np.uint32), np.zeros(0))


class Outputs(NamedTuple):
    """Of `rotate`, which fills those that are not empty. All but the last have a row for each point."""

    totals: Array  # the log determinant and the least sum of squares
    factors: Array = np.zeros((0, 0))
    sides: Array = np.zeros((0, 0))  # that go with a factor's unit triangle
    moments: Array = np.zeros((0, 0))  # of what is asked: the means, and then the variances
    in_lanes: Array = np.zeros((0, LANES))  # for each set of lanes, the factor and then the side


def working_rows(born: Array, tail: int) -> tuple[Array, int]:
    """Where each row of the factor is kept between its first rotation and its last: in a ring, unless it lives long.
    And the length of the ring.

    `born` has, for each column and then the offset, the first column of the first row that holds it.
    """
    size = len(born) - 1
    lives = np.arange(size + 1) - np.minimum(born, tail)  # the full columns all meet at the first of them
    lives[-1] = size
    ring = 1 + int(np.argmin(np.arange(size + 1) - np.bincount(lives, minlength=size + 1).cumsum()))
    lasting = lives >= ring
    lasting[-1] = True
    return np.where(lasting, ring + lasting.cumsum() - 1, np.arange(size + 1) % ring).astype(np.uint32), ring


def rotate(
    starts: Array,
    indices: Array,
    rows: tuple[Array, ...],
    homes: Array,
    ring: int,
    parameters: Array,
    asked: Asked,
    space: tuple[Array, ...],
    outputs: Outputs,
    most: int,
) -> int:
    """Gives the number of steps for one point, or stops at `most`. `parameters` has a row for each point.

    `space` is from `work_space`. Positions are unsigned, so that compiled code need not check them for wrapping.
    """
    firsts, columns, values, value_slots, weights, weight_slots = rows
    triangle, x, given, sums, carried = space
    totals, factors, sides, moments, in_lanes = outputs
    size, width, count, steps = len(starts) - 1, len(triangle) // len(x), len(carried) // len(x), 0
    zero = load(x, 0)
    for first in range(0, len(parameters), LANES):
        used, is_stiff = min(LANES, len(parameters) - first), False
        for k in range(LANES):
            least, largest = np.inf, 0.0
            for slot in range(len(given)):
                given[slot, k] = parameters[first + min(k, used - 1), slot]
                least, largest = min(least, abs(given[slot, k])), max(largest, abs(given[slot, k]))
            is_stiff |= largest > _STIFF * least
        squares, product = zero, zero + 1.0  # of the pivots, with its powers of `_RANGE` in the first sum
        row, term, steps, newest = 0, 0, 0, 0  # no row so far has reached a column of the ring past `newest`
        for column in range(size + 1):
            while row < len(weights) and columns[firsts[row]] == column:
                offset = zero
                for p in range(firsts[row], firsts[row + 1]):
                    entry, other = values[p] * load(given, value_slots[p]), columns[p]
                    if other == size:
                        offset = offset + entry
                    else:
                        store(x, homes[other], load(x, homes[other]) + entry)
                        if homes[other] < ring and other > newest:
                            newest = other
                weight, row, j = weights[row] * load(given, weight_slots[row]), row + 1, np.uint32(column)
                while j < size:
                    start, end, lead = starts[j], starts[j + 1], load(x, homes[j])
                    if not any_lane(lead):
                        j = indices[start + 1] if start + 1 < end else np.uint32(size)
                        while j < size and j > newest and homes[j] < ring:
                            start += 1
                            j = indices[start + 1] if start + 1 < end else np.uint32(size)
                        continue
                    base = np.int64(homes[j]) * width
                    store(x, homes[j], 0.0)
                    before, weighted = load(triangle, base), weight * lead
                    after = before + weighted * lead
                    store(triangle, base, after)
                    empty = below(after, 1e-300)
                    if any_lane(empty):
                        before, after = before + empty, after + empty
                    inverse = 1.0 / after
                    cosine, sine = before * inverse, weighted * inverse
                    kept = load(triangle, base + 1)
                    store(triangle, base + 1, cosine * kept + sine * offset)
                    weight, offset, j = weight * cosine, offset - lead * kept, np.uint32(size)
                    goes_on, place, steps = any_lane(before), base + 1 + end - start, steps + 1
                    for p in range(end - 1, start, -1):
                        other, place = indices[np.uint32(p)], place - 1
                        at = homes[other]
                        if other <= newest or at >= ring:
                            entry, steps = load(x, at), steps + 1
                            if goes_on:
                                kept = load(triangle, place)
                                left = entry - lead * kept
                                if is_stiff:
                                    left = left * below(_CANCELLED**2 * entry * entry, left * left)
                                store(triangle, place, cosine * kept + sine * entry)
                                store(x, at, left)
                                j = other
                            else:
                                store(triangle, place, sine * entry)
                                store(x, at, 0.0)
                squares = squares + weight * offset * offset
                if steps >= most:
                    return steps
            if column == size:
                break
            home, start, length = np.int64(homes[column]), starts[column], starts[column + 1] - starts[column]
            base = home * width  # of the pivot; the offset is next, and then the entries of the unit triangle
            pivot, side = load(triangle, base), 0.0 - load(triangle, base + 1)
            product = product * pivot
            for _ in range(4):
                large, small = below(_RANGE, product), below(product, 1 / _RANGE)
                if not any_lane(large + small):
                    break
                product = product * (1.0 - large - small + large * (1 / _RANGE) + small * _RANGE)
                store(sums, 0, load(sums, 0) + large - small)
            while term < len(asked.columns) and asked.columns[term] == column:
                own = home * count + asked.rows[term]
                store(carried, own, load(carried, own) + asked.values[term])
                term += 1
            for i in range(count):  # one step of solving the lower triangle for each combination
                z = load(carried, home * count + i)
                if any_lane(z):
                    store(carried, home * count + i, 0.0)
                    store(sums, 2 + i, load(sums, 2 + i) + z * side)
                    store(sums, 2 + count + i, load(sums, 2 + count + i) + z * z / pivot)
                    z = z * below(_DECAYED, z * z)
                    for q in range(1, length):
                        own = np.int64(homes[indices[start + q]]) * count + i
                        store(carried, own, load(carried, own) - z * load(triangle, base + 1 + q))
            if len(in_lanes) or len(factors):
                store(triangle, base + 1, pivot)
                store(triangle, base, side)
            if len(in_lanes):
                held = first // LANES * (len(indices) + size)
                store(in_lanes, held + len(indices) + column, side)
                for q in range(length):
                    store(in_lanes, held + start + q, load(triangle, base + 1 + q))
            for k in range(used if len(factors) else 0):
                sides[first + k, column] = triangle[base, k]
                for q in range(length):
                    factors[first + k, start + q] = triangle[base + 1 + q, k]
            for q in range(length + 1):
                store(triangle, base + q, zero)
        store(sums, 1, squares)
        store(given, 0, product)
        for k in range(used):
            totals[first + k, 0], totals[first + k, 1] = sums[0, k] * np.log(_RANGE) + np.log(given[0, k]), sums[1, k]
            for i in range(2 * count):
                moments[first + k, i] = sums[2 + i, k]
        for i in range(len(sums)):
            store(sums, i, 0.0)
    return steps


def smooth(shape: Shape, in_lanes: Array, column: Array) -> None:
    """Turns each side into the mean, and each factor into the inverse on its pattern. `column` is as for `invert`."""
    entries, size = len(shape[1]), len(shape[0]) - 1
    for held in range(0, len(in_lanes), entries + size):
        solve_upper(load, store, shape, in_lanes[held:], in_lanes[held + entries :])
        invert(load, store, shape, in_lanes[held:], column)


def work_space(homes: int, width: int, parameters: int, asked: int) -> tuple[Array, ...]:
    """The rows of the factor that are at work, the row that goes through them, the parameters, the sums, and what is
    left to solve of each combination that is asked for."""
    ends = [0, *accumulate([homes * width, homes, parameters, 2 + 2 * asked, homes * asked])]
    rows = zero_lanes(ends[-1])
    return tuple(rows[start:end] for start, end in pairwise(ends))


def zero_lanes(count: int) -> Array:
    """Rows that each start at a line of the cache."""
    flat = np.zeros(count * LANES + 8)
    return flat[-flat.ctypes.data % 64 // 8 :][: count * LANES].reshape(-1, LANES)
