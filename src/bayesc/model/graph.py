"""The checked model: what a spec means for one set of data."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Literal, NamedTuple

import numpy as np

from bayesc.data import Reading
from bayesc.errors import Span, plural
from bayesc.expr import Array, Dimension, Node
from bayesc.families import Law
from bayesc.families.laws.law import Mapper
from bayesc.reach import reached
from bayesc.syntax import Tree

# The lengths that only data would give, in a model that has none: of a table, and of a vector that no list spells out.
# The trial sizes are above those up to which the planner takes a vector apart by element.
ROWS, WIDTH = Dimension(120, "n"), Dimension(24, "width")


@dataclass(frozen=True)
class Axis:
    """What the positions along one dimension mean."""

    length: int
    labels: Sequence[str] | None = None  # as printed in a key (`North,young`); None counts from 0
    columns: tuple[str, ...] = ()  # the data columns whose levels these are
    rows: bool = False  # one position for each data row
    by: tuple[Tree, ...] = field(default=(), compare=False)  # the `by=` that made these levels, which rows look up

    @cached_property
    def positions(self) -> dict[str, int]:
        return {label: position for position, label in enumerate(self.labels or ())}

    def label(self, position: int) -> str:
        return self.labels[position] if self.labels else str(position)

    def extended(self, labels: Sequence[str]) -> "Axis":
        return Axis(self.length + len(labels), [*(self.labels or ()), *labels], self.columns)


@dataclass(frozen=True)
class Quantity:
    """A named expression: a random variable's `unknown` node, a derived quantity, or a `query` node."""

    name: str
    role: Literal["parameter", "prediction", "derived", "query"]
    node: Node
    axes: tuple[Axis, ...]
    span: Span
    law: Law | None = None  # of a parameter or a prediction; its arguments broadcast to the node's shape
    levels: Sequence[str] | None = None  # of a Categorical variable: the label that each of its values stands for
    shown: str | None = None  # the name to print, if not `name`: a forecast's new levels print as the fitted ones do
    hidden: bool = False  # it is printed only as a part of another, as the start of a computed series is

    def keys_at(self, positions: Sequence[int]) -> list[str]:
        """Those of `keys` at some flat positions, without the rest."""
        name, places = self.shown or self.name, zip(*np.unravel_index(positions, self.node.shape), strict=True)
        return [f"{name}[{','.join(map(Axis.label, self.axes, place))}]" for place in places]

    def keys(self) -> list[str]:
        """How each element is printed, in the order of the flattened node: `a[Aitkin]`, `S[0,1]`."""
        name = self.shown or self.name
        labels = [axis.labels or list(map(str, range(axis.length))) for axis in self.axes]
        return [f"{name}[{','.join(parts)}]" for parts in product(*labels)] if labels else [name]


@dataclass(frozen=True)
class Summary:
    """Published statistics that stand in for the rows of an observation."""

    n: float
    mean: float
    sd: float | None


@dataclass(frozen=True)
class Observation:
    """One observed statement. `value`, `weight` and the law's arguments hold just the rows in use.

    A statement with no row in use makes no observation.
    """

    name: str
    law: Law
    value: Node
    span: Span
    weight: Node | None = None
    rows: Array | None = None  # where the rows in use stand in their table; None for all of them
    columns: tuple[str, ...] = ()  # every data name that the statement reads; none if its data are in the spec
    summary: Summary | None = None  # then `value` is a placeholder of one row, and the law is alike for all rows
    missing: int = 0  # rows left out for a missing outcome
    densities: tuple[Node, ...] | None = None  # of statistics that stand for many rows; those held then only confine
    count: int | None = None  # how many rows those statistics stand for
    seen: tuple[bool, ...] | None = None  # the cells that these rows show, of a vector whose others are missing
    ragged: bool = False  # some cells of a matrix are left out, so its other cells stand as rows
    feeds_back: bool = False  # its values are read at later steps

    @property
    def outer_shape(self) -> tuple[int, ...]:
        """That of its rows, without the axes of one value."""
        return self.value.shape[: self.value.ndim - self.law.domain.rank]

    def weights(self) -> Array:
        """One for each row."""
        return np.broadcast_to(1.0 if self.weight is None else self.weight.value, self.outer_shape).astype(float)

    def mapped(self, function: Mapper) -> "Observation":
        """With `function(node, rank)` for its value, its weight and each argument of its law."""
        weight = None if self.weight is None else function(self.weight, 0)
        value = function(self.value, self.law.domain.rank)
        return replace(self, law=self.law.map_ranked(function), value=value, weight=weight)

    def places(self) -> list[int]:
        """Where in the whole vector the first cells of a value stand. A further one pools those that are missing."""
        width = self.value.shape[-1]
        if self.seen is None or len(self.seen) == width:
            return list(range(width))
        return [place for place, shown in enumerate(self.seen) if shown]

    def key_of(self, index: tuple[int, ...]) -> str | None:
        """What follows the name for one element of a value, as `[2]` does; None for a pool of missing cells."""
        if self.seen is not None:
            places = self.places()
            return f"[{places[index[0]]}]" if index[0] < len(places) else None
        return f"[{','.join(map(str, index))}]" if index else ""


class Chronology(NamedTuple):
    """The order of a series' data. Its steps are numbered one apart."""

    column: str
    times: dict[str, Array]  # for each outcome that is over time, the step of each row
    reaches: dict[str, int]  # for whatever is lagged, its longest lag
    labels: Callable[[Array], list[str]]


@dataclass(frozen=True)
class Graph:
    quantities: dict[str, Quantity]  # what is reported, each after those that it depends on
    observations: tuple[Observation, ...]
    read: Callable[[str], Quantity]  # an expression's text, in this model's names: `post.prob` uses it
    roles: dict[str, str] = field(default_factory=dict)  # data name: outcome, predictor, group, weight, constant...
    warnings: tuple[str, ...] = ()
    symbolic: bool = False  # no data: each free name is a `data` node with no value
    reduced: frozenset[str] = frozenset()  # data whose rows act together, as in mean(x), x[0] or x[x > 0]
    missing: dict[str, Array] = field(default_factory=dict)  # for each outcome, the rows left out for lack of it
    readings: dict[str, Reading] = field(default_factory=dict)  # what the model settled, to hold for any other rows
    steps: tuple[dict[str, str], ...] = ()  # of each time column: its name, its step, and the first and last of them
    chronology: Callable[[], Chronology | None] | None = None  # of a series, found only when it is asked for

    def having(self, role: str) -> list[Quantity]:
        """The forecast of a series has no law of its own, and is not among the predictions that it is made from."""
        return [one for one in self.quantities.values() if one.role == role and (one.law or role != "prediction")]

    def behind(self, names: Iterable[str]) -> set[str]:
        """These quantities and all that they depend on."""
        needs = {name: q.node.unknowns.union(q.law.unknowns if q.law else ()) for name, q in self.quantities.items()}
        return set(reached(names, lambda name: needs.get(name, ())))

    def without_reports(self) -> "Graph":
        """With only its parameters among the quantities."""
        return replace(self, quantities={one.name: one for one in self.having("parameter")})


def missing_warning(name: str, count: int, cells: bool = False) -> str:
    if cells:
        return f"{count} missing {plural('cell', count)} left out of {name}"
    return f"{count} {plural('row', count)} left out for {name}, whose value is missing there"
