"""Standardises each latent by its conditional posterior, which spares a choice between centred and non-centred.

For an effect b with location m and scale s, a fixed observation y of precision h stands in for the likelihood, and the
sampler moves z in b = m + h (y - m) / p + z / sqrt(p), with p = h + 1 / s^2. That is an exact change of variables for
any h >= 0, so a poor stand-in costs only speed.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesc.expr import Node, derivative, interval, ops, substitute, substitute_all, variable_of, walk
from bayesc.families import Plain
from bayesc.families.domains.zero_sums import ZeroSums
from bayesc.families.nodes import is_infinite
from bayesc.plan.parameters.unconstrain import Change, Unconstrained
from bayesc.plan.part import Free, Part

_FEWEST_EFFECTS = 3
_MANY = 20  # dimensions, below which NUTS is as quick

_LONGEST_CHAINED = 6  # the work grows as the cube of the length


class _Effect(NamedTuple):
    """The effect that an unconstrained unknown stands for, with its prior, and the way back."""

    value: Node
    location: Node
    scale: Node
    unknown_of: Callable[[Node], Node]
    log_jacobian: Node = ops.ZERO  # of the unknown by the effect
    score: Node | None = None  # the gradient of the prior's log density, if it is not Normal
    chained: int = 0  # the length of vectors in which each element's location depends on the elements before it
    squares: Node | None = None  # the term of its prior that is the sum of the squares of value / scale


class Latent(NamedTuple):
    unknown: Node
    precision: Node  # the setting h
    observation: Node  # the setting y
    standardised: Node  # z, in terms of the unknowns before any is standardised
    prior: list[Node]  # the effect, and its prior's precision and score, in terms of the sampler's own


def suits_whitening(part: Part) -> bool:
    """Whether latents lean on each other, as in a series or a map, or are many."""
    vectors = [free for free in part.free if free.node.size >= _FEWEST_EFFECTS]
    linked = any(free.name in free.prior.unknowns or zero_sums(free) for free in vectors)
    return linked or part.dimension >= _MANY


def zero_sums(free: Free) -> ZeroSums | None:
    return structure if isinstance(structure := free.domain.structure, ZeroSums) else None


def standardise(scale: Unconstrained) -> tuple[list[Latent], dict[Node, Node], Node]:
    """The latents, what each unknown becomes (in which its own node now means z), and the log density of that."""
    latents, log_jacobians = [], []
    moved: dict[Node, Node] = {}
    shortcuts: dict[Node, Node] = {}
    for position, change in enumerate(scale.changes):
        effect = _effect(change, scale, scale.changes[:position])
        if effect is None:
            continue
        z, m, prior_precision = change.unknown, effect.location, effect.scale**-2
        h, y = (ops.unknown(f"{z.attr}{setting}", z.shape) for setting in "hy")
        p = h + prior_precision
        centre = m + h * (y - m) / p
        log_jacobian = ops.total(ops.broadcast(effect.log_jacobian - 0.5 * ops.log(p), z.shape))
        value = effect.unknown_of(centre + z * p**-0.5)
        if effect.squares is not None:  # which saves inverting the factor, and multiplying by it twice
            standard = (centre + z * p**-0.5) / effect.scale
            shortcuts[effect.squares] = substitute(ops.total_last(ops.broadcast(standard**2, z.shape)), moved)
        if effect.chained:  # each round settles one more element
            value = ops.broadcast(ops.ZERO, z.shape)
            for _ in range(effect.chained):
                value = substitute(centre, {z: value}) + z * p**-0.5
        moved[z], log_jacobian = substitute_all([value, log_jacobian], moved)
        log_jacobians.append(log_jacobian)
        score = (m - effect.value) * prior_precision if effect.score is None else effect.score
        prior = substitute_all([ops.broadcast(x, z.shape) for x in (effect.value, prior_precision, score)], moved)
        latents.append(Latent(z, h, y, (effect.value - centre) * p**0.5, prior))
    return latents, moved, ops.add(substitute(scale.log_density, moved | shortcuts), *log_jacobians)


def _effect(change: Change, scale: Unconstrained, earlier: tuple[Change, ...]) -> _Effect | None:
    free, unknown, prior = change.free, change.unknown, change.free.prior
    if not isinstance(prior, Plain) or not prior.unknowns <= {other.free.name for other in earlier}:
        return None
    untouched = free.lower is ops.ZERO if prior.family.support.lower == 0 else is_infinite(free.lower)
    if not prior.family.location_and_scale or not untouched or not is_infinite(free.upper):
        return None
    *_, location, spread = prior.args
    if not spread.unknowns:
        return _scaled_by_hand(unknown, prior, scale) if prior.name == "Normal" and not location.unknowns else None
    location, root = substitute_all([location, ops.cholesky(spread) if free.domain.rank else spread], scale.natural)
    if free.domain.rank:
        # The effects are the innovations: what each coordinate has beyond its regression on those before it.
        sd = ops.take(root, np.diagonal(ops.positions(root.shape), axis1=-2, axis2=-1))
        if (length := unknown.shape[-1]) <= _LONGEST_CHAINED:
            # The data speak of the coordinates themselves, so each has its regression as its location.
            slopes = -ops.inv(root) * ops.reshape(sd, (*sd.shape, 1)) * ops.as_node(np.tri(length, k=-1))
            return _Effect(unknown, location + _times(slopes, unknown - location), sd, lambda x: x, chained=length)
        innovations = _times(ops.inv(root), unknown - location) * sd
        squares = ops.mahalanobis(unknown - location, substitute(spread, scale.natural))
        return _Effect(innovations, ops.ZERO, sd, lambda effect: location + _times(root, effect / sd), squares=squares)
    if prior.name in ("Normal", "LogNormal"):
        return _Effect(unknown, location, root, lambda effect: effect)
    score = substitute(derivative(prior.log_density(free.node), free.node), scale.natural)
    return _Effect(unknown, location, root, lambda effect: effect, score=score)


def _times(matrix: Node, vectors: Node) -> Node:
    if matrix.ndim == 2:
        return vectors @ ops.transpose(matrix)
    return ops.reshape(matrix @ ops.reshape(vectors, (*vectors.shape, 1)), vectors.shape)


def _scaled_by_hand(unknown: Node, prior: Plain, scale: Unconstrained) -> _Effect | None:
    """A model that is written non-centred, as in `tau * z[g]`, has the effect `tau * z`."""
    scales = {
        change.unknown.attr
        for change in scale.changes
        if change.free.lower is ops.ZERO and not (change.free.prior.unknowns or change.free.upper.unknowns)
    }
    for node in walk([scale.log_density], lambda node: unknown.attr in node.unknowns) if unknown.size > 1 else ():
        if node.op == "mul" and any(arg.op in ("unknown", "take") and variable_of(arg) is unknown for arg in node.args):
            fitting = [arg for arg in node.args if arg.unknowns and arg.unknowns <= scales]
            factor = ops.mul(*(a for a in fitting if (not a.shape or unknown in node.args) and interval(a, {})[0] >= 0))
            if factor.unknowns and factor.shape in ((), unknown.shape):
                break
    else:
        return None
    location, sd = (factor * arg for arg in prior.args)
    return _Effect(factor * unknown, location, sd, lambda effect: effect / factor, -ops.log(factor))
