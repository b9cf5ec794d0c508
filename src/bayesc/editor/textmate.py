"""Writes the TextMate grammar: python -m bayesc.editor.textmate > editors/vscode/syntaxes/bayes.tmLanguage.json"""

import json

from bayesc.model.spec.vocabulary import built_in_words
from bayesc.syntax.tokens import terminals
from bayesc.syntax.tree import RESERVED

_CALLED = {
    "support.class.distribution": ("family", "law"),
    "support.class.kernel": ("kernel",),
    "support.function": ("function",),
    "keyword.other.query": ("query",),
}
_OPERATORS = ("TILDE", "POWER", "RELATION", "IS", "PLUS", "MINUS", "TIMES", "BAR")


def grammar() -> str:
    """Of two rules that match at one place, the first is used."""
    token, words = terminals(), built_in_words()
    called = {
        scope: "|".join(sorted(name for name, kind in words.items() if kind in kinds))
        for scope, kinds in _CALLED.items()
    }
    rules = [
        ("comment.line.number-sign", token["COMMENT"]),
        ("string.quoted", token["STRING"]),
        ("variable.other.quoted", token["QUOTED_NAME"]),
        ("constant.numeric", token["NUMBER"]),
        ("keyword.control", rf"({'|'.join(RESERVED)})\b"),
        ("keyword.control", r"levels(?=\s+(?!(and|or|if)\b)([^\W\d]|`))"),
        *((scope, rf"({names})(?=\s*\()") for scope, names in called.items()),
        ("entity.name.function", rf"{token['NAME']}(?=\s*\()"),
        ("variable.other", token["NAME"]),
        ("keyword.operator", "|".join(token[kind] for kind in _OPERATORS)),
    ]
    patterns = [{"name": f"{scope}.bayes", "match": pattern} for scope, pattern in rules]
    return json.dumps({"name": "Bayes", "scopeName": "source.bayes", "patterns": patterns}, indent=2) + "\n"


if __name__ == "__main__":
    print(grammar(), end="")
