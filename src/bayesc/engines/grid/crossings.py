"""Where an expression jumps or bends: the places at which a comparison in it changes its answer."""

from collections.abc import Callable

import numpy as np

from bayesc.expr import Array, Node, ops, variable_of, walk
from bayesc.expr.algebra import never_negative

_POINTS_PER_ROUND = 4096


def switches(root: Node, kinks: bool = True, poles: bool = False) -> list[Node]:
    """The tests that tell the smooth pieces of `root` apart; without `kinks`, only those that it writes out."""
    found = []
    for node in walk([root], lambda node: not node.settled):
        if not node.unknowns:
            continue
        if node.op in ("less", "less_equal", "equal"):
            found.append(node)
        elif (kinks and node.op in ("abs", "sign")) or (poles and ops.split_power(node)[1] < 0):
            # The signs on the diagonal of a QR factor are arbitrary.
            found += (
                [] if never_negative(node.args[0]) or variable_of(node.args[0]).op == "triangle" else [node.args[0] > 0]
            )
        elif kinks and node.op in ("maximum", "minimum"):
            found.append(node.args[0] < node.args[1])
        elif kinks and node.op in ("max", "min") and not node.shape:
            found.append(ops.equal(node.args[0], node))
    return list(dict.fromkeys(found))


def signature(tests: list[Node]) -> Node:
    """A whole number that changes, but for a rare coincidence, whenever any of the tests does."""
    rng = np.random.default_rng(0)
    return ops.add(*(ops.total(test * ops.as_node(rng.integers(1, 1 << 30, test.shape) * 1.0)) for test in tests))


def crossings(
    piece: Callable[[Array, Array], Array], line: Array, at: Array, precision: float, most: int = 200_000
) -> tuple[Array, Array]:
    """Lines, and pairs of close places between which `piece(line, at)` changes. It looks along each row of `at`."""
    found_lines, found = [line[:0]], [at[:0, :2]]
    while len(line):
        pieces = piece(np.repeat(line, at.shape[1]), at.ravel()).reshape(at.shape)
        rows, columns = (each[:most] for each in np.nonzero(pieces[:, 1:] != pieces[:, :-1]))
        line, lower, upper = line[rows], at[rows, columns], at[rows, columns + 1]
        close = upper - lower <= np.maximum(precision, 1e-15 * np.abs(upper))
        found_lines.append(line[close])
        found.append(np.stack([lower[close], upper[close]], axis=1))
        line, lower, upper = line[~close], lower[~close], upper[~close]
        at = np.linspace(lower, upper, min(max(_POINTS_PER_ROUND // (len(line) + 1), 5), 129), axis=1)
    return np.concatenate(found_lines), np.concatenate(found)
