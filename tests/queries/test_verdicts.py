"""Undefined quantities, infinite moments, awkward HDIs, and the ways out of a route that cannot finish."""

import numpy as np
import pytest
from scipy import integrate, special
from scipy import stats as st

import bayesc
from bayesc.errors import SpecError

METHODS = ["exact", "grid", "mcmc"]
HALF = "x ~ Normal(0, 1); y ~ Normal(x, 1); observe y = 0"  # x has variance 1/2
LINE = "a ~ Normal(0, 10); b ~ Normal(0, 10); y ~ Poisson(a + b * t)"
FALLING = {"y": [11, 8, 7, 4], "t": [0, 1, 2, 3]}


def located(centre):
    return f"m ~ Flat(); y ~ Normal(m, 1); observe y = {centre}"


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("asked", ["sqrt(m)", "P(log(m) < 1)", "E(m^0.5)", "Q(log(m), 0.5)", "E(m | log(m) > 0)"])
def test_undefined_once_in_thirty_thousand_is_a_problem(fitted, method, asked):
    answer = fitted(f"{located(4)}; asked = {asked}", method=method).to_dict()
    assert any("asked is undefined" in problem for problem in answer["problems"])
    entry = answer["queries"].get("asked") or answer["variables"]["asked"]
    assert entry.get("value") is entry.get("median") is None


@pytest.mark.parametrize("method", METHODS)
def test_undefined_too_rarely_to_count_is_left_out(fitted, method):
    answer = fitted(f"{located(5)}; root = sqrt(m); e = E(sqrt(m))", method=method).to_dict()
    expected = pytest.approx(st.norm(5).expect(np.sqrt, lb=0), abs=0.02 if method == "mcmc" else 1e-5)
    assert not answer["problems"]
    assert answer["variables"]["root"]["mean"] == expected
    assert answer["queries"]["e"]["value"] == expected


def test_a_guard_keeps_a_quantity_defined(fitted):
    post, m = fitted(located(1)), st.norm(1)
    assert post.prob("m > 0 and log(m) < 0") == pytest.approx(m.cdf(1) - m.cdf(0))
    assert post.prob("log(m) < 0 | m > 0") == pytest.approx((m.cdf(1) - m.cdf(0)) / m.sf(0))
    assert post.expect("where(m > 0, sqrt(m), 0)") == pytest.approx(m.expect(np.sqrt, lb=0))
    assert not post.problems


def test_zero_over_zero_is_undefined(fitted):
    post = fitted("n ~ Poisson(3); k ~ Binomial(n, 0.5)")
    assert 0 < post.prob("k / n > 0.5 | n > 0") < 0.5
    assert not post.problems
    assert np.isnan(post.prob("k / n > 0.5"))
    assert "about 0.05" in post.problems[0]


@pytest.mark.parametrize("method", ["grid", "mcmc"])
def test_only_the_new_row_with_a_negative_rate_has_no_prediction(method):
    answer = bayesc.compile(LINE).fit(FALLING, predict={"t": [1, 12]}, method=method, seed=1).to_dict()
    near, far = (entry for entry in answer["variables"].values() if entry["role"] == "prediction")
    assert 7 < near["mean"] < 10
    assert far["mean"] is None
    assert any("undefined" in problem for problem in answer["problems"])


def test_a_rate_that_is_all_but_never_negative_is_predicted(fitted):
    post = fitted("m ~ Flat(); y ~ StudentT(1e6, m, 1); observe y = 4.2; k ~ Poisson(m + 1)")
    assert (post["k"].mean(), post["k"].sd()) == pytest.approx((5.2, 6.2**0.5), abs=1e-3)
    assert not post.problems


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("asked", "verdict"),
    [("exp(x^2)", "inf"), ("-exp(2 * x^2)", "-inf"), ("1 / (x - 3)", None), ("x * exp(x^2)", None)],
)
def test_an_infinite_mean_has_one_verdict(fitted, method, asked, verdict):
    answer = fitted(f"{HALF}; r = {asked}; e = E({asked})", method=method).to_dict()
    assert answer["variables"]["r"]["mean"] == answer["queries"]["e"]["value"] == verdict
    assert "bulk_sd" not in answer["variables"]["r"]
    assert not answer["problems"]


