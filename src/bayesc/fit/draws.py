"""A posterior's draws, as checks and pictures want them."""

from __future__ import annotations

import numpy as np

from bayesc.expr import Array
from bayesc.fit.fitted import Fitted

_NUMBERS_KEPT = 1 << 23
_FEWEST = 200


def generator(posterior: Fitted) -> np.random.Generator:
    """An exact fit needs no seed to repeat, so neither does what is worked out from its draws."""
    return np.random.default_rng([posterior.options.seed or 0, 7])


def has_chains(posterior: Fitted) -> bool:
    """The method is `mcmc` also where no sampler ran, if a marginal was found by independent draws."""
    return any(result.method == "mcmc" for result in posterior.results)


def draws_of(
    posterior: Fitted, wanted: int, rng: np.random.Generator, room: int = _NUMBERS_KEPT
) -> tuple[dict[str, Array], int]:
    """Joint draws, in the last axis, and their number: fewer if `room` for numbers, or a sampler's run, is short."""
    size = sum(quantity.node.size for quantity in posterior.graph.quantities.values())
    count = int(np.clip(room // max(size, 1), min(_FEWEST, wanted), wanted))
    sampled = [len(result.weights) for result in posterior.results if result.method == "mcmc"]
    count = min([count, *sampled])
    return posterior.fit.joint.draw(count, rng), count
