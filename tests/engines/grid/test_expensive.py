"""Grids over large blocks and processes, against plain quadrature of the dense marginal likelihood."""

import numpy as np
import pytest
from scipy import special, stats

import bayesc
from bayesc.numerics import effort


def by_quadrature(covariance_at, y, priors, centres, sds, nodes=31):
    """For y ~ Normal(0, a^2 K(u) + s^2): the evidence, the means of (a, u, s), and the signal's means and sds."""
    z = np.linspace(-2.2, 2.2, nodes)
    a, u, s = (centre * np.exp(sd * 2 * np.sinh(z)) for centre, sd in zip(centres, sds, strict=True))
    widths = [
        p.pdf(x) * x * sd * 2 * np.cosh(z) * (z[1] - z[0]) for p, x, sd in zip(priors, (a, u, s), sds, strict=True)
    ]
    logs, firsts, seconds = np.empty((nodes,) * 3), [], []
    for k in range(nodes):
        values, vectors = np.linalg.eigh(covariance_at(u[k]))
        signal, projected = a[:, None, None] ** 2 * np.maximum(values, 0), vectors.T @ y
        total = signal + s[:, None] ** 2
        logs[:, k] = -0.5 * (np.log(2 * np.pi * total) + projected**2 / total).sum(-1)
        firsts.append(signal / total * projected @ vectors[:9].T)
        seconds.append(firsts[-1] ** 2 + signal / total * s[:, None] ** 2 @ vectors[:9].T ** 2)
    logs += np.log(np.einsum("i,j,k->ijk", *widths))
    weights = special.softmax(logs)
    mean, square = (np.einsum("ijk,jikp->p", weights, np.array(x)) for x in (firsts, seconds))
    means = weights.sum((1, 2)) @ a, weights.sum((0, 2)) @ u, weights.sum((0, 1)) @ s
    return special.logsumexp(logs), means, mean, np.sqrt(square - mean**2)


def assert_agrees(spec, data, covariance_at, priors):
    taken = []
    with effort.heard_by(taken.append):
        posterior = bayesc.compile(spec).fit(data)
    assert posterior.method == "grid" and not posterior.problems
    centres, sds = (np.array([getattr(posterior[name], what)() for name in "aus"]) for what in ("median", "sd"))
    evidence, means, mean, sd = by_quadrature(covariance_at, data["y"], priors, centres, sds / centres)
    assert posterior.log_evidence == pytest.approx(evidence, abs=1e-5)
    assert (np.abs([posterior[name].mean() for name in "aus"] - np.array(means)) < 1e-4 * sds).all()
    assert (np.abs(posterior["signal"].mean()[:9] - mean) < 1e-4 * sd).all()
    assert posterior["signal"].sd()[:9] == pytest.approx(sd, rel=1e-4)
    return len(taken)


PRIORS = "a ~ LogNormal(0, 0.5); u ~ LogNormal(0, 0.5); s ~ HalfNormal(1); "
LAWS = stats.lognorm(0.5), stats.lognorm(0.5), stats.halfnorm()


@pytest.mark.parametrize("thin", [False, True])
def test_a_process(thin, monkeypatch):
    monkeypatch.setattr("bayesc.numerics.processes.dense._THIN_FROM", 100 if thin else 1000)
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 7, 220))
    spec = PRIORS + "f[x] ~ GaussianProcess(0, ExpQuad(a, u)); signal = f[x]; y ~ Normal(signal, s)"
    data = {"x": x, "y": np.sin(2 * x) + rng.normal(0, 0.3, 220)}
    assert assert_agrees(spec, data, lambda u: np.exp(-(((x[:, None] - x) / u) ** 2) / 2), LAWS) < 600


def test_crossed_effects_are_searched_on_an_estimate(monkeypatch):
    monkeypatch.setattr("bayesc.engines.grid.target._EXPENSIVE", 0)
    monkeypatch.setattr("bayesc.engines.grid.lattice.WORTH_GUESSING", 0)
    monkeypatch.setattr("bayesc.numerics.many_points._WORTH_ESTIMATING", 0)
    monkeypatch.setattr("bayesc.numerics.orderings._LEAST_TAIL", 20)
    monkeypatch.setattr("bayesc.numerics.least_squares._ROTATIONS_PAY", 0)
    rng = np.random.default_rng(1)
    i, j = np.arange(400) % 60, rng.permutation(400) % 40
    spec = PRIORS + "g[i] ~ Normal(0, a); h[j] ~ Normal(0, a * u); signal = g[i] + h[j]; y ~ Normal(signal, s)"
    data = {"i": i, "j": j, "y": rng.normal(size=60)[i] + rng.normal(size=40)[j] + rng.normal(0, 0.7, 400)}
    assert assert_agrees(spec, data, lambda u: np.equal.outer(i, i) + u**2 * np.equal.outer(j, j), LAWS) < 600
