"""Answers as tables of the library that the data came in."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

DEFAULT_LIBRARY = "polars"
_LIBRARIES = {"pandas": "pandas", "dask": "pandas", "polars": "polars", "pyarrow": "pyarrow"}


def library_of(data: Any) -> str | None:
    """That of the first table, or of the first column of a mapping, that has one."""
    for source in data[:8] if isinstance(data, list | tuple) else [data]:  # a longer list holds rows, not tables
        for each in source.values() if isinstance(source, dict) else [source]:
            if library := _LIBRARIES.get(type(each).__module__.partition(".")[0]):
                return library
    return None


def frame(columns: Mapping[str, Any], library: str) -> Any:
    """A NaN becomes the library's own missing value."""
    if library == "pandas":
        import pandas

        return pandas.DataFrame(columns)
    if library == "pyarrow":
        import pyarrow

        return pyarrow.table({name: pyarrow.array(values, from_pandas=True) for name, values in columns.items()})
    import polars

    return polars.DataFrame(columns, nan_to_null=True)


def of_answer(answer: Mapping[str, Any], library: str) -> Any:
    """With the columns of `run --csv`."""
    from bayesc.report import spreadsheet

    header, rows = spreadsheet.cells(answer)
    listed, columns = list(rows), dict[str, Any]()
    for position, name in enumerate(header):
        cells = [row[position] for row in listed]
        by_group = "groups" in answer and position == 0
        if by_group or name in spreadsheet.TEXT_COLUMNS:
            columns[f"{name}_level" if by_group and name in header[1:] else name] = [cell or "" for cell in cells]
        else:
            columns[name] = np.array(cells, dtype=float)
    return frame(columns, library)
