"""A log density as a program of a point, which is its unknowns flattened and laid end to end."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from bayesc.codegen.adjoint import differentiate
from bayesc.codegen.batches import Batched
from bayesc.codegen.elementary import expand
from bayesc.codegen.loops import Layouts, RowsInLanes, aligned_zeros
from bayesc.codegen.lowering import Input, lower
from bayesc.codegen.machine import Loaded
from bayesc.codegen.rows import economise
from bayesc.codegen.tape import Tape, Value
from bayesc.expr import Array, Node

_EXPENSIVE = 2e5  # instructions for one point, from which a batch repays a second compilation


class Compiled:
    """With its gradient. The `settings` are unknowns too, but stay as they are `set` between calls.

    `in_bulk` says that `log_densities` will be asked for thousands of points.
    """

    def __init__(
        self, log_density: Node, unknowns: Sequence[Node], settings: Sequence[Node] = (), in_bulk: bool = False
    ) -> None:
        self._settings = {node: aligned_zeros(node.size) for node in settings}
        tape, point, root = _traced(log_density, unknowns, self._settings)
        value, gradient = expand(tape, [root, differentiate(tape, root, point)])
        layouts: Layouts = {}
        self.code = Loaded(RowsInLanes(point, value, gradient, layouts))
        self._in_bulk = _alone(tape, point, root, layouts) if in_bulk and self.code.cost > _EXPENSIVE else None
        tape.close()

    def set(self, setting: Node, values: Array) -> None:
        self._settings[setting][:] = np.ravel(values)

    def __call__(self, points: Array) -> tuple[Array, Array]:
        """The log density and its gradient at each row of `points`. Other threads run meanwhile."""
        return self.code(points)

    def log_densities(self, points: Array) -> Array:
        return self._in_bulk(points) if self._in_bulk else self.code(points)[0]


def without_gradient(log_density: Node, unknowns: Sequence[Node]) -> Callable[[Array], Array]:
    tape, point, root = _traced(log_density, unknowns, {})
    log_densities = _alone(tape, point, root, {})
    tape.close()
    return log_densities


def in_batches(log_density: Node, unknowns: Sequence[Node]) -> Batched | None:
    batched = Batched(*_traced(log_density, unknowns, {}))
    return batched if batched.is_possible else None


def _alone(tape: Tape, point: Value, root: Value, layouts: Layouts) -> Callable[[Array], Array]:
    """The log densities of many points, with one in each lane if that can be."""
    if (batched := Batched(tape, point, root)).is_possible:
        return batched
    code = Loaded(RowsInLanes(point, expand(tape, [root])[0], point, layouts))
    return lambda points: code(points)[0]


def _traced(log_density: Node, unknowns: Sequence[Node], settings: Mapping[Node, Array]) -> tuple[Tape, Value, Value]:
    """The tape, and on it the point and the log density."""
    tape = Tape()
    offsets = np.cumsum([0, *(unknown.size for unknown in unknowns)]).tolist()
    point = tape.make("point", (), offsets[-1])
    inputs: dict[Node, Input] = {unknown: (point, offset) for unknown, offset in zip(unknowns, offsets, strict=False)}
    inputs |= {node: (Value(tape, "setting", (), node.size, array), 0) for node, array in settings.items()}
    return tape, point, economise(tape, lower(tape, log_density, inputs))
