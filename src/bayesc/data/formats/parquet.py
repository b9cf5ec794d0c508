"""Parquet files, a slice of rows at a time."""

from collections.abc import Iterator
from importlib.util import find_spec
from typing import BinaryIO

import polars as pl

from bayesc.data.column import Column, Origin
from bayesc.data.formats.polars_batches import read_frame
from bayesc.data.reading import UNSETTLED, Reading
from bayesc.data.series import arrow_order
from bayesc.data.table import Chosen, SourceTable
from bayesc.errors import DataError

_FIRST_VALUES, _BATCH_VALUES, _TALLIED_VALUES = 1 << 18, 1 << 22, 1 << 26
_GROWTH = 4
_FAILURES = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


class ParquetTable(SourceTable):
    def __init__(self, name: str, file: BinaryIO) -> None:
        self.name, self._file, self._frame = name, file, pl.scan_parquet(file)
        try:
            self.headers = self._frame.collect_schema().names()
        except _FAILURES as error:
            raise self._damaged(error) from None

    def _batches(self, chosen: Chosen) -> Iterator[list[Column]]:
        wanted = self._frame.select(pl.nth(at).alias(str(at)) for at in set(chosen.values()))
        try:
            orders = [self._order(at) if want.labels else UNSETTLED for want, at in chosen.items()]
            start, rows, values = 0, self._frame.select(pl.len()).collect().item(), _FIRST_VALUES
            while start < rows:
                size = max(1, values // len(chosen))
                origin, self.done = Origin(self.name, start + 1, tabular=True), min(1.0, (start + size) / rows)
                batch = read_frame(self, wanted.slice(start, size), chosen, origin, self.tallying)
                yield list(map(Column.under, batch, orders))
                # A tally needs memory for its distinct rows alone, and each one takes a while to start.
                shortened = _GROWTH * len(batch[0].values) * len(chosen) < min(values, _BATCH_VALUES)
                start, values = start + size, min(_GROWTH * values, _TALLIED_VALUES) if shortened else _BATCH_VALUES
        except _FAILURES as error:
            raise self._damaged(error) from None

    def _order(self, at: int) -> Reading:
        """That of an ordered categorical. Only Arrow, which wrote it, reads it back; without it there is no order."""
        header = self.headers[at]
        if self._frame.collect_schema()[header] != pl.Categorical or not find_spec("pyarrow"):
            return UNSETTLED
        from pyarrow.parquet import ParquetFile

        file = ParquetFile(self._file)
        if not (file.num_row_groups and getattr(file.schema_arrow.field(header).type, "ordered", False)):
            return UNSETTLED
        return arrow_order(file.read_row_group(0, [header]).column(0))

    def _damaged(self, error: BaseException) -> DataError:
        return DataError(f"{self.name} cannot be read as Parquet: {error}", fix="write the file again")
