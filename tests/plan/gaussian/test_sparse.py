"""Series, crossed effects and maps against the dense formulas for a Normal vector."""

import numpy as np
import pytest
from scipy import stats

import bayesc

RNG = np.random.default_rng(0)
T = np.arange(120)
WALK = 9 + 0.25 * np.minimum.outer(T, T)  # the covariance of a level that starts with an sd of 3
Y = RNG.normal(RNG.normal(0, 0.5, len(T)).cumsum())
LEVEL = "x[first] ~ Normal({start}, 3); x[t] ~ Normal(x[t - 1], 0.5); y ~ Normal(x[t], 1)\n"


def conditioned(prior, design, y):
    """The log evidence, the mean and the covariance, under noise of sd 1."""
    whole = design @ prior @ design.T + np.eye(len(y))
    gain = np.linalg.solve(whole, design @ prior).T
    return stats.multivariate_normal.logpdf(y, cov=whole), gain @ y, prior - gain @ design @ prior


@pytest.mark.parametrize("start", [0, 10**9])
def test_a_level_and_its_combinations(start):
    asked = "rise = x[last] - x[10]; total = sum(x); both = P(x[50] > x[40] and x[60] > x[50])"
    model = bayesc.compile(LEVEL.format(start=start) + asked)
    posterior, (evidence, mean, covariance) = model.fit({"t": T, "y": Y + start}), conditioned(WALK, np.eye(120), Y)
    assert posterior.method == "exact"
    assert posterior.log_evidence == pytest.approx(evidence, abs=1e-5)
    assert np.allclose(posterior["x"].mean() - start, mean, atol=1e-6)
    assert np.allclose(posterior["x"].sd() ** 2, covariance.diagonal())
    for name, row in {"rise": 1.0 * (T == 119) - (T == 10), "total": np.ones(120)}.items():
        assert posterior[name].method == "exact"
        assert posterior[name].mean() - start * row.sum() == pytest.approx(row @ mean, abs=1e-4)
        assert posterior[name].sd() ** 2 == pytest.approx(row @ covariance @ row)
    falls = -np.diff(np.eye(120)[[40, 50, 60]], axis=0)
    both = stats.multivariate_normal.cdf([0, 0], falls @ mean, falls @ covariance @ falls.T)
    assert posterior.to_dict()["queries"]["both"]["value"] == pytest.approx(both, abs=1e-4)


def test_a_mixture_over_an_unknown_autocorrelation():
    spec = "r ~ Uniform(0, 0.99); x[first] ~ Normal(0, 1 / sqrt(1 - r^2)); x[t] ~ Normal(r * x[t - 1], 1)"
    posterior = bayesc.compile(spec + "; y ~ Normal(x[t], 1)").fit({"t": T, "y": Y})
    nodes, widths = np.polynomial.legendre.leggauss(60)
    priors = (r ** np.abs(T[:, None] - T) / (1 - r**2) for r in 0.495 * (nodes + 1))
    logs, means, covariances = map(np.array, zip(*(conditioned(one, np.eye(120), Y) for one in priors), strict=True))
    weights = np.exp(logs) * widths / 2
    assert posterior.log_evidence == pytest.approx(np.log(weights.sum()), abs=1e-4)
    mean, square = (np.average(x, 0, weights) for x in (means, means**2 + covariances.diagonal(0, 1, 2)))
    assert np.allclose(posterior["x"].mean(), mean, atol=1e-4)
    assert np.allclose(posterior["x"].sd() ** 2, square - mean**2, atol=1e-4)


def test_a_variance_that_every_row_shares_is_conjugate():
    spec = "v ~ InverseGamma(3, 2); x[first] ~ Normal(0, var=9 * v); x[t] ~ Normal(x[t - 1], var=0.25 * v)"
    posterior = bayesc.compile(spec + "; y ~ Normal(x[t], var=v)").fit({"t": T, "y": Y})
    _, mean, covariance = conditioned(WALK, np.eye(120), Y)
    variance = (2 + Y @ (Y - mean) / 2) / (3 + 60 - 1)
    assert posterior.method == "exact"
    assert posterior.log_evidence == pytest.approx(stats.multivariate_t.logpdf(Y, 0 * Y, (WALK + np.eye(120)) / 1.5, 6))
    assert posterior["v"].mean() == pytest.approx(variance)
    assert np.allclose(posterior["x"].mean(), mean)
    assert np.allclose(posterior["x"].sd() ** 2, variance * covariance.diagonal())


