"""Queries and predictions with a grid or a sampler behind them, against brute force on a dense lattice."""
# One case to a line.
# ruff: noqa: E501

from functools import cache

import numpy as np
import pytest
from scipy import special
from scipy import stats as st

import bayesc

Y, SE = np.array([28.0, 8, -3, 7]), np.array([15.0, 10, 16, 11])
SCHOOLS = "mu ~ Normal(0, 5); tau ~ HalfNormal(10); theta[g] ~ Normal(mu, tau); y ~ Normal(theta[g], se)"
SCHOOL_DATA = {"g": list("ABCD"), "y": Y, "se": SE}
N, K = np.array([20, 35, 50, 12]), np.array([2, 9, 11, 5])
RATES = "m ~ Beta(2, 2); size ~ Gamma(3, rate=0.2); p[g] ~ Beta(mean=m, kappa=size); k ~ Binomial(n, p[g])"
RATE_DATA = {"g": list("ABCD"), "n": N, "k": K}
X = np.linspace(-1, 1, 12)
LINE_DATA = {"x": X, "y": 0.6 * X + np.random.default_rng(3).normal(size=12)}


def midpoints(low, high, count):
    return low + (high - low) * (np.arange(count) + 0.5) / count


def normalised(log):
    return special.softmax(log.ravel())


@cache
def schools():
    """Weights over (mu, tau), those, and the groups' laws given them."""
    mu, tau = (x.reshape(-1, 1) for x in np.meshgrid(midpoints(-25, 30, 50), midpoints(0, 55, 220)))
    log = st.norm.logpdf(Y, mu, np.hypot(tau, SE)).sum(axis=1) - (mu[:, 0] / 5) ** 2 / 2 - (tau[:, 0] / 10) ** 2 / 2
    precision = SE**-2 + tau**-2
    return normalised(log), mu[:, 0], tau[:, 0], st.norm((Y / SE**2 + mu / tau**2) / precision, precision**-0.5)


@cache
def rates():
    m, size = (x.reshape(-1, 1) for x in np.meshgrid(midpoints(0, 1, 45), np.exp(midpoints(-2, 5, 30))))
    a, b = m * size, (1 - m) * size
    log = st.betabinom.logpmf(K, N, a, b).sum(axis=1) + (np.log(m * (1 - m) * size**3) - 0.2 * size)[:, 0]
    return normalised(log), a[:, 0], b[:, 0], st.beta(a + K, b + N - K)


@cache
def contest(model, greatest=True):
    """Each group's chance to be the extreme, and the extreme's mean, by the trapezoid rule over its normal score."""
    weights, *_, laws = model()
    z, chances, mean = np.linspace(-6, 6, 41)[:, None, None], [], 0
    for own, x in enumerate(np.moveaxis(laws.ppf(special.ndtr(z)), -1, 0)):
        beaten = np.delete((laws.cdf if greatest else laws.sf)(x[..., None]), own, axis=-1).prod(axis=-1)
        wins = beaten * st.norm.pdf(z[..., 0]) * 0.3
        chances, mean = [*chances, wins.sum(axis=0) @ weights], mean + (wins * x).sum(axis=0) @ weights
    return np.array(chances), mean


def of_schools(f):
    weights, mu, tau, laws = schools()
    return weights @ f(mu, tau, laws)


def of_rates(f):
    weights, a, b, laws = rates()
    return weights @ f(a, b, laws)


