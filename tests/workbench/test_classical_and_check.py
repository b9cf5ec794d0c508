import numpy as np
import pytest
from scipy import optimize, special, stats

import bayesc
from bayesc import priors


def estimates(spec, data, **options):
    return priors.classical(bayesc.compile(spec).fit(data, seed=1, **options)).estimates


@pytest.mark.parametrize("method", ["auto", "grid", "mcmc"])
@pytest.mark.parametrize("prior", ["Beta(1, 1)", "Beta(3e4, 7e4)", "Uniform(0, 0.5)"])
def test_the_prior_plays_no_part(prior, method):
    found = estimates(f"theta ~ {prior}; k ~ Binomial(20, theta)", {"k": 15}, method=method)["theta"]
    assert [found["estimate"], *found["interval"]] == pytest.approx([0.75, 0.560227, 0.939773], abs=1e-6)


def test_a_regression_is_least_squares():
    rng = np.random.default_rng(0)
    x = 2000 + rng.normal(size=50)
    y = 1e6 + 3 * x + rng.normal(size=50)
    found = estimates("a ~ Flat(); b ~ Normal(0, 9); s ~ HalfNormal(1); y ~ Normal(a + b * x, s)", {"x": x, "y": y})
    line = stats.linregress(x, y)
    s = np.std(y - line.intercept - line.slope * x)
    assert [found[key]["estimate"] for key in "abs"] == pytest.approx([line.intercept, line.slope, s])
    errors = [line.intercept_stderr * np.sqrt(0.96), line.stderr * np.sqrt(0.96), s / 10]
    assert [found[key]["se"] for key in "abs"] == pytest.approx(errors, rel=1e-3)


@pytest.mark.parametrize("origin", [5e3, 1e5])
def test_a_predictor_far_from_zero_still_has_a_slope(origin):
    x, noise = np.random.default_rng(0).normal(size=(2, 50))
    data = {"x": origin + x, "y": 3 * x + noise}
    found = estimates("a ~ Flat(); b ~ Flat(); y ~ Normal(a + b * x, 1)", data)["b"]
    assert found["estimate"] == pytest.approx(stats.linregress(x, data["y"]).slope, rel=1e-6)
    assert found["se"] == pytest.approx(1 / np.sqrt(50 * x.var()), rel=1e-3)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("law", ["NegativeBinomial(mu=12 * m, phi=f)", "BetaBinomial(12, m * f, (1 - m) * f)"])
def test_counts_with_no_overdispersion_keep_their_mean(law, seed):
    y = np.random.default_rng(seed).integers(3, 7, 60)
    found = estimates(f"m ~ Beta(1, 1); f ~ Gamma(2, 0.1); y ~ {law}", {"y": y})
    assert found["m"]["estimate"] == pytest.approx(y.mean() / 12)
    assert found["f"]["estimate"] is None


def test_groups_are_not_pooled_and_derived_quantities_follow():
    spec = 'm ~ Beta(2, 2); p[g] ~ Beta(mean=m, kappa=9); k ~ Binomial(50, p[g]); lift = p["b"] - p["a"]'
    found = estimates(spec, {"g": ["a", "b", "c"], "k": [10, 20, 0]})
    assert (found["lift"]["estimate"], found["lift"]["se"]) == pytest.approx((0.2, np.sqrt(0.4 / 50)))
    assert "m" not in found and (found["p[c]"]["estimate"], found["p[c]"]["note"]) == (0, "on a boundary")


def test_shares_and_a_covariance():
    found = estimates("p ~ Dirichlet([1, 1, 1]); k ~ Multinomial(50, p)", {"k": [10, 15, 25]})
    assert (found["p[1]"]["estimate"], found["p[1]"]["se"]) == pytest.approx((0.3, np.sqrt(0.21 / 50)))
    y = np.random.default_rng(0).normal(size=(30, 2))
    found = estimates("S ~ InverseWishart(4, [[1, 0], [0, 1]]); y ~ MvNormal([0, 0], S)", {"y": y})
    assert found["S[0,1]"]["estimate"] == pytest.approx(np.mean(y[:, 0] * y[:, 1]))


