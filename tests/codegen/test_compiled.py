"""Machine code against the NumPy evaluator, and its gradients against finite differences."""

import llvmlite.binding as llvm
import mpmath
import numpy as np
import pytest
from scipy import special, stats

from bayesc.codegen import Compiled, in_batches, machine, without_gradient
from bayesc.expr import FUNCTIONS, Callback, evaluate, ops
from bayesc.expr.operations import orders
from bayesc.expr.operations.scan import Body, input_at, read_at, scan

RNG = np.random.default_rng(5)
s, v, w, m = ops.unknown("s"), ops.unknown("v", (3,)), ops.unknown("w", (29,)), ops.unknown("m", (6, 6))
UNKNOWNS = [s, v, w, m]
SIZE = sum(unknown.size for unknown in UNKNOWNS)
x, group = RNG.normal(size=43), RNG.integers(29, size=43)
counts = RNG.poisson(6, 43)
narrow, wide = RNG.normal(size=(43, 3)), RNG.normal(size=(43, 29))
covariance = m @ ops.transpose(m) + np.eye(6)
stacked = ops.reshape(m, (4, 3, 3)) @ ops.transpose(ops.reshape(m, (4, 3, 3))) + np.eye(3)
table = ops.reshape(ops.take(w, group), (43, 1)) * wide
large = table @ ops.transpose(table) + 30 * np.eye(43)
many, measured = RNG.integers(29, size=1003), RNG.normal(size=1003)
people, items = np.divmod(RNG.permutation(3 * 29 * 9), 29)


def recurrence(inputs, rate):
    steps = scan(Body((input_at(0) + input_at(1) * ops.sin(read_at(0)),)), [inputs, rate], ops.as_node(STEPS[:, None]))
    return ops.take(steps, STEPS + 1)


STEPS = np.arange(43)
series = recurrence(s * x, ops.take(v, 0))


def element(vector, position):
    return ops.take(vector, position)