def test_the_bulk_stands_beside_an_infinite_mean(fitted):
    post = fitted("v ~ InverseGamma([80, 90], 25); size = exp(v / 2); first = E(size[0]); loss = E(max(size) - size)")
    answer, v = post.to_dict(), st.invgamma(80, scale=25)
    mean, square = (v.expect(lambda v, k=k: np.exp(k * v / 2), lb=0.1, ub=2) for k in (1, 2))
    entry = answer["variables"]["size[0]"]
    assert (entry["mean"], entry["sd"]) == ("inf", None)
    assert (entry["bulk_mean"], entry["bulk_sd"]) == pytest.approx((mean, (square - mean**2) ** 0.5), rel=1e-4)
    assert answer["queries"]["first"]["bulk_value"] == pytest.approx(mean, rel=1e-3)
    assert [answer["queries"][f"loss[{i}]"]["value"] for i in (0, 1)] == ["inf", "inf"]
    assert f"{mean:.4f}*" in post.summary()
    assert post.summary().count("*: without tails") == 1


@pytest.mark.parametrize("method", METHODS)
def test_a_log_normal_of_unknown_variance_has_only_a_bulk_mean(fitted, method):
    y = np.exp(np.random.default_rng(0).normal(0, 0.4, 300))
    spec = "v ~ InverseGamma(2, 1); y ~ LogNormal(0, var=v); next ~ LogNormal(0, var=v)"
    entry = fitted(spec, {"y": y}, method=method).to_dict()["variables"]["next"]
    v = st.invgamma(152, scale=1 + np.log(y) @ np.log(y) / 2)
    assert entry["mean"] == "inf"
    expected = v.expect(lambda v: np.exp(v / 2), lb=0.05, ub=1)
    assert entry["bulk_mean"] == pytest.approx(expected, rel=0.03 if method == "mcmc" else 2e-4)


@pytest.mark.parametrize("law", ["Cauchy(0, 1)", "InverseGamma(1.5, 1)", "StudentT(2, 0, 1)"])
def test_a_tail_that_matters_leaves_no_bulk(fitted, law):
    assert not {"bulk_mean", "bulk_sd"} & fitted(f"x ~ {law}").to_dict()["variables"]["x"].keys()


def test_the_hdi_of_a_square_on_a_grid_is_one_interval(fitted):
    post = fitted("x ~ Normal(0, 1); y ~ Logistic(x, 1); observe y = 0")
    [(lower, upper)] = post["x^2"].hdi()
    inside, whole = (
        integrate.quad(lambda x: st.norm.pdf(x) * st.logistic.pdf(x), 0, end)[0] for end in (upper**0.5, 9)
    )
    assert (lower, inside / whole) == pytest.approx((0, 0.95), abs=1e-5)


@pytest.mark.parametrize("shape", [0.2, 0.5, 0.9])
def test_the_hdi_of_a_symmetric_u_leaves_out_the_middle(fitted, shape):
    left, right = st.beta(shape, shape).ppf([0.475, 0.525])
    assert np.ravel(fitted(f"p ~ Beta({shape}, {shape})")["p"].hdi()) == pytest.approx([0, left, right, 1], abs=1e-6)


def test_a_rare_atom_keeps_its_mass(fitted):
    r = st.gamma(7, scale=1 / 3)
    expected = 2 * r.cdf(0.5) + r.expect(np.reciprocal, lb=0.5)
    assert fitted("r ~ Gamma(7, rate=3)")["1 / max(r, 0.5)"].mean() == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("asked", ["p[1] > p[0]", "p[1] - p[0] > 0", "p[1] / p[0] > 1", "(p[1] - p[0]) / p[0] > 0"])
def test_variables_piled_against_a_bound_are_compared(fitted, asked):
    # Beta(a, 1) is U^(1 / a), so one exceeds another with probability a / (a + a').
    assert fitted("p ~ Beta([0.001, 0.003], 1)").prob(asked) == pytest.approx(0.75, abs=1e-7)
    assert fitted("p ~ Beta(1, [0.001, 0.003])").prob(asked) == pytest.approx(0.25, abs=1e-7)


def test_the_greatest_of_some_gammas_near_zero(fitted):
    chances = fitted("r ~ Gamma(0.001, rate=[1, 50])").prob("r == max(r)")
    assert chances[1] == pytest.approx(special.betainc(0.001, 0.001, 1 / 51), abs=1e-7)


def test_an_element_over_itself_is_one_at_every_draw(fitted):
    post = fitted("a ~ Normal([3, 4], 0.3); y ~ Logistic(a, 1)", {"y": [3, 4]}, method="mcmc")
    assert post["a / a[0] - 1"][0].hdi() == [(0, 0)]
    assert post.prob("a / a[0] < 1")[0] == 0


