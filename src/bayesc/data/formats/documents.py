"""JSON, and records in memory."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from bayesc.data.column import Column, Origin
from bayesc.data.table import Chosen, MappingTable, SourceTable
from bayesc.data.wants import Want, loosely, names_wanted
from bayesc.errors import DataError

_CONTENT = re.compile(r"\S")


class RecordsTable(SourceTable):
    """One mapping for each row. A key that a row lacks is missing there."""

    def __init__(self, name: str, records: Sequence[Any]) -> None:
        if not records:
            raise DataError(f"{name} has no rows", fix="give at least one row of data")
        if not all(issubclass(kind, Mapping) for kind in set(map(type, records))):
            row = next(row for row, record in enumerate(records, 1) if not isinstance(record, Mapping))
            fix = 'give an object of names to values, {"y": [1, 2]}, or a list of records, [{"y": 1}, {"y": 2}]'
            raise DataError(f"{name}, row {row}: its values have no names", fix=fix)
        self.name, self._records = name, records
        self._keys = list(dict.fromkeys(chain.from_iterable(records)))
        self.headers = list(map(str, self._keys))

    def _batches(self, chosen: Chosen) -> Iterator[list[Column]]:
        origin = Origin(self.name, tabular=True)
        yield [Column.of(self.headers[at], self._values(self._keys[at]), origin) for at in chosen.values()]

    def _values(self, key: Any) -> list[Any]:
        for twin in [other for other in self._keys if other != key and loosely(str(other)) == loosely(str(key))]:
            if not any(key in record and twin in record for record in self._records):
                cause = f"{self.name} has {key!r} in some records and {twin!r} in others"
                raise DataError(cause, fix="spell the key in one way")
        return [record.get(key) for record in self._records]


def json_table(name: str, text: str, wants: Sequence[Want]) -> SourceTable:
    """An object of names to values, a list of records, or one record to a line."""
    wanted = set(map(loosely, names_wanted(wants)))
    documents = _documents(name, text, wanted)
    document = documents[0] if len(documents) == 1 else documents
    if not isinstance(document, dict):
        return RecordsTable(name, document if isinstance(document, list) else documents)
    if wanted.isdisjoint(map(loosely, document)) and (records := _records_within(document)):
        return RecordsTable(name, records)
    if _is_by_index(list(document.values())):
        return MappingTable(name, [(key, list(cells.values())) for key, cells in document.items()], tabular=True)
    return MappingTable(name, list(document.items()))


def _documents(name: str, text: str, wanted: set[str]) -> list[Any]:
    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        record = dict(pairs)
        if len(record) < len(pairs):
            keys = [key for key, _ in pairs if loosely(key) in wanted]
            if twice := next((key for key in keys if keys.count(key) > 1), None):
                raise DataError(f"{name} gives {twice} twice in one object", fix="remove one")
        return record

    decoder, documents, end = json.JSONDecoder(object_pairs_hook=once_each), [], 0
    try:
        while start := _CONTENT.search(text, end):
            document, end = decoder.raw_decode(text, start.start())
            documents.append(document)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{name} is not valid JSON: {error}", fix="mend it, or write it again") from None
    return documents


def _records_within(document: dict[str, Any]) -> list[Any] | None:
    """The one list of records in an object, as a web service wraps it."""
    lists = [value for value in document.values() if value and type(value) is list and type(value[0]) is dict]
    return lists[0] if len(lists) == 1 else None


def _is_by_index(columns: list[Any]) -> bool:
    """Whether each is an object with the same row numbers for keys, which is how pandas writes a table."""
    if not columns or not all(type(column) is dict for column in columns):
        return False
    index = list(columns[0])
    return all(map(str.isdigit, index)) and all(list(column) == index for column in columns)
