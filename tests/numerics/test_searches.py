"""Roots, steps, peaks and modes, against SciPy and mpmath."""

import mpmath
import numpy as np
import pytest
from scipy import optimize, special
from scipy import stats as st

from bayesc.numerics.bfgs import climb
from bayesc.numerics.optimise import find_modes, newton
from bayesc.numerics.peaks import summit
from bayesc.numerics.roots import crossings, least, root


def test_newton_follows_a_maximum_at_infinity_and_stays_put_where_it_is_flat():
    def surface(points):  # of x + y alone, and rising in z for ever
        gap, decay = points[:, 0] + points[:, 1] - 3, np.exp(-points[:, 2])
        return -np.cosh(gap) - decay, np.column_stack([-np.sinh(gap), -np.sinh(gap), decay])

    precisely = {"with_gradient": surface, "tolerance": 1e-10, "widest": np.full(3, 10.0)}
    (mode,) = newton(lambda columns: surface(columns.T)[0], np.zeros((1, 3)), np.eye(3)[None], 200, **precisely)
    assert mode.point[:2] == pytest.approx([1.5, 1.5], abs=1e-4)
    assert 22 < mode.point[2] < 30


@pytest.mark.parametrize("derivative", [True, False])
def test_roots_of_any_size_are_found_in_an_open_bracket(derivative):
    wanted = 10.0 ** np.linspace(-300, 300, 25)

    def equation(x, at):  # of Lambert's W
        return np.log(x) + x - np.log(wanted[at]), 1 / x + 1 if derivative else None

    ones = np.ones(len(wanted))
    with np.errstate(all="ignore"):
        found = root(equation, 0 * ones, np.inf * ones, ones, ones, 1e-12)
    assert found == pytest.approx([float(mpmath.lambertw(each)) for each in wanted], rel=1e-11, abs=0)


@pytest.mark.parametrize("f", [np.sign, np.cbrt, lambda x: x**3, lambda x: np.expm1(40 * x)])
def test_a_root_at_a_jump_or_an_inflection_is_closed_in_on(f):
    places, ones = np.random.default_rng(0).uniform(0.1, 0.9, 20), np.ones(20)
    with np.errstate(all="ignore"):
        found = root(lambda x, at: (f(x - places[at]), None), 0 * ones, ones, ones / 2, ones, 0.0, 1e-13)
    assert found == pytest.approx(places, rel=1e-12)


@pytest.mark.parametrize("guess", [None, np.full(50, 7.0)])
def test_the_least_integer_is_a_poisson_quantile(guess):
    rng = np.random.default_rng(0)
    means, p = 10 ** rng.uniform(-1, 6, 50), rng.random(50)
    found = least(lambda k, at: special.pdtr(k, means[at]) >= p[at], 0 * p, 1e9 + 0 * p, guess, integer=True)
    assert found.tolist() == st.poisson.ppf(p, means).tolist()


def test_a_step_is_placed_to_the_last_bit():
    places, ends = np.array([-1e300, -1 / 3, 0.0, 5e-324, np.pi, np.inf]), np.full(6, np.inf)
    assert least(lambda x, at: x >= places[at], -ends, ends).tolist() == places.tolist()


def test_every_step_along_a_line_is_found():
    _, pairs = crossings(lambda _, x: np.floor(x * x), np.array([0]), np.array([[0.5, 1.6, 2.3]]), 1e-12)
    assert np.sort(pairs[:, 1]) == pytest.approx(np.sqrt([1, 2, 3, 4, 5]), abs=1e-11)


def test_smooth_peaks_and_kinks_are_placed():
    shapes, ones = np.array([1.5, 4, 60]), np.ones(3)
    smooth = summit(lambda x, at: st.gamma.logpdf(x, shapes[at]), 0 * ones, ones, 100 * ones, -np.inf * ones)
    assert smooth[0] == pytest.approx(shapes - 1, rel=1e-6)
    kinked = summit(lambda x, at: -np.abs(x - shapes[at]), 0 * ones, ones, 100 * ones, -np.inf * ones)
    assert kinked[0] == pytest.approx(shapes, abs=1e-6)


@pytest.mark.parametrize("method", ["differences", "sparing", "gradient", "bfgs"])
def test_a_logistic_regression_has_scipys_mode_and_its_hessian(method):
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(200, 5)) * [1, 30, 0.1, 1, 1], rng.random(200) < 0.4

    def with_gradient(rows):
        logits = rows @ x.T
        return (y * logits - np.logaddexp(0, logits)).sum(1), (y - special.expit(logits)) @ x

    def log_density(columns):
        return with_gradient(columns.T)[0]

    starts = rng.normal(0, 0.3, (4, 5))
    if method in ("differences", "sparing"):
        [mode] = find_modes(log_density, starts.T, sparing=method == "sparing")
    elif method == "gradient":
        [mode] = newton(log_density, starts, np.tile(np.eye(5), (4, 1, 1)), 40, with_gradient=with_gradient)
    else:
        [mode] = climb(log_density, with_gradient, starts)
    best = optimize.root(lambda b: with_gradient(b[None])[1][0], np.zeros(5)).x
    information = x.T * (special.expit(x @ best) * special.expit(-x @ best)) @ x
    assert mode.converged
    assert np.linalg.norm(np.linalg.solve(mode.root, mode.point - best)) < 0.15
    assert mode.root.T @ information @ mode.root == pytest.approx(np.eye(5), abs=0.03)


def test_a_saddle_is_no_mode():
    def with_gradient(rows):
        return rows**2 @ [-0.5, 0.5], rows * [-1, 1]

    [found] = climb(lambda columns: with_gradient(columns.T)[0], with_gradient, np.array([[1.0, 0.0]]))
    assert not found.converged
