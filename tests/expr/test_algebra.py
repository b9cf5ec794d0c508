"""Rewriting must never change a value, and must keep the digits that the plain form loses."""

import mpmath
import numpy as np
import pytest
from scipy import special

from bayesc.expr import FUNCTIONS, affine, derivative, evaluate, interval, numeric, ops, precise_value, push_takes

UNARY = ["exp", "log", "log1p", "sqrt", "logistic", "abs", "lgamma", "Phi"]
BINARY = [lambda a, b: a + b, lambda a, b: a - b, lambda a, b: a * b, lambda a, b: a / b]


def random_formula(rng, depth):
    """A function of (m, x, y, column) that serves nodes and arrays alike."""
    kind = rng.integers(4) if depth else -1
    if kind == -1:
        choice, number = rng.integers(4), float(rng.choice([1, -1, 2, 0.5, 3]))
        return lambda m, *leaves: leaves[choice] if choice < 3 else number + 0 * leaves[0]
    first, second = random_formula(rng, depth - 1), random_formula(rng, depth - 1)
    if kind == 0:
        name = rng.choice(UNARY)
        return lambda m, *leaves: getattr(m, name)(first(m, *leaves))
    if kind == 1:
        exponent = float(rng.choice([2, -1, 0.5, -2, 3]))
        return lambda m, *leaves: first(m, *leaves) ** exponent
    combine = BINARY[rng.integers(4)]
    return lambda m, *leaves: combine(first(m, *leaves), second(m, *leaves))


@pytest.mark.parametrize("seed", range(300))
def test_random_formulas_keep_their_value_and_stay_in_their_interval(seed):
    rng = np.random.default_rng(seed)
    formula = random_formula(rng, 4)
    x, y, column = rng.uniform(0.2, 2, 7), rng.uniform(-2, 2, 7), rng.uniform(0.5, 2, 3)
    node = ops.broadcast(formula(ops, ops.unknown("x"), ops.unknown("y"), ops.data("c", column)), (3,))
    with np.errstate(all="ignore"):
        wanted = np.broadcast_to(formula(numeric, x, y, column[:, None]), (3, 7))
        nudged = np.broadcast_to(formula(numeric, x * (1 + 1e-13), y * (1 - 1e-13), column[:, None]), (3, 7))
        sound = np.isfinite(wanted) & np.isclose(wanted, nudged, rtol=1e-9, atol=0) & (wanted != 0)
    found = np.broadcast_to(evaluate(node, {"x": x, "y": y}), (3, 7))
    np.testing.assert_allclose(found[sound], wanted[sound], rtol=1e-7, atol=1e-12)
    lower, upper = interval(node, {"x": (0.2, 2), "y": (-2, 2)})
    margin = 1e-9 * np.abs(found[sound])
    assert np.all((lower <= found[sound] + margin) & (found[sound] - margin <= upper))


@pytest.mark.parametrize(
    ("build", "exact", "at"),
    [
        (lambda z: ops.log(ops.logistic(z)), lambda z: -mpmath.log(1 + mpmath.exp(-z)), -900.0),
        (lambda z: ops.log(1 - ops.logistic(z)), lambda z: -mpmath.log(1 + mpmath.exp(z)), 900.0),
        (lambda z: ops.log(1 - ops.Phi(z)), lambda z: mpmath.log(mpmath.ncdf(-z)), 60.0),
        (lambda z: ops.log(1 - ops.exp(z)), lambda z: mpmath.log(1 - mpmath.exp(z)), -1e-20),
        (lambda z: ops.log(3 * ops.exp(z) ** 2), lambda z: mpmath.log(3) + 2 * z, -5000.0),
        (lambda z: ops.lgamma(z + 4) - ops.lgamma(z), lambda z: mpmath.loggamma(z + 4) - mpmath.loggamma(z), 1e15),
    ],
)
def test_stable_forms_are_substituted(build, exact, at):
    with mpmath.workdps(60):
        wanted = float(exact(mpmath.mpf(at)))
    assert evaluate(build(ops.unknown("z")), {"z": np.array([at])})[0] == pytest.approx(wanted, rel=1e-13)


@pytest.mark.parametrize("op", [op for op, function in FUNCTIONS.items() if function.partials and op != "where"])
def test_partial_derivatives_agree_with_differences(op):
    arity = FUNCTIONS[op].partials.__code__.co_argcount - 2
    point = [-0.4 if op == "log1mexp" else 0.4, 1.7][:arity]
    variables = [ops.unknown(name) for name in "xy"[:arity]]
    node = ops.apply(op, *variables)
    for i, variable in enumerate(variables):
        values = {
            v.attr: at + 1e-6 * np.array([0, 1, -1]) * (j == i)
            for j, (v, at) in enumerate(zip(variables, point, strict=True))
        }
        around = evaluate(node, values)
        assert evaluate(derivative(node, variable), values)[0] == pytest.approx(
            (around[1] - around[2]) / 2e-6, abs=1e-7
        )


GROUPS = np.array([2, 0, 0, 1, 2])
DESIGN = np.arange(15.0).reshape(5, 3) / 7


@pytest.mark.parametrize(
    "build",
    [
        lambda b, s: DESIGN @ b * s + 1,
        lambda b, s: ops.take(s * b + 2, GROUPS) - ops.take(b, 1),
        lambda b, s: ops.take(DESIGN[:3] @ (b * s), GROUPS),
        lambda b, s: b - ops.total(b * DESIGN[1]) / 3,
        lambda b, s: ops.concatenate([b, ops.stack([s, ops.take(b, 0)])]),
        lambda b, s: (b - DESIGN) @ DESIGN[:3] ** 2,
        lambda b, s: ops.where(GROUPS > 0, ops.take(b, GROUPS), s),
        lambda b, s: DESIGN[2] @ (b + s),
    ],
)
def test_affine_coefficients_rebuild_the_expression(build):
    b, s = ops.unknown("b", (3,)), ops.unknown("s")
    node, rng = build(b, s), np.random.default_rng(0)
    values = {"b": rng.normal(size=(3, 4)), "s": rng.normal(size=4)}
    form = affine(node, {"b"})
    rebuilt = form.offset + ops.total_last(form.matrix(b, node.shape) * b)
    np.testing.assert_allclose(evaluate(rebuilt, values), evaluate(node, values), atol=1e-12)
    np.testing.assert_allclose(evaluate(push_takes(node), values), evaluate(node, values), atol=1e-12)


def test_a_product_of_unknowns_is_affine_in_one_but_not_in_both():
    a, b = ops.unknown("a"), ops.unknown("b")
    assert affine(a * b, {"a"}).slopes == {a: b}
    assert affine(a * b, {"a", "b"}) is None


def test_a_large_batch_is_cut_up_and_joined():
    column, x = np.linspace(0, 1, 40_000), np.linspace(-1, 1, 50)
    found = evaluate(ops.total(ops.logistic(ops.unknown("x") * column)), {"x": x})
    np.testing.assert_allclose(found, special.expit(np.outer(x, column)).sum(axis=1))


def test_cancelling_log_gammas_are_summed_in_more_digits():
    n = ops.data("n", 1e15)
    assert precise_value(ops.lgamma(n + 1) - ops.lgamma(n)) == pytest.approx(np.log(1e15), abs=1e-12)
