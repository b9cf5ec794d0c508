"""The conjugate pairs of the literature are exact however they are spelt, and a near miss never is."""

import numpy as np
import pytest
from scipy import integrate, special, stats

import bayesc
from bayesc.expr import walk
from bayesc.model import elaborate
from bayesc.plan import plan

V = [[1.0, 0.6], [0.6, 2.0]]
A = [[1.0, 2.0], [0.5, -1.0]]
S0 = [[3.0, 1.0], [1.0, 2.0]]
FLAGS, COUNTS, TIMES, REALS = [1, 0, 1, 1], [3, 1, 4, 2], [1.2, 2.5, 1.7, 3.1], [0.4, -1.3, 0.9, 2.1]
VECTORS = [[1.2, 2.9], [0.4, 1.1], [2.3, 3.6], [-0.3, 0.9]]
Z = [[1, -2], [1, -0.5], [1, 0.6], [1, 1.9]]
BETA, GAMMA, INVERSE, NORMAL = "Beta(2, 3)", "Gamma(2, 3)", "InverseGamma(3, 2)", "Normal(1, 2)"

# The prior of one number x, the data, the posterior's and the predictive's families, and spellings of the likelihood.
SINGLE = [
    (BETA, FLAGS, "Beta", "Bernoulli", ["Bernoulli(x)", "Bernoulli(logit=logit(x))", "Bernoulli(1 - (1 - x))"]),
    (BETA, COUNTS, "Beta", "BetaBinomial", ["Binomial(5, x)", "Binomial(5, exp(log(x)))", "Binomial(5, x^2 / x)"]),
    (BETA, COUNTS, "Beta", "BetaBinomial", ["Binomial(5, 1 - x)"]),
    (BETA, COUNTS, "Beta", None, ["Binomial(5, 1 - x)", "Binomial(5, logit=log((1 - x) / x))"]),
    (BETA, COUNTS, "Beta", None, ["NegativeBinomial(r=3, p=x)", "NegativeBinomial(mu=3 * (1 - x) / x, phi=3)"]),
    (BETA, COUNTS, "Beta", "BetaNegativeBinomial", ["NegativeBinomial(r=3, p=x)"]),
    (BETA, COUNTS, "Beta", None, ["Geometric(x)", "Geometric(1 / (1 + (1 - x) / x))"]),
    (BETA, [0, 1, 2, 1], "Beta", "Categorical", ["Categorical([0.3, 0.7 * x, 0.7 * (1 - x)])", "Categorical([0.3, 0.7 * x, 0.7 - 0.7 * x])"]),
    (BETA, [0, 1, 2, 1], "Beta", None, ["Categorical([x^2, 2 * x * (1 - x), (1 - x)^2])"]),
    (GAMMA, COUNTS, "Gamma", "NegativeBinomial", ["Poisson(2 * x)", "Poisson(x + x)", "Poisson(log_rate=log(2) + log(x))", "Poisson(sqrt(4 * x^2))"]),
    (GAMMA, TIMES, "Gamma", "Lomax", ["Exponential(x)", "Exponential(scale=1 / x)"]),
    ("Exponential(2)", TIMES, "Gamma", "BetaPrime", ["Gamma(3, x)", "Gamma(3, scale=x^-1)", "Gamma(alpha=3, beta=x)"]),
    ("ChiSquared(3)", TIMES, "Gamma", "BetaPrime", ["InverseGamma(3, x)", "InverseGamma(alpha=3, beta=x)"]),
    (GAMMA, REALS, "Gamma", "StudentT", ["Normal(1, precision=x)", "Normal(1, 1 / sqrt(x))", "Normal(1, var=1 / x)", "Normal(1, exp(-log(x) / 2))"]),
    (GAMMA, TIMES, "Gamma", None, ["LogNormal(1, precision=x)", "LogNormal(1, x^-0.5)"]),
    (GAMMA, REALS, "Gamma", None, ["Laplace(1, 1 / x)", "Laplace(1, x^-1)"]),
    (GAMMA, TIMES, "Gamma", None, ["Weibull(1.5, rate=x)", "Weibull(1.5, x^(-1 / 1.5))"]),
    (GAMMA, TIMES, "Gamma", None, ["Pareto(x, 1)", "Pareto(2 * x / 2, 1)"]),
    (INVERSE, REALS, "InverseGamma", "StudentT", ["Normal(1, var=x)", "Normal(1, sqrt(x))", "Normal(1, precision=1 / x)", "Normal(1, sqrt(3 * x) / sqrt(3))"]),
    ("ScaledInvChiSquared(5, 2)", TIMES, "InverseGamma", None, ["LogNormal(1, var=x)", "LogNormal(1, x^0.5)"]),
    (INVERSE, TIMES, "InverseGamma", "Lomax", ["Exponential(scale=x)", "Exponential(1 / x)"]),
    (INVERSE, TIMES, "InverseGamma", "BetaPrime", ["Gamma(3, scale=x)", "Gamma(3, 1 / x)"]),
    (INVERSE, TIMES, "InverseGamma", "BetaPrime", ["InverseGamma(3, 1 / x)", "InverseGamma(3, exp(-log(x)))"]),
    (INVERSE, REALS, "InverseGamma", None, ["Laplace(1, x)", "Laplace(1, sqrt(x)^2)"]),
    (INVERSE, TIMES, "InverseGamma", None, ["Weibull(1.5, rate=1 / x)", "Weibull(1.5, x^(1 / 1.5))"]),
    (INVERSE, VECTORS, "InverseGamma", "StudentT", ["MvNormal([1, 2], x * V)", "MvNormal([1, 2], V / (1 / x))"]),
    ("Flat(lower=0)", REALS, None, "StudentT", ["Normal(1, x)", "Normal(1, var=x^2)", "Normal(1, precision=1 / (x * x))"]),
    ("Flat(lower=0)", TIMES, None, None, ["LogNormal(1, x)", "LogNormal(1, var=x * x)"]),
    (NORMAL, REALS, "Normal", "Normal", ["Normal(2 * x + 1, 1.5)", "Normal(2 * (x + 0.5), var=2.25)", "Normal(3 * x - (x - 1), 1.5)"]),
    (NORMAL, TIMES, "Normal", "LogNormal", ["LogNormal(2 * x + 1, 1.5)", "LogNormal(log(exp(2 * x + 1)), 1.5)"]),
    ("Flat()", REALS, "Normal", "Normal", ["Normal(2 * x + 1, 1.5)", "Normal((4 * x + 2) / 2, 1.5)"]),
    ("Flat()", TIMES, "Normal", "LogNormal", ["LogNormal(2 * x + 1, 1.5)"]),
    ("Exponential(2)", REALS, "Truncated", None, ["Normal(2 * x + 1, 1.5)", "Normal(1 + x + x, precision=1 / 2.25)"]),
    (NORMAL, VECTORS, "Normal", "Normal", ["MvNormal([x, 2 * x], V)", "MvNormal([1, 2] * x, V)"]),
    ("Pareto(2, 1)", TIMES, "Pareto", "Mixture", ["Uniform(0, x)", "Uniform(0, 2 * x / 2)"]),
    ("VonMises(0.2, 1.5)", REALS, "VonMises", None, ["VonMises(x, 4)", "VonMises(2 * x - x, 4)"]),
]  # fmt: skip


