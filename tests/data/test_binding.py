"""Python values, tables and settings as columns."""

import datetime
import decimal
import random

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import bayesc
from bayesc.data import Column, Want, bind
from bayesc.errors import BayesError, DataError

WANTS = [Want("g", labels=True), Want("y", "leaf"), Want("theta", "parent")]
G, Y = ["b", None, "a", "b"], [1, 0, None, 1]
FLAGS = [True, False, None, True]

TABLES = {
    "lists": {"g": G, "y": Y},
    "records": [{"g": "b", "y": 1}, {"y": 0}, {"g": "a"}, {"y": "yes", "g": "b"}],
    "masked": {"g": np.array(G), "y": np.ma.array([1, 0, 9, 1], mask=[0, 0, 1, 0])},
    "structured": np.array([("b", 1), ("", 0), ("a", np.nan), ("b", 1)], [("g", "U1"), ("y", "f4")]),
    "series": {"g": pd.Series(G), "y": pl.Series(Y)},
    "pandas": pd.DataFrame({"g": G, "y": Y}),
    "pandas nullable": pd.DataFrame({"g": pd.Categorical(G, ["z", "b", "a"]), "y": pd.array(FLAGS, "boolean")}),
    "pandas arrays": {"g": pd.Categorical(G), "y": pd.array(Y, "Int8")},
    "pandas objects": pd.DataFrame({"g": ["b", np.nan, "a", "b"], "y": [1, False, pd.NA, 1.0]}, dtype=object),
    "pandas index": pd.DataFrame({"g": G, "y": Y}).set_index("g"),
    "polars": pl.DataFrame({"g": G, "y": FLAGS}),
    "polars enum": pl.DataFrame({"g": pl.Series(G, dtype=pl.Enum(["a", "b"])), "y": pl.Series(Y, dtype=pl.UInt8)}),
    "polars lazy": pl.LazyFrame({"g": G, "y": pl.Series(Y).cast(pl.Decimal(5, 2))}),
    "arrow batch": pa.record_batch([G, Y, Y, Y], names=["g", "y", "other", "other"]),
    "arrow stream": pa.table({"g": G, "y": Y}).to_reader(),
    "wide integers": pl.DataFrame({"g": G, "y": pl.Series(Y, dtype=pl.Int128)}),
    "gaps of pandas in lists": {"g": ["b", pd.NaT, "a", "b"], "y": iter([1, 0, pd.NA, 1])},
    "arrow": pa.table({"g": pa.array(G).dictionary_encode(), "y": Y}),
}


@pytest.mark.parametrize("name", TABLES)
def test_tables_of_every_library(name):
    dataset = bind(WANTS, [TABLES[name]])
    codes, levels = dataset["g"].labels()
    assert (codes.tolist(), levels) == ([1, -1, 0, 1], ["a", "b"])
    np.testing.assert_equal(dataset["y"].numbers(), [1, 0, np.nan, 1])
    assert dataset["g"].origin is dataset["y"].origin


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        (["10", "2", "007", "7"], ["2", "007", "7", "10"]),
        (["10", "2", "NA"], ["2", "10"]),
        (["10", "2", "NA", "b"], ["10", "2", "NA", "b"]),
        ([10.0, 2.0, 2.5, np.nan], ["2", "2.5", "10"]),
        (np.array([127, -128], np.int8), ["-128", "127"]),
        ([2**62 + 1, 2**62], [str(2**62), str(2**62 + 1)]),
        (np.array([0.1, 0.5], np.float32), ["0.1", "0.5"]),
        (pd.array([2**62 + 1, 2**62, None], "Int64"), [str(2**62), str(2**62 + 1)]),
        (pl.Series([2**62 + 1, 2**62, None]), [str(2**62), str(2**62 + 1)]),
        ([2**53 + 1, 2**53, 0.5], ["0.5", str(2**53), str(2**53 + 1)]),
        (pd.array([True, False, None], "boolean"), ["false", "true"]),
        (["a", "a \0\0"], ["a"]),
        (["é", "e\u0301"], ["é"]),
        (np.array(["2026-03-02", "NaT"], "datetime64[ns]"), ["2026-03-02"]),
        (pl.Series([datetime.datetime(2026, 3, 2, hour) for hour in (0, 9)]), ["2026-03-02", "2026-03-02T09:00:00"]),
        ([True, False], ["false", "true"]),
        (pl.Series([datetime.date(2026, 3, 2)]), ["2026-03-02"]),
        (pd.to_datetime(pd.Series(["2026-03-02"])), ["2026-03-02"]),
    ],
)
def test_levels(values, levels):
    labels = Column.of("g", values).labels()
    assert labels.levels == levels
    assert sorted(set(labels.codes.tolist()) - {-1}) == list(range(len(levels)))


