"""A density as a few numbers that are computed first, and then one pass over its rows or steps.

Each row's term is an element-wise formula in those numbers, in the row's data, and in the states of one recurrence.
"""

from typing import NamedTuple

import numpy as np

from bayesc.expr import ops
from bayesc.expr.dependence import passes
from bayesc.expr.node import Array, Node, walk
from bayesc.expr.operations.scan import rows_read

_MOST_COLUMNS = 64  # of a data matrix, each of which is written out


class RowSum(NamedTuple):
    """The density is `rest` plus the sum of the `terms` over the rows. A term is a factor and a node."""

    rest: Node
    terms: list[tuple[Node, Node]]
    rows: int
    scan: Node | None
    states: dict[Node, tuple[int, bool]]  # for each gather from the scan, its state, and whether at the step before


def row_sum(density: Node, least_rows: int) -> RowSum | None:
    """None unless all the long arrays in the density are of that form."""
    nodes = [node for node in walk([density], lambda node: not node.settled) if not node.settled]
    rows = max((node.size for node in nodes if node.op != "scan"), default=0)
    scans = [node for node in nodes if node.op == "scan"]
    if rows < least_rows or len(scans) > 1 or any(None in rows_read(x) or x.shape[0] != rows + 1 for x in scans):
        return None
    rest, terms, states, is_long = [], [], {}, set[Node]()
    for node in nodes:
        if node.size >= least_rows or not is_long.isdisjoint(node.args):
            is_long.add(node)
    for term in ops.terms_of(density):
        sums = [factor for factor in ops.factors_of(term) if factor in is_long]
        if not sums:
            rest.append(term)
        elif len(sums) == 1 and sums[0].op == "sum" and sums[0].args[0].shape == (rows,):
            terms += [(term / sums[0], x) for x in ops.terms_of(sums[0].args[0])]
        else:
            return None
    for node in walk([x for _, x in terms], is_long.__contains__):
        if node.op == "take" and node.args[0] in scans and node.args[1].settled and node.shape == (rows,):
            width = scans[0].shape[1]
            offsets = node.args[1].value - width * np.arange(rows)
            if np.ptp(offsets) or offsets[0] < 0:
                return None
            states[node] = int(offsets[0]) % width, bool(offsets[0] < width)
        elif not (node.settled or node in scans or _is_by_row(node, rows, is_long)):
            return None
    return RowSum(ops.add(*rest), _with_logistic_merged(terms), rows, scans[0] if scans else None, states)


def _is_by_row(node: Node, rows: int, is_long: set[Node]) -> bool:
    if node not in is_long:
        return True
    if node.shape != (rows,):
        return False
    if node.op == "matmul":
        left, right = node.args
        return left.settled and right.ndim == 1 and right.size <= _MOST_COLUMNS and right not in is_long
    return passes(node) and all(arg.size == 1 or arg.shape == (rows,) for arg in node.args)


def _with_logistic_merged(terms: list[tuple[Node, Node]]) -> list[tuple[Node, Node]]:
    """The two outcomes of a logistic regression, of which each row has one, as one softplus with the row's sign."""
    outcomes: dict[Node, tuple[int, Array]] = {}
    for k, (factor, x) in enumerate(terms):
        if factor is ops.ONE and x.op == "weigh" and x.args[0].settled and (-x.args[1]).op == "softplus":
            log_odds, seen = (-x.args[1]).args[0], x.args[0].value
            j, other = outcomes.get(-log_odds, (k, seen))
            if j != k and np.all((seen + other == 1) & (seen * other == 0)):
                signs = ops.data("", 2.0 * np.broadcast_to(seen, x.shape) - 1)
                merged = ops.as_node(-1), ops.apply("softplus", signs * log_odds)
                return [merged, *(term for i, term in enumerate(terms) if i not in (j, k))]
            outcomes[log_odds] = k, seen
    return terms
