"""Keeps some rows of an expression by cutting its data, so that the rest of its structure stays in view."""

from collections.abc import Callable, Iterator

from bayesc.expr import ELEMENTWISE, Array, Node, ops


def _row_by_row(node: Node) -> list[Node] | None:
    """The arguments whose rows become the node's; None if its rows do not each come from the like rows of those."""
    op, args = node.op, node.args
    if op in ELEMENTWISE or op == "broadcast":
        return [arg for arg in args if arg.ndim == node.ndim and arg.shape[0] == node.shape[0]]
    if op == "take":
        return [args[1]]
    if op == "concatenate" and node.attr:
        return list(args)
    if (
        (op == "reshape" and args[0].shape[:1] == node.shape[:1])
        or (op == "matmul" and args[0].ndim == 2 >= args[1].ndim)
        or (op in ops.REDUCTIONS and 0 not in node.attr)
    ):
        return [args[0]]
    return None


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
        shape = (len(rows), *node.shape[1:])
        if inner is None:
            done[node] = cut(node)
        elif node.op in ("broadcast", "reshape"):
            done[node] = getattr(ops, node.op)(done[inner[0]] if inner else node.args[0], shape)
        elif node.op == "take":
            done[node] = ops.take(node.args[0], done[node.args[1]])
        elif node.op == "matmul":
            done[node] = ops.matmul(done[node.args[0]], node.args[1])
        else:
            chosen = set(inner)
            done[node] = ops.rebuild(node, [done[arg] if arg in chosen else arg for arg in node.args])
    return done[root]
