"""Trees to sympy's expressions, and back."""

from collections.abc import Callable, Mapping

import sympy
from sympy import Expr
from sympy.core.function import AppliedUndef

from bayesc.conjugacy.symbolic.trees import Tree, as_ratio

TO_SYMPY: dict[str, Callable[..., Expr]] = {
    "add": sympy.Add,
    "mul": sympy.Mul,
    "weigh": sympy.Mul,
    "pow": sympy.Pow,
    "div": lambda x, y: x / y,
    "exp": sympy.exp,
    "expm1": lambda x: sympy.exp(x) - 1,
    "log": sympy.log,
    "log1p": lambda x: sympy.log(1 + x),
    "log1mexp": lambda x: sympy.log(1 - sympy.exp(x)),
    "softplus": lambda x: sympy.log(1 + sympy.exp(x)),
    "logaddexp": lambda x, y: sympy.log(sympy.exp(x) + sympy.exp(y)),
    "logistic": lambda x: 1 / (1 + sympy.exp(-x)),
    "logit": lambda x: sympy.log(x) - sympy.log(1 - x),
    "sin": sympy.sin,
    "cos": sympy.cos,
    "abs": sympy.Abs,
    "atan2": sympy.atan2,
}
FROM_SYMPY = {TO_SYMPY[op]: op for op in ("add", "mul", "pow", "exp", "log", "sin", "cos", "abs")}


def to_sympy(tree: Tree, symbols: Mapping[str, Expr]) -> Expr:
    if isinstance(tree, str):
        return symbols[tree]
    if isinstance(tree, list):
        function = TO_SYMPY.get(tree[0]) or sympy.Function(tree[0], real=True)  # the rest pass through unopened
        return function(*(to_sympy(operand, symbols) for operand in tree[1:]))
    ratio = as_ratio(tree)
    return sympy.Float(tree) if ratio is None else sympy.Rational(ratio)


def to_tree(expression: Expr) -> Tree:
    """Raises KeyError for a function that the graph lacks, and TypeError for a number that is not real."""
    if expression.is_Symbol:
        return expression.name
    if isinstance(expression, AppliedUndef):
        return [expression.name, *map(to_tree, expression.args)]
    if expression.is_number:
        return float(expression)
    return [FROM_SYMPY[expression.func], *map(to_tree, expression.args)]
