"""A query that is given predictions, as a function of their values."""

from dataclasses import dataclass

import numpy as np

from bayesc import plan
from bayesc.expr import Array, Node, Program, ops, substitute_all
from bayesc.plan.part import Conditional
from bayesc.queries.integrals import Integral, Ledger
from bayesc.queries.network import Intractable, Network, substituted

_DRAWS = 20_000


@dataclass
class Given:
    """The posterior once some predictions are seen: `network`, reweighted by `weight`, with `roots` in its terms."""

    roots: list[Node]
    weight: Node
    network: Network


def seeing(names: tuple[str, ...], roots: list[Node], network: Network) -> Given:
    """By the conjugate update if there is one, and otherwise by Bayes' rule."""
    seen = [network.variables[name] for name in names]
    nodes = [variable.node for variable in seen]
    priors = [variable for variable in network.conditionals(*nodes) if variable.node.attr not in names]
    others = [one for one in network.conditionals(*roots) if one not in seen and one not in priors]
    part = plan.condition(priors, seen) if priors else None
    if part:
        definitions = {one.node: part.definitions[one.node.attr] for one in priors if one.node.attr in part.definitions}
        roots = substitute_all(roots, definitions)
        others = [Conditional(one.node, substituted(one.law, definitions)) for one in others]
        priors, log_weight = list(part.conditionals), part.log_density
    else:
        log_weight = ops.add(*(ops.total(one.law.log_density_anywhere(one.node)) for one in seen))
    pilot = network.pilot(*nodes)
    inner = Network(
        network.holding([*priors, *others]).variables, network.results, {x: pilot[x] for x in names}, network
    )
    return Given(roots, ops.apply("exp", log_weight) if inner.ancestors(log_weight) else ops.ONE, inner)


def by_weighted_draws(
    kind: str, given: Given, names: list[Node], ledger: Ledger, rng: np.random.Generator, shift: float
) -> Node:
    """Bayes' rule over one set of draws. The answer is moved by `shift` times its standard error."""
    from bayesc.queries.sampling import along_chains

    roots = [*given.roots, given.weight]
    if any(
        not names_of.isdisjoint(one.law.unknowns)
        for names_of in [{x.attr for x in names}]
        for one in given.network.conditionals(*roots)
    ):
        raise Intractable
    start, count = along_chains(given.network, roots, 1)
    draws = given.network.draw(roots, count or _DRAWS, rng, start)
    shape = np.broadcast_shapes(*(root.shape for root in given.roots))
    program = Program([ops.broadcast(root, shape) for root in roots])
    stops = np.cumsum([x.size for x in names])[:-1]

    def estimate(columns: list[Array], count: int) -> tuple[Array, Array]:
        *values, element = np.broadcast_arrays(*columns, np.empty(count))[:-1]
        found = np.empty(count)
        for i, row in enumerate(np.transpose(values)):
            seen = {x.attr: part.reshape(*x.shape, 1) for x, part in zip(names, np.split(row, stops), strict=True)}
            body, event, p, weight = (x.reshape(-1, x.shape[-1])[int(element[i])] for x in program(draws | seen))
            found[i] = _weighted(kind, *np.broadcast_arrays(body, weight * event), p[0], shift)
        return found, np.zeros(count)

    parameters = [ops.take(x, i) for x in names for i in range(x.size)]
    integral = Integral(estimate, (count or _DRAWS) / 20, kind == "P", 1024)
    return integral.of([*parameters, ops.as_node(ops.positions(shape))], ledger)


def _weighted(kind: str, values: Array, weights: Array, p: float, shift: float) -> float:
    weights = np.nan_to_num(weights) / np.nansum(weights)
    if kind == "Q":
        level = np.clip(p + shift * np.sqrt(p * (1 - p) * weights @ weights), 0, 1)
        return np.quantile(values, level, weights=weights, method="inverted_cdf") if weights.sum() > 0 else np.nan
    mean = weights @ values
    return mean + shift * np.linalg.norm(weights * (values - mean))
