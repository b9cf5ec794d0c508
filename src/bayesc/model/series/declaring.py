"""Takes over, from the elaboration of a spec with time, the variables that are over steps."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bayesc.model.graph import Chronology
from bayesc.model.inputs import Absent
from bayesc.model.predictions import read_at_new_rows
from bayesc.model.series.elements import Whole
from bayesc.model.series.evaluator import SeriesEvaluator
from bayesc.model.series.loops import Loop
from bayesc.model.series.timeline import Timeline
from bayesc.model.spec.declared import Variable
from bayesc.model.statements import variables
from bayesc.model.values import Item

if TYPE_CHECKING:
    from bayesc.model.elaboration import Elaboration


class Series:
    def __init__(self, work: Elaboration, timeline: Timeline) -> None:
        self.work, self.timeline, self.timing = work, timeline, timeline.timing
        self.facts, self.scope = (SeriesEvaluator(work.inputs, timeline) for _ in range(2))
        self._starts = {start.name for start in self.timing.starts.values()}
        self._done = set(self._starts)

    def chronology(self) -> Chronology | None:
        from bayesc.model.series.chronology import chronology

        return chronology(self.scope)

    def takes(self, variable: Variable) -> bool:
        """An outcome that has no lag, and that no lag reads, is an outcome like any other."""
        name = variable.name
        if name not in self.timeline.columns:
            return False
        return name not in self.work.outcomes or self.timeline.has_lags(name) or name in self.timing.lagged

    def members(self, variable: Variable) -> list[Variable]:
        loop = self.timing.loops.get(variable.name, {variable.name})
        return [one for one in self.work.program.order if one.name in loop and one.name not in self._starts]

    def _is_random(self, members: list[Variable]) -> bool:
        return any(one.random for member in members for one in (member, self.timing.starts.get(member.name)) if one)

    def fact(self, variable: Variable) -> Item:
        """A computed series that the data alone give."""
        members, name = self.members(variable), variable.name
        if name in self._starts or self._is_random(members):
            raise Absent(f"the values of {name} are needed here, but they are random", variable.first.name_span)
        if name not in self.facts.names:
            try:
                self.compute(self.facts, members)
            except Absent:
                for member in members:
                    self.facts.names.pop(member.name, None)
                    self.facts.series.pop(member.name, None)
                raise
        return self.facts.names[name]

    def compute(self, scope: SeriesEvaluator, members: list[Variable]) -> None:
        Loop(self.work, scope, members).declare()

    def declare(self, variable: Variable, needed: bool) -> None:
        """`needed` says that the data bear on it."""
        if variable.name in self._done:
            return
        work, members = self.work, self.members(variable)
        self._done.update(member.name for member in members)
        try:
            self._declare(members, needed or any(member.name in work.outcomes for member in members))
        except Absent as fault:
            only_reported = not (self._is_random(members) or variable.name in work.program.parents)
            if not (
                work.mode in ("start", "part") or (only_reported and variable.name in read_at_new_rows(work.program))
            ):
                raise
            self.give_up(members, fault)

    def give_up(self, members: list[Variable], fault: Absent) -> None:
        for member in members:
            self.scope.series.pop(member.name, None)
            self.scope.absent[member.name] = fault

    def _declare(self, members: list[Variable], fitted: bool) -> None:
        work = self.work
        if self._is_random(members) and (work.mode == "prior" or not fitted):
            self.predict(self.scope, members)
            return
        self.compute(self.scope, members)
        for member in members:
            if member.name not in work.outcomes and member.name not in work.quantities and member.first.groups:
                self._report(member)

    def predict(self, scope: SeriesEvaluator, members: list[Variable]) -> None:
        from bayesc.model.series.simulation import Simulation

        simulation = Simulation(self.work, scope, members)
        simulation.run()
        simulation.report()

    def _report(self, variable: Variable) -> None:
        held = self.scope.series[variable.name]
        assert isinstance(held, Whole)
        if not held.value.node.settled and (held.value.node.unknowns or variable.query):
            quantity = variables.derived(self.scope, variable.name, held.value, variable.first.body)
            self.work.quantities[variable.name] = quantity
