"""Element-wise expressions as plain lists, which are what sympy is asked about and what the cache keeps.

A tree is a number, the name of a symbol, or a list of an operation and its operands.
"""

import json
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeAlias

from bayesc import cache
from bayesc.expr import Node, ops, walk

Tree: TypeAlias = Any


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


def ask_sympy(function: str, *arguments: Any) -> Any:
    """What that function of `calculus` returns for plain data. Only the first call ever made imports sympy."""
    return _answer(function, json.dumps(arguments))


@lru_cache(maxsize=4096)
def _answer(function: str, arguments: str) -> Any:
    def compute() -> Any:
        from bayesc.conjugacy import calculus

        return getattr(calculus, function)(*json.loads(arguments))

    sources = tuple(Path(__file__).with_name(name) for name in ("calculus.py", "symbols.py"))
    return cache.remember(function, arguments, compute, sources)
