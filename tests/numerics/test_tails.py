"""The verdict on an integral, against integrals that are known, and under every method."""

import numpy as np
import pytest
from scipy import stats as st

import bayesc
from bayesc.numerics.tails import NEARNESS, at_pole, too_heavy, verdict

LOG_X = np.log(10.0 ** np.arange(1, 30, 3))


def mass_of(law):
    return law.logpdf(np.exp(LOG_X)) + LOG_X


@pytest.mark.parametrize("degrees", [0.5, 1, 1.001, 1.9, 2, 2.001, 30])
@pytest.mark.parametrize("order", [1, 2])
def test_a_student_t_has_the_moments_below_its_degrees_of_freedom(degrees, order):
    found = verdict(LOG_X, mass_of(st.t(degrees, 3)), order * LOG_X)
    assert (found.infinite, found.in_doubt) == (order >= degrees, False)


def test_a_tail_that_has_not_begun_to_fall_is_in_doubt():
    found = verdict(LOG_X, mass_of(st.lognorm(12)), LOG_X)
    assert (found.infinite, found.in_doubt) == (False, True)
    assert not verdict(LOG_X, mass_of(st.lognorm(3)), LOG_X).suspect


def test_a_ray_that_climbs_out_of_a_valley_is_in_doubt():
    found = verdict(np.arange(3.0), np.array([0.0, -50, -40]))
    assert (found.infinite, found.in_doubt) == (False, True)


def test_a_wall_ends_an_integral_and_an_overflow_does_not():
    assert not verdict(np.arange(4.0), np.array([0, 1, 2, -np.inf])).suspect
    assert verdict(np.arange(4.0), np.array([0, 1, 2, np.nan])).infinite


@pytest.mark.parametrize("power", [0.5, 0.99, 1, 2])
def test_a_pole_is_integrable_below_the_first_power(power):
    assert at_pole(0.0, -power * np.log(NEARNESS)).infinite == (power >= 1)


def test_draws_show_a_cauchy_tail_and_no_other():
    rng = np.random.default_rng(0)
    draws = np.array([rng.standard_cauchy(8000), rng.standard_t(4, 8000), rng.normal(size=8000)])
    assert too_heavy(draws).tolist() == [True, False, False]


def test_a_logarithm_is_not_taken_to_outgrow_a_slow_fall():
    assert not verdict(LOG_X, -0.001 * LOG_X, np.log(LOG_X)).infinite


@pytest.mark.parametrize("method", ["grid", "mcmc"])
def test_a_pole_inside_abs_leaves_no_variance(method):
    spec = "x ~ Normal(0, 1); y ~ Logistic(x, 1); observe y = 0; r = abs(x - 0.3)^-0.6"
    r = bayesc.compile(spec).fit({}, method=method, seed=1)["r"]
    assert np.isfinite(r.mean())
    assert r.sd() == np.inf


def test_a_vague_gamma_has_every_moment():
    x = bayesc.compile("x ~ Gamma(0.001, rate=0.001)").fit({})
    assert x["x^2"].mean() == pytest.approx(st.gamma(0.001, scale=1000).moment(2), rel=1e-3)


@pytest.mark.parametrize("method", ["grid", "mcmc"])
def test_a_pole_far_from_zero_is_seen_and_a_cancellation_is_none(method):
    spec = "x ~ Normal({0}, 1); y ~ Logistic(x, 1); observe y = {0}"
    far = bayesc.compile(spec.format(1e6)).fit({}, method=method, seed=1)
    assert far["1 / (x - 1000001)^2"].mean() == np.inf
    near = bayesc.compile(spec.format(0)).fit({}, method=method, seed=1)
    assert near["(exp(x) - 1 - x) / x^2"].mean() == pytest.approx(0.53, abs=0.02)
