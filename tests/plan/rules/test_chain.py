"""Discrete chains against a sum over every path."""

from itertools import product

import numpy as np
import pytest
from scipy import special, stats

import bayesc
from bayesc.errors import MethodError

MOVES = np.array([[0.7, 0.2, 0.1], [0.3, 0.5, 0.2], [0.1, 0.3, 0.6]])
START, MU = np.array([0.5, 0.3, 0.2]), np.array([-1.0, 0.5, 2.0])
KNOWN = f"moves = {MOVES.tolist()}; mu = {MU.tolist()}; "
CHAIN = KNOWN + f"z[first] ~ Categorical({START.tolist()}); z[t] ~ Categorical(moves[z[t - 1]]); "
T, Y, X = np.arange(6), np.array([-0.8, 0.1, 2.4, 1.1, 0.3, -1.5]), np.array([1.0, 0, 2, 4, 1, 0])
PATHS, COINS = (np.array(list(product(range(k), repeat=6))) for k in (3, 2))
PRIOR = np.log(START[PATHS[:, 0]]) + np.log(MOVES[PATHS[:, :-1], PATHS[:, 1:]]).sum(1)
EMITTED = stats.norm.logpdf(Y, MU[PATHS])
ONE_WAY = np.array([[0.6, 0.4, 0], [0, 0.7, 0.3], [0, 0, 1]])

with np.errstate(divide="ignore"):
    MODELS = {
        "plain": (CHAIN + "y ~ Normal(mu[z[t]], 1)", {}, PRIOR + EMITTED.sum(1)),
        "gaps, shared steps and any order": (
            CHAIN + "y ~ Normal(mu[z[t]], 1)",
            {"t": [5, 0, 2, 2, 3, 1], "y": [*Y[:5], np.nan]},
            PRIOR + stats.norm.logpdf(Y[:5], MU[PATHS[:, [5, 0, 2, 2, 3]]]).sum(1),
        ),
        "two outcomes": (
            CHAIN + "y ~ Normal(mu[z[t]], 1); x ~ Poisson(1 + z[t])",
            {"x": X},
            PRIOR + EMITTED.sum(1) + stats.poisson.logpmf(X, 1 + PATHS).sum(1),
        ),
        "a categorical outcome": (
            CHAIN + "y ~ Categorical(moves[z[t]])",
            {"y": [0, 2, 1, 1, 0, 2]},
            PRIOR + np.log(MOVES[PATHS, [0, 2, 1, 1, 0, 2]]).sum(1),
        ),
        "autoregressive": (
            CHAIN + "y[t] ~ Normal(mu[z[t]] + 0.5 * (y[t - 1] - mu[z[t - 1]]), 1)",
            {},
            PRIOR + stats.norm.logpdf(Y[1:], MU[PATHS[:, 1:]] + 0.5 * (Y[:-1] - MU[PATHS[:, :-1]])).sum(1),
        ),
        "moves that vary": (
            "z[first] ~ Bernoulli(0.3); z[t] ~ Bernoulli(logit=2 * z[t - 1] - 0.5 * x); y ~ Normal(z[t], 1)",
            {"x": X},
            stats.bernoulli.logpmf(COINS[:, 0], 0.3)
            + stats.bernoulli.logpmf(COINS[:, 1:], special.expit(2 * COINS[:, :-1] - 0.5 * X[1:])).sum(1)
            + stats.norm.logpdf(Y, COINS).sum(1),
        ),
        "one way, against all odds": (
            f"mu = {MU.tolist()}; moves = {ONE_WAY.tolist()}; z[first] ~ Categorical([1, 0, 0]); "
            "z[t] ~ Categorical(moves[z[t - 1]]); y ~ Normal(mu[z[t]], 0.02)",
            {},
            np.log((PATHS[:, 0] == 0) * ONE_WAY[PATHS[:, :-1], PATHS[:, 1:]].prod(1))
            + stats.norm.logpdf(Y, MU[PATHS], 0.02).sum(1),
        ),
        "a range that moves": (
            "z[first] ~ Binomial(2, 0.9); z[t] ~ Binomial(z[t - 1], 0.8); y ~ Normal(z[t], 1)",
            {},
            stats.binom.logpmf(PATHS[:, 0], 2, 0.9)
            + stats.binom.logpmf(PATHS[:, 1:], PATHS[:, :-1], 0.8).sum(1)
            + stats.norm.logpdf(Y, PATHS).sum(1),
        ),
        "two steps back": (
            "z[first] ~ Bernoulli(0.3); z[t] ~ Bernoulli(0.1 + 0.5 * z[t - 1] + 0.3 * z[t - 2]); y ~ Normal(z[t], 1)",
            {},
            stats.bernoulli.logpmf(COINS[:, :2], 0.3).sum(1)
            + stats.bernoulli.logpmf(COINS[:, 2:], 0.1 + 0.5 * COINS[:, 1:-1] + 0.3 * COINS[:, :-2]).sum(1)
            + stats.norm.logpdf(Y, COINS).sum(1),
        ),
        "three states, and an outcome that reads two steps back": (
            CHAIN + "y[t] ~ Normal(mu[z[t]] + 0.5 * (y[t - 2] - mu[z[t - 2]]), 1)",
            {},
            PRIOR + stats.norm.logpdf(Y[2:], MU[PATHS[:, 2:]] + 0.5 * (Y[:-2] - MU[PATHS[:, :-2]])).sum(1),
        ),
        "four steps back, which do not divide the series": (
            "z[first] ~ Bernoulli(0.3); z[t] ~ Bernoulli(0.1 + 0.2 * sum(z[t - seq(1, 4)])); y ~ Normal(z[t], 1)",
            {},
            stats.bernoulli.logpmf(COINS[:, :4], 0.3).sum(1)
            + sum(stats.bernoulli.logpmf(COINS[:, t], 0.1 + 0.2 * COINS[:, t - 4 : t].sum(1)) for t in (4, 5))
            + stats.norm.logpdf(Y, COINS).sum(1),
        ),
        "a panel": (
            KNOWN + f"z[id, first] ~ Categorical({START.tolist()}); z[id, t] ~ Categorical(moves[z[id, t - 1]]); "
            "y ~ Normal(mu[z[id, t]], 1)",
            {"id": list("aaabcc"), "t": [1, 2, 3, 2, 3, 4]},
            np.log(START[PATHS[:, [0, 3, 4]]]).sum(1)
            + np.log(MOVES[PATHS[:, [0, 1, 4]], PATHS[:, [1, 2, 5]]]).sum(1)
            + EMITTED.sum(1),
        ),
    }


