"""The loops of sparse elimination, which `run` compiles.

A factor L D L' is held by columns. Column j has its pivot at `starts[j]`, and after it the entries of the unit
triangle L, whose rows are in `indices`, in rising order. Columns from `tail` on are full.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesc.numerics import jit
from bayesc.numerics.arrays import Array
from bayesc.numerics.primitives import borrow, give_back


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


def locate(starts: Array, indices: Array, rows: Array, columns: Array, places: Array) -> None:
    """Where the factor holds each entry of the symmetric matrix, or -1."""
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


def eliminate(starts: Array, indices: Array, tail: int, values: Array) -> None:
    """Turns the matrix into its factor up to `tail`, and leaves the rest as it was."""
    for j in range(tail):
        end, inverse = starts[j + 1], 1 / values[starts[j]]
        for p in range(starts[j] + 1, end):
            i, ratio = indices[p], values[p] * inverse
            place = starts[i]
            for r in range(p, end if i < tail else p):
                while indices[place] != indices[r]:
                    place += 1
                values[place] -= ratio * values[r]
            values[p] = ratio


def complement(starts: Array, indices: Array, tail: int, values: Array, square: Array, links: Array) -> None:
    """After `eliminate`, writes the Schur complement to the upper triangle of `square`.

    It takes a row at a time, which stays in the cache. `links`, all -1 at first, chains the columns that reach each
    row next, and says where.
    """
    following, places = links[0], links[1]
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


def pack(starts: Array, tail: int, values: Array, square: Array, scales: Array, outward: bool) -> None:
    """Copies the full columns to the upper triangle of `square`, or back from it, each times its scale."""
    for j in range(len(square)):
        column, row, scale = values[starts[tail + j] : starts[tail + j + 1]], square[j, j:], scales[j]
        source, copy = (column, row) if outward else (row, column)
        for k in range(len(row)):
            copy[k] = source[k] * scale


def solve_lower(starts: Array, indices: Array, tail: int, stack: Array, sides: Array) -> None:
    """In place, with the columns up to `tail`. For each factor of the stack, `sides` has a matrix of columns."""
    for f in range(len(stack)):
        values, x = stack[f], sides[f]
        for j in range(tail):
            for k in range(x.shape[1]):
                own = x[j, k]
                if own != 0:
                    for p in range(starts[j] + 1, starts[j + 1]):
                        x[indices[p], k] -= values[p] * own


def solve_upper(starts: Array, indices: Array, tail: int, stack: Array, sides: Array) -> None:
    for f in range(len(stack)):
        values, x = stack[f], sides[f]
        for j in range(tail - 1, -1, -1):
            for k in range(x.shape[1]):
                own = x[j, k]
                for p in range(starts[j + 1] - 1, starts[j], -1):
                    own -= values[p] * x[indices[p], k]
                x[j, k] = own


def invert(starts: Array, indices: Array, tail: int, stack: Array, inverses: Array) -> None:
    """Takahashi's recursion for each inverse on the pattern. They hold the tail's already, and zeros before it."""
    for f in range(len(stack)):
        values, inverse = stack[f], inverses[f]
        for j in range(tail - 1, -1, -1):
            end = starts[j + 1]
            for p in range(starts[j] + 1, end):
                i = indices[p]
                place = starts[i]
                total = inverse[place] * values[p]
                for q in range(p + 1, end):
                    if i >= tail:
                        place = starts[i] + indices[q] - i
                    else:
                        while indices[place] != indices[q]:
                            place += 1
                    total += inverse[place] * values[q]
                    inverse[q] -= inverse[place] * values[p]
                inverse[p] -= total
            variance = 1 / values[starts[j]]
            for p in range(starts[j] + 1, end):
                variance -= values[p] * inverse[p]
            inverse[starts[j]] = variance


def times_inverse(starts: Array, indices: Array, inverses: Array, rows: tuple[Array, ...], products: Array) -> None:
    """Adds each sparse row times the inverse, at the row's own entries; nan if the pattern lacks a pair of them.

    `rows` holds where each starts, their columns, which rise, and their values for each inverse.
    """
    firsts, columns, stack = rows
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
