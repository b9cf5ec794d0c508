"""Standardises each Normal latent by its conditional posterior, which spares a choice between centred and not.

For b ~ Normal(m, s), a fixed observation y of precision h stands in for the likelihood, and the sampler moves z in
b = m + h (y - m) / p + z / sqrt(p), with p = h + 1 / s^2. That is an exact change of variables for any h >= 0, so a
poor stand-in costs only speed.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesc.expr import Node, interval, ops, substitute, substitute_all, variable_of, walk
from bayesc.families import Plain
from bayesc.families.nodes import is_infinite
from bayesc.plan.unconstrain import Change, Unconstrained


class _Normal(NamedTuple):
    """The effect `b` that an unconstrained unknown stands for, with its prior, and the way back."""

    effect: Node
    mean: Node
    sd: Node
    unknown_of: Callable[[Node], Node]
    log_slope: Node = ops.ZERO  # of the unknown by the effect


class Latent(NamedTuple):
    """The expressions are of the unconstrained unknowns before any is standardised, and of the two settings."""

    unknown: Node
    precision: Node  # the setting h
    observation: Node  # the setting y
    standardised: Node  # z
    effect: Node
    mean: Node
    prior_precision: Node


def standardise(scale: Unconstrained) -> tuple[list[Latent], dict[Node, Node], Node]:
    """The latents, what each unknown becomes (in which its own node now means z), and the log density of that."""
    latents, log_slopes = [], []
    moved: dict[Node, Node] = {}
    for change in scale.changes:
        normal = _as_normal(change, scale)
        if normal is None:
            continue
        z = change.unknown
        h, y = (ops.unknown(f"{z.attr}{setting}", z.shape) for setting in "hy")
        p = h + normal.sd**-2
        centre = normal.mean + h * (y - normal.mean) / p
        latents.append(Latent(z, h, y, (normal.effect - centre) * p**0.5, normal.effect, normal.mean, normal.sd**-2))
        log_slope = ops.total(ops.broadcast(normal.log_slope - 0.5 * ops.log(p), z.shape))
        moved[z], log_slope = substitute_all([normal.unknown_of(centre + z * p**-0.5), log_slope], moved)
        log_slopes.append(log_slope)
    return latents, moved, ops.add(substitute(scale.log_density, moved), *log_slopes)


def _as_normal(change: Change, scale: Unconstrained) -> _Normal | None:
    free, unknown, prior = change.free, change.unknown, change.free.prior
    earlier = scale.changes[: [other.unknown for other in scale.changes].index(unknown)]
    if not isinstance(prior, Plain) or not prior.unknowns <= {other.free.name for other in earlier}:
        return None
    untouched = free.lower is ops.ZERO if prior.name == "LogNormal" else is_infinite(free.lower)
    if prior.name not in ("Normal", "LogNormal", "MvNormal") or not untouched or not is_infinite(free.upper):
        return None
    mean, spread = prior.args
    if not spread.unknowns:
        return _scaled_by_hand(change, scale, earlier) if prior.name == "Normal" and not mean.unknowns else None
    mean, root = substitute_all([mean, ops.cholesky(spread) if prior.name == "MvNormal" else spread], scale.natural)
    if prior.name != "MvNormal":
        return _Normal(unknown, mean, root, lambda effect: effect)
    # The effects are the innovations: what each coordinate has beyond its regression on those before it.
    sd = ops.take(root, np.diagonal(ops.positions(root.shape), axis1=-2, axis2=-1))
    effect = _times(ops.inv(root), unknown - mean) * sd
    return _Normal(effect, ops.ZERO, sd, lambda effect: mean + _times(root, effect / sd))


def _times(matrix: Node, vectors: Node) -> Node:
    if matrix.ndim == 2:
        return vectors @ ops.transpose(matrix)
    return ops.reshape(matrix @ ops.reshape(vectors, (*vectors.shape, 1)), vectors.shape)


def _scaled_by_hand(change: Change, scale: Unconstrained, earlier: tuple[Change, ...]) -> _Normal | None:
    """A model that is written non-centred, as in `tau * z[g]`, has the effect `tau * z`."""
    unknown = change.unknown
    if unknown.size == 1 or not isinstance(prior := change.free.prior, Plain):
        return None
    # The order of statements does not matter, so the multiplier may be any unknown that is not itself standardised.
    allowed = {other.unknown.attr for other in scale.changes if other in earlier or other.free.domain.lower == 0}
    allowed -= {other.unknown.attr for other in scale.changes if other not in earlier and other.free.prior.unknowns}
    for node in walk([scale.log_density], lambda node: unknown.attr in node.unknowns):
        if node.op == "mul" and any(arg.op in ("unknown", "take") and variable_of(arg) is unknown for arg in node.args):
            fitting = [arg for arg in node.args if arg.unknowns and arg.unknowns <= allowed]
            factor = ops.mul(*(a for a in fitting if (not a.shape or unknown in node.args) and interval(a, {})[0] >= 0))
            if factor.unknowns and factor.shape in ((), unknown.shape):
                mean, sd = (factor * arg for arg in prior.args)
                return _Normal(factor * unknown, mean, sd, lambda effect, by=factor: effect / by, -ops.log(factor))  # type: ignore[misc]
    return None
