import numpy as np
import pytest
from scipy import special, stats

import bayesc
from bayesc import priors
from bayesc.workbench.psis import by_importance, smoothed

COUNTS = np.array([2, 4, 1, 5, 3, 3, 2, 9, 0, 3])
POISSON = "rate ~ Gamma(3, 1); y ~ Poisson(rate)"
GEOMETRIC = "p ~ Beta(2, 2); y ~ NegativeBinomial(r=1, p=p)"


def poisson_scores(y):
    return stats.nbinom.logpmf(y, 3 + y.sum() - y, len(y) / (len(y) + 1))


@pytest.mark.parametrize(("method", "close"), [("auto", 1e-9), ("grid", 1e-4), ("mcmc", 0.15)])
def test_evidence_and_scores(method, close):
    y, n = COUNTS, len(COUNTS)
    models = [bayesc.compile(POISSON), bayesc.compile(GEOMETRIC)]
    found = priors.compare(models, {"y": y}, probabilities=[1, 3], method=method, seed=1).to_dict()["models"]
    evidence = [
        special.gammaln(3 + y.sum()) - np.log(2) - (3 + y.sum()) * np.log(n + 1) - special.gammaln(y + 1).sum(),
        special.betaln(2 + n, 2 + y.sum()) - special.betaln(2, 2),
    ]
    scores = [poisson_scores(y), stats.betanbinom.logpmf(y, 1, n + 1, 2 + y.sum() - y)]
    assert [row["log_evidence"] for row in found] == pytest.approx(evidence, abs=close)
    assert [row["probability"] for row in found] == pytest.approx(special.softmax(evidence + np.log([1, 3])), abs=close)
    assert [row["loo"]["elpd"] for row in found] == pytest.approx([each.sum() for each in scores], abs=close)
    error = max(row["loo"]["difference_se"] for row in found)
    assert error == pytest.approx(np.std(scores[0] - scores[1], ddof=1) * np.sqrt(n), abs=close)


def test_a_frequency_table_is_its_rows():
    values, times = np.unique(COUNTS, return_counts=True)
    table = bayesc.compile("rate ~ Gamma(3, 1); value ~ Poisson(rate, weight=times)")
    data = [{"y": COUNTS}, {"value": values, "times": times}]
    first, second = priors.compare([bayesc.compile(POISSON), table], data).models
    assert (first["probability"], first["loo"]["elpd"]) == pytest.approx((0.5, second["loo"]["elpd"]))


@pytest.mark.parametrize("rows", [12, 300])
def test_leaving_out_a_row_of_a_regression_under_flat_priors(rows):
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    y, design = 1 + 2 * x + rng.normal(size=rows), np.column_stack([np.ones(rows), x])
    hat = design @ np.linalg.pinv(design)
    left = 1 - np.diag(hat)
    expected = stats.norm.logpdf((y - hat @ y) / left, scale=left**-0.5)
    fit = bayesc.compile("a ~ Flat(); b ~ Flat(); y ~ Normal(a + b * x, 1)").fit({"x": x, "y": y})
    found = priors.leave_one_out(fit)
    assert found.method == "exact" and found.pointwise == pytest.approx(expected)


def test_leaving_out_the_row_that_bounds_an_unknown():
    y = np.array([2.0, 3, 7])
    found = priors.leave_one_out(bayesc.compile("top ~ Pareto(2, 1); y ~ Uniform(0, top)").fit({"y": y}))
    assert np.exp(found.pointwise) == pytest.approx([0.8 / 7, 0.8 / 7, 0.8 * 3**4 / 7**5])


def test_a_row_that_sways_its_own_group_is_refitted():
    model = bayesc.compile("tau ~ HalfNormal(1); z[g] ~ StudentT(30, 0, 5); y ~ Normal(z[g] + tau * 0.001, 0.5)")
    y = np.array([3.0, -4, 1])
    found = priors.leave_one_out(model.fit({"g": list("abc"), "y": y}, seed=1))
    assert found.refits == 3 and found.pointwise == pytest.approx(stats.t.logpdf(y, 30, scale=5.02), abs=0.2)


