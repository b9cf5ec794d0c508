"""The terms that hold a discrete chain, as a table for each step's state and one for each pair of neighbours."""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from bayesc.expr import Array, Node, ops, substitute
from bayesc.expr.rewrite import summands
from bayesc.plan.chains.ties import Ties, elements_at, ties_of
from bayesc.plan.part import Factor

_MOST_LAYERS = 4  # as many as the steps in a block of `joining`


class Tables(NamedTuple):
    """Each node is a log density: one for each step, or a single number that serves them all."""

    states: list[Node]
    moves: list[list[Node]]  # from a state at the previous step to one at this. A first step's entry means nothing
    previous: Array  # each step's, or -1
    are_chances: bool  # the moves come from the prior alone
    rest: list[Factor]  # what holds no step


class _Term(NamedTuple):
    node: Node
    ties: Ties  # flat
    factor: Factor


def tables_of(factors: Sequence[Factor], z: Node, values: range, names: Sequence[str]) -> Tables | None:
    """None unless each term reads at most two steps, and the pairs join up into chains. `z` stands for `names`."""
    terms, rest = [], []
    for factor in factors:
        for weight, node in summands([factor.node], z):
            if z.attr not in node.unknowns:
                rest.append(Factor(weight * node, factor.sources))
            elif (ties := ties_of(node, z, values)) is None:
                return None
            else:
                terms.append(_Term(weight * node, Ties(*map(np.ravel, ties)), factor))
    pairs = [term for term in terms if np.any(term.ties.earlier < term.ties.later)]
    if (previous := _previous_steps([term.ties for term in pairs], z.size)) is None:
        return None
    for node, ties, factor in terms:
        if (idle := np.flatnonzero(ties.later < 0)).size:
            constant = elements_at(substitute(node, {z: ops.broadcast(values[0], z.shape)}), idle)
            rest.append(Factor(ops.broadcast(constant, idle.shape), factor.sources))
    are_chances = all(term.factor.is_prior and {*term.factor.sources} <= {*names} for term in pairs)
    return Tables(_of_states(terms, z, values), _of_moves(pairs, z, values, previous), previous, are_chances, rest)


def _previous_steps(all_ties: list[Ties], steps: int) -> Array | None:
    previous = np.full(steps, -1)
    pairs = [(earlier[earlier < later], later[earlier < later]) for earlier, later in all_ties]
    for earlier, later in pairs:
        previous[later] = earlier
    branches = np.bincount(previous + 1)[1:].max(initial=0) > 1
    return None if branches or any(np.any(previous[later] != earlier) for earlier, later in pairs) else previous


def _of_states(terms: list[_Term], z: Node, values: range) -> list[Node]:
    together: dict[bytes, tuple[Array, list[tuple[Node, Array]]]] = {}  # terms on the same steps are placed at once
    for node, (earlier, later), _ in terms:
        for rows in _layers((earlier == later) & (later >= 0), later):
            together.setdefault(later[rows].tobytes(), (later[rows], []))[1].append((node, rows))

    def at(value: int) -> Iterator[Node]:
        everywhere = {z: ops.broadcast(value, z.shape)}
        for steps, group in together.values():
            total = ops.add(*(elements_at(substitute(node, everywhere), rows) for node, rows in group))
            yield _by_step(total, steps, z.size)

    return [_defined(ops.add(*at(value))) for value in values]


def _of_moves(terms: list[_Term], z: Node, values: range, previous: Array) -> list[list[Node]]:
    """Neighbours differ in parity, so one value at the odd steps and another at the even serves half of the pairs."""
    odd, later_steps = _odd_steps(previous), np.count_nonzero(previous >= 0)
    moves = [[ops.ZERO for _ in values] for _ in values]
    layers = [(node, rows, later) for node, (earlier, later), _ in terms for rows in _layers(earlier < later, later)]
    for node, own, later in layers:
        halves = [own[odd[later[own]] == parity] for parity in (True, False)]
        steps = later[np.concatenate(halves)]
        once_each = len(steps) == later_steps and np.bincount(steps).max() == 1
        for pair in combinations_with_replacement(values, 2):
            # Each holds several arrays as long as the series, so only two are kept at a time.
            filled = {(a, b): substitute(node, {z: ops.data("", np.where(odd, b, a))}) for a, b in {pair, pair[::-1]}}
            for a, b in filled:
                parts = [(filled[at], rows) for at, rows in zip([(a, b), (b, a)], halves, strict=True) if rows.size]
                found = [elements_at(*part) for part in parts]
                entry = found[0]
                if entry.shape or entry is not found[-1]:
                    whole = [ops.broadcast(x, rows.shape) for x, (_, rows) in zip(found, parts, strict=True)]
                    entry = _by_step(ops.concatenate(whole), steps, z.size)
                elif not once_each:
                    entry = _by_step(entry, steps, z.size)
                moves[a - values[0]][b - values[0]] += entry
    return moves


def _layers(wanted: Array, steps: Array) -> list[Array]:
    """The wanted rows, in sets that have each step once, unless that would take many sets."""
    rows = np.flatnonzero(wanted)
    counts = np.bincount(steps[rows])
    if not 1 < counts.max(initial=0) <= _MOST_LAYERS:
        return [rows] if rows.size else []
    rows = rows[np.argsort(steps[rows], kind="stable")]
    from_last = counts.cumsum()[steps[rows]] - 1 - np.arange(len(rows))
    return [rows[from_last == layer] for layer in range(counts.max())]


def _odd_steps(previous: Array) -> Array:
    """Whether an odd number of steps lie before each in its chain, by doubling the reach of the pointers."""
    steps = np.arange(len(previous))
    if np.all((previous < 0) | (previous == steps - 1)):
        return (steps - np.maximum.accumulate(steps * (previous < 0))) % 2 == 1
    odd, reach = previous >= 0, previous
    while (further := reach >= 0).any():
        odd, reach = odd ^ (further & odd[reach]), np.where(further, reach[reach], -1)
    return odd


def _by_step(rows: Node, steps: Array, count: int) -> Node:
    if len(steps) == count and np.array_equal(steps, np.arange(count)):
        return rows
    if np.bincount(steps).max() == 1:  # as with gaps: element-wise formulas stay so, and can be fused
        row_of = np.full(count, -1)
        row_of[steps] = np.arange(len(steps))
        return ops.where(row_of >= 0, elements_at(rows, np.maximum(row_of, 0)), 0)
    return ops.segment_sum(rows, steps, (count,))


def _defined(log_density: Node) -> Node:
    """A state whose density is NaN must not spoil the others."""
    return ops.where(log_density > -np.inf, log_density, -np.inf)
