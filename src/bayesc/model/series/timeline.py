"""The steps that a spec's data give, and the values of its variables along them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesc.data import Column, Reading
from bayesc.data.wants import loosely
from bayesc.errors import DataError, Span, SpecError
from bayesc.expr import Array, ops
from bayesc.model.expressions.evaluator import MOST_ELEMENTS, Evaluator
from bayesc.model.expressions.gaps import gaps_by_row
from bayesc.model.expressions.groups import group_column
from bayesc.model.graph import Axis
from bayesc.model.inputs import Absent, Inputs
from bayesc.model.rows import row_leaves
from bayesc.model.series.calendar import calendar_of
from bayesc.model.series.elements import selected
from bayesc.model.series.steps import Frame, Steps, Table
from bayesc.model.spec.timing import Lag
from bayesc.model.values import Cells, Item, Value
from bayesc.syntax import Tree, name_at, quoted

if TYPE_CHECKING:
    from bayesc.model.series.evaluator import SeriesEvaluator
    from bayesc.model.series.statements import Member


class Timeline:
    def __init__(self, inputs: Inputs, outcomes: Mapping[str, Item | None]) -> None:
        assert inputs.program.timing
        self.inputs, self.timing = inputs, inputs.program.timing
        self.outcomes = outcomes
        self.lookups: Sequence[Any] = getattr(inputs.dataset, "lookups", ())
        self.times = self.timing.times | {
            lag.time for lags in self.timing.lags.values() for lag in lags if self._lags_a_column(lag)
        }
        self.columns = {name: own for name, own in self.timing.columns.items() if not self.times.isdisjoint(own)}
        self.begins: dict[str, Array] = {}  # of an outcome with no `first`: when each series is first seen
        self.laid_out: dict[tuple[str, ...], Steps] = {}

    def _lags_a_column(self, lag: Lag) -> bool:
        """An index such as `u[g - 1]` is a position, unless an outcome is declared over `g` and `u` is of its table."""
        program, dataset = self.inputs.program, self.inputs.dataset
        over = [one for one in program.order if one.random and lag.time in one.first.columns]
        if not any(one.observe or one.name in dataset for one in over):
            return False
        names = lag.base.names()
        behind = program.behind_definitions(names)
        if any(name in program.variables and program.variables[name].observe for name in behind):
            return True
        times = [dataset[name] for name in program.behind([lag.time]) if name in dataset]
        return any(is_beside(dataset[name], time) for name in behind if name in dataset for time in times)

    def steps(self, scope: SeriesEvaluator, columns: tuple[str, ...], place: Tree) -> Steps:
        if columns not in self.laid_out:
            self.laid_out[columns] = self._laid_out(scope, columns, place)
        return self.laid_out[columns]

    def _laid_out(self, scope: SeriesEvaluator, columns: tuple[str, ...], place: Tree) -> Steps:
        inputs = self.inputs
        time, keys, panel, series = self.keys(scope, columns, place)
        own = keys[time].column
        assert own is not None
        others = [] if panel else [name for (name,) in inputs.program.indexes.get((time,), ())]
        more = [inputs.dataset[name] for name in others if name in inputs.dataset and inputs.dataset[name].shape]
        shared = next((one.calendar for one in self.laid_out.values() if one.time == time), None)
        calendar = shared or calendar_of(time, [own, *more])
        table = Table(keys, series, calendar.times(own))
        firsts, lasts = extent(table, panel.length if panel else 1)
        for times in map(calendar.times, more):
            firsts, lasts = np.minimum(firsts, times.min()), np.maximum(lasts, times.max())
        ends = lasts
        if calendar.step == "level" and not panel:
            firsts, ends = np.array([0]), np.array([len(calendar.levels) - 1])
        elif calendar.step != "level":
            inputs.settle(time, Reading(step=calendar.step))
        inputs.reduced.update(inputs.dataset)  # rows in time act together
        return checked_length(Steps(calendar, panel, table, firsts, lasts, ends), place.span)

    def keys(
        self, scope: Evaluator, columns: tuple[str, ...], place: Tree
    ) -> tuple[str, dict[str, Cells], Axis | None, Array]:
        """The time column's name, all the columns, the series of a panel, and the series of each row."""
        time, *more = (name for name in columns if name in self.times)
        if more or time not in (columns[0], columns[-1]):
            cause = f"a series is declared over {', '.join(columns)}, of which just the last must be its steps"
            raise SpecError(cause, place.span, "write x[id, t], with lags of t alone")
        trees = {name: name_at(name, place.span) for name in columns}
        try:
            keys = {name: group_column(scope, tree) for name, tree in trees.items()}
        except Absent as fault:
            fix = f"give the data, or declare the steps, as in levels {quoted(time)} = seq(1, 50)"
            raise Absent(f"a series needs its steps: {fault.cause}", place.span, fix) from None
        for name, cells in keys.items():
            if name not in self.inputs.dataset and name not in self.inputs.program.variables:  # only `levels` gives it
                scope.names[name] = cells
            assert cells.column is not None
            if len(cells.axes) != 1 or cells.axes != keys[time].axes or not cells.axes[0].length:
                cause = f"{cells.column.place()}: a series needs a column of steps, with one for each row"
                raise DataError(cause, place.span, f"give {' and '.join(columns)} for every row")
        ids = [name for name in columns if name != time]
        if not ids:
            return time, keys, None, np.zeros(keys[time].axes[0].length, np.intp)
        panel, codes = self.inputs.grouping([keys[name] for name in ids], [trees[name] for name in ids])
        self.inputs.refuse_gaps([codes.node])
        return time, keys, panel, codes.node.value

    def given(self, member: Member) -> Callable[[Array, Tree], Value]:
        """Of a series that is predicted, the steps that are not: under the prior, those that it is conditioned on."""

        def first_values(positions: Array, tree: Tree) -> Value:
            if not member.observed:
                raise SpecError(f"{tree.text} depends on itself within one step, in a cycle", tree.span)
            return member.as_value(member.scope, self.from_rows(member.data, Frame(member.steps, positions), tree))

        return first_values

    def to_predict(self, member: Member) -> Frame:
        every = Frame(member.steps, np.arange(member.steps.length))
        return every.where(~member.reaches_back(every)) if member.observed and not member.start else every

    def described(self) -> tuple[dict[str, str], ...]:
        found = {}
        for steps in self.laid_out.values():
            first, last = steps.calendar.labels(np.array([steps.table.times.min(), steps.table.times.max()]))
            found[steps.time] = {"column": steps.time, "step": steps.calendar.step, "first": first, "last": last}
        return tuple(found.values())

    def has_lags(self, name: str) -> bool:
        return any(lag.time in self.times for lag in self.timing.lags[name])

    def is_by_row(self, item: Item, steps: Steps) -> bool:
        """Whether it has a value for each row of the table that names the steps."""
        time = steps.table.keys[steps.time].column
        assert time is not None
        if not (item.axes and item.axes[0].rows and item.axes[0].length == time.shape[0]):
            return False
        return not (isinstance(item, Cells) and item.column is not None) or is_beside(item.column, time)

    def has_rows(self, scope: SeriesEvaluator, tree: Tree, steps: Steps) -> bool:
        return self.is_by_row(scope.outside(tree), steps)

    def goes_by_step(self, name: str) -> bool:
        """Whether a number in its index is a step, and not a position."""
        return name in self.columns

    def outside(self, scope: SeriesEvaluator, tree: Tree, frame: Frame) -> Item:
        """What does not mention the steps, at those of a frame if it has a value for each row."""
        item = scope.outside(tree)
        return self.from_rows(item, frame, tree) if self.is_by_row(item, frame.steps) else item

    def looked_up(self, name: str, frame: Frame) -> Column | None:
        """A column of a table that is keyed by the time alone may have the steps that no outcome has a row at."""
        steps = frame.steps
        for table in self.lookups if frame.rows is None else ():
            if name in table.columns and [own for own, _ in table.key] == [loosely(steps.time)] and not table.replaced:
                times, fits = steps.calendar.read(table.key_columns()[table.key[0][1]])
                rows = np.flatnonzero(fits)[np.argsort(times[fits])]
                if (steps.rows[frame.positions] < 0).any() and np.isin(frame.times, times[rows]).all():
                    column: Column = table.columns[name]
                    return column.select(rows[np.searchsorted(times[rows], frame.times)])
        return None

    def from_rows(self, item: Item, frame: Frame, tree: Tree) -> Item:
        """What has a value for each row, at the steps of a frame."""
        rows, steps = frame.rows, frame.steps
        if rows is None:
            rows = steps.rows[frame.positions]
            if (rows < 0).any():
                raise self._lacking(tree, steps, frame.positions[np.argmin(rows)], "which has no row")
            if steps.has_shared_steps:
                rows = self._agreed_rows(item, steps, tree)[frame.positions]
        chosen = selected(self.inputs, item, rows)
        if frame.rows is None and (gaps := gaps_by_row(self.inputs, chosen)).any():
            raise self._lacking(tree, steps, frame.positions[np.argmax(gaps)], "where its value is missing")
        return chosen

    def _lacking(self, tree: Tree, steps: Steps, position: int, why: str) -> DataError:
        fix = f"give its value there; or give it a distribution over {steps.time}, and `observe` it"
        return DataError(f"{tree.text} is needed at {steps.spoken(int(position))}, {why}", tree.span, fix)

    def _agreed_rows(self, item: Item, steps: Steps, tree: Tree) -> Array:
        """For each step a row that gives the value, which its other rows must not contradict."""
        known, rows = np.flatnonzero(~gaps_by_row(self.inputs, item)), steps.rows.copy()
        rows[steps.of_rows[known]] = known
        if isinstance(item, Cells):
            assert item.column is not None
            arrays = [item.column.numbers() if item.column.numeric else item.column.labels().codes]
        else:
            leaves = row_leaves(item.node)
            arrays = [leaf.value if leaf.settled else ops.positions(leaf.shape) for leaf in leaves]
        for values in arrays:
            differs = (values[known] != values[rows[steps.of_rows[known]]]).reshape(len(known), -1).any(axis=1)
            if differs.any():
                step = steps.spoken(int(steps.of_rows[known[np.argmax(differs)]]))
                fix = (
                    f"give each step one value; if the rows are of several series, declare them over [id, {steps.time}]"
                )
                raise DataError(
                    f"{tree.text} differs between the rows of {step}, which needs one value", tree.span, fix
                )
        return rows


def is_beside(column: Column, time: Column) -> bool:
    return column.shape[:1] == time.shape and (column.origin.tabular or not time.origin.tabular)


def extent(table: Table, count: int) -> tuple[Array, Array]:
    """The first and last time of each series. One with no row ends before it begins."""
    firsts, lasts = np.full(count, table.times.max() + 1), np.full(count, table.times.min() - 1)
    np.minimum.at(firsts, table.series, table.times)
    np.maximum.at(lasts, table.series, table.times)
    return firsts, lasts


def checked_length(steps: Steps, span: Span | None = None) -> Steps:
    if steps.length > MOST_ELEMENTS:
        cause = f"{steps.time} would have {steps.length:,} steps, which is past the limit of {MOST_ELEMENTS:,}"
        raise DataError(cause, span, "use a longer step, or fewer series")
    return steps
