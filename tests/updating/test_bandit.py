"""A loop of single rows gives what one fit on all of them does, without fitting."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesc
from bayesc.api.posterior import LivePosterior
from bayesc.updating import bandit

ARMS = ["A", "B", "C"]
BERNOULLI = "p[arm] ~ Beta(2, 3); y ~ Bernoulli(p[arm])"

# spec, a random row, and whether the quick road serves it
LOOPS = [
    (BERNOULLI + "; lift = p['B'] - p['A']; best = P(lift > 0)", lambda rng: {"y": rng.random() < 0.3}, True),
    ("p[arm] ~ Beta(1, 1); k ~ Binomial(n, p[arm])", lambda rng: {"n": rng.integers(5, 9), "k": [3]}, True),
    ("p[arm] ~ Gamma(2, 1); k ~ Poisson(p[arm] * t)", lambda rng: {"t": rng.random(), "k": rng.poisson(2)}, True),
    ("p[arm] ~ Normal(0, 5); y ~ Normal(p[arm] * x, 2)", lambda rng: {"x": rng.normal(), "y": rng.normal()}, True),
    ("p[arm] ~ Normal(0, 5); z ~ Normal(p[arm], s); observe z = log(y)", lambda rng: {"s": 2, "y": rng.random()}, True),
    (
        BERNOULLI + "; r ~ Gamma(2, 1); t ~ Exponential(r)",
        lambda rng: {"y": rng.integers(2), "t": rng.random()},
        True,
    ),
    (
        "v[arm] ~ InverseGamma(3, 2); p[arm] ~ Normal(0, var=v); y ~ Normal(p[arm], var=v[arm])",
        lambda rng: {"y": 1},
        False,
    ),
    (BERNOULLI + " if x > 0", lambda rng: {"x": rng.normal(), "y": 1}, False),
    ("p[arm] ~ Normal(0, 5); y ~ Normal(p[arm] + (arm == 'A'), 2)", lambda rng: {"y": rng.normal()}, False),
]


@pytest.mark.parametrize(("spec", "row_from", "quick"), LOOPS)
def test_a_loop_equals_one_fit(spec, row_from, quick, monkeypatch):
    monkeypatch.setattr(bandit, "_MOST_WAITING", 7)
    model, rng = bayesc.compile(spec), np.random.default_rng(0)
    rows = [{"arm": ARMS[i % 3]} | row_from(rng) for i in range(30 if quick else 9)]
    post = model.start({"arm": ARMS})
    for row in rows:
        post = post.update(row)
    assert isinstance(post, LivePosterior) == quick
    whole = model.fit(pd.DataFrame([{name: np.ravel(value)[0] for name, value in row.items()} for row in rows]))
    draws, expected = post.sample(4000, 1), whole.sample(4000, 1)
    assert {name: x.shape for name, x in draws.items()} == {name: x.shape for name, x in expected.items()}
    assert (np.abs(draws["p"].mean(axis=0) - whole["p"].mean()) < 0.07 * whole["p"].sd()).all()
    if quick:
        np.testing.assert_allclose(post._live.arguments["p"], np.broadcast_arrays(*whole["p"].arguments), rtol=1e-12)
    assert post.log_evidence == pytest.approx(whole.log_evidence, abs=1e-9)
    np.testing.assert_allclose(post["p"].mean(), whole["p"].mean(), rtol=1e-10)
    assert post.warnings == whole.warnings


def test_arms_may_be_numbered():
    post = bayesc.compile("p ~ Beta(1, 1, size=3); y ~ Bernoulli(p[arm])").start()
    for arm in (2, 0, 2):
        post = post.update({"arm": arm, "y": 1})
    assert isinstance(post, LivePosterior)
    np.testing.assert_allclose(post["p"].mean(), [2 / 3, 1 / 2, 3 / 4])


def test_an_impossible_row_is_refused_at_once():
    post = bayesc.compile("r ~ Gamma(2, 1); k ~ Poisson(r * t)").start()
    for t in (1, 2, 3):
        post = post.update({"t": t, "k": 1})
    assert isinstance(post, LivePosterior)
    with pytest.raises(bayesc.BayesError):
        post.update({"t": 0, "k": 1})


@pytest.fixture
def live():
    post = bayesc.compile(BERNOULLI).start({"arm": ARMS})
    return post.update({"arm": "A", "y": 1}).update({"arm": "B", "y": 0})


def test_a_start_is_the_prior():
    post = bayesc.compile(BERNOULLI).start({"arm": ARMS})
    assert (post.labels("p"), post.log_evidence) == (["p[A]", "p[B]", "p[C]"], 0)
    np.testing.assert_allclose(post["p"].mean(), 0.4)


def test_draws_come_from_the_callers_generator(live):
    ours, theirs = np.random.default_rng(5), np.random.default_rng(5)
    for _ in range(2):
        np.testing.assert_array_equal(live.sample(1, ours)["p"][0], theirs.beta([3, 2, 2], [3, 4, 3]))


def test_branches_do_not_disturb_each_other(live):
    won, lost = (live.update({"arm": "C", "y": y}) for y in (1, 0))
    assert [post["p[C]"].mean() for post in (live, won, lost)] == pytest.approx([2 / 5, 3 / 6, 2 / 6])


@pytest.mark.parametrize("y", [2, 0.5, -1, "maybe", np.inf, 10**400])
def test_a_bad_row_is_refused_at_once(live, y):
    with pytest.raises(bayesc.DataError):
        live.update({"arm": "A", "y": y})


def test_a_new_level_starts_from_its_prior_and_the_loop_goes_on(live, tmp_path):
    post = live.update({"arm": "AA", "y": 1}).update({"arm": "AA", "y": 1})
    assert isinstance(post, LivePosterior)
    post.save(tmp_path / "state.json")
    np.testing.assert_allclose(bayesc.restore(tmp_path / "state.json")["p"].mean(), [3 / 6, 4 / 7, 2 / 6, 2 / 5])


def test_the_example_finds_the_best_headline():
    post = runpy.run_path(Path(__file__).parents[2] / "specs" / "thompson.py")["post"]
    assert post.query("share")[2] > 0.9