@pytest.mark.parametrize(
    ("spec", "estimate", "note"),
    [
        ("a ~ Pareto(2, 1); y ~ Uniform(0, a); observe y = [2, 7, 3]", 7, "on a boundary"),
        ("a ~ Gamma(2, 1); y ~ Poisson(a); observe y = [0, 0]", 0, "on a boundary"),
        ("a ~ Normal(0, 1); b ~ Normal(0, 1); y ~ Normal(a + b, 1); observe y = [1, 2]", None, "not identified"),
        ("a ~ Normal(0, 1); y ~ Bernoulli(logit=a * [-1, 2]); observe y = [0, 1]", None, "no finite maximum"),
        ("a ~ Normal(0, 5); s ~ Gamma(2, 1); y ~ Laplace(a, s); observe y = [1, 2, 7]", 2, "at a kink"),
        ("m ~ Normal(0, 5); a ~ Gamma(2, 1); y ~ Laplace(m, a); observe y = [1, 2, 7]", 2, "at a kink"),
        ("a ~ DiscreteUniform(1, 500); y ~ DiscreteUniform(1, a); observe y = [19, 60, 42]", 60, "on a boundary"),
        ("a ~ DiscreteUniform(50, 5000); y ~ Hypergeometric(a, 30, 25); observe y = 7", 30 * 25 // 7, "discrete"),
        ("a ~ Poisson(10); y ~ Binomial(a, 0.25); observe y = 6", 23, "the least of 2 that tie"),
        ("a ~ Bernoulli(0.01); y ~ Normal([0, 3][a], 1); observe y = 2", 1, "discrete"),
    ],
)
def test_where_there_is_no_wald_interval(spec, estimate, note):
    expected = {"estimate": estimate, "se": None, "interval": None, "note": note}
    assert estimates(spec, None)["a"] == pytest.approx(expected)


def test_a_change_point_is_profiled():
    y = np.random.default_rng(0).poisson(np.repeat([2, 3.5], [15, 25]))
    spec = "s ~ DiscreteUniform(1, 39); a ~ Gamma(2, 1); b ~ Gamma(2, 1); y ~ Poisson(where(i < s, a, b))"
    found = estimates(spec, {"i": np.arange(40), "y": y})
    s = max(range(1, 40), key=lambda s: sum(stats.poisson.logpmf(part, part.mean()).sum() for part in (y[:s], y[s:])))
    assert [found[key]["estimate"] for key in "sab"] == pytest.approx([s, y[:s].mean(), y[s:].mean()])
    assert found["a"]["se"] == pytest.approx(np.sqrt(y[:s].mean() / s), rel=1e-4)


def test_a_laplace_regression_is_least_absolute_deviations():
    rng = np.random.default_rng(0)
    x = rng.normal(size=25)
    y, design = 1 + 2 * x + rng.laplace(size=25), np.column_stack([np.ones(25), x])
    found = estimates("a ~ Normal(0, 9); b ~ Normal(0, 9); y ~ Laplace(a + b * x, 1)", {"x": x, "y": y})
    dual = optimize.linprog(-y, A_eq=design.T, b_eq=[0, 0], bounds=(-1, 1))
    assert [found[key]["estimate"] for key in "ab"] == pytest.approx(-dual.eqlin.marginals, abs=1e-5)


def statistics(spec, data, **options):
    return priors.check(bayesc.compile(spec).fit(data, seed=1, **options)).statistics


@pytest.mark.parametrize("method", ["auto", "grid", "mcmc"])
def test_one_value_against_its_predictive(method):
    found = statistics("theta ~ Beta(30, 30); k ~ Binomial(20, theta)", {"k": 15}, method=method)["k"]["value"]
    predictive = stats.betabinom(20, 45, 35)
    assert found["p"] == pytest.approx(predictive.sf(15) + predictive.pmf(15) / 2, abs=0.02)


def test_overdispersion_is_surprising_in_rows_and_in_a_table():
    y = np.random.default_rng(0).negative_binomial(1, 0.2, 80)
    values, times = np.unique(y, return_counts=True)
    rows = statistics("rate ~ Gamma(1, 0.1); y ~ Poisson(rate)", {"y": y})["y"]
    table = statistics("rate ~ Gamma(1, 0.1); y ~ Poisson(rate, weight=w)", {"y": values, "w": times})["y"]
    for found in (rows, table):
        assert found["sd"]["observed"] == pytest.approx(y.std(ddof=1))
        assert [found[name]["surprising"] for name in ("mean", "sd", "dispersion")] == [False, True, True]


def test_a_true_model_is_not_surprising_when_its_data_are_censored():
    life = stats.expon.ppf((np.arange(60) + 0.5) / 60)
    spec = "rate ~ Gamma(1, 1); y ~ Censored(Exponential(rate), right=c)"
    found = statistics(spec, {"y": np.minimum(life, 1), "c": life > 1})["y"]
    assert found["mean"]["observed"] == pytest.approx(1, abs=0.1)
    assert all(abs(special.ndtri(one["p"])) < 1 for one in found.values())


def test_each_element_of_a_vector_is_checked():
    y = np.random.default_rng(0).normal(size=(40, 2)) * [1, 3]
    found = statistics("mu ~ Normal(0, 1, size=2); y ~ MvNormal(mu, [[1, 0], [0, 1]])", {"y": y})
    assert [found[key]["sd"]["surprising"] for key in ("y[0]", "y[1]")] == [False, True]


def test_a_summary_is_checked_on_what_it_tells():
    found = statistics("m ~ Normal(0, 9); y ~ Normal(m, 2); observe y = summary(n=25, mean=7, sd=2.4)", None)["y"]
    assert list(found) == ["mean", "sd"]
    assert found["sd"]["p"] == pytest.approx(stats.chi2.sf(24 * 1.2**2, 24), abs=0.02)


def test_rows_of_fractional_weight_count_once():
    y, w = np.array([1.0, 2, 6, 99]), np.array([0.5, 0.25, 1, 0])
    found = statistics("m ~ Flat(); y ~ Normal(m, 1, weight=w)", {"y": y, "w": w})["y"]["mean"]
    expected = stats.norm.sf(3, np.average(y, weights=w), np.sqrt(1 / w.sum() + 1 / 3))
    assert (found["observed"], found["p"]) == pytest.approx((3, expected), abs=0.02)


def test_shares_are_named_by_their_labels():
    found = statistics("p ~ Dirichlet(1); y ~ Categorical(p)", {"y": ["red", "blue", "red", "red"]})["y"]
    assert {key: one["observed"] for key, one in found.items()} == {"share of blue": 0.25, "share of red": 0.75}


def test_an_angle_may_be_written_on_any_turn():
    found = statistics("h ~ VonMises(0, 1); y ~ VonMises(h, 4)", {"y": [3, 3.3, 2.8, 3.5]})["y"]
    assert found["mean cosine"]["observed"] < -0.9 and not any(one["surprising"] for one in found.values())