def test_a_sum_of_many_dependent_counts_goes_to_draws(fitted):
    post = fitted("p ~ Beta(2, 2); z ~ Bernoulli(p^2, size=25)")
    assert post["sum(z)"].mean() == pytest.approx(25 * 0.3, abs=0.1)


def test_a_condition_that_no_draw_meets_is_a_problem(fitted):
    post = fitted("u ~ Beta(1, 1); x ~ Normal(0, 1, size=30)")
    assert np.isnan(post.prob("sum(abs(x - u) * x) > 0 | 0.5 < u < 0.500000001"))
    assert "too rare for draws" in post.problems[0]


def test_a_random_expression_is_no_query(fitted):
    with pytest.raises(SpecError, match="has no one value"):
        fitted(HALF).query("x + 1")


def test_outcomes_that_a_sum_of_predictors_separates_leave_no_variance(fitted):
    u, v = np.random.default_rng(3).normal(size=(2, 30))
    spec = "a ~ Cauchy(0, 2.5); b ~ Cauchy(0, 2.5); y ~ Bernoulli(logit=a * u + b * v)"
    assert fitted(spec, {"u": u, "v": v, "y": u + v > 0}, method="mcmc")["a"].sd() == np.inf


@pytest.mark.parametrize(
    "spec",
    [
        "x ~ Geometric(0.5); r = 1.99^x",  # the mean is 199
        "x ~ Pareto(2, 1); r = x^1.9999",  # 20,000
        "x ~ Pareto(0.01, 3); r = log(x)^3",  # 6,066,278
        "x ~ Pareto(1, 3); r = x / log(x)",  # infinite
        "r ~ Truncated(LogNormal(0, 20), lower=1)",  # the sd is 7e173
        "x ~ Pareto(2, 1); r = [x^1.9999, x]",
    ],
)
def test_a_moment_whose_sum_is_cut_short_is_a_problem(fitted, spec):
    assert any(
        "r has tails too heavy" in text for text in fitted(f"{HALF.replace('x', 'm')}; {spec}").to_dict()["problems"]
    )


@pytest.mark.parametrize(
    ("spec", "mean"),
    [
        ("x ~ Pareto(2, 1); r = x^1.5", 4),
        ("x ~ Geometric(0.5); r = 1.5^x", 3),
        ("x ~ Binomial(100, 0.5); r = 30^x", 15.5**100),
        ("r ~ Truncated(LogNormal(0, 10), lower=1)", 2 * np.exp(50)),
    ],
)
def test_a_heavy_tail_that_is_summed_to_its_end_is_no_problem(fitted, spec, mean):
    answer = fitted(f"{HALF.replace('x', 'm')}; {spec}").to_dict()
    assert answer["variables"]["r"]["mean"] == pytest.approx(mean, rel=1e-6)
    assert not answer["problems"]


def test_a_mean_that_is_only_just_finite_is_not_called_infinite(fitted):
    post = fitted(f"{HALF}; z ~ Pareto(2, 1); k ~ Geometric(0.5); a = E(z^1.9999); b = E(1.99^k); c = E(2^k / k)")
    a, b, c = post.to_dict()["queries"].values()
    assert a["value"] == pytest.approx(20_000, rel=1e-6)
    assert abs(b["value"] - 199) < b["error"] < 50
    assert c["value"] == "inf"


@pytest.mark.parametrize("method", ["exact", "grid"])
def test_a_mean_that_is_infinite_at_every_node_is_infinite(fitted, method):
    spec = "r ~ Gamma(1, 1); y ~ Exponential(r); observe y = [1, 2]; wait ~ Exponential(r); t ~ StudentT(1, r, 1)"
    post = fitted(spec, method=method)
    assert post.expect("1 / wait") == post.expect("abs(t)") == post.expect("1 / wait | r < 0.3") == np.inf
    assert post.expect("-r / wait") == -np.inf


HEAVY = "x ~ Pareto(1, 1); y ~ Uniform(0, x); observe y = 0.5"  # x is Pareto(2, 1)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("power", [1.99, 1.99999])
def test_a_barely_finite_mean_is_right_or_in_doubt(fitted, method, power):
    post = fitted(HEAVY, method=method)
    mean = post.expect(f"x^{power}")
    assert np.isfinite(mean)
    assert (mean == pytest.approx(2 / (2 - power))) == (method == "exact") == (not post.problems)
    assert post.expect("x^2") == np.inf


