"""One unknown, integrated out or not, against quadrature of SciPy's densities."""

import numpy as np
import pytest
from scipy import integrate, stats

import bayesc
from bayesc.expr import evaluate
from bayesc.model import elaborate
from bayesc.plan import plan

T = np.array([0.5, 2.0, 1.25])

# The spec, the data, the joint density of x, its range, and whether there is a closed form.
CASES = [
    ("x ~ Gamma(2, 3); y ~ Poisson(x * t + 2 * x)", [1, 0, 4], lambda x, y: stats.gamma.pdf(x, 2, scale=1 / 3) * stats.poisson.pmf(y, x * (T + 2)).prod(), (0, 30), True),
    ("x ~ Beta(2, 3); y ~ Categorical([x, (1 - x) * 0.3, 0.7 - 0.7 * x])", [0, 2, 1, 0], lambda x, y: stats.beta.pdf(x, 2, 3) * x**2 * 0.21 * (1 - x) ** 2, (0, 1), True),
    ("x ~ BetaPrime(2, 6, 1); y ~ Bernoulli(x / (1 + x))", [1, 0, 0], lambda x, y: stats.betaprime.pdf(x, 2, 6) * x / (1 + x) ** 3, (0, np.inf), True),
    ("x ~ LogNormal(0, 1); y ~ LogNormal(log(2 * x), 0.5)", [1.5, 3], lambda x, y: stats.lognorm.pdf(x, 1) * stats.lognorm.pdf(y, 0.5, scale=2 * x).prod(), (0, 40), True),
    ("x ~ Exponential(2); y ~ Normal(3 * x - 1, t)", [0.3, -2, 1], lambda x, y: stats.expon.pdf(x, scale=0.5) * stats.norm.pdf(y, 3 * x - 1, T).prod(), (0, 10), True),
    ("x ~ Uniform(0, 5); y ~ Normal(1, x)", [0.3, -2, 1.2, 4], lambda x, y: stats.norm.pdf(y, 1, x).prod() / 5, (0, 5), True),
    ("x ~ Uniform(0, 20); y ~ Uniform(0, 2 * x)", [3, 8, 5], lambda x, y: (2 * x) ** -3 / 20, (4, 20), True),
    ("x ~ Gamma(2, 1); y ~ Weibull(1.3, rate=x * t)", [0.4, 1, 2], lambda x, y: stats.gamma.pdf(x, 2) * stats.weibull_min.pdf(y, 1.3, scale=(x * T) ** (-1 / 1.3)).prod(), (0, 30), True),
    ("x ~ Gamma(2, 1); y ~ Poisson(where(t > 1, x, 3))", [1, 0, 4], lambda x, y: stats.gamma.pdf(x, 2) * stats.poisson.pmf(y, np.where(T > 1, x, 3)).prod(), (0, 40), True),
    ("x ~ Mixture([0.3, 0.7], [Gamma(2, 1), Uniform(0, 3)]); y ~ Poisson(x * t)", [1, 0, 4], lambda x, y: (0.3 * stats.gamma.pdf(x, 2) + 0.7 * (x < 3) / 3) * stats.poisson.pmf(y, x * T).prod(), (0, 24), True),
    ("x ~ Truncated(Mixture([0.3, 0.7], [Normal(0, 1), Normal(2, 3)]), lower=0); y ~ Normal(x, t)", [1, 0, 4], lambda x, y: (0.3 * stats.norm.pdf(x) + 0.7 * stats.norm.pdf(x, 2, 3)) / (0.15 + 0.7 * stats.norm.sf(0, 2, 3)) * stats.norm.pdf(y, x, T).prod(), (0, 12), True),
    ("x ~ Beta(2, 3); y ~ Binomial(5, x / 2)", [1, 3], lambda x, y: stats.beta.pdf(x, 2, 3) * stats.binom.pmf(y, 5, x / 2).prod(), (0, 1), False),
    ("x ~ Gamma(2, 1); y ~ Poisson(x + t)", [1, 0, 4], lambda x, y: stats.gamma.pdf(x, 2) * stats.poisson.pmf(y, x + T).prod(), (0, 40), False),
    ("x ~ Normal(1, 1); y ~ Normal(log(x), t)", [1, 0, 4], lambda x, y: stats.norm.pdf(x, 1) * stats.norm.pdf(y, np.log(x), T).prod(), (0, 12), False),
]  # fmt: skip


@pytest.mark.parametrize(("spec", "y", "joint", "limits", "closed"), CASES, ids=[case[0] for case in CASES])
def test_evidence_and_mean_agree_with_quadrature(spec, y, joint, limits, closed):
    model = bayesc.compile(spec)
    post = model.fit({"y": y} | {want.name: T for want in model.program.wants if want.name == "t"})
    mass, first = (integrate.quad(lambda x, k=k: x**k * joint(x, np.array(y)), *limits, epsabs=0)[0] for k in (0, 1))
    assert post.conjugate == closed
    if "log(x)" in spec:  # the prior lets x be negative
        assert post.log_evidence is None
    else:
        assert post.log_evidence == pytest.approx(np.log(mass), abs=1e-7 if closed else 1e-4)
    assert post["x"].mean() == pytest.approx(first / mass, rel=1e-7 if closed else 1e-4)


