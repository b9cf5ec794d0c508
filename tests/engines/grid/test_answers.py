"""Derived quantities, queries, mixtures and draws, on posteriors that no rule finds but that have closed forms."""

import numpy as np
import pytest
from scipy import integrate, special
from scipy import stats as st

import bayesc
from bayesc.errors import ImproperError, MethodError

# A likelihood that no rule takes, and that is too vague to move a prior.
VAGUE = "y ~ Logistic(logistic({}), 1e5); observe y = 0"


def under_prior(priors, linked):
    return bayesc.compile(f"{priors}; {VAGUE.format(linked)}").fit(method="grid")


NORMALS = ("a ~ Normal(0, 1); b ~ Normal(0, 1)", "a * b")
GAMMAS = ("a ~ Gamma(3, 1); b ~ Gamma(4.5, 1)", "a * b")
RIDGE = ("a ~ Normal(1, 2); b ~ Normal(-a, 0.001)", "a * b")
THREE = ("x ~ Normal(0, 1, size=3)", "prod(x)")
SIMPLEX = ("w ~ Dirichlet([2, 3, 4])", "prod(w)")
DERIVED = [
    (NORMALS, "2 * a - b", st.norm(0, np.sqrt(5))),
    (NORMALS, "a^2 + b^2", st.chi2(2)),
    (NORMALS, "a / b", st.cauchy()),
    (NORMALS, "exp(a + b)", st.lognorm(np.sqrt(2))),
    (NORMALS, "abs(a)", st.halfnorm()),
    (NORMALS, "max(a, b)", st.skewnorm(1)),
    (GAMMAS, "a / (a + b)", st.beta(3, 4.5)),
    (GAMMAS, "a / b", st.betaprime(3, 4.5)),
    (GAMMAS, "1 / a", st.invgamma(3)),
    (RIDGE, "a + b", st.norm(0, 0.001)),
    (RIDGE, "a - b", st.norm(2, 4)),
    (THREE, "sum(x)", st.norm(0, np.sqrt(3))),
    (SIMPLEX, "w[1]", st.beta(3, 6)),
    (("S ~ Wishart(9, [[2, 0.5], [0.5, 1]])", "S[0, 1]"), "S[0, 0]", st.chi2(9, scale=2)),
    (("x ~ Beta(0.1, 0.2)", "x"), "x / (1 - x)", st.betaprime(0.1, 0.2)),
]


@pytest.mark.parametrize(("model", "expression", "expected"), DERIVED, ids=[row[1] for row in DERIVED])
def test_a_derived_quantity_has_its_own_distribution(model, expression, expected):
    posterior = under_prior(*model)
    found = posterior[expression]
    spread = expected.std() if np.isfinite(expected.std()) else np.inf
    p = np.array([0.01, 0.25, 0.5, 0.9, 0.99])
    assert found.method == "grid"
    assert expected.cdf(found.quantile(p)) == pytest.approx(p, abs=5e-5)
    assert found.mean() == pytest.approx(expected.mean(), abs=1e-4 * min(spread, 1e9), nan_ok=True)
    if np.isfinite(spread):
        assert found.sd() == pytest.approx(spread, rel=1e-4)
    assert not posterior.problems


def test_mode_and_hdi_are_on_the_scale_of_the_quantity():
    found, expected = under_prior(*GAMMAS)["a + b"], st.gamma(7.5)
    ((lower, upper),) = found.hdi(0.9)
    assert found.mode() == pytest.approx(6.5, abs=3e-3)
    assert expected.cdf(upper) - expected.cdf(lower) == pytest.approx(0.9, abs=1e-4)
    assert expected.pdf(upper) == pytest.approx(expected.pdf(lower), rel=2e-3)


def test_a_flat_stretch_is_an_atom():
    found = under_prior(*NORMALS)["max(a + b, 1)"]
    assert found.cdf([0.999, 1, 2]) == pytest.approx([0, *st.norm.cdf([1, 2], 0, np.sqrt(2))], abs=2e-5)


@pytest.mark.parametrize(
    ("model", "query", "expected"),
    [
        (NORMALS, "P(a > 1)", st.norm.sf(1)),
        (NORMALS, "P(b > 1)", st.norm.sf(1)),
        (NORMALS, "P(a > 0 and b > a)", 1 / 8),
        (NORMALS, "P(a^2 + b^2 < 1)", st.chi2.cdf(1, 2)),
        (NORMALS, "P(abs(a - 1) < 0.001)", st.norm.cdf(1.001) - st.norm.cdf(0.999)),
        (NORMALS, "P(a + b > [0, 1, 5])", st.norm.sf([0, 1, 5], 0, np.sqrt(2))),
        (NORMALS, "E(max(a - b, 0))", 1 / np.sqrt(np.pi)),
        (NORMALS, "E(Phi(1000 * (a - 1)))", st.norm.sf(1)),
        (NORMALS, "E(exp(4 * a))", np.exp(8)),
        (NORMALS, "E(abs(a)^-0.5)", 2**-0.25 * special.gamma(0.25) / np.sqrt(np.pi)),
        (RIDGE, "P(b > 0)", st.norm.cdf(-0.5)),
        (THREE, "P(x == max(x))", [1 / 3] * 3),
    ],
)
def test_queries(model, query, expected):
    posterior = under_prior(*model)
    assert posterior.query(query) == pytest.approx(expected, rel=2e-5, abs=1e-6)
    assert not posterior.problems


