"""All the steps of a series, or of each series of a panel in turn, and the step that each row is at."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesc.data import Column
from bayesc.errors import DataError
from bayesc.expr import Array
from bayesc.model.graph import Axis
from bayesc.model.levels import key_of
from bayesc.model.series.calendar import Calendar
from bayesc.model.values import Cells, Item

_FEW = 100  # labels, which are made as quickly as one is read


class Table(NamedTuple):
    """The rows that name steps."""

    keys: dict[str, Cells]  # its time column, and those that name a series
    series: Array
    times: Array


class Steps:
    """Series `i` runs from the time `firsts[i]` to `ends[i]`, and its data to `lasts[i]`."""

    def __init__(
        self, calendar: Calendar, panel: Axis | None, table: Table, firsts: Array, lasts: Array, ends: Array
    ) -> None:
        self.calendar, self.panel, self.table = calendar, panel, table
        self.firsts, self.lasts, self.ends = firsts, lasts, ends
        self.columns, self.time = tuple(table.keys), calendar.name
        self.ids = panel.columns if panel else ()
        self._lengths = np.maximum(ends - firsts + 1, 0)
        self._offsets = np.cumsum(self._lengths) - self._lengths
        self.length = int(self._lengths.sum())

    @cached_property
    def series(self) -> Array:
        return np.repeat(np.arange(len(self.firsts)), self._lengths)

    @cached_property
    def times(self) -> Array:
        return np.arange(self.length) + np.repeat(self.firsts - self._offsets, self._lengths)

    @cached_property
    def of_rows(self) -> Array:
        return self.locate(self.table.series, self.table.times)

    @cached_property
    def rows(self) -> Array:
        """The first row at each step, or -1."""
        found = np.full(self.length, -1)
        found[self.of_rows[::-1]] = np.arange(len(self.of_rows))[::-1]
        return found

    @cached_property
    def series_rows(self) -> Array:
        """A row of each series, which gives the columns that name it."""
        found = np.zeros(len(self.firsts), np.intp)
        found[self.table.series] = np.arange(len(self.table.series))
        return found

    @cached_property
    def has_shared_steps(self) -> bool:
        return bool(np.count_nonzero(self.rows >= 0) < len(self.of_rows))

    @cached_property
    def axis(self) -> Axis:
        return Axis(self.length, StepLabels(self, None), self.columns)

    def axis_of(self, positions: Array) -> Axis:
        """For printing some of the steps."""
        return Axis(len(positions), StepLabels(self, positions))

    def locate(self, series: Array, times: Array) -> Array:
        """The positions of these steps; -1 for one that its series lacks."""
        ages = times - self.firsts[series]
        return np.where((ages >= 0) & (ages < self._lengths[series]), self._offsets[series] + ages, -1)

    def labels(self, series: Array, times: Array) -> list[str]:
        labels = self.calendar.labels(times)
        if self.panel is None:
            return labels
        names = [name if len(self.ids) > 1 else key_of(name) for name in self.panel.labels or ()]
        pairs = zip(series.tolist(), map(key_of, labels), strict=True)
        if self.columns[0] == self.time:
            return [f"{label},{names[i]}" for i, label in pairs]
        return [f"{names[i]},{label}" for i, label in pairs]

    def spoken(self, position: int) -> str:
        """As in "year 2013"."""
        at = slice(position, position + 1)
        return f"{' and '.join(self.columns)} {self.labels(self.series[at], self.times[at])[0]}"


class StepLabels(Sequence[str]):
    """Made only when they are read, as a long series prints few of them."""

    def __init__(self, steps: Steps, positions: Array | None) -> None:
        self.steps, self.positions = steps, positions

    def __len__(self) -> int:
        return self.steps.length if self.positions is None else len(self.positions)

    def __getitem__(self, index: Any) -> Any:
        chosen = range(len(self))[index]
        labels = self._at(np.arange(*index.indices(len(self))) if isinstance(index, slice) else np.array([chosen]))
        return labels if isinstance(index, slice) else labels[0]

    def index(self, label: Any, start: int = 0, stop: int | None = None) -> int:
        """Makes only the labels of the time that this one names."""
        steps = self.steps
        if len(self) <= _FEW or steps.calendar.step == "level":
            return int(self[:].index(label))
        text = label.split(",")[0 if steps.columns[0] == steps.time else -1]
        try:
            time = steps.calendar.times(Column.of(steps.time, [text]))
        except DataError:
            raise ValueError(label) from None
        places = np.flatnonzero((steps.times if self.positions is None else steps.times[self.positions]) == time)
        return int(places[self._at(places).index(label)])

    def _at(self, places: Array) -> list[str]:
        positions = places if self.positions is None else self.positions[places]
        return self.steps.labels(self.steps.series[positions], self.steps.times[positions])

    def __iter__(self) -> Iterator[str]:
        return iter(self[:])


def steps_of(item: Item) -> Steps | None:
    """If it has a value for every step."""
    labels = item.axes[0].labels if item.axes else None
    return labels.steps if isinstance(labels, StepLabels) and labels.positions is None else None


class Frame(NamedTuple):
    """The steps at which a statement is being evaluated. Inside it they are the rows of a table."""

    steps: Steps
    positions: Array
    rows: Array | None = None  # the data rows that they stand for, in the statement of an outcome
    starting: bool = False  # the statement is an `x[first]`

    @property
    def axis(self) -> Axis:
        return Axis(len(self.positions), rows=True)

    @property
    def series(self) -> Array:
        return np.asarray(self.steps.series[self.positions])

    @property
    def times(self) -> Array:
        return np.asarray(self.steps.times[self.positions])

    def where(self, mask: Array, starting: bool = False) -> Frame:
        return Frame(self.steps, self.positions[mask], None if self.rows is None else self.rows[mask], starting)
