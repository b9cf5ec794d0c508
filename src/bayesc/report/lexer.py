"""Colours for a spec, through Pygments, which knows this lexer as `bayes`."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from pygments import token as colours
from pygments.lexer import Lexer

from bayesc.model.spec.vocabulary import built_in_words
from bayesc.syntax.tokens import CLOSERS, NAMES, OPENERS, tokens_of

_BY_KIND = {
    "COMMENT": colours.Comment.Single,
    "SPACE": colours.Whitespace,
    "KEYWORD": colours.Keyword,
    "NUMBER": colours.Number,
    "STRING": colours.String,
    "OTHER": colours.Error,
    **dict.fromkeys(NAMES, colours.Name),
    **dict.fromkeys((*OPENERS, *CLOSERS, "COMMA", "END"), colours.Punctuation),
}
_CALLED = {"function": colours.Name.Builtin, "query": colours.Keyword.Pseudo, None: colours.Name.Function}


class BayesLexer(Lexer):
    name = "Bayes"
    aliases = ("bayes", "bayesc")
    filenames = ("*.bayes",)
    mimetypes = ("text/x-bayes",)

    def get_tokens_unprocessed(self, text: str) -> Iterator[tuple[int, Any, str]]:
        tokens = tokens_of(text)
        solid = [token for token in tokens if token.kind != "SPACE"]
        # Only a call is coloured, since `gamma` and `P` are free as the names of variables.
        called = {one for one, after in pairwise(solid) if one.kind == "NAME" and after.text == "("}
        for token in tokens:
            if token in called:
                colour = _CALLED.get(built_in_words().get(token.text), colours.Name.Class)
            else:
                colour = colours.Whitespace if token.text == "\n" else _BY_KIND.get(token.kind, colours.Operator)
            yield token.start, colour, token.text