def fit(spec, y):
    model = bayesc.compile(spec)
    known = {"y": y, "V": V, "A": A, "S0": S0, "Z": Z}
    return model.fit({want.name: known[want.name] for want in model.program.wants if want.name in known})


def single_cases():
    return [
        pytest.param(*row[:4], row[4][0], spelling, id=f"{row[0]} {spelling}") for row in SINGLE for spelling in row[4]
    ]


@pytest.mark.parametrize(("prior", "y", "family", "predictive", "plain", "spelling"), single_cases())
def test_one_unknown(prior, y, family, predictive, plain, spelling, formula, log_density):
    posterior = fit(f"x ~ {prior}; y ~ {spelling}; new ~ {spelling}", y)
    assert (posterior.method, posterior["x"].summaries(0.95)[0].get("family")) == ("exact", family)

    def likelihood(x):
        return formula(plain, x=x, V=np.array(V))

    points = [float(posterior["x"].quantile(p)) for p in (0.2, 0.5, 0.9)]
    joints = np.array([log_density(formula(prior), x) + log_density(likelihood(x), y) for x in points])
    evidences = joints - [float(posterior["x"].log_density(x)) for x in points]
    assert evidences == pytest.approx([evidences[0] if "Flat" in prior else posterior.log_evidence] * 3, abs=1e-9)
    if predictive:
        first = posterior["new"].summaries(0.95)[0]
        assert (first["method"], first.get("family")) == ("exact", predictive)
    if predictive and "Flat" not in prior and np.ndim(y) == 1:
        gain = fit(f"x ~ {prior}; y ~ {plain}", [*y, y[0]]).log_evidence - posterior.log_evidence
        assert float(posterior["new"].log_density(y[0])) == pytest.approx(gain, abs=1e-9)


