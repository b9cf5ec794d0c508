"""Which element depends on which."""

from collections.abc import Callable, Iterator

from bayesc.expr.functions import ELEMENTWISE
from bayesc.expr.node import Node, walk


def bottlenecks(root: Node, random: Callable[[Node], bool]) -> Iterator[Node]:
    """From the root down, each node that the root depends on element by element, and on nothing else that is random."""
    frontier = {root}
    for node in reversed(list(walk([root], lambda node: random(node) and passes(node)))):
        if node in frontier:
            if len(frontier) == 1:
                yield node
            if not passes(node):
                return
            frontier.remove(node)
            frontier.update(arg for arg in node.args if random(arg))


def passes(node: Node) -> bool:
    """Whether each element depends on just the matching elements of the arguments."""
    return node.op in ELEMENTWISE or node.op == "broadcast"
