"""What a column is: its kind, its levels and their order, and how they hold from one part of it to the next."""

import datetime
import json
import random
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import bayesc
from bayesc.data import Column, Reading, ReadOptions, Want, bind
from bayesc.errors import BayesError, DataError

WANTS = [Want("g", labels=True), Want("y")]
RISKS = ["Low", "Medium", "Severe", "High"]


def cells(column):
    codes, levels = column.labels()
    return [levels[code] if code >= 0 else None for code in codes.tolist()]


def kept(condition, table, head="", **options):
    """The rows of a short table that meet a condition."""
    count = len(next(iter(table.values())))
    model = bayesc.compile(f"{head}\nrate ~ Gamma(1, 1); y ~ Poisson(rate) if {condition}")
    total = (
        round(
            model.fit(table | {"y": 2 ** np.arange(count)}, **options).to_dict()["variables"]["rate"]["params"]["shape"]
        )
        - 1
    )
    return [row for row in range(count) if total >> row & 1]


@pytest.mark.parametrize(
    ("texts", "kind", "labels"),
    [
        (["1", "1.0", "007", "1e3", "1.10"], "number", ["1", "1", "007", "1e3", "1.10"]),
        (["a\u00a0b", "a b", "v1.0"], "label", ["a b", "a b", "v1.0"]),
        (["2", "NA", "null", "#DIV/0!"], "number", ["2", None, None, None]),
        (["T", "F", "n/a"], "flag", ["T", "F", None]),
        (["N", "T"], "label", ["N", "T"]),
        (["NE", "NA", "#N/A", "#1"], "label", ["NE", "NA", None, "#1"]),
        (["NA"], "label", ["NA"]),
        (["13/01/2026", "NA", "2/1/2026 9:05 pm"], "date", ["2026-01-13", None, "2026-01-02T21:05:00"]),
        (["01/02/2026", "03/04/2026"], "label", ["01/02/2026", "03/04/2026"]),
        (["13/01/2026", "01/13/2026"], "label", ["13/01/2026", "01/13/2026"]),
        (["Mon, 5th Jan. 2026", "05JAN2026", "5-Jan-26", "Jan 2026"], "date", ["2026-01-05"] * 3 + ["2026-01"]),
        (["12/29/23", "1/2/99"], "date", ["2023-12-29", "1999-01-02"]),
        (["12/29/55"], "label", ["12/29/55"]),
        (["1.13.10", "2.14.11"], "label", ["1.13.10", "2.14.11"]),
        (["2026-03-02 10:00Z", "2026-03-02T10:00:00+00:00"], "date", ["2026-03-02T10:00:00+00:00"] * 2),
    ],
)
def test_kinds_and_labels(texts, kind, labels):
    column = Column.of("g", texts)
    assert (column.kind, cells(column)) == (kind, labels)
    for row, label in enumerate(labels):  # a part reads as it did in the whole, cut out or under the saved reading
        reading = Reading.from_json(json.loads(json.dumps(column.reading.to_json())))
        assert cells(column.select(np.array([row]))) == cells(Column.of("g", [texts[row]]).under(reading)) == [label]


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y", "%B %d, %Y", "%Y/%m/%d %I:%M %p"])
def test_dates_agree_with_the_standard_library(form):
    rng = random.Random(form)
    moments = [datetime.datetime(1950, 1, 1) + datetime.timedelta(minutes=rng.randrange(6 * 10**7)) for _ in range(200)]
    texts = [moment.strftime(form) for moment in moments]
    expected = np.array([datetime.datetime.strptime(text, form) for text in texts], "datetime64[us]")
    column = Column.of("day", texts)
    np.testing.assert_equal(column.dates(), expected)
    np.testing.assert_equal(column.labels().codes, np.unique(expected, return_inverse=True)[1])


