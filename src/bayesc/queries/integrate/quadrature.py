"""Expectations over a continuous variable, by adaptive quadrature.

It is integrated over its normal score, which makes any width, skew or singular end look alike.
"""

from functools import cache

import numpy as np
from scipy import special

from bayesc.expr import Array
from bayesc.marginals import Marginal
from bayesc.queries.integrate.batches import NEGLIGIBLE, Batch, Integrand, at_scores, distinct, scores_of

_TOLERANCE = 1e-10
NODES = 25
_INNER, _BULK, _REACH = 3.6, 8.3, 30.0  # normal scores, with 2e-4, 5e-17 and 5e-198 beyond them
_EDGES = np.array([-_REACH, -23, -17, -12, -_BULK, -_INNER, 0, _INNER, _BULK, 12, 17, 23, _REACH])
_MOST_PANELS = 64  # of one problem in one round; more means that noise is being chased


@cache
def rule() -> tuple[Array, Array, Array]:
    """Clenshaw-Curtis nodes on (0, 1), their weights, and the map from values to Chebyshev coefficients."""
    nodes = -np.cos(np.linspace(0, np.pi, NODES))
    to_coefficients = np.linalg.inv(np.polynomial.chebyshev.chebvander(nodes, NODES - 1)).T
    moments = np.array([0 if k % 2 else 1 / (1 - k * k) for k in range(NODES)])
    # The ends move in a little, to be on the right side of a jump.
    return np.clip((nodes + 1) / 2, 1e-12, 1 - 1e-12), to_coefficients @ moments, to_coefficients


