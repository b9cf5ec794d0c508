"""A long series is updated from its last steps alone, and still equals one fit."""

import pickle

import numpy as np
import pytest
from scipy import stats

import bayesc
from bayesc.errors import BayesError
from bayesc.updating import filtering

RNG = np.random.default_rng(5)
OLD, COUNT = 560, 572
X = RNG.normal(size=COUNT)
Y = np.round(np.cumsum(RNG.normal(size=COUNT)) / 10 + X + RNG.normal(size=COUNT), 3)
ROWS = {"t": np.arange(COUNT), "x": X, "y": Y}
LEVEL = "s[first] ~ Normal(0, 3); s[t] ~ Normal(s[t - 1], 0.5); y ~ Normal(s[t], 1)"
CHAIN = """moves = {}; mu = [-2, 0, 2]; s[first] ~ Categorical([0.5, 0.3, 0.2]); s[t] ~ Categorical(moves[s[t - 1]])
    y ~ Normal(mu[s[t]], {})"""
MOVES = "[[0.8, 0.1, 0.1], [0.2, 0.7, 0.1], [0.1, 0.3, 0.6]]"


def part(rows, start, stop):
    return {name: values[start:stop] for name, values in rows.items()}


def updated(spec, rows=ROWS):
    model = bayesc.compile(spec)
    posterior = model.fit(part(rows, 0, OLD))
    for start, stop in ((OLD, OLD + 1), (OLD + 1, OLD + 5), (OLD + 5, None)):
        posterior = posterior.update(part(rows, start, stop))
    return posterior, model.fit(rows)


def assert_same(found, whole, *names):
    assert found.log_evidence == pytest.approx(whole.log_evidence, abs=1e-8)
    for name in names:
        assert found[name].mean() == pytest.approx(whole[name].mean(), rel=1e-8, abs=1e-10)
        assert found[name].sd() == pytest.approx(whole[name].sd(), rel=1e-7)


def is_deferred(posterior):
    return "fit" not in vars(posterior) and "history" not in vars(posterior)


def test_against_a_kalman_filter(monkeypatch):
    posterior = bayesc.compile(LEVEL).fit(part(ROWS, 0, OLD))
    sizes, fit_graph = [], filtering.fit_graph
    monkeypatch.setattr(
        filtering, "fit_graph", lambda g, o: sizes.append(g.quantities["s"].node.size) or fit_graph(g, o)
    )
    mean, variance, evidence = 0, 9, 0
    for t, y in enumerate(Y):
        evidence += stats.norm.logpdf(y, mean, np.sqrt(variance + 1))
        mean, variance = mean + variance / (variance + 1) * (y - mean), variance / (variance + 1)
        if t >= OLD:
            posterior = posterior.update({"t": t, "y": y})
            last = posterior[f"s[{t}]"]
            assert (last.mean(), last.sd(), posterior.log_evidence) == pytest.approx((mean, variance**0.5, evidence))
        variance += 0.25
    assert is_deferred(posterior) and len(set(sizes)) == 1 and sizes[0] < 50


@pytest.mark.parametrize(
    "spec",
    [
        LEVEL.replace("Normal(0, 3)", "Flat()"),
        "b ~ Normal(0, 2); s[first] ~ Normal(0, 3); s[t] ~ Normal(0.9 * s[t - 1] + b * x[t - 2], exp(x[t] / 4));"
        "y ~ Normal(s[t] + b * (t > 563), 1)",
        "slope[first] ~ Normal(0, 1); slope[t] ~ Normal(slope[t - 1], 0.1); s[first] ~ Normal(0, 5);"
        "s[t] ~ Normal(s[t - 1] + slope[t - 1], 1); q[first] ~ Normal(0, 3); e[t] ~ Normal(0, 0.3);"
        "q[t] ~ Normal(-sum(q[t - seq(1, 3)]), 0.5); y[t] ~ Normal(s[t] + q[t] + e[t] + 0.2 * y[t - 1], 2)",
        LEVEL.replace("~ Normal(0, 3)", "= 4"),
        LEVEL.replace("s[", "`s`["),
        CHAIN.format(MOVES, 1),
        CHAIN.format(MOVES, 3).replace("~ Categorical([0.5, 0.3, 0.2])", "= 2"),
        CHAIN.format(MOVES, 0.1),
        "s[first] ~ Bernoulli(0.5); s[t] ~ Bernoulli(logistic(3 * s[t - 1] - 1 + x[t])); y ~ Normal(2 * s[t], 2)",
    ],
)
def test_equals_one_fit(spec):
    found, whole = updated(spec)
    assert_same(found, whole, "s[last]")
    assert is_deferred(found)
    assert_same(found, whole, "s")


