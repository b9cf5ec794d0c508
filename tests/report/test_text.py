import csv
import io
import re
import time

import numpy as np
import pytest

import bayesc
from bayesc.report import numbers, spreadsheet, text
from bayesc.report.progress import ProgressBar
from bayesc.report.tables import PrintedTable

COIN = "theta ~ Beta(2, 2); k ~ Binomial(20, theta); biased = P(theta > 0.5)"
ARMS = "p[arm] ~ Beta(1, 1); k ~ Binomial(10, p[arm])"


def words(output, start):
    return next(line for line in output.splitlines() if line.startswith(start + " ")).split()


def test_the_coin():
    output = text.render(bayesc.compile(COIN).fit({"k": 14}).to_dict())
    assert "theta: exact, Beta-Binomial" in output
    assert words(output, "theta")[1:] == ["Beta(16,", "8)", "0.6667", "0.0943", "0.6714", "[0.4811,", "0.8446]"]
    assert words(output, "biased")[1:] == ["0.95343", "exact"]
    assert "observed: k on 1 row\n" in output
    assert "log evidence: -2.8253" in output


def test_a_miss_names_its_term():
    output = bayesc.compile("x ~ Cauchy(0, 1); y ~ Normal(x, 1)").fit({"y": [1.0, np.nan, 2.0]}).summary()
    assert re.search(r"x: grid, not conjugate: the term .*x\^2.* fits no kernel", output)
    assert "y on 2 rows (1 missing)" in output


def test_infinite_moments_and_a_tiny_median():
    spec = "v ~ InverseGamma(0.25, 1); y ~ Normal(0, var=v); lam ~ Gamma(0.001, 0.001); z ~ Poisson(lam)"
    output = bayesc.compile(spec).fit({"y": 1, "z": [0, 0, 0]}).summary()
    assert words(output, "v")[3:5] == ["inf", "undefined"]
    assert words(output, "lam")[5].endswith("e-302")


def test_a_long_vector_is_abridged_and_sketched_on_one_axis():
    posterior = bayesc.compile(ARMS).fit({"arm": [f"a{i:02}" for i in range(50)], "k": [1] * 25 + [9] * 25})
    output = text.render(posterior.to_dict(), posterior.__getitem__)
    rows = [line for line in output.splitlines() if line.startswith("p[")]
    assert len(rows) == 10
    assert "40 more" in output
    assert rows[-1].index("█") - rows[0].index("█") > 8


def test_a_label_cannot_steer_the_terminal():
    output = bayesc.compile(ARMS).fit({"arm": ["a\x1b[2Jb", "two\nlines"], "k": [1, 2]}).summary()
    assert "p[a\\x1b[2Jb]" in output
    assert "p[two\\nlines]" in output


@pytest.mark.parametrize(
    ("value", "unit", "expected"),
    [
        (0.66667, 0.0943, "0.6667"),
        (1000000000.25, 0.5, "1000000000.250"),
        (7.5e-15, 5e-15, "7.50e-15"),
        (-1e-9, 1.0, "0.00"),
        (37999.4, 6161.3, "37999"),
        (4.5e19, 2e19, "4.50e+19"),
        (2.5, 0.0, "2.5"),
        (7, 2.0, "7"),
        ("inf", 1.0, "inf"),
        (None, 1.0, "undefined"),
    ],
)
def test_digits_follow_the_unit(value, unit, expected):
    assert numbers.against(value, unit) == expected


def test_columns_line_up_around_wide_characters():
    assert PrintedTable(
        ["name", "n"], [["東京", "1"], ["a remark that is long"], ["e\u0301", "22"]]
    ).text().splitlines() == [
        "name   n",
        "東京   1",
        "a remark that is long",
        "e\u0301     22",
    ]


def test_csv_holds_every_digit():
    answer = bayesc.compile(COIN).fit({"k": 14}).to_dict()
    theta, biased = csv.DictReader(io.StringIO(spreadsheet.render(answer)))
    assert (theta["distribution"], float(theta["mean"])) == ("Beta(16, 8)", 16 / 24)
    assert [float(theta["hdi_lower"]), float(theta["hdi_upper"])] == answer["variables"]["theta"]["hdi"][0]
    assert float(biased["value"]) == answer["queries"]["biased"]["value"]


def test_csv_keeps_formulas_as_text_and_numbers_as_numbers():
    levels = ["+1", "-A1", "=1+1", "@SUM(A1)"]
    groups = bayesc.compile("m ~ Normal(0, 1); y ~ Normal(m, 1)").fit_by("site", {"site": levels, "y": [-2.0] * 4})
    rows = list(csv.DictReader(io.StringIO(spreadsheet.render(groups.to_dict()))))
    assert [row["site"] for row in rows] == [f"'{level}" for level in levels]
    assert [float(row["mean"]) for row in rows] == pytest.approx([-1] * 4)


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_the_progress_bar_clears_itself_and_spares_short_work():
    patient, eager = Terminal(), Terminal()
    for bar in (ProgressBar(patient, delay=1e6), ProgressBar(eager, delay=0)):
        bar("reading [bold]a.csv", 500, 1000)
    deadline = time.monotonic() + 30
    while "left" not in eager.getvalue() and time.monotonic() < deadline:
        time.sleep(0.01)
    bar("reading [bold]a.csv", 1000, 1000)
    assert patient.getvalue() == ""
    assert "reading [bold]a.csv" in eager.getvalue()
    assert "50%" in eager.getvalue()
    assert eager.getvalue().endswith(" \r") and "\x1b" not in eager.getvalue()


def test_a_term_that_every_row_repeats_is_counted():
    model = bayesc.compile("a ~ Normal(0, 1); visits ~ Poisson(log_rate=a)")
    assert "the term -n * exp(a)," in model.fit({"visits": [0, 1, 2, 3, 4] * 40}).summary()
