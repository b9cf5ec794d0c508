"""Integrates out a block of unknowns in which the log density is a sum of squares of affine residuals.

Group effects go first, by formula; the other coefficients go together, by QR.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import NamedTuple

import numpy as np

from bayesc import families
from bayesc.conjugacy.kernels.matching import collect
from bayesc.conjugacy.squares import Square, Squares
from bayesc.expr import Affine, Node, gather, ops
from bayesc.families import Plain
from bayesc.numerics.constants import LOG_ROOT_TWO_PI
from bayesc.plan.gaussian.grouped import Residuals, precision_of, project, stacked
from bayesc.plan.gaussian.structure import group_effects, mentions
from bayesc.plan.part import Conditional

_STANDARD = families.NORMAL(0, 1)


class Block(NamedTuple):
    log_masses: list[Node]  # their elements add up to the log of the integral
    conditionals: list[Conditional]
    definitions: dict[str, Node]
    information: Iterable[tuple[Node, Node]]  # the precision of each variable given the later ones, and given all
    method: str = ""  # for `explain`, where the formulas do not show it
    recurrences: Mapping[Node, Node] = {}  # scans of the variables, each in terms that need no scan


def integrate_one(variable: Node, squares: Squares, tilt: Node = ops.ZERO) -> tuple[Node, Plain] | None:
    """The log integral for each element, and the law, if the elements are independent. `tilt` multiplies x itself."""
    if not group_effects([variable], _forms(squares)):
        return None
    shared, weights = shared_scale(squares, [variable], tilt is ops.ZERO)
    rows = [
        residuals_of(square, form, w, [variable], [], 0) for (square, form), w in zip(squares, weights, strict=True)
    ]
    rows, pivot = project(rows, 0, variable, (), tilt)
    left = ops.add(*(collect(ops.broadcast(r.weight * r.rest**2, r.shape), r.leaf) for r in rows if r.leaf is not None))
    log_mass = LOG_ROOT_TWO_PI - 0.5 * (ops.log(pivot.precision) + ops.log(shared) + shared * left)
    log_mass -= tilt * (pivot.rest + 0.5 * tilt / pivot.precision)
    return log_mass, families.NORMAL(-pivot.rest, pivot.precision**-0.5 * shared**-0.5)


def work(variables: Sequence[Node], squares: Squares) -> int:
    """About how many numbers the dense part of the block holds."""
    local = _effects(variables, squares)
    return sum(math.prod(square.shape) for square, _ in squares) * sum(x.size for x in variables if x not in local)


def integrate_block(variables: Sequence[Node], squares: Squares, integers: Set[str]) -> Block:
    """`integers` names the unknowns that take only integer values."""
    if len(variables) == 1 and (alone := integrate_one(variables[0], squares)):
        x, (log_mass, law) = variables[0], alone
        return Block(
            [ops.broadcast(log_mass, x.shape)], [Conditional(x, law)], {}, ((sd**-2,) * 2 for sd in law.args[1:])
        )
    local = _effects(variables, squares)
    dense = [x for x in variables if x not in local]
    shared, weights = shared_scale(squares, [] if dense else local, True)
    lone = len(dense) == 1 and not dense[0].shape and group_effects(dense, _forms(squares))
    in_turn, dense = ([*local, *dense], []) if lone else (local, dense)
    width = sum(x.size for x in dense)
    tail = (width + 1,) if dense else ()
    rows = [
        residuals_of(square, form, w, in_turn, dense, len(local))
        for (square, form), w in zip(squares, weights, strict=True)
    ]
    original, log_masses, pivots = rows, [], []
    for j, variable in enumerate(in_turn):
        rows, pivot = project(rows, j, variable, tail)
        pivots.append(pivot)
        log_masses.append(
            ops.broadcast(LOG_ROOT_TWO_PI - 0.5 * (ops.log(pivot.precision) + ops.log(shared)), variable.shape)
        )

    noise = [ops.unknown(f"{x.attr}.noise", x.shape) for x in in_turn]
    definitions: dict[str, Node] = {}
    if dense:
        factor = ops.triangle(stacked(rows, tail, integers))
        diagonal = ops.take(factor, np.arange(width) * (width + 2))
        log_masses += [ops.broadcast(LOG_ROOT_TWO_PI - ops.log(ops.abs(diagonal)) - 0.5 * ops.log(shared), (width,))]
        log_masses += [-0.5 * shared * ops.take(factor, factor.size - 1) ** 2]
        root = ops.inv(ops.subscript(factor, (slice(width), slice(width))))
        noise.append(ops.unknown(f"{dense[0].attr}.noise", (width,)))
        joint = shared**-0.5 * (root @ noise[-1]) - root @ ops.subscript(factor, (slice(width), width))
        definitions = cut_into(joint, dense)
    else:
        log_masses += [ops.broadcast(-0.5 * r.weight * r.rest**2 * _at(shared, r.leaf), r.shape) for r in rows]

    for j, (variable, pivot) in reversed(list(enumerate(zip(in_turn, pivots, strict=True)))):
        rest = pivot.rest
        if dense:
            table = ops.reshape(ops.broadcast(rest, variable.shape + tail), (variable.size, width + 1))
            rest = ops.subscript(table, (..., slice(width))) @ joint + ops.subscript(table, (..., width))
            rest = ops.reshape(rest, variable.shape)
        later = [slope * definitions[x.attr] for slope, x in zip(pivot.slopes, in_turn[j + 1 :], strict=True)]
        definitions[variable.attr] = pivot.precision**-0.5 * shared**-0.5 * noise[j] - ops.add(rest, *later)

    def information() -> Iterator[tuple[Node, Node]]:
        """Only an improper prior asks for it."""
        for j, variable in enumerate(in_turn):
            yield pivots[j].precision, precision_of(original, j, variable)
        if dense:
            yield diagonal**2, ops.subscript(ops.total(stacked(original, tail) ** 2, 0), slice(width))

    return Block(log_masses, [Conditional(z, _STANDARD) for z in noise], definitions, information())


def cut_into(joint: Node, variables: Sequence[Node]) -> dict[str, Node]:
    """Each variable by name, from an array that holds them end to end."""
    pairs = zip(variables, ops.offsets(variables), strict=False)
    return {x.attr: ops.take(joint, start + ops.positions(x.shape)) for x, start in pairs}


def _effects(variables: Sequence[Node], squares: Squares) -> list[Node]:
    return group_effects([x for x in variables if x.size > 1], _forms(squares))


def _forms(squares: Squares) -> list[Affine]:
    return [form for _, form in squares]


def _at(values: Node, leaf: Node | None) -> Node:
    """Values by group, at each row; an element-wise expression stays one."""
    if not values.shape or leaf is None or leaf.op != "take":
        return values
    return gather(ops.broadcast(values, leaf.args[0].shape), leaf.args[1])


def shared_scale(squares: Squares, local: list[Node], wanted: bool) -> tuple[Node, list[Node]]:
    """The unknown factor of every precision, and the rest of each. It may differ by group if all variables do."""
    leaves = [next((leaf for x in local for leaf in mentions(form, x)), None) for _, form in squares]
    factors = [ops.factors_of(ops.core(square.weight)) for square, _ in squares]
    by_group = [
        f for fs, leaf in zip(factors, leaves, strict=True) if leaf is not None and leaf.op != "take" for f in fs
    ]
    shared = []
    for factor in dict.fromkeys([*factors[0], *by_group]) if wanted else ():
        fits = not factor.shape or (factor in by_group and factor.shape == local[0].shape)
        if factor.unknowns and fits and all(_at(factor, leaf) in fs for fs, leaf in zip(factors, leaves, strict=True)):
            shared.append(factor)
    scale = ops.mul(*shared)
    return scale, [
        ops.core(square.weight) / _at(scale, leaf) for (square, _), leaf in zip(squares, leaves, strict=True)
    ]


def residuals_of(
    square: Square, form: Affine, weight: Node, in_turn: list[Node], dense: list[Node], grouped: int
) -> Residuals:
    """The first `grouped` of the variables taken in turn are group effects; 0 stands for a lone variable."""
    leaves = [mentions(form, x) for x in in_turn]
    leaf = next((found[0] for found in leaves[: grouped or len(in_turn)] if found), None)
    slopes = [form.slopes[found[0]] if found else ops.ZERO for found in leaves]
    return Residuals(weight, square.shape, leaf, slopes, form.table(dense, square.shape) if dense else form.offset)
