"""An observed variable whose statement has lags, or whose earlier steps are read."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesc.errors import DataError, SpecError
from bayesc.expr import Array, ops
from bayesc.families import Derived
from bayesc.model.expressions.gaps import gaps_by_row, without_unused_gaps
from bayesc.model.graph import Observation, missing_warning
from bayesc.model.series.elements import selected
from bayesc.model.series.statements import Member
from bayesc.model.series.steps import Frame, steps_of
from bayesc.model.statements.categories import levels_of_outcomes
from bayesc.model.statements.observations import Observed
from bayesc.model.statements.row_selection import refuse_overlap, rows_meeting
from bayesc.model.statements.variables import Drafted
from bayesc.model.values import Value, describe


def _rows(member: Member) -> Frame:
    """The step of each value of the data."""
    data, steps = member.data, member.steps
    if steps_of(data) is steps:
        return Frame(steps, np.arange(steps.length))
    if not (data.axes and data.axes[0].length == len(steps.of_rows)):
        cause = f"the data of {member.name} have {describe(data.axes)}, but {steps.time} has {len(steps.of_rows)}"
        raise DataError(cause, member.variable.first.name_span, f"give {member.name} a value for each row")
    return Frame(steps, steps.of_rows, np.arange(len(steps.of_rows)))


def note_beginning(member: Member) -> None:
    """With no `first`, a series is conditioned on its first values, so it begins where it is first seen."""
    inputs, steps, name = member.scope.inputs, member.steps, member.variable.first.target
    if member.start and not member.start.random:
        cause = f"{member.name} is observed, so {member.start.name} cannot be defined with ="
        raise SpecError(cause, member.start.first.span, "give it a distribution with ~, or remove it")
    if member.variable.has_family("Categorical"):  # some of the steps may not show all of its levels
        levels_of_outcomes(inputs, [(name, member.data)])
    frame = _rows(member)
    if member.start is None and (gaps := gaps_by_row(inputs, member.data)).any():
        seen = frame.where(~gaps)
        begins = member.scope.timeline.begins[member.name] = steps.ends + 1
        np.minimum.at(begins, seen.series, seen.times)


def on_steps(member: Member) -> tuple[Value, Array, Array, Drafted]:
    """The data at every step, the gaps that are unknowns, those that have no law, and what values a gap takes."""
    scope, steps, data, name = member.scope, member.steps, member.data, member.variable.first.target
    frame, seen = _rows(member), np.flatnonzero(~gaps_by_row(scope.inputs, data))
    rows = np.full(steps.length, -1)
    rows[frame.positions[seen]] = seen
    if np.count_nonzero(rows >= 0) < len(seen):
        step = steps.spoken(int(np.argmax(np.bincount(frame.positions[seen]) > 1)))
        fix = f"give each step one row; if the rows are of several series, declare {member.name}[id, {steps.time}]"
        raise DataError(f"{member.name} has several values at {step}, so its lag has no one meaning", name.span, fix)
    absent = np.zeros(steps.length, bool)
    if member.start is None:
        absent[member.frames()[0].positions] = True
    absent &= rows < 0
    gaps = np.flatnonzero((rows < 0) & ~absent)
    like = member.outline(data.axes[1:])
    if (rows >= 0).all():
        return Value(ops.ZERO), gaps, absent, like
    if not len(seen):
        raise DataError(f"the data observe nothing: every value of {member.name} is missing", name.span)
    _refuse_partial_vectors(member)
    chosen = selected(scope.inputs, data, np.where(rows < 0, seen[0], rows))
    levels = scope.inputs.shared_levels.get(member.name)
    known = member.as_value(scope, chosen)
    if known.levels:
        return known, gaps, absent, within(like, 0, len(known.levels) - 1)._replace(levels=known.levels)
    if levels:
        like = within(like, known.node.value.min(), known.node.value.max())
    return known._replace(node=without_unused_gaps(scope.inputs, known.node)), gaps, absent, like


def within(like: Drafted, lower: float, upper: float) -> Drafted:
    return like._replace(law=Derived(lambda x: x, lower, upper, domain=like.law.domain, name=like.law.name))


def _refuse_partial_vectors(member: Member) -> None:
    """A step's gap is one unknown of the whole law, which would drop the cells that were seen."""
    inputs, data, name = member.scope.inputs, member.data, member.variable.first.target
    if (partial := gaps_by_row(inputs, data) & ~gaps_by_row(inputs, data, wholly=True)).any():
        step = member.steps.spoken(int(_rows(member).positions[np.argmax(partial)]))
        cause = f"some cells of {member.name} are missing at {step}, and a later step reads the whole vector"
        raise DataError(cause, name.span, "fill them in, leave the whole row empty, or give each cell its own series")


def observe(member: Member) -> None:
    work, scope, data, name = member.work, member.scope, member.data, member.name
    frame = _rows(member)
    gaps = gaps_by_row(scope.inputs, data, wholly=True)
    places = np.flatnonzero(~gaps)
    frame = frame.where(~gaps)
    starting, found = member.reaches_back(frame), list[Observation]()
    for variable, mask in ((member.start, starting), (member.variable, ~starting)):
        for statement, distribution in variable.laws if variable and mask.any() else ():
            own, rows = frame.where(mask, variable is member.start), places[mask]
            if statement.condition:
                with member.framed(own):
                    holds = np.broadcast_to(rows_meeting(work.facts, statement, (own.axis,)), rows.shape)  # type: ignore[arg-type]
                own, rows = own.where(holds), rows[holds]
            if not len(rows):
                continue
            plain = statement._replace(name=name, condition=None)
            with member.framed(own):
                made = Observed(scope, work.facts, plain, distribution, selected(scope.inputs, data, rows)).found
            found += [replace(one, rows=rows if one.rows is None or one.ragged else rows[one.rows]) for one in made]
    if len(member.variable.laws) > 1:
        refuse_overlap(found, data)
    work.observations += [replace(one, feeds_back=name in scope.timeline.timing.lagged) for one in found]
    if gaps.any():
        work.missing[name] = np.flatnonzero(gaps)
        if name not in work.imputed:
            work.warnings.append(missing_warning(name, len(work.missing[name])))
    if not found and starting.any():
        work.warnings.append(f"{name} has too few steps for its lags")
