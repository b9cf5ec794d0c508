"""One of several tables, with the columns that the spec wants and those that could be its key."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from bayesc.data.column import Column, Origin
from bayesc.data.joins.keys import GivenKeys, pair
from bayesc.data.reading import UNSETTLED, Reading
from bayesc.data.stacking import stack
from bayesc.data.table import MappingTable, SourceTable
from bayesc.data.wants import Want, loosely
from bayesc.errors import DataError

_ROW_NUMBERS = ("", "unnamed: 0", "...1")  # what R and pandas call the column that they add to any file

Key = tuple[tuple[str, str], ...]  # pairs of columns: of the rows, and of the table that is joined to them


class Lookup(NamedTuple):
    """A table that was joined to some rows, so that further rows need only its key."""

    name: str
    key: Key
    columns: Mapping[str, Column]  # by the spec's names
    keys: Mapping[str, Any]  # by loose header: a column, or the values as they were given
    replaced: bool = False  # earlier rows were looked up in another table, so this is not the whole of their data

    @property
    def spelt_key(self) -> list[str]:
        """As `--key` takes it."""
        return [own if own == theirs else f"{own}={theirs}" for own, theirs in self.key]

    def key_columns(self) -> dict[str, Column]:
        origin = Origin(self.name, tabular=True)
        return {name: x if isinstance(x, Column) else Column.of(name, x, origin) for name, x in self.keys.items()}


class Held:
    """Columns are known by their loose headers, and those that the spec wants also by its names for them."""

    def __init__(self, table: SourceTable, chosen: Mapping[Want, int], reading: Reading) -> None:
        self.name, self.table, self.chosen, self._reading = table.name, table, dict(chosen), reading
        self.positions = {loosely(header): at for at, header in enumerate(table.headers)}
        self.positions = {header: at for header, at in self.positions.items() if header not in _ROW_NUMBERS}
        self.titles = {header: table.headers[at].strip() for header, at in self.positions.items()}
        self.columns: dict[str, Column] = {}
        self.key: Key | None = None  # on which a fit joined it, and so on which new rows must
        self._keys: dict[str, Column | None] = {}
        self._to_read: dict[Want, int] = {}
        self._given_keys: dict[tuple[str, ...], GivenKeys] = {}

    def gives(self, name: str) -> bool:
        return any(want.name == name for want in self.chosen)

    @property
    def spare(self) -> list[str]:
        """The headers of the columns that the spec does not name."""
        wanted = set(self.chosen.values())
        return [header for header, at in self.positions.items() if at not in wanted]

    def to_read(self, keys: Sequence[str]) -> dict[Want, int]:
        """A file is read once, so whatever could be its key is read with the rest. A mapping can wait to be asked."""
        self._to_read = dict(self.chosen)
        if not (self.chosen and isinstance(self.table, MappingTable)):
            self._to_read |= {self._want(header): self.positions[header] for header in keys}
        return self._to_read

    def hold(self, batches: Sequence[Sequence[Column]]) -> None:
        """Batches of the columns that `to_read` asked for."""
        pieces = dict(zip(self._to_read, zip(*batches, strict=True), strict=True))
        raw = [want for want, own in pieces.items() if self.chosen and any(hasattr(one, "series") for one in own)]
        plain = {want: own for want, own in pieces.items() if want not in raw}
        columns = stack(list(zip(*plain.values(), strict=True)), [want.labels for want in plain])
        found, self.origin = dict(zip(plain, columns, strict=True)), columns[0].origin
        if raw:
            from bayesc.data.raw_keys import stacked

            found |= {want: stacked(pieces[want], self.origin) for want in raw}
        self._given_keys = {}
        self.columns = {want.name: found[want] for want in self.chosen}
        self._keys = {header: found[want] for header in self.positions if (want := self._want(header)) in found}

    def as_given(self, header: str) -> Any:
        """The values of a key, as a column or in whatever form they came."""
        if isinstance(self.table, MappingTable):
            return self.table.values_at(self.positions[header])
        return getattr(self._keys.get(header), "series", self._keys.get(header))

    def given_keys(self, headers: tuple[str, ...]) -> GivenKeys:
        if headers not in self._given_keys:
            self._given_keys[headers] = GivenKeys([self.as_given(header) for header in headers])
        return self._given_keys[headers]

    def key_column(self, header: str) -> Column | None:
        """None if it does not hold one label for each row."""
        if header not in self._keys and isinstance(self.table, MappingTable):
            at = self.positions[header]
            named = [want for want, own in self.chosen.items() if own == at and not want.reading.ordered]
            read = [self.columns[want.name] for want in named if want.labels]
            try:
                self._keys[header] = (
                    read[0] if read else Column.of(self.titles[header], self.as_given(header), self.origin)
                ).under(self._reading)
            except DataError:
                self._keys[header] = None
        column = self._keys.get(header)
        return column if column is not None and len(column.shape) == 1 else None

    def key_length(self, header: str) -> int | None:
        given = self.as_given(header)
        shape: tuple[int, ...] = (
            given.shape if hasattr(given, "shape") else getattr(self.key_column(header), "shape", ())
        )
        return shape[0] if len(shape) == 1 else None

    @property
    def length(self) -> int:
        columns = [column for column in (*self.columns.values(), *self._keys.values()) if column is not None]
        return max((column.shape[0] for column in columns if column.shape), default=0)

    def at(self, labels: Column, key: str, column: Column) -> Column:
        """One of its columns, at the rows whose `key` holds these labels."""
        keys = self.key_column(key)
        assert keys is not None
        rows = pair([labels], [keys]).rows
        if rows.min() < 0:
            cause = f"{self.name} has no row whose {keys.header} is {labels.labels().spelt()[rows.argmin()]}"
            raise DataError(cause, fix=f"add one, since that is a level of {labels.header}")
        return column.joined(labels.origin, rows)

    def as_lookup(self, key: Key) -> Lookup:
        held = {header: self._keys.get(header) or self.as_given(header) for _, header in key}
        keys = {header: getattr(one, "series", one) if isinstance(one, Column) else one for header, one in held.items()}
        return Lookup(self.name, key, dict(self.columns), keys)

    @staticmethod
    def of(lookup: Lookup, wants: Sequence[Want], reading: Reading) -> "Held":
        """For further rows, which are to take just `wants` from it."""
        keys, wants = lookup.key_columns(), [want for want in wants if want.name in lookup.columns]
        table = SourceTable()
        table.name, table.headers = lookup.name, list(keys)
        held = Held(table, dict.fromkeys(wants, -1), reading)
        held.key, held.columns = lookup.key, {want.name: lookup.columns[want.name] for want in wants}
        held._keys, held.origin = dict(keys), next(iter(keys.values())).origin
        return held

    def _want(self, header: str) -> Want:
        return Want(f"key {header}", labels=True, reading=self._reading, only_key=True)


def at_levels(lookup: Lookup, like: Column, levels: Sequence[str], names: Sequence[str]) -> list[Column]:
    """A column of these levels, which is read as `like` is, and then their values of each name."""
    labels = Column.of(like.header, levels, Origin(lookup.name, tabular=True)).under(like.given)
    table = Held.of(lookup, [Want(name) for name in names], UNSETTLED)
    return [labels, *(table.at(labels, lookup.key[0][1], table.columns[name]) for name in names)]
