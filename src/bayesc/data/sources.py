"""Which reader a source needs. A file is known by its content, whatever its name."""

import io
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, cast

import numpy as np

from bayesc.data.alignment import aligned
from bayesc.data.formats.documents import RecordsTable, json_table
from bayesc.data.formats.stream import Stream, can_seek
from bayesc.data.options import DEFAULTS, ReadOptions
from bayesc.data.table import MappingTable, SourceTable
from bayesc.data.wants import Want, names_wanted
from bayesc.errors import DataError

_IN_MEMORY = "the table"
_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def open_table(source: Any, wants: Sequence[Want], read: ReadOptions = DEFAULTS) -> AbstractContextManager[SourceTable]:
    if isinstance(source, str | os.PathLike):
        return _open_file(os.fspath(source), wants, read)
    return nullcontext(_table_in_memory(source, wants))


def _table_in_memory(source: Any, wants: Sequence[Want]) -> SourceTable:
    if isinstance(source, Mapping):
        return MappingTable(_IN_MEMORY, aligned(source.items(), wants))
    if isinstance(source, list | tuple):
        return RecordsTable(_IN_MEMORY, source)
    if not isinstance(source, np.ndarray):
        from bayesc.data.formats.frames import frame_table

        return frame_table(_IN_MEMORY, source)
    if source.dtype.names:
        return MappingTable(_IN_MEMORY, [(name, source[name]) for name in source.dtype.names], tabular=True)
    names = names_wanted(wants)
    if len(names) != 1:
        raise DataError("an array does not say which name it gives", fix='give a mapping, such as {"y": array}')
    return MappingTable(_IN_MEMORY, [(names[0], source)])


@contextmanager
def _open_file(path: str, wants: Sequence[Want], read: ReadOptions) -> Iterator[SourceTable]:
    name = "standard input" if path == "-" else path
    try:
        with _text_file(path, name, read.encoding) as file:
            yield _file_table(name, file, wants, read)
    except OSError as error:
        raise DataError(f"{name} cannot be read: {error.strerror or error}", fix="check the path") from None
    except UnicodeError:
        raise DataError(
            f"{name} is not {read.encoding or 'UTF-8'} text",
            fix="name its encoding, as in --encoding windows-1252 or --encoding utf-16, or save it as UTF-8",
        ) from None


def _text_file(path: str, name: str, encoding: str | None) -> io.TextIOWrapper:
    try:
        return open(0 if path == "-" else path, encoding=encoding or "utf-8", newline="", closefd=path != "-")
    except LookupError:
        raise DataError(f"{encoding} is not a text encoding", fix="name one such as windows-1252 or utf-16") from None
    except (TypeError, ValueError) as error:
        raise DataError(f"{name!r} cannot be read: {error}", fix="check the path and the encoding") from None


def _file_table(name: str, text: io.TextIOWrapper, wants: Sequence[Want], read: ReadOptions) -> SourceTable:
    file = cast(io.BufferedReader, text.buffer)
    mark = file.peek(4)[:4]
    if mark.startswith(b"\x1f\x8b"):
        raise DataError(f"{name} is compressed", fix="unpack it, or pipe it in: gunzip -c FILE | bayesc ... --data -")
    if mark == b"PAR1":
        from bayesc.data.formats.parquet import ParquetTable

        return ParquetTable(name, file if can_seek(file) else io.BytesIO(file.read()))
    if mark in _WORKBOOK_MARKS:
        from bayesc.data.formats.sheets import SheetTable

        return SheetTable(name, file.read(), wants, read.sheet)
    if old_mac := re.search(rb"\r[^\n]", file.peek()):  # blocks and polars both end a line at a line feed
        text.reconfigure(newline=None)
    stream = Stream(name, file, text if read.encoding or old_mac else None)
    if not stream.head.strip():
        raise DataError(f"{name} is empty", fix="give a header and at least one row of data")
    if b"\0" in stream.head.partition(b"\n")[0]:  # UTF-16 without a BOM is valid UTF-8
        raise UnicodeError
    if name.lower().endswith(".json") or re.match(rb'\s*(\{\s*["}]|\[\s*[\[{\]])', stream.head):
        return json_table(name, b"".join([stream.head, *stream.blocks()]).decode(), wants)
    from bayesc.data.formats.delimited import DelimitedTable

    return DelimitedTable(stream, wants)
