"""Long densities that are summed with a point in each vector lane, against SciPy."""

from itertools import product

import numpy as np
import pytest
from scipy import special, stats

import bayesc
from bayesc.engines.mcmc.in_lanes import InLanes
from bayesc.engines.mcmc.target import Target
from bayesc.engines.mcmc.workers import Workers
from bayesc.engines.result import Options
from bayesc.model import elaborate
from bayesc.plan import plan

STEPS = 1200
RNG = np.random.default_rng(0)
X = RNG.normal(size=(STEPS, 3))
STATES = (RNG.random(STEPS) < 0.1).cumsum() % 2
Y = RNG.normal(2.0 * STATES, 1 - 0.3 * STATES)
SEEN = np.isin(np.arange(STEPS), [0, STEPS - 1]) | (RNG.random(STEPS) < 0.9)
FLAGS = 1.0 * (RNG.logistic(size=STEPS) < X @ [1, -1, 0])
CHAIN = """mu ~ Ordered(Normal(0, 5), size=2); s ~ HalfNormal(2, size=2); moves ~ Dirichlet([1, 1], size=2)
z[first] ~ Categorical([0.5, 0.5]); z[t] ~ Categorical(moves[z[t - 1]]); y ~ Normal(mu[z[t]], s[z[t]])"""


def forward_backward(mu, s, moves, seen):
    """The log likelihood and the smoothed chance of state 1, with the draws in the last axis."""
    emitted = np.where(seen[:, None, None], stats.norm.pdf(Y[:, None, None], mu, s), 1)
    ahead, total, filtered = np.full(mu.shape, 0.5), 0, []
    for own in emitted:
        total = total + np.log((ahead * own).sum(0))
        filtered.append(ahead * own / (ahead * own).sum(0))
        ahead = np.einsum("ad,abd->bd", filtered[-1], moves)
    later, smoothed = np.ones(mu.shape), []
    for own, known in zip(emitted[::-1], filtered[::-1], strict=True):
        smoothed.append((known * later)[1] / (known * later).sum(0))
        later = np.einsum("abd,bd->ad", moves, own * later / later.sum(0))
    return total, np.array(smoothed[::-1])


def of_chain(seen):
    def log_density(v):
        prior = stats.norm.logpdf(v["mu"], 0, 5).sum(0) + stats.halfnorm.logpdf(v["s"], 0, 2).sum(0)
        return prior + forward_backward(v["mu"], v["s"], v["moves"], seen)[0]

    return log_density


def of_logistic(v):
    log_odds = v["a"] + X @ v["b"]
    rows = special.log_expit((2 * FLAGS - 1)[:, None] * log_odds)
    return rows.sum(0) + stats.norm.logpdf(v["a"]) + stats.norm.logpdf(v["b"]).sum(0)


def of_garch(v):
    variance, total = 0.25, -(v["m"] ** 2) / 2 - v["c"] ** 2 / 2
    for y in Y:
        total = total + stats.norm.logpdf(y, v["m"], np.sqrt(variance))
        variance = v["c"] + v["a"] * (y - v["m"]) ** 2 + v["b"] * variance
    return total


MODELS = {
    "a chain": (CHAIN, {"t": np.arange(STEPS), "y": Y}, of_chain(np.ones(STEPS, bool))),
    "a chain with gaps": (CHAIN, {"t": np.flatnonzero(SEEN), "y": Y[SEEN]}, of_chain(SEEN)),
    "logistic": (
        "a ~ Normal(0, 1); b ~ Normal(0, 1, size=3); y ~ Bernoulli(logit=a + X @ b)",
        {"X": X, "y": FLAGS},
        of_logistic,
    ),
    "GARCH": (
        """m ~ Normal(0, 1); c ~ HalfNormal(1); a ~ Uniform(0, 1); b ~ Uniform(0, 1); v[first] = 0.25
        v[t] = c + a * (y[t - 1] - m)^2 + b * v[t - 1]; y[t] ~ Normal(m, var=v[t])""",
        {"t": np.arange(STEPS), "y": Y},
        of_garch,
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_density_and_its_gradient(name):
    spec, data, log_density = MODELS[name]
    model = bayesc.compile(spec)
    (part,) = plan(elaborate(model.program, model.bind(data)))
    plain = Target(part, Workers(Options()))
    target, points = InLanes.of(plain), np.random.default_rng(1).normal(0, 0.7, (11, plain.size))
    jacobians = bayesc.expr.Program([change.log_jacobian for change in plain.scale.changes])(plain._values(points))
    gaps = target.log_density(points) - sum(jacobians) - log_density(plain.natural(points))
    assert np.ptp(gaps) < 1e-8
    values, gradients = target.with_gradient(points)
    assert values == pytest.approx(plain.log_density(points), rel=1e-12)
    for axis, step in enumerate(1e-5 * np.eye(plain.size)):
        change = plain.log_density(points + step) - plain.log_density(points - step)
        assert gradients[:, axis] == pytest.approx(change / 2e-5, rel=1e-5, abs=1e-4)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_smoothed_states_are_within_their_stated_errors(monkeypatch, seed):
    monkeypatch.setattr("bayesc.queries.by_draws.states._FIRST_STEPS", 32 * STEPS)
    post = bayesc.compile(CHAIN).fit(MODELS["a chain"][1], seed=seed)
    draws = post.results[0].values
    truth = forward_backward(draws["mu"], draws["s"], draws["moves"], np.ones(STEPS, bool))[1].mean(1)
    means, errors = (np.array([entry[key] for entry in post["z"].summaries()]) for key in ("mean", "mcse"))
    assert not post.problems and errors.max() < 0.01
    assert np.mean(np.abs(means - truth) < 3 * errors + 1e-6) > 0.98


def test_a_regression_that_is_nearly_normal_against_gauss_hermite():
    x = np.random.default_rng(3).normal(size=(20_000, 4))
    y = 1.0 * (np.random.default_rng(4).logistic(size=len(x)) < x @ [1, -0.5, 0.2, 0])
    post = bayesc.compile("b ~ Normal(0, 1, size=4); y ~ Bernoulli(logit=X @ b)").fit({"X": x, "y": y}, seed=1)
    (result,), centre = post.results, np.zeros(4)
    for _ in range(8):
        p = special.expit(x @ centre)
        covariance = np.linalg.inv((x.T * p * (1 - p)) @ x + np.eye(4))
        centre += covariance @ (x.T @ (y - p) - centre)
    nodes, weights = (np.array(list(product(each, repeat=4))) for each in special.roots_hermitenorm(4))
    points = centre + nodes @ (root := np.linalg.cholesky(covariance)).T
    logs = special.log_expit((2 * y - 1) * (points @ x.T)).sum(1) + stats.norm.logpdf(points).sum(1)
    logs += np.log(weights).sum(1) + (nodes**2).sum(1) / 2 + np.log(np.diag(root)).sum()
    mean = special.softmax(logs) @ points
    assert result.statistics["accepted"].mean() > 0.98 and not post.problems
    assert (np.abs(post["b"].mean() - mean) < 4 * result.diagnostics["b"].mcse).all()
    assert post["b"].sd() == pytest.approx(np.sqrt(special.softmax(logs) @ (points - mean) ** 2), rel=0.06)
    assert result.log_evidence == pytest.approx(special.logsumexp(logs), abs=4 * result.log_evidence_error)
