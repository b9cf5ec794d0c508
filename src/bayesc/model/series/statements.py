"""The two statements of a variable over steps, `x[first]` and `x[t]`: where each serves, and what it says there."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayesc.errors import SpecError
from bayesc.expr import Array, ops
from bayesc.families import REAL, Derived
from bayesc.model.expressions.indexing import by_label
from bayesc.model.graph import Axis
from bayesc.model.series.evaluator import SeriesEvaluator
from bayesc.model.series.steps import Frame, Steps, steps_of
from bayesc.model.spec.declared import Variable
from bayesc.model.spec.distributions import Distribution
from bayesc.model.spec.timing import Lag
from bayesc.model.statements import variables
from bayesc.model.statements.row_selection import rows_meeting
from bayesc.model.statements.sizes import size_of
from bayesc.model.statements.variables import Drafted
from bayesc.model.values import Axes, Item, Value, describe, plain_axes, shape_of
from bayesc.syntax import Statement, quoted

if TYPE_CHECKING:
    from bayesc.model.elaboration import Elaboration


class Member:
    def __init__(self, work: Elaboration, scope: SeriesEvaluator, variable: Variable) -> None:
        self.work, self.scope, self.variable, self.name = work, scope, variable, variable.name
        timeline = scope.timeline
        self.start = timeline.timing.starts.get(self.name)
        self.steps = timeline.steps(scope, timeline.columns[self.name], variable.first.target)
        self.step_name = f"{self.name}[{self.steps.time}]"
        self.is_outcome = self.name in timeline.outcomes
        self.observed = work.outcomes.get(self.name) is not None
        if variable.random and not variable.first.groups and not self.is_outcome:
            fix = f"declare it as {quoted(self.name)}[{', '.join(map(quoted, self.steps.columns))}], or give its data"
            raise SpecError(f"{self.name} is read at earlier steps, but it has no steps", variable.first.span, fix)

    @property
    def data(self) -> Item:
        data = self.work.outcomes[self.name]
        assert data is not None
        return data

    @cached_property
    def lags(self) -> list[tuple[Lag, Steps, int]]:
        """Each lag, the steps that it reaches back along, and how far."""
        scope, found = self.scope, []
        timeline = scope.timeline
        for lag in (lag for lag in timeline.timing.lags[self.name] if lag.time == self.steps.time):
            steps: Steps | None = self.steps
            if lag.base.name in timeline.columns:
                steps = timeline.steps(scope, timeline.columns[lag.base.value], lag.base)
            elif timeline.timing.loops.get(self.name, frozenset()).isdisjoint(lag.base.names()):
                steps = steps if timeline.has_rows(scope, lag.base, self.steps) else steps_of(scope.outside(lag.base))
            if steps:
                lags = scope.lags(lag)
                self._refuse_own_step(lag, lags)
                found.append((lag, steps, int(lags.max())))
        return found

    def _refuse_own_step(self, lag: Lag, lags: Array) -> None:
        timing = self.scope.timeline.timing
        name = lag.base.value
        if not lags.all() and name in timing.loops.get(self.name, ()) and name not in timing.present[self.name]:
            cause = f"{lag.tree.text} has a lag of 0, so {self.name} could depend on itself within one step, in a cycle"
            raise SpecError(cause, lag.tree.span, f"begin the lags at 1, and write {name}[{lag.time}] apart")

    def reaches_back(self, frame: Frame) -> Array:
        """Where the statement for `x[t]` would read a step before the first."""
        found, series, times = np.zeros(len(frame.positions), bool), frame.series, frame.times
        for lag, steps, reach in self.lags:
            firsts = self.scope.timeline.begins.get(lag.base.name, steps.firsts)
            found |= times - reach < (firsts[series] if steps.ids == self.steps.ids else firsts.min())
        return found

    def split(self, frame: Frame) -> tuple[Frame, Frame]:
        starting = self.reaches_back(frame)
        if self.start is None and not self.is_outcome and starting.any():
            index = ", ".join(map(quoted, self.index_names(starting=True)))
            example = "~ Normal(0, 10)" if self.variable.random else "= 0"
            raise SpecError(
                f"{self.name} has no start: at its first step, {self.lags[0][0].tree.text} is before the data",
                self.lags[0][0].tree.span,
                f"say how it begins, as in {quoted(self.name)}[{index}] {example}",
            )
        return frame.where(starting, starting=True), frame.where(~starting)

    def index_names(self, starting: bool) -> list[str]:
        return ["first" if starting and name == self.steps.time else name for name in self.steps.columns]

    def frames(self) -> tuple[Frame, Frame]:
        return self.split(Frame(self.steps, np.arange(self.steps.length)))

    def speaking(self, frame: Frame) -> Variable:
        return self.start if frame.starting and self.start else self.variable

    @contextmanager
    def framed(self, frame: Frame) -> Iterator[None]:
        with ExitStack() as stack:
            for scope in {self.scope, self.work.facts}:
                assert isinstance(scope, SeriesEvaluator)
                stack.enter_context(scope.framed(frame))
            yield

    def computed(self, frame: Frame) -> Value:
        """With a row for each of the frame's steps."""
        body = self.speaking(frame).first.body
        with self.framed(frame):
            item = self.scope.item(body)
            value = item if isinstance(item, Value) else self.scope.numbers(item, body)
        inner = value.axes[1:] if value.axes[:1] == (frame.axis,) else value.axes
        if inner and (inner[0].rows or inner[0].columns) and inner is value.axes and inner[0].length > 1:
            cause = f"{self.name} has {describe((self.steps.axis,))}, but {body.text} has {describe(inner)}"
            raise SpecError(cause, body.span, "index each grouped variable by its columns")
        axes = (frame.axis, *inner)
        return value._replace(node=ops.broadcast(value.node, shape_of(axes)), axes=axes)

    def drafted(self, frame: Frame, inner: Axes | None = None) -> Drafted:
        """The law at the frame's steps, with the axes of one step's value, which must be `inner` if that is given."""
        scope, work, variable = self.scope, self.work, self.speaking(frame)
        statement, distribution = variable.laws[0]
        if not self.is_outcome:
            work.refuse_observing(variable)
        else:
            statement, distribution = self._law_throughout(variable, frame)
        sizes = (law.options.get("size") for one in (variable, self.variable, self.start) if one for _, law in one.laws)
        size = next(filter(None, sizes), None)
        like = (frame.axis, *plain_axes(size_of(work.facts, size) if size else ()))
        if inner is not None and not size:
            like = (frame.axis, *inner[: len(inner) - distribution.rank])
        categories = work.categories(variable) if variable.name in work.program.categories else None
        with self.framed(frame):
            unknown = variables.Unknown(scope, work.facts, statement, distribution.uncensored, categories, like)
            law, axes, levels = unknown.drafted()
        if inner is not None and shape_of(axes[1:]) != shape_of(inner):
            cause = f"a step of {self.name} has {describe(inner)}, but here it has {describe(axes[1:])}"
            raise SpecError(cause, statement.body.span, "give its first and its later steps the same size")
        return Drafted(law, axes[1:], levels)

    def _law_throughout(self, variable: Variable, frame: Frame) -> tuple[Statement, Distribution]:
        """Of an outcome at steps that have no value: the statement whose condition they all meet."""
        for statement, distribution in variable.laws:
            with self.framed(frame):
                holds = rows_meeting(self.work.facts, statement, (frame.axis,))
            weighted = "weight" in distribution.options and self.scope.fitted is None and self.work.mode != "prior"
            if (holds is None or holds.all()) and not weighted:
                return statement, distribution
        cause = f"{self.name} has no value at {self.steps.spoken(int(frame.positions[0]))}, where one is needed"
        raise SpecError(cause, variable.first.span, "with `if` or weight= it has no one distribution there: drop them")

    def outline(self, inner: Axes) -> Drafted:
        """The values that a step can take, as far as the name of its family tells."""
        family = self.variable.laws[0][1].family if self.variable.random else None
        return Drafted(Derived(lambda x: x, domain=family.support if family else REAL, name="series"), inner)

    def as_value(self, scope: SeriesEvaluator, item: Item) -> Value:
        """Its data as its law reads them: labels are positions among their levels."""
        name, levels = self.variable.first.target, scope.inputs.shared_levels.get(self.name)
        if isinstance(item, Value):
            return item
        if levels and item.column is not None and not item.column.numeric:
            return by_label(scope, Axis(len(levels), levels), [item], [name], self.name)._replace(levels=levels)
        return scope.numbers(item, name)
