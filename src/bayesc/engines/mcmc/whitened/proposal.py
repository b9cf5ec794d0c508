"""The hyperparameters as a function of standard Normal coordinates, in which moves are proposed."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from bayesc.engines.mcmc.proposal import Lobe
from bayesc.expr import Array
from bayesc.numerics.jit import loop

_KNOTS = np.array([0.4, 0.8, 1.2, 1.6, 2.0, 2.3])
_LEAST_GROWTH, _FIRST_GROWTH, _WIDE_GROWTH = 0.03, 0.1, 0.35  # of the square, beside the slope
_LEAST_SLOPE = 0.3
_TAIL = 2.0  # beyond it, the cube of the excess is added


class Proposal(NamedTuple):
    """centre + root @ w, where w = u (slope + growth |u|) on each axis, with its own two numbers on each side of 0.

    That has exponential tails, as the logarithm of a scale does, and few enough numbers to fit from a short run.
    Such a run can miss a tail, so the farthest ones are heavier still.
    """

    centre: Array
    root: Array
    slopes: Array  # (axis, side)
    growths: Array

    @classmethod
    def around(cls, centre: Array, root: Array, wide: bool = False) -> "Proposal":
        """A `wide` one lets a pilot reach the tail of a scale, whose logarithm is about as skewed as it is broad."""
        ones, widths = np.ones((len(centre), 2)), np.linalg.norm(root, axis=0)[:, None]
        growths = widths.clip(_FIRST_GROWTH, _WIDE_GROWTH if wide else _FIRST_GROWTH) * ones
        return cls(np.array(centre), np.array(root, order="C"), ones, growths)

    def refit(self, points: Array) -> "Proposal":
        """To the moments and the quantiles of draws in rows."""
        if not len(self.centre):
            return self
        lobe = Lobe(self.centre, self.root).refit(points, np.full(len(points), 1 / len(points)), warp=False)
        white, ranks = np.sort(lobe.whiten(points).T), (len(points) * ndtr(np.outer([-1, 1], _KNOTS))).astype(int)
        medians = white[:, len(points) // 2]
        reaches = np.abs(white[:, ranks] - medians[:, None, None])
        ratios, spread = reaches / _KNOTS, _KNOTS - _KNOTS.mean()
        growths = np.maximum(ratios @ spread / (spread @ spread), _LEAST_GROWTH * ratios.mean(-1).clip(1))
        slopes = np.maximum(ratios.mean(-1) - growths * _KNOTS.mean(), _LEAST_SLOPE)
        arrays = (lobe.centre + lobe.root @ medians, lobe.root, slopes, growths)
        return Proposal(*map(np.ascontiguousarray, arrays))


def place(proposal: Proposal, u: Array, points: Array, column: int) -> float:
    """Fills in a column of hyperparameters. It returns their log density, less the constants of root and Normal."""
    log_density = 0.0
    for i in range(len(u)):
        points[i, column] = proposal.centre[i]
    for k in range(len(u)):
        slope, growth = proposal.slopes[k, int(u[k] > 0)], proposal.growths[k, int(u[k] > 0)] * abs(u[k])
        beyond = max(abs(u[k]) - _TAIL, 0.0)
        log_density -= 0.5 * u[k] ** 2 + math.log(slope + 2 * growth + 3 * beyond**2)
        warped = u[k] * (slope + growth) + math.copysign(beyond**3, u[k])
        for i in range(len(u)):
            points[i, column] += proposal.root[i, k] * warped
    return log_density


@loop
def place_all(proposal: Proposal, coordinates: Array, points: Array, log_densities: Array) -> None:
    for k in range(len(coordinates)):
        log_densities[k] = place(proposal, coordinates[k], points, k)
