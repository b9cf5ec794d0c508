"""One table, through files as people save them; then files that cannot be read in one way only."""

import json
import random
import subprocess
import sys

import numpy as np
import openpyxl
import polars as pl
import pytest

from bayesc.data import ReadOptions, Want, bind
from bayesc.data.formats import delimited
from bayesc.errors import DataError

WANTS = [Want("site", labels=True), Want("hours"), Want("ok", "leaf"), Want("rate", "parent")]
TABLE = {"site": ["Zürich", "007", "NA"], "hours": [1.5, 2.25, 1200.0], "ok": [1, 0, 1]}
ROWS = "Zürich,1.5,1\n007,2.25,0\nNA,1200,1\n"
PLAIN = "site,hours,ok\n" + ROWS


@pytest.fixture
def read(file):
    def read(content, name="t.csv", encoding=None):
        return values(bind(WANTS, [file(content, name)], read=ReadOptions(encoding)))

    return read


def values(dataset):
    codes, levels = dataset["site"].labels()
    numbers = {name: column.numbers().tolist() for name, column in dataset.items() if name != "site"}
    return {"site": [levels[code] if code >= 0 else None for code in codes], **numbers}


DIALECTS = {
    "plain": PLAIN,
    "semicolons": PLAIN.replace(",", ";").replace(".", ","),
    "tabs": PLAIN.replace(",", "\t"),
    "pipes": PLAIN.replace(",", "|").rstrip(),
    "windows": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "old mac": PLAIN.replace("\n", "\r"),
    "titles": 'Log,,\n"Q2" hours, by site\n\n' + PLAIN,
    "blank rows": PLAIN.replace("007", "\n,,\n  \n007") + ",,\n\n",
    "trailing separators": "site,hours,ok\n" + ROWS.replace("\n", ",\n"),
    "loose header": " Site ,HOURS,Ok\n" + ROWS,
    "spaces": PLAIN.replace(",", " , "),
    "quotes": 'site,note,hours,ok\n"Zürich","a,""b""\nc","1.5",1\n007,5" nail,2.25,0\nNA,6",1200,1\n',
    "words": "site,hours,ok\nZürich,1.5,Yes\n007,2.25,FALSE\nNA,1.2e3,true\n",
    "thousands": 'site,hours,ok\nZürich,1.5,1\n007,2.25,0\nNA,"1,200.00",1.0\n',
    "loose parent": "site,hours,ok,Rate\n" + ROWS.replace("\n", ",x\n"),
    "spaces after quotes": PLAIN.replace("Zürich", '"Zürich"  ').replace("2.25", ' "2.25" '),
    "separate accents": PLAIN.replace("ü", "u\u0308"),
    "unseen marks in the header": "\ufeff\ufeff" + PLAIN.replace("hours", "\u200bhours\u00a0"),
    "full-width digits": PLAIN.replace("1.5", "１．５"),
    "notes under the table": PLAIN + "\nSource: the log,,\n* provisional\n",
    "a long note": "site,hours,ok,note\n" + ROWS.replace("\n", "," + "x" * 140_000 + "\n"),
    "wrapped records": json.dumps({"count": 3, "data": pl.DataFrame(TABLE).to_dicts()}),
    "columns by row number": json.dumps({name: dict(enumerate(cells)) for name, cells in TABLE.items()}),
    "object": json.dumps(TABLE),
    "records": json.dumps(pl.DataFrame(TABLE).to_dicts(), indent=1),
    "lines": pl.DataFrame(TABLE).write_ndjson(),
}


@pytest.mark.parametrize("name", DIALECTS)
def test_every_dialect_gives_the_table(read, name):
    assert read(DIALECTS[name]) == TABLE


@pytest.mark.parametrize("encoding", ["windows-1252", "utf-16", "utf-16-le"])
def test_an_encoding_is_named_and_never_guessed(read, encoding):
    assert read(PLAIN.encode(encoding), encoding=encoding) == TABLE
    with pytest.raises(DataError, match="--encoding"):
        read(PLAIN.encode(encoding))


