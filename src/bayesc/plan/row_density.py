"""The log density of each row of an observation, in the form that the rules and the statistics read."""

import math

from bayesc.expr import Node, ops, push_takes
from bayesc.families import Law
from bayesc.model.graph import Observation

_LARGE = 1e5


def _unfolded(node: Node) -> Node:
    """A large number as data, since folding it into its log-gamma would round away digits that later cancel."""
    return ops.data(repr(node), node.attr) if node.op == "number" and _LARGE < abs(node.attr) < math.inf else node


def unfolded_law(law: Law) -> Law:
    return law.map(_unfolded) if any(_unfolded(node) is not node for node in law.nodes()) else law


def row_density(observation: Observation) -> Node:
    """The weighted log density of each row."""
    density = push_takes(unfolded_law(observation.law).log_density(_unfolded(observation.value)))
    return density if observation.weight is None else ops.weigh(observation.weight, density)
