"""A conjugate update as one SQL query on a table named `data`.

Its steps are `typed`, which reads the columns; `checked`, which marks the rows in use and the bad ones; a window for
each total that a later total needs; and `results`. SQL has no common way to raise an error, so for bad data the
message stands in place of the family, and the numbers are NULL.
"""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from bayesc.derive.symbolic import described
from bayesc.emit import predictions
from bayesc.emit.checks import Check
from bayesc.emit.dialects import LARGEST, Dialect
from bayesc.emit.samples import Sample, has_rows
from bayesc.emit.sql_table import Groups, Steps
from bayesc.emit.updates import Updates, unwritable
from bayesc.errors import MethodError
from bayesc.expr import Node, ops, substitute, walk
from bayesc.model.graph import ROWS
from bayesc.model.symbols import LabelTest
from bayesc.notation.counts import is_count
from bayesc.notation.text import ATOM, Notation, Phrase, Unwritable
from bayesc.report.tables import printable

_AGGREGATES = {"sum": "SUM", "segment_sum": "SUM", "max": "MAX", "min": "MIN"}
_OF_NO_ROWS = {"SUM": 0, "MAX": -math.inf, "MIN": math.inf}


def source(updates: Updates, spec: str, dialect: Dialect) -> str:
    found = list(updates)
    groupings = {update.levels for update in found} | set(updates.indexes.values())
    if len(groupings) != 1:
        raise MethodError("one query has one GROUP BY, and these unknowns have different groups", fix="try --to python")
    steps, key = Steps(dialect), found[0].key
    try:
        groups = Groups(steps, groupings.pop(), updates.table.declared)
        writer = _Sql(updates, steps, groups)
        writer.check_rows()
        values: dict[str, str] = {}
        for key, law, levels, checks in found:
            if law.domain.rank > bool(levels and levels.is_outcome) or (law.shape and not levels):
                raise Unwritable
            values |= dict(_flat(key, described(law, writer), dialect))
            writer.check_results(checks)
        writer.check_results(updates.table.constant_checks)
        for name in updates.predictions:
            steps.refuse_result(_lacks(dialect.identifier(name)), predictions.refusal(name))
    except Unwritable:
        raise unwritable(key, "SQL") from None
    comment = [f"-- {printable(line)}".rstrip() for line in spec.strip().splitlines()]
    return "\n".join([*comment, steps.query(groups, values, {f"{update.key}_family" for update in found})])


def _lacks(column: str) -> str:
    """That the table has no values under a name. If it has no such column, the name means the NULL outside it."""
    values = f"SELECT 1 FROM data WHERE {column} IS NOT NULL"
    return f"NOT EXISTS (SELECT 1 FROM (SELECT NULL AS {column}) AS fallback WHERE EXISTS ({values}))"


