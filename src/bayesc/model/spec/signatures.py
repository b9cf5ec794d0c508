"""Every function that an expression may call: how it is written, and what it gives."""

from typing import NamedTuple

from bayesc.syntax import Tree


class Signature(NamedTuple):
    usage: str
    description: str
    least: int = 1  # positional arguments
    most: int | None = 1
    keywords: tuple[str, ...] = ()


def _reduction(name: str, description: str, most: int | None = 1) -> Signature:
    return Signature(f"{name}(x)", f"{description}; for each level with by=, or along axis=", 1, most, ("by", "axis"))


SIGNATURES = {
    "exp": Signature("exp(x)", "e to the power x"),
    "expm1": Signature("expm1(x)", "exp(x) - 1, accurate near 0"),
    "log": Signature("log(x)", "the natural logarithm"),
    "log10": Signature("log10(x)", "the logarithm to base 10"),
    "log1p": Signature("log1p(x)", "log(1 + x), accurate near 0"),
    "sqrt": Signature("sqrt(x)", "the square root"),
    "abs": Signature("abs(x)", "the absolute value"),
    "gamma": Signature("gamma(x)", "the gamma function; n! is gamma(n + 1)"),
    "lgamma": Signature("lgamma(x)", "the logarithm of the gamma function"),
    "logit": Signature("logit(p)", "the log odds, log(p / (1 - p))"),
    "logistic": Signature("logistic(x)", "1 / (1 + exp(-x)), the inverse of logit"),
    "softplus": Signature("softplus(x)", "log(1 + exp(x))"),
    "Phi": Signature("Phi(x)", "the standard Normal distribution function"),
    "sin": Signature("sin(x)", "the sine of an angle in radians"),
    "cos": Signature("cos(x)", "the cosine of an angle in radians"),
    "tan": Signature("tan(x)", "the tangent of an angle in radians"),
    "tanh": Signature("tanh(x)", "the hyperbolic tangent"),
    "atan2": Signature("atan2(y, x)", "the angle of the point (x, y), from -pi to pi", 2, 2),
    "floor": Signature("floor(x)", "the greatest integer that is not above x"),
    "ceil": Signature("ceil(x)", "the least integer that is not below x"),
    "round": Signature("round(x)", "the nearest integer, halves going to the even one; or round(x, digits)", 1, 2),
    "where": Signature("where(condition, a, b)", "a where the condition holds, and b elsewhere", 3, 3),
    "sum": _reduction("sum", "the sum of the elements"),
    "prod": _reduction("prod", "the product of the elements"),
    "mean": _reduction("mean", "the mean of the elements"),
    "sd": _reduction("sd", "the standard deviation of the elements, dividing by n - 1"),
    "len": _reduction("len", "the number of rows or elements"),
    "min": _reduction("min", "the least element, or the least of several arguments", None),
    "max": _reduction("max", "the greatest element, or the greatest of several arguments", None),
    "logsumexp": _reduction("logsumexp", "log(sum(exp(x))), without overflow"),
    "softmax": Signature("softmax(x)", "exp(x), scaled to sum to 1 over the last axis"),
    "rank": Signature("rank(x)", "each element's place, from 1 for the least; within groups with by=", 1, 1, ("by",)),
    "cumsum": Signature("cumsum(x)", "the running total; within groups with by=", 1, 1, ("by",)),
    "sort": Signature("sort(x)", "the elements in ascending order, as a plain vector"),
    "seq": Signature("seq(a, b, step)", "evenly spaced numbers, both ends included; the step is 1 unless given", 2, 3),
    "spline": Signature("spline(x, size=K)", "each row's K cubic B-spline values", 1, 1, ("size",)),
    "cdf": Signature("cdf(D, x)", "the chance of x or less under the distribution D", 2, 2),
    "sf": Signature("sf(D, x)", "the chance of more than x under the distribution D", 2, 2),
    "density": Signature("density(D, x)", "the density of the distribution D at x, or the chance of a count", 2, 2),
    "quantile": Signature("quantile(D, p)", "the least value at which cdf(D, x) reaches p", 2, 2),
    "predicted": Signature("predicted(expression)", "the expression at the rows to predict at"),
    "P": Signature("P(condition)", "a posterior probability"),
    "E": Signature("E(expression)", "a posterior mean"),
    "Q": Signature("Q(expression, p)", "a posterior quantile", 2, 2),
    "summary": Signature(
        "summary(n=25, mean=7.1, sd=3.1)", "published statistics in place of rows", 0, 0, ("n", "mean", "sd")
    ),
}

QUERIES = ("P", "E", "Q")
REDUCTIONS = tuple(name for name, signature in SIGNATURES.items() if "axis" in signature.keywords)
OF_DISTRIBUTIONS = ("cdf", "sf", "density", "quantile")
_SPECIAL = frozenset({*OF_DISTRIBUTIONS, "predicted", "rank", "cumsum", "sort", "spline"})


def is_call(tree: Tree, *names: str) -> bool:
    return tree.kind == "call" and tree.value in names


def is_special(tree: Tree) -> bool:
    """Whether it is a call that evaluates its own arguments."""
    return tree.kind == "call" and (tree.value in _SPECIAL or (bool(tree.args) and tree.args[-1].kind == "keyword"))


def is_total(tree: Tree) -> bool:
    """Whether it reduces all the elements of its operand to one."""
    return is_call(tree, *REDUCTIONS) and len(tree.args) == 1


def reduces_rows(tree: Tree) -> bool:
    """Whether it is a call that runs down the first axis of its argument, and leaves no value for each row."""
    if not is_call(tree, "sort", *REDUCTIONS) or len(tree.positional) != 1:
        return False
    return "axis" not in tree.keywords or tree.keywords["axis"].value == 0


def runs_down(tree: Tree) -> bool:
    """Whether it is a call in which all the rows of its operand act together."""
    return is_call(tree, "rank", "cumsum", "spline") or "by" in tree.keywords or reduces_rows(tree)


def grouping_trees(call: Tree) -> tuple[Tree, ...]:
    """The columns of its `by=`."""
    by = call.keywords.get("by")
    return () if by is None else by.args if by.kind == "list" else (by,)
