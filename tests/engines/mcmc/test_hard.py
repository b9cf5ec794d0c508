"""Posteriors that defeat a plain sampler, and what is said of those that defeat this one."""

import numpy as np
import pytest
from scipy import special

import bayesc
from bayesc.engines.mcmc import length
from bayesc.engines.mcmc.nuts import Nuts

RNG = np.random.default_rng(3)
COUNTS = "b ~ Normal(0, 1, size=4); y ~ Poisson(log_rate=b); observe y = [1, 2, 3, 9]"


def report(spec, data=None, **options):
    return bayesc.compile(spec).fit(data, **{"method": "mcmc", "seed": 1, **options}).to_dict()


def test_the_neck_of_a_funnel_is_reached_with_no_divergence():
    found = report("v ~ Normal(0, 1.5); x ~ GEV(0, exp(v), 0, size=3); y ~ Cauchy(sum(x), 1e6); observe y = 0")
    assert found["divergences"] == 0
    assert found["variables"]["v"]["eti"] == pytest.approx([-2.94, 2.94], abs=0.3)


def test_halved_steps_cross_a_jump_in_the_right_proportion(only_nuts):
    # The likelihood is exp(-4.5) times as great where the sum is positive.
    spec = "x ~ Normal(0, 1, size=2); y ~ Normal(3 * (sum(x) > 0), 1); observe y = 0; p = P(sum(x) > 0)"
    assert report(spec, draws=10_000)["queries"]["p"]["value"] == pytest.approx(special.expit(-4.5), rel=0.25)


def test_chains_that_start_at_very_different_heights_all_arrive():
    x = np.linspace(-1, 1, 60)
    waves = np.sin(np.outer(x + 1.5, np.arange(1, 9)))
    data = {"X": waves, "w": np.arange(1.0, 9), "y": 50 * np.sin(3 * x) + np.exp(1 + x) * RNG.normal(size=60)}
    spec = """s ~ HalfStudentT(3, 36); l ~ InverseGamma(1.1, 0.02); z ~ Normal(0, 1, size=8); u ~ Normal(0, 1, size=8)
    y ~ Logistic(X @ (30 * z), exp(X @ (s * exp(-l^2 * w^2) * u)))"""
    for seed in range(2):
        log_densities = bayesc.compile(spec).fit(data, seed=seed, draws=50).results[0].statistics["lp"]
        assert log_densities.min() > -350


def test_a_chain_that_never_moves_fails(only_nuts, monkeypatch):
    advance = Nuts._advance

    def frozen(self, draws):
        points, statistics = advance(self, draws)
        points[..., 2] = -5.6
        return points, statistics

    monkeypatch.setattr(Nuts, "_advance", frozen)
    found = report(COUNTS.replace("log_rate=b", "log_rate=b + sum(b)"))
    assert "never moved in b" in found["problems"][0]
    assert found["variables"]["b[2]"]["ess_bulk"] == 1


def test_a_proper_posterior_with_modes_is_not_called_improper():
    spec = "m ~ Flat(size=5); s ~ Beta(1, 99); y ~ Logistic(m^2, 0.1 + s); observe y = [9, 9, 9, 9, 9]"
    problems = " ".join(report(spec)["problems"])
    assert "disagree" in problems
    assert "improper" not in problems


def test_long_chains_are_thinned(only_nuts, monkeypatch):
    monkeypatch.setattr(length, "_MOST_KEPT", 0)
    spec = "v ~ Normal(0, 1); x ~ GEV(0, exp(v), 0, size=3); y ~ Cauchy(sum(x), 1e6); observe y = 0"
    posterior = bayesc.compile(spec).fit(seed=1)
    (result,) = posterior.results
    assert result._review.chains.stride > 1
    assert result.chains * result.draws < 8000
    assert result.diagnostics["v"].ess_bulk > 1900
    assert posterior["v"].sd() == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("method", ["grid", "mcmc"])
def test_a_large_term_does_not_hide_a_pole(method):
    spec = "x ~ Normal(1e6, 1); y ~ Logistic(x, 1); observe y = 1000000.5; r = 1 / (x - 1000001) + x"
    assert report(spec, method=method)["variables"]["r"]["mean"] is None


@pytest.mark.parametrize("method", ["grid", "mcmc"])
def test_a_logarithm_outlasts_the_underflow_of_its_argument(method):
    spec = "x ~ Gamma(0.001, 0.001); y ~ Logistic(x, 1); observe y = 0.5; r = log(abs(x))"
    assert report(spec, method=method)["variables"]["r"]["mean"] == pytest.approx(-1000, abs=70)


@pytest.mark.parametrize("method", ["grid", "mcmc"])
def test_every_stage_that_reports_progress_ends_it(method, only_nuts):
    heard = []
    spec = "s ~ Gamma(2, 1); y ~ Weibull(s, 1); observe y = 2"
    report(spec, method=method, progress=lambda task, done, total: heard.append((task, done == total)))
    first = [task for task, _ in heard].index("summarising")
    assert first > 0
    assert heard[first - 1][1]
    assert heard[-1] == ("summarising", True)


def test_chains_that_cannot_arrive_start_afresh_and_do_not_copy_the_one_that_did(only_nuts, monkeypatch):
    begin, restart, copied = Nuts.__init__, Nuts._restart, []

    def hopeless(self, target, starts, rng):
        starts[0], starts[1:] = 0.1, -40  # the log sd is -160, where a step is lost in rounding
        begin(self, target, starts, rng)

    monkeypatch.setattr(Nuts, "__init__", hopeless)
    monkeypatch.setattr(Nuts, "_restart", lambda self, x, lost: copied.append(lost.sum()) or restart(self, x, lost))
    model = bayesc.compile("u ~ Normal(0, 1, size=4); y ~ Logistic(0, exp(sum(u)))")
    post = model.fit({"y": [0.5, -1.2, 2.0]}, seed=1, draws=200)
    assert copied[0] == 0 and abs(post["sum(u)"].mean()) < 1
