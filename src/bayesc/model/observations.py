"""An observed statement: which rows it uses, and its law and data on those rows."""

import math

import numpy as np

from bayesc.errors import DataError, SpecError
from bayesc.expr import Array, Node, Shape, ops
from bayesc.families import COUNT, NON_NEGATIVE, REAL, Flat
from bayesc.model import laws
from bayesc.model.comparisons import condition
from bayesc.model.distributions import Distribution
from bayesc.model.domains import check_argument, check_finite, first_outside, refusal
from bayesc.model.evaluator import Evaluator
from bayesc.model.graph import SYMBOLIC_WIDTH, Axis, Observation, Summary
from bayesc.model.indexing import by_label
from bayesc.model.inputs import Inputs
from bayesc.model.supports import check_outcome
from bayesc.model.values import Axes, Cells, Item, Value, describe, joined, shape_of
from bayesc.syntax import Statement, Tree


def name_of(statement: Statement) -> Tree:
    return Tree("name", statement.name, (), statement.name_span)


def observation(
    scope: Evaluator, facts: Evaluator, statement: Statement, distribution: Distribution, data: Item
) -> tuple[Observation, Array]:
    """It may turn out to have no rows. With it come the rows that are left out because the outcome is missing."""
    inputs, name, rank = scope.inputs, name_of(statement), distribution.rank
    draft = laws.draft(scope, facts, distribution)
    outcome = _outcome(scope, data, distribution, draft.vector, name)
    values, trees, ranks = [outcome, *draft.values], [name, *draft.trees], [rank, *draft.ranks]
    if weight := distribution.options.get("weight"):
        values, trees, ranks = [*values, facts.value(weight)], [*trees, weight], [*ranks, 0]
    nodes, axes = scope.aligned(values, trees, ranks)
    shape = _check_shape(scope, facts, distribution, values, trees, ranks, axes)
    nodes[0] = ops.reshape(nodes[0], shape + outcome.node.shape[outcome.node.ndim - rank :])

    absent = inputs.missing(nodes[0])
    if absent is not None and rank and not shape:
        inputs.refuse_gaps(nodes[:1])
    if absent is not None and rank:
        absent = np.asarray(absent.reshape(*shape, -1).any(axis=-1))
    keep = rows_meeting(facts, statement, axes, absent) if statement.condition else None
    missing = np.flatnonzero(() if absent is None else absent if keep is None else absent & keep)
    if absent is not None:
        keep = ~absent if keep is None else keep & ~absent
    if weight and nodes[-1].settled and not nodes[-1].value.all():  # such a row may hold anything
        keep = (nodes[-1].value != 0) & (True if keep is None else keep)
    rows = None
    if keep is not None and not keep.all():
        nodes, rows = kept(inputs, nodes, ranks, np.broadcast_to(keep, shape))

    value, weights = nodes[0], nodes.pop() if weight else None
    law = laws.build(scope, distribution, iter(nodes[1:])) if value.size else Flat()
    if value.size and not law.proper:
        cause = f"{name.text} is observed, but its distribution is improper, so it says nothing"
        raise SpecError(cause, statement.body.span, f"give {name.text} a proper distribution, or no data")
    if weight and weights is not None and value.size:
        _weight(scope, weights, weight)
    if value.settled and value.size:
        check_finite(inputs, [value], name)
        check_outcome(inputs, law, value, statement.name, name)
    columns = _columns(inputs, name)
    return Observation(name.value, law, value, statement.span, weights, rows, columns, missing=len(missing)), missing


def _weight(scope: Evaluator, node: Node, tree: Tree) -> Node:
    check_finite(scope.inputs, [node], tree)
    check_argument(scope, node, NON_NEGATIVE, "a weight", tree)
    return node


def _columns(inputs: Inputs, name: Tree) -> tuple[str, ...]:
    return tuple([column for column in inputs.program.columns_of(name.value) if column in inputs.dataset])


def _outcome(scope: Evaluator, data: Item, distribution: Distribution, vector: Axis | None, name: Tree) -> Value:
    rank = distribution.rank
    if vector and not rank and (data.column is not None if isinstance(data, Cells) else data.node.settled):
        cells = scope.inputs.as_cells(data, name)
        if not vector.labels and cells.column and laws.names_categories(cells.column.labels().levels, vector.length):
            levels = cells.column.labels().levels
            if len(levels) != vector.length:
                cause = f"{cells.column.place()}: it has {len(levels)} levels, but there are {vector.length} categories"
                raise DataError(cause, name.span, "give one probability for each level, in sorted order")
            vector = Axis(vector.length, levels)
        if vector.labels:
            return by_label(scope, vector, [cells], [name], f"the distribution of {name.text}")
    value = scope.numbers(data, name)
    if vector and rank:
        if value.node.shape[-rank:] != (vector.length,) * rank:
            wanted = describe((Axis(vector.length),) * rank)
            raise DataError(
                f"the data of {name.text} have {describe(value.axes)}, but one {distribution.name} value has {wanted}",
                name.span,
                f"give each row a whole value; columns are joined by observe {name.text} = [a, b, c]",
            )
        joined(value.axes[-1:], (vector,), (name, distribution.tree))
        if len(value.axes) == rank and value.axes[0].rows:
            scope.inputs.reduce(value.node)
    return value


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
        return (SYMBOLIC_WIDTH,)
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
