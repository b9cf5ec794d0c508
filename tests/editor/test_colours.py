"""The Pygments lexer and the TextMate grammar colour a spec alike."""

import json
import subprocess
import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Whitespace

from bayesc.editor import textmate
from bayesc.report.lexer import BayesLexer

ROOT = Path(__file__).parents[2]
EXTENSION = ROOT / "editors" / "vscode"
AWKWARD = (
    'levels `a#b` = ["x # y", ‘z’]; levels = x1 ≥ 1e−3 and notes\nθ ∼ Gamma(gamma(gamma), iffy(2 ** .5)) if P # so\n'
)
COLOURS = {
    "comment.line.number-sign": Comment.Single,
    "string.quoted": String,
    "constant.numeric": Number,
    "keyword.control": Keyword,
    "keyword.other.query": Keyword.Pseudo,
    "keyword.operator": Operator,
    "support.class.distribution": Name.Class,
    "support.class.kernel": Name.Class,
    "support.function": Name.Builtin,
    "entity.name.function": Name.Function,
    "variable.other": Name,
    "variable.other.quoted": Name,
}


def coloured(text):
    return [token for token in BayesLexer().get_tokens(text) if token[0] not in (Whitespace, Punctuation)]


def test_the_lexer():
    assert coloured("gamma ~ Gamma(gamma(2)) if P # so") == [
        *[(Name, "gamma"), (Operator, "~"), (Name.Class, "Gamma"), (Name.Builtin, "gamma"), (Number, "2")],
        *[(Keyword, "if"), (Name, "P"), (Comment.Single, "# so")],
    ]
    assert "".join(text for _, text in BayesLexer().get_tokens(AWKWARD + '"$(\n')) == AWKWARD + '"$(\n'


def test_the_entry_point_leads_to_the_lexer():
    points = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["entry-points"]
    assert EntryPoint("bayes", points["pygments.lexers"]["bayes"], "pygments.lexers").load() is BayesLexer


def test_the_grammar_is_current():
    assert (EXTENSION / "syntaxes" / "bayes.tmLanguage.json").read_text("utf-8") == textmate.grammar(), textmate.__doc__


@pytest.mark.skipif(not (EXTENSION / "node_modules").exists(), reason="needs `npm install` in editors/vscode")
def test_the_engine_of_vs_code_agrees_with_the_lexer(examples):
    texts = [*examples.values(), AWKWARD]
    command = ["node", Path(__file__).with_name("scopes.js")]
    done = subprocess.run(command, input=json.dumps(texts).encode(), stdout=subprocess.PIPE, check=True)
    for text, tokens in zip(texts, json.loads(done.stdout), strict=True):
        scoped = [(COLOURS[scope.removesuffix(".bayes")], word) for scope, word in tokens if scope != "source.bayes"]
        assert scoped == coloured(text)
