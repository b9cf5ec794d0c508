"""Infinite moments of what is known only by draws, which always give a number.

One variable at a time goes far into its tails, and the expression's growth there, or at a pole on the way, is measured.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from bayesc.expr import Array, Node, Program, ops, walk
from bayesc.marginals import Marginal
from bayesc.plan.part import Conditional
from bayesc.queries.mixing import components_of
from bayesc.queries.network import Known, Network

_ROWS = 8  # ordinary values of the other variables, for each probe
_LOG_TAILS = np.log([0.2, 0.05, 1e-2, 1e-4, 1e-8, 1e-16, 1e-32, 1e-64])
_MOST_NUMBERS = 1 << 22
_MOST_POLES = 8
_NEARNESS = np.array([1e-7, 1e-9])  # to a pole
_SLACK = 0.99
_SLOW = 1e4  # growth between the last two depths that leaves a variance well within the reach of draws
_LIGHT = frozenset({"Normal", "MvNormal", "Beta", "Dirichlet", "Gamma", "Poisson", "Binomial"})
_POLYNOMIAL = frozenset({"unknown", "add", "mul", "matmul", "sum", "take", "broadcast", "reshape", "concatenate"})

Values = dict[str, Array]


class Excess(NamedTuple):
    """What to add to the mean and to the sd of each element: 0, an infinity or nan."""

    mean: Array
    sd: Array
    in_doubt: Array  # no infinite moment was found, but one may have been missed

    def added_to(self, marginal: Marginal) -> Marginal:
        return (
            marginal.with_moments(marginal.mean() + self.mean, marginal.sd() + self.sd) if self.sd.any() else marginal
        )


@np.errstate(all="ignore")
def excess_moments(node: Node, network: Network) -> Excess:
    unseen = np.asarray(bool(network.engines(node)))
    if _is_tame(node, network):
        return Excess(np.zeros(()), np.zeros(()), unseen)
    program, usual = Program([node]), network.pilot(node, count=_ROWS)
    poles = [part.args[0] for part in walk([node]) if part.unknowns and ops.split_power(part)[1] < 0]
    poles = [pole for pole in poles if np.prod(network.interval(pole)) < 0 and pole.size <= _MOST_POLES]
    has_poles = any(ops.split_power(part)[1] < 0 and network.hides(part) for part in walk([node]))
    growth = np.zeros((2, *node.shape))  # of the negative part and of the positive, as a power of 1 / probability
    unprobed = len(network.conditionals(node))
    for start, pushed in _probes(node, network, usual):
        count = next(iter(pushed.values())).shape[-1]
        values = np.broadcast_to(program(pushed)[0], (*node.shape, count)).reshape(*node.shape, len(_LOG_TAILS), -1)
        growth, unprobed = np.fmax(growth, _along_tails(values)), unprobed - 1
        unseen = unseen | (np.abs(values[..., -1, :]) > _SLOW * np.abs(values[..., -2, :])).any(axis=-1)
        for pole in list(poles):
            if (near := _beside_zeros(pole, start, pushed, network)) is not None:
                growth = np.fmax(growth, _at_poles(program(near)[0]))
                poles.remove(pole)
    below, above = growth > _SLACK
    mean = np.where(above, np.inf, 0.0) - np.where(below, np.inf, 0.0)
    sd = np.where(below | above, np.nan, np.where(2 * growth.max(axis=0) > _SLACK, np.inf, 0.0))
    return Excess(mean, sd, (sd == 0) & (unseen | bool(unprobed or has_poles)))


def _is_tame(node: Node, network: Network) -> bool:
    """Whether it is bounded, or a polynomial in light-tailed variables whose laws hold no others."""
    variables = network.conditionals(node)
    if all(one.law.name in _LIGHT and not network.hides(one.law) for one in variables):
        parts = (part for part in walk([node], network.hides) if network.hides(part))
        if all(part.op in _POLYNOMIAL for part in parts):
            return True
    return bool(np.isfinite(network.interval(node)).all())


def _probes(node: Node, network: Network, usual: Values) -> Iterator[tuple[Values, Values]]:
    """For each variable: ordinary values, and the same with each of its elements in turn at each depth of each tail."""
    variables = network.conditionals(node)
    room = _MOST_NUMBERS // (node.size + sum(x.size // _ROWS for x in usual.values()))
    for variable in sorted(variables, key=lambda one: one.node.size):
        x, count = variable.node, len(_LOG_TAILS) * 2 * variable.node.size * _ROWS
        if variable.law.domain.rank or isinstance(variable.law, Known) or (room := room - count) < 0:
            continue
        start = {name: np.tile(value, count // _ROWS) for name, value in usual.items()}
        chosen = np.eye(x.size, dtype=bool)[:, None, None, :, None]
        pushed = np.where(chosen, _far_values(variable, usual)[..., None, :], usual[x.attr].reshape(-1, 1, 1, 1, _ROWS))
        kept = {name: start[name] for name in usual if name not in network.variables or not _follows(name, x, network)}
        kept[x.attr] = pushed.reshape(*x.shape, count)
        yield start, _completed(node, network, kept)


def _follows(name: str, x: Node, network: Network) -> bool:
    return x.attr in network.ancestors(network.variables[name].law)


def _completed(node: Node, network: Network, kept: Values) -> Values:
    """Each depth takes the same random numbers for the variables that follow."""
    depths = [
        dict(zip(kept, row, strict=True))
        for row in zip(*(np.split(x, len(_LOG_TAILS), -1) for x in kept.values()), strict=True)
    ]
    count = next(iter(depths[0].values())).shape[-1]
    drawn = [network.draw([node], count, np.random.default_rng(0), depth) for depth in depths]
    return {name: np.concatenate([depth[name] for depth in drawn], axis=-1) for name in drawn[0]}


def _far_values(variable: Conditional, usual: Mapping[str, Array]) -> Array:
    """(elements, depths, tails, rows); nan where doubles cannot tell one from the end of the support."""
    law = components_of(variable.law, variable.node.shape)(usual).reshape((variable.node.size, 1, _ROWS))
    tails, (lower, upper) = np.exp(_LOG_TAILS)[:, None], law.support()
    far = np.stack([law.quantile(tails), law.isf(tails)], axis=2)
    room = np.minimum(far - lower[:, None], upper[:, None] - far)
    return far if law.discrete else np.where(room > np.maximum(1e-12 * np.abs(far), 1e-290), far, np.nan)


def _along_tails(values: Array) -> Array:
    """From values at (depths, probes): the growth over the last three that are finite, unless it is slowing down."""
    slopes = np.diff(np.log(np.abs(values)), axis=-2) / -np.diff(_LOG_TAILS)[:, None]
    usable = np.isfinite(slopes[..., 1:, :] + slopes[..., :-1, :])
    last = usable.shape[-2] - 1 - usable[..., ::-1, :].argmax(axis=-2, keepdims=True)
    before, after, value = (
        np.take_along_axis(x, last + k, -2)[..., 0, :] for x, k in ((slopes, 0), (slopes, 1), (values, 2))
    )
    return _by_sign(np.where(usable.any(axis=-2) & (after > 0.97 * before), after, 0), value)


def _by_sign(growth: Array, value: Array) -> Array:
    return np.array([np.where(side * value > 0, growth, 0).max(axis=-1) for side in (-1, 1)])


def _beside_zeros(pole: Node, start: Values, end: Values, network: Network) -> Values | None:
    """Points close to where the elements of a denominator vanish, on a straight path from `start` to `end`."""
    program = Program([pole])

    def on_path(column: Array, t: Array) -> Values:
        return {
            name: x[..., column] + (0 if network.domain(name).discrete else t * (end[name] - x)[..., column])
            for name, x in start.items()
        }

    def signs(column: Array, t: Array) -> Array:
        return np.broadcast_to(np.sign(program(on_path(column, t))[0]), (*pole.shape, len(t))).reshape(pole.size, -1)

    every = np.arange(next(iter(start.values())).shape[-1])
    first = signs(every, np.zeros(len(every)))
    crossed = first * signs(every, np.ones(len(every))) < 0
    if not len(element := np.flatnonzero(crossed.any(axis=1))):
        return None
    column, low = crossed[element].argmax(axis=1), np.zeros(len(element))
    for width in 0.5 ** np.arange(1, 44):
        same = signs(column, low + width)[element, np.arange(len(element))] == first[element, column]
        low = low + width * same
    return on_path(np.tile(column, 4), (low + np.outer(_NEARNESS, [-1, 1])[..., None]).ravel())


def _at_poles(values: Array) -> Array:
    far, close = np.split(values, 2, axis=-1)
    return _by_sign(np.nan_to_num(np.log(np.abs(close / far))) / np.log(_NEARNESS[0] / _NEARNESS[1]), close)
