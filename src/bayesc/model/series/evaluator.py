"""Evaluates expressions that read steps: lags, `first` and `last`, and statements over a time column.

Inside a frame every value has one row for each of the frame's steps, so the rest of the language needs to know nothing
of time. The parts of an expression that do know of it are evaluated here first, and handed to the plain evaluator.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from bayesc.errors import DataError, SpecError
from bayesc.expr import Array, Node, Shape, ops
from bayesc.expr.rewrite import gather
from bayesc.families.laws.stepwise import StepIndex
from bayesc.model.expressions import indexing
from bayesc.model.inputs import Inputs
from bayesc.model.scope import Scope
from bayesc.model.series.elements import Elements, Whole
from bayesc.model.series.steps import Frame, Steps, steps_of
from bayesc.model.series.timeline import Timeline
from bayesc.model.spec.signatures import is_special
from bayesc.model.spec.timing import Lag, is_total, lag_in
from bayesc.model.values import Axes, Cells, Item, Value, plain_axes, shape_of
from bayesc.syntax import Tree

_PLAIN = ("number", "numbers", "string")


class SeriesEvaluator(Scope):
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

    def item(self, root: Tree) -> Item:
        found = self._read_first(root)
        if root in found:
            return found[root]
        found = {tree: item for tree, item in found.items() if tree not in self.reductions}
        self.reductions.update(found)  # type: ignore[arg-type]
        try:
            return super().item(root)
        finally:
            for tree in found:
                self.reductions.pop(tree, None)

    def _read_first(self, root: Tree) -> dict[Tree, Item]:
        found: dict[Tree, Item] = {}
        moving = self._moving(root) if self.frame else set()
        stack = [(root, False)]
        while stack:
            tree, indexed = stack.pop()
            if tree.kind in _PLAIN or (not self.frame and tree in self.reductions):
                continue
            if self._picks_steps(tree):
                found[tree] = self._index(tree)
            elif self.frame and tree not in moving and tree.kind not in ("keyword", "given"):
                found[tree] = self.outside(tree) if indexed else self._in_frame(tree)
            elif self.frame and tree.kind == "name":
                found[tree] = self._name(tree)
            elif self.frame and is_total(tree):
                found[tree] = self._total_within_steps(tree)
            elif not is_special(tree):  # which evaluates its own arguments
                stack += [(arg, tree.kind == "index" and not i) for i, arg in enumerate(tree.args)]
        return found

    def _moving(self, root: Tree) -> set[Tree]:
        """The parts whose value follows the step. A total of a whole column or series does not."""
        assert self.frame
        found, lagged = set(), set()
        for tree in root.walk():
            if lag_in(tree, self.timeline.times) or not lagged.isdisjoint(tree.args):
                lagged.add(tree)
            if tree.kind == "name":
                moves = (
                    tree.value in self.series or tree.value in self.frame.steps.columns or self._is_of_steps(tree.value)
                )
            elif is_total(tree):
                moves = tree in lagged or (tree.args[0] in found and self._has_vectors(tree.args[0]))
            else:
                moves = self._picks_steps(tree) or not found.isdisjoint(tree.args)
            if moves:
                found.add(tree)
        return found

    def _is_of_steps(self, name: str) -> bool:
        """As `law = year >= 1983` is, which so has a value at a step with no row."""
        assert self.frame
        variable = self.inputs.program.variables.get(name)
        if not variable and self.timeline.looked_up(name, self.frame):
            return True
        if not variable or variable.random or variable.first.groups or name in self.inputs.declared:
            return False
        return self.frame.rows is None and variable.first.body in self._moving(variable.first.body)

    def _has_vectors(self, tree: Tree) -> bool:
        """As `x[t]` has, where each step of `x` is a vector."""
        indexed = any(self._picks_steps(part) for part in tree.walk())
        return indexed and len(self.item(tree).axes) > 1

    def _picks_steps(self, tree: Tree) -> bool:
        if tree.kind != "index":
            return False
        base, *indexes = tree.args
        if (base.kind == "name" and self.timeline.goes_by_step(base.value)) or lag_in(tree, self.timeline.times):
            return True
        own = self.frame and any(one.kind == "name" and one.value == self.frame.steps.time for one in indexes)
        return bool(own) or any(map(self.timeline.timing.is_edge, indexes))

    def _name(self, tree: Tree) -> Item:
        frame, name = self.frame, tree.value
        assert frame
        steps = frame.steps
        if name in self.series:
            return self._along_frame(self.series[name], tree)
        if name not in steps.columns and (column := self.timeline.looked_up(name, frame)):
            return Cells(name, column, (frame.axis, *plain_axes(column.shape[1:])))
        if name not in steps.columns:
            return self.item(self.inputs.program.variables[name].first.body)
        if frame.rows is not None:
            return self.timeline.from_rows(self, steps.table.keys[name], frame, tree)
        if name == steps.time:
            return Cells(name, steps.calendar.column(frame.times), (frame.axis,))
        rows = np.zeros(len(steps.firsts), np.intp)
        rows[steps.table.series] = np.arange(len(steps.table.series))
        return self.timeline.from_rows(self, steps.table.keys[name], frame._replace(rows=rows[frame.series]), tree)

    def _along_frame(self, elements: Elements, tree: Tree) -> Item:
        names = [Tree("name", column, (), tree.span) for column in elements.steps.columns]
        return self._elements_at(elements, Tree("index", None, (tree, *names), tree.span))

    def _in_frame(self, tree: Tree) -> Item:
        """What does not mention the steps may still have a value for each row, step or series."""
        frame = self.frame
        assert frame
        item = self.timeline.outside(self, tree, frame)
        if isinstance(item, Value) and (steps := steps_of(item)):
            return self._along_frame(Whole(steps, item), tree)
        if item.axes and (columns := item.axes[0].columns) and set(columns) <= set(frame.steps.columns):
            names = [Tree("name", column, (), tree.span) for column in columns]
            whole = Tree("index", None, (tree, *names), tree.span)
            return indexing.index(self, whole, [item, *map(self.item, names)])
        return item

    def _total_within_steps(self, tree: Tree) -> Value:
        assert self.frame
        name, x = tree.value, self.value(tree.args[0]).node
        if x.ndim < 2:
            cause = f"{tree.text} would run over all the steps, where a lag belongs to one"
            raise SpecError(cause, tree.span, "give it a vector of lags, as in sum(x[t - seq(1, 3)])")
        inner, count = tuple(range(1, x.ndim)), x.size // x.shape[0]
        if name == "sd":
            centred = x - ops.reshape(ops.total(x, inner), (x.shape[0], *(1,) * len(inner))) / count
            node = ops.sqrt(ops.total(centred**2, inner) / (count - 1))
        elif name == "len":
            node = ops.broadcast(x.shape[1], x.shape[:1])
        else:
            node = ops.total(x, inner) / count if name == "mean" else ops.reduce(name, x, inner)
        return Value(node, (self.frame.axis,))

    def _index(self, tree: Tree) -> Item:
        base, *indexes = tree.args
        if self._is_masked(indexes):
            return self._masked(tree)
        if base.kind == "name" and base.value in self.series:
            return self._elements_at(self.series[base.value], tree)
        lag = lag_in(tree, self.timeline.times)
        steps = self.frame.steps if self.frame else self._steps_with(base, len(indexes))
        if steps is None or not self.timeline.has_rows(self, base, steps):
            item = self.outside(base)
            if isinstance(item, Value) and (own := steps_of(item)):
                return self._elements_at(Whole(own, item), tree)
            if edge := next(filter(self.timeline.timing.is_edge, indexes), None):
                raise SpecError(f"{base.text} is not over steps, so it has no {edge.value}", tree.span)
            return indexing.index(self, tree, [item, *map(self.item, indexes)])
        if lag and not self.frame:
            raise indexing.position_or_lag(tree)
        if self.frame and all(one.kind == "name" and one.value in steps.columns for one in indexes):
            return self.item(base)
        positions, axes, rest = self._positions(steps, tree)
        with self.framed(Frame(steps, positions.ravel())):
            item = self.item(base)
        if lag and isinstance(item, Cells) and item.name not in self.inputs.program.labelled:
            item = item._replace(name=tree.text)  # formulas tell it from the column itself
        return self._shaped(item, axes, rest, tree)

    def _masked(self, tree: Tree) -> Item:
        """The condition in `level[year > 1900]` is judged at every step."""
        item = self.outside(tree.args[0])
        steps = steps_of(item)
        with self.framed(steps and Frame(steps, np.arange(steps.length))):
            masks = [self.item(part) for part in tree.args[1:]]
        if steps and masks[0].axes and masks[0].axes[0].length == steps.length:
            masks[0] = masks[0]._replace(axes=(steps.axis, *masks[0].axes[1:]))
        return indexing.index(self, tree, [item, *masks])

    def _is_masked(self, indexes: list[Tree]) -> bool:
        index = indexes[0]
        variable = self.inputs.program.variables.get(index.value) if index.kind == "name" else None
        kind = variable.first.body.kind if variable and not variable.random else index.kind
        return kind in ("comparison", "and", "or", "not")

    def _steps_with(self, base: Tree, count: int) -> Steps | None:
        """Outside a statement over steps, the number of indexes says whether a column is read as a panel."""
        timeline = self.timeline
        fitting = (name for name, columns in timeline.columns.items() if len(columns) == count)
        name = base.value if base.kind == "name" and base.value in timeline.columns else next(fitting, None)
        if name is None:
            return None
        return timeline.steps(self, timeline.columns[name], self.inputs.program.variables[name].first.body)

    def _elements_at(self, elements: Elements, tree: Tree) -> Item:
        positions, axes, rest = self._positions(elements.steps, tree)
        lag = lag_in(tree, self.timeline.times)
        lags = self.lags(lag) if lag else None
        offset = "" if lags is None else " - lag" if lags.ndim else f" - {lags}"
        value = elements.at(self.inputs, positions.ravel(), tree.args[0], StepIndex(elements.steps.columns, offset))
        return self._shaped(value, axes, rest, tree)

    def _shaped(self, item: Item, axes: Axes, rest: list[Tree], tree: Tree) -> Item:
        """`item` has a row for each position, and `axes` are those of the positions."""
        if rest:
            each = Value(ops.data("", np.arange(item.axes[0].length)), item.axes[:1])
            whole = Tree("index", None, (Tree("name", "", (), tree.args[0].span), tree.args[1], *rest), tree.span)
            value = self.numbers(item, tree) if isinstance(item, Cells) else item
            item = indexing.index(self, whole, [value, each, *map(self.item, rest)])
        axes = (*axes, *item.axes[1:])
        if shape_of(axes) == shape_of(item.axes):
            return item._replace(axes=axes)
        value = self.numbers(item, tree) if isinstance(item, Cells) else item
        return value._replace(node=_reshaped(value.node, shape_of(axes)), axes=axes)

    def _positions(self, steps: Steps, tree: Tree) -> tuple[Array, Axes, list[Tree]]:
        """The steps that an index names, their axes, and the indexes that are left for the elements of a vector."""
        base, *indexes = tree.args
        frame, count = self.frame, len(steps.columns)
        if len(indexes) == 1 < count and frame and frame.steps.ids == steps.ids:
            indexes = [indexes[0] if one == steps.time else Tree("name", one, (), tree.span) for one in steps.columns]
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
        own = tuple(tree.value for tree in trees if tree.kind == "name") == steps.ids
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
        if tree.kind == "sum" and (tree.args[0].kind, tree.args[0].value) == ("name", steps.time):
            times, axes = self._times(steps, tree.args[0], series)
            lags = self.lags(Lag(tree, tree))
            return np.subtract.outer(times, lags), axes + plain_axes(lags.shape)
        if frame and (tree.kind, tree.value) == ("name", steps.time):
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


def _reshaped(node: Node, shape: Shape) -> Node:
    """A gather keeps its form, in which the rules read which elements it takes."""
    if node.settled:
        return ops.reshape(node, shape)
    return gather(node, ops.as_node(ops.positions(shape)))
