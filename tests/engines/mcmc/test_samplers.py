"""Both samplers against known Gaussians and against the grid, and how they behave at work."""

import _thread
import threading

import numpy as np
import pytest
from scipy import stats

import bayesc
from bayesc.engines.mcmc import metric, sampling
from bayesc.numerics.diagnostics import mean_error

RNG = np.random.default_rng(4)
GROUPS = np.repeat(np.arange(12), 3)


def sampled(spec, data=None, **options):
    post = bayesc.compile(spec).fit(data, **{"method": "mcmc", "seed": 1, **options})
    return post, post.fit.solved[0][1]


@pytest.mark.parametrize("size", [1, 5, 30])
def test_moments_and_evidence_of_a_gaussian(sampler, size):
    root = np.tril(RNG.normal(size=(size, size)) * 0.3) * ~np.eye(size, dtype=bool) + np.eye(size)
    root *= 10 ** RNG.uniform(-2, 2, (size, 1))
    y = RNG.normal(size=size) * 50
    post, result = sampled("x ~ Flat(size=K); y ~ MvNormal(x, S)", {"K": size, "y": y, "S": root @ root.T}, draws=4000)
    z = np.linalg.solve(root, result.values["x"] - y[:, None]).reshape(size, 4, -1)
    assert (result.sampler, post.problems) == (sampler, [])
    for power, expected in ((1, 0), (2, 1), (4, 3)):
        moment = (z**power).mean(0)
        assert moment.mean() == pytest.approx(expected, abs=4 * mean_error(moment))
    assert result.log_evidence == pytest.approx(0, abs=4 * result.log_evidence_error + 1e-3)


def agrees_with_grid(spec, data, sampler):
    post, result = sampled(spec, data)
    found, truth = post.to_dict(), bayesc.compile(spec).fit(data, method="grid").to_dict()
    assert (result.sampler, found["problems"]) == (sampler, [])
    for key, entry in found["variables"].items():
        assert entry["mean"] == pytest.approx(truth["variables"][key]["mean"], abs=4.5 * entry["mcse"]), key
        assert entry["sd"] == pytest.approx(truth["variables"][key]["sd"], rel=0.12), key
    assert found["log_evidence"] == pytest.approx(truth["log_evidence"], abs=5 * found["log_evidence_error"])


SMALL = {
    "skewed": "k ~ Gamma(2, 1); s ~ LogNormal(0, 1); y ~ Weibull(k, s); observe y = [0.3, 1.9, 0.8, 2.4, 1.1]",
    "bounded": "p ~ Truncated(Normal(0.5, 1), lower=0.2, upper=0.9); k ~ Binomial(12, p^2); observe k = 9",
    "simplex": "w ~ Dirichlet([2, 3, 4]); y ~ Normal(w @ [1, 2, 4], 0.5); observe y = [2.4, 3.1]",
    "moving_bound": "a ~ Gamma(3, 1); b ~ Uniform(0, a); y ~ Logistic(b, 1); observe y = [1.2, 2.0]",
}


@pytest.mark.parametrize("name", SMALL)
def test_small_posterior(sampler, name):
    agrees_with_grid(SMALL[name], None, sampler)


SCALES = "t ~ HalfNormal(2); s ~ HalfNormal(2); "
LAYERS = {
    "centred": "m ~ Normal(0, 3); t ~ HalfNormal(2); a[g] ~ Normal(m, t); y ~ Normal(a[g], noise)",
    "non_centred": "z[g] ~ Normal(0, 1); m ~ Normal(0, 3); t ~ HalfNormal(2); y ~ Normal(m + t * z[g], noise)",
    "nested": SCALES + "c[h] ~ Normal(0, t); a[g] ~ Normal(c[h], s); y ~ Normal(a[g], noise)",
    "crossed": SCALES + "a[g] ~ Normal(0, s); c[k] ~ Normal(0, t); y ~ Normal(a[g] + c[k], noise)",
    "process": "t ~ LogNormal(0, 0.5); r ~ Beta(4, 4); a ~ MvNormal(0 * lag[0], t^2 * r^lag); y ~ Normal(a[g], noise)",
}


