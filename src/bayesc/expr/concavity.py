"""In which unknowns an expression is concave, by the rules of composition. It is never claimed wrongly."""

from collections.abc import Iterator, Mapping

from bayesc.expr.intervals import interval
from bayesc.expr.node import Interval, Node
from bayesc.expr.operations.record import Move, record_of

_CONCAVE, _AFFINE, _CONVEX = 1, 0, -1
_SUMS = frozenset({"add", "sum", "broadcast", "reshape", "segment_sum"})
# These also rise with each argument, which may therefore curve the same way.
_RISING = dict.fromkeys(("exp", "softplus", "logaddexp", "logsumexp"), _CONVEX) | {"log_Phi": _CONCAVE}


def not_concave(root: Node, ranges: Mapping[str, Interval], held: frozenset[str] = frozenset()) -> frozenset[str]:
    """The unknowns `held`, and more: for any fixed values of these, `root` is concave in all the others together."""
    pending, seen = [(root, _CONCAVE)], set()
    while pending:
        node, shape = wanted = pending.pop()
        if wanted in seen or node.unknowns <= held or node.op == "unknown":
            continue
        seen.add(wanted)
        for arg, needed in _needs(node, shape, ranges, held):
            if needed is None:
                held |= arg.unknowns
            else:
                pending.append((arg, needed))
    return held


def _needs(
    node: Node, shape: int, ranges: Mapping[str, Interval], held: frozenset[str]
) -> Iterator[tuple[Node, int | None]]:
    """How the arguments must curve for the node to have this `shape`; None for one that must be held still."""
    record = record_of(node)
    if node.op in _SUMS or isinstance(record, Move) or _RISING.get(node.op) == shape:
        operands = record.operands(node)
        yield from ((arg, shape if k < len(operands) else None) for k, arg in enumerate(node.args))
    elif node.op in ("mul", "weigh", "matmul"):
        moving = max((arg for arg in node.args if not arg.unknowns <= held), key=lambda arg: arg.size)
        others = [arg for arg in node.args if arg is not moving]
        for other in others:
            yield other, None
            if shape and moving.op != "unknown":
                low, high = interval(other, ranges)
                shape *= 1 if low >= 0 else -1 if high <= 0 else _AFFINE
        yield moving, shape if len(others) == len(node.args) - 1 else None
    elif shape == _CONVEX and (node.op == "abs" or (node.op == "pow" and _is_two(node.args[1]))):
        yield node.args[0], _AFFINE
    else:
        yield node, None


def _is_two(node: Node) -> bool:
    return node.op == "number" and node.attr == 2
