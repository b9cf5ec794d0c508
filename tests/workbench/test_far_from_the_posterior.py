"""Scores and estimates that the posterior's own draws say little about."""

import numpy as np
import pytest
from scipy import integrate, optimize, stats

import bayesc
from bayesc import priors
from bayesc.errors import DataError

HURDLE = "w ~ Beta(1, 1); r ~ Gamma(1, 1); y ~ Mixture([w, 1 - w], [Point(0), Exponential(r)])"
PLAIN = "r ~ Gamma(1, 1); y ~ Exponential(r)"


def test_leave_one_out_under_mcmc_scores_an_outlier():
    y = np.array([0.3, -0.4, 0.1, 11.0])

    def log_evidence(rows):
        m = np.linspace(-10, 15, 5001)
        logs = stats.norm.logpdf(m, 0, 5) + stats.t.logpdf(rows[:, None], 1e7, m).sum(axis=0)
        return np.log(integrate.trapezoid(np.exp(logs), m))

    post = bayesc.compile("m ~ Normal(0, 5); y ~ StudentT(1e7, m, 1)").fit({"y": y}, method="mcmc", seed=1)
    expected = [log_evidence(y) - log_evidence(np.delete(y, row)) for row in range(len(y))]
    assert priors.leave_one_out(post).pointwise == pytest.approx(expected, abs=0.2)


def test_classical_finds_the_higher_maximum_that_the_prior_hides():
    y = np.array([0, 0.1, 20, 20.2, 20.1, 19.9])
    post = bayesc.compile("m ~ Normal(0, 0.5); y ~ Cauchy(m, 0.3)").fit({"y": y}, seed=1)
    best = optimize.minimize_scalar(lambda m: -stats.cauchy.logpdf(y, m, 0.3).sum(), bounds=(19, 21))
    assert post["m"].mean() < 1
    assert priors.classical(post).estimates["m"]["estimate"] == pytest.approx(best.x, abs=1e-4)


def test_classical_marks_a_local_maximum_of_an_unbounded_likelihood():
    spec = "m ~ Normal(0, 1); s ~ LogNormal(0, 0.3); y ~ Mixture([0.5, 0.5], [Normal(m, s), Normal(0, 3)])"
    post = bayesc.compile(spec).fit({"y": np.random.default_rng(0).normal(size=12)}, seed=1)
    found = priors.classical(post)
    assert found.estimates["s"]["note"] == "a local maximum"
    assert "at a local maximum" in str(found)


def test_classical_does_not_maximise_over_missing_values():
    spec = "b ~ Normal(0, 5); x ~ Normal(0, 1); y ~ Normal(b * x, 1); observe x"
    found = priors.classical(bayesc.compile(spec).fit({"x": [1, None, 2], "y": [1, 2, 3]}, seed=1))
    assert not found.estimates
    assert "x has missing values" in found.warnings[0]


def test_a_point_mass_is_not_set_against_a_density():
    models = [bayesc.compile(HURDLE), bayesc.compile(PLAIN)]
    with pytest.raises(DataError, match="point mass"):
        priors.compare(models, {"y": [0, 0, 1.5, 2]}, scores="evidence")
    without_zeros = priors.compare(models, {"y": [1.5, 2]}, scores="evidence")
    assert without_zeros.models[0]["bayes_factor"] == pytest.approx(1 / 3, rel=1e-3)  # the mean of (1 - w)^2
