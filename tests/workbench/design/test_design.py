"""Designs against SciPy, brute-force recursions, and plain simulation through `fit`."""

import json
import tracemalloc

import numpy as np
import pytest
from scipy import integrate, stats

import bayesc
from bayesc.cli import execute

ONE_ARM = "p ~ Beta(1, 1); k ~ Binomial(n, p); go = P(p > 0.2) > 0.975; futile = P(p > 0.2) < 0.3; estimate = E(p)"
TWO_ARMS = "a ~ Beta(1, 1); x ~ Binomial(n, a); b ~ Beta(1, 1); y ~ Binomial(n, b); go = P(b > a) > 0.975"


def scenarios(spec, data=None, **keywords):
    found = bayesc.design(bayesc.compile(spec), data, seed=1, **keywords)
    assert not found.problems
    return found.to_dict()["scenarios"]


def mean(scenario, key="go"):
    return scenario["queries"][key]["value"]


def better(x, y, n):
    """P(b > a) under uniform priors, by the hypergeometric identity."""
    return stats.hypergeom.cdf(y, 2 * n + 2, x + y + 1, n + 1)


def one_arm_power(n, p):
    k = np.arange(n + 1)
    return stats.binom.pmf(k, n, p) @ (stats.beta.sf(0.2, k + 1, n - k + 1) > 0.975)


@pytest.mark.parametrize(("n", "a", "b"), [(17, 0.3, 0.6), (900, 0.1, 0.13), (3000, 0.004, 0.008)])
def test_two_arms_against_a_sum_over_every_pair(n, a, b):
    x, y = np.arange(min(n, 190) + 1)[:, None], np.arange(min(n, 190) + 1)
    (found,) = scenarios(TWO_ARMS, set={"n": n}, truth={"a": a, "b": b})
    expected = (stats.binom.pmf(x, n, a) * stats.binom.pmf(y, n, b) * (better(x, y, n) > 0.975)).sum()
    assert (found["method"], mean(found)) == ("exact", pytest.approx(expected, abs=2e-7))


def test_looks_against_a_forward_recursion():
    (found,) = scenarios(ONE_ARM, truth={"p": 0.35}, looks={"n": [8, 21, 50]}, stop="go or futile")
    mass, seen, stopped, estimate = np.ones(1), 0, [], 0
    for n in (8, 21, 50):
        mass, seen, k = np.convolve(mass, stats.binom.pmf(np.arange(n - seen + 1), n - seen, 0.35)), n, np.arange(n + 1)
        chance = stats.beta.sf(0.2, k + 1, n - k + 1)
        ends = mass * ((chance > 0.975) | (chance < 0.3) | (n == 50))
        stopped.append(ends.sum())
        estimate, mass = estimate + ends @ ((k + 1) / (n + 2)), mass - ends
    assert [look["stopped"] for look in found["looks"]] == pytest.approx(stopped, abs=1e-7)
    assert mean(found, "estimate") == pytest.approx(estimate, abs=1e-7)
    assert found["expected_size"] == pytest.approx(np.dot(stopped, [8, 21, 50]), abs=1e-5)
    first = int(np.argmax(chance > 0.975))
    assert found["boundary"][2]["decisions"]["go"] == [[first, 50]]


def test_a_shared_random_truth_is_integrated_over():
    x, y = np.arange(31)[:, None], np.arange(31)
    wins = better(x, y, 30) > 0.975

    def power(a):
        return (stats.binom.pmf(x, 30, a) * stats.binom.pmf(y, 30, a + 0.2) * wins).sum() * stats.beta.pdf(a, 20, 60)

    (found,) = scenarios(TWO_ARMS, set={"n": 30}, truth={"a": "~ Beta(20, 60)", "b": "= a + 0.2"})
    assert (found["method"], mean(found)) == ("exact", pytest.approx(integrate.quad(power, 0, 0.8)[0], abs=1e-6))


def test_group_sequential_normal_against_scipy():
    spec = "mu ~ Flat(); y ~ Normal(mu, 2); go = P(mu > 0) > 0.99"
    (found,) = scenarios(spec, truth={"mu": 0.5}, looks={"rows": [20, 50]}, stop="go")
    rows, rho = np.array([20, 50]), np.sqrt(0.4)
    first, second = stats.norm.ppf(0.99) - 0.25 * np.sqrt(rows)
    neither = integrate.quad(lambda z: stats.norm.pdf(z) * stats.norm.cdf(second, rho * z, np.sqrt(0.6)), -9, first)[0]
    assert (found["method"], mean(found)) == ("grid", pytest.approx(1 - neither, abs=1e-6))


