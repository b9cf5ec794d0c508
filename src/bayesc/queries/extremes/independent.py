"""The greatest or least of many independent things: its distribution, and the chance that each one is it."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bayesc import marginals
from bayesc.expr import Array, Node, element_index, leaves, ops, variable_of
from bayesc.expr.numeric import sums_of_others
from bayesc.marginals import Marginal
from bayesc.marginals.moments import looks_light
from bayesc.model.kinds import Kind, kind_of
from bayesc.numerics import panels
from bayesc.numerics.panels import Panels
from bayesc.queries.integrate.batches import at_scores
from bayesc.queries.integrate.quadrature import RULE
from bayesc.queries.network import Network

SCORES = np.array([-7.4, -4.5, -2, 0, 2, 4.5, 7.4])  # of the first panels' edges
_TOLERANCE = 1e-11
_MOST_ROUGH = 200  # panels in one round; each narrow entrant needs a few
_MANY = 50
_NUMBERS_AT_ONCE = 1 << 20


def is_contest(node: Node, network: Network) -> bool:
    """Whether it is the `max` or `min` of a whole array of independent continuous elements."""
    if node.op not in ("max", "min") or node.shape or kind_of(node.args[0], network) != Kind.CONTINUOUS:
        return False
    entrants = node.args[0]
    singles = entrants.args[0] if entrants.op == "reshape" else entrants
    if singles.op == "concatenate" and len(singles.args) == singles.size:
        behind = [network.ancestors(part) for part in singles.args]
        continuous = all(kind_of(part, network) == Kind.CONTINUOUS for part in singles.args)
        return continuous and sum(map(len, behind)) == len(set().union(*behind))
    mentions: dict[Node, Node] = {}
    pending = leaves(entrants)
    while pending:
        leaf = pending.pop()
        x = variable_of(leaf)
        if x.op != "unknown" or not network.hides(x) or leaf.shape != entrants.shape:
            return False
        law = network.variables[x.attr].law
        if mentions.setdefault(x, leaf) is not leaf or law.domain.rank:
            return False
        if leaf is not x and (law.unknowns or not leaf.args[1].settled or _repeats(element_index(leaf, leaf.shape))):
            return False
        pending += [inner for part in law.nodes() for inner in leaves(part)]
    return True


def _repeats(index: Array) -> bool:
    return len(np.unique(index)) < index.size


def extreme_of(entrants: Marginal, greatest: bool) -> Marginal:
    """Each value of its CDF costs one of every entrant's, so among many it is tabulated, unless its tail is heavy."""
    extreme = Extreme(entrants, greatest)
    if entrants.size < _MANY:
        return extreme
    table = marginals.from_cdf(extreme.cdf, *extreme.support(), extreme.rough_quantiles(np.array([0.5, 0.1, 0.01])))
    return table if looks_light(table) else extreme


