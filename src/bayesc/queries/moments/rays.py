"""Rays into the tails: one element of one variable goes outward, while the others keep ordinary values.

Along a ray the density is that element's, given the others. So what has an infinite mean on a ray has one in all,
and the probability of an event on a ray is an estimate of its probability in all, however far out it lies.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesc.expr import Array, Node, Program, ops, record_of, walk
from bayesc.queries.network import Known, Network
from bayesc.queries.on_grid import components_of

# Distances, in sds. The first ladder reaches far, and the second is fine enough to integrate over.
FAR = 10.0 ** np.array([0, 0.5, 1, 1.5, 2, 3, 4, 5, 7, 9, 12, 16, 22, 30, 40])
FINE = np.concatenate([np.geomspace(0.05, 20, 90), np.geomspace(25, 1e13, 40)])

_OUTLYING = np.array([30, 1e3])  # as far as a log density still keeps its digits
_MOST_OUTLYING = 4  # elements of one variable
_ROWS = 4  # ordinary values of the other variables, for each ray
_MOST_NUMBERS = 1 << 24  # for all the rays of one expression: about a tenth of a second
# A Gaussian block is solved by differences of precisions, which keep no digit once two scales are 1e8 apart.
_FARTHEST_SOLVED = 1e7
_GREATEST_COUNT = 1e9  # further out, a log probability is a difference of huge terms

Values = dict[str, Array]


class Rays(NamedTuple):
    """Of one variable. The last axis of each value runs over (distances, sides, elements, rows)."""

    start: Values
    pushed: Values
    log_mass: Array  # (sides, elements, rows, distances), per unit of log distance and up to a constant for each row

    def along(self, values: Array, shape: tuple[int, ...]) -> Array:
        """Values at the pushed points, with the axes of `log_mass` after their own."""
        *rays, distances = self.log_mass.shape
        values = np.broadcast_to(values, (*shape, self.log_mass.size)).reshape(*shape, distances, *rays)
        return np.moveaxis(values, len(shape), -1)

    def probabilities(self, distances: Array) -> Array:
        """Of the stretch around each point. Those of a row's two sides sum to 1."""
        logs = np.nan_to_num(self.log_mass, nan=-np.inf, posinf=-np.inf, neginf=-np.inf)
        weights = np.exp(logs - logs.max(axis=(0, -1), keepdims=True)) * np.gradient(np.log(distances))
        return np.nan_to_num(weights / weights.sum(axis=(0, -1), keepdims=True))


