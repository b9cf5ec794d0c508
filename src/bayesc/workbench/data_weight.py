"""How much of what a posterior knows came from the data."""

import math

import numpy as np

from bayesc import marginals
from bayesc.expr import Array
from bayesc.families import Law, Plain, named
from bayesc.fit.draws import generator
from bayesc.fit.fitted import Fitted
from bayesc.workbench.beliefs import link_of

_LEVEL = 0.68
_PRIOR_DRAWS, _NUMBERS_DRAWN = 4000, 4_000_000


def data_weights(posterior: Fitted) -> dict[str, float]:
    """For each element of a parameter: n / (n + n0) under a conjugate prior that is worth n0 observations.

    Under any other it is how much the square of an interval's width has shrunk, which for a Normal is the same.
    The width is of the log or the logit of a bounded number, so that a scale that has grown is not taken as vaguer.
    """
    graph, rng = posterior.graph, generator(posterior)
    found: dict[str, float] = {}
    of_counts = {name for one in graph.observations if one.law.domain.discrete for name in one.law.unknowns}
    parameters = [(q, q.law) for q in graph.having("parameter") if q.law and graph.observations]
    needed = frozenset().union(*(law.unknowns for _, law in parameters))
    after = {one.node: one.law for part in posterior.fit.planned for one in part.conditionals}
    sizes = [q.node.size if q.name in needed else math.prod(law.shape) for q, law in parameters if law.unknowns]
    count = int(np.clip(_NUMBERS_DRAWN // (sum(sizes) + 1), 200, _PRIOR_DRAWS))
    drawn: dict[str, Array] = {}
    for quantity, law in parameters:
        name, shape = quantity.name, quantity.node.shape
        proper = law.proper and law.unknowns <= drawn.keys()
        if proper and (law.unknowns or name in needed):
            own = shape if name in needed or law.domain.rank else law.shape  # alike elements need one set of draws
            drawn[name] = law.draw(drawn, own, count, rng)
        weight = _by_sample_size(law, after.get(quantity.node), name in of_counts)
        if weight is None and not proper:
            weight = np.array(np.nan if law.unknowns else 1.0)
        elif weight is None:
            if law.unknowns:
                ends = np.nanquantile(drawn[name], [(1 - _LEVEL) / 2, (1 + _LEVEL) / 2], axis=-1)
            else:
                ends = np.array(marginals.of_law(law, shape).eti(_LEVEL))
            with np.errstate(all="ignore"):
                later, earlier = (_width(law, *pair) for pair in (posterior[name].eti(_LEVEL), ends))
                weight = np.maximum(1 - (later / earlier) ** 2, 0)
        found |= dict(zip(quantity.keys(), np.broadcast_to(weight, shape).ravel().tolist(), strict=True))
    return found


def _width(law: Law, lower: Array, upper: Array) -> Array:
    plain = law.domain.kind != "real" or law.has_points
    return upper - lower if plain else link_of(law.domain).inverse(upper) - link_of(law.domain).inverse(lower)


def _by_sample_size(before: Law, after: Law | None, of_counts: bool) -> Array | None:
    if not (isinstance(before, Plain) and isinstance(after, Plain)) or before.unknowns or after.unknowns:
        return None
    size = before.family.sample_size if before.name == after.name else None
    if before.name == after.name == "Gamma" and not of_counts:  # then it is the shape that counts the rows
        size = named("InverseGamma").sample_size
    if size is None:
        return None
    old, new = (size(1, *(arg.value for arg in law.args)) for law in (before, after))
    return 1 - old / new
