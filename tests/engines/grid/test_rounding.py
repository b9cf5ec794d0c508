"""Rounding is never taken for a wall, and a spent budget is never a dead end."""

import numpy as np
import pytest
from scipy import special, stats

import bayesc
from bayesc.engines.grid import distributions
from bayesc.engines.grid.target import NotConverged

DOSES = {"dose": np.array([0.0, 0.5, 1, 2, 4, 1e3]), "k": np.array([0, 4, 10, 16, 19, 20])}


def by_quadrature(log_density, low, high):
    b = np.linspace(low, high, 20_001)
    logs = log_density(b)
    return special.softmax(logs) @ b, special.logsumexp(logs) + np.log(b[1] - b[0])


@pytest.mark.parametrize(
    "chance",
    [
        "logistic(b * log(dose))",
        "dose^b / (1 + dose^b)",
        "1 / (1 + (1 / dose)^b)",
        "1 - 1 / (1 + exp(b * log(dose)))",
        "exp(b * log(dose)) / (1 + exp(b * log(dose)))",
    ],
)
@pytest.mark.parametrize("method", ["grid", "mcmc"])
def test_spellings_of_one_curve_agree(chance, method):
    def log_density(b):
        eta, k = np.log(DOSES["dose"][1:, None]) * b, DOSES["k"][1:, None]
        rows = np.log(special.comb(20, k)) + k * special.log_expit(eta) + (20 - k) * special.log_expit(-eta)
        return rows.sum(0) + stats.expon.logpdf(b)

    mean, evidence = by_quadrature(log_density, 0, 8)
    post = bayesc.compile(f"b ~ Exponential(1); k ~ Binomial(20, {chance})").fit(DOSES, method=method, seed=1)
    tolerance = 1e-4 if method == "grid" else 0.04
    assert (post["b"].mean(), post.log_evidence) == pytest.approx((mean, evidence), abs=tolerance)
    assert not post.problems


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("y ~ Normal(b + exp(b * x) / abs(1 + exp(b * x)), 0.3)", "overflows"),
        ("y ~ Normal(b + 1e-3 * log(abs(exp(-b * x) + exp(-2 * b * x))), 0.3)", "underflows"),
        ("y ~ Normal(b + 1e-3 * log(1 - abs(logistic(b * x / 25))), 0.3)", "rounds to 1"),
    ],
)
@pytest.mark.parametrize("method", ["grid", "mcmc"])
def test_a_wall_that_rounding_builds_is_reported(spec, cause, method):
    post = bayesc.compile(f"b ~ Normal(0, 3); {spec}").fit({"x": [1.0, 1000], "y": [1.5, 1.5]}, method=method, seed=1)
    assert any("rounding" in problem and cause in problem for problem in post.problems)


@pytest.mark.parametrize("method", ["grid", "mcmc"])
def test_a_wall_of_the_model_is_not(method):
    post = bayesc.compile("e ~ Normal(0, 1); k ~ Binomial(20, 0.5 + e^3)").fit({"k": 20}, method=method, seed=1)
    assert not any("rounding" in problem for problem in post.problems)


def test_an_infinite_argument_is_still_refused():
    with pytest.raises(bayesc.BayesError, match="infinite"):
        bayesc.compile("b ~ Normal(0, 1); k ~ Normal(b / dose, 1)").fit(DOSES)


def test_a_marginal_that_spends_the_budget_comes_from_draws(monkeypatch):
    model = bayesc.compile("m ~ Normal(0, 1); y ~ Logistic(m, 1)")
    exact = model.fit({"y": 1.0})["m"]

    def spent(*_):
        raise NotConverged("the grid would need too many points")

    monkeypatch.setattr(distributions, "of_axis", spent)
    drawn = model.fit({"y": 1.0})["m"]
    assert drawn.method == "mcmc"
    assert (drawn.mean(), drawn.sd()) == pytest.approx((exact.mean(), exact.sd()), abs=0.02)
