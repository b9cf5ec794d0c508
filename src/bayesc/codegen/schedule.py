"""The order of work: which sums and stores share one pass over the rows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bayesc.codegen.tape import Value, extent, reachable

SINKS = frozenset({"sum", "sum_of_logs", "place", "peak", "kernel", "callback"})


class Task(NamedTuple):
    """One argument's way into a sum or a buffer, by a loop of `length`; with a length of 0 there is no loop."""

    sink: Value
    position: int
    length: int

    @property
    def source(self) -> Value:
        return self.sink.args[self.position]


def passes(roots: Sequence[Value]) -> Iterator[list[Task]]:
    """Tasks of one length, each list after those that it reads. Short ones go first, so that more long ones fuse."""
    needs: dict[Value, int] = {}  # the sinks that a value reads, as bits
    waiting: list[tuple[Task, int]] = []
    bits: dict[Value, int] = {}
    for value in reachable(roots):
        read = 0
        for arg in value.args:
            read |= needs[arg]
        if value.op in ("place", "peak"):
            for position, where in enumerate(value.attr):
                waiting.append((Task(value, position, extent(where)), needs[value.args[position]]))
        elif value.op in SINKS:
            waiting.append((Task(value, 0, 0 if value.length else value.args[0].length), read))
        needs[value] = bits.setdefault(value, 1 << len(bits)) if value.op in SINKS else read
    unfinished, finished = Counter(task.sink for task, _ in waiting), 0
    while waiting:
        ready = [task for task, read in waiting if not read & ~finished]
        shortest = min(task.length for task in ready)
        chosen = [task for task in ready if task.length == shortest]
        yield chosen
        taken = set(chosen)
        waiting = [entry for entry in waiting if entry[0] not in taken]
        for task in chosen:
            unfinished[task.sink] -= 1
            finished |= 0 if unfinished[task.sink] else bits[task.sink]
