"""Tables, predictions from a fitted posterior, and copies of one."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats

import bayesc
from bayesc import priors
from bayesc.fit import stages

ARMS = "p[arm] ~ Beta(1, 1); k ~ Binomial(10, p[arm]); better = P(p['B'] > p['A'])"
COUNTS = {"arm": ["A", "B"], "k": [2, 7]}
LINE = "a ~ Normal(0, 5); b ~ Normal(0, 5); mu = a + b * x; y ~ Normal(mu, 1)"
POINTS = {"x": [1.0, 2.0, 3.0, 5.0], "y": [1.2, 1.9, 3.3, 4.4]}
PROCESS = "s ~ HalfNormal(2); f[x] ~ GaussianProcess(0, ExpQuad(s, 2)); y ~ Normal(f[x], 0.5)"
WALK = "m[first] ~ Normal(0, 5); m[x] ~ Normal(m[x - 1], 1); y ~ Normal(m[x], 1)"
ROBUST = "a ~ Cauchy(0, 5); y ~ StudentT(4, a * x, 1)"


def fit(spec, data, **options):
    return bayesc.compile(spec).fit(data, **options)


@pytest.mark.parametrize(
    ("make", "kind"),
    [(pd.DataFrame, pd.DataFrame), (pl.DataFrame, pl.DataFrame), (pa.table, pa.Table), (dict, pl.DataFrame)],
)
def test_tables_are_of_the_library_of_the_data(make, kind):
    post = fit(ARMS, make(COUNTS))
    summary, draws = post.to_frame(), post.sample(5, seed=1, frame=True)
    assert type(summary) is type(draws) is kind
    assert np.asarray(summary["name"]).tolist() == ["p[A]", "p[B]", "better"]
    assert np.asarray(summary["mean"])[:2] == pytest.approx([3 / 12, 8 / 12])
    assert np.asarray(draws["p[B]"]).tolist() == post.sample(5, seed=1)["p"][:, 1].tolist()
    later = pickle.loads(pickle.dumps(post.update({"arm": "A", "k": 1})))
    assert type(later.sample(2, frame=True)) is kind


def test_separate_fits_make_one_table():
    groups = bayesc.compile("p ~ Beta(1, 1); k ~ Binomial(10, p)").fit_by("arm", pd.DataFrame(COUNTS))
    assert pickle.loads(pickle.dumps(groups)).to_frame()[["arm", "mean"]].values.tolist() == [["A", 0.25], ["B", 2 / 3]]


def test_predictions_and_derived_quantities_at_new_rows():
    design, new = np.c_[np.ones(4), POINTS["x"]], np.array([[1, 7.0], [1, 8.0]])
    covariance = np.linalg.inv(design.T @ design + np.eye(2) / 25)
    mean, variance = new @ covariance @ design.T @ POINTS["y"], np.diag(new @ covariance @ new.T)
    halves = [{name: column[rows] for name, column in POINTS.items()} for rows in (slice(2), slice(2, 4))]
    for post in (fit(LINE, POINTS, predict={"x": [0]}), fit(LINE, halves[0]).update(halves[1])):
        later = post.predict({"x": [7, 8]})
        assert later["mu"].mean() == pytest.approx(mean)
        assert later["mu"].sd() ** 2 == pytest.approx(variance)
        assert later["y"].sd() ** 2 == pytest.approx(variance + 1)
        assert "mu" not in list(post)


@pytest.mark.parametrize(
    ("spec", "options", "where"),
    [
        (PROCESS, {}, {"predict": {"x": [4, 6]}}),
        (WALK, {}, {"ahead": 2}),
        (ROBUST, {"method": "mcmc", "draws": 200}, {"predict": {"x": [4, 6]}}),
    ],
)
def test_predicting_later_fits_nothing(monkeypatch, spec, options, where):
    post, expected = fit(spec, POINTS, seed=1, **options), fit(spec, POINTS, seed=1, **options, **where)
    monkeypatch.delattr(stages, "_solve")
    later = post.predict(where.get("predict"), ahead=where.get("ahead"))
    assert later.labels("y") == expected.labels("y")
    assert later["y"].quantile(0.9) == pytest.approx(expected["y"].quantile(0.9), rel=1e-6)
    assert later.log_evidence == post.log_evidence


@pytest.mark.parametrize(("request_", "message"), [({}, "nowhere"), ({"ahead": 2}, "no series"), ({"seed": 1}, "seed")])
def test_refused_predictions(request_, message):
    with pytest.raises(bayesc.BayesError, match=message):
        fit(LINE, POINTS).predict(**request_)


@pytest.mark.parametrize(
    "make",
    [
        lambda: fit(ARMS, COUNTS),
        lambda: fit(ARMS, COUNTS).update({"arm": "A", "k": 3}),
        lambda: fit(LINE, POINTS).update(POINTS).predict({"x": [9]}),
        lambda: fit(WALK, POINTS, ahead=2),
        lambda: fit(ROBUST, POINTS, progress=lambda *_: None),
        lambda: fit(ROBUST, POINTS, method="mcmc", draws=200),
        lambda: priors.prior(bayesc.compile(LINE), POINTS),
        lambda: fit(ARMS, None),
        lambda: [*priors.sensitivity(bayesc.compile(LINE), POINTS, priors=["b ~ Normal(3, 0.1)"]).runs.values()][-1],
    ],
)
def test_copies_give_the_same_numbers(make):
    post = make()
    for other in (pickle.loads(pickle.dumps(post)), copy.deepcopy(post)):
        assert other.to_dict() == post.to_dict()
        assert other.stands_for == post.stands_for
        if post.method != "symbolic":
            np.testing.assert_equal(other.sample(3, seed=1), post.sample(3, seed=1))


def test_copies_of_marginals():
    arms, robust = fit(ARMS, COUNTS), fit(ROBUST, POINTS, method="mcmc", draws=200)
    for marginal in (arms["p"], arms["p"]["B"], arms["p[A]"], arms["p['B'] / p['A']"], robust["exp(a)"]):
        for other in (pickle.loads(pickle.dumps(marginal)), copy.deepcopy(marginal)):
            assert other.summaries() == marginal.summaries()
            assert other.labels == marginal.labels


def test_arviz_has_the_prior_and_replicates():
    tree = fit(LINE, POINTS, seed=1).to_arviz()
    assert float(tree["prior"]["b"].std()) == pytest.approx(5, rel=0.05)
    assert tree["log_prior"]["a"].values == pytest.approx(stats.norm.logpdf(tree["posterior"]["a"].values, 0, 5))
    a, b = (tree["posterior"][name].values[..., None] for name in "ab")
    assert (tree["posterior_predictive"]["y"].values - a - b * POINTS["x"]).std() == pytest.approx(1, rel=0.03)
    assert "prior" not in fit("a ~ Flat(); y ~ Normal(a, 1)", POINTS).to_arviz()


@pytest.mark.parametrize(("spec", "name"), [(WALK, "m"), (PROCESS, "f")])
def test_arviz_of_a_series_and_of_a_process(spec, name):
    tree = fit(spec, POINTS, draws=50).to_arviz()
    assert tree["prior"][name].shape == tree["posterior"][name].shape
    assert np.isfinite(tree["log_prior"][name].values).all()
