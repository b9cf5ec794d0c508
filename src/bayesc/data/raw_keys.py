"""A long column of text keys, which polars can join far sooner than it could be made into labels."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from bayesc.data.column import Column, Origin
from bayesc.data.series import from_polars


class RawKeys(Column):
    """It becomes an ordinary column of text when its values are first asked for."""

    __slots__ = ("series",)

    def __init__(self, header: str, origin: Origin, series: pl.Series) -> None:
        super().__init__(header, origin, series[:0].to_numpy())
        del self.values, self.texts
        self.series = series

    def __getattr__(self, name: str) -> Any:
        if name not in ("values", "texts"):
            raise AttributeError(name)
        column = Column.of_series(self.header, self.origin, from_polars(self.series))
        self.values, self.texts = column.values, column.texts
        return getattr(self, name)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.series),)


def series_of(column: Column) -> pl.Series:
    if isinstance(column, RawKeys):
        return column.series
    return pl.Series(column.values) if column.texts is None else pl.Series(column.texts, dtype=pl.String)[column.values]


def stacked(pieces: Sequence[Column], origin: Origin) -> RawKeys:
    return RawKeys(pieces[0].header, origin, pl.concat([series_of(piece) for piece in pieces]))