def panel_sums(values: Array) -> tuple[Array, Array]:
    """The mean over a panel of a function given at the rule's nodes, in the last axis, and a bound on its error."""
    _, weights, to_coefficients = rule()
    sizes = np.abs(values @ to_coefficients)
    last, middle = sizes[..., -3:].sum(axis=-1), sizes[..., NODES // 2 - 1 : NODES // 2 + 2].sum(axis=-1)
    return values @ weights, last * np.sqrt(np.fmin(last / middle, 1))


class _Integrals:
    """Running totals for each problem."""

    def __init__(self, batch: Batch, f: Integrand, floor: float) -> None:
        self.batch, self.f, self.floor, self.count = batch, f, floor, len(batch.kind)
        self.value, self.error, self.size, self.undefined = np.zeros((4, self.count))

    def add(self, owner: Array, value: Array, error: Array) -> None:
        self.value += np.bincount(owner, value, self.count)
        self.error += np.bincount(owner, np.where(np.isfinite(value), error, 0), self.count)
        self.size += np.bincount(owner, np.abs(value), self.count)

    def sample(self, owner: Array, low: Array, high: Array, nodes: Array) -> tuple[Array, Array]:
        """The integrand and the normal density within some panels. Problems that share a panel share its quantiles."""
        kind = self.batch.kind[owner]
        first, which = distinct([kind, low, high], len(owner))
        z = low[first, None] + (high - low)[first, None] * nodes
        x = at_scores(self.batch.kinds[kind[first, None]], z)[which]
        return self.f(x, owner[:, None]), (np.exp(-0.5 * z * z) / np.sqrt(2 * np.pi))[which]

    def refine(self, owner: Array, low: Array, high: Array) -> None:
        nodes, weights, _ = rule()
        while len(owner):
            values, density = self.sample(owner, low, high, nodes)
            values[:, [0, -1]] = np.where(np.isfinite(values[:, [0, -1]]), values[:, [0, -1]], values[:, [1, -2]])
            width, missing = high - low, np.isnan(values)
            value, error = (width * sums for sums in panel_sums(np.where(missing, 0, values * density)))
            size = self.size + np.bincount(owner, np.abs(value), self.count)
            rough = (error > _TOLERANCE * size[owner] + self.floor) & (width > 1e-13)
            rough &= np.bincount(owner[rough], minlength=self.count)[owner] <= _MOST_PANELS
            self.add(owner[~rough], value[~rough], error[~rough])
            self.undefined += np.bincount(owner, ~rough * width * ((missing * density) @ weights), self.count)
            owner, low, high = np.tile(owner[rough], 2), low[rough], high[rough]
            low, high = np.concatenate([low, (low + high) / 2]), np.concatenate([(low + high) / 2, high])

    def add_tail(self, side: int, end: Array) -> None:
        """Continues the integrand beyond the score `end` as a power of the tail's probability, which may diverge."""
        kinds, kind, owner = self.batch.kinds[:, None], self.batch.kind, np.arange(self.count)
        log_tail = special.log_ndtr(-side * end)[:, None] * np.array([1, 0.95, 0.9])
        x = at_scores(kinds, -side * special.ndtri_exp(log_tail))
        log_tail = (kinds.log_sf(x) if side > 0 else kinds.log_cdf(x))[kind]  # again, since `x` has been rounded
        bound = self.batch.support()[side > 0]
        values = self.f(np.column_stack([x[kind], np.where(np.isinf(bound), x[kind, 0], bound)]), owner[:, None])
        mass, step = np.exp(log_tail[:, 0]), np.diff(log_tail)
        powers = np.nan_to_num(-np.diff(np.log(np.abs(values[:, :3]))) / step, nan=0, posinf=0, neginf=0)
        edge, spare = np.nan_to_num(values[:, 0] * mass, posinf=np.inf, neginf=-np.inf), 1 - powers[:, 0]
        tail = np.where(spare > 1e-4, edge / spare, np.where(np.abs(edge) > 1e-100, edge * np.inf, 0))
        error = np.abs(tail) * np.fmin(np.abs(np.diff(powers)[:, 0]) / step[:, 0] / spare**2, 1)
        # Nothing diverges toward a bound at which it is finite, but what it does on the way there is out of sight.
        regular, change = np.isfinite(bound + values[:, 0] + values[:, 3]), (values[:, 3] - values[:, 0]) * mass / 2
        self.add(owner, np.where(regular, edge + change, tail), np.where(regular, np.abs(change), error))

    def add_poles(self, poles: Array) -> None:
        """A pole inside the support makes the integral diverge, however little mass is near it."""
        lower, upper = self.batch.support()
        owner, column = np.nonzero((lower[:, None] < poles) & (poles < upper[:, None]))
        if len(owner):
            at, law = poles[owner, column], self.batch.of(owner)
            near = 1e-9 * np.maximum(np.abs(at), np.abs(law.median() - at) + law.isf(0.25) - law.quantile(0.25))
            for side in (-1, 1):
                close, far = self.f(at[:, None] + side * near[:, None] * [1, 10], owner[:, None]).T
                self.add(owner, np.where(np.abs(close) > 9.99 * np.abs(far), close * np.inf, 0), np.zeros(len(owner)))


def integrate(batch: Batch, f: Integrand, points: Array, poles: Array, floor: float) -> tuple[Array, Array]:
    """The mean of `f` and its error. `points` has a row for each problem, of values at which `f` is not smooth.

    With a `floor`, `f` is a probability, and errors below the floor do not matter.
    """
    totals, count = _Integrals(batch, f, floor), len(batch.kind)
    reach = special.ndtri(floor / 10)
    start, stop = np.full((2, batch.kinds.size), [[reach], [-reach]]) if floor else _resolved(batch.kinds)
    fixed = _EDGES[np.abs(_EDGES) != _INNER] if floor > 1e-11 else _EDGES
    cuts = scores_of(batch.of(np.arange(count)[:, None]), points) if points.size else points
    edges = np.concatenate([np.broadcast_to(fixed, (count, len(fixed))), np.nan_to_num(cuts)], axis=1)
    edges = np.sort(np.clip(edges, start[batch.kind, None], stop[batch.kind, None]), axis=1)
    owner, column = np.nonzero(np.diff(edges) > 0)
    low, high = edges[owner, column], edges[owner, column + 1]
    far = np.maximum(-low, high) > _BULK
    totals.refine(owner[~far], low[~far], high[~far])
    if far.any():
        owner, low, high = owner[far], low[far], high[far]
        values, density = totals.sample(owner, low, high, rule()[0][[0, -1]])
        matters = np.fmax.reduce(np.abs(values) * density, axis=1) > 1e-15 * totals.size[owner]
        totals.refine(owner[matters], low[matters], high[matters])
    if not floor:
        totals.add_tail(-1, start)
        totals.add_tail(1, stop)
        totals.add_poles(poles)
    return np.where(totals.undefined > NEGLIGIBLE, np.nan, totals.value), totals.error + 1e-12 * totals.size + floor


def _resolved(law: Marginal) -> Array:
    """The scores between which floating point still tells the variable from the ends of its support."""
    lower, upper = law.support()
    ends = [np.where(np.isfinite(end), end + side * np.maximum(1e-13 * np.abs(end), 1e-290), -side * 1e290)
            for end, side in ((lower, 1), (upper, -1))]  # fmt: skip
    return np.clip(np.nan_to_num(scores_of(law, np.array(ends))), [[-_REACH], [-_BULK]], [[_BULK], [_REACH]])
