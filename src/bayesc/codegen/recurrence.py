"""A `scan` as two sequential loops of LLVM, in the form of a `Call`.

The reverse loop reads the stored states, and computes the rest of each step again.
"""

import ctypes
from collections.abc import Callable
from functools import lru_cache, partial, reduce
from typing import NamedTuple

import numpy as np

from bayesc.codegen.adjoint import differentiate
from bayesc.codegen.assembly import Assembly, number
from bayesc.codegen.elementary import expand
from bayesc.codegen.instructions import Registers
from bayesc.codegen.machine import function_address
from bayesc.codegen.tape import Call, Tape, Value, reachable
from bayesc.expr import Array, Node, ops
from bayesc.expr.operations.scan import Body, input_at, read_at, rows_read

Lower = Callable[[Tape, Node, dict[Node, Value]], Value]
_MOST_ARGUMENTS = 1000  # ctypes passes 1,024


class _Form(NamedTuple):
    """All that the code depends on."""

    body: Body
    by_step: tuple[bool, ...]  # for each input, whether it has a value for each step
    varying: tuple[bool, ...]  # and whether it needs its share of the adjoint
    reads: tuple[int | None, ...]  # the state, where that is always read from the row before and so stays in a register


def call_of_scan(node: Node, lower: Lower) -> tuple[Call, list[Node]] | None:
    """None if a step needs a function that only Python has."""
    if (loops := _loops(form := _form_of(node), lower)) is None:
        return None
    # The share of the table of reads is room for the states' adjoints, so the table is padded to their size.
    reads = node.args[-1].value.ravel()
    padded = ops.as_node(np.pad(reads, (0, max(0, node.size - reads.size)))) if None in form.reads else ops.ZERO
    return Call(*loops, (node.size,), (node.shape[0] - 1, 1), form), [*node.args[:-1], padded]


def compiled_step(node: Node, lower: Lower) -> Callable[..., Array] | None:
    """The forward loop as a step of a `Program`."""
    if len(node.args) > _MOST_ARGUMENTS or (loops := _loops(_form_of(node), lower)) is None:
        return None
    run = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * (len(node.args) + 2))(function_address(loops[0]))
    reads, sizes = np.ascontiguousarray(node.args[-1].value, float), np.array([node.shape[0] - 1], np.int64)

    def step(*inputs: Array) -> Array:
        result = np.zeros((max((x.shape[-1] for x in inputs), default=1), *node.shape))
        arrays = [result, *(np.ascontiguousarray(x.T, float) for x in inputs), reads[None], sizes[None]]
        strides = np.array([x.strides[0] if len(x) > 1 else 0 for x in arrays])
        for addresses in (np.arange(len(result))[:, None] * strides + [x.ctypes.data for x in arrays]).tolist():
            run(*addresses)
        return np.moveaxis(result, 0, -1)

    return step


def _form_of(node: Node) -> _Form:
    inputs = node.args[:-1]
    return _Form(node.attr, tuple(x.size > 1 for x in inputs), tuple(not x.settled for x in inputs), rows_read(node))


@lru_cache(maxsize=64)
def _loops(form: _Form, lower: Lower) -> tuple[str, str] | None:
    """The texts of the forward and the reverse loop."""
    tape, count, width = Tape(), len(form.by_step), len(form.body.states)
    # Positions in `leaves`: the inputs, what is read, and then the adjoints of the states.
    leaves = tape.make("point", (), count + len(form.reads) + width)
    names = [*map(input_at, range(count)), *map(read_at, range(len(form.reads)))]
    states = [lower(tape, state, {x: tape.pick(leaves, k) for k, x in enumerate(names)}) for state in form.body.states]
    if any(value.length and value is not leaves for value in reachable(states)):
        return None
    weighed = [tape.weigh(tape.pick(leaves, len(names) + k), state) for k, state in enumerate(states)]
    gradient = differentiate(tape, tape.combine("add", weighed), leaves)
    *states, gradient = expand(tape, [*states, gradient])
    shares = [(at, share) for at, share in zip(gradient.attr, gradient.args, strict=True) if isinstance(at, int)]
    return _forward(form, states), _reverse(form, shares)