MODELS = {
    "schools": (f"{SCHOOLS}; new ~ Normal(mu, tau)", SCHOOL_DATA),
    "rates": (f"{RATES}; new ~ Beta(mean=m, kappa=size); next ~ Binomial(30, new)", RATE_DATA),
}
CASES = [
    ("schools", "P(theta == max(theta))", lambda: contest(schools)[0]),
    ("schools", "P(theta == min(theta))", lambda: contest(schools, False)[0]),
    ("schools", "E(max(theta) - theta)", lambda: contest(schools)[1] - of_schools(lambda mu, tau, laws: laws.mean())),
    ("schools", "P(theta > mu + 9)", lambda: of_schools(lambda mu, tau, laws: laws.sf(mu[:, None] + 9))),
    ("schools", "P(theta > mu)", lambda: of_schools(lambda mu, tau, laws: laws.sf(mu[:, None]))),
    ("schools", "E(new^2)", lambda: of_schools(lambda mu, tau, laws: mu**2 + tau**2)),
    ("schools", "E(mu | tau > 5)", lambda: of_schools(lambda mu, tau, _: mu * (tau > 5)) / of_schools(lambda mu, tau, _: tau > 5)),
    ("rates", "P(p == max(p))", lambda: contest(rates)[0]),
    ("rates", "E(p - min(p))", lambda: of_rates(lambda a, b, laws: laws.mean()) - contest(rates, False)[1]),
    ("rates", "P(new > 0.4)", lambda: of_rates(lambda a, b, _: st.beta.sf(0.4, a, b))),
    ("rates", "P(next >= 12)", lambda: of_rates(lambda a, b, _: st.betabinom.pmf(np.arange(12, 31)[:, None], 30, a, b).sum(0))),
    ("rates", "E(new | next == 9)", lambda: of_rates(lambda a, b, _: st.betabinom.pmf(9, 30, a, b) * (a + 9) / (a + b + 30)) / of_rates(lambda a, b, _: st.betabinom.pmf(9, 30, a, b))),
]  # fmt: skip


@pytest.mark.parametrize("method", ["grid", "mcmc"])
@pytest.mark.parametrize(("model", "query", "oracle"), CASES, ids=[query for _, query, _ in CASES])
def test_a_hierarchy_answers_queries(fitted, model, query, oracle, method):
    spec, data = MODELS[model]
    post = fitted(f"{spec}; asked = {query}", data, method=method)
    answer = post.fit.joint.answer(post.graph.quantities["asked"].node)
    assert answer.method == method
    allowed = 1e-4 * np.maximum(np.abs(answer.value), 1) + 4.5 * answer.error * (method == "mcmc")
    assert (np.abs(answer.value - oracle()) < allowed).all()


@pytest.mark.parametrize("method", ["grid", "mcmc"])
def test_new_rows_use_their_level_or_the_prior(fitted, method):
    post = fitted(RATES, RATE_DATA, method=method, predict={"g": ["B", "Z"], "n": [40, 40]})
    k, found = np.arange(41)[:, None], post["k"]
    masses = [
        of_rates(lambda a, b, _: st.betabinom.pmf(k, 40, a + seen, b + missed).T)  # noqa: B023
        for seen, missed in ((9, 26), (0, 0))
    ]
    assert found.method == method
    assert pytest.approx(np.cumsum(masses, axis=1), abs=1e-4 if method == "grid" else 0.04) == found.cdf(k).T
    assert [len(region) for region in found.hdi(0.9)] == [1, 1]


def test_groups_with_a_grid_each(fitted):
    life = np.random.default_rng(2).weibull(1.5, (3, 10))
    post = fitted(
        "r[g] ~ LogNormal(0, 1); life ~ Weibull(r[g], 1)", {"g": np.repeat([1, 2, 3], 10), "life": life.ravel()}
    )
    r = midpoints(0, 8, 8000)
    mass = special.softmax(st.weibull_min.logpdf(life[..., None], r).sum(axis=1) + st.lognorm(1).logpdf(r), axis=1)
    below = mass.cumsum(axis=1) - mass / 2
    assert post.prob("r > 1.5") == pytest.approx(mass @ (r > 1.5), abs=1e-5)
    assert post.prob("r[3] > r[1]") == pytest.approx(mass[2] @ below[0], abs=1e-5)
    assert post.prob("r == max(r)") == pytest.approx(
        (mass * below.prod(axis=0) / np.maximum(below, 1e-300)).sum(axis=1), abs=1e-5
    )
    assert post["mean(r)"].mean() == pytest.approx((mass @ r).mean(), abs=1e-5)


def test_a_spike_on_a_coefficient(fitted):
    post = fitted(
        "c ~ Mixture([0.5, 0.5], [Point(0), Normal(0, 1)]); a ~ Normal(0, 3); y ~ Normal(a + c * x, 1)", LINE_DATA
    )
    without, wide = (
        st.multivariate_normal(cov=9 + np.eye(12) + slab * np.outer(X, X)).pdf(LINE_DATA["y"]) for slab in (0, 1)
    )
    assert post.prob("c == 0") == pytest.approx(without / (without + wide), abs=1e-7)
    assert post.expect("c | c != 0") == pytest.approx(X @ LINE_DATA["y"] / (1 + X @ X), abs=1e-7)


