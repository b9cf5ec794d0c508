"""Elementary and special functions as branch-free arithmetic, so that they vectorise and share their parts.

The primitives beyond arithmetic are `two_to` (of a number rounded by adding `_ROUNDER`), `exponent` and `mantissa`.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, reduce

import numpy as np
from scipy.special import erfcx

from bayesc.codegen.tape import Operand, Tape, Value, rebuilt
from bayesc.expr import CONDITIONS
from bayesc.numerics.constants import LOG_ROOT_TWO_PI

_ROUNDER = 1.5 * 2.0**52 + 1023  # leaves a rounded number, with the exponent's bias, in the lowest bits
_LOG_TWO_HIGH = math.ldexp(round(math.ldexp(math.log(2), 32)), -32)
_LOG_TWO_LOW = math.log(2) - _LOG_TWO_HIGH + 2.3190468138463e-17  # with what the double lacks of log(2)
_EXPM1_SERIES = [1 / math.factorial(k) for k in range(1, 13)]
# Chebyshev's fit to exp within log(2) / 2 of 0, highest power first: off by under 3e-16.
_EXP_FIT = (
    2.7626357241447223e-07, 2.764018079620985e-06, 2.4801504346997686e-05, 0.00019841170270440067,
    0.0013888888932488599, 0.008333333385667782, 0.04166666666657314, 0.16666666666554406, 0.5000000000000006,
    1.0000000000000067, 1.0,
)  # fmt: skip
_BERNOULLI = [1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6]
_SHIFT = 8  # Stirling's series is used from here up


def expand(tape: Tape, roots: Sequence[Value]) -> list[Value]:
    """The roots with every function replaced by its formula."""
    tape.formulas = _FORMULAS
    expanded = rebuilt(roots, lambda value: tape.apply(value.op, *value.args) if value.op in _FORMULAS else value)
    tape.formulas = {}
    return expanded


def _polynomial(m: Tape, x: Value, coefficients: Sequence[Operand]) -> Value:
    """By Estrin's scheme, whose steps do not wait for each other."""
    terms = [m.literal(coefficient) for coefficient in coefficients]
    while len(terms) > 1:
        terms = [terms[k] + x * terms[k + 1] if k + 1 < len(terms) else terms[k] for k in range(0, len(terms), 2)]
        x = x * x
    return terms[0]


def _exp_below_overflow(m: Tape, x: Value) -> Value:
    if not x.length:
        return m.make("exp", (x,), 0)
    rounded = x * (1 / math.log(2)) + _ROUNDER
    whole = rounded - _ROUNDER
    rest = x + whole * -_LOG_TWO_HIGH + whole * -_LOG_TWO_LOW
    return m.where(x < -708, 0, _polynomial(m, rest, [1, *_EXPM1_SERIES]) * m.two_to(rounded))


def _exp(m: Tape, x: Value) -> Value:
    return _exp_below_overflow(m, m.where(x > 710, 710, x) if x.length else x)


def _log_ratio(m: Tape, s: Value, terms: int) -> Value:
    """log((1 + s) / (1 - s))."""
    return s * _polynomial(m, s * s, [2 / (2 * k + 1) for k in range(terms)])


def _log(m: Tape, x: Value) -> Value:
    if not x.length:
        return m.make("log", (x,), 0)
    tiny = x < 1e-300
    scaled = m.where(tiny, x * 2.0**64, x)
    mantissa = m.mantissa(scaled)
    exponent = m.exponent(scaled) + m.where(tiny, -64, 0)
    result = exponent * math.log(2) + _log_ratio(m, (mantissa - 1) / (mantissa + 1), 10)
    return m.where(x > 0, m.where(x < math.inf, result, x), m.where(m.equal(x, 0), -math.inf, math.nan))


def _log1p(m: Tape, x: Value) -> Value:
    whole = 1 + x
    return m.log(whole) + m.where(m.abs(x) < 0.5, (x - (whole - 1)) * (1 - x), 0)  # what rounding took from `whole`


def one_plus_decay(m: Tape, x: Value) -> Value:
    """1 + exp(-|x|) in the fewest instructions: beside the 1, the exponential's last digits are lost anyway."""
    x = m.where(-m.abs(x) < -40, -40, -m.abs(x))
    rounded = x * (1 / math.log(2)) + _ROUNDER
    rest = x + (rounded - _ROUNDER) * -math.log(2)
    return 1 + reduce(lambda total, term: total * rest + term, _EXP_FIT[1:], m.literal(_EXP_FIT[0])) * m.two_to(rounded)


def _log1p_decay(m: Tape, x: Value) -> Value:
    return _log_ratio(m, m.decay(x) / (2 + m.decay(x)), 14)


def _logaddexp(m: Tape, x: Value, y: Value) -> Value:
    peak = m.maximum(x, y)
    return m.where(m.abs(peak) < math.inf, peak + _log1p_decay(m, x - y), peak)


