"""Every family of single numbers, against SciPy and mpmath. A new family is one more row."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import bayesc
from bayesc import families
from bayesc.codegen import Compiled
from bayesc.errors import SpecError
from bayesc.expr import evaluate, numeric, ops

HALF_T = stats.truncate(stats.make_distribution(stats.t)(df=5.0), lb=0) * 2


class HalfT:
    """SciPy's newer interface, under the older one's names."""

    logpdf, cdf, sf, ppf, mean, var = HALF_T.logpdf, HALF_T.cdf, HALF_T.ccdf, HALF_T.icdf, HALF_T.mean, HALF_T.variance


CUTS = [-1, 0.2, 1.5]


def classes(latent):
    return stats.rv_discrete(values=(range(4), np.diff(latent.cdf([-np.inf, *CUTS, np.inf]))))


TABLE = [
    ("Normal", (1.5, 2), stats.norm(1.5, 2)),
    ("LogNormal", (0.3, 0.6), stats.lognorm(0.6, scale=np.exp(0.3))),
    ("HalfNormal", (2,), stats.halfnorm(scale=2)),
    ("StudentT", (6, 1, 2), stats.t(6, 1, 2)),
    ("StudentT", (1.5, 1, 2), stats.t(1.5, 1, 2)),
    ("HalfStudentT", (5, 2), HalfT),
    ("Cauchy", (1, 2), stats.cauchy(1, 2)),
    ("HalfCauchy", (2,), stats.halfcauchy(scale=2)),
    ("Laplace", (1, 2), stats.laplace(1, 2)),
    ("Logistic", (1, 2), stats.logistic(1, 2)),
    ("Gumbel", (1, 2), stats.gumbel_r(1, 2)),
    ("Uniform", (-1, 3), stats.uniform(-1, 4)),
    ("Uniform", (0, 1), stats.uniform(0, 1)),
    ("VonMises", (0.4, 3), stats.vonmises_line(3, 0.4)),
    ("Beta", (2.5, 7), stats.beta(2.5, 7)),
    ("Beta", (0.7, 3), stats.beta(0.7, 3)),
    ("BetaPrime", (3, 6, 2), stats.betaprime(3, 6, scale=2)),
    ("Gamma", (3.5, 2), stats.gamma(3.5, scale=0.5)),
    ("Gamma", (0.6, 2), stats.gamma(0.6, scale=0.5)),
    ("Exponential", (2,), stats.expon(scale=0.5)),
    ("InverseGamma", (6, 2), stats.invgamma(6, scale=2)),
    ("InverseGamma", (1.5, 2), stats.invgamma(1.5, scale=2)),
    ("ChiSquared", (5,), stats.chi2(5)),
    ("ScaledInvChiSquared", (12, 2), stats.invgamma(6, scale=12)),
    ("InverseGaussian", (2, 3), stats.invgauss(2 / 3, scale=3)),
    ("Rayleigh", (2,), stats.rayleigh(scale=2)),
    ("Weibull", (1.7, 2), stats.weibull_min(1.7, scale=2)),
    ("Pareto", (5, 2), stats.pareto(5, scale=2)),
    ("Lomax", (5, 2), stats.lomax(5, scale=2)),
    ("SkewNormal", (1, 2, 4), stats.skewnorm(4, 1, 2)),
    ("SkewNormal", (1, 2, -0.5), stats.skewnorm(-0.5, 1, 2)),
    ("LogLogistic", (3.5, 2), stats.fisk(3.5, scale=2)),
    ("GEV", (1, 2, 0.2), stats.genextreme(-0.2, 1, 2)),
    ("GEV", (1, 2, -0.3), stats.genextreme(0.3, 1, 2)),
    ("GEV", (1, 2, 0), stats.gumbel_r(1, 2)),
    ("GEV", (1, 2, 1e-12), stats.gumbel_r(1, 2)),
    ("Triangular", (-1, 0.5, 4), stats.triang(0.3, -1, 5)),
    ("Triangular", (0, 0, 4), stats.triang(0, 0, 4)),
    ("Triangular", (-2, 0, 0), stats.triang(1, -2, 2)),
    ("OrderedLogistic", (0.3, CUTS), classes(stats.logistic(0.3))),
    ("OrderedProbit", (0.3, CUTS), classes(stats.norm(0.3))),
    ("Bernoulli", (0.3,), stats.bernoulli(0.3)),
    ("Binomial", (20, 0.3), stats.binom(20, 0.3)),
    ("Categorical", ([0.2, 0.45, 0.35],), stats.rv_discrete(values=([0, 1, 2], [0.2, 0.45, 0.35]))),
    ("Poisson", (4.2,), stats.poisson(4.2)),
    ("Geometric", (0.3,), stats.geom(0.3)),
    ("NegativeBinomial", (3.5, 0.3), stats.nbinom(3.5, 0.3)),
    ("BetaBinomial", (20, 2.5, 4), stats.betabinom(20, 2.5, 4)),
    ("BetaBinomial", (7, 0.6, 0.4), stats.betabinom(7, 0.6, 0.4)),
    ("BetaBinomial", (3000, 2.5, 4), stats.betabinom(3000, 2.5, 4)),
    ("BetaNegativeBinomial", (4, 6, 5), stats.betanbinom(4, 6, 5)),
    ("DiscreteUniform", (-2, 4), stats.randint(-2, 5)),
    ("Hypergeometric", (30, 22, 14), stats.hypergeom(30, 22, 14)),
]
P = np.array([0.001, 0.03, 0.31, 0.52, 0.77, 0.999])


@pytest.fixture(params=TABLE, ids=lambda row: f"{row[0]}{row[1]}")
def row(request):
    name, args, oracle = request.param
    return families.named(name), [np.asarray(arg, float) for arg in args], oracle


def log_density_of(oracle, x):
    return oracle.logpmf(x) if hasattr(oracle, "pmf") else oracle.logpdf(x)


def test_the_table_holds_every_family_of_single_numbers():
    assert {name for name, _, _ in TABLE} == {n for n in families.built_in() if not families.named(n).support.rank}


def test_density_on_arrays_and_on_nodes(row):
    family, args, oracle = row
    x = oracle.ppf(P)
    assert_allclose(family.log_density(numeric, x, *args), log_density_of(oracle, x), rtol=1e-10, atol=1e-12)
    assert_allclose(family(*args).log_density(ops.as_node(x)).value, log_density_of(oracle, x), rtol=1e-10, atol=1e-12)


def test_tails_and_quantiles(row):
    family, args, oracle = row
    x = oracle.ppf(P)
    assert_allclose(family.tails.cdf(x, *args), oracle.cdf(x), rtol=1e-9)
    assert_allclose(family.tails.sf(x, *args), oracle.sf(x), rtol=1e-8, atol=1e-15)
    assert_allclose(family.tails.quantile(P, *args), x, rtol=1e-9)
    assert_allclose(family.tails.isf(1 - P, *args), x, rtol=1e-9)
    assert_allclose(family.tails.cdf([-np.inf, np.inf], *args), [0, 1])
    assert_allclose(family.tails.quantile([0, 1], *args), family.limits(numeric, *args))


def test_mass_between_bounds(row):
    family, args, oracle = row
    lower, upper = oracle.ppf(P[:-1]), oracle.ppf(P[1:])
    before = oracle.cdf(lower - family.support.discrete)
    law = family(*args)
    assert_allclose(np.exp(law.log_mass(lower, upper).value), oracle.cdf(upper) - before, rtol=1e-8)
    assert_allclose(np.exp(law.log_mass(lower, np.inf).value), 1 - before, rtol=1e-8)
    assert_allclose(np.exp(law.log_mass(-np.inf, upper).value), oracle.cdf(upper), rtol=1e-8)


def test_the_compiled_gradient_under_censoring_and_truncation(row):
    family, args, oracle = row
    t, x = ops.unknown("t"), oracle.ppf(P[2:5])
    domains = family.arguments.values()
    base = family(*(arg if d.discrete or d.rank else arg * (1 + t) for arg, d in zip(args, domains, strict=True)))
    law = families.Censored(families.Truncated(base, oracle.ppf([0, 0.01, 0])), right=[1, 0, 0], left=[0, 0, 1])
    density = t + ops.total(law.log_density(ops.as_node(x)))
    here, up, down = evaluate(density, {"t": 0.01 + np.array([0, 1e-6, -1e-6])})
    value, slope = Compiled(density, [t])(np.array([[0.01]]))
    assert_allclose([value[0], slope[0, 0]], [here, (up - down) / 2e-6], rtol=1e-4)


def test_moments(row):
    family, args, oracle = row
    moments = [family.mean(*args), family.variance(*args)]
    assert_allclose(moments, [oracle.mean(), oracle.var()], rtol=1e-8)


def test_no_value_is_likelier_than_the_mode(row):
    family, args, oracle = row
    mode = family.mode(*args)
    near = mode + np.array([-1, 1]) * (1 if family.support.discrete else 1e-4)
    rivals = log_density_of(oracle, np.concatenate([oracle.ppf(P), near]))
    assert family.log_density(numeric, mode, *args) >= np.max(rivals) - 1e-12


@pytest.mark.parametrize("truncated", [False, True])
def test_draws(row, truncated):
    family, args, oracle = row
    x, law = oracle.ppf(P), family(*args)
    before, expected = oracle.cdf(x[2] - family.support.discrete), oracle.cdf(x)
    if truncated:
        law, expected = families.Truncated(law, x[2]), np.maximum(expected - before, 0) / (1 - before)
    count = 400 if truncated else 4000
    draws = law.draw({}, (), count, np.random.default_rng(1))
    assert_allclose(np.mean(draws[:, None] <= x, axis=0), expected, atol=2 / np.sqrt(count))


def test_to_scipy(row):
    family, args, oracle = row
    x = oracle.ppf(P)
    assert_allclose(family.to_scipy(stats, *args).cdf(x), oracle.cdf(x), rtol=1e-9)


IMAGES = {
    "identity": np.positive,
    "negative": np.negative,
    "reciprocal": np.reciprocal,
    "complement": lambda x: 1 - x,
    "sqrt": np.sqrt,
    "square": np.square,
    "exp": np.exp,
    "log": np.log,
}


def test_images_move_the_quantiles(row):
    family, args, oracle = row
    x, nodes = oracle.ppf(P), family(*args).args
    moves = [(image(*nodes), IMAGES[name](x)) for name, image in family.images.items()]
    moves += [(family.scaled and family.scaled(ops.number(2.5), *nodes), 2.5 * x)]
    moves += [(family.shifted and family.shifted(ops.number(2.5), *nodes), x + 2.5)]
    for law, moved in moves:
        if law is not None:
            quantile = law.family.tails.quantile if moved[0] < moved[-1] else law.family.tails.isf
            assert_allclose(quantile(P, *(arg.value for arg in law.args)), moved, rtol=1e-8)


@pytest.mark.parametrize("small", [1e-12, 1e-100])
def test_quantiles_invert_far_tails(row, small):
    family, args, _ = row
    tails, (lower, upper) = family.tails, family.limits(numeric, *args)
    for inverse, tail, edge in ((tails.quantile, tails.cdf, lower), (tails.isf, tails.sf, upper)):
        x = inverse(small, *args)
        if family.support.discrete:
            assert min(tail([x - 1, x], *args)) <= small * (1 + 1e-9) and max(tail([x - 1, x], *args)) >= small * 0.999
        elif edge == 0 or np.isinf(edge):  # at any other edge a double cannot tell the values apart
            assert tail(x, *args) == pytest.approx(small, rel=1e-8, abs=0)


def by_quadrature(log_density, start, step):
    """The log of the integral from `start` in the direction and on the scale of `step`."""
    top = log_density(mpmath.mpf(start))
    inner = mpmath.quad(lambda t: mpmath.exp(log_density(start + step * t) - top), [0, 1, 4, 16, 64])
    return top + mpmath.log(inner * abs(step))


def log_gamma_density(a):
    return lambda x: (a - 1) * mpmath.log(x) - x - mpmath.loggamma(a)


def log_beta_density(a, b):
    return lambda x: (a - 1) * mpmath.log(x) + (b - 1) * mpmath.log1p(-x) - mpmath.log(mpmath.beta(a, b))


def log_skew_density(alpha):
    return lambda x: mpmath.log(2 * mpmath.npdf(x) * mpmath.ncdf(alpha * x))


def summed(logs):
    return special.logsumexp(logs)


FAR = [
    ("Gamma", (3, 1), "log_sf", 5000, lambda: mpmath.log(mpmath.gammainc(3, 5000, regularized=True))),
    ("Gamma", (400, 1), "log_cdf", 2, lambda: mpmath.log(mpmath.gammainc(400, 0, 2, regularized=True))),
    ("Gamma", (1e9, 1), "log_cdf", 1e9 - 2e5, lambda: by_quadrature(log_gamma_density(1e9), 1e9 - 2e5, -5e3)),
    ("Gamma", (1e9, 1), "log_sf", 1e9 + 2e5, lambda: by_quadrature(log_gamma_density(1e9), 1e9 + 2e5, 5e3)),
    ("Beta", (3e8, 7e8), "log_sf", 0.301, lambda: by_quadrature(log_beta_density(3e8, 7e8), 0.301, 3e-7)),
    ("Beta", (3e8, 7e8), "log_cdf", 0.2999, lambda: by_quadrature(log_beta_density(3e8, 7e8), 0.2999, -2e-6)),
    ("Beta", (2e6, 9e7), "log_cdf", 0.02173, lambda: np.log(special.betainc(2e6, 9e7, 0.02173))),
    ("Beta", (3, 1e12), "log_sf", 1e-10, lambda: by_quadrature(log_beta_density(3, 1e12), 1e-10, 1e-12)),
    ("Beta", (3, 1e12), "log_sf", 2e-9, lambda: by_quadrature(log_beta_density(3, 1e12), 2e-9, 1e-12)),
    ("StudentT", (2, 0, 1), "log_sf", 1e200, lambda: -mpmath.log(2 * mpmath.mpf(1e200) ** 2)),
    ("StudentT", (900, 0, 1), "log_cdf", -90, lambda: mpmath.log(mpmath.betainc(450, 0.5, 0, 0.1, True) / 2)),
    ("Normal", (0, 1), "log_sf", 60, lambda: mpmath.log(mpmath.ncdf(-60))),
    ("SkewNormal", (0, 1, 5), "log_cdf", -9, lambda: by_quadrature(log_skew_density(5), -9, -0.004)),
    ("SkewNormal", (0, 1, 5), "log_cdf", -0.61, lambda: by_quadrature(log_skew_density(5), -0.61, -0.06)),
    ("SkewNormal", (0, 1, 0.02), "log_cdf", -60, lambda: by_quadrature(log_skew_density(0.02), -60, -0.02)),
    ("SkewNormal", (0, 1, 5), "log_sf", 50, lambda: by_quadrature(log_skew_density(5), 50, 0.02)),
    ("Gumbel", (0, 1), "log_sf", 900, lambda: -900),
    ("Poisson", (2,), "log_sf", 400, lambda: summed(stats.poisson.logpmf(np.arange(401, 500), 2))),
    ("Binomial", (5000, 0.5), "log_cdf", 100, lambda: summed(stats.binom.logpmf(np.arange(101), 5000, 0.5))),
    (
        "BetaBinomial", (9000, 800, 4000), "log_sf", 7000,
        lambda: summed(stats.betabinom.logpmf(np.arange(7001, 9001), 9000, 800, 4000)),
    ),
    (
        "BetaNegativeBinomial", (4, 60, 5), "log_sf", 900,
        lambda: summed(stats.betanbinom.logpmf(np.arange(901, 4000), 4, 60, 5)),
    ),
    (
        "Hypergeometric", (10**5, 4 * 10**4, 2 * 10**4), "log_sf", 9000,
        lambda: summed(stats.hypergeom.logpmf(np.arange(9001, 11000), 10**5, 4 * 10**4, 2 * 10**4)),
    ),
    (
        "VonMises", (0, 500), "log_cdf", -2,
        lambda: by_quadrature(lambda x: 500 * (mpmath.cos(x) - 1), -2, -0.002) - np.log(2 * np.pi * special.i0e(500)),
    ),
]  # fmt: skip


@pytest.mark.parametrize(("name", "args", "tail", "x", "oracle"), FAR, ids=[f"{row[0]}-{row[3]}" for row in FAR])
def test_far_tails_and_their_inverses(name, args, tail, x, oracle):
    with mpmath.workdps(30):
        expected = float(oracle())
    family = families.named(name)
    found = getattr(family.tails, tail)(x, *args)
    assert found == pytest.approx(expected, rel=1e-10, abs=1e-9)
    logs = (found, np.log1p(-np.exp(found)))
    assert family.tails.invert(*(logs if tail == "log_cdf" else logs[::-1]), *args) == pytest.approx(x, rel=1e-9)


@pytest.mark.parametrize(("x", "r", "a", "b"), [(1e16, 9.8, 0.73, 0.5), (3, 2, 3e11, 7e11), (0, 0.4, 2, 3)])
def test_a_heavy_tailed_count_keeps_its_digits(x, r, a, b):
    with mpmath.workdps(50):
        k = mpmath.mpf(x)
        expected = mpmath.log(mpmath.binomial(k + r - 1, k) * mpmath.beta(mpmath.mpf(a) + r, b + k) / mpmath.beta(a, b))
    assert families.BETA_NEGATIVE_BINOMIAL.log_density(numeric, x, r, a, b) == pytest.approx(float(expected), abs=1e-10)


def test_a_discrete_quantile_is_the_least_value_that_reaches_p():
    assert list(families.DISCRETE_UNIFORM.tails.quantile([0.1, 0.3, 0.7, 0.70001], 1, 10)) == [1, 3, 7, 8]
    assert families.BINOMIAL.tails.quantile(0.5, 5, 0.5) == 2


KEYWORDS = [
    *[(name, {"mu": 1, key: value}, (1, 2)) for name in ("Normal", "LogNormal")
      for key, value in [("sd", 2), ("var", 4), ("precision", 0.25)]],
    *[("HalfNormal", {key: value}, (2,)) for key, value in [("sd", 2), ("var", 4), ("precision", 0.25)]],
    ("Beta", {"mean": 0.2, "kappa": 10}, (2, 8)),
    ("Gamma", {"shape": 2, "scale": 4}, (2, 0.25)),
    ("Gamma", {"alpha": 2, "beta": 4}, (2, 4)),
    ("Exponential", {"scale": 4}, (0.25,)),
    ("InverseGamma", {"alpha": 2, "beta": 4}, (2, 4)),
    ("Weibull", {"shape": 2, "rate": 0.04}, (2, 5)),
    ("Bernoulli", {"logit": np.log(3)}, (0.75,)),
    ("Binomial", {"n": 5, "logit": np.log(3)}, (5, 0.75)),
    ("Categorical", {"logit": np.log([1, 3, 4])}, ([0.125, 0.375, 0.5],)),
    ("Multinomial", {"n": 5, "logit": np.log([1, 3])}, (5, [0.25, 0.75])),
    ("Poisson", {"log_rate": np.log(3)}, (3,)),
    ("NegativeBinomial", {"mu": 6, "phi": 2}, (2, 0.25)),
    ("MvNormal", {"mu": [0, 1], "sd": [2, 3], "corr": [[1, 0.5], [0.5, 1]]}, ([0, 1], [[4, 3], [3, 9]])),
    ("MvNormal", {"mu": [0, 1], "precision": [[2, 1], [1, 1]]}, ([0, 1], [[1, -1], [-1, 2]])),
]  # fmt: skip


@pytest.mark.parametrize(("name", "keywords", "canonical"), KEYWORDS)
def test_keywords(name, keywords, canonical):
    family = families.named(name)
    law, plain = family(**keywords), family(*canonical)
    for found, expected in zip(law.args, canonical, strict=True):
        assert_allclose(found.value, expected)
    x = ops.as_node(plain.draw({}, plain.shape, 1, np.random.default_rng(0))[..., 0])
    assert_allclose(law.log_density(x).value, plain.log_density(x).value)
    if not family.support.rank:
        assert_allclose(law.log_mass(x, np.inf).value, plain.log_mass(x, np.inf).value)


def test_every_keyword_has_a_row():
    listed = {(name, key) for name, keywords, _ in KEYWORDS for key in keywords}
    known = map(families.named, families.built_in())
    assert {(family.name, key) for family in known for key in family.keywords.keys() - family.arguments} <= listed


EXAMPLES = {name: (args, oracle) for name, args, oracle in reversed(TABLE)}


@pytest.mark.parametrize(
    "fact",
    [fact for fact in families.compounds() if fact.mixing in EXAMPLES],
    ids=lambda fact: f"{fact.likelihood}.{fact.argument}~{fact.mixing}",
)
def test_a_compound_is_the_integral_over_its_argument(fact):
    likelihood, (args, mixing) = families.named(fact.likelihood), EXAMPLES[fact.mixing]
    replaced = next((form.gives for form in likelihood.spellings if fact.argument in form.takes), (fact.argument,))
    example = zip(likelihood.arguments, EXAMPLES[fact.likelihood][0], strict=True)
    others = {name: ops.number(value) for name, value in example if name not in replaced}
    others |= {"lower": ops.ZERO} if fact.likelihood == "Uniform" else {}

    def density(value):
        law = likelihood(**others, **{fact.argument: value})
        return np.exp(law.log_density_anywhere(ops.ONE).value + log_density_of(mixing, value))

    if hasattr(mixing, "pmf"):
        expected = density(np.arange(1.0, 300)).sum()
    else:
        expected = integrate.tanhsinh(density, *mixing.support(), minlevel=5).integral
    law = fact.law(*map(ops.number, args), *others.values())
    assert np.exp(law.log_density(ops.ONE).value) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize(
    ("written", "fix"),
    [
        ("dpois(1)", "write Poisson(rate)"),
        ("dnbinom(1, 2)", "write NegativeBinomial(r=, p=)"),
        ("multi_normal(0, 1)", "write MvNormal(mu, cov)"),
        ("poisson(1)", "did you mean Poisson?"),
        ("Normal(qunif(0.5), 1)", "write quantile(Uniform(lower, upper), p)"),
    ],
)
def test_another_languages_name_leads_to_the_family(written, fix):
    with pytest.raises(SpecError) as refusal:
        bayesc.compile(f"x ~ {written}")
    assert refusal.value.fix == fix
