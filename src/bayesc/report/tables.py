"""Tables of text, for a terminal or a page."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


class PrintedTable(NamedTuple):
    """`align` has `<` or `>` for each column: by default the first is text and the rest are numbers.

    A row of one cell is a remark, which runs across the columns.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str = "<"

    def text(self) -> str:
        lines = [list(map(printable, row)) for row in (self.header, *self.rows)]
        full = [row for row in lines if len(row) == len(self.header)]
        width_of = len if "".join(map("".join, lines)).isascii() else _width
        widths, sides = [max(map(width_of, column)) for column in zip(*full, strict=True)], self._sides()

        def padded(cell: str, side: str, width: int) -> str:
            gap = " " * (width - width_of(cell))
            return cell + gap if side == "<" else gap + cell

        return "\n".join(["  ".join(map(padded, row, sides, widths)).rstrip() for row in lines])

    def html(self) -> str:
        from html import escape

        # A narrow page sets each row of a wide table as a card, in which each cell is named.
        labels = [f' data-label="{escape(printable(name))}"' for name in self.header]

        def row(cells: Sequence[str], tag: str) -> str:
            span = f' colspan="{len(self.header)}"' if len(cells) < len(self.header) else ""
            sides = ("left" if side == "<" else "right" for side in self._sides())
            return "".join(
                f'<{tag}{span or label} style="text-align:{side}">{escape(printable(cell))}</{tag}>'
                for cell, side, label in zip(cells, sides, labels, strict=False)
            )

        body = "".join(f"<tr>{row(cells, 'td')}</tr>\n" for cells in self.rows)
        return f"<table>\n<thead><tr>{row(self.header, 'th')}</tr></thead>\n<tbody>\n{body}</tbody></table>"

    def without_empty_columns(self) -> "PrintedTable":
        full = [row for row in self.rows if len(row) == len(self.header)]
        used = [i for i, column in enumerate(zip(*full, strict=True)) if any(column)]
        rows = [[row[i] for i in used] if len(row) == len(self.header) else row for row in self.rows]
        return PrintedTable([self.header[i] for i in used], rows, "".join(self._sides()[i] for i in used))

    def _sides(self) -> str:
        return self.align.ljust(len(self.header), ">")


def printable(text: str) -> str:
    """With escapes for the characters that would steer a terminal, or break a line, if a label held them."""
    return text if text.isprintable() else _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)
