"""Turns data into leaves of the graph, and remembers where each came from so that a fault can name its row."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bayesc.data import Column, Reading
from bayesc.data.reading import UNSETTLED
from bayesc.errors import BayesError, DataError, SpecError, nearest
from bayesc.expr import Array, Node, ops, walk
from bayesc.model.graph import Axis
from bayesc.model.levels import Levels, is_ordered, key_of
from bayesc.model.rows import row_leaves, select_rows
from bayesc.model.spec.program import Program
from bayesc.model.unions import with_other_levels, with_other_pairs
from bayesc.model.values import Axes, Cells, Item, Value, plain_axes
from bayesc.numerics.grouping import tally
from bayesc.syntax import Tree, quoted

_MOST_SUGGESTIONS = 20
NOT_CONSTANTS = {
    **dict.fromkeys(("true", "false"), "there are no built-in constants: write 1 or 0"),
    **dict.fromkeys(("na", "nan", "null"), "there are no built-in constants: leave a missing value out"),
}
_HINTS = {
    **dict.fromkeys(("first", "last"), "as an index it names a step of a series, such as x[t] ~ Normal(x[t - 1], 1)"),
    **NOT_CONSTANTS,
    **dict.fromkeys(("inf", "infinity", "none"), "there are no built-in constants: leave an open bound out"),
    **dict.fromkeys(("pi", "π"), "there are no built-in constants: define it as 3.141592653589793"),
    "e": "there are no built-in constants: write exp(x)",
}
_LONG = 1 << 21


class Absent(DataError):
    """A name has no data. That is a fault only where something needs it."""


class Source(NamedTuple):
    """Where a leaf came from. A gap is a fault only in a row that turns out to be used."""

    column: Column
    rows: Array | None = None  # the column's rows that the leaf holds; None for all
    gaps: Array | None = None  # true for each value of the leaf that is missing, or that `fault` refuses
    fault: Callable[[int], BayesError] | None = None  # of a flat position in the column

    def position(self, flat: int) -> int:
        width = self.column.values[:1].size if self.column.shape else 1
        return flat if self.rows is None else int(self.rows[flat // width]) * width + flat % width

    def lacks(self, position: int) -> bool:
        """Whether it has a gap at a flat position of its column."""
        if self.gaps is None:
            return False
        return bool(self.gaps.flat[position] if self.rows is None else self.gaps[self.rows == position].any())

    def refusal(self, position: int) -> BayesError:
        if self.fault:
            return self.fault(position)
        fix = "fill it in or remove the row; or, to estimate it, give the column a distribution and `observe` it"
        return DataError(f"{self.column.place(position)}: the value is missing", fix=fix)

    def cut(self, rows: Array) -> "Source":
        gaps = self.gaps[rows] if self.gaps is not None and self.gaps[rows].any() else None
        return self._replace(rows=rows if self.rows is None else self.rows[rows], gaps=gaps)


class Completed(NamedTuple):
    """An observed variable as it was before unknowns filled its gaps."""

    data: Item
    node: Node


class Grouping(NamedTuple):
    """The distinct values of some columns, and the level of each row."""

    axis: Axis
    codes: Value


class Inputs:
    symbolic = False

    def __init__(self, program: Program, dataset: Mapping[str, Column], *, lenient: bool = False) -> None:
        self.program, self.dataset = program, dataset
        for name in program.coordinates & dataset.keys():
            if (column := dataset[name]).texts is not None and column.numeric:
                self.dataset = {**self.dataset, name: Column(column.header, column.origin, column.numbers())}
        self.lenient = lenient  # these rows are a part of the data, so a label of the spec may be absent from them
        self.sources: dict[Node, Source] = {}
        self.reduced: set[str] = set()
        self.warnings: list[str] = []
        self.declared: dict[str, Reading] = {}  # by `levels` statements
        self.readings: dict[str, Reading] = {}  # what this model settles about its columns
        self.looked_up: dict[Node, tuple[Node, Axis]] = {}  # of positions on an axis: the codes of their labels
        self.shared_levels: dict[str, Levels] = {}  # of each Categorical outcome
        self.unused_codes: dict[str, set[str]] = {}  # of such an outcome: those that only rows left out have
        self.has_gaps = False
        self.completed: dict[Node, Completed] = {}
        self.finite: set[Node] = set()  # nodes that need no further check
        self.largest = max((column.values.size for column in dataset.values()), default=0)
        self._undefined_count = 0
        self._complete: set[Node] = set()
        self._leaves: dict[Column, Node] = {}
        self._labels: dict[Column, Value] = {}
        self._ordered: dict[tuple[Column, str], Column] = {}
        self._computed: dict[Node, Column] = {}
        self._pairs: dict[tuple[Node, Node], Value] = {}
        self._groupings: dict[tuple[Column | None, ...], Grouping] = {}
        self._narrowed: dict[Node, Grouping] = {}

    def cells(self, tree: Tree) -> Cells:
        column = self.dataset.get(tree.value)
        if column is None:
            raise self._undefined(tree)
        if not column.values.size and not self.lenient:
            raise DataError(f"{column.place()}: it has no values", tree.span, "give at least one")
        shape = column.shape
        rows = 2 if len(shape) == 2 and shape[0] == shape[1] else 1  # a square matrix is rows by rows
        return Cells(tree.value, column, (*(Axis(n, rows=True) for n in shape[:rows]), *plain_axes(shape[rows:])))

    def numbers(self, cells: Cells, tree: Tree, axes: Axes | None = None) -> Value:
        """`axes` are those that the cells should have if they are a symbol."""
        column = cells.column
        assert column is not None
        if column not in self._leaves:
            if not cells.name and column.texts is not None:
                raise SpecError(f"{tree.text} is text, where a number is needed", tree.span, "drop the quotes")
            values = column.numbers()
            finite = values.dtype.kind != "f" or _are_finite(values)
            gaps = None if finite or not np.isnan(values).any() else np.isnan(values)
            self._leaves[column] = self.leaf(cells.name, values, Source(column, gaps=gaps))
            if finite:
                self.finite.add(self._leaves[column])
        return Value(self._leaves[column], cells.axes)

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)

    def needs_data(self, tree: Tree) -> Absent:
        return Absent(f"{tree.text} has no meaning without data", tree.span, "give them with --data or --set")

    def compared_with_label(self, tree: Tree, items: Sequence[Item]) -> Value:
        """A comparison with text in a model that has no data, where a subclass may have a symbol for it."""
        raise self.needs_data(tree)

    def labels(self, cells: Cells) -> Value:
        column = cells.column
        assert column is not None
        if column not in self._labels:
            codes, found = column.labels()
            levels = Levels(found or [""], cells.name, column.given.ordered, column)
            if (cells.name,) in self.program.indexes and found and not self.symbolic:
                codes, levels = with_other_levels(self, codes, levels)
            complete = column.values.dtype.kind != "f" if column.texts is None else found == column.texts
            gaps = codes < 0 if codes.size and not complete and codes.min() < 0 else None
            codes = codes if gaps is None else np.maximum(codes, 0)
            self._labels[column] = Value(self.leaf(cells.name, codes, Source(column, gaps=gaps)), levels=levels)
        return self._labels[column]._replace(axes=cells.axes)

    def declare(self, name: str, reading: Reading) -> None:
        """Takes in a `levels` statement."""
        self.declared[name] = reading
        source = self.program.aliases(name)[-1]
        if source in self.dataset and not self.program.is_computed(source):
            self.declared[source] = reading
            self.dataset = {**self.dataset, source: self.dataset[source].under(reading)}
            self.dataset[source].labels()  # a value that is not declared is an error, however the column is used
            self.settle(source, reading)

    def settle(self, name: str, reading: Reading) -> None:
        if name in self.dataset:
            self.readings[name] = reading.over(self.readings.get(name, UNSETTLED))

    def settle_levels(self, labels: Sequence[str], reading: Reading) -> None:
        """Of the column that the labels are the levels of, unless it is computed."""
        if isinstance(labels, Levels) and labels.column and self.dataset.get(labels.name) is labels.column:
            self.settle(labels.name, reading)

    def as_cells(self, value: Item, tree: Tree) -> Cells:
        """Computed numbers too can serve as labels."""
        cells = self._as_cells(value, tree)
        names = self.program.aliases(tree.name) if self.declared else ()
        name = next((name for name in names if name in self.declared and self.program.is_computed(name)), None)
        if name is None or cells.column is None or cells.column.given.ordered:
            return cells
        if (cells.column, name) not in self._ordered:
            self._ordered[cells.column, name] = cells.column.under(self.declared[name])
        return Cells(name, self._ordered[cells.column, name], cells.axes)

    def _as_cells(self, value: Item, tree: Tree) -> Cells:
        if isinstance(value, Cells):
            return value
        if value.node in self.completed:  # its known values name its levels
            return self.as_cells(self.completed[value.node].data, tree)
        if not value.node.settled:
            raise SpecError(f"{tree.text} is random, where labels known from the data are needed", tree.span)
        if value.node not in self._computed:
            missing, source = self.missing(value.node), self.source_of(value.node)
            whole = source is not None and source.rows is None  # so it can name the rows of that table
            if missing is None or not whole:
                self.refuse_gaps([value.node])
            values = value.node.value if missing is None else np.where(missing, np.nan, value.node.value)
            origin = source.column.origin if source and whole else None
            self._computed[value.node] = Column.of(tree.text, values, origin)
        return Cells(tree.text, self._computed[value.node], value.axes)

    def leaf(self, name: str, values: Array, source: Source | None) -> Node:
        node = ops.data(name, values)
        if node.value.dtype.kind != "f" and (source is None or source.gaps is None):
            self.finite.add(node)
        if source:
            self.sources[node] = source
            self.has_gaps |= source.gaps is not None
        return node

    def grouping(self, columns: Sequence[Cells], trees: Sequence[Tree]) -> Grouping:
        key = tuple(cells.column for cells in columns)
        if key not in self._groupings:
            for cells, tree in zip(columns, trees, strict=True):
                assert cells.column is not None
                if len(cells.axes) > 1 or cells.column.shape != getattr(key[0], "shape", None):
                    cause = f"{cells.column.place()}: groups need columns of labels, all of one length"
                    raise DataError(cause, tree.span, "give one label for each row")
                if not cells.column.labels().levels:
                    raise DataError(f"{cells.column.place()}: every group is missing", tree.span, "fill them in")
            index = self.combined([self.labels(cells) for cells in columns])
            assert index.levels is not None
            axis = Axis(len(index.levels), index.levels, tuple(tree.value for tree in trees))
            if len(columns) > 1 and not self.symbolic:
                axis = with_other_pairs(self, axis, [cells.name for cells in columns])
            self._groupings[key] = Grouping(axis, index)
        return self._groupings[key]

    def narrowed(self, whole: Grouping) -> Grouping:
        """Without the levels that only other columns have. Declared levels all stay."""
        (axis, index), labels = whole, whole.axis.labels or ()
        if self.symbolic or is_ordered(labels):
            return whole
        if index.node not in self._narrowed:
            source, codes = self.sources[index.node], index.node.value
            present = np.unique(codes if source.gaps is None else codes[~source.gaps])
            own = [labels[code] for code in present.tolist()]
            own = Levels(own, labels.name, False, labels.column) if isinstance(labels, Levels) else own
            leaf = self.leaf(index.node.attr, np.searchsorted(present, codes), source)
            narrow = Grouping(Axis(len(own), own, axis.columns), Value(leaf, index.axes, levels=own))
            self._narrowed[index.node] = whole if len(own) == axis.length else narrow
        return self._narrowed[index.node]

    def combined(self, columns: list[Value]) -> Value:
        """One label, such as `North,young`, for each combination that occurs."""
        whole = columns[0]
        if columns[1:]:
            whole = whole._replace(levels=list(map(key_of, whole.levels or ())))
        for column in columns[1:]:
            key = (whole.node, column.node)
            if key not in self._pairs:
                self._pairs[key] = self._paired(whole, column)
            whole = self._pairs[key]
        return whole

    def _paired(self, first: Value, second: Value) -> Value:
        outer, inner = first.levels or (), list(map(key_of, second.levels or ()))
        keys = np.asarray(first.node.value * np.int64(len(inner)) + second.node.value)
        self.refuse_gaps(value.node for value in (first, second) if value.node.shape != keys.shape)
        sources = [self.sources[value.node] for value in (first, second) if value.node.shape == keys.shape]
        source, gaps = sources[0], [source.gaps for source in sources if source.gaps is not None]
        if gaps:
            missing = np.logical_or.reduce(gaps)
            keys = np.where(missing, keys.flat[np.argmin(missing)], keys)
            source = Source(source.column, gaps=missing, fault=_first_missing(sources))
        codes, distinct = tally(keys)
        pairs = zip(*(part.tolist() for part in np.divmod(distinct, len(inner))), strict=True)
        leaf = self.leaf(f"{first.node.attr}, {second.node.attr}", codes, source)
        labels = [f"{outer[i]},{inner[j]}" for i, j in pairs]
        if any(one.column.given.verbatim for one in sources):
            labels = Levels(labels, leaf.attr, ordered=True)
        return Value(leaf, first.axes or second.axes, levels=labels)

    def select(self, node: Node, rows: Array, memo: dict[Node, Node] | None = None) -> Node:
        """`node[rows]`. Calls that share a `memo` share the leaves that they cut."""

        def cut(leaf: Node) -> Node:
            source = self.sources.get(leaf)
            return self.leaf(leaf.attr, leaf.value[rows], source.cut(rows) if source else None)

        return select_rows(node, rows, {} if memo is None else memo, cut)

    def missing(self, node: Node) -> Array | None:
        """Which elements of `node` come from missing data; None if none does."""
        found = None
        for leaf in (row_leaves(node) if node.shape else walk([node])) if self.has_gaps else ():
            source = self.sources.get(leaf)
            if source and source.gaps is not None and not source.fault and (node.shape or not leaf.shape):
                gaps = source.gaps
                if gaps.shape != node.shape:
                    gaps = gaps.reshape(len(gaps), -1).any(axis=1).reshape(-1, *(1,) * (node.ndim - 1))
                found = np.broadcast_to(gaps if found is None else gaps | found, node.shape)
        return found

    def refuse_gaps(self, nodes: Iterable[Node]) -> None:
        for node in walk(nodes, lambda node: node not in self._complete) if self.has_gaps else ():
            source = self.sources.get(node)
            if source and source.gaps is not None:
                raise source.refusal(source.position(int(np.argmax(source.gaps))))
            self._complete.add(node)

    def source_of(self, node: Node) -> Source | None:
        """That of the first column whose values go to make the like values of `node`."""
        leaves = row_leaves(node) if node.shape else walk([node])
        sources = [self.sources[leaf] for leaf in leaves if leaf in self.sources and leaf.shape == node.shape]
        return sources[-1] if sources else None

    def columns_behind(self, node: Node) -> dict[str, Column]:
        """By name, those whose rows go to make the like rows of `node`."""
        return {leaf.attr: self.sources[leaf].column for leaf in row_leaves(node) if leaf in self.sources}

    def place(self, node: Node, position: int) -> str | None:
        """Where in the data the element of `node` at a flat position comes from."""
        if source := self.source_of(node):
            return source.column.place(source.position(position))
        for leaf in reversed(row_leaves(node)) if node.shape else ():
            if source := self.sources.get(leaf):
                row = position // (node.size // len(leaf.value))
                return source.column.place(source.position(row * leaf.value[0].size))
        return None

    def reduce(self, node: Node) -> None:
        """Notes that the rows behind `node` act together."""
        self.reduced.update(self.columns_behind(node))

    def _undefined(self, tree: Tree) -> Absent:
        name, program = tree.value, self.program
        if name in program.variables:
            cause = f"the values of {name} are needed here, but it is random and no data give it"
            return Absent(cause, tree.span, f"if it is known, use --data, --set or observe {quoted(name)} = ...")
        cause = f"no statement defines {name}, and no data give it"
        give = f"give it with --data or --set, or define it: {quoted(name)} = ..."
        self._undefined_count += 1
        if self._undefined_count > _MOST_SUGGESTIONS:  # each searches all the names, and only the first is shown
            return Absent(cause, tree.span, give)
        headers = {header for column in self.dataset.values() for header in getattr(column.origin, "headers", ())}
        close = nearest(name, [*program.variables, *self.dataset, *sorted(headers - {name})][:5000])
        fix = _HINTS.get(name.lower()) or (f"did you mean {close}? Otherwise {give}" if close else give)
        if any(name in grouping.axis.positions for grouping in self._groupings.values()):
            fix = f'a label goes between quotes: "{name}"'
        elif name[-1:] in "²³":
            fix = f"for a power, write {name[:-1]}^{'²³'.index(name[-1]) + 2}"
        return Absent(cause, tree.span, fix)


def _are_finite(values: Array) -> bool:
    """BLAS makes the quickest pass, but its threads then spin for longer than a short fit takes."""
    return bool(np.isfinite(values).all()) if values.size < _LONG else math.isfinite(np.vdot(values, values))


def _first_missing(sources: list[Source]) -> Callable[[int], BayesError]:
    return lambda position: next(source for source in sources if source.lacks(position)).refusal(position)
