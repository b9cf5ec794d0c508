"""Everyday mistakes at the command line: each gets its cause and its fix, and costs no file."""

import json
import os
import shlex
from pathlib import Path

import pytest

import bayesc
from bayesc.cli import commands, execute

FILES = {"coin.bayes": "p ~ Beta(2, 2); k ~ Binomial(20, p)", "coin.csv": "site,k\nA,14\nB,3\n"}
RUN = "run coin.bayes --data coin.csv"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)


def files():
    return {path.name: path.read_text() for path in Path().iterdir()}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("rnu", "did you mean run"),
        ("coin.bayes", "begin with one of"),
        ("run", "no spec"),
        ("run con.bayes", "did you mean coin.bayes"),
        ("run coin.csv", "--data"),
        ("run 'p ~ Beta(1, 1)'", "after -e"),
        ("run coin.bayes coin.csv", "--data coin.csv"),
        ("run -e 'p ~ Beta(a, b)' --set a=1 b=2", "--set b=2"),
        (f"{RUN} --jsno", "did you mean --json"),
        (f"{RUN} --level 95", "between 0 and 1"),
        (f"{RUN} --seed one", "--seed"),
        (f"{RUN} --json --csv", "not allowed with"),
        (f"{RUN} --csv --check", "--json"),
        (f"{RUN} --plot-kind forest", "add --plot"),
        (f"{RUN} --plot coin.jpg", ".png"),
        (f"{RUN} --report coin.txt", ".html"),
        (f"{RUN} --report none/coin.html", "no folder none"),
        (f"{RUN} --save .", "names a folder"),
        (f"{RUN} --save ''", "not the name of a file"),
        (f"{RUN} --save {'x' * 5000}", "cannot write"),
        (f"{RUN} --save ./coin.csv", "already uses"),
        (f"{RUN} --save coin.bayes", "already uses"),
        (f"{RUN} --save a.svg --plot a.svg", "already uses"),
        (f"{RUN} --by site --save coin.json", "--by makes several"),
        ("prior coin.bayes --plot none/prior.png", "no folder none"),
        ("sensitivity coin.bayes --vary k", '--vary "a=1,2,5"'),
        ("sensitivity coin.bayes --prior ''", "empty"),
        ("compare coin.bayes --data coin.csv", "at least two"),
        ("elicit Beta --mean 2 --sd 1", "the mean"),
    ],
    ids=lambda text: text[:50],
)
def test_a_mistake_exits_2_before_anything_is_done(command, message, capsys):
    assert execute(shlex.split(command)) == 2
    out, error = capsys.readouterr()
    assert message in error and "\nfix: " in error
    assert not out and files() == FILES


def test_a_link_to_an_input_is_not_written_through():
    os.link("coin.csv", "link.json")
    assert execute([*RUN.split(), "--save", "link.json"]) == 2
    assert Path("link.json").read_text() == FILES["coin.csv"]


def test_a_bad_output_path_leaves_a_state_as_it_was():
    execute([*RUN.split(), "--save", "coin.json"])
    before = files()
    assert execute(shlex.split("update coin.json --set k=1 --plot none/coin.png")) == 2
    assert files() == before


def test_a_picture_that_cannot_be_drawn_does_not_cost_the_fit(capsys):
    assert execute(shlex.split(f"{RUN} --save coin.json --plot trace.png --plot-kind trace")) == 2
    assert "Beta(19, 25)" in capsys.readouterr().out
    assert bayesc.restore("coin.json")["p"].label == "Beta(19, 25)"


def test_a_negative_number_is_no_option(capsys):
    assert execute(shlex.split("elicit Normal --mean -1e-3 --sd 1")) == 0
    assert capsys.readouterr().out.startswith("theta ~ Normal(-0.001, sigma=1)")


def test_options_may_stand_between_specs():
    assert execute(shlex.split("compare coin.bayes --data coin.csv coin.bayes")) == 0


def test_each_group_has_its_own_estimate_and_check(capsys):
    assert execute(shlex.split(f"{RUN} --by site --classical --check --json")) == 0
    groups = json.loads(capsys.readouterr().out)["groups"].values()
    assert [one["classical"]["estimates"]["p"]["estimate"] for one in groups] == pytest.approx([0.7, 0.15])
    assert [one["check"]["statistics"]["k"]["value"]["observed"] for one in groups] == [14, 3]


@pytest.mark.parametrize(
    ("words", "expected"),
    [([], "sensitivity"), (["--version"], "bayesc 0."), (["help", "run"], "--classical")]
    + [
        ([command, "--help"], f"example:\n  bayesc {'run' if command == 'update' else command}")
        for command in commands()
    ],
)
def test_help_gives_an_example(words, expected, capsys):
    with pytest.raises(SystemExit, match="0"):
        execute(words)
    assert expected in capsys.readouterr().out
