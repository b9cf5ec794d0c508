"""The symbol whose sum is written as a number of rows."""

from bayesc.expr import Node


class RowMark(str):
    """Names the symbol that is 1 on each row of this outcome. As a weight, it keeps a count from becoming a number."""


def is_rows(node: Node) -> bool:
    return isinstance(node.attr, RowMark)
