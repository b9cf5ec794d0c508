"""Whether a prior keeps every computed argument in its domain. If it does not, the model has no evidence."""

from dataclasses import replace

import numpy as np

from bayesc.engines.result import Options
from bayesc.expr import Array, Node, Program, gather, ops, walk
from bayesc.model.graph import Graph
from bayesc.plan import plan
from bayesc.plan.constraints import ROUNDING
from bayesc.plan.part import Escape, Part
from bayesc.queries import Joint

_ALLOWED = 1e-6  # the prior probability outside the domains, up to which renormalising would change nothing
_DRAWS, _FEWEST_DRAWS, _MOST_ELEMENTS = 20_000, 100, 2_000_000


def escape_from_domain(graph: Graph, parts: list[Part]) -> Escape | None:
    """The argument with which the prior probability of leaving a domain passes `_ALLOWED`, if one does."""
    chance = 0.0
    for escape in dict.fromkeys(escape for part in parts for escape in part.escapes):
        chance += _prior_chance(graph, escape)
        if not chance <= _ALLOWED:
            return escape
    return None


def _prior_chance(graph: Graph, escape: Escape) -> float:
    """Draws find a large chance. A small one is integrated, for the element that the draws show to be nearest."""
    prior, slack = _prior_of(graph, escape.slack), escape.slack
    program = Program([slack])
    widest = max(node.size for node in walk([slack], lambda node: not node.settled))
    count = int(np.clip(_MOST_ELEMENTS // widest, _FEWEST_DRAWS, _DRAWS))
    draws: Array = program(prior.draw(count, np.random.default_rng(0)))[0].reshape(slack.size, -1)
    share = float((draws < -ROUNDING).any(0).mean())
    if share * count > 1 or not escape.certain:
        return share
    with np.errstate(all="ignore"):
        margins = np.nan_to_num(draws.mean(1) / draws.std(1), nan=np.inf)
    nearest = gather(slack, int(margins.argmin())) if slack.shape else slack
    return float(prior.answer(ops.query("P", nearest < 0)).value)


def _prior_of(graph: Graph, node: Node) -> Joint:
    """Of the parameters on which `node` depends."""
    needed = graph.behind(node.unknowns)
    quantities = {name: quantity for name, quantity in graph.quantities.items() if name in needed}
    alone = replace(graph, quantities=quantities, observations=())
    return Joint(alone, [(part, None) for part in plan(alone)], Options(seed=0))