@pytest.mark.parametrize(
    ("condition", "values", "options", "rows"),
    [
        ('g >= "2026-03-01"', ["01/04/2026", "06/02/2026"], {"dates": "dmy"}, [0]),
        ('g >= "2026-03-01"', ["01/04/2026", "06/02/2026"], {"dates": "mdy"}, [1]),
        ('g == "02/04/2026"', ["02/04/2026", "25/03/2026"], {}, [0]),
        ('g == "02/04/2026"', ["02/04/2026", "04/02/2026"], {}, [0]),
        ('g < "1 Mar 2026"', [datetime.date(2026, 3, 1), datetime.date(2026, 2, 1)], {}, [1]),
        ('g < "2026-03-01T10:00Z"', ["2026-03-01T10:30+01:00", "2026-03-01T09:30-01:00"], {}, [0]),
        ('g >= "12"; levels g = [11, 12, 1]', [11, 1, 12], {}, [1, 2]),
        ("1 * g >= 11; levels g = [11, 12, 1]", [11, 1, 12], {}, [0, 2]),
        ('g < "10:00"', ["9:30", "2:15 PM"], {}, [0]),
        ('g > "2"', ["-3", "10", "2.5"], {}, [1, 2]),
        ('g >= "Medium"', pd.Categorical(["High", "Low", "Medium"], RISKS, ordered=True), {}, [0, 2]),
        ('g < "Severe"', pl.Series(["High", "Low"], dtype=pl.Enum(RISKS)), {}, [1]),
        ("g > 9007199254740992", [2**53 + 1, 2**53, 5], {}, [0]),
        (f"g == {10**30 + 1}", [str(10**30), str(10**30 + 1)], {}, [1]),
        (f"g == wanted; wanted = {2**60 + 1}", [2**60, 2**60 + 1], {}, [1]),
        ("g == wanted", [str(2**60), str(2**60 + 1)], {"set": [f"wanted={2**60 + 1}"]}, [1]),
    ],
)
def test_comparisons(condition, values, options, rows):
    assert kept(condition, {"g": values}, **options) == rows


@pytest.mark.parametrize(
    ("condition", "values", "cause"),
    [
        ('g >= "Medium"', ["Low", "High", "Medium"], "have no order"),
        ('g >= "medium"', pd.Categorical(["Low"], RISKS, ordered=True), "medium is no level of g"),
        ('g >= "2026-03-01"', ["01/04/2026"], "row 1: .* may be 2026-04-01 or 2026-01-04"),
        ('g == "2026-04-01"', ["01/04/2026"], "may be 2026-04-01 or 2026-01-04"),
        ('g >= "2026-03-01"', ["2026-04-01", "soon"], "row 2: 'soon' is not a date"),
        ('g >= "2026-03-01"', ["13/04/2026", "04/13/2026"], "has the month first, but"),
        ('g >= "01/03/2026"', ["2026-04-01"], "is ambiguous"),
        ('g >= "2026-03-01"', [46066], "its values are not dates"),
        ("g >= 12; levels g = [11, 12, 1]", [11, 1], "could follow either order"),
        ('g == "EU"', ["EU", "NA"], "row 2: 'NA' may be a label"),
        ('g == "yes"', ["Y", "Y"], "is never"),
        (f"g == {2**60 + 1}", [2.0**60], "lost the last digits"),
    ],
)
def test_comparisons_with_two_meanings_or_none(condition, values, cause):
    with pytest.raises(BayesError, match=cause):
        kept(condition, {"g": values})


@pytest.mark.parametrize("way", ["pandas", "arrow", "polars", "pandas parquet", "polars parquet", "dask"])
def test_an_ordered_type_keeps_its_order(way, tmp_path):
    frame = pd.DataFrame({"g": pd.Categorical(["High", "Low", None], RISKS, ordered=True), "y": [1, 2, 3]})
    enum = pl.DataFrame({"g": pl.Series(["High", "Low", None], dtype=pl.Enum(RISKS)), "y": [1, 2, 3]})
    source = {"pandas": frame, "arrow": pa.table(frame), "polars": enum}.get(way, tmp_path / "t.parquet")
    if way == "dask":
        source = pytest.importorskip("dask.dataframe").from_pandas(frame, 2)
    elif way.endswith("parquet"):
        (frame.to_parquet if way.startswith("pandas") else enum.write_parquet)(source)
    codes, levels = bind(WANTS, [source])["g"].labels()
    assert (codes.tolist(), levels) == ([3, 0, -1], RISKS)


