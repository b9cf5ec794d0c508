"""The moments of the bulk of a distribution, where a tail of no account makes the true ones infinite."""

import numpy as np
from scipy import special

from bayesc.expr import Array, Node, Program, evaluate
from bayesc.marginals import Marginal
from bayesc.queries.integrate.batches import at_scores
from bayesc.queries.moments.moment_checks import denominators
from bayesc.queries.moments.rays import FINE, rays_behind
from bayesc.queries.network import Network

TAILS = (1e-9, 1e-12)  # leaving out either must give one number
_AGREED = 5e-4  # three digits
# In sds: a Normal denominator that is further than this from 0 moves the mean, and the sd, by less than that.
_POLE_DISTANCES = np.array([4.5, 6.5])
_DISTANCES = FINE[::2]  # each costs a pass over the data, and only the size of what is left out matters
_DRAWS = 4000  # five of which lie beyond 3 sds
_MOST_MIXTURES = 200  # elements whose quantiles are searched for


@np.errstate(all="ignore")
def bulk_moments(marginal: Marginal, node: Node, network: Network) -> Array:
    """The mean and the sd, in the first axis, or nan where what is left out matters. `marginal` is the node's."""
    if marginal.method == "grid" and marginal.size > _MOST_MIXTURES:
        return np.full((2, *marginal.shape), np.nan)
    unseen = np.zeros(()) if marginal.method == "exact" else left_out(node, network)  # by a table, or by draws
    if np.isinf(unseen).all():
        return np.full((2, *marginal.shape), np.nan)
    # An integral over the normal score. Steps and draws need closer points than a smooth quantile function.
    count = 1201 if (marginal.discrete or marginal.method == "mcmc") and marginal.size < 100 else 81
    z = special.ndtri(TAILS[1]) * np.linspace(1, -1, count)
    x = at_scores(marginal, z.reshape(-1, *(1,) * len(marginal.shape)))
    found = []
    for tail in TAILS:
        kept = np.abs(z) <= 1e-9 - special.ndtri(tail)
        weights = special.softmax(-0.5 * z[kept] ** 2)
        mean = np.tensordot(weights, x[kept], 1)
        gaps = np.abs(x[kept] - mean)
        found.append([mean, np.tensordot(weights, gaps, 1), np.tensordot(weights, gaps**2, 1)])
    (_, *inner), (mean, size, variance) = found
    # Tails that cancel in a mean must not hide each other, so it is the mean distance that has to settle.
    change = np.maximum(np.abs(np.array([size, variance]) - inner), unseen)
    settled = change < _AGREED * np.array([np.abs(mean) + size, 2 * variance])
    return np.where(settled, [mean, np.sqrt(variance)], np.nan)


@np.errstate(all="ignore")
def bulk_value(value: Array, node: Node, network: Network) -> Array:
    """`value`, a mean that was found without the far tails, or nan where they matter."""
    size = np.abs(evaluate(node, network.pilot(node))).mean(axis=-1)
    return np.where(np.isfinite(value) & (left_out(node, network)[0] < _AGREED * size), value, np.nan)


def left_out(node: Node, network: Network) -> Array:
    """What lies between the two tails adds this much to the mean distance and to the variance, as far as rays show."""
    distance = min((_score_of_zero(each, network) for each in denominators(node, network)), default=np.inf)
    program, found = Program([node]), []
    if not distance > _POLE_DISTANCES[0]:
        return np.full((2, *node.shape), np.inf)
    for rays in filter(None, rays_behind(node, network, _DISTANCES)):
        weights, values = rays.probabilities(_DISTANCES), rays.along(program(rays.pushed)[0], node.shape)
        beyond = weights[..., ::-1].cumsum(axis=-1)[..., ::-1]
        between = (beyond - weights < TAILS[0]) & (beyond > TAILS[1])
        gaps = np.where(between, np.abs(values - values[..., :1]), 0)
        found.append([(weights * gaps**power).sum(axis=(-4, -1)).mean(axis=-1).max(axis=-1) for power in (1, 2)])
    if not found:
        return np.full((2, *node.shape), np.inf)
    total = np.max(found, axis=0)
    total[~(distance > _POLE_DISTANCES)] = np.inf
    return total


def _score_of_zero(node: Node, network: Network) -> float:
    """How many sds away 0 is for the nearest element: by a grid's mass beyond it, or by the width of that tail."""
    results = network.engines(node)
    if len(results) == 1 and results[0].method == "grid" and not network.hides(node):
        values, weights = evaluate(node, results[0].values), results[0].weights
        return float(-special.ndtri(np.minimum((values <= 0) @ weights, (values >= 0) @ weights).max()))
    draws = evaluate(node, network.pilot(node, count=_DRAWS))
    far, near = np.quantile(draws * np.sign(np.median(draws, axis=-1, keepdims=True)), special.ndtr([-3, -2]), axis=-1)
    return float(np.min(3 + far / (near - far)))
