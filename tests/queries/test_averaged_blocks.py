import numpy as np
import pytest
from scipy import stats

import bayesc

SPEC = """
sigma ~ HalfNormal(1); a ~ HalfNormal(0.5); b ~ HalfNormal(0.1)
slope[first] ~ Normal(0, 1); slope[t] ~ Normal(slope[t - 1], b)
level[first] ~ Normal(0, 5); level[t] ~ Normal(level[t - 1] + slope[t - 1], a)
y ~ Normal(level[t], sigma)
"""
STEPS = 40


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    level = (rng.normal(0, 0.05, STEPS).cumsum() + rng.normal(0, 0.2, STEPS)).cumsum()
    return {"t": np.arange(STEPS), "y": rng.normal(level, 0.7)}


def by_importance_sampling(y, count=3000):
    """Weights over draws of the prior, and the means and sds of the slope at each, from dense covariances."""
    scales = stats.halfnorm.ppf(stats.qmc.Halton(3, seed=0).random(count)) * [1, 0.5, 0.1]
    sigma, a, b = scales.T[..., None, None] ** 2
    walk, sums = np.minimum.outer(*[np.arange(STEPS)] * 2), np.tri(STEPS, k=-1)
    slope = 1 + b * walk
    outcome = 25 + a * walk + sums @ slope @ sums.T + sigma * np.eye(STEPS)
    inverse, across = np.linalg.inv(outcome), slope @ sums.T
    weights = np.exp(-0.5 * (np.linalg.slogdet(outcome)[1] + inverse @ y @ y))
    variances = np.diagonal(slope - across @ inverse @ across.mT, axis1=1, axis2=2)
    return weights / weights.sum(), across @ inverse @ y, np.sqrt(variances)


def test_elements_under_a_sampler_against_dense_algebra(data):
    weights, means, sds = by_importance_sampling(data["y"])
    mean = weights @ means
    sd = np.sqrt(weights @ (sds**2 + (means - mean) ** 2))
    slope = bayesc.compile(SPEC).fit(data, method="mcmc", seed=1)["slope"]
    assert len(slope.weights) <= 1024
    assert np.abs((slope.mean() - mean) / sd).max() < 0.06 and np.allclose(slope.sd(), sd, rtol=0.05)
    assert np.allclose(weights @ stats.norm.cdf(slope.quantile(0.05), means, sds), 0.05, atol=0.01)
    entries = slope.summaries()
    assert all(one["method"] == "mcmc" and one["ess_bulk"] > 1500 and one["r_hat"] < 1.01 for one in entries)
    assert slope[7].summaries()[0]["mcse"] == entries[7]["mcse"]
