"""Runs the grammar, and builds the tree as each rule is reduced."""

import base64
import io
import math
import re
from collections.abc import Iterator
from contextvars import ContextVar
from functools import cache
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedInput
from lark.lark import PostLex

from bayesc.cache import remember
from bayesc.errors import Span, SpecError
from bayesc.syntax.grammar import GRAMMAR
from bayesc.syntax.mistakes import PERCENTAGE, diagnose
from bayesc.syntax.tree import Tree

MOST_LEVELS = 200
_LONGEST_NAME = 1000

PLAIN_SIGNS = {"−": "-", "–": "-", "×": "*", "·": "*", "⋅": "*", "∗": "*", "÷": "/", "≤": "<=", "≥": ">=", "≠": "!="}
_CLOSERS = {"(": ")", "[": "]"}
_KINDS = {"disjunction": "or", "conjunction": "and"}

_whole: ContextVar[Span] = ContextVar("the text being parsed")


def tree_of(text: str, source: str, start: str) -> Tree:
    whole = Span(source, text, 0, len(text))
    _whole.set(whole)
    try:
        tree: Any = _parser().parse(text, start=start)
    except UnexpectedInput as fault:
        raise diagnose(fault, whole) from None
    _check_depth(tree)
    return tree


@cache
def _parser() -> Lark:
    tables = remember("parser", "", _tables, (GRAMMAR, __file__))
    return Lark.load(io.BytesIO(base64.b64decode(tables)))


def _tables() -> str:
    saved = io.BytesIO()
    grammar, starts = GRAMMAR.read_text("utf-8"), ["spec", "expression"]
    Lark(grammar, parser="lalr", lexer="basic", start=starts, transformer=_Builder(), postlex=_Brackets()).save(saved)
    return base64.b64encode(saved.getvalue()).decode()


def _span(first: Any, last: Any = None) -> Span:
    """From the start of one token or tree to the end of another."""
    last = first if last is None else last
    source, text, _, _ = _whole.get()
    start = first.span.start if type(first) is Tree else first.start_pos
    return Span(source, text, start, last.span.end if type(last) is Tree else last.end_pos)


def _too_deep(span: Span) -> SpecError:
    return SpecError(
        f"this is nested deeper than the limit of {MOST_LEVELS} levels", span, "give names to its inner parts"
    )


def _check_depth(root: Tree) -> None:
    """Signs, powers and indexes nest without brackets."""
    stack = [(root, 0)]
    while stack:
        tree, depth = stack.pop()
        depth += tree.kind in ("negative", "not", "power", "index")
        if depth > MOST_LEVELS:
            raise _too_deep(tree.span)
        stack += [(arg, depth) for arg in tree.args if arg.args]


class _Brackets(PostLex):
    """Pairs the brackets, drops the line ends inside them, and marks the word that starts a `levels` statement."""

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        opened: list[Token] = []
        for token in _with_levels_marked(stream):
            if token.type in ("OPEN", "OPEN_SQUARE"):
                opened.append(token)
                if len(opened) > MOST_LEVELS:
                    raise _too_deep(_span(token))
            elif token.type in ("CLOSE", "CLOSE_SQUARE"):
                if not opened:
                    raise SpecError(f"this {token} closes no bracket", _span(token), "remove it, or open one before it")
                if _CLOSERS[opening := opened.pop()] != token:
                    raise SpecError(f"{opening} is closed by {token}", _span(token), f"write {_CLOSERS[opening]}")
            elif opened and token == "\n":
                continue
            yield token


def _with_levels_marked(stream: Iterator[Token]) -> Iterator[Token]:
    at_start = True
    for token in stream:
        if at_start and token == "levels" and (following := next(stream, None)) is not None:
            yield token.update(type="_LEVELS") if following.type in ("NAME", "QUOTED_NAME") else token
            token = following
        yield token
        at_start = token.type == "_END"


def _joined(kind: str, parts: list[Any]) -> Tree:
    operators = [PLAIN_SIGNS.get(sign.value, sign.value) for sign in parts[1::2]]
    return Tree(kind, operators, tuple(parts[::2]), _span(parts[0], parts[-1]))


