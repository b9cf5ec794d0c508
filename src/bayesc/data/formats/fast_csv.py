"""Blocks of a large CSV file in which every row is plainly data, read by polars."""

import re
from codecs import BOM_UTF8
from contextlib import suppress

import numpy as np
import polars as pl

from bayesc.data.cells import is_number
from bayesc.data.column import Column, Origin
from bayesc.data.formats.polars_batches import read_frame
from bayesc.data.formats.stream import occurrences
from bayesc.data.formats.text_table import Grid, names_a_total
from bayesc.data.raw_keys import RawKeys
from bayesc.data.table import Chosen, SourceTable

Kind = type[pl.DataType]

_KINDS: tuple[Kind, ...] = (pl.Int32, pl.Float64, pl.String)  # each holds more than the last, and is slower
_QUOTE = ord('"')
_BLANK_ROW = rb'[,;\t|"\r ]*\n'


class RegularReader:
    def __init__(self, table: SourceTable, grid: Grid, separator: str, chosen: Chosen) -> None:
        self._table, self._grid, self._separator, self._chosen = table, grid, separator, chosen
        labelled = {at for want, at in chosen.items() if want.labels}
        self._kinds = {at: pl.String if at in labelled else self._kind_at_top(at) for at in chosen.values()}
        self._narrowest = 0  # among the kinds, once a block has needed more than the top rows did
        self._last = next((i for i, at in enumerate(chosen.values()) if at == grid.length - 1), None)

    def count_rows(self, block: bytes) -> int:
        """How many rows it has, if they may all have the usual length and need no rule to judge them; otherwise 0."""
        separator, length, named = self._separator.encode(), self._grid.length, self._grid.named
        last_row = block[block.rfind(b"\n", 0, -1) + 1 :].decode()
        if block.startswith(BOM_UTF8) or not last_row.endswith("\n") or names_a_total(last_row.split(self._separator)):
            return 0
        if self._last is not None and b'"' not in block:
            count = occurrences(block, b"\n")
            plain_ends = b"\r" not in block or occurrences(block, b"\r") == count * last_row.endswith("\r\n")
            return count if plain_ends and occurrences(block, separator) == count * (length - 1) else 0
        count, end = _even_rows(block, separator, length), b"\r\n" if last_row.endswith("\r\n") else b"\n"
        stray = length > len(self._grid.header) and block.count(separator * (length - named) + end) != count
        return 0 if stray else count

    def read(self, block: bytes, count: int, first_row: int, tally: bool) -> list[Column] | None:
        """The columns of a block whose rows were counted; None if one is short or blank, or repeats the header."""
        columns = self._parse(block, Origin(self._grid.name, first_row, tabular=True, marks=self._grid.marks), tally)
        if columns is None or all(column.header in (column.texts or ()) for column in columns):
            return None
        counts = columns[0].origin.counts
        if count != (len(columns[0].values) if counts is None else counts.sum()):
            return None  # polars takes a block that starts with x^ for compressed data
        # With the right count of separators, a long row needs a short one, and that leaves a gap in the last column.
        doubtful = self._last is not None and _has_gaps(columns[self._last])
        if doubtful and not _even_rows(block, self._separator.encode(), self._grid.length):
            return None
        if all(map(_has_gaps, columns)) and (re.match(_BLANK_ROW, block) or re.search(b"\n" + _BLANK_ROW, block)):
            return None
        return columns

    def _parse(self, block: bytes, origin: Origin, tally: bool) -> list[Column] | None:
        doubtful = origin.marks == ".," or (origin.marks == "," and b"." in block)  # polars would read 1.400 as 1.4
        for narrowest in range(self._narrowest, len(_KINDS)):
            kinds = {at: max(kind, _KINDS[narrowest], key=_KINDS.index) for at, kind in self._kinds.items()}
            kinds |= {at: pl.String for at, kind in kinds.items() if doubtful and kind is pl.Float64}
            with suppress(pl.exceptions.PolarsError, OSError):
                columns = read_frame(self._table, self._scan(block, kinds), self._chosen, origin, tally)
                self._narrowest = narrowest
                return columns
        return None

    def _scan(self, block: bytes, kinds: dict[int, Kind]) -> pl.LazyFrame:
        return pl.scan_csv(
            block,
            has_header=False,
            separator=self._separator,
            quote_char='"' if b'"' in block else None,
            schema={str(at): kinds.get(at, pl.String) for at in range(self._grid.length)},
            decimal_comma=self._grid.marks == ",",
        ).select(map(str, kinds))

    def _kind_at_top(self, at: int) -> Kind:
        cells = {row[at].strip() for row in self._grid.top if at < len(row)} - {""}
        if not all(map(is_number, cells)):
            return pl.String
        return pl.Int32 if all(cell.lstrip("-").isdigit() for cell in cells) else pl.Float64


def _has_gaps(column: Column) -> bool:
    if isinstance(column, RawKeys):
        return column.series.has_nulls() or bool((column.series.str.strip_chars() == "").any())
    return bool(np.isnan(column.values).any()) if column.texts is None else "" in column.texts


def _even_rows(block: bytes, separator: bytes, length: int) -> int:
    """How many rows it has, if each has `length` fields; otherwise 0."""
    skeleton = block.translate(None, bytes(set(range(256)) - set(separator + b'"\r\n')))
    if b'"' in skeleton:
        if not _is_well_quoted(block, separator):
            return 0
        skeleton = _outside_quotes(skeleton)
    line = separator * (length - 1) + (b"\r\n" if skeleton.endswith(b"\r\n") else b"\n")
    count = len(skeleton) // len(line)
    return count if skeleton == line * count else 0


def _is_well_quoted(block: bytes, separator: bytes) -> bool:
    """Whether every quote opens a field, closes one, or is one of a pair inside it."""
    text = np.frombuffer(block, np.uint8)
    quotes, borders = np.flatnonzero(text == _QUOTE), np.zeros(256, bool)
    borders[list(separator + b'"\r\n')] = True
    before, after = text.take(quotes[::2] - 1), text.take(quotes[1::2] + 1, mode="clip")
    return len(before) == len(after) and bool(borders.take(before).all() and borders.take(after).all())


def _outside_quotes(skeleton: bytes) -> bytes:
    marks = np.frombuffer(skeleton, np.uint8)
    quotes = marks == _QUOTE
    return marks[~(np.logical_xor.accumulate(quotes) | quotes)].tobytes()
