"""An observed statement: which rows it uses, and its law and data on those rows."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesc.errors import DataError, SpecError
from bayesc.expr import Array, Node, Shape, ops
from bayesc.families import COUNT, NON_NEGATIVE, REAL, Censored, Law
from bayesc.model import laws, partial
from bayesc.model.categories import categories_of
from bayesc.model.comparisons import condition
from bayesc.model.distributions import Distribution
from bayesc.model.domains import check_argument, check_finite, first_outside, refusal
from bayesc.model.evaluator import Evaluator
from bayesc.model.gaps import missing_cells, row_marks, without_unused_gaps
from bayesc.model.graph import WIDTH, Axis, Observation, Summary
from bayesc.model.indexing import by_label
from bayesc.model.inputs import Inputs
from bayesc.model.levels import match_by_position
from bayesc.model.open_ends import check_upper_end, read_open_ends
from bayesc.model.supports import check_outcome
from bayesc.model.values import Axes, Cells, Item, Value, describe, joined, shape_of
from bayesc.syntax import Statement, Tree


def name_of(statement: Statement) -> Tree:
    return Tree("name", statement.name, (), statement.name_span)


class Incomplete(NamedTuple):
    """The rows of a vector outcome in which just the `seen` cells are known, with the law of their whole vectors."""

    rows: Array
    seen: Array
    law: Law
    x: Node


class Observed:
    """One statement beside its data.

    `found` has an observation for each set of cells that rows show, and so none if no row is in use. `missing` are
    the rows that are left out because they show nothing.
    """

    def __init__(
        self, scope: Evaluator, facts: Evaluator, statement: Statement, distribution: Distribution, data: Item
    ) -> None:
        self.scope, self.statement, self.distribution = scope, statement, distribution
        name, rank = name_of(statement), distribution.rank
        draft = laws.draft(scope, facts, distribution)
        self.outcome, self.categories = _outcome(scope, data, distribution, draft, name)
        values, trees, ranks = [self.outcome, *draft.values], [name, *draft.trees], [rank, *draft.ranks]
        if weight := distribution.options.get("weight"):
            values, trees, ranks = [*values, facts.value(weight)], [*trees, weight], [*ranks, 0]
        nodes, axes = scope.aligned(values, trees, ranks)
        self._shape = _check_shape(scope, facts, distribution, values, trees, ranks, axes)
        nodes[0] = ops.reshape(nodes[0], self._shape + self.outcome.node.shape[self.outcome.node.ndim - rank :])
        self._nodes, self._ranks, self.weight = nodes, ranks, nodes[-1] if weight else None
        self._open_below = self._read_open_ends()
        self.found: list[Observation] = []
        self.incomplete: list[Incomplete] = []

        gaps = missing_cells(scope.inputs, nodes[0])
        absent = None if gaps is None else self._showing_nothing(gaps)
        keep = rows_meeting(facts, statement, axes, absent) if statement.condition else None
        self.missing = np.flatnonzero(() if absent is None else absent if keep is None else absent & keep)
        if absent is not None:
            keep = ~absent if keep is None else keep & ~absent
        if self.weight is not None and self.weight.settled and not self.weight.value.all():  # it may hold anything
            keep = (self.weight.value != 0) & (True if keep is None else keep)
        if gaps is not None and rank:
            self._observe_patterns(gaps, np.broadcast_to(True if keep is None else keep, self._shape))
        else:
            self._observe(keep)

    def _read_open_ends(self) -> bool:
        """Whether a flag for the intervals that are open below now follows the other nodes."""
        keywords = [argument.keyword for argument in self.distribution.arguments]
        if self.distribution.name != "Censored" or "upper" not in keywords:
            return False
        nodes, given = self._nodes, dict(zip(keywords, self._nodes[1:], strict=False))
        nodes[0], nodes[1 + keywords.index("upper")], flag = read_open_ends(self.scope.inputs, nodes[0], given)
        if flag is not None:
            nodes.append(flag)
            self._ranks.append(0)
        return flag is not None

    def _lacks_trials(self) -> Array:
        """Of counts, the rows that do not say how many trials there were."""
        lacking = None
        if partial.counts_trials(self.distribution.name):
            lacking = self.scope.inputs.missing(self._nodes[self._trials_position()])
        return np.broadcast_to(False if lacking is None else lacking, self._shape)

    def _trials_position(self) -> int:
        return 1 + self._ranks[1:].index(0)

    def _showing_nothing(self, gaps: Array) -> Array:
        if not self.distribution.rank:
            return gaps
        seen = np.count_nonzero(~gaps.reshape(*self._shape, -1), axis=-1)
        return np.asarray(seen <= self._lacks_trials())  # one count of an unknown total says nothing of the shares

    def _observe_patterns(self, gaps: Array, keep: Array) -> None:
        lacking = self._lacks_trials().reshape(-1, 1)
        by_row = gaps.reshape(len(lacking), -1)
        for flags, rows in partial.patterns(np.hstack([by_row, lacking & by_row.any(axis=1, keepdims=True)])):
            seen = ~flags[:-1] if flags.any() else None
            self._observe(keep & rows.reshape(self._shape), seen, bool(flags[-1]))

    def _observe(self, keep: Array | None, seen: Array | None = None, lacks_trials: bool = False) -> None:
        """The rows to `keep`. If they show only some cells, those are `seen`."""
        scope, inputs, name = self.scope, self.scope.inputs, name_of(self.statement)
        nodes, rows = list(self._nodes), None
        if keep is not None and not keep.all():
            nodes, rows = kept(inputs, nodes, self._ranks, np.broadcast_to(keep, self._shape))
        value = nodes[0]
        if not value.size:
            return
        open_below = nodes.pop() if self._open_below else None
        weights = None if self.weight is None else nodes.pop()
        if seen is not None:
            nodes = self._excuse_unseen(nodes, seen)
        if lacks_trials:
            nodes[self._trials_position()] = ops.ONE
        for argument, node in zip(self.distribution.arguments, nodes[1:], strict=False):
            if (self.distribution.name, argument.keyword) == ("Censored", "upper"):
                check_upper_end(inputs, node, argument.tree)
        law = laws.build(scope, self.distribution, iter(nodes[1:]))
        if open_below is not None and isinstance(law, Censored):
            law = law.open_below(open_below)
        if not law.proper:
            cause = f"{name.text} is observed, but its distribution is improper, so it says nothing"
            raise SpecError(cause, self.statement.body.span, f"give {name.text} a proper distribution, or no data")
        if weights is not None:
            _weight(scope, weights, self.distribution.options["weight"])
        if seen is not None:
            self.incomplete.append(
                Incomplete(np.arange(math.prod(self._shape)) if rows is None else rows, seen, law, value)
            )
            law, value = self._marginal(law, value, seen, lacks_trials)
        elif value.settled:
            self._check(law, value)
        columns, missing = _columns(inputs, name), 0 if self.found else len(self.missing)
        found = Observation(name.value, law, value, self.statement.span, weights, rows, columns, missing=missing)
        ragged = len(self._shape) > 1 and value.ndim < self._nodes[0].ndim
        self.found.append(replace(found, seen=None if seen is None else tuple(seen.tolist()), ragged=ragged))

    def _excuse_unseen(self, nodes: list[Node], seen: Array) -> list[Node]:
        """The mean of a cell that is missing may be missing too, unless that cell is to be estimated."""
        inputs = self.scope.inputs
        if not partial.is_elliptical(self.distribution.name) or self.statement.name in inputs.program.parents:
            return nodes
        pairs = zip(nodes[1:], self._ranks[1:], strict=False)
        return [nodes[0], *(without_unused_gaps(inputs, node, seen) if rank == 1 else node for node, rank in pairs)]

    def _marginal(self, law: Law, x: Node, seen: Array, lacks_trials: bool) -> tuple[Law, Node]:
        inputs, name = self.scope.inputs, self.statement.name
        if not partial.has_margins(law):
            raise refusal(
                inputs,
                x,
                int(np.argmin(seen)),
                f"some cells of {name} are missing, and under {law.name} the others have no distribution of their own",
                name_of(self.statement),
                "fill them in, or remove the row",
            )
        margin, shown = (partial.given_their_total if lacks_trials else partial.marginal)(law, x, seen)
        by_row = ops.reshape(row_marks(inputs, x), (*x.shape[:-1], 1))
        self._check(margin, shown + by_row)
        return margin, ops.data(name, shown.value)

    def _check(self, law: Law, value: Node) -> None:
        inputs, name = self.scope.inputs, name_of(self.statement)
        check_finite(inputs, [value], name)
        check_outcome(inputs, law, value, self.statement.name, name)


def _weight(scope: Evaluator, node: Node, tree: Tree) -> Node:
    check_finite(scope.inputs, [node], tree)
    check_argument(scope, node, NON_NEGATIVE, "a weight", tree)
    return node


def _columns(inputs: Inputs, name: Tree) -> tuple[str, ...]:
    return tuple([column for column in inputs.program.columns_of(name.value) if column in inputs.dataset])


def _outcome(
    scope: Evaluator, data: Item, distribution: Distribution, draft: laws.Draft, name: Tree
) -> tuple[Value, Axis | None]:
    """The data as the law reads them, and the categories that they are positions among, if any."""
    rank, vector = distribution.rank, draft.vector
    if vector and not rank and (data.column is not None if isinstance(data, Cells) else data.node.settled):
        cells = scope.inputs.as_cells(data, name)
        vector = categories_of(scope.inputs, name, cells, vector, draft.written)
        if vector.labels:
            return by_label(scope, vector, [cells], [name], f"the distribution of {name.text}"), vector
    value = scope.numbers(data, name)
    if vector and rank:
        if value.node.shape[-rank:] != (vector.length,) * rank:
            wanted = describe((Axis(vector.length),) * rank)
            raise DataError(
                f"the data of {name.text} have {describe(value.axes)}, but one {distribution.name} value has {wanted}",
                name.span,
                f"give each row a whole value; columns are joined by observe {name.text} = [a, b, c]",
            )
        (both,) = joined(value.axes[-1:], (vector,), (name, distribution.tree))
        for one, tree in ((value, name), *draft.written):
            match_by_position(scope.inputs, one, -1, both, tree)
        if len(value.axes) == rank and value.axes[0].rows:
            scope.inputs.reduce(value.node)
    return value, vector


def _check_shape(
    scope: Evaluator,
    facts: Evaluator,
    distribution: Distribution,
    values: list[Value],
    trees: list[Tree],
    ranks: list[int],
    axes: Axes,
) -> Shape:
    """An observed variable takes the shape of its data, so nothing else may be larger."""
    own, shape, name = values[0].axes[: len(values[0].axes) - ranks[0]], shape_of(axes), trees[0]
    if shape_of(own) != shape and math.prod(shape) != math.prod(shape_of(own)):
        outers = [value.axes[: len(value.axes) - rank] for value, rank in zip(values, ranks, strict=True)]
        outer, tree = max(zip(outers, trees, strict=True), key=lambda pair: math.prod(shape_of(pair[0])))
        raise DataError(
            f"the data of {name.text} have {describe(own)}, but {tree.text} has {describe(outer)}",
            tree.span,
            f"give {name.text} a value for each, or index {tree.text}",
        )
    size = distribution.options.get("size")
    if size and not scope.inputs.lenient and size_of(facts, size) != shape:
        cause = f"the data of {name.text} have {describe(own)}, which is not size={size.text}"
        raise DataError(cause, size.span, "drop size=: an observed variable takes the shape of its data")
    return shape


def size_of(facts: Evaluator, tree: Tree) -> Shape:
    item = facts.item(tree)
    if isinstance(item, Cells) and item.column is None:
        return (WIDTH,)
    node = facts.numbers(item, tree).node
    if node.settled:
        check_finite(facts.inputs, [node], tree)
    if (
        not node.settled
        or node.ndim > 1
        or node.size > 8
        or first_outside(node.value, COUNT._replace(lower=1)) is not None
    ):
        raise SpecError(f"size must be a whole number from 1 up, which {tree.text} is not", tree.span, "write size=K")
    return tuple(int(length) for length in node.value.ravel())


def rows_meeting(facts: Evaluator, statement: Statement, axes: Axes, absent: Array | None = None) -> Array | None:
    """Where the statement's condition holds; None in a model without data. It may be unknown in an `absent` row."""
    tree, inputs = statement.condition, facts.inputs
    if tree is None or inputs.symbolic:
        return None
    item = facts.item(tree)
    value = facts.numbers(item, tree)
    if value.axes and shape_of(value.axes) != shape_of(axes)[: len(value.axes)]:
        cause = f"{statement.name} has {describe(axes)}, but its condition has {describe(value.axes)}"
        raise SpecError(cause, tree.span, "give the condition one value for each row")
    if value.axes and axes[0].columns:
        match_by_position(inputs, value, 0, joined(axes[:1], value.axes[:1], (name_of(statement), tree))[0], tree)
    node, undecided = value.node, inputs.missing(value.node)
    if undecided is not None and absent is not None and absent.ndim == undecided.ndim == 1:
        node = inputs.select(node, np.flatnonzero(~absent))
    inputs.refuse_gaps([node])
    condition(facts, value._replace(node=node), tree)
    holds = value.node.value != 0
    if undecided is not None and statement.name in [leaf.value for leaf in tree.walk() if leaf.kind == "name"]:
        holds = holds | undecided  # so that it is counted as missing
    return holds.reshape(holds.shape + (1,) * (len(axes) - holds.ndim))


