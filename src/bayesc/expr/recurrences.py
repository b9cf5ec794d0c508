"""Solves vectors that are defined by their own earlier elements, by finding the formula of one step for a `scan`."""

from collections.abc import Hashable, Mapping

import numpy as np

from bayesc.expr import ops
from bayesc.expr.dependence import elements_read, passes
from bayesc.expr.linear import affine
from bayesc.expr.node import Array, Node
from bayesc.expr.operations.record import Move, record_of
from bayesc.expr.operations.scan import Body, input_at, read_at, scan
from bayesc.expr.rewrite import derivative, substitute_all


class NoRecurrenceError(ValueError):
    """The formulas cannot be computed step by step. The message says why, as a clause."""


def solve_recurrences(formulas: Mapping[Node, Node]) -> dict[Node, Node]:
    """Each key is an unknown that stands for its formula. All have the steps in their first axis.

    A step may read any state at an earlier step, and other states at its own. What lies under a known `where` that
    does not hold is not read.
    """
    one_step = _OneStep(formulas)
    steps = np.arange(one_step.steps)
    every = np.ones(len(steps), bool)
    states = [one_step.formula(x, index, every) for x in formulas for index in ops.positions((len(steps), _width(x))).T]
    inputs, reads = list(one_step.inputs), one_step.reads or [np.zeros_like(steps)]
    earlier = [read_at(column) for column in range(len(reads))]
    is_linear = all(affine(state, {x.attr for x in earlier}) is not None for state in states)
    if is_linear:
        states, inputs = _linear_form(states, inputs, earlier)
    result = scan(Body(tuple(states), is_linear), inputs, ops.as_node(np.stack(reads, axis=1)))
    return {x: ops.take(result, one_step.places(x, ops.positions(x.shape))) for x in formulas}


def _width(x: Node) -> int:
    return x.size // x.shape[0]


def _linear_form(states: list[Node], inputs: list[Node], earlier: list[Node]) -> tuple[list[Node], list[Node]]:
    """All but the multiplying and adding moves out of the loop. What is left is linear in its first inputs."""
    outside = substitute_all(states, dict.fromkeys(earlier, ops.ZERO))
    inside = []
    for k, state in enumerate(states):
        terms = [input_at(k)]
        for read in earlier:
            if read.attr in state.unknowns:
                terms.append(input_at(len(outside)) * read)
                outside.append(derivative(state, read))
        inside.append(ops.add(*terms))
    return inside, substitute_all(outside, {input_at(i): x for i, x in enumerate(inputs)})


class _OneStep:
    def __init__(self, formulas: Mapping[Node, Node]) -> None:
        if len({x.shape[0] for x in formulas}) > 1:
            raise NoRecurrenceError("they depend on each other, but are not over the same steps")
        self.formulas, self.names = formulas, frozenset(x.attr for x in formulas)
        self.steps = next(iter(formulas)).shape[0]
        *starts, self._states = np.cumsum([0, *map(_width, formulas)]).tolist()
        self._starts = dict(zip(formulas, starts, strict=True))
        self.inputs: dict[Node, Node] = {}  # each with its leaf
        self.reads: list[Array] = []
        self._done: dict[Hashable, Node | None] = {}

    def places(self, x: Node, index: Array) -> Array:
        """Where some elements stand in the result of the scan."""
        step, element = np.divmod(index, _width(x))
        return np.asarray((step + 1) * self._states + self._starts[x] + element)

    def formula(self, node: Node, index: Array, used: Array) -> Node:
        """In leaves of the inner graph: at each step that is `used`, the node's element at that step's `index`."""
        if not used.any():
            return ops.ZERO
        key = node, hash(index.tobytes()), hash(used.tobytes())
        if key not in self._done:
            self._done[key] = None
            self._done[key] = self._found(node, index, used)
        if (found := self._done[key]) is None:
            raise NoRecurrenceError("a step depends on itself")
        return found

    def _found(self, node: Node, index: Array, used: Array) -> Node:
        if self.names.isdisjoint(node.unknowns):
            return self._input(node, index)
        if node in self.formulas:
            return self._state(node, index, used)
        if passes(node):
            return self._elementwise(node, index, used)
        record = record_of(node)
        if isinstance(record, Move) and (not record.indexed or node.args[-1].settled):
            return self._moved(node, record, index, used)

        def terms(position: int) -> list[Node]:
            rows = elements_read(node, position, index, _one_count)
            return [self.formula(node.args[position], row, used) for row in rows]

        if (combined := record.combine(node, terms)) is None:
            raise NoRecurrenceError("a step uses an earlier one in an index or in a function of matrices")
        return combined

    def _input(self, node: Node, index: Array) -> Node:
        if ops.core(node).op == "number":
            return ops.core(node)
        in_order = node.shape == index.shape and np.array_equal(index, np.arange(self.steps))
        value = ops.core(node if in_order else ops.take(node, index if np.ptp(index) else int(index[0])))
        return self.inputs.setdefault(value, input_at(len(self.inputs)))

    def _either(self, chosen: Array, then: Node, otherwise: Node) -> Node:
        return ops.where(self._input(ops.as_node(chosen.astype(float)), np.arange(self.steps)), then, otherwise)

    def _state(self, x: Node, index: Array, used: Array) -> Node:
        lags = np.arange(self.steps) - index // _width(x)
        if np.any(used & (lags < 0)):
            raise NoRecurrenceError("a step reads a later one")
        before = used & (lags > 0)
        present = self.formula(ops.broadcast(self.formulas[x], x.shape), index, used & ~before)
        if not before.any():
            return present
        self.reads.append(np.where(before, self.places(x, index), 0))
        past = read_at(len(self.reads) - 1)
        return past if np.array_equal(before, used) else self._either(before, past, present)

    def _elementwise(self, node: Node, index: Array, used: Array) -> Node:
        indices = [ops.read_from(arg.shape, node.shape, index) for arg in node.args]
        masks = [used] * len(node.args)
        if node.op in ("where", "weigh") and node.args[0].settled:
            holds = np.ravel(node.args[0].value)[indices[0]] != 0
            masks = [used, used & holds, used & ~holds]
        args = [self.formula(*request) for request in zip(node.args, indices, masks, strict=False)]
        return args[0] if node.op == "broadcast" else ops.rebuild(node, args)

    def _moved(self, node: Node, record: Move, index: Array, used: Array) -> Node:
        origins, found = np.ravel(record.origins(node))[index], None
        for operand in record.operands(node):
            inside = used & (origins >= 0) & (origins < operand.size)
            if inside.any():
                part = self.formula(operand, np.clip(origins, 0, operand.size - 1), inside)
                found = part if found is None else self._either(inside, part, found)
            origins = origins - operand.size
        assert found is not None
        return found


def _one_count(counts: Array) -> int:
    if np.ptp(counts):
        raise NoRecurrenceError("the steps read different numbers of earlier ones")
    return int(counts[0])
