"""From tensors to the tape: each node is asked for just the elements that are wanted of it.

A request passes down through element-wise operations and rearrangements, so a short axis unrolls into columns and a
long one stays a vector. Each rule is a generator that yields its requests, which keeps deep graphs off the stack.
"""

import math
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any, TypeAlias, cast

import numpy as np

from bayesc.codegen.call_out import call_of
from bayesc.codegen.elementary import NATIVE
from bayesc.codegen.matrices import cholesky_call, inverse_call, product_call
from bayesc.codegen.recurrence import call_of_scan
from bayesc.codegen.tape import Call, IndexMap, Tape, Value, Where, extent, positions_of
from bayesc.expr import ELEMENTWISE, FUNCTIONS, Array, Callback, Move, Node, Shape, interval, ops, record_of, walk

Request: TypeAlias = tuple[Node, Where]
Input: TypeAlias = tuple[Value, int] | Value
Rule: TypeAlias = Generator[Request, Value, Any]

_UNROLLED = 12  # the longest axis that is written out term by term
_UNROLLED_COLUMNS = 24  # of a data matrix
_LONGEST_CHAIN = 8  # of additions that each wait for the last
_REARRANGEMENTS = {"unknown", "add", "mul", "broadcast", "reshape", "concatenate", "segment_sum", *ops.REDUCTIONS}


def lower(tape: Tape, root: Node, inputs: Mapping[Node, Input]) -> Value:
    """The scalar `root` on the tape. `inputs` gives each unknown's buffer and its offset there, or else its value."""
    rules = _Rules(tape, inputs)
    done: dict[Request, Value] = {}
    stack: list[tuple[Request, Rule]] = [((root, 0), rules.elements(root, 0))]
    answer: Any = None
    while stack:
        request, rule = stack[-1]
        try:
            wanted = rule.send(answer)
        except StopIteration as finished:
            answer = done[request] = finished.value
            stack.pop()
        else:
            answer = done.get(wanted)
            if answer is None:
                stack.append((wanted, rules.elements(*wanted)))
    return answer


def is_native(root: Node) -> bool:
    """Whether it needs no call back to SciPy, no matrix kernel, and no index that depends on the unknowns."""

    def is_plain(node: Node) -> bool:
        if node.op in ("take", "matmul"):
            return node.args[node.op == "take"].settled
        return node.op in NATIVE or node.op in _REARRANGEMENTS

    return all(node.settled or is_plain(node) for node in walk([root], lambda node: not node.settled))


def _is_inline(node: Node) -> bool:
    """Whether an element-wise function has a formula in machine code."""
    # The inline gamma functions have no reflection. Counts come with them, so only `a` of lpoch is in doubt.
    may_reflect = node.op in ("lgamma", "digamma", "lpoch") and interval(node.args[0], {})[0] < 0
    return node.op in NATIVE and not may_reflect


def _all_of(node: Node) -> Where:
    return range(node.size) if node.size > 1 else 0


def _each(requests: Iterable[Request]) -> Rule:
    values = []
    for request in requests:
        values.append((yield request))
    return values


def _chosen(array: Array, where: Where) -> Array:
    """`array.flat[where]`, as a view if it can be."""
    if array.ndim == 1 and isinstance(where, range) and where.step > 0:
        return array[where.start : where.stop : where.step]
    return array.flat[positions_of(where)]


def _squares(node: Node) -> tuple[int, int]:
    """How many there are, and their side."""
    return node.size // node.shape[-1] ** 2, node.shape[-1]


