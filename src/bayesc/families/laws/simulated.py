"""The joint law of many steps that can be drawn in turn, and of which nothing else is known. No spec writes it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from bayesc.errors import MethodError
from bayesc.expr import Array, Node, Shape, evaluate, find, ops
from bayesc.families.domains import REAL, Domain
from bayesc.families.laws.law import Law, Mapper

Move = tuple[Node, Law | Node]  # an unknown, and the law or the formula that gives it from those before


class Simulated(Law):
    """One value is the flattened unknowns of all the moves, end to end. `given` is what they read from outside."""

    name = "Simulated"

    def __init__(self, moves: Sequence[Move], domain: Domain, given: Mapping[str, Node]) -> None:
        self.moves, self._domain, self.given = moves, domain, given

    @staticmethod
    def of(moves: Sequence[Move]) -> Simulated:
        own = {x for x, _ in moves}
        roots = [root for _, how in moves for root in (how.nodes() if isinstance(how, Law) else [how])]
        given = {x.attr: x for x in find(roots, "unknown") if x not in own}
        domains = [how.domain if isinstance(how, Law) else REAL for _, how in moves]
        kind = "integer" if all(one.discrete for one in domains) else "real"
        lower, upper = min(one.lower for one in domains), max(one.upper for one in domains)
        return Simulated(moves, Domain(lower, upper, lower > -np.inf, upper < np.inf, kind, rank=1), given)  # type: ignore[arg-type]

    @property
    def domain(self) -> Domain:
        return self._domain

    @property
    def shape(self) -> Shape:
        return (sum(x.size for x, _ in self.moves),)

    def ranked_nodes(self) -> list[tuple[Node, int]]:
        return [(x, x.ndim) for x in self.given.values()]

    def map_ranked(self, function: Mapper) -> Simulated:
        return Simulated(self.moves, self._domain, {name: function(x, x.ndim) for name, x in self.given.items()})

    def log_density(self, x: Node) -> Node:
        raise MethodError("a long forecast has draws, but no density", fix="ask about fewer steps")

    def draw(self, values: Mapping[str, Array], shape: Shape, count: int, rng: np.random.Generator) -> Array:
        known = {name: evaluate(x, values) for name, x in self.given.items()}
        for x, how in self.moves:
            drawn = how.draw(known, x.shape, count, rng) if isinstance(how, Law) else evaluate(how, known)
            known[x.attr] = np.broadcast_to(drawn, (*x.shape, count))
        return np.concatenate([known[x.attr].reshape(-1, count) for x, _ in self.moves])

    def places(self) -> dict[Node, Array]:
        """Where each move's unknown stands in a value."""
        starts = ops.offsets(x for x, _ in self.moves)
        return {x: start + ops.positions(x.shape) for (x, _), start in zip(self.moves, starts, strict=False)}
