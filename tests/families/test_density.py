"""Densities that a spec writes out, and shifts that it leaves unknown."""

import numpy as np
import pytest
from scipy import integrate, stats

import bayesc
from bayesc.workbench.comparison import compare

MAXWELL = "rate ~ Gamma(2, 1); speed ~ Density(log=1.5 * log(rate) + 2 * log(speed) - rate * speed^2 / 2, lower=0)"


def fit(spec, data=None, **options):
    return bayesc.compile(spec).fit(data or {}, seed=1, **options)


@pytest.mark.parametrize("rows", [4, 400])
def test_a_conjugate_likelihood_is_exact_and_updates(rows):
    speeds = np.random.default_rng(0).gamma(4, 0.5, rows)
    post = fit(MAXWELL, {"speed": speeds[:-2]}).update({"speed": speeds[-2:]})
    assert (post.method, post.log_evidence) == ("exact", None)
    assert post["rate"].mean() == pytest.approx((2 + 1.5 * rows) / (1 + speeds @ speeds / 2))


def test_explain_derives_it_in_the_names_of_the_spec():
    assert "Gamma(3 * n / 2 + 2, rate=sum(speed^2) / 2 + 1)" in str(bayesc.compile(MAXWELL).explain())


def test_only_the_rows_in_use_count():
    spec = "r ~ Gamma(2, 1); t ~ Density(log=log(r * load) - r * load * t, lower=0, weight=w) if load < 9"
    post = fit(spec, {"t": [1, np.nan, 2, 5], "load": [2, 1, 3, 9], "w": [1, 1, 2, 1]})
    assert post["r"].mean() == pytest.approx(5 / 15)


def test_a_prior_on_each_element_and_one_on_the_whole():
    post = fit("x ~ Density(log=-(x[0] - x[1])^2 / 2 - x[0]^2 / 2, size=2); z ~ Density(log=-2 * z^2, size=3)")
    assert [*post["x"].sd(), *post["z"].sd()] == pytest.approx([1, 2**0.5, 0.5, 0.5, 0.5])


def test_overflow_in_a_prior_is_no_wall():
    post = fit("x ~ Density(log=2 * log(exp(x) / (1 + exp(x))) - x); y ~ Normal(x, 1)", {"y": [800]})
    assert post["x"].mean() == pytest.approx(799)


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("x ~ Density(log=x)", "improper"),
        ("x ~ Density(-x^2)", "log="),
        ("x ~ Density(log=-x^2, lower=x)", "itself|cycle"),
        ("x ~ Density(log=-sum(x^2))", "one value"),
        ("x ~ Truncated(Density(log=-x^2), lower=0)", "cannot stand inside"),
        ("k ~ Shifted(Poisson(1), by=0.5)", "whole number"),
    ],
)
def test_refusals(spec, words):
    with pytest.raises(bayesc.BayesError, match=words):
        fit(spec)


def test_it_has_no_predictions_and_no_scores():
    with pytest.raises(bayesc.BayesError, match="no predictions"):
        fit(f"{MAXWELL}; next ~ Density(log=-rate * next, lower=0)", {"speed": [1, 2]})
    other = "rate ~ Gamma(2, 1); speed ~ Exponential(rate)"
    with pytest.raises(bayesc.BayesError, match="no scores"):
        compare([bayesc.compile(MAXWELL), bayesc.compile(other)], {"speed": [1, 2]}, scores=["loo"])


def test_the_data_bound_an_unknown_shift():
    times = np.array([1.3, 2.0, 1.7])
    post = fit("d ~ Uniform(0, 5); t ~ Shifted(Exponential(2), by=d)", {"t": times})
    mass = integrate.quad(lambda d: stats.expon(d, 0.5).pdf(times).prod() / 5, 0, 1.3)[0]
    assert post["d"].mean() == pytest.approx(1.3 - stats.truncexpon(1.3 * 6, scale=1 / 6).mean())
    assert post.log_evidence == pytest.approx(np.log(mass))


def test_the_value_may_stand_where_terms_cancel():
    """Whether `(r + k)^-k` has a pole depends on what values `k` takes, and nothing is known of those yet."""
    spec = "r ~ Gamma(2, 1); k ~ Density(log=log(r * (r + k)^(-k - 1) / r * r) + log(k) * (k > 0) / k * k, lower=0)"
    k = np.array([0.5, 1.5, 2.0])
    mass, first = (
        integrate.quad(lambda r, n=n: r**n * stats.gamma.pdf(r, 2) * np.prod(r * (r + k) ** (-k - 1)), 0, np.inf)[0]
        for n in (0, 1)
    )
    assert fit(spec, {"k": k})["r"].mean() == pytest.approx(first / mass, rel=1e-5)
