"""Vectors whose elements sum to 0 within each of some parts."""

import numpy as np

from bayesc.expr import Array, Node, ops
from bayesc.families.domains.structure import Image, Structure

_ROUNDING = 1e-8  # of the sum of the elements' sizes


class ZeroSums(Structure):
    """`parts` numbers each element's part from 0. An element that is alone in its part is 0.

    The coordinates are orthonormal: in each part, a Householder reflection turns the pivot's axis to the diagonal.
    """

    words, prior = "a vector that sums to 0 in each connected part", "ICAR"

    def __init__(self, parts: Array) -> None:
        self.parts, self.key = parts, parts.tobytes()
        _, self.pivots, self.sizes = np.unique(parts, return_index=True, return_counts=True)
        self.others = np.delete(np.arange(len(parts)), self.pivots)
        # What each element gives up, for a unit of the sum of its part's coordinates.
        self.reflection = 1 / (self.sizes + np.sqrt(self.sizes))[parts]
        self.reflection[self.pivots] = self.sizes**-0.5

    def sums(self, x: Array) -> Array:
        order = np.argsort(self.parts, kind="stable")
        return np.add.reduceat(x[..., order], np.cumsum(self.sizes) - self.sizes, axis=-1)

    def holds(self, x: Array) -> Array:
        return np.asarray((np.abs(self.sums(x)) <= _ROUNDING * self.sums(np.abs(x))).all(axis=-1))

    def trial(self, elements: Array) -> Array:
        return elements - (self.sums(elements) / self.sizes)[..., self.parts]

    def dimension(self, length: int) -> int:
        return len(self.others)

    def from_line(self, z: Node, length: int, lower: Node, upper: Node) -> Image:
        place, is_own = np.zeros(length, np.intp), np.zeros(length)
        place[self.others], is_own[self.others] = np.arange(len(self.others)), 1
        if len(self.sizes) == 1:
            sums = ops.total(z)
        else:
            sums = ops.take(ops.segment_sum(z, self.parts[self.others], self.sizes.shape), self.parts)
        return Image(ops.take(z, place) * is_own - sums * self.reflection, ops.ZERO)

    def to_line(self, x: Array, lower: Array, upper: Array) -> Array:
        sums = -x[..., self.pivots] * np.sqrt(self.sizes)
        return (x + sums[..., self.parts] * self.reflection)[..., self.others]
