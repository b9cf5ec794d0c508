"""The one name for an array of any type and shape, and a setting for the memory that arrays take."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

# glibc keeps freed memory only up to the size of the largest block that it has seen freed. Without this one, which is
# never touched, each temporary array of over 128 kB is faulted in anew, and a loop over blocks can take twice as long.
np.empty(1 << 21)