EXPRESSIONS = {
    "scalars": ops.exp(s) * element(v, 1) - ops.log(1 + s**2) + ops.lgamma(ops.exp(s)) + ops.log_Phi(s),
    "regression": (counts > 5) * (s + ops.matmul(narrow, v)) - ops.softplus(s + ops.matmul(narrow, v)),
    "wide_matrix": ops.logistic(ops.matmul(wide, w * 0.1) + s) + ops.matmul(w, wide.T),
    **{
        f"matrix_of_{digits}_decimals": ops.logistic(ops.matmul(np.round(RNG.normal(size=(1100, 29)), digits), w * 0.1))
        for digits in (0, 2, 6, 12)
    },
    "gather": (x - ops.take(ops.exp(w), group) * s) ** 2,
    "equal_rows": ops.softplus(ops.take(w, many) + ops.take(v, many % 3) * (measured > 0)) * (measured > 1),
    "runs_of_a_group": (measured - ops.exp(ops.take(v, many % 3)) * ops.take(w, many)) ** 2,
    "neighbouring_groups": ops.logistic(ops.take(m, people) * ops.take(w, items) + measured[: len(items)]),
    "function_of_one_group": ops.log(ops.take(w * w, many // 2 * 2)) * measured + ops.take(v, many % 3) ** 2,
    "scatter": ops.segment_sum(ops.exp(x * s), group, (29,)) ** 2 * w,
    "two_passes": ops.softmax(w) * np.arange(29) + ops.total(ops.softmax(v) ** 2),
    "mixture": ops.reduce("logsumexp", ops.stack([-((x - element(v, k)) ** 2) for k in range(3)], -1) + v, -1),
    "impossible_part": ops.logaddexp(ops.where(counts > 5, -np.inf, s), -ops.exp(s) * counts),
    "undefined_branch": ops.where(w > 0, ops.sqrt(w), w * s) + ops.weigh(w > 0, ops.log(w)),
    "powers": ops.logistic(s) ** x + np.abs(x) ** ops.exp(s) + (s * x) ** (counts % 4) + (s * x) ** 11 * 1e-9,
    "counts": ops.lgamma(ops.exp(s) + counts) - ops.lgamma(ops.exp(s)) + ops.lgamma(ops.exp(s * x)),
    "negative_gamma": ops.lgamma(w * 0.3 - 1.5),
    "conditions": ops.logical_or(ops.logical_not(w > 0), ops.logical_and(s < 1, w < 1)) * w + ops.sign(w) * ops.abs(w),
    "computed_index": ops.take(v, (w > 0) + (w > 1)),
    "joined": ops.concatenate([v, ops.reshape(s, (1,)), w]) ** 2 * np.arange(33),
    "strided": ops.subscript(w, np.s_[::-2]) * ops.subscript(w, np.s_[:15]),
    "callback": ops.call(Callback("gammainc", special.gammainc), ops.exp(s), np.abs(x)) + ops.log_i0(s),
    "covariance": ops.mahalanobis(wide[:, :6] - s, covariance) + ops.logdet(covariance),
    "precision": ops.mahalanobis(ops.subscript(w, np.s_[:6]), ops.inv(covariance)),
    "inverse": ops.inv(covariance) * wide[:6, :6] + ops.cholesky(covariance) * wide[6:12, :6],
    "large_covariance": ops.mahalanobis(ops.transpose(table), large) + ops.logdet(large),
    "stacked_matrices": ops.mahalanobis(v, stacked) + ops.logdet(stacked),
    "recurrence": (series - ops.total(series)) ** 2,
    "recurrence_of_another": recurrence(series * ops.total(series), s) * x,
    "no_unknown": ops.as_node(x),
    **{
        f"{op}_{name}": ops.reduce(op, source, axes) ** 2
        for op in sorted(ops.REDUCTIONS)
        for name, source, axes in [
            ("rows", table, 0),
            ("all", w, None),
            ("few", narrow * v, 1),
            ("long", narrow * v, 0),
        ]
    },
}


def by_numpy(root, points):
    parts = np.split(points.T, np.cumsum([unknown.size for unknown in UNKNOWNS])[:-1])
    values = {u.attr: part.reshape(*u.shape, -1) for u, part in zip(UNKNOWNS, parts, strict=True)}
    return np.broadcast_to(evaluate(root, values), len(points))


def check(expression):
    root = ops.total(expression)
    points = np.random.default_rng(1).normal(size=(2, SIZE)) * 0.7
    values, gradients = Compiled(root, UNKNOWNS)(points)
    np.testing.assert_allclose(values, by_numpy(root, points), rtol=1e-11)
    steps = 1e-6 * np.eye(SIZE)
    differences = (by_numpy(root, points[1] + steps) - by_numpy(root, points[1] - steps)) / 2e-6
    np.testing.assert_allclose(gradients[1], differences, rtol=1e-5, atol=1e-8 * abs(values[1]))


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_value_and_gradient(name):
    check(EXPRESSIONS[name])


SPECIAL = [0.0, np.inf, -np.inf, np.nan, 5e-324, 1e-310, 1e-20, -1e-20, 1.0, -1.0, 700, -700, 800, -800, 1e300]
ARGUMENTS = np.concatenate([SPECIAL, RNG.normal(size=200) * 10 ** RNG.uniform(-3, 2, 200)])


@pytest.mark.parametrize(
    "op", [op for op, f in FUNCTIONS.items() if f.partials and f.partials.__code__.co_argcount == 3]
)
def test_function_on_its_whole_range(op):
    positive = op in ("lgamma", "digamma")
    arguments = np.abs(ARGUMENTS[6:]) if positive else ARGUMENTS
    pair = ops.unknown("pair", (3,))
    root = ops.total(ops.where(np.arange(3) == 1, ops.apply(op, ops.abs(pair) if positive else pair), 0))
    values, _ = Compiled(root, [pair])(np.repeat(arguments[:, None], 3, 1))
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[op].compute(arguments)
    np.testing.assert_allclose(values, expected, rtol=2e-13, atol=2e-14 if positive or op == "log_Phi" else 1e-300)


@pytest.mark.parametrize("start", [1e-9, 0.7, 7.9, 40.0, 1e7, 1e18])
def test_rising_factorial_keeps_its_digits(start):
    steps = [0, 1, 3, 250]
    (value,), _ = Compiled(ops.total(ops.apply("lpoch", ops.abs(s), np.array(steps))), [s])(np.array([[start]]))
    with mpmath.workdps(50):
        assert value == pytest.approx(float(sum(mpmath.log(mpmath.rf(start, k)) for k in steps)), rel=1e-13)


@pytest.mark.parametrize("name", ["regression", "wide_matrix", "gather", "mixture", "covariance"])
def test_points_side_by_side_get_their_own_log_densities(name):
    root, points = ops.total(EXPRESSIONS[name]), np.random.default_rng(2).normal(size=(7, SIZE)) * 0.7
    log_densities = without_gradient(root, UNKNOWNS)(points)
    np.testing.assert_allclose(log_densities, by_numpy(root, points), rtol=1e-11)


ONE_AT_A_TIME = {"covariance", "precision", "inverse", "large_covariance", "stacked_matrices", "recurrence_of_another"}


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_a_point_in_each_lane(name):
    root, points = ops.total(EXPRESSIONS[name]), np.random.default_rng(2).normal(size=(11, SIZE)) * 0.7
    batched = in_batches(root, UNKNOWNS)
    assert (batched is None) == (name in ONE_AT_A_TIME)
    if batched:
        values, gradients = batched.with_gradient(points)
        np.testing.assert_allclose(values, by_numpy(root, points), rtol=1e-11)
        np.testing.assert_allclose(gradients, Compiled(root, UNKNOWNS)(points)[1], rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("op", ["log", "softplus"])
def test_a_sum_of_logarithms_by_products_keeps_its_digits(op):
    column = 10 ** RNG.uniform(-8, 2, 3001)
    column[[5, 6, 2000]] = 1e-305, 1e-320, 1e3 if op == "softplus" else 1e300
    points = np.array([[0.0], [1e-9], [0.3], [-2.0], [50.0], [np.nan]])
    found = in_batches(ops.total(ops.apply(op, ops.abs(s) * column if op == "log" else s * column)), [s])(points)
    with np.errstate(all="ignore"):
        expected = (np.log(abs(points) * column) if op == "log" else np.logaddexp(0, points * column)).sum(1)
    np.testing.assert_allclose(found[np.isfinite(expected)], expected[np.isfinite(expected)], rtol=2e-15)
    assert not np.isfinite(found[~np.isfinite(expected)]).any()


def test_a_sum_of_log1p_by_products_keeps_its_digits():
    squares, points = RNG.standard_t(2, 3001) ** 2, np.array([[0.0], [0.3], [1e200]])
    found = in_batches(ops.total(-2.5 * ops.log1p(s * squares)), [s])(points)
    np.testing.assert_allclose(found, -2.5 * np.log1p(points * squares).sum(1), rtol=1e-14)


@pytest.mark.parametrize("shape", [(1,), (5,), (20,), (150,), (30, 1), (30, 4), (2, 3, 15)])
@pytest.mark.parametrize(
    ("build", "oracle"), [(orders.cumsum, np.cumsum), (orders.rank, stats.rankdata), (orders.sort, np.sort)]
)
def test_orders_with_ties(build, oracle, shape):
    values, weights = ops.unknown("values", shape), RNG.normal(size=shape)
    density = Compiled(ops.total(build(values) * weights), [values])
    tied, apart = RNG.integers(4, size=shape), RNG.normal(size=shape)
    assert density(tied.reshape(1, -1))[0] == pytest.approx(np.sum(oracle(tied, axis=-1) * weights))
    step = 1e-7 * RNG.normal(size=shape)
    change = np.sum((oracle(apart + step, axis=-1) - oracle(apart, axis=-1)) * weights)
    assert density(apart.reshape(1, -1))[1] @ step.ravel() == pytest.approx(change, rel=1e-5)


def test_an_undefined_element_goes_last_and_leaves_no_ranks():
    point = np.array([[3, np.nan, 2]])
    assert [Compiled(element(orders.sort(v), k), [v])(point)[0] for k in (0, 1)] == [2, 3]
    assert np.isnan(Compiled(element(orders.rank(v), 0), [v])(point)[0])


def test_other_data_reuse_the_code():
    first, second = (Compiled(ops.total((data - 1.3 * data[0] * s) ** 2), [s]) for data in (x, x + 1))
    assert first.code.address == second.code.address
    assert second(np.zeros((1, 1)))[0] == pytest.approx(np.sum((x + 1) ** 2))


def test_settings_change_between_calls():
    density = Compiled(ops.total(v * s), [s], settings=[v])
    density.set(v, np.array([1.0, 2.0, 4.0]))
    assert density(np.array([[2.0]])) == ([14.0], [[7.0]])


def test_a_deep_graph_needs_no_recursion():
    node = s
    for _ in range(1200):
        node = ops.abs(node - 1e-3)
    assert Compiled(node, [s])(np.array([[2.0]]))[0] == pytest.approx(0.8)


def test_a_callback_s_exception_is_raised():
    with pytest.raises(ZeroDivisionError):
        Compiled(ops.call(Callback("broken", lambda x: 1 // 0), s), [s])(np.zeros((1, 1)))


BROAD = ops.add(
    *(ops.total(EXPRESSIONS[name]) for name in ("regression", "wide_matrix", "gather", "counts", "mixture"))
)


@pytest.mark.parametrize("processor", ["x86-64", "haswell"])
def test_runs_without_avx512(processor, monkeypatch):
    triple, _, features = machine.host()
    if "+avx2" not in features:
        pytest.skip("needs an x86 processor with AVX2")
    monkeypatch.setattr(machine, "host", lambda: (triple, processor, ""))
    check(BROAD)


def test_compiles_for_arm():
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    code = machine.object_code(Compiled(BROAD, UNKNOWNS).code.text, "aarch64-unknown-linux-gnu", "generic", "+neon")
    assert code[:4] == b"\x7fELF"
    assert code[18] == 183  # the header's number for AArch64


@pytest.mark.parametrize("side", [3, 40])
def test_a_matrix_that_is_not_positive_definite_has_no_density(side):
    root = ops.logdet(s * np.ones((side, side)) + np.eye(side))
    values = Compiled(root, [s])(np.array([[1.0], [-0.9]]))[0]
    assert values[0] == pytest.approx(np.log(1 + side))
    assert not np.isfinite(values[1])
