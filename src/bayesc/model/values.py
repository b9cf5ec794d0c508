"""What an expression evaluates to, and how the axes of two values combine."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from bayesc.data import Column
from bayesc.errors import SpecError, plural
from bayesc.expr import Dimension, Node, Shape
from bayesc.model.graph import Axis
from bayesc.syntax import Tree, quoted

Axes: TypeAlias = tuple[Axis, ...]


class Value(NamedTuple):
    node: Node
    axes: Axes = ()
    condition: bool = False  # it is true or false, so as an index it is a mask
    levels: Sequence[str] | None = None  # the node holds positions among these labels


class Cells(NamedTuple):
    """Data, or text in the spec. What uses them decides whether they are numbers or labels."""

    name: str  # empty for text in the spec
    column: Column | None  # None for a symbol
    axes: Axes = ()


Item: TypeAlias = Value | Cells


def plain_axes(shape: Shape) -> Axes:
    return tuple(map(Axis, shape))


def shape_of(axes: Axes) -> Shape:
    return tuple([axis.length for axis in axes])


def is_keyed(axis: Axis) -> bool:
    """Whether its positions are rows or groups, each of which stands for a separate case."""
    return axis.rows or bool(axis.columns)


def describe(axes: Axes) -> str:
    """Completes "it has ..."."""
    if not axes:
        return "one value"
    if len(axes) > 1:
        return f"shape {' by '.join(str(axis.length) for axis in axes)}"
    each = f", one for each {' and '.join(axes[0].columns)}" if axes[0].columns else ""
    return f"{axes[0].length} {plural('value', axes[0].length)}{each}"


def joined(first: Axes, second: Axes, trees: tuple[Tree, Tree]) -> Axes:
    """The axes of an element-wise result. Lengths broadcast as in NumPy, and labels must agree."""
    if first == second or not second:
        return first
    extra = len(first) - len(second)
    pairs = zip(first[max(extra, 0) :], second[max(-extra, 0) :], strict=True)
    shared = [_joined_axis(one, other) for one, other in pairs]
    if None in shared:
        raise _mismatch(first, second, trees)
    return (*(first[:extra] if extra >= 0 else second[:-extra]), *filter(None, shared))


def _joined_axis(one: Axis, other: Axis) -> Axis | None:
    if one.columns and other.columns:
        return one if one.labels is other.labels or one.labels == other.labels else None
    if (one.columns and other.rows) or (other.columns and one.rows):
        return None  # rows come in any order
    if one.length != other.length:
        short, long = (one, other) if one.length == 1 else (other, one)
        return long if short.length == 1 and not short.columns else None
    if one.labels and other.labels and one.labels != other.labels:
        return None
    return other if other.labels or (other.rows and not one.labels) else one


def _mismatch(first: Axes, second: Axes, trees: tuple[Tree, Tree]) -> SpecError:
    cause = f"{trees[0].text} has {describe(first)}, but {trees[1].text} has {describe(second)}"
    for one, other in zip(first[::-1], second[::-1], strict=False):
        if one.labels and other.labels and one.length == other.length and one.labels != other.labels:
            if lone := next((label for label in one.labels if label not in other.positions), None):
                cause = f"{trees[0].text} has the level {lone}, and {trees[1].text} has not"
                return SpecError(cause, trees[1].span, "give them the same levels, or index each by its columns")
            cause = f"{trees[0].text} and {trees[1].text} have the same levels, but in different orders"
            return SpecError(cause, trees[1].span, "give both of their columns the same `levels`")
    for tree, axes, others in ((trees[0], first, second), (trees[1], second, first)):
        if axes[0].columns and is_keyed(others[0]):
            index = ", ".join(map(quoted, axes[0].columns))
            fix = f"write {tree.text if tree.kind == 'name' else 'x'}[{index}] to give each row its own"
            return SpecError(cause, tree.span, fix)
        if len(axes[0].columns) == 1 and isinstance(axes[0].length, Dimension):
            return SpecError(cause, tree.span, f"give data, or declare levels {quoted(axes[0].columns[0])} = [...]")
    return SpecError(cause, trees[1].span, "give them the same length and labels: nothing is recycled or cut")
