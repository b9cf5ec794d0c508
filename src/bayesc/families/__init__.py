"""Families of distributions, and the laws that a model builds from them.

gamma = families.named("Gamma")      # a built-in; `find` also asks the plugins, and may give None
families.GAMMA                       # the same, imported when first named
gamma.tails.cdf(x, shape, rate)      # on arrays: also sf, log_cdf, log_sf, quantile, isf
gamma.mean(shape, rate)              # see `Family`; what a plugin leaves out is None
law = gamma(k + 1, scale=s)          # a `Plain` law, whose arguments are nodes
Truncated(law, lower, upper).log_density(x)
"""

from bayesc.families.domains import (
    COUNT,
    COUNT_VECTOR,
    FLAG,
    INTEGER,
    NON_NEGATIVE,
    OPEN_UNIT,
    POSITIVE,
    POSITIVE_DEFINITE,
    POSITIVE_UNIT,
    POSITIVE_VECTOR,
    REAL,
    SIMPLEX,
    UNIT,
    VECTOR,
    Domain,
)
from bayesc.families.family import Compound, Condition, Family, Formula, Math, Spelling, Value, alias
from bayesc.families.laws import Censored, Derived, Flat, Jeffreys, Law, Mixture, Plain, Point, Truncated, Wrapper
from bayesc.families.registry import WRAPPERS, add, built_in, compounds, find, named, names, on_unknown_name, wrapper
from bayesc.families.tails import Tails

__all__ = [
    "COUNT", "COUNT_VECTOR", "FLAG", "INTEGER", "NON_NEGATIVE", "OPEN_UNIT", "POSITIVE", "POSITIVE_DEFINITE",
    "POSITIVE_UNIT", "POSITIVE_VECTOR", "REAL", "SIMPLEX", "UNIT", "VECTOR", "WRAPPERS", "Censored", "Compound",
    "Condition", "Derived", "Domain", "Family", "Flat", "Formula", "Jeffreys", "Law", "Math", "Mixture", "Plain",
    "Point", "Spelling", "Tails", "Truncated", "Value", "Wrapper", "add", "alias", "built_in", "compounds", "find",
    "named", "names", "on_unknown_name", "wrapper",
]  # fmt: skip


def __getattr__(constant: str) -> Family:
    name = constant.title().replace("_", "")
    if not constant.isupper() or name not in built_in():
        raise AttributeError(f"module {__name__!r} has no attribute {constant!r}")
    return named(name)
