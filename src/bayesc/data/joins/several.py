"""Reads several sources whose tables may have to be joined."""

from collections.abc import Iterator, Mapping, Sequence, Set, Sized

from bayesc.data.column import Column
from bayesc.data.dataset import Dataset, Unread, gives_nothing, is_large
from bayesc.data.joins.held import Held, Lookup
from bayesc.data.joins.linking import named_keys
from bayesc.data.joins.merging import Joins
from bayesc.data.meeting import Meeting, row_aliases
from bayesc.data.options import ReadOptions
from bayesc.data.reading import Reading
from bayesc.data.table import MappingTable, SourceTable
from bayesc.data.wants import Want, given_twice, listed, loosely, match
from bayesc.errors import DataError


class Several:
    """`lookups` are tables that a fit joined, which serve new rows too."""

    def __init__(
        self,
        wants: Sequence[Want],
        meetings: Sequence[Meeting],
        tables: Sequence[SourceTable],
        read: ReadOptions,
        lookups: Sequence[Lookup],
    ) -> None:
        self.wants, self.read, reading = wants, read, Reading(dates=read.dates)
        for number, table in enumerate(tables, 1):
            if len(tables) > 1 and table.name == "the table":
                table.name = f"table {number}"
        keys = {own for lookup in lookups for own, _ in lookup.key}
        keys |= {loosely(name) for one in meetings if lookups and one.kind == "lookup" for name in one.anchors}
        tables = [_with_keys_as_columns(table, keys) for table in tables]
        self.tables = [Held(table, match(wants, table.headers, table.name), reading) for table in tables]
        _leave_categories_to_outcomes(self.tables, meetings)
        lacking = [want for want in wants if not any(table.gives(want.name) for table in self.tables)]
        self.earlier = [Held.of(lookup, lacking, reading) for lookup in lookups]
        self.meetings = _merged(wants, meetings, [*self.tables, *self.earlier])
        self.joins = Joins([*self.tables, *self.earlier], self.meetings, named_keys(read.key))
        self.possible_keys = {table: self._possible_keys(table) for table in self.tables}

    @property
    def apart(self) -> bool:
        """Whether each table can be read as if it were the only one, but for rows that pair in order."""
        return not any(self.possible_keys.values()) and any(table.table.cluster is not None for table in self.tables)

    def _possible_keys(self, table: Held) -> list[str]:
        others = [other for other in self.joins.tables if other is not table]
        named = {header for pair in self.joins.named for header in pair}
        named |= {own for other in self.earlier for own, _ in other.key or ()}
        found = [one for one in table.positions if one in named or any(one in other.positions for other in others)]
        for meeting in (one._replace(names=(*one.names, *one.over)) for one in self.meetings):
            if not any(map(table.gives, meeting.names)) and meeting.kind != "lookup":
                continue
            indexes = meeting.indexes or [name for one in self.meetings for name in one.indexes]
            if meeting.kind == "lookup":
                found += [loosely(name) for name in meeting.anchors if table.gives(name)]
                found += table.positions if any(map(table.gives, meeting.names)) else ()
                continue
            for other in others:
                if any(map(other.gives, meeting.names)) and other.positions.keys().isdisjoint(table.positions):
                    own = [loosely(name) for name in indexes if table.gives(name)]
                    is_lookup = meeting.kind != "outcome" or not any(map(table.gives, meeting.anchors))
                    found += own if other.spare else ()
                    found += table.spare if any(map(other.gives, indexes)) and (is_lookup or not own) else ()
        return list(dict.fromkeys(found))

    def bound(self, settings: Mapping[str, Column]) -> tuple[Dataset, Unread | None]:
        """The first large table is left open if the others are only looked up from its rows."""
        self._refuse_stacking(settings)
        large: tuple[Held, list[list[Column]], Iterator[list[Column]]] | None = None
        for table in self.tables:
            chosen = table.to_read(self.possible_keys[table])
            if not chosen:
                raise self._unused(table)
            batches, first = table.table.batches(chosen), list[list[Column]]()
            if large is None and is_large(table.table, batches, first):
                first = first or [next(batches)]  # of a cluster, whose first partition settles the key
                large = table, first, batches
            else:
                first += batches
            table.hold(first)
        if large and (streamed := self._streamed(settings, large[0], large[2])):
            return streamed
        if large:
            table, first, rest = large
            table.hold([*first, *rest])
            self.joins.keys.clear()
        return self._dataset({**settings, **self._checked(self.joins.columns())}), None

    def _streamed(
        self, settings: Mapping[str, Column], large: Held, rest: Iterator[list[Column]]
    ) -> tuple[Dataset, Unread] | None:
        joins = self.joins
        try:
            columns = self._checked(joins.columns())
        except DataError:
            if any(table is large for _, table, _ in joins.keys) or not self._has_outcome(large):
                return None  # the rest of its rows may mend it
            raise
        chosen = {want: at for at, want in enumerate(self.wants) if joins.frames.get(want.name) is large}
        own = {name for name, frame in joins.frames.items() if frame is large}
        looked_up = any(table is large for _, table, _ in joins.keys)
        if looked_up or large in joins.paired or len(own) > len(chosen) or not chosen:
            return None
        if row_aliases(self.meetings, columns):
            return None

        def joined(batch: list[Column]) -> list[Column]:
            large.hold([batch])
            found = joins.columns()
            return [found[want.name] for want in chosen]

        joins.further = True
        others = {name: column for name, column in columns.items() if name not in own}
        first = [[columns[want.name] for want in chosen]]
        return self._dataset({**settings, **others}), Unread(large.table, chosen, first, map(joined, rest))

    def _unused(self, table: Held) -> DataError:
        fault = gives_nothing(self.wants, table.table)
        for lookup in self.earlier:
            key = " and ".join(own for own, _ in lookup.key or ())
            return DataError(fault.cause, fix=f"give each row its {key}, by which {lookup.name} is looked up")
        return fault

    def _has_outcome(self, table: Held) -> bool:
        return any(table.gives(name) for one in self.meetings if one.kind == "outcome" for name in one.anchors)

    def _refuse_stacking(self, settings: Mapping[str, Column]) -> None:
        given = {name: column.origin.name for name, column in settings.items()}
        for table in self.tables:
            for want in table.chosen:
                if want.name in given and (want.kind == "leaf" or want.name in settings):
                    raise given_twice(want.name, given[want.name], table.name)
                given[want.name] = table.name

    def _checked(self, columns: dict[str, Column]) -> dict[str, Column]:
        """Nothing that was given goes unused."""
        used = self.joins.used
        for table in self.tables:
            for name in table.columns:
                if (table, loosely(name)) not in used:
                    other = next(one for one in self.tables if one is not table and name in one.columns)
                    raise given_twice(name, *(one.name for one in self.tables if one in (table, other)))
            if not any(one is table for one, _ in used):
                raise self._unused(table)
        joined_on = {header for key in self.joins.keys.values() for pair in key for header in pair}
        for text, pair in zip(self.read.key, self.joins.named, strict=True):
            if not (self.earlier or joined_on.issuperset(pair)):
                columns_of = "; ".join(f"{table.name} has {listed(table.table.headers)}" for table in self.tables)
                fix = "name a column of both tables, or the column of each as in --key town=name"
                raise DataError(f"--key {text} joins no two tables that meet in the spec: {columns_of}", fix=fix)
        return columns

    def _dataset(self, columns: Mapping[str, Column]) -> Dataset:
        dataset = Dataset(columns)
        keys = {table: key for (_, table, by), key in sorted(self.joins.keys.items(), key=lambda item: not item[0][2])}
        dataset.lookups = tuple(table.as_lookup(key) for table, key in keys.items())
        return dataset


