"""Spellings that are equal on paper give one density and one gradient, however far out."""

import mpmath as mp
import numpy as np
import pytest

from bayesc.codegen import Compiled
from bayesc.expr import evaluate, interval, ops
from bayesc.expr.stable import stabilised

exp, log, logistic, Phi = ops.exp, ops.log, ops.logistic, ops.Phi


def exact_logistic(a):
    return 1 / (1 + mp.exp(-a))


def share(parts, k):
    listed = ops.stack(parts, -1)
    return ops.pick(listed / ops.reshape(ops.total_last(listed), (listed.shape[0], 1)), k)


# Each kind: its logarithm in many digits, and spellings of that logarithm.
KINDS = {
    "logistic": (
        lambda a, b: mp.log(exact_logistic(a)),
        lambda a, b: log(1 / (1 + exp(-a))),
        lambda a, b: log(1 - 1 / (1 + exp(a))),
        lambda a, b: log(1 - exp(-a) / (exp(-a) + 1)),
        lambda a, b: a - log(exp(a) + 1),
        lambda a, b: log(exp(a + b) / (exp(b) + exp(a) * exp(b))),
        lambda a, b: log(1 - 3 / (3 + 3 * exp(a))),
        lambda a, b: log(1 - 1 / (1 + 10 ** (a / np.log(10)))),
    ),
    "softmax": (
        lambda a, b: a - mp.log(1 + mp.exp(a) + mp.exp(b)),
        lambda a, b: log(exp(a) / (1 + exp(a) + exp(b))),
        lambda a, b: log(1 / (1 + exp(-a) + exp(b - a))),
        lambda a, b: log(1 - 1 / (1 + exp(a) + exp(b)) - exp(b) / (1 + exp(a) + exp(b))),
        lambda a, b: log(share([ops.ONE, exp(a), exp(b)], np.ones(a.shape, int))),
    ),
    "cloglog": (
        lambda a, b: mp.log(-mp.expm1(-mp.exp(a))) if a < 20 else mp.mpf(0),
        lambda a, b: log(1 - exp(-exp(a))),
        lambda a, b: log(1 - 1 / exp(exp(a))),
        lambda a, b: log(-ops.expm1(-exp(a))),
    ),
    "between logistics": (
        lambda a, b: mp.log(exact_logistic(a + 1) - exact_logistic(a)),
        lambda a, b: log(logistic(a + 1) - logistic(a)),
        lambda a, b: log(1 - logistic(a) - (1 - logistic(a + 1))),
        lambda a, b: log(exp(a + 1) / (1 + exp(a + 1)) - 1 / (1 + exp(-a))),
    ),
    "between Phis": (
        lambda a, b: mp.log(mp.ncdf(-abs(a + 1) + 1) - mp.ncdf(-abs(a + 1) - 1)),
        lambda a, b: log(Phi(a + 2) - Phi(a)),
        lambda a, b: log(Phi(a + 2) + Phi(-a) - 1),
        lambda a, b: log(0.5 * (Phi(-a) - Phi(-a - 2))) + np.log(2),
    ),
    "tanh": (
        lambda a, b: mp.tanh(a),
        lambda a, b: (exp(a) - exp(-a)) / (exp(a) + exp(-a)),
        lambda a, b: (exp(2 * a) - 1) / (exp(2 * a) + 1),
        lambda a, b: 2 / (1 + exp(-2 * a)) - 1,
    ),
    "softplus": (
        lambda a, b: mp.log(mp.log1p(mp.exp(a))),
        lambda a, b: log(log(1 + exp(a))),
        lambda a, b: log(log(exp(a) + 1)),
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_spellings_agree_with_many_digits(kind):
    exact, *spellings = KINDS[kind]
    rng = np.random.default_rng(1)
    x, z = (rng.choice([-1, 1], 12) * rng.permutation(np.geomspace(0.1, 1000, 12)) for _ in range(2))
    s, t = ops.unknown("s"), ops.unknown("t")
    nodes = [stabilised(spelling(s * ops.data("x", x), t * ops.data("z", z))) for spelling in spellings]
    with mp.workdps(600 if kind == "between logistics" else 60):
        step = mp.mpf(10) ** -20
        values, moved = ([exact(at * mp.mpf(a), mp.mpf(b)) for a, b in zip(x, z, strict=True)] for at in (1, 1 + step))
        derivative = float((sum(moved) - sum(values)) / step)
    for node in nodes:
        found = evaluate(node, {"s": np.ones(1), "t": np.ones(1)})[:, 0]
        assert found == pytest.approx(np.array(values, float), rel=1e-10, abs=1e-12), node
    (total,), (gradient,) = Compiled(ops.add(*map(ops.total, nodes)), [s, t])(np.ones((1, 2)))
    assert total == pytest.approx(len(nodes) * float(sum(values)), rel=1e-10)
    assert gradient[0] == pytest.approx(len(nodes) * derivative, rel=1e-7)


def test_curves_have_a_gradient_at_a_dose_of_zero():
    e, h, dose = ops.unknown("e"), ops.unknown("h"), ops.data("dose", np.array([0.0, 0.0, 4.0]))
    u = (dose / e) ** h
    curves = [u / (1 + u), dose**h / (e**h + dose**h), 1 / (1 + (e / dose) ** h), logistic(h * log(dose / e)), u]
    total = stabilised(ops.add(*map(ops.total, curves)), {"e": (0, np.inf)})
    (value,), (gradient,) = Compiled(total, [e, h])(np.array([[1.0, 0.5]]))
    assert value == pytest.approx(4 * 2 / 3 + 2)
    assert gradient == pytest.approx((4 * 2 / 9 + 2) * np.array([-0.5, np.log(4)]))


def test_a_difference_of_cdfs_has_the_sign_of_its_step():
    a, gap, positive = ops.unknown("a"), ops.unknown("gap"), {"gap": (0, np.inf)}
    assert interval(Phi(a + gap) - Phi(a), positive) == (0, 1)
    assert interval(Phi(a) - Phi(a + gap), positive)[0] == interval(Phi(a + gap) - Phi(a), {})[0] == -1


def test_what_needs_no_mending_is_left_alone():
    a, b = ops.unknown("a"), ops.unknown("b")
    for node in (a * exp(b), log(0.2 + 0.8 * logistic(a)), a / (1 + b), log(a + b)):
        assert stabilised(node) is node
