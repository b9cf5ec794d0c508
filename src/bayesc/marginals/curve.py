"""Densities that are known at the nodes of a grid."""

import numpy as np

from bayesc.expr import Array
from bayesc.marginals.intervals import Intervals, interpolated_set, on_one_hill
from bayesc.marginals.marginal import Rowwise, quietly
from bayesc.marginals.transform import IDENTITY, Monotone
from bayesc.numerics import roots

_OUTWARD = np.array([-1.0, 1.0])
FAINTEST = 1e-4  # a pole that holds less mass, as one light node of a grid may cause, is no mode
_POINTS = 6  # that a local polynomial passes through
_DEPTH = 700.0  # below the peak, a log density is as good as minus infinity


def refined(nodes: Array, logs: Array, times: int) -> tuple[Array, Array]:
    """A row of nodes, and rows of a finite log density there, with each step cut into several."""
    logs = np.atleast_2d(logs)
    return subdivided(nodes, times)[None], tamed(interpolated(nodes, logs, times), logs, times)


def subdivided(nodes: Array, times: int) -> Array:
    """With each step cut into equal ones."""
    return np.interp(np.arange((len(nodes) - 1) * times + 1) / times, np.arange(len(nodes)), nodes)


def interpolated(nodes: Array, values: Array, times: int) -> Array:
    """The values, in their last axis, at the subdivided nodes: each from the polynomial through the nearest few."""
    count, points = len(nodes), min(_POINTS, len(nodes))
    first = np.minimum(np.maximum(np.arange(count - 1) - (points // 2 - 1), 0), count - points)
    near = first + np.arange(points)[:, None]
    places, differences = nodes[near], values.take(near, -1)
    for order in range(1, points):
        later = differences[..., order:, :]
        later -= differences[..., order - 1, None, :]
        later /= places[order:] - places[order - 1]
    gaps = nodes[:-1] + (nodes[1:] - nodes[:-1]) * (np.arange(times) / times)[:, None] - places[:, None]
    total = np.zeros(())
    for order in reversed(range(points)):
        total = differences[..., order, None, :] + gaps[order] * total
    return np.concatenate([total.mT.reshape(*values.shape[:-1], -1), values[..., -1:]], axis=-1)


def tamed(fine: Array, coarse: Array, times: int) -> Array:
    """Where a log density plunges, a polynomial swings: it must not rise far above the nodes on either side."""
    ceiling = np.maximum(coarse[:, :-1], coarse[:, 1:]) + 0.5
    fine[:, :-1] = np.minimum(fine[:, :-1], ceiling.repeat(times, axis=1))
    return fine


class Curve(Rowwise):
    """For each row, a log density that is linear between close nodes, and a rising map from those to the variable."""

    method = "grid"

    @quietly
    def __init__(self, nodes: Array, logs: Array, map: Monotone = IDENTITY) -> None:
        self._number(logs.shape[:1])
        self._nodes, self._map = nodes, map
        logs = np.maximum(logs - logs.max(axis=1, keepdims=True), -_DEPTH)
        self._dies_away = logs[:, :: max(logs.shape[1] - 1, 1)] < -10
        self._rise = logs[:, 1:] - logs[:, :-1] + 1e-200
        widths = nodes[:, 1:] - nodes[:, :-1]
        masses = widths * np.exp(logs[:, :-1]) * (np.expm1(self._rise) / self._rise)
        # A chord lies under a curve that bends down, by a twelfth of the second difference on average.
        slopes, inner = self._rise / widths, widths[:, 1:-1]
        curvature = (slopes[:, 2:] - slopes[:, :-2]) * inner * (inner / (inner + (widths[:, 2:] + widths[:, :-2]) / 2))
        masses[:, 1:-1] *= 1 - np.minimum(np.maximum(curvature, -0.1), 0.1) / 12
        self._below = np.zeros(logs.shape)
        masses.cumsum(axis=1, out=self._below[:, 1:])
        total = self._below[:, -1:].copy()
        self._below /= total
        self._logs, self._masses = logs - np.log(total), masses / total

    def _cell(self, u: Array) -> tuple[Array, Array]:
        """The cell that holds each point, and how far across it the point lies."""
        cell = np.clip(roots.rank(self._nodes, self._rows, u) - 1, 0, self._rise.shape[1] - 1)
        start = self._nodes[self._rows, cell]
        return cell, (u - start) / (self._nodes[self._rows, cell + 1] - start)

    def _back(self, x: Array) -> Array:
        lowest, highest = self.ends()
        return np.where(x < lowest, -np.inf, np.where(x > highest, np.inf, self._map.inverse(x)))

    def log_density_at(self, x: Array) -> Array:
        u = self._back(x)
        cell, share = self._cell(u)
        logs = self._logs[self._rows, cell] + share * self._rise[self._rows, cell] - self._map.log_derivative(u)
        return np.where((share >= 0) & (share <= 1), logs, -np.inf)

    def tail_at(self, x: Array, upper: bool) -> Array:
        cell, share = self._cell(self._back(x))
        rise, mass = self._rise[self._rows, cell], self._masses[self._rows, cell]
        part = np.expm1(np.clip(share, 0, 1) * rise) / np.expm1(rise)
        if not upper:
            return np.minimum(self._below[self._rows, cell] + mass * part, 1.0)
        beyond = np.pad(self._masses[:, :0:-1].cumsum(axis=1)[:, ::-1], ((0, 0), (0, 1)))
        return np.minimum(beyond[self._rows, cell] + mass * (1 - part), 1.0)

    def quantile_at(self, p: Array, upper: bool) -> Array:
        rows, p = self._rows, 1 - p if upper else p
        cell = np.minimum(np.maximum(roots.rank(self._below, rows, p, inclusive=False), 1), self._rise.shape[1]) - 1
        part, rise = np.minimum((p - self._below[rows, cell]) / self._masses[rows, cell], 1.0), self._rise[rows, cell]
        share = np.minimum(np.log1p(part * np.expm1(rise)) / rise, 1.0)
        start = self._nodes[rows, cell]
        return self._map.forward(start + share * (self._nodes[rows, cell + 1] - start))

    def rough_quantile(self, p: Array, upper: bool) -> tuple[Array, Array]:
        return self.quantile_at(p, upper), self.mean_and_sd()[1]

    def ends(self) -> tuple[Array, Array]:
        """Where the density has died away, the grid was cut short: the support ends where the map does."""
        last, limits = self._last_values(), self._map.forward(_OUTWARD * np.inf)
        cut = self._dies_away[self._rows] & ((limits - last) * _OUTWARD > 0)
        ends = np.where(cut, limits, last)
        return ends[..., 0], ends[..., 1]

    def _last_values(self) -> Array:
        return self._map.forward(self._nodes[self._rows[..., None], [0, -1]])

    def quadrature_rule(self) -> tuple[Array, Array]:
        """At the centre of mass of each cell."""
        nodes, rise = self._nodes[self._rows], self._rise[self._rows]
        centres = nodes[..., :-1] + np.diff(nodes) * (0.5 + np.tanh(rise / 6) / 2)
        return np.moveaxis(self._map.forward(centres), -1, 0), np.moveaxis(self._masses[self._rows], -1, 0)

    def landmarks(self) -> Array:
        return self._map.forward(self._nodes[self._rows, ::4]).T

    def _profile(self) -> tuple[Array, Array]:
        """The nodes, and the log density of the variable itself at them."""
        nodes, logs = self._nodes[self._rows], self._logs[self._rows]
        if self._map is IDENTITY:
            return nodes, logs
        log_densities = logs - self._map.log_derivative(nodes)
        if (
            max((log_densities[:, 0] - log_densities[:, 1]).max(), (log_densities[:, -1] - log_densities[:, -2]).max())
            > 1e-3
        ):
            below = self._below[self._rows]
            first, last = (below < FAINTEST).sum(axis=1) - 1, (below < 1 - FAINTEST).sum(axis=1)
            nearest = np.clip(np.arange(nodes.shape[1]), first[:, None], last[:, None])
            log_densities = np.minimum(log_densities, np.take_along_axis(log_densities, nearest, 1))
        return nodes, log_densities

    def _ends(self) -> Array:
        """The ends of the support, or of the grid where those are infinite, in a new last axis."""
        ends = np.array(self.ends()).T
        return np.where(np.isfinite(ends), ends, self._last_values())

    def positions(self, level: float) -> tuple[Array, Array, Intervals]:
        profile, levels = self._profile(), np.full(self.size, level)
        probabilities = np.empty((5, self.size))
        probabilities[:3] = [(1 - level) / 2], [0.5], [(1 + level) / 2]
        shares = on_one_hill(profile[1], self._below[self._rows], levels)
        if shares is None:
            return self.quantile_at(probabilities[:3], False), self._modes(*profile), self.hdi_pieces(levels)
        probabilities[3:] = shares
        points = self.quantile_at(probabilities, False)
        reached = shares % 1 == 0
        lower, upper = np.where(reached, self._ends().T, points[3:]) if reached.any() else points[3:]
        return points[:3], self._modes(*profile), Intervals(np.arange(self.size), lower, upper)

    def modes(self) -> Array:
        return self._modes(*self._profile())

    def _modes(self, nodes: Array, log_densities: Array) -> Array:
        rows = np.arange(self.size)[:, None]
        top = np.minimum(np.maximum(log_densities.argmax(axis=1), 1), nodes.shape[1] - 2)[:, None] + np.arange(-1, 2)
        u, h = nodes[rows, top].T, log_densities[rows, top].T
        slopes, middles = (h[1:] - h[:-1]) / (u[1:] - u[:-1]), (u[1:] + u[:-1]) / 2
        peak = middles[0] + (middles[1] - middles[0]) * slopes[0] / (slopes[0] - slopes[1])
        found = self._map.forward(np.fmin(np.fmax(peak, u[0]), u[2]))
        edges = log_densities[:, :: nodes.shape[1] - 1]
        if (on_edge := edges.max(axis=1) > h[1] - 1e-4).any():
            return np.where(on_edge, self._ends()[rows[:, 0], edges.argmax(axis=1)], found)
        return found

    def hdi_pieces(self, level: Array, tails: Array | None = None) -> Intervals:
        nodes, log_densities = self._profile()
        found = interpolated_set(log_densities, self._below[self._rows], nodes, level, self._rise[self._rows])
        u = np.array(found[1:])
        x = self._map.forward(u)
        if not np.isfinite(u).all():
            x = np.where(np.isinf(u), self._ends()[found.owner].T, x)
        return Intervals(found.owner, *x)