@pytest.mark.parametrize("name", MODELS)
def test_evidence_states_and_paths(name):
    spec, data, log_joint = MODELS[name]
    paths, chances = PATHS if len(log_joint) == len(PATHS) else COINS, special.softmax(log_joint)
    posterior = bayesc.compile(spec).fit({"t": T, "y": Y} | data)
    assert posterior.method == "exact"
    assert posterior.log_evidence == pytest.approx(special.logsumexp(log_joint))
    assert posterior["z"].mean() == pytest.approx(chances @ paths)
    draws = posterior.sample(20_000, np.random.default_rng(1))["z"]
    assert draws.T @ draws / len(draws) == pytest.approx((paths.T * chances) @ paths, abs=0.05)


def test_questions_about_one_step_or_two_neighbours_are_exact():
    asked = "a[t] = P(z[t] == 2); b = P(z[2] > z[3]); c = P(z[3] == 1 | z[2] == 0); d = P(z[1] == z[4])"
    posterior = bayesc.compile(MODELS["plain"][0] + "; " + asked).fit({"t": T, "y": Y}, seed=1)
    chances, z = special.softmax(MODELS["plain"][2]), PATHS.T
    found = {key: entry["value"] for key, entry in posterior.to_dict()["queries"].items()}
    assert [found[f"a[{t}]"] for t in T] == pytest.approx((z == 2) @ chances)
    assert found["b"] == pytest.approx((z[2] > z[3]) @ chances)
    assert found["c"] == pytest.approx(((z[3] == 1) & (z[2] == 0)) @ chances / ((z[2] == 0) @ chances))
    assert found["d"] == pytest.approx((z[1] == z[4]) @ chances, abs=0.01)


