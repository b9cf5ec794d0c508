"""Every way of solving a process, against Gaussian conditioning written out."""

import numpy as np
import pytest
from scipy import special, stats

from bayesc.expr import ops, record_of
from bayesc.expr.operations.process import Sight
from bayesc.families.laws.gaussian_process import ProcessValues
from bayesc.numerics.processes.evidence import Evidence
from bayesc.numerics.processes.kernels import Factor, Kernel
from bayesc.numerics.processes.process import Process


def matern(nu, d, sigma, length):
    u = np.sqrt(2 * nu) * np.maximum(d, 1e-30) / length
    return sigma**2 * 2 ** (1 - nu) / special.gamma(nu) * u**nu * special.kv(nu, u)


KERNELS = {
    "smooth": ([[("ExpQuad", 0)]], 2, lambda d, a: a[0] ** 2 * np.exp(-(d**2) / 2 / a[1] ** 2)),
    "Matern52": ([[("Matern52", 0)]], 2, lambda d, a: matern(2.5, d, *a)),
    "sum": (
        [[("Matern12", 0)], [("White", 2)], [("Matern32", 3)]],
        5,
        lambda d, a: matern(0.5, d, *a[:2]) + a[2] ** 2 * (d == 0) + matern(1.5, d, *a[3:]),
    ),
    "product": (
        [[("Periodic", 0), ("Matern32", 3)]],
        5,
        lambda d, a: a[0] ** 2 * np.exp(-2 * np.sin(np.pi * d / a[2]) ** 2 / a[1] ** 2) * matern(1.5, d, *a[3:]),
    ),
}


def process_of(name, sizes, rng):
    kernel = Kernel(tuple(tuple(Factor(*one) for one in term) for term in KERNELS[name][0]))
    groups = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return Process(kernel, rng.uniform(0, 10, (len(groups), 1)), groups)


@pytest.mark.parametrize("sizes", [[1], [7, 3, 7], [50], [60], [110, 1, 4]])
@pytest.mark.parametrize("name", KERNELS)
def test_against_conditioning(name, sizes):
    rng, cases = np.random.default_rng(1), 9
    process, (_, count, formula) = process_of(name, sizes, rng), KERNELS[name]
    arguments = rng.uniform(0.5, 2, (1, count, len(sizes))).repeat(cases, 0)
    arguments[:, 0] *= rng.uniform(0.5, 2, (cases, 1))
    arguments[-1, 1] *= 2  # the others share an eigendecomposition, where there is one amplitude
    weights = rng.integers(int(sizes == [60]), 3, (1, process.size)).astype(float)
    seen = Evidence(arguments, rng.uniform(1, 30, cases), weights, rng.normal(size=(1, process.size, 2)))
    whitened, logs = process.whiten(seen)
    means, variances = process.smooth(seen), process.variances(seen)
    covariances = process.combined(seen._replace(values=np.eye(process.size)[None]), whole=True)
    for case in (0, cases - 1):
        apart, same = np.abs(process.points - process.points.T), np.equal.outer(process.groups, process.groups)
        prior = formula(apart, arguments[case][:, process.groups]) * same
        precisions, values, unit = np.diag(seen.scale[case] * weights[0]), seen.values[0], np.eye(process.size)
        inverse = np.linalg.solve(unit + precisions @ prior, precisions)
        assert whitened[case].T @ whitened[case] == pytest.approx(values.T @ inverse @ values)
        assert logs[case] == pytest.approx(np.linalg.slogdet(unit + precisions @ prior)[1])
        assert np.allclose(means[case], prior @ inverse @ values, atol=1e-9)
        assert np.allclose(covariances[case], prior - prior @ inverse @ prior, atol=1e-9)
        assert np.allclose(variances[case], covariances[case].diagonal(), atol=1e-9)
    root = process.colour(arguments[-1:], unit[None], 1e-10)[0]
    assert np.allclose(root @ root.T, prior, atol=1e-8)
    assert np.allclose(process.colour(arguments[-1:], unit[None], 1e-10, transposed=True)[0], root.T, atol=1e-7)
    draws = process.draw(seen.cases([-1]), 2000, rng)
    assert draws.std(0) == pytest.approx(np.sqrt(variances[-1]), rel=0.08)


@pytest.mark.parametrize(("sizes", "evenly"), [([6, 4], False), ([100], False), ([20], True)])
def test_gradients(sizes, evenly):
    rng = np.random.default_rng(2)
    process = process_of("Matern52", sizes, rng)
    process = Process(process.kernel, np.arange(20.0)[:, None], process.groups) if evenly else process
    shapes = [(process.size, 2), (), (process.size,), (), (len(sizes),)]
    values, scale, weights, *arguments = (ops.unknown(f"x{i}", shape) for i, shape in enumerate(shapes))
    sight = Sight(process, scale, weights, tuple(arguments))
    mix, pull = rng.normal(size=2), rng.normal(size=shapes[0])

    def of_fit(result):
        combined = result[:-1].reshape(2, 2) @ mix
        return combined @ combined + result[-1], np.append(2 * np.outer(combined, mix), 1)

    for node, function in [
        (sight.fit(values)[1].args[0], of_fit),
        (sight.coloured(values), lambda result: (np.vdot(result, pull), pull)),
    ]:
        record, point = record_of(node), [rng.uniform(0.5, 1.5, shape) for shape in shapes]
        result = record.forward(node, *point)
        for place, share in enumerate(record.reverse(node, function(result)[1], result, *point)):
            step = 1e-4 * rng.normal(size=shapes[place])
            moved = ([x + sign * step if i == place else x for i, x in enumerate(point)] for sign in (1, -1))
            up, down = (function(record.forward(node, *one))[0] for one in moved)
            assert (0 if share is None else np.vdot(share, step)) == pytest.approx((up - down) / 2, rel=1e-3)


def test_the_density_of_the_last_points_given_sight_of_the_others():
    points, weights, x = np.array([[0.0], [2], [1], [3]]), np.array([2.0, 3, 0, 0]), np.array([0.3, -0.4])
    process = Process(Kernel(((Factor("Matern12", 0),),)), points, np.zeros(4, np.intp))
    law = ProcessValues(
        ops.as_node(np.ones(2)), Sight(process, ops.ONE, ops.as_node(weights), (ops.number(2), ops.ONE))
    )
    covariance = np.linalg.inv(np.linalg.inv(4 * np.exp(-np.abs(points - points.T))) + np.diag(weights))[2:, 2:]
    assert law.log_density(ops.as_node(x)).value == pytest.approx(
        stats.multivariate_normal.logpdf(x, [1, 1], covariance)
    )
