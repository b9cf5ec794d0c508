"""CSV and its kin. The csv module reads any block of rows; `fast_csv` reads most blocks of a large file faster."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING

import numpy as np

from bayesc.data.cells import is_missing, marks_in, may_group_thousands
from bayesc.data.column import Column
from bayesc.data.formats import dialects
from bayesc.data.formats.stream import Stream
from bayesc.data.formats.text_table import TOP_ROWS, Grid, Header, Row, find_header
from bayesc.data.stacking import stack
from bayesc.data.table import Chosen, SourceTable, ahead
from bayesc.data.wants import Want, loosely, names_wanted
from bayesc.errors import DataError

if TYPE_CHECKING:
    from bayesc.data.formats.fast_csv import RegularReader

_SEPARATORS = ",;\t|"
_LEAST_PIECE = 1 << 16  # bytes; an irregular block is cut up, so that the csv module reads little of it
_PIECES = 8

csv.field_size_limit(max(csv.field_size_limit(), 1 << 30))  # a column that is not wanted may hold whole documents


class DelimitedTable(SourceTable):
    def __init__(self, stream: Stream, wants: Sequence[Want]) -> None:
        self.name, self._stream = stream.name, stream
        self._text = stream.head.decode()
        tops = {separator: _top(self._text, separator) for separator in _SEPARATORS}
        headers = {separator: find_header(rows, wants) for separator, rows in tops.items()}
        self._separator = max(headers, key=lambda separator: headers[separator].merit)
        spaced = _spaced_header(stream.head, headers[self._separator], wants)
        self._spaced, self._bare_na_is_gap = spaced is not None, False
        if spaced:
            self._separator, self._text = "\t", dialects.with_tabs(stream.head).decode()
            headers["\t"], tops["\t"] = spaced, _top(self._text, "\t")
        _, self._above, self.headers = headers[self._separator]
        top = tops[self._separator][self._above :]
        row_names = self._notice_habits_of_r(top, wants)
        self.headers = [""] * row_names + list(self.headers)
        marks = _marks(top, self._separator, self._numbers_at_top(top, wants))
        self._grid = Grid(self.name, self.headers, top, marks, row_names=row_names)
        self._rows_read, self._marks_used = 0, dict[Want, str]()

    def _notice_habits_of_r(self, top: Sequence[Row], wants: Sequence[Want]) -> bool:
        """Makes a bare NA a gap, where labels are quoted. Returns whether each row starts with its name."""
        rows, header = [row for row in top if row], self.headers
        wants_labels, numbers = any(want.labels for want in wants), [want for want in wants if not want.labels]
        numbers_first = bool(header) and loosely(header[0]) in map(loosely, names_wanted(numbers))
        if not rows or not (len(rows[0]) > len(header) or (wants_labels and '"' in self._text)):
            return False
        marked = _top(dialects.with_quotes_marked(self._text), self._separator)
        header, rows = marked[self._above - 1], [row for row in marked[self._above :] if row]
        if wants_labels and dialects.quotes_its_labels(header, rows, self._separator):
            self._bare_na_is_gap = True
            self._text = dialects.with_bare_na_as_gap(self._text.encode(), self._separator).decode()
        return dialects.has_row_names(header, rows, self._separator, numbers_first)

    def _numbers_at_top(self, top: Sequence[Row], wants: Sequence[Want]) -> Iterator[list[str]]:
        names = {loosely(want.name) for want in wants}
        for at in [at for at, header in enumerate(self.headers) if loosely(header) in names]:
            yield [row[at].strip() for row in top if at < len(row)]

    def _batches(self, chosen: Chosen) -> Iterator[list[Column]]:
        self.done = self._stream.done
        first = self._grid.read(islice(self._rows(self._text, lenient=self._above), self._above, None), chosen)
        yield first
        blocks = map(dialects.with_tabs, self._stream.blocks()) if self._spaced else self._stream.blocks()
        if not (second := next(blocks, None)):
            return
        from bayesc.data.formats.fast_csv import RegularReader

        self._with_one_mark(first, chosen)
        reader = RegularReader(self, self._grid, self._separator, chosen)
        counted = ((block, reader.count_rows(block), self._stream.done) for block in chain([second], blocks))
        for block, count, self.done in ahead(counted):
            yield self._read_with_gaps(block, count, reader, chosen)

    def _read_with_gaps(self, block: bytes, count: int, reader: "RegularReader", chosen: Chosen) -> list[Column]:
        """To rewrite a block is slow, and is needed only where an NA that it holds is also found in quotes."""
        start, columns = self._rows_read, self._read(block, count, reader, chosen, self.tallying)
        labelled = [
            column for want, column in zip(chosen, columns, strict=True) if want.labels and self._bare_na_is_gap
        ]
        gaps = {text for column in labelled for text in column.texts or () if text and is_missing(text)}
        if any(f'"{text}"'.encode() in block for text in gaps):
            self._rows_read, block = start, dialects.with_bare_na_as_gap(block, self._separator)
            return self._read(block, count, reader, chosen, self.tallying)
        for column in labelled if gaps else ():
            column.texts = column.texts and ["" if text in gaps else text for text in column.texts]
        return columns

    def _read(self, block: bytes, count: int, reader: "RegularReader", chosen: Chosen, tally: bool) -> list[Column]:
        if count and (columns := reader.read(block, count, self._rows_read + 1, tally)):
            self._rows_read += count
            return self._with_one_mark(columns, chosen)
        pieces = list(Stream(self.name, io.BytesIO(block)).blocks(max(_LEAST_PIECE, len(block) // _PIECES)))
        if len(pieces) == 1:
            return self._with_one_mark(self._grid.read(self._rows(block.decode()), chosen), chosen)
        batches = [self._read(piece, reader.count_rows(piece), reader, chosen, False) for piece in pieces]
        return stack(batches, [want.labels for want in chosen])

    def _with_one_mark(self, columns: list[Column], chosen: Chosen) -> list[Column]:
        """Each block is read as numbers by itself, so a column must keep to the decimal mark that it first showed."""
        for want, column in zip(chosen, columns, strict=True):
            mark = None if want.labels else column.mark or _mark_of_doubles(column)
            if mark and self._marks_used.setdefault(want, mark) != mark:
                cause = f"from here on its decimal mark is {mark!r}, and before it was {self._marks_used[want]!r}"
                raise DataError(f"{column.place(0)}: {cause}", fix="write the column with one decimal mark")
        return columns

    def _rows(self, text: str, lenient: int = 0) -> Iterator[tuple[int, Row]]:
        """The numbered rows of the next block. Quotes must be well formed, but for the first `lenient` rows."""
        if '" ' in text:  # the csv module allows spaces before a quoted field, and none after it
            text = re.sub(rf'("[^"]*")(?: +(?![^{self._separator}\r\n]))?', r"\1", text)
        lines = io.StringIO(text, newline="")
        titles = islice(_reader(lines, self._separator, strict=False), lenient)
        try:
            for row in chain(titles, _reader(lines, self._separator, strict=True)):
                self._rows_read += 1
                yield self._rows_read, row
        except csv.Error as error:
            fix = 'close every quote at the end of its field, and write a quote inside one as ""'
            raise DataError(f"{self.name}, row {self._rows_read + 1}: {error}", fix=fix) from None


def _mark_of_doubles(column: Column) -> str | None:
    """The one by which polars read a block, if some value has a fraction."""
    if column.texts is not None or column.values.dtype.kind != "f":
        return None
    parts = (column.values[:1000], column.values)  # the first few nearly always tell
    fractional = any((part > np.floor(part)).any() for part in parts)
    return ("," if column.origin.marks == "," else ".") if fractional else None


def _reader(lines: io.StringIO, separator: str, *, strict: bool) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _top(text: str, separator: str) -> list[Row]:
    return list(islice(_reader(io.StringIO(text, newline=""), separator, strict=False), TOP_ROWS))


def _spaced_header(head: bytes, best: Header, wants: Sequence[Want]) -> Header | None:
    """Spaces separate the columns only where no other separator gives a table, or any of the names."""
    names, *shaped = best.merit[:3]
    if names or all(shaped):
        return None
    rows = _top(dialects.with_tabs(head).decode(), "\t")
    header = find_header(rows, wants)
    first = next(filter(None, rows[header.number :]), ())
    return header if header.merit[0] > 0 and len(first) >= len(header.cells) else None


def _marks(rows: Sequence[Row], separator: str, columns: Iterator[list[str]]) -> str:
    shown = marks_in(rows)
    if separator == ",":
        return shown.replace(",", "")
    # Semicolons come from where 1.500 is fifteen hundred, unless the file shows otherwise.
    return shown or (".," if separator == ";" or any(map(may_group_thousands, columns)) else "")
