"""Which axis a vector of data runs along, beside a value that has a vector for each row or group."""

from bayesc.data import Reading
from bayesc.errors import SpecError
from bayesc.model.inputs import Inputs
from bayesc.model.levels import Levels
from bayesc.model.values import Axes, Value, is_keyed
from bayesc.syntax import Tree


def runs_down(inputs: Inputs, vector: Value, own: Axes, matrix: Value, axes: Axes, trees: tuple[Tree, Tree]) -> bool:
    """Whether `vector` has a value for each row or group of `matrix`, and not one for each element of its rows.

    `own` and `axes` are their axes as they are being broadcast. Where only equal lengths would decide, it is refused.
    """
    first, last = axes[0], axes[-1]
    if not (is_keyed(own[0]) and is_keyed(first)):
        return False
    down = own[0].length == first.length
    if not (len(own) == 1 and vector.axes[0].rows and vector.axes[0].length == last.length > 1) or inputs.symbolic:
        return down and not (last.rows and last == own[0])
    columns = inputs.columns_behind(vector.node)
    loose = {name: column for name, column in columns.items() if not column.origin.tabular}
    is_loose = bool(loose) and len(loose) == len(columns)
    if not down or (is_loose and not own[0].columns and all(column.given.per_level for column in loose.values())):
        for name in loose:
            inputs.settle(name, Reading(per_level=True))
        return False
    in_table = any(column.origin.tabular for column in inputs.columns_behind(matrix.node).values())
    if last.rows or (is_loose and (in_table or _is_by_level(own, vector))):
        name, case = trees[0].text, " and ".join(first.columns) or "row"
        raise SpecError(
            f"{name} has {last.length} values, and {trees[1].text} is {first.length} by {last.length}, "
            f"so they could be one for each {case} or one for each column",
            trees[0].span,
            f"write [{name}] for each {case}, or ({name})[seq(0, {last.length - 1})] for each column",
        )
    return True


def _is_by_level(own: Axes, vector: Value) -> bool:
    """Whether it was matched to levels as it stands, and not gathered from the rows of their column."""
    labels = own[0].labels
    return isinstance(labels, Levels) and labels.column is not None and labels.column.shape != vector.node.shape
