"""Many expectations over one variable at once: by adaptive quadrature, by summation, or from the CDF alone.

A continuous variable is integrated over its normal score, which makes any width, skew or singular end look alike.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesc.expr import Array
from bayesc.families.search import least
from bayesc.marginals import Marginal
from bayesc.queries.network import Intractable

Integrand = Callable[[Array, Array], Array]  # of values of the variable, and the problem that each belongs to

TOLERANCE = 1e-10
NODES = 25
_INNER, _BULK, _REACH = 3.6, 8.3, 30.0  # normal scores, with 2e-4, 5e-17 and 5e-198 beyond them
_EDGES = np.array([-_REACH, -23, -17, -12, -_BULK, -_INNER, 0, _INNER, _BULK, 12, 17, 23, _REACH])
_SCAN = np.linspace(-8, 8, 33)
_MOST_PANELS = 64  # of one problem in one round; more means that noise is being chased
_MOST_TERMS = 4_000_000
_ROOT_TOLERANCES = {"xrtol": 1e-13, "fatol": 0.0}
_NEGLIGIBLE = 1e-9  # an expression may be undefined with this probability


class Batch(NamedTuple):
    """The variable's distribution in each problem: `kind` says which of the distinct `kinds`."""

    kinds: Marginal
    kind: Array

    def of(self, owner: Array) -> Marginal:
        return self.kinds[self.kind[owner]]

    def support(self) -> tuple[Array, Array]:
        lower, upper = self.kinds.support()
        return lower[self.kind], upper[self.kind]


def distinct(columns: Sequence[Array], count: int) -> tuple[Array, Array]:
    """The position of one of each distinct row, and for each row which of those it equals."""
    varying = [column for column in columns if len(column) > 1]
    if not varying:
        return np.zeros(1, np.intp), np.zeros(count, np.intp)
    order = np.lexsort(varying)
    new = np.ones(count, bool)
    new[1:] = np.any([np.diff(column[order]) != 0 for column in varying], axis=0)
    which = np.empty(count, np.intp)
    which[order] = np.cumsum(new) - 1
    return order[new], which


def at_scores(law: Marginal, z: Array) -> Array:
    """The values with these normal scores, which broadcast against the law."""
    rows, z = np.broadcast_arrays(np.arange(law.size).reshape(law.shape), z)
    flat, x, upper = law.reshape((law.size,)), np.empty(z.shape), z > 0
    if upper.any():
        x[upper] = flat[rows[upper]].isf(special.ndtr(-z[upper]))
    if not upper.all():
        x[~upper] = flat[rows[~upper]].quantile(special.ndtr(z[~upper]))
    return x


def _scores(law: Marginal, x: Array) -> Array:
    below = law.cdf(x)
    return np.where(below < 0.5, special.ndtri(below), -special.ndtri(law.sf(x)))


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
            rough = (error > TOLERANCE * size[owner] + self.floor) & (width > 1e-13)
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
    cuts = _scores(batch.of(np.arange(count)[:, None]), points) if points.size else points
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
    return np.where(totals.undefined > _NEGLIGIBLE, np.nan, totals.value), totals.error + 1e-12 * totals.size + floor


def _resolved(law: Marginal) -> Array:
    """The scores between which floating point still tells the variable from the ends of its support."""
    lower, upper = law.support()
    ends = [np.where(np.isfinite(end), end + side * np.maximum(1e-13 * np.abs(end), 1e-290), -side * 1e290)
            for end, side in ((lower, 1), (upper, -1))]  # fmt: skip
    return np.clip(np.nan_to_num(_scores(law, np.array(ends))), [[-_REACH], [-_BULK]], [[_BULK], [_REACH]])


def add_up(batch: Batch, f: Integrand, floor: float) -> tuple[Array, Array]:
    """The mean of `f` over an integer variable. The range widens for as long as its last terms matter."""
    value, size = np.zeros((2, len(batch.kind)))
    lower, upper = batch.support()
    active = np.arange(len(batch.kind))
    for tail in (floor,) if floor else (1e-15, 1e-40, 1e-200):
        first, last = (ends[batch.kind[active]] for ends in (batch.kinds.quantile(tail), batch.kinds.isf(tail)))
        if not (last - first).sum() < _MOST_TERMS:
            raise Intractable
        lengths = (last - first + 1).astype(np.intp)
        starts, owner = np.cumsum(lengths) - lengths, np.repeat(active, lengths)
        x = np.repeat(first - starts, lengths) + np.arange(len(owner))
        mass = batch.of(owner).atom(x)
        terms = np.where(mass > 0, mass * f(x, owner), 0)
        value[active], size[active] = np.add.reduceat(terms, starts), np.add.reduceat(np.abs(terms), starts)
        cut = first > lower[active], last < upper[active]
        edge = np.where(cut[0], terms[starts], 0) + np.where(cut[1], terms[starts + lengths - 1], 0)
        growing = np.abs(edge) > 1e-12 * size[active]
        again = growing | ((size[active] == 0) & (cut[0] | cut[1]))
        active, edge = active[again], edge[again]
        if floor or not len(active):
            return value, 1e-12 * size + 2 * floor
    value[active] = np.where(np.abs(edge) > 1e-100, edge * np.inf, value[active])
    return value, 1e-12 * size


