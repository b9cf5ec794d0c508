"""Random derived quantities, asked the same questions by the exact, grid and sampled routes."""

import os

import numpy as np
import pytest

import bayesc

# Both posteriors are conjugate, so each method can be forced. A longer run: BAYESC_SEEDS=200 pytest ...
SPEC = "m ~ Normal(0, 2); y ~ Normal(m, 1); observe y = 0.8; r ~ Gamma(3, rate=1); k ~ Poisson(r * 2); observe k = 4"
SEEDS = range(int(os.environ.get("BAYESC_SEEDS", "6")))
UNARY = ["exp({})", "({})^2", "abs({})", "logistic({})", "log({})", "sqrt({})", "1 / ({})", "max({}, 0.5)", "-({})"]
BINARY = ["({}) + ({})", "({}) * ({})", "({}) - ({})", "({}) / ({})", "max({}, {})"]
SIGMAS = 5


def expression(rng, names, depth):
    if not depth:
        return f"{rng.choice(names)} + {rng.choice([0, 0, 1, -1, 6])}"
    if rng.random() < 0.65:
        return rng.choice(UNARY).format(expression(rng, names, depth - 1))
    return rng.choice(BINARY).format(expression(rng, names, depth - 1), f"0.7 * {expression(rng, names, 0)}")


def asked(text, method):
    """The summary and the queries, or the problems of a route that says that it cannot."""
    spec = f"{SPEC}; d = {text}; p = P(d > 0.7); e = E(d); q = Q(d, 0.3)"
    answer = bayesc.compile(spec).fit(method=method, seed=1).to_dict()
    return answer["variables"]["d"], answer["queries"], answer["problems"]


def is_number(value):
    return isinstance(value, float | int)


def mass_between(draws, intervals):
    return sum(((float(low) <= draws) & (draws <= float(high))).mean() for low, high in intervals)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_routes_agree_or_say_that_they_cannot(seed):
    rng = np.random.default_rng(seed)
    text = expression(rng, [["m"], ["r"], ["m", "r"]][seed % 3], 1 + seed // 3 % 3)
    if bayesc.compile(SPEC).fit().quantity(text).node.settled:  # as m / m is
        return
    routes = {method: asked(text, method) for method in ("exact", "grid", "mcmc")}
    undefined = {any("undefined" in problem for problem in problems) for *_, problems in routes.values()}
    assert len(undefined) == 1, text
    exact, exact_queries, problems = routes.pop("exact")
    if problems:
        return
    m, r = rng.normal(0.64, 0.8**0.5, 200_000), rng.gamma(7, 1 / 3, 200_000)
    functions = {"exp": np.exp, "log": np.log, "sqrt": np.sqrt, "max": np.maximum, "m": m, "r": r}
    with np.errstate(all="ignore"):
        draws = eval(text.replace("^", "**"), functions | {"logistic": lambda x: 1 / (1 + np.exp(-x))}) + 0 * m
    assert exact_queries["p"]["value"] == pytest.approx((draws > 0.7).mean(), abs=0.006), text
    has_atom = np.unique(draws.round(12)).size < 0.99 * draws.size
    assert has_atom or mass_between(draws, exact["hdi"]) == pytest.approx(0.95, abs=0.005), text

    for method, (summary, queries, problems) in routes.items():
        if problems:
            continue
        where = f"{text} by {method}"
        rough = "mcmc" in (summary["method"], exact["method"])
        assert has_atom or mass_between(draws, summary["hdi"]) == pytest.approx(0.95, abs=0.03 if rough else 0.005), (
            where
        )
        assert rough or len(summary["hdi"]) == len(exact["hdi"]), where
        for key in ("mean", "sd"):
            assert is_number(summary[key]) == is_number(exact[key]), f"{key} of {where}"
            assert is_number(exact[key]) or summary[key] == exact[key], f"{key} of {where}"
        if is_number(exact["sd"]):
            error = SIGMAS * (summary.get("mcse", 0) + exact.get("mcse", 0)) + 2e-4 * exact["sd"] + 1e-8
            assert summary["mean"] == pytest.approx(exact["mean"], abs=error), where
            assert rough or summary["sd"] == pytest.approx(exact["sd"], rel=1e-3, abs=1e-8), where
        for key, ours in queries.items():
            theirs = exact_queries[key]
            if not (is_number(ours["value"]) and is_number(theirs["value"])):
                assert ours["value"] == theirs["value"], f"{key} of {where}"
            elif key != "e" or is_number(exact["sd"]):  # with no variance, a standard error means little
                error = SIGMAS * (ours["error"] + theirs["error"]) + 1e-4 * max(abs(theirs["value"]), 1)
                assert ours["value"] == pytest.approx(theirs["value"], abs=error), f"{key} of {where}"
