"""One distribution, from a function for its log density or its CDF, as Chebyshev series on panels that adapt to it."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import ArrayLike

from bayesc.errors import ImproperError
from bayesc.expr import Array
from bayesc.marginals import moments
from bayesc.marginals.intervals import Intervals
from bayesc.marginals.marginal import Marginal, Rowwise, quietly
from bayesc.numerics import panels
from bayesc.numerics.arrays import concatenated
from bayesc.numerics.panels import GRADING, Chebyshev, Measure, Panels
from bayesc.numerics.tails import verdict

Function = Callable[[Array], Array]

_TERMS = 20
_MOST_PANELS = 1500
_NARROWEST_GAP = 1e-3  # in an HDI, as a share of the spread: the accuracy that a grid's quantiles promise
_INNER, _WITH_ENDS = Chebyshev(_TERMS, with_ends=False), Chebyshev(_TERMS + 1)  # a density may be infinite at an end
_DERIVATIVE = chebyshev.chebder(np.eye(_TERMS + 1), axis=1)
_MASS = 2 * _INNER.term_means
_TO_VALUES = np.linalg.inv(_INNER.to_series)


@quietly
def from_log_density(
    function: Function, lower: float = -np.inf, upper: float = np.inf, near: ArrayLike = (), tolerance: float = 1e-11
) -> Marginal:
    """`function` takes a vector and may omit a constant. `near` are points that span the mass."""
    edges = _first_edges(lower, upper, near if np.size(near) else _search(function, lower, upper))
    seen = function(_INNER.places(edges[:-1], edges[1:]).ravel())
    peak = np.max(seen, where=np.isfinite(seen), initial=-np.inf)
    if peak == -np.inf:
        raise ImproperError("a density is zero wherever it was looked at", fix="check that the model allows the data")

    def measure(some: Panels) -> tuple[Array, Array]:
        x = _INNER.places(some.low, some.high)
        logs = np.reshape(function(x.ravel()), x.shape) - peak + np.log((some.high - some.low) / 2)[:, None]
        series = np.exp(np.where(logs < np.inf, np.minimum(logs, 600), -np.inf)) @ _INNER.to_series
        return series, np.abs(series[:, -3:]).sum(axis=1)

    return _adapted(measure, edges, lower, upper, tolerance, _MOST_PANELS)


@quietly
def from_cdf(
    function: Function,
    lower: float = -np.inf,
    upper: float = np.inf,
    near: ArrayLike = (),
    tolerance: float = 3e-10,
    rounds: int = _MOST_PANELS,
) -> Marginal:
    """`function` takes an ascending vector, once at first and once in each round of refinement.

    `near` are points that span the mass. `tolerance` must exceed the function's noise.
    """
    if not np.size(near):
        probes = _probes(lower, upper)
        near = probes[np.abs(function(probes) - 0.5) < 0.499]

    def measure(some: Panels) -> tuple[Array, Array]:
        x = _WITH_ENDS.places(some.low, some.high)
        mass, inside = (x >= upper).astype(float), (x > lower) & (x < upper)
        distinct, place = np.unique(x[inside], return_inverse=True)
        mass[inside] = function(distinct)[place]
        series = (mass - mass[:, :1]) @ _WITH_ENDS.to_series
        return series @ _DERIVATIVE, np.abs(series[:, -3:]).sum(axis=1)

    return _adapted(measure, _first_edges(lower, upper, near), lower, upper, tolerance, rounds, known_total=True)


def _probes(lower: float, upper: float) -> Array:
    steps = 10.0 ** np.arange(-30, 30, 0.25)
    x = np.unique(np.concatenate([-steps, steps, lower + steps, upper - steps, np.linspace(lower, upper, 65)]))
    return x[(x > lower) & (x < upper)]


def _search(function: Function, lower: float, upper: float) -> Array:
    """Points around the highest mass that a sweep over all scales can find."""
    x = _probes(lower, upper)
    for _ in range(12):
        logs = np.nan_to_num(function(x) + np.log(np.gradient(x)), nan=-np.inf, posinf=-np.inf)
        heavy = np.flatnonzero(logs > logs.max() - 6)
        if len(heavy) >= 6:
            break
        x = np.linspace(x[max(heavy[0] - 1, 0)], x[min(heavy[-1] + 1, len(x) - 1)], 65)
    return x[heavy]


def _first_edges(lower: float, upper: float, near: ArrayLike) -> Array:
    x = np.unique(np.asarray(near, dtype=float))
    x = x[(x > lower) & (x < upper)]
    if len(x) > 9:
        x = x[np.linspace(0, len(x) - 1, 9).round().astype(int)]
    if len(x) < 2:
        x = np.unique(np.clip([*x, *(x.sum() + np.array([-1, 1]) * (np.abs(x).sum() or 1))], lower, upper))
        x = x if len(x) > 1 else x + np.array([0, 1] if x[0] == lower else [-1, 0]) * max(1, abs(x[0]))
    # A bound that is far off is approached as a tail is, lest one wide panel miss the mass at its near end.
    width = x[-1] - x[0]
    outward = width * GRADING ** np.arange(2)
    x = np.concatenate([np.maximum(x[0] - outward, lower), x, np.minimum(x[-1] + outward, upper)])
    return np.unique(np.append(x, 0.0) if x.min() < 0 < x.max() else x)


def _adapted(
    measure: Measure, edges: Array, lower: float, upper: float, tolerance: float, rounds: int, known_total: bool = False
) -> Marginal:
    """`measure` gives the series of each panel's density in (-1, 1), and the error of its mass."""
    centre = np.median(edges)

    def total_of(series: Array) -> float:
        return 1.0 if known_total else np.abs(series @ _MASS).sum()

    def revise(old: Panels, series: Array, error: Array) -> tuple[Array, Panels]:
        _, left, right = old
        masses, allowed, size = np.abs(series @ _MASS), tolerance * total_of(series), np.maximum(-left, right)
        # Near a bound other than 0 the doubles are too coarse to place a narrow panel's points.
        finest = np.maximum(np.where((left == lower) | (right == upper), 1e-9, 1e-13) * size, 1e-280)
        rough = (error > allowed + 4e-16 * masses * size / (right - left)) & (right - left > finest)
        fresh = [panels.graded(old.where(rough), lower, upper)]
        for end, bound, mass in (
            (left.min(), lower, masses[left.argmin()]),
            (right.max(), upper, masses[left.argmax()]),
        ):
            reach = abs(end - centre) / (edges[-1] - edges[0])
            weighty = mass > allowed / (10 if known_total else max(1e3, min(reach, 1e30) ** 2))
            if end != bound and weighty and abs(end) < 1e140:
                further = centre + (end - centre) * GRADING ** np.arange(1, 3 if reach < 1e3 else 9)
                fresh.append(Panels.between(np.unique([end, *np.clip(further, lower, upper)])))
        return rough, concatenated(fresh) if len(left) < _MOST_PANELS else old.where(slice(0))

    last, series, error = panels.refine(measure, Panels.between(edges), revise, rounds)
    order = last.low.argsort()
    ends, series = np.append(last.low[order], last.high.max()), series[order]
    if known_total:
        _flatten_jumps(series)
    else:
        _complete_singular_ends(ends, series, error[order] > tolerance * total_of(series), lower, upper)
    return Piecewise(ends, series, lower, upper, floor=10 * tolerance if known_total else 0.0)


