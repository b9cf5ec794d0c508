"""Each record against NumPy and finite differences. A new operation needs one row of `TABLE`."""

import importlib
import pkgutil

import numpy as np
import pytest
from scipy import special

from bayesc.codegen import Compiled
from bayesc.expr import (
    ELEMENTWISE,
    Dimension,
    affine,
    dependence,
    evaluate,
    for_each,
    interval,
    operations,
    ops,
    record_of,
    show,
    substitute,
)
from bayesc.expr.node import intern
from bayesc.expr.operations import orders
from bayesc.expr.operations.process import NUGGET, Sight, factor_of
from bayesc.expr.operations.record import OPERATIONS, Operation, operation
from bayesc.expr.operations.scan import Body, input_at, read_at, scan
from bayesc.expr.operations.sealed import Seal
from bayesc.expr.sparse import sparse_affine
from bayesc.numerics.least_squares import LeastSquares, pattern_for
from bayesc.numerics.processes.kernels import Factor
from bayesc.numerics.processes.kernels import Kernel as Covariance
from bayesc.numerics.processes.process import Process
from bayesc.numerics.rotations import Scaled
from bayesc.plan.gaussian import sparse_operations

for module in pkgutil.iter_modules(operations.__path__):
    importlib.import_module(f"{operations.__name__}.{module.name}")


@operation("bare")
class Bare(Operation):
    """The least that a record can be."""

    def forward(self, node, x):
        return np.sort(x, axis=-1) ** 3


@operation("by_hand")
class ByHand(Operation):
    def forward(self, node, x, order, scale):
        return np.asarray(scale * np.cumprod(x[order.astype(int)]).sum())

    def reverse(self, node, adjoint, result, x, order, scale):
        share, order = np.empty_like(x), order.astype(int)
        share[order] = np.cumsum(np.cumprod(x[order])[::-1])[::-1] / x[order]
        return adjoint * scale * share, None, adjoint * result / scale


AT = np.array([[2, 0, 2], [5, 1, 1]])
ORDER = np.array([2, 0, 3, 1])
SQUARES = (2, 3, 3)


def gram(x):
    return x @ (x.mT if isinstance(x, np.ndarray) else ops.transpose(x)) + np.eye(3)


def row(name, build, by_numpy, *shapes):
    return pytest.param(name, build, by_numpy, shapes, id=f"{name}{shapes}".replace(" ", ""))


def reduction(name, by_numpy, axes):
    return row(name, lambda x: ops.reduce(name, x, axes), lambda x: by_numpy(x, axis=axes), (2, 3, 2))


def quadratic(d, x):
    return np.einsum("...i,...ij,...j", d, np.linalg.inv(gram(x)), d)


def process_row(name, build, by_numpy):
    """Three points, seen with precisions exp(x). `by_numpy` takes x, the covariance, and that with the noise."""
    points, kernel = np.array([[0.0], [1], [3]]), Covariance(((Factor("Matern12", 0),),))
    process = Process(kernel, points, np.zeros(3, np.intp))

    def built(x, log_length):
        return build(Sight(process, ops.ONE, ops.exp(ops.reshape(x, (3,))), (ops.ONE, ops.exp(log_length))), x)

    def computed(x, log_length):
        prior = np.exp(-np.abs(points - points.T) / np.exp(log_length))
        return by_numpy(x, prior, prior + np.diag(np.exp(-x[:, 0])))

    return row(f"process_{name}", built, computed, (3, 1), ())


# The last column holds the offsets. Each row has a weight of its own.
SYSTEM = np.array([[1.0, 0, 0, -2], [-1, 1, 0, 0], [0, -1, 1, 0], [0, 0, 2, -5]])
COMBINATIONS = np.array([[1.0, 0, -1], [0, 2, 1]])
PATTERN = pattern_for((4, 3), *np.nonzero(SYSTEM))


def block_row(name, build, by_numpy, *shapes):
    """`build` takes the system, its parameters and a draw; `by_numpy` the precision, the mean and the least squares."""
    rows, columns = np.nonzero((SYSTEM != 0) | (np.arange(4) == 3))
    entries = Scaled(SYSTEM[rows, columns], np.zeros(len(rows), np.int32))
    system = LeastSquares(PATTERN, rows, columns, entries, Scaled(np.ones(4), np.arange(1, 5, dtype=np.int32)))

    def built(weights, noise=None):
        parameters = ops.concatenate([np.ones(1), weights])
        return build(
            sparse_operations.block_of(system, parameters),
            parameters,
            ops.unknown("noise", (3,)) if noise is None else noise,
        )

    def computed(weights, *noise):
        design, offsets = SYSTEM[:, :3], SYSTEM[:, 3]
        precision = design.T * weights @ design
        mean = -np.linalg.solve(precision, design.T @ (weights * offsets))
        return by_numpy(precision, mean, weights @ (design @ mean + offsets) ** 2, *noise)

    return row(f"block_{name}", built, computed, (4,), *shapes)


