"""A recorded plan must be the plan that the new data would get afresh."""

import gc
import weakref

import numpy as np
import pytest
from scipy import stats

import bayesc
from bayesc.expr import reuse
from bayesc.plan import planner

SCALE = "s ~ HalfNormal(1); "
GROUPS = "m ~ Normal(0, 5); t ~ HalfNormal(1); a[g] ~ Normal(m, t); "
SPECS = {
    "mean": (SCALE + "m ~ Normal(0, 5); y ~ Normal(m, s)", 9),
    "regression": (SCALE + "a ~ Normal(0, 5); b ~ Normal(0, 5); y ~ Normal(a + b * x, s)", 60),
    "groups": (SCALE + GROUPS + "b ~ Normal(0, 5); y ~ Normal(a[g] + b * x, s)", 60),
    "one row in each group": (GROUPS + "y ~ Normal(a[g], x)", 6),
    "counts": ("r ~ LogNormal(0, 1); lam[g] ~ Gamma(2, r); k ~ Poisson(lam[g])", 60),
    "correlated effects": (
        SCALE
        + "t ~ HalfNormal(1); u[g] ~ MvNormal([0, 0], t * [[2, 1], [1, 2]]); y ~ Normal(u[g, 0] + u[g, 1] * x, s)",
        60,
    ),
    "curve": (SCALE + "a ~ Normal(0, 5); r ~ Uniform(0, 1); y ~ Normal(a * r^x, s)", 12),
}


def data_of(rows, seed):
    rng = np.random.default_rng(seed)
    groups = np.array(list("abcdef"))[np.arange(rows) % 6]
    return {"y": rng.normal(1, 1, rows), "x": rng.uniform(0.5, 2, rows), "k": rng.poisson(3, rows), "g": groups}


@pytest.fixture
def plannings(monkeypatch):
    """Has an entry for each time that the planner itself ran."""
    reuse.forget()
    calls, parts = [], planner._parts
    monkeypatch.setattr(planner, "_parts", lambda *args: calls.append(1) or parts(*args))
    return calls


def answers(model, data):
    posterior = model.fit(data, seed=1)
    return posterior.summary(), posterior.log_evidence


@pytest.mark.parametrize("name", SPECS)
def test_new_data_fill_the_recorded_plan(name, plannings):
    spec, rows = SPECS[name]
    model = bayesc.compile(spec)
    found = [answers(model, data_of(rows, seed)) for seed in range(4)]
    assert len(plannings) == 2
    reuse.forget()
    assert found[3] == answers(model, data_of(rows, 3)) != found[1]


def test_values_that_change_a_match_get_their_own_plan(plannings):
    model = bayesc.compile("p ~ Gamma(2, 1); k ~ Poisson(p); x ~ Poisson(p + 1)")
    for seed in range(3):
        data = {"k": np.arange(4.0) + seed, "x": np.zeros(4)}
        posterior = model.fit(data)
        assert posterior.method == "exact"
        assert posterior["p"].mean() == pytest.approx(stats.gamma(2 + data["k"].sum(), scale=1 / 9).mean())
    assert len(plannings) == 2
    assert model.fit(data | {"x": np.ones(4)}).method == "grid"


def test_groups_in_another_order_get_their_own_plan(plannings):
    spec, rows = SPECS["one row in each group"]
    model = bayesc.compile(spec)
    for seed in range(3):
        model.fit(data_of(rows, seed))
    shuffled = data_of(rows, 3) | {"g": np.array(list("fbadce"))}
    found = answers(model, shuffled)
    reuse.forget()
    assert found == answers(model, shuffled)


def test_a_bound_that_the_data_set_is_never_carried_over():
    model = bayesc.compile("top ~ Pareto(2, 0.1); y ~ Uniform(0, top)")
    for largest in (1.0, 2.0, 3.0, 4.0):
        posterior = model.fit({"y": [0.5, largest, 0.25]})
        assert posterior["top"].mean() == pytest.approx(stats.pareto(5, scale=largest).mean())


def test_a_recorded_plan_holds_no_data(plannings):
    spec, rows = SPECS["groups"]
    model, held = bayesc.compile(spec), []
    for seed in range(3):
        held.append(weakref.ref(model.fit(data_of(rows, seed)).graph.observations[0].value))
    gc.collect()
    assert len(plannings) == 2
    assert [one() is None for one in held] == [True] * 3
