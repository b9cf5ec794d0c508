"""The intervals of `Censored(D, upper=u)`, either end of which may be empty or infinite."""

from math import inf

import numpy as np

from bayesc.expr import Array, Node, ops
from bayesc.model.domains import refusal
from bayesc.model.expressions.gaps import missing_cells
from bayesc.model.inputs import Inputs, Source
from bayesc.syntax import Tree


def read_open_ends(inputs: Inputs, lower: Node, given: dict[str, Node]) -> tuple[Node, Node, Node | None]:
    """The value, the upper end and a flag for the rows that are open below. `given` are Censored's own arguments.

    Such a row is left-censored at its upper end. A row that is open on both sides says nothing, so it is missing.
    """
    upper = given["upper"]
    if not (lower.settled and upper.settled):
        return lower, upper, None
    if (empty := missing_cells(inputs, upper)) is not None:
        upper = _with_values(inputs, upper, np.where(empty, inf, upper.value), None)
    absent = missing_cells(inputs, lower)
    below = np.asarray(lower.value == -inf if absent is None else absent | (lower.value == -inf))
    if not below.any():
        return lower, upper, None
    says_nothing = upper.value == inf
    for keyword, right_censored in (("right", 1), ("event", 0)):
        if keyword in given and given[keyword].settled:
            says_nothing = says_nothing | (given[keyword].value == right_censored)
    gaps = below & says_nothing
    values = np.where(gaps, np.nan, np.where(below, upper.value, lower.value))
    flag = ops.data("open below", (below & ~gaps).astype(np.int8))
    return _with_values(inputs, lower, values, gaps if gaps.any() else None), upper, flag


def _with_values(inputs: Inputs, node: Node, values: Array, gaps: Array | None) -> Node:
    """A leaf whose faults still name the rows of the column behind `node`."""
    source = inputs.source_of(node)
    name = node.attr if node.op == "data" else source.column.header if source else ""
    return inputs.leaf(name, values, Source(source.column, source.rows, gaps) if source else None)


def check_upper_end(inputs: Inputs, upper: Node, tree: Tree) -> None:
    """What is undefined although its data are there, as the log of a negative number is, is no open end."""
    if upper.settled and (undefined := np.isnan(upper.value)).any():
        raise refusal(inputs, upper, int(np.argmax(undefined)), f"{tree.text} is undefined", tree, "correct the value")
