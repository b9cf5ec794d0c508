"""Expectations over a continuous variable, by adaptive Clenshaw-Curtis quadrature.

It is integrated over its normal score, which makes any width, skew or singular end look alike.
"""

import numpy as np
from scipy import special

from bayesc.expr import Array
from bayesc.marginals import Marginal
from bayesc.numerics import panels, tails
from bayesc.numerics.grouping import kinds_of_row
from bayesc.numerics.panels import Panels
from bayesc.queries.integrate.batches import (
    FAINTEST_END,
    NEGLIGIBLE,
    Batch,
    Integrand,
    at_scores,
    score_density,
    scores_of,
)

_TOLERANCE = 1e-10  # of one panel, so that three nested integrals still give the 1e-7 of the manual
RULE = panels.Chebyshev(25)
NODES = np.clip(RULE.nodes, 1e-12, 1 - 1e-12)  # the ends move in a little, to be on the right side of a jump
_INNER, _BULK, _REACH = 3.6, 8.3, 30.0  # normal scores, with 2e-4, 5e-17 and 5e-198 beyond them
_EDGES = np.array([-_REACH, -23, -17, -12, -_BULK, -_INNER, 0, _INNER, _BULK, 12, 17, 23, _REACH])
_MOST_DRIFT = 0.9  # of the power of a tail; at 1 its integral diverges
_UNSEEN = 1e-13  # a share of an integral: well within the 1e-12 that its error allows for rounding
_FINEST = 1e-13  # a score has no more digits


class _Integrals:
    """Running totals for each problem."""

    def __init__(self, batch: Batch, f: Integrand, poles: Array, floor: float) -> None:
        self.batch, self.f, self.poles, self.floor, self.count = batch, f, poles, floor, len(batch.kind)
        self.value, self.error, self.size, self.undefined = np.zeros((4, self.count))

    def add(self, owner: Array, value: Array, error: Array) -> None:
        self.value += np.bincount(owner, value, self.count)
        self.error += np.bincount(owner, np.where(np.isfinite(value), error, 0), self.count)
        self.size += np.bincount(owner, np.abs(value), self.count)

    def sample(self, some: Panels, nodes: Array) -> tuple[Array, Array]:
        """The integrand and the normal density within some panels. Problems that share a panel share its quantiles."""
        owner, low, high = some
        kind = self.batch.kind[owner]
        first, which = kinds_of_row([kind, low, high], len(owner))
        z = low[first, None] + (high - low)[first, None] * nodes
        x = at_scores(self.batch.kinds[kind[first, None]], z)[which]
        values = self.f(x, owner[:, None])
        for pole in self.poles[owner].T:  # a node that is rounded onto one has no mass, and `add_poles` judges it
            values[np.isinf(values) & (np.abs(x - pole[:, None]) <= _FINEST * np.abs(x))] = 0
        return values, score_density(z)[which]

    def measure(self, some: Panels) -> tuple[Array, Array]:
        """Each panel's integral and the mass in which the integrand is undefined; and the error of the first."""
        values, density = self.sample(some, NODES)
        values[:, [0, -1]] = np.where(np.isfinite(values[:, [0, -1]]), values[:, [0, -1]], values[:, [1, -2]])
        width, missing = some.high - some.low, np.isnan(values)
        mean, error = RULE.mean(np.where(missing, 0, values * density))
        return width[:, None] * np.column_stack([mean, (missing * density) @ RULE.weights]), width * error

    def add_panels(self, first: Panels) -> None:
        if len(first.owner):
            absolute = _TOLERANCE * self.size + self.floor
            last, values, errors = panels.integrate(self.measure, first, _TOLERANCE, absolute, finest=_FINEST)
            self.add(last.owner, values[:, 0], errors)
            self.undefined += np.bincount(last.owner, values[:, 1], self.count)

    def add_tail(self, side: int, end: Array) -> None:
        """Continues the integrand beyond the score `end` as a power of the tail's probability, which may diverge."""
        kinds, kind, owner = self.batch.kinds[:, None], self.batch.kind, np.arange(self.count)
        log_tail = special.log_ndtr(-side * end)[:, None] * np.array([1, 0.95, 0.9])
        x = at_scores(kinds, -side * special.ndtri_exp(log_tail))
        log_tail = (kinds.log_sf(x) if side > 0 else kinds.log_cdf(x))[kind]  # again, since `x` has been rounded
        bound = self.batch.support()[side > 0]
        values = self.f(np.column_stack([x[kind], np.where(np.isinf(bound), x[kind, 0], bound)]), owner[:, None])
        mass, step = np.exp(log_tail[:, 0]), np.diff(log_tail)
        logs = np.log(np.abs(values[:, :3]))
        powers = np.nan_to_num(-np.diff(logs) / step, nan=0, posinf=0, neginf=0)
        edge, spare = np.nan_to_num(values[:, 0] * mass, posinf=np.inf, neginf=-np.inf), 1 - powers[:, 0]
        endless = spare <= 0
        if (spare < 0.5).any():  # else even the variance is finite
            endless |= tails.verdict(-log_tail[:, ::-1], log_tail[:, ::-1], logs[:, ::-1]).suspect
        tail = np.where(endless, np.where(np.abs(edge) > FAINTEST_END, edge * np.inf, 0), edge / spare)
        drift = np.nan_to_num(-np.diff(powers)[:, 0] / step[:, 0] / spare**2)  # it is 1 / k for a factor log(p)^-k
        tail /= 1 - np.where((np.abs(drift) < _MOST_DRIFT) & (np.abs(drift) * spare**2 > _FINEST), drift, 0)
        error = np.abs(tail) * np.fmin(np.abs(drift), 1)
        # Nothing diverges toward a bound at which it is finite, but what it does on the way there is out of sight.
        regular, change = np.isfinite(bound + values[:, 0] + values[:, 3]), (values[:, 3] - values[:, 0]) * mass / 2
        self.add(owner, np.where(regular, edge + change, tail), np.where(regular, np.abs(change), error))

    def add_poles(self) -> None:
        """A pole inside the support makes the integral diverge, however little mass is near it."""
        lower, upper = self.batch.support()
        owner, column = np.nonzero((lower[:, None] < self.poles) & (self.poles < upper[:, None]))
        if len(owner):
            at, law = self.poles[owner, column], self.batch.of(owner)
            scale = np.maximum(1e-3 * np.abs(at), np.abs(law.median() - at) + law.isf(0.25) - law.quantile(0.25))
            for side in (-1, 1):
                values = self.f(at[:, None] + side * scale[:, None] * tails.NEARNESS, owner[:, None])
                diverges = tails.at_pole(0.0, np.log(np.abs(values))).suspect
                self.add(owner, np.where(diverges, values[:, -1] * np.inf, 0), np.zeros(len(owner)))


