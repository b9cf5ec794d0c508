"""A query that is given predictions, as a function of their values."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from bayesc import families, plan
from bayesc.expr import Array, Node, Program, ops, rewritten, substitute, substitute_all, values_of
from bayesc.expr.operations.reductions import term_by_term
from bayesc.plan.part import Conditional
from bayesc.queries.by_draws.sampling import along_chains
from bayesc.queries.closed.normals import is_standard
from bayesc.queries.closed.scaling import as_monomial, spread_of
from bayesc.queries.integrate.integrals import Integral, Ledger
from bayesc.queries.network import Network

_DRAWS = 8_000
_KNOTS = 129
_KNOT_SHARES = np.sin(np.linspace(0, np.pi / 2, _KNOTS)) ** 2


class Given(NamedTuple):
    """The posterior once the predictions are `seen`: `network`, reweighted by `weight`, with `roots` in its terms."""

    seen: list[Node]
    roots: list[Node]
    weight: Node
    network: Network


def seeing(names: tuple[str, ...], roots: list[Node], network: Network) -> Given:
    """By the conjugate update if there is one, and otherwise by Bayes' rule."""
    seen = [network.variables[name] for name in names]
    nodes = [variable.node for variable in seen]
    priors = [variable for variable in network.conditionals(*nodes) if variable.node.attr not in names]
    others = [one for one in network.conditionals(*roots) if one not in seen and one not in priors]
    if centring := _centring(priors, network):
        centred, priors = centring
        seen, others = ([Conditional(one.node, one.law.map(centred)) for one in some] for some in (seen, others))
        roots = [centred(root) for root in roots]
    if priors and (part := plan.condition(priors, seen)):
        definitions = {one.node: part.definitions[one.node.attr] for one in priors if one.node.attr in part.definitions}
        roots = substitute_all(roots, definitions)
        others = [Conditional(one.node, one.law.substituted(definitions)) for one in others]
        spread = partial(rewritten, change=term_by_term)  # so that successes and failures are one statistic
        priors = [Conditional(one.node, one.law.map(spread)) for one in part.conditionals]
        log_weight = part.log_density
    else:
        log_weight = ops.add(*(ops.total(one.law.log_density_anywhere(one.node)) for one in seen))
    pilot = {**network.typical, **network.pilot(*(node for node in nodes if node.attr not in network.typical))}
    inner = network.holding([*priors, *others]).fixing({name: pilot[name] for name in names})
    return Given(nodes, roots, ops.apply("exp", log_weight) if inner.ancestors(log_weight) else ops.ONE, inner)


def _centring(priors: list[Conditional], network: Network) -> tuple[Callable[[Node], Node], list[Conditional]] | None:
    """A variance that multiplies standard Normals in a mean is conjugate only once they carry it themselves."""
    noises = [one.node for one in priors if is_standard(one.law)]
    others = [one for one in priors if not is_standard(one.law)]
    if not noises or len(others) != 1 or (spread := spread_of(others[0])) is None or spread.shape:
        return None

    def centred(node: Node) -> Node:
        scaled = substitute(node, {z: z / spread for z in noises})
        return rewritten(scaled, partial(as_monomial, network=network.holding(others)))

    return centred, [*others, *(Conditional(z, families.NORMAL(0, spread)) for z in noises)]


def by_weighted_draws(kind: str, given: Given, ledger: Ledger, seed: int, shift: float) -> Node:
    """Bayes' rule over one set of draws. The answer is moved by `shift` times its standard error."""
    network, roots = given.network, [*given.roots, given.weight]
    start, size = along_chains(network, roots, 1)
    size = size or _DRAWS
    start |= {x.attr: network.typical[x.attr][..., :1] for x in given.seen}
    draws = network.draw(roots, size, np.random.default_rng(seed), start)
    unmoved = {name: x for name, x in draws.items() if name not in network.variables or _is_fixed(name, given)}
    shape = np.broadcast_shapes(*(root.shape for root in given.roots))
    program = Program([ops.broadcast(root, shape) for root in roots])

    def estimate(columns: list[Array], count: int) -> tuple[Array, Array]:
        element, *numbers = (np.broadcast_to(column, count) for column in columns)
        found = np.empty(count)
        for one in np.unique(element):
            own = element == one
            if len(numbers) == 1 and own.sum() > _KNOTS:  # the answer is smooth in what is seen
                knots = np.quantile(numbers[0][own], _KNOT_SHARES, method="nearest")
                found[own] = np.interp(numbers[0][own], knots, at_each(int(one), [knots]))
            else:
                found[own] = at_each(int(one), [column[own] for column in numbers])
        return found, np.zeros(count)

    def at_each(element: int, numbers: list[Array]) -> Array:
        found = np.empty(len(numbers[0]))
        for i in range(len(found)):
            values = unmoved | values_of(given.seen, np.array([column[[i]] for column in numbers]))
            if len(values) < len(draws):
                values = network.draw(roots, size, np.random.default_rng(seed + 1), values)
            body, event, p, weight = (x.reshape(-1, x.shape[-1])[element] for x in program(values))
            found[i] = _weighted(kind, np.broadcast_to(body, size), np.broadcast_to(weight * event, size), p[0], shift)
        return found

    numbers = (ops.take(x, i) for x in given.seen for i in range(x.size))
    return Integral(estimate, size, kind == "P", 1 << 20).of([ops.as_node(ops.positions(shape)), *numbers], ledger)


def _is_fixed(name: str, given: Given) -> bool:
    """Whether a variable's law is the same whatever is seen."""
    return given.network.is_closed(given.network.variables[name].node)


def _weighted(kind: str, values: Array, weights: Array, p: float, shift: float) -> float:
    weights = np.nan_to_num(weights) / np.nansum(weights)
    if kind == "Q":
        level = np.clip(p + shift * np.sqrt(p * (1 - p) * weights @ weights), 0, 1)
        return np.quantile(values, level, weights=weights, method="inverted_cdf") if weights.sum() > 0 else np.nan
    mean = weights @ values
    return mean + shift * np.linalg.norm(weights * (values - mean))
