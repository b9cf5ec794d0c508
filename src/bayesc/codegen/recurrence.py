"""A `scan` as two sequential loops of LLVM, in the form of a record's `Kernel`.

The reverse loop reads the stored states, and computes the rest of each step again.
"""

import ctypes
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bayesc.codegen.adjoint import differentiate
from bayesc.codegen.assembly import Assembly, number
from bayesc.codegen.elementary import expand
from bayesc.codegen.instructions import compute
from bayesc.codegen.machine import function_address
from bayesc.codegen.tape import Call, Tape, Value, reachable
from bayesc.expr import CONDITIONS, Array, Node, ops
from bayesc.expr.operations.scan import Body, input_at, read_at

Lower = Callable[[Tape, Node, dict[Node, tuple[Value, int]]], Value]


class _Form(NamedTuple):
    """All that the code depends on."""

    body: Body
    by_step: tuple[bool, ...]  # for each input, whether it has a value for each step
    varying: tuple[bool, ...]  # and whether it needs its share of the adjoint
    reads: int


class _Loops(NamedTuple):
    forward: str
    reverse: str


def call_of_scan(node: Node, lower: Lower) -> tuple[Call, list[Node]] | None:
    """None if a step needs a function that only Python has."""
    if (loops := _loops(_form_of(node), lower)) is None:
        return None
    # The share of the table of reads is room for the states' adjoints, so the table is padded to their size.
    reads = node.args[-1].value.ravel()
    padded = ops.as_node(np.pad(reads, (0, max(0, node.size - reads.size))))
    forward, reverse = map(function_address, loops)
    return Call(forward, reverse, (node.size,), (node.shape[0] - 1, 1)), [*node.args[:-1], padded]


def compiled_step(node: Node, lower: Lower) -> Callable[..., Array] | None:
    """The forward loop as a step of a `Program`."""
    if (loops := _loops(_form_of(node), lower)) is None:
        return None
    run = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * (len(node.args) + 2))(function_address(loops.forward))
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
    *inputs, reads = node.args
    return _Form(node.attr, tuple(x.size > 1 for x in inputs), tuple(not x.settled for x in inputs), reads.shape[1])


@lru_cache(maxsize=64)
def _loops(form: _Form, lower: Lower) -> _Loops | None:
    tape, count, width = Tape(), len(form.by_step), len(form.body.states)
    # Positions in `leaves`: the inputs, what is read, and then the adjoints of the states.
    leaves = tape.make("point", (), count + form.reads + width)
    names = [*map(input_at, range(count)), *map(read_at, range(form.reads))]
    states = [lower(tape, state, {x: (leaves, k) for k, x in enumerate(names)}) for state in form.body.states]
    if any(value.length and value is not leaves for value in reachable(states)):
        return None
    weighed = [tape.weigh(tape.pick(leaves, len(names) + k), state) for k, state in enumerate(states)]
    gradient = differentiate(tape, tape.combine("add", weighed), leaves)
    *states, gradient = expand(tape, [*states, gradient])
    shares = [(at, share) for at, share in zip(gradient.attr, gradient.args, strict=True) if isinstance(at, int)]
    return _Loops(_forward(form, states), _reverse(form, shares))


def _forward(form: _Form, states: list[Value]) -> str:
    code = Assembly()
    with code.loop(code.load("i64", "%sizes"), 1) as loop:
        step = _Step(code, form, loop.index)
        for k, register in enumerate([step.number(state) for state in states]):
            code.store("double", register, code.offset(step.row("%result"), k))
    return _function(code, ["%result", *_numbered("%input", form), "%reads", "%sizes"])


def _reverse(form: _Form, shares: list[tuple[int, Value]]) -> str:
    code, count, width = Assembly(), len(form.by_step), len(form.body.states)
    steps, targets = code.load("i64", "%sizes"), _numbered("%share", form)
    with code.loop(code.let(f"mul i64 {code.let(f'add i64 {steps}, 1')}, {width}"), 1) as loop:
        code.store(
            "double", code.load("double", code.offset("%given", loop.index)), code.offset("%carried", loop.index)
        )
    for target in targets:
        code.store("double", "0.0", target)
    last = code.let(f"sub i64 {steps}, 1")
    with code.loop(steps, 1) as loop:
        step = _Step(code, form, code.let(f"sub i64 {last}, {loop.index}"))
        step.leaves += [code.load("double", code.offset(step.row("%carried"), k)) for k in range(width)]
        places = [code.offset(x, step.t if own else 0) for x, own in zip(targets, form.by_step, strict=True)]
        for place in (place for place, own in zip(places, form.by_step, strict=True) if own):
            code.store("double", "0.0", place)
        places += [code.offset("%carried", position) for position in step.positions]
        for at, share in shares:
            if at < len(places) and (at >= count or form.varying[at]):
                total = code.let(f"fadd contract double {step.number(share)}, {code.load('double', places[at])}")
                code.store("double", total, places[at])
    return _function(code, [*targets, "%carried", "%given", "%result", *_numbered("%input", form), "%reads", "%sizes"])


def _numbered(name: str, form: _Form) -> list[str]:
    return [f"{name}{i}" for i in range(len(form.by_step))]


def _function(code: Assembly, parameters: list[str]) -> str:
    head = f"define void @run({', '.join(f'ptr {name}' for name in parameters)}) nounwind {{"
    return "\n".join([*code.declarations, head, *code.lines, "ret void", "}"])


class _Step:
    """The registers of step `t`."""

    def __init__(self, code: Assembly, form: _Form, t: str) -> None:
        self.code, self.t, self._width = code, t, len(form.body.states)
        table = code.offset("%reads", code.let(f"mul i64 {t}, {form.reads}"))
        self.positions = [
            code.let(f"fptosi double {code.load('double', code.offset(table, k))} to i64") for k in range(form.reads)
        ]
        inputs = [
            code.offset(x, t if own else 0) for x, own in zip(_numbered("%input", form), form.by_step, strict=True)
        ]
        earlier = [code.offset("%result", position) for position in self.positions]
        self.leaves = [code.load("double", pointer) for pointer in (*inputs, *earlier)]
        self._registers: dict[Value, str] = {}

    def row(self, buffer: str) -> str:
        return self.code.offset(
            self.code.offset(buffer, self._width), self.code.let(f"mul i64 {self.t}, {self._width}")
        )

    def number(self, value: Value) -> str:
        register = self._register(value)
        return self.code.let(f"uitofp i1 {register} to double") if value.op in CONDITIONS else register

    def _flag(self, value: Value) -> str:
        register = self._register(value)
        return register if value.op in CONDITIONS else self.code.let(f"fcmp une double {register}, 0.0")

    def _register(self, value: Value) -> str:
        if value.known:
            return number(float(value.attr), False)
        if value.op == "pick":
            return self.leaves[value.attr]
        if value not in self._registers:
            self._registers[value] = compute(self.code, value, self.number, self._flag)
        return self._registers[value]
