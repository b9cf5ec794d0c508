"""Parses a text, or takes its tree from the cache."""

import sys
from collections.abc import Sequence
from pathlib import Path

from bayesc import cache
from bayesc.errors import SpecError
from bayesc.syntax.grammar import GRAMMAR
from bayesc.syntax.tree import Spec, Statement, Tree, flatten, unflatten

MOST_BYTES = 2**20
_LONGEST_REMEMBERED = 50_000

_HERE = Path(__file__).parent


def parse(text: str, source: str = "<spec>") -> Spec:
    text = checked_text(text, source)
    if "bayesc.syntax.parser" in sys.modules or len(text) > _LONGEST_REMEMBERED:
        tree = _parse(text, source, "spec")
    else:  # loading the parser takes longer than a small model's whole fit
        sources = (GRAMMAR, _HERE / "parser.py", _HERE / "tree.py")
        rows = cache.remember("trees", text, lambda: flatten(_parse(text, source, "spec")), sources)
        tree = unflatten(rows, source, text)
    return spec_of(tree.args, source, text)


def spec_of(trees: Sequence[Tree], source: str, text: str) -> Spec:
    """`trees` are those of its statements."""
    statements = tuple(Statement.of(one) for one in trees if one.kind != "function")
    if len(statements) == len(trees):
        return Spec(source, text, statements)
    from bayesc.syntax.functions import Inliner, functions_of

    functions = functions_of(one for one in trees if one.kind == "function")
    return Spec(source, text, tuple(map(Inliner(functions).statement, statements)), functions)


def written_out(tree: Tree, spec: Spec) -> Tree:
    """An expression from elsewhere, with the calls of a spec's functions replaced by their bodies."""
    if not spec.functions:
        return tree
    from bayesc.syntax.functions import Inliner

    return Inliner(spec.functions).tree(tree)


def parse_expression(text: str, source: str = "<expression>") -> Tree:
    return _parse(checked_text(text, source).strip(), source, "expression")


def _parse(text: str, source: str, start: str) -> Tree:
    from bayesc.syntax.parser import tree_of

    return tree_of(text, source, start)


def checked_text(text: str, source: str) -> str:
    if not isinstance(text, str):
        raise SpecError(f"a spec is text, not {type(text).__name__}", fix="pass a str; `bayesc.load` reads a file")
    if len(text) > MOST_BYTES or len(text.encode(errors="replace")) > MOST_BYTES:
        raise SpecError(f"{source} is larger than the limit of 1 MB", fix="move its data to a file, given with --data")
    return plain_text(text)


def plain_text(text: str) -> str:
    """With newlines for line ends, and no byte order mark."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
