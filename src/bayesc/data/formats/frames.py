"""Tables of pandas, polars, Arrow and the like."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from bayesc.data.column import Column, Origin
from bayesc.data.table import Chosen, MappingTable, SourceTable
from bayesc.errors import DataError


class LazyTable(SourceTable):
    """A table that computes only the columns that are asked for."""

    def __init__(self, name: str, frame: Any) -> None:
        self.name, self._frame = name, frame
        with self._computing():
            self.headers = frame.collect_schema().names()

    def _batches(self, chosen: Chosen) -> Iterator[list[Column]]:
        headers, origin = [self.headers[at] for at in chosen.values()], Origin(self.name, tabular=True)
        with self._computing():
            frame = self._frame.select(*dict.fromkeys(headers)).collect()
        yield [Column.of(str(header), frame[header].to_native(), origin) for header in headers]

    @contextmanager
    def _computing(self) -> Iterator[None]:
        from narwhals.exceptions import NarwhalsError

        try:
            yield
        except (NarwhalsError, OSError) as error:
            raise DataError(f"{self.name} cannot be computed: {error}", fix="mend its query") from error


class ClusterTable(SourceTable):
    def __init__(self, name: str, frame: Any) -> None:
        self.name, self.cluster, self.headers = name, frame, list(map(str, frame.columns))

    def _batches(self, chosen: Chosen) -> Iterator[list[Column]]:
        headers = [self.cluster.columns[at] for at in chosen.values()]
        narrow, start = self.cluster[list(set(headers))], 1
        for partition in narrow.partitions:
            frame, origin = partition.compute(), Origin(self.name, start, tabular=True)
            start += len(frame)
            yield [Column.of(str(header), frame[header], origin) for header in headers]


def frame_table(name: str, native: Any) -> SourceTable:
    if (polars := sys.modules.get("polars")) and isinstance(native, polars.DataFrame):
        return MappingTable(name, [(series.name, series) for series in native.get_columns()], tabular=True)
    import narwhals as nw

    if nw.dependencies.is_pandas_dataframe(native):
        # Narwhals refuses a header that occurs twice, even one that is not wanted, and sees no index.
        return MappingTable(name, [*native.items(), *_index_columns(native.index, native.columns)], tabular=True)
    if nw.dependencies.is_into_series(native) and hasattr(native, "name"):
        one_row = nw.dependencies.is_pandas_series(native) and not isinstance(native.name, str)
        keyed = nw.dependencies.is_pandas_series(native) and not one_row
        keys = _index_columns(native.index, [native.name]) if keyed else []
        return MappingTable(name, list(native.items()) if one_row else [(native.name, native), *keys])
    native = native.read_all() if hasattr(native, "read_next_batch") else native
    if hasattr(native, "column_names") and hasattr(native, "columns"):  # of Arrow, whose headers may repeat too
        return MappingTable(name, list(zip(native.column_names, native.columns, strict=True)), tabular=True)
    if hasattr(native, "to_delayed") and hasattr(native, "columns"):
        return ClusterTable(name, native)
    frame = nw.from_native(native, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        return LazyTable(name, frame)
    if isinstance(frame, nw.DataFrame):
        return MappingTable(name, [(series.name, series.to_native()) for series in frame.iter_columns()], tabular=True)
    raise DataError(
        f"a value of type {type(native).__name__} cannot be read as data",
        fix="give a mapping of names to values, a pandas, polars or Arrow table, or a path",
    )


def _index_columns(index: Any, columns: Any) -> list[tuple[Any, Any]]:
    """The named levels of a pandas index. One of text that has no name is called `index`, so that it can be a key."""
    if index.names == [None] and index.inferred_type == "string" and "index" not in columns:
        return [("index", index)]
    return [
        (level, index.get_level_values(level)) for level in index.names if level is not None and level not in columns
    ]
