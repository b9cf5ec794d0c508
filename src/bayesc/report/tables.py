"""Tables of text, for a terminal or a page."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import compress

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


class PrintedTable:
    """`align` has `<` or `>` for each column: by default the first is text and the rest are numbers.

    A row of one cell is a remark, which runs across the columns. A column with nothing in it is left out.
    """

    def __init__(self, header: Sequence[str], rows: Sequence[Sequence[str]], align: str = "<") -> None:
        width = len(header)
        used = list(map(any, zip(*[row for row in rows if len(row) == width], strict=True)))
        self.header, self._sides = list(compress(header, used)), list(compress(align.ljust(width, ">"), used))
        self.rows = [list(compress(row, used)) if len(row) == width else row for row in rows]

    def text(self) -> str:
        lines = [self.header, *self.rows]
        everything = "".join(map("".join, lines))
        lines = lines if everything.isprintable() else [list(map(printable, row)) for row in lines]
        width_of, full = len if everything.isascii() else _width, [row for row in lines if len(row) == len(self.header)]
        widths = [max(map(width_of, column)) for column in zip(*full, strict=True)]

        def padded(cell: str, side: str, width: int) -> str:
            gap = " " * (width - width_of(cell))
            return cell + gap if side == "<" else gap + cell

        return "\n".join(["  ".join(map(padded, row, self._sides, widths)).rstrip() for row in lines])

    def html(self) -> str:
        from html import escape

        # A narrow page sets each row of a wide table as a card, in which each cell is named.
        labels = [f' data-label="{escape(printable(name))}"' for name in self.header]

        def row(cells: Sequence[str], tag: str) -> str:
            span = f' colspan="{len(self.header)}"' if len(cells) < len(self.header) else ""
            sides = ("left" if side == "<" else "right" for side in self._sides)
            return "".join(
                f'<{tag}{span or label} style="text-align:{side}">{escape(printable(cell))}</{tag}>'
                for cell, side, label in zip(cells, sides, labels, strict=False)
            )

        body = "".join(f"<tr>{row(cells, 'td')}</tr>\n" for cells in self.rows)
        return f"<table>\n<thead><tr>{row(self.header, 'th')}</tr></thead>\n<tbody>\n{body}</tbody></table>"


def printable(text: str) -> str:
    """With escapes for the characters that would steer a terminal, or break a line, if a label held them."""
    return text if text.isprintable() else _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)
