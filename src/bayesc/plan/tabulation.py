"""Sums over the rows that depend on one integer alone, such as a change point, are computed once for each value."""

from dataclasses import replace
from functools import partial

import numpy as np

from bayesc.expr import (
    CONDITIONS,
    Array,
    Node,
    Program,
    evaluate,
    find,
    numeric,
    ops,
    record_of,
    substitute,
    walk,
)
from bayesc.plan.part import Conditional, Free, Part

_LEAST_COST = 200  # of one value, in array elements
_MOST_WORK, _MOST_ENTRIES = 2e9, 2e7


def tabulated(part: Part) -> Part:
    integers = [free for free in part.free if free.domain.discrete and not free.node.shape]
    if not integers:
        return part
    roots = [part.log_density, *part.definitions.values(), *(x for one in part.conditionals for x in one.law.nodes())]
    lookups = {node: lookup for free in integers for node, lookup in _lookups(free, roots).items()}
    looked_up = partial(substitute, replacements=lookups)
    return replace(
        part,
        log_density=looked_up(part.log_density),
        conditionals=tuple(Conditional(one.node, one.law.map(looked_up)) for one in part.conditionals),
        definitions={name: looked_up(node) for name, node in part.definitions.items()},
    )


def _lookups(free: Free, roots: list[Node]) -> dict[Node, Node]:
    if not (free.lower.settled and free.upper.settled):
        return {}

    def is_summary(node: Node) -> bool:
        return node.unknowns == free.node.unknowns and any(arg.size > 4 * node.size for arg in node.args)

    nodes = walk(roots, lambda node: free.name in node.unknowns and not is_summary(node))
    summaries = [node for node in nodes if is_summary(node) and node.op != "take" and not node.has_symbols]
    if Program(summaries).cost < _LEAST_COST:
        return {}
    first = float(np.ceil(free.lower.value))
    count = float(np.floor(free.upper.value)) - first + 1
    if count * sum(node.size for node in summaries) > _MOST_ENTRIES:
        return {}
    values = first + np.arange(count)
    tables = {node: table for node in summaries if (table := _by_running_totals(node, free.node, values)) is not None}
    others = [node for node in summaries if node not in tables]
    if count * (program := Program(others)).cost < _MOST_WORK:
        tables |= zip(others, program({free.name: values}), strict=True)
    return {node: ops.take(x, (free.node - first) + count * ops.positions(node.shape)) for node, x in tables.items()}


def _by_running_totals(summary: Node, t: Node, values: Array) -> Array | None:
    """In one pass, if each row takes one of two forms by whether `t` is past a threshold of its own."""
    rows = summary.args[0]
    tests = [node for node in find([rows], *CONDITIONS) if node.unknowns]
    by_rows = summary.op == "triangle" if rows.ndim == 2 else summary.op == "sum" and rows.ndim == 1
    if not by_rows or len(tests) != 1 or tests[0].op not in ("less", "less_equal") or t not in tests[0].args:
        return None
    (test,), flag = tests, ops.unknown("`flag`", rows.shape[:1])
    thresholds, plain = test.args[test.args[0] is t], substitute(rows, {test: flag})
    if not thresholds.settled or test.shape != flag.shape or t.attr in plain.unknowns or not _keeps_rows(plain):
        return None
    rising, order = test.args[1] is t, np.argsort(thresholds.value)
    forms = evaluate(plain, {flag.attr: np.broadcast_to([rising, not rising], (*flag.shape, 2))})[order]
    passed = np.searchsorted(thresholds.value[order], values, "left" if rising == (test.op == "less") else "right")

    def totals(forms: Array) -> Array:
        start = np.zeros_like(forms[:1, ..., 0])
        before, after = np.cumsum(forms[..., 0], 0), np.cumsum(forms[::-1, ..., 1], 0)
        return np.concatenate([start, before])[passed] + np.concatenate([start, after])[len(order) - passed]

    if summary.op == "sum":
        return totals(forms)
    # Products of columns lose nothing once the columns are orthonormal.
    basis, factor = np.linalg.qr(np.concatenate([forms[..., 0], forms[..., 1]]))
    basis = np.stack(np.split(basis, 2), axis=-1)
    sizes, directions = np.linalg.eigh(totals(basis[:, :, None] * basis[:, None]))
    return np.moveaxis(numeric.triangle(np.sqrt(sizes.clip(0))[..., None] * directions.mT @ factor), 0, -1)


def _keeps_rows(root: Node) -> bool:
    """Whether each of its rows depends only on the same row of its unknown."""
    for node in walk([root], lambda node: bool(node.unknowns)):
        by_row = record_of(node).rows_from(node) or ()
        if any(arg.unknowns and i not in by_row for i, arg in enumerate(node.args)):
            return False
    return True