class Extreme(Marginal):
    """The greatest of independent continuous `entrants`, or the least."""

    def __init__(self, entrants: Marginal, greatest: bool, shape: tuple[int, ...] = ()) -> None:
        self.entrants, self.greatest, self.shape = entrants.reshape((entrants.size,)), greatest, shape
        self.method = "grid"

    def log_beaten(self, x: Array) -> Array:
        """For each entrant, in a new last axis, the log probability that `x` beats it."""
        return (self.entrants.log_cdf if self.greatest else self.entrants.log_sf)(x[..., None])

    def log_density_at(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.log(
                np.exp(self.entrants.log_density(x[..., None]) + sums_of_others(self.log_beaten(x))).sum(axis=-1)
            )

    def tail_at(self, x: Array, upper: bool) -> Array:
        x = np.broadcast_to(x, np.broadcast_shapes(x.shape, self.shape))
        if upper != self.greatest:
            return np.exp(self.log_beaten(x).sum(axis=-1))
        beyond = (self.entrants.sf if upper else self.entrants.cdf)(x[..., None])
        return -np.expm1(np.log1p(-beyond).sum(axis=-1))

    def ends(self) -> tuple[Array, Array]:
        lower, upper = (self._pick_extreme(end) for end in self.entrants.support())
        return lower, upper

    def rough_quantile(self, p: Array, upper: bool) -> tuple[Array, Array]:
        quartiles = self._pick_extreme(self.entrants.quantile(np.array([[0.25], [0.75]])))
        start = self._pick_extreme((self.entrants.isf if upper else self.entrants.quantile)(p[..., None]))
        return start, quartiles[1] - quartiles[0]

    def rough_quantiles(self, tails: Array) -> Array:
        """Points that span the mass: the extreme of the entrants' own outward quantiles."""
        outward = self.entrants.isf if self.greatest else self.entrants.quantile
        return self._pick_extreme(outward(np.append(tails, tails / self.entrants.size)[:, None]))

    def _pick_extreme(self, values: Array) -> Array:
        return np.asarray(values.max(axis=-1) if self.greatest else values.min(axis=-1))

    def _narrow(self, index: Array) -> None:
        """Every element is the same distribution."""


def chances_to_win(extreme: Extreme) -> tuple[Array, Array]:
    """For each entrant, the integral of its density times the chance that it beats the others; and the error."""
    edges = at_scores(extreme, SCORES)
    values, errors = chances_of(extreme, edges, lambda beaten: np.exp(sums_of_others(beaten))[None], 1)
    return values, errors + abs(1 - values.sum())


@np.errstate(all="ignore")
def chances_of(extreme: Extreme, edges: Array, events: Callable[[Array], Array], count: int) -> tuple[Array, Array]:
    """The chances of `count` events for each entrant, event by event; and their errors.

    From `log_beaten` at a value, `events` gives the chance of each, in a new first axis. It must be monotone in the
    value. All share one set of panels. Each entrant's mass in a panel is known, so none can slip between nodes.
    """
    edges = np.unique(np.append(np.clip(edges, -1e300, 1e300), [end for end in extreme.support() if np.isfinite(end)]))
    step = max(1, _NUMBERS_AT_ONCE // (len(RULE.nodes) * extreme.entrants.size * count))

    def measure(some: Panels) -> tuple[Array, Array]:
        blocks = (some.where(slice(start, start + step)) for start in range(0, len(some.low), step))
        values, errors = zip(*(_in_panels(extreme, events, one.low, one.high) for one in blocks), strict=True)
        return np.concatenate(values), np.concatenate(errors)

    lower, upper = map(float, extreme.support())
    cut = partial(panels.graded, lower=lower, upper=upper)
    _, values, errors = panels.integrate(measure, Panels.between(edges), 0, _TOLERANCE, cut, most_rough=_MOST_ROUGH)
    return values.sum(axis=0), errors.sum(axis=0)


def _in_panels(extreme: Extreme, events: Callable[[Array], Array], low: Array, high: Array) -> tuple[Array, Array]:
    x = RULE.places(low, high)
    beaten = extreme.log_beaten(x)
    wins = events(beaten).swapaxes(-1, -2)
    density = (
        np.nan_to_num(extreme.entrants.density(x[..., None]), posinf=0).swapaxes(1, 2) * (high - low)[:, None, None]
    )
    mass = np.abs(np.expm1(beaten[:, -1]) - np.expm1(beaten[:, 0]))
    middle, spread = (wins[..., 0] + wins[..., -1]) / 2, np.abs(wins[..., -1] - wins[..., 0])
    change, error = RULE.mean(density * (wins - middle[..., None]))
    missed = mass - RULE.mean(density)[0]
    # Beside a pole the sums may be wild, but the chance to win is monotone.
    value = mass * middle + np.clip(change, -mass * spread / 2, mass * spread / 2)
    error = np.minimum(np.abs(missed) * spread + error, mass * spread)
    return np.concatenate(value, axis=-1), np.concatenate(error, axis=-1)


def winner_in(node: Node) -> tuple[Node, Node] | None:
    """For `x == max(x)`, `x[k] >= max(x)` and their like: the extreme, and the positions that are asked about."""
    if node.op not in ("equal", "less_equal"):
        return None
    for side, (extreme, asked) in zip(("max", "min"), (node.args, node.args[::-1]), strict=True):
        if extreme.op in (("max", "min") if node.op == "equal" else (side,)) and not extreme.shape:
            entrants = extreme.args[0]
            if asked is entrants:
                return extreme, ops.as_node(ops.positions(asked.shape))
            if asked.op == "take" and asked.args[0] is entrants and asked.args[1].settled:
                return extreme, asked.args[1]
    return None
