"""Models whose units or sizes once led an engine astray."""

import numpy as np
import pytest

import bayesc
from bayesc.engines.grid.target import Target


def test_ordered_means_on_a_grid_follow_their_unit():
    model = bayesc.compile("mu ~ Ordered(Normal(0, 2 * unit), size=2); y ~ StudentT(4, mu, unit)")
    plain, large = (model.fit({"y": np.array([-1, 1]) * unit}, set={"unit": unit}) for unit in (1, 1e5))
    assert Target(large.fit.planned[0]).logarithmic.tolist() == [False, True]
    np.testing.assert_allclose(large["mu"].mean() / 1e5, plain["mu"].mean(), atol=1e-4)
    assert large.log_evidence + 2 * np.log(1e5) == pytest.approx(plain.log_evidence, abs=1e-4)


@pytest.mark.parametrize("noise", ["s = 0.5", "s ~ HalfNormal(1)"])
def test_a_long_series_with_one_or_two_sds_can_be_sampled(noise):
    model = bayesc.compile(
        f"{noise}; q ~ HalfNormal(1); x[first] ~ Normal(0, 1); x[t] ~ Normal(x[t - 1], q); y ~ Normal(x[t], s)"
    )
    rng = np.random.default_rng(0)
    rows = {"t": range(200), "y": rng.normal(0, 0.3, 200).cumsum() + rng.normal(0, 0.5, 200)}
    grid, sampled = model.fit(rows), model.fit(rows, method="mcmc", seed=1)
    assert sampled["q"].mean() == pytest.approx(grid["q"].mean(), abs=0.1 * grid["q"].sd())
    assert sampled.log_evidence == pytest.approx(grid.log_evidence, abs=0.05)


def test_a_trend_is_forecast_from_its_first_step():
    """No row reads the slope yet."""
    model = bayesc.compile("""
        slope[first] ~ Normal(0, 1); slope[t] ~ Normal(slope[t - 1], 1)
        x[first] ~ Normal(0, 1); x[t] ~ Normal(x[t - 1] + slope[t - 1], 1)
        y ~ Normal(x[t], 1)
    """)
    found = model.fit({"t": [0], "y": [1.0]}, ahead=1).to_dict()["variables"]
    assert (found["y[1]"]["mean"], found["y[1]"]["sd"]) == pytest.approx((0.5, 3.5**0.5))
    assert found["slope[0]"]["sd"] == pytest.approx(1)


def test_the_stated_error_of_a_mean_counts_its_random_labels():
    model = bayesc.compile("mu ~ Normal(0, 10, size=2); y ~ Mixture([0.5, 0.5], [Normal(mu[0], 1), Normal(mu[1], 1)])")
    rows = {"y": np.repeat([-5, 5], 20) + np.sin(np.arange(40))}
    found = model.fit(rows, method="mcmc", draws=500, seed=1).to_dict()["variables"]["mu[0]"]
    assert found["mcse"] == pytest.approx(found["sd"] / 2000**0.5, rel=0.25)


def test_a_jeffreys_prior_on_the_sd_of_effects_is_refused():
    model = bayesc.compile("mu ~ Normal(0, 5); tau ~ Jeffreys(); a[g] ~ Normal(mu, tau); y ~ Poisson(exp(a[g]))")
    with pytest.raises(bayesc.ImproperError, match="tau = 0"):
        model.fit({"g": range(8), "y": [1, 2, 0, 3, 1, 2, 5, 0]}, seed=1)
