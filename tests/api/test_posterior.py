"""The Python interface and the `run` command, as a user calls them."""

import json
import pickle

import numpy as np
import pytest
from scipy import stats

import bayesc
from bayesc import priors
from bayesc.cli import execute

COIN = "theta ~ Beta(2, 2); k ~ Binomial(n, theta)"
ARMS = "ctr[arm] ~ Beta(1, 1); clicks ~ Binomial(views, ctr[arm]); best = P(ctr == max(ctr))"
ADS = {"arm": ["B", "A", "B"], "views": [100, 100, 50], "clicks": [12, 9, 8]}


def test_the_coin():
    post, truth = bayesc.compile(COIN).fit({"n": 20, "k": 14}), stats.beta(16, 8)
    assert post["theta"].mean() == pytest.approx(truth.mean())
    assert post["theta"].to_scipy().cdf(0.6) == pytest.approx(truth.cdf(0.6))
    assert post.prob("theta > 0.5") == pytest.approx(truth.sf(0.5))
    assert post.expect("theta / (1 - theta)") == pytest.approx(16 / 7)
    assert post.query("Q(theta, 0.1)") == pytest.approx(truth.ppf(0.1))
    assert post.log_evidence == pytest.approx(stats.betabinom.logpmf(14, 20, 2, 2))
    assert stats.kstest(post.sample(4000, seed=1)["theta"], truth.cdf).pvalue > 0.01
    assert "Beta(16, 8)" in post.summary()


def test_elements_and_expressions_are_found_by_the_names_that_are_printed():
    post = bayesc.compile(ARMS).fit(ADS)
    assert post.labels("ctr") == ["ctr[A]", "ctr[B]"]
    assert post["ctr[B]"].mean() == post["ctr['B']"].mean() == pytest.approx(21 / 152)
    assert post["ctr['B'] - ctr['A']"].mean() == pytest.approx(21 / 152 - 10 / 102)
    assert post.query("best").sum() == pytest.approx(1)
    with pytest.raises(bayesc.SpecError, match="did you mean ctr"):
        post["crt"]


def test_a_list_of_records_is_one_table():
    records = [dict(zip(ADS, row, strict=True)) for row in zip(*ADS.values(), strict=True)]
    assert bayesc.compile(ARMS).fit(records).to_dict() == bayesc.compile(ARMS).fit(ADS).to_dict()


def test_a_fit_for_each_level():
    groups = bayesc.compile("p ~ Beta(1, 1); clicks ~ Binomial(views, p)").fit_by("arm", ADS)
    assert {arm: post["p"].mean() for arm, post in groups.items()} == pytest.approx({"A": 10 / 102, "B": 21 / 152})


def test_new_rows_and_a_new_level_are_predicted():
    post = bayesc.compile(ARMS).fit(ADS, predict={"arm": ["A", "C"], "views": [10, 4]})
    means = [entry["mean"] for entry in post.to_dict()["variables"].values() if entry["role"] == "prediction"]
    assert means[-2:] == pytest.approx([10 * 10 / 102, 2])
    assert all(post[key].mean() == entry["mean"] for key, entry in post.to_dict()["variables"].items())


