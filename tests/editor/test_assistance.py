"""What is offered at a place in a spec, however far the writing has come."""

import random

import pytest

from bayesc import syntax
from bayesc.editor import assistance, descriptions
from bayesc.editor.faults import Checker
from bayesc.editor.outline import Outline
from bayesc.errors import SpecError
from bayesc.model.spec import vocabulary


def at_cursor(text):
    return Outline(text.replace("‸", "")), text.index("‸")


def applied(outline, edits):
    text = outline.text
    for start, end, new in sorted(edits, reverse=True):
        text = text[:start] + new + text[end:]
    return text


@pytest.mark.parametrize(
    ("text", "offered", "withheld"),
    [
        ("x ~ ‸", {"Normal", "Truncated"}, {"exp", "x", "ExpQuad"}),
        ("m = 1\nx ~ Normal(m, ‸\ny = 2", {"var=", "sigma=", "m", "y", "exp"}, {"Beta"}),
        ("x ~ Truncated(No‸", {"Normal", "lower="}, {"No"}),
        ("f[t] ~ GaussianProcess(0, White(1) + ‸)", {"Matern32"}, {"Normal"}),
        ("f(u) = u + ‸\n`a b` = 2", {"u", "`a b`", "f"}, set()),
        ("x = 1  # a ‸", set(), {"x"}),
    ],
)
def test_completions(text, offered, withheld):
    found = {completion.text for completion in assistance.completions(*at_cursor(text))}
    assert offered <= found and not withheld & found


def test_every_spelling_of_a_family_is_one_that_it_takes():
    for name in (name for name, kind in vocabulary.built_in_words().items() if kind == "family"):
        for usage in vocabulary.usages(name):
            text = f"x ~ {usage.text.replace('=', '=data')}"
            assert [fault.cause for fault in Checker(Outline(text)).faults() if "argument" in fault.cause] == [], text


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        (
            '‸rate ~ Gamma(1, rate=2); q = rate + p["rate"] # rate',
            "r",
            'r ~ Gamma(1, rate=2); q = r + p["rate"] # rate',
        ),
        ("gamma‸ = 1; f(gamma) = gamma; y = gamma(gamma)", "if", "`if` = 1; f(gamma) = gamma; y = gamma(`if`)"),
        ("x = 1; f(‸x) = x; y = f(x=x)", "u", "x = 1; f(u) = u; y = f(u=x)"),
        ("f(x) = x; f = ‸f(1)", "g h", "`g h`(x) = x; f = `g h`(1)"),
    ],
)
def test_rename_follows_the_meaning(text, name, expected):
    outline, offset = at_cursor(text)
    assert applied(outline, assistance.renamed(outline, offset, name)) == expected


@pytest.mark.parametrize(
    ("text", "name", "cause"),
    [
        ("‸a = n", "n", "in use"),
        ("‸a = 1; f(x) = x + a", "x", "in use"),
        ("a = 1; f(‸x) = x + a", "a", "in use"),
        ("‸f(x) = x", "exp", "in use"),
        ("a = ‸n", "m", "data"),
        ("a = ‸exp(1)", "m", "built in"),
        ("‸a = 1", "b`c", "cannot be a name"),
    ],
)
def test_a_rename_that_would_change_the_model_is_refused(text, name, cause):
    with pytest.raises(SpecError, match=cause):
        assistance.renamed(*at_cursor(text), name)


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ("x ~ Nromal(0, 1)", "x ~ Normal(0, 1)"),
        ("x ~ Normal(0, sigam=1)", "x ~ Normal(0, sigma=1)"),
        ("x ~ Normal(sqtr(2), 1)", "x ~ Normal(sqrt(2), 1)"),
        ("rate ~ Beta(1, 1); observe rates = 0.5", "rate ~ Beta(1, 1); observe rate = 0.5"),
    ],
)
def test_repairs(wrong, right):
    outline = Outline(wrong)
    assert applied(outline, [assistance.repair(outline, next(Checker(outline).faults()))]) == right


def test_half_written_specs(examples):
    """Each is cut short, or loses a stretch. The outline must also agree with the parser on what is broken."""
    rng = random.Random(1)
    for text in examples.values():
        for _ in range(20):
            cut = rng.randint(Outline(text).passages[0].start, len(text))
            outline = Outline(text[:cut] + rng.choice(["", text[cut + rng.randint(1, 20) :]]))
            try:
                syntax.parser.tree_of(outline.text, "", "spec")
                parses = True
            except SpecError:
                parses = False
            assert parses == (not list(Checker(outline).syntax())), outline.text
            for fault in Checker(outline).faults():
                assert fault.span is None or 0 <= fault.span.start <= len(outline.text)
                assistance.repair(outline, fault)
            assistance.completions(outline, cut)
            assistance.call_at(outline, cut)
            assert outline.submodels.keys() == set(outline.passages)
            for symbol in outline.mentions:
                descriptions.at_once(outline, symbol)
