"""What cannot be sampled well is said so, with the variable and the cause."""

import re

import numpy as np
import pytest

import bayesc

RNG = np.random.default_rng(6)
X = RNG.normal(size=(40, 3))


def report(spec, data=None, **options):
    return bayesc.compile(spec).fit(data, **{"method": "mcmc", "seed": 1, **options}).to_dict()


PROBLEMS = {
    "separation": ("x ~ Flat(); k ~ Binomial(10, Phi(x)); observe k = 10", "improper.*range of x"),
    "slow_tail": ("s ~ Flat(lower=0); y ~ Logistic(0, s); observe y = 1.5", "improper.*range of s"),
    # The plateau is so low that no chain ever finds it.
    "plateau": ("s ~ Flat(lower=0); y ~ Logistic(1 / (1 + s), 0.01); observe y = [0.5, 0.51]", "improper.*range of s"),
    "ridge": ("b ~ Flat(size=2); k ~ Binomial(20, logit=sum(b)); observe k = 8", "disagree about b.*improper"),
    "many_modes": (
        "m ~ Normal(0, 3, size=5); s ~ Beta(1, 99); y ~ Logistic(m^2, 0.1 + s); observe y = [9, 9, 9, 9, 9]",
        "about m.*several modes",
    ),
    "funnel": ("v ~ Normal(0, 4); x ~ GEV(0, exp(v), 0, size=3); y ~ Cauchy(sum(x), 1e6); observe y = 0", r"\bv\b"),
    "cliff": ("x ~ Normal(0, 1, size=60); y ~ Logistic(1e4 * (sum(x) > 3), 1); observe y = 0", "diverged"),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_problem_is_named(name):
    spec, pattern = PROBLEMS[name]
    assert re.search(pattern, "\n".join(report(spec, draws=300)["problems"]))


def test_too_few_draws_are_a_problem():
    (*_, problem) = report("s ~ Gamma(2, 1); y ~ Weibull(s, 1); observe y = 2", draws=20)["problems"]
    assert "below 400" in problem


def test_a_mode_that_no_chain_visits_is_a_problem(only_nuts):
    (problem,) = report("m ~ Normal(0, 3); y ~ Logistic(m^2, 0.1); observe y = 9", chains=1)["problems"]
    assert "never reached one of the modes of m" in problem


def test_flat_priors_on_an_ordinary_regression_are_no_problem(sampler):
    data = {"X": X, "y": X[:, 0] + RNG.logistic(size=40)}
    assert report("b ~ Flat(size=3); s ~ Flat(lower=0); y ~ Logistic(X @ b, s)", data)["problems"] == []


@pytest.mark.parametrize(
    ("prior", "mean", "sd"),
    [("Cauchy(0, 1)", "inf", None), ("StudentT(2, 0, 1)", float, "inf"), ("StudentT(6, 0, 1)", float, float)],
)
def test_the_tail_of_a_prior_that_the_data_leave_standing(prior, mean, sd):
    entry = report(f"x ~ {prior}; k ~ Binomial(3, logit=x); observe k = 3")["variables"]["x"]
    for found, expected in ((entry["mean"], mean), (entry["sd"], sd)):
        assert isinstance(found, float) if expected is float else found == expected


def test_a_ratio_with_no_mean_is_given_none():
    found = report("a ~ Logistic(1, 1); b ~ Logistic(0, 1); y ~ Normal(a + b, 3); observe y = 1; r = a / b")
    assert (found["variables"]["r"]["mean"], found["variables"]["r"]["sd"]) == (None, None)
    assert not found["problems"]


def test_data_that_no_start_makes_possible_are_refused():
    with pytest.raises(bayesc.BayesError, match=r"no value of x|impossible"):
        report("x ~ Normal(0, 1, size=4); y ~ Uniform(0, logistic(sum(x))); observe y = 2")


def test_draws_beyond_memory_are_refused():
    with pytest.raises(bayesc.BayesError, match="fewer draws"):
        report("s ~ Gamma(2, 1); y ~ Weibull(s, 1); observe y = 2", draws=10**10)


def test_a_wide_shoulder_under_a_light_prior_is_no_heavy_tail():
    spec = "m ~ Normal(0, 30); y ~ Cauchy(m, 0.01); observe y = 1"
    answer = report(spec, draws=5000)
    assert not any("heavy tails" in problem for problem in answer["problems"])


def test_a_long_vector_of_heavy_scales_and_the_slab_that_it_makes(monkeypatch):
    """The likelihood is bounded, so each `lam` keeps its prior's infinite mean; and |beta| is at most 2 |z|."""
    monkeypatch.setattr("bayesc.engines.mcmc.tails._MOST_AXES", 6)
    spec = """
    lam ~ HalfCauchy(1, size=20); z ~ Normal(0, 1, size=20)
    beta = z * 0.01 * sqrt(4 * lam^2 / (4 + 0.0001 * lam^2))
    y ~ Bernoulli(logit=x @ beta)
    """
    x = np.random.default_rng(0).normal(size=(10, 20))
    post = bayesc.compile(spec).fit({"x": x, "y": np.arange(10) % 2}, seed=1, draws=3000)
    assert np.isinf(post["lam"].mean()).all() and (post["beta"].sd() < 0.5).all()
    assert not post.problems


@pytest.mark.parametrize("formula", ["exp(v[0] * v[1])", "1 / (v[0]^2 + v[1]^2)"])
def test_a_tail_between_the_axes_is_still_a_problem(formula):
    """With standard Normals each has an infinite mean, though it is tame far along each axis."""
    spec = f"v ~ Normal(0, 1, size=4); y ~ Logistic(sum(v), 50); observe y = 0; r = {formula}"
    post = bayesc.compile(spec).fit(seed=1)
    assert not np.isfinite(post["r"].sd()) or any("heavy tails" in problem for problem in post.problems)
