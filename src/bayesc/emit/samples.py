"""How emitted source gets from the columns of a table to the rows that each outcome uses."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from bayesc.emit import checks
from bayesc.emit.checks import Check
from bayesc.errors import MethodError
from bayesc.expr import Node, ops, substitute, walk
from bayesc.families import NON_NEGATIVE, POSITIVE, Plain
from bayesc.model.graph import ROWS, WIDTH, Graph, Observation
from bayesc.model.rows import row_leaves
from bayesc.notation.text import Notation

Declared = Mapping[str, tuple[str, ...]]  # the levels that the spec gives to some columns


class Grouping(NamedTuple):
    """Columns of labels, whose levels are the elements of an unknown."""

    columns: tuple[str, ...]
    is_outcome: bool = False
    size: int | None = None  # the categories that the column numbers, where the prior lists them


class Sample(NamedTuple):
    """The rows of one outcome. Its formulas use symbols of its own, which hold just those rows."""

    name: str
    sources: list[Node]  # the columns behind the outcome; none if it is read as labels
    is_vector: bool  # then a row is left out if all its sources are missing, and otherwise if any is
    weight: Node | None  # over the whole table; a row is left out where it is 0
    columns: dict[Node, Node]  # each of its symbols, with a formula over the whole table
    indexes: dict[Node, Grouping]  # the symbols that send its rows to their levels
    checks: list[Check]

    @property
    def categories(self) -> Grouping | None:
        return next((grouping for grouping in self.indexes.values() if grouping.is_outcome), None)


def has_rows(node: Node) -> bool:
    return node.shape[:1] == (ROWS,)


def symbols_in(*roots: Node) -> list[Node]:
    return [node for node in walk(roots) if node.op == "data" and not node.settled]


class Table:
    """Splits a symbolic model into what is read from the data, and `graph`, in which no outcomes share a column."""

    def __init__(self, graph: Graph, declared: Declared) -> None:
        self.declared, self._quantities = declared, graph.quantities
        self._text = Notation(graph).or_ellipsis
        self.totals: dict[Node, Node] = {}  # mean(x) takes in the rows that have no outcome too
        self._named: dict[Node, Node] = {}
        self.samples: list[Sample] = []
        self.row_checks: list[Check] = []  # for every row, used or not
        priors = {q.name: q.law.map(self._with_totals_named) for q in graph.having("parameter") if q.law}
        self.constant_checks = checks.needed(c for law in priors.values() for c in checks.of_arguments(law, self._text))
        if any(map(has_rows, symbols_in(*(node for law in priors.values() for node in law.nodes())))):
            raise MethodError("emitted source cannot take a prior's arguments from a column", fix="use `bayesc run`")
        quantities = {name: replace(q, law=priors.get(name, q.law)) for name, q in graph.quantities.items()}
        observations = tuple(map(self._with_own_symbols, graph.observations))
        self.graph = replace(graph, quantities=quantities, observations=observations)
        self.row_checks = checks.needed(self.row_checks)

    def _with_totals_named(self, root: Node) -> Node:
        """With a symbol for each reduction of a column, and with the spec's named constants as plain numbers."""
        for node in walk([root], lambda node: node not in self._named):
            if node in self._named:
                continue
            if node.op == "data" and node.settled and not has_rows(node) and not self._is_index(node, root):
                self._named[node] = ops.as_node(node.value)
            elif node is ROWS.formula or _is_total(node):
                total = ops.total(ops.broadcast(1, (ROWS,))) if node.op == "length" else substitute(node, self._named)
                self._require_row_by_row(total.args[0])
                columns = [check for check in checks.finite(total.args[0], self._text) if has_rows(check.node)]
                self.row_checks += [c._replace(message=f"{c.message} in every row") for c in columns]
                self._named[node] = symbol = ops.data(self._text(node), None)
                self.totals[symbol] = total
        return substitute(root, self._named)

    def _is_index(self, node: Node, root: Node) -> bool:
        return any(part.op == "take" and node in walk(part.args[1:]) for part in walk([root]))

    def _require_row_by_row(self, root: Node) -> None:
        parts = row_leaves(root) if has_rows(root) else [root]
        if any(part.args and any(map(has_rows, symbols_in(part))) for part in parts):
            raise MethodError(f"emitted source cannot combine rows as {self._text(root)} does", fix="use `bayesc run`")

    def _with_own_symbols(self, one: Observation) -> Observation:
        rank, named = one.law.domain.rank, self._with_totals_named
        if not has_rows(one.value) or one.value.ndim != 1 + rank:
            cause = f"emitted source takes one value of {one.name} from each row of a table, which this spec does not"
            raise MethodError(cause, one.span, "give its arguments as columns, or use `bayesc run`")
        law, value, weight = one.law.map(named), named(one.value), None if one.weight is None else named(one.weight)
        arguments = [*law.nodes(), *([] if weight is None else [weight])]
        for node in (value, *arguments):
            self._require_row_by_row(node)

        y = ops.data(one.name, None, value.shape)
        own = {x: ops.data(x.attr, None, x.shape) for x in symbols_in(value, *arguments) if has_rows(x)}
        indexes = self._groupings(one, arguments)
        own |= {index: ops.data(index.attr, index.value, index.shape) for index in indexes}
        indexes = {own[index]: grouping for index, grouping in indexes.items()}
        in_own = partial(substitute, replacements=own | {value: y})
        law, own_weight = law.map(in_own), None if weight is None else in_own(weight)

        found = [*checks.of_arguments(law, self._text)]
        if own_weight is not None:
            found += [*checks.finite(own_weight, self._text), checks.within(own_weight, NON_NEGATIVE, self._text)]
        if isinstance(law, Plain) and law.name == "Categorical":
            indexes[y], sources, columns = self._categories(one, law), [], {}
        else:
            sources, columns = _sources(value), {y: value}
            inputs = [checks.finite(own[x], self._text) for x in symbols_in(value) if x in own and x is not value]
            found = [*(check for each in inputs for check in each), *checks.of_outcome(law, y, self._text), *found]
        used = set(walk(check.node for check in found))
        columns |= {symbol: x for x, symbol in own.items() if symbol in used and symbol not in indexes}
        found += self._declared_numbers(columns)
        self.samples.append(Sample(one.name, sources, bool(rank), weight, columns, indexes, checks.needed(found)))
        return replace(one, law=law, value=y, weight=own_weight)

    def _groupings(self, one: Observation, arguments: list[Node]) -> dict[Node, Grouping]:
        found = {}
        for node in walk(arguments):
            if node.op == "data" and node.settled and has_rows(node):
                grouped = [q.axes[0].columns for q in self._quantities.values() if q.axes and q.axes[0].columns]
                found[node] = Grouping(next((each for each in grouped if ", ".join(each) == node.attr), (node.attr,)))
        if len(found) > 1:
            raise MethodError(f"emitted source cannot group the rows of {one.name} in two ways", one.span)
        return found

    def _categories(self, one: Observation, law: Plain) -> Grouping:
        if one.value.op != "data":
            cause = f"emitted source takes the categories of {one.name} from a column as it stands"
            raise MethodError(cause, one.span, f"drop the `observe`, and declare `levels {one.name} = [...]`")
        column, count = one.value.attr, law.args[0].shape[-1]
        if column in self.declared:
            if count not in (WIDTH, len(self.declared[column])):
                cause = f"{column} has {len(self.declared[column])} levels, but there are {count} categories"
                raise MethodError(cause, one.span, "give one number for each level")
            return Grouping((column,), True)
        priors = [self._quantities[name].law for name in law.unknowns]
        nodes = [*law.args, *(node for prior in priors if prior for node in prior.nodes())]
        is_listed = count != WIDTH or any(WIDTH in x.shape for x in symbols_in(*nodes))
        return Grouping((column,), True, count if is_listed else None)

    def _declared_numbers(self, columns: dict[Node, Node]) -> Iterator[Check]:
        """A column with declared levels may serve as numbers too, if that is their order."""
        for symbol, x in columns.items():
            if x.op == "data" and x.attr in self.declared:
                try:
                    numbers = [float(level) for level in self.declared[x.attr]]
                except ValueError:
                    numbers = []
                if not numbers or numbers != sorted(numbers):
                    raise MethodError(
                        f"emitted source can only group by the levels of {x.attr}", fix="use `bayesc run`"
                    )
                matches = ops.add(*(ops.equal(symbol, number) for number in numbers))
                yield Check(matches, POSITIVE, f"{x.attr} must be one of its declared levels")


def _is_total(node: Node) -> bool:
    return node.op in ops.REDUCTIONS and not (node.unknowns or node.shape) and node.args[0].shape == (ROWS,)


def _sources(value: Node) -> list[Node]:
    """The columns without which an outcome is missing. A branch of `where` may go unused."""
    found = walk([value], lambda node: node.op != "where")
    parts = (x for node in found for x in (_sources(node.args[0]) if node.op == "where" else [node]))
    return list(dict.fromkeys(x for x in parts if x.op == "data" and has_rows(x)))
