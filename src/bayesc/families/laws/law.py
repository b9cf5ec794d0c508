"""What every law can do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from math import inf
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np

from bayesc.errors import SpecError
from bayesc.expr import Array, Node, Operand, Shape, evaluate, ops, substitute
from bayesc.families.domains import Domain
from bayesc.families.nodes import interior, is_always, is_infinite, node, rounded_down

Mapper: TypeAlias = Callable[[Node, int], Node]  # takes a node, and how many of its last axes make one value


class Form(NamedTuple):
    """How a spec writes a law that is no family."""

    usage: str
    arguments: Mapping[str, Domain]  # in their positional order; `D` is a distribution, and `parts` a list of them
    required: int = 0  # how many of the first must be given
    least: int = 0  # how many must be given in all
    positional: int | None = None  # how many may go without their keywords, if not all
    rank: int = 0  # the axes of one value, if not those of its parts; `size=` then gives their length


class Requirement(NamedTuple):
    """No element of `slack` may be negative, nor zero if it is `strict`; `cause` is the refusal."""

    slack: Node
    strict: bool
    cause: str


class Drawing:
    """One request for draws. Here the draws run along the first axis, so that arguments broadcast as in NumPy."""

    def __init__(
        self, values: Mapping[str, Array], size: Shape, rng: np.random.Generator, value_shape: Shape = ()
    ) -> None:
        self.values, self.size, self.value_shape, self.rng = values, size, value_shape, rng

    def array(self, argument: Node, rank: int = 0) -> Array:
        if argument.settled:  # several times quicker than to evaluate it
            array = np.asarray(argument.value, float)[None]
        else:
            array = np.moveaxis(evaluate(argument, self.values), -1, 0)
        padding = (1,) * (len(self.size) + rank - array.ndim)
        return array.reshape(array.shape[:1] + padding + array.shape[1:])


class Law(ABC):
    name: str  # of the family, or of the wrapper
    form: ClassVar[Form] = Form("", {})
    proper = True
    normalised = True  # if it is proper: its constant is known, so that it has evidence
    has_points = False  # some values have a probability, although the domain is not discrete

    @classmethod
    def from_call(cls, parts: Sequence[Law], given: dict[str, Node]) -> Law:
        """From what a spec wrote: the laws that it wraps, and its other arguments by keyword."""
        return cls(*parts, **given)

    def keywords(self) -> dict[str, Node]:
        """The arguments of its form that are nodes, which it keeps under their own names."""
        found = {key: getattr(self, key, None) for key in self.form.arguments}
        return {key: value for key, value in found.items() if isinstance(value, Node)}

    @property
    def domains(self) -> Mapping[str, Domain]:
        """Of its `keywords`."""
        return self.form.arguments

    def __repr__(self) -> str:
        wrapped = [repr(self.base)] if isinstance(self, Wrapper) else []
        return f"{self.name}({', '.join([*wrapped, *(f'{key}={value}' for key, value in self.keywords().items())])})"

    def requirements(self) -> list[Requirement]:
        """Relations between the arguments, which a spec must meet wherever they are known."""
        return []

    @property
    @abstractmethod
    def domain(self) -> Domain:
        """Holds every possible value. Where the support varies by element or with unknowns, `bounds` is tighter."""

    @abstractmethod
    def log_density(self, x: Node) -> Node:
        """One entry for each value. It is right where `x` is in the domain and the constraints hold."""

    def bounds(self) -> tuple[Node, Node]:
        return node(self.domain.lower), node(self.domain.upper)

    def map_ranked(self, function: Mapper) -> Law:
        """The same law with `function(node, rank)` for each node; a covariance has rank 2, a rate has rank 0."""
        return self.from_call([], self._mapped_keywords(function))

    def _mapped_keywords(self, function: Mapper) -> dict[str, Node]:
        return {key: function(value, self.domains[key].rank) for key, value in self.keywords().items()}

    def ranked_nodes(self) -> list[tuple[Node, int]]:
        return [(value, self.domains[key].rank) for key, value in self.keywords().items()]

    def log_mass(self, lower: Operand, upper: Operand) -> Node:
        """The log probability from `lower` to `upper`, both included."""
        raise SpecError(f"{self.name} cannot be truncated or censored", fix="use a distribution of single numbers")

    def argument_constraints(self) -> list[Node]:
        """What keeps the arguments that depend on unknowns in their domains: no element may be negative."""
        found = []
        for key, value in self.keywords().items():
            if value.unknowns:
                domain = self.domains[key]
                found += slacks(value, node(domain.lower), node(domain.upper))
                found += domain.structure.slacks(value) if domain.structure else ()
        return found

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

    def substituted(self, replacements: Mapping[Node, Node]) -> Law:
        return self.map(lambda part: substitute(part, replacements)) if replacements and self.unknowns else self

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
            drawn = self.draw_between(Drawing(values, size, rng, shape[len(size) - 1 :]), node(-inf), node(inf))
        return np.full((count, *shape), drawn, float).transpose(*range(1, len(shape) + 1), 0)

    def draw_between(self, drawing: Drawing, lower: Node, upper: Node) -> Array:
        raise SpecError(f"nothing can be drawn from {self.name}, which is improper", fix="give a proper prior")


class Wrapper(Law):
    """A law that is made from one other."""

    base: Law
    shift: Node | None = None  # if it is just the base moved by this much, which keeps its summaries exact

    def bounds(self) -> tuple[Node, Node]:
        return self.base.bounds()

    def ranked_nodes(self) -> list[tuple[Node, int]]:
        return [*self.base.ranked_nodes(), *super().ranked_nodes()]

    def map_ranked(self, function: Mapper) -> Law:
        return self.from_call([self.base.map_ranked(function)], self._mapped_keywords(function))

    def argument_constraints(self) -> list[Node]:
        return self.base.argument_constraints()


def has_room(law: Law) -> Requirement:
    """That a law's bounds leave it some values."""
    lower, upper = law.bounds()
    cause = f"{law.name}'s bounds leave it no values: lower must be below upper, and within the support"
    return Requirement(upper - lower, not (law.domain.discrete or law.has_points), cause)


def slacks(x: Node, lower: Node, upper: Node) -> list[Node]:
    """How far `x` is inside each bound that is finite."""
    return [*([] if is_infinite(lower) else [x - lower]), *([] if is_infinite(upper) else [upper - x])]


def narrowed(domain: Domain, lower: Node, upper: Node) -> Domain:
    """The domain within those of the bounds that are single known numbers."""
    low, high = (end.value.item() if end.settled and end.size == 1 else np.nan for end in (lower, upper))
    return domain.within(low, high)
