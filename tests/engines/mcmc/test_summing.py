"""Summing out against enumeration of every joint value."""

from itertools import product

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

import bayesc
from bayesc.expr import evaluate
from bayesc.plan.rules import labels
from bayesc.plan.rules.labels import sum_out

DATA = {
    "y": [0.3, 2.2, -0.4, 1.7],
    "g": [0, 1, 1, 2],
    "x": [1, 2, 3, 4],
    "k": [2, 0, 1, 3],
    "M": np.eye(4)[:, :3] + 0.5,
}
SCALE = "s ~ LogNormal(0, 1); "
MODELS = {  # with the values of z
    "labels": ("z ~ Categorical([0.2, 0.3, 0.5], size=4); y ~ Logistic([-1, 0, 2][z] * s, s)", range(3)),
    "labels_of_groups": ("z[g] ~ Bernoulli(logistic(s)); y ~ Logistic(z[g] * x, s)", range(2)),
    "labels_from_two": ("z[g] ~ DiscreteUniform(2, 5); k ~ Binomial(z[g], logistic(s))", range(2, 6)),
    "change_point": ("z ~ DiscreteUniform(1, 4); y ~ Logistic(where(x <= z, 0, s), 1)", range(1, 5)),
    "tied_by_a_sum": ("z ~ Bernoulli(0.3, size=3); y ~ Logistic(sum(z), s)", range(2)),
    "tied_by_a_matrix": ("z ~ Bernoulli(0.3, size=3); y ~ Logistic(M @ z, s)", range(2)),
    "in_a_covariance": (
        "z ~ Binomial(2, 0.5); v ~ MvNormal([0, z], [[s + z, 0], [0, 1]]); observe v = [1, 2]",
        range(3),
    ),
}


def fitted(spec, **options):
    model = bayesc.compile(spec)
    data = {want.name: DATA[want.name] for want in model.program.wants if want.name in DATA}
    return model.fit(data or None, method="mcmc", seed=1, **options)


@pytest.mark.parametrize("name", MODELS)
def test_against_enumeration(name, monkeypatch):
    monkeypatch.setattr(labels, "for_grid", lambda problem: [])  # so that the planner leaves it to this test
    spec, choices = MODELS[name]
    post = fitted(SCALE + spec, draws=50)
    (part,) = post.fit.planned
    z = next(free for free in part.free if free.name == "z")
    every = np.array(list(product(choices, repeat=z.node.size)), float).T.reshape(*z.node.shape, -1)
    allowed = (every >= z.lower.value[..., None]).reshape(z.node.size, -1).all(0)
    at = {"s": np.array([0.8])}
    joint = np.where(allowed, evaluate(part.log_density, at | {"z": every}), -np.inf)

    summed = sum_out(part)
    assert [free.name for free in summed.free] == ["s"]
    assert evaluate(summed.log_density, at)[0] == pytest.approx(logsumexp(joint), rel=1e-12)
    (choice,) = summed.conditionals
    drawn = {choice.node.attr: choice.law.draw(at, choice.node.shape, 20_000, np.random.default_rng(0))}
    mean = evaluate(summed.definitions.get("z", z.node), drawn).mean(-1)
    np.testing.assert_allclose(mean, every @ np.exp(joint - logsumexp(joint)), atol=0.03)
    assert post["z"].discrete


def test_a_bound_that_is_itself_discrete():
    spec = "a ~ DiscreteUniform(0, 3); b ~ DiscreteUniform(a, 4); s ~ LogNormal(0, 1); y ~ Logistic(a + b, s)"
    post, truth = fitted(spec), bayesc.compile(spec).fit({"y": DATA["y"]}, method="grid")
    assert post.log_evidence == pytest.approx(truth.log_evidence, abs=0.02)
    assert post["b"].mean() == pytest.approx(truth["b"].mean(), abs=0.05)


def test_latent_counts_are_summed_as_far_as_they_reach():
    """Thinning makes the counts seen Poisson, so the rate has a closed form."""
    seen = [11, 18, 9, 14, 20]
    post = bayesc.compile("r ~ Gamma(2, 0.02); n ~ Poisson(r, size=5); k ~ Binomial(n, 0.2)").fit({"k": seen}, seed=1)
    truth = bayesc.compile("r ~ Gamma(2, 0.02); k ~ Poisson(0.2 * r)").fit({"k": seen})
    assert post.log_evidence == pytest.approx(truth.log_evidence, abs=0.02)
    np.testing.assert_allclose(post["n"].mean(), np.add(seen, 0.8 * truth["r"].mean()), rtol=0.02)


def test_a_value_with_no_density_leaves_the_others_theirs():
    post = fitted("z ~ Bernoulli(0.5); b ~ Normal(0, 1, size=4); c ~ Poisson(1 + z * (sum(b) - 1)); observe c = 0")
    with_z = np.exp(2) * stats.norm.cdf(-2)  # the mean of exp(-x) over positive x ~ Normal(0, 2)
    assert post.log_evidence is None  # the prior lets the rate be negative
    assert post.results[0].log_evidence == pytest.approx(np.log(0.5 * np.exp(-1) + 0.5 * with_z), abs=0.06)


def test_nothing_is_left_to_sample():
    spec = "n ~ DiscreteUniform(3, 9); k ~ Binomial(n, 0.3)"
    post, truth = fitted(spec), bayesc.compile(spec).fit({"k": DATA["k"]})
    assert post.log_evidence == pytest.approx(truth.log_evidence)
    assert post["n"].mean() == pytest.approx(truth["n"].mean(), abs=0.1)


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ("z ~ Poisson(1e6); y ~ Logistic(z, 1e9 * s)", "z, but no bound holds its posterior"),
        ("z ~ Bernoulli(0.3, size=40); y ~ Logistic(sum(z), s)", "40 elements depend on each other"),
        ("z ~ DiscreteUniform(1, 4); u ~ Uniform(0, z); y ~ Logistic(u, s)", "range of u depends on it"),
    ],
)
def test_refusal(spec, reason):
    with pytest.raises(bayesc.BayesError, match=reason):
        fitted(SCALE + spec)


def test_a_count_far_from_zero_skips_the_short_sums():
    post = fitted(SCALE + "z ~ Poisson(300); y ~ Logistic(0, s * z / 300)")
    z, s = np.arange(150, 450)[:, None], np.exp(np.linspace(-6, 6, 601))
    logs = stats.logistic.logpdf(np.reshape(DATA["y"], (-1, 1, 1)), 0, s * z / 300).sum(0)
    weights = np.exp(logs) * stats.poisson.pmf(z, 300) * stats.norm.pdf(np.log(s))
    assert post["z"].mean() == pytest.approx((weights * z).sum() / weights.sum(), abs=1.5)


def test_labels_of_multivariate_rows_are_summed_row_by_row():
    rng, covariance = np.random.default_rng(0), [[1, 0.3], [0.3, 1]]
    y = rng.normal(size=(30, 2)) + 2 * (rng.random((30, 1)) < 0.3)
    text = f"w ~ Beta(1, 1); z ~ Bernoulli(w, size=30); m = [[0, 0], [2, 2]]; y ~ MvNormal(m[z], {covariance})"
    first, second = (stats.multivariate_normal([centre, centre], covariance).pdf(y) for centre in (0, 2))
    w = np.linspace(0, 1, 2001)
    likelihood = np.prod(np.outer(1 - w, first) + np.outer(w, second), axis=1)
    found = bayesc.compile(text).fit({"y": y}, seed=1).to_dict()["variables"]["w"]["mean"]
    assert found == pytest.approx(np.average(w, weights=likelihood), rel=1e-5)