@pytest.mark.parametrize(
    ("priors", "expression", "mean", "sd"),
    [
        ("a ~ StudentT(2, 1, 1); b ~ Normal(0, 1)", "a", 1, np.inf),
        ("a ~ StudentT(2.2, 1, 1); b ~ Normal(0, 1)", "a", 1, np.sqrt(11)),
        ("a ~ Cauchy(0, 1); b ~ Normal(0, 1)", "a + b", np.nan, np.nan),
        ("a ~ HalfCauchy(1); b ~ Normal(0, 1)", "b - a", -np.inf, np.nan),
        ("a ~ StudentT(40, 0, 1); b ~ Normal(0, 1)", "exp(a)", np.inf, np.nan),
        ("a ~ Gamma(2, 1); b ~ Normal(0, 1)", "1 / a", 1, np.inf),
        ("a ~ Normal(0, 1); b ~ Normal(12, 1)", "a / b", np.nan, np.nan),
        ("a ~ Normal(0, 1); b ~ Normal(3, 1)", "1 / b^2", np.inf, np.nan),
        ("a ~ InverseGamma(1, 1); b ~ Normal(0, var=a)", "b", 0, np.inf),
        ("a ~ BetaNegativeBinomial(1, 1.5, 1); b ~ Normal(0, 1)", "a", 2, np.inf),
        ("a ~ Uniform(0, 1e6); b ~ Normal(0, 1)", "a", 5e5, 1e6 / np.sqrt(12)),
    ],
)
def test_tails_decide_which_moments_exist(priors, expression, mean, sd):
    found = under_prior(priors, "a * b")[expression]
    assert [found.mean(), found.sd()] == pytest.approx([mean, sd], rel=1e-4, abs=1e-5, nan_ok=True)


GROUPS = "p ~ Beta(mean=m, kappa=k, size=5); y ~ Binomial(100, p); observe y = [5, 20, 35, 60, 12]"


def test_a_plateau_far_below_the_mode_makes_a_mean_infinite():
    assert bayesc.compile(f"m ~ Beta(1, 1); k ~ HalfCauchy(10); {GROUPS}").fit()["k"].mean() == np.inf


@pytest.mark.parametrize(
    "spec",
    [
        "x ~ Flat(); k ~ Binomial(10, logit=x); observe k = 0",
        "s ~ Flat(lower=0); y ~ Cauchy(0, s); observe y = 1.5",
        "a ~ Flat(); b ~ Flat(); y ~ StudentT(4, a + b, 1); observe y = [1.5, 2, 3]",
        "a ~ Flat(); b ~ Flat(); k ~ Binomial(5, logit=a + b * [1, 2, 3, 4]); observe k = [0, 0, 5, 5]",
        "m ~ Flat(); s ~ Flat(lower=0); y ~ StudentT(4, m, s); observe y = [0.5, 2]",
        "s ~ HalfNormal(1); y ~ Logistic(1, s); observe y = [1, 1, 1]",
        "x ~ Normal(0.5, 1); y ~ Normal(0, abs(x)); observe y = 0",
        f"m ~ Beta(1, 1); k ~ Flat(lower=0); {GROUPS}",
    ],
)
def test_infinite_mass_is_refused(spec):
    with pytest.raises(ImproperError, match="improper"):
        bayesc.compile(spec).fit()


def test_impossible_data_are_refused():
    with pytest.raises(ImproperError, match="impossible"):
        bayesc.compile("x ~ Normal(0, 1); y ~ Uniform(x^3, x^3 + 1); observe y = [0, 2]").fit()


def test_what_the_grid_cannot_follow_goes_to_the_sampler():
    model = bayesc.compile("nu ~ InverseGamma(0.001, 0.001); y ~ StudentT(nu, 0, 1); observe y = [0.1, -0.5, 1]")
    assert model.fit(seed=1).method == "mcmc"
    with pytest.raises(MethodError, match="double precision"):
        model.fit(method="grid")


@pytest.mark.parametrize("noise", [3, 0.3, 0.02])
def test_a_prediction_is_no_comb_however_narrow_its_law(noise):
    found = under_prior(f"a ~ Logistic(0, 1); b ~ Gamma(9, 9); fresh ~ Normal(a, {noise} * b)", "a * b")["fresh"]
    b, weights = np.linspace(0, 4, 201)[1:], st.gamma.pdf(np.linspace(0, 4, 201)[1:], 9, scale=1 / 9) * 0.02
    for x in (-4.1, 0.37, 1.9):
        expected = integrate.quad(lambda z, x=x: st.norm.pdf(z) * st.logistic.cdf(x - noise * b * z) @ weights, -8, 8)
        assert found.cdf(x) == pytest.approx(expected[0], abs=2e-5)


