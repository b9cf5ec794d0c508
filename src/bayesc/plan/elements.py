"""Vectors of unknowns whose elements share nothing: each element is a small problem of its own."""

import numpy as np

from bayesc.expr import Node, element_index, gather, leaves, ops, substitute, variable_of
from bayesc.plan.part import Factor, Free
from bayesc.plan.problem import Problem

_MOST_ELEMENTS = 500  # past it, one sampler is quicker than that many grids


def element_of(variable: Node, position: int) -> Node:
    return ops.unknown(f"{variable.attr}[{position}]")


def by_element(problem: Problem) -> list[Problem] | None:
    """One problem for each position, without the factors that hold no unknown; None if the elements are tied."""
    free = list(problem.free.values())
    shape = free[0].node.shape
    if any(one.node.shape != shape or one.domain.rank for one in free) or not 1 < free[0].node.size <= _MOST_ELEMENTS:
        return None
    factors = problem.holding(problem.free)
    owners = [_owners(factor.node) for factor in factors]
    arguments = [node for one in free for node in (one.lower, one.upper, *one.prior.nodes())]
    if any(owner is None for owner in owners) or any(_owners(node) is None for node in arguments if node.unknowns):
        return None

    problems = [Problem() for _ in range(free[0].node.size)]
    for position, own in enumerate(problems):
        own.warnings = problem.warnings

        def at(node: Node, position: int = position) -> Node:
            return _select(ops.broadcast(node, shape), ops.number(position), position)

        for one in free:
            own.declare(
                Free(element_of(one.node, position), one.domain, at(one.lower), at(one.upper), one.prior.map(at))
            )
        for factor, owner in zip(factors, owners, strict=True):
            rows = np.flatnonzero(owner == position)
            if len(rows):
                node = _select(factor.node, ops.as_node(rows if len(rows) > 1 else rows[0]), position)
                sources = tuple(f"{name}[{position}]" if name in problem.free else name for name in factor.sources)
                own.add(Factor(node, sources, factor.is_prior))
    return problems


def _owners(node: Node) -> np.ndarray | None:
    """For each entry of the node, the one position of the unknowns that it depends on."""
    mentions = leaves(node)
    if any(variable_of(leaf).op != "unknown" or (leaf.op == "take" and not leaf.args[1].settled) for leaf in mentions):
        return None
    first, *others = (element_index(leaf, node.shape) for leaf in mentions)
    return first if all(np.array_equal(first, other) for other in others) else None


def _select(node: Node, entries: Node, position: int) -> Node:
    chosen = gather(node, entries)
    own = {leaf: element_of(variable_of(leaf), position) for leaf in leaves(chosen)}
    return ops.broadcast(substitute(chosen, own), entries.shape)
