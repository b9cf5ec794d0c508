"""Evaluation with NumPy, at many points at once. Every array has its node's shape and then the batch axis."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from bayesc.expr.node import Array, Node, walk
from bayesc.expr.operations.record import record_of
from bayesc.expr.reuse import reused

# A batch is cut so that no array passes this many elements, which also keeps the work in the processor's cache.
_CHUNK_ELEMENTS = 1 << 17
_MANY_POINTS = 500  # with so many to spread the cost of a call, smaller arrays pay, as their memory is reused
_SMALL = 4096


class Program:
    """Computes `roots` from the values of their unknowns. What is settled is computed once, when it is built."""

    def __init__(self, roots: Sequence[Node]) -> None:
        self._slots: list[Array | None] = []
        self._inputs: list[tuple[int, str]] = []
        self._steps: list[tuple[Callable[..., Array], list[int], int, list[int]]] = []  # the last are slots to release
        self._slot_of: dict[Node, int] = {}
        self.cost = 0  # elements computed for each point
        self._widest = 1
        for node in walk(roots, _unsettled):
            if node.op == "unknown":
                self._inputs.append((self._new_slot(node), node.attr))
            elif node.args and not node.settled:
                self._add_step(node)
        self._outputs = [self._slot(root) for root in roots]
        last_use = {slot: released for _, slots, _, released in self._steps for slot in slots}
        for slot in last_use.keys() - self._outputs:
            if self._slots[slot] is None:
                last_use[slot].append(slot)
        # Eight points fill a vector register, if that takes no more than eight chunks of memory.
        chunk = max(_CHUNK_ELEMENTS // self._widest, min(8, 8 * _CHUNK_ELEMENTS // self._widest), 1)
        self._chunk = min(chunk, max(chunk // 4, _MANY_POINTS))

    @np.errstate(all="ignore")
    def __call__(self, values: Mapping[str, Array]) -> list[Array]:
        """The roots, each with a last axis as long as the values' own, or of 1 where it depends on none of them."""
        count, chunk = max([values[name].shape[-1] for _, name in self._inputs] or [1]), self._chunk
        if count <= chunk:
            return self._run(values, slice(None))
        found = self._run(values, slice(chunk))
        varying = [k for k, part in enumerate(found) if part.shape[-1] == chunk]
        for k in varying:
            first, found[k] = found[k], np.empty((*found[k].shape[:-1], count), found[k].dtype)
            found[k][..., :chunk] = first
        for start in range(chunk, count, chunk):
            parts = self._run(values, points := slice(start, start + chunk))
            for k in varying:
                found[k][..., points] = parts[k]
        return found

    def _run(self, values: Mapping[str, Array], points: slice) -> list[Array]:
        slots: list = self._slots.copy()
        for slot, name in self._inputs:
            value = values[name]
            slots[slot] = np.asarray(value[..., points] if value.shape[-1] > 1 else value, dtype=float)
        read = slots.__getitem__
        for step, arguments, result, released in self._steps:
            if len(arguments) == 2:  # as most have, and unpacking takes as long as a short array's arithmetic
                slots[result] = step(slots[arguments[0]], slots[arguments[1]])
            else:
                slots[result] = step(*map(read, arguments))
            for slot in released:
                slots[slot] = None
        return list(map(read, self._outputs))

    def _new_slot(self, node: Node, value: Array | None = None) -> int:
        self._slot_of[node] = slot = len(self._slots)
        self._slots.append(value)
        return slot

    def _slot(self, node: Node, bare: bool = False) -> int:
        """A `bare` constant has no batch axis, which NumPy would take twice as long to broadcast."""
        if bare and node.settled and not node.shape:
            self._slots.append(np.asarray(node.value, dtype=float))
            return len(self._slots) - 1
        slot = self._slot_of.get(node)
        return self._new_slot(node, np.asarray(node.value, dtype=float)[..., None]) if slot is None else slot

    def _add_step(self, node: Node) -> None:
        record = record_of(node)
        step, args = record.step(node)
        is_arithmetic = node.op == "add" or node.op == "mul"
        self._steps.append((step, [self._slot(arg, is_arithmetic) for arg in args], self._new_slot(node), []))
        width, work = (node.size or 1, 0) if is_arithmetic else record.cost(node, args)
        self._widest = max(self._widest, width)
        self.cost += width + work


@reused
def program_of(*roots: Node) -> Program:
    return Program(roots)


def evaluate(node: Node, values: Mapping[str, Array]) -> Array:
    return program_of(node)(values)[0]


@np.errstate(all="ignore")
def settle(root: Node) -> Array:
    """The value of a settled node. What was expensive to compute on the way, or is cheap to hold, is kept as well."""
    if not root.settled:
        raise ValueError(f"{root!r} has no value")
    steps = {node: record_of(node).step(node) for node in walk([root], _is_unheld) if node.held is None}
    last_user = {arg: node for node, (_, args) in steps.items() for arg in args if arg.size > _SMALL}
    passing: dict[Node, Array] = {}
    for node, (step, args) in steps.items():
        value = step(*[passing[arg] if arg in passing else np.asarray(arg.value, float)[..., None] for arg in args])
        if node.size <= _SMALL or node is root or record_of(node).expensive:
            node.held = value[..., 0]
        else:
            passing[node] = value
        for arg in args if passing else ():
            if last_user.get(arg) is node:
                passing.pop(arg, None)
    return root.value


def _is_unheld(node: Node) -> bool:
    return node.held is None


def _unsettled(node: Node) -> bool:
    return not node.settled
