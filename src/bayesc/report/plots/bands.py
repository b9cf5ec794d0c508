"""A quantity along a number or through time: a line with its bands, and the data."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from bayesc.expr import Array
from bayesc.report import numbers
from bayesc.report.plots import canvas
from bayesc.report.plots.canvas import COLOURS, GREY, RED, literal, styled

_MOST_DOTS = 3000
_FEWEST_JOINED = 4  # fewer points would not show a shape, so each gets a bar


class Band(NamedTuple):
    """`values` is a band of new observations, of which only the outer ends are drawn."""

    x: Array
    quantiles: Array  # a row for each of `shares(level)`
    kind: Literal["fit", "forecast", "values"] = "fit"
    group: str = ""


class Seen(NamedTuple):
    x: Array
    y: Array
    group: str = ""
    estimate: str = ""  # the name of a step function that stands for the data


class Curve(NamedTuple):
    x_label: str
    bands: Sequence[Band]
    data: Sequence[Seen] = ()
    note: str = ""


def shares(level: float) -> Array:
    return np.array([(1 - level) / 2, 0.25, 0.5, 0.75, (1 + level) / 2])


@styled
def bands(curves: Mapping[str, Curve], level: float = 0.95) -> Figure:
    count = len(curves)
    figure, panels = canvas.panels(
        count, 1 if count < 3 else 2, (7.0, 3.6) if count == 1 else (7.0, 2.8) if count == 2 else canvas.SMALL
    )
    groups = dict.fromkeys(band.group for curve in curves.values() for band in curve.bands if band.group)
    colours = {"": COLOURS[0]} | {group: COLOURS[i % len(COLOURS)] for i, group in enumerate(groups)}
    for axes, (title, curve) in zip(panels, curves.items(), strict=True):
        for band in curve.bands:
            colour = RED if band.kind == "forecast" and not band.group else colours[band.group]
            _band(axes, band, colour, numbers.percent(level))
        for seen in curve.data:
            _data(axes, seen, colours[seen.group] if seen.group else "#222222")
        _scale(axes, curve.bands[0].x)
        axes.set(
            title=literal(title), xlabel=literal(curve.x_label) + (f"\n{literal(curve.note)}" if curve.note else "")
        )
    canvas.legend(figure, panels)
    return figure


def _band(axes: Axes, band: Band, colour: str, level: str) -> None:
    x, (lowest, low, median, high, highest) = band.x, band.quantiles
    spread = axes.fill_between if len(x) >= _FEWEST_JOINED else axes.vlines
    style: dict[str, Any] = {"linewidth": 0 if len(x) >= _FEWEST_JOINED else 5}
    if band.kind == "values":
        spread(x, lowest, highest, color=GREY, alpha=0.16, label=f"{level} of new values", zorder=0, **style)
        return
    plain = band.kind == "fit" and not band.group
    if (lowest < highest).any():
        spread(
            x, lowest, highest, color=colour, alpha=0.2, label=f"50% and {level} intervals" if plain else "", **style
        )
        spread(x, low, high, color=colour, alpha=0.28, **style)
    label = canvas.entry(band.group) if band.group else "median" if plain else "predicted"
    axes.plot(
        x, median, "-" if len(x) >= _FEWEST_JOINED else "D", color=colour, markersize=4, linewidth=1.4, label=label
    )


def _data(axes: Axes, seen: Seen, colour: str) -> None:
    if seen.estimate:
        axes.step(seen.x, seen.y, where="post", color=colour, linewidth=1, linestyle="--")
        axes.plot([], [], "--", color=GREY, linewidth=1, label=seen.estimate)
        return
    some, few = slice(None, None, len(seen.x) // _MOST_DOTS + 1), len(seen.x) < 300
    style: dict[str, Any] = {"markersize": 3.5 if few else 2, "alpha": 0.8 if few else 0.4, "markeredgewidth": 0}
    axes.plot(seen.x[some], seen.y[some], "o", color=colour, label="observed", rasterized=not few, **style)


def _scale(axes: Axes, x: Array) -> None:
    axes.grid(axis="y", color="#ececec")
    axes.set_axisbelow(True)
    if x.dtype.kind == "M":
        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=8))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    else:
        canvas.round_ticks(axes, integer=bool((x == np.round(x)).all()))
