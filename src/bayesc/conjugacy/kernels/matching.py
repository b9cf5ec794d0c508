"""The kernel check: whether the pieces of a log density lie in a rule's basis, and with which coefficients."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from bayesc.conjugacy.kernels.table import Kernel
from bayesc.conjugacy.separate import Piece, normalise, split, with_last_axes
from bayesc.expr import Interval, Node, Shape, ops, variable_of, walk
from bayesc.expr.intervals import Ranges, own_ranges
from bayesc.expr.linear import whole_rows
from bayesc.expr.reuse import reused
from bayesc.families import Plain
from bayesc.families.nodes import is_never

_LARGEST_FORM = 16


class Term(NamedTuple):
    """A piece in normal form, and the piece of the density that it came from."""

    piece: Piece
    form: str  # its function with `x` for the unknown; empty if it mentions more than one element, or anything else
    leaf: Node  # that mention: the unknown, or a gather from it
    origin: Piece


def terms(pieces: Sequence[Piece], variable: Node, ranges: Mapping[str, Interval]) -> list[Term]:
    """Pieces that hold `variable`, in normal form. One whose function is 1 has the form "1"."""
    found = []
    for origin in pieces:
        piece = _as_trace(origin, variable)
        known = own_ranges(piece.function, ranges) + own_ranges(piece.coefficient, ranges)
        for part in _normalised(*piece, variable, known):
            found.append(Term(part, *_form_and_leaf(part.function, variable), origin))
    return found


@reused
def _normalised(coefficient: Node, function: Node, shape: Shape, variable: Node, ranges: Ranges) -> list[Piece]:
    return normalise(Piece(coefficient, function, shape), variable.unknowns, dict(ranges))


@reused
def _form_and_leaf(function: Node, variable: Node) -> tuple[str, Node]:
    mentions: set[Node] = set()
    small = sum(1 for _ in walk([function], lambda node: node.op != "take")) <= _LARGEST_FORM
    form = _form(function, variable, mentions) if small else "?"
    return form if len(mentions) < 2 and "?" not in form else "", next(iter(mentions), variable)


def _as_trace(piece: Piece, variable: Node) -> Piece:
    """A quadratic form in a matrix unknown is linear in its inverse."""
    if piece.function.op != "mahalanobis" or variable.attr in piece.function.args[0].unknowns:
        return piece
    deviation, covariance = piece.function.args
    row = ops.reshape(deviation, (*deviation.shape[:-1], 1, deviation.shape[-1]))
    scatter = with_last_axes(piece.coefficient, 2) * with_last_axes(deviation, 1) * row
    return Piece(scatter, ops.inv(covariance), piece.shape + covariance.shape[-2:])


def _form(node: Node, variable: Node, mentions: set[Node]) -> str:
    if node.op == "number":
        return f"{node.attr:.15g}"
    if node is variable or (node.op == "take" and node.args[0] is variable and not node.args[1].unknowns):
        mentions.add(node)
        return "x"
    if node.op not in ("add", "mul") and (not node.args or node.attr is not None or node.op in ("take", "reshape")):
        return "?"
    if node.op in ("logdet", "inv") and node.args[0].shape[-2:] != variable.shape[-2:]:
        return "?"
    forms = [_form(arg, variable, mentions) for arg in node.args]
    return f"{node.op}({', '.join(sorted(forms) if node.op in ('add', 'mul') else forms)})"


@cache
def basis_forms(kernel: Kernel) -> dict[str, tuple[int, float]]:
    """For each form: which basis function it is, and the number that it is multiplied by there."""
    x = ops.unknown("x", (2,) * kernel.support.rank)
    ranges = {"x": (kernel.support.lower, kernel.support.upper)}
    forms = {}
    for position, function in enumerate(kernel.basis(ops, x)):
        (term,) = terms(split(function, x.unknowns), x, ranges)
        forms[term.form] = (position, float(term.piece.coefficient.value))
    return forms


def misfits(found: Sequence[Term], kernel: Kernel) -> Iterator[Term]:
    """The terms outside the kernel's basis, but for those that vanish."""
    forms = basis_forms(kernel)
    outside = (term for term in found if term.form not in forms and term.form != "1")
    return (term for term in outside if not is_never(term.piece.coefficient))


def coefficients(found: Sequence[Term], kernel: Kernel, variable: Node) -> list[Node]:
    """The total coefficient of each basis function, for each element of the unknown."""
    forms = basis_forms(kernel)
    totals: list[list[Node]] = [[] for _ in forms]
    for term in found:
        if term.form in forms:
            position, scale = forms[term.form]
            piece = term.piece
            values = ops.broadcast(piece.coefficient, piece.shape)
            if piece.function.op == "logdet":  # one coefficient for each matrix, collected at its first entry
                entries = ops.broadcast(with_last_axes(values, 2), term.leaf.shape)
                total = ops.subscript(collect(entries, term.leaf), (..., 0, 0))
            else:
                total = collect(values, term.leaf)
            totals[position].append(total / scale)
    if kernel.support.rank == 2:  # a matrix that no term gives is still one
        zeros = [ops.broadcast(0, function.shape) for function in kernel.basis(ops, variable)]
        totals = [parts or [zero] for parts, zero in zip(totals, zeros, strict=True)]
    return [ops.add(*parts) for parts in totals]


def collect(values: Node, leaf: Node, tail: Shape = ()) -> Node:
    """For each element of an unknown, the sum of the values that stand where `leaf` mentions it.

    `values` has all the axes that `leaf` is broadcast over, and then the axes `tail`, which are kept.
    """
    variable = variable_of(leaf)
    if in_order(leaf):
        return ops.reshape(ops.total_to(values, leaf.shape + tail), variable.shape + tail)
    return ops.segment_sum(values, _index(leaf, tail), variable.shape + tail)


def spread(values: Node, leaf: Node, tail: Shape = ()) -> Node:
    """The adjoint of `collect`: the value of the element that `leaf` mentions at each position."""
    if not values.shape or leaf.op != "take":
        return values
    values = ops.broadcast(values, leaf.args[0].shape + tail)
    return ops.reshape(values, leaf.shape + tail) if in_order(leaf) else ops.take(values, _index(leaf, tail))


def _index(leaf: Node, tail: Shape) -> Node:
    return whole_rows(leaf.args[1], tail[0]) if tail else leaf.args[1]


@reused
def in_order(leaf: Node) -> bool:
    """Whether it mentions each element of its unknown once, in order."""
    if leaf.op != "take":
        return True
    source, index = leaf.args
    return index.settled and index.size == source.size and np.array_equal(index.value.ravel(), np.arange(source.size))


@reused
def is_valid(posterior: Plain) -> bool:
    """Whether those of its arguments that are known lie in their domains."""
    domains = posterior.family.arguments.values()
    return all(
        domain.contains(arg.value).all() for arg, domain in zip(posterior.args, domains, strict=True) if arg.settled
    )


def log_normaliser(kernel: Kernel, posterior: Plain, variable: Node) -> Node:
    """The log of the kernel's integral: what its normalised density has beside the basis, negated."""
    ranges = {variable.attr: (kernel.support.lower, kernel.support.upper)}
    pieces = split(kernel.log_density(variable, posterior), variable.unknowns)
    shape = variable.shape[: variable.ndim - kernel.support.rank]
    parts = [part for piece in pieces for part in normalise(piece, variable.unknowns, ranges)]
    return -ops.add(*(ops.total_to(part.node, shape) for part in parts if part.function is ops.ONE))