def _plain(kind: str, parts: list[Any]) -> Tree:
    return Tree(kind, None, tuple(part for part in parts if type(part) is Tree), _span(parts[0], parts[-1]))


class _Builder(Transformer):
    """A rule of the grammar with no method here becomes a tree of its own kind, of the trees among its parts."""

    def __default__(self, rule: str, parts: list[Any], meta: Any) -> Any:
        if rule.startswith("_"):  # lark splices its parts into the rule above
            return super().__default__(rule, parts, meta)
        if rule in ("comparison", "sum"):
            return _joined(str(rule), parts)
        if rule in ("observe", "levels"):
            return _plain(str(rule), [_plain("target", parts[:1]), parts[-1]])
        return _plain(_KINDS.get(rule) or str(rule), parts)

    def spec(self, parts: list[Tree]) -> Tree:
        return Tree("spec", None, tuple(parts), _whole.get())

    def product(self, parts: list[Any]) -> Tree:
        for left, sign, right in zip(parts[::2], parts[1::2], parts[2::2], strict=False):
            if sign == "%" and right.span.text.startswith("%in%", sign.start_pos):
                raise SpecError("%in% is no operator", _span(sign), 'write g == "a" or g == "b"')
            on_a_number = sign == "%" and left.kind == "number" and left.span.end == sign.start_pos
            if on_a_number and re.match(r"[\s+−–-]", right.span.text[sign.end_pos]):  # as in 5% - x
                raise SpecError(PERCENTAGE[0], _span(sign), PERCENTAGE[1])
        return _joined("product", parts)

    def prefix(self, parts: list[Any]) -> Tree:
        sign, operand = parts
        if sign.type == "PLUS":
            return operand
        if sign.type == "MINUS" and operand.kind == "number":
            return Tree("number", -operand.value, (), _span(*parts))
        return _plain("not" if sign.type == "NOT" else "negative", parts)

    def name(self, parts: list[Token]) -> Tree:
        name, span = parts[0].value.strip("`"), _span(parts[0])
        if len(name) > _LONGEST_NAME:
            raise SpecError(f"this name is longer than the limit of {_LONGEST_NAME} characters", span, "shorten it")
        if "\0" in name:
            raise SpecError("this name holds a null character", span, "remove it")
        return Tree("name", name, (), span)

    def number(self, parts: list[Token]) -> Tree:
        text, span = parts[0].value.replace("−", "-"), _span(parts[0])
        value = float(text)
        if value == math.inf or (value == 0 and re.match(r"[^eE]*[1-9]", text)):
            cause = f"this number is too {'large' if value else 'small'} for double precision"
            raise SpecError(cause, span, "change the units, so that it lies between 1e-308 and 1e308")
        return Tree("number", value, (), span)

    def string(self, parts: list[Token]) -> Tree:
        return Tree("string", re.sub(r"""\\([\\"'])""", r"\1", parts[0].value[1:-1]), (), _span(parts[0]))

    def bracketed(self, parts: list[Any]) -> Tree:
        inner = parts[1]
        return Tree(inner.kind, inner.value, inner.args, _span(parts[0], parts[2]))

    def keyword(self, parts: list[Tree]) -> Tree:
        return Tree("keyword", parts[0].value, (parts[1],), _span(*parts))

    def call(self, parts: list[Any]) -> Tree:
        args, keywords = tuple(parts[2:-1]), set()
        for arg in args:
            if arg.kind == "keyword":
                if arg.value in keywords:
                    raise SpecError(f"{arg.value} is given twice", arg.span, "keep one")
                keywords.add(arg.value)
            elif keywords and arg.kind != "given":
                raise SpecError("a positional argument follows a keyword", arg.span, "move it first, or name it too")
        return Tree("call", parts[0].value, args, _span(parts[0], parts[-1]))

    def list(self, parts: Any) -> Tree:
        items = parts[1:-1]
        if items and all(item.kind == "number" for item in items):
            return Tree("numbers", [item.value for item in items], (), _span(parts[0], parts[-1]))
        return _plain("list", parts)
