"""How probable it is that a quantity has no value."""

from contextlib import suppress

import numpy as np

from bayesc.engines.result import Options
from bayesc.errors import MethodError
from bayesc.expr import Array, Node, Program, evaluate, ops
from bayesc.model.undefined import anywhere, both
from bayesc.queries.by_draws import sampling
from bayesc.queries.integrate.batches import NEGLIGIBLE
from bayesc.queries.integrate.integrals import BUDGET, Ledger
from bayesc.queries.moments.rays import FINE, rays_behind
from bayesc.queries.network import Intractable, Network


def complaint(chance: Array) -> str:
    return (
        f"is undefined with a probability of about {np.max(chance):.2g}: an argument is outside its domain there, "
        "as in the logarithm of a negative number or a negative rate"
    )


@np.errstate(all="ignore")
def chance_that_counts(fault: Node, event: Node, network: Network, options: Options) -> Array:
    """The probability of each element's fault, given the event; 0 where it is negligible, and no draw shows it."""
    from bayesc.queries.answers import answered

    results = network.engines(fault, event)
    if not sampling.is_sampled(network, fault, event):
        on_grid = len(results) == 1 and event is ops.ONE and not network.hides(fault)
        if on_grid and not evaluate(anywhere(fault), results[0].values).any():
            return np.zeros(())
        with suppress(Intractable, MethodError):
            chance = answered("P", fault, event, ops.ZERO, ops.ONE, network, Ledger(BUDGET / 10)).value
            return np.where(chance > NEGLIGIBLE, chance, 0)
    if sampling.sampled([anywhere(both(event, fault))], network, options)[0].any():
        faults, holds = sampling.sampled([fault, event], network, options)
        return np.nan_to_num(sampling.mean_by_draws(faults, holds != 0)[0])
    chance, program = np.zeros(fault.shape), Program([fault])
    for rays in filter(None, rays_behind(fault, network, FINE) if event is ops.ONE else ()):
        on_rays = (rays.along(program(rays.pushed)[0], fault.shape) * rays.probabilities(FINE)).sum(axis=(-4, -1))
        chance = np.maximum(chance, on_rays.mean(axis=-1).max(axis=-1))
    return np.where(chance > NEGLIGIBLE, chance, 0)
