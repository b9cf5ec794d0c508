"""Densities: prior, likelihood and posterior; alternatives; and one batch after another."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesc.expr import Array
from bayesc.marginals import Marginal, spell
from bayesc.report import numbers
from bayesc.report.plots import canvas
from bayesc.report.plots.canvas import BLUE, GREY, RED, literal, styled

_POINTS = 400
_MOST_BARS = 120
_TAIL = 0.001


class Updating(NamedTuple):
    """`log_prior` overrides the density of `prior`, which an improper one lacks."""

    posterior: Marginal
    prior: Marginal | None = None
    log_prior: Callable[[Array], Array] | None = None
    has_likelihood: bool = True  # only a parameter has: the data may tell apart the ways to one value of a function


@styled
def updating(
    variables: Mapping[str, Updating | Mapping[str, Marginal]],
    level: float = 0.95,
    size: tuple[float, float] | None = None,
) -> Figure:
    """The likelihood is the posterior over the prior: that of this variable, with the others averaged out.

    It is scaled to the posterior's area. The labelled elements of a vector are overlaid, without their priors.
    """
    figure, panels = canvas.panels(len(variables), size=size)
    for axes, (key, variable) in zip(panels, variables.items(), strict=True):
        if not isinstance(variable, Updating):
            _elements(axes, key, variable, level)
        elif _is_certain(variable.posterior):
            _certain(axes, key, variable.posterior.median())
        else:
            _update(axes, key, variable, level)
    if alone := [axes for axes in panels if not axes.get_legend() and axes.axison]:
        canvas.legend(figure, alone)
    return figure


def _is_certain(marginal: Marginal) -> bool:
    middle = marginal.median()
    return bool(np.isfinite(middle) and (marginal.atom(middle) >= 1 or marginal.sd() == 0))


def _certain(axes: Axes, key: str, value: float) -> None:
    axes.set_title(literal(key))
    axes.text(0.5, 0.5, f"always {value:.6g}", ha="center", va="center", color=BLUE, fontsize=14)
    axes.set_axis_off()


def _elements(axes: Axes, key: str, elements: Mapping[str, Marginal], level: float) -> None:
    _together(axes, key, elements, _colours(list(elements)), level)
    axes.set_ylim(0, axes.get_ylim()[1] * (1.05 + 0.13 * -(-len(elements) // 3)))  # room for the legend
    columns = 3 if max(map(len, elements)) < 14 else 1
    axes.legend(loc="upper right", ncols=columns, handlelength=1.2, columnspacing=1, borderaxespad=0)
    canvas.remark(axes, f"{numbers.percent(level)} HDIs shaded" if len(key) < 28 else "")


def _colours(labels: Sequence[str]) -> dict[str, Any]:
    return dict(zip(labels, canvas.COLOURS if len(labels) <= len(canvas.COLOURS) else _ramp(len(labels)), strict=False))


def _shade(axes: Axes, marginal: Marginal, x: Array, height: Array, hdi: Array, **style: Any) -> None:
    inside = ((x[:, None] >= hdi[:, 0]) & (x[:, None] <= hdi[:, 1])).any(axis=1)
    if _has_bars(marginal, x):
        axes.bar(x[inside], height[inside], np.diff(x).min(initial=1), alpha=0.2, linewidth=0, **style)
    else:
        axes.fill_between(x, height, where=inside, alpha=0.2, linewidth=0, **style)


def _update(axes: Axes, key: str, variable: Updating, level: float) -> None:
    posterior, prior = variable.posterior, variable.prior
    log_prior = variable.log_prior or (prior.log_density if prior else None)
    (summary,) = posterior.summaries(level)
    lower, upper = _bulk(posterior)
    if prior:  # show as much of it as leaves the posterior readable
        start, end = _bulk(prior)
        room = (upper - lower) * (1.2 if end - start < 8 * (upper - lower) else 0.15)
        lower, upper = min(lower, max(start, lower - room)), max(upper, min(end, upper + room))
    hdi = np.array(summary["hdi"], dtype=float)
    x = _points([posterior], lower, upper, hdi.ravel())
    height = _heights(posterior, x)
    tops = [_top(posterior, x, height)]

    if log_prior:
        before = np.exp(log_prior(x))
        if not prior:
            before *= 0.15 * tops[0] / np.interp(summary["median"], x, before)
        _draw(axes, posterior, x, before, color=GREY, linestyle="--", label="prior" if prior else "improper prior")
        shown = [before] if prior else []
        if variable.has_likelihood:
            shown.append(_likelihood(posterior, log_prior, x, np.trapezoid(np.nan_to_num(height, posinf=0), x)))
            _draw(axes, posterior, x, shown[-1], color=RED, linestyle=":", label="likelihood", zorder=3)
        tops += [min(np.nanquantile(np.nan_to_num(each), 0.99), 2 * tops[0]) for each in shown]

    _draw(axes, posterior, x, height, color=BLUE, label="posterior")
    _shade(axes, posterior, x, np.minimum(height, 3 * tops[0]), hdi, color=BLUE, label=f"{numbers.percent(level)} HDI")
    if _marked_atoms(axes, posterior, {summary["mode"], *hdi[hdi[:, 0] == hdi[:, 1], 0]}, 1.05 * max(tops)):
        tops.append(1.1 * max(tops))
    _finish(axes, posterior, x, key, max(tops))
    name = spell(summary, 4) or ""
    canvas.remark(axes, name if len(name) + len(key) < 42 else "")


@styled
def overlay(variables: Mapping[str, Mapping[str, Marginal]]) -> Figure:
    """For each variable, its marginals under several labels."""
    figure, panels = canvas.panels(len(variables))
    labels = list(dict.fromkeys(label for runs in variables.values() for label in runs))
    colours = _colours(labels)
    for axes, (key, runs) in zip(panels, variables.items(), strict=True):
        _together(axes, key, runs, colours)
    canvas.legend(figure, panels)
    return figure


@styled
def batches(variables: Mapping[str, Mapping[str, Marginal]], level: float = 0.95, axis: str = "batch") -> Figure:
    """For each variable, its marginal after each labelled batch: the densities, and the median and HDI in order."""
    figure, panels = canvas.panels(2 * len(variables), columns=2)
    for left, right, (key, steps) in zip(panels[::2], panels[1::2], variables.items(), strict=True):
        labels = list(steps)
        colours = dict(zip(labels, _ramp(len(labels)), strict=True))
        few = [labels[i] for i in np.unique(np.linspace(0, len(labels) - 1, 12).round().astype(int))]
        _together(left, key, {label: steps[label] for label in few}, colours)
        for position, (label, marginal) in enumerate(steps.items()):
            lower, upper = np.transpose(marginal.hdi(level))
            right.vlines([position] * len(lower), lower, upper, color=colours[label])
            right.plot(position, marginal.median(), "o", color=colours[label], markersize=5)
        right.set_xticks([labels.index(label) for label in few], map(literal, few))
        if sum(map(len, few)) > 40:
            right.tick_params(axis="x", labelrotation=45)
        right.set(xlabel=literal(axis), ylabel=literal(key))
        right.set_title(f"median and {numbers.percent(level)} HDI", fontweight="normal")
    return figure


def _together(
    axes: Axes, key: str, runs: Mapping[str, Marginal], colours: Mapping[str, Any], level: float | None = None
) -> None:
    """With a `level`, each HDI is shaded, and is in view however wide."""
    marginals = list(runs.values())
    has_density = not all(each.discrete for each in marginals)
    certain = {label: each.median() for label, each in runs.items() if has_density and _is_certain(each)}
    ends = np.array([_bulk(each) for each in marginals])
    # One vague alternative must not squeeze all the others into a line.
    usual = np.diff(ends)[:, 0] <= 8 * np.median(np.diff(ends))
    hdis = {label: np.array(each.hdi(level), dtype=float) for label, each in runs.items()} if level else {}
    marks = np.concatenate([ends[usual].ravel(), *(hdi[np.isfinite(hdi)] for hdi in hdis.values())])
    x = _points(marginals, marks.min(), marks.max(), marks)
    tops = []
    for label, marginal in runs.items():
        if label in certain:  # it has only its arrow
            axes.plot([], [], color=colours[label], label=canvas.entry(label))
            continue
        height = _heights(marginal, x)
        _draw(axes, marginal, x, height, color=colours[label], label=canvas.entry(label))
        tops.append(_top(marginal, x, height))
        if level:
            _shade(axes, marginal, x, np.minimum(height, 3 * tops[-1]), hdis[label], color=colours[label])
    tops = tops or [1.0]
    for label, marginal in runs.items():  # a spike's arrow reaches the top if it holds all the mass
        if (label in certain or not marginal.discrete) and (mass := marginal.atom(middle := marginal.median())) > 0.01:
            axes.plot([middle] * 2, [0, mass * max(tops)], color=colours[label], marker="^", markevery=[1])
    _finish(axes, marginals[0], x, key, max(tops))


def _ramp(count: int) -> list[Any]:
    return list(mpl.colormaps["viridis"](np.linspace(0.88, 0.0, count) if count > 1 else [0.0]))


def _bulk(marginal: Marginal) -> tuple[float, float]:
    """Where nearly all the mass is, but for a heavy tail; a bound that is near is included. A spike hides no slab."""
    tails = np.array([_TAIL, 0.05]) * (1 if marginal.discrete else (1 - marginal.atom(marginal.median())) or 1)
    far_low, low, high, far_high = np.clip(marginal.quantile([*tails, *(1 - tails[::-1])]), -1e300, 1e300)
    width = (high - low) or (far_high - far_low) or abs(high) / 10 or 1.0
    if marginal.discrete:  # a rare neighbour of a nearly certain value still shows
        width = max(width, min(4, 2 * (far_high - far_low)))
    lower, upper = max(far_low, low - width / 2), min(far_high, high + width / 2)
    least, most = marginal.support()
    if lower == upper:
        return lower - width, upper + width
    return (
        least if lower - least < width / 4 else lower - width / 30,
        most if most - upper < width / 4 else upper + width / 30,
    )


def _points(marginals: Sequence[Marginal], lower: float, upper: float, more: Sequence[float] | Array = ()) -> Array:
    """Evenly spaced, and closer where a marginal has its mass."""
    own = np.concatenate([each.quantile(np.linspace(0.0005, 0.9995, 101)) for each in marginals])
    if not all(each.discrete for each in marginals):
        x = np.concatenate([np.linspace(lower, upper, _POINTS), own, more])
    elif (own == np.round(own)).all():
        x = np.round(np.linspace(lower, upper, _POINTS))
    else:
        x = own
    return np.unique(x[(x >= lower) & (x <= upper)])


def _heights(marginal: Marginal, x: Array) -> Array:
    if marginal.discrete:
        return np.asarray(marginal.density(x))
    least, most = marginal.support()  # a density may have no value on its bound
    inner = np.clip(x, np.nextafter(least, most) + 1e-300, np.nextafter(most, least))
    return np.minimum(marginal.density(np.where((x == least) | (x == most), inner, x)), 1e300)


def _top(marginal: Marginal, x: Array, height: Array) -> float:
    """The peak, or a height that leaves the rest readable if the peak is a pole."""
    if marginal.discrete or (0 < height.argmax() < len(x) - 1 and height.max() < 1e6 / (x[-1] - x[0])):
        return float(height.max())
    even = np.interp(np.linspace(x[0], x[-1], 100)[1:-1], x, height)
    return float(min(height.max(), 1.3 * even.max())) or 1.0


def _likelihood(posterior: Marginal, log_prior: Callable[[Array], Array], x: Array, area: float) -> Array:
    logs = posterior.log_density(x) - log_prior(x)
    known = np.isfinite(logs)
    if posterior.method == "mcmc":  # too few draws lie further out
        known &= np.abs(posterior.cdf(x) - 0.5) < 0.495
    curve = np.where(known, np.exp(logs - logs.max(where=known, initial=-np.inf)), np.nan)
    return curve * area / np.trapezoid(np.nan_to_num(curve), x)


def _has_bars(marginal: Marginal, x: Array) -> bool:
    return marginal.discrete and len(x) <= _MOST_BARS


def _draw(axes: Axes, marginal: Marginal, x: Array, height: Array, **style: Any) -> None:
    if _has_bars(marginal, x):
        style |= {"marker": "o", "markersize": 4 if len(x) < 40 else 2, "linewidth": 0.8}
    axes.plot(x, height, **style)


def _marked_atoms(axes: Axes, marginal: Marginal, candidates: set[float], top: float) -> bool:
    """Draws an arrow at each value that has a probability of its own, and says whether there is one."""
    least = 0.01 if marginal.method == "mcmc" else 0
    atoms = {} if marginal.discrete else {x: mass for x in candidates if (mass := marginal.atom(x)) > least}
    for x, mass in atoms.items():
        axes.plot([x, x], [0, top], color=BLUE, marker="^", markevery=[1])
        axes.annotate(f"probability {mass:.3g}", (x, top), (6, 0), textcoords="offset points", color=BLUE)
    return bool(atoms)


def _finish(axes: Axes, marginal: Marginal, x: Array, key: str, top: float) -> None:
    margin = 0.6 * np.diff(x).min(initial=1) if _has_bars(marginal, x) else 0.005 * (x[-1] - x[0])
    axes.set(xlim=(x[0] - margin, x[-1] + margin), ylim=(0, 1.08 * top or 1), title=literal(key))
    canvas.round_ticks(axes, 6, marginal.discrete)
    if marginal.discrete:
        axes.set_ylabel("probability")
    else:
        canvas.without_heights(axes)
