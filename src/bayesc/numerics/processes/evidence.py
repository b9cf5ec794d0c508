"""What every way of solving a process is given."""

from typing import NamedTuple

import numpy as np

from bayesc.numerics.arrays import Array


class Evidence(NamedTuple):
    """Some cases, in the first axis of each array, which is 1 long where they agree.

    The process has mean 0 and covariance K. Each point is seen with the precision h = scale * weight, which may be 0.
    """

    arguments: Array  # of the kernel: (cases, arguments, groups)
    scale: Array  # (cases,)
    weights: Array  # (cases, points)
    values: Array  # (cases, points, columns); each column is one set of observations

    @property
    def case_count(self) -> int:
        return max(map(len, self))

    def cases(self, chosen: Array | slice) -> "Evidence":
        return Evidence(*(array if len(array) == 1 else array[chosen] for array in self))


def triangles(columns: Array) -> Array:
    """Upper triangles whose columns have the same inner products."""
    if (side := columns.shape[-1]) == 1:
        return np.linalg.norm(columns, axis=-2, keepdims=True)
    found = np.zeros((*columns.shape[:-2], side, side))
    found[..., : columns.shape[-2], :] = np.linalg.qr(columns, "r")
    return found
