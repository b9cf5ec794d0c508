"""Finds the group effects of a Gaussian block: the vectors of which each row reads one element."""

from collections.abc import Sequence

import numpy as np

from bayesc.expr import Affine, Array, Node, element_index, variable_of
from bayesc.expr.reuse import reused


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


def _follows(form: Affine, variable: Node, chosen: list[Node]) -> bool:
    own = mentions(form, variable)
    if variable in form.matrices or len(own) > 1 or (chosen and variable.shape != chosen[0].shape):
        return False
    other = _index(form, chosen) if own else None
    return other is None or np.array_equal(element_index(own[0], own[0].shape), other)


def _index(form: Affine, variables: list[Node]) -> Array | None:
    return next((element_index(leaf, leaf.shape) for x in variables for leaf in mentions(form, x)), None)
