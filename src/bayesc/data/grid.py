"""Rows of text cells, as a CSV file or a sheet holds them: where the header is, and which rows are data."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from bayesc.data.cells import is_number, marks_shown
from bayesc.data.column import Column, Origin
from bayesc.data.labels import factorize
from bayesc.data.table import Chosen
from bayesc.data.wants import Want, loosely
from bayesc.errors import DataError

Row = Sequence[str]

TOP_ROWS = 200  # the header is sought among these
_TOTALS = {"total", "totals", "grand total", "sum"}
_WITNESSES = 20  # the rows under a header that vouch for its width


class Header(NamedTuple):
    merit: tuple[int, ...]  # greater for a likelier header
    number: int
    cells: Row


def find_header(rows: Sequence[Row], wants: Sequence[Want]) -> Header:
    """The row with most of the wanted names; among those, the first that is shaped like a header and not a title."""
    wanted = {loosely(want.name) for want in wants if want.kind != "parent"}
    filled = [(number, row) for number, row in enumerate(rows[:TOP_ROWS], 1) if not _is_blank(row)]
    names = [len(wanted.intersection(map(loosely, row))) for _, row in filled]
    most = max(names, default=0)
    candidates = [Header((-1,), 0, ())]
    for i in [i for i, count in enumerate(names) if count == most][:_WITNESSES]:
        number, row = filled[i]
        least, below = _width(row), filled[i + 1 : i + 1 + _WITNESSES]
        fits = 2 * sum(_fits(other, least, len(row)) for _, other in below) > len(below)
        several = sum(bool(cell.strip()) for cell in row) > 1
        candidates.append(Header((most, several, fits, not any(map(is_number, row)), -number), number, row))
    return max(candidates, key=lambda header: header.merit)


def top_marks(rows: Sequence[Row]) -> str:
    return marks_shown({cell for row in rows[:TOP_ROWS] for cell in row})


def read_rows(name: str, header: Row, rows: Iterable[tuple[int, Row]], chosen: Chosen, marks: str) -> list[Column]:
    """The chosen columns of numbered rows. Blank rows are passed over; a row of another width is refused."""
    least, most = _width(header), len(header)
    numbers, kept = [], []
    for number, row in rows:
        if _is_blank(row):
            continue
        if len(row) != most and not _fits(row, least, most):
            raise DataError(
                f"{name}, row {number}: it has {len(row)} field{'s' * (len(row) > 1)}, but the header has {most}",
                fix="remove the row if it is a note, or give it a field for each column"
                if len(row) < least
                else "put quotes round a value that holds the separator, such as a number with a decimal comma",
            )
        numbers.append(number)
        kept.append(row)
    origin = Origin(name, np.array(numbers), tabular=True, marks=marks)
    columns = [
        Column.of_texts(header[at].strip(), origin, *factorize([row[at] for row in kept])) for at in chosen.values()
    ]
    if len(kept) > 2 and _TOTALS.intersection(loosely(cell).rstrip(":") for cell in kept[-1]):
        for column in filter(_ends_in_its_sum, columns):
            cause = f"{column.place(len(kept) - 1)}: this is the total of the rows above, which would count twice"
            raise DataError(cause, fix="remove the row")
    return columns


def _ends_in_its_sum(column: Column) -> bool:
    if not column.numeric:
        return False
    numbers = column.numbers()
    return bool(numbers[-1] and np.isclose(np.nansum(numbers[:-1]), numbers[-1], rtol=1e-3, atol=0))


def _is_blank(row: Row) -> bool:
    return not "".join(row).strip()


def _fits(row: Row, least: int, most: int) -> bool:
    return len(row) >= least and _width(row) <= most


def _width(row: Row) -> int:
    """Its length without the empty cells at its end."""
    width = len(row)
    while width and not row[width - 1].strip():
        width -= 1
    return width
