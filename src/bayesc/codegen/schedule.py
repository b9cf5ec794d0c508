"""The order of work: which sums and stores share one pass over the rows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bayesc.codegen.tape import Value, extent, is_computed, reachable
from bayesc.expr import CONDITIONS

SINKS = frozenset({"sum", "sum_of_logs", "place", "peak", "kernel", "callback"})
_SLOW = frozenset({"div", "sqrt", "two_to", "mantissa", "sin", "cos", "atan", "atan2"})
_LONGEST_KEPT = 20_000  # past this, reading a vector back from memory is no quicker than computing it again


class Task(NamedTuple):
    """One argument's way into a sum or a buffer, by a loop of `length`; with a length of 0 there is no loop."""

    sink: Value
    position: int
    length: int

    @property
    def source(self) -> Value:
        return self.sink.args[self.position]


class Pass(NamedTuple):
    tasks: list[Task]
    values: list[Value]  # all that its loop reads or computes, arguments first
    recalled: set[Value]  # those among them that an earlier loop has kept


def schedule(roots: Sequence[Value]) -> list[Pass]:
    """The reverse sweep reads what the forward one was slow to compute, and computes the rest again."""
    found, slow = [], set[Value]()
    for tasks in passes(roots):
        sources = [task.source for task in tasks if task.length]
        values = reachable(sources, lambda value: is_computed(value) and not _is_kept(value, slow))
        found.append(Pass(tasks, values, {value for value in values if _is_kept(value, slow)}))
        for value in values if tasks[0].length <= _LONGEST_KEPT else ():
            if is_computed(value) and (value.op in _SLOW or not slow.isdisjoint(value.args)):
                slow.add(value)
    return found


def _is_kept(value: Value, slow: set[Value]) -> bool:
    return value in slow and value.op not in CONDITIONS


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