def _power(m: Tape, x: Value, y: Value) -> Value:
    if y.op == "literal" and abs(y.attr) <= 9 and y.attr % 0.5 == 0:
        base, k = (x if y.attr > 0 else 1 / x), abs(y.attr)
        result = m.sqrt(base) if k % 1 else m.literal(1)
        for _ in range(int(k)):
            result = result * base
        return result
    sign = m.where(m.equal(m.floor(y), y), 1 - 2 * (y - 2 * m.floor(y * 0.5)), math.nan)
    return m.exp(m.weigh(y, m.log(m.abs(x)))) * m.where(x < 0, sign, 1)


@cache
def _erfcx_series() -> list[float]:
    """erfcx(z) / t as a polynomial in 2t - 1, where t = 2 / (2 + z)."""
    chebyshev = np.polynomial.chebyshev
    return chebyshev.cheb2poly(chebyshev.chebinterpolate(lambda u: erfcx(4 / (u + 1) - 2) * 2 / (u + 1), 23)).tolist()


def _scaled_normal_tail(m: Tape, x: Value) -> Value:
    """Phi(-|x|) * exp(x^2 / 2)."""
    t = 2 / (2 + m.abs(x) * math.sqrt(0.5))
    return 0.5 * t * _polynomial(m, 2 * t - 1, _erfcx_series())


def _normal_tail(m: Tape, x: Value) -> Value:
    return _scaled_normal_tail(m, x) * _exp_below_overflow(m, -0.5 * (x * x))


def _log_normal_cdf(m: Tape, x: Value) -> Value:
    left = x < 0
    return m.log(m.where(left, _scaled_normal_tail(m, x), 1 - _normal_tail(m, x))) + m.where(left, -0.5 * (x * x), 0)


def _shifted(m: Tape, x: Value) -> tuple[Value, Value, Value]:
    """A number of at least `_SHIFT`, its Gamma function over that of `x`, and the derivative of that ratio."""
    small = x < _SHIFT
    # x (x + 1) ... (x + 7), with its factors paired from the outside in.
    u = x * (x + 7)
    ratio, derivative = _polynomial(m, u, [0, 720, 252, 28, 1]), _polynomial(m, u, [720, 504, 84, 4]) * (2 * x + 7)
    return m.where(small, x + _SHIFT, x), m.where(small, ratio, 1), m.where(small, derivative, 0)


def _stirling_rest(m: Tape, x: Value) -> Value:
    r = 1 / x
    return r * _polynomial(m, r * r, [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)])


def _lgamma(m: Tape, x: Value) -> Value:
    z, ratio, _ = _shifted(m, x)
    return (z - 0.5) * (m.log(z) - 1) + (LOG_ROOT_TWO_PI - 0.5) + _stirling_rest(m, z) - m.log(ratio)


def _digamma(m: Tape, x: Value) -> Value:
    z, ratio, derivative = _shifted(m, x)
    r = 1 / z
    series = _polynomial(m, r * r, [0, *(b / (2 * k) for k, b in enumerate(_BERNOULLI, 1))])
    return m.log(z) - 0.5 * r - series - derivative / ratio


def _lpoch(m: Tape, a: Value, k: Value) -> Value:
    (start, start_ratio, _), (end, end_ratio, _) = _shifted(m, a), _shifted(m, a + k)
    gap = m.where(start < 4 * _SHIFT, end - start, k + (end - (a + k)))  # a + k may have lost the digits of k
    stirling = (start - 0.5) * m.log1p(gap * (1 / start)) + gap * (m.log(end) - 1)
    return stirling + _stirling_rest(m, end) - _stirling_rest(m, start) - m.log(end_ratio) + m.log(start_ratio)


_FORMULAS: dict[str, Callable[..., Value]] = {
    "exp": _exp,
    "decay": lambda m, x: _exp_below_overflow(m, -m.abs(x)),
    "log": _log,
    "log1p": _log1p,
    "expm1": lambda m, x: m.where(m.abs(x) < 0.3, x * _polynomial(m, x, _EXPM1_SERIES), m.exp(x) - 1),
    "log1mexp": lambda m, x: m.where(x > -0.693, m.log(-m.expm1(x)), m.log1p(-m.exp(x))),
    "softplus": lambda m, x: m.where(x > 0, x, 0) + _log1p_decay(m, x),
    "logistic": lambda m, x: m.where(x < 0, m.decay(x), 1) * (1 / (1 + m.decay(x))),
    "logit": lambda m, x: m.log(x / (1 - x)),
    "logaddexp": _logaddexp,
    "pow": _power,
    "Phi": lambda m, x: m.where(x < 0, _normal_tail(m, x), 1 - _normal_tail(m, x)),
    "log_Phi": _log_normal_cdf,
    "lgamma": _lgamma,
    "digamma": _digamma,
    "lpoch": _lpoch,
    "weigh": lambda m, w, x: m.where(m.equal(w, 0), 0, w * x),
    "sign": lambda m, x: (x > 0) - (x < 0),
    "fixed": lambda m, x: x,
}

INTRINSICS = {"abs": "fabs", **{op: op for op in ("exp", "log", "sqrt", "floor", "sin", "cos", "atan", "atan2")}}
INTRINSICS |= {"maximum": "maximum", "minimum": "minimum"}
NATIVE = frozenset({*_FORMULAS, *INTRINSICS, *CONDITIONS, "div", "where"})
