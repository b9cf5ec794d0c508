"""`P`, `E` and `Q`. The arguments are the body, the event (1 if none) and the probability (0 but for `Q`)."""

from collections.abc import Sequence

from bayesc.expr.algebra import ONE, ZERO, joint_shape
from bayesc.expr.node import Node, Query, intern, walk
from bayesc.expr.operations.elementwise import with_rows
from bayesc.expr.operations.record import Operation, Step, operation


def query(kind: str, body: Node, event: Node = ONE, probability: Node = ZERO, given: tuple[str, ...] = ()) -> Node:
    shape = joint_shape(body.shape, joint_shape(event.shape, probability.shape))
    return intern("query", (body, event, probability), shape, Query(kind, given))


@operation("query")
class Question(Operation):
    def rebuild(self, node: Node, args: Sequence[Node]) -> Node:
        return query(node.attr.kind, args[0], args[1], args[2], node.attr.given)

    def step(self, node: Node) -> Step:
        raise ValueError("a query has no value until it is answered")

    def rows_from(self, node: Node) -> Sequence[int]:
        return with_rows(node)

    def spell(self, node: Node, texts: list[str]) -> str:
        return f"{node.attr.kind}({texts[0]})"


def queries_in(*roots: Node) -> list[Node]:
    """The outermost ones."""
    return [part for part in walk(roots, lambda part: not part.settled and part.op != "query") if part.op == "query"]
