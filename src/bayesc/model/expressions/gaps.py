"""Follows missing values through an expression, element by element, so that only those in use are faults."""

from collections.abc import Iterator

import numpy as np

from bayesc.expr import Array, Node, Shape, dependence, ops, passes, record_of, substitute, walk
from bayesc.model.inputs import Inputs
from bayesc.model.rows import row_leaves
from bayesc.model.values import Item, Value, plain_axes


def missing_cells(inputs: Inputs, node: Node) -> Array | None:
    """As `inputs.missing`, but a gap in one column of a list leaves the row's other cells whole."""
    if not inputs.has_gaps:
        return None
    record = record_of(node)
    by_cell = passes(node) or (record.moves and not record.indexed)
    if not (by_cell and (node.ndim > 1 or node.op == "concatenate")):
        return inputs.missing(node)
    found = [missing_cells(inputs, arg) for arg in node.args]
    if all(gaps is None for gaps in found):
        return None
    masks = [np.zeros(arg.shape, bool) if gaps is None else gaps for arg, gaps in zip(node.args, found, strict=True)]
    if record.moves:
        return record.forward(node, *masks)
    return np.logical_or.reduce([np.broadcast_to(mask, node.shape) for mask in masks])


def gaps_by_row(inputs: Inputs, item: Item, *, wholly: bool = False) -> Array:
    """Flags the rows in which some cell is missing; or those that are `wholly` missing."""
    if isinstance(item, Value):
        gaps = missing_cells(inputs, item.node)
    else:
        assert item.column is not None
        gaps = np.isnan(item.column.numbers()) if item.column.numeric else item.column.labels().codes < 0
    count = item.axes[0].length
    if gaps is None or not count:
        return np.zeros(count, bool)
    return np.asarray((np.all if wholly else np.any)(gaps.reshape(count, -1), axis=1))


def without_unused_gaps(inputs: Inputs, root: Node, used: Array | bool = True) -> Node:
    """`root`, with a harmless value in each gap on which none of its `used` elements depends."""
    if not inputs.has_gaps:
        return root
    holders: dict[Node, None] = {}  # the nodes that have a gap somewhere under them, arguments first
    for node in walk([root]):
        if _gaps_of(inputs, node) is not None or any(arg in holders for arg in node.args):
            holders[node] = None
    needed = {root: np.broadcast_to(used, root.shape)}
    filled = {}
    for node in reversed(holders):
        if (gaps := _gaps_of(inputs, node)) is not None:
            if (unused := gaps & ~needed[node]).any():
                filled[node] = _filled(inputs, node, unused, needed[node])
            continue
        for arg, own in zip(node.args, _needs(inputs, node, needed[node]), strict=True):
            if arg in holders:
                needed[arg] = needed.get(arg, False) | _folded(own, arg.shape)
    return substitute(root, filled) if filled else root


def _gaps_of(inputs: Inputs, leaf: Node) -> Array | None:
    source = inputs.sources.get(leaf)
    return source.gaps if source else None


def _needs(inputs: Inputs, node: Node, used: Array) -> Iterator[Array]:
    """For each argument in turn, the elements on which the used elements of `node` depend."""
    op, args = node.op, node.args
    if op == "where" and args[0].settled:
        holds = args[0].value != 0
        yield from (used, used & holds, used & ~holds)
    elif op in ("and", "or") and node.settled:
        for other in reversed(args):  # a false side settles `and`, and a true side `or`
            gaps = missing_cells(inputs, other)
            settles = (other.value != 0) == (op == "or")
            yield used & ~(settles if gaps is None else settles & ~gaps)
    else:
        yield from dependence.needed(node, used)


def _folded(used: Array, shape: Shape) -> Array:
    """Which elements of an array of `shape` are used, once it has been broadcast against `used`."""
    whole = np.broadcast_to(used, np.broadcast_shapes(used.shape, shape))
    padded = (1,) * (whole.ndim - len(shape)) + shape
    stretched = tuple(axis for axis, length in enumerate(padded) if length != whole.shape[axis])
    return np.asarray(whole.any(axis=stretched)).reshape(shape)


def _filled(inputs: Inputs, leaf: Node, unused: Array, needed: Array) -> Node:
    """The stand-in is a value that is in use, so it is as valid as the data are."""
    source = inputs.sources[leaf]
    assert source.gaps is not None
    known = leaf.value[needed & ~source.gaps]
    stand_in = known[0] if known.size else 1.0 if leaf.value.dtype.kind == "f" else 0
    left = source.gaps & ~unused
    values = np.where(unused, stand_in, leaf.value)
    return inputs.leaf(leaf.attr, values, source._replace(gaps=left if left.any() else None))


def as_given(inputs: Inputs, x: Node) -> Node:
    """`x` with the gaps that unknowns have filled open again."""
    return substitute(x, {node: inputs.completed[node].node for node in walk([x]) if node in inputs.completed})


def has_gaps(inputs: Inputs, x: Node) -> bool:
    return any(_gaps_of(inputs, node) is not None for node in walk([x]))


def row_marks(inputs: Inputs, x: Node) -> Node:
    """A zero for each row of a matrix. Added to what is computed from it, they let a refusal name the row."""
    for leaf in reversed(row_leaves(x)) if x.ndim == 2 else ():
        if leaf.ndim == 1 and (source := inputs.sources.get(leaf)):
            return inputs.leaf(leaf.attr, np.zeros(len(leaf.value)), source._replace(gaps=None))
    return ops.broadcast(ops.ZERO, x.shape[:-1])


def skipping_gaps(inputs: Inputs, value: Value) -> Value:
    """The operand of `mean` or `sd`."""
    node = _known_values(inputs, value.node)
    if node is value.node:
        return value
    inputs.reduce(value.node)
    return Value(node, plain_axes(node.shape))


def _known_values(inputs: Inputs, x: Node) -> Node:
    """`x` without the elements at which an outcome is missing. A predictor's gaps stay, and are refused."""
    if not (inputs.has_gaps and x.shape):
        return x
    x = as_given(inputs, x)
    if x.ndim > 1:
        gaps, outcomes = missing_cells(inputs, x), _outcome_columns(inputs)
        if gaps is None or not any(leaf.attr in outcomes for leaf in row_leaves(x) if leaf.op == "data"):
            return x
        return without_unused_gaps(inputs, ops.subscript(x, ~gaps))
    rows = known_rows(inputs, x)
    return x if rows is None else inputs.select(x, rows)


def _outcome_columns(inputs: Inputs) -> dict[str, None]:
    random = [variable for variable in inputs.program.order if variable.random]
    return inputs.program.behind_definitions([name for v in random for name in (v.name, *v.source)])


def known_rows(inputs: Inputs, x: Node) -> Array | None:
    """The rows of a vector at which no outcome in it is missing; None for all."""
    outcomes = _outcome_columns(inputs)
    found = [inputs.missing(leaf) for leaf in row_leaves(x) if leaf.op == "data" and leaf.attr in outcomes]
    masks = [np.broadcast_to(gaps.reshape(len(gaps), -1).any(axis=1), x.shape) for gaps in found if gaps is not None]
    return np.flatnonzero(~np.logical_or.reduce(masks)) if masks else None
