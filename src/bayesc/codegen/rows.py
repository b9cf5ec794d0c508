"""Less work for the same sums over rows: equal rows count once, and a function of a group's effect is taken once.

The rows are also sorted by their groups, so that most tiles read one effect, or neighbouring ones.
"""

from collections import defaultdict

import numpy as np

from bayesc.codegen.tape import IndexMap, Tape, Value, is_computed, reachable, rebuilt, terms_of
from bayesc.expr import Array
from bayesc.numerics.grouping import kinds_of_row

_FEWEST_ROWS, _MOST_ROWS = 256, 300_000  # below, the rows cost little; above, a sorted copy takes much memory
_EXPENSIVE = frozenset({"exp", "log", "log1p", "expm1", "pow", "logistic", "softplus", "lgamma", "Phi", "log_Phi"})
_LEAST_REPEATS = 4  # rows to a group
_WORTH_POOLING = 0.75  # distinct rows, as a share of all


def economise(tape: Tape, root: Value) -> Value:
    (root,) = rebuilt([root], lambda value: _signed(tape, value) if value.op == "sum" else _by_group(tape, value))
    sums = defaultdict(list)
    for value in reachable([root]):
        if value.op == "sum" and _FEWEST_ROWS <= value.args[0].length <= _MOST_ROWS:
            sums[value.args[0].length].append(value)
    orders = {length: _order(own) for length, own in sums.items()}
    moved: dict[Value, Value] = {}

    def reordered(total: Value) -> Value:
        if total.op != "sum" or (order := orders.get(total.args[0].length)) is None:
            return total
        rows, counts = order
        for value in reachable(total.args, is_computed):
            if value in moved or not value.length:
                continue
            if value.op == "constant":
                moved[value] = tape.constant(value.attr[rows])
            elif value.op == "pick":
                moved[value] = tape.pick(value.args[0], tape.locate(value.attr.array[rows]))
            else:
                moved[value] = tape.apply(value.op, *(moved.get(arg, arg) for arg in value.args))
        return tape.total(tape.constant(counts) * moved[total.args[0]], len(rows))

    return rebuilt([root], reordered)[0]


def _signed(tape: Tape, total: Value) -> Value:
    """The two outcomes of a logistic regression, of which each row has one, as one softplus with the row's sign."""
    terms, outcomes = terms_of(total.args[0]), dict[Value, int]()
    for k, (factor, x) in enumerate(terms):
        if factor == 1 and x.op == "weigh" and x.args[0].known and (softplus := -x.args[1]).op == "softplus":
            j = outcomes.get(-softplus.args[0], k)
            seen, other = x.args[0].attr, terms[j][1].args[0].attr
            if j != k and np.all((seen == 1 - other) & (seen * other == 0)):
                merged = -tape.softplus(tape.constant(2.0 * np.asarray(seen) - 1) * softplus.args[0])
                rest = [factor * x for i, (factor, x) in enumerate(terms) if i not in (j, k)]
                return tape.total(tape.combine("add", [merged, *rest]), total.args[0].length)
            outcomes[softplus.args[0]] = k
    return total


def _is_gather(value: Value) -> bool:
    return value.op == "pick" and isinstance(value.attr, IndexMap) and value.attr.array.ndim == 1


def _by_group(tape: Tape, value: Value) -> Value:
    """exp(a[group]) as exp(a)[group]."""
    if value.op not in _EXPENSIVE or value.length < _FEWEST_ROWS:
        return value
    gather, *others = value.args
    if not _is_gather(gather) or any(other.length for other in others):
        return value
    is_read = np.bincount(gather.attr.array) > 0
    if _LEAST_REPEATS * is_read.sum() > value.length:
        return value
    effects = tape.pick(gather.args[0], tape.locate(np.flatnonzero(is_read)))
    groups = (np.cumsum(is_read, dtype=np.int32) - 1)[gather.attr.array]
    return tape.pick(tape.apply(value.op, effects, *others), tape.locate(groups))


def _order(sums: list[Value]) -> tuple[Array, Array] | None:
    """The rows to take and how often each counts, if the sums read nothing but data and the effects of groups."""
    values = reachable([total.args[0] for total in sums], is_computed)
    leaves = [value for value in values if value.length and not is_computed(value)]
    indices = [leaf.attr.array for leaf in leaves if _is_gather(leaf)]
    columns = [leaf.attr for leaf in leaves if leaf.op == "constant"]
    if not indices or len(indices) + len(columns) < len(leaves):
        return None
    indices.sort(key=lambda index: np.count_nonzero(np.bincount(index)))  # the fewest groups give the longest runs
    count = len(indices[0])
    firsts, cells = kinds_of_row(indices, count)
    if len(firsts) < _WORTH_POOLING * count:
        firsts, kinds = kinds_of_row([cells, *columns], count)
        if len(firsts) < _WORTH_POOLING * count:
            in_order = cells[firsts].argsort(kind="stable")
            return firsts[in_order], np.bincount(kinds)[in_order].astype(float)
    return np.lexsort(indices[::-1]), np.ones(1)
