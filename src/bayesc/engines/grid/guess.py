"""Where a lattice's mass is thought to lie, so that an expensive density need be interpolated well only there."""

import numpy as np
from scipy.special import softmax

from bayesc.engines.grid.target import Target
from bayesc.expr import Array
from bayesc.numerics import effort
from bayesc.numerics.optimise import Mode

WORTH_GUESSING = 1e5  # a cost, from which the terms that are saved repay the guess
_LEAST_SHARE = 0.02  # of its cost, that a point is charged
_TEMPERING = 0.5  # a power of the weights: errors then stay small far into the tails
_MOST_MISMATCH = 3.0  # a mean error under the true weights, over the root mean square under the guessed ones


class Guess:
    """The mode's Gaussian, stretched along each coordinate of `basis` by `stretches`, back and forward."""

    def __init__(self, target: Target, mode: Mode, basis: Array, stretches: Array) -> None:
        self._target, self._mode, self._basis, self._stretches = target, mode, basis, stretches
        self._is_told = False
        self.share = 1.0  # of the cost of its points, that the last lattice really took

    def log_density(self, points: Array, volumes: Array) -> Array:
        """If the guess proves poor, the density is interpolated again, for the weights that were found."""
        along = np.linalg.solve(self._basis, points - self._mode.point[:, None])
        along /= np.where(along < 0, self._stretches[:, :1], self._stretches[:, 1:])
        squares = np.square(np.linalg.solve(self._mode.root, self._basis @ along)).sum(0)
        guessed = softmax(np.log(volumes) - _TEMPERING * squares / 2)
        if not self._is_told:
            self._target.focus(points, guessed)
        logs, self._is_told = self._charged(points), True
        found = softmax(np.log(volumes) + logs)
        if not np.sum(found**2 / np.maximum(guessed, 1e-300)) > _MOST_MISMATCH**2:  # by Cauchy and Schwarz
            return logs
        self._target.focus(points, softmax(np.log(volumes) + _TEMPERING * logs))
        return self._charged(points)

    def _charged(self, points: Array) -> Array:
        spent, full = list[float](), points.shape[1] * self._target.cost
        with effort.heard_by(spent.append):
            logs = self._target.evaluate(points)
        self.share = min(1, _LEAST_SHARE + sum(spent) / full)
        self._target.charge(self.share * points.shape[1])
        return logs
