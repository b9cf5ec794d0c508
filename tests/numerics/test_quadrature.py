"""The fixed rules and the adaptive panels, against mpmath."""

from functools import partial

import mpmath
import numpy as np
import pytest

from bayesc.numerics import panels, rules
from bayesc.numerics.panels import Chebyshev, Panels

RULE = Chebyshev(25, with_ends=False)


def measure_of(function):
    def measure(some):
        mean, error = RULE.mean(function(RULE.places(some.low, some.high), some.owner[:, None]))
        return mean * (some.high - some.low), error * (some.high - some.low)

    return measure


@pytest.mark.parametrize("power", [1.5, 3, 20])
def test_the_sinh_trapezoid_takes_heavy_tails(power):
    x, weights = rules.sinh_trapezoid_between(-1e8, 1e9, 600, core=0.5)
    assert (x[0], x[-1]) == pytest.approx((-1e8, 1e9))
    assert weights @ (1 + x**2) ** -power == pytest.approx(float(mpmath.beta(0.5, power - 0.5)), rel=1e-12)


@pytest.mark.parametrize(("a", "b"), [(1, 1), (0.1, 0.5), (7, 0.1)])
def test_tanh_sinh_takes_a_pole_at_either_end(a, b):
    x, weights = rules.tanh_sinh(96)
    assert weights @ (x ** (a - 1) * x[::-1] ** (b - 1)) == pytest.approx(float(mpmath.beta(a, b)), rel=1e-12)


def test_the_gauss_rules():
    x, weights = rules.gauss_legendre(12)
    assert weights @ np.exp(-(x**2)) == pytest.approx(float(mpmath.quad(lambda t: mpmath.exp(-t * t), [0, 1])), 1e-14)
    z, weights = rules.gauss_hermite(20, 2)
    assert weights @ np.cos(z @ [1, 0.5]) == pytest.approx(float(mpmath.exp(-0.625)), rel=1e-13)


def test_many_integrals_with_kinks_are_each_right_to_their_own_size():
    rng = np.random.default_rng(0)
    kinks, scales = rng.uniform(0, 3, 8), 10 ** rng.uniform(-30, 30, 8)
    measure = measure_of(lambda x, k: scales[k] * np.sqrt(np.abs(x - kinks[k])) * np.exp(-x))
    last, values, errors = panels.integrate(measure, Panels.between(np.tile([0.0, 1, 1, 3], (8, 1))), relative=1e-12)
    exact = [float(mpmath.quad(lambda x, c=c: mpmath.sqrt(abs(x - c)) * mpmath.exp(-x), [0, c, 3])) for c in kinks]
    assert np.bincount(last.owner, values) / scales == pytest.approx(exact, rel=1e-9)
    assert (np.bincount(last.owner, errors) / scales < 1e-9).all()


def test_graded_panels_reach_a_pole():
    measure, cut = measure_of(lambda x, _: x**-0.9 * np.exp(-x)), partial(panels.graded, lower=0, upper=np.inf)
    _, values, _ = panels.integrate(measure, Panels.between(np.array([0.0, 5])), relative=1e-12, cut=cut)
    assert values.sum() == pytest.approx(float(mpmath.gammainc(0.1, 0, 5)), rel=1e-10)


def test_noise_is_not_chased_and_shows_in_the_error():
    rng = np.random.default_rng(0)
    measure = measure_of(lambda x, _: 1 + 1e-4 * rng.standard_normal(x.shape))
    last, values, errors = panels.integrate(measure, Panels.between(np.array([0.0, 1])), relative=1e-13)
    assert len(last.owner) <= 128
    assert abs(values.sum() - 1) < errors.sum() < 1e-3
