"""Derived quantities and predictions of exact variables: their whole summaries, against laws known by other means."""
# One case to a line.
# ruff: noqa: E501

import numpy as np
import pytest
from scipy import integrate, optimize, special
from scipy import stats as st

inf, nan = np.inf, np.nan
Z = "z ~ Normal(0, 1); w ~ Normal(0, 1)"
U = "u ~ Beta(1, 1); v ~ Beta(1, 1)"
SHAPES = "r ~ Gamma(3, rate=2); s2 ~ InverseGamma(3, 2)"


def mixed(cdf, prior):
    """The CDF of a law whose argument has this prior."""
    return lambda x: integrate.quad(lambda p: cdf(x, prior.ppf(p)), 0, 1, epsabs=1e-11)[0]


# A spec, an expression, its method, and a SciPy law or (cdf, mean, sd).
LAWS = [
    (Z, "sqrt(z^2 + w^2)", "grid", st.rayleigh()),
    (Z, "z / w", "grid", st.cauchy()),
    (Z, "abs(z + 1)", "grid", st.foldnorm(1)),
    (Z, "(z + 2)^2 + w^2", "grid", st.ncx2(2, 4)),
    (Z, "max(z, w)", "grid", st.skewnorm(1)),
    (Z, "abs(z) + w", "grid", st.skewnorm(1, 0, 2**0.5)),
    (Z, "exp(z - w)", "exact", st.lognorm(2**0.5)),
    (U, "u - v", "grid", st.triang(0.5, -1, 2)),
    (U, "-log(u * v)", "grid", st.gamma(2)),
    (U, "u / v", "grid", (lambda x: x / 2 if x < 1 else 1 - 0.5 / x, inf, nan)),
    ("x ~ Beta(1, 1, size=9)", "max(x)", "grid", st.beta(9, 1)),
    ("x ~ Exponential([1, 2, 4])", "min(x)", "grid", st.expon(0, 1 / 7)),
    ("a ~ Beta(2, 3); b ~ Beta(5, 4); c ~ Beta(9, 2)", "a * b * c", "grid", st.beta(2, 9)),
    ("x ~ Gamma([20, 30, 40], rate=1)", "x[0] / (x[0] + x[1] + x[2])", None, st.beta(20, 70)),
    ("p ~ Beta(7, 9)", "p / (1 - p)", "exact", st.betaprime(7, 9)),
    ("m ~ Normal(1, 2); e ~ Exponential(0.5)", "m + e", "grid", st.exponnorm(1, 1, 2)),
    ("a ~ Exponential(1); b ~ Exponential(1)", "a - b", "grid", st.laplace()),
    ("k ~ Poisson(7); j ~ Poisson(4)", "k - j", "grid", st.skellam(7, 4)),
    ("p ~ Beta(3, 1e3); k ~ Binomial(1e5, p)", "k", "exact", st.betabinom(10**5, 3, 1e3)),
    (f"{SHAPES}; y ~ LogNormal(1, var=s2)", "y", "exact", (lambda x: st.t(6, 1, (2 / 3) ** 0.5).cdf(np.log(x)), inf, nan)),
    (f"{SHAPES}; y ~ Weibull(1.5, rate=r)", "y", "exact", st.burr12(1.5, 3, 0, 2 ** (2 / 3))),
    (f"{SHAPES}; y ~ Pareto(r, 2)", "y", "exact", (lambda x: st.lomax(3, 0, 2).cdf(np.log(x / 2)), inf, nan)),
    (f"{SHAPES}; y ~ Laplace(1, s2)", "y", "exact", (mixed(lambda x, b: st.laplace.cdf(x, 1, b), st.invgamma(3, 0, 2)), 1, 2)),
    ("p ~ Beta(4, 3); y ~ Geometric(p)", "y", "exact", st.betanbinom(1, 4, 3, loc=1)),
    ("s ~ HalfCauchy(2); y ~ Normal(1, s)", "y", "grid", (mixed(lambda x, s: special.ndtr((x - 1) / s), st.halfcauchy(0, 2)), nan, nan)),
    ("m ~ Normal(0, 3); y ~ Laplace(m, 1, size=400)", "y", "grid", (mixed(st.laplace.cdf, st.norm(0, 3)), 0, 11**0.5)),
]  # fmt: skip


