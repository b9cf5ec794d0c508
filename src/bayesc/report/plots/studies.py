"""Answers against a setting that is varied, and a study's stopping boundary."""

from collections.abc import Collection, Mapping, Sequence
from itertools import cycle
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayesc.report.plots import canvas
from bayesc.report.plots.canvas import COLOURS, literal, styled

Curves: TypeAlias = dict[str, list[tuple[Any, ...]]]  # by label, the points: x, y and perhaps the ends of its interval
Boundary: TypeAlias = tuple[str, Sequence[float], Sequence[Mapping[str, Any]]]  # a name, its looks, and their runs


@styled
def sweep(
    along: str, queries: Mapping[str, Curves], chances: Collection[str] = (), boundary: Boundary | None = None
) -> Figure:
    """A panel for each query. Those that are `chances` share the scale from 0 to 1."""
    figure, panels = canvas.panels(len(queries) + bool(boundary))
    for axes, (key, curves) in zip(panels, queries.items(), strict=False):
        settings = [point[0] for points in curves.values() for point in points]
        named = any(isinstance(x, str) for x in settings)
        for (label, points), colour in zip(curves.items(), cycle(COLOURS)):
            x, *figures = zip(*(points if named else sorted(points, key=itemgetter(0))), strict=True)
            (y, *ends), places = np.array(figures, float), [literal(str(one)) for one in x] if named else x
            marks = ("o" if len(x) <= 30 else "") + ("" if named else "-")
            axes.plot(places, y, marks or "o", color=colour, markersize=4, label=canvas.entry(label) or None)
            if ends:
                axes.fill_between(places, *ends, color=colour, alpha=0.2, linewidth=0)
        axes.set(title=literal(f"chance of {key}" if key in chances else key), xlabel=literal(along))
        if not named:
            axes.locator_params(axis="x", nbins=6)
            if 0 < 30 * min(settings) < max(settings) and np.median(settings) < max(settings) / 4:
                axes.set_xscale("log")
        axes.grid(axis="y", color="#e6e6e6")
        if key in chances:
            axes.set_ylim(-0.02, 1.02)
    if any(label for curves in queries.values() for label in curves):
        canvas.legend(figure, panels[:1])
    if boundary:
        _boundary(panels[-1], *boundary)
    return figure


def _boundary(axes: Axes, name: str, looks: Sequence[float], runs_at: Sequence[Mapping[str, Any]]) -> None:
    """At each look, a bar over the counts at which each decision holds."""
    runs = [(run, one["range"][1]) for one in runs_at for own in one["decisions"].values() for run in own]
    top = 1.5 * max((end for run, most in runs for end in run if end not in (None, most)), default=1) + 1
    for key, colour in zip(runs_at[0]["decisions"], cycle(COLOURS)):
        bars = [
            (size, first - 0.5, (top if last is None else last) + 0.5)
            for size, one in zip(looks, runs_at, strict=True)
            for first, last in one["decisions"][key]
        ]
        if bars:
            axes.vlines(*zip(*bars, strict=True), color=colour, linewidth=7, alpha=0.8, label=canvas.entry(key))
    axes.set(title="boundary", xlabel=literal(name), ylabel=literal(runs_at[0]["count"]), ylim=(-0.5, top))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    if len(looks) <= 10:
        axes.set_xticks(looks)
    if runs:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
