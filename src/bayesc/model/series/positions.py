"""Which steps an index names: a lag, `first`, `last`, a label or a column."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from bayesc.errors import DataError, SpecError
from bayesc.expr import Array
from bayesc.model.expressions import indexing
from bayesc.model.inputs import Inputs
from bayesc.model.scope import Scope
from bayesc.model.series.elements import Elements
from bayesc.model.series.steps import Frame, Steps
from bayesc.model.series.timeline import Timeline
from bayesc.model.spec.timing import Lag, lag_in
from bayesc.model.values import Axes, Item, Value, plain_axes
from bayesc.syntax import Tree, name_at


class StepScope(Scope):
    def __init__(self, inputs: Inputs, timeline: Timeline) -> None:
        super().__init__(inputs)
        self.timeline = timeline
        self.series: dict[str, Elements] = {}
        self.frame: Frame | None = None

    @contextmanager
    def framed(self, frame: Frame | None) -> Iterator[None]:
        outer, self.frame = self.frame, frame
        try:
            yield
        finally:
            self.frame = outer

    def outside(self, tree: Tree) -> Item:
        with self.framed(None):
            return self.item(tree)

    def positions(self, steps: Steps, tree: Tree) -> tuple[Array, Axes, list[Tree]]:
        """The steps that an index names, their axes, and the indexes that are left for the elements of a vector."""
        base, *indexes = tree.args
        frame, count = self.frame, len(steps.columns)
        if len(indexes) == 1 < count and frame and frame.steps.ids == steps.ids:
            indexes = [indexes[0] if one == steps.time else name_at(one, tree.span) for one in steps.columns]
        if len(indexes) < count:
            fix = f"write {base.text}[{', '.join(steps.columns)}], or a label for each"
            raise SpecError(f"{base.text} needs {count} indexes", tree.span, fix)
        given = dict(zip(steps.columns, indexes, strict=False))
        series, series_axes = self._series(steps, [given[name] for name in steps.ids], base)
        times, axes = self._times(steps, given[steps.time], series)
        series = series.reshape(series.shape + (1,) * (times.ndim - series.ndim) * bool(series.ndim))
        if series.ndim and times.ndim and len(series) != len(times):
            raise SpecError(f"the indexes of {base.text} have different lengths", tree.span)
        series, times = np.broadcast_arrays(series, times)
        positions = steps.locate(series, times)
        if (positions < 0).any():
            at = slice(first := int(np.argmin(positions)), first + 1)
            declared = steps.calendar.step == "level" and not 0 <= times.flat[first] < len(steps.calendar.levels)
            label = "before its first" if declared else steps.labels(series.ravel()[at], times.ravel()[at])[0]
            fix = "name a step from its first to its last"
            if lag_in(tree, self.timeline.times) and not frame:
                fix = f"a lag belongs in a statement that is declared over {steps.time}, as y[{steps.time}] ~ ... is"
            raise DataError(f"{base.text} has no step {label}", tree.span, fix)
        return positions, axes if len(axes) >= len(series_axes) else series_axes, indexes[count:]

    def _series(self, steps: Steps, trees: list[Tree], base: Tree) -> tuple[Array, Axes]:
        if steps.panel is None:
            return np.zeros((), np.intp), ()
        own = tuple(tree.name for tree in trees) == steps.ids
        if own and self.frame and self.frame.steps.panel is steps.panel:
            return self.frame.series, (self.frame.axis,)
        found = indexing.by_label(self, steps.panel, [self.item(tree) for tree in trees], trees, base.text)
        return self._known(found, trees[0]).astype(np.intp), found.axes

    def _times(self, steps: Steps, tree: Tree, series: Array) -> tuple[Array, Axes]:
        frame = self.frame if self.frame and self.frame.steps.time == steps.time else None
        if self.timeline.timing.is_edge(tree):
            if tree.value == "first" and frame and frame.starting:
                return frame.times, (frame.axis,)
            return np.asarray((steps.firsts if tree.value == "first" else steps.lasts)[series]), ()
        if tree.kind == "sum" and self.timeline.timing.is_edge(tree.args[0]):
            return self._times(steps, tree.args[0], series)[0] - self._offsets(tree), ()
        if tree.kind == "sum" and tree.args[0].name == steps.time:
            times, axes = self._times(steps, tree.args[0], series)
            lags = self.lags(Lag(tree, tree))
            return np.subtract.outer(times, lags), axes + plain_axes(lags.shape)
        if frame and tree.name == steps.time:
            return frame.times, (frame.axis,)
        item = self.item(tree)
        if isinstance(item, Value):
            self._known(item, tree)
        cells = self.inputs.as_cells(item, tree)
        assert cells.column is not None
        own = cells.column is steps.table.keys[steps.time].column
        return steps.table.times if own else np.asarray(steps.calendar.times(cells.column)), cells.axes

    def _known(self, value: Value, tree: Tree) -> Array:
        if not value.node.settled:
            raise SpecError(f"{tree.text} is random, and a series is indexed by known steps", tree.span)
        self.inputs.refuse_gaps([value.node])
        return value.node.value

    def _offsets(self, tree: Tree) -> Array:
        """The `k` of `t - k`."""
        with self.framed(None):
            terms = [self._known(self.value(part), part) for part in tree.args[1:]]
        lags = np.asarray(sum(-term if sign == "+" else term for sign, term in zip(tree.value, terms, strict=True)))
        if lags.ndim > 1 or not (np.abs(lags) < 2**53).all() or (lags % 1).any():
            raise SpecError(f"{tree.text} must be a whole number of steps away, or a list of such", tree.span)
        return lags.astype(np.int64)

    def lags(self, lag: Lag) -> Array:
        lags = self._offsets(lag.offset)
        if lags.min() < (0 if lags.ndim else 1):
            cause = f"{lag.offset.text} is not an earlier step, and an index may only reach back"
            raise SpecError(cause, lag.offset.span, f"write {lag.time} - k, with a lag k of 1 or more")
        return lags
