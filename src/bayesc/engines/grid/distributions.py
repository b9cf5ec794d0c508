"""The distribution of one scalar expression, by the cheapest route that its form allows."""

import numpy as np

from bayesc.engines.grid import lattice, tables
from bayesc.engines.grid.averages import averages, axes_of
from bayesc.engines.grid.lines import Lines
from bayesc.engines.grid.nested import Nested, axes_in_order
from bayesc.engines.grid.posterior import Posterior
from bayesc.engines.grid.pushforward import cumulative
from bayesc.engines.grid.target import Function
from bayesc.expr import Array, Node, derivative, interval, leaves, ops
from bayesc.expr.solve import switches
from bayesc.marginals import Marginal
from bayesc.marginals.adaptive import from_cdf
from bayesc.marginals.mixture import Mixture
from bayesc.marginals.table import ProbabilityTable
from bayesc.marginals.transform import Monotone, link

_ROUNDS = (30, 8, 4)  # of refining a distribution function, each a whole pass, by the number of axes
_NOISE = (1e-7, 2e-6, 1e-5)  # in its values
_LANDMARKS = np.array([1e-4, 0.02, 0.25, 0.5, 0.75, 0.98, 1 - 1e-4])  # the quantiles between which it is first fitted
_MOST_ATOMS = 1000


def of_axis(posterior: Posterior, axis: int, node: Node, what: str) -> Marginal:
    """Of a continuous unknown between fixed bounds, which is `node`, and a rising function of that axis."""
    change = posterior.target.changes[axis]
    position = axis - posterior.target.changes.index(change)
    ends = (ops.broadcast(end, change.unknown.shape) for end in (change.lower, change.upper))
    lower, upper = (end.value.flat[position] for end in ends)
    offsets, outward = posterior.rays.offsets[axis].ravel(), float(upper == np.inf) - float(lower == -np.inf)
    log_sizes = np.maximum(outward * offsets, 0) if posterior.target.logarithmic[axis] else np.log1p(np.abs(offsets))
    light = posterior.lattice is not None and not posterior.tails.along_rays(2 * log_sizes).suspect[0]
    found = averages(posterior, node, what, spread=True, first=axis, light=light)
    marginal = tables.curve(*_along(posterior, axis, found.outer, what), link(lower, upper))
    return marginal.with_moments(found.mean[0], found.sd[0])


def of_expression(posterior: Posterior, node: Node, what: str) -> Marginal:
    target = posterior.target
    function = target.function(node)
    axes = axes_of(posterior, node, function)
    found = averages(posterior, node, what, spread=True, first=axes[0] if len(axes) == 1 else None)
    if not target.integer[axes].all():
        monotone = len(axes) == 1 and _monotone(posterior, axes[0], node, found.outer, what)
        marginal = monotone or _with_atoms(posterior, node, function, what)
    elif len(axes) == 1 and posterior.strided:
        exactly = (lambda at: target.log_density(at[None])) if target.size == 1 and target.cost < 100 else None
        integers, masses = tables.integers_of(found.outer or _outer_line(posterior, axes[0], what), exactly)
        marginal = tables.of_integers(function(np.broadcast_to(integers, (target.size, len(integers))))[0], masses)
    else:
        marginal = tables.of_integers(function(posterior.points)[0], posterior.weights)
        if posterior.strided and axes:
            posterior.complain(f"{what} has too many values for the grid to list, so its quantiles are rough")
    return marginal.with_moments(found.mean[0], found.sd[0])


def _along(posterior: Posterior, axis: int, outer: Lines | None, what: str) -> tuple[Array, Array]:
    """Close places on an axis, and the log of its marginal density at them."""
    grid = None if outer else posterior.lattice
    if grid and np.count_nonzero(grid.basis[axis]) > 1:
        grid = lattice.fit(posterior.target, posterior.rays, axis)
    return tables.of_lattice(grid, axis) if grid else tables.of_line(outer or _outer_line(posterior, axis, what))


def _monotone(posterior: Posterior, axis: int, node: Node, outer: Lines | None, what: str) -> Marginal | None:
    """Of a smooth function of one axis, if it only rises or only falls."""
    target = posterior.target
    unknown = target.changes[axis].unknown
    if leaves(node) != [unknown] or switches(node, poles=True):
        return None
    gradient = derivative(node, unknown)
    computed = target.function(ops.stack([node, gradient, ops.log(gradient), ops.log(-gradient)]))
    places, logs = _along(posterior, axis, outer, what)

    def at(z: Array) -> Array:
        return computed(np.broadcast_to(np.ravel(z), (target.size, np.size(z)))).reshape(4, *np.shape(z))

    values, gradients = at(places)[:2]
    if not ((gradients >= 0).all() or (gradients <= 0).all()) or np.isnan(values).any() or values[0] == values[-1]:
        return None
    sign = 1 if values[0] < values[-1] else -1
    places, logs, values = sign * places[::sign], logs[::sign], values[::sign]

    def inverse(x: Array) -> Array:
        u = np.interp(x, values, places, -np.inf, np.inf)
        value, gradient = at(sign * u)[:2]
        return u - np.nan_to_num((value - x) / (sign * gradient), posinf=0, neginf=0)

    onto = Monotone(lambda u: at(sign * u)[0], inverse, lambda u: at(sign * u)[2 if sign > 0 else 3])
    return tables.curve(places, logs, onto)


def _outer_line(posterior: Posterior, axis: int, what: str) -> Lines:
    outer, total, _ = Nested(posterior.target, posterior.layout, axes_in_order(posterior.target, axis)).whole()
    posterior.check(total, what)
    return outer


def _with_atoms(posterior: Posterior, node: Node, function: Function, what: str) -> Marginal:
    """Where an expression is flat, as max(x, 0) is below 0, its value has a probability of its own."""
    target, weights = posterior.target, posterior.weights
    values = function(posterior.points)[0]
    nudge = np.where(target.integer, 0, 1e-3 * posterior.rays.sds * np.sqrt(np.arange(2, target.size + 2)))
    flat = function(posterior.points + nudge[:, None])[0] == values
    flat &= bool(switches(node)) or target.integer.any()  # else it is only rounding
    atoms, which = np.unique(values[flat], return_inverse=True)
    heaviest = np.argsort(-(rough := np.bincount(which, weights[flat], len(atoms))))[:_MOST_ATOMS]
    atoms = np.sort(atoms[heaviest[rough[heaviest] > 1e-9]])
    masses = averages(posterior, ops.equal(node, atoms), what).mean.clip(0) if len(atoms) else atoms
    moving = ~np.isin(values, atoms) & ~np.isnan(values) & (weights > 0)
    rest = 1 - masses.sum()
    if rest < 1e-7 or weights[moving].sum() < 1e-7:
        return ProbabilityTable(atoms, masses) if len(atoms) else ProbabilityTable([np.nan], [1.0])
    if len(np.unique(values[moving & (weights > 1e-9)])) < 8 and not len(atoms):  # a constant, but for rounding
        return ProbabilityTable([np.median(values[moving])], [1.0])
    below = cumulative(posterior, node, what)

    def without_atoms(x: Array) -> Array:
        return (below(x) - np.append(0, masses.cumsum())[np.searchsorted(atoms, x, "right")]) / rest

    near = np.quantile(values[moving], _LANDMARKS, weights=weights[moving], method="inverted_cdf")
    size = target.size - 1
    curve = from_cdf(without_atoms, *interval(node, {}), near, _NOISE[size] / rest, _ROUNDS[size])
    return Mixture([1 - rest, rest], [ProbabilityTable(atoms, masses), curve]) if len(atoms) else curve
