"""The density of every family and wrapper compiles, with every argument unknown, and so does its gradient."""

import re

import numpy as np
import pytest

import bayesc
from bayesc import families
from bayesc.codegen import Compiled
from bayesc.expr import evaluate
from bayesc.model import elaborate
from bayesc.plan import plan
from bayesc.plan.parameters.unconstrain import unconstrain

PRIORS = {
    "m": "Logistic(0, 1)",
    "a": "LogNormal(0.5, 0.3)",
    "b": "LogNormal(0.5, 0.3)",
    "p": "Beta(3, 3)",
    "w": "Dirichlet([2, 2, 2])",
    "S": "Wishart(4, [[1, 0], [0, 1]])",
}
REAL, UNIT, COUNTS = [0.4, 1.3, 2.2, 0.9], [0.2, 0.5, 0.9, 0.3], [1, 2, 4, 1]
MATRIX, TALLIES = [[2, 0.5], [0.5, 1]], [[1, 0, 3], [2, 1, 1]]
LAWS = {
    **dict.fromkeys(["Normal(m, a)", "LogNormal(m, a)", "HalfNormal(a)", "StudentT(b, m, a)", "Cauchy(m, a)"], REAL),
    **dict.fromkeys(["HalfStudentT(b, a)", "HalfCauchy(a)", "Laplace(m, a)", "Logistic(m, a)", "Gumbel(m, a)"], REAL),
    **dict.fromkeys(["Uniform(-a, 3 + b)", "VonMises(m, a)", "BetaPrime(a, b, p)", "Gamma(a, b)", "Rayleigh(a)"], REAL),
    **dict.fromkeys(["Exponential(a)", "InverseGamma(a, b)", "ChiSquared(a)", "ScaledInvChiSquared(a, b)"], REAL),
    **dict.fromkeys(["InverseGaussian(a, b)", "Weibull(a, b)", "Pareto(a, 0.3 * p)", "Lomax(a, b)"], REAL),
    **dict.fromkeys(["Binomial(5, p)", "Poisson(a)", "Geometric(p)", "NegativeBinomial(r=a, p=p)"], COUNTS),
    **dict.fromkeys(["BetaBinomial(5, a, b)", "BetaNegativeBinomial(a, b, 1 + p)"], COUNTS),
    **dict.fromkeys(["Multinomial(4, w)", "DirichletMultinomial(4, a * w)"], TALLIES),
    **dict.fromkeys(["MvNormal([m, a], S)", "MvNormal([m, a], precision=S)", "MvStudentT(b, [m, a], S)"], MATRIX),
    **dict.fromkeys(["Wishart(2 + a, S)", "InverseWishart(2 + a, S)"], MATRIX),
    **dict.fromkeys(["SkewNormal(m, a, b)", "LogLogistic(a, b)", "GEV(m, 3 + a, (p - 0.5) / 4)"], REAL),
    **dict.fromkeys(["Triangular(-a, 2 * p, 3 + b)", "Shifted(Gamma(a, b), by=-p)"], REAL),
    "OrderedLogistic(m, [-a, b])": [0, 2, 1],
    "OrderedProbit(m, [-a, b])": [0, 2, 1],
    "Beta(a, b)": UNIT,
    "Bernoulli(Phi(m))": [0, 1, 1],
    "Categorical(w)": [0, 2, 1],
    "Dirichlet(a * w)": [0.2, 0.3, 0.5],
    "Truncated(Normal(m, a), lower=0, upper=3)": REAL,
    "Truncated(StudentT(b, m, a), lower=0)": REAL,
    "Truncated(Poisson(a), lower=1, upper=5)": COUNTS,
    "Censored(Gamma(a, b), right=[0, 1, 0, 1])": REAL,
    "Censored(LogNormal(m, a), upper=[0.4, 2, 3, 1])": REAL,
    "Mixture(w, [Point(1), Poisson(a), Geometric(p)])": COUNTS,
}


def test_no_family_is_left_out():
    with_whole_arguments = {"DiscreteUniform", "Hypergeometric"}
    assert set(families.built_in()) - {law.partition("(")[0] for law in LAWS} == with_whole_arguments


@pytest.mark.parametrize("law", LAWS)
def test_value_and_gradient(law):
    used = [f"{name} ~ {prior}" for name, prior in PRIORS.items() if re.search(rf"\b{name}\b(?!=)", law)]
    model = bayesc.compile("; ".join([*used, f"y ~ {law}", f"observe y = {LAWS[law]}"]))
    (part,) = plan(elaborate(model.program, model.bind()), forced=True)
    scale = unconstrain(part.for_sampler or part)
    point = np.random.default_rng(0).uniform(-0.5, 0.5, (scale.size, 1))
    (value,), (slope,) = Compiled(scale.log_density, scale.unknowns)(point.T)
    here, up, down = (
        evaluate(scale.log_density, scale.split(point + h * np.eye(scale.size))) for h in (0, 1e-6, -1e-6)
    )
    assert np.isfinite(value)
    assert value == pytest.approx(here[0], rel=1e-12)
    np.testing.assert_allclose(slope, (up - down) / 2e-6, rtol=1e-6, atol=1e-7)
