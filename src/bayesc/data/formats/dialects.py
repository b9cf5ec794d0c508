"""Three habits of R and of textbook files: columns parted by spaces, a bare NA among quoted labels, and row names."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise

from bayesc.data.cells import is_missing, is_number
from bayesc.data.dates import date_of

Row = Sequence[str]

QUOTED = "\x01"  # starts each cell that was quoted, in the text that `with_quotes_marked` gives
_BARE_FLAGS = ("true", "false", "t", "f")


def with_tabs(block: bytes) -> bytes:
    """Each run of spaces between two fields as one tab."""

    def rewrite(text: bytes) -> bytes:
        text = text.replace(b"\t", b" ")
        while b"  " in text:
            text = text.replace(b"  ", b" ")
        for padded in (b" \n", b" \r", b"\n ", b"\r "):
            text = text.replace(padded, padded.strip(b" "))
        return text.strip(b" ").replace(b" ", b"\t")

    return _outside_quotes(block, rewrite)


def with_bare_na_as_gap(block: bytes, separator: str) -> bytes:
    """It becomes `#N/A`, which is missing in any column. An empty cell would not do, since a blank row is no row."""
    border = rf"[^{separator}\r\n]"
    bare = re.compile(rf"[Nn](?<!{border}.)(?i:A|/A|aN|ull)(?!{border})".encode())
    return _outside_quotes(block, lambda text: bare.sub(b"#N/A", text)) if bare.search(block) else block


def _outside_quotes(block: bytes, rewrite: Callable[[bytes], bytes]) -> bytes:
    parts = block.split(b'"')
    parts[::2] = rewrite(b'"'.join(parts[::2])).split(b'"')
    return b'"'.join(parts)


def with_quotes_marked(text: str) -> str:
    return re.sub(r'"((?:[^"]|"")*+)"', rf'"{QUOTED}\1"', text)


def quotes_its_labels(header: Row, rows: Sequence[Row], separator: str) -> bool:
    """Whether marked rows quote text that needs no quotes, and leave no label bare."""
    cells = {cell.strip() for row in (header, *rows) for cell in row}
    bare = (cell for cell in cells if not cell.startswith(QUOTED))
    needless = any(
        cell.startswith(QUOTED) and cell[1:] and not re.search(rf'[{separator}"\r\n]', cell) for cell in cells
    )
    return needless and all(map(_is_no_label, bare))


def _is_no_label(cell: str) -> bool:
    return is_missing(cell) or is_number(cell) or cell.casefold() in _BARE_FLAGS or date_of(cell) is not None


def has_row_names(header: Row, rows: Sequence[Row], separator: str, numbers_first: bool) -> bool:
    """Whether every marked row has one field more than the header, and its name is the only way to explain that.

    With `numbers_first`, the spec reads the header's first name as numbers, so words cannot be its values.
    """
    if not rows or any(len(row) != len(header) + 1 for row in rows):
        return False
    names, ends = [row[0].strip() for row in rows], [row[-1].strip() for row in rows]
    if len(set(names)) < len(names) or not all(name.lstrip(QUOTED) for name in names) or not any(ends):
        return False
    quoted = all(cell.startswith(QUOTED) for cell in (*header, *names))
    counted = len(names) > 1 and [name.lstrip(QUOTED) for name in names] == [str(i + 1) for i in range(len(names))]
    if quoted:
        return True
    split_number = separator == "," and all(any(map(_may_be_one_number, pairwise(row))) for row in rows)
    words = numbers_first and not any(_is_no_label(name.lstrip(QUOTED)) for name in names)
    return (counted or words) and all(ends) and not split_number


def _may_be_one_number(fields: tuple[str, str]) -> bool:
    return re.fullmatch(r"[+-]?[\d.]+,[\d.]+", ",".join(fields).strip()) is not None
