"""Finds long columns of keys among known ones. Polars would build its hash table anew for each batch of a file."""

from collections.abc import Sequence
from functools import reduce
from operator import or_

import numpy as np
import polars as pl

from bayesc.numerics.arrays import Array

_SPARE_BITS = 2  # at most a quarter of the slots are filled, so that most keys are found at the first probe
_LEAST_BITS = 16  # a table of this size stays in the cache, and in it a few keys seldom collide
_MOST_PROBES = 64  # keys that collide more often than this are left to the general route
_LEAST_CHUNK = 1 << 17  # of keys, whose temporaries then stay in the cache


class HashTable:
    """Open addressing with linear probing. A key is a row of some columns of integers or of text, with no gaps."""

    def __init__(self, columns: Sequence[pl.Series]) -> None:
        self._columns, hashes = columns, _hashes(columns)
        bits = max(len(hashes).bit_length() + _SPARE_BITS, _LEAST_BITS)
        self._shift = np.uint64(64 - bits)
        self._rows: Array = np.full((1 << bits) + _MOST_PROBES, -1, np.int32 if len(hashes) < 2**31 else np.intp)
        waiting, slots = np.arange(len(hashes)), (hashes >> self._shift).view(np.int64)
        for _ in range(_MOST_PROBES):
            free = self._rows[slots] < 0
            self._rows[slots[free]] = waiting[free]
            holders = self._rows[slots]
            lost = holders != waiting
            waiting, slots = waiting[lost], slots[lost] + 1
            if not len(waiting) or (hashes[holders[lost]] == hashes[waiting]).any():
                break
        self._holds_each_once = not len(waiting)

    def find(self, columns: Sequence[pl.Series]) -> Array | None:
        """The position of each key; None if any is absent, or if a known key repeats."""
        found = np.empty(len(columns[0]), np.intp)
        chunk = max(_LEAST_CHUNK, len(self._columns[0]))  # a large table takes many probes, each a call to polars
        for start in range(0, len(found), chunk):
            keys, own = [column[start : start + chunk] for column in columns], found[start : start + chunk]
            slots, waiting = (_hashes(keys) >> self._shift).view(np.int64), None
            while len(slots):
                rows = self._rows.take(slots)
                if rows.min() < 0 or not self._holds_each_once:
                    return None
                own[... if waiting is None else waiting] = rows
                if len(wrong := self._differing(keys, rows)):
                    keys, waiting = [key[wrong] for key in keys], wrong if waiting is None else waiting[wrong]
                slots = slots[wrong] + 1
        return found

    def _differing(self, keys: Sequence[pl.Series], rows: Array) -> Array:
        """The positions of the keys that are not the known ones at these rows."""
        index = pl.Series(rows.view(f"u{rows.itemsize}"))
        differ = (known[index] != key for known, key in zip(self._columns, keys, strict=True))
        return np.flatnonzero(reduce(or_, differ).to_numpy())


def _hashes(columns: Sequence[pl.Series]) -> Array:
    if len(columns) == 1:
        return columns[0].hash().to_numpy()
    return pl.DataFrame({str(at): one for at, one in enumerate(columns)}).hash_rows().to_numpy()
