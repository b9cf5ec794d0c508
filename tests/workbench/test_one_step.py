"""`compare` on series, against a Kalman filter and a forward algorithm that are written out here."""

import numpy as np
import pytest
from scipy import integrate, stats

import bayesc
from bayesc import priors
from bayesc.errors import BayesError

RNG = np.random.default_rng(3)
Y = np.round(np.cumsum(RNG.normal(size=14)) + RNG.normal(size=14), 2)
ROWS = {"t": np.arange(1, 15), "y": Y}
WALK = "x[first] ~ {}; x[t] ~ Normal(x[t - 1], {}); y ~ Normal(x[t], 1)"
LEVEL = WALK.format("Normal(0, 3)", 1)


def kalman(y, tau, variance=9.0):
    mean, scores = 0.0, []
    for value in y:
        if not np.isnan(value):
            scores.append(stats.norm.logpdf(value, mean, np.sqrt(variance + 1)))
            mean, variance = mean + variance / (variance + 1) * (value - mean), variance / (variance + 1)
        variance = variance + tau**2
    return np.array(scores)


def compare(*specs, data=ROWS, **options):
    return priors.compare([bayesc.compile(spec) for spec in specs], data, **options)


def scores(found, key="elpd"):
    return [row["one_step"][key] for row in found.models]


def test_steps_in_any_order_with_a_gap():
    order = RNG.permutation(np.delete(np.arange(14), 6))
    found = compare(LEVEL, WALK.format("Normal(0, 3)", 0.2), data={"t": order + 1, "y": Y[order]}, learn=3)
    own = [kalman(np.where(np.arange(14) == 6, np.nan, Y), tau)[3:] for tau in (1, 0.2)]
    assert scores(found) == pytest.approx([one.sum() for one in own])
    assert max(scores(found, "difference_se")) == pytest.approx(np.std(own[0] - own[1], ddof=1) * 10**0.5)
    assert found.to_dict()["scored_steps"] == {"column": "t", "first": "4", "last": "14", "count": 10}
    assert "one step ahead" in found.summary() and "LOO" not in found.summary()
    assert sum(row["probability"] for row in found.models) == pytest.approx(1)


def test_a_flat_start_and_lags_move_the_first_step_for_all():
    flat = WALK.format("Flat()", 1)
    found = compare(flat, LEVEL)
    assert scores(found) == pytest.approx([kalman(Y, 1, 1e10)[1:].sum(), kalman(Y, 1)[1:].sum()])
    assert "improper" in found.warnings[0]
    found = compare(flat, "y[t] ~ Normal(0.5 * y[t - 1] + 0.3 * y[t - 2], 2)", "y ~ Normal(0, 3)")
    lagged, still = stats.norm.logpdf(Y[2:], 0.5 * Y[1:-1] + 0.3 * Y[:-2], 2), stats.norm.logpdf(Y[2:], 0, 3)
    assert scores(found) == pytest.approx([kalman(Y, 1, 1e10)[2:].sum(), lagged.sum(), still.sum()])
    assert found.to_dict()["models"][0]["probability"] is None


def test_a_flat_trend_needs_two_steps():
    trend = "x[first] ~ {}; x[t] ~ Normal(2 * x[t - 1] - x[t - 2], 0.3); y ~ Normal(x[t], 1)"
    found = compare(trend.format("Flat()"), trend.format("Normal(0, 1e4)"))
    assert found.scored_steps["first"] == "3" and scores(found)[0] == pytest.approx(scores(found)[1], abs=1e-5)


def test_a_chain_and_a_grid():
    chain = """moves = [[0.9, 0.1], [0.2, 0.8]]; mu = [-2, 1]
        z[first] ~ Categorical([0.5, 0.5]); z[t] ~ Categorical(moves[z[t - 1]]); y ~ Normal(mu[z[t]], 1.5)"""
    found = compare(chain, "tau ~ HalfNormal(1);" + WALK.format("Normal(0, 3)", "tau"), learn=11)
    chances, own = np.array([0.5, 0.5]), []
    for value in Y:
        chances = chances * stats.norm.pdf(value, [-2, 1], 1.5)
        own.append(np.log(chances.sum()))
        chances = chances / chances.sum() @ [[0.9, 0.1], [0.2, 0.8]]
    taus = np.linspace(0, 7, 701)

    def mass(count):
        y = Y[:count]
        covariances = (9 + np.eye(count) + tau**2 * np.minimum.outer(*[np.arange(count)] * 2) for tau in taus)
        heights = [np.exp(-(np.linalg.slogdet(2 * np.pi * c)[1] + y @ np.linalg.solve(c, y)) / 2) for c in covariances]
        return np.log(integrate.trapezoid(heights * stats.halfnorm.pdf(taus), taus))

    assert scores(found) == pytest.approx([sum(own[11:]), mass(14) - mass(11)], abs=1e-5)
    assert scores(found, "se")[0] == pytest.approx(np.std(own[11:], ddof=1) * 3**0.5)


def test_a_panel_is_scored_by_date():
    spec = "x[id, first] ~ Normal(0, 3); x[id, t] ~ Normal(x[id, t - 1], {}); y ~ Normal(x[id, t], 1)"
    rows = {"id": ["a"] * 8 + ["b"] * 6, "t": [*range(8), *range(3, 9)], "y": Y}
    found = compare(spec.format(1), spec.format(2), data=rows, learn=4)
    assert scores(found) == pytest.approx(
        [kalman(Y[:8], tau)[4:].sum() + kalman(Y[8:], tau)[1:].sum() for tau in (1, 2)]
    )


def test_a_long_series_has_no_standard_error_and_says_so():
    y = np.cumsum(RNG.normal(size=600))
    found = compare(LEVEL, WALK.format("Normal(0, 3)", 2), data={"t": np.arange(600), "y": y}, learn=50)
    assert scores(found)[0] == pytest.approx(kalman(y, 1)[50:].sum())
    assert found.to_dict()["models"][1]["one_step"]["difference_se"] is None and "no standard error" in found.summary()


@pytest.mark.parametrize(
    ("rival", "options", "words"),
    [
        (LEVEL + " if t < 12", {}, "different observations"),
        (LEVEL + "; observe y = 2 * z", {}, "different observations"),
        (LEVEL, {"learn": 14}, "none is left"),
        (LEVEL, {"learn": -1}, "at least 0"),
        (LEVEL, {"learn": 2, "scores": "evidence"}, "leave out --learn"),
    ],
)
def test_refusals(rival, options, words):
    with pytest.raises(BayesError, match=words):
        compare(LEVEL, rival, data=ROWS | {"z": Y}, **options)
