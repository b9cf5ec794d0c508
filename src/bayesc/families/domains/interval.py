"""The map from the real line onto an interval: the identity, an exponential or a logistic, by which ends are finite."""

import numpy as np

from bayesc.expr import Array, Node, ops
from bayesc.expr.reuse import reused
from bayesc.families.domains.structure import Image


@reused
def from_line(z: Node, lower: Node, upper: Node) -> Image:
    """Each element's map rises."""
    kinds = 2 * _finite(lower) + _finite(upper)
    present = sorted(set(kinds.ravel().tolist()))
    value, log_jacobian = _onto_interval(present[0], z, lower, upper)
    for kind in present[1:]:
        # The branch not taken stays finite, or it would spoil a gradient.
        here = ops.as_node((kinds == kind).astype(float))
        other = _onto_interval(kind, ops.where(here, z, 0), ops.where(here, lower, 0), ops.where(here, upper, 1))
        value, log_jacobian = ops.where(here, other[0], value), ops.where(here, other[1], log_jacobian)
    shortcuts = [(ops.abs, value)] if lower is ops.ZERO else []  # so that log(abs(x)) is z, as log(x) is
    return Image(value, ops.total(ops.broadcast(log_jacobian, z.shape)), shortcuts)


def _onto_interval(kind: int, z: Node, lower: Node, upper: Node) -> tuple[Node, Node]:
    if kind == 0:
        return z, ops.ZERO
    if kind == 1:
        return upper - ops.exp(-z), -z
    if kind == 2:
        return lower + ops.exp(z), z
    width = upper - lower
    return lower + width * ops.logistic(z), ops.log(width) - ops.softplus(z) - ops.softplus(-z)


def to_line(x: Array, lower: Array, upper: Array) -> Array:
    below, above = np.isfinite(lower), np.isfinite(upper)
    logs = np.where(below, np.log(x - lower), 0) - np.where(above, np.log(upper - x), 0)
    return np.where(below | above, logs, x)


def _finite(bound: Node) -> Array:
    return np.isfinite(bound.value) if bound.settled else np.asarray(True)
