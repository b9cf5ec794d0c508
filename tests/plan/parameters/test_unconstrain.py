"""The changes of variable, the starting points and the search for modes."""

import numpy as np
import pytest
from scipy import stats

from bayesc import families
from bayesc.expr import evaluate, ops
from bayesc.numerics.optimise import find_modes
from bayesc.plan.parameters.starts import starting_points
from bayesc.plan.parameters.unconstrain import unconstrain
from bayesc.plan.part import Free, Part

EVERY = np.s_[:]
# A prior, its shape, and the elements that are free to vary.
PRIORS = {
    "positive": (families.GAMMA(2, 3), (2,), EVERY),
    "bounds by element": (families.UNIFORM(np.array([-1, 5]), np.array([2, 9])), (2,), EVERY),
    "bounds of every kind": (
        families.Truncated(families.NORMAL(0, 1), np.array([0, -np.inf, 1, -np.inf]), np.array([np.inf, 2, 3, np.inf])),
        (4,),
        EVERY,
    ),
    "simplex": (families.DIRICHLET(np.arange(1.0, 5)), (4,), np.s_[:-1]),
    "matrix": (families.WISHART(5, np.eye(3) + 0.5), (3, 3), np.tril_indices(3)),
}


def part_of(law, shape):
    x = ops.unknown("x", shape)
    return Part((Free(x, law.domain, *law.bounds(), law),), ops.total(law.log_density(x)))


@pytest.mark.parametrize("name", PRIORS)
def test_the_density_gains_the_jacobian_of_the_change(name):
    law, shape, varying = PRIORS[name]
    part = part_of(law, shape)
    scale = unconstrain(part)
    (change,) = scale.changes
    z = np.random.default_rng(0).normal(size=(scale.size, 1))
    x = evaluate(change.value, scale.split(z))
    up, down = (evaluate(change.value, scale.split(z + step * np.eye(scale.size)))[varying] for step in (1e-6, -1e-6))
    expected = evaluate(part.log_density, {"x": x}) + np.linalg.slogdet((up - down) / 2e-6)[1]
    assert evaluate(scale.log_density, scale.split(z)) == pytest.approx(expected, abs=1e-7)
    with np.errstate(all="ignore"):
        back = change.invert(np.moveaxis(x, -1, 0), change.lower.value, change.upper.value)
    assert back.ravel() == pytest.approx(z.ravel())
    starts = starting_points(scale, 16, np.random.default_rng(0))
    assert np.isfinite(evaluate(scale.log_density, scale.split(starts[:, ::2]))).all()


def test_a_singular_end_keeps_its_density_past_the_smallest_double():
    scale = unconstrain(part_of(families.GAMMA(0.001, 1), ()))
    assert np.diff(evaluate(scale.log_density, scale.split(np.array([[-5000.0, -4000]])))) == pytest.approx([1])


def test_a_ring_has_the_law_of_its_angle():
    scale = unconstrain(part_of(families.VON_MISES(1, 2), ()), rings=True)
    axis = np.linspace(-3, 3, 300)
    values = scale.split(np.array(np.meshgrid(axis, axis)).reshape(2, -1))
    masses = np.exp(evaluate(scale.log_density, values)) * (axis[1] - axis[0]) ** 2
    assert masses @ np.cos(evaluate(scale.changes[0].value, values) - 1) == pytest.approx(
        stats.vonmises(2).expect(np.cos), abs=1e-5
    )


def test_newton_finds_each_mode_once_with_its_covariance():
    covariance = np.array([[1e-6, 9e-3], [9e-3, 100]])
    hills = [stats.multivariate_normal(centre, covariance) for centre in ([3, 500], [-3, 0])]

    def log_density(points):
        return np.logaddexp(hills[0].logpdf(points.T), hills[1].logpdf(points.T) - 2)

    modes = find_modes(log_density, np.random.default_rng(0).normal(0, [[5], [500]], (2, 12)))
    assert [mode.log_mass for mode in modes] == pytest.approx([0, -2], abs=0.02)
    assert modes[0].root @ modes[0].root.T == pytest.approx(covariance, rel=1e-3)
    assert find_modes(lambda points: np.full(points.shape[1], np.nan), np.zeros((2, 3))) == []
