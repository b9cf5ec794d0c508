"""The part of an expression that can be infinite at a pole."""

from bayesc.expr import ops
from bayesc.expr.node import Node, find
from bayesc.expr.reuse import reused


@reused
def singular_part(node: Node) -> Node:
    """Without the terms that have no pole. They change no verdict on an integral, but a large one hides the growth."""
    singular = [arg for arg in node.args if divisors(arg)] if node.op in ("add", "mul") else []
    if node.op == "add" and singular:
        return ops.broadcast(ops.add(*map(singular_part, singular)), node.shape)
    if len(singular) == 1 and (kept := singular_part(singular[0])) is not singular[0]:
        return ops.mul(*(kept if arg is singular[0] else arg for arg in node.args))
    return node


def divisors(node: Node) -> list[Node]:
    """The expressions of unknowns by which it divides."""
    return [part.args[0] for part in find([node], "pow") if part.unknowns and ops.split_power(part)[1] < 0]
