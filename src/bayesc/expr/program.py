"""Evaluation with NumPy, at many points at once. Every array has its node's shape and then the batch axis."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from bayesc.expr import matrices
from bayesc.expr.algebra import raw, split_power
from bayesc.expr.functions import FUNCTIONS
from bayesc.expr.node import Array, Node, walk

Step = Callable[..., Array]

# A batch is cut so that no array passes this many elements, which also keeps the work in the processor's cache.
_CHUNK_ELEMENTS = 1 << 17
_MANY_POINTS = 500  # with so many to spread the cost of a call, smaller arrays pay, as their memory is reused
_SMALL = 4096
_POWERS: dict[float, Step] = {2: np.square, 0.5: np.sqrt, -1: np.reciprocal, -2: lambda x: 1 / (x * x)}
_COSTLY = matrices.OPS | {"segment_sum", "call"}


class Program:
    """Computes `roots` from the values of their unknowns. What is settled is computed once, when it is built."""

    def __init__(self, roots: Sequence[Node]) -> None:
        self._slots: list[Array | None] = []
        self._inputs: list[tuple[int, str]] = []
        self._steps: list[tuple[Step, list[int], int]] = []
        self._slot_of: dict[Node, int] = {}
        self.cost = 0  # elements computed for each point
        self._widest = 1
        for node in walk(roots, _unsettled):
            if node.op == "unknown":
                self._inputs.append((self._new_slot(node), node.attr))
            elif node.args and not node.settled:
                self._add_step(node)
        self._outputs = [self._slot(root) for root in roots]
        last_use = {slot: position for position, (_, slots, _) in enumerate(self._steps) for slot in slots}
        self._released: list[list[int]] = [[] for _ in self._steps]
        for slot in last_use.keys() - self._outputs:
            self._released[last_use[slot]].append(slot)

    def __call__(self, values: Mapping[str, Array]) -> list[Array]:
        """The roots, each with a last axis as long as the values' own, or of 1 where it depends on none of them."""
        count = max((values[name].shape[-1] for _, name in self._inputs), default=1)
        chunk = max(8, _CHUNK_ELEMENTS // self._widest) if self._widest < 8 * _CHUNK_ELEMENTS else 1
        chunk = min(chunk, max(chunk // 4, _MANY_POINTS))
        with np.errstate(all="ignore"):
            if count <= chunk:
                return self._run(values, slice(None))
            pieces = [self._run(values, slice(start, start + chunk)) for start in range(0, count, chunk)]
        return [
            parts[0] if sum(part.shape[-1] for part in parts) < count else np.concatenate(parts, axis=-1)
            for parts in zip(*pieces, strict=True)
        ]

    def _run(self, values: Mapping[str, Array], points: slice) -> list[Array]:
        slots: list = self._slots.copy()
        for slot, name in self._inputs:
            value = values[name]
            slots[slot] = np.asarray(value[..., points] if value.shape[-1] > 1 else value, dtype=float)
        for (step, arguments, result), released in zip(self._steps, self._released, strict=True):
            slots[result] = step(*[slots[slot] for slot in arguments])
            for slot in released:
                slots[slot] = None
        return [slots[slot] for slot in self._outputs]

    def _new_slot(self, node: Node, value: Array | None = None) -> int:
        self._slot_of[node] = len(self._slots)
        self._slots.append(value)
        return self._slot_of[node]

    def _slot(self, node: Node) -> int:
        if node not in self._slot_of:
            self._new_slot(node, np.asarray(node.value, dtype=float)[..., None])
        return self._slot_of[node]

    def _add_step(self, node: Node) -> None:
        step, args = _step(node)
        arguments = [self._slot(arg) for arg in args]
        self._steps.append((step, arguments, self._new_slot(node)))
        width = max(node.size, *(arg.size for arg in args if node.op != "matmul" and not arg.settled), 1)
        self._widest = max(self._widest, width)
        self.cost += width + (node.args[0].size * node.shape[-1] // 16 if node.op == "triangle" else 0)
        self.cost += max(arg.size for arg in args) // 8 if node.op == "matmul" else 0


def evaluate(node: Node, values: Mapping[str, Array]) -> Array:
    return Program([node])(values)[0]


def settle(root: Node) -> Array:
    """The value of a settled node. What was costly to compute on the way, or is cheap to hold, is kept as well."""
    if not root.settled:
        raise ValueError(f"{root!r} has no value")
    steps = {node: _step(node) for node in walk([root], lambda node: node.held is None) if node.held is None}
    last_user = {arg: node for node, (_, args) in steps.items() for arg in args}
    passing: dict[Node, Array] = {}
    with np.errstate(all="ignore"):
        for node, (step, args) in steps.items():
            value = step(*[passing[arg] if arg in passing else np.asarray(arg.value, float)[..., None] for arg in args])
            if node is root or node.size <= _SMALL or node.op in _COSTLY:
                node.held = value[..., 0]
            else:
                passing[node] = value
            for arg in args:
                if last_user[arg] is node:
                    passing.pop(arg, None)
    return root.value


def _unsettled(node: Node) -> bool:
    return not node.settled


def _step(node: Node) -> tuple[Step, Sequence[Node]]:
    """The function that computes `node`, and the nodes that it takes."""
    op, args, shape = node.op, node.args, node.shape
    if op in ("add", "mul"):
        operation, operands = np.add if op == "add" else np.multiply, _in_cheap_order(node)
        return operation if len(operands) == 2 else partial(_chain, operation), operands
    if op == "pow" and split_power(node)[1] in _POWERS:
        return _POWERS[split_power(node)[1]], args[:1]
    if op == "weigh" and args[0].settled and args[0].value.all():
        return np.multiply, args
    if op in FUNCTIONS:
        return FUNCTIONS[op].compute, args
    if op == "call":
        return node.attr.function, args
    if op == "take":
        return (partial(_take, _index(args[1])), args[:1]) if args[1].settled else (_take_random, args)
    if op == "segment_sum":
        return _segment_summer(_index(args[1]).ravel(), node), args[:1]
    if op == "broadcast":
        return lambda x: np.broadcast_to(x, (*shape, x.shape[-1])), args
    if op == "reshape":
        return lambda x: x.reshape(*shape, x.shape[-1]), args
    if op == "concatenate":
        return partial(_concatenate, node.attr), args
    if op in matrices.OPS:
        return matrices.step(node), args
    if op == "query":
        raise ValueError("a query has no value until it is answered")
    return partial(_REDUCERS[op], axis=node.attr), args


def _in_cheap_order(node: Node) -> list[Node]:
    """The operands of a sum or product, with the settled ones joined and the small ones first."""
    if node.settled:
        return list(node.args)
    settled = [arg for arg in node.args if arg.settled]
    if len(settled) < 2 and len(node.args) == 2:
        return list(node.args)
    joined = [raw(node.op, *settled)] if len(settled) > 1 else settled
    return sorted([*joined, *(arg for arg in node.args if not arg.settled)], key=lambda arg: arg.size)


def _chain(operation: np.ufunc, first: Array, second: Array, *others: Array) -> Array:
    result = operation(first, second)
    for other in others:
        result = operation(result, other, out=result if other.shape == result.shape else None)
    return result


def _index(node: Node) -> Array:
    return node.value if node.value.dtype.kind in "iu" else node.value.astype(np.intp)


def _take(index: Array, x: Array) -> Array:
    return x.reshape(-1, x.shape[-1]).take(index, axis=0)


def _take_random(x: Array, index: Array) -> Array:
    flat = x.reshape(-1, x.shape[-1])
    inside = (index >= 0) & (index < len(flat))
    chosen = flat[np.where(inside, index, 0).astype(np.intp), np.arange(flat.shape[-1])]
    return np.where(inside, chosen, np.nan)


def _segment_summer(index: Array, node: Node) -> Step:
    def summed(x: Array) -> Array:
        count = x.shape[-1]
        cells = index if count == 1 else (index.astype(np.intp)[:, None] * count + np.arange(count)).ravel()
        return np.bincount(cells, x.ravel(), node.size * count).reshape(*node.shape, count)

    return summed


def _concatenate(axis: int, *parts: Array) -> Array:
    count = max(part.shape[-1] for part in parts)
    return np.concatenate([np.broadcast_to(part, (*part.shape[:-1], count)) for part in parts], axis=axis)


def _logsumexp(x: Array, axis: tuple[int, ...]) -> Array:
    peak = np.max(x, axis=axis, keepdims=True)
    peak = np.where(np.isfinite(peak), peak, 0.0)
    return np.log(np.exp(x - peak).sum(axis=axis)) + peak.squeeze(axis)


_REDUCERS: dict[str, Step] = {
    "sum": np.add.reduce,
    "prod": np.multiply.reduce,
    "max": partial(np.maximum.reduce, initial=-np.inf),
    "min": partial(np.minimum.reduce, initial=np.inf),
    "logsumexp": _logsumexp,
}
