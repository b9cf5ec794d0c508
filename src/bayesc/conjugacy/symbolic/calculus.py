"""Questions for sympy, in plain data, so that `asking.ask_sympy` can keep the answers."""

from collections.abc import Mapping, Sequence

import sympy
from sympy import Expr

from bayesc.conjugacy.symbolic.symbols import to_sympy, to_tree
from bayesc.conjugacy.symbolic.trees import Tree


def real_symbols(positive: Mapping[str, bool]) -> dict[str, Expr]:
    return {name: sympy.Symbol(name, real=True, positive=known or None) for name, known in positive.items()}


def expectation(target: Tree, scores: Sequence[Tree], random: str, positive: Mapping[str, bool]) -> Tree | None:
    """The mean of `target` over the symbol `random`, if it follows from each score's having a mean of 0.

    That holds throughout an exponential family, whose scores and curvatures are linear in the same statistics.
    """
    symbols = real_symbols(positive)
    means: dict[Expr, Expr] = {}

    def mean_of(tree: Tree) -> Expr:
        terms = sympy.Add.make_args(sympy.expand(to_sympy(tree, symbols)))
        pairs = (sympy.factor_terms(term).as_independent(symbols[random], as_Add=False) for term in terms)
        return sympy.Add(*(c if rest.is_number else c * means.setdefault(rest, sympy.Dummy()) for c, rest in pairs))

    mean = mean_of(target)
    if means:
        solved = sympy.solve([mean_of(score) for score in scores], list(means.values()), dict=True)
        mean = mean.subs(solved[0]) if solved else mean
    mean = sympy.factor(mean)
    return None if mean.has(*means.values()) else to_tree(mean)


def factors(function: Tree, varying: Sequence[str], positive: Mapping[str, bool]) -> list[Tree]:
    """A function as two factors: all that is free of the `varying` symbols, and the rest."""
    symbols = real_symbols(positive)
    whole = sympy.factor(sympy.expand_power_exp(sympy.expand_power_base(to_sympy(function, symbols))))
    free, rest = whole.as_independent(*(symbols[name] for name in varying), as_Add=False)
    return [to_tree(free), to_tree(sympy.powsimp(rest, combine="exp"))]


def vanishes(function: Tree, names: Sequence[str]) -> bool:
    """Whether sympy can show it to be 0, for real symbols or else for positive ones."""
    forms = (to_sympy(function, real_symbols(dict.fromkeys(names, positive))) for positive in (False, True))
    return any(sympy.simplify(form) == 0 for form in forms)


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
