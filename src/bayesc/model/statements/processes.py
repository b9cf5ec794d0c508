"""Reads a `GaussianProcess`: its points, which are the levels that it is declared over, its mean and its kernel."""

import csv
from collections.abc import Sequence

import numpy as np

from bayesc.data import Column
from bayesc.errors import DataError, SpecError
from bayesc.expr import Array, Node, evaluate, find, gather, ops
from bayesc.families import POSITIVE
from bayesc.families.laws.gaussian_process import GaussianProcess, NewPoints, ProcessValues, unseen
from bayesc.model.domains import check_argument, check_finite
from bayesc.model.expressions.evaluator import Evaluator
from bayesc.model.graph import Axis
from bayesc.model.spec.distributions import Distribution
from bayesc.model.spec.kernels import read_kernel
from bayesc.model.spec.signatures import grouping_trees
from bayesc.model.values import Cells, Value, describe
from bayesc.numerics.processes.kernels import Kernel
from bayesc.numerics.processes.process import MOST_DENSE, Process
from bayesc.syntax import Statement, Tree


def law_of(scope: Evaluator, statement: Statement, distribution: Distribution, axis: Axis) -> ProcessValues:
    call, fitted = distribution.tree, scope.laws.get(statement.name)
    given = dict(zip(("mean", "kernel"), call.positional, strict=False)) | call.keywords
    kernel, written = read_kernel(given["kernel"])
    by = _grouping_columns(statement, grouping_trees(call))
    _check_coordinates(scope, statement, by, kernel)

    known = list(fitted.labels) if isinstance(fitted, GaussianProcess) else []
    taken = set(known)
    fresh = np.array([place for place, label in enumerate(axis.labels or ()) if label not in taken])
    labels = known + [label for label in axis.labels or () if label not in taken]
    process = _process(kernel, labels, [column in by for column in statement.columns], statement)

    def at_points(tree: Tree) -> Node:
        node = _for_each_point(scope, statement, axis, tree)
        return ops.core(node) if not ops.core(node).shape else gather(node, fresh) if known else node

    mean = ops.broadcast(at_points(given["mean"]), fresh.shape)
    arguments = []
    for place, (keyword, tree, owner) in enumerate(written):
        node = at_points(tree)
        check_argument(scope, node, POSITIVE, f"{owner}'s {keyword}", tree)
        before = fitted.sight.arguments[place] if isinstance(fitted, GaussianProcess) else None
        arguments.append(_for_each_group(node, before, process, len(known), f"{owner}'s {keyword}", tree))
    if isinstance(fitted, GaussianProcess):
        return NewPoints(ops.unknown(statement.name, fitted.shape), fitted.mean, mean, unseen(process, arguments))
    return GaussianProcess(mean, unseen(process, arguments), labels)


def _grouping_columns(statement: Statement, trees: Sequence[Tree]) -> list[str]:
    for tree in trees:
        if tree.name not in statement.columns:
            cause = f"by= names a column that {statement.name} is declared over, which {tree.text} is not"
            raise SpecError(cause, tree.span, f"write {statement.name}[g, x] ~ GaussianProcess(mean, kernel, by=g)")
    return [tree.value for tree in trees]


def _check_coordinates(scope: Evaluator, statement: Statement, by: Sequence[str], kernel: Kernel) -> None:
    trees, name = [tree for tree in statement.groups if tree.value not in by], statement.name
    if not trees:
        fix = f"write {name}[g, x] ~ GaussianProcess(mean, kernel, by=g)"
        raise SpecError(f"by= leaves {name} no column of numbers to run over", statement.name_span, fix)
    if len(trees) > 1 and any(factor.name == "Periodic" for term in kernel.terms for factor in term):
        cause = f"Periodic is a kernel on one column only, and {name} runs over {len(trees)}"
        raise SpecError(cause, statement.body.span, "give the periodic column a process of its own")
    for tree in trees:
        item = scope.names.get(tree.value) or Cells(tree.value, scope.inputs.dataset.get(tree.value))
        if isinstance(item, Cells) and item.column is not None and not item.column.numeric:
            if item.column.kind == "date":
                fix = "give it as a number, such as the days since the first"
            else:
                fix = f"for one process in each {tree.text}, add by={tree.text}; otherwise correct the data"
            labels = Column.of(tree.value, item.column.labels().levels).labels().levels
            word = next((label for label in labels if not Column.of("", label).numeric), labels[0])
            cause = f"{item.column.place()}: the points of a GaussianProcess are numbers, which {word!r} is not"
            raise DataError(cause, tree.span, fix)


def _process(kernel: Kernel, labels: Sequence[str], is_group: Sequence[bool], statement: Statement) -> Process:
    parts = np.array(list(csv.reader(labels)) if len(is_group) > 1 else [[label] for label in labels], object)
    numbers: dict[tuple[str, ...], int] = {}
    groups = [numbers.setdefault(tuple(key), len(numbers)) for key in parts[:, is_group].tolist()]
    coordinates = parts[:, np.logical_not(is_group)]
    points = Column.of(statement.columns[-1], coordinates.ravel().tolist()).numbers().reshape(coordinates.shape)
    if not np.isfinite(points).all():
        raise DataError(f"a point of {statement.name} is not finite", statement.name_span, "correct the data")
    process = Process(kernel, points.astype(float), np.array(groups))
    if process.held > MOST_DENSE**2:
        raise DataError(
            f"{statement.name} has {process.size:,} distinct points, which is past the limit for this kernel: "
            f"{MOST_DENSE:,} in one process, or as many pairs of points in several",
            statement.body.span,
            "round the points so that fewer are distinct; or, on one column, use Matérn kernels, which have no limit",
        )
    return process


def _for_each_point(scope: Evaluator, statement: Statement, axis: Axis, tree: Tree) -> Node:
    frame = Value(ops.broadcast(ops.ZERO, (axis.length,)), (axis,))
    value = scope.value(tree)
    (_, node), axes = scope.aligned([frame, value], [statement.target, tree])
    if len(axes) > 1 or axes[0].length != axis.length:
        cause = f"{tree.text} has {describe(value.axes)}, where {statement.name} needs a number for each point"
        raise SpecError(cause, tree.span)
    check_finite(scope.inputs, [node], tree)
    return ops.broadcast(node, (axis.length,))


def _for_each_group(node: Node, before: Node | None, process: Process, known: int, title: str, tree: Tree) -> Node:
    """`node` is at the points after the `known` ones, whose groups have the values `before`."""
    if not node.shape and (before is None or before is node):
        return node
    groups, node = process.groups[known:], ops.broadcast(node, (process.size - known,))
    present, firsts = np.unique(groups, return_index=True)
    trial = _at_trial_values(node)
    if not np.array_equal(trial, trial[firsts[np.searchsorted(present, groups)]], equal_nan=True):
        cause = f"{title} must be the same at all the points of a process, and {tree.text} is not"
        raise SpecError(cause, tree.span, "let it vary only with the column of by=; or multiply the process by it")
    if before is None:
        return gather(node, firsts if len(firsts) > 1 else firsts[0])
    old = int(process.groups[:known].max()) + 1
    if present.max() < old:
        return before
    return ops.concatenate([ops.broadcast(before, (old,)), gather(node, firsts[present >= old])])


def _at_trial_values(node: Node) -> Array:
    rng = np.random.default_rng(0)
    return evaluate(node, {x.attr: rng.random((*x.shape, 1)) for x in find([node], "unknown")})
