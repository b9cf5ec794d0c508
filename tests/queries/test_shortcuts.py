"""Work that a query leaves out, because it cannot change the answer."""

import numpy as np
import pytest
from scipy import stats

import bayesc


@pytest.mark.parametrize("margin", [-0.05, 0.03, 0.1, 0.15, 0.25, 0.45])
def test_a_probability_keeps_its_digits_where_far_tails_are_skipped(margin):
    post = bayesc.compile("a ~ Beta(46, 456); b ~ Beta(61, 441)").fit()
    x = np.linspace(max(0, -margin), 0.5, 20_001)
    expected = np.trapezoid(stats.beta.pdf(x, 46, 456) * stats.beta.sf(x + margin, 61, 441), x)
    expected += stats.beta.cdf(-margin, 46, 456)
    assert post.prob(f"b - a > {margin}") == pytest.approx(expected, rel=1e-8, abs=0)


def test_a_forecast_reads_only_the_end_of_a_long_series():
    y = np.random.default_rng(0).normal(size=3000).cumsum()
    spec = "x[first] ~ Normal(0, 3); x[t] ~ Normal(1.2 * x[t - 1] - 0.3 * x[t - 2], 1); y ~ Normal(x[t], 2)"
    post = bayesc.compile(spec).fit({"t": np.arange(len(y)), "y": y}, ahead=200)
    move, mean, covariance, expected = np.array([[1.2, -0.3], [1, 0]]), np.zeros(2), 9 * np.eye(2), []
    for value in [*y, *[None] * 200]:  # a Kalman filter, which soon forgets its start
        mean, covariance = move @ mean, move @ covariance @ move.T + np.diag([1, 0])
        if value is not None:
            gain = covariance[0] / (covariance[0, 0] + 4)
            mean, covariance = mean + gain * (value - mean[0]), covariance - np.outer(gain, covariance[0])
        expected.append((mean[0], (covariance[0, 0] + 4) ** 0.5))
    np.testing.assert_allclose(np.column_stack([post["y"].mean(), post["y"].sd()]), expected[-200:], atol=1e-9)
