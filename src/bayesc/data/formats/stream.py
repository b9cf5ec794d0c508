"""A text file as blocks of whole lines in UTF-8."""

import io
import os
import stat
from codecs import BOM_UTF8
from collections.abc import Iterator
from functools import cached_property
from typing import BinaryIO, TextIO

import numpy as np

SMALL = 1 << 20  # up to this size, the csv module has finished before polars would be imported
_HEAD = 1 << 16
_BLOCK = 1 << 25
_LONGEST_QUOTE = 1 << 20  # a quote that stays open for longer is taken for a lone one, as in 5" nail


def occurrences(block: bytes, byte: bytes) -> int:
    """As `bytes.count`, which takes five times as long."""
    text, step = np.frombuffer(block, np.uint8), 1 << 18
    return sum(int(np.count_nonzero(text[at : at + step] == byte[0])) for at in range(0, len(text), step))


def can_seek(file: BinaryIO) -> bool:
    """On Windows a pipe says that it can, and then loses what was buffered."""
    return isinstance(file, io.BytesIO) or stat.S_ISREG(os.fstat(file.fileno()).st_mode)


class Stream:
    """`text` decodes the file, if that is not in UTF-8 or its line ends need translating."""

    def __init__(self, name: str, file: BinaryIO, text: TextIO | None = None) -> None:
        self.name, self._file, self._text = name, file, text
        self._size = None
        if can_seek(file):
            start = file.tell()
            self._size = file.seek(0, io.SEEK_END)
            file.seek(start)

    @cached_property
    def head(self) -> bytes:
        """The whole of a small file, or the start of a large one. Ask for it before the other blocks."""
        return self._block(_HEAD if self._size and self._size > SMALL else SMALL).removeprefix(BOM_UTF8)

    @property
    def done(self) -> float | None:
        return min(1.0, self._file.tell() / self._size) if self._size else None

    def blocks(self, size: int | None = None) -> Iterator[bytes]:
        """The rest. Each has about `size` bytes, and ends at a line end that lies outside quotes."""
        return iter(lambda: self._block(size or _BLOCK), b"")

    def _block(self, size: int) -> bytes:
        block = self._lines(size)
        if b'"' not in block:
            return block
        more, open_quote = bytearray(), occurrences(block, b'"') % 2
        while open_quote and len(more) < _LONGEST_QUOTE and (line := self._lines(0)):
            more += line
            open_quote ^= line.count(b'"') % 2
        return block + more if more else block

    def _lines(self, size: int) -> bytes:
        if self._text:
            return (self._text.read(size) + self._text.readline()).encode()
        if self._size and size:  # finding the line's end first saves a copy of the block
            start = self._file.tell()
            end = self._file.seek(start + size) + len(self._file.readline())
            return self._file.read(end - self._file.seek(start))
        return self._file.read(size) + self._file.readline()
