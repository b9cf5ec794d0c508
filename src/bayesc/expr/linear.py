"""Finds out whether an expression is affine in some unknowns, and with which coefficients."""

from collections.abc import Sequence, Set
from functools import partial
from typing import NamedTuple

import numpy as np

from bayesc.expr import ops
from bayesc.expr.dimension import Dimension
from bayesc.expr.node import Array, Node, Shape, walk
from bayesc.expr.operations.record import Link, Move, link_to_all, record_of
from bayesc.expr.reuse import reused
from bayesc.expr.rewrite import element_index, elements_of, gather
from bayesc.expr.shapes import integers
from bayesc.numerics.grouping import runs_of

_MOST_DENSE = 100_000  # coefficients, past which an operation is taken apart into gathers if that makes fewer

_MOST_CELLS = 4_000_000  # of the matrix of a sum by groups: 32 MB


class Affine(NamedTuple):
    """offset + the sum of slope * leaf + the sum of matrix @ unknown. No coefficient holds the unknowns.

    A leaf is an unknown or a `take` of one at a fixed index, and it broadcasts against its slope and the offset.
    A matrix has one last axis for the flattened unknown, and its other axes broadcast likewise.
    """

    offset: Node
    slopes: dict[Node, Node]
    matrices: dict[Node, Node]

    def variables(self) -> list[Node]:
        return list(dict.fromkeys([*map(variable_of, self.slopes), *self.matrices]))

    def matrix(self, variable: Node, shape: Shape, elements: Array | None = None) -> Node:
        """All the coefficients of one unknown, as a dense array of `shape` and then its flattened size.

        If only leaves read it, the columns may be limited to some `elements`, in a last axis after `shape`.
        """
        columns = np.arange(variable.size) if elements is None else elements
        size = variable.size if elements is None else elements.shape[-1]
        parts = [self.matrices[variable]] if variable in self.matrices else []
        for leaf, slope in self.slopes.items():
            if variable_of(leaf) is variable:
                chosen = element_index(leaf, leaf.shape)[..., None] == columns
                pattern = ops.data("", chosen, (*leaf.shape, size) if elements is None else chosen.shape)
                parts.append(_column(slope) * pattern if variable.size > 1 else _column(slope))
        return ops.broadcast(ops.add(*parts), (*shape, size))

    @reused
    def table(self, variables: Sequence[Node], shape: Shape) -> Node:
        """The matrices of these unknowns side by side, and the offset in a last column."""
        if not all(part.settled for part in self.coefficients()):
            offset = _column(ops.broadcast(self.offset, shape))
            return ops.concatenate([*(self.matrix(x, shape) for x in variables), offset], -1)
        starts = dict(zip(variables, ops.offsets(variables), strict=False))
        table = np.zeros((*shape, sum(x.size for x in variables) + 1))
        table[..., -1] = self.offset.value
        for x, matrix in self.matrices.items():
            table[..., starts[x] : starts[x] + x.size] = matrix.value
        flat = table.reshape(-1, table.shape[-1])
        for leaf, slope in self.slopes.items():
            if variable_of(leaf) in starts:
                columns = starts[variable_of(leaf)] + element_index(leaf, shape).ravel()
                flat[np.arange(len(flat)), columns] += np.broadcast_to(slope.value, shape).ravel()
        return ops.as_node(table)

    def coefficients(self) -> list[Node]:
        return [self.offset, *self.slopes.values(), *self.matrices.values()]


def variable_of(leaf: Node) -> Node:
    return leaf.args[0] if leaf.op == "take" else leaf


def affine(root: Node, names: Set[str]) -> Affine | None:
    """`root` as an affine function of the unknowns with these names, or None if its form is not that."""
    forms: dict[Node, Affine] = {}
    for node in walk([root], lambda node: not names.isdisjoint(node.unknowns)):
        if names.isdisjoint(node.unknowns):
            forms[node] = Affine(node, {}, {})
        elif (form := _combine(node, [forms[arg] for arg in node.args])) is not None:
            forms[node] = form
        else:
            return None
    return forms[root]


def _column(x: Node) -> Node:
    return ops.reshape(x, (*x.shape, 1))


def _varies(form: Affine) -> bool:
    return bool(form.slopes or form.matrices)


def _sum(forms: list[Affine]) -> Affine:
    def joined(tables: list[dict[Node, Node]]) -> dict[Node, Node]:
        parts: dict[Node, list[Node]] = {}
        for table in tables:
            for key, coefficient in table.items():
                parts.setdefault(key, []).append(coefficient)
        return {key: found[0] if len(found) == 1 else ops.add(*found) for key, found in parts.items()}

    offset = ops.add(*(form.offset for form in forms))
    return Affine(offset, joined([form.slopes for form in forms]), joined([form.matrices for form in forms]))