def test_an_unknown_sd_gives_the_power_of_the_t_test():
    spec = "mu ~ Flat(); s ~ Jeffreys(); y ~ Normal(mu, s); go = P(mu > 0) > 0.95"
    (found,) = scenarios(spec, rows=7, truth={"mu": 1, "s": 1.5})
    assert mean(found) == pytest.approx(stats.nct.sf(stats.t.ppf(0.95, 6), 6, np.sqrt(7) / 1.5), abs=1e-6)


def test_solving_finds_the_first_tooth_and_the_last():
    found = bayesc.design(bayesc.compile(ONE_ARM), truth={"p": 0.4}, solve={"n": (5, 90)}, target="go >= 0.8")
    met = [n for n in range(5, 91) if one_arm_power(n, 0.4) >= 0.8]
    holds_from = max(set(range(5, 91)) - set(met)) + 1
    assert met[0] < holds_from
    assert found.to_dict()["solved"] == {"n": met[0], "holds_from": holds_from}
    (short,) = scenarios(ONE_ARM, truth={"p": 0.25}, solve={"n": (5, 9)}, target="go >= 0.8")
    assert short["solved"] == {"n": None, "holds_from": None}


def test_earlier_data_count_in_the_analysis_and_in_the_truth():
    spec = "p ~ Beta(1, 1); old ~ Binomial(40, p); observe old = 12; k ~ Binomial(30, p); go = P(p > 0.2) > 0.975"
    k = np.arange(31)
    expected = stats.betabinom.pmf(k, 30, 13, 29) @ (stats.beta.sf(0.2, 13 + k, 59 - k) > 0.975)
    assert mean(scenarios(spec)[0]) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(("outcome", "rows"), [("Multinomial(25, p)", None), ("Categorical(p)", 25)])
def test_shares_are_summed_over(outcome, rows):
    spec = f"p ~ Dirichlet([1, 1, 1]); y ~ {outcome}; go = P(p[0] > p[1]) > 0.9"
    (found,) = scenarios(spec, rows=rows, truth={"p": "= [0.5, 0.3, 0.2]"})
    ways = np.array([(a, b, 25 - a - b) for a in range(26) for b in range(26 - a)])
    wins = stats.beta.sf(0.5, ways[:, 0] + 1, ways[:, 1] + 1) > 0.9
    expected = stats.multinomial.pmf(ways, 25, [0.5, 0.3, 0.2]) @ wins
    assert (found["method"], mean(found)) == ("exact", pytest.approx(expected, abs=1e-7))


def test_shares_drawn_from_their_prior_leave_a_chance_unchanged_on_average():
    (found,) = scenarios("p ~ Dirichlet([3, 2, 1]); y ~ Multinomial(12, p); go = P(p[0] > p[1])")
    assert (found["method"], mean(found)) == ("exact", pytest.approx(stats.beta.sf(0.5, 3, 2), abs=1e-7))


def test_waiting_times_are_pooled():
    (found,) = scenarios("p ~ Beta(1, 1); y ~ Geometric(p); go = P(p > 0.2) > 0.9", rows=15, truth={"p": 0.3})
    failures = np.arange(400)
    expected = stats.nbinom.pmf(failures, 15, 0.3) @ (stats.beta.sf(0.2, 16, failures + 1) > 0.9)
    assert (found["method"], mean(found)) == ("exact", pytest.approx(expected, abs=1e-7))


ROWS = {"g": list("aabb"), "t": [4, 8.5, 6, 6], "x": [-1, 0, 1, 2]}
THROUGH_FIT = {
    "rows pool by group": (
        "r[g] ~ Gamma(1, 1); k ~ Poisson(r[g] * t); go = P(r['b'] < r['a']) > 0.9; m = E(r['b'])",
        {"r[a]": 1, "r[b]": '= r["a"] / 2'},
        lambda rng: rng.poisson(np.array([1, 1, 0.5, 0.5]) * ROWS["t"]),
        "exact",
    ),
    "not conjugate": (
        "a ~ Normal(0, 1); k ~ Poisson(exp(a) * t / 6); go = P(a > 0) > 0.8; m = E(a)",
        {"a": 0.4},
        lambda rng: rng.poisson(np.exp(0.4) * np.array(ROWS["t"]) / 6),
        "exact",
    ),
    "a regression": (
        "a ~ Normal(0, 3); b ~ Normal(0, 3); k ~ Normal(a + b * x, 1); go = P(b > 0) > 0.9; m = E(b)",
        {"a": 1, "b": 0.6},
        lambda rng: rng.normal(1 + 0.6 * np.array(ROWS["x"])),
        "mcmc",
    ),
    "no sufficient statistic": (
        "a ~ Normal(0, 3); k ~ Logistic(a * x, 1); go = P(a > 0) > 0.9; m = Q(a, 0.2)",
        {"a": 1},
        lambda rng: rng.logistic(ROWS["x"]),
        "mcmc",
    ),
}


