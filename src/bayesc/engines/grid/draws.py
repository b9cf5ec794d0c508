"""Joint draws. Nodes drawn by weight have the right moments but stand in rows; Metropolis steps spread them out."""

import numpy as np

from bayesc.engines.grid.posterior import Posterior
from bayesc.expr import Array

_STRIDES = np.array([0.6, 0.15, 0.6, 2.0, 0.03])  # in standard deviations


def draw_points(posterior: Posterior, count: int, rng: np.random.Generator) -> Array:
    target = posterior.target
    chosen = rng.choice(len(posterior.weights), count, p=posterior.weights)
    points = posterior.points[:, chosen]
    if target.integer.all() and not posterior.strided:
        return points
    root = posterior.layout.modes[0].root * np.where(target.integer, posterior.strided * 30, 1)
    target.begin()
    height = target.log_density(points)
    for stride in _STRIDES:
        moved = points + stride * root @ rng.standard_normal(points.shape)
        moved[target.integer] = np.round(moved[target.integer])
        target.begin()
        there = target.log_density(moved)
        taken = there - height > -rng.standard_exponential(count)
        points, height = np.where(taken, moved, points), np.where(taken, there, height)
    return points