REFUSED = {
    "site,hours\na,1\n\nb,1,5\n": "row 4: it has 3 fields",
    "site,hours,ok\na,1,1\nb,1\n": "row 3: it has 2 fields",
    'site,hours\na,1\n"b,2\nc,3\n': "row 3: unexpected end",
    "Title\n\nsite,hours\na,1\nb,<20\n": "column hours, row 5: '<20' is not a number",
    "site,hours\na,1_0\n": "not a number",
    "site\thours\na\t1,500\nb\t2,250\n": "ambiguous",
    "site;hours\na;1.500\nb;950\n": "ambiguous",
    "site;hours\na;1.5\nb;2,25\n": "both decimal marks",
    "site,hours,hours\na,1,2\n": "hours twice",
    "site,Hours,HOURS\na,1,2\n": "hours twice",
    "site,rate\na,1\n": "observe rate",
    "place,huors\na,1\n": "columns are place, huors, and the spec wants site, hours, ok",
    "site,hours\n": "no rows",
    "site,hours\na,1\nb,2\nTotal,3\n": "row 4: this is the total",
    "site,hours\nSumme,3\na,1\nb,2\n": "row 2: this is the total",
    "site,note\na,x\nsite,note\nb,y\n": "row 3: it repeats the header",
    "site,ok\na,14\nb,yes\n": "row 3: 'yes' is a flag",
    "site,hours,ok,\na,1,1,\nb,2,5,1,\nc,3,1,\n": "row 3: it has 5 fields",
    "site,hours,note\na,1,\nb,2,5,\nc,3,\n": "row 3: it has 4 fields",
    '[{"site": "a", "ok": 1}, {"site": "a", "OK": 0}]': "'ok' in some records and 'OK' in others",
    '{"site": ["\\ud800"]}': "not Unicode",
    b"\x1f\x8b\x08": "compressed",
    " \n": "empty",
    "[]": "no rows",
    '{"site": ["a"], "hours": [1], "hours": [2]}': "hours twice",
    '{"site": ["a"], "hours": [[1], [2, 3]]}': "differ in length",
    '{"site": ["a"], "hours": [1,]}': "not valid JSON",
    "[" * 5000: "not valid JSON",
    "PAR1 cut short": "Parquet",
    "PK\x03\x04 cut short": "workbook",
}


@pytest.mark.parametrize("content", REFUSED, ids=range(len(REFUSED)))
def test_refusals_name_the_cause(read, content):
    with pytest.raises(DataError, match=REFUSED[content]):
        read(content)


@pytest.mark.parametrize(
    ("content", "hours"),
    [
        ("site;hours;other\na;1,500;0,5\nb;2,250;1\n", [1.5, 2.25]),
        ("site;hours;other\na;1.500;0,5\nb;950;1\n", [1500, 950]),
        ('site,hours,other\na,"1,500",0.5\nb,950,1\n', [1500, 950]),
        ("site,hours\na,1.500\nb,950\n", [1.5, 950]),
        ("site;hours\na;0,500\nb;1,500\n", [0.5, 1.5]),
        ("site;hours\na;1 234,5\nb;−2\n", [1234.5, -2]),
    ],
)
def test_the_table_settles_what_a_mark_means(read, content, hours):
    assert read(content)["hours"] == hours


def test_a_point_deep_in_a_file_of_decimal_commas_groups_thousands(read):
    content = "site;hours;other\n" + "a;1;0,5\n" * 30 + "a;1.400;0,5\n" + "a;1;0,5\n" * 30
    assert max(read(content)["hours"]) == 1400


@pytest.mark.parametrize("seed", range(30))
def test_random_tables_read_back(read, seed):
    rng = random.Random(seed)
    separator, end = rng.choice(",;\t|"), rng.choice(["\n", "\r\n"])
    mark = rng.choice(".," if separator != "," else ".")
    lines, expected = [separator.join(["note", "site", "hours"])], {"site": [], "hours": []}
    for row in range(60):
        site, hours = rng.choice(["7", "007", "NA", "é", "a b"]), rng.randrange(-999, 999) + 0.25
        note, text = "x", str(hours).replace(".", mark)
        if row > 3 and rng.random() < 0.2:
            note = rng.choice(['5" nail', f'"a{separator}b"', '"a\nb"', '"a""b"', ""])
            text, hours = rng.choice([(text, hours), (f'"{text}"', hours), ("", np.nan), ("N/A", np.nan)])
            lines += rng.choice([[], [], [""], [separator * 2]])
        lines.append(separator.join([note, site, text]))
        expected["site"].append(site)
        expected["hours"].append(hours)
    content = end.join(lines) + end
    if '5" nail' in content:  # after a lone quote, the end of a block cannot be told from a break inside a field
        content = content.replace('"a\nb"', "ab")
    np.testing.assert_equal(read(content), expected)