@pytest.mark.parametrize("name", THROUGH_FIT)
def test_against_simulation_through_fit(name):
    spec, truth, draw, method = THROUGH_FIT[name]
    model, rng = bayesc.compile(spec), np.random.default_rng(3)
    (found,) = scenarios(spec, ROWS, truth=truth, simulations=2000)
    fits = [model.fit(ROWS | {"k": draw(rng)}) for _ in range(120)]
    assert found["method"] == method
    for key in ("go", "m"):
        values = np.array([fit.query(key) for fit in fits])
        assert mean(found, key) == pytest.approx(values.mean(), abs=3.5 * values.std() / np.sqrt(len(fits)))


def test_simulated_looks_agree_with_the_sum_and_repeat():
    given = {"truth": {"a": 0.3, "b": 0.5}, "looks": {"n": [10, 25]}, "stop": "go"}
    (exact,), (drawn,) = scenarios(TWO_ARMS, **given), scenarios(TWO_ARMS, method="mcmc", simulations=3000, **given)
    assert mean(drawn) == pytest.approx(mean(exact), abs=4 * drawn["queries"]["go"]["error"])
    assert drawn["expected_size"] == pytest.approx(exact["expected_size"], abs=0.4)
    assert [drawn] == scenarios(TWO_ARMS, method="mcmc", simulations=3000, threads=1, **given)


def test_a_large_box_of_counts_is_never_held_whole():
    tracemalloc.start()
    (found,) = scenarios(TWO_ARMS, set={"n": 200_000}, truth={"a": 0.5, "b": 0.5})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert mean(found) == pytest.approx(0.025, abs=2e-4)
    assert peak < 8 * 2500**2


@pytest.mark.parametrize(
    ("spec", "keywords", "message"),
    [
        (ONE_ARM, {"set": {"n": 9}, "truth": {"p": 1.5}}, "p=1.5.*from 0 to 1"),
        (ONE_ARM, {"set": {"n": 9}, "truth": {"n": 5}}, "not a parameter"),
        (ONE_ARM, {"set": {"n": 9, "p": 0.3}}, "--truth p="),
        (ONE_ARM, {"set": {"n": 9}, "vary": {"n": [5]}}, "given twice"),
        (ONE_ARM, {"set": {"n": 9, "k": 3}}, "no outcome is left"),
        (ONE_ARM, {}, "--vary or --looks"),
        (ONE_ARM, {"looks": {"n": [5, 9]}}, "go together"),
        (ONE_ARM, {"looks": {"n": [9, 5]}, "stop": "go"}, "rise"),
        (ONE_ARM, {"looks": {"n": [5, 9]}, "stop": "estimate"}, "needs a condition"),
        (ONE_ARM, {"looks": {"n": [5, 9]}, "stop": "p > 0.2"}, "that the data will settle"),
        (ONE_ARM, {"solve": {"n": (5, 9)}, "target": "go"}, "cannot read"),
        (TWO_ARMS, {"set": {"n": 9}, "truth": {"a": "= b", "b": "= a"}}, "circle"),
        (TWO_ARMS, {"set": {"n": 9}, "truth": {"b": "= a + 0.2"}}, "cannot be drawn"),
        ("m ~ Flat(); y ~ Normal(m, 1); go = P(m > 0) > 0.9", {"rows": 5}, "improper(.|\n)*--truth m="),
        (
            "m ~ Normal(0, 1); y ~ Normal(m, s); go = P(m > 0) > .9",
            {"looks": {"s": [1, 2]}, "stop": "go"},
            "counts rows",
        ),
        ("p ~ Beta(1, 1); k ~ Binomial(9, p)", {}, "no query"),
    ],
)
def test_refusals(spec, keywords, message):
    with pytest.raises(bayesc.BayesError, match=message):
        bayesc.design(bayesc.compile(spec), **keywords)


def test_the_command_follows_the_order_of_its_options_and_writes_its_files(tmp_path, capsys):
    words = ["design", "-e", ONE_ARM, "--vary", "n=10,20", "--truth", "p=0.2:0.4:0.2"]
    assert execute([*words, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)["scenarios"]
    assert [(one["set"]["n"], one["truth"]["p"]) for one in found] == [(10, 0.2), (10, 0.4), (20, 0.2), (20, 0.4)]
    assert execute([*words, "--csv", "--plot", str(tmp_path / "a.svg"), "--report", str(tmp_path / "a.html")]) == 0
    header, *rows = (line.split(",") for line in capsys.readouterr().out.splitlines())
    assert float(rows[3][header.index("go")]) == pytest.approx(one_arm_power(20, 0.4), abs=1e-7)
    assert "chance of go" in (tmp_path / "a.svg").read_text()
    assert "k &gt;= 8" in (tmp_path / "a.html").read_text()
