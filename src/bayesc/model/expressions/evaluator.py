"""Evaluates an expression's tree, from its leaves up, to nodes with axes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from bayesc.data import Column
from bayesc.errors import DataError, SpecError
from bayesc.expr import Interval, Node, Shape, ops
from bayesc.families import Law
from bayesc.model import functions
from bayesc.model.cancelling import combined
from bayesc.model.expressions import comparisons, gaps, groups, indexing, queries, sequences
from bayesc.model.expressions.broadcasting import runs_down
from bayesc.model.graph import Axis
from bayesc.model.inputs import Absent, Grouping, Inputs
from bayesc.model.levels import match_plain_axes, on_levels
from bayesc.model.spec.signatures import is_special, reduces_rows
from bayesc.model.values import Axes, Cells, Item, Value, describe, is_keyed, joined, plain_axes, shape_of
from bayesc.syntax import Statement, Tree, quoted

MOST_ELEMENTS = 10_000_000
_MOST_AXES = 8


class Evaluator:
    """`names` holds what is defined so far, and any other name is data."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self.names: dict[str, Item] = {}
        self.absent: dict[str, Absent] = {}  # the names that could not be, for want of data
        self.count = 0  # of unknown numbers
        self.laws: dict[str, Law] = {}  # of each unknown
        self.ranges: dict[str, Interval] = {}
        self.predictions: set[str] = set()
        self.observed: set[str] = set()
        self.reductions: dict[Tree, Value] = {}  # each is computed once, so a forecast sees its fitted value
        self.group: Grouping | None = None  # inside a statement declared over columns
        self.fitted: Evaluator | None = None  # if these are the rows to predict at: its like on the fitted rows
        self.reduces_new_rows = False  # it is inside `predicted`

    def special(self, tree: Tree) -> Item:
        """A call that evaluates its own arguments. `Scope` has them, as some need whole statements."""
        raise NotImplementedError

    def item(self, root: Tree) -> Item:
        if not root.args:
            return _HANDLERS[root.kind](self, root, [])
        stack: list[Any] = []
        done = self.reductions
        for tree in root.walk(lambda tree: not (tree in done or is_special(tree))):
            if tree in done:
                stack.append(done[tree])
                continue
            if is_special(tree):
                stack.append(self.special(tree))
                continue
            first = len(stack) - len(tree.args)
            result = _HANDLERS[tree.kind](self, tree, stack[first:])
            if type(result) is Value and result.node.op == "number" and not math.isfinite(result.node.attr):
                fault = "is undefined" if math.isnan(result.node.attr) else "is infinite, or too large"
                raise SpecError(f"{tree.text} {fault}", tree.span, "a constant must be finite in double precision")
            if self.inputs.has_gaps and type(result) is Value and _may_skip_data(tree):
                result = result._replace(node=gaps.without_unused_gaps(self.inputs, result.node))
            if tree.kind in ("index", "product") and _runs_over_rows(tree, stack[first:], result):
                done[tree] = result
            stack[first:] = [result]
        return stack[0]

    def value(self, tree: Tree) -> Value:
        return self.numbers(self.item(tree), tree)

    def numbers(self, item: Item, tree: Tree, axes: Axes | None = None) -> Value:
        if isinstance(item, Cells):
            return self.inputs.numbers(item, tree, axes)
        if item.levels is None:
            return item
        column = Column.of(tree.text, list(item.levels))
        if not column.numeric:
            cause = f"the values of {tree.text} are labels, not numbers"
            raise SpecError(cause, tree.span, f'compare it with one, as in {tree.text} == "{item.levels[0]}"')
        return Value(ops.take(column.numbers(), item.node), item.axes)

    def operands(self, items: Sequence[Item], trees: Sequence[Tree]) -> tuple[list[Node], Axes]:
        """Nodes that broadcast together as they are meant to, and the axes of the result."""
        try:
            values = [self.numbers(item, tree) for item, tree in zip(items, trees, strict=True)]
        except DataError as fault:
            raise _if_labels(items, fault) from None
        return self.aligned(values, trees)

    def aligned(
        self, values: Sequence[Value], trees: Sequence[Tree], ranks: Sequence[int] | None = None
    ) -> tuple[list[Node], Axes]:
        """The last `rank` axes of each value are its own, and take no part."""
        ranks = ranks or [0] * len(values)
        if not self.group and any(value.axes and value.axes[0].by for value in values):
            from bayesc.model.expressions.levelwise import spread

            values = spread(self, values, trees, ranks)
        nodes = [value.node for value in values]
        shaped = [i for i, value in enumerate(values) if len(value.axes) > ranks[i]]
        if len(shaped) < 2:
            return nodes, _outer(values[shaped[0]].axes, ranks[shaped[0]]) if shaped else ()
        levels = [values[i].axes[0] for i in shaped if values[i].axes[0].columns]
        outer: dict[int, Axes] = {}
        given, values = values, list(values)
        for i in shaped:
            value = groups.by_group(self, values[i], trees[i]) if self.group and levels else values[i]
            own = on_levels(self.inputs, value, levels[0], trees[i]) if levels else value.axes
            values[i], nodes[i], outer[i] = value._replace(axes=own), value.node, _outer(own, ranks[i])
        deepest = max(outer, key=lambda i: len(outer[i]))
        longest = outer[deepest]
        axes: Axes = ()
        widest = trees[shaped[0]]
        for i, own in outer.items():
            # What has one value for each row or group stays so beside what has a vector for each.
            if len(own) < len(longest) and runs_down(
                self.inputs, given[i], own, given[deepest], longest, (trees[i], trees[deepest])
            ):
                padding = (1,) * (len(longest) - len(own))
                nodes[i] = ops.reshape(nodes[i], nodes[i].shape[: len(own)] + padding + nodes[i].shape[len(own) :])
                own = outer[i] = own + plain_axes(padding)
            wider = joined(axes, own, (widest, trees[i])) if axes else own
            axes, widest = wider, widest if wider == axes else trees[i]
        self.check_size(shape_of(axes), widest)
        for i, own in outer.items() if any(axis.labels for axis in axes) else ():
            match_plain_axes(self.inputs, values[i], own, axes, trees[i])
        return nodes, axes

    def check_size(self, shape: Shape, tree: Tree) -> None:
        if len(shape) > _MOST_AXES:
            raise SpecError(f"{tree.text} has more than the limit of {_MOST_AXES} axes", tree.span)
        if math.prod(shape) > max(MOST_ELEMENTS, 100 * self.inputs.largest):
            cause = f"{tree.text} is too large: it has {math.prod(shape):,} elements"
            raise SpecError(cause, tree.span, f"keep it to at most {MOST_ELEMENTS:,}")

    @contextmanager
    def grouped(self, statement: Statement | None) -> Iterator[Any]:
        """For a statement that may be declared over columns. Yields their `Grouping`."""
        if statement and statement.groups and "by" in statement.span.excerpt:
            self._reduce_rows_first(statement.body)
        self.group = groups.grouping(self, statement) if statement and statement.groups else None
        try:
            yield self.group
        finally:
            self.group = None

    def _reduce_rows_first(self, root: Tree) -> None:
        """In `sum(x - mean(x, by=g))` the rows look their groups up, whatever the statement is declared over."""
        for tree in filter(reduces_rows, root.walk(lambda tree: not is_special(tree))):
            if not tree.keywords and any(reduces_rows(one) and "by" in one.keywords for one in tree.walk()):
                with suppress(SpecError):  # it may need the statement's levels, and is then evaluated with them
                    self.item(tree)


