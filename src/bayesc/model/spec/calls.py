"""Checks the functions and queries that an expression calls, which needs no data."""

from bayesc.errors import SpecError, nearest
from bayesc.model.functions import ELEMENTWISE, REDUCTIONS
from bayesc.model.spec.distributions import is_distribution
from bayesc.syntax import Tree

QUERIES = {"P": "P(condition)", "E": "E(expression)", "Q": "Q(expression, p)"}

_USAGES = {name: f"{name}(x)" for name in (*ELEMENTWISE, *REDUCTIONS, "softmax")} | QUERIES
_USAGES |= {"seq": "seq(a, b, step)", "where": "where(condition, a, b)", "summary": "summary(n=25, mean=7.1, sd=3.1)"}

_TRANSLATIONS = {
    **dict.fromkeys(("sigmoid", "expit", "inv_logit", "invlogit", "ilogit", "plogis"), "logistic(x)"),
    **dict.fromkeys(("ifelse", "if_else", "switch"), "where(condition, a, b)"),
    **dict.fromkeys(("pr", "prob", "probability"), "P(condition)"),
    **dict.fromkeys(("length", "size", "count"), "len(x)"),
    **dict.fromkeys(("dot", "inprod"), "x @ y"),
    **dict.fromkeys(("pow", "power"), "x^y"),
    **dict.fromkeys(("std", "stdev"), "sd(x)"),
    **dict.fromkeys(("range", "arange"), "seq(a, b), which includes both ends"),
    "ln": "log(x)",
    "pnorm": "Phi(x)",
    "c": "a list, as in [1, 2, 3]",
    "var": "sd(x)^2 over elements, or E(x^2) - E(x)^2 for a posterior variance",
    "median": "Q(x, 0.5) for a posterior median",
    "quantile": "Q(x, p)",
}


def check_calls(root: Tree, *, observing: bool = False) -> list[Tree]:
    """Returns the queries and the names that `root` holds. `summary` may be all of an `observe`."""
    found, stack = [], [(root, False)]
    while stack:
        tree, in_query = stack.pop()
        if tree.kind == "name":
            found.append(tree)
        elif tree.kind == "call":
            if tree.value == "summary":
                _check_summary(tree, observing and tree is root)
            else:
                _check_call(tree, in_query)
            if tree.value in QUERIES:
                in_query = True
                found.append(tree)
        stack += [(arg, in_query) for arg in reversed(tree.args)]
    return found


def _check_call(tree: Tree, in_query: bool) -> None:
    name = tree.value
    if name not in _USAGES:
        raise _unknown(tree)
    fix, count = f"write {_USAGES[name]}", len(tree.positional)
    given = tree.args[-1] if tree.args and tree.args[-1].kind == "given" else None
    if given and name not in QUERIES:
        raise SpecError(
            f"a bar stands only in a query, and {name} is none", given.span, "for either condition use `or`"
        )
    for arg in (*tree.args, *(given.args if given else ())):
        if arg.kind == "keyword":
            raise SpecError(f"{name} takes no keywords", arg.span, "to compare, write ==" if name in QUERIES else fix)
    if name == "Q" and given and count == 1 and len(given.args) > 1:  # Q(x | condition, p)
        count += 1
    if name == "seq" and count == 2:
        count += 1
    if count != _USAGES[name].count(",") + 1 and not (name in ("min", "max") and count):
        raise SpecError(f"{name} is given {count} argument{'s' * (count != 1)}", tree.span, fix)
    if name in QUERIES and in_query and not given:
        raise SpecError(
            "a query nested inside another must say what it is given",
            tree.span,
            "name the predictions after a bar, as in P(P(p > 0.3 | future) > 0.95); for today's value, name the query",
        )


def _check_summary(tree: Tree, allowed: bool) -> None:
    usage = _USAGES["summary"]
    if not allowed:
        raise SpecError("summary(...) stands in for a variable's data", tree.span, f"write observe y = {usage}")
    keywords = tree.keywords
    if len(keywords) < len(tree.args) or not {"n", "mean"} <= keywords.keys() <= {"n", "mean", "sd"}:
        raise SpecError("summary takes n=, mean= and, where the spread matters, sd=", tree.span, f"write {usage}")


def _unknown(tree: Tree) -> SpecError:
    name = tree.value
    span = tree.span._replace(end=tree.span.start + len(name))
    if is_distribution(name):
        return SpecError(f"{name} is a distribution, not a value", span, f"declare a variable: x ~ {name}(...)")
    if name.lower() in _TRANSLATIONS:
        fix = f"write {_TRANSLATIONS[name.lower()]}"
    elif close := nearest(name, _USAGES):
        fix = f"did you mean {close}?"
    else:
        fix = f"to multiply, write *; the functions are {' '.join(_USAGES)}"
    return SpecError(f"there is no function {name}", span, fix)
