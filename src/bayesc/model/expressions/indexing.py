"""Indexes: by label, and by position from 0."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from bayesc.data import Column, Reading, label_of
from bayesc.data.labels import WHOLE_LIMIT
from bayesc.errors import BayesError, DataError, SpecError
from bayesc.expr import Array, interval, ops
from bayesc.model.domains import are_whole, unknown_behind
from bayesc.model.expressions.masks import masked
from bayesc.model.expressions.ranking import written_integer
from bayesc.model.graph import Axis
from bayesc.model.levels import declaration, is_ordered, positions_of, whole_numbers
from bayesc.model.spec.program import choices
from bayesc.model.values import Cells, Item, Value, describe, joined, shape_of
from bayesc.syntax import Tree, quoted

if TYPE_CHECKING:
    from bayesc.model.expressions.evaluator import Evaluator


def index(scope: Evaluator, tree: Tree, items: list[Item]) -> Item:
    (base, *indexes), (name, *trees) = items, tree.args
    if _is_own_row(scope, base, indexes):
        return base
    if _may_be_lag(scope, base, tree):
        raise position_or_lag(tree)
    if scope.inputs.symbolic and _needs_data(base, indexes):
        raise scope.inputs.needs_data(tree)
    if not base.axes:
        fix = f"drop the index, or declare {name.text}[column] ~ ... or size=K"
        raise SpecError(f"{name.text} has one value, so it takes no index", tree.span, fix)
    mask = indexes[0]
    if len(indexes) == 1 and isinstance(mask, Value) and mask.condition and mask.axes:
        return masked(scope, base, mask, tree)
    value = base if isinstance(base, Value) else scope.numbers(base, name)
    if name.kind == "index" and len(value.axes) > 1 and value.axes[0].rows and value.node.unknowns:
        # beta[group][0] is the first element of each row's own vector
        inner = [scope.item(part) for part in name.args]
        if not any(isinstance(item, Value) and item.condition for item in inner[1:]):
            # As beta[group, 0], it shows that the rows differ only by their group.
            return index(scope, Tree("index", None, (*name.args, *trees), tree.span), [*inner, *indexes])
        each_row = Value(ops.data("", np.arange(value.axes[0].length)), value.axes[:1])
        indexes, trees = [each_row, *indexes], [name, *trees]
    elif value.axes[0].rows:
        scope.inputs.reduce(value.node)

    positions, places, used = [], [], 0
    for axis in value.axes:
        count = len(axis.columns) or 1
        if used == len(indexes):
            break
        if used + count > len(indexes):
            fix = f"write {name.text}[{', '.join(axis.columns)}], or a label for each"
            raise SpecError(f"{name.text} needs {count} indexes", tree.span, fix)
        chosen = slice(used, used + count)
        if axis.labels is None:
            positions.append(by_position(scope, axis, indexes[used], trees[used], name.text, value.node.settled))
        else:
            positions.append(by_label(scope, axis, indexes[chosen], trees[chosen], name.text))
        places.append(trees[used])
        used += count
    if used < len(indexes):
        cause = f"{name.text} has {describe(value.axes)}, so this is one index too many"
        raise SpecError(cause, trees[used].span, "drop it; a list of positions takes its own brackets, as in x[[0, 1]]")
    return _taken(scope, value, positions, places)


def by_columns(scope: Evaluator, item: Item, tree: Tree, columns: Sequence[Tree]) -> Item:
    """What has a value for each level, on the rows of these columns: as if the spec had indexed it by them."""
    return index(scope, Tree("index", None, (tree, *columns), tree.span), [item, *map(scope.item, columns)])


def _may_be_lag(scope: Evaluator, base: Item, tree: Tree) -> bool:
    """As `x[t - 1]` is, with both in one table."""
    offset, dataset = tree.args[1], scope.inputs.dataset
    if not (isinstance(base, Cells) and base.column is not None and len(tree.args) == 2 and offset.kind == "sum"):
        return False
    time = dataset.get(offset.args[0].name) if offset.value == ["-"] else None
    own = base.column
    return time is not None and (time.origin, time.shape) == (own.origin, own.shape[:1])


def position_or_lag(tree: Tree) -> SpecError:
    offset = next(index for index in tree.args[1:] if index.kind == "sum")
    base, time = tree.args[0].text, offset.args[0].text
    return SpecError(
        f"{tree.text} could be a lag, which is {base} at an earlier {time}, or a position among the rows",
        tree.span,
        f"for a lag, declare the outcome over {time}, as in y[{time}] ~ ...; "
        f"for a position, write row = {offset.text} and {base}[row]",
    )


def _taken(scope: Evaluator, value: Value, positions: list[Value], trees: list[Tree]) -> Value:
    nodes, axes = scope.aligned(positions, trees)
    shape, rest = value.node.shape, value.axes[len(positions) :]
    flat = nodes[0]
    if len(shape) > 1:
        scope.check_size(shape_of(axes + rest), trees[0])
        flat = ops.add(*(node * int(math.prod(shape[i + 1 :])) for i, node in enumerate(nodes)))
    if rest:
        within = ops.data("", ops.positions(shape_of(rest)), shape_of(rest))
        flat = ops.reshape(flat, flat.shape + (1,) * len(rest) * bool(flat.shape)) + within
    return value._replace(node=ops.take(value.node, flat), axes=axes + rest)


def _needs_data(base: Item, indexes: list[Item]) -> bool:
    """In symbols, a grouped variable is indexed only by its own columns, and other vectors only by numbers."""
    if isinstance(base, Cells) and base.column is None:
        return True
    if base.axes and (columns := base.axes[0].columns):
        return tuple(item.name if isinstance(item, Cells) else "" for item in indexes[: len(columns)]) != columns
    return any(
        item.name if isinstance(item, Cells) else not (item.node.settled or item.node.unknowns) for item in indexes
    )


def _is_own_row(scope: Evaluator, base: Item, indexes: list[Item]) -> bool:
    """As in uranium[county] with both in one table, where the column already gives each row its own."""
    return isinstance(base, Cells) and all(
        isinstance(item, Cells)
        and item.name in scope.inputs.program.group_columns
        and base.column is not None
        and item.column is not None
        and (item.column.origin, item.column.shape) == (base.column.origin, base.column.shape)
        and (item.column.origin.tabular or not item.column.numeric)
        for item in indexes
    )


def by_label(scope: Evaluator, axis: Axis, items: Sequence[Item], trees: Sequence[Tree], name: str) -> Value:
    """The positions on `axis` that the items name."""
    if len(items) == 1 and isinstance(items[0], Value) and (items[0].levels or not items[0].node.settled):
        return _by_random_label(scope, axis, items[0], trees[0], name)
    columns = [_as_labels(scope, item, tree) for item, tree in zip(items, trees, strict=True)]
    if len(columns) > 1:
        axes = next((cells.axes for cells in columns if cells.axes), ())
        for cells, tree in zip(columns, trees, strict=True):
            joined(axes, cells.axes, (trees[0], tree))
        written = scope.inputs.combined([scope.inputs.labels(cells) for cells in columns])._replace(axes=axes)
    else:
        written = scope.inputs.labels(columns[0])
    labels = written.levels or ()
    if labels is axis.labels:
        return Value(written.node, written.axes)
    by_number = any(cells.column is not None and cells.column.texts is None for cells in columns)
    table = positions_of(axis, labels, by_number)
    found = table[written.node.value]
    source = scope.inputs.sources[written.node]

    def fault(position: int) -> BayesError:
        label = labels[written.node.value.flat[position]]
        fix = choices(label, axis.labels or ())
        if source.column.origin.name == "the spec":
            return SpecError(f"{name} has no level {label}", trees[0].span, fix)
        return DataError(f"{source.column.place(position)}: {name} has no level {label}", trees[0].span, fix)

    positions = _checked(scope, written, found, found < 0, fault)
    scope.inputs.looked_up[positions.node] = written.node, axis
    return positions


def _as_labels(scope: Evaluator, item: Item, tree: Tree) -> Cells:
    """An integer in the spec keeps all its digits."""
    number = written_integer(scope, tree)
    if number is not None and abs(number) >= WHOLE_LIMIT:
        return Cells("", Column.of("", str(number)), ())
    return scope.inputs.as_cells(item, tree)


def _by_random_label(scope: Evaluator, axis: Axis, value: Value, tree: Tree, name: str) -> Value:
    labels, low = value.levels, 0.0
    if labels is None:
        low, high = _whole_range(scope, value, tree)
        labels = [label_of(low + i) for i in range(int(min(high - low, axis.length)) + 1)] if low > -np.inf else [""]
    table = positions_of(axis, labels, by_number=True)
    if (table < 0).any():
        label = labels[int(np.argmin(table))] or "any number"
        raise SpecError(f"{tree.text} can be {label}, which is no level of {name}", tree.span, "narrow its prior")
    return Value(ops.take(table, value.node - low), value.axes)


def _whole_range(scope: Evaluator, value: Value, tree: Tree) -> tuple[float, float]:
    name = unknown_behind(value.node)
    names = [name] if name else value.node.unknowns
    if not value.node.unknowns or not (value.condition or any(scope.laws[name].domain.discrete for name in names)):
        raise SpecError(f"an index must be a whole number, which {tree.text} need not be", tree.span)
    return interval(value.node, scope.ranges)


def by_position(scope: Evaluator, axis: Axis, item: Item, tree: Tree, name: str, known: bool) -> Value:
    """`known` says that the vector is data, whose elements are never printed by their positions."""
    extent = f"its {axis.length} elements are numbered from 0 to {axis.length - 1}"
    if states := _states(scope, axis, tree):
        return by_label(scope, states, [item], [tree], name)
    places = _in_given_order(scope, item, tree)
    if places is not None and len(places.levels or ()) == axis.length:
        return Value(places.node, places.axes)
    if isinstance(item, Cells) and item.column is not None and not (item.name and item.column.numeric):
        levels = item.column.labels().levels
        fix = f"{extent}; to index it by label, declare it as {name}[{item.name or 'column'}]"
        if places is not None:
            fix = f"{item.name} has {len(levels)} levels, so give {name} as many values, in their order"
        elif item.name and len(levels) == axis.length:
            fix += f", or give the order of its elements, as in {declaration(item.name, levels)}"
        raise SpecError(f"{name} has no labels, so {tree.text} cannot index it", tree.span, fix)
    value = scope.numbers(item, tree)
    if not value.node.settled:
        low, high = _whole_range(scope, value, tree)
        if low < 0 or high >= axis.length:
            cause = f"{tree.text} runs from {low:g} to {high:g}, which is out of range for {name}"
            raise SpecError(cause, tree.span, extent)
        return Value(value.node, value.axes)
    base = _first_code(scope, item, name, axis.length, known) if isinstance(item, Cells) else 0
    found = value.node.value - 1.0 if base else value.node.value
    if base == 0 and (not found.size or (0 <= found.min() <= found.max() < axis.length and are_whole(found))):
        return Value(value.node, value.axes)
    if base:
        extent = f"the codes of {tree.text} run from 1 to {axis.length}"
    source = scope.inputs.source_of(value.node)

    def fault(position: int) -> BayesError:
        at = position if source is None or source.rows is None else int(np.argmax(source.rows == position))
        number = float(value.node.value.flat[at])
        wrong = "is out of range for" if number.is_integer() else "is not a whole number, so it cannot index"
        cause = f"index {label_of(number)} {wrong} {name}"
        if source is None:
            return SpecError(cause, tree.span, extent)
        fix = extent
        if number == axis.length and not base and tree.kind == "name":
            fix += f"; if {tree.text} counts from 1, write {name}[{tree.text} - 1]"
        return DataError(f"{source.column.place(position)}: {cause}", tree.span, fix)

    with np.errstate(invalid="ignore"):
        bad = ~((found >= 0) & (found < axis.length) & (found % 1 == 0))
    if base is not None:
        return _checked(scope, value, found, bad, fault)
    assert isinstance(item, Cells) and item.column is not None
    if (wrong := bad & ~np.isnan(found)).any():
        raise fault(int(np.argmax(wrong)))
    last, start = axis.length - 1, f"levels {quoted(item.name)} = "
    raise DataError(
        f"{item.column.place()}: neither 0 nor {axis.length} occurs, so it could number the {axis.length} elements "
        f"of {name} from 0 or from 1",
        tree.span,
        f"write {start}seq(0, {last}) or {start}seq(1, {axis.length})",
    )


def _states(scope: Evaluator, axis: Axis, tree: Tree) -> Axis | None:
    """The levels of a Categorical outcome, which number the rows of a plain matrix, as in `moves[state[t - 1]]`."""
    outcome = tree.args[0].name if tree.kind == "index" else ""
    levels = scope.inputs.shared_levels.get(outcome)
    if not levels or outcome not in scope.inputs.program.variables:
        return None
    codes = whole_numbers(levels)
    if codes and not levels.ordered and len(levels) < axis.length:  # some states were never seen
        start = 0 if min(codes) == 0 else 1 if max(codes) == axis.length else None
        return None if start is None else Axis(axis.length, [str(start + i) for i in range(axis.length)])
    return Axis(axis.length, levels) if len(levels) == axis.length else None


def _first_code(scope: Evaluator, codes: Cells, vector: str, count: int, known: bool) -> int | None:
    """The code for the first of `count` elements, which then holds for later rows too. None if it is in doubt."""
    inputs, column = scope.inputs, codes.column
    if column is None or not column.shape or column.kind == "flag" or codes.name not in inputs.dataset:
        return 0
    if codes.name in inputs.program.variables:  # it is observed, so its distribution says what its numbers are
        return 0
    base, numbers = column.given.base, column.numbers()
    if base is None or (base and not known):
        if "0" in (column.given.levels or ()) or not numbers.all() or _indexed_at_zero(scope, vector):
            base = 0
        elif np.isnan(numbers).all():
            return 0
        elif known and column.labels().levels == [str(code + 1) for code in range(min(count, numbers.size + 1))]:
            base = 1
        else:
            return None
    inputs.settle(codes.name, Reading(base=base))
    return base if base in (0, 1) else None


def _indexed_at_zero(scope: Evaluator, vector: str) -> bool:
    """Whether any column that indexes this vector has a 0, as `home` may in `s[home] - s[away]`."""
    dataset = scope.inputs.dataset
    trees = (tree for statement in scope.inputs.program.spec.statements for tree in statement.body.walk())
    picks = (tree.args for tree in trees if tree.kind == "index" and len(tree.args) == 2)
    names = {index.name for base, index in picks if base.text == vector}
    return any(dataset[name].numeric and not dataset[name].numbers().all() for name in names & dataset.keys())


def _in_given_order(scope: Evaluator, item: Item, tree: Tree) -> Value | None:
    """Each value's place among its levels, if their order was declared."""
    if isinstance(item, Value) and tree.name in scope.inputs.declared and item.node.settled:
        item = scope.inputs.as_cells(item, tree)
    if isinstance(item, Value):
        return item if is_ordered(item.levels) else None
    return scope.inputs.labels(item) if item.column is not None and item.column.given.ordered else None


def _checked(scope: Evaluator, written: Value, found: Array, bad: Array, fault: Callable[[int], BayesError]) -> Value:
    """The positions as a leaf. A bad one is refused only if its row is used."""
    inputs = scope.inputs
    source, missing = inputs.source_of(written.node), inputs.missing(written.node)
    if source is None or not found.shape or source.column.origin.name == "the spec":
        inputs.refuse_gaps([written.node])
        if bad.any():
            raise fault(int(np.argmax(bad)))
        return Value(ops.data("", found) if found.shape else ops.number(float(found)), written.axes)
    if missing is not None:
        bad = bad & ~missing
    if bad.any():
        gaps = bad if missing is None else bad | missing
        first = source
        source = source._replace(gaps=gaps, fault=lambda at: fault(at) if not first.lacks(at) else first.refusal(at))
    elif source.fault is None:
        source = source._replace(gaps=missing)
    positions = found if source.gaps is None else np.where(source.gaps, 0, found)
    # Saved statistics are keyed by this name, so it is the spec's: a later file may spell its header otherwise.
    name = (
        written.node.attr if written.node.op == "data" and written.node.attr in inputs.dataset else source.column.header
    )
    return Value(inputs.leaf(name, positions.astype(np.intp, copy=False), source), written.axes)
