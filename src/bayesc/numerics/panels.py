"""Adaptive Clenshaw-Curtis quadrature: Chebyshev series on panels, for many integrals at once.

Arrays have one panel to a row. Each round of refinement is one call of the integrand.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from bayesc.numerics.arrays import Array, concatenated

GRADING = 4.0  # the ratio of one panel's width to the next, toward a pole or out into a tail
_FINEST = 1e-15  # a panel's width, beside its ends: a few doubles


class Chebyshev:
    """The polynomial through `count` Chebyshev points of a panel. Values and series run along the last axis."""

    def __init__(self, count: int, with_ends: bool = True) -> None:
        points = chebyshev.chebpts2(count) if with_ends else chebyshev.chebpts1(count)
        self.nodes = (points + 1) / 2  # on (0, 1); a series is in terms of (-1, 1)
        self.to_series = np.linalg.inv(chebyshev.chebvander(points, count - 1)).T
        self.to_integral = chebyshev.chebint(np.eye(count), lbnd=-1, axis=1)  # from a series to that of its integral
        self.term_means = self.to_integral.sum(axis=1) / 2
        self.weights = self.to_series @ self.term_means

    def places(self, low: Array, high: Array) -> Array:
        return low[:, None] * (1 - self.nodes) + high[:, None] * self.nodes

    def mean(self, values: Array) -> tuple[Array, Array]:
        """Over a panel, and its error: the series' last terms, or less if it is falling fast."""
        sizes, half = np.abs(values @ self.to_series), len(self.nodes) // 2
        last, middle = sizes[..., -3:].sum(axis=-1), sizes[..., half - 1 : half + 2].sum(axis=-1)
        return values @ self.weights, last * np.sqrt(np.fmin(last / (middle + 1e-300), 1))


class Panels(NamedTuple):
    owner: Array  # which integral each belongs to
    low: Array
    high: Array

    @staticmethod
    def between(edges: Array) -> "Panels":
        """From a row of ascending edges for each integral, which may repeat."""
        edges = np.atleast_2d(edges)
        owner, column = np.nonzero(edges[:, 1:] > edges[:, :-1])
        return Panels(owner, edges[owner, column], edges[owner, column + 1])

    def where(self, chosen: Array | slice) -> "Panels":
        return Panels(*(field[chosen] for field in self))


Measure = Callable[[Panels], tuple[Array, Array]]  # gives values and their errors, with a row for each panel
Cut = Callable[[Panels], Panels]


def halved(panels: Panels) -> Panels:
    owner, low, high = panels
    middle = low / 2 + high / 2
    return concatenated([Panels(owner, low, middle), Panels(owner, middle, high)])


def graded(panels: Panels, lower: float, upper: float) -> Panels:
    """Cut ever finer toward a bound or 0, where an integrand may have a pole. Far from those, halved."""
    parts = [panels.where(slice(0))]
    for owner, low, high in zip(*panels, strict=True):
        edges = _graded_edges(low, high, lower, upper)
        parts.append(Panels(np.full(len(edges) - 1, owner), edges[:-1], edges[1:]))
    return concatenated(parts)


def _graded_edges(low: float, high: float, lower: float, upper: float) -> Array:
    at_low, at_high = low in (lower, 0), high in (upper, 0)
    for pole in () if at_low or at_high else (lower, upper, 0.0):
        near, far = sorted((low - pole, high - pole), key=abs)
        if abs(far) > GRADING**2 * abs(near) and near * far > 0:
            pieces = min(int(np.log(far / near) / np.log(GRADING)), 16)
            return np.unique([low, high, *(pole + np.geomspace(near, far, pieces + 1)[1:-1])])
    if at_low == at_high:
        return np.array([low, low / 2 + high / 2, high])
    end, other = (low, high) if at_low else (high, low)
    tiny = abs(other - end) < 1e-12  # so the pole is real, and may go on for 300 powers of ten
    inner = end + (other - end) / GRADING ** np.arange(1, 17 if tiny and end == 0 else 4)
    return np.unique([low, high, *inner])


def refine(
    measure: Measure, panels: Panels, revise: Callable[[Panels, Array, Array], tuple[Array, Panels]], rounds: int = 2000
) -> tuple[Panels, Array, Array]:
    """The last panels, in no order, with their values and errors. `revise` says which to drop, and which to add."""
    values, errors = measure(panels)
    for _ in range(rounds):
        dropped, fresh = revise(panels, values, errors)
        if not len(fresh.owner):
            break
        kept, (new_values, new_errors) = ~dropped, measure(fresh)
        panels = concatenated([panels.where(kept), fresh])
        values, errors = np.concatenate([values[kept], new_values]), np.concatenate([errors[kept], new_errors])
    return panels, values, errors


def integrate(
    measure: Measure,
    panels: Panels,
    relative: float = 0.0,
    absolute: Array | float = 0.0,
    cut: Cut = halved,
    finest: float = 0.0,
    most_rough: int = 64,
) -> tuple[Panels, Array, Array]:
    """As `refine`, until each panel's error is within `absolute` plus `relative` times the size of its integral.

    `absolute` may have an entry for each integral. With several values to a panel, the first gives the size and the
    worst gives the error. An integral with more than `most_rough` rough panels is chasing noise, and is left as it is.
    """

    def revise(panels: Panels, values: Array, errors: Array) -> tuple[Array, Panels]:
        owner, low, high = panels
        sizes = np.bincount(owner, np.abs(values if values.ndim == 1 else values[:, 0]))
        allowed = relative * sizes[owner] + (absolute[owner] if isinstance(absolute, np.ndarray) else absolute)
        rough = (errors if errors.ndim == 1 else errors.max(axis=1)) > allowed
        rough &= high - low > np.maximum(finest, _FINEST * np.maximum(-low, high))
        rough &= np.bincount(owner, rough)[owner] <= most_rough
        return rough, cut(panels.where(rough))

    return refine(measure, panels, revise)
