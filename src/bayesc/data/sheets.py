"""Spreadsheets: the sheet that gives most of the names is read, by the same rules as a CSV file."""

from collections.abc import Iterator, Sequence
from typing import Any

from bayesc.data.column import Column
from bayesc.data.grid import TOP_ROWS, Row, find_header, read_rows, top_marks
from bayesc.data.labels import label_of
from bayesc.data.table import Chosen, Table
from bayesc.data.wants import Want
from bayesc.errors import DataError


class SheetTable(Table):
    def __init__(self, name: str, content: bytes, wants: Sequence[Want]) -> None:
        import fastexcel

        try:
            book = fastexcel.read_excel(content)
            found = {sheet: find_header(_rows(book, sheet, TOP_ROWS), wants) for sheet in book.sheet_names}
            sheet = max(found, key=lambda sheet: found[sheet].merit[0])
            self._rows = _rows(book, sheet)
        except (fastexcel.FastExcelError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise DataError(f"{name} cannot be read as a workbook: {cause}", fix="save it as xlsx or CSV") from None
        self.name = name if len(found) == 1 else f"{name} (sheet {sheet})"
        self._above, self.headers = found[sheet].number, found[sheet].cells

    def _batches(self, chosen: Chosen) -> Iterator[list[Column]]:
        rows = self._rows[self._above :]
        numbered = enumerate(rows, self._above + 1)
        yield read_rows(self.name, self.headers, numbered, chosen, top_marks(rows))


def _rows(book: Any, sheet: str, most: int | None = None) -> list[Row]:
    # Read as text, a number is rounded to nine decimals; read as a number, the text 007 loses its zeros.
    texts, numbers = (
        book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=most, dtypes=dtype).to_polars().iter_rows()
        for dtype in ("string", "float")
    )
    return [list(map(_cell, *pair)) for pair in zip(texts, numbers, strict=True)]


def _cell(text: str | None, number: float | None) -> str:
    if text is None or number is None or text.isalpha() or float(text) == number:
        return (text or "").removesuffix(" 00:00:00")
    return label_of(number)
