"""A batch of rows that polars has scanned, as columns. Rows that repeat may be tallied."""

import polars as pl

from bayesc.data.cells import MISSING
from bayesc.data.column import Column, Origin
from bayesc.data.raw_keys import RawKeys
from bayesc.data.series import from_polars
from bayesc.data.table import Chosen, SourceTable

_COUNT = "count"
_LEAST_SAVING = 4  # tallying goes on while it shortens a batch this many times


class _Tally(Origin):
    """The distinct rows of a batch. Where one first stands is looked up only if a message needs it."""

    def __init__(self, origin: Origin, rows: pl.LazyFrame, distinct: pl.DataFrame) -> None:
        super().__init__(origin.name, origin.rows, tabular=True, marks=origin.marks)
        self._all, self._distinct = rows, distinct.drop(_COUNT)
        self.counts = distinct[_COUNT].cast(pl.Int64).to_numpy()  # polars counts in 32 or 64 bits, by its build

    def locate(self, position: int) -> tuple[str, int]:
        row = self._distinct.slice(position, 1)
        alike = self._all.with_row_index(_COUNT).join(row.lazy(), on=row.columns, nulls_equal=True)
        return super().locate(alike.select(_COUNT).min().collect().item())


def read_frame(table: SourceTable, rows: pl.LazyFrame, chosen: Chosen, origin: Origin, tally: bool) -> list[Column]:
    """The chosen columns of a batch, whose own are named by their positions in the table."""
    if tally:
        frame = rows.group_by(pl.all()).len(_COUNT).collect(engine="streaming")
        origin = _Tally(origin, rows, frame)
        if len(frame) * _LEAST_SAVING > frame[_COUNT].sum():
            table.tallying = False
    else:
        frame = rows.collect()
    columns: list[Column] = []
    for want, at in chosen.items():
        series = frame[str(at)]
        if series.dtype == pl.String and want.only_key:
            columns.append(RawKeys(table.headers[at].strip(), origin, series))
            continue
        if series.dtype == pl.String and not want.labels:
            series = _as_numbers(series, origin.marks)
        columns.append(Column.of_series(table.headers[at].strip(), origin, from_polars(series)))
    return columns


def _as_numbers(texts: pl.Series, marks: str) -> pl.Series:
    """Numbers, if each text is plainly one or is missing. Otherwise the texts, for the rules of `cells` to judge."""
    if "," in marks and texts.str.contains(".", literal=True).any():
        return texts
    plain = texts.str.strip_chars()
    numbers = (plain.str.replace(",", ".", literal=True) if marks == "," else plain).cast(pl.Float64, strict=False)
    others = plain.filter(numbers.is_null()).drop_nulls()
    return numbers if others.is_in([*MISSING, "#N/A"]).all() else texts
