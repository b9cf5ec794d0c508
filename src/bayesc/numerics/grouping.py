"""Numbers what is equal, values or whole rows, so that work is done once for each kind."""

from collections.abc import Iterator, Sequence

import numpy as np

from bayesc.numerics.arrays import Array

_DENSE_RANGE = 4096  # integers that span no more than this, or than their count, are tallied and not sorted
_MOST_SORTS = 4  # columns, past which one sort of a blend of them is quicker


def tally(values: Array) -> tuple[Array, Array]:
    """Each value's position among the distinct values, and those in ascending order."""
    if values.dtype.kind in "iu" and values.size:
        low, high = 0, int(values.view(values.dtype.str.replace("i", "u")).max())  # a negative reads as huge
        if high > np.iinfo(values.dtype).max:
            low, high = int(values.min()), int(values.max())
        elif values.flat[:_DENSE_RANGE].all():
            low = int(values.min())
        if high - low <= max(values.size, _DENSE_RANGE) and high < 2**53:
            offsets = np.subtract(values, low, dtype=np.intp) if low else values.astype(np.intp, copy=False)
            occurs = np.zeros(high - low + 1, bool)
            occurs[offsets.ravel()[: 64 * len(occurs)]] = True  # these usually show every level
            if not occurs.all():
                occurs[offsets] = True
            codes = offsets if occurs.all() else (np.cumsum(occurs) - 1)[offsets]
            return codes, np.flatnonzero(occurs) + low
    distinct, codes = np.unique(values, return_inverse=True)
    return codes.reshape(values.shape), distinct


def kinds_of_row(columns: Sequence[Array], count: int) -> tuple[Array, Array]:
    """The first row of each kind, and each row's kind. A column may be one value for all, and a NaN equals nothing.

    Kinds are in order, by the first column and then the next. Among many columns they are in no order,
    and rows that differ only far below their largest entries may leave one kind in several parts.
    """
    varying = [column for column in columns if (column[1:] != column[:1]).any()]
    if not varying:
        return np.zeros(min(count, 1), np.intp), np.zeros(count, np.intp)
    if len(varying) > _MOST_SORTS:
        finite = (np.nan_to_num(column, posinf=0, neginf=0) for column in varying)
        order = np.argsort(sum(np.sin(k) * column for k, column in enumerate(finite, 1)), kind="stable")
    else:
        order = np.lexsort(varying[::-1])
    is_first = np.arange(count) == 0
    for column in varying:
        ordered = column[order]
        is_first[1:] |= ordered[1:] != ordered[:-1]
    kinds = np.empty(count, np.intp)
    kinds[order] = is_first.cumsum() - 1
    return order[is_first], kinds


def runs_of(lengths: Array) -> tuple[Array, Array]:
    """For runs of these lengths, laid end to end: the run of each position, and its place within that run."""
    run = np.arange(len(lengths)).repeat(lengths)
    return run, np.arange(len(run)) - (lengths.cumsum() - lengths)[run]


def groups_by_size(codes: Array, order: Array | None = None) -> Iterator[tuple[Array, Array]]:
    """The groups of each size, and a row of positions for each, so that one matrix operation serves many groups.

    An `order` sorts the codes, and breaks their ties otherwise than by position.
    """
    sizes, order = np.bincount(codes), codes.argsort(kind="stable") if order is None else order
    starts = sizes.cumsum() - sizes
    for size in np.unique(sizes[sizes > 0]).tolist():
        groups = np.flatnonzero(sizes == size)
        yield groups, order[starts[groups, None] + np.arange(size)]


def turns_of(codes: Array) -> Array:
    """For each position, how many before it have the same code."""
    order, turns = codes.argsort(kind="stable"), np.empty(len(codes), np.intp)
    turns[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    return turns
