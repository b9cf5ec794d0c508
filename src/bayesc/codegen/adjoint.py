"""Reverse-mode differentiation of a tape."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np

from bayesc.codegen.tape import Call, Operand, Tape, Value, Where, extent, reachable
from bayesc.expr import FUNCTIONS, Callback, numeric
from bayesc.expr.operations.record import RELATIVE_STEP

_STEPS = frozenset(
    {"fixed", "peak", "carried", *(op for op, function in FUNCTIONS.items() if function.partials is None)}
)


def differentiate(tape: Tape, root: Value, point: Value) -> Value:
    """A buffer with the derivative of the scalar `root` by each element of `point`."""
    return tape.stored(adjoints(tape, root, [point])[0], point.length)


def adjoints(tape: Tape, root: Value, leaves: Sequence[Value]) -> list[Value]:
    values, active = reachable([root]), set(leaves)
    for value in values:
        if value.op not in _STEPS and not active.isdisjoint(value.args):
            active.add(value)
    terms: dict[Value, list[Value]] = defaultdict(list, {root: [tape.literal(1)]})
    pieces: dict[Value, list[tuple[Value, Where]]] = defaultdict(list)

    def adjoint_of(value: Value) -> Value:
        placed = [tape.place(pieces[value], value.length)] if pieces[value] else []
        return tape.combine("add", [tape.literal(0), *terms[value], *placed])

    for value in reversed(values):
        if value in leaves or value not in active:
            continue
        adjoint = adjoint_of(value)
        if value.op == "pick":
            pieces[value.args[0]].append((adjoint, value.attr))
            continue
        for position, arg in enumerate(value.args):
            if arg in active:
                share = _share(tape, value, position, adjoint)
                length = extent(value.attr[position]) if value.op == "place" else value.length
                terms[arg].append(share if arg.length else tape.total(share, length))
    return [adjoint_of(leaf) for leaf in leaves]


def _share(tape: Tape, value: Value, position: int, adjoint: Value) -> Value:
    """What one argument takes of a value's adjoint."""
    if value.op in ("add", "sum"):
        return adjoint
    if value.op == "place":
        return tape.pick(adjoint, value.attr[position])
    if value.op == "kernel":
        # One call gives every argument's share, and the tape makes it once.
        lengths = tuple(arg.length for arg in value.args)
        back = Call(value.attr.reverse, None, lengths, value.attr.sizes)
        shares = tape.kernel(back, [(adjoint, value.length), *((x, x.length) for x in (value, *value.args))])
        return tape.pick(shares, range(sum(lengths[:position]), sum(lengths[: position + 1])))
    if value.op == "where":
        return tape.where(value.args[0], *((0, 0), (adjoint, 0), (0, adjoint))[position])
    # A branch that is not taken has an adjoint of 0, and its derivative may be undefined.
    return tape.weigh(adjoint, _partial(tape, value, position))


def _may_be_root(value: Value) -> bool:
    """A root is infinitely steep at 0. But a base that is just 0, as dose / ed50 is under placebo, does not move."""
    return value.op == "pow" and not (
        value.args[1].known and np.all((value.args[1].attr >= 1) | (value.args[1].attr < 0))
    )


@cache
def _exact_partial(callback: Callback, position: int) -> Callback | None:
    """Of the result and the operands, where Python computes a function of the graph that machine code lacks."""
    function = FUNCTIONS.get(callback.name)
    if function is None or function.compute is not callback.function or not (partials := function.partials):
        return None
    return Callback(f"partial of {callback.name}", lambda *values: partials(numeric, *values)[position])


def _partial(tape: Tape, value: Value, position: int) -> Operand:
    args: Sequence[Value] = value.args
    if value.op == "mul":
        return args[1 - position]
    if value.op == "logaddexp":  # this form shares its exponential with the value
        return tape.logistic((args[0] - args[1]) * (-1 if position else 1))
    if value.op != "callback":
        partial = FUNCTIONS[value.op].partials(tape, value, *args)[position]  # type: ignore[misc]
        return tape.where(tape.equal(args[0], 0), 0, partial) if position == 0 and _may_be_root(value) else partial
    if exact := _exact_partial(value.attr, position):
        return tape.callback(exact, value, *args)
    x = args[position]
    step = RELATIVE_STEP * tape.where(tape.equal(x, 0), 1, tape.abs(x))
    up, down = (tape.callback(value.attr, *args[:position], end, *args[position + 1 :]) for end in (x + step, x - step))
    return (up - down) / (2 * step)
