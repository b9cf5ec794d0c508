"""Recurrences against plain Python loops, by NumPy and compiled."""

import numpy as np
import pytest

import bayesc.fit.compiled  # long series are evaluated by machine code once this is loaded
from bayesc.codegen import Compiled
from bayesc.expr import affine, evaluate, ops
from bayesc.expr.recurrences import NoRecurrenceError, solve_recurrences

A, B = ops.unknown("a"), ops.unknown("b")


def lagged(x, lag=1):
    return ops.take(x, np.maximum(np.arange(x.size)[:, None] - np.atleast_1d(lag), 0).squeeze())


def epidemic(n):
    first = np.arange(n) % 25 == 0
    s, i, new = (ops.unknown(name, (n,)) for name in ("s", "i", "new"))
    formulas = {
        new: s * (1 - ops.exp(-A * i / 1000)),
        s: ops.where(first, 990, lagged(s) - lagged(new)),
        i: ops.where(first, 10 * B, lagged(i) + lagged(new) - B * lagged(i)),
    }

    def by_loop(a, b):
        found = []
        for t in range(n):
            if first[t]:
                s, i = 990, 10 * b
            found.append(s * (1 - np.exp(-a * i / 1000)))
            s, i = s - found[-1], i + found[-1] - b * i
        return np.array(found)

    return solve_recurrences(formulas)[new], by_loop


def garch(n):
    y, v = np.sin(np.arange(n)), ops.unknown("v", (n,))
    later = 0.1 + (y[:-1] - A) ** 2 + B * ops.take(v, np.arange(n - 1))

    def by_loop(a, b):
        found = [0.25]
        for t in range(n - 1):
            found.append(0.1 + (y[t] - a) ** 2 + b * found[-1])
        return np.array(found)

    return solve_recurrences({v: ops.concatenate([np.array([0.25]), later])})[v], by_loop


def three_lags(n):
    x, weights = ops.unknown("x", (n,)), ops.stack([B, -0.2, 0.1])
    formula = ops.where(np.arange(n) < 3, A, ops.sin(lagged(x, [1, 2, 3]) @ weights) + 1)

    def by_loop(a, b):
        found = [a] * 3
        while len(found) < n:
            found.append(np.sin(b * found[-1] - 0.2 * found[-2] + 0.1 * found[-3]) + 1)
        return np.array(found)

    return solve_recurrences({x: formula})[x], by_loop


def only_in_python(n):
    x = ops.unknown("x", (n,))

    def by_loop(a, b):
        found = [a]
        while len(found) < n:
            found.append(b * np.log(np.i0(found[-1])) + a)
        return np.array(found)

    return solve_recurrences({x: ops.where(np.arange(n) == 0, A, B * ops.log_i0(lagged(x)) + A)})[x], by_loop


@pytest.mark.parametrize("n", [30, 200])
@pytest.mark.parametrize("model", [epidemic, garch, three_lags, only_in_python])
def test_values_and_gradients(model, n):
    node, by_loop = model(n)
    points, weights = np.array([[0.6, 0.3], [0.9, 0.2], [0.4, 0.5]]), np.cos(np.arange(n))
    expected = np.array([by_loop(*point) for point in points])
    assert pytest.approx(expected) == evaluate(node, {"a": points[:, 0], "b": points[:, 1]}).T
    values, gradients = Compiled(ops.total(node * weights), [A, B])(points)
    assert values == pytest.approx(expected @ weights)
    differences = [[(by_loop(*p + h) - by_loop(*p - h)) @ weights / 2e-6 for h in 1e-6 * np.eye(2)] for p in points]
    assert gradients == pytest.approx(np.array(differences), rel=1e-5)


@pytest.mark.parametrize("n", [6, 40])
def test_a_linear_recurrence_is_affine_in_what_drives_it(n):
    level, slope = ops.unknown("level", (n,)), ops.unknown("slope", (n,))
    node = solve_recurrences({level: ops.where(np.arange(n) == 0, A, B * lagged(level) + lagged(slope) + 2)})[level]
    assert affine(node, {"b"}) is None
    form, at = affine(node, {"a", "slope"}), {"b": np.array([0.5])}
    lags = np.arange(n)[:, None] - np.arange(n) - 1
    assert evaluate(form.matrix(slope, (n,)), at)[..., 0] == pytest.approx(np.where(lags >= 0, 0.5**lags, 0))
    assert evaluate(form.matrix(A, (n,)), at).ravel() == pytest.approx(0.5 ** np.arange(n))
    assert evaluate(form.offset, at).ravel() == pytest.approx(4 * (1 - 0.5 ** np.arange(n)))


def test_what_is_no_recurrence():
    x = ops.unknown("x", (4,))
    with pytest.raises(NoRecurrenceError, match="itself"):
        solve_recurrences({x: 1 + lagged(x)})
    with pytest.raises(NoRecurrenceError, match="later"):
        solve_recurrences({x: ops.take(x, np.array([1, 2, 3, 3]))})


def test_a_long_series_of_vectors_on_a_grid():
    mixing, n = np.array([[0.5, 0.2], [0.1, 0.6]]), 40
    spec = f"r ~ Beta(2, 2); v[first] = [1, 2]; v[t] = r * (v[t - 1] @ {mixing.tolist()}) + 1; y ~ Normal(v[t, 0], 1)"
    y, r = 1.5 + np.sin(np.arange(n)), np.linspace(0, 1, 4001)
    v = [np.tile([1.0, 2.0], (len(r), 1))]
    while len(v) < n:
        v.append(r[:, None] * (v[-1] @ mixing) + 1)
    weights = r * (1 - r) * np.exp(-0.5 * np.square(np.array(v)[..., 0].T - y).sum(1))
    mean = weights @ v[-1] / weights.sum()
    found = bayesc.compile(spec).fit({"t": np.arange(n), "y": y})["v"]
    assert found.mean()[-1] == pytest.approx(mean, rel=1e-5)
    assert found.sd()[-1] == pytest.approx(np.sqrt(weights @ (v[-1] - mean) ** 2 / weights.sum()), rel=1e-4)
