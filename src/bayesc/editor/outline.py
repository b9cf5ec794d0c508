"""The statements of a text and what each name in them refers to, found from tokens alone."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from bayesc.reach import reached
from bayesc.syntax.tokens import CLOSERS, NAMES, OPENERS, Token, tokens_of

_TARGET = r"[ \t]*(\w+|`[^`\n]+`)[ \t]*(\[[^][\n]*\][ \t]*)?"
_SURELY_STARTS = re.compile(rf"[ \t]*observe\s|{_TARGET}~")  # no bracket may hold these
_MAY_START = re.compile(rf"[ \t]*(\n|levels[ \t]+\w)|{_TARGET}(\([^()\n]*\)[ \t]*)?(?<=[ \t])=(?!=)")


class Symbol(NamedTuple):
    """Variables and functions may share a name, and an argument belongs to its function."""

    kind: str  # variable, function or argument
    name: str
    function: str = ""


class Passage:
    """One statement, which may be broken or half written."""

    def __init__(self, tokens: list[Token]) -> None:
        self.tokens = tokens  # from its first piece of code, with its comments and inner line ends
        self.code = code = [token for token in tokens if token.is_code]
        self.start, self.end = code[0].start, code[-1].end
        self.kind = "define"
        if code[0].text in ("observe", "levels") and code[0].kind == "KEYWORD":
            self.kind = code[0].text
        elif any(token.kind == "TILDE" for token in code):
            self.kind = "random"
        elif code[1:] and code[1].kind == "OPEN":
            self.kind = "function"
        self.head = next((token for token in code if token.kind in NAMES), None)
        self.sign = next((token for token in code if token.kind in ("TILDE", "IS")), None)
        self.subject = self.head and Symbol("function" if self.kind == "function" else "variable", self.head.name)

    @cached_property
    def arguments(self) -> list[Token]:
        """Of the function that it defines."""
        before = self.sign.start if self.sign else self.end
        return [one for one in self.code[2:] if self.kind == "function" and one.kind in NAMES and one.start < before]

    @cached_property
    def symbols(self) -> dict[Token, Symbol]:
        found, calls = {}, list[str]()
        own, code = {token.name for token in self.arguments}, self.code
        for i, token in enumerate(code):
            following = code[i + 1].kind if i + 1 < len(code) else ""
            if token.kind in OPENERS:
                calls.append(code[i - 1].name if i and token.kind == "OPEN" and code[i - 1].kind in NAMES else "")
            elif token.kind in CLOSERS:
                del calls[-1:]
            elif token.kind not in NAMES:
                continue
            elif following == "OPEN":
                found[token] = Symbol("function", token.name)
            elif following == "IS" and calls:
                found[token] = Symbol("argument", token.name, calls[-1])
            elif token.name in own:
                found[token] = Symbol("argument", token.name, code[0].name)
            else:
                found[token] = Symbol("variable", token.name)
        return found


class Outline:
    """The line ends of `text` are plain newlines."""

    def __init__(self, text: str, source: str = "<spec>") -> None:
        self.text, self.source = re.sub(r"\r\n?", "\n", text), source
        self.tokens = tokens_of(self.text)
        self.passages = [Passage(tokens) for tokens in _statements(self.tokens, self.text)]

    def text_of(self, passage: Passage) -> str:
        return self.text[passage.start : passage.end]

    def passage_at(self, offset: int) -> Passage | None:
        """The last that starts there or before."""
        count = bisect_right(self.passages, offset, key=lambda passage: passage.start)
        return self.passages[count - 1] if count else None

    def symbol_at(self, offset: int) -> tuple[Token, Symbol] | None:
        passage = self.passage_at(offset)
        symbols = passage.symbols.items() if passage else ()
        return next(((token, symbol) for token, symbol in symbols if token.start <= offset <= token.end), None)

    @cached_property
    def mentions(self) -> dict[Symbol, list[tuple[Passage, Token]]]:
        found = defaultdict(list)
        for passage in self.passages:
            for token, symbol in passage.symbols.items():
                found[symbol].append((passage, token))
        return dict(found)

    def definitions(self, symbol: Symbol) -> list[tuple[Passage, Token]]:
        """There is none for data, or for what is built in."""
        return [
            (passage, token)
            for passage, token in self.mentions.get(symbol, ())
            if token in passage.arguments or (token is passage.head and passage.kind not in ("observe", "levels"))
        ]

    def with_dependants(self, passages: Iterable[Passage]) -> set[Passage]:
        """These, and all that use or define their subjects, directly or not."""
        return self._tied(passages, lambda passage: [passage.subject] if passage.subject else [])

    @cached_property
    def submodels(self) -> dict[Passage, str]:
        """For each statement, the text of all that are tied to it by names that the spec defines."""
        defined = {passage.subject for passage in self.passages if passage.subject}
        found: dict[Passage, str] = {}
        for first in (passage for passage in self.passages if passage not in found):
            members = self._tied([first], lambda passage: defined.intersection(passage.symbols.values()))
            in_order = sorted(members, key=lambda passage: passage.start)
            found |= dict.fromkeys(members, "\n".join(map(self.text_of, in_order)))
        return found

    def _tied(self, passages: Iterable[Passage], symbols_of: Callable[[Passage], Iterable[Symbol]]) -> set[Passage]:
        """A statement leads to some symbols, and a symbol to every statement that mentions it."""

        def onward(one: Passage | Symbol) -> Iterable[Passage | Symbol]:
            return symbols_of(one) if isinstance(one, Passage) else [user for user, _ in self.mentions.get(one, ())]

        starts: Iterable[Passage | Symbol] = passages
        return {one for one in reached(starts, onward) if isinstance(one, Passage)}


def _statements(tokens: list[Token], text: str) -> Iterator[list[Token]]:
    """As the parser splits them, except that a bracket which is never closed does not swallow the next."""
    closed = _closed_brackets(tokens, text)
    current, opened, unclosed = list[Token](), 0, False
    for token in tokens:
        if token.kind == "END" and not opened and (not unclosed or _starts_anew(text, token)):
            if current:
                yield current
            current, unclosed = [], False
            continue
        if token.start in closed:
            opened += 1 if token.kind in OPENERS else -1
        elif token.kind in OPENERS:
            unclosed = True
        if current or token.is_code:
            current.append(token)
    if current:
        yield current


def _starts_anew(text: str, end: Token) -> bool:
    return bool(_SURELY_STARTS.match(text, end.end) or _MAY_START.match(text, end.end))


def _closed_brackets(tokens: list[Token], text: str) -> set[int]:
    """Where the brackets stand that have a partner."""
    found, opened = set[int](), list[int]()
    for token in tokens:
        if token.kind in OPENERS:
            opened.append(token.start)
        elif opened and token.kind in CLOSERS:
            found |= {opened.pop(), token.start}
        elif opened and token.kind == "END" and _SURELY_STARTS.match(text, token.end):
            opened.clear()
    return found
