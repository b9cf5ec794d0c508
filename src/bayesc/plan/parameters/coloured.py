"""A Gaussian process in a latent field. Its values are a dense factor times standard Normals, which no row could hold.

So the values become unknowns too, and a Lagrange multiplier ties each of them to the Normals.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesc.expr import Node, ops, substitute, walk
from bayesc.expr.sparse import Entries
from bayesc.plan.part import Part

_MOST_WORK = 6e7  # the cubes of the processes' sizes: one of about 400 points


class Coloured(NamedTuple):
    """`values` stands for `node`, the product of the `factor` and the `normals`."""

    node: Node
    factor: Entries
    values: Node
    multipliers: Node
    normals: Node


def with_values(part: Part) -> tuple[Part, list[Coloured]]:
    """The new unknowns come last. A process whose factor would cost too much is left as it is."""
    processes, frees, own = [], list(part.free), {free.name: free for free in part.free}
    for node in walk([part.log_density], lambda node: bool(node.unknowns)):
        if node.op != "process_colour" or node.args[0].op != "reshape" or node.args[0].args[0].op != "unknown":
            continue
        if np.sum(np.bincount(node.attr.groups) ** 3.0) <= _MOST_WORK:
            from bayesc.expr.operations.process import factor_of

            normals, (rows, columns) = node.args[0].args[0], node.attr.factor_places
            factor = Entries(rows, columns, ops.ONE, factor_of(node))
            added = [ops.unknown(f"{normals.attr}.{role}", normals.shape) for role in ("values", "multipliers")]
            processes.append(Coloured(node, factor, added[0], added[1], normals))
            frees += [replace(own[normals.attr], node=x) for x in added]
    images = {one.node: ops.reshape(one.values, one.node.shape) for one in processes}
    return replace(part, free=tuple(frees), log_density=substitute(part.log_density, images)), processes