def rays_behind(
    node: Node, network: Network, distances: Array, engines: bool = True, starts: Values | None = None
) -> Iterator[Rays | None]:
    """For each variable behind the node, the smallest first; None for one that cannot be followed, or is too large.

    The rays start from `starts`, or else from ordinary values.
    """
    width = Program([node]).cost + sum(one.node.size for one in network.conditionals(node))
    if 2 * len(distances) * _ROWS * width > _MOST_NUMBERS:
        yield None
        return
    pilot = network.pilot(node, count=64)
    usual = starts or {name: x[..., :_ROWS] for name, x in pilot.items()}
    rows = next(iter(usual.values())).shape[-1] if usual else _ROWS
    mentioned, room = node.unknowns | network.mentioned(node), _MOST_NUMBERS
    for name in sorted(mentioned & usual.keys(), key=lambda name: (usual[name].size, name)):
        law = network.variables[name].law if name in network.variables else None
        if not (law or engines):
            continue
        shape, domain = usual[name].shape[:-1], network.domain(name)
        count = 2 * len(distances) * usual[name].size
        if domain.rank or isinstance(law, Known) or (law and law.has_points):
            yield None
            continue
        if law:
            marginal = components_of(law, shape)(usual).reshape((usual[name].size // rows, rows))
            bounds, work = list(marginal.support()), count * width
        else:
            part = network.results[name].part
            free = next(free for free in part.free if free.name == name)
            density = Program([part.log_density, free.lower, free.upper])
            bounds = [np.broadcast_to(end, usual[name].shape).reshape(-1, rows) for end in density(usual)[1:]]
            work = count * (width + density.cost)
        if (room := room - work) < 0:
            yield None
            continue
        origin = usual[name].reshape(-1, rows)
        spread = np.ptp(np.quantile(pilot[name], [0.16, 0.84], axis=-1), axis=0).reshape(-1, 1) / 2
        # Most draws of a Gamma(0.001, 1) are all but 0, and a ray on their scale would stop short of its tail.
        spread = np.fmax(spread, 1e-6 * np.nan_to_num(np.ptp(pilot[name], axis=-1), posinf=0).reshape(-1, 1))
        if law and starts:  # there its law may lie anywhere, and be of any width
            low, origin, high = marginal.quantile(np.array([0.25, 0.5, 0.75])[:, None, None])
            spread = np.fmax(spread, np.nan_to_num(high - low, posinf=0) + 1e-6 * np.abs(origin))
        x, log_speed = _outward(origin, np.maximum(spread, domain.discrete), bounds, distances)
        if not law and part.definitions:
            log_speed = np.where(distances[:, None, None, None] <= _FARTHEST_SOLVED, log_speed, np.nan)
        if domain.discrete:
            x, log_speed = np.round(x), np.where(np.abs(x) < _GREATEST_COUNT, log_speed, np.nan)
        start = {key: np.tile(value, count // rows) for key, value in usual.items()}
        kept = {key: value for key, value in start.items() if not _follows(key, name, network)}
        chosen = np.eye(len(origin), dtype=bool)[:, None, None, :, None]
        kept[name] = np.where(chosen, x, origin[:, None, None, None]).reshape(*shape, count)
        log_density = marginal.log_density(x) if law else np.broadcast_to(density(kept)[0], count)
        log_mass = np.where(np.isnan(log_speed), np.nan, log_density.reshape(x.shape) + log_speed)
        yield Rays(start, _completed(node, network, kept, len(distances)), np.moveaxis(log_mass, 0, -1))


def outliers(node: Node, network: Network) -> Values | None:
    """Possible values of all that lies behind the node. In each, one element is far out, and others have followed."""
    found = []
    for rays in filter(None, rays_behind(node, network, _OUTLYING)):
        some = np.s_[:, :_MOST_OUTLYING, 0]
        columns = rays.along(np.arange(rays.log_mass.size), ())[some][np.isfinite(rays.log_mass[some])]
        found.append({name: x[..., columns] for name, x in rays.pushed.items()})
    joined = {name: np.concatenate([each[name] for each in found], axis=-1) for name in found[0]} if found else {}
    return joined if any(x.size for x in joined.values()) else None


def _outward(origin: Array, spread: Array, bounds: list[Array], distances: Array) -> tuple[Array, Array]:
    """(distances, sides, elements, rows): points, which slow down before a bound, and the log of their speed.

    The speed is nan where doubles cannot tell a point from the bound.
    """
    ends, outward = np.array(bounds), np.array([-1.0, 1.0])[:, None, None]
    step, room = distances[:, None, None, None] * spread, np.abs(ends - origin)
    slowing = 1 + step / room
    x = np.where(np.isinf(ends), origin + outward * step, ends - outward * room / slowing)
    apart = np.isinf(ends) | (room / slowing > np.maximum(1e-11 * np.abs(ends), 1e-290))
    return np.where(apart, x, origin), np.where(apart, np.log(step) - 2 * np.log(slowing), np.nan)


def _follows(name: str, leader: str, network: Network) -> bool:
    return name in network.variables and leader in network.ancestors(network.variables[name].law)


def _completed(node: Node, network: Network, kept: Values, distances: int) -> Values:
    """With the variables that follow. Each distance takes the same random numbers for them."""
    if network.ancestors(node) <= kept.keys():
        return kept
    drawn = []
    for columns in zip(*(np.split(x, distances, -1) for x in kept.values()), strict=True):
        here, count = dict(zip(kept, columns, strict=True)), columns[0].shape[-1]
        try:
            drawn.append(network.draw([node], count, np.random.default_rng(0), here))
        except (ValueError, OverflowError):  # NumPy draws no count with so great a mean
            lost = {one.node.attr: np.full((*one.node.shape, count), np.nan) for one in network.conditionals(node)}
            drawn.append(lost | here)
    return {name: np.concatenate([each[name] for each in drawn], axis=-1) for name in drawn[0]}


def sign_and_log(root: Node) -> tuple[Node, Node]:
    """The sign of an expression and the logarithm of its size, which go on where an `exp` in it would overflow."""
    found: dict[Node, tuple[Node, Node]] = {}
    for node in walk([root], lambda node: not node.settled):
        if not node.settled and (node.op == "exp" or any(arg in found for arg in node.args)):
            args = [found.get(arg) or _plainly(arg) for arg in node.args]
            found[node] = _in_logs(node, [sign for sign, _ in args], [log for _, log in args])
    return found.get(root) or _plainly(root)


def _plainly(node: Node) -> tuple[Node, Node]:
    return ops.apply("sign", node), ops.apply("log", ops.apply("abs", node))


def _in_logs(node: Node, signs: list[Node], logs: list[Node]) -> tuple[Node, Node]:
    op, power = node.op, ops.split_power(node)[1]
    if op == "exp":
        return ops.broadcast(ops.ONE, node.shape), node.args[0]
    if op == "mul":
        return ops.mul(*signs), ops.add(*logs)
    if op == "weigh":
        return ops.weigh(*signs), ops.where(node.args[0], ops.add(*logs), -np.inf)
    if op == "where":
        return ops.where(node.args[0], *signs[1:]), ops.where(node.args[0], *logs[1:])
    if op == "pow" and power != 1:
        return signs[0] ** abs(power), power * logs[0]
    if (record := record_of(node)).moves:
        count = len(record.operands(node))
        return ops.on_operands(node, signs[:count]), ops.on_operands(node, logs[:count])
    # Each of these scales with its arguments, so it is worked out in units of the greatest.
    if op in ("add", "maximum", "minimum", "abs"):
        unit = ops.number(-1e300)
        for log in logs:
            unit = ops.maximum(unit, log)
        sign, log = _plainly(
            ops.rebuild(node, [s * ops.apply("exp", x - unit) for s, x in zip(signs, logs, strict=True)])
        )
        return sign, unit + log
    if op in ("sum", "max", "min") and not node.shape:
        unit = ops.maximum(-1e300, ops.reduce("max", logs[0], node.attr))
        sign, log = _plainly(ops.rebuild(node, [signs[0] * ops.apply("exp", logs[0] - unit)]))
        return sign, unit + log
    return _plainly(node)
