"""The symbol whose sum is written as a number of rows."""

from bayesc.expr import Node

SUMS = ("sum", "segment_sum")


class RowMark(str):
    """Names the symbol that is 1 on each row of this outcome. As a weight, it keeps a count from becoming a number."""


def is_rows(node: Node) -> bool:
    return isinstance(node.attr, RowMark)


def is_count(node: Node) -> bool:
    return node.op in SUMS and is_rows(node.args[0])