def kept(inputs: Inputs, nodes: list[Node], ranks: list[int], keep: Array) -> tuple[list[Node], Array]:
    """The nodes where `keep` holds, and those rows. The elements of a matrix become rows if some rows are ragged."""
    memo: dict[Node, Node] = {}
    pairs = list(zip(nodes, ranks, strict=True))
    if not keep.ndim:
        return [ops.data("", np.zeros(0)), *nodes[1:]], np.zeros(0, np.intp)
    by_row = keep.reshape(len(keep), -1)
    if keep.ndim == 1 or (by_row.all(axis=1) == by_row.any(axis=1)).all():
        rows = np.flatnonzero(by_row[:, 0])
        runs = [node.ndim - rank == keep.ndim and node.shape[0] == len(keep) for node, rank in pairs]
        return [inputs.select(node, rows, memo) if run else node for node, run in zip(nodes, runs, strict=True)], rows
    rows, cut = np.flatnonzero(keep), []
    for node, rank in pairs:
        if node.ndim > rank:
            node = ops.subscript(ops.broadcast(node, keep.shape + node.shape[node.ndim - rank :]), keep)
            node = without_unused_gaps(inputs, node)
            inputs.refuse_gaps([node])
        cut.append(ops.data("", node.value) if node.settled and node.shape else node)
    return cut, rows