@pytest.mark.parametrize("model", [GAMMAS, RIDGE])
def test_draws_follow_the_posterior(model):
    posterior = under_prior(*model)
    draws = posterior.sample(20_000, seed=1)
    assert len(np.unique(draws["a"])) > 19_500
    for expression, values in (("a", draws["a"]), ("a + b", draws["a"] + draws["b"])):
        assert st.kstest(values, posterior[expression].cdf).pvalue > 1e-3


def test_draws_of_a_dear_density_follow_it_too():
    x = np.random.default_rng(0).logistic(1, 2, 3000)
    posterior = bayesc.compile("a ~ Normal(0, 9); b ~ HalfNormal(9); x ~ Logistic(a, b)").fit({"x": x})
    assert st.kstest(posterior.sample(20_000, seed=1)["b"], posterior["b"].cdf).pvalue > 1e-3


def test_an_expression_that_is_constant_is_a_point():
    assert under_prior(*SIMPLEX)["sum(w)"].quantile([0.01, 0.99]) == pytest.approx([1, 1])


def test_a_function_of_two_counts_is_summed_exactly():
    posterior = under_prior("a ~ Poisson(300); b ~ Poisson(40)", "a * b")
    assert posterior["a + b"].cdf([320, 350]) == pytest.approx(st.poisson.cdf([320, 350], 340), abs=1e-5)
    assert not posterior.problems


@pytest.mark.parametrize(
    ("prior", "finite"), [("HalfCauchy(2)", False), ("Exponential(1)", False), ("HalfNormal(0.5)", True)]
)
def test_a_mean_that_overflows_before_it_outgrows_the_density(prior, finite):
    y = np.random.default_rng(0).normal(size=40)
    posterior = bayesc.compile(f"a ~ Normal(0, 10); s ~ {prior}; y ~ Normal(a, s)").fit({"y": y})
    assert np.isfinite(posterior.expect("exp(s^2 / 2)")) == finite


def test_the_spread_of_a_skewed_scale_comes_from_a_wider_lattice():
    posterior = under_prior("a ~ LogNormal(0, 1.5); b ~ LogNormal(1, 0.3)", "a * b")
    exact = st.lognorm(1.5)
    assert posterior["a"].sd() == pytest.approx(exact.std(), rel=1e-5)
    assert posterior["a"].mean() == pytest.approx(exact.mean(), rel=1e-5)
    assert posterior.results[0]._posterior.lattice.wider


def test_the_variables_of_a_block_are_mixed_together():
    rng = np.random.default_rng(0)
    y, se = rng.normal(3, 2, 25), rng.uniform(1, 2, 25)
    spec = "mu ~ Normal(0, 5); tau ~ HalfNormal(3); a[g] ~ Normal(mu, tau); y ~ Normal(a[g], se)"
    for count in (6, 25):  # the table shows all of the first, and some of the second
        data = {"g": np.arange(count), "y": y[:count], "se": se[:count]}
        mu, tau = np.meshgrid(np.linspace(-12, 16, 150), np.linspace(0.05, 19.95, 200))
        spread = np.hypot(tau[..., None], data["se"])
        weights = (
            st.norm.pdf(data["y"], mu[..., None], spread).prod(-1) * st.norm.pdf(mu, 0, 5) * st.norm.pdf(tau, 0, 3)
        )
        last = mu + (tau / spread[..., -1]) ** 2 * (data["y"][-1] - mu)
        posterior = bayesc.compile(spec).fit(data)
        found = posterior.to_dict()["variables"]
        assert found["mu"]["mean"] == pytest.approx(np.average(mu, weights=weights), abs=1e-4)
        assert found[f"a[{count - 1}]"]["mean"] == pytest.approx(np.average(last, weights=weights), abs=1e-4)
        assert posterior["a"].median()[-1] == pytest.approx(found[f"a[{count - 1}]"]["median"], abs=1e-3)


def test_a_line_that_a_wall_leaves_no_mass_has_no_say_in_a_mean():
    peaks = st.genextreme(-0.3, 300, 75).rvs(50, random_state=24)
    spec = "mu ~ Normal(300, 100); s ~ LogNormal(4.5, 1); xi ~ Normal(0, 0.25); peak ~ GEV(mu, s, xi)"
    post = bayesc.compile(f"{spec}; level = quantile(GEV(mu, s, xi), 0.98)").fit({"peak": peaks})
    mu, s, xi = np.meshgrid(np.linspace(230, 390, 36), np.geomspace(30, 200, 36), np.linspace(-0.4, 1.1, 36))
    logs = st.genextreme.logpdf(peaks, -xi[..., None], mu[..., None], s[..., None]).sum(-1)
    logs += st.norm.logpdf(mu, 300, 100) + st.norm.logpdf(np.log(s), 4.5, 1) + st.norm.logpdf(xi, 0, 0.25)
    expected = np.average(st.genextreme.ppf(0.98, -xi, mu, s), weights=np.exp(logs - logs.max()))
    assert post["level"].mean() == pytest.approx(expected, rel=1e-4)