def _flatten_jumps(series: Array) -> None:
    """Across a jump in a CDF the series swings far below 0. Such a panel keeps its mass, spread evenly."""
    weights, masses = _weights(series), series @ _MASS
    swinging = np.abs(weights).sum(axis=1) > 1.01 * np.abs(masses)
    series[swinging] = 0.0
    series[swinging, 0] = masses[swinging] / 2


def _weights(series: Array) -> Array:
    """Each panel's mass, shared among its inner points."""
    return (series @ _TO_VALUES) * (2 * _INNER.weights)


def _complete_singular_ends(edges: Array, series: Array, unresolved: Array, lower: float, upper: float) -> None:
    """A panel that could be cut no finer takes the mass that the power law of its neighbours implies."""
    for bound, order in ((lower, slice(None)), (upper, slice(None, None, -1))):
        ends, inward = np.abs(edges[order] - bound), series[order]
        if ends[0] == 0 and unresolved[order][0] and len(inward) > 3:
            near, far = np.abs(inward[1] @ chebyshev.chebvander(np.array([-1.0, 1.0]), _TERMS - 1).T)[order]
            power = 1 + np.log(far / near) / np.log(ends[2] / ends[1])
            if 0 < power < 2:
                inward[0] = 0.0
                inward[0, 0] = (inward[1] @ _MASS) / np.expm1(power * np.log(ends[2] / ends[1])) / 2