def test_dates_gaps_and_shared_steps():
    days = np.append(np.arange(OLD), OLD + np.array([3, 5, 5, 4, 9, 10, 10, 11, 12, 20, 21, 22]))
    rows = {"t": (np.datetime64("2020-01-06") + 7 * days).astype(str), "y": np.where(days == OLD + 4, np.nan, Y)}
    found, whole = updated(LEVEL, rows)
    assert_same(found, whole, "s[last]", f"s[{rows['t'][-1]}]")
    assert is_deferred(found)
    assert found.labels("s") == whole.labels("s")


@pytest.mark.parametrize(
    "spec",
    [
        LEVEL.replace("Normal(s[t], 1)", "Normal(s[t] + x - mean(x), 1)"),
        LEVEL.replace("Normal(s[t], 1)", "Normal(s[t] + s[first], 1)"),
        LEVEL.replace("Normal(s[t], 1)", "Normal(s[t] + (t - min(t)) / 100, 1)"),
        LEVEL.replace("Normal(s[t], 1)", "Normal(s[t] + a[t], 1); a[first] = 0; a[t] = 0.99 * a[t - 1] + x[t]"),
        CHAIN.format("[[0.9, 0.1, 0], [0, 0.9, 0.1], [0, 0, 1]]", 1),
    ],
)
def test_a_model_that_reads_further_back_is_fitted_again(spec):
    assert_same(*updated(spec), "s[last]")


def test_a_late_row_and_a_bad_one():
    posterior, _ = updated(LEVEL)
    with pytest.raises(BayesError, match="abc"):
        posterior.update({"t": [COUNT], "y": ["abc"]})
    more = {"t": [3, COUNT], "y": [9.0, 1.0]}
    found = posterior.update(part(more, 0, 1)).update(part(more, 1, 2))
    assert is_deferred(found)
    assert_same(found, posterior.model.fit({name: np.append(ROWS[name], more[name]) for name in more}), "s[last]", "s")


def test_saved_pickled_and_forecast(tmp_path):
    found, whole = updated(LEVEL)
    found.save(tmp_path / "state.json")
    assert found.history.updates == 3
    assert_same(bayesc.restore(tmp_path / "state.json"), whole, "s")
    assert_same(pickle.loads(pickle.dumps(found)), whole, "s")
    assert pickle.loads(pickle.dumps(found["s[last]"])).mean() == pytest.approx(whole["s[last]"].mean())
    assert_same(found.predict(ahead=2), whole.predict(ahead=2), f"y[{COUNT + 1}]")


def test_a_series_with_a_fixed_start_is_exact_at_any_length():
    y = np.cos(np.arange(3000))
    posterior = bayesc.compile(LEVEL.replace("~ Normal(0, 3)", "= 4")).fit({"t": np.arange(3000), "y": y})
    mean, variance = 4, 0
    for value in y[1:]:
        variance += 0.25
        mean, variance = mean + variance / (variance + 1) * (value - mean), variance / (variance + 1)
    assert (posterior["s[0]"].mean(), posterior["s[2999]"].mean()) == pytest.approx((4, mean))
    assert posterior["s"].mean()[-1] == pytest.approx(mean) and "mcmc" not in posterior.summary()