def sum_cells(batch: Batch, f: Integrand, points: Array, within: tuple[Array, Array] | None) -> Array:
    """The mean of an `f` that is constant between the points. It is evaluated only `within` some bounds, if given."""
    whole = batch.kinds.discrete
    lower, upper = (end[:, None] + whole * half for end, half in zip(batch.support(), (-0.5, 0.5), strict=True))
    if whole:  # the integer nearest to a point has a cell to itself
        points = np.concatenate([np.round(points) - 0.5, np.round(points) + 0.5], axis=1)
    edges = np.sort(np.concatenate([lower, np.fmin(np.fmax(points, lower), upper), upper], axis=1), axis=1)
    owner, column = np.nonzero(edges[:, 1:] > edges[:, :-1])
    low, high = edges[owner, column], edges[owner, column + 1]
    left, right = low, high
    if within:
        left, right = (np.clip(end[owner], low, high) for end in within)
    inside = np.where(np.isinf(left), right - 1 - np.abs(right), left + 1 + np.abs(left))
    inside = np.nan_to_num(np.where(np.isinf(right - left), inside, left / 2 + right / 2))
    values = f(np.clip(np.round(inside), low + 0.5, high - 0.5) if whole else inside, owner)
    owner, low, high, values = (array[values != 0] for array in (owner, low, high, values))
    mass = np.ones(len(owner))
    first, last = low <= lower[owner, 0], high >= upper[owner, 0]
    single = whole & (high - low == 1)
    for chosen, find in (
        (single, lambda law, low, high: law.atom(low + 0.5)),
        (~single & first & ~last, lambda law, low, high: law.cdf(high)),
        (~single & last & ~first, lambda law, low, high: law.sf(low)),
        (~single & ~first & ~last, _between),
    ):
        if chosen.any():
            mass[chosen] = find(batch.of(owner[chosen]), low[chosen], high[chosen])
    undefined = np.isnan(values) & (mass < _NEGLIGIBLE)
    return np.bincount(owner, np.where((mass == 0) | undefined, 0, mass * values), len(batch.kind))


def _between(law: Marginal, low: Array, high: Array) -> Array:
    """The mass of an interval, to full relative precision."""
    outer = np.array(law.cdf(high))
    mass = outer - law.cdf(low)
    if (right := mass < outer - 0.9).any():
        outer[right] = law[right].sf(low[right])
        mass[right] = outer[right] - law[right].sf(high[right])
    if not law.discrete and (thin := mass < 1e-4 * outer).any():
        nodes, width = rule()[0], (high - low)[thin]
        mean, error = panel_sums(law[thin].density(low[thin] + width * nodes[:, None]).T)
        mass[thin] = np.where(error < 1e-12 * mean, width * mean, mass[thin])
    return np.maximum(mass, 0)


def scan_points(batch: Batch, points: Array) -> Array:
    """For each problem, ascending values that cover the variable's range, with one on either side of each point."""
    x = at_scores(batch.kinds[:, None], _SCAN)[batch.kind]
    step = 1 if batch.kinds.discrete else 1e-9 * (np.abs(points) + x[:, 17:18] - x[:, 15:16])
    beside = np.concatenate([points - step, points + step], axis=1)
    beside = np.fmin(np.fmax(np.round(beside) if batch.kinds.discrete else beside, x[:, :1]), x[:, -1:])
    return np.sort(np.concatenate([x, beside], axis=1), axis=1)


def search(batch: Batch, g: Integrand, x: Array, is_costly: bool) -> Array:
    """For each problem, the values at which `g` changes sign, padded with nan. Each row of `x` is an ascending scan."""
    whole = batch.kinds.discrete
    values = g(x, np.arange(len(x))[:, None])
    before, here, after = values[:, :-2], values[:, 1:-1], values[:, 2:]
    # Two zeros can hide between the same two points, where `g` turns back just short of the axis.
    rise = np.sign(here) * np.array([before - here, after - here])
    owner, column = np.nonzero((rise[0] > 0) & (rise[1] >= 0) & (np.abs(here) < 4 * rise.max(axis=0)))
    if len(owner):
        x, sign = x.copy(), np.sign(here[owner, column])
        turn = _lowest(lambda x: sign * g(np.round(x) if whole else x, owner), x[owner, column], x[owner, column + 2])
        x[owner, column + 1] = np.round(turn) if whole else turn
        values[owner, column + 1] = g(x[owner, column + 1], owner)
    state = np.nan_to_num(np.sign(values), nan=2)
    owner, column = np.nonzero(state[:, 1:] != state[:, :-1])
    low, high, left = x[owner, column], x[owner, column + 1], state[owner, column]

    def signed(x: Array, at: Array) -> Array:
        here = g(x, owner[at])
        size = np.clip(np.nan_to_num(np.abs(here), nan=1), 1e-300, 1e300)
        return np.where(np.nan_to_num(np.sign(here), nan=2) != left[at], size, -size)

    rank = np.arange(len(owner)) - np.searchsorted(owner, owner)
    found = np.full((len(x), rank.max(initial=-1) + 1), np.nan)
    if whole or not is_costly:  # bisection takes more steps than SciPy's method, and less time than importing it
        middle, stride = low / 2 + high / 2, 16 * (high - low)
        found[owner, rank] = least(lambda x, at: signed(x, at) > 0, low + whole, high, middle, stride, whole)
    elif len(owner):
        from scipy.optimize.elementwise import find_root

        found[owner, rank] = find_root(signed, (low, high), args=(np.arange(len(low)),), tolerances=_ROOT_TOLERANCES).x
    return found


def _lowest(f: Callable[[Array], Array], low: Array, high: Array) -> Array:
    for _ in range(40):
        third = (high - low) / 3
        falls = f(low + third) > f(high - third)
        low, high = np.where(falls, low + third, low), np.where(falls, high, high - third)
    return (low + high) / 2