def test_a_quantile_near_zero_on_a_wide_scale_is_no_problem(fitted):
    post = fitted(f"{SCHOOLS}; m = Q(mu, 0.5); middle = Q(1000 * (mu - m), 0.5); far = Q(mu, 0.9999)", SCHOOL_DATA)
    assert post.to_dict()["problems"] == []


def test_a_moment_that_overflows_is_infinite(fitted):
    spec = "a ~ Exponential(1); b ~ Gamma(1, 1); rate[g] ~ Gamma(a, b); k ~ Poisson(rate[g] * n); new ~ Gamma(a, b)"
    assert fitted(spec, RATE_DATA).expect("1 / new") == np.inf


LINE = "a ~ Normal(0, 3); b ~ Normal(0, 3); s ~ Uniform(0.5, 3); y ~ Normal(a + b * x, s); u ~ Normal(a, s)"
MOMENTS = [
    ("a / b", None, None),
    ("1 / b^2", "inf", None),
    ("t ~ Cauchy(a, s)", None, None),
    ("h ~ HalfCauchy(0.001); t ~ Normal(1000 * a, h)", None, None),
    ("t ~ StudentT(2, a, s)", float, "inf"),
    ("t ~ StudentT(5, a, s)", float, float),
    ("t ~ Pareto(0.9, s)", "inf", None),
    ("t ~ LogNormal(a / 9, s / 9)", float, float),
    ("logistic(a / b)", float, float),
    ("(exp(b) - 1) / b", float, float),
    ("u^2 * b", float, float),
]


@pytest.mark.parametrize(("text", "mean", "sd"), MOMENTS, ids=[row[0] for row in MOMENTS])
def test_draws_do_not_hide_an_infinite_moment(fitted, text, mean, sd):
    post = fitted(f"{LINE}; {text if '~' in text else f't = {text}'}; average = E(t)", LINE_DATA, method="mcmc")
    result = post.to_dict()
    found = result["variables"]["t"]["mean"], result["variables"]["t"]["sd"], result["queries"]["average"]["value"]
    assert [float if isinstance(one, float) else one for one in found] == [mean, sd, mean]
    assert not post.problems


def test_a_long_but_light_tail_raises_no_doubt(fitted):
    post = fitted(f"m ~ Uniform(-3, 3); s ~ LogNormal(m, 1); y ~ Normal(m + {list(range(400))}, s)")
    assert post["y"].method == "mcmc"
    assert not post.problems


def test_draws_of_many_counts_give_one_interval(fitted):
    found = fitted("r ~ Gamma(38, rate=13); k ~ Poisson(1e6 * r); j ~ Poisson(r)")["k - j"]
    (region,), law = found.hdi(0.95), st.nbinom(38, 13 / (13 + 1e6))
    assert np.diff(law.cdf(region))[0] == pytest.approx(0.95, abs=0.003)
    assert found.mode() == pytest.approx(37e6 / 13, rel=0.02)


def test_a_nested_query_beside_a_sampler(fitted):
    spec = f"{LINE}; asked = P(P(a > 0 | u) > 0.5)"
    by_grid, by_draws = (
        fitted(spec, LINE_DATA, method=method).to_dict()["queries"]["asked"] for method in ("grid", "mcmc")
    )
    assert abs(by_draws["value"] - by_grid["value"]) < 4 * by_draws["error"] < 0.3


def test_an_event_of_many_groups(fitted):
    y = np.random.default_rng(4).normal(0, 1.5, 150)
    post = fitted("tau ~ HalfNormal(2); a[g] ~ Normal(0, tau); y ~ Normal(a[g], 1)", {"g": np.arange(150), "y": y})
    tau = midpoints(0.2, 3, 400)[:, None]
    weights = normalised(st.norm.logpdf(y, 0, np.hypot(tau, 1)).sum(axis=1) - tau[:, 0] ** 2 / 8)
    share = tau**2 / (1 + tau**2)
    assert post.prob("a > 1") == pytest.approx(weights @ st.norm.sf(1, share * y, share**0.5), abs=2e-5)


