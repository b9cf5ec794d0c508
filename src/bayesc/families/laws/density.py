"""A law that a spec gives by its log density alone."""

from __future__ import annotations

from collections.abc import Sequence

from bayesc.errors import Span, SpecError
from bayesc.expr import Array, Node, Operand, ops, substitute, walk
from bayesc.families.domains import REAL
from bayesc.families.laws.improper import Bounded
from bayesc.families.laws.law import Drawing, Form, Law, Mapper, Requirement, has_room


class Density(Bounded):
    """In `log`, the symbol `value` stands for the variable. Nothing says that its integral is 1, or even finite."""

    name = "Density"
    form = Form(
        "Density(log=expression, lower=, upper=)", {"log": REAL, "lower": REAL, "upper": REAL}, required=1, positional=0
    )
    proper = normalised = False

    def __init__(self, value: Node, log: Node, lower: Operand | None = None, upper: Operand | None = None) -> None:
        super().__init__(lower, upper, REAL)
        self.value, self.log = value, log
        holding = {value}
        for part in walk([log], lambda part: not part.settled):
            if not holding.isdisjoint(part.args):
                holding.add(part)
        # Its arguments are the largest pieces of the expression that are free of the variable.
        pieces = (arg for part in walk([log], holding.__contains__) if part in holding for arg in part.args)
        outside = [piece for piece in dict.fromkeys([log, *pieces]) if piece not in holding]
        self._arguments = [piece for piece in outside if piece.op != "number" and (piece.unknowns or not value.shape)]

    @classmethod
    def from_call(cls, parts: Sequence[Law], given: dict[str, Node]) -> Density:
        return cls(**given)

    def requirements(self) -> list[Requirement]:
        return [has_room(self)]

    def log_density(self, x: Node) -> Node:
        density = substitute(self.log, {self.value: x})
        return ops.broadcast(density, ops.joint_shape(density.shape, x.shape))

    def ranked_nodes(self) -> list[tuple[Node, int]]:
        return [*super().ranked_nodes(), *((argument, 0) for argument in self._arguments)]

    def map_ranked(self, function: Mapper) -> Density:
        mapped = {argument: new for argument in self._arguments if (new := function(argument, 0)) is not argument}
        return Density(self.value, substitute(self.log, mapped), *self._mapped_bounds(function))

    def draw_between(self, drawing: Drawing, lower: Node, upper: Node) -> Array:
        raise no_predictions(self.value.attr)


def no_predictions(name: str, span: Span | None = None) -> SpecError:
    return SpecError(
        f"{name} has no predictions: it is given by its log density alone, from which nothing can be drawn",
        span,
        "write what you want to know as a function of the parameters, or use a named distribution",
    )