def eliminated(precision):
    """Its Cholesky factor, with the unknowns in the order in which they go."""
    return np.linalg.cholesky(precision[np.ix_(PATTERN.order, PATTERN.order)])


def asked_of_draw(method, *block):
    draw, x = sparse_operations.integrated(*block)[1], ops.unknown("x", (3,))
    return getattr(record_of(draw), method)(draw, sparse_affine(ops.matmul(COMBINATIONS, x), [x]))


def combined(precision):
    return COMBINATIONS @ np.linalg.solve(precision, COMBINATIONS.T)


def decayed(x, rate):
    body = Body((input_at(0) + input_at(1) * read_at(0),), linear=True)
    return scan(body, [x, rate], ops.as_node(np.arange(x.size)[:, None]))


def upright(r):
    return r * np.sign(np.diagonal(r, 0, -2, -1))[..., None]


REDUCERS = {"sum": np.sum, "prod": np.prod, "max": np.max, "min": np.min, "logsumexp": special.logsumexp}
PRODUCTS = [((3,), (3,)), ((2, 3), (3,)), ((3,), (3, 2)), ((2, 5), (5, 3)), ((2, 2, 5), (5, 2)), ((3,), (2, 3, 2))]
TABLE = [
    row("broadcast", lambda x: ops.broadcast(x, (2, 3)), lambda x: np.broadcast_to(x, (2, 3)), (2, 1)),
    row("reshape", lambda x: ops.reshape(x, (2, 3, 1)), lambda x: x.reshape(2, 3, 1), (2, 3)),
    row("transpose", ops.transpose, lambda x: x.mT, (2, 2, 3)),
    row("concatenate", lambda x, y: ops.concatenate([x, y], 1), lambda x, y: np.hstack([x, y]), (2, 3), (2, 1)),
    row("take", lambda x: ops.take(x, AT), lambda x: x.flat[AT], (3, 2)),
    row("segment_sum", lambda x: ops.segment_sum(x, AT, (6,)), lambda x: np.bincount(AT.flat, x.flat), (2, 3)),
    *(reduction(name, by_numpy, axes) for name, by_numpy in REDUCERS.items() for axes in (1, (0, 1, 2))),
    *(row("matmul", ops.matmul, np.matmul, *shapes) for shapes in PRODUCTS),
    row("inv", lambda x: ops.inv(gram(x)), lambda x: np.linalg.inv(gram(x)), SQUARES),
    row("logdet", lambda x: ops.logdet(gram(x)), lambda x: np.linalg.slogdet(gram(x))[1], SQUARES),
    row("cholesky", lambda x: ops.cholesky(gram(x)), lambda x: np.linalg.cholesky(gram(x)), SQUARES),
    row("mahalanobis", lambda d, x: ops.mahalanobis(d, gram(x)), quadratic, (2, 3), (3, 3)),
    row("triangle", ops.triangle, lambda x: upright(np.linalg.qr(x, mode="r")), (4, 2)),
    process_row(
        "fit",
        lambda sight, x: sight.fit(x)[1].args[0],
        lambda x, k, c: np.array([np.vdot(x, np.linalg.solve(c, x)) ** 0.5, np.linalg.slogdet(c)[1] + x.sum()]),
    ),
    process_row(
        "density",
        Sight.log_density,
        lambda x, k, c: -(np.vdot(x, np.linalg.solve(c, x)) + np.linalg.slogdet(2 * np.pi * c)[1]) / 2,
    ),
    process_row(
        "mean",
        lambda sight, x: sight._replace(weights=ops.ONE).mean(x),
        lambda x, k, c: k @ np.linalg.solve(k + np.eye(3), x),
    ),
    process_row(
        "variances", lambda sight, x: sight.variances(), lambda x, k, c: np.diag(k - k @ np.linalg.solve(c, k))
    ),
    process_row("combined", Sight.variances, lambda x, k, c: np.diag(x.T @ (k - k @ np.linalg.solve(c, k)) @ x)),
    process_row("root", Sight.root, lambda x, k, c: np.sqrt(x.T @ (k - k @ np.linalg.solve(c, k)) @ x)),
    process_row("colour", Sight.coloured, lambda x, k, c: np.linalg.cholesky(k + NUGGET * np.eye(3)) @ x),
    process_row(
        "factor",
        lambda sight, x: factor_of(sight._replace(arguments=(ops.exp(ops.total(x)), sight.arguments[1])).coloured(x)),
        lambda x, k, c: np.exp(x.sum()) * np.linalg.cholesky(k + NUGGET * np.eye(3))[np.tril_indices(3)],
    ),
    block_row(
        "mass",
        lambda *block: sparse_operations.integrated(*block)[0],
        lambda q, mean, least: -(np.linalg.slogdet(q)[1] + least) / 2,
    ),
    block_row(
        "pivots",
        lambda block, parameters, _: sparse_operations.information(block, parameters, 3)[0].args[0],
        lambda q, mean, least: np.array([np.diag(eliminated(q)) ** 2, np.diag(q)[PATTERN.order]]),
    ),
    block_row(
        "draw",
        lambda *block: sparse_operations.integrated(*block)[1],
        lambda q, mean, least, noise: mean + np.linalg.solve(eliminated(q).T, noise)[PATTERN.ranks],
        (3,),
    ),
    block_row(
        "moments",
        lambda *block: asked_of_draw("moments", *block)[0].args[0],
        lambda q, mean, least: np.array([COMBINATIONS @ mean, np.diag(combined(q))]),
    ),
    block_row(
        "root",
        lambda *block: asked_of_draw("covariance_root", *block),
        lambda q, mean, least: np.linalg.cholesky(combined(q)),
    ),
    row("scan", decayed, lambda x, rate: np.r_[0, [np.polyval(x[: t + 1], rate) for t in range(5)]][:, None], (5,), ()),
    row("cumsum", orders.cumsum, lambda x: np.cumsum(x, axis=-1), (2, 3)),
    row("rank", orders.rank, lambda x: 1.0 + x.argsort().argsort(), (2, 3)),
    row("sort", orders.sort, np.sort, (2, 3)),
    row("sealed", lambda x: intern("sealed", (x,), x.shape, Seal(np.tanh, (-1, 1), 0)), np.tanh, (3,)),
    row("atan2", ops.atan2, np.arctan2, (2, 3), (3,)),
    row("bare", lambda x: intern("bare", (x,), x.shape), lambda x: np.sort(x) ** 3, (2, 3)),
    row(
        "by_hand",
        lambda x, scale: intern("by_hand", (x, ops.as_node(ORDER), scale), ()),
        lambda x, scale: scale * np.cumprod(x[ORDER]).sum(),
        (4,),
        (),
    ),
]


