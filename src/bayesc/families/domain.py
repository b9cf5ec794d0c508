"""The sets of values that a variable or an argument may take."""

from math import inf
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bayesc.expr import Array

SUM_TOLERANCE = 1e-6  # lets 1/3 be written as 0.3333333


class Domain(NamedTuple):
    """`lower` and `upper` bound each element. One value has `rank` axes, the last ones of an array."""

    lower: float = -inf
    upper: float = inf
    lower_included: bool = False
    upper_included: bool = False
    kind: Literal["real", "integer", "simplex", "positive_definite"] = "real"
    rank: int = 0

    @property
    def discrete(self) -> bool:
        return self.kind == "integer"

    @property
    def words(self) -> str:
        """Completes "it must be ..."."""
        if self.kind == "simplex":
            return "a vector of probabilities that sum to 1"
        if self.kind == "positive_definite":
            return "a symmetric, positive definite matrix"
        noun = "whole number" if self.discrete else "number"
        sign, limits = "", []
        if self.lower == 0 and self.upper == inf:
            sign = "non-negative " if self.lower_included else "positive "
        elif self.lower_included and self.upper_included:
            limits = [f"from {self.lower:.12g} to {self.upper:.12g}"]
        else:
            if self.lower > -inf:
                limits.append(f"{'at least' if self.lower_included else 'above'} {self.lower:.12g}")
            if self.upper < inf:
                limits.append(f"{'at most' if self.upper_included else 'below'} {self.upper:.12g}")
            sign = "" if limits else "finite "
        phrase = f"a vector of {sign}{noun}s" if self.rank else f"a {sign}{noun}"
        return f"{phrase} {' and '.join(limits)}".rstrip()

    def contains(self, values: ArrayLike) -> Array:
        """For each value, whether it belongs here."""
        x = np.asarray(values)
        if x.ndim < self.rank:
            return np.asarray(False)
        inside = x >= self.lower if self.lower_included else x > self.lower
        inside &= x <= self.upper if self.upper_included else x < self.upper
        if self.discrete and x.dtype.kind == "f":
            inside &= x == np.floor(x)
        if self.rank:
            inside = np.asarray(inside.all(axis=tuple(range(-self.rank, 0))))
        if self.kind == "simplex":
            inside &= np.abs(x.sum(axis=-1) - 1) <= SUM_TOLERANCE
        elif self.kind == "positive_definite":
            inside &= _positive_definite(np.where(np.isfinite(x), x, 0))
        return np.asarray(inside)

    def within(self, lower: float, upper: float) -> "Domain":
        """The part of this domain from `lower` to `upper`, both included."""
        domain = self
        if lower > self.lower:
            domain = domain._replace(lower=float(np.ceil(lower)) if self.discrete else lower, lower_included=True)
        if upper < self.upper:
            domain = domain._replace(upper=float(np.floor(upper)) if self.discrete else upper, upper_included=True)
        return domain


def _positive_definite(x: Array) -> Array:
    if x.shape[-1] != x.shape[-2]:
        return np.asarray(False)
    diagonal = np.diagonal(x, axis1=-2, axis2=-1)
    spread = np.sqrt(np.where(diagonal > 0, diagonal, 1))
    scaled = x / spread[..., None] / spread[..., None, :]  # so that units of very different size do not matter
    symmetric = (np.abs(scaled - np.swapaxes(scaled, -1, -2)) <= 1e-8).all(axis=(-2, -1))
    return symmetric & (np.linalg.eigvalsh(scaled)[..., 0] > 1e-15)


REAL = Domain()
POSITIVE = Domain(0)
NON_NEGATIVE = Domain(0, lower_included=True)
UNIT = Domain(0, 1, lower_included=True, upper_included=True)
OPEN_UNIT = Domain(0, 1)
POSITIVE_UNIT = Domain(0, 1, upper_included=True)
INTEGER = Domain(kind="integer")
COUNT = Domain(0, lower_included=True, kind="integer")
FLAG = UNIT._replace(kind="integer")
VECTOR = Domain(rank=1)
POSITIVE_VECTOR = Domain(0, rank=1)
COUNT_VECTOR = COUNT._replace(rank=1)
SIMPLEX = UNIT._replace(kind="simplex", rank=1)
POSITIVE_DEFINITE = Domain(kind="positive_definite", rank=2)
