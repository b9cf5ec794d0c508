"""Reads `size=`."""

from bayesc.errors import SpecError
from bayesc.expr import Shape
from bayesc.families import COUNT
from bayesc.model.domains import check_finite, first_outside
from bayesc.model.expressions.evaluator import Evaluator
from bayesc.model.graph import WIDTH
from bayesc.model.values import Cells
from bayesc.syntax import Tree


def size_of(facts: Evaluator, tree: Tree) -> Shape:
    item = facts.item(tree)
    if isinstance(item, Cells) and item.column is None:
        return (WIDTH,)
    node = facts.numbers(item, tree).node
    if node.settled:
        check_finite(facts.inputs, [node], tree)
    if (
        not node.settled
        or node.ndim > 1
        or node.size > 8
        or first_outside(node.value, COUNT._replace(lower=1)) is not None
    ):
        raise SpecError(f"size must be a whole number from 1 up, which {tree.text} is not", tree.span, "write size=K")
    return tuple(int(length) for length in node.value.ravel())
