"""The loops of sparse elimination, which `run` compiles.

A factor L D L' is held by columns. Column j has its pivot at `starts[j]`, and after it the entries of the unit
triangle L, whose rows are in `indices`, in rising order. Columns from `tail` on are full.

A loop that takes `load` and `store` serves one factor, with `getitem` and `setitem`, or a factor in each lane of a
vector, with those of `lanes`. Its positions are unsigned, so that compiled code need not check them for wrapping.
"""

from collections.abc import Callable
from operator import getitem, setitem
from typing import Any, TypeAlias

import numpy as np

from bayesc.numerics import jit
from bayesc.numerics.arrays import Array
from bayesc.numerics.loop_source import inlined
from bayesc.numerics.primitives import borrow, give_back

Access: TypeAlias = Callable[..., Any]
Shape: TypeAlias = tuple[Array, Array, int]  # starts, indices and tail

_ONE = np.uint64(1)


def run(loop: Callable[..., Any], *arguments: Any) -> Any:
    return jit.loop(loop, reorder=False)(*arguments)


def fill(graph: tuple[Array, Array], order: Array, ranks: Array, counts: Array, indices: Array, most: int) -> bool:
    """Finds each row of L by climbing the elimination tree from the row's entries in the matrix.

    With no `indices` it adds up the columns' `counts`, and gives up past `most` entries. With them it writes each
    column from where `counts` points.
    """
    (starts, neighbours), size = graph, len(counts)
    parent, seen, total = borrow((size,), np.int64), borrow((size,), np.int64), 0
    for i in range(size):
        parent[i], seen[i] = -1, i
        if len(indices):
            indices[counts[i]] = i
        counts[i] += 1
        for p in range(starts[order[i]], starts[order[i] + 1]):
            j = ranks[neighbours[p]]
            while j < i and seen[j] != i:
                seen[j] = i
                if len(indices):
                    indices[counts[j]] = i
                counts[j] += 1
                total += 1
                if parent[j] < 0:
                    parent[j] = i
                j = parent[j]
        if total > most:
            break
    give_back(parent)
    give_back(seen)
    return total <= most


def locate(shape: Shape, rows: Array, columns: Array, places: Array) -> None:
    """Where the factor holds each entry of the symmetric matrix, or -1."""
    starts, indices, _ = shape
    for k in range(len(rows)):
        i, j = max(rows[k], columns[k]), min(rows[k], columns[k])
        low, high = starts[j], starts[j + 1] - 1
        while low < high:
            middle = (low + high) // 2
            if indices[middle] < i:
                low = middle + 1
            else:
                high = middle
        places[k] = low if indices[low] == i else -1


@inlined
def _subtract(load: Access, store: Access, values: Array, place: np.uint64, term: Any) -> None:
    store(values, place, load(values, place) - term)


def eliminate(load: Access, store: Access, shape: Shape, targets: Array, values: Array) -> None:
    """Turns the matrix into its factor up to `tail`, and leaves the rest as it was.

    The place of each product is searched for, unless it is listed in `targets`.
    """
    (starts, indices, tail), done = shape, np.uint64(0)
    for j in range(tail):
        first, end = np.uint64(starts[j]), np.uint64(starts[j + 1])
        inverse = 1.0 / load(values, first)
        for p in range(first + _ONE, end):
            ratio, place = load(values, p) * inverse, np.uint64(starts[indices[p]])
            count = end - p if indices[p] < tail else np.uint64(0)
            if len(targets):
                for q in range(count):
                    _subtract(load, store, values, np.uint64(targets[done + q]), ratio * load(values, p + q))
                done += count
            elif count and indices[place + count - _ONE] == indices[end - _ONE]:  # the two columns have the same rows
                for q in range(count):
                    _subtract(load, store, values, place + q, ratio * load(values, p + q))
            else:
                for q in range(p, p + count):
                    while indices[place] != indices[q]:
                        place += _ONE
                    _subtract(load, store, values, place, ratio * load(values, q))
            store(values, p, ratio)


def complement(shape: Shape, values: Array, square: Array, links: Array) -> None:
    """After `eliminate`, writes the Schur complement to the upper triangle of `square`.

    It takes a row at a time, which stays in the cache. `links`, all -1 at first, chains the columns that reach each
    row next, and says where.
    """
    (starts, indices, tail), following, places = shape, links[0], links[1]
    for j in range(tail):
        p = starts[j + 1]
        while indices[p - 1] >= tail:
            p -= 1
        if p < starts[j + 1]:
            places[j], following[j], following[indices[p]] = p, following[indices[p]], j
    for i in range(tail, len(following)):
        row, j = square[i - tail], following[i]
        own, column = row[i - tail :], values[starts[i] : starts[i + 1]]
        for k in range(len(own)):
            own[k] = column[k]
        while j >= 0:
            p, end, after = places[j], starts[j + 1], following[j]
            scale = values[p] * values[starts[j]]
            for q in range(np.uint64(p), np.uint64(end)):  # an unsigned index is not checked for wrapping
                row[np.uint64(indices[q] - tail)] -= scale * values[q]
            if p + 1 < end:
                places[j], following[j], following[indices[p + 1]] = p + 1, following[indices[p + 1]], j
            j = after


