"""Simulation-based calibration: draw the truth from the prior and data from it, then rank the truth in its posterior.

The ranks are uniform if the posterior is right. NumPy simulates, so the check shares no code with what it checks.

python benchmarks/calibration.py [MODEL ...] [--replications 1000] [--drop-jacobian]
"""

import argparse
import sys
from collections import Counter, defaultdict
from contextlib import contextmanager, nullcontext
from unittest import mock

import numpy as np
from scipy import stats
from scipy.special import expit

import bayesc
from bayesc.expr import ops, reuse
from bayesc.families.domains import interval

DRAWS = 99  # from each posterior
ALARM = 1e-3  # the chance that a right posterior fails, for each model
GROUP, X = np.repeat(np.arange(6), 4), np.linspace(-1, 1, 24)


def coin(rng):
    """p ~ Beta(2, 3); k ~ Binomial(12, p)"""
    p = rng.beta(2, 3)
    return {"p": p}, {"k": rng.binomial(12, p)}


def regression(rng):
    """v ~ InverseGamma(3, 2); b ~ Normal(0, var=v, size=2); y ~ Normal(b[0] + b[1] * x, var=v)"""
    v = 2 / rng.gamma(3)
    b = rng.normal(0, v**0.5, 2)
    return {"v": v, "b": b}, {"x": X, "y": rng.normal(b[0] + b[1] * X, v**0.5)}


def weibull(rng):
    """shape ~ Gamma(4, 2); scale ~ LogNormal(0, 0.5); t ~ Weibull(shape, scale)"""
    shape, scale = rng.gamma(4, 0.5), rng.lognormal(0, 0.5)
    return {"shape": shape, "scale": scale}, {"t": scale * rng.weibull(shape, 6)}


def schools(rng):
    """mu ~ Normal(0, 2); tau ~ HalfNormal(1); a[g] ~ Normal(mu, tau); y ~ Normal(a[g], 2)"""
    mu, tau = rng.normal(0, 2), abs(rng.normal())
    a = rng.normal(mu, tau, 6)
    return {"mu": mu, "tau": tau, "a": a}, {"g": GROUP, "y": rng.normal(a[GROUP], 2)}


def counts(rng):
    """mu ~ Gamma(3, 1); phi ~ Gamma(2, 0.5); y ~ NegativeBinomial(mu=mu, phi=phi)"""
    mu, phi = rng.gamma(3), rng.gamma(2, 2)
    return {"mu": mu, "phi": phi}, {"y": rng.negative_binomial(phi, phi / (phi + mu), 4)}


def logistic(rng):
    """b ~ Normal(0, 1, size=4); y ~ Bernoulli(logit=b[0] + b[1] * x + b[2] * x^2 + b[3] * x^3)"""
    b, x = rng.normal(size=4), np.linspace(-1.5, 1.5, 400)
    return {"b": b}, {"x": x, "y": rng.random(400) < expit(np.polynomial.polynomial.polyval(x, b))}


