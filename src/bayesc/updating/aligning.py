"""Gives the columns of joined batches the same names, so that each can go under the earlier rows that it continues.

A join calls a column by an alias only where its name is taken, which depends on the tables that came together.
"""

from collections.abc import Iterator, Mapping, Sequence

from bayesc.data import Column, Origin
from bayesc.data.joins.held import Lookup, at_levels
from bayesc.data.meeting import Meeting, alias, looked_up_by_group, unaliased
from bayesc.data.stacking import stack
from bayesc.data.wants import loosely
from bayesc.model import Program
from bayesc.model.spec.joined import meetings
from bayesc.updating.history import History, Rowwise, as_read


def aligned(program: Program, histories: Sequence[History]) -> list[History]:
    """The first history decides the names. A later one may have to become several."""
    found, every = list(histories), meetings(program)
    for meeting in every:
        if meeting.kind == "groups" and len(meeting.anchors) == 1:
            names = dict.fromkeys([*meeting.names, *looked_up_by_group(meeting, every)])
            found = _with_tables_of_levels(program, meeting._replace(names=tuple(names)), found)
        elif len(meeting.over) == 1:
            found = _with_every_level(program, meeting, found)
    parts = found[:1]
    for history in found[1:]:
        parts += _renamed(
            every, {name for part in parts for name in part.dataset}, _as_constants(every, found[0], history)
        )
    return _without_unread(program, parts)


def _with_tables_of_levels(program: Program, meeting: Meeting, histories: list[History]) -> list[History]:
    """A level with no row of its own, as a team that has only played away is, has nowhere to hold what its prior reads.

    Once there is one, every batch gives those values in a table with rows of its own.
    """
    (group,), label = meeting.anchors, meeting.label
    lookups = [one for history in histories for one in history.lookups if _serves(one, group, meeting.names)]
    names = [name for name in meeting.names if name != group and any(name in one.columns for one in lookups)]
    if not (names and any(_has_level_with_no_row(meeting, history) for history in histories)):
        return histories
    found, known, latest = [], set[str](), list[Lookup]()
    for history in histories:
        dataset, pieces = history.dataset, list[list[Column]]()
        latest = [*(one for one in history.lookups if _serves(one, group, names)), *latest]
        for own in ([alias(name, label) for name in (group, *names)], [group, *names]):
            if not pieces and all(name in history.rows and dataset[name].shape for name in own):
                pieces.append([dataset[name] for name in own])
                known.update(pieces[0][0].labels().levels)
        if new := [level for level in _levels(meeting, dataset) if level not in known]:
            known.update(new)
            like = next(one.dataset[name] for one in histories for name in _indexes(meeting, one.dataset))
            pieces.append(_looked_up([*latest, *lookups], like, new, names))
        if pieces:
            table_of_levels = _as_table(program, [alias(name, label) for name in (group, *names)], pieces)
            rows = {name: Rowwise(len(one.shape) - 1) for name, one in table_of_levels.items()}
            history = history.with_columns(table_of_levels, rows)
        found.append(history)
    return found


def _with_every_level(program: Program, meeting: Meeting, histories: list[History]) -> list[History]:
    """With the `people` of `sum(rate * people)` for the levels that later histories bring too."""
    first, (group,) = histories[0], meeting.over
    names = [name for name in meeting.names if alias(name, meeting.label) in first.dataset and name != group]
    lookups = [one for history in histories for one in history.lookups if _serves(one, group, names)]
    if not (names and all(any(name in one.columns for one in lookups) for name in names)):
        return histories
    own = [alias(name, meeting.label) for name in (group, *names)]
    old, by_group = [first.dataset[name] for name in own], meeting._replace(anchors=meeting.over)
    known = set(old[0].labels().levels)
    new = [level for history in histories for level in _levels(by_group, history.dataset) if level not in known]
    if not new:
        return histories
    added = _looked_up(lookups[::-1], old[0], list(dict.fromkeys(new)), names)
    table = _as_table(program, own, [old, added])  # a partition has a copy of the constants
    return [one.with_columns(table) if own[0] in one.dataset else one for one in histories]


def _looked_up(lookups: list[Lookup], like: Column, levels: list[str], names: list[str]) -> list[Column]:
    """A column of these levels, and each name's values from the first table that has it."""
    found = [at_levels(next(one for one in lookups if name in one.columns), like, levels, [name]) for name in names]
    return [found[0][0], *(values for _, values in found)]


