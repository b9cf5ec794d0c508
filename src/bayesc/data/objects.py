"""Lists of Python's values as arrays of numbers, or as the texts of cells."""

from collections.abc import Iterator, KeysView, ValuesView
from contextlib import suppress
from types import NoneType
from typing import Any

import numpy as np

from bayesc.data.labels import WHOLE_LIMIT, text_of
from bayesc.errors import DataError
from bayesc.numerics.arrays import Array

_IN_PYTHON = {"M": "datetime64[us]", "m": "str"}  # a list of nanoseconds would hold bare numbers
_NUMBER_TYPES = frozenset({int, float, bool})


def array_of(values: Any, where: str) -> Array:
    """An array of numbers if that loses nothing, else of objects."""
    if hasattr(values, "filled"):  # a masked array, whose list has None under the mask
        values = values.tolist()
    elif type(values) in _NUMBER_TYPES or isinstance(values, (np.ndarray, np.generic, range)):
        return np.asarray(values)
    elif isinstance(values, (Iterator, KeysView, ValuesView)):
        values = list(values)
    kinds = set(map(type, values)) if type(values) is list else set()
    if kinds == {str} or (bool in kinds and len(kinds) > 1 and kinds <= _NUMBER_TYPES):
        return np.array(values, object)
    try:
        array = np.asarray(values)
    except ValueError:
        raise DataError(f"{where}: its rows differ in length", fix="give every row the same number of values") from None
    if NoneType in kinds and kinds <= {int, float, NoneType}:
        with suppress(OverflowError):
            array = array.astype(float)
    rounded = int in kinds and array.dtype.kind == "f" and (np.abs(array) >= WHOLE_LIMIT).any()
    return array if array.dtype.kind in "biufM" and not rounded else np.array(values, object)


def cell_texts(array: Array, where: str) -> list[str]:
    cells = (array.astype(_IN_PYTHON[array.dtype.kind]) if array.dtype.kind in _IN_PYTHON else array).ravel().tolist()
    kinds = set(map(type, cells))
    for kind in kinds:
        if issubclass(kind, dict | set | list | tuple | np.ndarray | bytes | complex):
            raise DataError(f"{where}: it holds a {kind.__name__}", fix="give a number, a label, or a list of those")
    return cells if kinds <= {str} else list(map(text_of, cells))
