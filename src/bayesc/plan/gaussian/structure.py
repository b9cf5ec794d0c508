"""Sorts the vectors of a Gaussian block into levels of groups, each of which lies inside the next."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesc.expr import Affine, Array, Node, element_index, gather, ops, variable_of
from bayesc.expr.reuse import reused


class Level(NamedTuple):
    """Variables over the same groups. `owners` gives the group here of each group of the level before."""

    variables: list[Node]
    owners: Node


def mentions(form: Affine, variable: Node) -> list[Node]:
    return [leaf for leaf in form.slopes if variable_of(leaf) is variable]


@reused
def group_effects(variables: Sequence[Node], forms: Sequence[Affine]) -> list[Node]:
    """The largest variable of which each row mentions one element, and the others that follow the same groups."""
    chosen: list[Node] = []
    for variable in sorted(variables, key=lambda x: -x.size):
        if all(_follows(form, variable, chosen) for form in forms):
            chosen.append(variable)
    return chosen


@reused
def levels_of(variables: Sequence[Node], forms: Sequence[Affine]) -> list[Level]:
    """From the finest. What is crossed with a level, or mentioned twice in a row, is in none."""
    levels: list[Level] = []
    left, count = [x for x in variables if x.size > 1], 0
    groups: list[Array | None] = [None] * len(forms)  # of each form's rows, in the last level
    while chosen := group_effects([x for x in left if _owners([x], forms, groups, count) is not None], forms):
        if (owners := _owners(chosen, forms, groups, count)) is None:
            break
        levels.append(Level(chosen, ops.as_node(owners)))
        left, count = [x for x in left if x not in chosen], chosen[0].size
        if not left:
            break
        groups = [
            _index(form, chosen) if index is None else owners[index] for form, index in zip(forms, groups, strict=True)
        ]
    return levels


@reused
def coarsened(leaf: Node | None, finer: Level, level: Level) -> Node | None:
    """A mention of the finer level, as one of the next."""
    if leaf is None or variable_of(leaf) not in finer.variables:
        return leaf
    return ops.take(level.variables[0], level.owners.value[element_index(leaf, leaf.shape)])


@reused
def spread_over(variable: Node, coarser: Node, values: Node, levels: Sequence[Level]) -> Node:
    """For each element of `variable`, the one of `values` that belongs to its group in `coarser`."""
    first, last = (next((k for k, one in enumerate(levels) if x in one.variables), 0) for x in (variable, coarser))
    if last <= first:
        return values
    index = ops.positions(variable.shape)
    for level in levels[first + 1 : last + 1]:
        index = level.owners.value[index]
    return gather(ops.broadcast(values, coarser.shape), index)


def _follows(form: Affine, variable: Node, chosen: list[Node]) -> bool:
    own = mentions(form, variable)
    if variable in form.matrices or len(own) > 1 or (chosen and variable.shape != chosen[0].shape):
        return False
    other = _index(form, chosen) if own else None
    return other is None or np.array_equal(element_index(own[0], own[0].shape), other)


def _index(form: Affine, variables: list[Node]) -> Array | None:
    return next((element_index(leaf, leaf.shape) for x in variables for leaf in mentions(form, x)), None)


def _owners(variables: list[Node], forms: Sequence[Affine], groups: list[Array | None], count: int) -> Array | None:
    """None unless all the rows of a group mention the same element of the variables."""
    indices = ((group, _index(form, variables)) for group, form in zip(groups, forms, strict=True) if group is not None)
    pairs = [np.broadcast_arrays(group, index) for group, index in indices if index is not None]
    owners = np.zeros(count, np.intp)
    for group, index in pairs:
        owners[group] = index
    return owners if all(np.array_equal(owners[group], index) for group, index in pairs) else None
