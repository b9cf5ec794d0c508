"""The one name for an array of any type and shape, records of arrays, and a setting for the memory that they take."""

from collections.abc import Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Record = TypeVar("Record", bound=tuple[Array, ...])

# glibc keeps freed memory only up to the size of the largest block that it has seen freed. Without this one, which is
# never touched, each temporary array of over 128 kB is faulted in anew, and a loop over blocks can take twice as long.
np.empty(1 << 21)


def concatenated(parts: Sequence[Record], axis: int = 0) -> Record:
    """Named tuples of arrays as one, field by field."""
    return type(parts[0])(*(np.concatenate(field, axis) for field in zip(*parts, strict=True)))


def unsigned(positions: Array) -> Array:
    """For compiled loops, which then need not look for an index that counts from the end."""
    return np.ascontiguousarray(positions, np.int32).view(np.uint32)
