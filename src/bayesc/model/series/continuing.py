"""Carries the series of a fit on to the rows to predict at."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bayesc.data import Column, Reading
from bayesc.data.column import Origin
from bayesc.data.meeting import unaliased
from bayesc.data.stacking import stack
from bayesc.errors import DataError, SpecError
from bayesc.expr import Array
from bayesc.model.expressions.gaps import gaps_by_row
from bayesc.model.graph import Axis
from bayesc.model.inputs import Absent, Inputs
from bayesc.model.levels import positions_of
from bayesc.model.series.declaring import Series
from bayesc.model.series.elements import Pieces, assembled, selected
from bayesc.model.series.evaluator import SeriesEvaluator
from bayesc.model.series.statements import Member
from bayesc.model.series.steps import Frame, Steps, Table
from bayesc.model.series.timeline import Timeline, checked_length, extent
from bayesc.model.spec.declared import Variable
from bayesc.model.values import Cells, Item, Value
from bayesc.numerics.grouping import turns_of
from bayesc.syntax import Tree

if TYPE_CHECKING:
    from bayesc.model.elaboration import Elaboration


class LaterTimeline(Timeline):
    """Its steps are those of the fit and then the later ones, and its table is the new rows."""

    def __init__(self, inputs: Inputs, fit: Series) -> None:
        super().__init__(inputs, fit.work.outcomes)
        self.fit, self.times, self.columns = fit, fit.timeline.times, fit.timeline.columns
        self.lookups = ()  # they are joined to the new rows
        self.labelled: set[str] = set()  # the outcomes whose predictions print by their step
        self._fitted: dict[Steps, tuple[Steps, Array]] = {}  # with the position that each step had, or -1

    def _laid_out(self, scope: SeriesEvaluator, columns: tuple[str, ...], place: Tree) -> Steps:
        old = self.fit.timeline.steps(self.fit.scope, columns, place)
        time, keys, own, series = self.keys(scope, columns, place)
        panel, calendar = old.panel, old.calendar
        if own and panel:
            labels = list(own.labels or ())
            known = positions_of(panel, labels, by_number=True)
            added = [label for label, position in zip(labels, known.tolist(), strict=True) if position < 0]
            known[known < 0] = panel.length + np.arange(len(added))
            series, panel = known[series], panel.extended(added)
        column = keys[time].column
        assert column is not None
        if calendar.step == "level":
            calendar = calendar._replace(levels=column.given.levels or calendar.levels)
        table, count = Table(keys, series, calendar.times(column)), len(old.firsts)
        firsts, ends = extent(table, panel.length if panel else 1)
        lasts, begun = ends.copy(), np.flatnonzero(old.ends >= old.firsts)
        firsts[begun], lasts[begun] = old.firsts[begun], old.lasts[begun]
        ends[begun] = np.where(np.bincount(series, minlength=count)[begun] > 0, ends[begun], old.ends[begun])
        ends[begun] = np.maximum(ends[begun], old.ends[begun])
        steps = checked_length(Steps(calendar, panel, table, firsts, lasts, ends), place.span)
        if (early := steps.of_rows < 0).any():
            cause = f"{column.place(int(np.argmax(early)))}: it is before the first step of the fitted series"
            raise DataError(cause, fix="predict at later steps; or add this row to the data, with no outcome")
        positions = np.full(steps.length, -1)
        positions[steps.locate(old.series, old.times)] = np.arange(old.length)
        self._fitted[steps] = old, positions
        return steps

    def _earlier(self, scope: SeriesEvaluator) -> SeriesEvaluator:
        assert isinstance(scope.fitted, SeriesEvaluator)
        return scope.fitted

    def goes_by_step(self, name: str) -> bool:
        return name in self.columns or name in self.labelled

    def has_rows(self, scope: SeriesEvaluator, tree: Tree, steps: Steps) -> bool:
        try:
            return self.fit.timeline.has_rows(self._earlier(scope), tree, self._fitted[steps][0])
        except Absent:
            return super().has_rows(scope, tree, steps)

    def outside(self, scope: SeriesEvaluator, tree: Tree, frame: Frame) -> Item:
        """A step of the fit has its fitted values."""
        old, positions = self._fitted[frame.steps]
        is_old = positions[frame.positions] >= 0
        if frame.rows is not None or not is_old.any() or not self.has_rows(scope, tree, frame.steps):
            return super().outside(scope, tree, frame)
        earlier = self._earlier(scope)
        before = self.fit.timeline.outside(earlier, tree, Frame(old, positions[frame.positions[is_old]]))
        if isinstance(before, Value):
            earlier.inputs.refuse_gaps([before.node])
        if is_old.all():
            return before
        after = super().outside(scope, tree, frame.where(~is_old))
        places = np.flatnonzero(is_old), np.flatnonzero(~is_old)
        if isinstance(before, Cells) and isinstance(after, Cells) and before.column and after.column:
            (column,) = stack([[before.column], [after.column]], [not before.column.numeric])
            both = Cells(after.name, column, (frame.axis, *after.axes[1:]))
            return selected(self.inputs, both, np.argsort(np.concatenate(places)))
        values = [scope.numbers(item, tree) for item in (before, after)]
        return assembled(self.inputs, frame.axis, list(zip(places, values, strict=True)))

    def given(self, member: Member) -> Callable[[Array, Tree], Value]:
        (old, positions), earlier = self._fitted[member.steps], self._earlier(member.scope)

        def fitted(wanted: Array, tree: Tree) -> Value:
            if (positions[wanted] < 0).any():
                raise SpecError(f"{tree.text} depends on itself within one step, in a cycle", tree.span)
            with earlier.framed(Frame(old, positions[wanted])):
                return member.as_value(earlier, earlier.item(member.variable.first.target))

        return fitted

    def to_predict(self, member: Member) -> Frame:
        steps, (old, positions) = member.steps, self._fitted[member.steps]
        seen = np.delete(old.of_rows, self.fit.work.missing.get(member.name, np.zeros(0, np.intp)))
        if member.is_outcome and (fitted := np.isin(positions[steps.of_rows], seen)).any():
            step = steps.spoken(int(steps.of_rows[np.argmax(fitted)]))
            cause = f"{member.name} is read by later steps, so it cannot be predicted at {step}, where it was seen"
            raise DataError(cause, member.variable.first.name_span, "give later steps")
        return Frame(steps, np.flatnonzero(positions < 0))


class Continued(Series):
    def __init__(self, work: Elaboration, fit: Series) -> None:
        self.later = LaterTimeline(work.inputs, fit)
        super().__init__(work, self.later)

    def takes(self, variable: Variable) -> bool:
        """An outcome that no later step reads has a prediction for each new row, and not for each step."""
        name = variable.name
        if name in self.later.fit.work.outcomes:
            return name in self.timeline.columns and (name in self.timing.lagged or name in self.timing.starts)
        return name in self.timeline.columns

    def compute(self, scope: SeriesEvaluator, members: list[Variable]) -> None:
        self.predict(scope, members)

    def declare(self, variable: Variable, needed: bool = False) -> None:
        if variable.name in self._done:
            return
        members = self.members(variable)
        self._done.update(member.name for member in members)
        try:
            self.predict(self.scope, members)
        except Absent as fault:
            self.give_up(members, fault)
            raise
        for member in (Member(self.work, self.scope, one) for one in members):
            if member.observed:
                self._take_new_data(member)

    def _take_new_data(self, member: Member) -> None:
        """What depends on an outcome from outside its loop takes its new data, where there are any."""
        scope, name, held = self.scope, member.name, self.scope.series[member.name]
        known = np.flatnonzero(~gaps_by_row(scope.inputs, member.data))
        if not (len(known) and isinstance(held, Pieces)):
            return
        if name in self.timing.loops:
            self.work.warnings.append(f"the new rows give {name}, but its own forecast reads only its predictions")
        held.add(member.steps.of_rows[known], member.as_value(scope, selected(scope.inputs, member.data, known)))
        loop, program = self.timing.loops.get(name, {name}), self.work.program
        if name in program.needed_by(one.name for one in program.order if one.random and one.name not in loop):
            scope.names[name] = held.at(scope.inputs, member.steps.of_rows, member.variable.first.target)

    @contextmanager
    def at_new_rows(self, variable: Variable) -> Iterator[None]:
        """For an outcome that has a prediction for each new row."""
        before = set(self.work.quantities)
        with ExitStack() as stack:
            if self.timeline.has_lags(variable.name):
                member = Member(self.work, self.scope, variable)
                rows = member.steps.of_rows
                stack.enter_context(member.framed(Frame(member.steps, rows, np.arange(len(rows)))))
            yield
        self.label(variable, [name for name in self.work.quantities if name not in before])

    def label(self, variable: Variable, names: list[str]) -> None:
        """Makes these predictions print by their step."""
        timeline, quantities = self.timeline, self.work.quantities
        own = [timeline.columns[name] for name in self.work.program.behind([variable.name]) if name in timeline.columns]
        with suppress(Absent):
            steps = timeline.steps(self.scope, max(own, key=len), variable.first.target) if own else None
            for quantity in (quantities[name] for name in names if steps and quantities[name].axes):
                assert steps
                axis = quantity.axes[0]
                if axis.rows and (axis.labels or axis.length == len(steps.of_rows)):
                    rows = np.array(axis.labels, np.intp) if axis.labels else np.arange(axis.length)
                    labelled = replace(_rows_axis(steps, rows), rows=True)
                    quantities[quantity.name] = replace(quantity, axes=(labelled, *quantity.axes[1:]))
                    self.later.labelled.update({variable.name} & self.later.fit.work.outcomes.keys())


def _rows_axis(steps: Steps, rows: Array) -> Axis:
    """Rows that share a step are told apart by a count from 0."""
    axis = steps.axis_of(steps.of_rows[rows])
    if not steps.has_shared_steps:
        return axis
    turns = turns_of(steps.of_rows[rows]).tolist()
    return Axis(len(rows), [f"{label},{turn}" for label, turn in zip(axis.labels or (), turns, strict=True)])


def rows_ahead(fit: Series | None, count: int) -> Mapping[str, Column]:
    """The next steps of every series."""
    known = list(fit.timeline.laid_out.values()) if fit else []
    if not known:
        raise SpecError("the spec has no series to continue", fix="give the rows to predict at with --predict")
    steps = max(known, key=lambda one: len(one.columns))
    if any(one.time != steps.time for one in known):
        raise SpecError("the spec has several time columns", fix="give their later steps with --predict")
    begun = np.flatnonzero(steps.ends >= steps.firsts)
    ahead = Steps(steps.calendar, steps.panel, steps.table, steps.lasts + 1, steps.lasts, steps.lasts + count)
    checked_length(ahead)
    chosen = np.isin(ahead.series, begun)
    series, times = ahead.series[chosen], ahead.times[chosen]
    if steps.calendar.step == "level" and times.max() >= len(steps.calendar.levels):
        cause = f"the steps of {steps.time} are its declared levels, and no level is {count} after the data"
        raise DataError(cause, fix="name the later steps: give them with --predict, or add them to the levels")
    rows = steps.series_rows[series]
    found = {steps.time: steps.calendar.column(times)}
    found |= {name: column.select(rows) for name in steps.ids if (column := steps.table.keys[name].column)}
    assert fit
    origin = Origin("the steps ahead", tabular=True)
    found = {fit.work.program.aliases(name)[-1]: column.within(origin) for name, column in found.items()}
    return found | {name: found[unaliased(name)] for name in fit.work.inputs.dataset if unaliased(name) in found}


def with_later_levels(fit: Series, name: str, reading: Reading, rows: Mapping[str, Column]) -> Reading:
    """Steps that were declared as the values that occur go on to those of the new rows."""
    statement = fit.work.program.levels.get(name)
    own = statement and name in statement.body.names()
    if not (own and name in fit.timeline.times and name in rows):
        return reading
    known, new = reading.levels or (), rows[name]
    labels = Column(new.header, new.origin, new.values, new.texts, new.given._replace(levels=None, ordered=False))
    both = Column.of(name, list(dict.fromkeys([*known, *labels.labels().levels]))).labels().levels
    return Reading.declared(both) if tuple(both[: len(known)]) == known else reading
