"""An observed statement: which rows it uses, and its law and data on those rows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesc.errors import DataError, SpecError, listed
from bayesc.expr import Array, Node, Shape, ops
from bayesc.families import NON_NEGATIVE, Censored, Law
from bayesc.model.domains import check_argument, check_finite, refusal
from bayesc.model.expressions.evaluator import Evaluator
from bayesc.model.expressions.gaps import as_given, has_gaps, missing_cells, row_marks, without_unused_gaps
from bayesc.model.expressions.indexing import by_label
from bayesc.model.graph import Axis, Observation
from bayesc.model.inputs import Inputs
from bayesc.model.levels import match_by_position, whole_numbers
from bayesc.model.spec.distributions import Distribution
from bayesc.model.statements import laws, partial
from bayesc.model.statements.categories import categories_of
from bayesc.model.statements.open_ends import check_upper_end, read_open_ends
from bayesc.model.statements.row_selection import kept, rows_meeting
from bayesc.model.statements.sizes import size_of
from bayesc.model.statements.supports import check_outcome
from bayesc.model.values import Axes, Cells, Item, Value, describe, joined, shape_of
from bayesc.syntax import Statement, Tree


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
        name, rank = statement.target, distribution.rank
        draft = laws.draft(scope, facts, distribution)
        if distribution.name == "Ordered" and any(value.axes for value in draft.values):
            cause = f"{name.text} is observed, so the arguments inside Ordered must be single numbers"
            raise SpecError(cause, statement.body.span, "drop Ordered: the data are in order already")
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
        self.missing = np.empty(0, np.intp)
        if absent is not None:
            self.missing = np.flatnonzero(absent if keep is None else absent & keep)
            keep = ~absent if keep is None else keep & ~absent
        if self.weight is not None and self.weight.settled and not self.weight.value.all():  # it may hold anything
            keep = (self.weight.value != 0) & (True if keep is None else keep)
        if scope.inputs.completed and len(self._shape) == 1 and not (rank or self._open_below):
            self._check_complete_rows(np.broadcast_to(True if keep is None else keep, self._shape))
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

    def _check_complete_rows(self, keep: Array) -> None:
        """Once unknowns fill a predictor's gaps, its other values would pass as random, and go unchecked."""
        inputs = self.scope.inputs
        nodes = [as_given(inputs, node) for node in self._nodes]
        if nodes == self._nodes:
            return
        for node, rank in zip(nodes, self._ranks, strict=True):
            if node.ndim > rank and len(keep) == node.shape[0] and (gaps := inputs.missing(node)) is not None:
                keep = keep & ~gaps.reshape(len(keep), -1).any(axis=1)
        value, *arguments = kept(inputs, nodes, self._ranks, keep)[0]
        if value.size and value.settled and not any(has_gaps(inputs, node) for node in arguments):
            self._check(laws.build(self.scope, self.distribution, iter(arguments)), value)

    def _lacks_trials(self) -> Array:
        """Of counts, the rows that do not say how many trials there were."""
        lacking = None
        if self.distribution.family and self.distribution.family.total:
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
        scope, inputs, name = self.scope, self.scope.inputs, self.statement.target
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
        if law.normalised and not law.proper:
            cause = f"{name.text} is observed, but its distribution is improper, so it says nothing"
            raise SpecError(cause, self.statement.body.span, f"give {name.text} a proper distribution, or no data")
        if weights is not None:
            checked_weight(scope, weights, self.distribution.options["weight"])
        if seen is not None:
            self.incomplete.append(
                Incomplete(np.arange(math.prod(self._shape)) if rows is None else rows, seen, law, value)
            )
            law, value = self._marginal(law, value, seen, lacks_trials)
        elif value.settled:
            self._check(law, value)
        columns, missing = columns_in_use(inputs, name), 0 if self.found else len(self.missing)
        ragged = len(self._shape) > 1 and value.ndim < self._nodes[0].ndim
        cells, span = None if seen is None else tuple(seen.tolist()), self.statement.span
        self.found.append(
            Observation(
                name.value, law, value, span, weights, rows, columns, missing=missing, seen=cells, ragged=ragged
            )
        )

    def _excuse_unseen(self, nodes: list[Node], seen: Array) -> list[Node]:
        """The mean of a cell that is missing may be missing too, unless that cell is to be estimated."""
        inputs = self.scope.inputs
        family = self.distribution.family
        if not (family and family.elliptical) or self.statement.name in inputs.program.parents:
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
                self.statement.target,
                "fill them in, or remove the row",
            )
        margin, cells = (partial.given_their_total if lacks_trials else partial.marginal)(law, x, seen)
        by_row = ops.reshape(row_marks(inputs, x), (*x.shape[:-1], 1))
        self._check(margin, cells + by_row)
        return margin, ops.data(name, cells.value)

    def _check(self, law: Law, value: Node) -> None:
        inputs, name = self.scope.inputs, self.statement.target
        check_finite(inputs, [value], name)
        check_outcome(inputs, law, value, self.statement.name, name)


def checked_weight(scope: Evaluator, node: Node, tree: Tree) -> Node:
    check_finite(scope.inputs, [node], tree)
    check_argument(scope, node, NON_NEGATIVE, "a weight", tree)
    return node


def columns_in_use(inputs: Inputs, name: Tree) -> tuple[str, ...]:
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
            _refuse_bounds_on_codes(distribution, vector.labels, name)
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


def _refuse_bounds_on_codes(distribution: Distribution, labels: Sequence[str], name: Tree) -> None:
    """A bound counts the categories from 0, and would be taken for one of the outcome's own codes."""
    bounds = [one.tree for one in distribution.arguments if one.keyword in ("lower", "upper")]
    if bounds and whole_numbers(labels) not in (None, list(range(len(labels)))):
        cause = f"{bounds[0].text} could be a code of {name.text} ({listed(labels)}), or a place among those from 0"
        raise SpecError(cause, bounds[0].span, f"count both from 0, as in observe {name.text} = {name.text} - 1")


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