def test_a_shared_variance_is_conjugate_beside_an_unknown_ratio():
    g, h, y = T[:60] // 6, T[:60] % 7, Y[:60]
    spec = """v ~ InverseGamma(2, 1); r ~ HalfNormal(3)
        u[g] ~ Normal(0, var=v * r); w[h] ~ Normal(0, var=v * r); y ~ Normal(u[g] + w[h], var=v)"""
    posterior, ratios = bayesc.compile(spec).fit({"g": g, "h": h, "y": y}), np.arange(0.025, 20, 0.05)
    alike = 1.0 * np.equal.outer(g, g) + np.equal.outer(h, h)
    masses = [stats.multivariate_t.pdf(y, shape=(r * alike + np.eye(60)) / 2, df=4) for r in ratios]
    assert posterior.log_evidence == pytest.approx(np.log(0.05 * stats.halfnorm.pdf(ratios, 0, 3) @ masses), abs=1e-4)
    assert "v: integrated out" in posterior.summary()


def test_crossed_effects_beside_a_map():
    cells = np.arange(64).reshape(8, 8)
    one, other = np.r_[cells[1:].flat, cells[:, 1:].flat], np.r_[cells[:-1].flat, cells[:, :-1].flat]
    area, item, y = RNG.permutation(np.arange(400) % 64), np.arange(400) % 30, RNG.normal(size=400)
    spec = "u[area] ~ ICAR(2, edges=[one, other]); v[item] ~ Normal(0, 0.5); y ~ Normal(u[area] + v[item], 1)"
    model = bayesc.compile(spec)
    data = [{"area": area, "item": item, "y": y}, {"one": one, "other": other}]
    differences, prior = np.eye(64)[one] - np.eye(64)[other], 0.25 * np.eye(94)
    prior[:64, :64] = 4 * np.linalg.pinv(differences.T @ differences)
    evidence, mean, covariance = conditioned(prior, np.hstack([np.eye(64)[area], np.eye(30)[item]]), y)
    posterior = model.fit(data)
    assert posterior.log_evidence == pytest.approx(evidence)
    assert np.allclose(np.r_[posterior["u"].mean(), posterior["v"].mean()], mean)
    assert np.allclose(posterior["u"].sd() ** 2, covariance.diagonal()[:64])


def test_a_panel_with_many_sds_stays_integrated_out_under_nuts():
    spec = "tau[g] ~ LogNormal(-1, 0.7); x[g, first] ~ Normal(0, 5); x[g, t] ~ Normal(x[g, t - 1], tau[g])"
    steps = np.random.default_rng(0).normal(0, 0.5, (18, 20))
    data = {"g": np.repeat(np.arange(18), 20), "t": np.tile(np.arange(20), 18), "y": steps.cumsum(1).ravel()}
    posterior = bayesc.compile(spec + "; s ~ LogNormal(-1, 0.001); y ~ Normal(x[g, t], s)").fit(data, seed=0)
    assert [result.part.dimension for result in posterior.results] == [19]
    taus, walk = np.exp(np.linspace(-5, 2, 80)), np.minimum.outer(np.arange(20), np.arange(20))
    laws = (stats.multivariate_normal(cov=25 + tau**2 * walk + np.exp(-2) * np.eye(20)) for tau in taus)
    weights = np.array([law.pdf(steps.cumsum(1)) for law in laws]).T * stats.norm.pdf(np.log(taus), -1, 0.7)
    errors = posterior["tau"].mean() - weights @ taus / weights.sum(1)
    assert (np.abs(errors) < 0.1 * posterior["tau"].sd()).all()


def test_explain_names_the_elimination():
    model = bayesc.compile(LEVEL.format(start=0))
    assert "Givens rotations: banded" in str(model.explain({"t": T, "y": Y}))


def test_a_flat_start_beside_a_flat_intercept_is_refused():
    model = bayesc.compile("a ~ Flat(); x[first] ~ Flat(); x[t] ~ Normal(x[t - 1], 0.3); y ~ Normal(a + x[t], 1)")
    with pytest.raises(bayesc.errors.ImproperError):
        model.fit({"t": T, "y": Y})


@pytest.mark.parametrize("spread", [1e4, 1e6])
def test_crossed_sds_far_apart_are_right(monkeypatch, spread):
    rng = np.random.default_rng(0)
    i, j = rng.integers(60, size=700), rng.integers(40, size=700)
    data = {"i": i, "j": j, "y": spread * rng.normal(size=60)[i] + rng.normal(size=40)[j] + rng.normal(size=700)}
    model = bayesc.compile(
        "mu ~ Normal(0, 1e7); tau ~ LogNormal(0, 10); a[i] ~ Normal(0, tau); b[j] ~ Normal(0, 1)\n"
        "y ~ Normal(mu + a[i] + b[j], 1)"
    )
    by_rotations = model.fit(data)["tau"]
    for limit in ("_SPARE_STEPS", "_ROTATIONS_PAY"):  # as in a block that is too large for rotations
        monkeypatch.setattr(f"bayesc.numerics.least_squares.{limit}", 0)
    assert "Cholesky" in str(model.explain(data))
    posterior = model.fit(data, seed=1)
    assert not posterior.problems
    assert posterior["tau"].mean() == pytest.approx(by_rotations.mean(), rel=1e-5)
    assert posterior["tau"].sd() == pytest.approx(by_rotations.sd(), rel=1e-4)