def _scaled(form: Affine, scale: Node) -> Affine:
    slopes = {leaf: slope * scale for leaf, slope in form.slopes.items()}
    return Affine(form.offset * scale, slopes, {x: matrix * _column(scale) for x, matrix in form.matrices.items()})


def _combine(node: Node, forms: list[Affine]) -> Affine | None:
    op, args = node.op, node.args
    varying = [i for i, form in enumerate(forms) if _varies(form)]
    if op == "unknown":
        return Affine(ops.ZERO, {node: ops.ONE}, {})
    if op in ("add", "broadcast"):
        return _sum(forms)
    if op in ("mul", "weigh") and len(varying) == 1:
        return _scaled(forms[varying[0]], ops.mul(*(arg for i, arg in enumerate(args) if i != varying[0])))
    if op == "where" and 0 not in varying:
        return _sum([_scaled(forms[1], ops.where(args[0], 1, 0)), _scaled(forms[2], ops.where(args[0], 0, 1))])
    record = record_of(node)
    if (linear := record.linear_in(node, varying)) is None:
        return None
    form, operand = forms[linear[0]], args[linear[0]]
    if isinstance(record, Move) and len(linear) == 1:
        if not record.indexed:
            return _gathered(form, operand, ops.as_node(record.origins(node)))
        return _gathered(form, operand, args[-1]) if args[-1].settled else None
    # These need no dense matrix on the way.
    if op == "sum" and not node.shape:
        return _total(form, operand.shape)
    if op == "segment_sum":
        return _group_totals(form, node)
    if op == "matmul" and not node.shape:
        return _total(_scaled(form, args[1 - linear[0]]), operand.shape)
    if op == "matmul" and operand.op == "unknown" and operand.ndim == 1 and args[1 - linear[0]].ndim == 2:
        return Affine(ops.ZERO, {}, {operand: args[0] if linear[0] else ops.transpose(args[1])})
    return _by_gathers(node, forms, linear) or _through(node, forms, linear)


def _gathered(form: Affine, source: Node, index: Node) -> Affine:
    at_index = partial(elements_of, shape=source.shape, index=index)

    def rows_at_index(matrix: Node, size: int) -> Node:
        return ops.take(ops.broadcast(matrix, (*source.shape, size)), whole_rows(index, size))

    slopes = [Affine(ops.ZERO, {at_index(leaf): at_index(slope)}, {}) for leaf, slope in form.slopes.items()]
    matrices = {x: rows_at_index(matrix, x.size) for x, matrix in form.matrices.items()}
    return _sum([Affine(at_index(form.offset), {}, matrices), *slopes])


@reused
def whole_rows(index: Node, size: int) -> Node:
    """The positions, in a flattened matrix of `size` columns, of the elements of the rows at a settled index."""
    return ops.as_node(integers(index)[..., None] * np.intp(size) + np.arange(size))


def _total(form: Affine, shape: Shape) -> Affine:
    """The sum of all the elements, which needs no square matrix on the way."""
    rows = [(x, ops.total_to(ops.broadcast(m, (*shape, x.size)), (x.size,))) for x, m in form.matrices.items()]
    for leaf, slope in form.slopes.items():
        x = variable_of(leaf)
        rows.append((x, ops.segment_sum(slope, element_index(leaf, shape), (x.size,))))
    parts = [
        Affine(ops.ZERO, {}, {x: row}) if x.shape else Affine(ops.ZERO, {x: ops.take(row, 0)}, {}) for x, row in rows
    ]
    return _sum([Affine(ops.total(ops.broadcast(form.offset, shape)), {}, {}), *parts])


