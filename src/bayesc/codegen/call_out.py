"""An operation with no lowering of its own, as calls to its record's forward and reverse functions."""

from collections.abc import Sequence

import numpy as np

from bayesc.codegen.tape import Call
from bayesc.expr import Array, Node, record_of


def call_of(node: Node) -> tuple[Call, list[Node]]:
    """The call that computes all of `node`, and the arguments that it must be given."""
    record = record_of(node)
    varying = [i for i, arg in enumerate(node.args) if arg.size and not arg.settled]
    fixed = [np.asarray(arg.value, float) if arg.settled else np.empty(arg.shape) for arg in node.args]

    def arguments(operands: Sequence[Array]) -> list[Array]:
        given = dict(zip(varying, operands, strict=True))
        return [given[i].reshape(array.shape) if i in given else array for i, array in enumerate(fixed)]

    def forward(result: Array, *operands: Array) -> None:
        result[:] = np.ravel(record.forward(node, *arguments(operands)))

    def reverse(*arrays: Array) -> None:
        outputs, (adjoint, result, *operands) = arrays[: len(varying)], arrays[len(varying) :]
        shares = record.reverse(node, adjoint.reshape(node.shape), result.reshape(node.shape), *arguments(operands))
        for output, i in zip(outputs, varying, strict=True):
            output[:] = 0 if (share := shares[i]) is None else np.ravel(share)

    return Call(forward, reverse, (node.size,), None), [node.args[i] for i in varying]