def _forward(form: _Form, states: list[Value]) -> str:
    code = Assembly()
    with code.loop(code.load("i64", "%sizes"), 1) as loop:
        before = [loop.carry("double", "0.0") for _ in states]
        step = _Step(code, form, loop.index, before)
        for k, register in enumerate([step.number(state) for state in states]):
            code.store("double", register, code.offset(step.row("%result"), k))
            loop.update(before[k], register)
    return code.function(["%result", *_numbered("%input", form), "%reads", "%sizes"])


def _reverse(form: _Form, shares: list[tuple[int, Value]]) -> str:
    """The states' adjoints are `%given`, with what later steps pass back in registers or add to a copy, `%carried`."""
    code, width = Assembly(), len(form.body.states)
    steps, targets = code.load("i64", "%sizes"), _numbered("%share", form)
    adjoints = "%carried" if None in form.reads else "%given"
    if None in form.reads:
        code.copy("%given", "%carried", code.let(f"mul i64 {code.let(f'add i64 {steps}, 1')}, {width}"))
    last, totals = code.let(f"sub i64 {steps}, 1"), {}

    def added(*terms: str) -> str:
        return reduce(partial(code.add, "double"), terms, "-0.0")

    with code.loop(steps, 1) as loop:
        step, passed = _Step(code, form, code.let(f"sub i64 {last}, {loop.index}")), []
        for k in range(width):
            passed.append(loop.carry("double", "0.0"))
            step.leaves.append(added(code.load("double", code.offset(step.row(adjoints), k)), passed[k]))

        def share_of(leaf: int) -> list[str]:
            return [step.number(share) for at, share in shares if at == leaf]

        for i, target in enumerate(targets):
            if form.varying[i] and form.by_step[i]:
                code.store("double", added(*share_of(i)), code.offset(target, step.t))
            elif form.varying[i]:
                total = loop.carry("double", "0.0")
                totals[target] = added(total, *share_of(i))
                loop.update(total, totals[target])
        of_reads = [share_of(len(targets) + column) for column in range(len(form.reads))]
        for column, position in step.positions.items():
            code.accumulate("double", added(*of_reads[column]), code.offset("%carried", position))
        for k in range(width):
            own = (x for state, found in zip(form.reads, of_reads, strict=True) if state == k for x in found)
            loop.update(passed[k], added(*own))
    for target, total in totals.items():
        code.store("double", total, target)
    return code.function([*targets, "%carried", "%given", "%result", *_numbered("%input", form), "%reads", "%sizes"])


def _numbered(name: str, form: _Form) -> list[str]:
    return [f"{name}{i}" for i in range(len(form.by_step))]


class _Step:
    """The registers of step `t`. Those of the states `before` it are loaded unless they are given."""

    def __init__(self, code: Assembly, form: _Form, t: str, before: list[str] | None = None) -> None:
        self.code, self.t, self._width = code, t, len(form.body.states)
        table = code.offset("%reads", code.let(f"mul i64 {t}, {len(form.reads)}"))
        self.positions = {
            column: code.let(f"fptosi double {code.load('double', code.offset(table, column))} to i64")
            for column, state in enumerate(form.reads)
            if state is None
        }
        inputs = zip(_numbered("%input", form), form.by_step, strict=True)
        self.leaves = [code.load("double", code.offset(x, t if own else 0)) for x, own in inputs]
        before = before or [
            code.load("double", code.offset(self.row("%result"), k - self._width)) for k in range(self._width)
        ]
        self.leaves += [
            code.load("double", code.offset("%result", self.positions[column])) if state is None else before[state]
            for column, state in enumerate(form.reads)
        ]
        self._registers = Registers(code)

    def row(self, buffer: str) -> str:
        return self.code.offset(
            self.code.offset(buffer, self._width), self.code.let(f"mul i64 {self.t}, {self._width}")
        )

    def number(self, root: Value) -> str:
        return self._registers.scalar(root, lambda x: number(float(x.attr), False) if x.known else self.leaves[x.attr])
