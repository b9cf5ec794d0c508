"""The whitened sampler, against importance sampling from the prior in NumPy."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

import bayesc
from bayesc.engines.mcmc.whitened import crossing, fitting
from bayesc.plan.parameters import field_precision

COUNT = 200_000
COUNTS = np.array([2, 0, 3, 1, 4, 2, 6])
WALK = "x[first] ~ Normal(0.5, 0.5); x[t] ~ Normal(x[t - 1], s); "
SCALE = "s ~ HalfNormal(0.5); "


def fitted(spec, data, **options):
    return bayesc.compile(spec).fit(data, **{"seed": 1, "threads": 1, **options})


def agrees(post, draws, log_likelihood):
    found, weights = post.to_dict(), softmax(log_likelihood)
    assert found["problems"] == []
    for key, values in draws.items():
        entry, mean = found["variables"][key], weights @ values
        sd = np.sqrt(weights @ (values - mean) ** 2)
        assert entry["sampler"] == "whitened"
        assert entry["mean"] == pytest.approx(mean, abs=0.09 * sd), key
        assert entry["sd"] == pytest.approx(sd, rel=0.08), key
    assert found["log_evidence"] == pytest.approx(logsumexp(log_likelihood) - np.log(COUNT), abs=0.08)


def walks(rng, s):
    return np.cumsum(np.vstack([rng.normal(0.5, 0.5, COUNT), s * rng.normal(size=(6, COUNT))]), axis=0)


@pytest.mark.parametrize("known", [False, True])
def test_counts_on_a_walk(known):
    rng = np.random.default_rng(0)
    s = 0.4 if known else np.abs(rng.normal(0, 0.5, COUNT))
    x = walks(rng, s)
    post = fitted(("s = 0.4; " if known else SCALE) + WALK + "y ~ Poisson(exp(x[t]))", {"t": np.arange(7), "y": COUNTS})
    draws = {"x[0]": x[0], "x[6]": x[6]} | ({} if known else {"s": s})
    agrees(post, draws, stats.poisson.logpmf(COUNTS[:, None], np.exp(x)).sum(0))


def test_a_dispersion_beside_the_field():
    rng = np.random.default_rng(0)
    s, phi = np.abs(rng.normal(0, 0.5, COUNT)), rng.gamma(4, 1, COUNT)
    x = walks(rng, s)
    spec = SCALE + WALK + "phi ~ Gamma(4, 1); y ~ NegativeBinomial(mu=exp(x[t]), phi=phi)"
    log_likelihood = stats.nbinom.logpmf(COUNTS[:, None], phi, phi / (phi + np.exp(x))).sum(0)
    agrees(fitted(spec, {"t": np.arange(7), "y": COUNTS}), {"s": s, "phi": phi, "x[6]": x[6]}, log_likelihood)


@pytest.mark.parametrize("skewed", [False, True])
def test_a_map_in_two_parts_with_an_island(monkeypatch, skewed):
    if skewed:  # and far more than is called for, since any skew must leave the answer exact
        for name, value in (("_EXPLAINED", 0), ("_SLIGHT", 0), ("_CUBIC", fitting._CUBIC / 4)):
            monkeypatch.setattr(fitting, name, value)
    rng, one, other = np.random.default_rng(0), np.array([0, 1, 2, 0, 4]), np.array([1, 2, 3, 2, 5])
    s, mu = np.abs(rng.normal(0, 0.5, COUNT)), rng.normal(1, 0.5, COUNT)
    u = np.linalg.pinv(np.eye(7)[one] - np.eye(7)[other]) @ (s * rng.normal(size=(5, COUNT)))
    spec = SCALE + "mu ~ Normal(1, 0.5); u[d] ~ ICAR(s, edges=[one, other]); y ~ Poisson(exp(mu + u[d]))"
    post = fitted(spec, [{"d": np.arange(7), "y": COUNTS}, {"one": one, "other": other}])
    log_likelihood = stats.poisson.logpmf(COUNTS[:, None], np.exp(mu + u)).sum(0)
    agrees(post, {"s": s, "mu": mu, "u[1]": u[1], "u[4]": u[4]}, log_likelihood)


@pytest.mark.parametrize("apart", [False, True])
def test_crossed_effects(monkeypatch, apart):
    if apart:
        monkeypatch.setattr(crossing, "_LARGE", 2)
        monkeypatch.setattr(field_precision, "_AT_ONCE", 50)
    rng, (g, h) = np.random.default_rng(0), np.divmod(np.arange(110), 10)
    s, mu, y = np.abs(rng.normal(0, 0.3, COUNT)), rng.normal(0, 0.5, COUNT), 1.0 * (rng.random(110) < 0.6)
    a, c = s * rng.normal(size=(11, COUNT)), 0.2 * rng.normal(size=(10, COUNT))
    log_likelihood = -sum(np.logaddexp(0, (1 - 2 * y[k]) * (mu + a[g[k]] + c[h[k]])) for k in range(110))
    spec = "s ~ HalfNormal(0.3); mu ~ Normal(0, 0.5); a[g] ~ Normal(0, s); c[h] ~ Normal(0, 0.2); "
    post = fitted(spec + "y ~ Bernoulli(logit=mu + a[g] + c[h])", {"g": g, "h": h, "y": y})
    agrees(post, {"s": s, "mu": mu, "a[3]": a[3], "c[0]": c[0]}, log_likelihood)


def test_a_long_series_takes_few_steps():
    rng, steps = np.random.default_rng(0), np.arange(3000)
    data = {"t": steps, "y": rng.poisson(np.exp(2 + np.sin(steps / 100)))}
    result = fitted(SCALE + WALK + "y ~ Poisson(exp(x[t]))", data, draws=100).fit.solved[0][1]
    assert result.sampler == "whitened" and result.statistics["n_steps"].mean() < 3


def test_skewing_many_effects_saves_steps(monkeypatch):
    rng, groups = np.random.default_rng(0), np.arange(1500)
    data = {"g": groups, "y": rng.poisson(np.exp(rng.normal(1, 0.7, 1500)))}

    def steps():
        result = fitted(SCALE + "u[g] ~ Normal(1, s); y ~ Poisson(exp(u[g]))", data, draws=100).fit.solved[0][1]
        assert result.sampler == "whitened"
        return result.statistics["n_steps"].mean()

    skewed = steps()
    monkeypatch.setattr(fitting, "_SLIGHT", np.inf)
    assert skewed < 0.8 * steps()


@pytest.mark.parametrize("chains", [3, 4, 6])
def test_threads_do_not_change_the_draws(chains):
    rng = np.random.default_rng(0)
    data = {"t": np.arange(3000) % 7, "w": rng.random(3000), "y": rng.poisson(2, 3000)}  # rows enough to share out
    spec = SCALE + WALK + "y ~ Poisson(exp(x[t] + w))"
    fits = (fitted(spec, data, threads=threads, chains=chains, draws=100) for threads in (1, 2, 4))
    one, *others = (post.fit.solved[0][1].values["x"] for post in fits)
    assert all(np.array_equal(one, other) for other in others)


@pytest.mark.parametrize("prior, width", [("Normal(0, 0.3, size=24)", 24), ("Normal(0, s, size=60)", 60)])
def test_regressions_are_not_whitened(monkeypatch, prior, width):
    monkeypatch.setattr(field_precision.FieldPrecision, "__init__", lambda *_: pytest.fail("whitening was set up"))
    rng = np.random.default_rng(0)
    spec = SCALE * ("s," in prior) + f"b ~ {prior}; y ~ Bernoulli(logit=X @ b)"
    post = fitted(spec, {"X": rng.normal(size=(300, width)), "y": rng.integers(2, size=300)}, draws=100)
    assert post.fit.solved[0][1].sampler != "whitened"


def test_a_field_with_two_signs_is_left_to_nuts():
    spec = SCALE + "x[first] ~ Normal(0, 3); x[t] ~ Normal(x[t - 1], s); y ~ Normal(x[t]^2, 0.3)"
    post = fitted(spec, {"t": np.arange(7), "y": 4 + COUNTS / 10}, draws=100)
    assert post.fit.solved[0][1].sampler == "nuts"


def test_a_tiny_panel_whose_searches_end_at_two_places_on_one_hill():
    rng, (who, when) = np.random.default_rng(20), np.divmod(np.arange(24), 6)
    y = 0.6 * rng.normal(size=(4, 6))
    for t in range(1, 6):
        y[:, t] += 0.6 * y[:, t - 1]
    y = (y + rng.normal(1, 0.5, (4, 1))).ravel() + 0.2 * rng.normal(size=24)
    spec = """rho ~ Uniform(-1, 1); s ~ HalfNormal(1); e ~ HalfNormal(1); tau ~ HalfNormal(1); a[id] ~ Normal(0, tau)
    x[id, first] ~ Normal(0, 1); x[id, t] ~ Normal(rho * x[id, t - 1], s); y ~ Normal(a[id] + x[id, t], e)"""
    rho, (s, e, tau) = rng.uniform(-1, 1, (COUNT, 1, 1)), np.abs(rng.normal(size=(3, COUNT, 1, 1)))
    lags = np.arange(6)[:, None] - np.arange(6)
    root = np.where(lags >= 0, rho ** np.abs(lags), 0) * np.where(np.arange(6), s, 1)
    covariance, series = root @ root.mT + tau**2 + e**2 * np.eye(6), y.reshape(4, 6).T
    squares = (series * np.linalg.solve(covariance, series)).sum((1, 2))
    log_likelihood = -0.5 * squares - 2 * np.linalg.slogdet(2 * np.pi * covariance)[1]
    draws = {"rho": rho.ravel(), "s": s.ravel(), "e": e.ravel(), "tau": tau.ravel()}
    agrees(fitted(spec, {"id": who, "t": when, "y": y}, seed=20), draws, log_likelihood)


POINTS = np.sort(np.random.default_rng(4).uniform(0, 6, 22))
APART, SITES = np.abs(np.subtract.outer(POINTS, POINTS)), np.arange(22) % 2
SEEN = np.array([1, 1, 0, 1, 1, 1, 0, 1, 1, 0, 1, 0, 0, 1, 0, 0, 0, 1, 0, 1, 0, 1])


def of_process(rng, covariance, count=COUNT):
    return np.linalg.cholesky(covariance + 1e-10 * np.eye(len(covariance))) @ rng.normal(size=(len(covariance), count))


def seen_through(predictor):
    return -np.logaddexp(0, (1 - 2 * SEEN[:, None]) * predictor).sum(0)


def test_a_process_of_unknown_amplitude_and_length():
    rng, lengths = np.random.default_rng(0), stats.gamma(6, scale=1 / 4).ppf((np.arange(400) + 0.5) / 400)
    s, a = np.abs(rng.normal(0, 1, COUNT)), rng.normal(0, 1, COUNT)
    f = s * np.hstack([of_process(rng, np.exp(-((APART / one) ** 2) / 2), COUNT // 400) for one in lengths])
    spec = "a ~ Normal(0, 1); s ~ HalfNormal(1); r ~ Gamma(6, 4); f[x] ~ GaussianProcess(a, ExpQuad(s, r))"
    post = fitted(spec + "; y ~ Bernoulli(logistic(f[x])); first = sum(f[x] * (x < 1))", {"x": POINTS, "y": SEEN})
    draws = {"a": a, "s": s, "r": lengths.repeat(COUNT // 400), "first": (POINTS < 1) @ (a + f)}
    agrees(post, draws, seen_through(a + f))


@pytest.mark.parametrize("known", [False, True])
def test_two_processes_beside_an_effect_for_each_row(known):
    """Some rows give the processes no weight, so that the data do not bear on those values at all."""
    rng, weights = np.random.default_rng(0), 1.0 * (np.arange(22) % 7 > 0)
    s = 0.7 if known else np.abs(rng.normal(0, 1, COUNT))
    f = of_process(rng, np.exp(-(APART**2) / 2))
    h = s * of_process(rng, np.exp(-APART / 3) * np.equal.outer(SITES, SITES))
    e = rng.normal(0, 0.5, (22, COUNT))
    spec = f"""{"s = 0.7" if known else "s ~ HalfNormal(1)"}
        f[x] ~ GaussianProcess(0, ExpQuad(1, 1)); h[g, x] ~ GaussianProcess(0, Matern12(s, 3), by=g)
        e[i] ~ Normal(0, 0.5); y ~ Bernoulli(logistic(w * (f[x] + h[g, x]) + e[i]))
        smooth = sum(f[x] * (x < 1)); rough = sum(h[g, x] * (x > 4))"""
    post = fitted(spec, {"x": POINTS, "g": SITES, "i": np.arange(22), "w": weights, "y": SEEN})
    draws = {"smooth": (POINTS < 1) @ f, "rough": (POINTS > 4) @ h, "e[3]": e[3]} | ({} if known else {"s": s})
    agrees(post, draws, seen_through(weights[:, None] * (f + h) + e))
