"""`check` finds all the faults that are there, and makes up none."""

import re
from pathlib import Path

import pytest

from bayesc.cli import execute
from bayesc.data import bind
from bayesc.editor.faults import MOST_FAULTS, Checker, in_order
from bayesc.editor.outline import Outline

MANY = """\
a ~ Normal(0, 1
b ~ Nromal(0, 1)
c = 2 x
p ~ Beta(0, 0)
s ~ Normal(0, 1)
y ~ Normal(0, s)
d = lgo(a)
e = 1; e = 2
f(x) = f(x)
g = f(1)
u = v; v = u
"""


def places(text, binder=None):
    return [(fault.span.line, fault.span.column) for fault in in_order(list(Checker(Outline(text), binder).faults()))]


def test_faults_of_every_stage_come_in_one_run(tmp_path, capsys):
    (tmp_path / "m.bayes").write_bytes(b"\xef\xbb\xbf" + MANY.replace("\n", "\r\n").encode())
    assert execute(["check", str(tmp_path / "m.bayes"), str(tmp_path / "gone.bayes")]) == 2
    said = capsys.readouterr().err
    found = re.findall(r"m\.bayes:(\d+:\d+): ", said)
    assert found == ["1:11", "2:5", "3:7", "4:10", "6:15", "7:5", "8:8", "9:1", "11:1"]
    assert "cannot read" in said and said.endswith("10 faults in 2 specs\n")


def test_the_examples_have_no_fault(examples, capsys):
    assert execute(["check", *map(str, examples)]) == 0
    assert capsys.readouterr() == (f"no faults in {len(examples)} specs\n", "")


def test_one_broken_statement_is_one_fault(examples):
    for path, text in examples.items():
        table = path.with_suffix(".csv")
        small = table.exists() and table.stat().st_size < 2000
        for passage in Outline(text).passages:
            broken = f"{text[: passage.end]} ?{text[passage.end :]}"
            assert len(places(broken)) == 1, broken
            if small:
                assert len(places(broken, lambda program, table=table: bind(program.wants, [table]))) == 1, broken


@pytest.mark.parametrize(
    "text",
    [
        "p[g] ~ Beta([1, 50, 7], 1); k ~ Binomial(n, p[g])",
        "a ~ Normal(0, 1); observe z = (y - mean(y)) / sd(y); z ~ Normal(a, 1)",
        "r ~ Gamma(1, 1); y ~ Poisson(r, weight=w); z ~ Poisson(r); observe z = 3",
        "mu ~ Flat(); y[t] ~ Normal(mu + y[t - 1], 1)",
        "s[home] ~ Normal(0, 5); margin ~ Normal(s[home] - s[away], 3)",
    ],
)
def test_what_data_could_make_right_is_no_fault(text):
    assert places(text) == []


def test_a_statement_that_needs_data_hides_no_later_fault():
    assert places("f[x] ~ GaussianProcess(0, ExpQuad(1, 1)); y ~ Normal(f[x], 1)\np ~ Beta(0, 1)") == [(2, 10)]


def test_written_data_are_checked():
    assert places("m ~ Normal(0, 1); y ~ Normal(m, 1)\nobserve y = [1, NA]") == [(2, 17)]


def test_faults_in_the_data_of_two_outcomes(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("d.csv").write_text("k,y\n45,1\n3,-2\n")
    spec = "p ~ Beta(1, 1); k ~ Binomial(30, p); r ~ Gamma(1, 1); y ~ Poisson(r)"
    assert execute(["check", "-e", spec, "--data", "d.csv"]) == 2
    said = capsys.readouterr().err
    assert "45" in said and "-2" in said and said.endswith("2 faults in 1 spec\n")


def test_a_likely_slip_is_a_warning(capsys):
    assert execute(["check", "-e", "theta ~ Beta(2, 2); k ~ Binomial(20, thetta)"]) == 0
    assert "-e:1:38: warning: no statement defines thetta, and none uses theta" in capsys.readouterr().err


def test_the_list_has_an_end():
    assert len(places("x ~ Normal(\n" * 1000)) == MOST_FAULTS
