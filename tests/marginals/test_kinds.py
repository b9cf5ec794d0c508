"""Every kind of marginal against a SciPy distribution that it should equal."""

import json
from itertools import pairwise

import numpy as np
import pytest
from scipy import optimize, stats

from bayesc import BayesError, families, marginals
from bayesc.marginals import Mixture, Monotone, Point, ProbabilityTable, Transformed, stack, truncated
from bayesc.marginals.curve import refined

EXP, LOGISTIC = marginals.link(0, np.inf), marginals.link(0, 1)
RECIPROCAL = Monotone(np.reciprocal, np.reciprocal, lambda x: -2 * np.log(x))
ODDS = Monotone(lambda x: x / (1 - x), lambda y: y / (1 + y), lambda x: -2 * np.log1p(-x))


def family(name, *arguments):
    return marginals.of_family(families.named(name), arguments)


def on_grid(reference, u, function=marginals.IDENTITY):
    logs = reference.logpdf(function.forward(u)) + function.log_derivative(u) + 7
    return marginals.Curve(*refined(u, logs, 16), function)[0]


def over_gamma(name, arguments, shape, rate, count=80, **options):
    """A family whose arguments are a function of a Gamma variable, by the trapezoid rule in its logarithm."""
    mixing = stats.gamma(shape, scale=1 / rate)
    g = np.geomspace(mixing.ppf(1e-14), mixing.isf(1e-14), count)
    return marginals.Compound(family(name, *arguments(g)), mixing.pdf(g) * g, **options)


def adaptive(reference, near=None):
    near = reference.ppf([0.1, 0.5, 0.9]) if near is None else near
    return marginals.from_log_density(lambda x: reference.logpdf(x) - 900, *reference.support(), near)


def by_cdf(reference, bounds=None):
    return marginals.from_cdf(reference.cdf, *(bounds or reference.support()), reference.ppf([0.1, 0.5, 0.9]))


