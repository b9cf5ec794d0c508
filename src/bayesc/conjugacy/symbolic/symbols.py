"""The bridge to sympy, and the normal form in which it puts a function of the unknowns."""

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


def normal_form(function: Tree, kinds: Mapping[str, str]) -> list[list[Tree]]:
    """The function as a sum of [coefficient, function of the unknowns] pairs.

    `kinds` says of each symbol whether it is a `constant`, or an unknown that is `real`, `positive` or in the `unit`
    interval.
    """
    signs = {"constant": {"nonzero": True}, "real": {}, "positive": {"positive": True}, "unit": {"positive": True}}
    symbols = {name: sympy.Symbol(name, real=True, **signs[kind]) for name, kind in kinds.items()}
    unknowns = [symbols[name] for name, kind in kinds.items() if kind != "constant"]
    # x / (1 + x) runs over the unit interval as x runs over the positive numbers, whose signs sympy can tell.
    in_range = {symbols[name]: symbols[name] / (1 + symbols[name]) for name, kind in kinds.items() if kind == "unit"}
    try:
        whole = sympy.expand_trig(to_sympy(function, symbols))
        whole = whole.replace(sympy.Abs, lambda x: _sign(x, unknowns, in_range) * x or sympy.Abs(x))
        whole = whole.replace(sympy.log, lambda argument: _log_of_factors(argument, unknowns, in_range))
        terms = sympy.Add.make_args(sympy.expand(whole, deep=False, power_exp=False, log=False))
        pairs = [_powers_apart(term).as_independent(*unknowns, as_Add=False) for term in terms]
        return [[to_tree(coefficient), to_tree(sympy.powsimp(rest))] for coefficient, rest in pairs]
    except (KeyError, TypeError, OverflowError, ValueError, sympy.PolynomialError):
        return [[1.0, function]]


def _powers_apart(term: Expr) -> Expr:
    """With each power of a product as a product of powers, and common factors taken out of sums."""
    return sympy.expand_power_base(term.replace(lambda part: part.is_Add, sympy.factor_terms))


def _sign(x: Expr, unknowns: list[Expr], in_range: Mapping[Expr, Expr]) -> int:
    """Of a function of the unknowns over their whole range; 0 if it is not known."""
    probe = sympy.factor(x.subs(in_range, simultaneous=True)) if x.has(*unknowns) else sympy.nan
    return 1 if probe.is_positive else -1 if probe.is_negative else 0


def _log_of_factors(argument: Expr, unknowns: list[Expr], in_range: Mapping[Expr, Expr]) -> Expr:
    """The logarithm, with a term of its own for each factor whose sign is known."""
    logs, rest = [], sympy.S.One
    for factor in sympy.Mul.make_args(_powers_apart(sympy.together(argument))):
        base, exponent = factor.as_base_exp()
        sign = _sign(base, unknowns, in_range)
        if sign > 0:
            logs.append(exponent * sympy.log(base))
        elif sign < 0 and exponent.is_integer:
            logs.append(exponent * sympy.log(-base))
            rest *= (-1) ** exponent
        else:
            rest *= factor
    return sympy.Add(*logs, sympy.log(rest))
