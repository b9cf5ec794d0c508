"""The law of a series, in which an element's law may read other elements of the same variable."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple, Self

import numpy as np

from bayesc.expr import Array, Node, Shape, ops
from bayesc.families.domains import Domain
from bayesc.families.laws.law import Law, Mapper, slacks
from bayesc.families.nodes import node


class StepIndex(str):
    """Names the positions that a gather takes from a series, so that a formula can show `x[t - 1]`."""

    def __new__(cls, columns: Sequence[str], offset: str = "") -> Self:
        return super().__new__(cls, ", ".join(columns) + offset)

    def __init__(self, columns: Sequence[str], offset: str = "") -> None:
        self.columns, self.offset = columns, offset

    def __getnewargs__(self) -> tuple[Sequence[str], str]:  # type: ignore[override]
        return self.columns, self.offset

    def of(self, x: Node, positions: Array) -> Node:
        return ops.take(x, ops.data(self, positions)) if x.ndim == 1 else ops.subscript(x, positions)


class Stretch(NamedTuple):
    """Some positions along the first axis, and their law, whose arguments have a row for each."""

    positions: Array
    law: Law


class Stepwise(Law):
    """The stretch at which the series starts comes first. Arguments gather earlier steps from the unknown itself."""

    def __init__(self, stretches: Sequence[Stretch], shape: Shape, indexes: Sequence[StepIndex] = ()) -> None:
        self.stretches, self._shape = stretches, shape
        self._indexes = indexes or [StepIndex(())] * len(stretches)
        self.name = stretches[-1].law.name + " series"
        self.proper = all(law.proper for _, law in stretches)
        self.has_points = any(law.has_points for _, law in stretches)

    def __repr__(self) -> str:
        return ", then ".join(repr(law) for _, law in self.stretches)

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def domain(self) -> Domain:
        return reduce(Domain.beside, (law.domain for _, law in self.stretches))

    def pieces(self, x: Node) -> Iterator[tuple[Law, Node]]:
        """Each law, with the elements of `x` that have it."""
        for (positions, law), index in zip(self.stretches, self._indexes, strict=True):
            yield law, x if len(positions) == x.shape[0] else index.of(x, positions)

    def log_density(self, x: Node) -> Node:
        joined = ops.concatenate([law.log_density(own) for law, own in self.pieces(x)])
        order = np.argsort(np.concatenate([positions for positions, _ in self.stretches]))
        return ops.subscript(joined, order)

    def support_constraints(self, x: Node) -> list[Node]:
        whole, found = self.domain, []
        for law, own in self.pieces(x):
            lower, upper = law.domain[:2]
            ends = node(lower if lower > whole.lower else -np.inf), node(upper if upper < whole.upper else np.inf)
            found += [*law.support_constraints(own), *slacks(own, *ends)]
        return found

    def argument_constraints(self) -> list[Node]:
        return [slack for _, law in self.stretches for slack in law.argument_constraints()]

    def ranked_nodes(self) -> list[tuple[Node, int]]:
        return [(part, part.ndim) for _, law in self.stretches for part in law.nodes()]

    def map_ranked(self, function: Mapper) -> Stepwise:
        """No argument broadcasts against the whole series, so each counts as one value."""
        mapped = [Stretch(at, law.map(lambda part: function(part, part.ndim))) for at, law in self.stretches]
        return Stepwise(mapped, self._shape, self._indexes)
