"""A conjugate update as one SQL query on a table named `data`."""

import re
from collections.abc import Iterator
from typing import Any, ClassVar

from bayesc.errors import MethodError
from bayesc.expr import Node, ops, substitute, walk
from bayesc.model.graph import ROWS
from bayesc.report.algebra.formal import is_rows
from bayesc.report.algebra.notation import Notation, Phrase, Unwritable
from bayesc.report.algebra.tidy import is_count
from bayesc.report.algebra.updates import Updates, unwritable
from bayesc.report.symbolic import described
from bayesc.report.tables import printable

_AGGREGATES = {"sum": "SUM", "segment_sum": "SUM", "max": "MAX", "min": "MIN"}


def source(updates: Updates, spec: str) -> str:
    found = list(updates)
    categories = tuple(one.name for one in updates.graph.observations if one.law.name == "Categorical")
    groupings = {update.levels or (categories if update.law.domain.rank else ()) for update in found}
    if len(groupings) != 1:
        raise MethodError("one query has one GROUP BY, and these unknowns have different groups", fix="try --to python")
    groups = list(map(_quoted, groupings.pop()))
    writer, results = _Sql(updates, groups), list(groups)
    for key, law, _ in found:
        try:
            if law.domain.rank > bool(categories) or (law.shape and not groups):
                raise Unwritable
            results += [f"{value} AS {_quoted(name)}" for name, value in _flat(key, described(law, writer))]
        except Unwritable:
            raise unwritable(key, "SQL") from None
    seen = " OR ".join(f"{_quoted(name)} IS NOT NULL" for name in updates.outcomes)
    table = f"data\nWHERE {seen}"
    for layer in writer.layers:
        table = f"(\nSELECT *, {layer}\nFROM {table}\n) AS data"
    comment = [f"-- {printable(line)}".rstrip() for line in spec.strip().splitlines()]
    order = f"\nGROUP BY {', '.join(groups)}\nORDER BY {', '.join(groups)}" if groups else ""
    return "\n".join([*comment, "SELECT", ",\n".join(f"    {result}" for result in results), f"FROM {table}{order};\n"])


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _flat(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """A column for each parameter, named by the path to it."""
    if isinstance(value, list | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flat(name if key == "params" else f"{name}_{key}", f"'{item}'" if key == "family" else item)
    else:
        yield name, "NULL" if value is None else value


class _Sql(Notation):
    longest = 100_000
    infix: ClassVar = {}
    forms: ClassVar = {
        **{op: f"{op.upper()}({{0}})" for op in ("exp", "sqrt", "abs", "sin", "cos")},
        **{
            op: f"CASE WHEN {{0}} {sign} {{1}} THEN 1.0 ELSE 0.0 END"
            for op, sign in Notation.infix.items()
            if sign[0] == "<"
        },
        "equal": "CASE WHEN {0} = {1} THEN 1.0 ELSE 0.0 END",
        "log": "LN({0})",
        "atan2": "ATAN2({0}, {1})",
        "maximum": "CASE WHEN {0} > {1} THEN {0} ELSE {1} END",
        "minimum": "CASE WHEN {0} < {1} THEN {0} ELSE {1} END",
        "where": "CASE WHEN {0} <> 0 THEN {1} ELSE {2} END",
    }

    def __init__(self, updates: Updates, groups: list[str]) -> None:
        super().__init__(updates.graph)
        self.counted_by_n = set()
        self.layers: list[str] = []  # a total that a later total needs in every row is a window over the table
        self._groups, self._indexes = groups, updates.columns
        self._may_be_empty = not groups or len(updates.outcomes) > 1
        self._windows: dict[Node, Node] = {}
        self._totals = updates.totals

    def opens(self, node: Node) -> bool:
        return super().opens(node) and node.op not in _AGGREGATES

    def tensor(self, node: Node) -> Phrase | None:
        if node.op in _AGGREGATES:
            text = self._aggregate(node)
            return Phrase(f"COALESCE({text}, 0.0)" if text.startswith("SUM") and self._may_be_empty else text)
        if node.op == "broadcast" or (node.op == "take" and node.args[1] in self._indexes):
            return self.phrase(node.args[0])
        return None

    def _aggregate(self, node: Node) -> str:
        values = node.args[0]
        if values.shape != (ROWS,) or bool(self._groups) != (node.op == "segment_sum"):
            raise Unwritable
        if is_count(node):
            return f"SUM({self.leaf(values) if len(self.graph.observations) > 1 else 1.0})"
        inner = [part for part in walk([values], lambda part: part.op not in _AGGREGATES) if part.op in _AGGREGATES]
        return f"{_AGGREGATES[node.op]}({self(substitute(values, {part: self._window(part) for part in inner}))})"

    def _window(self, total: Node) -> Node:
        if total not in self._windows:
            over = f"PARTITION BY {', '.join(self._groups)}" if self._groups else ""
            text = f"{self._aggregate(total)} OVER ({over})"
            name = f"bayesc total {len(self._windows) + 1}"
            self.layers.append(f"{text} AS {_quoted(name)}")
            self._windows[total] = symbol = ops.data(name, None, total.shape)
            self._phrases[symbol] = Phrase(_quoted(name))
        return self._windows[total]

    def leaf(self, node: Node) -> str:
        if is_rows(node):
            return f"CASE WHEN {_quoted(node.attr)} IS NULL THEN 0.0 ELSE 1.0 END"
        if (total := self._totals.get(node)) is not None and total.op in _AGGREGATES:
            return f"(SELECT {_AGGREGATES[total.op]}({self(total.args[0])}) FROM data)"
        if node.shape == (ROWS,) and not node.settled:
            return f"CAST({_quoted(node.attr)} AS DOUBLE PRECISION)"
        if node.settled and node.ndim == 1 and not node.attr and len(self._groups) == 1:  # a prior for each category
            cases = " ".join(f"WHEN {i} THEN {self.number(x)}" for i, x in enumerate(node.value.tolist()))
            return f"CASE {self._groups[0]} {cases} END"
        if node.shape or node.op == "length" or not re.fullmatch(r"\w+", node.attr):
            raise Unwritable
        return f"CAST(:{node.attr} AS DOUBLE PRECISION)"

    def number(self, value: float) -> str:
        return repr(float(value))

    def power(self, base: Phrase, exponent: Phrase) -> Phrase:
        return Phrase(f"POWER({base.text}, {exponent.text})")
