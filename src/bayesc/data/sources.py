"""Which reader a source needs. A file is known by its content, whatever its name."""

import io
import json
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, BinaryIO

import numpy as np

from bayesc.data.stream import Stream
from bayesc.data.table import MappingTable, Table, records_table
from bayesc.data.wants import Want, loosely
from bayesc.errors import DataError

_IN_MEMORY = "the table"
_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def open_table(source: Any, wants: Sequence[Want], encoding: str | None = None) -> AbstractContextManager[Table]:
    if isinstance(source, str | os.PathLike):
        return _open_file(os.fspath(source), wants, encoding)
    return nullcontext(_table_in_memory(source, wants))


def _table_in_memory(source: Any, wants: Sequence[Want]) -> Table:
    if isinstance(source, Mapping):
        return MappingTable(_IN_MEMORY, list(source.items()))
    if isinstance(source, list | tuple):
        return records_table(_IN_MEMORY, source, wants)
    if not isinstance(source, np.ndarray):
        from bayesc.data.frames import frame_table

        return frame_table(_IN_MEMORY, source)
    if source.dtype.names:
        return MappingTable(_IN_MEMORY, [(name, source[name]) for name in source.dtype.names], tabular=True)
    names = [want.name for want in wants if want.kind != "parent"]
    if len(names) != 1:
        raise DataError("an array does not say which name it gives", fix='give a mapping, such as {"y": array}')
    return MappingTable(_IN_MEMORY, [(names[0], source)])


@contextmanager
def _open_file(path: str, wants: Sequence[Want], encoding: str | None) -> Iterator[Table]:
    name = "standard input" if path == "-" else path
    try:
        io.TextIOWrapper(io.BytesIO(), encoding or "utf-8")
    except LookupError:
        raise DataError(f"{encoding} is not a text encoding", fix="name one such as windows-1252 or utf-16") from None
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            yield _file_table(name, file, file.peek(4)[:4], wants, encoding)
    except OSError as error:
        raise DataError(f"{name} cannot be read: {error.strerror or error}", fix="check the path") from None
    except UnicodeError:
        raise DataError(
            f"{name} is not {encoding or 'UTF-8'} text",
            fix="name its encoding, as in --encoding windows-1252 or --encoding utf-16, or save it as UTF-8",
        ) from None


def _file_table(name: str, file: BinaryIO, mark: bytes, wants: Sequence[Want], encoding: str | None) -> Table:
    if mark == b"PAR1":
        from bayesc.data.frames import ParquetTable

        return ParquetTable(name, file if file.seekable() else io.BytesIO(file.read()))
    if mark in _WORKBOOK_MARKS:
        from bayesc.data.sheets import SheetTable

        return SheetTable(name, file.read(), wants)
    stream = Stream(name, file, encoding)
    if not stream.head.strip():
        raise DataError(f"{name} is empty", fix="give a header and at least one row of data")
    if b"\0" in stream.head.partition(b"\n")[0]:  # UTF-16 without a BOM is valid UTF-8
        raise UnicodeError
    if name.lower().endswith(".json") or re.match(rb'\s*(\{\s*["}]|\[\s*[\[{\]])', stream.head):
        return _json_table(name, b"".join([stream.head, *iter(stream.block, b"")]).decode(), wants)
    from bayesc.data.delimited import DelimitedTable

    return DelimitedTable(stream, wants)


def _json_table(name: str, text: str, wants: Sequence[Want]) -> Table:
    """An object of names to values, a list of records, or one record to a line."""
    wanted = {loosely(want.name) for want in wants}

    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        record = dict(pairs)
        if len(record) < len(pairs):
            keys = [key for key, _ in pairs if loosely(key) in wanted]
            if twice := next((key for key in keys if keys.count(key) > 1), None):
                raise DataError(f"{name} gives {twice} twice in one object", fix="remove one")
        return record

    decoder, documents, end = json.JSONDecoder(object_pairs_hook=once_each), [], 0
    content = re.compile(r"\S")
    try:
        while start := content.search(text, end):
            document, end = decoder.raw_decode(text, start.start())
            documents.append(document)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{name} is not valid JSON: {error}", fix="mend it, or write it again") from None
    if len(documents) == 1 and isinstance(documents[0], dict):
        return MappingTable(name, list(documents[0].items()))
    return records_table(name, documents[0] if len(documents) == 1 and type(documents[0]) is list else documents, wants)
