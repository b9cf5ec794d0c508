"""Families of vectors and matrices, against SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bayesc import families
from bayesc.expr import numeric, ops

MU, ALPHA, SHARES = np.array([1.0, -2, 0.5]), np.array([2.0, 0.8, 5]), np.array([0.2, 0.3, 0.5])
COV = np.array([[2, 0.6, -0.3], [0.6, 1, 0.2], [-0.3, 0.2, 1.5]])
TABLE = {
    "Dirichlet": ((ALPHA,), stats.dirichlet(ALPHA)),
    "Multinomial": ((12, SHARES), stats.multinomial(12, SHARES)),
    "DirichletMultinomial": ((12, ALPHA), stats.dirichlet_multinomial(ALPHA, 12)),
    "MvNormal": ((MU, COV), stats.multivariate_normal(MU, COV)),
    "MvStudentT": ((12, MU, COV), stats.multivariate_t(MU, COV, 12)),
    "Wishart": ((6, COV), stats.wishart(6, COV)),
    "InverseWishart": ((22, COV), stats.invwishart(22, COV)),
}
COUNT = 20_000


@pytest.fixture(params=TABLE)
def row(request):
    args, oracle = TABLE[request.param]
    family = families.named(request.param)
    law = family(*args)
    draws = np.moveaxis(law.draw({}, law.shape, COUNT, np.random.default_rng(3)), -1, 0)
    return family, [np.asarray(arg, float) for arg in args], oracle, draws


def log_density_of(oracle, x):
    return oracle.logpmf(x) if hasattr(oracle, "logpmf") else oracle.logpdf(x)


def test_the_table_holds_every_such_family():
    assert set(TABLE) == {name for name in families.built_in() if families.named(name).support.rank}


def test_density(row):
    family, args, oracle, draws = row
    expected = [log_density_of(oracle, x) for x in draws[:4]]
    assert family.support.contains(draws).all()
    assert_allclose(family.log_density(numeric, draws[:4], *args), expected)
    assert_allclose(family(*args).log_density(ops.as_node(draws[:4])).value, expected)
    assert_allclose(log_density_of(family.to_scipy(stats, *args), draws[0]), expected[0])


def test_draws_have_the_moments(row):
    family, args, _, draws = row
    variance = family.variance(*args)
    assert (np.abs(draws.mean(axis=0) - family.mean(*args)) < 4 * np.sqrt(variance / COUNT)).all()
    assert_allclose(draws.var(axis=0), variance, rtol=0.08)


def test_draws_follow_the_law_of_each_element(row):
    family, args, _, draws = row
    own, own_args = family.elements(*args)
    values = np.diagonal(draws, axis1=1, axis2=2) if family.support.rank == 2 else draws
    at = own.tails.quantile(0.7, *own_args)
    assert_allclose(np.mean(values <= at, axis=0), own.tails.cdf(at, *own_args), atol=0.015)


@pytest.mark.parametrize("name", ["Wishart", "InverseWishart"])
def test_matrix_moments(name):
    (nu, scale), oracle = TABLE[name]
    family = families.named(name)
    assert_allclose([family.mean(nu, scale), family.variance(nu, scale)], [oracle.mean(), oracle.var()])


@pytest.mark.parametrize(
    "fact", [fact for fact in families.compounds() if fact.mixing in TABLE], ids=lambda fact: fact.argument
)
def test_a_compound_is_the_average_over_its_argument(fact):
    others, x = {
        "Categorical": ({}, 1.0),
        "Multinomial": ({"n": 4}, [1.0, 1, 2]),
        "MvNormal": ({"cov": COV} if fact.argument == "mu" else {"mu": MU}, MU + 0.1),
    }[fact.likelihood]
    args, mixing = TABLE[fact.mixing]
    given = families.named(fact.likelihood)(**others, **{fact.argument: mixing.rvs(COUNT, random_state=1)})
    law = fact.law(*map(ops.as_node, [*args, *others.values()]))
    expected = np.exp(given.log_density(ops.as_node(x)).value).mean()
    assert np.exp(law.log_density(ops.as_node(x)).value) == pytest.approx(expected, rel=0.03)