def test_smoothing_finds_the_shape_of_a_tail():
    shapes = np.array([[-0.3], [0.2], [0.9]])
    ratios = stats.genpareto.ppf((np.arange(20_000) + 0.5) / 20_000, shapes)
    top = ratios[:, -400:] / ratios[:, -1:]
    tail, found = smoothed(top)
    assert found == pytest.approx(shapes[:, 0], abs=0.03)
    assert tail == pytest.approx(top[:, 1:], rel=0.15)


def test_scores_from_few_draws_add_up_without_bias():
    """Each row is the only one of its group: u ~ Normal(0, 0.5) and y ~ Normal(u, 1)."""
    rng = np.random.default_rng(0)
    y = rng.uniform(-1, 1, (60_000, 1))
    draws = rng.normal(0.2 * y, 0.2**0.5, (len(y), 200))
    found = by_importance(stats.norm.logpdf(y, draws))
    error = found.scores.sum() - stats.norm.logpdf(y, 0, 1.25**0.5).sum()
    assert abs(error) < 2.5 * found.variances.sum() ** 0.5 < found.variances.sum() / 2  # the last is the bias taken off


def test_a_large_hierarchy_that_is_not_conjugate():
    rng = np.random.default_rng(0)
    y = rng.random((1500, 2)) < special.expit(rng.normal(0, 0.5, (1500, 1)))
    model = bayesc.compile("m ~ Normal(0, 1e-4); u[g] ~ Normal(m, 0.5); y ~ Bernoulli(logistic(u[g]))")
    data = {"g": np.arange(3000) // 2, "y": y.ravel()}
    found = priors.leave_one_out(model.fit(data, method="mcmc", seed=1))
    alike = 2 * stats.norm(0, 0.5).expect(lambda u: special.expit(u) ** 2)
    assert not found.problems
    assert found.elpd == pytest.approx(2 * np.log(np.where(y[:, 0] == y[:, 1], alike, 1 - alike)).sum(), abs=1.2)
    few = priors.leave_one_out(model.fit(data, method="mcmc", seed=1, draws=8))
    assert "unreliable" in few.problems[0]


@pytest.mark.parametrize(
    ("rival", "message"),
    [
        ("rate ~ Flat(lower=0); y ~ Poisson(rate)", "prior of rate is improper"),
        ("rate ~ Gamma(3, 1); y ~ Poisson(rate) if y > 0", "different observations"),
        ("mu ~ Normal(0, 1); z ~ Normal(mu, 1); observe z = log(y + 1)", "different observations"),
        ("rate ~ Gamma(3, 1); y ~ Censored(Poisson(rate), right=1)", "different observations"),
        ("rate ~ Gamma(3, 1); z ~ Poisson(rate)", "needs data"),
    ],
)
def test_refusals(rival, message):
    with pytest.raises(bayesc.BayesError, match=message):
        priors.compare([bayesc.compile(POISSON), bayesc.compile(rival)], {"y": COUNTS})


def test_an_improper_prior_can_still_be_cross_validated():
    flat = bayesc.compile("rate ~ Flat(lower=0); y ~ Poisson(rate)")
    row = priors.compare([bayesc.compile(POISSON), flat], {"y": COUNTS}, scores="loo").to_dict()["models"][1]
    expected = stats.nbinom.logpmf(COUNTS, 1 + COUNTS.sum() - COUNTS, 0.9).sum()
    assert row["log_evidence"] is None and row["loo"]["elpd"] == pytest.approx(expected)


def test_one_value_against_a_model_with_no_unknown():
    models = {"fair": "k ~ Binomial(20, 0.5)", "any": "p ~ Beta(1, 1); k ~ Binomial(20, p)"}
    found = priors.compare({name: bayesc.compile(text) for name, text in models.items()}, set={"k": 15})
    assert found.models[0]["bayes_factor"] == pytest.approx(21 * stats.binom.pmf(15, 20, 0.5))
    assert "fair" in found.summary()


def test_many_groups_are_left_out_exactly():
    rng = np.random.default_rng(0)
    g, n = rng.integers(0, 20_000, 40_000), rng.integers(1, 30, 40_000)
    k = rng.binomial(n, 0.3)
    found = priors.leave_one_out(
        bayesc.compile("p[g] ~ Beta(2, 3); k ~ Binomial(n, p[g])").fit({"g": g, "n": n, "k": k})
    )
    others = [np.bincount(g, x)[g] - x for x in (k, n - k)]
    assert found.method == "exact"
    np.testing.assert_allclose(found.pointwise, stats.betabinom.logpmf(k, n, 2 + others[0], 3 + others[1]), atol=1e-9)


@pytest.mark.parametrize(("method", "size"), [("auto", 1), ("auto", 3), ("mcmc", 1)])
def test_a_row_that_sways_a_conjugate_group_needs_no_refit(method, size):
    rng = np.random.default_rng(0)
    g = np.arange(60 * size) // size
    x = rng.normal(size=len(g))
    y = 2 * rng.normal(size=60)[g] + x + 0.5 * rng.normal(size=len(g))
    spec = "b ~ Normal(0, 2); tau ~ HalfNormal(3); u[g] ~ Normal(0, tau); y ~ Normal(u[g] + b * x, 0.5)"
    found = priors.leave_one_out(bayesc.compile(spec).fit({"g": g, "x": x, "y": y}, method=method, seed=1))
    weights, inverses = [], []
    for tau in np.linspace(1, 3.5, 25):
        covariance = tau**2 * (g[:, None] == g) + 4 * np.outer(x, x) + 0.25 * np.eye(len(g))
        precision = np.linalg.inv(covariance)
        own, pull = np.diag(precision), precision @ y
        weights.append(-(y @ pull + np.linalg.slogdet(covariance)[1] + tau**2 / 9) / 2)
        inverses.append(1 / stats.norm.pdf(pull / own, scale=own**-0.5))
    assert found.refits == 0
    assert found.pointwise == pytest.approx(-np.log(special.softmax(weights) @ inverses), abs=0.03)


def test_the_scores_of_many_pooled_groups_add_up_without_bias():
    rng = np.random.default_rng(1)
    g = np.arange(12_000) // 3
    k = rng.binomial(20, rng.beta(4, 9, 4000)[g])
    model = bayesc.compile("m ~ Beta(1, 1); p[g] ~ Beta(mean=m, kappa=13); k ~ Binomial(20, p[g])")
    found = priors.leave_one_out(model.fit({"g": g, "k": k}))
    m, totals = np.linspace(0.29, 0.325, 25)[:, None], np.bincount(g, k)
    weights = special.softmax(stats.betabinom.logpmf(totals, 60, 13 * m, 13 * (1 - m)).sum(axis=1))
    others = totals[g] - k
    expected = -np.log(weights @ (1 / stats.betabinom.pmf(k, 20, 13 * m + others, 13 * (1 - m) + 40 - others)))
    assert found.refits == 0 and found.elpd == pytest.approx(expected.sum(), abs=0.2)


def test_groups_whose_draws_round_to_a_bound_are_left_out_exactly():
    rng = np.random.default_rng(0)
    g = np.arange(60_000) // 2
    k = rng.choice([0, 3], 30_000)[g]
    found = priors.leave_one_out(
        bayesc.compile("p[g] ~ Beta(0.001, 0.001); k ~ Binomial(3, p[g])").fit({"g": g, "k": k})
    )
    assert found.method == "exact"
    np.testing.assert_allclose(found.pointwise, stats.betabinom.logpmf(k, 3, 0.001 + k, 3.001 - k), atol=1e-9)
