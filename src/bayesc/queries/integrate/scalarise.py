"""Rewrites an array expression as an element-wise one of single random numbers.

Each element of the result is a lane. A variable of the new network stands, in each lane, for one element of an old
variable, and two new variables are never the same element. Lanes that cannot be written alike are split apart.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesc import families
from bayesc.expr import (
    CONDITIONS,
    Array,
    Callback,
    Move,
    Node,
    Program,
    dependence,
    ops,
    passes,
    record_of,
    values_of,
    walk,
)
from bayesc.families import Law, Mixture, Plain, Point, Wrapper
from bayesc.families.markov import MarkovChain
from bayesc.plan.part import Conditional
from bayesc.queries.closed.blocks import with_small_blocks
from bayesc.queries.closed.normals import standardised
from bayesc.queries.integrate.paths import without_passing_steps
from bayesc.queries.network import Intractable, Network, is_family

_MOST_VARIABLES = 120
_MOST_STEPS = 20_000
_MOST_OPAQUE = 2  # random numbers


class Lanes(NamedTuple):
    positions: Array  # in the flattened array
    node: Node
    network: Network


class _Split(Exception):
    def __init__(self, kinds: Array) -> None:
        self.kinds = kinds


def in_lanes(node: Node, network: Network, singly: bool = False) -> list[Lanes]:
    node, network = with_small_blocks(*standardised(node, network))
    pending = list(np.arange(node.size)[:, None]) if singly else [np.arange(node.size)]
    found, steps = [], 0
    while pending:
        positions = pending.pop()
        lowering = _Lowering(network, steps, reflects=node.op not in CONDITIONS)
        try:
            own = lowering.at(node, positions)
            found.append(Lanes(positions, own, network.holding(without_passing_steps(lowering.variables, own))))
        except _Split as split:
            pending += [positions[split.kinds == kind] for kind in np.unique(split.kinds)]
        steps = lowering.steps
    return found


def lane_order(lanes: list[Lanes]) -> Array:
    """Where each element stands when the lanes are put end to end."""
    return np.argsort(np.concatenate([one.positions for one in lanes]))


def _same(kinds: Array) -> int:
    if (kinds != kinds[0]).any():
        raise _Split(kinds)
    return int(kinds[0])


class _Lowering:
    def __init__(self, network: Network, steps: int, reflects: bool) -> None:
        self.network, self.steps, self._reflects = network, steps, reflects
        self.variables: list[Conditional] = []
        self._done: dict[tuple[Node, bytes], Node] = {}
        self._asked: dict[Node, list[Array]] = {}
        self._elements: dict[Node, list[tuple[Array, Node]]] = {}
        self._blocks: dict[Node, tuple[list[int], dict[tuple[int, int], Node]]] = {}

    def at(self, root: Node, index: Array) -> Node:
        """The elements of `root` at a flat position for each lane."""

        def opens(node: Node) -> bool:
            return passes(node) and (self._is_mixed(node) or bool(node.unknowns and node.shape))

        found: dict[Node, Node] = {}
        for node in walk([root], opens):
            here = ops.read_from(node.shape, root.shape, index)
            key = node, here.tobytes()
            if key not in self._done:
                self.steps += 1
                if self.steps > _MOST_STEPS:
                    raise Intractable
                self._done[key] = (
                    _rebuilt(node, [found[arg] for arg in node.args]) if opens(node) else self._leaf(node, here)
                )
            found[node] = self._done[key]
        return found[root]

    def _is_mixed(self, node: Node) -> bool:
        """Whether it must be taken apart. What holds only one engine's unknowns, or only constants, need not be."""
        return self.network.hides(node) or len({id(self.network.results.get(name)) for name in node.unknowns}) > 1

    def _leaf(self, node: Node, index: Array) -> Node:
        op, args = node.op, node.args
        if node.settled:
            values = np.asarray(node.value).flat[index]
            is_shared = (values == values[0]).all() or np.isnan(values).all()
            return ops.number(float(values[0])) if is_shared else ops.data("", values)
        if not self._is_mixed(node):
            return ops.take(node, int(index[0]) if (index == index[0]).all() else index)
        for other in self._asked.setdefault(node, []) if len(index) > 1 else ():
            _same(other == index)
        self._asked.setdefault(node, []).append(index)
        if op == "unknown":
            return self._element(node, index)
        if op == "take":
            return self._taken(args[0], args[1], index)
        record = record_of(node)
        if isinstance(record, Move):
            starts, origins = ops.offsets(args), record.origins(node).flat[index]
            owner = _same(np.searchsorted(starts, origins, side="right") - 1)
            return self.at(args[owner], origins - starts[owner])

        def terms(position: int) -> list[Node]:
            return [self.at(args[position], each) for each in dependence.elements_read(node, position, index, _same)]

        formula = record.combine(node, terms)
        return self._opaque(node, index) if formula is None else formula

    def _opaque(self, node: Node, index: Array) -> Node:
        """Any function of a few random numbers can be called on them, though nothing more is then known of it."""
        unknowns = [part for part in walk([node], lambda part: not part.settled) if part.op == "unknown"]
        if sum(x.size for x in unknowns if x.attr not in self.network.results) > _MOST_OPAQUE:
            raise Intractable
        program = Program([node])

        def compute(*arrays: Array) -> Array:
            position, *numbers = np.broadcast_arrays(*arrays)
            found = program(values_of(unknowns, np.array([x.ravel() for x in numbers])))[0].reshape(node.size, -1)
            return found[position.ravel().astype(np.intp), np.arange(position.size) % found.shape[1]].reshape(
                position.shape
            )

        numbers = (self.at(x, np.full(len(index), i)) for x in unknowns for i in range(x.size))
        return ops.call(Callback(node.op, compute), self.at(ops.as_node(ops.positions(node.shape)), index), *numbers)

    def _taken(self, source: Node, where: Node, index: Array) -> Node:
        if where.settled:
            return self.at(source, np.asarray(where.value).flat[index].astype(np.intp))
        choice = self.at(where, index)
        options = (self.at(source, np.full(len(index), i)) for i in range(source.size))
        return ops.add(*(ops.equal(choice, i) * option for i, option in enumerate(options)))

    def _element(self, x: Node, index: Array) -> Node:
        earlier = self._elements.setdefault(x, [])
        law = self.network.variables[x.attr].law
        if is_family(law, "Dirichlet", "Multinomial"):
            element = self._share(x, law, index)
        elif is_family(law, "Wishart", "InverseWishart") and x.ndim == 2 and not self.network.hides(law):
            element = self._of_matrix(x, law, _same(index))
        elif isinstance(law, MarkovChain):
            element = self._step(x, law, index)
        elif law.domain.rank:
            raise Intractable
        else:
            law = _spelt_out(law).map(lambda part: self.at(part, ops.read_from(part.shape, x.shape, index)))
            origin, law = _from_origin(law, self._reflects)
            element = origin(self._variable(x, index, law))
        earlier.append((index, element))
        return element

    def _variable(self, x: Node, index: Array, law: Law) -> Node:
        if len(self.variables) == _MOST_VARIABLES:
            raise Intractable
        varies = (index != index[0]).any() or any(part.shape for part in law.nodes())
        node = ops.unknown(f"{x.attr}\n{len(self.variables)}", index.shape if varies else ())
        self.variables.append(Conditional(node, law))
        return node

    def _share(self, x: Node, law: Plain, index: Array) -> Node:
        """By stick-breaking: this element's part of what the earlier ones of its vector have left."""
        size = x.shape[-1]
        earlier = [(other, node) for other, node in self._elements[x] if _same(other // size == index // size)]
        weights = ops.broadcast(law.args[-1], x.shape)
        own, taken = self.at(weights, index), [self.at(weights, other) for other, _ in earlier]
        if law.name == "Multinomial":
            trials = self.at(law.args[0], ops.read_from(law.args[0].shape, x.shape[:-1], index // size))
            left = trials - ops.add(*(node for _, node in earlier))
            chance = ops.minimum(own / (1 - ops.add(*taken)), 1) if taken else own
            return left if len(earlier) == size - 1 else self._variable(x, index, families.BINOMIAL(left, chance))
        # The last factor of an earlier element is its own Beta.
        left = ops.mul(*(1 - ops.factors_of(node)[-1] for _, node in earlier))
        if len(earlier) == size - 1:
            return left
        others = self.at(ops.total_last(weights), index // size) - ops.add(own, *taken)
        return left * self._variable(x, index, families.BETA(own, others))

    def _step(self, x: Node, law: MarkovChain, index: Array) -> Node:
        """One step of a chain, or the neighbour of one."""
        states, earlier = law.states, self._elements[x]

        def smoothed(at: Array) -> list[Node]:
            return [self.at(law.smoothed, at * len(states) + a) for a in states]

        if not earlier:
            chances = smoothed(index)
        else:
            other, value = earlier[0]
            has = [ops.equal(value, law.lowest + a) for a in states]
            if len(earlier) == 1 and _same(law.following[index] == other):
                chances = [ops.add(*(has[b] * self.at(law.chance_before(a, b), index) for b in states)) for a in states]
            elif len(earlier) == 1 and _same(law.following[other] == index):
                shares = [has[a] / ops.maximum(chance, 1e-300) for a, chance in enumerate(smoothed(other))]
                chances = [
                    chance * ops.add(*(shares[a] * self.at(law.chance_before(a, b), other) for a in states))
                    for b, chance in enumerate(smoothed(index))
                ]
            else:
                raise Intractable
        return self._variable(x, index, Mixture(chances, [Point(law.lowest + a) for a in states]))

    def _of_matrix(self, x: Node, law: Plain, position: int) -> Node:
        """By Bartlett's decomposition of one 2 by 2 block on the diagonal."""
        size, index = x.shape[0], np.zeros(1, np.intp)
        nu, scale = self.at(law.args[0], index), law.args[1]
        row, column = sorted(divmod(position, size))
        used, block = self._blocks.setdefault(x, ([], {}))
        for i in (row, column):
            if i in used:
                continue
            if len(used) == 2:
                raise Intractable
            j, inverse = used[0] if used else i, law.name == "InverseWishart"
            first, across, spread = (self.at(scale, index + a * size + b) for a, b in ((j, j), (j, i), (i, i)))
            spread = spread - across**2 / first if used else spread
            shape = (nu - size + 1 + len(used) if inverse else nu - len(used)) / 2
            own = families.INVERSE_GAMMA(shape, spread / 2) if inverse else families.GAMMA(shape, 0.5 / spread)
            block[i, i] = self._variable(x, index, own)
            if used:
                noise = ops.sqrt(block[i, i] / first if inverse else spread / block[j, j])
                slope = across / first + noise * self._variable(x, index, families.NORMAL(0, 1))
                block[min(i, j), max(i, j)] = block[j, j] * slope
                block[i, i] += block[j, j] * slope**2
            used.append(i)
        return block[row, column]


def _from_origin(law: Law, reflects: bool) -> tuple[Callable[[Node], Node], Law]:
    """A variable in terms of its distance from where its mass is, which keeps its digits; and the law of that."""
    if reflects and is_family(law, "Beta") and not law.unknowns:
        alpha, beta = law.args
        return (
            (lambda y: 1 - y, families.BETA(beta, alpha))
            if ((alpha > 3) * (beta < 2)).value.all()
            else (ops.as_node, law)
        )
    if isinstance(law, Wrapper) and (shift := law.shift) is not None:
        return lambda y: shift + y, law.base
    if isinstance(law, Plain) and law.family.shifted and "mu" in law.written and not law.family.periodic:
        return lambda y: law.written["mu"] + y, law.family.shifted(-law.written["mu"], *law.args)
    return ops.as_node, law


def _rebuilt(node: Node, args: list[Node]) -> Node:
    if node.op == "logit" and ops.terms_of(args[0])[0] is ops.ONE:
        return -ops.logit(1 - args[0])
    return args[0] if node.op == "broadcast" else ops.rebuild(node, args)


def _spelt_out(law: Law) -> Law:
    """With no vector among its arguments."""
    if isinstance(law, Plain) and law.family.chances and law.args[-1].shape[-1] < math.isqrt(_MOST_STEPS):
        chances = law.family.chances(ops, *law.args)
        levels = range(chances.shape[-1])
        return Mixture([ops.subscript(chances, (..., i)) for i in levels], [Point(i) for i in levels])
    if any(rank for _, rank in law.ranked_nodes()):
        raise Intractable
    return law
