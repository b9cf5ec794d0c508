"""Work that a query leaves out, because it cannot change the answer."""

import numpy as np
import pytest
from scipy import special, stats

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


def forecast_by_filter(y, move, errors, start, seen, steps):
    """The mean and variance of each forecast, and the log likelihood. The noise has an sd of 1."""
    mean, covariance, found, log_likelihood = np.zeros(len(seen)), start, [], 0
    for t in range(len(y) + steps):
        if t:
            mean, covariance = move(t) @ mean, move(t) @ covariance @ move(t).T + errors(t)
        found.append((seen @ mean, variance := seen @ covariance @ seen + 1))
        if t < len(y):
            gain, surprise = covariance @ seen / variance, y[t] - seen @ mean
            log_likelihood -= (surprise**2 / variance + np.log(variance)) / 2
            mean, covariance = mean + gain * surprise, covariance - np.outer(gain, gain) * variance
    return *np.array(found[len(y) :]).T, log_likelihood


@pytest.mark.parametrize(
    ("rule", "pull", "sd"),
    [
        ("r * x[t - 1], 0.5", lambda t, r: r, lambda t, r: 0.5),
        ("r * x[t - 1], 0.5 + (t == 95)", lambda t, r: r, lambda t, r: 0.5 + (t == 95)),
        ("(r - 0.4 * (t > 90)) * x[t - 1], 0.5", lambda t, r: r - 0.4 * (t > 90), lambda t, r: 0.5),
        ("x[t - 1], exp(r * t / 100)", lambda t, r: 1, lambda t, r: np.exp(r * t / 100)),
    ],
)
def test_a_forecast_whose_rule_is_steady_or_not(rule, pull, sd):
    y = np.random.default_rng(0).normal(size=30).cumsum()
    spec = f"r ~ Uniform(0.5, 0.9); x[first] ~ Normal(0, 3); x[t] ~ Normal({rule}); y ~ Normal(x[t], 1)"
    post = bayesc.compile(spec).fit({"t": np.arange(30), "y": y}, ahead=70)
    nodes, weights = np.polynomial.legendre.leggauss(24)
    rows = [
        forecast_by_filter(
            y, lambda t, r=r: np.eye(1) * pull(t, r), lambda t, r=r: sd(t, r) ** 2, 9 * np.eye(1), np.ones(1), 70
        )
        for r in 0.7 + 0.2 * nodes
    ]
    means, variances, logs = map(np.array, zip(*rows, strict=True))
    weights = special.softmax(logs + np.log(weights))
    assert post["y"].mean() == pytest.approx(weights @ means, abs=1e-4)
    assert post["y"].sd() ** 2 == pytest.approx(weights @ (variances + (means - weights @ means) ** 2), rel=1e-4)


def test_a_long_seasonal_forecast_is_exact():
    y, period, steps = np.random.default_rng(0).normal(size=2000).cumsum() / 3, 24, 6000
    spec = f"""level[first] ~ Normal(0, 3); level[t] ~ Normal(level[t - 1], 0.3); season[first] ~ Normal(0, 3)
    season[t] ~ Normal(-sum(season[t - seq(1, {period - 1})]), 0.2); y ~ Normal(level[t] + season[t], 1)"""
    unseen = period - 2  # until every step that starts the season has passed
    forecast = bayesc.compile(spec).fit({"t": np.arange(unseen + len(y)), "y": [*[None] * unseen, *y]}, ahead=steps)[
        "y"
    ]
    move, unit = np.eye(period, k=-1), np.eye(period)
    move[0, 0], move[1, 0], move[1, 1:] = 1, 0, -1
    errors = np.diag(0.09 * unit[0] + 0.04 * unit[1])
    start = np.diag(9 + 0.09 * unseen * unit[0])
    mean, variance, _ = forecast_by_filter(y, lambda t: move, lambda t: errors, start, unit[0] + unit[1], steps)
    assert forecast.method == "exact"
    np.testing.assert_allclose([forecast.mean(), forecast.sd() ** 2], [mean, variance], rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize(
    "asked", ["b - a > {}", "{} >= b / a - 1 | a > 0.1", "a * 2 < {}", "k / 100 > {}", "sqrt(b) < {} + 0.2"]
)
def test_queries_that_differ_in_a_threshold_are_answered_as_each_is_alone(fitted, asked):
    model, levels = "a ~ Beta(46, 456); b ~ Beta(61, 441); k ~ Binomial(100, b)", [0, 0.03, 0.1, 0.14, 0.15, 0.45]
    queries = [f"q{i} = P({asked.format(level)})" for i, level in enumerate(levels)]
    together = fitted("; ".join([model, *queries])).to_dict()["queries"]
    for query, (name, found) in zip(queries, together.items(), strict=True):
        alone = fitted(f"{model}; {query}").to_dict()["queries"][name]
        assert (found["method"], found["value"]) == (alone["method"], pytest.approx(alone["value"], rel=1e-8, abs=0))
