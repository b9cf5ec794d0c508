"""Evaluates expressions that read steps: lags, `first` and `last`, and statements over a time column.

Inside a frame every value has one row for each of the frame's steps, so the rest of the language needs to know nothing
of time. The parts of an expression that do know of it are evaluated here first, and handed to the plain evaluator.
"""

from __future__ import annotations

import numpy as np

from bayesc.errors import SpecError
from bayesc.expr import Node, Shape, ops
from bayesc.expr.rewrite import gather
from bayesc.families.laws.stepwise import StepIndex
from bayesc.model.expressions import indexing
from bayesc.model.functions import reduced
from bayesc.model.series.elements import Elements, Whole, selected
from bayesc.model.series.positions import StepScope
from bayesc.model.series.steps import Frame, Steps, steps_of
from bayesc.model.spec.signatures import is_special, is_total, runs_down
from bayesc.model.spec.timing import lag_in
from bayesc.model.values import Axes, Cells, Item, Value, plain_axes, shape_of
from bayesc.syntax import Tree, name_at

_PLAIN = ("number", "numbers", "string")


class SeriesEvaluator(StepScope):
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
        found, lagged = set[Tree](), set[Tree]()
        for tree in root.walk():
            if lag_in(tree, self.timeline.times) or not lagged.isdisjoint(tree.args):
                lagged.add(tree)
            if tree.kind == "name":
                moves = (
                    tree.value in self.series or tree.value in self.frame.steps.columns or self._is_of_steps(tree.value)
                )
            elif is_total(tree):
                moves = tree in lagged or (tree.args[0] in found and self._has_vectors(tree.args[0]))
            elif runs_down(tree):
                if tree in lagged:
                    cause = f"{tree.text} would run over all the steps, where a lag belongs to one"
                    raise SpecError(cause, tree.span, "give the lag a series of its own, and use that here")
                moves = False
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
        if self.timeline.goes_by_step(base.name) or lag_in(tree, self.timeline.times):
            return True
        own = self.frame and any(one.name == self.frame.steps.time for one in indexes)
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
            return selected(self.inputs, steps.table.keys[name], frame.rows)
        if name == steps.time:
            return Cells(name, steps.calendar.column(frame.times), (frame.axis,))
        return selected(self.inputs, steps.table.keys[name], steps.series_rows[frame.series])

    def _along_frame(self, elements: Elements, tree: Tree) -> Item:
        names = [name_at(column, tree.span) for column in elements.steps.columns]
        return self._elements_at(elements, Tree("index", None, (tree, *names), tree.span))

    def _in_frame(self, tree: Tree) -> Item:
        """What does not mention the steps may still have a value for each row, step or series."""
        frame = self.frame
        assert frame
        item = self.timeline.outside(self, tree, frame)
        if isinstance(item, Value) and (steps := steps_of(item)):
            return self._along_frame(Whole(steps, item), tree)
        if item.axes and (columns := item.axes[0].columns) and set(columns) <= set(frame.steps.columns):
            return indexing.by_columns(self, item, tree, [name_at(column, tree.span) for column in columns])
        return item

    def _total_within_steps(self, tree: Tree) -> Value:
        assert self.frame
        name, x = tree.value, self.value(tree.args[0]).node
        if x.ndim < 2:
            cause = f"{tree.text} would run over all the steps, where a lag belongs to one"
            raise SpecError(cause, tree.span, "give it a vector of lags, as in sum(x[t - seq(1, 3)])")
        return Value(reduced(name, x, tuple(range(1, x.ndim))), (self.frame.axis,))

    def _index(self, tree: Tree) -> Item:
        base, *indexes = tree.args
        if self.inputs.program.is_mask(indexes[0]):
            return self._masked(tree)
        if base.name in self.series:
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
        if self.frame and all(one.name in steps.columns for one in indexes):
            return self.item(base)
        positions, axes, rest = self.positions(steps, tree)
        with self.framed(Frame(steps, positions.ravel())):
            item = self.item(base)
        if lag and isinstance(item, Cells) and item.name not in self.inputs.program.labelled:
            item = item._replace(name=tree.text)  # formulas tell it from the column itself
        return self._shaped(item, axes, rest, tree)

    def _masked(self, tree: Tree) -> Item:
        """The condition in `level[year > 1900]` is judged at every step."""
        item = self.outside(tree.args[0])
        steps = steps_of(item)
        with self.framed(Frame(steps, np.arange(steps.length)) if steps else None):
            masks = [self.item(part) for part in tree.args[1:]]
        if steps and masks[0].axes and masks[0].axes[0].length == steps.length:
            masks[0] = masks[0]._replace(axes=(steps.axis, *masks[0].axes[1:]))
        return indexing.index(self, tree, [item, *masks])

    def _steps_with(self, base: Tree, count: int) -> Steps | None:
        """Outside a statement over steps, the number of indexes says whether a column is read as a panel."""
        timeline = self.timeline
        fitting = (name for name, columns in timeline.columns.items() if len(columns) == count)
        name = base.name if base.name in timeline.columns else next(fitting, None)
        if name is None:
            return None
        return timeline.steps(self, timeline.columns[name], self.inputs.program.variables[name].first.body)

    def _elements_at(self, elements: Elements, tree: Tree) -> Item:
        positions, axes, rest = self.positions(elements.steps, tree)
        lag = lag_in(tree, self.timeline.times)
        lags = self.lags(lag) if lag else None
        offset = "" if lags is None else " - lag" if lags.ndim else f" - {lags}"
        value = elements.at(self.inputs, positions.ravel(), tree.args[0], StepIndex(elements.steps.columns, offset))
        return self._shaped(value, axes, rest, tree)

    def _shaped(self, item: Item, axes: Axes, rest: list[Tree], tree: Tree) -> Item:
        """`item` has a row for each position, and `axes` are those of the positions."""
        if rest:
            each = Value(ops.data("", np.arange(item.axes[0].length)), item.axes[:1])
            whole = Tree("index", None, (name_at("", tree.args[0].span), tree.args[1], *rest), tree.span)
            value = self.numbers(item, tree) if isinstance(item, Cells) else item
            item = indexing.index(self, whole, [value, each, *map(self.item, rest)])
        axes = (*axes, *item.axes[1:])
        if shape_of(axes) == shape_of(item.axes):
            return item._replace(axes=axes)
        value = self.numbers(item, tree) if isinstance(item, Cells) else item
        return value._replace(node=_reshaped(value.node, shape_of(axes)), axes=axes)


def _reshaped(node: Node, shape: Shape) -> Node:
    """A gather keeps its form, in which the rules read which elements it takes."""
    if node.settled:
        return ops.reshape(node, shape)
    return gather(node, ops.positions(shape))
