"""`fmt` keeps the tree and the comments, and a second run changes nothing."""

import random

import pytest

from bayesc.cli import execute
from bayesc.editor.layout import formatted
from bayesc.errors import SpecError
from bayesc.syntax.parser import tree_of

NAMES = ["a", "θ", "levels", "`a # b`", "`x;`", "率", "e1"]
ATOMS = [*NAMES, "1", "2.", ".5e−3", "1_000", '"#;("', "'a\\'b'", "“x”"]
SIGNS = ["+", "-", "−", "*", "×", "/", "%", "@", "^", "**", "<", "≤", "==", "!=", " and ", " or "]


def expression(rng, depth):
    """As a list of tokens."""
    if depth == 0:
        return [rng.choice(ATOMS)]
    one, other = expression(rng, rng.randrange(depth)), expression(rng, rng.randrange(depth))
    return rng.choice(
        [
            [*one, rng.choice(SIGNS), *other],
            [rng.choice("+-–"), *one],
            ["(", " not ", *one, ")"],
            ["[", *one, ",", *other, ",", "]"],
            [*one, "[", *other, "]"],
            ["f", "(", *one, ",", "k", "=", *other, ")"],
            ["P", "(", *one, rng.choice("|∣"), *other, ")"],
            ["g", "(", ")"],
        ]
    )


def untidy_spec(rng):
    """With its comments."""
    text, comments = "", []

    def comment():
        comments.append(f"# ({len(comments)} ; \\")
        return f"{comments[-1]}\n"

    for _ in range(rng.randint(1, 5)):
        name, body, depth = rng.choice(NAMES), expression(rng, 4), 0
        heads = [[name, "∼"], [name, "[", "g", "]", "="], ["observe ", name, "="], ["levels ", name, "="]]
        head = rng.choice([*heads, ["h", "(", "x", ",", "y", ")", "="]])
        for token in [*head, *body, *([" if ", *expression(rng, 2)] if head[1] == "∼" else [])]:
            depth += (token in ("(", "[")) - (token in (")", "]"))
            gaps = ["", "", "", " ", "\t ", "\u00a0", "\\\n", *(["\n", "\n\n  ", "#"] if depth else [])]
            gap = rng.choice(gaps)
            text += token + (comment() if gap == "#" else gap)
        for end in rng.choices([";", "\n", "\n\n", "#"], k=rng.randint(1, 3)):
            text += comment() if end == "#" else end
    return text, comments


def shape(text):
    return [(part.kind, part.value, len(part.args)) for part in tree_of(text, "", "spec").walk()]


def test_any_spec_keeps_its_tree_and_comments_and_then_stays_as_it_is():
    rng, tried = random.Random(1), 0
    for _ in range(500):
        text, comments = untidy_spec(rng)
        try:
            before = shape(text)
        except SpecError:  # such as 1%-a
            continue
        once, tried = formatted(text), tried + 1
        assert shape(once) == before, text
        assert [line[line.index("# (") :] for line in once.split("\n") if "# (" in line] == comments, text
        assert formatted(once) == once, text
    assert tried > 400


def test_the_examples_are_set_out_already(examples):
    assert [path.name for path, text in examples.items() if formatted(text) != text] == []


def test_the_layout():
    text = "\n\nθ∼Beta( 1,1 );clicks[g]~Binomial(n ,p = θ**2 )#why\n"
    text += "observe  k=[\n1 ,-2,  # two\n\n]\n\n\n q=E(-θ|not(θ≥.5))"
    assert formatted(text) == (
        "θ         ~ Beta(1, 1)\nclicks[g] ~ Binomial(n, p=θ^2)  #why\nobserve k = [\n    1, -2,  # two\n]\n\n"
        "q = E(-θ | not (θ >= .5))\n"
    )


@pytest.mark.parametrize(("start", "end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_the_command(start, end, tmp_path, capsys):
    good, bad = tmp_path / "good.bayes", tmp_path / "bad.bayes"
    good.write_bytes(untidy := f"{start}p~Beta(1,1){end}".encode())
    bad.write_bytes(b"p~Beta(1,")
    assert execute(["fmt", "--check", str(good)]) == 1
    assert good.read_bytes() == untidy
    assert execute(["fmt", str(bad), str(good)]) == 2
    assert "bad.bayes:1:7: this bracket is never closed" in capsys.readouterr().err
    assert (good.read_bytes(), bad.read_bytes()) == (f"{start}p ~ Beta(1, 1){end}".encode(), b"p~Beta(1,")
    assert execute(["fmt", "--check", str(good)]) == 0