def stacked(design, prior_cov, noise, nu=None, mean=0.0):
    """The marginal of all the data of a linear Gaussian model."""
    design = np.array(design, float)
    centre, cov = design @ np.broadcast_to(mean, design.shape[1]), design @ prior_cov @ design.T + noise
    return stats.multivariate_t(centre, cov * 2 / 3, nu) if nu else stats.multivariate_normal(centre, cov)


def by_predictives(y, mean, kappa, nu, scale):
    """The evidence of a Normal-InverseWishart model, row by row. An infinite kappa is a known mean."""
    total, mean, scale = 0.0, np.array(mean, float), np.array(scale)
    for row in np.array(y):
        total += stats.multivariate_t.logpdf(row, mean, scale * (1 + 1 / kappa) / (nu - 1), nu - 1)
        scale = scale + np.outer(row - mean, row - mean) / (1 + 1 / kappa)
        mean, kappa, nu = mean + (row - mean) / (kappa + 1), kappa + 1, nu + 1
    return total


ONES, EYE, TILED = np.ones((4, 1)), np.eye(4), np.tile(A, (4, 1))
LOGS, FLAT = np.log(TIMES), np.ravel(VECTORS)
BY_VARIANCE = "v ~ InverseGamma(3, 2); x ~ Normal(1, {}); y ~ {}(x, {})"
BY_PRECISION = "v ~ Gamma(3, 2); x ~ Normal(1, {}); y ~ {}(x, {})"
VARIANCES = [("var=v / 2", "var=v"), ("sqrt(v) / sqrt(2)", "sqrt(v)"), ("precision=2 / v", "v^0.5")]
PRECISIONS = [("precision=2 * v", "precision=v"), ("1 / sqrt(2 * v)", "var=1 / v")]
MEAN_AND_SPREAD = stacked(ONES, np.eye(1) / 2, EYE, 6, 1)
WITH_V = np.kron(EYE, V)

