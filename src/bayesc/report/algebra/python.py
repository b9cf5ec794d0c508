"""A conjugate update as one NumPy function."""

import keyword
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, ClassVar

from bayesc.expr import Dimension, Node, Shape, ops, walk
from bayesc.model.graph import ROWS, WIDTH
from bayesc.report.algebra.formal import is_rows
from bayesc.report.algebra.notation import ATOM, POWER, Notation, Phrase, Unwritable
from bayesc.report.algebra.tidy import is_count
from bayesc.report.algebra.updates import Updates, unwritable
from bayesc.report.symbolic import described
from bayesc.report.tables import printable

_OWN_NAMES = {"np", "math", "data", "len", "float", "int", "posterior", "seen"}
_PLAIN = ("exp", "log", "log1p", "expm1", "sqrt", "abs", "sin", "cos")


def source(updates: Updates, spec: str) -> str:
    writer, entries = _NumPy(updates), []
    found = list(updates)
    correlations = updates.correlations()
    writer.share([*(node for update in found for node in update.law.nodes()), *correlations.values()])
    for key, law, levels in found:
        try:
            writer.levels = writer.levels_of(levels) if levels else None
            entry = described(law, writer) | ({"levels": writer.levels} if levels else {})
            entries.append(f"{key!r}: {_literal(entry, 2)},")
        except Unwritable:
            raise unwritable(key, "NumPy") from None
    entries += [f"{key!r}: {writer(node)}," for key, node in correlations.items()]
    body = [*writer.statements, "return {", *(f"    {entry}" for entry in entries), "}"]
    imports = ["import math", ""] * any("math." in line for line in body)
    head = [
        '"""The posterior of a conjugate model, written by `bayesc emit`."""',
        "",
        *imports,
        "import numpy as np",
        "",
    ]
    comment = [f"# {printable(line)}".rstrip() for line in spec.strip().splitlines()]
    about = '"""`data` maps each name to a number or a column. A row whose outcome is NaN is left out."""'
    about = about if len(updates.outcomes) == 1 else '"""`data` maps each name to a number or a column."""'
    return "\n".join([*head, "", *comment, "def posterior(data):", *(f"    {line}" for line in [about, *body]), ""])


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
        self._read_columns()

    def _local(self, key: Any, stem: str) -> str:
        if key not in self._locals:
            stem = re.sub(r"\W", "_", stem, flags=re.ASCII)
            stem = stem if stem.isidentifier() and not keyword.iskeyword(stem) and stem[0] != "_" else f"x{stem}"
            taken = {*_OWN_NAMES, *self._locals.values()}
            self._locals[key] = next(
                name for i in range(len(taken) + 1) if (name := f"{stem}{f'_{i}' * bool(i)}") not in taken
            )
        return self._locals[key]

    def name(self, name: str) -> str:
        return self._local(str(name), name)

    def _read_columns(self) -> None:
        """Each outcome is made a column, and a single number beside it is repeated to its length."""
        updates, add = self._updates, self.statements.append
        labels = {column for columns in updates.columns.values() for column in columns}
        labels |= {one.name for one in self.graph.observations if one.law.name == "Categorical"}
        leaves = [*self.symbols, *(node for node in walk(updates.totals.values()) if node.op == "data")]
        symbols = {x.attr: x for x in leaves if not (is_rows(x) or x.settled or x in updates.totals)}
        for name in dict.fromkeys([*symbols, *sorted(labels)]):
            add(f"{self.name(name)} = np.asarray(data[{name!r}]{', dtype=float' * (name not in labels)})")
        columns: list[str] = []
        for one in self.graph.observations:
            y = self.name(one.name)
            add(f"{y} = np.atleast_{one.value.ndim}d({y})")
            used = set(walk([*one.law.nodes(), *([one.weight] if one.weight is not None else [])]))
            beside = [name for name, x in symbols.items() if x in used and x.shape[:1] == (ROWS,)]
            beside += [column for index, names in updates.columns.items() if index in used for column in names]
            columns = list(map(self.name, dict.fromkeys(beside)))
            self.statements += [f"{x} = np.broadcast_to({x}, (len({y}), *{x}.shape[1:]))" for x in columns]
        for symbol, total in updates.totals.items():
            add(f"{self(symbol)} = {self(total)}")
        if len(updates.outcomes) == 1 and one.value.ndim == 1 and one.name not in labels:
            add(f"seen = ~np.isnan({y})")
            self.statements += [f"{x} = {x}[seen]" for x in dict.fromkeys([y, *columns])]

    def levels_of(self, columns: Sequence[str]) -> str:
        key = ("levels", *columns)
        if key not in self._locals:
            names = ", ".join(map(self.name, columns))
            values = names if len(columns) == 1 else f"np.column_stack([{names}]), axis=0"
            levels, codes = self._local(key, "levels"), self._local(("codes", *columns), "codes")
            self.statements.append(f"{levels}, {codes} = np.unique({values}, return_inverse=True)")
        return self._locals[key]

    def share(self, roots: Sequence[Node]) -> None:
        """What these use twice gets a name."""
        uses = Counter([*roots, *(arg for node in walk(roots) for arg in node.args)])
        self._shared = {node for node, count in uses.items() if count > 1 and node.args and not _is_absorbed(node)}

    def written(self, node: Node) -> Phrase:
        if node in self._updates.columns:
            return self._codes(self._updates.columns[node])
        phrase = super().written(node)
        if node not in self._shared:
            return phrase
        name = self._local(node, "n" if is_count(node) else "total" if node.op.endswith("sum") else "term")
        self.statements.append(f"{name} = {phrase.text}")
        return Phrase(name)

    def opens(self, node: Node) -> bool:
        return super().opens(node) and node not in self._updates.columns

    def _codes(self, columns: Sequence[str]) -> Phrase:
        self.levels_of(columns)
        return Phrase(self._locals["codes", *columns])

    def tensor(self, node: Node) -> Phrase | None:
        op, first = node.op, node.args[0]
        if op == "segment_sum":
            return self._by_level(node)
        if is_count(node):
            return Phrase(f"len({self.name(first.attr)})")
        if op in ("sum", "prod", "max", "min"):
            return Phrase(f"np.{op}({self(first)}{f', axis={node.attr}' * bool(node.shape)})")
        if op == "broadcast":
            return Phrase(f"np.broadcast_to({self(first)}, {self._shape(node.shape, first.shape)})")
        if op == "reshape":
            return Phrase(f"np.reshape({self(first)}, {self._shape(node.shape, None)})")
        if op == "take":
            index = node.args[1]
            plain = index.settled and index not in self._updates.columns
            return Phrase(f"np.take({self(first)}, {self._values(index, int) if plain else self(index)})")
        if op == "concatenate":
            return Phrase(f"np.concatenate([{', '.join(map(self, node.args))}], axis={node.attr})")
        if op == "triangle":  # rows of zeros keep it square when there are fewer rows than columns
            size = node.shape[-1]
            return Phrase(f'np.linalg.qr(np.vstack([{self(first)}, np.zeros(({size}, {size}))]), mode="r")')
        return super().tensor(node) if op == "lpoch" else None

    def _by_level(self, node: Node) -> Phrase:
        values, index = node.args
        if node.ndim != 1 or index.ndim != 1:
            raise Unwritable
        weights = "" if is_count(node) else f", weights={self(values)}"
        if index in self._updates.columns:
            return Phrase(f"np.bincount({self(index)}{weights})")
        if index.op != "data" or index.settled:
            raise Unwritable
        if self.levels:
            return Phrase(f"np.bincount({self._codes([index.attr]).text}{weights})")
        return Phrase(f"np.bincount({self(index)}.astype(int){weights}, minlength={self._length(node.size)})")

    def _shape(self, shape: Shape, inner: Shape | None) -> str:
        """`inner` is that of what is broadcast; a reshaped array finds its own rows."""
        lengths = [
            "-1" if inner is None and ROWS.formula in walk([ops.as_node(length)]) else self._length(length)
            for length in shape
        ]
        return f"({', '.join(lengths)}{',' * (len(shape) == 1)})"

    def _length(self, length: int) -> str:
        if length == ROWS:
            return f"len({self.name(self._updates.outcomes[0])})"
        if self.levels and isinstance(length, Dimension):
            return f"len({self.levels})"
        if length == WIDTH and self._updates.widths:
            return f"{self.name(self._updates.widths[0].attr)}.shape[-1]"
        return str(self._fixed(length))

    def _fixed(self, length: int) -> int:
        if isinstance(length, Dimension):
            raise Unwritable
        return length

    def _values(self, node: Node, kind: type = float) -> str:
        for length in node.shape:
            self._fixed(length)
        return repr(node.value.astype(kind).tolist())

    def leaf(self, node: Node) -> str:
        if node.op == "length":
            raise Unwritable
        if is_rows(node):
            return f"np.ones(len({self.name(node.attr)}))"
        return f"np.array({self._values(node)})" if node.settled else self.name(node.attr)

    def number(self, value: float) -> str:
        text = repr(float(value)).replace("inf", "np.inf")
        return text.removesuffix(".0") if abs(value) < 1e6 else text

    def power(self, base: Phrase, exponent: Phrase) -> Phrase:
        return Phrase(f"{self.tight(base, ATOM)} ** {self.tight(exponent, ATOM)}", POWER)
