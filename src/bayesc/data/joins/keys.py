"""Pairs each row of one table with the row of another that has the same key. Keys compare as labels do."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bayesc.data.column import MOST_COPIED, Column
from bayesc.data.labels import Array, tally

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
    (left, own_levels), (right, levels) = own.labels(), other.labels()
    position = {level: i for i, level in enumerate(levels)}
    return np.array([*(position.get(level, -1) for level in own_levels), -1]).take(left), right, len(levels)


def pair_as_given(own: Sequence[Any], other: Sequence[Any]) -> Pairing | None:
    """Long columns, if every row has one partner that is written just as it is. That spares making labels of them;
    anything else is left to `pair`."""
    shapes: list[tuple[int, ...]] = [getattr(values, "shape", ()) for values in (*own, *other)]
    if any(len(shape) != 1 for shape in shapes) or max(shapes)[0] <= MOST_COPIED:
        return None
    import polars as pl

    left, right = {}, {}
    for at, (one, partner) in enumerate(zip(map(_series, own), map(_series, other), strict=True)):
        if one is None or partner is None or partner.has_nulls():
            return None
        if one.dtype.is_integer() and partner.dtype.is_integer():
            if len(own) == 1 and partner.max() - partner.min() <= _DENSE * (len(one) + len(partner)):
                return None  # an array is quicker than a hash table
        elif ((partner := partner.cast(pl.String)) == "").any():
            return None
        left[str(at)], right[str(at)] = one.cast(partner.dtype, strict=False), partner
    frame, keyed = pl.DataFrame(left), pl.DataFrame(right)
    rows = frame.join(keyed.with_row_index("row"), on=list(left), how="left", maintain_order="left")["row"]
    if len(rows) != len(frame) or rows.has_nulls() or keyed.n_unique() != len(keyed):
        return None
    return Pairing(rows.to_numpy())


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
