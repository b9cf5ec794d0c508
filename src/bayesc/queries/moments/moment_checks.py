"""Infinite moments that no sum can show: the growth of an expression along rays, or at a pole on the way."""

from typing import NamedTuple

import numpy as np

from bayesc import families
from bayesc.expr import Array, Node, Program, find, ops, record_of, substitute, walk
from bayesc.expr.operations.gaussian_draw import GaussianDraw
from bayesc.expr.poles import divisors, singular_part
from bayesc.marginals import Marginal
from bayesc.numerics.roots import least
from bayesc.numerics.tails import NEARNESS, at_pole, verdict
from bayesc.plan.part import Conditional
from bayesc.queries.closed.normals import standardised
from bayesc.queries.moments.rays import FAR, Rays, Values, outliers, rays_behind, sign_and_log
from bayesc.queries.network import Network, is_family

_MOST_POLES = 8
_SLOW = 0.125  # the power of 1 / probability at which growth leaves a variance well within the reach of draws
_POLYNOMIAL = frozenset({"unknown", "add", "mul"})
_RAY_AXES = (-3, -2, -1)


class Excess(NamedTuple):
    """What to add to the mean and to the sd of each element: 0, an infinity or nan."""

    mean: Array
    sd: Array
    unseen: Array  # no infinite moment was found, but some tail could not be followed, or is out of the reach of draws
    in_doubt: Array  # none was found, but along some ray the integrand of the mean had not begun to fall

    def added_to(self, marginal: Marginal) -> Marginal:
        marginal = marginal.with_excess(self.mean, self.sd)
        return marginal.with_doubt() if self.in_doubt.any() and marginal.method != "mcmc" else marginal


def may_blow_up(node: Node, network: Network) -> bool:
    """Whether it has a pole, or outgrows every power: either can make a moment infinite beyond a quadrature's reach."""
    gaps = (each for each in divisors(node) if each.op == "add" and any(term.settled for term in each.args))
    meets_a_bound = any(0 in network.interval(gap) for gap in gaps)  # as 1 - p does, sooner in doubles than in truth
    return meets_a_bound or _outgrows_powers(node, network) or bool(denominators(node, network))


def _outgrows_powers(node: Node, network: Network) -> bool:
    """A law does, if at some values of its arguments it has no mean."""
    unbounded = (network.interval(part)[1] == np.inf for part in find([node], "exp") if part.unknowns)
    return _has_explosive_law(node, network) or any(unbounded)


def _has_explosive_law(node: Node, network: Network) -> bool:
    laws = (one.law for one in network.conditionals(node))
    return any(isinstance(law, families.Plain) and law.family.explosive and law.unknowns for law in laws)


def denominators(node: Node, network: Network) -> list[Node]:
    """Those that may change sign, once any `abs` is taken off."""
    found = (each.args[0] if each.op == "abs" else each for each in divisors(node))
    return [each for each in found if np.prod(network.interval(each)) < 0]


@np.errstate(all="ignore")
def excess_moments(node: Node, network: Network, engines: bool = False, solved: bool = False) -> Excess:
    """An engine sees to the powers of its own unknowns in a marginal. With `engines`, they are followed here too.

    A `solved` node is what a rule wrote for a parameter. It divides by pivots, which only rounding takes through 0.
    """
    unseen = np.asarray(bool(network.engines(node)))
    engines = bool(unseen) and (engines or (_outgrows_powers if solved else may_blow_up)(node, network))
    if _is_tame(node, network, engines):
        return Excess(np.zeros(()), np.zeros(()), unseen, np.asarray(False))
    unseen = unseen | any(map(network.hides, divisors(node)))
    is_explosive = _has_explosive_law(node, network)
    node, network = _by_logarithms(node, network)
    poles = [pole for pole in denominators(node, network) if pole.size <= _MOST_POLES]
    program = Program(sign_and_log(node))
    singular = Program(sign_and_log(singular_part(node))) if poles else program
    infinite = np.zeros((3, *node.shape), bool)  # the means of the negative part, the positive part and the square
    in_doubt = np.zeros(node.shape, bool)
    for rays in rays_behind(node, network, FAR, engines):
        if rays is None:
            unseen = np.asarray(True)
            continue
        sign, log = (rays.along(x, node.shape) for x in program(rays.pushed))
        found = verdict(np.log(FAR), rays.log_mass, _log_parts(sign, log))
        infinite |= found.infinite.any(axis=_RAY_AXES)
        in_doubt |= found.in_doubt[:2].any(axis=(0, *_RAY_AXES))
        rare = np.diff(rays.log_mass)[..., -1]
        unseen = unseen | (np.diff(log)[..., -1] > -_SLOW * rare).any(axis=_RAY_AXES)
        for pole in list(poles):
            if (near := _beside_zeros(pole, rays, network)) is not None:
                beside = (np.broadcast_to(x, (*node.shape, x.shape[-1])) for x in singular(near))
                logs = _log_parts(*beside).reshape(3, *node.shape, -1, len(NEARNESS))
                infinite |= at_pole(0.0, logs).infinite.any(axis=-1)
                poles.remove(pole)
    if (is_one_sided := (infinite[0] != infinite[1]).any()) or is_explosive:
        infinite |= _beside_outliers(node, network, engines and is_one_sided)
    below, above, wide = infinite
    mean = np.where(above, np.inf, 0.0) - np.where(below, np.inf, 0.0)
    sd = np.where(below | above, np.nan, np.where(wide, np.inf, 0.0))
    return Excess(mean, sd, (sd == 0) & unseen, (mean == 0) & in_doubt)