class _Rules:
    def __init__(self, tape: Tape, inputs: Mapping[Node, Input]) -> None:
        self.tape, self.inputs = tape, inputs
        self.designs: dict[Node, IndexMap] = {}

    def elements(self, node: Node, where: Where) -> Rule:
        tape, op = self.tape, node.op
        if node.settled:
            return tape.constant(_chosen(node.value, where))
        if op == "unknown":
            own = self.inputs[node]
            return own if isinstance(own, Value) else tape.pick(own[0], tape.locate(positions_of(where) + own[1]))
        if op == "reshape":
            return (yield node.args[0], where)
        if op == "broadcast":
            return (yield self._broadcast(node.args[0], node.shape, where))
        if (
            isinstance(record := record_of(node), Move)
            and all(arg.settled for arg in node.args[1:])
            and len(record.operands(node)) == 1
        ):
            return (yield self._moved(node.args[0], record.origins(node), where))
        if extent(where) > node.size:  # with repeats, it is cheaper to compute each element once
            return tape.pick((yield node, _all_of(node)), where)
        if op in ELEMENTWISE:
            return self._elementwise(node, (yield from _each(self._broadcast(a, node.shape, where) for a in node.args)))
        return (yield from _LOWERINGS.get(op, _Rules._whole)(self, node, where))

    def _whole(self, node: Node, where: Where) -> Rule:
        """An operation that is computed once, for every request."""
        if where != _all_of(node):
            return self.tape.pick((yield node, _all_of(node)), where)
        if (expanded := record_of(node).expanded(node)) is not None:
            return (yield expanded, where)
        call = call_of_scan(node, lower) if node.op == "scan" else None
        return (yield from self._called(*(call or call_of(node)), where))

    def _called(self, call: Call, args: Sequence[Node], where: Where) -> Rule:
        operands = []
        for arg in args:
            operands.append(((yield arg, _all_of(arg)), arg.size) if arg.size else (self.tape.literal(0), 1))
        return self.tape.pick(self.tape.kernel(call, operands), where)

    def _moved(self, source: Node, index: Array, where: Where) -> Request:
        return source, self.tape.locate(_chosen(index, where))

    def _broadcast(self, source: Node, shape: Shape, where: Where) -> Request:
        if source.size in (1, math.prod(shape)):
            return source, where if source.size > 1 else 0
        return self._moved(source, np.broadcast_to(ops.positions(source.shape), shape), where)

    def _elementwise(self, node: Node, args: list[Value]) -> Value:
        op = node.op
        if op in ("add", "mul"):
            return self.tape.combine(op, args)
        if op == "call":
            return self.tape.callback(node.attr, *args)
        if not _is_inline(node):
            return self.tape.callback(Callback(op, FUNCTIONS[op].compute), *args)
        return self.tape.apply(op, *args)

    def _take(self, node: Node, where: Where) -> Rule:
        """At an index that is computed from the unknowns."""
        source, index = node.args
        at, result = (yield index, where), self.tape.literal(math.nan)
        for position in range(source.size):
            result = self.tape.where(self.tape.equal(at, position), (yield source, position), result)
        return result

    def _concatenate(self, node: Node, where: Where) -> Rule:
        starts = ops.offsets(node.args)
        wanted = _chosen(cast(Move, record_of(node)).origins(node), where)
        first, last = np.searchsorted(starts, [wanted.min(), wanted.max()], side="right") - 1
        if first == last:
            return (yield node.args[first], self.tape.locate(wanted - starts[first]))
        pieces = []
        for part, start in zip(node.args, starts, strict=False):
            if part.size:
                pieces.append(
                    ((yield part, _all_of(part)), range(start, start + part.size) if part.size > 1 else start)
                )
        return self.tape.pick(self.tape.place(pieces, node.size), self.tape.locate(wanted))

    def _segment_sum(self, node: Node, where: Where) -> Rule:
        values, index = node.args
        if not values.size:
            return self.tape.literal(0)
        piece = (yield values, _all_of(values)), self._segments(index.value.ravel())
        return self.tape.pick(self.tape.place([piece], node.size), where)

    def _segments(self, index: Array) -> Where:
        return IndexMap(index.astype(np.int32)) if len(index) > 1 else int(index[0])

    def _reduction(self, node: Node, where: Where) -> Rule:
        tape, source = self.tape, node.args[0]
        if not source.size:
            return tape.literal({"sum": 0, "prod": 1, "min": math.inf}.get(node.op, -math.inf))
        if node.op == "sum" and node.size == 1 and source.size > 2:
            return (yield from self._total(source))
        table = np.moveaxis(ops.positions(source.shape), node.attr, range(-len(node.attr), 0)).reshape(node.size, -1)
        count = table.shape[1]
        if count <= (_UNROLLED if node.size >= count or node.op != "sum" else 2):
            terms = yield from _each(self._moved(source, column, where) for column in table.T)
            return self._across(node.op, terms)
        if node.op == "sum" and isinstance(where, int):
            return tape.total((yield source, tape.locate(table[where])), count)
        if node.op == "sum" and node.size <= _UNROLLED:
            totals = yield from _each((node, k) for k in range(node.size))
            return tape.pick(tape.place([(total, k) for k, total in enumerate(totals)], node.size), where)
        index = np.empty(source.size, np.int32)
        index[table] = np.arange(node.size)[:, None]
        return tape.pick(self._within(node.op, (yield source, _all_of(source)), IndexMap(index), node.size), where)

    def _total(self, source: Node) -> Rule:
        """The sum of all elements, as that of a few long columns where there are such."""
        tape, terms = self.tape, ops.terms_of(source)
        longest = max(source.shape)
        if source.size > _UNROLLED * longest or longest <= _UNROLLED:
            longest, columns = source.size, [_all_of(source)]
        else:
            table = np.moveaxis(ops.positions(source.shape), source.shape.index(longest), -1)
            columns = [tape.locate(column) for column in table.reshape(-1, longest)]
        values = yield from _each(self._broadcast(term, source.shape, column) for term in terms for column in columns)
        varying = [value for value in values if value.length and not value.known]
        fixed = [value for value in values if value.known or not value.length]
        sums = [*fixed, tape.combine("add", varying)] if varying else fixed
        return tape.combine("add", [tape.total(value, longest) for value in sums])

    def _across(self, op: str, terms: list[Value]) -> Value:
        """A reduction of separate values."""
        tape = self.tape
        if op != "logsumexp":
            return reduce({"sum": tape.add, "prod": tape.mul, "max": tape.maximum, "min": tape.minimum}[op], terms)
        if len(terms) <= 2:
            return reduce(tape.logaddexp, terms)
        peak = tape.fixed(tape.maximum(reduce(tape.maximum, terms), -1e300))
        return peak + tape.log(tape.combine("add", [tape.exp(term - peak) for term in terms]))

    def _within(self, op: str, x: Value, segments: IndexMap, count: int) -> Value:
        """A reduction of each segment of a vector."""
        tape = self.tape

        def total(value: Value) -> Value:
            return tape.place([(value, segments)], count)

        if op == "sum":
            return total(x)
        if op == "min":
            return -self._within("max", -x, segments, count)
        if op == "prod":
            halved = total(x < 0) * 0.5
            return tape.exp(total(tape.log(tape.abs(x)))) * (1 - 4 * (halved - tape.floor(halved)))
        peak = tape.place([(x, segments)], count, "peak")
        if op == "max":
            top = tape.equal(x, tape.pick(peak, segments))
            return total(tape.weigh(top, x)) / total(top)
        peak = tape.maximum(peak, -1e300)
        return peak + tape.log(total(tape.exp(x - tape.pick(peak, segments))))

    def _matmul(self, node: Node, where: Where) -> Rule:
        tape, (left, right) = self.tape, node.args
        inner = left.shape[-1]
        if left.ndim == right.ndim == 1:
            return (yield ops.total(left * right), 0)
        if left.ndim == 1 and right.ndim == 2 and right.settled:
            return (yield ops.matmul(ops.transpose(right), left), where)
        by_data = left.settled and (left.ndim, right.ndim) == (2, 1)
        if by_data and inner > _UNROLLED_COLUMNS:
            design = self.designs.setdefault(left, IndexMap(left.value))
            return tape.pick(tape.pick((yield right, _all_of(right)), design), where)
        if by_data:
            weights = yield from _each((right, k) for k in range(inner))
            columns = [tape.constant(_chosen(column, where)) for column in left.value.T]
            terms = [column * weight for column, weight in zip(columns, weights, strict=True)]
            sums = -(-inner // _LONGEST_CHAIN)
            return tape.combine("add", [tape.combine("add", terms[k::sums]) for k in range(sums)])
        rows, columns_count = left.shape[-2] if left.ndim > 1 else 1, right.shape[-1] if right.ndim > 1 else 1
        batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
        if inner <= 4:
            a = ops.reshape(left, (*left.shape[:-2], rows, inner, 1))
            b = ops.reshape(right, (*right.shape[:-2], 1, inner, columns_count))
            return (yield ops.total(a * b, -2), where)
        sides = [ops.broadcast(side, (*batch, *side.shape[-2:])) for side in node.args]
        call = product_call(math.prod(batch), rows, inner, columns_count, (not left.settled, not right.settled))
        return (yield from self._called(call, sides, where))

    def _cholesky(self, node: Node, where: Where) -> Rule:
        return (yield from self._called(cholesky_call(*_squares(node)), node.args, where))

    def _inv(self, node: Node, where: Where) -> Rule:
        """Of a Cholesky factor or a positive definite matrix: a model has no others to invert."""
        if node.args[0].op == "cholesky":
            return (yield from self._called(inverse_call(*_squares(node)), node.args, where))
        root = ops.inv(ops.cholesky(node.args[0]))
        return (yield ops.matmul(ops.transpose(root), root), where)

    def _logdet(self, node: Node, where: Where) -> Rule:
        diagonal = np.diagonal(ops.positions(node.args[0].shape), axis1=-2, axis2=-1)
        return (yield 2 * ops.total_last(ops.log(ops.take(ops.cholesky(node.args[0]), diagonal))), where)

    def _mahalanobis(self, node: Node, where: Where) -> Rule:
        deviation, covariance = node.args
        inverted = covariance.op == "inv"
        root = ops.cholesky(covariance.args[0]) if inverted else ops.transpose(ops.inv(ops.cholesky(covariance)))
        if covariance.ndim > 2:
            deviation = ops.reshape(deviation, (*deviation.shape[:-1], 1, deviation.shape[-1]))
        return (yield ops.total_last(ops.matmul(deviation, root) ** 2), where)


_LOWERINGS: dict[str, Callable[[_Rules, Node, Where], Rule]] = {
    **dict.fromkeys(ops.REDUCTIONS, _Rules._reduction),
    "take": _Rules._take,
    "concatenate": _Rules._concatenate,
    "segment_sum": _Rules._segment_sum,
    "matmul": _Rules._matmul,
    "cholesky": _Rules._cholesky,
    "inv": _Rules._inv,
    "logdet": _Rules._logdet,
    "mahalanobis": _Rules._mahalanobis,
}
