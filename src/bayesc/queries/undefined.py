"""Where a quantity has no value, as the logarithm of a negative number has none, and how probable that is."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import reduce

import numpy as np

from bayesc.engines.result import Options
from bayesc.errors import MethodError
from bayesc.expr import FUNCTIONS, Array, Node, Program, Shape, evaluate, ops, passes, record_of, walk
from bayesc.families import Law
from bayesc.queries.by_draws import sampling
from bayesc.queries.integrate.batches import NEGLIGIBLE
from bayesc.queries.integrate.integrals import BUDGET, Ledger
from bayesc.queries.moments.rays import FINE, rays_behind
from bayesc.queries.network import Intractable, Network
from bayesc.queries.values import Kind, kind_of


def complaint(chance: Array) -> str:
    return (
        f"is undefined with a probability of about {np.max(chance):.2g}: an argument is outside its domain there, "
        "as in the logarithm of a negative number or a negative rate"
    )


def where_undefined(root: Node, network: Network, predictions: Mapping[str, Law]) -> Node:
    """The condition that an element has no value; `ZERO` if bounds rule that out. Only `predictions` may lack one."""
    found: dict[Node, Node] = {}
    for node in walk([root], lambda node: not node.settled):
        if node.settled or (node.op == "query" and not node.attr.given):
            continue
        if node.op != "unknown":
            inherited = _inherited(node, [found.get(arg, ops.ZERO) for arg in node.args])
            found[node] = _either([inherited, *_outside_domain(node, network)])
        elif law := predictions.get(node.attr):
            faults = [slack < 0 for slack in law.argument_constraints() if network.interval(slack)[0] < 0]
            faults += [where_undefined(argument, network, predictions) for argument in law.nodes()]
            vectors = any(rank for _, rank in law.ranked_nodes())
            found[node] = _either(_anywhere(fault) if vectors else _fitted(fault, node.shape) for fault in faults)
    return found.get(root, ops.ZERO)


def _outside_domain(node: Node, network: Network) -> Iterator[Node]:
    if node.op == "mul":  # 0 / 0
        for factor in node.args:
            base, power = ops.split_power(factor)
            rest = ops.mul(*(other for other in node.args if other is not factor)) if power < 0 else ops.ONE
            if not (base.settled or rest.settled) and _may_vanish(base, network) and _may_vanish(rest, network):
                yield ops.logical_and(ops.equal(base, 0), ops.equal(rest, 0))
    lower, upper = FUNCTIONS[node.op].domain if node.op in FUNCTIONS else (-np.inf, np.inf)
    if node.op == "pow" and network.interval(node.args[0])[0] < 0 and kind_of(node.args[1], network) != Kind.INTEGER:
        yield ops.logical_and(node.args[0] < 0, ops.apply("floor", node.args[1]) < node.args[1])
    if lower > -np.inf and network.interval(node.args[0])[0] < lower:
        yield node.args[0] < lower
    if upper < np.inf and network.interval(node.args[0])[1] > upper:
        yield node.args[0] > upper


def _may_vanish(node: Node, network: Network) -> bool:
    low, high = network.interval(node)
    return low <= 0 <= high and kind_of(node, network) != Kind.CONTINUOUS


def _inherited(node: Node, faults: list[Node]) -> Node:
    """From the arguments. One that is not looked at, as in a branch that is not taken, passes nothing on."""
    op, args = node.op, node.args
    if all(fault is ops.ZERO for fault in faults):
        return ops.ZERO
    if op == "where":
        return _either([faults[0], _both(args[0], faults[1]), _both(ops.logical_not(args[0]), faults[2])])
    if op in ("weigh", "query"):
        guard, body = (0, 1) if op == "weigh" else (1, 0)
        return _either([faults[guard], _both(args[guard], faults[body])])
    if op in ("and", "or"):
        undecided = [arg if op == "and" else ops.logical_not(arg) for arg in args]
        return _either([_both(faults[0], _either([faults[1], undecided[1]])), _both(faults[1], undecided[0])])
    if passes(node):
        return _either(faults)
    whole = [ops.broadcast(fault, arg.shape) for fault, arg in zip(faults, args, strict=True)]
    if op in ops.REDUCTIONS:
        return ops.total(whole[0], node.attr) > 0
    record = record_of(node)
    count = len(record.operands(node))
    if (record.moves or op == "segment_sum") and all(fault is ops.ZERO for fault in faults[count:]):
        moved = ops.on_operands(node, whole[:count])
        return moved if record.moves else moved > 0
    return _either(map(_anywhere, faults))


def _either(conditions: Iterable[Node]) -> Node:
    possible = [one for one in dict.fromkeys(conditions) if not (one.settled and not one.value.any())]
    return reduce(ops.logical_or, possible) if possible else ops.ZERO


def _both(first: Node, second: Node) -> Node:
    return ops.ZERO if first is ops.ZERO or second is ops.ZERO else ops.logical_and(first, second)


def _anywhere(condition: Node) -> Node:
    return ops.total(condition) > 0 if condition.shape else condition


def _fitted(condition: Node, shape: Shape) -> Node:
    trailing = zip(condition.shape[::-1], shape[::-1], strict=False)
    fits = condition.ndim <= len(shape) and all(own in (1, size) for own, size in trailing)
    return condition if fits else _anywhere(condition)


@np.errstate(all="ignore")
def chance_that_counts(fault: Node, event: Node, network: Network, options: Options) -> Array:
    """The probability of each element's fault, given the event; 0 where it is negligible, and no draw shows it."""
    from bayesc.queries.answers import answered

    results = network.engines(fault, event)
    if not sampling.is_sampled(network, fault, event):
        on_grid = len(results) == 1 and event is ops.ONE and not network.hides(fault)
        if on_grid and not evaluate(_anywhere(fault), results[0].values).any():
            return np.zeros(())
        with suppress(Intractable, MethodError):
            chance = answered("P", fault, event, ops.ZERO, ops.ONE, network, Ledger(BUDGET / 10)).value
            return np.where(chance > NEGLIGIBLE, chance, 0)
    if sampling.sampled([_anywhere(_both(event, fault))], network, options)[0].any():
        faults, holds = sampling.sampled([fault, event], network, options)
        return np.nan_to_num(sampling.mean_by_draws(faults, holds != 0)[0])
    chance, program = np.zeros(fault.shape), Program([fault])
    for rays in filter(None, rays_behind(fault, network, FINE) if event is ops.ONE else ()):
        on_rays = (rays.along(program(rays.pushed)[0], fault.shape) * rays.probabilities(FINE)).sum(axis=(-4, -1))
        chance = np.maximum(chance, on_rays.mean(axis=-1).max(axis=-1))
    return np.where(chance > NEGLIGIBLE, chance, 0)
