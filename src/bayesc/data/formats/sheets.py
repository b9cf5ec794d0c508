"""Spreadsheets: the sheet that gives most of the names is read, by the same rules as a CSV file."""

import io
import re
from collections.abc import Iterator, Sequence
from typing import Literal
from zipfile import BadZipFile, ZipFile

import fastexcel
import polars as pl

from bayesc.data.cells import marks_in
from bayesc.data.column import Column
from bayesc.data.formats.text_table import TOP_ROWS, Grid, Row, find_header
from bayesc.data.labels import label_of
from bayesc.data.table import Chosen, SourceTable
from bayesc.data.wants import Want, listed, loosely, names_wanted
from bayesc.errors import DataError

_ERROR_VALUE = rb"""(?s)(\st=["']e["'][^>/]*>(?:(?!</(?:\w+:)?c>).)*?<(?:\w+:)?v>)[^<]*"""


class SheetTable(SourceTable):
    def __init__(self, name: str, content: bytes, wants: Sequence[Want], named: str | None) -> None:
        best, perfect = (-1, True), (len(set(map(loosely, names_wanted(wants)))), True)
        try:
            self._content, self._book = content, fastexcel.read_excel(content)
            for sheet in _candidates(name, self._book.sheet_names, named):
                cells = self._load(sheet, "string")
                texts = cells.to_polars()
                header = find_header(_rows(texts.head(TOP_ROWS)), wants)
                merit = (header.merit[0], cells.visible == "visible")
                if merit > best:
                    best, self.sheet, self._texts = merit, sheet, texts
                    _, self._above, self.headers = header
                if merit == perfect:
                    break
        except (fastexcel.FastExcelError, BadZipFile, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise DataError(f"{name} cannot be read as a workbook: {cause}", fix="save it as xlsx or CSV") from None
        if best[0] < 0:
            raise DataError(f"{name} is empty", fix="give a header and at least one row of data")
        self.name = name if len(self._book.sheet_names) == 1 else f"{name} (sheet {self.sheet})"

    def _batches(self, chosen: Chosen) -> Iterator[list[Column]]:
        # Read as text, a number is rounded to nine decimals; read as a number, the text 007 loses its zeros.
        texts, numbers = self._texts[self._above :], self._load(self.sheet or 0, "float").to_polars()[self._above :]
        exact = [
            pl.Series(texts.columns[at], list(map(_cell, texts[:, at], numbers[:, at])), pl.String)
            for at in set(chosen.values())
        ]
        rows = _rows(texts.with_columns(exact))
        shown = marks_in(rows[:TOP_ROWS])
        marks = ".," if "," in shown else shown  # a cell that is a number has a point, whatever the texts have
        yield Grid(self.name, self.headers, rows[:TOP_ROWS], marks).read(enumerate(rows, self._above + 1), chosen)

    def _load(self, sheet: str | int, kind: Literal["string", "float"]) -> fastexcel.ExcelSheet:
        try:
            return self._book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind)
        except fastexcel.FastExcelError as error:
            if "cell error value" not in str(error):
                raise
        self._book = fastexcel.read_excel(_with_plain_errors(self._content))
        return self._book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind)


def _with_plain_errors(content: bytes) -> bytes:
    """The workbook with every error as #N/A, since its reader stops at the newer ones, such as #SPILL!."""
    rewritten = io.BytesIO()
    with ZipFile(io.BytesIO(content)) as source, ZipFile(rewritten, "w") as target:
        for part in source.namelist():
            target.writestr(part, re.sub(_ERROR_VALUE, rb"\1#N/A", source.read(part)))
    return rewritten.getvalue()


def _candidates(name: str, sheets: Sequence[str], named: str | None) -> Sequence[str]:
    if named is None:
        return sheets
    if found := [sheet for sheet in sheets if sheet == named] or [s for s in sheets if loosely(s) == loosely(named)]:
        return found
    raise DataError(f"{name} has no sheet {named}: its sheets are {listed(sheets)}", fix="give one of those to --sheet")


def _rows(texts: pl.DataFrame) -> Sequence[Row]:
    return texts.select(pl.all().fill_null("").str.strip_suffix(" 00:00:00")).rows()


def _cell(text: str | None, number: float | None) -> str | None:
    return text if text is None or number is None or text.isalpha() or float(text) == number else label_of(number)
