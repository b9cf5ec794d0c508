"""The look that all figures share, and their files."""

import io
import math
import warnings
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayesc.report import files
from bayesc.report.tables import printable

# Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
BLUE, RED = COLOURS[:2]
GREY = "#666666"

SMALL, _ALONE = (4.6, 2.8), (6.0, 3.4)  # a panel's size in inches
_LONGEST_LABEL = 48
_STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "axes.formatter.limits": (-4, 6),
    "figure.constrained_layout.wspace": 0.06,
    "figure.constrained_layout.hspace": 0.06,
    "font.size": 9.5,
    "legend.frameon": False,
    "lines.linewidth": 1.7,
    "svg.fonttype": "none",  # text stays text
    "svg.hashsalt": "bayesc",  # one figure gives one file
    "text.usetex": False,
    "text.parse_math": True,
}

P = ParamSpec("P")
T = TypeVar("T")


def styled(function: Callable[P, T]) -> Callable[P, T]:
    @wraps(function)
    def in_style(*args: P.args, **keywords: P.kwargs) -> T:
        with mpl.rc_context(_STYLE), np.errstate(all="ignore"):
            return function(*args, **keywords)

    return in_style


class Picture(Figure):
    """A figure that a notebook shows, although pyplot does not know of it."""

    def _repr_png_(self) -> bytes:
        return _rendered(self, "png", dpi=100)


def panels(
    count: int, columns: int | None = None, size: tuple[float, float] | None = None
) -> tuple[Figure, list[Axes]]:
    size = size or (_ALONE if count == 1 else SMALL)
    columns = columns or (2 if count == 4 else min(count, 3))
    rows = math.ceil(count / columns)
    figure = Picture(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def literal(label: str) -> str:
    """A user's text, in which a dollar sign starts no formula."""
    text, half = printable(label), _LONGEST_LABEL // 2
    return (text if len(text) <= _LONGEST_LABEL else f"{text[:half]}…{text[-half:]}").replace("$", r"\$")


def legend(figure: Figure, axes: Iterable[Axes]) -> None:
    """One for all the panels, under them."""
    found = {str(line.get_label()): line for each in axes for line in each.get_legend_handles_labels()[0]}
    widths = [0.42 + 0.068 * len(label) for label in found] or [1.0]  # inches
    columns = len(widths) if sum(widths) < figure.get_figwidth() else max(1, int(figure.get_figwidth() / max(widths)))
    figure.set_figheight(figure.get_figheight() + 0.22 * math.ceil(len(found) / columns))
    figure.legend(found.values(), found, loc="outside lower center", ncols=columns, handlelength=1.6, columnspacing=1)


def entry(label: str) -> str:
    """A user's text for a legend, which would skip one that starts with an underscore."""
    return " " * label.startswith("_") + literal(label)


def remark(axes: Axes, text: str) -> None:
    """Across from the title."""
    axes.set_title(text, loc="right", fontweight="normal", fontsize=9.5, color=GREY)


def round_ticks(axes: Axes, most: int = 8, integer: bool = True) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10], integer=integer))


def without_heights(axes: Axes) -> None:
    """The height of a density says little, and its axis takes room."""
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)


def save(figure: Figure, path: files.File) -> None:
    files.write(path, _rendered(figure, files.picture_format(path), dpi=160))


def svg(figure: Figure) -> str:
    """An element for an HTML page."""
    text = _rendered(figure, "svg", dpi=130).decode()
    return text[text.index("<svg") :]


@styled
def _rendered(figure: Figure, kind: str, dpi: int) -> bytes:
    undated: dict[str, Any] = {
        "svg": dict.fromkeys(("Date", "Creator", "Format", "Type")),
        "pdf": {"CreationDate": None},
    }
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        if kind == "svg":  # its viewer supplies the glyphs that matplotlib's font lacks
            warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format=kind, dpi=dpi, metadata=undated.get(kind))
    return buffer.getvalue()
