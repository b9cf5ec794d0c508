"""Series as predictions: under the prior, or at the steps after the data.

Where every law in a loop is a location and a scale, the loop is a recurrence on independent errors, which keeps a
Gaussian forecast exact at any length. Any other loop gets a prediction for each step, or, if it is long, one for all.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from bayesc.errors import SpecError
from bayesc.expr import Array, Node, ops
from bayesc.families import REAL, Law, Plain
from bayesc.families.laws.simulated import Move, Simulated
from bayesc.model.graph import Axis, Quantity
from bayesc.model.series import recurrences
from bayesc.model.series.elements import Pieces, assembled
from bayesc.model.series.evaluator import SeriesEvaluator
from bayesc.model.series.statements import Member
from bayesc.model.series.steps import Frame
from bayesc.model.spec.declared import Variable
from bayesc.model.statements import variables
from bayesc.model.statements.variables import Drafted
from bayesc.model.values import Axes, Value, plain_axes

if TYPE_CHECKING:
    from bayesc.model.elaboration import Elaboration

_MOST_APART = 8  # steps; the queries can sum over a few exactly, but their work grows with the cube of the count
_MOST_STATES_APART = 24  # those of a chain are summed one after another, so with the square


class Simulation:
    def __init__(self, work: Elaboration, scope: SeriesEvaluator, members: Sequence[Variable]) -> None:
        self.work, self.scope = work, scope
        self.members = [Member(work, scope, variable) for variable in members]
        self.held = {one.name: Pieces(one.steps, scope.timeline.given(one)) for one in self.members}
        scope.series.update(self.held)
        self.frames = {one.name: scope.timeline.to_predict(one) for one in self.members}
        self._inner = self._of_data()

    def _of_data(self) -> dict[str, Axes]:
        """The axes of one step's value, where an outcome's data show them."""
        found = {member.name: self.scope.timeline.outcomes.get(member.name) for member in self.members}
        return {name: data.axes[1:] for name, data in found.items() if data}

    def run(self) -> None:
        rounds = list(self._rounds())
        if len(rounds) > 1 and all(map(_is_shifted_and_scaled, self.members)) and self._as_recurrence():
            return
        steps = [pair for frames in rounds for pair in zip(self.members, frames, strict=True) if len(pair[1].positions)]
        most = _MOST_STATES_APART if all(map(_is_choice, self.members)) else _MOST_APART
        if len(rounds) > most and any(member.variable.random for member in self.members):
            self._as_one_prediction(steps)
            return
        for member, frame in steps:
            self.held[member.name].add(frame.positions, self._value(member, frame))

    def _as_one_prediction(self, steps: list[tuple[Member, Frame]]) -> None:
        quantities, moves, made = self.work.quantities, list[Move](), []
        known = len(quantities)
        for member, frame in steps:
            value = self._value(member, frame)
            moves += [(one.node, one.law) for one in islice(quantities.values(), known, None) if one.law]
            known = len(quantities)
            if value.node.op != "unknown" or not moves or value.node is not moves[-1][0]:
                formula, value = (
                    value.node,
                    recurrences.stand_in(member, value.axes, len(moves))._replace(levels=value.levels),
                )
                moves.append((value.node, formula))
            self.held[member.name].add(frame.positions, value)
            made.append((member, frame, value))
        for x, _ in moves:
            quantities.pop(x.attr, None)
        law = Simulated.of(moves)
        whole, places = self._prediction(*steps[0], law, plain_axes(law.shape)), law.places()
        for member in self.members:
            if own := [(frame.positions, value) for one, frame, value in made if one is member]:
                positions, last = np.concatenate([at for at, _ in own]), own[-1][1]
                node = ops.take(whole, np.concatenate([places[value.node] for _, value in own]))
                axes = (Axis(len(positions), rows=True), *last.axes[1:])
                self.held[member.name].add(positions, last._replace(node=node, axes=axes))

    def _rounds(self) -> Iterator[list[Frame]]:
        """The steps that can be taken together, as none of them reads another."""
        frames = [self.frames[member.name] for member in self.members]
        if self.members[0].name not in self.scope.timeline.timing.loops:
            yield frames
            return
        times = [frame.times for frame in frames]
        if len({frame.steps for frame in frames}) == 1:  # the series of a panel go abreast
            starts = np.full(len(frames[0].steps.firsts), np.iinfo(np.int64).max)
            for frame in frames:
                np.minimum.at(starts, frame.series, frame.times)
            times = [frame.times - starts[frame.series] for frame in frames]
        for time in np.unique(np.concatenate(times)):
            yield [frame.where(own == time) for frame, own in zip(frames, times, strict=True)]

    def _as_recurrence(self) -> bool:
        frames = [self.frames[member.name] for member in self.members]
        if len({len(frame.positions) for frame in frames}) > 1 or len({frame.steps for frame in frames}) > 1:
            return False
        stand_ins = [recurrences.stand_in(one, (frames[0].axis,)) for one in self.members]
        for member, frame, value in zip(self.members, frames, stand_ins, strict=True):
            self.held[member.name].add(frame.positions, value)
        before = dict(self.work.quantities)
        pairs = zip(self.members, frames, strict=True)
        formulas = [self._value(member, frame, standardised=True) for member, frame in pairs]
        added = [one for name, one in self.work.quantities.items() if name not in before]
        names = {value.node.attr for value in stand_ins}
        if any(len(one.axes) > 1 for one in formulas) or any(one.law and one.law.unknowns & names for one in added):
            for quantity in added:
                del self.work.quantities[quantity.name]
            self._inner = self._of_data()
            return False
        values = recurrences.solved(self.members, [value.node for value in stand_ins], formulas)
        for member, frame, value in zip(self.members, frames, values, strict=True):
            self.held[member.name].add(frame.positions, value)
        return True

    def _value(self, member: Member, frame: Frame, standardised: bool = False) -> Value:
        starting, parts = member.reaches_back(frame), []
        for mask, own in zip((starting, ~starting), member.split(frame), strict=True):
            if not mask.any():
                continue
            if own.starting and member.start is None:
                raise _no_start(member, own)
            random = member.speaking(own).random
            value = self._drawn(member, own, standardised and not own.starting) if random else member.computed(own)
            parts.append((np.flatnonzero(mask), value))
        return assembled(self.scope.inputs, frame.axis, parts, tree=member.variable.first.body)

    def _drawn(self, member: Member, frame: Frame, standardised: bool) -> Value:
        law, inner, levels = member.drafted(frame, self._inner.get(member.name))
        self._inner[member.name] = inner
        if not law.proper:
            statement = member.speaking(frame).first
            cause = f"{statement.name} has an improper distribution, so nothing can be predicted from it"
            raise SpecError(cause, statement.span, "give it a proper prior")
        axes = (frame.axis, *inner)
        if not (standardised and isinstance(law, Plain)):
            return Value(self._prediction(member, frame, law, axes), axes, levels=levels)
        *shape, location, scale = law.args
        return Value(location + scale * self._prediction(member, frame, law.family(*shape, 0, 1), axes), axes)

    def _prediction(self, member: Member, frame: Frame, law: Law, axes: Axes) -> Node:
        scope = self.scope
        name = self.work.unused(f"{member.name} from {member.steps.spoken(int(frame.positions[0]))}")
        quantity = variables.new_unknown(
            scope, name, "prediction", member.variable.first, Drafted(law, axes), hidden=True
        )
        if member.is_outcome:
            scope.observed.add(name)
        return self.work.add(quantity).node

    def report(self) -> None:
        for member in self.members:
            by_row = member.is_outcome or not member.variable.first.groups
            positions = self.frames[member.name].positions
            if by_row:
                rows = member.steps.of_rows
                self.scope.names[member.name] = self._at(member, rows)
                positions = rows[np.isin(rows, positions)] if not member.steps.has_shared_steps else positions
            elif len(positions) == member.steps.length:
                value = self._at(member, positions)
                self.scope.names[member.name] = value._replace(axes=(member.steps.axis, *value.axes[1:]))
            elif len(positions):
                value = self._at(member, positions)
                axis = Axis(len(positions), member.steps.axis_of(positions).labels, member.steps.columns)
                self.scope.names[member.name] = value._replace(axes=(axis, *value.axes[1:]))
            if len(positions) and (member.variable.random or member.variable.first.groups):
                self._report(member, positions)

    def _at(self, member: Member, positions: Array) -> Value:
        return self.held[member.name].at(self.scope.inputs, positions, member.variable.first.target)

    def _report(self, member: Member, positions: Array) -> None:
        value, work = self._at(member, positions), self.work
        if self.scope is not work.scope or not (value.node.unknowns or member.variable.query):
            return
        fitted = member.name in work.quantities or member.name in work.imputed
        name = work.unused(f"{member.name}_new" if fitted else member.name)
        axes = (member.steps.axis_of(positions), *value.axes[1:])
        role = "prediction" if member.variable.random else "derived" if value.node.unknowns else "query"
        span = member.variable.first.span
        work.add(Quantity(name, role, value.node, axes, span, None, value.levels, member.name))  # type: ignore[arg-type]


def _is_shifted_and_scaled(member: Member) -> bool:
    families = [law.family for _, law in member.variable.laws[:1]]
    return all(family and family.location_and_scale and family.support == REAL for family in families)


def _is_choice(member: Member) -> bool:
    return member.variable.random and member.variable.laws[0][1].name in ("Categorical", "Bernoulli")


def _no_start(member: Member, frame: Frame) -> SpecError:
    step = member.steps.spoken(int(frame.positions[0]))
    cause = f"{member.name} cannot be predicted at {step}, where {member.lags[0][0].tree.text} is before the data"
    return SpecError(
        cause, member.variable.first.span, f"say how it begins, as in {member.name}[first] ~ Normal(0, 10)"
    )
