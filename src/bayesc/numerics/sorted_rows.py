"""Puts the entries of a sparse matrix in the order of elimination, in linear time and with little memory."""

from typing import NamedTuple

import numpy as np

from bayesc.numerics import sparse_loops as loops
from bayesc.numerics.arrays import Array
from bayesc.numerics.rotations import Scaled


class SortedRows(NamedTuple):
    """The rows go by their first columns, and a row's entries by rising column."""

    order: Array  # the original position of each row
    firsts: Array  # where each row's entries start
    columns: Array
    entries: Scaled
    born: Array  # for each column, the first column of the first row that holds it


def sorted_rows(count: int, rows: Array, columns: Array, ranks: Array, entries: Scaled) -> SortedRows:
    """`ranks` gives the new position of each column."""
    rows, columns, ranks = (np.ascontiguousarray(x, np.int32) for x in (rows, columns, ranks))
    leading, lengths = np.full(count, len(ranks) - 1, np.int32), np.zeros(count, np.int32)
    born = np.arange(len(ranks), dtype=np.int32)
    loops.run(_measure, rows, columns, ranks, leading, lengths, born)
    order = np.argsort(leading * np.int64(lengths.max() + 1) + lengths, kind="stable")  # a short row fills the least
    firsts, starts = np.zeros(count + 1, np.int64), np.empty(count, np.int64)
    np.cumsum(lengths[order], out=firsts[1:])
    starts[order] = firsts[:-1]
    placed = np.empty_like(columns), np.empty_like(entries.fixed), np.empty_like(entries.slots)
    ends = np.zeros(len(ranks) + 1, np.int64)
    loops.run(_place, rows, (columns, *entries), ranks, starts, ends, np.empty_like(rows), placed)
    return SortedRows(order, firsts, placed[0], Scaled(*placed[1:]), born)


def _measure(rows: Array, columns: Array, ranks: Array, leading: Array, lengths: Array, born: Array) -> None:
    for k in range(len(rows)):
        leading[rows[k]] = min(leading[rows[k]], ranks[columns[k]])
        lengths[rows[k]] += 1
    for k in range(len(rows)):
        born[ranks[columns[k]]] = min(born[ranks[columns[k]]], leading[rows[k]])


def _place(
    rows: Array,
    given: tuple[Array, ...],
    ranks: Array,
    starts: Array,
    ends: Array,
    by_column: Array,
    placed: tuple[Array, ...],
) -> None:
    """Two counting sorts: by column, and then by row."""
    columns, fixed, slots = given
    new_columns, new_fixed, new_slots = placed
    for k in range(len(rows)):
        ends[ranks[columns[k]] + 1] += 1
    for j in range(len(ranks)):
        ends[j + 1] += ends[j]
    for k in range(len(rows)):
        by_column[ends[ranks[columns[k]]]] = k
        ends[ranks[columns[k]]] += 1
    for k in by_column:
        place = starts[rows[k]]
        new_columns[place], new_fixed[place], new_slots[place] = ranks[columns[k]], fixed[k], slots[k]
        starts[rows[k]] += 1
