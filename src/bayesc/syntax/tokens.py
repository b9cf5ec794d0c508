"""Any text as tokens, by the grammar's own terminals. Unlike the parser it keeps comments, and refuses nothing."""

import re
from functools import cache
from typing import NamedTuple

from bayesc.syntax.grammar import GRAMMAR
from bayesc.syntax.tree import RESERVED

NAMES = ("NAME", "QUOTED_NAME")
OPENERS, CLOSERS = ("OPEN", "OPEN_SQUARE"), ("CLOSE", "CLOSE_SQUARE")


class Token(NamedTuple):
    """Its kind is a terminal of the grammar, or KEYWORD, COMMA, COMMENT, SPACE or OTHER."""

    kind: str
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def name(self) -> str:
        return self.text.strip("`")

    @property
    def is_code(self) -> bool:
        return self.kind not in ("SPACE", "COMMENT") and self.text != "\n"


@cache
def terminals() -> dict[str, str]:
    """The regular expression of each kind of token."""
    grammar = GRAMMAR.read_text("utf-8")
    comment, space = re.findall(r"^%ignore /(.*)/$", grammar, re.M)
    named = re.findall(r'^_?([A-Z_]+): (?:/(.*)/|"(.*)")$', grammar, re.M)
    patterns = {kind: pattern or re.escape(literal) for kind, pattern, literal in named if literal not in RESERVED}
    return {"COMMENT": comment, "SPACE": space, **patterns, "COMMA": ",", "OTHER": "."}


@cache
def _any_token() -> re.Pattern[str]:
    return re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in terminals().items()))


def tokens_of(text: str) -> list[Token]:
    """Together they spell the whole text."""
    tokens: list[Token] = []
    at_start, levels = True, None
    for found in _any_token().finditer(text):
        kind, word = found.lastgroup or "", found[0]
        if kind == "NAME" and word in RESERVED:
            kind = "KEYWORD"
        if kind != "SPACE":
            if levels is not None and kind in NAMES:
                tokens[levels] = tokens[levels]._replace(kind="KEYWORD")
            at_start, levels = kind == "END", len(tokens) if at_start and word == "levels" else None
        tokens.append(Token(kind, word, found.start()))
    return tokens