def drawn(reference, count=40_000):
    return marginals.Draws(reference.rvs((4, count // 4), random_state=1), *reference.support())


# A marginal, its equal, and the tolerance as a share of the interquartile range.
CONTINUOUS = {
    "beta": (lambda: family("Beta", 16, 8), stats.beta(16, 8), 1e-9),
    "beta at its bound": (lambda: family("Beta", 26, 1), stats.beta(26, 1), 1e-9),
    "gamma nearly at its bound": (lambda: family("Gamma", 1.2, 3), stats.gamma(1.2, scale=1 / 3), 1e-9),
    "gamma on a tiny scale": (lambda: family("Gamma", 4, 4e14), stats.gamma(4, scale=1 / 4e14), 1e-9),
    "heavy inverse gamma": (lambda: family("InverseGamma", 0.75, 1.5), stats.invgamma(0.75, scale=1.5), 1e-8),
    "pareto": (lambda: family("Pareto", 5, 8.3), stats.pareto(5, scale=8.3), 1e-9),
    "truncated": (lambda: truncated(family("Normal", 1, 2), 0, 9), stats.truncnorm(-0.5, 4, 1, 2), 1e-9),
    "truncated far out": (lambda: truncated(family("Normal", -30, 1), 0), stats.truncnorm(30, np.inf, -30), 1e-7),
    "truncated cauchy": (lambda: truncated(family("Cauchy", 0, 2), 0), stats.halfcauchy(0, 2), 1e-9),
    "exp": (lambda: Transformed(family("Normal", 1, 0.7), EXP), stats.lognorm(0.7, scale=np.e), 1e-8),
    "reciprocal": (lambda: Transformed(family("Gamma", 5, 2), RECIPROCAL), stats.invgamma(5, scale=2), 1e-8),
    "reciprocal, no sd": (lambda: Transformed(family("Gamma", 2, 2), RECIPROCAL), stats.invgamma(2, scale=2), 1e-8),
    "odds": (lambda: Transformed(family("Beta", 16, 8), ODDS), stats.betaprime(16, 8), 1e-8),
    "odds, barely an sd": (lambda: Transformed(family("Beta", 5, 2.2), ODDS), stats.betaprime(5, 2.2), 1e-7),
    "odds, no mean": (lambda: Transformed(family("Beta", 26, 1), ODDS), stats.betaprime(26, 1), 1e-8),
    "weight of 0": (lambda: Mixture([1, 0], [family("Normal", 2, 3), family("Cauchy", 9, 1)]), stats.norm(2, 3), 1e-8),
    "stacked": (lambda: stack([family("Normal", [0, 1], 1), family("Gamma", 3, 1)])[2], stats.gamma(3), 1e-9),
    "grid": (lambda: on_grid(stats.t(7), 2 * np.sinh(np.linspace(-4, 4, 41))), stats.t(7), 3e-4),
    "log grid": (lambda: on_grid(stats.gamma(3), np.linspace(-7, 3.5, 31), EXP), stats.gamma(3), 3e-4),
    "grid to a bound": (lambda: on_grid(stats.halfnorm(), np.linspace(-20, 2.2, 101), EXP), stats.halfnorm(), 3e-4),
    "logit grid": (lambda: on_grid(stats.beta(2, 9), np.linspace(-13, 3, 31), LOGISTIC), stats.beta(2, 9), 3e-4),
    "compound": (lambda: over_gamma("Normal", lambda g: [[3], g**-0.5], 4, 4), stats.t(8, 3), 3e-4),
    "heavy compound": (lambda: over_gamma("Normal", lambda g: [[3], g**-0.5], 1.5, 1.5), stats.t(3, 3), 3e-4),
    "positive compound": (lambda: over_gamma("Gamma", lambda g: [[3], g], 6, 1), stats.betaprime(3, 6), 3e-4),
    "precise compound": (
        lambda: over_gamma("Gamma", lambda g: [[3], g], 9, 1, rough=False),
        stats.betaprime(3, 9),
        1e-7,
    ),
    "adaptive": (lambda: adaptive(stats.gamma(3)), stats.gamma(3), 1e-7),
    "adaptive, unaided": (lambda: adaptive(stats.norm(2500, 0.01), ()), stats.norm(2500, 0.01), 1e-7),
    "adaptive, singular": (lambda: adaptive(stats.gamma(0.3)), stats.gamma(0.3), 1e-7),
    "adaptive, singular at 1": (lambda: adaptive(stats.beta(3, 0.4)), stats.beta(3, 0.4), 1e-6),
    "adaptive, heavy": (lambda: adaptive(stats.t(2.5)), stats.t(2.5), 1e-7),
    "adaptive, no sd": (lambda: adaptive(stats.t(2)), stats.t(2), 1e-7),
    "adaptive, no mean": (lambda: adaptive(stats.cauchy()), stats.cauchy(), 1e-7),
    "cdf": (lambda: by_cdf(stats.lognorm(0.6)), stats.lognorm(0.6), 1e-6),
    "cdf with a kink": (lambda: by_cdf(stats.laplace_asymmetric(2, 1)), stats.laplace_asymmetric(2, 1), 1e-4),
    "cdf, loose bounds": (lambda: by_cdf(stats.beta(3, 2), (-np.inf, np.inf)), stats.beta(3, 2), 1e-6),
    "cdf, no mean": (lambda: by_cdf(stats.betaprime(3, 1)), stats.betaprime(3, 1), 1e-6),
    "draws": (lambda: drawn(stats.norm(5, 2)), stats.norm(5, 2), 0.05),
    "skewed draws": (lambda: drawn(stats.gamma(3)), stats.gamma(3), 0.06),
    "draws at a bound": (lambda: drawn(stats.expon()), stats.expon(), 0.06),
    "level draws at a bound": (lambda: drawn(stats.halfnorm()), stats.halfnorm(), 0.05),
}


def shortest(reference, level):
    """The interval whose ends have one density, or that touches a bound."""

    def uneven(p):
        return reference.logpdf(reference.ppf(p)) - reference.logpdf(reference.isf(1 - level - p))

    low, high = 1e-40, (1 - level) * (1 - 1e-13)
    p = 0 if uneven(low) > 0 else 1 - level if uneven(high) < 0 else optimize.brentq(uneven, low, high, xtol=1e-18)
    return reference.ppf(p), reference.isf(1 - level - p)


def number(value):
    return np.nan if value is None else float(value)


@pytest.mark.parametrize(("build", "reference", "tolerance"), CONTINUOUS.values(), ids=CONTINUOUS)
def test_summaries(build, reference, tolerance):
    (entry,) = json.loads(json.dumps(build().summaries(0.9), allow_nan=False))
    unit = reference.ppf(0.75) - reference.ppf(0.25)

    def close(expected, looser=1):
        return pytest.approx(expected, abs=looser * tolerance * unit, rel=0, nan_ok=True)

    assert [entry["eti"][0], entry["median"], entry["eti"][1]] == close(reference.ppf([0.05, 0.5, 0.95]))
    assert np.ravel(entry["hdi"]) == close(shortest(reference, 0.9), 10 if tolerance < 1e-2 else 1)
    assert number(entry["mean"]) == close(reference.mean())
    assert number(entry["sd"]) == close(reference.std() if np.isfinite(reference.mean()) else np.nan, 3)
    peak = optimize.minimize_scalar(
        lambda z: -reference.logpdf(reference.median() + z * unit),
        bounds=(reference.ppf([1e-14, 1 - 1e-7]) - reference.median()).clip(-9 * unit, 9 * unit) / unit,
        options={"xatol": 1e-9},
    )
    assert entry["mode"] == close(reference.median() + peak.x * unit, max(3, 1e-5 / tolerance))


@pytest.mark.parametrize(("build", "reference", "tolerance"), CONTINUOUS.values(), ids=CONTINUOUS)
def test_functions(build, reference, tolerance):
    marginal, p = build(), np.array([0.02, 0.3, 0.6, 0.97])
    x = reference.ppf(p)
    assert marginal.cdf(x) == pytest.approx(p, abs=tolerance)
    assert marginal.sf(x) == pytest.approx(1 - p, abs=tolerance)
    assert marginal.density(x) == pytest.approx(reference.pdf(x), rel=30 * tolerance if tolerance < 1e-2 else 0.15)
    assert reference.sf(marginal.isf(p)) == pytest.approx(p, abs=tolerance)
    assert list(marginal.cdf([-np.inf, np.inf])) == pytest.approx([0, 1], abs=1e-12)
    assert type(marginal.mean()) is type(marginal.cdf(x[0])) is type(marginal.mode()) is float
    assert stats.kstest(marginal.draw(400, np.random.default_rng(0)), reference.cdf).pvalue > 1e-3


@pytest.mark.parametrize("build", [row[0] for row in CONTINUOUS.values()], ids=CONTINUOUS)
def test_an_array_is_its_elements(build):
    one = build()
    many = one.broadcast_to((2, 3))
    assert many.quantile(np.full((4, 1, 1), 0.3)) == pytest.approx(np.full((4, 2, 3), one.quantile(0.3)), rel=1e-9)
    assert many.cdf(one.median()).shape == many.mode().shape == many.sd().shape == (2, 3)
    assert many.draw(5, np.random.default_rng(0)).shape == (5, 2, 3)
    assert np.array(many.hdi()[4]) == pytest.approx(np.array(one.hdi()), rel=1e-6)
    assert many[1, 2].mean() == pytest.approx(one.mean(), nan_ok=True)


COUNTS = np.arange(200)
DISCRETE = {
    "poisson": (lambda: family("Poisson", 6.3), stats.poisson(6.3)),
    "beta binomial": (lambda: family("BetaBinomial", 30, 2, 5), stats.betabinom(30, 2, 5)),
    "u shape": (lambda: family("BetaBinomial", 30, 0.2, 0.3), stats.betabinom(30, 0.2, 0.3)),
    "table": (
        lambda: ProbabilityTable(np.tile(COUNTS[::-1], 2), np.tile(stats.poisson.pmf(COUNTS[::-1], 40.5), 2)),
        stats.poisson(40.5),
    ),
    "compound": (lambda: over_gamma("Poisson", lambda g: [g], 11, 4, 200), stats.nbinom(11, 0.8)),
    "zero inflated": (
        lambda: Mixture([0.3, 0.7], [Point(0), family("Poisson", 20.5)]),
        0.3 * (COUNTS == 0) + 0.7 * stats.poisson.pmf(COUNTS, 20.5),
    ),
    "truncated": (
        lambda: truncated(family("Poisson", 2.5), 1, 5.5),
        stats.poisson.pmf(COUNTS, 2.5) * (COUNTS >= 1) * (COUNTS <= 5),
    ),
    "reflected": (
        lambda: Transformed(family("Binomial", 30, 0.3), Monotone(lambda x: 30 - x, lambda x: 30 - x, np.zeros_like)),
        stats.binom(30, 0.7),
    ),
}


@pytest.mark.parametrize(("build", "reference"), DISCRETE.values(), ids=DISCRETE)
def test_discrete(build, reference):
    masses = reference / reference.sum() if isinstance(reference, np.ndarray) else reference.pmf(COUNTS)
    marginal, mean = build(), masses @ COUNTS
    (entry,) = marginal.summaries(0.9)
    assert marginal.atom(COUNTS) == pytest.approx(masses, abs=1e-10)
    assert marginal.sf(COUNTS + 0.5) == pytest.approx(1 - masses.cumsum(), abs=1e-10)
    assert marginal.cdf(COUNTS) == pytest.approx(masses.cumsum(), abs=1e-10)
    assert (entry["mean"], entry["sd"] ** 2) == pytest.approx((mean, masses @ (COUNTS - mean) ** 2), rel=1e-9)
    quantiles = list(np.searchsorted(masses.cumsum(), [0.05, 0.5, 0.95]))
    assert (
        [entry["eti"][0], entry["median"], entry["eti"][1]] == list(marginal.quantile([0.05, 0.5, 0.95])) == quantiles
    )
    assert entry["mode"] == masses.argmax()
    order = np.argsort(-masses)
    expected = sorted(order[: np.searchsorted(masses[order].cumsum(), 0.9) + 1])
    assert [k for lower, upper in entry["hdi"] for k in range(int(lower), int(upper) + 1)] == expected
    assert all(before[1] + 1 < after[0] for before, after in pairwise(entry["hdi"]))


@pytest.mark.parametrize(("method", "argument"), [("hdi", "a"), ("cdf", "a"), ("quantile", 95), ("isf", -1)])
def test_a_bad_argument_is_refused(method, argument):
    with pytest.raises(BayesError):
        getattr(marginals.Point(1.0), method)(argument)
