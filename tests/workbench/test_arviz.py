"""The diagnostics against ArviZ's, and `to_arviz` under every method."""

import matplotlib
import numpy as np
import pytest
from scipy import signal, stats

import bayesc
from bayesc.numerics.diagnostics import diagnose

az = pytest.importorskip("arviz")
matplotlib.use("Agg")
RNG = np.random.default_rng(2)


def autoregressive(rho, *shape):
    return signal.lfilter([1], [1, -rho], RNG.normal(size=shape))


CHAINS = {
    "independent": autoregressive(0, 4, 500),
    "sticky": autoregressive(0.95, 4, 1000),
    "antithetic": autoregressive(-0.6, 2, 401),
    "apart": autoregressive(0.3, 4, 300) + np.arange(4)[:, None],
    "unlike_spreads": autoregressive(0.3, 4, 300) * np.arange(1, 5)[:, None],
    "repeats": np.repeat(RNG.standard_cauchy((4, 200)), 3, axis=1),
    "counts": RNG.poisson(9, (3, 250)).astype(float),
    "short": autoregressive(0.2, 4, 10),
}


@pytest.mark.parametrize("name", CHAINS)
def test_diagnostics_agree(name):
    draws = CHAINS[name]
    ours = diagnose(np.stack([draws, RNG.normal(size=draws.shape)]))
    tail = min(az.ess(draws, method="quantile", prob=p) for p in (0.05, 0.95))
    theirs = az.mcse(draws, method="mean"), az.ess(draws, method="bulk"), tail, az.rhat(draws)
    np.testing.assert_allclose([found[0] for found in ours], np.hstack(theirs), rtol=1e-9)


ROWS = {"site": np.repeat(["north", "south", "west"], 8), "x": RNG.normal(size=24), "y": RNG.poisson(4, 24)}
MODELS = {
    "exact": ("rate[site] ~ Gamma(2, 1); y ~ Poisson(rate[site])", "exact"),
    "grid": ("b ~ Gamma(2, 2); rate[site] ~ Gamma(2, b); y ~ Poisson(rate[site]); next ~ Gamma(2, b)", "grid"),
    "independence": ("b ~ LogNormal(0, 1); rate[site] ~ Gamma(2, b); y ~ Poisson(rate[site])", "mcmc"),
    "nuts": ("s ~ HalfNormal(1); rate[site] ~ LogNormal(1, s); y ~ Poisson(rate[site])", "mcmc"),
}


@pytest.mark.parametrize("name", MODELS)
def test_arviz_reads_it(name):
    spec, method = MODELS[name]
    post = bayesc.compile(spec).fit(ROWS, method=method, seed=1, draws=250)
    data = post.to_arviz()
    rate = data.posterior["rate"]
    assert rate.dims == ("chain", "draw", "site")
    assert float(rate.sel(site="south").mean()) == pytest.approx(post["rate[south]"].mean(), abs=0.15)
    np.testing.assert_array_equal(data.observed_data["y"], ROWS["y"])
    np.testing.assert_allclose(data.log_likelihood["y"], stats.poisson.logpmf(ROWS["y"], rate.sel(site=ROWS["site"])))
    assert "rate[west]" in az.summary(data).index
    assert az.loo(data).n_data_points == 24
    if name == "nuts":
        assert not data.sample_stats["diverging"].any()
        assert az.plot_trace(data) is not None


def test_rows_of_several_statements_return_to_their_order():
    spec = "a ~ Gamma(2, 1); b ~ Gamma(2, 1); y ~ Poisson(a) if x > 0; y ~ Poisson(b) if x <= 0"
    data = bayesc.compile(spec).fit(ROWS, seed=1, draws=10).to_arviz()
    rates = np.where(ROWS["x"] > 0, *(data.posterior[name].values[..., None] for name in "ab"))
    np.testing.assert_allclose(data.log_likelihood["y"], stats.poisson.logpmf(ROWS["y"], rates))


def test_one_vector_is_one_observation():
    spec = "p ~ Dirichlet([1, 1, 1]); k ~ Multinomial(9, p); observe k = [2, 3, 4]"
    data = bayesc.compile(spec).fit(seed=1, draws=10).to_arviz()
    assert data.log_likelihood["k"].shape == (4, 10, 1)
    assert data.observed_data["k"].values.tolist() == [[2, 3, 4]]
