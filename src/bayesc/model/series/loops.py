"""Declares the variables over steps. Those that read each other's earlier steps are declared together.

A latent series is one unknown, and its law gathers its own earlier elements. So is the set of an outcome's gaps.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bayesc.errors import SpecError
from bayesc.expr import Array, ops
from bayesc.families import Law
from bayesc.families.laws.stepwise import StepIndex, Stepwise, Stretch
from bayesc.model.graph import Quantity
from bayesc.model.inputs import Absent
from bayesc.model.series import outcomes, recurrences
from bayesc.model.series.elements import Whole, assembled, rows_of
from bayesc.model.series.evaluator import SeriesEvaluator
from bayesc.model.series.statements import Member
from bayesc.model.spec.declared import Variable
from bayesc.model.statements import variables
from bayesc.model.statements.variables import Drafted
from bayesc.model.values import Value, shape_of
from bayesc.reach import loops

if TYPE_CHECKING:
    from bayesc.model.elaboration import Elaboration


class Loop:
    """With `scope` the facts, its members are all computed, and nothing is reported."""

    def __init__(self, work: Elaboration, scope: SeriesEvaluator, members: Sequence[Variable]) -> None:
        self.work, self.scope = work, scope
        self.members = [Member(work, scope, variable) for variable in members]
        self._unknowns: dict[str, tuple[Quantity, Array]] = {}  # with the positions that each stands for
        self._starts: dict[str, Value] = {}

    def declare(self) -> None:
        for member in self.members:
            if member.is_outcome and not member.observed:
                raise Absent(f"no data give {member.name}", member.variable.first.name_span)
            if member.observed:
                outcomes.note_beginning(member)
        computed = [member for member in self.members if not member.variable.random]
        cycles = _cycles(computed)
        for member in self.members:
            if member.observed:
                self._fill_gaps(member)
            elif member.variable.random:
                self._open_latent(member)
            elif member.name in cycles:
                self._open_computed(member)
            elif self._is_ready(member):
                self._compute([member])
        pending = [one for one in computed if one.name in cycles or one.name not in self.scope.series]
        while pending:
            waiting = {member.name for member in pending}
            group = next(own for one in pending if _needs(own := cycles.get(one.name, [one]), waiting) <= _names(own))
            self._compute(group)
            pending = [member for member in pending if member not in group]
        for member in self.members:
            if member.name in self._unknowns:
                self._close(member)
            if member.observed:
                outcomes.observe(member)

    def _is_ready(self, member: Member) -> bool:
        """So that a later member's `first` can read it."""
        computed = {one.name for one in self.members if not one.variable.random}
        needs = _needs([member], _names(self.members))
        return needs.isdisjoint(computed) and needs <= self.scope.series.keys()

    def _hold(self, member: Member, value: Value, absent: Array | None = None) -> None:
        value = value._replace(axes=(member.steps.axis, *value.axes[1:]))
        self.scope.series[member.name] = Whole(member.steps, value, absent)
        by_row = member.observed or not member.variable.first.groups
        self.scope.names[member.name] = rows_of(self.scope.inputs, value, member.steps.of_rows) if by_row else value

    def _open(self, member: Member, name: str, like: Drafted, positions: Array) -> Value:
        """An unknown whose law is yet to come. Until then, `like` gives the values that it can take."""
        scope, steps = self.scope, member.steps
        axes = (steps.axis if len(positions) == steps.length else steps.axis_of(positions), *like.axes)
        quantity = variables.new_unknown(scope, name, "parameter", member.variable.first, like._replace(axes=axes))
        self._register(name, like.law)
        if name != member.name:
            quantity = replace(quantity, shown=member.name, hidden=not member.observed)
        self._unknowns[member.name] = quantity, positions
        return Value(quantity.node, axes, levels=like.levels)

    def _register(self, name: str, law: Law) -> None:
        self.scope.laws[name], self.scope.ranges[name] = law, (law.domain.lower, law.domain.upper)

    def _open_latent(self, member: Member) -> None:
        start, rest = member.frames()
        if member.start is None or member.start.random:
            like = member.drafted(start if member.start else rest)
            self._hold(member, self._open(member, member.name, like, np.arange(member.steps.length)))
            return
        fixed = member.computed(start)
        self._starts[member.name] = fixed
        if len(rest.positions):
            like = self._after_fixed_start(member, fixed)
            free = self._open(member, member.step_name, like, rest.positions)
            fixed = assembled(self.scope.inputs, member.steps.axis, [(start.positions, fixed), (rest.positions, free)])
        self._hold(member, fixed)

    def _after_fixed_start(self, member: Member, fixed: Value) -> Drafted:
        """A chain's states index its moves, so their number is first found with every step in state 0."""
        like = member.outline(fixed.axes[1:])
        if len(self.members) > 1 or not member.variable.has_family("Categorical"):
            return like
        axes = (member.steps.axis, *like.axes)
        self._hold(member, Value(ops.broadcast(ops.ZERO, shape_of(axes)), axes))
        lower, upper = variables.range_of(member.drafted(member.frames()[1]).law, self.scope.ranges)
        return outcomes.within(like, lower, upper)

    def _fill_gaps(self, member: Member) -> None:
        if member.name not in self.scope.timeline.timing.lagged:
            self.scope.names[member.name] = member.data
            return
        known, gaps, absent, like = outcomes.on_steps(member)
        if len(gaps):
            name = self.work.name_of_gaps(member.name)
            free = self._open(member, name, like, gaps)
            self.work.imputed.add(member.name)
            known = assembled(self.scope.inputs, member.steps.axis, [(gaps, free)], known)
        if len(gaps) or absent.any():
            self._hold(member, known, absent)
        else:
            self.scope.names[member.name] = member.data

    def _start_of(self, member: Member) -> Value:
        """Of a computed series."""
        if member.name not in self._starts:
            assert member.start
            start, _ = member.frames()
            if member.start.random:
                like = member.drafted(start)
                value = self._open(member, member.start.name, like, start.positions)
                self.work.add(self._unknowns.pop(member.name)[0])
            else:
                value = member.computed(start)
            self._starts[member.name] = value
        return self._starts[member.name]

    def _open_computed(self, member: Member) -> None:
        member.frames()
        axes = (
            member.steps.axis,
            *(self._start_of(member).axes[1:] if member.start and self._can_start(member) else ()),
        )
        self._hold(member, recurrences.stand_in(member, axes))

    def _can_start(self, member: Member) -> bool:
        """A start that reads another computed member must wait for its value."""
        assert member.start
        return all(one.variable.random for one in self.members if one.name in member.start.needs)

    def _compute(self, group: list[Member]) -> None:
        formulas = []
        for member in group:
            start, rest = member.frames()
            parts = [(start.positions, self._start_of(member))] if member.start else []
            parts += [(rest.positions, member.computed(rest))] if len(rest.positions) else []
            formulas.append(assembled(self.scope.inputs, member.steps.axis, parts, tree=member.variable.first.body))
        if group[0].name in self.scope.series:
            held = [self.scope.series[member.name] for member in group]
            formulas = recurrences.solved(group, [one.value.node for one in held if isinstance(one, Whole)], formulas)
        for member, value in zip(group, formulas, strict=True):
            self._hold(member, value)

    def _close(self, member: Member) -> None:
        quantity, positions = self._unknowns[member.name]
        stretches, indexes = [], []
        for frame in member.frames():
            frame = frame.where(np.isin(frame.positions, positions, kind="table"), frame.starting)
            if len(frame.positions):
                drafted = member.drafted(frame, quantity.axes[1:])
                stretches.append(Stretch(np.searchsorted(positions, frame.positions), drafted.law))
                indexes.append(StepIndex(member.index_names(frame.starting)))
        _check_alike(member, stretches)
        plain = len(stretches) == 1 and member.name not in self.scope.timeline.timing.loops
        law = stretches[0].law if plain else Stepwise(stretches, quantity.node.shape, indexes)
        self._register(quantity.name, law)
        if plain:
            self.scope.ranges[quantity.name] = variables.range_of(law, self.scope.ranges)
        self.work.add(replace(quantity, law=law))


def _check_alike(member: Member, stretches: list[Stretch]) -> None:
    kinds = {(law.domain.kind, law.domain.rank) for _, law in stretches}
    if len(kinds) > 1:
        first, later = (law.domain.words for _, law in stretches)
        cause = f"{member.name} is {first} at its first step, but {later} after it"
        raise SpecError(cause, member.variable.first.span, "give the two distributions the same kind of value")


def _names(members: Sequence[Member]) -> set[str]:
    return {member.name for member in members}


def _needs(members: Sequence[Member], among: set[str]) -> set[str]:
    own = [one for member in members for one in (member.variable, member.start) if one]
    return {name for one in own for name in one.needs if name in among}


def _cycles(computed: list[Member]) -> dict[str, list[Member]]:
    """The computed members that read themselves through computed members alone, each with all of those."""
    needs = {member.name: _needs([member], _names(computed)) for member in computed}
    return {name: [one for one in computed if one.name in loop] for name, loop in loops(needs, needs).items()}
