"""P, E and Q without draws."""

from collections.abc import Iterable

import numpy as np

from bayesc.expr import Array, Node, Program, ops, substitute
from bayesc.marginals import Marginal
from bayesc.model.undefined import may_be_undefined
from bayesc.numerics.roots import least
from bayesc.queries.distributions import Distributions
from bayesc.queries.integrate.batches import as_function
from bayesc.queries.integrate.integrals import Integral, Ledger, Template, cost_of
from bayesc.queries.network import Network

_FEWEST_SWEPT = 4
_ORDERS = ("less", "less_equal")
_THRESHOLD = ops.unknown("\tthreshold")
_FAR = 1e-4  # a table serves for quantiles no further into a tail than this


def answered(kind: str, body: Node, event: Node, p: Node, weight: Node, network: Network, ledger: Ledger) -> Node:
    """The query's value under the network's law, reweighted. It is a function of any unknowns that are held fixed."""
    distributions = Distributions(ledger)
    integrator = distributions.integrator()
    weight = ops.mul(event, weight)
    if kind != "Q":
        if ops.core(weight) is ops.ONE:
            return integrator.mean(body, network)
        product = ops.weigh(weight, body) if kind == "E" and may_be_undefined(body, network) else body * weight
        return integrator.mean(product, network) / integrator.mean(weight, network)
    if ops.core(weight) is ops.ONE and network.is_closed(body):
        found = quantile_of(distributions.of(body, network), p.value, body, network, ledger)
        if found is not None:
            return found
    level = network.fresh(np.broadcast_shapes(body.shape, weight.shape, p.shape))
    inner = network.fixing({level.attr: np.zeros((*level.shape, 1))})
    total = integrator.mean(weight, inner)
    if (p.value > 0.5).all():  # from the nearer tail, which keeps its digits
        excess = 1 - p - integrator.mean((body > level) * weight, inner) / total
    else:
        excess = integrator.mean((body <= level) * weight, inner) / total - p
    ledger.exact = False
    return _least_level(excess, level, np.median(Program([body])(network.pilot(body))[0], axis=-1), ledger)


def sweeps(queries: Iterable[Node]) -> dict[Node, tuple[Node, int]]:
    """For each `P(x < number)` among several that differ only so: one query of them all, and its place there."""
    alike: dict[Node, dict[Node, float]] = {}
    for query in queries:
        if query.op == "query" and query.attr == ("P", ()) and not query.shape and query.args[0].op in _ORDERS:
            body = query.args[0]
            # A comparison with 0 or 1 may be one of two variables, which `rounding` must see alone.
            for number in (side for side in body.args if side.op == "number" and side.attr not in (0, 1)):
                pattern = ops.apply(body.op, *(_THRESHOLD if side is number else side for side in body.args))
                alike.setdefault(ops.query("P", pattern, query.args[1]), {})[query] = number.attr
    found: dict[Node, tuple[Node, int]] = {}
    for pattern, numbers in alike.items():
        if len(numbers) >= _FEWEST_SWEPT:
            body = substitute(pattern.args[0], {_THRESHOLD: ops.as_node(np.array([*numbers.values()]))})
            array = ops.query("P", body, pattern.args[1])
            found |= {query: (array, place) for place, query in enumerate(numbers)}
    return found


def quantile_of(marginal: Marginal, p: Array, body: Node, network: Network, ledger: Ledger) -> Node | None:
    """From the body's marginal, with the error that a table's CDF passes on. None if that does not reach so far."""
    ledger.exact &= marginal.method == "exact"
    tail = np.minimum(p, 1 - p)
    if marginal.method != "exact" and not (tail > _FAR).all():
        return None
    value = np.asarray(marginal.quantile(p))
    if marginal.method == "exact":
        return ledger.estimate(value, np.zeros(()))
    slack = max((max(result.log_evidence_error, 1e-5) for result in network.engines(body)), default=1e-9)
    slack = np.minimum(slack, tail / 2)
    if not np.any(marginal.atom(value)):
        return ledger.estimate(value, slack / marginal.density(value))
    return ledger.estimate(value, np.asarray(marginal.quantile(p + slack) - marginal.quantile(p - slack)) / 2)


def _least_level(excess: Node, level: Node, guess: Array, ledger: Ledger) -> Node:
    """The least level at which `excess`, which rises with it, is not negative."""
    template = Template([excess], frozenset([level.attr]))
    function = as_function(template.roots[0], [ops.unknown(level.attr), *template.parameters.values()])

    def estimate(columns: list[Array], count: int) -> tuple[Array, Array]:
        *columns, start = np.broadcast_arrays(*columns, np.empty(count))[:-1]
        ends = np.full(count, np.inf)
        found = least(lambda x, at: function(x, *(c[at] for c in columns)) >= 0, -ends, ends, start, np.abs(start))
        return found, 1e-9 * np.abs(found)

    return Integral(estimate, 70 * cost_of(excess), False, 1024).of([*template.parameters, ops.as_node(guess)], ledger)
