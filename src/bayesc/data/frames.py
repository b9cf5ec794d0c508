"""Tables of pandas, polars, Arrow and the like, and Parquet files."""

from collections.abc import Iterator
from typing import Any, BinaryIO

from bayesc.data.column import Column, Origin
from bayesc.data.series import read_frame
from bayesc.data.table import Chosen, MappingTable, Table
from bayesc.errors import DataError

_FIRST_VALUES, _BATCH_VALUES, _TALLIED_VALUES = 1 << 18, 1 << 22, 1 << 26
_GROWTH = 4


class LazyTable(Table):
    """A table that computes only the columns that are asked for."""

    def __init__(self, name: str, frame: Any) -> None:
        self.name, self._frame, self.headers = name, frame, frame.collect_schema().names()

    def _batches(self, chosen: Chosen) -> Iterator[list[Column]]:
        headers = [self.headers[at] for at in chosen.values()]
        frame, origin = self._frame.select(*dict.fromkeys(headers)).collect(), Origin(self.name, tabular=True)
        yield [Column.of(str(header), frame[header].to_native(), origin) for header in headers]


class ClusterTable(Table):
    def __init__(self, name: str, frame: Any) -> None:
        self.name, self.cluster, self.headers = name, frame, list(map(str, frame.columns))

    def _batches(self, chosen: Chosen) -> Iterator[list[Column]]:
        headers = [self.cluster.columns[at] for at in chosen.values()]
        frame, origin = self.cluster[list(set(headers))].compute(), Origin(self.name, tabular=True)
        yield [Column.of(str(header), frame[header], origin) for header in headers]


class ParquetTable(Table):
    def __init__(self, name: str, file: BinaryIO) -> None:
        import polars as pl

        self.name, self._frame = name, pl.scan_parquet(file)
        try:
            self.headers = self._frame.collect_schema().names()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise self._damaged(error) from None

    def _batches(self, chosen: Chosen) -> Iterator[list[Column]]:
        import polars as pl

        wanted = self._frame.select(pl.nth(at).alias(str(at)) for at in set(chosen.values()))
        try:
            start, rows, values = 0, self._frame.select(pl.len()).collect().item(), _FIRST_VALUES
            while start < rows:
                size = max(1, values // len(chosen))
                origin, self.done = Origin(self.name, start + 1, tabular=True), min(1.0, (start + size) / rows)
                batch = read_frame(self, wanted.slice(start, size), chosen, origin, self.tallying)
                yield batch
                # A tally needs memory for its distinct rows alone, and each one takes a while to start.
                shortened = _GROWTH * len(batch[0].values) * len(chosen) < min(values, _BATCH_VALUES)
                start, values = start + size, min(_GROWTH * values, _TALLIED_VALUES) if shortened else _BATCH_VALUES
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise self._damaged(error) from None

    def _damaged(self, error: BaseException) -> DataError:
        return DataError(f"{self.name} cannot be read as Parquet: {error}", fix="write the file again")


def frame_table(name: str, native: Any) -> Table:
    import narwhals as nw

    if nw.dependencies.is_pandas_dataframe(native):
        # Narwhals refuses a header that occurs twice, even one that is not wanted, and sees no index.
        levels = [level for level in native.index.names if level is not None and level not in native.columns]
        indexes = [(level, native.index.get_level_values(level)) for level in levels]
        return MappingTable(name, [*native.items(), *indexes], tabular=True)
    if hasattr(native, "to_delayed") and hasattr(native, "columns"):
        return ClusterTable(name, native)
    frame = nw.from_native(native, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        return LazyTable(name, frame)
    if isinstance(frame, nw.DataFrame):
        return MappingTable(name, [(series.name, series.to_native()) for series in frame.iter_columns()], tabular=True)
    raise DataError(
        f"a {type(native).__name__} cannot be read as data",
        fix="give a mapping of names to values, a pandas, polars or Arrow table, or a path",
    )