def test_a_spike_with_a_slab_that_is_not_conjugate():
    post = bayesc.compile("x ~ Mixture([0.6, 0.4], [Point(0), Cauchy(0, 1)]); y ~ Normal(x, 1)").fit({"y": 2})
    spike = 0.6 * stats.norm.pdf(2)
    slab = 0.4 * integrate.quad(lambda x: stats.cauchy.pdf(x) * stats.norm.pdf(2, x), -20, 20)[0]
    assert post.log_evidence == pytest.approx(np.log(spike + slab), abs=1e-4)
    assert post.prob("x == 0") == pytest.approx(spike / (spike + slab), abs=1e-4)


def test_groups_with_a_spike_each_update_on_their_own():
    spec = "p[g] ~ Mixture([0.5, 0.5], [Point(0.5), Beta(1, 1)]); k ~ Binomial(20, p[g])"
    post, k = bayesc.compile(spec).fit({"g": ["a", "b"], "k": [10, 18]}), np.array([10, 18])
    spike = stats.binom.pmf(k, 20, 0.5)
    np.testing.assert_allclose(post.prob("p == 0.5"), spike / (spike + 1 / 21))


def test_the_order_of_elimination_that_leaves_least_is_taken():
    spec = "mu ~ Normal(0, 5); v[g] ~ InverseGamma(3, 2); y ~ Normal(mu, var=v[g])"
    post = bayesc.compile(spec).fit({"g": list("abcdeabcde"), "y": np.linspace(0, 3, 10)})
    assert [free.name for free in post.fit.planned[0].free] == ["mu"]


def test_a_miss_names_the_term_that_does_not_fit():
    with pytest.raises(bayesc.MethodError, match=r"lam is not conjugate: the term .*lam.* in the density of y"):
        bayesc.compile("lam ~ Beta(2, 3); y ~ Poisson(lam)").fit({"y": [0, 1]}, method="exact")


def test_a_summary_that_is_not_sufficient_is_refused():
    with pytest.raises(bayesc.SpecError, match="not sufficient"):
        bayesc.compile("m ~ Normal(0, 1); y ~ Cauchy(m, 1); observe y = summary(n=5, mean=1, sd=2)").fit()


def test_a_summary_that_leaves_a_constant_open_has_no_evidence():
    post = bayesc.compile("r ~ Gamma(2, 1); y ~ Poisson(r); observe y = summary(n=5, mean=1.4)").fit()
    assert (post["r"].mean(), post.log_evidence) == (pytest.approx(9 / 6), None)


def test_groups_that_share_nothing_each_get_a_grid():
    groups, y = np.arange(40) % 5, np.random.default_rng(0).poisson(3, 40)
    post = bayesc.compile("r[g] ~ LogNormal(0, 1); y ~ Poisson(r[g])").fit({"g": groups, "y": y})

    def moment(g, k):
        return integrate.quad(
            lambda r: r**k * stats.lognorm.pdf(r, 1) * stats.poisson.pmf(y[groups == g], r).prod(), 0, 20, epsabs=0
        )[0]

    assert post.method == "grid"
    assert post.log_evidence == pytest.approx(sum(np.log(moment(g, 0)) for g in range(5)), abs=1e-4)
    np.testing.assert_allclose(post["r"].mean(), [moment(g, 1) / moment(g, 0) for g in range(5)], rtol=1e-5)


def test_a_mean_alone_is_sufficient_when_the_spread_is_known():
    post = bayesc.compile("mu ~ Normal(0, 1); y ~ Normal(mu, 1); observe y = summary(n=9, mean=2)").fit()
    assert (post["mu"].mean(), post.log_evidence) == (pytest.approx(1.8), None)


COUNTS = np.array([5, 20, 35, 60, 12])


@pytest.mark.parametrize(
    ("groups", "limit"),
    [
        ("p ~ Beta(mean=0.3, kappa=k, size=5); y ~ Binomial(100, p)", stats.binom.logpmf(COUNTS, 100, 0.3).sum()),
        ("r ~ Gamma(k, k / 20, size=5); y ~ Poisson(r)", stats.poisson.logpmf(COUNTS, 20).sum()),
        (
            "p ~ Dirichlet(k * [1, 1, 2, 3, 1]); y ~ Multinomial(132, p)",
            stats.multinomial.logpmf(COUNTS, 132, np.array([1, 1, 2, 3, 1]) / 8),
        ),
    ],
)
def test_collapsed_groups_keep_their_digits_as_the_prior_becomes_a_point(groups, limit):
    model = bayesc.compile(f"k ~ HalfCauchy(10); {groups}")
    (part,) = plan(elaborate(model.program, model.bind({"y": COUNTS})))
    found = evaluate(part.log_density, {"k": np.array([1e18])})[0]
    assert found == pytest.approx(limit + stats.halfcauchy.logpdf(1e18, scale=10), abs=1e-8)
