"""CSV and its kin. The csv module reads any block of rows; `regular` reads most blocks of a large file faster."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING

from bayesc.data.column import Column
from bayesc.data.grid import TOP_ROWS, Grid, Row, find_header, marks_in
from bayesc.data.stacking import stack
from bayesc.data.stream import Stream
from bayesc.data.table import Chosen, Table, ahead
from bayesc.data.wants import Want
from bayesc.errors import DataError

if TYPE_CHECKING:
    from bayesc.data.regular import RegularReader

_SEPARATORS = ",;\t|"
_LEAST_PIECE = 1 << 16  # bytes; an irregular block is cut up, so that the csv module reads little of it
_PIECES = 8

csv.field_size_limit(max(csv.field_size_limit(), 1 << 30))  # a column that is not wanted may hold whole documents


class DelimitedTable(Table):
    def __init__(self, stream: Stream, wants: Sequence[Want]) -> None:
        self.name, self._stream = stream.name, stream
        self._text = stream.head.decode()
        tops = {separator: _top(self._text, separator) for separator in _SEPARATORS}
        headers = {separator: find_header(rows, wants) for separator, rows in tops.items()}
        self._separator = max(headers, key=lambda separator: headers[separator].merit)
        _, self._above, self.headers = headers[self._separator]
        top = tops[self._separator][self._above :]
        self._grid = Grid(self.name, self.headers, top, _marks(top, self._separator))
        self._rows_read = 0

    def _batches(self, chosen: Chosen) -> Iterator[list[Column]]:
        self.done = self._stream.done
        yield self._grid.read(islice(self._rows(self._text, lenient=self._above), self._above, None), chosen)
        blocks = self._stream.blocks()
        if not (second := next(blocks, None)):
            return
        from bayesc.data.regular import RegularReader

        reader = RegularReader(self, self._grid, self._separator, chosen)
        counted = ((block, reader.count_rows(block), self._stream.done) for block in chain([second], blocks))
        for block, count, self.done in ahead(counted):
            yield self._read(block, count, reader, chosen, self.tallying)

    def _read(self, block: bytes, count: int, reader: "RegularReader", chosen: Chosen, tally: bool) -> list[Column]:
        if count and (columns := reader.read(block, count, self._rows_read + 1, tally)):
            self._rows_read += count
            return columns
        pieces = list(Stream(self.name, io.BytesIO(block)).blocks(max(_LEAST_PIECE, len(block) // _PIECES)))
        if len(pieces) == 1:
            return self._grid.read(self._rows(block.decode()), chosen)
        batches = [self._read(piece, reader.count_rows(piece), reader, chosen, False) for piece in pieces]
        return stack(batches, [want.labels for want in chosen])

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


def _reader(lines: io.StringIO, separator: str, *, strict: bool) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _top(text: str, separator: str) -> list[Row]:
    return list(islice(_reader(io.StringIO(text, newline=""), separator, strict=False), TOP_ROWS))


def _marks(rows: Sequence[Row], separator: str) -> str:
    shown = marks_in(rows)
    if separator == ",":
        return shown.replace(",", "")
    # Semicolons come from where 1.500 is fifteen hundred, unless the file shows otherwise.
    return shown or (".," if separator == ";" else "")
