"""Queries that once wasted work or tripped on a node. Work is counted in tables, not in seconds."""

import numpy as np
import pytest
from scipy import integrate, optimize, stats

import bayesc
from bayesc.queries.expectation import Integrator
from bayesc.queries.tables import Tables

TWO = "m ~ Normal(0, 2); y ~ Normal(m, 1); observe y = 0.8; r ~ Gamma(3, rate=1); k ~ Poisson(r * 2); observe k = 4"
M, R = stats.norm(0.64, 0.8**0.5), stats.gamma(7, scale=1 / 3)


@pytest.fixture
def tables(monkeypatch):
    """Those that have been finished."""
    built, build = [], Tables.of

    def counted(self, node):
        built.append(build(self, node))
        return built[-1]

    monkeypatch.setattr(Tables, "of", counted)
    return built


def test_quantiles_share_the_table_of_the_summary(tables):
    answer = bayesc.compile(f"{TWO}; d = m * r; low = Q(d, 0.025); middle = Q(d, 0.5)").fit().to_dict()
    assert len(tables) == 1
    assert answer["queries"]["middle"]["value"] == pytest.approx(answer["variables"]["d"]["median"], abs=1e-9)
    assert R.expect(lambda r: M.cdf(answer["queries"]["low"]["value"] / r)) == pytest.approx(0.025, abs=1e-7)


@pytest.mark.parametrize(("groups", "rates"), [(20, "Gamma(2, 1)"), (3, "Normal(4, 1)")])
def test_no_table_is_built_for_what_must_be_drawn(tables, groups, rates):
    spec = f"p ~ Dirichlet({[3] * groups}); r[g] ~ {rates}; y ~ {'Poisson(r[g])' if groups > 3 else 'Normal(r[g], 1)'}"
    post = bayesc.compile(spec).fit({"g": range(groups), "y": range(3, 3 + groups)})
    assert post["p[0] * r[0] / sum(p * r)"].method == "mcmc"
    assert not tables


@pytest.mark.parametrize("method", ["exact", "grid"])
def test_a_maximum_inside_a_function_is_tabulated(method):
    found = bayesc.compile(TWO).fit(method=method)["log(max(0.7 * r^2, 0.7 * m + 6))"]
    median = optimize.brentq(lambda x: R.cdf((x / 0.7) ** 0.5) * M.cdf((x - 6) / 0.7) - 0.5, 1, 20)
    assert found.method == "grid"
    assert found.median() == pytest.approx(np.log(median), abs=1e-5)


def test_a_narrow_window_on_one_side_of_a_maximum_is_not_missed():
    level = -1.0001  # just under the top of log(u) - u
    edges = [optimize.brentq(lambda u: np.log(u) - u - level, *ends) / 0.7 for ends in ((0.5, 1), (1, 2))]

    def given(r):
        return R.pdf(r) * M.cdf(np.exp(level + 0.7 * r) - 1)

    exact = integrate.quad(given, 0, edges[0])[0] + integrate.quad(given, edges[1], 40)[0]
    assert bayesc.compile(TWO).fit().prob(f"log(max(m + 1, 0.7 * r)) - 0.7 * r <= {level}") == pytest.approx(
        exact, abs=1e-6
    )


@pytest.mark.parametrize(("prior", "law"), [("Beta(1, 2)", stats.beta(1, 2)), ("Cauchy(3, 2)", stats.cauchy(3, 2))])
@pytest.mark.parametrize("effect", [0, 0.3])
def test_a_node_on_an_integrable_pole_counts_for_nothing(prior, law, effect):
    data = f"; y ~ Bernoulli(0.3 + {effect} / (1 + x^2)); observe y = 1" if effect else ""
    post = bayesc.compile(f"x ~ {prior}{data}").fit()

    def integral(power):
        def integrand(x):
            return law.pdf(x) * (0.3 + effect / (1 + x**2)) * abs(x - 0.5) ** power

        return sum(abs(integrate.quad(integrand, 0.5, end)[0]) for end in law.support())

    assert post.expect("1 / sqrt(abs(x - 0.5))") == pytest.approx(integral(-0.5) / integral(0), rel=1e-6)
    assert post.expect("1 / abs(x - 0.5)") == np.inf


def test_no_closed_form_is_sought_for_the_maximum_of_a_series(monkeypatch):
    monkeypatch.setattr(Integrator, "_of_lane", lambda *_: pytest.fail("an integral over 9 Normals was begun"))
    model = bayesc.compile("x[first] ~ Normal(0, 1); x[t] ~ Normal(x[t - 1], 1); y ~ Normal(x[t], 1)")
    y = np.sin(np.arange(9))
    covariance = np.linalg.inv(np.linalg.inv(np.minimum.outer(range(1, 10), range(1, 10))) + np.eye(9))
    expected = np.random.default_rng(0).multivariate_normal(covariance @ y, covariance, 20_000).max(1).mean()
    assert model.fit({"t": range(9), "y": y}, seed=1)["max(x)"].mean() == pytest.approx(expected, abs=0.03)
