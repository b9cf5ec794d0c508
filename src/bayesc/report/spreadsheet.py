"""An answer as CSV: one row for each element of a variable or a query."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from bayesc.marginals import spell
from bayesc.report.summary import Answer

_DIAGNOSTICS = ("mcse", "ess_bulk", "ess_tail", "r_hat")
TEXT_COLUMNS = ("name", "role", "method", "distribution", "hdi_gaps")
_HEADER = (
    *("name", "role", "method", "distribution", "mean", "sd", "median", "mode"),
    *("eti_lower", "eti_upper", "hdi_lower", "hdi_upper", "hdi_gaps", *_DIAGNOSTICS, "value", "error"),
)


def render(answer: Answer) -> str:
    return table(*cells(answer))


def cells(answer: Answer) -> tuple[Sequence[str], Iterator[list[Any]]]:
    """With `--by`, the group comes first. An HDI of several intervals has its outer ends, and the gaps between."""
    if "groups" in answer:
        rows = ([level, *row] for level, group in answer["groups"].items() for row in _rows(group))
        return [answer["by"], *_HEADER], rows
    return _HEADER, _rows(answer)


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(_inert, header))
    writer.writerows([_inert(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    return out.getvalue()


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text


def _rows(answer: Answer) -> Iterator[list[Any]]:
    for key, entry in answer["variables"].items():
        hdi = entry.get("hdi", [[None, None]])
        gaps = " ".join(f"({hdi[i][1]}, {hdi[i + 1][0]})" for i in range(len(hdi) - 1))
        centre, eti = map(entry.get, ("mean", "sd", "median", "mode")), entry.get("eti", [None, None])
        figures = map(_figure, [*centre, *eti, hdi[0][0], hdi[-1][1]])
        checks = map(_figure, map(entry.get, _DIAGNOSTICS))
        yield [key, entry["role"], entry["method"], spell(entry), *figures, gaps, *checks, None, None]
    blanks = [None] * (len(_HEADER) - 5)
    for key, entry in answer["queries"].items():
        yield [key, "query", entry["method"], *blanks, _figure(entry["value"]), _figure(entry["error"])]


def _figure(value: Any) -> Any:
    return float(value) if isinstance(value, str) else value
