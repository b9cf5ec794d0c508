"""Pareto smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry)."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesc.expr import Array

_EVEN = math.exp(-2)  # weights within two nats of one another have no tail to judge


class Estimates(NamedTuple):
    scores: Array  # each observation's log density given the others alone
    shapes: Array  # of the Pareto tail of its weights
    variances: Array  # of the scores, from one set of draws to another


@np.errstate(all="ignore")
def by_importance(log_densities: Array) -> Estimates:
    """From a row of draws for each observation.

    The log of a mean is low by half its variance. That is nothing for one row, but it adds up over many, and so does
    the bias of smoothing. So the first is taken off, and only weights that waste half of the draws are smoothed.
    """
    count, least = log_densities.shape[-1], log_densities.min(axis=-1)
    weights = np.exp(least[:, None] - log_densities)
    total, size = weights.sum(axis=-1), math.ceil(min(count / 5, 3 * math.sqrt(count)))
    variances = np.vecdot(weights, weights) / total**2 - 1 / count
    scores, shapes = least - np.log(total / count) - variances / 2, np.zeros(len(least))
    if size >= 5 and len(uneven := np.flatnonzero(~(weights.min(axis=-1) > _EVEN))):
        ordered = np.partition(weights[uneven], -size - 1, axis=-1)
        top = np.sort(np.maximum(ordered[:, -size - 1 :], 1e-300), axis=-1)
        tail, shapes[uneven] = smoothed(top)
        mean = (count - size + (tail / top[:, 1:]).sum(axis=-1)) / (ordered[:, :-size].sum(axis=-1) + tail.sum(axis=-1))
        scores[uneven] = np.where(variances[uneven] * count > 1, least[uneven] + np.log(mean), scores[uneven])
    return Estimates(scores, shapes, variances)


def smoothed(top: Array) -> tuple[Array, Array]:
    """Of ascending rows that end at 1: all but the first weight as a fitted Pareto tail has them, and its shape."""
    cut, excess, size = top[:, :1], top[:, 1:] - top[:, :1], top.shape[-1] - 1
    shape, scale = _generalised_pareto(excess)
    expected = cut + scale * np.expm1(-shape * np.log1p(-(np.arange(size) + 0.5) / size)) / shape
    tied = excess[:, size // 4 - 1, None] == 0  # weights that take few values have no tail to fit
    shape = np.where(tied, np.where(cut > 1e-3, 0, np.inf), shape)
    return np.where(tied, top[:, 1:], np.minimum(expected, 1)), shape[:, 0]


def _generalised_pareto(excess: Array) -> tuple[Array, Array]:
    """Zhang and Stephens's estimate from ascending rows, with the shape drawn a little toward 0.5."""
    size = excess.shape[-1]
    points = 30 + int(math.sqrt(size))
    spread = 1 - np.sqrt(points / (np.arange(points) + 0.5))
    candidates = 1 / excess[:, -1:] + spread / (3 * excess[:, int(size / 4 + 0.5) - 1, None])
    shapes = np.log1p(-candidates[..., None] * excess[:, None]).mean(axis=-1)
    weights = special.softmax(size * (np.log(-candidates / shapes) - shapes - 1), axis=-1)
    best = np.sum(weights * candidates, axis=-1, keepdims=True)
    shape = np.log1p(-best * excess).mean(axis=-1, keepdims=True)
    return (size * shape + 5) / (size + 10), -shape / best
