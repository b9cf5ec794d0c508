"""Pareto smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry)."""

import math

import numpy as np
from scipy import special

from bayesc.expr import Array

_EVEN = 2.0  # weights within this many nats of one another have no tail that needs smoothing


@np.errstate(all="ignore")
def by_importance(log_densities: Array) -> tuple[Array, Array]:
    """From a row of draws for each observation: its log density given the others alone, and the Pareto shape."""
    least = log_densities.min(axis=-1)
    uneven = ~(log_densities.max(axis=-1) - least < _EVEN)
    ratios = least[:, None] - log_densities
    scores, shapes = least - np.log(np.exp(ratios, out=ratios).mean(axis=-1)), np.zeros(len(least))
    if uneven.any():
        log_weights, shapes[uneven] = smoothed(-log_densities[uneven])
        scores[uneven] = special.logsumexp(log_densities[uneven] + log_weights, axis=-1)
    return scores, shapes


def smoothed(log_ratios: Array) -> tuple[Array, Array]:
    """For each row: normalised log weights whose largest follow a fitted Pareto tail, and that tail's shape."""
    count = log_ratios.shape[-1]
    logs = log_ratios - log_ratios.max(axis=-1, keepdims=True)
    size = math.ceil(min(count / 5, 3 * math.sqrt(count)))
    if size < 5:
        return special.log_softmax(logs, axis=-1), np.zeros(len(logs))
    largest = np.argpartition(logs, -size - 1, axis=-1)[:, -size - 1 :]
    largest = np.take_along_axis(largest, np.argsort(np.take_along_axis(logs, largest, -1), axis=-1), -1)
    top = np.exp(np.take_along_axis(logs, largest, -1))
    cut, excess = top[:, :1], top[:, 1:] - top[:, :1]
    shape, scale = _generalised_pareto(excess)
    expected = cut + scale * np.expm1(-shape * np.log1p(-(np.arange(size) + 0.5) / size)) / shape
    tied = excess[:, size // 4 - 1, None] == 0  # ratios that take few values have no tail to fit
    np.put_along_axis(logs, largest[:, 1:], np.log(np.where(tied, top[:, 1:], np.minimum(expected, 1))), -1)
    shape = np.where(tied, np.where(cut > 1e-3, 0, np.inf), shape)
    return special.log_softmax(logs, axis=-1), shape[:, 0]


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