def test_a_tail_that_only_a_logarithm_makes_finite_is_summed(fitted):
    expected = integrate.quad(lambda u: 2 / np.logaddexp(u, 0) ** 3, 0, np.inf)[0]
    assert fitted(HEAVY).expect("x^2 / log1p(x)^3") == pytest.approx(expected, rel=3e-7)


COUNTED = "r ~ Gamma(2, 1); y ~ Exponential(r); observe y = [1, 1, 1, 1]; k ~ Poisson(r); b ~ Bernoulli(r / (1 + r))"


@pytest.mark.parametrize(("text", "method"), [("r / k", "exact"), ("r * log(k)", "exact"), ("r / b", "grid")])
def test_a_count_of_zero_leaves_its_probability_at_infinity(fitted, text, method):
    rng = np.random.default_rng(0)
    r = rng.gamma(6, 1 / 5, 200_000)
    with np.errstate(divide="ignore"):
        draws = eval(text, {"r": r, "k": rng.poisson(r), "b": rng.random(len(r)) < r / (1 + r), "log": np.log})
    marginal, levels = fitted(COUNTED, method=method)[text], [0.025, 0.3, 0.5, 0.975]
    assert marginal.quantile(levels) == pytest.approx(np.quantile(draws, levels, method="nearest"), rel=0.03, abs=0)
    assert marginal.mean() == draws.mean()


def test_a_function_of_a_count_may_have_one_value(fitted):
    assert fitted(COUNTED)["(b > 1) + 1"].mean() == 1


@pytest.mark.parametrize(
    ("asked", "chance"),
    [
        *((text, st.poisson(2).pmf(0)) for text in ("k / k", "k * (1 / k)", "0 / k", "k^2 / k", "1 / k - 1 / k")),
        *((text, st.poisson(2).pmf(0)) for text in ("k * log(k)", "0 * log(k)", "k / k + j - k / k")),
        *((text, st.poisson(5).pmf(0)) for text in ("log(k) - log(j)", "1 / k - 1 / j")),
        *((text, st.norm(1).cdf(0)) for text in ("exp(log(m))", "sqrt(m)^2", "log(m) - log(m)")),
    ],
)
def test_what_cancels_on_paper_is_still_undefined(fitted, asked, chance):
    post = fitted(f"k ~ Poisson(2); j ~ Poisson(3); m ~ Normal(1, 1); d = {asked}; e = E({asked})")
    answer = post.to_dict()
    assert answer["variables"]["d"]["median"] is answer["queries"]["e"]["value"] is None
    assert [f"undefined with a probability of about {chance:.2g}:" in text for text in answer["problems"]] == [True] * 2
    assert np.isnan(post.sample(4000, seed=1)["d"]).mean() == pytest.approx(chance, abs=0.02)


def test_what_cancels_keeps_its_closed_form_where_it_is_all_but_surely_defined(fitted):
    post = fitted("k ~ Poisson(30); j ~ Poisson(2); m ~ Normal(6, 1); a = k^2 / k; b = sqrt(m)^2; c = 1 / (1 / j)")
    assert [post[name].method for name in "abc"] == ["exact"] * 3
    assert [post[name].mean() for name in "abc"] == pytest.approx([30, 6, 2])
    assert post.expect("where(j > 0, j / j, 0)") == pytest.approx(st.poisson(2).sf(0))
    assert not post.problems


def test_a_likelihood_that_is_zero_over_zero_rules_the_count_out(fitted):
    post = fitted("k ~ Poisson(1); y ~ Poisson(3 * k / k); observe y = 2")
    assert post["k"].mean() == pytest.approx(1 / st.poisson(1).sf(0))


@pytest.mark.parametrize(
    ("asked", "in_logs"),
    [
        ("x^2 / log1p(x)^2", lambda u: np.logaddexp(0, u) ** -2),
        ("x^2 / log1p(x)^3", lambda u: np.logaddexp(0, u) ** -3),
        ("x^3 / (1 + x) / log1p(x)^2", lambda u: special.expit(u) * np.logaddexp(0, u) ** -2),
        ("x^2 / log1p(x)^4", lambda u: np.logaddexp(0, u) ** -4),
        ("x^1.97", lambda u: np.exp(-0.03 * u)),
        ("x^1.9", lambda u: np.exp(-0.1 * u)),
    ],
)
def test_a_grid_counts_what_lies_past_an_overflow_in_its_error(fitted, asked, in_logs):
    post = fitted(f"x ~ Pareto(1, 0.5); y ~ Uniform(0, x); observe y = 1; e = E({asked})", method="grid")
    answer, expected = post.to_dict(), 2 * integrate.quad(in_logs, 0, np.inf)[0]  # x is Pareto(2, 1), and u its log
    found = answer["queries"]["e"]
    assert found["value"] == pytest.approx(expected, abs=found["error"])
    assert bool(answer["problems"]) == (abs(found["value"] / expected - 1) > 1e-6)