# Spellings of a model with several unknowns, its data, its log evidence, and the family of a predicted element.
JOINT = [
    (["x ~ Dirichlet([1, 2, 3]); y ~ Categorical(x)"], [0, 2, 2], np.log(1 / 6 * 3 / 7 * 4 / 8), "Categorical"),
    (["x ~ Dirichlet([1, 2, 3]); y ~ Multinomial(6, x)", "x ~ Dirichlet([1, 2, 3]); p = x; y ~ Multinomial(n=6, p=p)"], [1, 2, 3], stats.dirichlet_multinomial.logpmf([1, 2, 3], [1, 2, 3], 6), "BetaBinomial"),
    (["x ~ MvNormal([0, 0], S0); y ~ MvNormal(A @ x, V)", "x ~ MvNormal([0, 0], S0); y ~ MvNormal([x[0] + 2 * x[1], x[0] / 2 - x[1]], V)"], VECTORS, stacked(TILED, S0, WITH_V).logpdf(FLAT), "Normal"),
    (["x ~ MvNormal([0, 0], S0); y ~ Normal(Z @ x, 1.5)", "x ~ MvNormal([0, 0], S0); y ~ Normal(Z @ (2 * x) / 2, var=2.25)"], REALS, stacked(Z, S0, 2.25 * EYE).logpdf(REALS), "Normal"),
    ([BY_VARIANCE.format(a, "Normal", b) for a, b in VARIANCES], REALS, MEAN_AND_SPREAD.logpdf(REALS), "StudentT"),
    ([BY_PRECISION.format(a, "Normal", b) for a, b in PRECISIONS], REALS, MEAN_AND_SPREAD.logpdf(REALS), "StudentT"),
    ([BY_VARIANCE.format(a, "LogNormal", b) for a, b in VARIANCES], TIMES, MEAN_AND_SPREAD.logpdf(LOGS) - LOGS.sum(), None),
    ([BY_PRECISION.format(a, "LogNormal", b) for a, b in PRECISIONS], TIMES, MEAN_AND_SPREAD.logpdf(LOGS) - LOGS.sum(), None),
    (["v ~ InverseGamma(3, 2); x ~ MvNormal([0, 0], v * S0); y ~ Normal(Z @ x, var=v)", "v ~ InverseGamma(3, 2); s = sqrt(v); x ~ MvNormal([0, 0], S0 * s^2); y ~ Normal(Z @ x, s)"], REALS, stacked(Z, S0, EYE, 6).logpdf(REALS), "StudentT"),
    (["v ~ InverseGamma(3, 2); x ~ MvNormal([0, 0], v * S0); y ~ MvNormal(A @ x, v * V)"], VECTORS, stacked(TILED, S0, WITH_V, 6).logpdf(FLAT), "StudentT"),
    (["x ~ Wishart(5, S0); y ~ MvNormal([1, 2], precision=x)", "x ~ Wishart(5, S0 / 2); y ~ MvNormal([1, 2], precision=2 * x)"], VECTORS, by_predictives(VECTORS, [1, 2], np.inf, 5, np.linalg.inv(S0)), "StudentT"),
    (["x ~ InverseWishart(5, S0); y ~ MvNormal([1, 2], x)", "x ~ InverseWishart(5, 2 * S0); y ~ MvNormal([1, 2], cov=x / 2)"], VECTORS, by_predictives(VECTORS, [1, 2], np.inf, 5, S0), "StudentT"),
    (["v ~ InverseWishart(5, S0); x ~ MvNormal([1, 2], v / 2); y ~ MvNormal(x, v)", "v ~ InverseWishart(5, S0); h = 0.5 * v; x ~ MvNormal([1, 2], h); y ~ MvNormal(x, 2 * h)"], VECTORS, by_predictives(VECTORS, [1, 2], 2, 5, S0), "StudentT"),
    (["v ~ Wishart(5, S0); x ~ MvNormal([1, 2], precision=2 * v); y ~ MvNormal(x, precision=v)"], VECTORS, by_predictives(VECTORS, [1, 2], 2, 5, np.linalg.inv(S0)), "StudentT"),
]  # fmt: skip


@pytest.mark.parametrize(
    ("spec", "y", "evidence", "predictive"), [pytest.param(spec, *row[1:], id=spec) for row in JOINT for spec in row[0]]
)
def test_several_unknowns(spec, y, evidence, predictive):
    posterior = fit(f"{spec}; new ~ {spec.rpartition('y ~ ')[2]}", y)
    assert posterior.method == "exact"
    assert posterior.log_evidence == pytest.approx(evidence, abs=1e-9)
    if predictive:
        first = posterior["new"].summaries(0.95)[0]
        assert (first["method"], first.get("family")) == ("exact", predictive)