def _by_gathers(node: Node, forms: list[Affine], linear: Sequence[int]) -> Affine | None:
    """A short sum, a product over a short axis or a concatenation, as a sum of gathers: no matrix is made."""
    width = sum(x.size for x in dict.fromkeys(x for form in forms for x in form.variables()))
    form, operand = forms[linear[0]], node.args[linear[0]]
    if max(node.size, operand.size) * width <= _MOST_DENSE:
        return None
    if isinstance(record := record_of(node), Move) and len(forms) < width:
        origins, parts = record.origins(node).astype(np.intp), []
        for own, arg in zip(forms, node.args, strict=True):
            if (inside := (origins >= 0) & (origins < arg.size)).any():
                moved = _gathered(own, arg, ops.as_node(origins.clip(0, arg.size - 1)))
                parts.append(_scaled(moved, ops.as_node(1.0 * inside)))
            origins = origins - arg.size
        return _sum(parts)
    if node.op == "sum" and (count := operand.size // max(node.size, 1)) <= _longest_sum(width):
        places = np.moveaxis(ops.positions(operand.shape), node.attr, range(len(node.attr))).reshape(count, *node.shape)
        return _sum([_gathered(form, operand, ops.as_node(index)) for index in places])
    if node.op == "matmul" and (count := node.args[0].shape[-1]) <= _longest_sum(width):
        left, right = (ops.positions(arg.shape) for arg in node.args)
        parts = []
        for k in range(count):
            row = left[..., k, None] if right.ndim > 1 and left.ndim > 1 else left[..., k]
            column = right[k] if right.ndim == 1 else right[..., k, None, :] if left.ndim > 1 else right[..., k, :]
            pair, other = (ops.as_node(np.asarray(row)), ops.as_node(np.asarray(column))), 1 - linear[0]
            parts.append(_scaled(_gathered(form, operand, pair[linear[0]]), gather(node.args[other], pair[other])))
        return _sum(parts)
    return None


def _longest_sum(width: int) -> int:
    """Each term is a node, so a sum over much of the unknowns is better as a matrix. A yearly season has 365."""
    return min(width // 4, 400)


def _group_totals(form: Affine, node: Node) -> Affine | None:
    """Each term goes straight to its cell of a matrix that has a row for each group."""
    (values, index), shape = node.args, node.shape
    lengths = [*values.shape, *shape, *(length for x in form.variables() for length in x.shape)]
    if not index.settled or any(isinstance(length, Dimension) for length in lengths):
        return None
    if any(node.size * x.size > _MOST_CELLS for x in form.variables()):
        return None
    groups = index.value.astype(np.intp)
    terms = [(x, matrix, groups[..., None] * x.size + np.arange(x.size)) for x, matrix in form.matrices.items()]
    for leaf, slope in form.slopes.items():
        terms.append((x := variable_of(leaf), slope, groups * x.size + element_index(leaf, values.shape)))
    totals = [(x, ops.segment_sum(coefficient, cells, (*shape, x.size))) for x, coefficient, cells in terms]
    parts = [
        Affine(ops.ZERO, {}, {x: total}) if x.shape else Affine(ops.ZERO, {x: ops.reshape(total, shape)}, {})
        for x, total in totals
    ]
    return _sum([Affine(ops.segment_sum(ops.broadcast(form.offset, values.shape), index, shape), {}, {}), *parts])


def _through(node: Node, forms: list[Affine], linear: Sequence[int]) -> Affine | None:
    """For an operation that mixes the elements of its `linear` arguments, and is repeated on dense coefficients."""
    pairs, slopes, matrices = list(zip(forms, node.args, strict=True)), dict[Node, Node](), {}
    for x in dict.fromkeys(x for form in forms for x in form.variables()):
        few = _few_elements(node, x, forms) if node.size * x.size > _MOST_DENSE else None
        args = [
            form.matrix(x, arg.shape, few and few.table[few.link.arguments.get(i, 0)]) if i in linear else arg
            for i, (form, arg) in enumerate(pairs)
        ]
        if (matrix := record_of(node).coefficients(node, args, linear)) is None:
            return None
        if few is None:
            matrices[x] = matrix
            continue
        shape = (*node.shape, few.table.shape[1])
        matrix, places = ops.broadcast(matrix, shape), ops.positions(shape)
        for k, column in enumerate(few.table.T):
            leaf = ops.take(x, np.where(column < 0, column.max(), column)[few.link.result])
            slopes[leaf] = slopes.get(leaf, ops.ZERO) + ops.take(matrix, places[..., k])
    if len(linear) == 1 and ops.core(forms[linear[0]].offset) is ops.ZERO:
        return Affine(ops.ZERO, slopes, matrices)
    return Affine(ops.rebuild(node, [ops.broadcast(form.offset, arg.shape) for form, arg in pairs]), slopes, matrices)


class _Few(NamedTuple):
    link: Link
    table: Array  # for each of its groups, a row of the elements that are read, filled up with -1


def _few_elements(node: Node, x: Node, forms: list[Affine]) -> _Few | None:
    """Those of `x` that each group reads, if they are few, as when forecasts start from the ends of long series."""
    if any(x in form.matrices for form in forms):
        return None
    leaves = [(i, leaf) for i, form in enumerate(forms) for leaf in form.slopes if variable_of(leaf) is x]
    links = (link for link in record_of(node).reads(node) if all(i in link.arguments for i, _ in leaves))
    link = next(links, link_to_all(*range(len(forms))))
    pairs = [link.arguments[i] * x.size + element_index(leaf, node.args[i].shape) for i, leaf in leaves]
    groups, elements = np.divmod(np.unique(np.concatenate(pairs, axis=None)), x.size)
    counts = np.bincount(groups, minlength=link.groups)
    if counts.max() > _longest_sum(x.size):
        return None
    table = np.full((link.groups, counts.max()), -1)
    table[runs_of(counts)] = elements
    return _Few(link, table)
