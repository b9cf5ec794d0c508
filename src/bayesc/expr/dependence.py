"""Which element depends on which. All but `passes` follow from what each operation's record `reads`."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import reduce

import numpy as np

from bayesc.expr.functions import ELEMENTWISE
from bayesc.expr.node import Array, Node, Shape, walk
from bayesc.expr.operations.record import record_of
from bayesc.expr.shapes import positions
from bayesc.numerics.grouping import kinds_of_row


def bottlenecks(root: Node, random: Callable[[Node], bool]) -> Iterator[Node]:
    """From the root down, each node that the root depends on element by element, and on nothing else that is random."""
    frontier = {root}
    for node in reversed(list(walk([root], lambda node: random(node) and passes(node)))):
        if node in frontier:
            if len(frontier) == 1:
                yield node
            if not passes(node):
                return
            frontier.remove(node)
            frontier.update(arg for arg in node.args if random(arg))


def passes(node: Node) -> bool:
    """Whether each element depends on just the matching elements of the arguments."""
    return node.op in ELEMENTWISE or node.op == "broadcast"


def needed(node: Node, used: Array) -> list[Array]:
    """For each argument, a mask of the elements on which the `used` ones depend. It broadcasts against the argument."""
    if passes(node):
        return [used] * len(node.args)
    masks = [np.zeros((), bool)] * len(node.args)
    for link in record_of(node).reads(node):
        groups = np.zeros(link.groups, bool)
        groups[np.broadcast_to(link.result, node.shape)[used]] = True
        for i, own in link.arguments.items():
            masks[i] = masks[i] | groups[own]
    return masks


def greatest_read(node: Node, labels: Sequence[Array | None]) -> Array:
    """Given labels from 0 on the elements of some arguments, the greatest that each element reads, or -1."""
    found = [own for own in labels if own is not None] if passes(node) else []
    for link in () if passes(node) else record_of(node).reads(node):
        greatest = np.full(link.groups, -1)
        for i, groups in link.arguments.items():
            if (own := labels[i]) is not None:
                np.maximum.at(greatest, np.broadcast_to(groups, own.shape).ravel(), own.ravel())
        found.append(greatest[link.result])
    return np.broadcast_to(reduce(np.maximum, found), node.shape)


def owners(root: Node, z: Node) -> Array | None:
    """The one element of the unknown `z` on which each element of `root` depends, or -1; None if there are several."""

    def mirrored(labels: Array | None) -> Array | None:
        return None if labels is None else np.where(labels < 0, -1, z.size - 1 - labels)

    found = {z: positions(z.shape)}
    for node in walk([root], lambda node: z.attr in node.unknowns):
        if node is not z and z.attr in node.unknowns:
            labels = [found.get(arg) for arg in node.args]
            found[node] = greatest_read(node, labels)
            if passes(node) and sum(own is not None for own in labels) == 1:
                continue
            least = mirrored(greatest_read(node, [mirrored(own) for own in labels]))
            if np.any(least != found[node]):
                return None
    return found[root]


def elements_read(node: Node, position: int, index: Array, same: Callable[[Array], int]) -> Array:
    """Column by column, the elements of one argument that those at a flat `index` read.

    `same` is given how many each reads, and returns the one count that they must share.
    """
    (link,) = (link for link in record_of(node).reads(node) if position in link.arguments)
    groups = np.broadcast_to(link.arguments[position], node.args[position].shape).ravel()
    wanted = np.broadcast_to(link.result, node.shape).flat[index]
    counts = np.bincount(groups, minlength=link.groups)
    starts = np.cumsum(counts) - counts
    return np.argsort(groups, kind="stable")[starts[wanted] + np.arange(same(counts[wanted]))[:, None]]


def alike_elements(roots: Sequence[Node], shape: Shape) -> tuple[Array, Array]:
    """Sorts elements into kinds that read the same data and unknowns: the first of each kind, and each one's kind."""
    columns = []
    for part in walk(roots, lambda part: bool(part.shape) and not part.settled and passes(part)):
        if part.shape and (part.settled or not passes(part)):
            index = part.args[1] if part.op == "take" and not part.settled else part
            columns.append(np.broadcast_to(index.value if index.settled else positions(part.shape), shape).ravel())
    return kinds_of_row(columns, math.prod(shape))
