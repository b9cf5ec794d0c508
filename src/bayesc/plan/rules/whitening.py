"""Writes each Gaussian process that cannot be integrated out in terms of independent standard Normals."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

import numpy as np

from bayesc import families
from bayesc.expr import Node, ops
from bayesc.plan.part import Free
from bayesc.plan.rules.interface import Rewrite

if TYPE_CHECKING:
    from bayesc.expr.operations.process import Sight
    from bayesc.families.laws.gaussian_process import GaussianProcess

_MOST_COMPILED = 100  # points, up to which a factorisation in machine code beats LAPACK's through Python


def rewritten(free: Free) -> Rewrite | None:
    if free.prior.name != "GaussianProcess":
        return None
    law, normals = cast("GaussianProcess", free.prior), ops.unknown(f"{free.name}.whitened", free.node.shape)
    return Rewrite(law.mean + _correlated(law.sight, normals), {normals: families.NORMAL(0, 1)})


def _correlated(prior: Sight, normals: Node) -> Node:
    from bayesc.expr.operations.process import NUGGET
    from bayesc.numerics.processes.dense import distances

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