@pytest.mark.parametrize("method", ["grid", "mcmc"])
@pytest.mark.parametrize("prior", ["Normal(0, 5)", "Logistic(0, 5)", "HalfCauchy(5)"])
def test_a_pole_at_a_bound_has_every_sign_that_its_numerator_can_take(method, prior):
    """The density of `r` is positive at 1. There `c` is some 20 sds above 0, but only one prior rules out its sign."""
    spec = f"c ~ {prior}; r ~ Uniform(-1, 1); y ~ Normal(c + r * x, 1); m = c / (1 - r); e = E(c / (1 - r))"
    x = np.linspace(-1, 1, 20)
    answer = bayesc.compile(spec).fit({"x": x, "y": 5 + 0.6 * x}, method=method, seed=1).to_dict()
    expected = "inf" if prior == "HalfCauchy(5)" else None
    assert (answer["variables"]["m"]["mean"], answer["queries"]["e"]["value"]) == (expected, expected)


@pytest.mark.parametrize("method", ["grid", "mcmc"])
@pytest.mark.parametrize(("least", "has_mean", "has_sd"), [(0, False, False), (1.5, True, False), (3, True, True)])
def test_a_prediction_lacks_a_moment_if_it_does_at_any_degrees_of_freedom(method, least, has_mean, has_sd):
    spec = f"m ~ Normal(0, 5); nu ~ Uniform({least}, 30); y ~ StudentT(nu, m, 1); new ~ StudentT(nu, m, 1); e = E(new)"
    y = st.t(5, 2).ppf((np.arange(80) + 0.5) / 80)
    answer = bayesc.compile(spec).fit({"y": y}, method=method, seed=1).to_dict()
    new, asked = answer["variables"]["new"], answer["queries"]["e"]
    assert [isinstance(x, float) for x in (new["mean"], asked["value"], new["sd"])] == [has_mean, has_mean, has_sd]


@pytest.mark.parametrize(
    "law",
    [
        "Weibull(2, exp(b))",
        "StudentT(5, exp(b), 1)",
        "StudentT(5, 0, exp(b))",
        "LogNormal(b, 0.5)",
        "InverseGamma(5, exp(b))",
        "Pareto(5, exp(b))",
    ],
)
def test_a_far_location_or_scale_makes_no_moment_infinite(law):
    spec = f"b ~ Normal(0, 0.3); y ~ Logistic(b, 1); observe y = 0.2; new ~ {law}; k ~ Poisson(exp(b)); d = new + k"
    post = bayesc.compile(spec).fit(method="mcmc", seed=1)
    assert np.isfinite([post["new"].sd(), post["d"].sd()]).all()


@pytest.mark.parametrize("method", ["grid", "mcmc"])
@pytest.mark.parametrize(("prior", "expected"), [("Normal(0, 5)", None), ("HalfNormal(5)", "inf")])
def test_a_pole_beyond_the_nodes_of_a_grid(method, prior, expected):
    x = np.linspace(0.2, 3, 30)
    spec = f"c ~ {prior}; k ~ HalfNormal(2); y ~ Normal(c * x / (k + x), 0.2); d = c / k"
    found = bayesc.compile(spec).fit({"x": x, "y": 3 * x / (1 + x)}, method=method, seed=1).to_dict()["variables"]["d"]
    c, k = np.linspace(1.5, 5.5, 400)[:, None, None], np.linspace(0.2, 3, 400)[:, None]
    logs = st.norm.logpdf(3 * x / (1 + x), c * x / (k + x), 0.2).sum(-1, keepdims=True) - c**2 / 50 - k**2 / 8
    assert found["mean"] == expected
    assert found["bulk_mean"] == pytest.approx(
        (special.softmax(logs) * c / k).sum(), rel=1e-4 if found["method"] == "grid" else 1e-2
    )