def test_a_later_part_keeps_the_reading():
    with pytest.raises(DataError, match="row 2: 'Mid' is not one of its levels"):
        bind(WANTS, [{"g": ["Low", "Mid"]}], readings={"g": Reading.declared(RISKS)})["g"].labels()
    day_first = {"g": Column.of("g", ["25/03/2026"]).reading}
    assert cells(bind(WANTS, [{"g": ["02/04/2026"]}], readings=day_first)["g"]) == ["2026-04-02"]
    with pytest.raises(DataError, match="not a date with the day first"):
        bind(WANTS, [{"g": ["03/25/2026"]}], readings=day_first)["g"].labels()
    commas = {"y": Column.of("y", ["2,25"]).reading}
    assert bind(WANTS, [{"y": ["1,500"]}], readings=commas)["y"].numbers() == [1.5]


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        ('  g   y\n "a b"  1\nc\t2 \n' + "c    3\n" * 9, ["a b", "c", *"c" * 9]),
        ('"g" "y"\n' + "".join(f'"r{i}" "a" {i}\n' for i in range(1, 12)), ["a"] * 11),
        ("g\ty\n" + "".join(f"{i}\ta\t{i}\n" for i in range(1, 12)), ["a"] * 11),
        ('"g","y"\n"a,NA,b",1\nNA,2\n' + '"NA",3\nNA,3\n' * 4 + '"b",3\n', ["a,NA,b", None, *["NA", None] * 4, "b"]),
        ('"g","y"\n"a",1\nNA,2\n' + '"b",3\nNA,3\n' * 9, ["a", None, *["b", None] * 9]),
        ('g,y\n"a,b",1\nNA,2\n' + "NA,3\n" * 9, ["a,b", *["NA"] * 10]),
    ],
)
def test_files_as_r_and_textbooks_write_them(file, content, labels):
    dataset = bind(WANTS, [file(content)])
    assert (cells(dataset["g"]), dataset["y"].numbers()[:3].tolist()) == (labels, [1, 2, 3])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("g,y\n1,2,5\n2,3,5\n", "has 3 fields"),  # or decimal commas
        ("g y\nAnn Lee 5\nBo Ek 6\n", "has 3 fields"),
        ('"g";"y"\n"1";"a";1\n"1";"b";2\n', "has 3 fields"),
        ("g\ty\na\t980\nb\t1.500\n", "ambiguous"),
        ("g,y\n" + 'a,"2,25"\n' * 9 + "a,1\n" * 30 + "a,1.500\n" * 9, "decimal mark"),
        ("g,y\na,N\nb,T\n", "not one spelling of a flag"),
    ],
)
def test_files_with_two_readings(file, content, cause):
    with pytest.raises(DataError, match=cause):
        bind(WANTS, [file(content)])["y"].numbers()


def test_a_sheet_is_chosen_by_name_and_any_error_in_it_is_missing(tmp_path):
    book = openpyxl.Workbook()
    for sheet, values in ((book.active, [1]), (book.create_sheet("May"), [2, "#REF!", 3])):
        for row in [("g", "y"), *(("a", value) for value in values)]:
            sheet.append(row)
    book.save(tmp_path / "old.xlsx")
    with ZipFile(tmp_path / "old.xlsx") as old, ZipFile(tmp_path / "t.xlsx", "w") as new:
        for part in old.namelist():
            new.writestr(part, old.read(part).replace(b"#REF!", b"#SPILL!"))
    column = bind(WANTS, [tmp_path / "t.xlsx"], read=ReadOptions(sheet="may"))["y"]
    np.testing.assert_equal(column.numbers(), [2, np.nan, 3])
    post = bayesc.compile("rate ~ Gamma(1, 1); y ~ Poisson(rate)").fit(tmp_path / "t.xlsx")
    assert "sheet: Sheet" in post.summary()
    assert post.update(tmp_path / "t.xlsx", sheet="May").to_dict()["data"]["sheets"] == ["May"]
    with pytest.raises(DataError, match="no sheet June: its sheets are Sheet, May"):
        bind(WANTS, [tmp_path / "t.xlsx"], read=ReadOptions(sheet="June"))


def test_a_long_identifier_keeps_its_digits_in_every_block(file):
    path = file("id,y\n" + f"{2**60 + 1},1\n{2**60},0\n" * 9)
    post = bayesc.compile(f"p ~ Beta(1, 1); y ~ Bernoulli(p) if id == {2**60 + 1}").fit(path)
    assert post.to_dict()["variables"]["p"]["params"] == {"alpha": 10, "beta": 1}
