"""Writes each Gaussian process that cannot be integrated out in terms of independent standard Normals."""

from dataclasses import replace

import numpy as np

from bayesc import families
from bayesc.expr import Node, ops, substitute
from bayesc.expr.operations.process import NUGGET, Sight
from bayesc.families.laws.gaussian_process import Extension, GaussianProcess, NewPoints
from bayesc.model.graph import Graph
from bayesc.numerics.processes.dense import distances
from bayesc.plan import densities
from bayesc.plan.problem import Problem
from bayesc.plan.rules import process

_MOST_COMPILED = 100  # points, up to which a factorisation in machine code beats LAPACK's through Python


def with_extensions(graph: Graph) -> Graph:
    """Tells each process of the new points at which it is predicted."""
    quantities = dict(graph.quantities)
    for new in graph.having("prediction"):
        if isinstance(new.law, NewPoints) and isinstance(law := quantities[new.law.fitted].law, GaussianProcess):
            fitted_kernel = all(one.unknowns <= law.unknowns for one in new.law.prior.arguments)
            extension = Extension(new.name, new.law.own_mean, new.law.prior) if fitted_kernel else None
            law = GaussianProcess(law.mean, law.sight, law.labels, extension)
            quantities[new.law.fitted] = replace(quantities[new.law.fitted], law=law)
    return replace(graph, quantities=quantities)


def whiten(problem: Problem, collapsing: bool) -> dict[Node, Node]:
    """Changes the problem, and gives each such process in terms of what is left in it."""
    kept = {name for (name,) in process.candidates(problem)} if collapsing else set()
    definitions: dict[Node, Node] = {}
    for name in [name for name in problem.free if name not in kept]:
        x, law = problem.free[name].node, problem.free[name].prior
        if not isinstance(law, GaussianProcess):
            continue
        normals = ops.unknown(f"{name}.whitened", x.shape)
        value = {x: law.mean + _correlated(law.sight, normals)}
        problem.write_in(x, value[x])
        before = problem.free
        problem.free = {}
        for free in before.values():  # in the same order, as bounds and priors read only earlier unknowns
            if free.name == name:
                densities.add_priors(problem, [(normals, families.NORMAL(0, 1), None)])
            else:
                lower, upper = (substitute(bound, value) for bound in (free.lower, free.upper))
                prior = free.prior.map(lambda node, value=value: substitute(node, value))  # type: ignore[misc]
                problem.free[free.name] = replace(free, lower=lower, upper=upper, prior=prior)
        definitions |= value
    return definitions


def _correlated(prior: Sight, normals: Node) -> Node:
    if prior.process.largest > _MOST_COMPILED or prior.process.filtered:
        return ops.reshape(prior.coloured(ops.reshape(normals, (normals.size, 1))), normals.shape)
    pieces, stacks = [], prior.process.stacks
    for groups, members in stacks:
        apart, own = distances(prior.process.points[members]), ops.take(normals, members)
        arguments = [ops.take(one, groups[:, None, None]) if one.shape else one for one in prior.arguments]
        alike = not any(one.shape for one in arguments) and bool((apart == apart[0]).all())
        apart = apart[0] if alike else apart
        covariance = prior.process.kernel.covariance(ops, ops.as_node(apart), arguments)
        root = ops.cholesky(covariance + NUGGET * prior.process.kernel.variance(arguments) * np.eye(members.shape[1]))
        product = own @ ops.transpose(root) if alike else root @ ops.reshape(own, (*members.shape, 1))
        pieces.append(ops.reshape(product, (members.size,)))
    order = np.concatenate([members.ravel() for _, members in stacks])
    return ops.take(ops.concatenate(pieces), np.argsort(order))
