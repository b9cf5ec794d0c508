"""What a spec says of time without data: which columns are steps, what lags what, and which statements form a loop."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from bayesc.errors import SpecError
from bayesc.model.spec.declared import Variable
from bayesc.model.spec.signatures import is_call, runs_down
from bayesc.reach import loops, reached
from bayesc.syntax import Statement, Tree, quoted

EDGES = ("first", "last")


class Lag(NamedTuple):
    """`tree` is `x[t - k]`, and `offset` its index `t - k`."""

    tree: Tree
    offset: Tree

    @property
    def base(self) -> Tree:
        return self.tree.args[0]

    @property
    def time(self) -> str:
        return str(self.offset.args[0].value)


def lag_in(tree: Tree, times: Iterable[str]) -> Lag | None:
    for index in tree.args[1:] if tree.kind == "index" else ():
        if index.kind == "sum" and index.args[0].name in times:
            return Lag(tree, index)
    return None


def lags_of(statement: Statement) -> list[Lag]:
    return [lag for tree in statement.walk() if (lag := lag_in(tree, statement.columns))]


def start_name(name: str) -> str:
    return f"{name}[first]"


def with_starts_apart(statements: Sequence[Statement]) -> tuple[list[Statement], dict[str, str]]:
    """Each `x[first]` as a variable of that name over the columns of `x`; and the time column of each such `x`."""
    found, times = list(statements), {}
    for i, start in enumerate(statements):
        if "first" not in start.columns:
            continue
        others = [one for one in statements if one.name == start.name and "first" not in one.columns and one.groups]
        if not others:  # a column that happens to be called first
            continue
        place, columns = start.columns.index("first"), others[0].columns
        wanted = (*columns[:place], "first", *columns[place + 1 :])
        if start.columns != wanted or len(columns) != len(wanted):
            fix = f"write {quoted(start.name)}[{', '.join([*map(quoted, columns[:-1]), 'first'])}]"
            raise SpecError(f"{start.name} is declared over {' and '.join(columns)}", start.span, fix)
        if start.condition:
            raise SpecError(f"{start_name(start.name)} takes no `if`", start.condition.span, "remove the condition")
        found[i], times[start.name] = (
            start._replace(name=start_name(start.name), groups=others[0].groups),
            columns[place],
        )
    return found, times


class Timing:
    def __init__(self, variables: dict[str, Variable], started: dict[str, str]) -> None:
        self.variables = variables
        self.starts = {name: variables[start_name(name)] for name in started}
        self.lags = {name: [lag for one in v.statements for lag in lags_of(one)] for name, v in variables.items()}
        self.times = set(started.values())  # those that are steps whatever the data are
        self.times.update(lag.time for lags in self.lags.values() for lag in lags if self._is_over(lag.base, lag.time))
        self.present: dict[str, list[str]] = {}  # what each variable needs within one step
        for name, variable in variables.items():
            self._note_needs(name, variable)
        # For each variable that depends on itself, all those that it does so through.
        self.loops = loops({name: v.needs for name, v in variables.items()}, filter(self.lags.get, variables))
        self.times.update(lag.time for name in self.loops for lag in self.lags[name])
        self.columns = {name: v.first.columns for name, v in variables.items() if v.first.groups}
        self.lagged = self._lagged()
        self._check()

    def _is_over(self, base: Tree, time: str) -> bool:
        return base.name in self.variables and time in self.variables[base.name].first.columns

    def is_edge(self, tree: Tree) -> bool:
        return tree.name in EDGES and tree.name not in self.variables

    def _note_needs(self, name: str, variable: Variable) -> None:
        trees = [tree for one in variable.statements for tree in one.body.walk()]
        past = {lag.base for lag in self.lags[name] if not _starts_at_zero(lag.offset)}
        edges = {index for tree in trees if tree.kind == "index" for index in tree.args[1:] if self.is_edge(index)}
        now = {tree.value for tree in trees if tree.kind == "name" and tree not in past and tree not in edges}
        for edge in {tree.value for tree in edges} - now:
            variable.needs.pop(edge, None)
        if name in self.starts:
            variable.needs[start_name(name)] = None
        only_past = {tree.name for tree in past} - now
        self.present[name] = [other for other in variable.needs if other not in only_past]

    def needs_before(self, variable: Variable) -> list[str]:
        """A loop is taken as a whole, so each of its members waits for all that any of them needs from outside."""
        loop = self.loops.get(variable.name)
        if loop is None:
            return list(variable.needs)
        members = [one for name, one in self.variables.items() if name in loop]
        return [*(name for one in members for name in one.needs if name not in loop), *self.present[variable.name]]

    def _lagged(self) -> set[str]:
        """The variables whose earlier steps are read. One with no columns of its own takes those of its reader."""
        found: set[str] = set()
        for name, lags in self.lags.items():
            bases = [one for lag in lags for one in _by_row(lag.base)]
            for other in (*reached(bases, self._through_rows), *self.loops.get(name, ())) if lags else ():
                variable = self.variables.get(other)
                if variable and (other in self.loops or variable.first.groups or self._holds_outcome(other)):
                    self.columns.setdefault(other, self.columns[name])
                    found.add(other)
        return found

    def _through_rows(self, name: str) -> Iterable[str]:
        variable = self.variables.get(name)
        return () if variable is None or variable.random or variable.first.groups else _by_row(variable.first.body)

    def _holds_outcome(self, name: str) -> bool:
        """Whether it is, or is computed row by row from, a random variable with no columns and no size."""
        found = (self.variables.get(one) for one in reached([name], self._through_rows))
        return any(
            one and one.random and not one.first.groups and "size" not in one.laws[0][1].options for one in found
        )

    def _check(self) -> None:
        for name, start in self.starts.items():
            if lags := self.lags[start.name]:
                cause = f"{start.name} serves where there is no earlier step, so it cannot use {lags[0].tree.text}"
                raise SpecError(cause, lags[0].tree.span, "write [first] for a value at that same step")
            if not self.lags[name]:
                cause = f"{start.name} would serve at no step, as the statement for {name} has no lag"
                raise SpecError(cause, start.first.span, "remove it")
        for name, loop in self.loops.items():
            variable = self.variables[name]
            for tree in (tree for one in variable.statements for tree in one.body.walk()):
                if member := next((one for one in self._read_whole(tree, name) if one in loop), None):
                    cause = f"{name} depends on itself, in a cycle: {tree.text} reads other steps of {member}"
                    raise SpecError(cause, tree.span, "a series may read only its earlier steps, as in x[t - 1]")

    def _read_whole(self, tree: Tree, reader: str) -> list[str]:
        """The names that this tree reads at steps which do not follow the reader's own."""
        if runs_down(tree) and not any(lag_in(part, self.times) for part in tree.walk()):
            return tree.names()
        if tree.kind != "index" or lag_in(tree, self.times):
            return []
        own = {*self.times, *(["first"] if reader.endswith("[first]") else [])}
        return [] if any(index.name in own for index in tree.args[1:]) else [tree.args[0].name]


def _by_row(root: Tree) -> list[str]:
    return root.names(lambda tree: not runs_down(tree))


def _starts_at_zero(offset: Tree) -> bool:
    """Whether a vector of lags is written with a 0. One that is computed is checked when it is known."""
    lags = offset.args[-1]
    if lags.kind == "numbers":
        return 0 in lags.value
    return is_call(lags, "seq") and any(end.value == 0 for end in lags.args[:2])
