import mpmath
import numpy as np
import pytest

from bayesc.numerics.combinations import Combinations
from bayesc.numerics.least_squares import LeastSquares, pattern_for
from bayesc.numerics.many_points import ManyPoints
from bayesc.numerics.rotations import Scaled


def structural(steps, period, rng):
    """A level, a season and a coefficient. The last column is the offset, and each block of rows has its own sd."""
    eye, zeros, t = np.eye(steps), np.zeros((steps, steps)), np.arange(steps)
    sums = 1.0 * ((t[:, None] >= t) & (t[:, None] < t + period))
    blocks = [
        np.hstack([np.diff(eye, axis=0), zeros[1:], np.zeros((steps - 1, 2))]),
        np.hstack([zeros, sums, np.zeros((steps, 2))])[period - 1 :],
        np.hstack([eye, eye, rng.normal(size=(steps, 2))]),
    ]
    return np.vstack(blocks), np.repeat([1, 2, 3], list(map(len, blocks)))


def crossed(rng):
    cells = [np.eye(count)[rng.integers(count, size=1500)] for count in (90, 60)]
    matrix = np.vstack([np.eye(150, 152), np.hstack([*cells, np.ones((1500, 1)), rng.normal(size=(1500, 1))])])
    return matrix, np.repeat([1, 2, 3], [90, 60, 1500])


def system_of(matrix, slots, entry_slots=None):
    rows, columns = np.nonzero((matrix != 0) | (np.arange(matrix.shape[1]) == matrix.shape[1] - 1))
    own = np.zeros(len(rows)) if entry_slots is None else entry_slots[rows, columns]
    entries, weights = (
        Scaled(matrix[rows, columns], own.astype(np.int32)),
        Scaled(np.ones(len(slots)), slots.astype(np.int32)),
    )
    return LeastSquares(pattern_for((len(matrix), matrix.shape[1] - 1), rows, columns), rows, columns, entries, weights)


def dense(matrix, weights):
    factor = np.linalg.qr(np.sqrt(weights)[:, None] * matrix, mode="r")
    root = np.linalg.inv(factor[:-1, :-1])
    return [np.log(factor.diagonal()[:-1] ** 2).sum(), factor[-1, -1] ** 2], -root @ factor[:-1, -1], root @ root.T


@pytest.mark.parametrize("rotates", [True, False])
def test_totals_and_combinations_against_dense_algebra(rotates):
    rng = np.random.default_rng(0)
    matrix, slots = structural(60, 7, rng) if rotates else crossed(rng)
    system, points = system_of(matrix, slots), np.column_stack([np.ones(3), rng.lognormal(size=(3, 3))])
    assert system.rotates == rotates
    system.recentre(np.ones(4))
    asked = np.vstack([np.eye(system.size), matrix[-40:, :-1], rng.normal(size=(2, system.size))])
    rows, columns = np.nonzero(asked)
    combinations, values = Combinations(system, len(asked), rows, columns), asked[None, rows, columns]
    moments = combinations.moments(points, values)
    for point, totals, (means, variances) in zip(points, system.totals(points), moments, strict=True):
        expected, mean, covariance = dense(matrix, point[slots])
        assert totals == pytest.approx(expected)
        assert np.allclose(means + combinations.at_centre(values), asked @ mean)
        assert np.allclose(variances, (asked @ covariance @ asked.T).diagonal())


@pytest.mark.parametrize("rotates", [True, False])
def test_gradient_against_differences(rotates):
    rng = np.random.default_rng(1)
    matrix, slots = structural(30, 4, rng)
    system = system_of(matrix, slots, rng.choice([0, 0, 4, 5], matrix.shape))
    system.rotates, point = rotates, np.array([1, 2, 0.5, 3, 0.9, 1.2])
    ahead, behind = (system.totals(point + step * np.eye(6)).sum(1) for step in (1e-6, -1e-6))
    assert np.allclose(system.gradient(point), (ahead - behind) / 2e-6, rtol=1e-5)


@pytest.mark.parametrize("weights", [(1e40, 1, 1), (1, 1e30, 1e-6), (1e-20, 1, 1e20)])
def test_weights_far_apart_lose_no_digits(weights):
    matrix, slots = structural(10, 3, np.random.default_rng(2))
    point = np.array([1, *weights])
    with mpmath.workdps(120):
        whole = mpmath.matrix(matrix).T * mpmath.diag(point[slots].tolist()) * mpmath.matrix(matrix)
        determinant = mpmath.det(whole[:21, :21])
        expected = [float(mpmath.log(determinant)), float(mpmath.det(whole) / determinant)]
    assert system_of(matrix, slots).totals(point[None])[0] == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("period", [2, 12, 30, 70])
def test_bands_of_any_width(period):
    matrix, slots = structural(150, period, np.random.default_rng(period))
    system, point = system_of(matrix, slots), np.array([1, 2, 0.5, 3])
    system.rotates = True
    assert system.totals(point[None])[0] == pytest.approx(dense(matrix, point[slots])[0])


def test_a_season_that_never_drifts_is_a_limit():
    matrix, slots = structural(100, 12, np.random.default_rng(4))
    weights = 10.0 ** np.array([12, 20, 32, 50, 80, 200])
    totals = system_of(matrix, slots).totals(np.column_stack([weights**0, 3.7 * weights**0, weights, weights**0]))
    limits = totals.sum(1) - np.sum(slots == 2) * np.log(weights)
    assert np.ptp(limits) < 1e-6


def test_a_large_batch_takes_few_factors(monkeypatch):
    rng = np.random.default_rng(3)
    system = system_of(*structural(200, 7, rng))
    points = np.column_stack([np.ones(3000), np.exp(rng.uniform(-0.5, 0.5, (3000, 3)))])
    exact, counts, totals = system.totals(points), [], system.totals
    monkeypatch.setattr(system, "totals", lambda at: counts.append(len(at)) or totals(at))
    assert np.abs(ManyPoints(system, 4).totals(points) - exact).max() < 1e-5
    assert sum(counts) < 200


@pytest.mark.parametrize("count", [5, 121])  # solved for along with the rotations, and read off the inverse
def test_moments_in_lanes_against_dense_algebra(count):
    rng = np.random.default_rng(5)
    matrix, slots = structural(60, 7, rng)
    system, points = system_of(matrix, slots), np.column_stack([np.ones(37), rng.lognormal(0, 2, (37, 3))])
    elements = rng.permutation(system.size)[:count]
    moments = Combinations(system, count, np.arange(count), elements).moments(points, np.ones((1, count)))
    for point, (means, variances) in zip(points, moments, strict=True):
        _, mean, covariance = dense(matrix, point[slots])
        assert np.allclose(means, mean[elements]) and np.allclose(variances, covariance.diagonal()[elements])