def nested(rng):
    """s ~ HalfNormal(0.7); t ~ HalfNormal(0.7); c[h] ~ Normal(1, t); a[g] ~ Normal(c[h], s); y ~ Poisson(exp(a[g]))"""
    s, t = np.abs(rng.normal(0, 0.7, 2))
    c = rng.normal(1, t, 3)
    a = rng.normal(np.repeat(c, 2), s)
    return {"s": s, "t": t, "c": c, "a": a}, {"g": GROUP, "h": GROUP // 2, "y": rng.poisson(np.exp(a[GROUP]))}


def labels(rng):
    """w ~ Dirichlet([3, 3, 3]); m ~ Normal([-4, 0, 4], 0.5); z ~ Categorical(w, size=8); y ~ Normal(m[z], 1.5)"""
    w, m = rng.dirichlet([3, 3, 3]), rng.normal([-4, 0, 4], 0.5)
    z = rng.choice(3, 8, p=w)
    return {"w": w, "m": m, "z": z}, {"y": rng.normal(m[z], 1.5)}


def covariance(rng):
    """S ~ InverseWishart(6, [[3, 1], [1, 2]]); b[g] ~ MvNormal([0, 0], S); y ~ Poisson(exp(b[g, 0] + b[g, 1] * x))"""
    S = stats.invwishart.rvs(6, [[3, 1], [1, 2]], random_state=rng)
    b, x = rng.multivariate_normal([0, 0], S, 6), np.tile([-1, -0.3, 0.3, 1], 6)
    return {"S": S, "b": b}, {"g": GROUP, "x": x, "y": rng.poisson(np.exp(b[GROUP, 0] + b[GROUP, 1] * x))}


def ordinal(rng):
    """b ~ Normal(0, 1); c ~ Ordered(Normal(0, 1.5), size=3); levels y = seq(0, 3); y ~ OrderedLogistic(b * x, c)"""
    b, c = rng.normal(), np.sort(rng.normal(0, 1.5, 3))
    return {"b": b, "c": c}, {"x": X, "y": np.digitize(rng.logistic(b * X), c)}


def correlations(rng):
    """R ~ LKJ(3, size=3); s ~ LogNormal(0, 0.3, size=3); y ~ MvNormal([0, 0, 0], sd=s, corr=R)"""
    S = stats.wishart.rvs(2 * 3 + 3 - 1, np.eye(3), random_state=rng)  # with 2 eta + K - 1, its correlations are LKJ
    R, s = S / np.sqrt(np.outer(S.diagonal(), S.diagonal())), rng.lognormal(0, 0.3, 3)
    np.fill_diagonal(R, 1)
    return {"R": R, "s": s}, {"y": rng.multivariate_normal(np.zeros(3), s[:, None] * R * s, 8)}


def slopes(rng):
    """R ~ LKJ(2, size=2); s ~ Gamma(4, 4, size=2); u[g] ~ MvNormal([0, 0], sd=s, corr=R)
    y ~ Normal(u[g, 0] + u[g, 1] * x, 0.5)"""
    r, s = 2 * rng.beta(2, 2) - 1, rng.gamma(4, 0.25, 2)
    R, g, x = np.array([[1, r], [r, 1]]), np.repeat(np.arange(8), 3), np.tile([-1, 0.2, 1], 8)
    u = rng.multivariate_normal([0, 0], s[:, None] * R * s, 8)
    return {"R": R, "s": s, "u": u}, {"g": g, "x": x, "y": rng.normal(u[g, 0] + u[g, 1] * x, 0.5)}


def by_group(rng):
    """f(v) = v - mean(v, by=g); step ~ HalfNormal(1, size=2); y ~ Normal(cumsum(step)[1] * f(x) + sort(step)[0], 1)"""
    step, centred = np.abs(rng.normal(size=2)), X - X.reshape(6, 4).mean(axis=1)[GROUP]
    return {"step": step}, {"g": GROUP, "x": X, "y": rng.normal(step.sum() * centred + step.min())}


def local_level(rng):
    """s ~ HalfNormal(1); tau ~ HalfNormal(0.5); x[first] ~ Normal(0, 3)
    x[t] ~ Normal(x[t - 1], tau); y ~ Normal(x[t], s)"""
    s, tau = np.abs(rng.normal(0, [1, 0.5]))
    x = np.cumsum([rng.normal(0, 3), *rng.normal(0, tau, 79)])
    return {"s": s, "tau": tau, "x": x}, {"t": np.arange(80), "y": rng.normal(x, s)}


def autoregression(rng):
    """c ~ Normal(0, 1); phi ~ Uniform(-0.9, 0.9); y[first] ~ Normal(0, 2); y[t] ~ Normal(c + phi * y[t - 1], 1)"""
    c, phi, y = rng.normal(), rng.uniform(-0.9, 0.9), [rng.normal(0, 2)]
    for _ in range(14):
        y.append(rng.normal(c + phi * y[-1]))
    gaps, seen = [3, 8, 9], np.delete(np.arange(15), [3, 8, 9])
    return {"c": c, "phi": phi, "missing y": np.take(y, gaps)}, {"t": seen, "y": np.take(y, seen)}


def process(rng):
    """m ~ Normal(0, 1); l ~ LogNormal(-0.5, 0.5); s ~ Gamma(4, 10)
    f[x] ~ GaussianProcess(m, ExpQuad(1, l)); y ~ Normal(f[x], s)"""
    m, length, s, x = rng.normal(), rng.lognormal(-0.5, 0.5), rng.gamma(4, 0.1), np.linspace(-1, 1, 6)
    f = rng.multivariate_normal(np.full(6, m), np.exp(-(np.subtract.outer(x, x) ** 2) / (2 * length**2)))
    return {"m": m, "l": length, "s": s, "f": f}, {"x": x[GROUP], "y": rng.normal(f[GROUP], s)}


def hidden_markov(rng):
    """moves ~ Dirichlet([[6, 2], [2, 6]]); m ~ Normal([-1, 2], 0.5); s ~ Gamma(10, 10)
    z[first] ~ Categorical([0.5, 0.5]); z[t] ~ Categorical(moves[z[t - 1]]); y ~ Normal(m[z[t]], s)"""
    moves, m, s = np.array([rng.dirichlet([6, 2]), rng.dirichlet([2, 6])]), rng.normal([-1, 2], 0.5), rng.gamma(10, 0.1)
    z = [rng.choice(2)]
    while len(z) < 20:
        z.append(rng.choice(2, p=moves[z[-1]]))
    return {"moves": moves, "m": m, "s": s, "z": np.array(z)}, {"t": np.arange(20), "y": rng.normal(m[z], s)}


def counts_on_a_walk(rng):
    """tau ~ HalfNormal(0.3); x[first] ~ Normal(1, 1); x[t] ~ Normal(x[t - 1], tau); y ~ Poisson(exp(x[t]))"""
    tau = abs(rng.normal(0, 0.3))
    x = np.cumsum([rng.normal(1, 1), *rng.normal(0, tau, 19)])
    return {"tau": tau, "x": x}, {"t": np.arange(20), "y": rng.poisson(np.exp(x))}


def crossed_logistic(rng):
    """
    mu ~ Normal(0, 1); s ~ HalfNormal(1); t ~ HalfNormal(1)
    a[g] ~ Normal(0, s); c[h] ~ Normal(0, t); y ~ Bernoulli(logit=mu + a[g] + c[h])
    """
    mu, (s, t), (g, h) = rng.normal(), np.abs(rng.normal(size=2)), np.divmod(np.arange(96), 8)
    a, c = rng.normal(0, s, 12), rng.normal(0, t, 8)
    return {"mu": mu, "s": s, "t": t, "a": a, "c": c}, {"g": g, "h": h, "y": rng.random(96) < expit(mu + a[g] + c[h])}


def counts_on_a_map(rng):
    """mu ~ Normal(1, 1); s ~ HalfNormal(1); u[d] ~ ICAR(s, edges=[one, other]); y ~ Poisson(exp(mu + u[d]))"""
    cells = np.arange(12).reshape(3, 4)
    one, other = np.append(cells[:-1], cells[:, :-1]), np.append(cells[1:], cells[:, 1:])
    mu, s = rng.normal(1, 1), abs(rng.normal())
    u = np.linalg.pinv(np.eye(12)[one] - np.eye(12)[other]) @ rng.normal(0, s, len(one))
    areas = {"d": cells.ravel(), "y": rng.poisson(np.exp(mu + u))}
    return {"mu": mu, "s": s, "u": u}, [areas, {"one": one, "other": other}]


MODELS = {
    "local_level": (local_level, "grid"),
    "autoregression": (autoregression, "grid"),
    "coin": (coin, "exact"),
    "regression": (regression, "exact"),
    "weibull": (weibull, "grid"),
    "by_group": (by_group, "grid"),
    "process": (process, "grid"),
    "schools": (schools, "grid"),
    "schools_sampled": (schools, "mcmc"),
    "counts": (counts, "mcmc"),
    "logistic": (logistic, "mcmc"),
    "labels": (labels, "mcmc"),
    "hidden_markov": (hidden_markov, "mcmc"),
    "nested": (nested, "mcmc"),
    "covariance": (covariance, "mcmc"),
    "counts_on_a_walk": (counts_on_a_walk, "mcmc"),
    "crossed_logistic": (crossed_logistic, "mcmc"),
    "counts_on_a_map": (counts_on_a_map, "mcmc"),
    "ordinal": (ordinal, "mcmc"),
    "correlations": (correlations, "mcmc"),
    "slopes": (slopes, "mcmc"),
}


@contextmanager
def without_jacobian():
    """Breaks the map of each bounded unknown on purpose."""
    right = interval._onto_interval
    with mock.patch.object(interval, "_onto_interval", lambda *arguments: (right(*arguments)[0], ops.ZERO)):
        reuse.forget()
        try:
            yield
        finally:
            reuse.forget()


def calibrate(name, replications, seed=1):
    """The least p-value of uniformity, corrected for the number of elements; its element; and the engines that ran."""
    simulate, method = MODELS[name]
    model, rng = bayesc.compile(simulate.__doc__), np.random.default_rng(seed)
    ranks, engines = defaultdict(list), Counter()
    for replication in range(replications):
        truth, data = simulate(rng)
        posterior = model.fit(data, method=method, seed=replication, draws=250, threads=1)
        engines.update({getattr(result, "sampler", posterior.method) for _, result in posterior.fit.solved})
        for variable, draws in posterior.sample(DRAWS, rng).items():
            below, equal = np.sum(draws < truth[variable], 0), np.sum(draws == truth[variable], 0)
            spread = (below + rng.random(below.shape) * (equal + 1)) / (DRAWS + 1)
            for key, rank in zip(posterior.labels(variable), np.ravel(spread), strict=True):
                ranks[key].append(rank)
    # A posterior of the wrong width shows best in how far the ranks lie from the middle.
    tests = [(key, u) for key, own in ranks.items() for u in (own, np.abs(2 * np.array(own) - 1))]
    p, key = min((stats.kstest(u, "uniform").pvalue, key) for key, u in tests)
    return min(1.0, p * len(tests)), key, dict(engines)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(MODELS))
    parser.add_argument("--replications", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--drop-jacobian", action="store_true", help="to see the check fail")
    arguments, failed = parser.parse_args(), False
    with without_jacobian() if arguments.drop_jacobian else nullcontext():
        for name in arguments.models or MODELS:
            try:
                p, key, engines = calibrate(name, arguments.replications, arguments.seed)
            except bayesc.BayesError as error:
                p, key, engines = 0.0, "a refusal", error.cause
            failed |= p < ALARM
            print(f"{name:16} {'FAILS' if p < ALARM else 'uniform':8} p = {p:.2g} at {key}; {engines}", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