def _as_table(program: Program, names: list[str], pieces: list[list[Column]]) -> dict[str, Column]:
    stacked = stack(pieces, [unaliased(name) in program.as_labels for name in names])
    origin = Origin(stacked[-1].origin.name, tabular=True, marks=stacked[-1].origin.marks)
    return {name: column.within(origin) for name, column in zip(names, stacked, strict=True)}


def _serves(lookup: Lookup, group: str, names: Sequence[str]) -> bool:
    return [own for own, _ in lookup.key] == [loosely(group)] and not lookup.columns.keys().isdisjoint(names)


def _indexes(meeting: Meeting, dataset: Mapping[str, Column]) -> list[str]:
    names = (*meeting.anchors, *meeting.others)
    return [name for name, column in dataset.items() if unaliased(name) in names and column.shape]


def _levels(meeting: Meeting, dataset: Mapping[str, Column]) -> list[str]:
    return list(dict.fromkeys(level for name in _indexes(meeting, dataset) for level in dataset[name].labels().levels))


def _has_level_with_no_row(meeting: Meeting, history: History) -> bool:
    dataset, group = history.dataset, meeting.anchors[0]
    if any(name != group == unaliased(name) for name in dataset):
        return True
    others = _indexes(meeting, dataset) != [group]
    return others and group in dataset and len(_levels(meeting, dataset)) > len(dataset[group].labels().levels)


def _as_constants(every: Sequence[Meeting], first: History, batch: History) -> History:
    """Where a bare name has stood for a keyed table's own column, as in `mean(u)`, it does so in the batch too."""
    keyed = {name for lookup in first.lookups for name in lookup.columns if name in first.dataset} - first.rows.keys()
    outcomes = (one for one in every if one.kind == "outcome" and not batch.rows.keys().isdisjoint(one.anchors))
    stray = keyed.intersection(batch.rows, map(unaliased, first.rows)).difference(*(one.names for one in outcomes))
    names = {name: name for name in batch.dataset if name not in stray}
    for own in (alias(name, one.label) for one in every if one.kind == "whole" for name in one.names if name in stray):
        if own in names and own not in first.dataset:
            names[unaliased(own)] = names.pop(own)
    return batch.renamed(names)._replace(rows={name: one for name, one in batch.rows.items() if name not in stray})


def _renamed(every: Sequence[Meeting], earlier: set[str], batch: History) -> Iterator[History]:
    """Each outcome's columns under the names that they had. Two tables whose outcomes had one become two batches."""
    given, parts, read = batch.dataset, [dict[str, str]()], set[str]()  # for each new name, the one in the batch
    for meeting in (one for one in every if one.kind == "outcome"):
        sources = {name: own if (own := alias(name, meeting.label)) in given else name for name in meeting.names}
        if not any(sources.get(name) in given for name in meeting.anchors):
            continue
        seen = any(name in earlier or alias(name, meeting.label) in earlier for name in meeting.anchors)
        names = {
            own if (own := alias(name, meeting.label)) in earlier else name if seen else source: source
            for name, source in sources.items()
            if source in given
        }
        inner = [alias(name, one.label) for one in every if one.inside == meeting.label for name in one.names]
        names |= {name: name for name in inner if name in given}
        read.update(names.values())
        part = next((one for one in parts if all(one.get(new, old) == old for new, old in names.items())), None)
        if part is None:
            parts.append(names)
        else:
            part |= names
    for part in parts:
        names = {name: name for name, one in given.items() if name not in read and (part is parts[0] or not one.shape)}
        yield batch.renamed(names | part)


def _without_unread(program: Program, histories: list[History]) -> list[History]:
    """A column that is read only under aliases stays just as its own table gave it, until a batch gives another."""
    names = {name for history in histories for name in history.dataset}
    unread = {want.name for want in program.wants} - {want.name for want in as_read(program, names).wants}
    first, *later = histories
    replaced = {name for history in later for name in history.dataset if name not in history.rows}
    gone = [unread & (replaced | first.rows.keys()), *(unread for _ in later)]
    kept = ({name: name for name in one.dataset if name not in own} for one, own in zip(histories, gone, strict=True))
    return list(map(History.renamed, histories, kept))