def integrate(
    batch: Batch, f: Integrand, points: Array, poles: Array, floor: float, is_probability: bool
) -> tuple[Array, Array]:
    """The mean of `f` and its error. `points` has a row for each problem, of values at which `f` is not smooth.

    If `f` is a probability it may have a `floor`, below which errors do not matter.
    """
    totals, count = _Integrals(batch, f, poles, floor), len(batch.kind)
    reach = special.ndtri(floor / 10)
    start, stop = np.full((2, batch.kinds.size), [[reach], [-reach]]) if floor else _resolved(batch.kinds)
    fixed = _EDGES[np.abs(_EDGES) != _INNER] if floor > 1e-11 else _EDGES
    cuts = scores_of(batch.of(np.arange(count)[:, None]), points) if points.size else points
    edges = np.concatenate([np.broadcast_to(fixed, (count, len(fixed))), np.nan_to_num(cuts)], axis=1)
    first = Panels.between(np.sort(np.clip(edges, start[batch.kind, None], stop[batch.kind, None]), axis=1))
    is_far = np.maximum(-first.low, first.high) > _BULK
    totals.add_panels(first.where(~is_far))

    def matters(score: Array, owner: Array | slice) -> Array:
        """A probability adds no more beyond a score than the mass that lies there."""
        return ~(is_probability & (special.ndtr(-score) < _UNSEEN * totals.size[owner]))

    is_far &= matters(np.maximum(first.low, -first.high), first.owner)
    if is_far.any():
        far = first.where(is_far)
        values, density = totals.sample(far, NODES[[0, -1]])
        totals.add_panels(far.where(np.fmax.reduce(np.abs(values) * density, axis=1) > 1e-15 * totals.size[far.owner]))
    for side, end in () if floor else ((-1, start), (1, stop)):
        if matters(side * end[batch.kind], slice(None)).any():
            totals.add_tail(side, end)
    if not is_probability:
        totals.add_poles()
    return np.where(totals.undefined > NEGLIGIBLE, np.nan, totals.value), totals.error + 1e-12 * totals.size + floor


def _resolved(law: Marginal) -> Array:
    """The scores between which floating point still tells the variable from the ends of its support."""
    lower, upper = law.support()
    ends = [np.where(np.isfinite(end), end + side * np.maximum(1e-13 * np.abs(end), 1e-290), -side * 1e290)
            for end, side in ((lower, 1), (upper, -1))]  # fmt: skip
    return np.clip(np.nan_to_num(scores_of(law, np.array(ends))), [[-_REACH], [-_BULK]], [[_BULK], [_REACH]])
