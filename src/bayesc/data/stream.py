"""A text file as blocks of whole lines in UTF-8."""

import io
from typing import BinaryIO

SMALL = 1 << 20  # up to this size, the csv module has finished before polars would be imported
_HEAD = 1 << 16
_BLOCK = 1 << 24
_LONGEST_FIELD = 1 << 17  # as in the csv module


class Stream:
    """`head` is the whole of a small file, or the start of a large one, and `block` gives the rest."""

    def __init__(self, name: str, file: BinaryIO, encoding: str | None) -> None:
        self.name, self._file = name, file
        self._size = None
        if file.seekable():
            self._size = file.seek(0, io.SEEK_END)
            file.seek(0)
        self._text = io.TextIOWrapper(file, encoding, newline="") if encoding else None
        self.head = self.block(_HEAD if self._size and self._size > SMALL else SMALL).removeprefix(b"\xef\xbb\xbf")

    @property
    def done(self) -> float | None:
        return self._file.tell() / self._size if self._size and not self._text else None

    def block(self, size: int | None = None) -> bytes:
        """About `size` bytes, ending at a line end that lies outside quotes. Nothing at the end of the file."""
        block = self._lines(size or _BLOCK)
        if b'"' not in block:
            return block
        more, open_quote = bytearray(), block.count(b'"') % 2
        while open_quote and len(more) < _LONGEST_FIELD and (line := self._lines(0)):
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
