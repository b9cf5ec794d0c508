"""The element-wise functions of the graph: how each is computed, and its partial derivatives."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bayesc.expr import numeric
from bayesc.expr.node import Array
from bayesc.numerics.constants import LOG_ROOT_TWO_PI


class Function(NamedTuple):
    compute: Callable[..., Array]
    partials: Callable[..., tuple[Any, ...]] | None  # of (m, result, *operands); None where the function is a step
    direction: int = 0  # 1 if it rises in every operand, -1 if it falls
    inverse: str | None = None
    domain: tuple[float, float] = (-math.inf, math.inf)


def _flag(test: Callable[..., Array]) -> Function:
    return Function(lambda *operands: test(*operands).astype(float), None)


def _lpoch_partials(m: Any, f: Any, a: Any, k: Any) -> tuple[Any, Any]:
    """At a huge `a` the two digammas cancel to noise, and the midpoint rule is good to nine digits."""
    end = m.digamma(a + k)
    return m.where(1e4 * (m.abs(k) + 1) < a, k / (a + (k - 1) / 2), end - m.digamma(a)), end


def _normal_log_density(x: Any) -> Any:
    return -0.5 * x**2 - LOG_ROOT_TWO_PI


FUNCTIONS: dict[str, Function] = {
    "div": Function(np.divide, lambda m, f, x, y: (1 / y, -f / y)),
    "pow": Function(np.power, lambda m, f, x, y: (m.weigh(y, x ** (y - 1)), m.weigh(f, m.log(x)))),
    "weigh": Function(numeric.weigh, lambda m, f, w, x: (x, w)),
    "exp": Function(np.exp, lambda m, f, x: (f,), 1, "log"),
    "expm1": Function(np.expm1, lambda m, f, x: (m.exp(x),), 1, "log1p"),
    "log": Function(np.log, lambda m, f, x: (1 / x,), 1, "exp", (0, math.inf)),
    "log1p": Function(np.log1p, lambda m, f, x: (1 / (1 + x),), 1, "expm1", (-1, math.inf)),
    "log1mexp": Function(numeric.log1mexp, lambda m, f, x: (-1 / m.expm1(-x),), -1, "log1mexp", (-math.inf, 0)),
    "softplus": Function(numeric.softplus, lambda m, f, x: (m.logistic(x),), 1),
    "logistic": Function(special.expit, lambda m, f, x: (f * m.logistic(-x),), 1, "logit"),
    "logit": Function(special.logit, lambda m, f, x: (1 / (x * (1 - x)),), 1, "logistic", (0, 1)),
    "Phi": Function(special.ndtr, lambda m, f, x: (m.exp(_normal_log_density(x)),), 1, "probit"),
    "probit": Function(special.ndtri, lambda m, f, x: (m.exp(-_normal_log_density(f)),), 1, "Phi", (0, 1)),
    "log_Phi": Function(special.log_ndtr, lambda m, f, x: (m.exp(_normal_log_density(x) - f),), 1),
    "lgamma": Function(special.gammaln, lambda m, f, x: (m.digamma(x),)),
    "digamma": Function(special.digamma, lambda m, f, x: (m.trigamma(x),)),
    "trigamma": Function(numeric.trigamma, None),
    "lpoch": Function(numeric.lpoch, _lpoch_partials),
    "log_i0": Function(numeric.log_i0, lambda m, f, x: (m.bessel_ratio(x),)),
    "bessel_ratio": Function(numeric.bessel_ratio, lambda m, f, x: (1 - f / x - f**2,), 1),
    "sin": Function(np.sin, lambda m, f, x: (m.cos(x),)),
    "cos": Function(np.cos, lambda m, f, x: (-m.sin(x),)),
    "atan": Function(np.arctan, lambda m, f, x: (1 / (1 + x**2),), 1),
    "atan2": Function(np.arctan2, lambda m, f, y, x: (x / (x**2 + y**2), -y / (x**2 + y**2))),
    "abs": Function(np.abs, lambda m, f, x: (m.sign(x),)),
    "sign": Function(np.sign, None, 1),
    "floor": Function(np.floor, None, 1),
    "maximum": Function(np.maximum, lambda m, f, x, y: (x >= y, x < y), 1),
    "minimum": Function(np.minimum, lambda m, f, x, y: (x <= y, x > y), 1),
    "logaddexp": Function(np.logaddexp, lambda m, f, x, y: (m.exp(x - f), m.exp(y - f)), 1),
    "where": Function(np.where, lambda m, f, c, x, y: (0, m.where(c, 1, 0), m.where(c, 0, 1))),
    "less": _flag(np.less),
    "less_equal": _flag(np.less_equal),
    "equal": _flag(np.equal),
    "and": _flag(np.logical_and),
    "or": _flag(np.logical_or),
    "not": _flag(np.logical_not),
}

COMPARISONS = frozenset({"less", "less_equal", "equal"})
CONDITIONS = COMPARISONS | {"and", "or", "not"}
ELEMENTWISE = frozenset({"add", "mul", "call", *FUNCTIONS})