class Case:
    def __init__(self, name, build, by_numpy, shapes):
        self.rng = np.random.default_rng(3)
        self.unknowns = [ops.unknown(f"x{i}", shape) for i, shape in enumerate(shapes)]
        self.point = [self.rng.uniform(0.5, 2, shape) for shape in shapes]
        self.node, self.by_numpy = build(*self.unknowns), by_numpy
        self.expected = by_numpy(*self.point)
        assert (self.node.op, self.node.shape) == (name, np.shape(self.expected))

    def value(self, node):
        return evaluate(node, {x.attr: at[..., None] for x, at in zip(self.unknowns, self.point, strict=True)})[..., 0]

    def replaced(self, i, array):
        return self.by_numpy(*self.point[:i], array, *self.point[i + 1 :])

    def jacobian(self, i):
        """The node's shape, and then the flattened unknown."""
        x = self.point[i]
        steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
        return np.stack([(self.replaced(i, x + h) - self.replaced(i, x - h)) / 2e-6 for h in steps], -1)


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-7)


def check_values(case):
    close(case.value(case.node), case.expected)
    settled = substitute(case.node, {x: ops.data("", at) for x, at in zip(case.unknowns, case.point, strict=True)})
    close(settled.value, case.expected)
    low, high = interval(case.node, {x.attr: (0.5, 2) for x in case.unknowns})
    assert low <= np.min(case.expected) <= np.max(case.expected) <= high
    assert all(x.attr in show(case.node) for x in case.unknowns)


def check_facts(case):
    node, record = case.node, record_of(case.node)
    arrays = [arg.value if arg.settled else case.value(arg) for arg in node.args]
    operands, others = arrays[: len(record.operands(node))], arrays[len(record.operands(node)) :]
    if record.keeps_values:
        assert np.isin(case.expected, np.concatenate([x.ravel() for x in operands])).all()
    if record.keeps_integers:
        assert not np.any(record.forward(node, *(np.ceil(x) for x in operands), *others) % 1)
    if record.degree is not None:
        close(record.forward(node, *(3 * x for x in operands), *others), 3.0**record.degree * case.expected)
    for i in (record.rows_from(node) or ()) if node.shape else ():
        arrays[i] = arrays[i][1:]
    if node.shape and record.rows_from(node):
        close(ops.rebuild(node, [ops.data("", x) for x in arrays], case.expected[1:].shape).value, case.expected[1:])


