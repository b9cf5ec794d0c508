"""Element-wise expressions as plain lists, which are what sympy is asked about and what the cache keeps.

A tree is a number, the name of a symbol, or a list of an operation and its operands.
"""

import math
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any, TypeAlias

from bayesc.expr import Node, ops, walk

Tree: TypeAlias = Any

_HIGHEST_DEGREE = 24
_SUMS = frozenset({"add", "log1p", "logit"})
_EXPONENTIALS = frozenset({"expm1", "softplus", "log1mexp", "logistic", "logaddexp", "sin", "cos"})  # each holds a sum


def as_ratio(number: float) -> Fraction | None:
    """The fraction that a number was most likely meant as."""
    ratio = Fraction(number).limit_denominator(10**9) if math.isfinite(number) else None
    return ratio if ratio is not None and abs(ratio - number) <= 4e-16 * abs(number) else None


def is_dense(tree: Tree) -> bool:
    """Whether sympy would read into it a polynomial of a degree that it would never finish factoring."""
    if not isinstance(tree, list):
        return False
    return (tree[0] in _SUMS | _EXPONENTIALS and _degree(tree) > _HIGHEST_DEGREE) or any(map(is_dense, tree[1:]))


def _degree(tree: Tree) -> int:
    """To sympy, x^(p / q), exp(p x) and cos(p x) are all of degree p."""
    if not isinstance(tree, list):
        return int(isinstance(tree, str))
    op, *operands = tree
    if op == "pow":
        return max(_degree(operands[0]), 1) * _multiple(operands[1])
    if op == "exp" or op in _EXPONENTIALS:
        return max(_multiple(operand) * _degree(operand) for operand in operands)
    return (sum if op in ("mul", "weigh", "div") else max)(map(_degree, operands))


def _multiple(exponent: Tree) -> int:
    if isinstance(exponent, list):
        # A fraction that is added counts too, as exp(x + p / q) holds exp(1 / q) to the power p.
        parts = [part for part in exponent[1:] if exponent[0] == "mul" or not _is_integer(part)]
        return (math.prod if exponent[0] == "mul" else max)([1, *map(_multiple, parts)])
    ratio = None if isinstance(exponent, str) else as_ratio(exponent)
    return abs(ratio.numerator) if ratio else 1


def _is_integer(tree: Tree) -> bool:
    return isinstance(tree, int | float) and tree % 1 == 0


def to_node(tree: Tree, symbols: Mapping[str, Node]) -> Node:
    if isinstance(tree, str):
        return symbols[tree]
    if isinstance(tree, list):
        return ops.build(tree[0], *(to_node(operand, symbols) for operand in tree[1:]))
    return ops.number(tree)


def to_tree(root: Node, opens: Callable[[Node], bool], symbols: dict[Node, str]) -> Tree:
    """The tree of a small expression. Each node that fails `opens` is a symbol, which is added to `symbols`."""
    trees: dict[Node, Tree] = {}
    for node in walk([root], lambda node: node.op == "broadcast" or opens(node)):
        if node.op == "number":
            trees[node] = node.attr
        elif node.op == "broadcast":
            trees[node] = trees[node.args[0]]
        elif node.args and opens(node):
            trees[node] = [node.op, *(trees[arg] for arg in node.args)]
        else:
            trees[node] = symbols.setdefault(node, f"s{len(symbols)}")
    return trees[root]
