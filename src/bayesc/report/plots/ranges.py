"""Intervals side by side, and curves against a number."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from bayesc.expr import Array
from bayesc.marginals import Marginal
from bayesc.report import numbers
from bayesc.report.plots import canvas
from bayesc.report.plots.canvas import BLUE, RED, literal, styled

_MOST_IN_ORDER = 12  # more are sorted by their medians
_MOST_LABELLED = 120
_MOST_DRAWN = 400


@styled
def forest(variables: Mapping[str, tuple[Sequence[str], Marginal]], level: float = 0.95) -> Figure:
    """For each variable, its elements' labels and marginals."""
    rows = max(len(labels) if len(labels) <= _MOST_LABELLED else 24 for labels, _ in variables.values())
    figure, panels = canvas.panels(len(variables), size=(5.2, 1.0 + rows * (0.28 if rows <= 20 else 0.17)))
    for axes, (name, (labels, marginal)) in zip(panels, variables.items(), strict=True):
        count, marginal = len(labels), marginal.reshape((len(labels),))
        order = np.arange(count)
        if count > _MOST_DRAWN:  # a mean is far cheaper than a median
            order = np.argsort(-marginal.mean())[np.linspace(0, count - 1, _MOST_DRAWN).round().astype(int)]
        wide, narrow = (marginal[order].summaries(share) for share in (level, 0.5))
        medians = np.array([entry["median"] for entry in wide], dtype=float)
        place = np.arange(len(order)) if count <= _MOST_IN_ORDER else (-medians).argsort(kind="stable").argsort()
        thin = 1.0 if count <= _MOST_LABELLED else 0.35
        for entries, share, width in ((wide, level, 1.2), (narrow, 0.5, 3.4)):
            y, lower, upper = np.array(
                [(place[i], *ends) for i, one in enumerate(entries) for ends in one["hdi"]], dtype=float
            ).T
            label = f"{numbers.percent(share)} HDI"
            axes.hlines(
                y, lower, upper, color=BLUE, linewidth=width * thin, alpha=0.5 if entries is wide else 1, label=label
            )
        axes.plot(medians, place, "o", color=BLUE, markerfacecolor="white", markersize=4.5 * thin, label="median")
        axes.set(ylim=(len(order) - 0.4, -0.6), title=literal(name))
        axes.grid(axis="x", color="#e6e6e6")
        axes.set_axisbelow(True)
        axes.tick_params(axis="y", length=0, labelsize=9.5 if rows <= 20 else 8)
        axes.tick_params(axis="x", labeltop=30 < count <= _MOST_LABELLED)
        axes.spines["left"].set_visible(False)
        if count <= _MOST_LABELLED:
            axes.set_yticks(place, map(literal, labels))
        else:
            axes.set(
                yticks=[],
                ylabel=f"{len(order)} of {count:,}, evenly by rank" if count > len(order) else f"all {count}, by rank",
            )
    canvas.legend(figure, panels)
    return figure


@styled
def curves(regressions: Mapping[str, tuple[Array, Array, Array | None, Array | None]]) -> Figure:
    """For each title: a grid of x, a row of the outcome's mean on it for each draw, and any observed x and y."""
    figure, panels = canvas.panels(len(regressions))
    for axes, (title, (x, lines, seen_x, seen_y)) in zip(panels, regressions.items(), strict=True):
        axes.plot(x, np.transpose(lines), color=BLUE, linewidth=0.7, alpha=0.3)[0].set_label("a draw from the prior")
        shown = np.quantile(finite, [0.02, 0.98]) if len(finite := lines[np.isfinite(lines)]) else np.array([0.0, 1.0])
        if seen_x is not None and seen_y is not None:
            some = slice(None, None, len(seen_x) // 2000 + 1)
            axes.plot(seen_x[some], seen_y[some], "o", color=RED, markersize=3, alpha=0.7, label="observed")
            shown = np.append(shown, seen_y)
        margin = 0.05 * np.ptp(shown) or 1.0
        axes.set(title=literal(title), ylim=(shown.min() - margin, shown.max() + margin))
    canvas.legend(figure, panels)
    return figure
