import json

import numpy as np
import pytest
from scipy import special, stats

import bayesc
from bayesc import priors
from bayesc.cli import execute

COIN = "theta ~ Beta(a, a); k ~ Binomial(20, theta)"


@pytest.mark.parametrize("method", ["auto", "grid", "mcmc"])
def test_a_sweep_of_the_prior(method, capsys):
    words = ["sensitivity", "-e", COIN, "--set", "k=15", "--vary", "a=0.5,1,10,30", "--json", "--seed", "1"]
    assert execute([*words, "--method", method]) == 0
    runs, a = json.loads(capsys.readouterr().out)["runs"], np.array([0.5, 1, 10, 30])
    close = 0.03 if method == "mcmc" else 1e-4
    assert [run["variables"]["theta"]["mean"] for run in runs] == pytest.approx((15 + a) / (20 + 2 * a), abs=close)
    assert [run["log_evidence"] for run in runs] == pytest.approx(stats.betabinom.logpmf(15, 20, a, a), abs=close)
    weights = [run["data_weight"]["theta"] for run in runs]
    assert weights == pytest.approx(20 / (20 + 2 * a), abs=1e-12 if method == "auto" else 0.08)


def test_priors_are_crossed_with_values_and_an_outcome_can_be_varied():
    found = priors.sensitivity(
        bayesc.compile(COIN), vary={"k": [5, 15]}, priors=["theta ~ Beta(2, 3)", "theta ~ Beta(4, 1)"]
    )
    means = {label: run["theta"].mean() for label, run in found.runs.items()}
    assert list(means)[1] == "theta ~ Beta(2, 3), k=15"
    assert list(means.values()) == pytest.approx([7 / 25, 17 / 25, 9 / 25, 19 / 25])


def test_a_run_cannot_be_updated_as_if_it_were_the_spec():
    run = priors.sensitivity(bayesc.compile(f"a = 1; {COIN}"), {"k": 3}, vary={"a": [5]}).runs["a=5"]
    with pytest.raises(bayesc.MethodError, match="cannot be updated"):
        run.update({"k": 4})


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--vary", "b=1,2"], "b is not a constant"),
        (["--vary", "a=1,0"], "with a=0:"),
        (["--vary", "a=1,x"], "'x' is not one"),
        (["--vary", "a=5:1"], "cannot step"),
        (["--vary", "a"], "gives no values"),
        (["--prior", "thetta ~ Beta(1, 1)"], "did you mean theta"),
    ],
)
def test_refusals(words, message, capsys):
    assert execute(["sensitivity", "-e", COIN, "--set", "k=15", *words]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("method", ["auto", "grid", "mcmc"])
@pytest.mark.parametrize(
    ("a", "k", "diagnosis"), [(1, 15, None), (30, 17, "possible conflict"), (200, 10, "prior dominates")]
)
def test_power_scaling(a, k, diagnosis, method):
    found = priors.sensitivity(bayesc.compile(COIN), {"a": a, "k": k}, method=method, seed=1).variables["theta"]
    assert found["diagnosis"] == diagnosis
    scaled = 1.25 * (a - 1) + 1
    shift = (scaled + k) / (2 * scaled + 20) - (a + k) / (2 * a + 20)
    assert found["shifts"]["prior^1.25"] == pytest.approx(shift, abs=0.002)


def test_a_regression_is_drawn_from_its_prior():
    model = bayesc.compile("a ~ Normal(0, s); b ~ Normal(0, s); y ~ Bernoulli(logit=a + b * (x - mean(x)))")

    def extreme_share(s):
        (curves,) = priors.prior_curves(priors.prior(model, {"x": [1, 2.5, 4], "s": s}, seed=1), 400).values()
        assert special.logit(curves.y[:, 100]).std() == pytest.approx(s, rel=0.15) if s == 1 else curves.x[-1] == 4
        return np.mean(np.abs(curves.y - 0.5) > 0.49)

    assert extreme_share(1) < 0.02 and extreme_share(100) > 0.9


@pytest.mark.parametrize(
    "words",
    [
        ["sensitivity", "--set", "k=15", "--vary", "a=1,10"],
        ["sensitivity", "--set", "k=15", "--vary", "a=1:12"],
        ["sensitivity", "--set", "k=15", "--set", "a=3"],
        ["prior", "--set", "a=3"],
    ],
)
def test_plots(words, tmp_path):
    assert execute([*words, "-e", COIN, "--plot", str(tmp_path / "a.svg")]) == 0
    assert "theta" in (tmp_path / "a.svg").read_text()


def test_a_label_stays_text_in_a_notebook():
    model = bayesc.compile("p[g] ~ Beta(a, 1); k ~ Binomial(5, p[g])")
    page = priors.sensitivity(model, {"g": ["<script>"], "k": [2]}, vary={"a": [1, 2]})._repr_html_()
    assert "&lt;script&gt;" in page and "<script>" not in page


@pytest.mark.parametrize(
    ("spec", "key", "weight"),
    [
        ("x ~ Gamma(a, 4); y ~ Poisson(x)", "x", 3 / 7),
        ("x ~ Gamma(a, 4); y ~ Exponential(x)", "x", 3 / 5),
        ("x ~ Normal(0, a); y ~ Normal(x, 1)", "x", 3 / 3.25),
        ("x ~ Dirichlet([a, a, a]); y ~ Multinomial(8, x)", "x[0]", 8 / 14),
        ("x ~ Flat(); y ~ Normal(x, a)", "x", 1),
    ],
)
def test_the_weight_of_the_data(spec, key, weight):
    (run,) = priors.sensitivity(bayesc.compile(spec), {"y": [1, 2, 5]}, vary={"a": [2]}).to_dict()["runs"]
    assert run["data_weight"][key] == pytest.approx(weight)


def test_a_jeffreys_prior_is_scaled_too():
    found = priors.power_scaling(bayesc.compile("p ~ Jeffreys(); k ~ Binomial(10, p)").fit({"k": 1}))
    shape = 1 - 0.5 * 0.8
    assert found.variables["p"]["shifts"]["prior^0.8"] == pytest.approx(
        (1 + shape) / (10 + 2 * shape) - 1.5 / 11, rel=0.1
    )


def test_a_long_sweep_prints_its_ends():
    model = bayesc.compile("theta ~ Beta(a, 1); k ~ Binomial(20, theta)")
    lines = priors.sensitivity(model, {"k": 15}, vary={"a": range(1, 101)}).summary().splitlines()
    assert lines[21].startswith("... 60 more") and lines[41].split()[:3] == ["a=100", "Beta(115,", "6)"]


def test_a_group_is_as_sensitive_among_thousands_as_alone():
    model = bayesc.compile("p[g] ~ Beta(2, 2); k ~ Binomial(200, p[g])")
    alone, among = (priors.power_scaling(model.fit({"g": range(n), "k": [60] * n})).variables for n in (1, 2000))
    assert not any(found["diagnosis"] for found in among.values())
    for part in ("prior", "likelihood"):
        assert among["p[7]"][part] == pytest.approx(alone["p[0]"][part], rel=0.25)


def test_data_that_show_a_greater_scale_still_weigh():
    model = bayesc.compile("S ~ InverseWishart(nu, [[1, 0], [0, 1]]); y ~ MvNormal([0, 0], S)")
    y = 9 * np.random.default_rng(0).normal(size=(36, 2))
    (run,) = priors.sensitivity(model, {"y": y}, vary={"nu": [4]}).to_dict()["runs"]
    assert run["data_weight"]["S[1,1]"] == pytest.approx(36 / 40)
