"""Finite mixtures, and the single points that they may hold."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from math import inf

import numpy as np

from bayesc.expr import Array, Node, Operand, Shape, ops
from bayesc.families.domains import INTEGER, REAL, SIMPLEX, Domain
from bayesc.families.laws.law import Drawing, Form, Law, Mapper, narrowed
from bayesc.families.nodes import choose, greater, is_never, lesser, node


class Point(Law):
    name = "Point"
    form = Form("Point(value)", {"value": REAL}, required=1)
    has_points = True

    def __init__(self, value: Operand) -> None:
        self.value = node(value)

    def __repr__(self) -> str:
        return f"Point({self.value})"

    @property
    def domain(self) -> Domain:
        integer = self.value.settled and INTEGER.contains(self.value.value).all()
        return narrowed(INTEGER if integer else REAL, self.value, self.value)

    def log_density(self, x: Node) -> Node:
        return ops.where(self.allows(x), 0, -inf)

    log_density_anywhere = log_density

    def allows(self, x: Node) -> Node:
        return ops.equal(x, self.value)

    def bounds(self) -> tuple[Node, Node]:
        return self.value, self.value

    def log_mass(self, lower: Operand, upper: Operand) -> Node:
        return ops.where((self.value >= lower) * (self.value <= upper), 0, -inf)

    def draw_between(self, drawing: Drawing, lower: Node, upper: Node) -> Array:
        return np.broadcast_to(drawing.array(self.value), drawing.size)


class Mixture(Law):
    """Each value comes from `parts[j]` with probability `weights[j]`."""

    name = "Mixture"
    form = Form("Mixture(weights, [D1, D2])", {"weights": SIMPLEX, "parts": REAL}, required=2)

    def __init__(self, weights: Iterable[Operand], parts: Sequence[Law]) -> None:
        self.weights, self.parts = tuple(map(node, weights)), tuple(parts)
        self.proper = all(part.proper for part in parts)
        self.has_points = any(part.has_points or part.domain.discrete for part in parts)

    @classmethod
    def from_call(cls, parts: Sequence[Law], given: dict[str, Node]) -> Mixture:
        return cls(_columns(given["weights"]), parts)

    def __repr__(self) -> str:
        return f"Mixture({list(self.weights)}, {list(self.parts)})"

    @property
    def domain(self) -> Domain:
        return reduce(Domain.beside, (part.domain for part in self.parts))

    @property
    def shape(self) -> Shape:
        rank = self.domain.rank
        shapes = [*(part.shape for part in self.parts), *(weight.shape + (1,) * rank for weight in self.weights)]
        return np.broadcast_shapes(*shapes)

    def log_density(self, x: Node) -> Node:
        domain = self.domain
        alike = [part.domain == domain and not part.support_constraints(x) for part in self.parts]
        terms = [
            part.log_density(x) if same else part.log_density_anywhere(x)
            for part, same in zip(self.parts, alike, strict=True)
        ]
        if self.has_points and not domain.discrete and not domain.rank:
            # A value that has a probability did not come from a density, which gives it none.
            atomic = [isinstance(part, Point) or part.domain.discrete for part in self.parts]
            on_point = sum((part.allows(x) for part, atom in zip(self.parts, atomic, strict=True) if atom), node(0))
            terms = [
                term if atom else choose(on_point > 0, -inf, term) for term, atom in zip(terms, atomic, strict=True)
            ]
        return self._blend(terms)

    def log_mass(self, lower: Operand, upper: Operand) -> Node:
        return self._blend([part.log_mass(lower, upper) for part in self.parts])

    def _blend(self, logs: list[Node]) -> Node:
        terms = [ops.log(w) + log for w, log in zip(self.weights, logs, strict=True) if not is_never(w > 0)]
        return reduce(ops.logaddexp, terms)

    def bounds(self) -> tuple[Node, Node]:
        lowers, uppers = zip(*(part.bounds() for part in self.parts), strict=True)
        return reduce(lesser, lowers), reduce(greater, uppers)

    def ranked_nodes(self) -> list[tuple[Node, int]]:
        return [(weight, 0) for weight in self.weights] + [pair for part in self.parts for pair in part.ranked_nodes()]

    def map_ranked(self, function: Mapper) -> Mixture:
        return Mixture([function(w, 0) for w in self.weights], [part.map_ranked(function) for part in self.parts])

    def argument_constraints(self) -> list[Node]:
        own = [weight for weight in self.weights if weight.unknowns]
        return own + [slack for part in self.parts for slack in part.argument_constraints()]

    def draw_between(self, drawing: Drawing, lower: Node, upper: Node) -> Array:
        rank, chosen, best = self.domain.rank, np.asarray(np.nan), np.asarray(-inf)
        for weight, part in zip(self.weights, self.parts, strict=True):
            chance = ops.log(weight) + (0 if rank else part.log_mass(lower, upper))
            score = drawing.array(chance) + drawing.rng.gumbel(size=drawing.size)  # the greatest wins, by its chance
            wins = (score > best).reshape(drawing.size + (1,) * rank)
            chosen, best = np.where(wins, part.draw_between(drawing, lower, upper), chosen), np.fmax(score, best)
        return chosen


def _columns(weights: Node) -> list[Node]:
    count = weights.shape[-1]
    if weights.op == "concatenate" and weights.attr == weights.ndim - 1 and len(weights.args) == count:
        return [ops.reshape(part, weights.shape[:-1]) for part in weights.args]
    if weights.op == "data" and weights.ndim == 1 and weights.settled:
        return list(map(ops.number, weights.value.tolist()))
    return [ops.subscript(weights, (..., i)) for i in range(count)]