@pytest.mark.parametrize(
    ("prior", "y", "likelihood"),
    [
        (BETA, COUNTS, "Binomial(5, x^2)"),
        (BETA, COUNTS, "Binomial(5, 0.9999999 * x)"),
        (BETA, COUNTS, "Binomial(5, 0.1 + 0.8 * x)"),
        (BETA, COUNTS, "Binomial(5, logit=x)"),
        (BETA, COUNTS, "Poisson(x)"),
        (BETA, [0, 1, 2], "Categorical([x / 2, x / 4, 1 - 0.75 * x])"),
        (GAMMA, COUNTS, "Poisson(x + 1e-9)"),
        (GAMMA, COUNTS, "Poisson(x^1.0000001)"),
        (GAMMA, COUNTS, "Poisson(log_rate=x)"),
        (GAMMA, COUNTS, "Truncated(Poisson(x), lower=1)"),
        (GAMMA, COUNTS, "Mixture([0.5, 0.5], [Poisson(x), Poisson(2 * x)])"),
        (GAMMA, COUNTS, "NegativeBinomial(mu=x, phi=3)"),
        (GAMMA, TIMES, "Exponential(scale=x)"),
        (GAMMA, TIMES, "Gamma(x, 2)"),
        (GAMMA, TIMES, "Gamma(x, x)"),
        (GAMMA, TIMES, "Weibull(1.5, 1 / x)"),
        (GAMMA, TIMES, "Truncated(Exponential(x), upper=5)"),
        (GAMMA, REALS, "Normal(1, var=x)"),
        (GAMMA, REALS, "Normal(1, 1 / x)"),
        (GAMMA, REALS, "StudentT(1e6, 1, 1 / sqrt(x))"),
        (INVERSE, REALS, "Normal(1, sigma=x)"),
        (INVERSE, REALS, "Normal(1, var=x + 1e-9)"),
        (INVERSE, REALS, "Normal(x, var=x)"),
        (INVERSE, VECTORS, "MvNormal([1, 2], x * V + S0)"),
        (NORMAL, REALS, "Normal(abs(x), 1)"),
        (NORMAL, REALS, "Normal(x + 1e-9 * x^2, 1)"),
        (NORMAL, REALS, "Normal(max(x, 0), 1)"),
        (NORMAL, REALS, "Laplace(x, 1)"),
        (NORMAL, REALS, "Truncated(Normal(x, 1), lower=-5)"),
        (NORMAL, REALS, "VonMises(x, 4)"),
        ("VonMises(0.2, 1.5)", REALS, "VonMises(2 * x, 4)"),
        ("Pareto(2, 1)", TIMES, "Uniform(0, x + 1)"),
    ],
)
def test_a_near_miss_is_not_called_conjugate(prior, y, likelihood):
    model = bayesc.compile(f"x ~ {prior}; y ~ {likelihood}")
    data = {
        name: value for name, value in {"y": y, "V": V, "S0": S0}.items() if name == "y" or name in model.program.free
    }
    assert model.explain(data).facts["conjugate"] is False
    assert bayesc.compile(f"V = {V}; S0 = {S0}; {model.text}").explain().facts["conjugate"] is False