@pytest.mark.parametrize("method", ["grid", "mcmc"])
def test_a_forced_method_agrees_with_the_closed_form(method):
    post = bayesc.compile(COIN).fit({"n": 20, "k": 14}, method=method, seed=1)
    assert post.method == method
    assert post["theta"].mean() == pytest.approx(2 / 3, abs=1e-5 if method == "grid" else 0.01)
    assert post.log_evidence == pytest.approx(stats.betabinom.logpmf(14, 20, 2, 2), abs=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sede": 1}, "did you mean seed"),
        ({"method": "nuts"}, "auto, exact"),
        ({"level": 95}, "between 0 and 1"),
        ({"chains": 0}, "at least 1"),
        ({"seed": -1}, "at least 0"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(bayesc.MethodError, match=message):
        bayesc.compile(COIN).fit({"n": 20, "k": 14}, **options)


def test_json_is_strict_where_moments_are_not_finite(capsys):
    assert (
        execute(["run", "-e", "v ~ InverseGamma(0.25, 1); y ~ Normal(0, var=v); m = E(v)", "--set", "y=1", "--json"])
        == 0
    )
    answer = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert (answer["variables"]["v"]["mean"], answer["variables"]["v"]["sd"]) == ("inf", None)
    assert answer["queries"]["m"]["value"] == "inf"


def test_one_seed_gives_one_sample():
    post = bayesc.compile(ARMS).fit(ADS)
    np.testing.assert_array_equal(post.sample(5, seed=3)["ctr"], post.sample(5, seed=3)["ctr"])


def test_a_model_can_be_sent_to_another_process():
    assert pickle.loads(pickle.dumps(bayesc.compile(COIN))).fit({"n": 20, "k": 14})["theta"].label == "Beta(16, 8)"


def test_an_abridged_table_shows_the_right_elements():
    post = bayesc.compile("p[g] ~ Beta(1, 1); k ~ Binomial(50, p[g])").fit({"g": range(40), "k": range(40)})
    rows = [line.split()[:3] for line in post.summary().splitlines() if line.startswith("p[")]
    assert rows == [[f"p[{k}]", f"Beta({k + 1},", f"{51 - k})"] for k in (*range(5), *range(35, 40))]
    assert len(post.to_dict()["variables"]) == 40


def test_a_posterior_is_not_saved_over_its_data(tmp_path):
    (data := tmp_path / "data.json").write_text('{"n": 20, "k": 14}')
    with pytest.raises(bayesc.BayesError, match="already uses"):
        bayesc.compile(COIN).fit(data).save(data)
    assert json.loads(data.read_text()) == {"n": 20, "k": 14}


@pytest.mark.parametrize(
    "mistake",
    [
        lambda model, post: bayesc.load(3),
        lambda model, post: bayesc.compile("specs/poll.bayes"),
        lambda model, post: model.fit_by(ADS, "arm"),
        lambda model, post: post[0],
        lambda model, post: post.labels("crt"),
        lambda model, post: post.prob(lambda ctr: ctr > 0),
        lambda model, post: post.sample(5, seed="one"),
        lambda model, post: post.plot(["ctr"]),
        lambda model, post: post.save(None),
        lambda model, post: priors.elicit("Beta", [0.5, 0.6]),
        lambda model, post: priors.elicit("Beta", mean="0.5", sd=0.1),
        lambda model, post: priors.elicit("Beta", mean=0.5, interval=0.3),
        lambda model, post: priors.prior(ARMS),
        lambda model, post: priors.sensitivity(post),
        lambda model, post: priors.sensitivity(model, ADS, vary={"views": "12"}),
        lambda model, post: priors.compare(model, model),
        lambda model, post: priors.compare([post, post]),
        lambda model, post: priors.check(model),
        lambda model, post: priors.classical(model),
        lambda model, post: priors.power_scaling(model),
    ],
)
def test_an_argument_of_the_wrong_kind_gets_a_fix(mistake):
    model = bayesc.compile(ARMS)
    with pytest.raises(bayesc.BayesError) as caught:
        mistake(model, model.fit(ADS))
    assert caught.value.fix


def test_the_chance_of_an_outcome_is_about_its_predictions():
    post = bayesc.compile("m ~ Normal(0, 1); y ~ Normal(m * x, 1)").fit({"x": 1, "y": [2]}, predict={"x": [1, 2]})
    np.testing.assert_allclose(post.prob("y > 2"), stats.norm.sf(2, [1, 2], np.sqrt([1.5, 3])))
    assert post.expect("sum(y)") == 2
    with pytest.raises(bayesc.SpecError, match=r"predicted\(y\[0\] > 2\)"):
        post.prob("y[0] > 2")
