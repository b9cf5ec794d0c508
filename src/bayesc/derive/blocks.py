"""A Gaussian block as a textbook writes it: a precision Q, a mean m = Q⁻¹h, and the sum of squares S that is left."""

from typing import NamedTuple

import numpy as np

from bayesc import families
from bayesc.conjugacy.separate import split, with_last_axes
from bayesc.conjugacy.squares import Square, affine_squares
from bayesc.expr import Affine, Node, element_index, ops, substitute, variable_of
from bayesc.plan.part import Conditional, Step

_MOST_NUMBERS = 10


class Block(NamedTuple):
    variables: list[Conditional]  # in terms of the symbols below
    symbols: dict[Node, Node]  # Q, h, m and S, each with its formula


def block(step: Step, variables: list[Node], taken: set[str]) -> Block | None:
    """For a few single numbers, or one vector. The symbols' names avoid those that are `taken`, and join them."""
    names = frozenset(step.names)
    pieces = [piece for factor in step.factors for piece in split(factor.node, names) if piece.function is not ops.ONE]
    squares = affine_squares(pieces, names) or []
    scalars = all(not x.shape for x in variables)
    picked = any(leaf.op == "take" and not leaf.shape for _, form in squares for leaf in form.slopes)
    by_element = (scalars or (picked and len(variables) == 1)) and sum(x.size for x in variables) <= _MOST_NUMBERS
    unknown = [{f for f in ops.factors_of(ops.core(s.weight)) if f.unknowns and not f.shape} for s, _ in squares]
    shared = ops.mul(*sorted(set.intersection(*unknown), key=repr)) if unknown else ops.ONE
    squares = [(square._replace(weight=ops.core(square.weight) / shared), form) for square, form in squares]
    found = [(_of_numbers if by_element else _of_vector)(square, form, variables) for square, form in squares]
    parts = [part for part in found if part]
    if not parts or len(parts) < len(found):
        return None

    alone = scalars and len(variables) == 1
    size = () if alone else (sum(x.size for x in variables),)
    q, h, m, s = (_symbol(name, shape, taken) for name, shape in zip("QhmS", (size * 2, size, size, ()), strict=True))
    means = {x: ops.take(m, i) if scalars and not alone else m for i, x in enumerate(variables)}
    precision, shift = (_stacked([part[i] for part in parts]) for i in (0, 1))
    left = ops.add(*(_total(square, substitute(square.residual, means)) for square, _ in squares))
    if alone:
        symbols = {q: ops.reshape(precision, ()), h: ops.reshape(shift, ()), m: h / q, s: left}
        return Block([Conditional(variables[0], families.NORMAL(m, (q * shared) ** -0.5))], symbols)
    if scalars:
        variances = [ops.take(ops.inv(q), i * (m.size + 1)) / shared for i in range(m.size)]
        laws = [families.NORMAL(means[x], ops.sqrt(v)) for x, v in zip(variables, variances, strict=True)]
    else:
        laws = [families.MV_NORMAL(m, ops.inv(q) / shared)]
    conditionals = [Conditional(x, law) for x, law in zip(variables, laws, strict=True)]
    return Block(conditionals, {q: precision, h: shift, m: ops.inv(q) @ h, s: left})


def _symbol(name: str, shape: tuple[int, ...], taken: set[str]) -> Node:
    free = next(f"{name}{i or ''}" for i in range(len(taken) + 1) if f"{name}{i or ''}" not in taken)
    taken.add(free)
    return ops.data(free, None, shape)


def _total(square: Square, first: Node, second: Node | None = None) -> Node:
    """The weighted sum of the products of two residuals."""
    if square.covariance is None:
        product = first * (first if second is None else second)
    elif second is None or second is first:
        product = ops.mahalanobis(first, square.covariance)
    else:
        size = square.covariance.shape[-1:]
        product = ops.total_last(ops.broadcast(first, size) @ ops.inv(square.covariance) * second)
    return ops.total(ops.broadcast(square.weight * product, square.shape))


def _of_numbers(square: Square, form: Affine, variables: list[Node]) -> tuple[list, list] | None:
    if form.matrices:
        return None

    def slope_of(x: Node, i: int) -> Node:
        own = ((leaf, slope) for leaf, slope in form.slopes.items() if variable_of(leaf) is x)
        return ops.add(*(slope * ops.as_node(1.0 * (element_index(leaf, leaf.shape) == i)) for leaf, slope in own))

    slopes = [slope_of(x, i) for x in variables for i in range(x.size)]
    return [[_total(square, a, b) for b in slopes] for a in slopes], [_total(square, a, -form.offset) for a in slopes]


def _stacked(tables: list) -> Node:
    """The sum of nested lists of formulas, as one array."""
    if isinstance(tables[0], Node):
        return ops.add(*tables)
    return ops.stack([_stacked(list(items)) for items in zip(*tables, strict=True)])


def _of_vector(square: Square, form: Affine, variables: list[Node]) -> tuple[Node, Node] | None:
    x, slope = variables[0], form.slopes.get(variables[0])
    if len(variables) > 1 or x.ndim != 1 or len(form.slopes) + len(form.matrices) != 1:
        return None
    design = form.matrices.get(x, slope)
    if design is None or design.ndim != (0 if design is slope else 2):
        return None
    length = x.shape if design is slope else design.shape[:1]
    if square.covariance is None:
        if square.shape != length:
            return None
        weight, target = square.weight, ops.broadcast(-square.weight * form.offset, length)
        if design is slope:
            return weight * slope**2 * ops.as_node(np.eye(x.size)), slope * target
        return ops.transpose(design) @ (with_last_axes(weight, 1) * design), ops.transpose(design) @ target
    weights, inverse = ops.broadcast(square.weight, square.shape), ops.inv(square.covariance)
    target = ops.total_to(ops.broadcast(-with_last_axes(weights, 1) * form.offset, square.shape + length), length)
    if design is slope:
        return ops.total(weights) * slope**2 * inverse, slope * (inverse @ target)
    across = ops.transpose(design) @ inverse
    return ops.total(weights) * (across @ design), across @ target
