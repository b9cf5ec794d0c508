"""CSV and its kin. The csv module reads any block of rows; polars reads the regular blocks of a large file faster."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice

import numpy as np

from bayesc.data.cells import MISSING, is_number
from bayesc.data.column import Column, Origin
from bayesc.data.grid import TOP_ROWS, Row, find_header, read_rows, top_marks
from bayesc.data.stream import Stream
from bayesc.data.table import Chosen, Table
from bayesc.data.wants import Want
from bayesc.errors import DataError

_SEPARATORS = ",;\t|"


class DelimitedTable(Table):
    def __init__(self, stream: Stream, wants: Sequence[Want]) -> None:
        self.name, self._stream = stream.name, stream
        self._text = stream.head.decode()
        tops = {separator: _top(self._text, separator) for separator in _SEPARATORS}
        headers = {separator: find_header(rows, wants) for separator, rows in tops.items()}
        self._separator = max(headers, key=lambda separator: headers[separator].merit)
        self._header = headers[self._separator]
        self._top = tops[self._separator][self._header.number :]
        self.headers = self._header.cells
        self._marks = _marks(self._top, self._separator)
        self._rows_read = 0

    def _batches(self, chosen: Chosen) -> Iterator[list[Column]]:
        above, self.done = self._header.number, self._stream.done
        rows = islice(self._rows(self._text, lenient=above), above, None)
        yield read_rows(self.name, self.headers, rows, chosen, self._marks)
        if self.done == 1:
            return
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1) as reader:  # it fetches one block while polars parses the last
            ahead = reader.submit(self._next_block)
            while (found := ahead.result())[0]:
                (block, count, self.done), ahead = found, reader.submit(self._next_block)
                yield (count and self._read_regular(block, count, chosen)) or read_rows(
                    self.name, self.headers, self._rows(block.decode()), chosen, self._marks
                )

    def _next_block(self) -> tuple[bytes, int, float | None]:
        block = self._stream.block()
        return block, _regular_rows(block, self._separator.encode(), len(self.headers)), self._stream.done

    def _rows(self, text: str, lenient: int = 0) -> Iterator[tuple[int, Row]]:
        """The numbered rows of the next block. Quotes must be well formed, but for the first `lenient` rows."""
        lines = io.StringIO(text, newline="")
        titles = islice(_reader(lines, self._separator, strict=False), lenient)
        try:
            for row in chain(titles, _reader(lines, self._separator, strict=True)):
                self._rows_read += 1
                yield self._rows_read, row
        except csv.Error as error:
            fix = 'close every quote at the end of its field, and write a quote inside one as ""'
            raise DataError(f"{self.name}, row {self._rows_read + 1}: {error}", fix=fix) from None

    def _read_regular(self, block: bytes, count: int, chosen: Chosen) -> list[Column] | None:
        """The block's columns, or None if it holds anything that the rules for rows and cells have to judge."""
        import polars as pl

        from bayesc.data.series import read_frame

        both_marks = "," in self._marks and b"." in block  # polars would read 1.400 as 1.4
        labelled = {at for want, at in chosen.items() if want.labels or both_marks or not self._looks_numeric(at)}
        numeric = {str(at) for at in chosen.values() if at not in labelled}
        rows = pl.scan_csv(
            block,
            has_header=False,
            separator=self._separator,
            schema={str(at): pl.Float64 if str(at) in numeric else pl.String for at in range(len(self.headers))},
            null_values=dict.fromkeys(numeric, "NA"),
            decimal_comma="," in self._marks,
        ).select(map(str, set(chosen.values())))
        origin = Origin(self.name, self._rows_read + 1, tabular=True, marks=self._marks)
        try:
            columns = read_frame(self, rows, chosen, origin)
        except pl.exceptions.PolarsError:
            return None
        if all(map(_has_gaps, columns)) and re.search(rb'(?m)^[,;\t|"\r ]*\n', block):
            return None  # a blank row
        self._rows_read += count
        return columns

    def _looks_numeric(self, at: int) -> bool:
        return all(is_number(row[at]) or row[at] in MISSING for row in self._top if at < len(row))


def _reader(lines: io.StringIO, separator: str, *, strict: bool) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _top(text: str, separator: str) -> list[Row]:
    rows: list[Row] = []
    with suppress(csv.Error):  # under the right separator, reading the rows reports it
        rows.extend(islice(_reader(io.StringIO(text, newline=""), separator, strict=False), TOP_ROWS))
    return rows


def _marks(rows: Sequence[Row], separator: str) -> str:
    shown = top_marks(rows)
    if separator == ",":
        return shown.replace(",", "")
    # Semicolons come from where 1.500 is fifteen hundred, unless the file shows otherwise.
    return shown or (".," if separator == ";" else "")


def _has_gaps(column: Column) -> bool:
    return bool(np.isnan(column.values).any()) if column.texts is None else "" in column.texts


def _regular_rows(block: bytes, separator: bytes, width: int) -> int:
    """How many lines it has, if every one is a whole row of `width` fields; otherwise 0."""
    skeleton = block.translate(None, bytes(set(range(256)) - set(separator + b'"\r\n')))
    if b'"' in skeleton:
        if separator + b' "' in block:
            return 0
        skeleton = re.sub(rb'"[^"\r\n]*"', b"", skeleton.replace(b'""', b""))
    line = separator * (width - 1) + (b"\r\n" if skeleton.endswith(b"\r\n") else b"\n")
    count = len(skeleton) // len(line)
    return count if skeleton == line * count and block.endswith(b"\n") else 0
