"""Batches of rows, one under another."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate

import numpy as np

from bayesc.data.column import Column, Origin
from bayesc.data.labels import factorize, labels_of_numbers
from bayesc.data.reading import Reading
from bayesc.errors import DataError
from bayesc.numerics.arrays import Array


class _Stacked(Origin):
    """Each row keeps the place that it had in its batch."""

    def __init__(self, pieces: Sequence[Column]) -> None:
        last = pieces[-1].origin
        super().__init__(last.name, tabular=True, marks=last.marks)
        self.headers, self.sheet = last.headers, last.sheet
        self._origins = [piece.origin for piece in pieces]
        self._starts = list(accumulate((len(piece.values) for piece in pieces), initial=0))

    def locate(self, position: int) -> tuple[str, int]:
        batch = min(bisect_right(self._starts, position), len(self._origins)) - 1
        return self._origins[batch].locate(position - self._starts[batch])


def stack(batches: Sequence[Sequence[Column]], labelled: Sequence[bool]) -> list[Column]:
    """One table, from batches that each hold the same columns. The text of those that are `labelled` is kept."""
    if len(batches) == 1:
        return list(batches[0])
    origin = _Stacked([batch[0] for batch in batches])
    return [_stack(pieces, origin, text) for pieces, text in zip(zip(*batches, strict=True), labelled, strict=True)]


def _stack(pieces: Sequence[Column], origin: Origin, labelled: bool) -> Column:
    first, header = pieces[0], pieces[-1].header
    given = reduce(Reading.over, (piece.given for piece in pieces))
    for piece in pieces:
        if piece.shape[1:] != first.shape[1:]:
            cause = f"{piece.place()}: each row has the shape {piece.shape[1:]}, and had {first.shape[1:]} before"
            raise DataError(cause, fix="give rows of the same shape")
    if not labelled or all(piece.texts is None and piece.values.dtype != bool for piece in pieces):
        numbers = np.concatenate([piece.numbers() for piece in pieces])
        mark = next(filter(None, (piece.mark for piece in pieces)), None)
        return Column(header, origin, numbers, given=given.over(Reading(mark=mark)))
    if len({piece.given.dates for piece in pieces} - {None}) > 1:  # each is read in its own order of day and month
        pieces = [_as_iso(piece) for piece in pieces]
    coded = [_coded(piece) for piece in pieces]
    merged, texts = factorize([text for _, texts in coded for text in texts])
    ends = accumulate(len(texts) for _, texts in coded)
    codes = [merged[end - len(own) : end][codes] for (codes, own), end in zip(coded, ends, strict=True)]
    return Column(header, origin, np.concatenate(codes), texts, given)


def _as_iso(column: Column) -> Column:
    return (
        Column(column.header, column.origin, column.values, column.meaning.texts) if column.kind == "date" else column
    )


def _coded(column: Column) -> tuple[Array, Sequence[str]]:
    if column.texts is not None:
        return column.values, column.texts
    codes, levels = labels_of_numbers(column.values)
    return codes, [*levels, ""] if (codes < 0).any() else levels