@pytest.mark.parametrize("dtype", [float, int, np.int32])
def test_large_arrays_are_not_copied(dtype):
    y = np.arange(200_000, dtype=dtype)
    assert np.shares_memory(bind(WANTS, [{"y": y}])["y"].numbers(), y)


def test_settings():
    dataset = bind(WANTS, settings=["theta=0.5", "g = 007", "y=[[1, 2], [3, null]]"])
    assert dataset["theta"].numbers() == 0.5
    assert dataset["g"].labels().levels == ["007"]
    np.testing.assert_equal(dataset["y"].numbers(), [[1, 2], [3, np.nan]])


def test_a_list_that_lost_its_quotes_to_the_shell():
    dataset = bind(WANTS, [{}], ["g=[007,'b c']", "y=[.5, 2.]"])
    assert (dataset["g"].labels().levels, dataset["y"].numbers().tolist()) == (["007", "b c"], [0.5, 2])


def test_a_series_is_a_column_or_a_row():
    assert bind(WANTS, [pd.Series([1, 2], name="y")])["y"].shape == (2,)
    assert bind(WANTS, [pd.DataFrame({"g": ["a"], "y": [3]}).iloc[0]])["y"].numbers() == 3


def test_a_split_needs_rows_beside_its_column():
    with pytest.raises(DataError, match="no rows to split"):
        next(bind(WANTS, [{"g": ["a", "b"]}, {"y": [1, 2]}]).split("g"))


@pytest.mark.parametrize(
    ("sources", "settings", "message"),
    [
        ([], ["thta=1"], "did you mean theta"),
        ([], ["y"], "name=value"),
        ([], ["y=1", "y=2"], "set twice"),
        ([], ["y=1,500"], "ambiguous"),
        ([], ["y=[1,"], "JSON list"),
        ([{"y": 1}], {"y": 2}, "given twice"),
        ([{"y": []}], [], "no rows"),
        ([{"y": {"a": 1}}], [], "holds a dict"),
        ([np.zeros(3)], [], "which name"),
        ([pl.LazyFrame({"y": ["a"]}).cast(pl.Int64)], [], "cannot be computed"),
        ([{"y": 1}], 3, "takes a mapping"),
        ([3], [], "cannot be read as data"),
        (["no such file.csv"], [], "cannot be read"),
    ],
)
def test_refusals(sources, settings, message):
    with pytest.raises(BayesError, match=message):
        bind(WANTS, sources, settings)


def test_a_split_keeps_row_numbers_and_drops_absent_levels():
    wants = [*WANTS, Want("by", labels=True)]
    groups = dict(bind(wants, [{"by": [2, 1, 2], "g": ["a", "b", "c"]}], {"y": [1, 2, 3]}).split("by"))
    assert list(groups) == ["1", "2"]
    assert groups["2"]["g"].labels().levels == ["a", "c"]
    assert groups["2"]["g"].place(1) == "the table, column g, row 3"
    assert groups["2"]["y"].shape == (3,)


def test_any_python_value_is_read_or_refused():
    atoms = [1, 2.5, True, None, "a", "", b"x", 10**400, 1j, {}, np.nan, decimal.Decimal("1.5"), np.str_("q"), object()]
    atoms += [np.datetime64("2026"), np.float16(1), np.zeros(2), (), range(2), np.timedelta64(1, "D"), pd.NA, pd.NaT]
    rng, read = random.Random(0), 0

    def value(depth):
        return [value(depth - 1) for _ in range(rng.randrange(3))] if depth * rng.random() > 0.3 else rng.choice(atoms)

    for _ in range(3000):
        try:
            column = bind(WANTS, [{"y": value(3)}])["y"]
            assert column.labels().codes.shape == column.shape == column.numbers().shape
            read += 1
        except DataError:
            pass
    assert read > 100


@pytest.mark.parametrize("separator", ["\t", " ", ","])
def test_a_header_may_be_in_single_quotes(tmp_path, separator):
    path = tmp_path / "votes.txt"
    path.write_text("'age' 'vote'\n36 1\n20 0\n51 1\n".replace(" ", separator))
    assert bayesc.compile("p ~ Beta(1, 1); vote ~ Bernoulli(p)").fit(path)["p"].label == "Beta(3, 2)"


def test_dates_that_meet_a_number_say_how_to_compare_them():
    model = bayesc.compile("r ~ Gamma(1, 1); k ~ Poisson(r) if made >= 1980")
    with pytest.raises(bayesc.BayesError, match='made >= "2026-03-25"'):
        model.fit({"made": ["1970-01-01", "1982-01-01"], "k": [1, 2]})
