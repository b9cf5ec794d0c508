"""Truncation, censoring, mixtures, calls that fit no signature, and a family that gives only its density."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from bayesc import families
from bayesc.errors import PluginError, SpecError
from bayesc.expr import evaluate, ops
from bayesc.families import (
    BINOMIAL,
    CATEGORICAL,
    EXPONENTIAL,
    GAMMA,
    NORMAL,
    PARETO,
    POISSON,
    UNIFORM,
    WEIBULL,
    Censored,
    Family,
    Flat,
    Mixture,
    Point,
    Truncated,
)

THETA = ops.unknown("theta")
AT = {"theta": np.array([1.5])}
W, P, E = stats.weibull_min(1.5, scale=2), stats.poisson(1.5), stats.expon(scale=1 / 1.5)
NAN = np.nan

DENSITIES = [
    (Truncated(NORMAL(THETA, 1), 60, 61), [60, 60.5], np.exp(stats.truncnorm(58.5, 59.5, 1.5).logpdf([60, 60.5]))),
    (Truncated(NORMAL(THETA, 1), -61, -60), [-60], stats.truncnorm(-62.5, -61.5, 1.5).pdf([-60])),
    (Truncated(POISSON(THETA), 1), [0, 1, 4], [0, *P.pmf([1, 4]) / P.sf(0)]),
    (Truncated(POISSON(THETA), 0.5, 2.5), [1, 2, 3], [*P.pmf([1, 2]) / P.pmf([1, 2]).sum(), 0]),
    (Truncated(EXPONENTIAL(THETA), -4, 2), [1], E.pdf([1]) / E.cdf(2)),
    (Truncated(EXPONENTIAL(1.5), THETA - 2, THETA), [1], E.pdf([1]) / E.cdf(1.5)),
    (Truncated(Flat(), 1, 5), [2, 6], [0.25, 0]),
    (Censored(WEIBULL(THETA, 2), right=[0, 1, 1]), [1, 3, 0], [W.pdf(1), W.sf(3), 1]),
    (Censored(WEIBULL(THETA, 2), right=[0, 1, 0], left=[0, 0, 1]), [1, 3, 2], [W.pdf(1), W.sf(3), W.cdf(2)]),
    (Censored(WEIBULL(THETA, 2), upper=[1, 2, NAN, 4]), [1, 0, 2, 3], [W.pdf(1), W.cdf(2), W.sf(2), W.sf(3) - W.sf(4)]),
    (Censored(POISSON(THETA), right=[1, 0], left=[0, 1]), [2, 2], [P.sf(2), P.cdf(2)]),
    (Censored(POISSON(THETA), upper=[3, 2]), [2, 2], [P.pmf(2) + P.pmf(3), P.pmf(2)]),
    (Censored(Truncated(WEIBULL(THETA, 2), [1, 0]), right=[1, 0]), [3, 2], [W.sf(3) / W.sf(1), W.pdf(2)]),
    (Censored(PARETO(2, THETA), right=[1, 1, 0]), [1, 3, 1], [1, 0.25, 0]),
    (Censored(UNIFORM(0, THETA), right=[1, 1, 0]), [1, 3, 1], [1 / 3, 0, 2 / 3]),
    (Mixture([0.2, 0.8], [Point(0), POISSON(THETA)]), [0, 2], [0.2 + 0.8 * P.pmf(0), 0.8 * P.pmf(2)]),
    (Mixture([0.2, 0.8], [Point(0), EXPONENTIAL(THETA)]), [0, 2], [0.2, 0.8 * E.pdf(2)]),
    (Mixture([0.2, 0.8], [Point(0), WEIBULL(THETA, 2)]), [0, 2], [0.2, 0.8 * W.pdf(2)]),
    (Mixture([0.5, 0.5], [UNIFORM(-2, 0), EXPONENTIAL(THETA)]), [-1, 1], [0.25, 0.5 * E.pdf(1)]),
    (Truncated(Mixture([0.5, 0.5], [Point(0), EXPONENTIAL(THETA)]), 1), [2], [E.pdf(2) / E.sf(1)]),
    (Censored(Mixture([0.2, 0.8], [Point(0), EXPONENTIAL(THETA)]), right=[1, 0]), [0, 0], [0.8, 0.2]),
]


@pytest.mark.parametrize(("law", "x", "expected"), DENSITIES, ids=range(len(DENSITIES)))
def test_density(law, x, expected):
    x = ops.as_node(np.array(x, float))
    density = np.exp(evaluate(law.log_density(x), AT))
    for slack in law.constraints(x):
        density = np.where(evaluate(slack, AT) >= 0, density, 0)
    assert_allclose(density[..., 0], expected, rtol=1e-9)


def test_right_censoring_stays_linear_in_the_rate():
    x = ops.data("x", [1.0, 4])
    assert EXPONENTIAL(THETA).log_mass(x, np.inf) is -THETA * x
    assert WEIBULL(1.3, rate=THETA).log_mass(x, np.inf) is -(THETA * x**1.3)


def test_draws_take_their_arguments_point_by_point():
    law = NORMAL(THETA * np.array([1.0, 2]), 1e-9)
    drawn = law.draw({"theta": np.array([1.0, 2, 3])}, (4, 2), 3, np.random.default_rng(0))
    assert_allclose(drawn, np.broadcast_to([[1, 2, 3], [2, 4, 6]], (4, 2, 3)), atol=1e-7)


def test_an_argument_outside_its_domain_draws_nan():
    drawn = BINOMIAL(5, THETA).draw({"theta": np.array([1, 1.5, 0])}, (), 3, np.random.default_rng(0))
    assert_allclose(drawn, [5, NAN, 0])


def test_draws_far_in_a_tail_and_from_a_mixture():
    rng = np.random.default_rng(0)
    assert Truncated(NORMAL(0, 1), 50).draw({}, (), 4000, rng).mean() == pytest.approx(50.02, abs=0.002)
    mixed = Truncated(Mixture([0.3, 0.7], [Point(0), NORMAL(0, 1)]), upper=0).draw({}, (), 4000, rng)
    assert mixed.max() == 0 and np.mean(mixed == 0) == pytest.approx(0.3 / 0.65, abs=0.03)


def test_only_a_computed_simplex_must_be_checked_for_its_sum():
    shares = ops.unknown("shares", (3,))
    assert len(CATEGORICAL(shares).argument_constraints()) == 2
    assert len(CATEGORICAL(ops.softmax(2 * shares)).argument_constraints()) == 2
    slacks = CATEGORICAL(ops.stack([THETA / 3, THETA / 2])).argument_constraints()
    assert min(evaluate(slack, AT).min() for slack in slacks) < 0


@pytest.mark.parametrize(
    ("name", "args", "keywords", "message"),
    [
        ("Normal", (0, 1, 2), {}, "takes 2 arguments, not 3"),
        ("Normal", (0,), {}, "missing its argument sigma"),
        ("Normal", (0,), {"sigam": 1}, "did you mean sigma="),
        ("Normal", (0, 1), {"var": 1}, "both sigma and var"),
        ("Normal", (0,), {"sd": 1, "var": 1}, "both sd and var"),
        ("Normal", (0, 1), {"mu": 1}, "mu is given twice"),
        ("Beta", (), {"mean": 0.5}, "missing its argument kappa"),
        ("Weibull", (), {"rate": 0.5}, "missing its argument shape"),
    ],
)
def test_a_call_that_fits_no_signature(name, args, keywords, message):
    with pytest.raises(SpecError, match=message):
        families.named(name)(*args, **keywords)


@pytest.mark.parametrize(
    ("domain", "inside", "outside", "words"),
    [
        (families.POSITIVE, 1e-300, 0, "a positive number"),
        (families.REAL, -3, NAN, "a finite number"),
        (families.COUNT, 0, 1.5, "a non-negative whole number"),
        (families.UNIT, 1, 1.1, "a number from 0 to 1"),
        (families.OPEN_UNIT, 0.5, 1, "a number above 0 and below 1"),
        (families.SIMPLEX, [0, 1], [0.5, 0.6], "a vector of probabilities that sum to 1"),
        (families.POSITIVE_DEFINITE, np.diag([1e-20, 1]), [[1, 2], [2, 1]], "a symmetric, positive definite matrix"),
    ],
)
def test_domains(domain, inside, outside, words):
    assert (domain.contains(inside), domain.contains(outside), domain.words) == (True, False, words)


@pytest.mark.parametrize(("model", "args"), [(GAMMA, (900, 3)), (GAMMA, (0.5, 3)), (POISSON, (40,))])
def test_a_bare_density_can_be_truncated_and_drawn_from(model, args):
    bare = Family("Bare", model.log_density, support=model.support, arguments=model.arguments)(*args)
    oracle = model.to_scipy(stats, *args)
    lower, upper = oracle.ppf([0.2, 0.999])
    assert np.exp(bare.log_mass(-np.inf, lower).value) == pytest.approx(oracle.cdf(lower), rel=1e-8)
    assert np.exp(bare.log_mass(-np.inf, upper).value) == pytest.approx(oracle.cdf(upper), rel=1e-8)
    drawn = bare.draw({}, (), 200, np.random.default_rng(0))
    assert special.ndtri(oracle.cdf(drawn)).mean() == pytest.approx(0, abs=0.3)


def test_a_name_cannot_be_taken_twice():
    with pytest.raises(PluginError, match="already a distribution named Gamma"):
        families.add(Family("Gamma", GAMMA.log_density, support=GAMMA.support, arguments=GAMMA.arguments))


def test_a_family_is_imported_when_it_is_first_named():
    script = (
        "import sys; from bayesc import families; families.find('Beta')(2, 3);"
        "print(*(m for m in sys.modules if m.startswith(('bayesc.families.table.', 'scipy.stats', 'sympy'))))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["bayesc.families.table.beta"]