class Piecewise(Rowwise):
    """A Chebyshev series for the density on each panel. Below `floor`, the mass of a panel is noise."""

    method = "grid"

    def __init__(self, edges: Array, series: Array, lower: float, upper: float, floor: float) -> None:
        self._number(())
        self._edges, self._bounds, self._floor = edges, (np.asarray(lower), np.asarray(upper)), floor
        self._series = series / (series @ _MASS).sum()
        self._integrals = self._series @ _INNER.to_integral
        # Where noise makes a CDF fall, the panels that follow make up for it, so that the rest of it is not shifted.
        masses = self._series @ _MASS
        owed = np.maximum.accumulate(masses.cumsum().clip(0)) - masses.cumsum()
        self._masses = np.maximum(masses + np.diff(owed, prepend=0), 0.0)
        self._below = np.append(0.0, self._masses.cumsum())
        self._above = np.append(self._masses[::-1].cumsum()[::-1], 0.0)

    def _panel(self, x: Array) -> tuple[Array, Array]:
        """The panel of each point, and the Chebyshev polynomials at its place there."""
        x = x + np.zeros(self.shape)
        panel = np.clip(np.searchsorted(self._edges, x, "right") - 1, 0, len(self._masses) - 1)
        share = np.clip((x - self._edges[panel]) / (self._edges[panel + 1] - self._edges[panel]), 0, 1)
        return panel, np.cos(np.arccos(2 * share - 1)[..., None] * np.arange(_TERMS + 1))

    def log_density_at(self, x: Array) -> Array:
        panel, terms = self._panel(x)
        density = 2 * np.vecdot(self._series[panel], terms[..., :-1]) / (self._edges[panel + 1] - self._edges[panel])
        return np.log(np.where((x >= self._edges[0]) & (x <= self._edges[-1]), np.maximum(density, 0.0), 0.0))

    def tail_at(self, x: Array, upper: bool) -> Array:
        panel, terms = self._panel(x)
        part = np.clip(np.vecdot(self._integrals[panel], terms), 0.0, self._masses[panel])
        mass = self._above[panel + 1] + (self._masses[panel] - part) if upper else self._below[panel] + part
        return np.where(x <= self._edges[0], upper, np.where(x >= self._edges[-1], not upper, np.minimum(mass, 1.0)))

    def rough_quantile(self, p: Array, upper: bool) -> tuple[Array, Array]:
        """Within the right panel, whose width is the scale."""
        sums, p = (-self._above, -p) if upper else (self._below, p)
        panel = np.clip(np.searchsorted(sums, p) - 1, 0, len(self._masses) - 1)
        share, width = np.nan_to_num((p - sums[panel]) / self._masses[panel]), np.diff(self._edges)[panel]
        return self._edges[panel] + width * np.clip(share, 0.01, 0.99), width

    def ends(self) -> tuple[Array, Array]:
        return self._bounds

    def quadrature_rule(self) -> tuple[Array, Array]:
        real = self._masses > self._floor / 100
        x = _INNER.places(self._edges[:-1], self._edges[1:])[real]
        return self._for_each(x), self._for_each(_weights(self._series[real]))

    def _moments(self) -> tuple[Array, Array]:
        """Which are infinite shows in the power by which the last panels of a tail lose mass."""
        centre, infinite = np.interp(0.5, self._below, self._edges), np.zeros((2, 2), bool)
        for bound, tail, sign in zip(self._bounds, (self._below, self._above), (-1, 1), strict=True):
            far = np.flatnonzero(
                (tail > max(self._floor, 1e-290)) & (tail < 1e-3) & (sign * (self._edges - centre) > 0)
            )
            far = far[::sign][: -4 if self._floor == 0 and len(far) > 8 else None][-3:]
            if np.isinf(bound) and len(far) == 3:
                distance = np.log(np.abs(self._edges[far] - centre))
                orders = np.array([[1.01], [2.02]])  # with a margin, since the tail is not followed to its end
                infinite[int(sign > 0)] = verdict(distance, np.log(tail[far]), orders * distance).suspect
        return moments.overruled(*super()._moments(), *infinite)

    def hdi_pieces(self, level: Array, tails: Array | None = None) -> Intervals:
        """Beside a pole the panels are so narrow that a CDF's noise shows as gaps in the density."""
        return (
            super().hdi_pieces(level, tails).merged(_NARROWEST_GAP * self._spread_of_middle() if self._floor else 0.0)
        )

    def _spread_of_middle(self) -> float:
        return float(np.diff(np.interp([0.2, 0.8], self._below, self._edges))[0])

    def landmarks(self) -> Array:
        real = self._masses > max(self._floor, 1e-12)
        return self._for_each(np.linspace(self._edges[:-1], self._edges[1:], 10, endpoint=False).T[real])

    def _for_each(self, values: Array) -> Array:
        return np.broadcast_to(values.reshape(-1, *(1,) * len(self.shape)), (values.size, *self.shape))
