"""Pairs each row of one table with the row of another that has the same key. Keys compare as labels do."""

import re
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bayesc.data.column import MOST_COPIED, Column
from bayesc.data.labels import factorize
from bayesc.numerics.arrays import Array
from bayesc.numerics.grouping import tally

if TYPE_CHECKING:
    from bayesc.data.hashing import HashTable

_ZONE = r"T.*[+-]"
_DENSE = 8  # integer keys index an array if it is at most this many times as long as the tables


class Pairing(NamedTuple):
    rows: Array  # the partner of each row; -1 for none
    repeat: int | None = None  # a row of the other table whose key occurs there again

    @property
    def complete(self) -> bool:
        return self.repeat is None and bool(self.rows.min() >= 0)


def pair(own: Sequence[Column], other: Sequence[Column]) -> Pairing:
    """The hash join of two tables, on one column of each or on several. A missing key has no partner."""
    left, right, count = _codes(own[0], other[0])
    for one, partner in zip(own[1:], other[1:], strict=True):
        more_left, more_right, more = _codes(one, partner)
        first, second = np.concatenate([left, right]), np.concatenate([more_left, more_right])
        codes, distinct = tally(first.astype(np.int64) * more + second)
        codes = np.where((first < 0) | (second < 0), -1, codes)
        left, right, count = codes[: len(left)], codes[len(left) :], len(distinct)
    positions = np.arange(len(right), dtype=np.int32 if len(right) < 2**31 else np.intp)
    row_of = np.full(count + 1, -1, positions.dtype)
    row_of[right] = positions
    row_of[-1] = -1
    repeats = (row_of[right] != positions) & (right >= 0)
    return Pairing(row_of.take(left), int(np.argmax(repeats)) if repeats.any() else None)


def _codes(own: Column, other: Column) -> tuple[Array, Array, int]:
    """Codes from 0 up to a count, equal where the labels are. -1 equals nothing."""
    if all(column.texts is None and column.values.dtype.kind in "iu" for column in (own, other)):
        left, right = own.values, other.values
        low, high = min(int(left.min()), int(right.min())), max(int(left.max()), int(right.max()))
        limit = _DENSE * (len(left) + len(right))
        if low > -(2**62) and high < 2**62 and high - low <= limit:
            low = 0 if low >= 0 and high <= limit else low
            left, right = (x.astype(np.intp, copy=False) for x in (left, right))
            return (left - low, right - low, high - low + 1) if low else (left, right, high + 1)
    (left, own_levels), (right, levels) = _keys(own), _keys(other)
    position = {level: i for i, level in enumerate(levels)}
    return np.array([*(position.get(level, -1) for level in own_levels), -1]).take(left), right, len(levels)


def _keys(column: Column) -> tuple[Array, Sequence[Any]]:
    """Its labels; or, of times with a zone, the moments, which are the same in every zone."""
    codes, levels = column.labels()
    if column.kind != "date" or not levels or not re.search(_ZONE, levels[0]):
        return codes, levels
    moments: list[Any] = [datetime.fromisoformat(level) for level in levels]
    merged, moments = factorize(moments)
    return np.append(merged, -1).take(codes), moments


class GivenKeys:
    """The key columns of a table as they were given, ready to be looked up by one batch after another."""

    def __init__(self, columns: Sequence[Any]) -> None:
        self._given = columns

    def pair(self, own: Sequence[Any]) -> Pairing | None:
        """Long columns, if every row has one partner that is written just as it is. That spares making labels of them;
        anything else is left to the function `pair`."""
        shapes: list[tuple[int, ...]] = [getattr(values, "shape", ()) for values in (*own, *self._given)]
        if any(len(shape) != 1 for shape in shapes) or max(shapes)[0] <= MOST_COPIED or not self._columns:
            return None
        theirs, ours = self._columns, [_series(values) for values in own]
        if any(one is None for one in ours):
            return None
        integers = len(ours) == 1 and all(one.dtype.is_integer() for one in (*ours, *theirs))
        if integers and theirs[0].max() - theirs[0].min() <= _DENSE * (len(ours[0]) + len(theirs[0])):
            return None  # an array is quicker than a hash table
        ours = [_cast(one, partner.dtype) for one, partner in zip(ours, theirs, strict=True)]
        rows = None if any(one is None or one.has_nulls() for one in ours) else self._table.find(ours)
        return None if rows is None else Pairing(rows)

    @cached_property
    def _columns(self) -> list[Any]:
        """Integers of one width, or text. None of them, unless each row has a key."""
        import polars as pl

        found = [_series(values) for values in self._given]
        if any(one is None for one in found):
            return []
        found = [one.cast(pl.Int64 if one.dtype.is_integer() else pl.String, strict=False).rechunk() for one in found]
        return [] if any(one.has_nulls() or (one.dtype == pl.String and (one == "").any()) for one in found) else found

    @cached_property
    def _table(self) -> "HashTable":
        from bayesc.data.hashing import HashTable

        return HashTable(self._columns)


def _cast(keys: Any, dtype: Any) -> Any:
    """None for text that is not written as its integers are, such as 007."""
    import polars as pl

    if keys.dtype.is_integer() or not dtype.is_integer():
        return keys.cast(dtype, strict=False)
    texts = keys.cast(pl.String)
    numbers = texts.cast(dtype, strict=False)
    return numbers if numbers.cast(pl.String).equals(texts) else None


def _series(values: Any) -> Any:
    """A polars series of integers or of text, or else None."""
    import polars as pl

    from bayesc.data.raw_keys import series_of

    if isinstance(values, Column):
        values = series_of(values)
    elif not isinstance(values, pl.Series):
        if getattr(getattr(values, "dtype", None), "kind", None) not in ("i", "u", "O", "U"):
            return None
        try:
            values = pl.Series(values)
        except (ImportError, OverflowError, TypeError, ValueError):  # of mixed types
            return None
    return values if values.dtype.is_integer() or values.dtype in (pl.String, pl.Categorical, pl.Enum) else None