@pytest.mark.parametrize("fault", ["a,1,5", "a", "a,x", "a,1,5\na", "a\na,1,5", "site,hours"])
def test_a_fault_deep_in_a_file_is_placed(read, fault):
    with pytest.raises(DataError, match=r"row 53\b"):
        read("site,hours\n" + "a,1\n" * 25 + "\n" + "a,1\n" * 25 + fault + "\n" + "a,1\n" * 25)


@pytest.mark.parametrize("label", ["x^", "\ufeffa"])
def test_a_block_may_start_as_another_kind_of_file_does(read, label):
    assert read("site,hours\n" + f"{label},1\n" * 99)["site"] == [label.lstrip("\ufeff")] * 99


def test_whole_numbers_at_the_top_say_nothing_of_the_rest(read):
    hours = [1] * 60 + [2**40] + [1] * 60 + [0.5] + [1] * 60
    assert read("site,hours\n" + "".join(f"a,{value}\n" for value in hours))["hours"] == hours


def test_a_total_under_a_large_file_is_refused(tmp_path):
    (tmp_path / "t.csv").write_text("site,hours\n" + "a,1\n" * 300_000 + "Total,300000\n")
    with pytest.raises(DataError, match="row 300002: this is the total"):
        bind(WANTS, [tmp_path / "t.csv"])


@pytest.mark.parametrize("row", ['"a","1","x, ""y""\nz"\n', "a,N/A,x\r\n", "a,1,x,\n", "a,1,x\r"])
def test_everyday_rows_of_a_large_file_do_not_need_the_csv_module(row, tmp_path, monkeypatch):
    (tmp_path / "t.csv").write_bytes(("site,hours,note\n" + row * 200_000).encode())
    blocks, rows = [], delimited.DelimitedTable._rows
    monkeypatch.setattr(delimited.DelimitedTable, "_rows", lambda *a, **k: blocks.append(1) or rows(*a, **k))
    assert (bind(WANTS, [tmp_path / "t.csv"])["hours"].shape, len(blocks)) == ((200_000,), 1)


def test_damaged_files_are_read_or_refused(read):
    rng, outcomes = random.Random(0), set()
    for _ in range(600):
        content = bytearray(rng.choice(list(DIALECTS.values())).encode())
        for _ in range(rng.randrange(1, 4)):
            at = rng.randrange(len(content))
            content[at : at + rng.randrange(3)] = rng.choices(b',;"\n\r\0\xff[]{}.1e- ', k=rng.randrange(3))
        try:
            read(bytes(content))
            outcomes.add("read")
        except DataError:
            outcomes.add("refused")
        except KeyError as absent:
            assert absent.args == ("site",)
    assert outcomes == {"read", "refused"}


def test_parquet(tmp_path):
    pl.DataFrame(TABLE).write_parquet(tmp_path / "t[1].parquet")
    assert values(bind(WANTS, [tmp_path / "t[1].parquet"])) == TABLE


def test_a_workbook_keeps_every_digit_and_its_row_numbers(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on hours"])
    sheet = book.create_sheet("Data")
    for row in [[], ["Log"], ["site", "hours", "ok"], ["007", 1.23456789012345e-7, True], [7, 2, False]]:
        sheet.append([None, *row])
    book.save(tmp_path / "t.xlsx")
    dataset = bind(WANTS, [tmp_path / "t.xlsx"])
    assert values(dataset) == {"site": ["007", "7"], "hours": [1.23456789012345e-7, 2], "ok": [1, 0]}
    assert dataset["hours"].place(1).endswith("t.xlsx (sheet Data), column hours, row 5")


def test_a_hidden_sheet_gives_way_and_a_number_is_not_read_as_thousands(tmp_path):
    book = openpyxl.Workbook()
    hidden, shown = book.active, book.create_sheet("Data")
    hidden.sheet_state = "hidden"
    for sheet, hours in ((hidden, 1), (shown, 1.234)):
        for row in [["site", "hours", "note"], ["a", hours, "2,5"], ["b", 7, "2,5"]]:
            sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(DataError, match=r"sheet Data.*ambiguous"):
        values(bind(WANTS, [tmp_path / "t.xlsx"]))


def test_standard_input_is_read_without_polars():
    code = (
        "import sys; from bayesc.data import *; "
        "print(bind([Want('hours')], ['-'])['hours'].numbers().sum(), 'polars' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], input=PLAIN.encode(), capture_output=True, check=True)
    assert done.stdout.split() == [b"1203.75", b"False"]
