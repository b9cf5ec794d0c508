"""Draws, for what a sampler's unknowns enter and for what no quadrature serves."""

from collections.abc import Sequence

import numpy as np

from bayesc import marginals
from bayesc.engines.result import UNDERFLOW, Options
from bayesc.expr import Array, Node, Program, evaluate, record_of, walk
from bayesc.families import Plain
from bayesc.marginals import Marginal
from bayesc.model.kinds import Kind, kind_of
from bayesc.numerics.tails import too_heavy
from bayesc.queries.integrate.integrals import BUDGET, cost_of
from bayesc.queries.moments.moment_checks import Excess
from bayesc.queries.network import Network

_MOST_DRAWS, _FEWEST_DRAWS = 200_000, 2_000
_NUMBERS_KEPT, _NUMBERS_AT_ONCE = 1 << 22, 1 << 21
_FULL_BATCH = 512
_WIDEST = {"sin": 2 * np.pi, "cos": 2 * np.pi, "floor": 6}  # a grid has some ten nodes across the bulk of a posterior


def is_sampled(network: Network, *roots: Node) -> bool:
    return any(result.method == "mcmc" for result in network.engines(*roots))


def outruns_grid(network: Network, *roots: Node) -> bool:
    """Whether a wave or a staircase in the roots repeats so often across a grid that its nodes would miss some."""
    for node in walk(roots, network.is_random):
        if node.op in _WIDEST and not node.unknowns.isdisjoint(network.results):
            low, high = np.quantile(evaluate(node.args[0], network.pilot(node)), [0.02, 0.98], axis=-1)
            if (high - low > _WIDEST[node.op]).any():
                return True
    return False


def is_affordable(*roots: Node) -> bool:
    """Whether the integrals in the roots can be done for each of enough draws."""
    return cost_of(*roots) * _FEWEST_DRAWS < 2 * BUDGET


def along_chains(network: Network, roots: Sequence[Node], chains: int) -> tuple[dict[str, Array], int]:
    """The samplers' own draws, cut to the length of the shortest run; and their number."""
    results = [result for result in network.engines(*roots) if result.method == "mcmc"]
    length = min((len(result.weights) // chains for result in results), default=0)
    return {
        name: x.reshape(*x.shape[:-1], chains, -1)[..., :length].reshape(*x.shape[:-1], -1)
        for result in results
        for name, x in result.values.items()
    }, chains * length


def sampled(roots: Sequence[Node], network: Network, options: Options) -> list[Array]:
    """Joint draws of the roots, shaped (*elements, chains, draws): one at each of a sampler's points, if any enter."""
    start, count = along_chains(network, roots, options.chains)
    program = Program(roots)
    drawn = sum(variable.node.size for variable in network.conditionals(*roots))
    width = program.cost + drawn + 1
    if not count:
        affordable = min(_NUMBERS_KEPT // max(root.size for root in roots), BUDGET // (width + 10 * cost_of(*roots)))
        count = int(np.clip(affordable, _FEWEST_DRAWS, _MOST_DRAWS)) // options.chains * options.chains
    rng = np.random.default_rng(None if options.seed is None else [options.seed, 1])
    found = [np.empty((*root.shape, count)) for root in roots]
    # An expensive program needs a batch all the same: a factorisation is quicker with its vector lanes full.
    held = drawn + sum(root.size for root in roots) + sum(x[..., 0].size for x in start.values())
    step = max(1, _NUMBERS_AT_ONCE // width, min(_FULL_BATCH, _NUMBERS_AT_ONCE // (held + 1)))
    for first in range(0, count, step):
        here, size = slice(first, first + step), min(step, count - first)
        values = network.draw(roots, size, rng, {name: x[..., here] for name, x in start.items()})
        for array, value in zip(found, program(values), strict=True):
            array[..., here] = value
    return [array.reshape(*array.shape[:-1], options.chains, -1) for array in found]


def marginal_by_draws(node: Node, draws: Array, network: Network, excess: Excess) -> tuple[Marginal, str | None]:
    """With what is wrong with it, if anything is."""
    from bayesc.marginals.draws import if_independent
    from bayesc.numerics.diagnostics import diagnose

    sampler = next(filter(None, (getattr(result, "sampler", "") for result in network.engines(node))), "independent")
    bounds, doubt = network.interval(node), None
    unseen = excess.unseen & (not _only_switches(node, network))
    if np.isinf(bounds).any() and (excess.in_doubt | (unseen & too_heavy(draws.reshape(*node.shape, -1)))).any():
        doubt = "has such heavy tails that its mean or sd may not exist: rely on its median and intervals"
    samplers = [result for result in network.engines(node) if hasattr(result, "underflowing")]
    if (lost := " and ".join(name for one in samplers for name in one.underflowing(node))) and np.isinf(draws).any():
        doubt = UNDERFLOW.format(lost)

    def extra() -> dict[str, object]:
        checks = if_independent(draws) if sampler == "independent" else diagnose(draws)._asdict()
        return {"sampler": sampler, **checks}

    found = marginals.Draws(draws, *bounds, kind_of(node, network) <= Kind.DISCRETE, extra)
    return excess.added_to(found), doubt


def _only_switches(node: Node, network: Network) -> bool:
    """Whether a state picks among light-tailed values. Then the farthest draws are a rare state's, and no tail."""
    laws = [one.law for one in network.conditionals(node)]
    others = [
        law for law in laws if not (law.domain.discrete and np.isfinite([*map(network.interval, law.bounds())]).all())
    ]
    light = all(isinstance(law, Plain) and law.family.light_tailed for law in others)
    parts = walk([node, *(part for law in others for part in law.nodes())], lambda part: not part.settled)
    plain = all(record_of(part).moves or part.op in ("unknown", "add", "mul") for part in parts if part.unknowns)
    return len(others) < len(laws) and light and plain


def mean_by_draws(draws: Array, event: Array) -> tuple[Array, Array]:
    """The mean of those draws at which the event holds, and its Monte Carlo error."""
    from bayesc.numerics.diagnostics import mean_error

    with np.errstate(all="ignore"):
        draws, event = np.broadcast_arrays(np.where(event, draws, 0), event)
        hits = event.sum(axis=(-2, -1))
        mean = draws.sum(axis=(-2, -1)) / hits
        error = mean_error((draws - mean[..., None, None]) * event) / event.mean(axis=(-2, -1))
        # Draws that are all 0 or all 1 cannot rule out a small chance of the other.
        return mean, np.where((error == 0) & ((mean == 0) | (mean == 1)), 1 / hits, error)


def quantile_by_draws(draws: Array, event: Array, p: Array) -> tuple[Array, Array]:
    draws, event, level = np.broadcast_arrays(draws, event, p[..., None, None])
    ordered = np.sort(np.where(event, draws, np.nan).reshape(*draws.shape[:-2], -1))
    hits, p = event.sum(axis=(-2, -1)), level[..., 0, 0]

    def at(p: Array) -> Array:
        rank = np.clip(np.nan_to_num(np.ceil(p * hits)) - 1, 0, np.maximum(hits - 1, 0)).astype(np.intp)
        return np.take_along_axis(ordered, rank[..., None], -1)[..., 0]

    slack = mean_by_draws(1.0 * (draws <= at(p)[..., None, None]), event)[1]
    return at(p), (at(p + slack) - at(p - slack)) / 2
