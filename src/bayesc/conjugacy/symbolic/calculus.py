"""Questions for sympy, in plain data, so that `trees.ask_sympy` can keep the answers."""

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
