"""A set of values: bounds on each element, and perhaps a structure that ties the elements of one value together."""

from __future__ import annotations

from math import inf, prod
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bayesc.expr import Array, Node, Shape, ops
from bayesc.families.domains import interval
from bayesc.families.domains.structure import Image, Structure


class Domain(NamedTuple):
    """`lower` and `upper` bound each element. One value has `rank` axes, the last ones of an array."""

    lower: float = -inf
    upper: float = inf
    lower_included: bool = False
    upper_included: bool = False
    kind: Literal["real", "integer"] | Structure = "real"
    rank: int = 0

    @property
    def discrete(self) -> bool:
        return self.kind == "integer"

    @property
    def structure(self) -> Structure | None:
        return None if isinstance(self.kind, str) else self.kind

    @property
    def shares(self) -> bool:
        """Whether a value is a vector of probabilities."""
        return bool(self.structure and self.structure.shares)

    @property
    def words(self) -> str:
        """Completes "it must be ..."."""
        if self.structure:
            return self.structure.words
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
        if self.structure:
            inside &= self.structure.holds(np.where(np.isfinite(x), x, 0))
        return np.asarray(inside)

    def within(self, lower: float, upper: float) -> Domain:
        """The part of this domain from `lower` to `upper`, both included."""
        domain = self
        if lower > self.lower:
            domain = domain._replace(lower=float(np.ceil(lower)) if self.discrete else lower, lower_included=True)
        if upper < self.upper:
            domain = domain._replace(upper=float(np.floor(upper)) if self.discrete else upper, upper_included=True)
        return domain

    def beside(self, other: Domain) -> Domain:
        """The least domain that holds both."""
        lower, open_below = min((one.lower, not one.lower_included) for one in (self, other))
        upper, upper_included = max((one.upper, one.upper_included) for one in (self, other))
        kind = self.kind if self.kind == other.kind else "real"
        return Domain(lower, upper, not open_below, upper_included, kind, self.rank)

    def admits_kind(self, other: Domain) -> bool:
        """Whether values of the other's kind will do here, bounds apart. A structure's subclass is a subset of it."""
        return self.kind in ("real", other.kind) or bool(self.structure and isinstance(other.kind, type(self.kind)))

    def trial(self, elements: Array) -> Array:
        """Values of this domain, made from arbitrary elements that lie within its bounds."""
        if self.structure:
            return self.structure.trial(elements)
        return np.round(elements) if self.discrete else elements

    def free_shape(self, shape: Shape) -> Shape:
        """That of the coordinates on the real line which stand for values of this shape."""
        return (*shape[: -self.rank], self.structure.dimension(shape[-1])) if self.structure else shape

    def dimension(self, shape: Shape) -> int:
        """How many elements of an array of values can vary on their own."""
        return prod(self.free_shape(shape))

    def from_line(self, z: Node, shape: Shape, lower: Node, upper: Node) -> Image:
        """The values of this shape that coordinates stand for, within a law's bounds. Integers stand for themselves."""
        if self.structure:
            return self.structure.from_line(z, shape[-1], lower, upper)
        return Image(z, ops.ZERO) if self.discrete else interval.from_line(z, lower, upper)

    def to_line(self, x: Array, lower: Array, upper: Array) -> Array:
        """The inverse of `from_line`, with any batch axis first."""
        if self.structure:
            return self.structure.to_line(x, lower, upper)
        return x if self.discrete else interval.to_line(x, lower, upper)