@pytest.mark.parametrize(("prior", "mean"), [("HalfCauchy(2)", "inf"), ("HalfNormal(0.3)", float)])
def test_a_log_normal_prediction_needs_a_light_tailed_scale(fitted, prior, mean):
    y = np.random.default_rng(5).normal(size=60)
    post = fitted(f"a ~ Normal(0, 3); s ~ {prior}; y ~ Normal(a, s); new ~ LogNormal(a, s); q = E(new)", {"y": y})
    found = post.to_dict()["variables"]["new"]["mean"], post.to_dict()["queries"]["q"]["value"]
    assert [float if isinstance(one, float) else one for one in found] == [mean, mean]


def test_new_rows_of_a_conjugate_regression_are_exact(fitted):
    spec = "v ~ InverseGamma(2, 3); b ~ Normal(0, var=4 * v); y ~ Normal(b * x, var=v)"
    new, y, precision = np.array([-2.0, 0, 5]), LINE_DATA["y"], X @ X + 1 / 4
    found, slope = fitted(spec, LINE_DATA, predict={"x": new})["y"], X @ y / precision
    law = st.t(16, slope * new, np.sqrt((3 + (y @ y - slope**2 * precision) / 2) / 8 * (1 + new**2 / precision)))
    assert found.method == "exact"
    assert found.quantile(0.9) == pytest.approx(law.ppf(0.9), rel=1e-9)


@pytest.mark.parametrize(("prior", "finite"), [("Gamma(2, 1)", False), ("Uniform(0.5, 5)", True)])
def test_many_new_rows_have_the_moments_of_a_few(fitted, prior, finite):
    """The mean of a Weibull grows faster, as its shape falls to 0, than any power of the shape."""
    spec, x = f"k ~ {prior}; b ~ Normal(0, 1); life ~ Weibull(k, exp(b * x))", np.linspace(-1, 1, 41)
    data = {"x": X, "life": np.random.default_rng(6).weibull(1.5, 12)}
    many, few = (fitted(spec, data, predict={"x": new})["life"].mean() for new in (x, x[::20]))
    assert many[::20] == pytest.approx(few, rel=1e-4)
    assert np.isfinite(many).tolist() == [finite] * 41


def test_long_predictions_are_drawn_in_blocks():
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(60, 4)), rng.normal(size=(2100, 4))
    model = bayesc.compile("b ~ Normal(0, 2, size=4); y ~ Logistic(X @ b, 0.1)")
    post = model.fit({"X": X, "y": X[:, 0] + 0.1 * rng.logistic(size=60)}, predict={"X": new}, seed=1)
    means = [entry["mean"] for entry in post.to_dict()["variables"].values() if entry["role"] == "prediction"]
    np.testing.assert_allclose(means, new @ post["b"].mean(), atol=0.02)


def test_spikes_mixed_over_a_grid_keep_each_group_its_own_weights():
    data = {"g": [0, 0, 1, 1], "y": [0.1, -0.3, 2.5, 1.9]}
    spec = "m[g] ~ Mixture([0.5, 0.5], [Point(0), Normal(0, 2)]); s ~ Gamma(4, 4); y ~ Normal(m[g], s)"
    post, s = bayesc.compile(spec).fit(data), np.linspace(0.01, 8, 800)
    spike, slab = (
        np.array(
            [
                [st.multivariate_normal.pdf(y, cov=x**2 * np.eye(2) + v) for x in s]
                for y in np.reshape(data["y"], (2, 2))
            ]
        )
        for v in (0, 4)
    )
    weights = st.gamma.pdf(s, 4, scale=0.25) * (spike + slab).prod(0)
    assert post["m"].atom(0) == pytest.approx(spike / (spike + slab + 1e-300) @ weights / weights.sum(), abs=1e-5)


@pytest.mark.parametrize(
    ("arms", "finite"), [("Cauchy([0, 1], 1)", [False, False]), ("Pareto([0.8, 4], 1)", [True, False])]
)
def test_expected_loss_among_arms_with_no_mean(arms, finite):
    loss = bayesc.compile(f"x ~ {arms}; m ~ Normal(0, 1); y ~ Normal(m, 1)").fit({"y": 1}, seed=1).expect("max(x) - x")
    assert (loss > 0).all() and np.isfinite(loss).tolist() == finite
