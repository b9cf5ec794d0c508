"""What every law can do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from math import inf
from typing import TypeAlias

import numpy as np

from bayesc.errors import SpecError
from bayesc.expr import Array, Node, Operand, Shape, evaluate, ops
from bayesc.families.domains import Domain
from bayesc.families.nodes import interior, is_always, is_infinite, node, rounded_down

Mapper: TypeAlias = Callable[[Node, int], Node]  # takes a node, and how many of its last axes make one value


class Drawing:
    """One request for draws. Here the draws run along the first axis, so that arguments broadcast as in NumPy."""

    def __init__(self, values: Mapping[str, Array], size: Shape, rng: np.random.Generator) -> None:
        self.values, self.size, self.rng = values, size, rng

    def array(self, argument: Node, rank: int = 0) -> Array:
        array = np.moveaxis(evaluate(argument, self.values), -1, 0)
        padding = (1,) * (len(self.size) + rank - array.ndim)
        return array.reshape(array.shape[:1] + padding + array.shape[1:])


class Law(ABC):
    name: str  # of the family, or of the wrapper
    proper = True
    has_points = False  # some values have a probability, although the domain is not discrete

    @property
    @abstractmethod
    def domain(self) -> Domain:
        """Holds every possible value. Where the support varies by element or with unknowns, `bounds` is tighter."""

    @abstractmethod
    def log_density(self, x: Node) -> Node:
        """One entry for each value. It is right where `x` is in the domain and the constraints hold."""

    @abstractmethod
    def bounds(self) -> tuple[Node, Node]: ...

    @abstractmethod
    def map_ranked(self, function: Mapper) -> Law:
        """The same law with `function(node, rank)` for each node; a covariance has rank 2, a rate has rank 0."""

    @abstractmethod
    def ranked_nodes(self) -> list[tuple[Node, int]]: ...

    def log_mass(self, lower: Operand, upper: Operand) -> Node:
        """The log probability from `lower` to `upper`, both included."""
        raise SpecError(f"{self.name} cannot be truncated or censored", fix="use a distribution of single numbers")

    def argument_constraints(self) -> list[Node]:
        """What keeps the arguments that depend on unknowns in their domains: no element may be negative."""
        return []

    def support_constraints(self, x: Node) -> list[Node]:
        """What keeps `x` within the bounds that `domain` does not already imply: no element may be negative."""
        return []

    def constraints(self, x: Node) -> list[Node]:
        """The density is zero wherever an element of one of these is negative."""
        return [*self.support_constraints(x), *self.argument_constraints()]

    def nodes(self) -> list[Node]:
        return [part for part, _ in self.ranked_nodes()]

    @property
    def unknowns(self) -> frozenset[str]:
        return frozenset().union(*(part.unknowns for part in self.nodes()))

    @property
    def shape(self) -> Shape:
        """That of the values, as the arguments imply it."""
        return np.broadcast_shapes(*(part.shape[: max(0, part.ndim - rank)] for part, rank in self.ranked_nodes()))

    def map(self, function: Callable[[Node], Node]) -> Law:
        return self.map_ranked(lambda part, rank: function(part))

    def allows(self, x: Node) -> Node:
        """1 where a single number `x` is in the support, else 0."""
        domain = self.domain
        inside = node(1)
        for slack in self.support_constraints(x):
            inside = inside * (slack >= 0)
        if domain.lower > -inf:
            inside = inside * (x >= domain.lower if domain.lower_included else x > domain.lower)
        if domain.upper < inf:
            inside = inside * (x <= domain.upper if domain.upper_included else x < domain.upper)
        return inside * ops.equal(x, rounded_down(x)) if domain.discrete and x.settled else inside

    def log_density_anywhere(self, x: Node) -> Node:
        """The log density, and minus infinity outside the support."""
        if self.domain.rank or is_always(inside := self.allows(x)):
            return self.log_density(x)
        safe = ops.where(inside, x, interior(*self.bounds(), self.domain.discrete))  # keeps gradients finite
        return ops.where(inside, self.log_density(safe), -inf)

    def draw(self, values: Mapping[str, Array], shape: Shape, count: int, rng: np.random.Generator) -> Array:
        """`count` arrays of this shape, in the last axis, as `values` are. Arguments out of their domain give nan."""
        size = (count, *shape[: len(shape) - self.domain.rank])
        with np.errstate(all="ignore"):
            drawn = self.draw_between(Drawing(values, size, rng), node(-inf), node(inf))
        return np.moveaxis(np.broadcast_to(drawn, (count, *shape)).astype(float), 0, -1)

    def draw_between(self, drawing: Drawing, lower: Node, upper: Node) -> Array:
        raise SpecError(f"nothing can be drawn from {self.name}, which is improper", fix="give a proper prior")


def slacks(x: Node, lower: Node, upper: Node) -> list[Node]:
    """How far `x` is inside each bound that is finite."""
    return [*([] if is_infinite(lower) else [x - lower]), *([] if is_infinite(upper) else [upper - x])]


def narrowed(domain: Domain, lower: Node, upper: Node) -> Domain:
    """The domain within those of the bounds that are single known numbers."""
    low, high = (end.value.item() if end.settled and end.size == 1 else np.nan for end in (lower, upper))
    return domain.within(low, high)
