"""Writes each Gaussian process that cannot be integrated out in terms of independent standard Normals."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

from bayesc import families
from bayesc.expr import ops
from bayesc.plan.part import Free
from bayesc.plan.rules.interface import Rewrite

if TYPE_CHECKING:
    from bayesc.families.laws.gaussian_process import GaussianProcess


def rewritten(free: Free) -> Rewrite | None:
    if free.prior.name != "GaussianProcess":
        return None
    law, normals = cast("GaussianProcess", free.prior), ops.unknown(f"{free.name}.whitened", free.node.shape)
    coloured = law.sight.coloured(ops.reshape(normals, (normals.size, 1)))
    return Rewrite(law.mean + ops.reshape(coloured, normals.shape), {normals: families.NORMAL(0, 1)})