def _if_labels(items: Sequence[Item], fault: DataError) -> DataError:
    """A column in which no value looks like a number is no slip of typing."""
    for item in items:
        column = item.column if isinstance(item, Cells) and item.name else None
        if isinstance(item, Cells) and column is not None and column.kind == "label" and not column.numeric:
            labels, name = column.labels().levels, quoted(item.name)
            if labels and not any(label.lstrip("+-.$€£<> ")[:1].isdigit() for label in labels[:1000]):
                fix = f'write b[{name}] for each level\'s effect, with b[{name}] ~ ...; or ({name} == "{labels[-1]}")'
                return DataError(fault.cause, fault.span, fix)
            break
    return fault


def _runs_over_rows(tree: Tree, items: list[Item], result: Item) -> bool:
    """As `x[0]` and `w @ x` do. Like `mean(x)`, they mean the fitted rows in a forecast too."""
    if any(map(is_keyed, result.axes)) or not any(item.axes and item.axes[0].rows for item in items):
        return False
    if tree.kind == "index":
        return not any(isinstance(item, Cells) and item.name for item in items[1:])
    return isinstance(result, Value) and result.node.settled and all(item.axes[0].rows for item in items if item.axes)


def _may_skip_data(tree: Tree) -> bool:
    return tree.kind in ("index", "and", "or") or (tree.kind, tree.value) == ("call", "where")


def _outer(axes: Axes, rank: int) -> Axes:
    return axes[: len(axes) - rank]


def _name(scope: Evaluator, tree: Tree, _: list[Item]) -> Item:
    if tree.value in scope.absent:
        raise scope.absent[tree.value]
    if tree.value in ("pi", "π") and _is_undefined(scope, tree.value):
        return Value(ops.number(math.pi))
    return scope.names.get(tree.value) or scope.inputs.cells(tree)


def _is_undefined(scope: Evaluator, name: str) -> bool:
    """The fitted rows settle that for the new ones too."""
    inputs = (scope.fitted or scope).inputs
    given = name in inputs.dataset or (scope.reduces_new_rows and name in scope.inputs.dataset)
    return not (given or name in inputs.program.variables or name in inputs.program.group_columns)