@pytest.mark.parametrize("noise", [0.1, 4])
@pytest.mark.parametrize("name", LAYERS)
def test_latents_under_strong_and_weak_data(only_nuts, name, noise):
    rng = np.random.default_rng(3)
    data = {"g": GROUPS, "h": GROUPS // 2, "k": np.arange(36) % 7, "lag": np.abs(np.arange(12) - np.c_[:12])}
    data |= {"y": rng.normal(rng.normal(size=12)[GROUPS] + rng.normal(size=6)[GROUPS // 2], noise)}
    agrees_with_grid(LAYERS[name].replace("noise", str(noise)), data, "nuts")


def test_a_funnel_of_student_effects_has_no_neck():
    post, _ = sampled("v ~ Normal(0, 3); x ~ StudentT(5, 0, exp(v / 2), size=9); y ~ Cauchy(sum(x), 1e6)", {"y": 0})
    assert not post.problems
    np.testing.assert_allclose(post["v"].quantile([0.05, 0.5, 0.95]), stats.norm.ppf([0.05, 0.5, 0.95], 0, 3), atol=0.5)


def test_a_posterior_far_from_every_start(sampler):
    x = RNG.normal(4000, 10, 300)
    y = -6e4 + 15 * x + RNG.logistic(0, 0.01, 300)
    post, _ = sampled("b ~ Flat(size=2); s ~ Flat(lower=0); y ~ Logistic(b[0] + b[1] * x, s)", {"x": x, "y": y})
    assert not post.problems
    assert post["b[1]"].mean() == pytest.approx(15, abs=4 * post["b[1]"].sd())
    assert post["s"].mean() == pytest.approx(0.01, rel=0.2)


def test_two_modes_get_their_masses():
    agrees_with_grid("m ~ Normal(1, 3); y ~ Normal(m^2, 0.5); observe y = 9", None, "independence")


def test_the_metric_of_a_gaussian_is_exact():
    root = np.linalg.qr(RNG.normal(size=(6, 6)))[0] * [30, 8, 1, 1, 0.2, 0.03]
    z = RNG.normal(size=(40, 6))
    points, slopes = z @ root.T, -z @ np.linalg.inv(root)
    fitted = metric.fit(points, slopes, cost=1e9)
    whitening = fitted.whiten(fitted.centre + root.T)
    assert np.linalg.cond(whitening) < 1.5
    np.testing.assert_allclose(fitted.colour(fitted.whiten(points)), points, atol=1e-9)


COUNTS = "s ~ HalfNormal(1); u[g] ~ Normal(0, s); y ~ Poisson(exp(u[g]))", {"g": GROUPS, "y": RNG.poisson(2, 36)}
X = RNG.normal(size=(3000, 4))
LOGISTIC = "b ~ Normal(0, 1, size=4); y ~ Bernoulli(logit=X @ b)", {"X": X, "y": RNG.logistic(size=3000) < X[:, 0]}


@pytest.mark.parametrize("model", [COUNTS, LOGISTIC])
def test_one_seed_gives_one_answer_on_any_number_of_threads(model):
    one, three, other = (sampled(*model, threads=n, seed=seed)[0].to_dict() for n, seed in ((1, 7), (3, 7), (1, 8)))
    assert one == three != other


def test_independent_parts_do_not_share_their_random_numbers():
    spec = "a ~ Gamma(2, 1); b ~ Gamma(2, 1); x ~ Weibull(a, 1); y ~ Weibull(b, 1)"
    assert sampled(spec, {"x": 1.5, "y": 1.5})[0].prob("a > b") == pytest.approx(0.5, abs=0.04)


def test_an_interrupt_ends_the_chains():
    reports, before = [], threading.active_count()

    def interrupt(task, done, total):
        reports.append((task, done / total))
        if task == "sampling":
            _thread.interrupt_main()

    with pytest.raises(KeyboardInterrupt):
        sampled(*COUNTS, draws=3_000_000, threads=2, progress=interrupt)
    assert reports[-2][1] < 0.5
    assert reports[-1] == ("sampling", 1)  # which clears the bar
    assert threading.active_count() == before


def test_it_works_longer_by_itself(monkeypatch, sampler):
    monkeypatch.setattr(sampling, "_DRAWS", 400)
    post, _ = sampled(SMALL["skewed"])
    assert min(entry["ess_bulk"] for entry in post.to_dict()["variables"].values()) >= 2000
