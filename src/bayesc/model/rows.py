"""Keeps some rows of an expression by cutting its data, so that the rest of its structure stays in view."""

from collections.abc import Callable, Iterator

from bayesc.expr import Array, Node, ops, record_of


def _row_by_row(node: Node) -> list[Node] | None:
    """The arguments whose rows become the node's; None if its rows do not each come from the like rows of those."""
    positions = record_of(node).rows_from(node)
    return None if positions is None else [node.args[i] for i in positions]


def _along_rows(root: Node) -> Iterator[tuple[Node, list[Node] | None]]:
    seen, stack = set(), [(root, False)]
    while stack:
        node, ready = stack.pop()
        if ready:
            yield node, _row_by_row(node)
        elif node not in seen:
            seen.add(node)
            stack += [(node, True), *((arg, False) for arg in _row_by_row(node) or ())]


def row_leaves(root: Node) -> list[Node]:
    """The nodes that each row of `root` is computed from, by their own like rows."""
    return [node for node, inner in _along_rows(root) if inner is None]


def select_rows(root: Node, rows: Array, cut: Callable[[Node], Node]) -> Node:
    """`root[rows]`, given how to cut each of its `row_leaves`."""
    done: dict[Node, Node] = {}
    for node, inner in _along_rows(root):
        if inner is None:
            done[node] = cut(node)
            continue
        args = list(node.args)
        for i in record_of(node).rows_from(node) or ():
            args[i] = done[args[i]]
        done[node] = ops.rebuild(node, args, (len(rows), *node.shape[1:]))
    return done[root]