def _list(scope: Evaluator, tree: Tree, items: list[Item]) -> Item:
    if not items:
        raise SpecError("this list is empty", tree.span, "give it at least one value")
    if all(item.kind == "string" for item in tree.args):
        return Cells("", Column.of(tree.text, [item.value for item in tree.args]), (Axis(len(items)),))
    if all(item.kind == "numbers" and len(item.value) == len(tree.args[0].value) for item in tree.args):
        matrix = np.array([item.value for item in tree.args])
        return Value(ops.data("", matrix), plain_axes(matrix.shape))
    by_row = any(item.axes and is_keyed(item.axes[0]) for item in items)
    for item, part in zip(items, tree.args, strict=True):
        if not by_row and shape_of(item.axes) != shape_of(items[0].axes):
            cause = f"{part.text} has {describe(item.axes)}, but the list's first item has {describe(items[0].axes)}"
            raise SpecError(cause, part.span, "give every row of a matrix the same length")
    nodes, axes = scope.operands(items, tree.args)
    axes = (*axes[:by_row], Axis(len(items)), *axes[by_row:])  # a list of columns gives each row a vector
    scope.check_size(shape_of(axes), tree)
    return Value(ops.stack(nodes, by_row), axes, all(isinstance(item, Value) and item.condition for item in items))


def _sum(scope: Evaluator, tree: Tree, items: list[Item]) -> Value:
    (first, *rest), axes = scope.operands(items, tree.args)
    terms = [term if sign == "+" else -term for sign, term in zip(tree.value, rest, strict=True)]
    return Value(combined(scope, "add", [first, *terms]), axes)


def _product(scope: Evaluator, tree: Tree, items: list[Item]) -> Item:
    result, start = items[0], 0
    for sign, divisor in zip(tree.value, items[1:], strict=True):
        if sign == "%" and isinstance(divisor, Value) and divisor.node is ops.ZERO:
            raise SpecError(f"{tree.text} is undefined", tree.span, "a remainder needs a divisor other than 0")
    for end in [*(i for i, sign in enumerate(tree.value) if sign == "@"), len(tree.value)]:
        if end > start:
            (first, *rest), axes = scope.operands([result, *items[start + 1 : end + 1]], tree.args[start : end + 1])
            result = Value(_multiplied(scope, first, tree.value[start:end], rest), axes)
        if end < len(tree.value):
            result = functions.matmul(scope, result, items[end + 1], tree.args[end : end + 2])
        start = end + 1
    return result


def _multiplied(scope: Evaluator, first: Node, signs: list[str], factors: list[Node]) -> Node:
    """Data are divided as written, since 49 / 49 is 1 where 49 * (1 / 49) is not."""
    pending = [first]
    for sign, factor in zip(signs, factors, strict=True):
        if sign == "*":
            pending.append(factor)
        elif sign == "%":
            pending = [functions.remainder(combined(scope, "mul", pending), factor)]
        elif factor.settled and all(part.settled for part in pending):
            pending = [ops.div(ops.mul(*pending), factor)]
        else:
            pending.append(combined(scope, "pow", [factor, ops.number(-1.0)]))
    return combined(scope, "mul", pending)


def _power(scope: Evaluator, tree: Tree, items: list[Item]) -> Value:
    nodes, axes = scope.operands(items, tree.args)
    return Value(combined(scope, "pow", nodes), axes)


def _negative(scope: Evaluator, tree: Tree, items: list[Item]) -> Value:
    (node,), axes = scope.operands(items, tree.args)
    return Value(-node, axes)


def _call(scope: Evaluator, tree: Tree, items: list[Any]) -> Item:
    if tree.value == "seq":
        return sequences.seq(scope, tree, items)
    if tree.value in ("mean", "sd"):
        items = [gaps.skipping_gaps(scope.inputs, scope.numbers(items[0], tree.args[0]))]
    return (queries.query if tree.value in ("P", "E", "Q") else functions.call)(scope, tree, items)


_HANDLERS: dict[str, Callable[[Evaluator, Tree, list[Any]], Any]] = {
    "number": lambda scope, tree, _: Value(ops.number(tree.value)),
    "numbers": lambda scope, tree, _: Value(ops.data("", tree.value), (Axis(len(tree.value)),)),
    "string": lambda scope, tree, _: Cells("", Column.of(tree.text, tree.value)),
    "name": _name,
    "list": _list,
    "sum": _sum,
    "product": _product,
    "power": _power,
    "negative": _negative,
    "comparison": comparisons.compare,
    **dict.fromkeys(("and", "or", "not"), comparisons.logic),
    "index": indexing.index,
    "call": _call,
    "given": lambda scope, tree, items: items,
}
