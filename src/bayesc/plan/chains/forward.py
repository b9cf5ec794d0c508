"""The forward algorithm as a `scan`, and from it the law of each step given the next."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce

import numpy as np

from bayesc.expr import Array, Node, Program, ops
from bayesc.expr.operations.scan import Body, input_at, read_at, scan
from bayesc.plan.chains.tables import Tables

# A state that the scaled pass rounds to 0 is under 1e-308 of the others, so it could matter later only if a move were
# about as unlikely as the root of that.
_LEAST_LOG_CHANCE = -200

Filtered = tuple[Node, list[list[Node]]]  # the log mass of each step given those before; `MarkovChain.backward`


def filtered(tables: Tables, following: Array, typical: Mapping[str, Array]) -> Filtered:
    """Scaled probabilities are several times quicker, but only logarithms are safe where a move is impossible.

    That is judged at `typical` values of the unknowns in the moves.
    """
    moves = [move for row in tables.moves for move in row]
    is_known = not any(x.unknowns for x in (*moves, *tables.states))
    # A move that varies by step may follow a covariate far out, where no typical value would show it.
    steady = not any(move.shape for move in moves)
    scaled = (
        steady
        and tables.are_chances
        and not is_known
        and all(np.all(x > _LEAST_LOG_CHANCE) for x in Program(moves)(typical))
    )
    return (_scaled if scaled else _in_logs)(tables, following)


def _scaled(tables: Tables, following: Array) -> Filtered:
    # No state is NaN, so a plain choice serves, which is quicker in machine code than a maximum.
    peak = reduce(lambda x, y: ops.where(x < y, y, x), tables.states, ops.number(-1e300))
    moves = [[ops.exp(move) for move in row] for row in tables.moves]

    def entry(own: Node, first: Node, arrivals: Sequence[tuple[Node, Node]], total: Node) -> Node:
        return own * ops.where(first, 1, ops.add(*(state * move for state, move in arrivals)) / total)

    *states, total = _pass(entry, _total, [ops.exp(x - peak) for x in tables.states], moves, tables.previous)
    weights = [[state * _next(move, following, 1) for move in row] for state, row in zip(states, moves, strict=True)]
    totals = [ops.maximum(_total(column), 1e-308) for column in zip(*weights, strict=True)]
    return ops.log(total) + peak, [[x / total for x, total in zip(row, totals, strict=True)] for row in weights]


def _in_logs(tables: Tables, following: Array) -> Filtered:
    def entry(own: Node, first: Node, arrivals: Sequence[tuple[Node, Node]], total: Node) -> Node:
        return own + ops.where(first, 0, _log_total([state + move for state, move in arrivals]) - _finite(total))

    moves = tables.moves
    *states, total = _pass(entry, _log_total, tables.states, moves, tables.previous)
    weights = [[state + _next(move, following, 0) for move in row] for state, row in zip(states, moves, strict=True)]
    totals = [_finite(_log_total(column)) for column in zip(*weights, strict=True)]
    return total, [[ops.apply("exp", x - total) for x, total in zip(row, totals, strict=True)] for row in weights]


def _pass(
    entry: Callable[..., Node], total: Callable[..., Node], own: list[Node], moves: list[list[Node]], previous: Array
) -> list[Node]:
    """For each state its `entry` at each step, and last their `total`, by which the next step is normalised."""
    count, steps = len(own), np.arange(len(previous))
    states = [
        entry(
            input_at(b),
            input_at(count),
            [(read_at(a), input_at(count * (a + 1) + b + 1)) for a in range(count)],
            read_at(count),
        )
        for b in range(count)
    ]
    inputs = [*own, ops.as_node(previous < 0), *(move for row in moves for move in row)]
    rows = np.where(previous < 0, steps, previous + 1)  # a first step ignores what it reads, and this is quickest
    reads = ops.as_node(rows[:, None] * (count + 1) + np.arange(count + 1))
    result = scan(Body((*states, total(states))), inputs, reads)
    return [ops.take(result, (steps + 1) * (count + 1) + k) for k in range(count + 1)]


def _next(move: Node, following: Array, neutral: float) -> Node:
    """At each step, the move into the following one."""
    return ops.where(following >= 0, ops.take(move, np.maximum(following, 0)), neutral)


def _total(terms: Sequence[Node]) -> Node:
    return ops.add(*terms)


def _log_total(terms: Sequence[Node]) -> Node:
    peak = _finite(reduce(ops.maximum, terms))
    return peak + ops.apply("log", ops.add(*(ops.apply("exp", term - peak) for term in terms)))


def _finite(logarithm: Node) -> Node:
    return ops.maximum(logarithm, -1e300)
