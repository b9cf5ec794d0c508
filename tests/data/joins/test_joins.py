"""Several tables give the answer of the one table that a person would have merged by hand."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

import bayesc
from bayesc import priors
from bayesc.data.formats import stream
from bayesc.errors import BayesError

RATE = "rate ~ Gamma(1, 1); cases ~ Poisson(rate * people)"
COUNTY = "g ~ Normal(0, 10); a[county] ~ Normal(g * u, 0.2); y ~ Normal(a[county], 0.2)"
CASES = {"town": ["Hull", "Leeds", "Hull", "Ayr"], "cases": [1, 20, 0, 6]}
TOWNS = {"town": ["Leeds", "Ayr", "Perth", "Hull"], "people": [30, 7, 100, 2]}
HOUSES = {"county": ["W", "W", "A", "M", "A", "W"], "y": [1.0, 1.2, 5.0, 3.1, 5.1, 0.7]}
COUNTIES = {"county": ["W", "A", "M"], "u": [1.0, 5.0, 3.0]}
MERGED = HOUSES | {"u": [1.0, 1.0, 5.0, 3.0, 5.0, 1.0]}


def fit(spec, *tables, **options):
    return bayesc.compile(spec).fit(list(tables), **options)


def means(posterior):
    return {key: entry["mean"] for key, entry in posterior.to_dict()["variables"].items()}


def same(one, other):
    assert means(one) == pytest.approx(means(other), rel=1e-9)


def gamma(posterior, name="rate"):
    return tuple(posterior.to_dict()["variables"][name]["params"].values())


def renamed(table, **names):
    return {names.get(name, name): values for name, values in table.items()}


@pytest.fixture(params=["mapping", "pandas", "polars", "csv"])
def table(request, tmp_path):
    def as_file(columns):
        path = tmp_path / f"{'_'.join(columns)}.csv"
        pl.DataFrame(columns).write_csv(path)
        return path

    return {"mapping": dict, "pandas": pd.DataFrame, "polars": pl.DataFrame, "csv": as_file}[request.param]


def test_each_row_takes_its_partner(table):
    assert gamma(fit(RATE, table(CASES), table(TOWNS))) == (28, 42)
    assert gamma(fit(RATE, table(TOWNS), table(CASES))) == (28, 42)
    assert gamma(fit(RATE.replace("people", "people[town]"), table(CASES), table(TOWNS))) == (28, 42)


@pytest.mark.parametrize("key", ["county", "name"])
@pytest.mark.parametrize("u", ["u", "u[county]"])
@pytest.mark.parametrize("labels", [{"W": "W", "A": "A", "M": "M"}, {"W": 2, "A": 0, "M": 1}])
def test_a_table_of_groups(table, key, u, labels):
    houses, counties, merged = (
        one | {"county": [labels[x] for x in one["county"]]} for one in (HOUSES, COUNTIES, MERGED)
    )
    same(fit(COUNTY.replace("* u", f"* {u}"), table(houses), table(renamed(counties, county=key))), fit(COUNTY, merged))


def test_a_reduction_runs_over_the_column_s_own_table(table):
    spec = COUNTY.replace("* u", "* z") + "; z = (u - mean(u)) / sd(u)"
    same(fit(spec, table(HOUSES), table(COUNTIES)), fit(COUNTY.replace("* u", "* (u - 3) / 2"), MERGED))
    post = fit(RATE + "; each = rate * people; all = sum(each); first = rate * people[0]", table(CASES), table(TOWNS))
    assert means(post) == pytest.approx({"rate": 28 / 42, "all": 139 * 28 / 42, "first": 30 * 28 / 42})


@pytest.mark.parametrize("outcome", ["Poisson(rate * people)", "NegativeBinomial(mu=rate * people, phi=3)"])
def test_a_later_query_reduces_over_the_column_s_own_table(outcome, tmp_path):
    post = fit(f"rate ~ Gamma(1, 1); cases ~ {outcome}; each = 2 * people", CASES, TOWNS)
    post.update(CASES).save(tmp_path / "state")
    for one in (post, post, post.update(CASES), bayesc.restore(tmp_path / "state")):
        assert one.query("E(rate * sum(people))") == pytest.approx(139 * one["rate"].mean())
        assert one.query("E(rate * sum(each))") == pytest.approx(278 * one["rate"].mean())
    with pytest.raises(BayesError, match="kept only"):
        fit(RATE, CASES, TOWNS).update([CASES, TOWNS | {"people": [1, 2, 3, 4]}]).query("E(rate * sum(people))")


def test_a_later_query_sums_over_the_levels():
    spec = "rate[town] ~ Gamma(1, 1); cases ~ Poisson(rate[town] * people)"
    expected = fit(spec + "; all = sum(rate * people)", CASES, TOWNS)["all"].mean()
    post = fit(spec, CASES, TOWNS)
    assert [post.expect("sum(rate * people)") for _ in range(2)] == pytest.approx([expected] * 2)


def test_a_cost_for_each_category(table):
    spec = "share ~ Dirichlet(1); plan ~ Categorical(share, weight=users); bill = share @ cost"
    votes, costs = {"plan": ["b", "c", "a"], "users": [1, 2, 6]}, {"plan": ["c", "a", "b"], "cost": [100, 1, 10]}
    for tables in ([votes, costs], [costs, votes], [votes, renamed(costs, plan="name")]):
        assert fit(spec, *map(table, tables))["bill"].mean() == pytest.approx((7 + 20 + 300) / 12)


def test_one_bare_key_to_predict_at():
    post = fit(RATE, CASES, TOWNS, predict={"town": CASES["town"][0]})
    same(post, fit(RATE, CASES, TOWNS, predict={"town": CASES["town"][:1]}))


def test_the_output_names_the_key():
    post = fit(RATE, CASES, renamed(TOWNS, town="name"), key="town=name")
    assert "joined: table 2 on town=name" in post.update(CASES).summary()
    assert post.to_dict()["data"]["joins"] == [{"table": "table 2", "key": ["town=name"]}]


def test_three_tables(table):
    spec = "g ~ Normal(0, 10); b[state] ~ Normal(g * v, 1); y ~ Normal(b[state], 1)"
    counties, states = {"county": ["M", "A", "W"], "state": ["p", "q", "p"]}, {"state": ["q", "p"], "v": [2.0, 7.0]}
    merged = {"y": HOUSES["y"], "state": list("ppqpqp"), "v": [7, 7, 2, 7, 2, 7]}
    same(fit(spec, table(states), table(HOUSES), table(counties)), fit(spec, merged))
    spec = "g ~ Normal(0, 10); y ~ Normal(g * v, 1)"  # the middle table gives no name
    same(fit(spec, table(HOUSES), table(states), table(counties)), fit(spec, merged))


def test_two_outcomes_each_keep_their_own_rows(table):
    spec = (
        "a[county] ~ Normal(0, 1); y ~ Poisson(exp(0) * r[county]); z ~ Poisson(r[county] * n); r[county] ~ Gamma(1, 1)"
    )
    first, second = {"county": ["W", "A", "W"], "y": [1, 2, 4]}, {"county": ["A", "W"], "z": [10, 20], "n": [3, 5]}
    post = fit(spec, table(first), table(second))
    assert (gamma(post, "r[W]"), gamma(post, "r[A]")) == ((26, 8), (13, 5))
    assert gamma(post.update([first, second]), "r[W]") == (51, 15)


def test_one_table_looked_up_by_two_columns(table):
    spec = "b ~ Normal(0, 10); margin ~ Normal(b * (rating[home] - rating[away]), 1)"
    games = {"home": [1, 2, 0], "away": [2, 0, 1], "margin": [1.0, 3.0, -2.0]}
    teams = {"team": [2, 0, 1], "rating": [5.0, 1.0, 7.0]}
    post = fit(spec, table(games), table(teams), predict=table({"home": [2], "away": [1]}))
    assert means(post) == pytest.approx({"b": 26 / 56.01, "margin[0]": -2 * 26 / 56.01})


def test_columns_that_only_share_a_name(table):
    houses, counties = HOUSES | {"id": [1, 2, 3, 1, 2, 3]}, COUNTIES | {"id": [1, 2, 3]}
    same(fit(COUNTY, table(houses), table(counties)), fit(COUNTY, MERGED))
    spec = "g ~ Normal(0, 10); y ~ Normal(g * u, 1)"
    with pytest.raises(BayesError, match="--key county or --key id"):
        fit(spec, table(houses), table(counties))
    same(fit(spec, table(houses), table(counties), key="county"), fit(spec, MERGED))
    same(fit(spec, table(HOUSES), table(renamed(COUNTIES, county="name")), key="county=name"), fit(spec, MERGED))


@pytest.mark.parametrize(
    ("spec", "tables", "options", "message"),
    [
        (
            RATE,
            [CASES, {"town": ["Leeds", "Hull"], "people": [1, 2]}],
            {},
            "row 4: table 2 has no row whose town is Ayr",
        ),
        (RATE, [CASES, TOWNS | {"town": ["Leeds", "Ayr", "Ayr", "Hull"]}], {}, "Ayr occurs more than once"),
        (RATE, [CASES | {"town": ["Hull", None, "Hull", "Ayr"]}, TOWNS], {}, "row 2: the key is missing"),
        (RATE, [CASES, TOWNS | {"people": [30, None, 1, 2]}], {}, "table 2, column people, row 2"),
        (RATE, [CASES, TOWNS], {"key": "twon"}, "--key twon joins no"),
        (RATE, [CASES | {"people": [1] * 4}, TOWNS], {}, "people is given twice"),
        (RATE, [CASES, CASES, TOWNS], {}, "given twice"),
        (RATE, [CASES, TOWNS, {"town": ["Ayr"], "area": [3]}], {}, "table 3 gives none"),
        (RATE, [CASES | {"year": [1, 1, 2, 1]}, TOWNS | {"year": [1] * 4}], {}, "Hull and 2"),
        (COUNTY, [HOUSES, {"name": ["W", "A", "X"], "u": [1, 2, 3]}], {}, "no row whose name is M"),
        (COUNTY, [HOUSES, {"name": list("WAM"), "seat": list("AMW"), "u": [1, 2, 3]}], {}, "--key county=name"),
        ("t ~ Gamma(people, 1); cases ~ Poisson(t)", [CASES, TOWNS], {}, "several rows"),
    ],
)
def test_refusals(spec, tables, options, message):
    with pytest.raises(BayesError, match=message):
        fit(spec, *tables, **options)


def test_keys_compare_as_labels():
    cases = {"id": [1.0, 2.0, 1.0], "cases": [1, 2, 3]}
    assert gamma(fit(RATE, cases, {"id": ["2", " 1"], "people": [10, 3]})) == (7, 17)
    big = 2**60
    assert gamma(fit(RATE, {"id": [big + 1], "cases": [1]}, {"id": [big, big + 1], "people": [10, 3]})) == (2, 4)
    with pytest.raises(BayesError, match="no row whose id is 1"):
        fit(RATE, cases, {"id": ["2", "001"], "people": [10, 3]})


def test_new_rows_need_only_the_key(table):
    post = fit(RATE, table(CASES), table(TOWNS), predict=table({"town": ["Perth", "Hull"]}))
    assert means(post) == pytest.approx({"rate": 2 / 3, "cases[0]": 200 / 3, "cases[1]": 4 / 3})
    counties = {"name": ["W", "A", "M", "D"], "u": [1.0, 5.0, 3.0, 9.0]}
    post = fit(COUNTY, table(HOUSES), table(counties), predict=table({"county": ["D", "A"]}))
    same(post, fit(COUNTY, MERGED, predict={"county": ["D", "A"], "u": [9.0, 5.0]}))


def test_by_a_column_of_the_other_table(table):
    towns = table(TOWNS | {"land": ["E", "S", "S", "E"]})
    fits = bayesc.compile(RATE).fit_by("land", [table(CASES), towns], predict=table({"town": ["Perth"]}))
    assert (gamma(fits["E"]), gamma(fits["S"])) == ((22, 35), (7, 8))
    assert means(fits["S"])["cases[0]"] == pytest.approx(87.5) and "cases[0]" not in means(fits["E"])


def test_an_update_is_joined_too(tmp_path):
    fit(RATE, CASES, TOWNS).save(tmp_path / "state.json")
    batch = {"town": ["Perth"], "cases": [50]}
    assert gamma(bayesc.restore(tmp_path / "state.json").update([batch, TOWNS])) == (78, 142)


def test_rival_models_each_read_their_own_rows():
    specs = [COUNTY, COUNTY.replace("* u", "* (u - mean(u))")]
    found = priors.compare(list(map(bayesc.compile, specs)), [HOUSES, COUNTIES], scores="evidence")
    wanted = [COUNTY, COUNTY.replace("* u", "* (u - 3)")]
    for posterior, spec in zip(found.posteriors.values(), wanted, strict=True):
        same(posterior, fit(spec, MERGED))


@pytest.mark.parametrize("seed", range(4))
def test_shuffled_tables_on_two_keys_against_pandas(seed):
    rng = np.random.default_rng(seed)
    people = pd.MultiIndex.from_product([["n", "s", "e,w"], [2024, 2025]], names=["region", "year"]).to_frame(
        index=False
    )
    people["people"] = rng.integers(1, 100, 6)
    cases = people[["region", "year"]].sample(30, replace=True, random_state=seed).assign(cases=rng.poisson(9, 30))
    spec = "rate[region] ~ Gamma(1, 1); cases ~ Poisson(rate[region] * people)"
    same(fit(spec, cases, people.sample(frac=1, random_state=seed)), fit(spec, cases.merge(people)))


@pytest.mark.parametrize("keys", [np.arange(50), np.arange(50) * 10**12, np.array([f"t{i}" for i in range(50)])])
@pytest.mark.parametrize("form", ["frame", "csv", "parquet", "dask"])
def test_large_tables(keys, form, tmp_path, monkeypatch):
    monkeypatch.setattr("bayesc.data.dataset.MOST_HELD", 1000)
    monkeypatch.setattr(stream, "_BLOCK", 1 << 18)
    rng = np.random.default_rng(1)
    people, at, counts = rng.integers(1, 99, 50), rng.integers(0, 50, 140_000), rng.poisson(3, 140_000)
    cases = pl.DataFrame({"town": keys[at], "cases": counts})
    if form == "dask":
        cases = pytest.importorskip("dask.dataframe").from_pandas(cases.to_pandas(), npartitions=2)
    elif form != "frame":
        getattr(cases, f"write_{form}")(cases := tmp_path / "cases")
    post = fit(RATE, cases, pl.DataFrame({"town": keys, "people": people}).reverse())
    assert gamma(post) == (1 + counts.sum(), 1 + people[at].sum())


def test_small_files_are_joined_without_polars(tmp_path):
    for name, columns in (("a.csv", CASES), ("b.csv", TOWNS)):
        pl.DataFrame(columns).write_csv(tmp_path / name)
    code = f"import sys, bayesc; bayesc.compile({RATE!r}).fit(['a.csv', 'b.csv']); sys.exit('polars' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=False).returncode == 0


def test_a_level_with_no_row_takes_its_value_from_the_table_of_groups(table):
    counties = {"county": ["W", "A", "M", "D", "X"], "u": [1.0, 5.0, 3.0, 9.0, 0.0]}
    spec = COUNTY + '; levels county = ["W", "M", "D", "A"]'
    padded = {name: [*values, more] for (name, values), more in zip(MERGED.items(), ["D", None, 9.0], strict=True)}
    same(fit(spec, table(HOUSES), table(counties)), fit(spec, padded))
    new = table({"county": ["D", "W"]})
    same(fit(spec, table(HOUSES), table(counties), predict=new), fit(spec, padded, predict=new))
    spec = "g ~ Normal(0, 1); skill[home] ~ Normal(g * wages, 1); margin ~ Normal(skill[home] - skill[away], 1)"
    games = {"home": ["a", "b"], "away": ["b", "c"], "margin": [1.0, 3.0]}
    padded = {"home": ["a", "b", "c"], "away": ["b", "c", "a"], "margin": [1.0, 3.0, None], "wages": [5, 4, 2]}
    same(fit(spec, table(games), table({"team": ["c", "a", "b"], "wages": [2, 5, 4]})), fit(spec, padded))


@pytest.mark.parametrize("key", ["town", "name"])
def test_a_grouped_variable_meets_the_table_of_its_groups(table, key, tmp_path):
    spec = "rate[town] ~ Gamma(1, 1); cases ~ Poisson(rate[town]); each = rate * people; all = rate @ people"
    post = fit(spec + "; total = sum(rate * people)", table(CASES), table(renamed(TOWNS, town=key)))
    wanted = {"each[Ayr]": 24.5, "each[Hull]": 4 / 3, "each[Leeds]": 315, "all": 340 + 5 / 6, "total": 340 + 5 / 6}
    assert {name: means(post)[name] for name in wanted} == pytest.approx(wanted)
    post.save(tmp_path / "state.json")
    later = bayesc.restore(tmp_path / "state.json").update({"town": ["Ayr"], "cases": [2]})
    assert means(later)["each[Ayr]"] == pytest.approx(21)


def test_a_pandas_index_is_a_key():
    assert gamma(fit(RATE, CASES, pd.DataFrame(TOWNS).set_index("town")["people"])) == (28, 42)
    same(fit(COUNTY, HOUSES, pd.DataFrame({"u": COUNTIES["u"]}, index=COUNTIES["county"])), fit(COUNTY, MERGED))


def test_a_prior_is_for_the_rows_that_give_only_a_key():
    before = priors.prior(bayesc.compile(RATE), [{"town": ["Hull", "Ayr"]}, TOWNS])
    assert means(before) == pytest.approx({"rate": 1, "cases[0]": 2, "cases[1]": 7})
