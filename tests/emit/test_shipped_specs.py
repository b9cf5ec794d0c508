"""Emitted source runs on each shipped spec's own data, and gives what `fit` gives."""

import sqlite3
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

import bayesc

SPECS = Path(__file__).parents[2] / "specs"
CONJUGATE = ["ab_test", "admissions", "poll", "sensor", "signups", "thompson", "waiting_times", "weighings"]
TARGETS = ["python", "sqlite", "duckdb"]


def emitted(model, target, table):
    """Each number of the result, under the name of its SQL column."""
    if target == "python":
        scope = {}
        exec(model.emit("python"), scope)
        result = scope["posterior"](table)
        return {f"{name}_{key}": x for name, entry in result.items() for key, x in entry["params"].items()}
    query = model.emit("sql", dialect=target)
    if target == "duckdb":
        result = duckdb.connect(config={"threads": 1}).register("data", table).execute(query).df()
    else:
        table.to_sql("data", connection := sqlite3.connect(":memory:"))
        result = pd.read_sql(query, connection)
        connection.close()
    if (family := result.filter(like="_family").iloc[0, 0]).startswith("error"):
        raise ValueError(family)
    return {name: column.to_numpy() for name, column in result.select_dtypes("number").items()}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", CONJUGATE)
def test_a_shipped_spec_on_its_own_data(name, target):
    model, table = bayesc.load(SPECS / f"{name}.bayes"), pd.read_csv(SPECS / f"{name}.csv")
    found, expected = emitted(model, target, table), {}
    for key, entry in model.fit(table).to_dict()["variables"].items():
        for argument, value in entry["params"].items() if entry["role"] == "parameter" else ():
            expected.setdefault(f"{key.partition('[')[0]}_{argument}", []).append(value)
    expected.pop("share_beta", None)  # a Dirichlet comes whole, and not as its Beta marginals
    assert found.keys() == expected.keys()
    for key, values in expected.items():
        np.testing.assert_allclose(np.ravel(found[key]), values, rtol=1e-9)


@pytest.mark.parametrize("target", TARGETS)
def test_a_column_for_a_prediction_is_refused_until_it_is_observed(target):
    spec = "r ~ Gamma(1, 1); k ~ Poisson(r); later ~ Poisson(r); gain = later - 2; up = P(gain > 0)"
    table = pd.DataFrame({"k": [1, 2], "later": [4, 5]})
    with pytest.raises(ValueError, match="observe later"):
        emitted(bayesc.compile(spec), target, table)
    assert emitted(bayesc.compile(spec), target, table[["k"]])["r_shape"] == 4
    assert emitted(bayesc.compile(f"{spec}; observe later"), target, table)["r_shape"] == 13


@pytest.mark.parametrize(("other", "shape"), [("k_new", 4), ("next_week", 4), ("new_users", 13), ("away_k", 13)])
def test_a_name_can_mark_a_prediction(other, shape):
    model = bayesc.compile(f"r ~ Gamma(1, 1); k ~ Poisson(r); {other} ~ Poisson(r)")
    assert emitted(model, "python", {"k": [1, 2], "new_users": [4, 5], "away_k": [4, 5]})["r_shape"] == shape


def test_an_outcome_that_a_query_summarises_is_no_prediction():
    model = bayesc.compile("r ~ Gamma(1, 1); k ~ Poisson(r); j ~ Poisson(r); high = P(r > mean(j))")
    assert emitted(model, "python", {"k": [1, 2], "j": [4, 5]})["r_shape"] == 13


@pytest.mark.parametrize("target", ["python", "sqlite"])
@pytest.mark.parametrize("name", ["k_new", "next_k"])
def test_a_parameter_of_its_own_shows_an_outcome_whatever_its_name(name, target):
    model = bayesc.compile(f"r ~ Gamma(1, 1); s ~ Gamma(1, 1); k ~ Poisson(r); {name} ~ Poisson(s)")
    assert emitted(model, target, pd.DataFrame({"k": [1, 2], name: [4, 5]}))["s_shape"] == 10
