"""The rule on one panel of a line: Clenshaw-Curtis, or Euler-Maclaurin for integers. Arrays have a panel to a row."""

import math

import numpy as np
from numpy.polynomial import chebyshev

from bayesc.numerics.arrays import Array
from bayesc.numerics.panels import Chebyshev

ORDER = 8
STEPS = np.arange(ORDER + 1)
RULE = Chebyshev(ORDER + 1)  # both ends are nodes, so a wall cannot hide beyond the last one
_EVEN = STEPS % 2 == 0
FEWEST_STRIDED = 256  # integers in a panel; fewer are all listed, if they are of any account


def nodes(lower: Array, upper: Array, integer: bool) -> Array:
    """A short panel of integers has every one of them, and then repeats the last."""
    lower, upper = lower[:, None], upper[:, None]
    at = lower + (upper - lower) * RULE.nodes
    if integer:
        at = np.maximum(np.minimum(np.round(at), upper - STEPS[::-1]), np.minimum(lower + STEPS, upper))
    return at


def weights(at: Array, integer: bool) -> Array:
    """Panels share their ends, so an integer there counts half."""
    widths = at[:, -1:] - at[:, :1]
    if not integer:
        return widths * RULE.weights
    steps = np.diff(at, axis=1, prepend=at[:, :1], append=at[:, -1:])
    found = (steps[:, 1:] + steps[:, :-1]) / 2
    wide = widths[:, 0] >= FEWEST_STRIDED
    if wide.any():
        # The sums of the Chebyshev polynomials, by the Euler-Maclaurin formula.
        sums = widths[wide] * RULE.term_means + _EVEN * STEPS**2 / (3 * widths[wide])
        found[wide] = np.linalg.solve(_basis(at[wide]).mT, sums[:, :, None])[:, :, 0]
    return found


def series(at: Array, values: Array, integer: bool) -> Array:
    """The Chebyshev coefficients of the polynomial through the values, which may have further axes."""
    columns = values.reshape(*at.shape, math.prod(values.shape[2:]))
    found = RULE.to_series.T @ columns if columns.shape[2] > 1 else columns[:, :, 0] @ RULE.to_series
    found = found.reshape(columns.shape)
    if integer and (wide := at[:, -1] - at[:, 0] > ORDER).any():
        found[wide] = np.linalg.solve(_basis(at[wide]), columns[wide])
    return found.reshape(values.shape)


def errors(at: Array, values: Array, integer: bool) -> Array:
    """The error of the rule, for the worst of the functions in the last axis of `values`."""
    widths = at[:, -1] - at[:, 0]
    sizes = np.abs(series(at, values, integer)[:, -4:]).max(2)
    before, last = sizes[:, 0] + sizes[:, 1], sizes[:, 2] + sizes[:, 3]
    # Where the series falls fast, the rule is far better than its last terms; at a kink it is not.
    estimate = widths * last * np.clip(0.5 * (last / (before + 1e-300)) ** 2, 0.003, 0.3)
    if not integer:
        return estimate
    estimate = np.where(widths < FEWEST_STRIDED, widths * np.abs(values).max((1, 2)), estimate)
    return np.where(widths <= ORDER, 0, estimate)


def _basis(at: Array) -> Array:
    return chebyshev.chebvander(2 * (at - at[:, :1]) / (at[:, -1:] - at[:, :1]) - 1, ORDER)
