"""Least squares on a few unknowns, by SciPy's trust-region method from the best of many starts."""

from collections.abc import Callable

import numpy as np

from bayesc.numerics.arrays import Array

_STEP = 1e-6  # of a central difference: about the cube root of a rounding error
_RULED_OUT = 1e3  # stands for a residual that is not finite, where every start has one
_SOLVED = 1e-20  # a sum of squares whose terms are right to ten digits


@np.errstate(all="ignore")
def least_squares(residuals: Callable[[Array], Array], starts: Array, kept: int = 6, evaluations: int = 60) -> Array:
    """Points and residuals run along the last axis. A point with a residual that is not finite is ruled out."""
    from scipy import optimize

    def jacobian(point: Array) -> Array:
        steps = _STEP * np.eye(len(point))
        above, below = residuals(np.array([point + steps, point - steps]))
        return np.nan_to_num((above - below).T / (2 * _STEP), posinf=0, neginf=0)

    costs = np.nan_to_num(np.sum(residuals(starts) ** 2, axis=-1), nan=np.inf, posinf=np.inf)
    if costs.min() == np.inf:  # the other residuals may lead to where all are finite
        return least_squares(lambda x: _finite(residuals(x)), starts, kept, evaluations)
    best, least = starts[costs.argmin()], costs.min()
    for k in np.argsort(costs, kind="stable")[:kept]:
        if least > _SOLVED and costs[k] < np.inf:
            found = optimize.least_squares(residuals, starts[k], jacobian, xtol=1e-14, gtol=None, max_nfev=evaluations)
            if 2 * found.cost < least:
                best, least = found.x, 2 * found.cost
    return best


def _finite(residuals: Array) -> Array:
    return np.where(np.abs(residuals) < 1e100, residuals, _RULED_OUT)
