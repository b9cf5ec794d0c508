"""`Jeffreys()` against the Fisher information from SciPy's densities."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import integrate, special, stats

import bayesc
from bayesc import families
from bayesc.conjugacy.jeffreys import prior as jeffreys
from bayesc.expr import evaluate, ops

X = ops.unknown("t")
C = np.array([0.5, 1.0, 2.0])
INF = np.inf


class Mixed:
    def __init__(self, weight):
        self.pdf = lambda y: weight * stats.norm.pdf(y) + (1 - weight) * stats.norm.pdf(y, 3)


class Positive:
    def __init__(self, rate):
        self.pmf = lambda y: (y > 0) * stats.poisson.pmf(y, rate) / -np.expm1(-rate)


# The laws that depend on t, the SciPy distribution of each of their rows, and the values allowed.
CASES = [
    ([families.GEOMETRIC(X)], lambda t: [stats.geom(t)], (0, 1)),
    ([families.BINOMIAL(5, logit=X)], lambda t: [stats.binom(5, special.expit(t))], (-INF, INF)),
    ([families.BINOMIAL(5, X / (1 + X))], lambda t: [stats.binom(5, t / (1 + t))], (0, INF)),
    ([families.BINOMIAL(5, X**2)], lambda t: [stats.binom(5, t**2)], (-1, 1)),
    ([families.BERNOULLI(logit=X * C)], lambda t: [stats.bernoulli(special.expit(t * c)) for c in C], (-INF, INF)),
    ([families.POISSON(X + C)], lambda t: [stats.poisson(t + c) for c in C], (-0.5, INF)),
    ([families.POISSON(X), families.EXPONENTIAL(X)], lambda t: [stats.poisson(t), stats.expon(0, 1 / t)], (0, INF)),
    ([families.NORMAL(X, ops.sqrt(1 + X**2))], lambda t: [stats.norm(t, np.hypot(1, t))], (-INF, INF)),
    ([families.GAMMA(X, 2)], lambda t: [stats.gamma(t + 0.0, 0, 0.5)], (0, INF)),
    ([families.WEIBULL(X, rate=2)], lambda t: [stats.weibull_min(t, 0, 2 ** (-1 / t))], (0, INF)),
    ([families.CAUCHY(X, X)], lambda t: [stats.cauchy(t, t)], (0, INF)),
    ([families.LAPLACE(X, 2), families.POISSON(X)], lambda t: [stats.laplace(t, 2), stats.poisson(t)], (0, INF)),
    ([families.VON_MISES(0, X)], lambda t: [stats.vonmises_line(t)], (0, INF)),
    ([families.NEGATIVE_BINOMIAL(mu=3, phi=X)], lambda t: [stats.nbinom(t, t / (t + 3))], (0, INF)),
    ([families.Truncated(families.POISSON(X), 1)], lambda t: [Positive(t)], (0, INF)),
    ([families.Mixture([X, 1 - X], [families.NORMAL(0, 1), families.NORMAL(3, 1)])], lambda t: [Mixed(t)], (0, 1)),
    (
        [families.CATEGORICAL(ops.stack([0.5 + X / 4, (1 - X) / 2, X / 4]))],
        lambda t: [stats.rv_discrete(values=([0, 1, 2], [0.5 + t / 4, (1 - t) / 2, t / 4]))],
        (0, 1),
    ),
]


def information(rows_at, t, step=1e-5):
    """The squared slope of the root of each density, summed or integrated."""
    total = 0
    for below, above in zip(rows_at(t - step), rows_at(t + step), strict=True):
        if hasattr(below, "pmf"):
            y = np.arange(2000)
            roots = np.sqrt(above.pmf(y)) - np.sqrt(below.pmf(y))
            total += np.sum(roots**2) / step**2
        else:
            half = np.exp(np.linspace(-60, 14, 200_001))
            y = np.concatenate([-half[::-1], half])
            total += integrate.trapezoid((np.sqrt(above.pdf(y)) - np.sqrt(below.pdf(y))) ** 2, y) / step**2
    return total


@pytest.mark.parametrize(("laws", "rows_at", "ends"), CASES, ids=[repr(laws) for laws, _, _ in CASES])
def test_the_prior_is_the_root_of_the_information(laws, rows_at, ends):
    prior = jeffreys.prior(X, [(law, law.shape, None) for law in laws])
    points = np.array([0.45, 0.6, 0.9])
    gaps = evaluate(prior.log_density(X), {"t": points}) - np.log([information(rows_at, t) for t in points]) / 2
    assert np.ptp(gaps) < 5e-4
    assert tuple(float(end.value) for end in prior.bounds()) == ends


EXACT = [
    ("t ~ Jeffreys(); y ~ Binomial(20, 1 - t)", {"y": 15}, "t", {"alpha": 5.5, "beta": 15.5}),
    ("t ~ Jeffreys(); y ~ Poisson(t * e)", {"y": [1, 4], "e": [2, 3]}, "t", {"shape": 5.5, "rate": 5}),
    ("t ~ Jeffreys(); y ~ NegativeBinomial(r=2, p=t)", {"y": [1, 4]}, "t", {"alpha": 4, "beta": 5.5}),
    ("t ~ Jeffreys(); y ~ Normal(1, precision=t)", {"y": [1, 4]}, "t", {"shape": 1, "rate": 4.5}),
    ("t ~ Jeffreys(); y ~ Weibull(2, rate=t)", {"y": [1, 4]}, "t", {"shape": 2, "rate": 17}),
    ("t ~ Jeffreys(); y ~ Censored(Exponential(t), right=c)", {"y": [1, 4], "c": [0, 1]}, "t", {"shape": 1, "rate": 5}),
    ("t[g] ~ Jeffreys(); y ~ Poisson(t[g])", {"y": [1, 4, 2], "g": list("aba")}, "t[a]", {"shape": 3.5, "rate": 2}),
    ("t ~ Jeffreys(); y ~ Multinomial(9, t); observe y = [1, 3, 5]", None, "t[0]", {"alpha": 1.5, "beta": 9}),
    ("t ~ Jeffreys(); y ~ Categorical(t)", {"y": list("abbc")}, "t[b]", {"alpha": 2.5, "beta": 3}),
    (
        "t ~ Jeffreys(); y ~ Multinomial(9, [t^2, 2 * t * (1 - t), (1 - t)^2]); observe y = [1, 3, 5]",
        None,
        "t",
        {"alpha": 5.5, "beta": 13.5},
    ),
    (
        "t ~ Jeffreys(); y ~ MvNormal([0, 0], t)",
        {"y": [[1, 0], [1, 2], [0, 1], [2, 1]]},
        "t[0,0]",
        {"shape": 1.5, "scale": 3},
    ),
    (
        "a ~ Jeffreys(); b ~ Jeffreys(); y ~ Normal(a + b * x, 1)",
        {"y": [1, 3], "x": [-1, 1]},
        "b",
        {"mu": 1, "sigma": 0.5**0.5},
    ),
    ("t ~ Jeffreys(); y ~ Poisson(t); gap ~ Exponential(t); observe y = 3", None, "t", {"shape": 3.5, "rate": 1}),
]


@pytest.mark.parametrize(("spec", "data", "key", "params"), EXACT, ids=[case[0] for case in EXACT])
def test_a_prior_that_is_a_kernel_gives_a_closed_form(spec, data, key, params):
    answer = bayesc.compile(spec).fit(data).to_dict()
    assert answer["conjugate"]
    assert answer["variables"][key]["params"] == pytest.approx(params)


@pytest.mark.parametrize("chance", ["t", "logistic(t)", "t / 2", "t / (1 + t)"])
def test_a_proper_prior_has_the_same_evidence_on_any_scale(chance):
    posterior = bayesc.compile(f"t ~ Jeffreys(); k ~ Binomial(20, {chance}); p = {chance}").fit({"k": 15})
    assert posterior.log_evidence == pytest.approx(stats.betabinom.logpmf(15, 20, 0.5, 0.5), abs=1e-5)
    assert posterior["p"].mean() == pytest.approx(15.5 / 21, abs=1e-5)


@pytest.mark.parametrize(
    ("spec", "error", "message"),
    [
        ("t ~ Jeffreys(); y ~ Uniform(0, t); observe y = 2", bayesc.SpecError, "support"),
        ("t ~ Jeffreys(); y ~ Binomial(t, 0.5); observe y = 2", bayesc.SpecError, "whole number"),
        ("t ~ Jeffreys(); y ~ Normal(2, var=t); observe y = 2", bayesc.ImproperError, "improper"),
        ("m ~ Jeffreys(); t ~ Jeffreys(); y ~ Normal(m, var=t); observe y = 2", bayesc.ImproperError, "improper"),
        ("t ~ Jeffreys()", bayesc.BayesError, "t "),
    ],
)
def test_where_there_is_none_it_is_refused(spec, error, message):
    with pytest.raises(error, match=message):
        bayesc.compile(spec).fit().summary()


def test_a_repeat_run_needs_no_sympy():
    spec = "t ~ Jeffreys(); y ~ Binomial(20, t); observe y = 3"
    bayesc.compile(spec).fit()
    script = f"import sys, bayesc; bayesc.compile({spec.replace('20', '30')!r}).fit(); print('sympy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "False\n"


def test_a_truncated_jeffreys_prior_is_normalised_between_its_bounds():
    posterior = bayesc.compile("p ~ Truncated(Jeffreys(), upper=0.25); y ~ Binomial(10, p)").fit({"y": 3})
    kept = stats.beta.cdf(0.25, 3.5, 7.5) / stats.beta.cdf(0.25, 0.5, 0.5)
    assert posterior.log_evidence == pytest.approx(np.log(stats.betabinom.pmf(3, 10, 0.5, 0.5) * kept), abs=1e-7)


def test_an_angle_gets_one_turn_of_the_circle():
    posterior = bayesc.compile("mu ~ Jeffreys(); y ~ VonMises(mu, 2)").fit({"y": 0.3})
    assert posterior.log_evidence == pytest.approx(-np.log(2 * np.pi), abs=1e-4)


def test_a_covariance_beside_a_flat_mean_is_explained_and_needs_several_rows():
    model = bayesc.compile("S ~ Jeffreys(); m ~ Flat(); y ~ MvNormal(m, S)")
    for data in (None, {"y": [[1, 2], [2, 1], [3, 5], [0, 1]]}):
        assert "InverseWishart(n - 1," in str(model.explain(data))
    with pytest.raises(bayesc.ImproperError):
        model.fit({"y": [1, 2, 4]})
