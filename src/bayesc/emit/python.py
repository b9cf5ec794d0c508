"""A conjugate update as one NumPy function."""

import inspect
import keyword
import re
from collections import Counter
from collections.abc import Sequence
from itertools import count
from typing import Any, ClassVar

from bayesc.derive.symbolic import described
from bayesc.emit import predictions, python_helpers
from bayesc.emit.checks import Check
from bayesc.emit.samples import Grouping, Sample, has_rows
from bayesc.emit.updates import Updates, unwritable
from bayesc.expr import Dimension, Node, ops, walk
from bayesc.model.graph import ROWS, WIDTH
from bayesc.model.symbols import LabelTest
from bayesc.notation.counts import is_count, is_rows
from bayesc.notation.text import ATOM, POWER, Notation, Phrase, Unwritable
from bayesc.report.tables import printable

_HELPERS = dict(inspect.getmembers(python_helpers, inspect.isfunction))
_OWN_NAMES = {"np", "math", "re", "unicodedata", "data", "len", "float", "int", "posterior", "Any", *_HELPERS}
_PLAIN = ("exp", "log", "log1p", "expm1", "sqrt", "abs", "sin", "cos", "floor")


def source(updates: Updates, spec: str) -> str:
    writer, entries = _NumPy(updates), []
    found, correlations = list(updates), updates.correlations()
    try:
        writer.read_data()
    except Unwritable:
        raise unwritable(found[0].key, "NumPy") from None
    checked = [check.node for update in found for check in update.checks]
    writer.share([*(node for update in found for node in update.law.nodes()), *checked, *correlations.values()])
    for key, law, levels, checks in found:
        try:
            writer.levels = writer.grouped(levels)[0] if levels else None
            entry = described(law, writer) | ({"levels": writer.levels} if levels else {})
            writer.require(checks)
            entries.append(f"{key!r}: {_literal(entry, 2)},")
        except Unwritable:
            raise unwritable(key, "NumPy") from None
    entries += [f"{key!r}: {writer(node)}," for key, node in correlations.items()]
    about = '"""`data` maps each name to a number or a column. A row whose outcome is missing is left out."""'
    body = [about, *writer.statements, "return {", *(f"    {entry}" for entry in entries), "}"]
    comment = [f"# {printable(line)}".rstrip() for line in spec.strip().splitlines()]
    function = ['@np.errstate(all="ignore")', "def posterior(data):", *(f"    {line}" for line in body)]
    return _module("\n".join(comment), "\n".join(function) + "\n")


def _module(comment: str, code: str) -> str:
    """With the helpers and the imports that the code uses."""
    pending = dict(_HELPERS)
    while called := [name for name in pending if f"{name}(" in code]:
        code += "".join(f"\n\n{inspect.getsource(pending.pop(name))}" for name in called)
    imports = "".join(f"import {name}\n" for name in ("math", "re", "unicodedata") if re.search(rf"\b{name}\.", code))
    imports += "from typing import Any\n"
    head = ['"""The posterior of a conjugate model, written by `bayesc emit`."""\n', imports, "import numpy as np\n\n"]
    return "\n".join([*head, comment, code])


def _is_absorbed(node: Node) -> bool:
    """A power or a negation is written as part of the product or the sum that holds it."""
    return node.op == "pow" or ops.split_number(node)[0] < 0


def _literal(value: Any, depth: int) -> str:
    """Nested dictionaries and lists, whose strings are source already but for a family's name."""
    if isinstance(value, list):
        return f"[{', '.join(_literal(item, depth) for item in value)}]"
    if not isinstance(value, dict):
        return str(value)
    items = [
        f'"{key}": ' + (f'"{item}"' if key == "family" else _literal(item, depth + 1)) for key, item in value.items()
    ]
    return "{\n" + "".join(f"{'    ' * (depth + 1)}{item},\n" for item in items) + "    " * depth + "}"


