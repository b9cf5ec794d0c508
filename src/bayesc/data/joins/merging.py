"""Several tables to one dataset, in which the columns that meet in a statement lie on the same rows.

A name stands for its column on the rows of the first meeting that reads it. A meeting that needs it on other rows, as
`mean(u)` needs the rows of u's own table, finds it under an `alias`.
"""

from collections.abc import Sequence
from itertools import pairwise

from bayesc.data.column import Column, Origin
from bayesc.data.joins.held import Held, Key
from bayesc.data.joins.linking import Link, Side
from bayesc.data.meeting import Meeting, alias, looked_up_by_group
from bayesc.data.wants import given_twice, loosely
from bayesc.errors import DataError
from bayesc.numerics.grouping import tally

Placed = dict[str, Side]  # for each name, the table that gives it and how that lies on a meeting's rows


class Joins:
    def __init__(self, tables: Sequence[Held], meetings: Sequence[Meeting], named: Key) -> None:
        self.tables, self.meetings, self.named = tables, meetings, named
        self.keys: dict[tuple[Held, Held, tuple[str, ...]], Key] = {}  # settled once, for every batch
        self.paired: set[Held] = set()  # the tables that go with another row by row
        self.further = any(table.key for table in tables)  # these rows follow others, which may have more levels
        self._labelled = {want.name for table in tables for want in table.chosen if want.labels}

    def columns(self) -> dict[str, Column]:
        """Of the rows that the tables hold now."""
        self.used: set[tuple[Held, str]] = set()
        self.frames: dict[str, Held] = {}  # whose rows each column of the result has
        self._found: dict[str, Column] = {}
        self._sides: dict[tuple[Held, Held, int], Side | DataError | None] = {}
        self._made: dict[tuple[Held, Column, int], tuple[Column, Side]] = {}
        self._placed: dict[str, tuple[Side, Placed]] = {}
        outcomes = sorted(self._outcomes(), key=lambda meeting: self._frames(meeting)[0].length)
        for meeting in outcomes:
            if meeting.label in meeting.anchors and self._homes(meeting.label) == [self._own_table(meeting)]:
                self._claim(meeting.label, meeting, self._frames(meeting)[0], self._frames(meeting)[0])
        for meeting in [*outcomes, *self.meetings]:
            if meeting.kind == "lookup":
                self._look_up(meeting)
            elif meeting.label not in self._placed:
                self._join(meeting)
        for table in self.tables:
            for name, column in table.columns.items():
                if name not in self._found and table.key is None:
                    self._found[name], self.frames[name] = column, table
                    self.used.add((table, loosely(name)))
        return dict(self._found)

    def _homes(self, name: str) -> list[Held]:
        return [table for table in self.tables if name in table.columns and table.columns[name].shape]

    def _own_table(self, meeting: Meeting) -> Held | None:
        homes = [table for name in meeting.anchors for table in self._homes(name) if table.key is None]
        return max(homes, key=lambda table: table.length, default=None)

    def _outcomes(self) -> list[Meeting]:
        """Those that a table observes."""
        return [meeting for meeting in self.meetings if meeting.kind == "outcome" and self._own_table(meeting)]

    def _frames(self, meeting: Meeting) -> list[Side]:
        """The tables whose rows could be the meeting's, the likeliest first."""
        names = [name for name in (*meeting.anchors, *meeting.names) if self._homes(name)]
        if meeting.kind == "outcome" and (own := self._own_table(meeting)):
            tables = [own]
        elif meeting.kind == "groups" and meeting.anchors[0] in self.frames:
            others = [frame.table for frame, placed in self._placed.values() if meeting.anchors[0] in placed]
            tables = [self.frames[meeting.anchors[0]], *others]
        else:
            tables = [table for name in names for table in self._homes(name) if table.key is None]
            tables.sort(key=lambda table: (not all(name in table.columns for name in names), -table.length))
            if meeting.kind == "outcome" and not self._outcomes():
                keys_only = [table for table in self.tables if names and not table.columns and table.key is None]
                tables = [*keys_only, *sorted(tables, key=lambda table: -table.length)]  # rows to come, as in a prior
            if meeting.kind != "whole":  # further rows may give nothing but a key
                tables = tables or [table for table in self.tables if table.key is None and names]
        found = []
        for table in dict.fromkeys(tables):
            lengths = [table.columns[name].shape[0] for name in names if table in self._homes(name)]
            found.append(Side(table, None, lengths[0] if lengths else table.length))
        return found

    def _join(self, meeting: Meeting) -> None:
        if meeting.over and self._beside_a_grouped_variable(meeting):
            return
        faults = []
        for frame in self._frames(meeting):
            try:
                placed = self._place(meeting, frame)
            except DataError as fault:
                faults.append(fault)
                continue
            self._placed[meeting.label] = frame, placed
            if meeting.kind == "groups" and not self.further and self._on_every_level(meeting, frame, placed):
                return
            for name, side in placed.items():
                self._claim(name, meeting, frame, side)
            if meeting.kind == "whole":
                self._refuse_two_meanings(meeting, frame)
            return
        if faults:
            raise faults[0]

    def _beside_a_grouped_variable(self, meeting: Meeting) -> bool:
        """In `sum(rate * people)` with `rate[town]`, the table of towns gives each level its value."""
        table = self.frames.get(meeting.over[0])
        if table is None or meeting.over[0] not in table.columns:
            return False
        frame = Side.of(table, meeting.over[0])
        placed = self._place(meeting, frame)
        return bool(placed) and (
            self.further or self._on_every_level(meeting._replace(anchors=meeting.over), frame, placed)
        )

    def _on_every_level(self, meeting: Meeting, frame: Side, placed: Placed) -> bool:
        """Gives the meeting one row for each level of its group, from the tables of groups, if it needs that."""
        group, *more = meeting.anchors
        if more or group not in frame.table.columns:
            return False
        own = frame.table.columns[group]
        tables = {name: side.table for name, side in placed.items() if name != group}
        for name in looked_up_by_group(meeting, self.meetings) if own.given.ordered or meeting.others else ():
            if side := self._indexed(name, [frame], (loosely(group),)):
                tables[name] = side.table
        sources = {frame.table, *tables.values()}
        others = [
            one.columns[name] for name in meeting.others for one in self._homes(name) if one not in tables.values()
        ]
        paths = {table: self._path(frame.table, table, loosely(group)) for table in tables.values()}
        sources.update(step for path in paths.values() for step, _ in path)
        others += [one.columns[group] for one in self._homes(group) if one not in sources]
        if not (tables and all(paths.values()) and (meeting.over or own.given.ordered or others)):
            return False
        levels = list(dict.fromkeys(level for column in (own, *others) for level in column.labels().levels))
        if not meeting.over and len(levels) == len(tally(own.labels().codes)[1]):
            return False  # each has a row
        labels = Column.of(own.header, levels, Origin(next(iter(paths)).name, tabular=True)).under(own.given)
        self._found[alias(group, meeting.label)], self.frames[alias(group, meeting.label)] = labels, next(iter(paths))
        for name, table in tables.items():
            keys, path = labels, paths[table]
            for (step, (_, header)), (_, (onward, _)) in pairwise(path):
                keys = step.at(keys, header, Side(step).column(onward))
            joined = alias(name, meeting.label)
            self._found[joined], self.frames[joined] = table.at(keys, path[-1][1][1], table.columns[name]), table
            self.used |= {(table, loosely(name)), (table, loosely(group))}
        return True

    def _path(self, rows: Held, table: Held, group: str) -> list[tuple[Held, tuple[str, str]]]:
        """The tables, each with its key, that lead from a level alone to a row of `table`. Empty if none do."""
        joined = {(one, key[0]) for (start, one, _), key in self.keys.items() if start is rows and len(key) == 1}
        direct = {one: key for one, key in joined if key[0] == group}
        if table in direct:
            return [(table, direct[table])]
        steps = [(third, key) for one, key in joined if one is table for third in direct if key[0] in third.positions]
        return [(steps[0][0], direct[steps[0][0]]), (table, steps[0][1])] if steps else []

    def _refuse_two_meanings(self, meeting: Meeting, frame: Side) -> None:
        """As `mean(x)` has, where the tables of two outcomes each have an x."""
        names = [name for name in meeting.names if self._homes(name)]
        for table in set(map(self._own_table, self._outcomes())) - {frame.table}:
            if table and names and all(name in table.columns for name in names):
                cause = f"{meeting.label} could be of the rows of {frame.table.name} or of {table.name}"
                raise DataError(cause, fix=f"rename {names[0]} in one of them")

    def _place(self, meeting: Meeting, frame: Side) -> Placed:
        return {name: side for name in meeting.names if (side := self._source(name, meeting, frame))}

    def _source(self, name: str, meeting: Meeting, frame: Side) -> Side | None:
        homes = self._homes(name)
        if meeting.kind == "outcome" and name == meeting.label:
            homes = [table for table in homes if table.key is None]  # an earlier outcome is not observed again
        if frame.table in homes:
            return frame
        faults, sides = [], list[Side]()
        for table in homes:
            try:
                sides += filter(None, [self._side(frame, Side.of(table, name), meeting)])
            except DataError as fault:
                faults.append(fault)
        if faults and not sides:
            raise faults[0]
        if len(sides) > 1 and not any((side.table, loosely(name)) in self.used for side in sides):
            raise given_twice(name, sides[0].table.name, sides[1].table.name)
        if sides and (latent := dict(meeting.latent).get(name)) and _repeats(sides[0]):
            if sides[0].length == 1:
                return None
            raise DataError(
                f"{latent} has a value for each row of {sides[0].table.name}, and several rows of "
                f"{frame.table.name} share one",
                fix=f"declare it over the key and index it by that, as in {latent}[key]",
            )
        return sides[0] if sides else None

    def _side(self, frame: Side, other: Side, meeting: Meeting) -> Side | None:
        """How a table lies on the rows of `frame`; None if nothing links them."""
        at = (frame.table, other.table, other.length)
        if at not in self._sides:
            self._sides[at] = None  # so that no path leads back through it
            try:
                self._sides[at] = self._linked(frame, other, meeting)
            except DataError as fault:
                self._sides[at] = fault
        if isinstance(side := self._sides[at], DataError):
            raise side
        return side

    def _linked(self, frame: Side, other: Side, meeting: Meeting) -> Side | None:
        """By a key of their own, else through a third table, else row by row."""
        faults, table = [], other.table
        indexes = [*meeting.indexes] or [name for one in self.meetings for name in one.indexes]
        thirds = [one for one in self.tables if one not in (frame.table, table)]
        for third in [None, *thirds]:
            try:
                sides = [frame]
                if third is not None:
                    if not self._could_bridge(third, table, indexes):
                        continue
                    if (between := self._side(frame, Side(third, None, third.length), meeting)) is None:
                        del self._sides[frame.table, third, third.length]  # it may have been waiting for this one
                        continue
                    sides.append(between)
                if side := self._keyed(Link(sides, other), (), list(dict.fromkeys(map(loosely, indexes)))):
                    return side
            except DataError as fault:
                faults.append(fault)
        if faults:
            raise faults[0]
        if table.key is None and frame.length == other.length and frame.table.origin.tabular and table.origin.tabular:
            self.paired |= {frame.table, table}
            return other
        return None

    def _could_bridge(self, third: Held, table: Held, indexes: Sequence[str]) -> bool:
        headers = third.positions.keys()
        named = any(not headers.isdisjoint(pair) for pair in self.named)
        return named or not headers.isdisjoint(table.positions) or any(name in third.columns for name in indexes)

    def _keyed(self, link: Link, by: tuple[str, ...], indexes: Sequence[str] = ()) -> Side | None:
        """`by` is the index of a lookup."""
        frame, table = link.sides[0].table, link.other.table
        key = self.keys.get((frame, table, by))
        if by and table.key and len(by) == len(table.key):
            key = tuple(zip(by, (theirs for _, theirs in table.key), strict=True))
        elif by:
            key = key or link.key_of_index(self.named, by)
        else:
            key = key or (link.key(self.named, indexes) if table.key is None else table.key)
        if not key or not link.has(key):
            return None
        rows = link.rows(key)
        self.keys[frame, table, by] = key
        self.used |= {(side.table, own) for side in link.sides for own, _ in key}
        self.used |= {(table, theirs) for _, theirs in key}
        frame.origin.tabular = True
        return link.other._replace(rows=rows)

    def _indexed(self, name: str, sides: Sequence[Side], by: tuple[str, ...]) -> Side | None:
        """How the table of a name lies on some rows that index it; None if they have the name themselves."""
        homes = self._homes(name)
        return self._keyed(Link(sides, Side.of(homes[0], name)), by) if homes and sides[0].table not in homes else None

    def _look_up(self, meeting: Meeting) -> None:
        """`rating[home]`. Where no key is found the index is a position, and what it indexes keeps its own rows."""
        by_level = any(one.kind == "groups" and one.label == meeting.inside for one in self.meetings)
        aliases = {alias(name, meeting.inside) for name in (*meeting.anchors, *meeting.names)}
        if meeting.plain and by_level and self._found.keys() >= aliases:
            return  # the table of levels has it
        frame, placed = self._placed.get(meeting.inside, (None, {}))
        by, found = tuple(map(loosely, meeting.anchors)), Placed()
        if frame is not None and placed.keys() >= set(meeting.anchors):
            sides = [frame, *(placed[name] for name in meeting.anchors)]
            found = {name: side for name in meeting.names if (side := self._indexed(name, sides, by))}
        names = [name for name in meeting.names if self._homes(name)]
        if frame is None or not found:
            for name in names:
                if self.frames.get(name) not in (None, *self._homes(name)):
                    cause = f"{meeting.label}: no column of {self._homes(name)[0].name} holds the levels of the index"
                    raise DataError(cause, fix="name its key with --key, or drop the index")
            return
        if len(found) < len(names):
            raise DataError(f"{meeting.label} looks up columns that have no one key", fix="index each column by itself")
        beside = meeting.plain and all(self.frames.get(name) is frame.table for name in meeting.anchors)
        for name, side in found.items():
            same_key = self.keys[frame.table, side.table, by] == tuple(zip(by, by, strict=True))
            self._claim(name, meeting, frame, side, bare=beside and same_key)

    def _claim(self, name: str, meeting: Meeting, frame: Side, side: Side, *, bare: bool = True) -> None:
        column = own = side.table.columns[name]
        self.used.add((side.table, loosely(name)))
        if side.table is not frame.table:
            at = (frame.table, own, id(side.rows))
            if at not in self._made:
                joined = own.joined(frame.table.origin, side.rows, labels=name in self._labelled)
                self._made[at] = joined, side
            column = self._made[at][0]
        for key in ([name] if bare else []) + [alias(name, meeting.label)]:
            known = self._found.setdefault(key, column)
            if known is column or (self.frames[key] is frame.table and _same(known, column)):
                self.frames[key] = frame.table
                break
        else:
            cause = f"{meeting.label} is read on the rows of both {self.frames[key].name} and {frame.table.name}"
            raise DataError(cause, fix="give its index another name in one of them")
        if key != name and (latent := dict(meeting.latent).get(name)):
            cause = f"{latent} reads {name} on the rows of both {self.frames[name].name} and {frame.table.name}"
            raise DataError(cause, fix=f"put {name} in one table with the outcome, or declare {latent} over the key")


def _repeats(side: Side) -> bool:
    return side.rows is not None and len(tally(side.rows)[1]) < len(side.rows)


def _same(one: Column, other: Column) -> bool:
    return one.texts == other.texts and one.shape == other.shape and one.values.tobytes() == other.values.tobytes()