@pytest.mark.parametrize(
    ("prior", "likelihood", "y", "ends"),
    [
        ("Uniform(0, 100)", "Binomial(5, x / 100)", COUNTS, (0, 100)),
        ("Uniform(3, 10)", "Binomial(5, 1 - (x - 3) / 7)", COUNTS, (3, 10)),
        ("Flat()", "Binomial(5, 1 / (1 + exp(-x)))", COUNTS, (-9, 9)),
        ("Flat()", "Poisson(exp(2 * x + 1))", COUNTS, (-9, 4)),
        ("Exponential(2)", "Binomial(5, exp(-x))", COUNTS, (0, 9)),
        ("Rayleigh(2)", "Normal(0, 1 / x)", REALS, (0, 9)),
        ("Weibull(3, 1)", "Poisson(x^3)", COUNTS, (0, 9)),
        ("BetaPrime(2, 3, 5)", "NegativeBinomial(mu=x, phi=5)", COUNTS, (0, 200)),
        ("Uniform(0, 5)", "Pareto(2, x)", TIMES, (0, 1.2)),
    ],
)
def test_a_monotone_function_of_the_unknown_may_have_the_kernel(prior, likelihood, y, ends, formula):
    x = np.linspace(*ends, 4001).clip(ends[0] + 1e-13, ends[1] - 1e-13)
    joint = np.exp(formula(prior).logpdf(x) + sum(_logs(formula(likelihood, x=x), row) for row in y))
    mass, mean = integrate.simpson([joint, x * joint], x=x)
    posterior = fit(f"x ~ {prior}; y ~ {likelihood}", y)
    assert posterior.method == "exact"
    assert float(posterior["x"].mean()) == pytest.approx(mean / mass, rel=1e-6)
    assert "Flat" in prior or posterior.log_evidence == pytest.approx(np.log(mass), abs=1e-6)


def _logs(law, x):
    return law.logpdf(x) if hasattr(law.dist, "pdf") else law.logpmf(x)


@pytest.mark.parametrize(("wins", "losses"), [(1e9, 3), (3, 1e9), (20, 0.1), (0.1, 20)])
def test_a_flat_log_odds_keeps_both_of_its_tails(wins, losses):
    posterior = fit(f"x ~ Flat(); y ~ Bernoulli(logit=x, weight=[{wins}, {losses}])", [1, 0])
    assert float(posterior["x"].mean()) == pytest.approx(special.digamma(wins) - special.digamma(losses), rel=1e-8)


def test_a_list_under_a_reduction_is_not_read_as_one_of_its_elements():
    posterior = fit("x ~ Normal(0, 2); y ~ Categorical(softmax([0, x, 2 * x]))", [0, 1, 2, 2])
    x = np.linspace(-12, 12, 2001)
    joint = stats.norm.pdf(x, 0, 2) * special.softmax([0 * x, x, 2 * x], axis=0)[[0, 1, 2, 2]].prod(axis=0)
    assert posterior.log_evidence == pytest.approx(np.log(integrate.simpson(joint, x=x)), abs=1e-4)


@pytest.mark.parametrize(
    ("chance", "guarded"),
    [
        ("a + (1 - a) * logistic(x)", False),
        ("a * b + (1 - a) * (1 - b)", False),
        ("a + b * (1.1 - a)", True),
        ("5 * a * (1 - a)", True),
    ],
)
def test_only_an_argument_that_can_leave_its_domain_is_guarded(chance, guarded):
    spec = f"a ~ Beta(2, 2); b ~ Beta(2, 2); x ~ Normal(0, 1); y ~ Binomial(5, {chance}); observe y = 2"
    (part,) = plan(elaborate(bayesc.compile(spec).program, {}))
    assert any(node.op == "where" for node in walk([part.log_density])) is guarded


@pytest.mark.parametrize(
    "likelihood",
    [
        "Binomial(5, x^1000 / (1 + x^999))",
        "Binomial(5, (1 - (1 - x)^8)^8 * (1 - x^7)^7)",
        "Bernoulli(logit=log10(x) / 97)",
        "VonMises(100000 * x + 1, 1)",
    ],
)
def test_a_polynomial_of_high_degree_is_kept_from_sympy(likelihood):
    assert bayesc.compile(f"x ~ Beta(2, 1); y ~ {likelihood}").explain({"y": 1}).facts["method"] == "grid"
