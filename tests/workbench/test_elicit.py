import json

import numpy as np
import pytest
from scipy import special, stats

import bayesc
from bayesc import families, priors
from bayesc.cli import execute

# The oracle, and the arguments that are held fixed.
KNOWN = [
    ("Beta", (4, 9), stats.beta(4, 9), {}),
    ("Beta", (0.4, 3000), stats.beta(0.4, 3000), {}),
    ("Normal", (1e6, 0.02), stats.norm(1e6, 0.02), {}),
    ("LogNormal", (14, 0.3), stats.lognorm(0.3, scale=np.exp(14)), {}),
    ("HalfNormal", (3e-5,), stats.halfnorm(scale=3e-5), {}),
    ("StudentT", (4, -20, 3), stats.t(4, -20, 3), {}),
    ("HalfStudentT", (1, 3), stats.halfcauchy(scale=3), {"nu": 1}),
    ("Cauchy", (5, 70), stats.cauchy(5, 70), {}),
    ("HalfCauchy", (5,), stats.halfcauchy(scale=5), {}),
    ("Laplace", (5, 2), stats.laplace(5, 2), {}),
    ("Logistic", (5, 2), stats.logistic(5, 2), {}),
    ("Gumbel", (-5, 2), stats.gumbel_r(-5, 2), {}),
    ("Uniform", (100, 103), stats.uniform(100, 3), {}),
    ("VonMises", (1, 4), stats.vonmises(4, 1), {}),
    ("BetaPrime", (3, 5, 40), stats.betaprime(3, 5, scale=40), {}),
    ("Gamma", (900, 2e5), stats.gamma(900, scale=5e-6), {}),
    ("Gamma", (0.2, 0.01), stats.gamma(0.2, scale=100), {}),
    ("Exponential", (0.003,), stats.expon(scale=1 / 0.003), {}),
    ("InverseGamma", (0.8, 500), stats.invgamma(0.8, scale=500), {}),
    ("ChiSquared", (7,), stats.chi2(7), {}),
    ("ScaledInvChiSquared", (6, 2), stats.invgamma(3, scale=6), {}),
    ("InverseGaussian", (20, 30), stats.invgauss(2 / 3, scale=30), {}),
    ("Rayleigh", (2,), stats.rayleigh(scale=2), {}),
    ("Weibull", (3, 5000), stats.weibull_min(3, scale=5000), {}),
    ("Pareto", (1.5, 80), stats.pareto(1.5, scale=80), {}),
    ("Lomax", (3, 80), stats.lomax(3, scale=80), {}),
    ("LogLogistic", (3, 80), stats.fisk(3, scale=80), {}),
    ("GEV", (10, 2, 0.2), stats.genextreme(-0.2, 10, 2), {}),
    ("SkewNormal", (10, 2, 3), stats.skewnorm(3, 10, 2), {"alpha": 3}),
    ("Triangular", (2, 6, 12), stats.triang(0.4, 2, 10), {}),
]


@pytest.mark.parametrize(("name", "args", "oracle", "fixed"), KNOWN, ids=[row[0] for row in KNOWN])
def test_quantiles_give_back_the_arguments(name, args, oracle, fixed):
    levels = [0.9, 0.3, 0.6][: len(args) - len(fixed)]
    found = priors.elicit(name, {p: oracle.ppf(p) for p in levels}, fixed=fixed)
    assert list(found.params.values()) == pytest.approx(args, rel=1e-5)


DISCRETE = [
    ("Bernoulli", {"mean": 0.3}, (0.3,)),
    ("Poisson", {"mean": 40}, (40,)),
    ("Geometric", {"mean": 4}, (0.25,)),
    ("Binomial", {"mean": 8, "sd": np.sqrt(4.8)}, (20, 0.4)),
    ("NegativeBinomial", {"mean": 6, "sd": np.sqrt(24)}, (2, 0.25)),
    ("BetaBinomial", {"mean": 4, "sd": np.sqrt(6), "fixed": {"n": 10}}, (10, 2, 3)),
    ("BetaNegativeBinomial", {"mean": 4, "sd": np.sqrt(18), "fixed": {"r": 4}}, (4, 6, 5)),
    ("DiscreteUniform", {"mean": 5.5, "sd": np.sqrt(8.25)}, (1, 10)),
    ("Hypergeometric", {"mean": 4, "fixed": {"population": 30, "drawn": 10}}, (30, 12, 10)),
]


@pytest.mark.parametrize(("name", "beliefs", "args"), DISCRETE, ids=[row[0] for row in DISCRETE])
def test_moments_give_back_the_arguments_of_a_count(name, beliefs, args):
    assert list(priors.elicit(name, **beliefs).params.values()) == pytest.approx(args, rel=1e-6)


def test_every_family_of_single_numbers_is_covered():
    scalar = {name for name in families.built_in() if not families.named(name).support.rank}
    assert {row[0] for row in KNOWN + DISCRETE} == scalar - {"Categorical", "OrderedLogistic", "OrderedProbit"}


@pytest.mark.parametrize("name", ["Poisson", "NegativeBinomial", "DiscreteUniform", "Binomial"])
def test_a_count_reaches_its_quantiles(name):
    quantiles = {0.9: 25} if name == "Poisson" else {0.5: 10, 0.9: 13 if name == "Binomial" else 25}
    assert list(priors.elicit(name, quantiles).marginal.quantile(list(quantiles))) == list(quantiles.values())