def check_linearity(case):
    for i, x in enumerate(case.unknowns):
        if case.node.args[i] is x and record_of(case.node).linear_in(case.node, [i]) is not None:
            close(case.expected - case.replaced(i, 0 * case.point[i]), case.jacobian(i) @ case.point[i].ravel())
        if form := affine(substitute(case.node, {x: x + 1}), {x.attr}):
            close(case.value(form.matrix(x, case.node.shape)), case.jacobian(i))
            close(case.value(ops.broadcast(form.offset, case.node.shape)), case.replaced(i, np.ones(x.shape)))


def check_dependence(case):
    node = case.node
    for i, x in enumerate(case.unknowns):
        moved = (np.abs(case.jacobian(i)) > 1e-8).reshape(node.size, x.size)
        if (owners := dependence.owners(node, x)) is not None:
            assert not np.any(moved & (owners.reshape(-1, 1) != np.arange(x.size)))
        for k in range(node.size) if node.args[i] is x and not dependence.passes(node) else ():
            needed = dependence.needed(node, ops.positions(node.shape) == k)[i]
            assert np.all(np.broadcast_to(needed, x.shape).ravel() >= moved[k])

    def terms(i):
        read = dependence.elements_read(node, i, np.array([1 % node.size]), lambda counts: counts[0])
        return [ops.take(node.args[i], each) for each in read]

    if (element := record_of(node).combine(node, terms)) is not None:
        close(case.value(element), np.ravel(case.expected)[1 % node.size])


def check_batches(case):
    for i, x in enumerate(case.unknowns):
        values = case.rng.uniform(0.5, 2, (3, *x.shape))
        expected = np.stack([case.replaced(i, value) for value in values])
        together = {y.attr: at[..., None] for y, at in zip(case.unknowns, case.point, strict=True)}
        together[x.attr] = np.moveaxis(values, 0, -1)
        close(evaluate(case.node, together), np.moveaxis(expected, 0, -1))
        batched = case.value(for_each(case.node, x, ops.as_node(values)))
        close(upright(batched) if case.node.op == "triangle" else batched, expected)


def check_compiled(case):
    weights = case.rng.normal(size=case.node.shape)
    compiled = Compiled(ops.total(case.node * ops.data("", weights)), case.unknowns)
    point = np.concatenate([x.ravel() for x in case.point])
    values, gradients = compiled(np.stack([point + 0.1, point]))
    close(values[1], np.sum(weights * case.expected))
    jacobian = np.concatenate([case.jacobian(i) for i in range(len(case.point))], -1)
    close(gradients[1], np.tensordot(weights, jacobian, weights.ndim))


@pytest.mark.parametrize(
    "check", [check_values, check_facts, check_linearity, check_dependence, check_batches, check_compiled]
)
@pytest.mark.parametrize(("name", "build", "by_numpy", "shapes"), TABLE)
def test_record(check, name, build, by_numpy, shapes):
    check(Case(name, build, by_numpy, shapes))


def test_every_record_has_a_row():
    inexact = {"block_estimate"}  # it only guides a search, which tests/engines/grid/test_expensive.py checks
    assert OPERATIONS.keys() - ELEMENTWISE - {"query"} - inexact <= {one.values[0] for one in TABLE}


def test_a_fault_in_a_record_reaches_the_caller_of_compiled_code(monkeypatch):
    x = ops.unknown("x", (3,))
    compiled = Compiled(ops.total(intern("bare", (x,), x.shape)), [x])
    monkeypatch.setattr(Bare, "forward", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        compiled(np.ones((1, 3)))


def test_a_subscript_names_an_axis_by_what_it_is_and_not_by_its_size():
    rows, levels = Dimension(3, "rows"), Dimension(3, "levels")
    x = ops.unknown("x", (rows, levels, 3))
    assert ops.subscript(x, 0).shape == (levels, 3)
    assert ops.subscript(x, (..., 0)).shape == (rows, levels)
    assert ops.subscript(x, np.s_[:, [0, 0, 1], 1]).shape == (rows, 3)
    assert ops.subscript(x, np.s_[[0, 1], :, [0, 1]]).shape == (2, levels)
    assert ops.subscript(x, np.s_[None, 1:, 0]).shape == (1, rows - 1, 3)
    assert ops.subscript(ops.unknown("y", (levels + 1, 3)), slice(levels)).shape == (levels, 3)