def _flat(name: str, value: Any, dialect: Dialect) -> Iterator[tuple[str, str]]:
    """A column for each parameter, named by the path to it."""
    if isinstance(value, list | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            path = name if key == "params" else f"{name}_{key}"
            yield from [(path, dialect.string(item))] if key == "family" else _flat(path, item, dialect)
    else:
        yield name, f"CAST({'NULL' if value is None else value} AS {dialect.double})"


class _Sql(Notation):
    longest = 100_000
    infix: ClassVar = {}
    forms: ClassVar = {
        **{op: f"{op.upper()}({{0}})" for op in ("exp", "sqrt", "abs", "sin", "cos", "floor")},
        "less": "CASE WHEN {0} < {1} THEN 1e0 ELSE 0e0 END",
        "less_equal": "CASE WHEN {0} <= {1} THEN 1e0 ELSE 0e0 END",
        "equal": "CASE WHEN {0} = {1} THEN 1e0 ELSE 0e0 END",
        "not": "CASE WHEN {0} = 0 THEN 1e0 ELSE 0e0 END",
        "and": "CASE WHEN {0} <> 0 AND {1} <> 0 THEN 1e0 ELSE 0e0 END",
        "or": "CASE WHEN {0} <> 0 OR {1} <> 0 THEN 1e0 ELSE 0e0 END",
        "log": "LN({0})",
        "atan2": "ATAN2({0}, {1})",
        "maximum": "CASE WHEN {0} > {1} THEN {0} WHEN {0} <= {1} THEN {1} END",
        "minimum": "CASE WHEN {0} < {1} THEN {0} WHEN {0} >= {1} THEN {1} END",
        "where": "CASE WHEN {0} <> 0 THEN {1} ELSE {2} END",
    }

    def __init__(self, updates: Updates, steps: Steps, groups: Groups) -> None:
        super().__init__(updates.graph)
        self.counted_by_n = set()
        self._updates, self._steps, self._groups, self._dialect = updates, steps, groups, steps.dialect
        self._formulas = {x: formula for sample in updates.table.samples for x, formula in sample.columns.items()}
        self._used: dict[str, str] = {}  # for each outcome, a column that is 1 on its rows
        self._windows: dict[Node, Node] = {}

    def check_rows(self) -> None:
        steps, table = self._steps, self._updates.table
        for check in table.row_checks:
            steps.refuse_row(self._holds(check), check.message)
        for sample in table.samples:
            used = self._is_used(sample)
            flag = f"CAST(CASE WHEN {used} THEN 1 ELSE 0 END AS {self._dialect.double})"
            self._used[sample.name] = steps.add(steps.checked, f"has {sample.name}", flag)
            steps.uses.append(f"{self._used[sample.name]} = 1")
            for holds, message in self._groups.demands if sample.indexes else ():
                steps.refuse_row(holds, message, used)
            for check in sample.checks:
                steps.refuse_row(self._holds(check), check.message, used)

    def check_results(self, checks: Sequence[Check]) -> None:
        for check in checks:
            self._steps.refuse_result(self._holds(check), check.message)

    def _is_used(self, sample: Sample) -> str:
        if sample.is_vector:
            raise Unwritable
        tests = [self._groups.is_given] if sample.categories else [f"{self(x)} IS NOT NULL" for x in sample.sources]
        if sample.weight is not None:
            tests.append(f"COALESCE({self(sample.weight)}, 1) <> 0")
        return " AND ".join(tests)

    def _holds(self, check: Check) -> str:
        x = self(check.node)
        tests = [f"ABS({x}) < {LARGEST}"]
        tests += [f"{x} {sign.replace('==', '=')} {self.number(end)}" for sign, end in check.comparisons()]
        return " AND ".join([*tests, f"{x} = ROUND({x})"] if check.domain.discrete else tests)

    def opens(self, node: Node) -> bool:
        return super().opens(node) and node.op not in _AGGREGATES

    def tensor(self, node: Node) -> Phrase | None:
        if node.op in _AGGREGATES:
            return Phrase(self._or_of_no_rows(node))
        if node.op == "broadcast" or (node.op == "take" and node.args[1] in self._updates.indexes):
            return self.phrase(node.args[0])
        return None

    def _or_of_no_rows(self, total: Node, window: str = "") -> str:
        return f"COALESCE({self._aggregate(total)}{window}, {self.number(_OF_NO_ROWS[_AGGREGATES[total.op]])})"

    def _aggregate(self, node: Node) -> str:
        values = node.args[0]
        if values.shape != (ROWS,) or bool(self._groups.keys) != (node.op == "segment_sum"):
            raise Unwritable
        used = self._used[self._updates.sample_of(node).name]
        if is_count(node):
            return f"SUM({used})"
        inner = [part for part in walk([values], lambda part: part.op not in _AGGREGATES) if part.op in _AGGREGATES]
        each = self(substitute(values, {part: self._window(part) for part in inner}))
        if any(part.settled and part.shape and not part.args and not has_rows(part) for part in walk([values])):
            raise Unwritable  # a list over the levels is known in a row of the result, and not in one of the table
        return f"{_AGGREGATES[node.op]}(CASE WHEN {used} = 1 THEN {each} END)"

    def _window(self, total: Node) -> Node:
        if total not in self._windows:
            over = f"PARTITION BY {', '.join(self._groups.keys)}" if self._groups.keys else ""
            name = self._steps.add(self._steps.windows, "total", self._or_of_no_rows(total, f" OVER ({over})"))
            self._windows[total] = symbol = ops.data(name, None, total.shape)
            self._phrases[symbol] = Phrase(name)
        return self._windows[total]

    def leaf(self, node: Node) -> str:
        if node.settled and not node.shape:
            return self.within(ops.number(float(node.value)), ATOM)
        if node.settled and node.ndim == 1 and self._groups.labels and len(node.value) == len(self._groups.labels):
            cases = " ".join(f"WHEN {i} THEN {self.number(x)}" for i, x in enumerate(node.value.tolist()))
            return f"CASE {self._groups.position} {cases} END"
        if node.settled or node.op == "length" or node in self._updates.indexes:
            raise Unwritable
        if node in self._formulas:
            return self.within(self._formulas[node], ATOM)
        if (total := self._updates.table.totals.get(node)) is not None:
            if total.op not in _AGGREGATES:
                raise Unwritable
            return f"(SELECT {_AGGREGATES[total.op]}({self(total.args[0])}) FROM typed)"
        if isinstance(test := node.attr, LabelTest):
            return self._steps.has_label(test.column, test.label, self._updates.table.declared.get(test.column))
        if has_rows(node) and node.ndim == 1:
            return self._steps.number(node.attr)
        if node.shape or not re.fullmatch(r"\w+", node.attr):
            raise Unwritable
        return f"CAST({self._dialect.parameter.format(node.attr)} AS {self._dialect.double})"

    def number(self, value: float) -> str:
        text = repr(float(value)).replace("inf", LARGEST)
        return text if "e" in text else text + self._dialect.exponent

    def power(self, base: Phrase, exponent: Phrase) -> Phrase:
        return Phrase(f"POWER({base.text}, {exponent.text})")