def pack(shape: Shape, values: Array, square: Array, scales: Array, outward: bool) -> None:
    """Copies the full columns to the upper triangle of `square`, or back from it, each times its scale."""
    starts, _, tail = shape
    for j in range(len(square)):
        column, row, scale = values[starts[tail + j] : starts[tail + j + 1]], square[j, j:], scales[j]
        source, copy = (column, row) if outward else (row, column)
        for k in range(len(row)):
            copy[k] = source[k] * scale


def solve_lower(load: Access, store: Access, shape: Shape, values: Array, x: Array) -> None:
    """In place, with the unit triangle's columns up to `tail`."""
    starts, indices, tail = shape
    for j in range(tail):
        own = load(x, j)
        for p in range(np.uint64(starts[j]) + _ONE, np.uint64(starts[j + 1])):
            row = np.uint64(indices[p])
            store(x, row, load(x, row) - load(values, p) * own)


def solve_upper(load: Access, store: Access, shape: Shape, values: Array, x: Array) -> None:
    starts, indices, tail = shape
    for j in range(tail - 1, -1, -1):
        own, p, first = load(x, j), np.uint64(starts[j + 1]) - _ONE, np.uint64(starts[j])
        while p > first:  # the nearest row last, as it was solved for last
            own, p = own - load(values, p) * load(x, np.uint64(indices[p])), p - _ONE
        store(x, j, own)


def invert(load: Access, store: Access, shape: Shape, values: Array, column: Array) -> None:
    """Turns a factor into the inverse on its pattern, by Takahashi's recursion. It holds the tail's inverse already.

    `column` is room for the longest column.
    """
    starts, indices, tail = shape
    for j in range(tail - 1, -1, -1):
        first, end = np.uint64(starts[j]), np.uint64(starts[j + 1])
        for p in range(first + _ONE, end):
            store(column, p - first, load(values, p))
            store(values, p, 0.0)
        variance = 1.0 / load(values, first)
        for p in range(first + _ONE, end):
            i, ratio = indices[p], load(column, p - first)
            place = start = np.uint64(starts[i])
            covariance = load(values, p) - ratio * load(values, place)
            for q in range(p + _ONE, end):
                place = place + _ONE if i < tail else start + np.uint64(indices[q] - i)
                while indices[place] != indices[q]:
                    place += _ONE
                covariance = covariance - load(values, place) * load(column, q - first)
                store(values, q, load(values, q) - load(values, place) * ratio)
            store(values, p, covariance)
            variance = variance - ratio * covariance
        store(values, first, variance)


def eliminate_one(shape: Shape, values: Array) -> None:
    eliminate(getitem, setitem, shape, shape[0][:0], values)


def solve_each(shape: Shape, stack: Array, sides: Array, transposed: bool) -> None:
    """For each factor of the stack, `sides` has a matrix of rows."""
    for f in range(len(stack)):
        for x in sides[f]:
            if transposed:
                solve_upper(getitem, setitem, shape, stack[f], x)
            else:
                solve_lower(getitem, setitem, shape, stack[f], x)


def invert_each(shape: Shape, stack: Array, column: Array) -> None:
    for values in stack:
        invert(getitem, setitem, shape, values, column)


def times_inverse(shape: Shape, inverses: Array, rows: tuple[Array, ...], products: Array) -> None:
    """Adds each sparse row times the inverse, at the row's own entries; nan if the pattern lacks a pair of them.

    `rows` holds where each starts, their columns, which rise, and their values for each inverse.
    """
    (starts, indices, _), (firsts, columns, stack) = shape, rows
    for f in range(len(inverses)):
        inverse, values, product = inverses[f], stack[f], products[f]
        for row in range(len(firsts) - 1):
            for p in range(firsts[row], firsts[row + 1]):
                low = starts[columns[p]]
                for q in range(p, firsts[row + 1]):
                    high = starts[columns[p] + 1] - 1
                    while low < high:
                        middle = (low + high) // 2
                        if indices[middle] < columns[q]:
                            low = middle + 1
                        else:
                            high = middle
                    entry = inverse[low] if indices[low] == columns[q] else np.nan
                    product[p] += entry * values[q]
                    if q > p:
                        product[q] += entry * values[p]
