"""Keeps some rows of an expression by cutting its data, so that the rest of its structure stays in view."""

from collections.abc import Callable, Sequence

from bayesc.expr import Array, Node, ops, record_of
from bayesc.reach import in_order


def _by_row(node: Node) -> Sequence[int] | None:
    """The arguments whose rows become the node's; None if its rows do not each come from the like rows of those."""
    return record_of(node).rows_from(node)


def _along_rows(root: Node) -> list[Node]:
    return in_order([root], lambda node: [node.args[i] for i in reversed(_by_row(node) or ())])


def row_leaves(root: Node) -> list[Node]:
    """The nodes that each row of `root` is computed from, by their own like rows."""
    return [node for node in _along_rows(root) if _by_row(node) is None]


def select_rows(
    root: Node, rows: Array | range, cuts: dict[Node, Node], cut_data: Callable[[Node], Node] | None = None
) -> Node:
    """`root[rows]`. Calls that share `cuts` share their leaves, which for a range are views of the data."""
    for node in _along_rows(root):
        if node in cuts:
            continue
        if (by_row := _by_row(node)) is not None:
            args = [cuts[arg] if i in by_row else arg for i, arg in enumerate(node.args)]
            cuts[node] = ops.rebuild(node, args, (len(rows), *node.shape[1:]))
        elif node.settled and isinstance(rows, range):
            cuts[node] = ops.data(node.attr if node.op == "data" else "", node.value[rows.start : rows.stop])
        elif node.settled and node.op == "data":
            cuts[node] = cut_data(node) if cut_data else ops.data(node.attr, node.value[rows])
        else:
            cuts[node] = ops.subscript(node, rows)
    return cuts[root]
