"""The posterior of a discrete chain: the law of each step given the next. No spec writes it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bayesc.expr import Array, Node, Program, evaluate, find, ops
from bayesc.expr.node import intern
from bayesc.expr.operations.scan import Body, input_at, read_at, scan
from bayesc.expr.operations.sealed import Seal
from bayesc.families.domains import Domain
from bayesc.families.laws.law import Drawing, Law, Mapper
from bayesc.families.laws.plain import Plain
from bayesc.families.registry import named

Table = Sequence[Sequence[Node]]


class MarkovChain(Law):
    """`backward[a][b]` holds, for each step, the probability of state a if the step that is `following` has state b.

    A last step has -1 there, and the same probabilities for every b. State 0 is the value `lowest`.
    """

    name = "MarkovChain"

    def __init__(self, backward: Table, following: Array, lowest: int) -> None:
        self.backward, self.following, self.lowest = backward, following, lowest
        self.states = range(len(backward))

    @property
    def domain(self) -> Domain:
        return Domain(self.lowest, self.lowest + self.states[-1], True, True, "integer", rank=1)

    def ranked_nodes(self) -> list[tuple[Node, int]]:
        return [(chance, 1) for row in self.backward for chance in row]

    def map_ranked(self, function: Mapper) -> MarkovChain:
        return MarkovChain([[function(p, 1) for p in row] for row in self.backward], self.following, self.lowest)

    def log_density(self, x: Node) -> Node:
        state = x - self.lowest
        after = ops.take(state, np.maximum(self.following, 0))
        pairs = [(a, b) for a in self.states for b in self.states]
        chances = (ops.equal(state, a) * ops.equal(after, b) * self.backward[a][b] for a, b in pairs)
        return ops.total(ops.log(ops.add(*chances)))

    @cached_property
    def smoothed(self) -> Node:
        """(steps, states): the probabilities at each step on its own."""
        count, is_last = len(self.states), self.following < 0
        rows = [ops.add(*(input_at(count * (a + 1) + b) * read_at(b) for b in self.states)) for a in self.states]
        body = Body(tuple(input_at(a) + row for a, row in zip(self.states, rows, strict=True)))
        return _sealed(self._backwards(body, [*(row[0] * is_last for row in self.backward), *self.nodes()]))

    def chance_before(self, a: int, b: int) -> Node:
        """`backward[a][b]`, for the analyses of a query."""
        return ops.subscript(self._sealed_backward, a * len(self.states) + b)

    @cached_property
    def _sealed_backward(self) -> Node:
        return _sealed(ops.stack(self.nodes()))

    def each(self) -> Plain:
        """The law of each step on its own. It says nothing of how the steps depend on each other."""
        unused = [np.zeros((len(self.following), self.lowest))] * (self.lowest > 0)
        return named("Categorical")(ops.concatenate([*unused, self.smoothed], 1))

    def draw_between(self, drawing: Drawing, lower: Node, upper: Node) -> Array:
        """Backward sampling. Each step's state is drawn for every state of the next, which then picks one."""
        uniform = ops.unknown("the uniform", self.following.shape)
        drawn = []
        for b in self.states:
            below, state = ops.ZERO, ops.ZERO
            for row in self.backward[:-1]:
                below = below + row[b]
                state = state + (below <= uniform)
            drawn.append(state)
        body = Body((ops.add(*(ops.equal(read_at(0), b) * input_at(b) for b in self.states)),))
        values = {**drawing.values, uniform.attr: drawing.rng.random((uniform.size, drawing.size[0]))}
        return evaluate(self._backwards(body, drawn), values)[:, 0].T + self.lowest

    def _backwards(self, body: Body, inputs: list[Node]) -> Node:
        """(steps, states) of a recurrence that runs from the last step to the first, and reads the following one."""
        steps, width = len(self.following), len(body.states)
        order = ops.as_node(np.arange(steps)[::-1])
        rows = np.where(self.following < 0, 0, steps - self.following)[::-1]
        reads = ops.as_node(rows[:, None] * width + np.arange(width))
        result = scan(body, [ops.take(x, order) for x in inputs], reads)
        return ops.take(result, ops.positions(result.shape)[:0:-1])


def _sealed(chances: Node) -> Node:
    if chances.settled:
        return chances
    unknowns, program = find([chances], "unknown"), Program([chances])

    def step(*values: Array) -> Array:
        return program({x.attr: value for x, value in zip(unknowns, values, strict=True)})[0].clip(0, 1)

    return intern("sealed", tuple(unknowns), chances.shape, Seal(step, (0, 1), program.cost))