def _beside_outliers(node: Node, network: Network, engines: bool) -> Array:
    """What is infinite only once another variable is far out too, as a sign or a tail's index may have to be."""
    node, network = standardised(node, network)  # so that a Normal stays far out while its mean and sd move
    program, infinite = Program(sign_and_log(node)), np.zeros((3, *node.shape), bool)
    starts = outliers(node, network)
    for rays in filter(None, rays_behind(node, network, FAR, engines, starts) if starts else ()):
        logs = _log_parts(*(rays.along(x, node.shape) for x in program(rays.pushed)))
        infinite |= verdict(np.log(FAR), rays.log_mass, logs).infinite.any(axis=_RAY_AXES)
    return infinite


def _log_parts(sign: Array, log: Array) -> Array:
    """The logarithms of the negative part, the positive part and the square."""
    return np.array([np.where(sign < 0, log, log - np.inf), np.where(sign > 0, log, log - np.inf), 2 * log])


def _by_logarithms(node: Node, network: Network) -> tuple[Node, Network]:
    """With each LogNormal as the exponential of a Normal, whose draws do not overflow."""
    variables = network.conditionals(node)
    normals = {one.node: families.NORMAL(*one.law.args) for one in variables if is_family(one.law, "LogNormal")}
    spelt = {x: ops.exp(x) for x in normals}
    laws = (Conditional(one.node, normals.get(one.node, one.law).substituted(spelt)) for one in variables)
    return substitute(node, spelt), network.holding(laws)


def _is_tame(node: Node, network: Network, engines: bool) -> bool:
    """Whether it is bounded, or a polynomial in light-tailed variables whose laws hold no others."""
    variables = network.conditionals(node)
    light = all(isinstance(one.law, families.Plain) and one.law.family.light_tailed for one in variables)
    if light and not engines and not any(network.hides(one.law) for one in variables):
        parts = (part for part in walk([node], network.hides) if network.hides(part))
        if all(_is_polynomial(part, network) for part in parts):
            return True
    return bool(np.isfinite(network.interval(node)).all())


def _is_polynomial(step: Node, network: Network) -> bool:
    if isinstance(record := record_of(step), GaussianDraw):
        return not any(map(network.hides, step.args[:-1]))
    return step.op in _POLYNOMIAL or bool(record.linear_in(step, [0]))


def _beside_zeros(pole: Node, rays: Rays, network: Network) -> Values | None:
    """Points close to where the elements of a denominator vanish, on the way out along some ray."""
    program, start, end = Program([pole]), rays.start, rays.pushed

    def on_path(column: Array, t: Array) -> Values:
        return {
            name: x[..., column] + (0 if network.domain(name).discrete else t * (end[name] - x)[..., column])
            for name, x in start.items()
        }

    def signs(column: Array, t: Array) -> Array:
        return np.broadcast_to(np.sign(program(on_path(column, t))[0]), (*pole.shape, len(t))).reshape(pole.size, -1)

    every = np.arange(rays.log_mass.size)
    first, possible = signs(every, np.zeros(len(every))), np.isfinite(np.moveaxis(rays.log_mass, -1, 0).ravel())
    crossed = (first * signs(every, np.ones(len(every))) < 0) & possible
    if not len(element := np.flatnonzero(crossed.any(axis=1))):
        return None
    column, ones = crossed[element].argmax(axis=1), np.ones(len(element))

    def has_crossed(t: Array, at: Array) -> Array:
        return signs(column[at], t)[element[at], np.arange(len(at))] != first[element[at], column[at]]

    zero = least(has_crossed, 0 * ones, ones)
    # Doubles are far apart around a value that is large beside its spread, and the points must keep their distance.
    sizes = (np.abs(x / (end[name] - x))[..., column].reshape(-1, len(column)) for name, x in start.items())
    coarseness = np.nan_to_num(np.vstack(list(sizes)), posinf=0).max(axis=0)
    offsets = np.outer(np.clip(1e-3 * coarseness, 1, 1e5), np.outer([-1, 1], NEARNESS))
    return on_path(np.repeat(column, offsets.shape[1]), (zero[:, None] + offsets).ravel())
