"""What can be reached in a directed graph, and which of its vertices lie on a loop."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import pairwise
from typing import TypeVar

Vertex = TypeVar("Vertex")


def reached(starts: Iterable[Vertex], onward: Callable[[Vertex], Iterable[Vertex]]) -> dict[Vertex, None]:
    """The starts and all that they lead to, in the order in which they are met."""
    found = dict.fromkeys(starts)
    pending = list(found)
    while pending:
        for vertex in onward(pending.pop()):
            if vertex not in found:
                found[vertex] = None
                pending.append(vertex)
    return found


def connected(vertices: Iterable[Vertex], links: Iterable[Iterable[Vertex]]) -> list[list[Vertex]]:
    """The vertices, in their order, in groups that no link joins."""
    beside: dict[Vertex, list[Vertex]] = {vertex: [] for vertex in vertices}
    for first, second in (pair for link in links for pair in pairwise(link)):
        beside[first].append(second)
        beside[second].append(first)
    groups: list[list[Vertex]] = []
    group_of: dict[Vertex, list[Vertex]] = {}
    for vertex in beside:
        if vertex not in group_of:
            groups.append([])
            group_of |= dict.fromkeys(reached([vertex], beside.__getitem__), groups[-1])
        group_of[vertex].append(vertex)
    return groups


class Cycle(Exception):
    """Its arguments are vertices, each of which leads to the next, and the last to the first."""


def in_order(starts: Iterable[Vertex], onward: Callable[[Vertex], Iterable[Vertex]]) -> list[Vertex]:
    """The starts and all that they lead to, each after those that it leads to; else in the order given."""
    done: dict[Vertex, None] = {}
    path: dict[Vertex, Iterator[Vertex]] = {}  # each open vertex, with those that are still to come beside it
    ahead = iter(starts)
    while True:
        for vertex in ahead:
            if vertex in path:
                raise Cycle(*list(path)[list(path).index(vertex) :])
            if vertex not in done:
                path[vertex], ahead = ahead, iter(onward(vertex))
                break
        else:
            if not path:
                return list(done)
            vertex, ahead = path.popitem()
            done[vertex] = None


def loops(edges: Mapping[Vertex, Iterable[Vertex]], through: Iterable[Vertex]) -> dict[Vertex, frozenset[Vertex]]:
    """The strongly connected components in which one of `through` leads back to itself, by each of their members."""
    sources: dict[Vertex, list[Vertex]] = {}
    for vertex, targets in edges.items():
        for target in targets:
            sources.setdefault(target, []).append(vertex)
    found: dict[Vertex, frozenset[Vertex]] = {}
    for start in (vertex for vertex in through if vertex not in found):
        after = reached(edges[start], lambda vertex: edges.get(vertex, ()))
        members = frozenset(after.keys() & reached([start], lambda vertex: sources.get(vertex, ())))
        found.update(dict.fromkeys(members, members))
    return found
