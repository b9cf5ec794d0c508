"""The tree of a spec. Its depth is the writer's choice, so nothing here or later recurses on it.

| kind | value | args |
| --- | --- | --- |
| `number`, `string`, `name` | the float, or the text | |
| `numbers` | the floats of a list that holds nothing else | |
| `list` | | the items |
| `index` | | what is indexed, then the indexes |
| `call` | the name called | positional arguments, `keyword`s, and last a `given` if there is a bar |
| `keyword` | the keyword | its value |
| `given` | | what follows the bar |
| `sum`, `product`, `comparison` | the operators between the operands | the operands |
| `and`, `or`, `power`, `not`, `negative` | | the operands |
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from bayesc.errors import Span

RESERVED = ("and", "or", "not", "if", "observe")


class Tree:
    __slots__ = ("args", "kind", "span", "value")

    def __init__(self, kind: str, value: Any, args: tuple[Tree, ...], span: Span) -> None:
        self.kind, self.value, self.args, self.span = kind, value, args, span

    @property
    def text(self) -> str:
        """As written, on one line and cut short, for a message."""
        text = " ".join(self.span.excerpt[:200].split())
        return text if len(text) <= 60 else text[:57] + "..."

    @property
    def name(self) -> str:
        """Empty unless the whole tree is a name."""
        return self.value if self.kind == "name" else ""

    @property
    def positional(self) -> list[Tree]:
        return [arg for arg in self.args if arg.kind not in ("keyword", "given")]

    @property
    def keywords(self) -> dict[str, Tree]:
        return {arg.value: arg.args[0] for arg in self.args if arg.kind == "keyword"}

    def bound(self, names: Sequence[str]) -> dict[str, Tree] | None:
        """The arguments of a call under these names, in their order. None unless it gives each of them once."""
        given = dict(zip(names, self.positional, strict=False)) | self.keywords
        fits = len(self.args) == len(names) and given.keys() == set(names)
        return {name: given[name] for name in names} if fits else None

    def walk(self, enter: Callable[[Tree], bool] | None = None) -> list[Tree]:
        """Each tree in this one, after its args. The args of one that fails `enter` are passed over."""
        found, stack = [], [self]
        while stack:
            tree = stack.pop()
            found.append(tree)
            if enter is None or enter(tree):
                stack += tree.args
        found.reverse()
        return found

    def names(self, enter: Callable[[Tree], bool] | None = None) -> list[str]:
        """The names that it reads, as often as each is written."""
        return [tree.value for tree in self.walk(enter) if tree.kind == "name"]


class Statement(NamedTuple):
    """`name[groups] ~ body if condition` is `random`; the others are `define`, `observe` and `levels`."""

    kind: str
    name: str
    groups: tuple[Tree, ...]
    body: Tree  # of a bare `observe x`, the name
    condition: Tree | None
    span: Span
    name_span: Span

    @staticmethod
    def of(tree: Tree) -> Statement:
        (name, *groups), (body, *rest) = tree.args[0].args, tree.args[1:]
        return Statement(tree.kind, name.value, tuple(groups), body, rest[0] if rest else None, tree.span, name.span)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(group.value for group in self.groups)

    @property
    def target(self) -> Tree:
        return name_at(self.name, self.name_span)

    @property
    def roots(self) -> list[Tree]:
        """All the expressions that it holds."""
        return [tree for tree in (*self.groups, self.body, self.condition) if tree]

    def walk(self) -> list[Tree]:
        return [tree for root in self.roots for tree in root.walk()]


class Function(NamedTuple):
    """`name(arguments) = body`. The span is that of its name."""

    arguments: tuple[str, ...]
    body: Tree
    span: Span


class Spec(NamedTuple):
    source: str
    text: str
    statements: tuple[Statement, ...]  # with the calls of its own functions written out
    functions: Mapping[str, Function] = {}


def name_at(name: str, span: Span) -> Tree:
    """A name that the spec does not write there, but means."""
    return Tree("name", name, (), span)


def quoted(name: str) -> str:
    """A name as a spec must write it."""
    return name if name.isidentifier() and name not in RESERVED else f"`{name}`"


def flatten(tree: Tree) -> list[list[Any]]:
    """The tree as plain JSON data."""
    return [[part.kind, part.value, len(part.args), part.span.start, part.span.end] for part in tree.walk()]


def unflatten(rows: list[list[Any]], source: str, text: str) -> Tree:
    stack: list[Tree] = []
    for kind, value, count, start, end in rows:
        first = len(stack) - count
        stack[first:] = [Tree(kind, value, tuple(stack[first:]), Span(source, text, start, end))]
    return stack[0]