def _with_keys_as_columns(table: SourceTable, keys: Set[str]) -> SourceTable:
    """Only a table is joined. So one bare key stands for every row, and a mapping of bare values is one row."""
    if not (keys and isinstance(table, MappingTable)):
        return table
    pairs = [(header, table.values_at(at)) for at, header in enumerate(table.headers)]
    lengths = [len(values) for _, values in pairs if not _is_bare(values)]
    bare = {header for header, values in pairs if _is_bare(values) and (loosely(header) in keys or not lengths)}
    if not bare:
        return table
    rows = max(lengths, default=1)
    return MappingTable(table.name, [(header, [x] * rows if header in bare else x) for header, x in pairs])


def _leave_categories_to_outcomes(tables: Sequence[Held], meetings: Sequence[Meeting]) -> None:
    """In the table that gives the `cost` of `share @ cost`, the outcome's column is just the key."""
    outcomes = {name for one in meetings if one.kind == "outcome" for name in one.anchors}
    for meeting in (one for one in meetings if len(one.over) == 1 and one.over[0] in outcomes):
        having = [table for table in tables if table.gives(meeting.over[0])]
        keyed = [table for table in having if any(table.gives(name) for name in meeting.names if name not in outcomes)]
        for table in keyed if len(keyed) < len(having) else ():
            table.chosen = {want: at for want, at in table.chosen.items() if want.name != meeting.over[0]}


def _is_bare(values: object) -> bool:
    is_column = isinstance(values, Sized) and not isinstance(values, str)
    return not is_column or getattr(values, "ndim", 1) == 0


def _merged(wants: Sequence[Want], meetings: Sequence[Meeting], tables: Sequence[Held]) -> list[Meeting]:
    """Of every spec at once. A column that no spec names, as that of `--by`, goes with the outcomes."""
    unnamed = [want.name for want in wants if want.span is None]
    merged: dict[tuple[str, str], Meeting] = {}
    for meeting in meetings:
        at = (meeting.label, meeting.inside if meeting.kind == "lookup" else "")
        known = merged.get(at, meeting)
        names = [*known.names, *meeting.names]
        observed = any(table.gives(name) for table in tables for name in meeting.anchors)
        if meeting.kind == "outcome" and (observed or any(table.key for table in tables)):
            names += unnamed
        merged[at] = known._replace(
            names=tuple(dict.fromkeys(names)), indexes=tuple(dict.fromkeys([*known.indexes, *meeting.indexes]))
        )
    # A name goes to the rows of a statement before those of a reduction.
    late = {meeting.label for meeting in merged.values() if meeting.kind == "whole"}
    return sorted(merged.values(), key=lambda meeting: meeting.label in late or meeting.inside in late)
