"""Reads the neighbours of an `ICAR`, by the labels of the areas that it is declared over."""

import numpy as np

from bayesc.errors import DataError, SpecError
from bayesc.expr import Array, Node
from bayesc.families.laws.icar import ICAR, Neighbours
from bayesc.model.domains import check_argument, check_finite
from bayesc.model.expressions.evaluator import Evaluator
from bayesc.model.expressions.indexing import by_label
from bayesc.model.graph import Axis
from bayesc.model.spec.distributions import Distribution
from bayesc.model.spec.program import choices
from bayesc.model.values import describe
from bayesc.syntax import Statement, Tree


def law_of(scope: Evaluator, statement: Statement, distribution: Distribution, areas: Axis) -> ICAR:
    if isinstance(fitted := scope.laws.get(statement.name), ICAR):
        label = next(label for label in areas.labels or () if label not in fitted.neighbours.labels)
        cause = (
            f"the rows to predict at name the {areas.columns[0]} {label}, which is not on the map of {statement.name}"
        )
        fix = f"{choices(label, fitted.neighbours.labels)} (to add an area, list its neighbours in the table of edges)"
        raise DataError(cause, statement.name_span, fix)
    sigma, edges = ({one.keyword: one for one in distribution.arguments}[key] for key in ("sigma", "edges"))
    if len(areas.columns) > 1:
        cause = f"an ICAR is declared over one column of areas, and this is over {' and '.join(areas.columns)}"
        raise SpecError(cause, distribution.tree.span, "give each area one label, in one column")
    scale = scope.value(sigma.tree)
    if scale.axes:
        cause = f"ICAR's sigma is one number, but {sigma.tree.text} has {describe(scale.axes)}"
        raise SpecError(cause, sigma.tree.span, "write ICAR(1, ...), and multiply the effect where it is used")
    check_finite(scope.inputs, [scale.node], sigma.tree)
    check_argument(scope, scale.node, sigma.domain, "ICAR's sigma", sigma.tree)
    return ICAR(scale.node, Neighbours(_pairs(scope, edges.tree, areas), areas.labels or ()))


def _pairs(scope: Evaluator, edges: Tree, areas: Axis) -> Array:
    if edges.kind != "list" or len(edges.args) != 2:
        cause = "edges= names two columns, which hold the labels of each pair of neighbours"
        raise SpecError(cause, edges.span, "write edges=[a, b]")
    one, other = (_positions(scope, tree, areas) for tree in edges.args)
    if one.size != other.size:
        cause = f"{edges.args[0].text} has {one.size} labels and {edges.args[1].text} has {other.size}"
        raise DataError(cause, edges.span, "give both as columns of one table, with a row for each pair")
    pairs = np.column_stack([one.value.ravel(), other.value.ravel()]).astype(np.intp)
    if (alone := pairs[:, 0] == pairs[:, 1]).any():
        row = int(np.argmax(alone))
        where, label = scope.inputs.place(one, row) or edges.text, (areas.labels or ())[pairs[row, 0]]
        fix = "remove that pair: an area with no neighbour needs no row"
        raise DataError(f"{where}: {label} is listed as its own neighbour", edges.span, fix)
    return np.unique(np.sort(pairs), axis=0)


def _positions(scope: Evaluator, tree: Tree, areas: Axis) -> Node:
    item = scope.item(tree)
    node = by_label(scope, areas, [item], [tree], areas.columns[0]).node
    if not node.settled:
        raise SpecError(f"{tree.text} is random, where labels known from the data are needed", tree.span)
    scope.inputs.refuse_gaps([node])
    return node