class _NumPy(Notation):
    longest = 100_000
    infix: ClassVar = {}
    forms: ClassVar = {
        **{op: f"np.{op}({{0}})" for op in _PLAIN},
        **{op: f"np.{op}({{0}}, {{1}})" for op in ("maximum", "minimum", "logaddexp")},
        **{op: f"(1.0 * np.{op}({{0}}, {{1}}))" for op in ("less", "less_equal", "equal")},
        **{op: f"(1.0 * np.logical_{op}({{0}}, {{1}}))" for op in ("and", "or")},
        **{op: f"np.linalg.{op}({{0}})" for op in ("inv", "cholesky")},
        "not": "(1.0 * np.logical_not({0}))",
        "atan2": "np.arctan2({0}, {1})",
        "where": "np.where({0}, {1}, {2})",
        "lgamma": "np.vectorize(math.lgamma)({0})",
        "logistic": "(1 / (1 + np.exp(-({0}))))",
        "logdet": "np.linalg.slogdet({0})[1]",
        "transpose": "np.swapaxes({0}, -1, -2)",
        "matmul": "np.matmul({0}, {1})",
        "mahalanobis": "np.sum(({0}) @ np.linalg.inv({1}) * ({0}), axis=-1)",
    }

    def __init__(self, updates: Updates) -> None:
        super().__init__(updates.graph)
        self.counted_by_n = set()
        self.statements: list[str] = []
        self.levels: str | None = None  # the local that holds those of the variable in hand
        self._updates, self._shared = updates, set[Node]()
        self._locals: dict[Any, str] = {}
        self._groupings: dict[Grouping, tuple[str, str]] = {}

    def _local(self, key: Any, stem: str) -> str:
        if key not in self._locals:
            stem = re.sub(r"\W", "_", stem, flags=re.ASCII)
            stem = stem if stem.isidentifier() and not keyword.iskeyword(stem) and stem[0] != "_" else f"x{stem}"
            taken = {*_OWN_NAMES, *self._locals.values()}
            self._locals[key] = next(name for i in count() if (name := f"{stem}_{i}" if i else stem) not in taken)
        return self._locals[key]

    def _assign(self, key: Any, stem: str, value: str) -> str:
        self.statements.append(f"{self._local(key, stem)} = {value}")
        return self._locals[key]

    def read_data(self) -> None:
        """Gives each symbol a local: first the whole columns, and then each outcome's rows of them."""
        table = self._updates.table
        for name in self._updates.predictions:
            self.statements.append(f"require(not has_column(data, {name!r}), {predictions.refusal(name)!r})")
        self.require(table.constant_checks)
        self.require(table.row_checks)
        for sample in table.samples:
            used = self._used(sample)
            for symbol, formula in sample.columns.items():
                self._assign(symbol, symbol.attr, f"rows_of({self(formula)}, {used}, {symbol.attr!r})")
            for index, grouping in sample.indexes.items():
                name, codes = ", ".join(grouping.columns), self.grouped(grouping)[1]
                local = self._assign(index, f"{name}_level", f"rows_of({codes}, {used}, {name!r})")
                self.statements.append(f"require({local} >= 0, {f'{name} must not be missing'!r})")
            self.require(sample.checks)

    def _used(self, sample: Sample) -> str:
        if (key := ("used", sample.name)) in self._locals:
            return self._locals[key]
        if sample.categories:
            tests = [f"({self.grouped(sample.categories)[1]} >= 0)"]
        else:
            tests = [f"is_given({self(column)})" for column in sample.sources]
        test = (" | " if sample.is_vector else " & ").join(tests)
        if sample.weight is not None:
            test = f"({test}) & ({self(sample.weight)} != 0)"
        return self._assign(key, "used", test)

    def _read(self, symbol: Node) -> str:
        """The local for a name of the data, or for a total over them."""
        table = self._updates.table
        if symbol in table.totals:
            return self._assign(symbol, "whole", self(table.totals[symbol]))
        shape = tuple(None if isinstance(n, Dimension) else n for n in symbol.shape[has_rows(symbol) :])
        reader = "column_of" if has_rows(symbol) else "numbers_of"
        value = f"{reader}(data, {symbol.attr!r}{f', {shape}' if shape else ''})"
        if isinstance(test := symbol.attr, LabelTest):
            declared = f", {list(table.declared[test.column])!r}" if test.column in table.declared else ""
            value = f"has_label(data, {test.column!r}, {test.label!r}{declared})"
        if has_rows(symbol) and table.totals:  # all are then of one length, which a mean divides by
            value = f"rows_of({value}, {self._everything()}, {symbol.attr!r})"
        return self._assign(symbol, f"all_{symbol.attr}" if has_rows(symbol) else symbol.attr, value)

    def _everything(self) -> str:
        if "every row" not in self._locals:
            first = self._updates.table.samples[0]
            name = first.categories.columns[0] if first.categories else first.sources[0].attr
            name = name.column if isinstance(name, LabelTest) else name
            self._assign("every row", "every_row", f"np.ones(len(np.atleast_1d(data[{name!r}])), bool)")
        return self._locals["every row"]

    def grouped(self, grouping: Grouping) -> tuple[str, str]:
        """The locals that hold the levels, and each row's position among them."""
        if grouping not in self._groupings:
            declared, name = self._updates.table.declared, grouping.columns[0]
            if grouping.size is not None:
                value = f"numbered(data, {name!r}, {self._length(grouping.size)})"
            else:
                options = {one: f", {list(declared[one])!r}" if one in declared else "" for one in grouping.columns}
                role = ", is_outcome=True" if grouping.is_outcome else ""
                parts = [f"labels_of(data, {one!r}{option}{role})" for one, option in options.items()]
                value = parts[0] if len(parts) == 1 else f"combined({', '.join(parts)})"
            levels, codes = (self._local((stem, grouping), stem) for stem in ("levels", "codes"))
            self.statements.append(f"{levels}, {codes} = {value}")
            self._groupings[grouping] = levels, codes
        return self._groupings[grouping]

    def require(self, checks: Sequence[Check]) -> None:
        for check in checks:
            node, domain = check.node, check.domain
            x = self(node)
            x = x if x.isidentifier() else self._assign("checked", "value", x)
            tests = [f"np.isfinite({x})", *(f"({x} {sign} {self.number(end)})" for sign, end in check.comparisons())]
            if domain.discrete:
                tests.append(f"({x} == np.round({x}))")
            if domain.structure and domain.structure.emitted_test:
                tests = [f"{domain.structure.emitted_test}({x})"]
            self.statements.append(f"require({' & '.join(tests)}, {check.message!r})")

    def share(self, roots: Sequence[Node]) -> None:
        """What these use twice gets a name."""
        uses = Counter([*roots, *(arg for node in walk(roots) for arg in node.args)])
        self._shared = {node for node, times in uses.items() if times > 1 and node.args and not _is_absorbed(node)}

    def written(self, node: Node) -> Phrase:
        phrase = super().written(node)
        if node not in self._shared:
            return phrase
        name = self._local(node, "n" if is_count(node) else "total" if node.op.endswith("sum") else "term")
        self.statements.append(f"{name} = {phrase.text}")
        return Phrase(name)

    def opens(self, node: Node) -> bool:
        return super().opens(node) and node.op != "concatenate"

    def tensor(self, node: Node) -> Phrase | None:
        op, first = node.op, node.args[0]
        if op == "segment_sum":
            return self._by_level(node)
        if is_count(node):
            return Phrase(f"np.sum({self._used(self._updates.sample_of(first))})")
        if op in ("sum", "prod", "max", "min"):
            axes = f", axis={node.attr}" if node.shape else ""
            start = {"max": ", initial=-np.inf", "min": ", initial=np.inf"}.get(op, "")
            return Phrase(f"np.{op}({self(first)}{axes}{start})")
        if op == "broadcast":
            return Phrase(self._broadcast(node, node))
        if op == "reshape":
            return Phrase(f"np.reshape({self(first)}, {self._shape(node, node)})")
        if op == "take":
            index = node.args[1]
            plain = index.settled and index not in self._updates.indexes
            return Phrase(f"np.take({self(first)}, {self._values(index, int) if plain else self(index)})")
        if op == "concatenate":
            parts = [self._broadcast(part, node) if part.op == "broadcast" else self(part) for part in node.args]
            return Phrase(f"np.concatenate([{', '.join(parts)}], axis={node.attr})")
        if op == "triangle":  # rows of zeros keep it square when there are fewer rows than columns
            size = node.shape[-1]
            return Phrase(f'np.linalg.qr(np.vstack([{self(first)}, np.zeros(({size}, {size}))]), mode="r")')
        return super().tensor(node) if op == "lpoch" else None

    def _by_level(self, node: Node) -> Phrase:
        values, index = node.args
        if node.ndim != 1 or index not in self._updates.indexes:
            raise Unwritable
        weights = "" if is_count(node) else f", weights={self(values)}"
        levels = self.grouped(self._updates.indexes[index])[0]
        return Phrase(f"np.bincount({self(index)}{weights}, minlength=len({levels}))")

    def _broadcast(self, node: Node, whole: Node) -> str:
        return f"np.broadcast_to({self(node.args[0])}, {self._shape(node, whole if has_rows(whole) else node)})"

    def _shape(self, node: Node, whole: Node) -> str:
        """The rows are those of `whole`, of which the node is a part. A reshaped array finds its own."""
        lengths = []
        for length in node.shape:
            if not (isinstance(length, Dimension) and ROWS.formula in walk([length.formula])):
                lengths.append(self._length(length))
            elif node.op == "reshape":
                lengths.append("-1")
            elif length != ROWS:
                raise Unwritable
            elif any(node is total.args[0] for total in self._updates.table.totals.values()):
                lengths.append(f"len({self._everything()})")
            else:
                lengths.append(f"np.sum({self._used(self._updates.sample_of(whole))})")
        return f"({', '.join(lengths)}{',' * (len(lengths) == 1)})"

    def _length(self, length: int) -> str:
        return self(length.formula) if isinstance(length, Dimension) else str(length)

    def _values(self, node: Node, kind: type = float) -> str:
        if any(isinstance(length, Dimension) for length in node.shape):
            raise Unwritable
        return repr(node.value.astype(kind).tolist()).replace("inf", "np.inf")

    def leaf(self, node: Node) -> str:
        if node in self._locals:
            return self._locals[node]
        if is_rows(node):
            return f"np.ones(np.sum({self._used(self._updates.sample_of(node))}))"
        if node.op == "length":
            if node is WIDTH.formula and self._updates.widths:
                return f"{self(self._updates.widths[0])}.shape[-1]"
            if node is ROWS.formula or not self.levels:
                raise Unwritable
            return f"len({self.levels})"
        return f"np.array({self._values(node)})" if node.settled else self._read(node)

    def number(self, value: float) -> str:
        text = repr(float(value)).replace("inf", "np.inf")
        return text.removesuffix(".0") if abs(value) < 1e6 else text

    def power(self, base: Phrase, exponent: Phrase) -> Phrase:
        return Phrase(f"{self.tight(base, ATOM)} ** {self.tight(exponent, ATOM)}", POWER)