@pytest.mark.parametrize(("spec", "expression", "method", "law"), LAWS, ids=[f"{row[0]}: {row[1]}" for row in LAWS])
def test_a_summary_is_that_of_the_known_law(fitted, spec, expression, method, law):
    post = fitted(spec)
    found = post[expression].reshape((-1,))[0]
    cdf, mean, sd = law if isinstance(law, tuple) else (law.cdf, law.mean(), law.std())
    assert found.method == (method or found.method) != "mcmc"
    assert [found.mean(), found.sd()] == pytest.approx([mean, sd], rel=1e-6, abs=1e-9, nan_ok=True)
    for p in (0.025, 0.5, 0.975):
        x = found.quantile(p)
        assert cdf(x - 1) < p <= cdf(x) + 1e-12 if found.discrete else cdf(x) == pytest.approx(p, abs=1e-7)
    if not found.discrete:
        assert sum(cdf(high) - (cdf(low) if low else cdf(1e-300)) for low, high in found.hdi(0.9)) == pytest.approx(
            0.9, abs=1e-6
        )
    assert not post.problems


def test_a_region_is_not_cut_at_the_poles_of_a_density(fitted):
    (region,) = fitted("x ~ Normal(1, 2)")["x^3 - 3 * x"].hdi(0.95)
    low, high = (
        np.roots([1, 0, -3, -end]).real.max() if end > 0 else np.roots([1, 0, -3, -end]).real.min() for end in region
    )
    assert np.diff(st.norm(1, 2).cdf([low, high]))[0] == pytest.approx(0.95, abs=1e-6)


def test_a_reciprocal_has_two_intervals(fitted):
    (first, second), law = fitted("x ~ Normal(1, 2)")["1 / x"].hdi(0.8), st.norm(1, 2)
    ends = np.array([*first, *second])
    assert law.pdf(1 / ends) / ends**2 == pytest.approx(law.pdf(1 / ends[0]) / ends[0] ** 2, rel=1e-5)
    assert law.cdf(1 / ends) @ [1, -1, 1, -1] == pytest.approx(0.8, abs=1e-6)


def test_a_ratio_of_counts_is_summed(fitted):
    found = fitted("k ~ Poisson(6); j ~ Poisson(5)")["k / (k + j + 1)"]
    k, j = np.ogrid[:70, :70]
    assert found.method == "grid"
    assert found.mean() == pytest.approx(
        (k / (k + j + 1) * st.poisson(6).pmf(k) * st.poisson(5).pmf(j)).sum(), rel=1e-8
    )


def test_an_angle_has_the_quantiles_of_its_density(fitted):
    for kappa in (1e-3, 0.5, 4, 300):
        found, law = fitted(f"h ~ VonMises(1, {kappa})")["h"], st.vonmises(kappa, 1)
        for p in (1e-6, 0.1, 0.5, 0.8):
            excess = lambda x: integrate.quad(law.pdf, 1 - np.pi, x, epsabs=0)[0] - p  # noqa: B023, E731
            assert found.quantile(p) == pytest.approx(optimize.brentq(excess, 1 - np.pi, 2 + (kappa < 5) * 2), abs=1e-8)


def test_the_greatest_of_many(fitted):
    shapes = np.linspace(1, 4, 80)
    post, law = fitted(f"x ~ Beta({shapes.tolist()}, 1)"), st.beta(shapes.sum(), 1)
    assert post.prob("x == max(x)") == pytest.approx(shapes / shapes.sum(), abs=1e-9)
    assert post.expect("max(x) - x") == pytest.approx(law.mean() - shapes / (shapes + 1), abs=1e-8)
    assert [post["max(x)"].sd(), post["max(x)"].median()] == pytest.approx([law.std(), law.median()], rel=1e-6)
    assert fitted("x ~ Pareto(1.5, 1, size=80)")["max(x)"].sd() == inf


def test_many_counts_are_each_summarised_as_if_alone(fitted):
    alpha = np.random.default_rng(0).permutation(np.geomspace(0.3, 300, 30))
    found = fitted(f"p ~ Beta({alpha.tolist()}, 40); k ~ Binomial(3000, p)")["k"]
    assert found.summaries() == [found[i].summaries()[0] for i in range(30)]
    below = st.betabinom(3000, alpha, 40).pmf(np.arange(3001)[:, None]).cumsum(axis=0)
    assert [one["median"] for one in found.summaries()] == (below >= 0.5).argmax(axis=0).tolist()


def test_a_flat_count_has_one_run(fitted):
    ((low, high),) = fitted("k ~ BetaBinomial(1000, 1, 1)")["k"].hdi(0.95)
    assert high - low + 1 == np.ceil(0.95 * 1001)


def test_more_trials_than_an_integer_holds(fitted):
    draws = fitted("n ~ Poisson(1e20); k ~ Binomial(n, 3e-20); m ~ Multinomial(n, [0.25, 0.75])").sample(4000, seed=0)
    assert draws["k"].mean() == pytest.approx(3, abs=0.15)
    assert draws["m"][0] == pytest.approx([0.25e20, 0.75e20], rel=1e-8)


def test_an_argument_that_underflows_can_be_drawn_from(fitted):
    assert (fitted("x ~ Normal(-60, 1); p ~ Beta(mean=Phi(x), kappa=4)").sample(50, seed=0)["p"] < 1e-9).all()
