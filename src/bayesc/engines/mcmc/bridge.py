"""The evidence by bridge sampling (Meng and Wong 1996), between the draws and a Normal fitted to other draws."""

import numpy as np
from scipy.special import expit

from bayesc.engines.mcmc import metric
from bayesc.engines.mcmc.labellings import Labellings
from bayesc.engines.mcmc.target import Differentiable
from bayesc.expr import Array
from bayesc.numerics.constants import LOG_TWO_PI
from bayesc.numerics.diagnostics import mean_error
from bayesc.numerics.roots import root

_FEWEST_POINTS, _MOST_POINTS = 500, 4000  # on each side
_MOST_NUMBERS = 3_000_000  # in those points, of which several copies are made


def bridge(
    target: Differentiable,
    points: Array,
    log_densities: Array,
    rng: np.random.Generator,
    labellings: Labellings | None = None,
) -> tuple[float, float]:
    """The log evidence and its standard error, from `points[chain, draw]` and the log density at each."""
    chains, draws, size = points.shape
    if draws < 8:
        return np.nan, np.nan
    if labellings:  # the mass of one is found, and multiplied
        flat = points.reshape(-1, size)
        flat = target.relabelled(flat, labellings, labellings.nearest(target.natural(flat)))
        points, log_densities = flat.reshape(points.shape), target.log_density(flat).reshape(chains, draws)
    stride = -(-chains * draws // (2 * int(np.clip(_MOST_NUMBERS // size, _FEWEST_POINTS, _MOST_POINTS))))
    fitted, kept = points[:, : draws // 2 : stride].reshape(-1, size), np.s_[:, draws // 2 :: stride]
    shape = metric.fit(fitted, target.with_gradient(fitted)[1], cost=1e12 if size < 500 else target.cost)
    white = shape.whiten(fitted)
    spread = white.std(0) if size < 100 else np.full(size, white.std())  # many estimates would add more noise than fit

    def log_normal(z: Array) -> Array:
        return -0.5 * (np.vecdot(z, z) + size * LOG_TWO_PI) - np.log(spread).sum() - shape.log_volume

    with np.errstate(all="ignore"):
        at_draws = log_densities[kept] - log_normal(shape.whiten(points[kept]) / spread)
        z = rng.standard_normal((at_draws.size, size))
        proposals = shape.colour(z * spread)
        at_proposals = target.log_density(proposals) - log_normal(z)
        if labellings:
            at_proposals[labellings.nearest(target.natural(proposals)) != 0] = -np.inf
    estimate, error = bridge_between(at_draws, at_proposals)
    return float(estimate + np.log(labellings.count if labellings else 1)), error


@np.errstate(all="ignore")
def bridge_between(at_draws: Array, at_proposals: Array) -> tuple[float, float]:
    """From the log of the density over a normalised proposal: at draws, by chain, and at the proposal's own."""

    def shares(estimate: Array) -> tuple[Array, Array]:
        return expit(at_proposals - estimate), expit(estimate - at_draws)

    def imbalance(estimate: Array, _: Array) -> tuple[Array, None]:
        forth, back = shares(estimate)
        return np.log([back.mean() / forth.mean()]), None

    ends = np.array([np.inf])
    estimate = root(imbalance, -ends, ends, np.median(at_draws).reshape(1), np.ones(1), 1e-6)[0]
    forth, back = shares(estimate)
    error = np.hypot(forth.std() / forth.mean() / np.sqrt(forth.size), mean_error(back) / back.mean())
    return float(estimate), float(error)
