"""A log density as a program of a point, which is its unknowns flattened and laid end to end."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from bayesc.codegen.adjoint import differentiate
from bayesc.codegen.batches import Batched
from bayesc.codegen.elementary import expand
from bayesc.codegen.loops import RowsInLanes, aligned_zeros
from bayesc.codegen.lowering import Input, lower
from bayesc.codegen.machine import Loaded
from bayesc.codegen.rows import economise
from bayesc.codegen.tape import Tape, Value
from bayesc.expr import Array, Node, ops


class Compiled:
    """With its gradient. The `settings` are unknowns too, but stay as they are `set` between calls."""

    def __init__(self, log_density: Node, unknowns: Sequence[Node], settings: Sequence[Node] = ()) -> None:
        self._settings = {node: aligned_zeros(node.size) for node in settings}
        tape, point, root = _traced(log_density, unknowns, self._settings)
        self.code = Loaded(RowsInLanes(point, *expand(tape, [root, differentiate(tape, root, point)])))
        tape.close()

    def set(self, setting: Node, values: Array) -> None:
        self._settings[setting][:] = np.ravel(values)

    def __call__(self, points: Array) -> tuple[Array, Array]:
        """The log density and its gradient at each row of `points`. Other threads run meanwhile."""
        return self.code(points)


def without_gradient(log_density: Node, unknowns: Sequence[Node]) -> Callable[[Array], Array]:
    """The log densities of many points, with one in each lane if that can be."""
    tape, point, root = _traced(log_density, unknowns, {})
    if (batched := Batched(tape, point, root)).is_possible:
        return batched
    code = Loaded(RowsInLanes(point, expand(tape, [root])[0], point))
    tape.close()
    return lambda points: code(points)[0]


def in_batches(log_density: Node, unknowns: Sequence[Node]) -> Batched | None:
    batched = Batched(*_traced(log_density, unknowns, {}))
    return batched if batched.is_possible else None


def _traced(log_density: Node, unknowns: Sequence[Node], settings: Mapping[Node, Array]) -> tuple[Tape, Value, Value]:
    """The tape, and on it the point and the log density."""
    tape = Tape()
    offsets = ops.offsets(unknowns)
    point = tape.make("point", (), offsets[-1])
    inputs: dict[Node, Input] = {unknown: (point, offset) for unknown, offset in zip(unknowns, offsets, strict=False)}
    inputs |= {node: (Value(tape, "setting", (), node.size, array), 0) for node, array in settings.items()}
    return tape, point, economise(tape, lower(tape, log_density, inputs))
