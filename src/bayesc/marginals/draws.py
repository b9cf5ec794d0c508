"""Marginals that are known by draws."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesc.expr import Array
from bayesc.marginals import entries, moments, spacings
from bayesc.marginals.intervals import Intervals, interpolated_set, on_one_hill
from bayesc.marginals.marginal import Marginal, Rowwise, quietly
from bayesc.marginals.table import ProbabilityTable
from bayesc.numerics import roots

Extra = Mapping[str, Any]
_ROWS = 16  # elements at once, whose draws stay in the processor's cache
TOGETHER = 32  # rows that are summarised at once, whichever of them are asked for
_RESAMPLED = 4096
_COMMON = 0.05  # the share of a value whose count stands out from chance


class Draws(Rowwise):
    """`draws` has the shape (*elements, chains, draws). `extra` is added to the summaries: a value or an array each."""

    method = "mcmc"

    def __init__(
        self,
        draws: ArrayLike,
        lower: ArrayLike = -np.inf,
        upper: ArrayLike = np.inf,
        discrete: bool = False,
        extra: Extra | Callable[[], Extra] | None = None,
    ) -> None:
        array = np.asarray(draws, dtype=float)
        self._number(array.shape[:-2])
        self._draws = array.reshape(self.size, *array.shape[-2:])
        self._bounds = np.stack([self.spread(lower).ravel(), self.spread(upper).ravel()], axis=1)
        self._shared = _Shared(self._draws.reshape(self.size, -1), extra or {})
        self.discrete, self.integer = discrete, discrete and bool((array == np.floor(array)).all())

    @property
    def draws(self) -> Array:
        return self._draws[self._rows]

    @property
    def _table(self) -> Marginal:
        return self._shared.table.take(self._rows)

    def log_density_at(self, x: Array) -> Array:
        if self.discrete:
            return self._table.log_density_at(x)
        places, log_densities = self._shared.density
        node = np.clip(roots.rank(places, self._rows, x), 1, places.shape[1] - 1)
        (left, right), (low, high) = (
            (each[self._rows, node - 1], each[self._rows, node]) for each in (places, log_densities)
        )
        inside = (x >= places[self._rows, 0]) & (x <= places[self._rows, -1])
        return np.where(inside, low + (high - low) * np.nan_to_num((x - left) / (right - left)), -np.inf)

    def atom_at(self, x: Array) -> Array:
        ranks = [roots.rank(self._shared.ordered, self._rows, x, inclusive) for inclusive in (False, True)]
        return (ranks[1] - ranks[0]) / self._shared.ordered.shape[1]

    def tail_at(self, x: Array, upper: bool) -> Array:
        below = roots.rank(self._shared.ordered, self._rows, x) / self._shared.ordered.shape[1]
        return 1 - below if upper else below

    def quantile_at(self, p: Array, upper: bool) -> Array:
        if self.discrete:
            return self._table.quantile_at(p, upper)
        return spacings.value_at(self._shared.ordered, self._rows, 1 - p if upper else p)

    def ends(self) -> tuple[Array, Array]:
        return self._bounds[self._rows, 0], self._bounds[self._rows, 1]

    def quadrature_rule(self) -> tuple[Array, Array]:
        values = np.moveaxis(self._shared.pooled[self._rows], -1, 0)
        return values, np.broadcast_to(1 / len(values), values.shape)

    def _moments(self) -> tuple[Array, Array]:
        mean, sd = np.empty(self.size), np.empty(self.size)
        for start in range(0, self.size, _ROWS):
            block = self._shared.pooled[self._rows.ravel()[start : start + _ROWS]]
            mean[start : start + _ROWS] = block.mean(axis=1)
            block -= mean[start : start + _ROWS, None]
            sd[start : start + _ROWS] = np.sqrt(np.vecdot(block, block) / block.shape[1])
        return mean.reshape(self.shape), sd.reshape(self.shape)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        pooled = self._shared.pooled
        return pooled[self._rows, rng.integers(pooled.shape[1], size=(count, *self.shape))]

    def modes(self) -> Array:
        if self.discrete:
            found = self._table.modes()
            rare = self.atom_at(found) < _COMMON
            spread = self._spread_out(self._rows) if rare.any() else None
            return found if spread is None else np.where(rare, self._nearest(self._rows, spread.modes()), found)
        below, log_densities = (each[self._rows] for each in self._shared.profile)
        found = spacings.value_at(self._shared.ordered, self._rows, spacings.summit(below, log_densities))
        for side, share in enumerate((0.02, 0.98)):  # a density that is level or rising up to a bound peaks there
            bound = self._bounds[self._rows, side]
            if np.isfinite(bound).any():
                near = log_densities[np.arange(len(below)), np.abs(below - share).argmin(axis=1)]
                rest = log_densities[:, 1:-1].max(axis=1, where=np.abs(below[:, 1:-1] - share) > 0.02, initial=-np.inf)
                reaches = np.abs(self._shared.ordered[self._rows, -side] - bound) * np.exp(near) < 0.01
                found = np.where(reaches & (near > rest - 0.1), bound, found)
        return found

    def hdi_pieces(self, level: Array, tails: Array | None = None) -> Intervals:
        if self.discrete:
            return self._discrete_hdi(level)
        below, log_densities = (each[self._rows] for each in self._shared.profile)
        found = _highest_shares(log_densities, below, level)
        rows, shares = self._rows[found.owner], np.array(found[1:])
        ends, bounds = spacings.value_at(self._shared.ordered, rows, np.clip(shares, 0, 1)), self._bounds[rows].T
        reached = np.isinf(shares) & (np.abs(ends - bounds) < 0.1 * (ends[1] - ends[0]))
        return Intervals(found.owner, *np.where(reached, bounds, ends))

    def positions(self, level: float) -> tuple[Array, Array, Intervals]:
        """A few rows take hardly longer than one, so they are found once for all selections."""
        if self.discrete or len(self._draws) > TOGETHER:
            return super().positions(level)
        if level not in self._shared.positions:
            whole = self.__copy__()
            whole._number((len(self._draws),))
            self._shared.positions[level] = Marginal.positions(whole, level)
        points, modes, hdi = self._shared.positions[level]
        return points[:, self._rows], modes[self._rows], hdi.of_elements(self._rows)

    def _discrete_hdi(self, level: Array) -> Intervals:
        """Among many values, chance decides which are the commonest, so a ragged set gives way to a smoothed one."""
        found = self._table.hdi_pieces(level)
        ragged = np.flatnonzero((np.bincount(found.owner) > 1) & (self.atom_at(self._table.modes()) < 3 * _COMMON))
        rows = self._rows[ragged]
        if not len(ragged) or (spread := self._spread_out(rows)) is None:
            return found
        owner, *ends = spread.hdi_pieces(level[ragged])
        smooth = Intervals(owner, *self._nearest(rows[owner], np.array(ends)))
        others = found.only(~np.isin(found.owner, ragged))
        return Intervals.joined([(np.arange(self.size), others), (ragged, smooth)]).merged()

    def _spread_out(self, rows: Array) -> Marginal | None:
        """As a continuous variable: the draws of each value fill the gap halfway to its neighbours."""
        ordered = self._shared.ordered[rows]
        if not np.isfinite(ordered).all():
            return None
        ranks = np.arange(ordered.shape[1]) + 0.5
        for row in ordered:
            first = np.flatnonzero(np.diff(row, prepend=np.nan) != 0)
            values = np.concatenate([row[:1], row[first], row[-1:]])
            row[:] = np.interp(ranks, np.append(first, len(row)), (values[1:] + values[:-1]) / 2)
        return Draws(ordered[:, None], *self._bounds[rows].T)

    def _nearest(self, rows: Array, x: Array) -> Array:
        """The value that was drawn."""
        ordered = self._shared.ordered
        after = np.clip(roots.rank(ordered, rows, x), 1, ordered.shape[1] - 1)
        left, right = ordered[rows, after - 1], ordered[rows, after]
        return np.where(x - left <= right - x, left, right)

    def summary_entries(self, level: float) -> list[dict[str, Any]]:
        if max(2 * self.size, TOGETHER) < len(self._draws):  # then the draws of the others need not be sorted
            few = Draws(self.draws, *self.ends(), self.discrete, self._extra())
            few.integer = self.integer
            return few.with_method(self.method).with_moments(*self.mean_and_sd()).summary_entries(level)
        found = super().summary_entries(level)
        for key, value in self._extra().items():
            column = [value] * self.size if isinstance(value, str) else entries.plain(value)
            for entry, each in zip(found, column, strict=True):
                entry[key] = each
        return found

    def least_mixed(self) -> Array:
        extra, signs = self._extra(), {"ess_bulk": -1, "ess_tail": -1, "r_hat": 1}
        return np.array([np.fmax(signs[key] * extra[key], -np.inf).argmax() for key in signs if key in extra], np.intp)

    def _extra(self) -> dict[str, Any]:
        """With a value for each element of this selection."""
        count = len(self._draws)
        return {
            key: value if isinstance(value, str) else np.broadcast_to(np.ravel(value), count)[self._rows].astype(float)
            for key, value in self._shared.extra.items()
        }


def _highest_shares(log_densities: Array, below: Array, level: Array) -> Intervals:
    """The HDIs as probabilities, which are infinite where they reach the first or last draw."""
    varies = (log_densities < spacings.ATOM).any(1)
    is_smooth = varies.any() and (log_densities[varies] < spacings.ATOM).all()
    if is_smooth and (shares := on_one_hill(log_densities[varies], below[varies], level[varies])) is not None:
        ends = np.full((2, len(level)), 0.5)
        ends[:, varies] = np.where(shares == 0, -np.inf, np.where(shares == 1, np.inf, shares))
        return Intervals(np.arange(len(level)), *ends)
    return interpolated_set(log_densities, below, below, level)


class _Shared:
    """What is worked out from the draws when it is first needed, once for all selections of the elements."""

    def __init__(self, pooled: Array, extra: Extra | Callable[[], Extra]) -> None:
        self.pooled, self._extra = pooled, extra
        self.positions: dict[float, tuple[Array, Array, Intervals]] = {}  # by level

    @cached_property
    def extra(self) -> Extra:
        return self._extra() if callable(self._extra) else self._extra

    @cached_property
    def ordered(self) -> Array:
        return np.sort(self.pooled, axis=1)

    @cached_property
    def table(self) -> ProbabilityTable:
        return ProbabilityTable(self.ordered, 1.0)

    @cached_property
    def profile(self) -> tuple[Array, Array]:
        return spacings.profile(self.ordered)

    @cached_property
    def density(self) -> tuple[Array, Array]:
        below, log_densities = self.profile
        return spacings.value_at(self.ordered, np.arange(len(below))[:, None], below), log_densities


@quietly
def from_points(values: ArrayLike, weights: ArrayLike) -> Marginal:
    """A continuous variable that is known only at weighted points, in the last axis. Its moments are their own."""
    x, mass = np.broadcast_arrays(np.asarray(values, dtype=float), np.asarray(weights, dtype=float))
    even = np.empty((*x.shape[:-1], 1, _RESAMPLED))
    for index in np.ndindex(x.shape[:-1]):
        distinct, place = np.unique(x[index][mass[index] > 0], return_inverse=True)
        shares = np.bincount(place, mass[index][mass[index] > 0]) / mass[index].sum()
        even[index] = np.interp((np.arange(_RESAMPLED) + 0.5) / _RESAMPLED, shares.cumsum() - shares / 2, distinct)
    return (
        Draws(even).with_method("grid").with_moments(*moments.of_rule(np.moveaxis(x, -1, 0), np.moveaxis(mass, -1, 0)))
    )


def if_independent(draws: Array) -> dict[str, Any]:
    """The diagnostics of `draws[*elements, chain, draw]` that no Markov chain made."""
    count = draws.shape[-2] * draws.shape[-1]
    return {"mcse": draws.std(axis=(-2, -1)) / np.sqrt(count), "ess_bulk": count, "ess_tail": count, "r_hat": 1}
