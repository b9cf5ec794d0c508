"""Sets a spec out as the examples are. Only the space between its tokens changes, and the spelling of signs."""

from itertools import groupby
from typing import NamedTuple

from rich.cells import cell_len

from bayesc.editor.outline import Outline, Passage
from bayesc.syntax.parser import PLAIN_SIGNS, tree_of
from bayesc.syntax.reading import checked_text
from bayesc.syntax.tokens import CLOSERS, NAMES, OPENERS, Token

_INDENT = "    "
_OPERAND_ENDS = (*NAMES, *CLOSERS, "NUMBER", "STRING")
_USUAL = {"TILDE": "~", "POWER": "^", "BAR": "|"}


class _Entry(NamedTuple):
    """A statement, a comment or a blank line. `target` is what stands before a sign that lines up with others."""

    target: str
    rest: str


def formatted(text: str, source: str = "<spec>") -> str:
    """Raises `SpecError` if the text does not parse. Line ends and a byte order mark stay as they are."""
    plain = checked_text(text, source)
    tree_of(plain, source, "spec")
    paragraphs = [list(group) for filled, group in groupby(_entries(Outline(plain)), any) if filled]
    result = "\n".join(map(_aligned, paragraphs))
    return "\ufeff" * text.startswith("\ufeff") + (result.replace("\n", "\r\n") if "\r\n" in text else result)


def _aligned(paragraph: list[_Entry]) -> str:
    width = max(cell_len(entry.target) for entry in paragraph)
    return "".join(
        f"{target}{' ' * (width - cell_len(target))} {rest}\n" if target else f"{rest}\n" for target, rest in paragraph
    )


def _entries(outline: Outline) -> list[_Entry]:
    starts = {passage.start: passage for passage in outline.passages}
    entries, done, line_is_empty = list[_Entry](), 0, True
    for token in outline.tokens:
        if token.start < done:
            continue
        if passage := starts.get(token.start):
            entries.append(_statement(passage))
            done, line_is_empty = passage.end, False
        elif token.kind == "COMMENT":
            target, rest = ("", "") if line_is_empty else entries.pop()
            entries.append(_Entry(target, f"{rest}{'  ' * bool(rest)}{token.text.rstrip()}"))
            line_is_empty = False
        elif token.text == "\n":
            entries += [_Entry("", "")] * line_is_empty
            line_is_empty = True
    return entries


def _statement(passage: Passage) -> _Entry:
    pieces, target = list[str](), ""
    opened: list[int] = []  # for each open bracket, the indent of its line
    indent, last, tight, line_is_empty = 0, None, True, False
    for token in passage.tokens:
        if token.start >= passage.end:
            break
        if token.text.endswith("\n"):
            if not line_is_empty:
                pieces.append("\n" if opened else " \\\n")
            line_is_empty = True
            continue
        if token.kind == "SPACE":
            continue
        is_keyword_sign = token.kind == "IS" and bool(opened)
        if line_is_empty:
            indent = opened[-1] + (token.kind not in CLOSERS) if opened else 1
            pieces.append(_INDENT * indent)
        elif token.kind == "COMMENT":
            pieces.append("  ")
        elif token is passage.sign and passage.kind in ("random", "define") and "\n" not in "".join(pieces):
            target, pieces = "".join(pieces), []
        elif not (tight or is_keyword_sign or _clings(token, last)):
            pieces.append(" ")
        pieces.append(_spelt(token))
        line_is_empty = False
        if token.kind == "COMMENT":
            continue
        if token.kind in OPENERS:
            opened.append(indent)
        elif token.kind in CLOSERS:
            opened.pop()
        is_prefix = token.kind in ("PLUS", "MINUS") and not _ends_operand(last)
        last, tight = token, is_prefix or is_keyword_sign or token.kind in (*OPENERS, "POWER")
    return _Entry(target, "".join(pieces))


def _ends_operand(token: Token | None) -> bool:
    return token is not None and token.kind in _OPERAND_ENDS


def _clings(token: Token, last: Token | None) -> bool:
    return token.kind in (*CLOSERS, "COMMA", "POWER") or (token.kind in OPENERS and _ends_operand(last))


def _spelt(token: Token) -> str:
    if token.kind == "COMMENT":
        return token.text.rstrip()
    return _USUAL.get(token.kind) or PLAIN_SIGNS.get(token.text, token.text)
