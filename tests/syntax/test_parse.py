import json
import subprocess
import sys

import pytest

from bayesc import syntax
from bayesc.errors import SpecError
from bayesc.syntax.tree import flatten, unflatten

COIN = 'θ ~ Beta(2, 2)\nk ~ Binomial(n, θ) if arm == "a"\nq = P(θ - 1 <= 2 * 3)'


def outline(text):
    statements = syntax.parse(text).statements
    trees = [tree for s in statements for tree in (*s.groups, s.body, s.condition) if tree]
    return [(s.kind, s.name) for s in statements], [[row[:3] for row in flatten(tree)] for tree in trees]


@pytest.mark.parametrize(
    "typed",
    [
        "\ufeff" + COIN,
        COIN.replace("\n", "\r\n") + "\r\n",
        COIN.replace("\n", "\r"),
        COIN.replace("\n", " ;; "),
        "# it's a coin (\n\n" + COIN.replace("\n", " # note; x = 1\n"),
        COIN.replace(" ", "\u00a0"),
        COIN.replace(" ", "\t\u200b"),
        COIN.replace('"a"', "“a”"),
        COIN.replace('"a"', "'a'"),
        COIN.replace("-", "−").replace("<=", "≤").replace("*", "×").replace("~", "∼"),
        COIN.replace("(2, 2)", "(\n  2,  # heads\n  2.0e0,\n)"),
        COIN.replace(" if", " \\\n  if"),
        COIN.replace("θ", "`θ`"),
    ],
)
def test_specs_are_read_as_people_type_and_save_them(typed):
    assert outline(typed) == outline(COIN)


@pytest.mark.parametrize(
    ("plain", "bracketed"),
    [
        ("-x^2", "-(x^2)"),
        ("a^b^c", "a^(b^c)"),
        ("a**-b**c", "a^(-(b^c))"),
        ("a + b * c[0]", "a + (b * (c[0]))"),
        ("not a < b and c or d", "((not (a < b)) and c) or d"),
        ("x<-1", "x < (-1)"),
        ("1_000 + .5", "1000 + 0.5"),
    ],
)
def test_precedence(plain, bracketed):
    assert outline(f"z = {plain}") == outline(f"z = {bracketed}")


@pytest.mark.parametrize("name", ["lambda", "in", "iffy", "observed", "notes", "σ²", "x̄", "संख्या", "体重", "_x1"])
def test_names(name):
    assert syntax.parse(f"{name} = 1").statements[0].name == name


def test_backticks_hold_anything():
    tree = syntax.parse_expression("`Clicks (total); #1` + `if`")
    assert [arg.value for arg in tree.args] == ["Clicks (total); #1", "if"]


def test_a_tree_survives_json_with_its_spans():
    tree = syntax.parse_expression("E(f([1, 2], k=(a + b)) | x > 0)")
    again = unflatten(json.loads(json.dumps(flatten(tree))), "here", tree.span.text)
    assert flatten(again) == flatten(tree)
    assert again.args[0].keywords["k"].span.excerpt == "(a + b)"


@pytest.mark.parametrize(("opening", "closing"), [("(", ")"), ("[", "]"), ("exp(1 + 2 * ", ")"), ("-", ""), ("x^", "")])
def test_the_limit_on_nesting(opening, closing):
    syntax.parse(f"z = {opening * 200}x{closing * 200}")
    with pytest.raises(SpecError, match="limit of 200 levels"):
        syntax.parse(f"z = {opening * 201}x{closing * 201}")


def test_a_long_sum_is_not_nesting():
    assert len(syntax.parse_expression(" + ".join(["x"] * 3000)).args) == 3000


def test_the_limit_on_size_counts_bytes():
    assert syntax.parse("x = 1 #" + "e" * 1_000_000).statements
    with pytest.raises(SpecError, match="1 MB"):
        syntax.parse("x = 1 #" + "é" * 1_000_000)


def test_a_repeat_run_loads_no_parser():
    code = "import sys; from bayesc import syntax; print(syntax.parse('again = 2').statements[0].body.value, 'lark' in sys.modules)"  # noqa: E501
    runs = [subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout for _ in range(2)]
    assert runs == ["2.0 True\n", "2.0 False\n"]
