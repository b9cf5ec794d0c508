"""Puts a Normal family in the place of each Gaussian process, with no more of its covariance than is needed."""

from typing import Any

import numpy as np

from bayesc import families
from bayesc.expr import Node, gather, ops, push_takes, substitute, walk
from bayesc.expr.sparse import sparse_affine
from bayesc.plan.part import Conditional
from bayesc.queries.closed.normals import standardised
from bayesc.queries.network import Network

_FEW = 6  # elements; no quadrature takes more


def _laws(node: Node, network: Network) -> dict[Node, Any]:
    """Each is a `ProcessValues`, which is known by its name so that only a model with one loads it."""
    return {one.node: one.law for one in network.conditionals(node) if one.law.name == "GaussianProcess"}


def for_each_element(node: Node, network: Network) -> tuple[Node, Network]:
    """An expression of which each element has the law of the node's, although they may not have it together."""
    for x, law in reversed(_laws(node, network).items()):
        whole, inner = standardised(node, network.adding(Conditional(x, families.NORMAL(*law.elements()))))
        whole, z = _without_concatenations(whole), ops.unknown(f"{x.attr}\n", x.shape)
        if any(z.attr in one.law.unknowns for one in inner.conditionals(whole)):
            break
        if (form := sparse_affine(whole, [z])) is None:
            break
        if len(np.unique(form.rows)) == len(form.rows):
            places = np.zeros(whole.size, np.intp)
            places[form.rows] = form.columns
            slopes = ops.segment_sum(form.coefficients, form.rows, (whole.size,))
            node, network = ops.reshape(form.offset + slopes * ops.take(z, places), node.shape), inner
        elif joint := law.joint():
            network = network.adding(Conditional(x, families.MV_NORMAL(*joint)))
    return node, network


def with_few_elements(node: Node, network: Network) -> tuple[Node, Network]:
    """Where an expression reads just a few elements of such a variable, with an MvNormal of those in its place."""
    for x, law in reversed(_laws(node, network).items()):
        if any(x.attr in one.law.unknowns for one in network.conditionals(node)):
            continue
        written = push_takes(_without_concatenations(node))
        readers = [part for part in walk([written], lambda part: bool(part.unknowns)) if x in part.args]
        if not readers or not all(part.op == "take" and part.args[1].settled for part in readers):
            continue
        chosen = np.unique(np.concatenate([part.args[1].value.ravel() for part in readers])).astype(np.intp)
        if len(chosen) <= _FEW and (joint := law.joint(chosen)):
            few = ops.unknown(f"{x.attr}\n\n", chosen.shape)
            moved = {part: ops.take(few, np.searchsorted(chosen, part.args[1].value)) for part in readers}
            others = [one for one in network.conditionals(node) if one.node is not x]
            node, network = (
                substitute(written, moved),
                network.holding([*others, Conditional(few, families.MV_NORMAL(*joint))]),
            )
    return node, network


def _without_concatenations(root: Node) -> Node:
    """Picks from fitted and new points, laid end to end, as sums of picks from each, which need no dense matrix."""
    sums = {}
    for node in walk([root], lambda node: bool(node.unknowns)):
        whole = node.args[0] if node.op == "take" and node.unknowns and node.args[1].settled else node
        if whole is not node and whole.op == "concatenate" and whole.ndim == 1:
            index, terms = node.args[1].value.astype(np.intp), []
            for part in whole.args:
                if (inside := (index >= 0) & (index < part.size)).any():
                    terms.append(inside.astype(float) * gather(part, ops.as_node(np.where(inside, index, 0))))
                index = index - part.size
            sums[node] = ops.broadcast(ops.add(*terms), node.shape)
    return substitute(root, sums) if sums else root