@pytest.mark.parametrize(("method", "tolerance"), [("grid", 1e-4), ("mcmc", 0.03)])
def test_an_unknown_beside_the_chain(method, tolerance):
    posterior = bayesc.compile(CHAIN + "b ~ Normal(0, 1); y ~ Normal(mu[z[t]] + b, 1)").fit(
        {"t": T, "y": Y}, method=method, seed=1
    )
    log_joint = PRIOR + stats.multivariate_normal.logpdf(Y - MU[PATHS], cov=np.eye(6) + 1)
    chances = special.softmax(log_joint)
    assert posterior.log_evidence == pytest.approx(special.logsumexp(log_joint), abs=tolerance)
    assert posterior["b"].mean() == pytest.approx(chances @ (Y - MU[PATHS]).sum(1) / 7, abs=tolerance)
    assert posterior["z"].mean() == pytest.approx(chances @ PATHS, abs=tolerance)


def test_explain_names_the_forward_algorithm():
    assert "forward algorithm" in str(bayesc.compile(MODELS["plain"][0]).explain({"t": T, "y": Y}))


def test_a_long_forecast_is_exact():
    spec, _, log_joint = MODELS["plain"]
    posterior = bayesc.compile(spec).fit({"t": T, "y": Y}, ahead=12)
    chances = np.bincount(PATHS[:, -1], special.softmax(log_joint)) @ np.linalg.matrix_power(MOVES, 12)
    assert posterior["y[17]"].mean() == pytest.approx(chances @ MU)
    assert posterior["y[17]"].sd() == pytest.approx(np.sqrt(1 + chances @ MU**2 - (chances @ MU) ** 2))


def test_survival_with_an_unknown_chance_and_no_way_back():
    spec = "s ~ Beta(1, 1); z[first] = 1; z[t] ~ Bernoulli(s * z[t - 1]); y ~ Bernoulli(0.5 * z[t])"
    posterior = bayesc.compile(spec).fit({"t": T, "y": [1, 0, 1, 0, 0, 0]})
    s = np.polynomial.Polynomial([0, 1])
    likelihood = sum(s**last * (1 - s) ** (last < 5) * 0.5 ** (last + 1) for last in range(2, 6))
    assert posterior.log_evidence == pytest.approx(np.log(likelihood.integ()(1)), abs=1e-5)
    assert posterior["s"].mean() == pytest.approx((s * likelihood).integ()(1) / likelihood.integ()(1), abs=1e-5)


def test_a_rare_state_is_no_heavy_tail():
    y = np.random.default_rng(1).normal(5 * (np.arange(60) > 30), 1)
    spec = "mu ~ Normal([0, 5], 1); z[first] ~ Bernoulli(0.5); z[t] ~ Bernoulli(0.05 + 0.9 * z[t - 1]); m[t] = mu[z[t]]"
    assert (
        not bayesc.compile(spec + "; y ~ Normal(m[t], 1)").fit({"t": range(60), "y": y}, method="mcmc", seed=1).problems
    )


def test_two_chains_that_share_an_outcome():
    spec = CHAIN + "w[first] ~ Bernoulli(0.3); w[t] ~ Bernoulli(0.1 + 0.5 * w[t - 1] + 0.1 * z[t - 1]); "
    posterior = bayesc.compile(spec + "y ~ Normal(mu[z[t]] + w[t], 1)").fit({"t": T, "y": Y}, ahead=1, seed=1)
    z, w = PATHS[:, None], COINS[None]
    log_joint = PRIOR[:, None] + stats.bernoulli.logpmf(w[..., 0], 0.3) + stats.norm.logpdf(Y, MU[z] + w).sum(-1)
    log_joint += stats.bernoulli.logpmf(w[..., 1:], 0.1 + 0.5 * w[..., :-1] + 0.1 * z[..., :-1]).sum(-1)
    chances = special.softmax(log_joint)
    assert posterior.log_evidence == pytest.approx(special.logsumexp(log_joint))
    assert posterior["z"].mean() == pytest.approx(chances.sum(1) @ PATHS)
    assert posterior["w"].mean() == pytest.approx(chances.sum(0) @ COINS)
    ahead = (MOVES @ MU)[z[..., -1]] + 0.1 + 0.5 * w[..., -1] + 0.1 * z[..., -1]
    assert posterior["y[6]"].mean() == pytest.approx((chances * ahead).sum(), abs=0.02)


def test_a_chain_that_reaches_too_far_back_is_refused_with_the_reason():
    spec = "z[first] ~ Bernoulli(0.5); z[t] ~ Bernoulli(0.1 + 0.1 * sum(z[t - seq(1, 6)])); y ~ Normal(z[t], 1)"
    with pytest.raises(MethodError, match="24 joint states"):
        bayesc.compile(spec).fit({"t": range(30), "y": np.zeros(30)})
