"""A hash table of keys that outlives one join. Polars would build its own anew for each batch of a large file."""

import numpy as np

from bayesc.data.labels import Array

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2^64 / the golden ratio, for Fibonacci hashing
_SPARE_BITS = 2  # at most a quarter of the slots are filled, so that most keys are found at the first probe
_MOST_PROBES = 64  # keys that collide more often than this are left to the general join
_CHUNK = 1 << 16  # of keys, whose temporaries then stay in the cache


class HashTable:
    """Open addressing with linear probing, over 64-bit integers."""

    def __init__(self, keys: Array) -> None:
        bits = len(keys).bit_length() + _SPARE_BITS
        self._keys, self._shift = keys, np.uint64(64 - bits)
        self._rows: Array = np.full((1 << bits) + _MOST_PROBES, -1, np.int32 if len(keys) < 2**31 else np.intp)
        waiting, slots = np.arange(len(keys)), self._slots(keys)
        for _ in range(_MOST_PROBES):
            free = self._rows[slots] < 0
            self._rows[slots[free]] = waiting[free]
            holders = self._rows[slots]
            lost = holders != waiting
            waiting, slots = waiting[lost], slots[lost] + 1
            if not len(waiting) or (keys[holders[lost]] == keys[waiting]).any():
                break
        self.holds_each_once = not len(waiting)

    def find(self, keys: Array) -> Array | None:
        """The position of each key; None if any is absent."""
        found = np.empty(len(keys), np.intp)
        for start in range(0, len(keys), _CHUNK):
            wanted, own = keys[start : start + _CHUNK], found[start : start + _CHUNK]
            slots = self._slots(wanted)
            own[:] = self._rows.take(slots)
            waiting = np.flatnonzero((self._keys.take(own) != wanted) | (own < 0))
            slots = slots[waiting]
            while len(waiting):
                if own[waiting].min() < 0:
                    return None
                slots += 1
                own[waiting] = rows = self._rows.take(slots)
                wrong = (self._keys.take(rows) != wanted[waiting]) | (rows < 0)
                waiting, slots = waiting[wrong], slots[wrong]
        return found

    def _slots(self, keys: Array) -> Array:
        mixed = keys.view(np.uint64) * _GOLDEN
        mixed ^= mixed >> np.uint64(32)  # keys in even steps would otherwise cluster for some steps
        mixed *= _GOLDEN
        mixed >>= self._shift
        return np.asarray(mixed.view(np.int64))