def refuse_overlap(made: list[Observation], data: Item) -> None:
    """Of the statements of one variable."""
    owner = np.full(math.prod(shape_of(data.axes)), -1)
    for position, found in enumerate(made):
        rows = np.arange(len(owner)) if found.rows is None else found.rows
        if (taken := owner[rows] >= 0).any():
            row = int(rows[np.argmax(taken)])
            where = data.column.place(row) if isinstance(data, Cells) and data.column else f"row {row}, from 0"
            raise DataError(
                f"{where}: it meets two conditions of {found.name}, here and on line {made[owner[row]].span.line}",
                found.span,
                "write conditions that no row meets twice",
            )
        owner[rows] = position


def summarised(scope: Evaluator, facts: Evaluator, statement: Statement, part: Distribution, call: Tree) -> Observation:
    """`observe y = summary(...)`. Whether the statistics suffice for the law is the planner's to say."""
    found = {}
    for key, tree in call.keywords.items():
        node = facts.value(tree).node
        check_finite(scope.inputs, [node], tree)
        if node.size != 1 or not node.settled:
            raise SpecError(
                f"summary's {key} must be one known number", tree.span, "write one statement for each study"
            )
        domain = {"n": COUNT._replace(lower=1), "mean": REAL, "sd": NON_NEGATIVE}[key]
        check_argument(scope, node, domain, f"summary's {key}", tree)
        found[key] = float(node.value.item())
    draft = laws.draft(scope, facts, part)
    nodes, axes = scope.aligned(draft.values, draft.trees, draft.ranks)
    option = part.options.get("weight")
    weight = _weight(scope, facts.value(option).node, option) if option else None
    alike = not (statement.condition or "size" in part.options or (weight is not None and weight.shape))
    if not alike or part.family is None or part.rank or math.prod(shape_of(axes)) != 1:
        cause = f"a summary stands for rows that are alike under one plain family, which {statement.name}'s are not"
        raise SpecError(cause, call.span, "give the rows themselves")
    law = laws.build(scope, part, iter(nodes))
    value = ops.data(statement.name, [found["mean"]])
    domain = law.domain._replace(kind="real")
    if first_outside(value.value, domain) is not None:
        cause = f"a mean of {part.name} values must be {domain.words}"
        raise refusal(scope.inputs, value, 0, cause, call.keywords["mean"], "give the mean of one row's value")
    summary = Summary(found["n"], found["mean"], found.get("sd"))
    return Observation(
        statement.name, law, value, statement.span, weight, None, _columns(scope.inputs, name_of(statement)), summary
    )
