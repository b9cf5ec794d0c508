"""Rows of text cells, as a CSV file or a sheet holds them: where the header is, and which rows are data."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from bayesc.data.cells import flag_of, is_missing, is_number
from bayesc.data.column import Column, Origin
from bayesc.data.labels import factorize
from bayesc.data.table import Chosen
from bayesc.data.wants import Want, loosely, names_wanted
from bayesc.errors import DataError

Row = Sequence[str]

TOP_ROWS = 200  # the header is sought among these
_WITNESSES = 20  # the rows under a header that vouch for its width
_MANY_ROWS = 500  # no row of data holds as much as this many others
_TOTAL = re.compile(r"(?i)\W*((grand )?total\w{0,2}|sum|summe|somme|gesamt|totaal|overall|итого|合計|合计)\W*")
_NOTE = re.compile(r"(?i)\s*([#*]|(source|note)s?\b.*:)")


class Header(NamedTuple):
    merit: tuple[int, ...]  # greater for a likelier header
    number: int
    cells: Row


def find_header(rows: Sequence[Row], wants: Sequence[Want]) -> Header:
    """The row with most of the wanted names; among those, the first that is shaped like a header and not a title."""
    wanted = set(map(loosely, names_wanted(wants)))
    filled = [(number, row) for number, row in enumerate(rows[:TOP_ROWS], 1) if not _is_blank(row)]
    names = [len(wanted.intersection(map(loosely, row))) for _, row in filled]
    names = [0 if count and _is_data(filled, i, wanted) else count for i, count in enumerate(names)]
    most = max(names, default=0)
    candidates = [Header((-1,), 0, ())]
    for i in [i for i, count in enumerate(names) if count == most][:_WITNESSES]:
        number, row = filled[i]
        below = [other for _, other in filled[i + 1 : i + 1 + _WITNESSES]]
        fits = 2 * sum(len(other) >= _width(row) and _width(other) <= len(row) for other in below) > len(below)
        several = sum(bool(cell.strip()) for cell in row) > 1
        candidates.append(Header((most, several, fits, not any(map(is_number, row)), -number), number, row))
    return max(candidates, key=lambda header: header.merit)


def _is_data(filled: Sequence[tuple[int, Row]], i: int, wanted: Collection[str]) -> bool:
    """Whether a row that holds a wanted name is just one more row of a table that began above it."""
    number, row = filled[i]
    if not i or filled[i - 1][0] != number - 1 or len(filled[i - 1][1]) != len(row):
        return False
    if _width(filled[i - 1][1]) < _width(row):  # a title
        return False
    others = [other for _, other in filled[i + 1 : i + 1 + _WITNESSES] or filled[1:i] if len(other) == len(row)]
    columns = list(zip(*others, strict=True)) or [()] * len(row)
    for cell, column in zip(row, columns, strict=True):
        if not (is_number(cell) or is_missing(cell.strip())) and any(map(is_number, column)):
            return False
    recurs = any(loosely(cell) in wanted and cell in column for cell, column in zip(row, columns, strict=True))
    flags = all(
        flag_of(cell) is not None and len({cell, *column}) <= 2 for cell, column in zip(row, columns, strict=True)
    )
    return any(map(is_number, row)) or (recurs and row not in others) or flags


def names_a_total(row: Row) -> bool:
    return any(map(_TOTAL.fullmatch, row))


class Grid:
    """What the header and the `top` rows under it say about all the rows of a table."""

    def __init__(self, name: str, header: Row, top: Sequence[Row], marks: str, *, row_names: bool = False) -> None:
        self.name, self.header, self.marks = name, list(header), marks
        self._row_names = row_names  # the header had no field for the first column
        self.top = [row for row in top if not _is_blank(row)]
        self.named = _width(header)  # the columns up to the last that has a name
        lengths = Counter(len(row) for row in self.top if len(row) >= self.named)
        self.length = max(lengths, key=lengths.__getitem__, default=len(header))  # of most rows
        self._may_end_empty = any(len(row) == self.length and _width(row) < self.named for row in self.top)

    def read(self, rows: Iterable[tuple[int, Row]], chosen: Chosen) -> list[Column]:
        """The chosen columns of numbered rows. Blank rows are passed over; a row of another width is refused."""
        numbers, kept = self._data_rows(rows)
        if self._row_names:
            self._check_row_names(numbers, kept)
        origin = Origin(self.name, np.array(numbers), tabular=True, marks=self.marks)
        columns = [
            Column.of_texts(self.header[at].strip(), origin, *factorize([row[at] for row in kept]))
            for at in chosen.values()
        ]
        for position in (len(kept) - 1, 0) if len(kept) > 2 else ():
            for column in columns if names_a_total(kept[position]) else ():
                if _holds_the_sum(column, position):
                    cause = f"{column.place(position)}: this is the total of the other rows, which would count twice"
                    raise DataError(cause, fix="remove the row")
        return columns

    def _data_rows(self, rows: Iterable[tuple[int, Row]]) -> tuple[list[int], list[Row]]:
        numbers, kept = list[int](), list[Row]()
        for number, row in rows:
            if not _is_blank(row):
                numbers.append(number)
                kept.append(tuple(row))  # the garbage collector would visit a list again and again
        end = len(kept)
        while end and self.named > 1 and _width(kept[end - 1]) == 1 and _NOTE.match(kept[end - 1][0]):
            end -= 1
        if end < len(kept) and (not end or numbers[end] > numbers[end - 1] + 1):  # notes, under a blank row
            del numbers[end:], kept[end:]
        header = tuple(self.header)
        for number, row in zip(numbers, kept, strict=True):
            if len(row) != len(header):
                self._check_length(number, row)
            elif row == header and self.named > 1:
                raise DataError(f"{self.name}, row {number}: it repeats the header", fix="remove the row")
        return numbers, kept

    def _check_row_names(self, numbers: Sequence[int], rows: Sequence[Row]) -> None:
        seen: dict[str, int] = {}
        for number, row in zip(numbers, rows, strict=True):
            if seen.setdefault(row[0], number) != number:
                cause = f"it has a field more than the header, and its first is no row name: row {seen[row[0]]} has it"
                raise DataError(f"{self.name}, row {number}: {cause}", fix="give every column a name in the header")

    def _check_length(self, number: int, row: Row) -> None:
        """Empty fields at the end are no fault, unless a stray separator may have pushed one there."""
        if len(row) < self.named:
            fix = "remove the row if it is a note, or give it a field for each column"
        elif len(row) > len(self.header) and (
            _width(row) > self.named or (self._may_end_empty and len(row) > self.length)
        ):
            fix = "put quotes round a value that holds the separator, such as a number with a decimal comma"
        else:
            return
        fields = f"{len(row)} field{'s' * (len(row) > 1)}"
        raise DataError(f"{self.name}, row {number}: it has {fields}, but the header has {len(self.header)}", fix=fix)


def _holds_the_sum(column: Column, position: int) -> bool:
    """In a part of a large file, the sum takes in rows that are not here."""
    if not column.numeric:
        return False
    total, others = column.numbers()[position], np.delete(column.numbers(), position)
    with np.errstate(all="ignore"):
        summed = np.nansum(others)
        exceeds = len(others) > _MANY_ROWS and total >= summed == np.nansum(np.abs(others)) > 0
        return bool(exceeds or (total and np.isclose(summed, total, rtol=1e-3, atol=0)))


def _is_blank(row: Row) -> bool:
    return not "".join(row).strip()


def _width(row: Row) -> int:
    """Its length without the empty cells at its end."""
    width = len(row)
    while width and not row[width - 1].strip():
        width -= 1
    return width