@pytest.mark.parametrize(
    ("name", "beliefs", "args"),
    [
        ("Beta", {"mode": 0.3, "ess": 20}, (6.4, 13.6)),
        ("Beta", {"mean": 0.2, "sd": 0.1}, (3, 12)),
        ("Gamma", {"mean": 3, "ess": 5}, (15, 5)),
        ("Gamma", {"mode": 2, "sd": np.sqrt(3)}, (3, 1)),
        ("Normal", {"mean": 3, "ess": 4, "unit_sd": 10}, (3, 5)),
        ("Normal", {"interval": (-1, 3)}, (1, 2 / special.ndtri(0.975))),
        ("inverse-gamma", {"mean": 2, "ess": 6}, (3, 4)),
    ],
)
def test_other_beliefs(name, beliefs, args):
    assert list(priors.elicit(name, **beliefs).params.values()) == pytest.approx(args, rel=1e-7)


def test_a_mode_with_an_interval():
    a, b = priors.elicit("Beta", mode=0.2, interval=(0.1, 0.5), level=0.9).params.values()
    assert ((a - 1) / (a + b - 2), np.diff(stats.beta.cdf([0.1, 0.5], a, b))[0]) == pytest.approx((0.2, 0.9))


def test_more_beliefs_than_arguments_are_met_as_nearly_as_can_be():
    found = priors.elicit("Normal", {0.1: 1, 0.5: 2, 0.9: 3.2})
    assert found.params["mu"] == pytest.approx(6.2 / 3) and "no Normal meets all" in found.warnings[0]


def test_the_command_prints_a_line_that_can_be_pasted(capsys):
    assert execute(["elicit", "Beta", "--quantile", "0.5=0.65", "--quantile", "0.9=0.85", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["line"] == "theta ~ Beta(4.541023, 2.592152)"
    assert priors.prior(bayesc.compile(found["line"]))["theta"].quantile(0.9) == pytest.approx(0.85)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("Beta --mean 0.5 --sd 0.6", "no Beta has mean 0.5, sd 0.6"),
        ("Beta --quantile 0.5=0.9 --quantile 0.9=0.5", "must be below the 0.9 quantile"),
        ("Beta --quantile 0.5=65 --quantile 0.9=85", "above 0 and below 1"),
        ("Beta --quantile 50=0.6 --quantile 90=0.8", "write 90% as 0.9"),
        ("Beta --mean 0.5", "takes 2 facts"),
        ("Beta --quantile 0.5", "has no ="),
        ("Beta --quantile 0.5=half --sd 1", "'half' is not one"),
        ("Betta --mean 0.5", "did you mean Beta"),
        ("Dirichlet --mean 0.5", "single numbers"),
        ("Cauchy --mean 0 --sd 1", "no Cauchy has"),
        ("Exponential --quantile 0.1=10 --quantile 0.9=11", "no Exponential has"),
        ("Normal --mean 0 --sd nan", "positive number"),
        ("Normal --mean 0 --ess 3", "--unit-sd"),
        ("Normal --mean 0 --interval 3 1", "is empty"),
        ("Gamma --mean 2 --fix scale=1", "no argument scale"),
        ("Beta --mean 0.3 --vague 0.2", "--studies"),
        ("Weibull --studies none.csv", "use Beta for a proportion"),
    ],
)
def test_refusals(words, message, capsys):
    assert execute(["elicit", *words.split()]) == 2
    assert message in capsys.readouterr().err


def test_a_meta_analytic_prior_is_the_prediction_for_a_new_study():
    estimate, se = np.array([28.0, 8, -3, 7, -1, 1, 18, 12]), np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
    tau = (np.arange(600)[:, None] + 0.5) / 10
    precision = 1 / (tau**2 + se**2)
    total = precision.sum(1, keepdims=True)
    centre = (precision * estimate).sum(1, keepdims=True) / total
    logs = stats.norm.logpdf(estimate, centre, precision**-0.5).sum(1) - np.log(total[:, 0]) / 2
    weights = special.softmax(logs + stats.halfnorm.logpdf(tau[:, 0], scale=10))
    x = np.array([-10, 0, 8, 15, 30])
    expected = weights @ stats.norm.cdf(x, centre, np.sqrt(tau**2 + 1 / total))
    found = priors.meta_analytic("Normal", {"estimate": estimate, "se": se}, heterogeneity=10)
    assert found.marginal.cdf(x) == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize(
    ("name", "size", "outcome"), [("Beta", "trials", "Binomial(40, "), ("Gamma", "exposure", "Poisson(40 * ")]
)
def test_a_robust_meta_analytic_prior_stays_conjugate_and_yields_to_a_conflict(name, size, outcome):
    studies = {"events": [20, 26, 22, 31, 24], size: [100] * 5}
    found = priors.meta_analytic(name, studies, vague=0.2, components=2)
    assert found.params["weights"][-1] == 0.2 and found.marginal.median() == pytest.approx(0.245, abs=0.015)
    posterior = bayesc.compile(f"{found.line}; k ~ {outcome}theta)").fit({"k": 36})
    assert posterior.conjugate and posterior["theta"].mean() > 0.75


def test_the_line_keeps_a_narrow_prior_in_place():
    assert priors.elicit("Normal", mean=1000000.1234, sd=0.001).line == "theta ~ Normal(1000000.1234, sigma=0.001)"


@pytest.mark.parametrize(
    ("studies", "message"),
    [
        ({"events": [12, 3], "trials": [10, 9]}, "must be at most 10"),
        ({"events": [1, 3], "trials": [10, 0]}, "must be positive"),
        ({"events": [1, 3], "n": [10, 9]}, "no column trials"),
    ],
)
def test_faulty_studies(studies, message):
    with pytest.raises(bayesc.DataError, match=message):
        priors.meta_analytic("Beta", studies)
