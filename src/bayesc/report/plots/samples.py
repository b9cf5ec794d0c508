"""Pictures of draws: replicated data, chains, and two unknowns together."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesc.expr import Array
from bayesc.report.plots import canvas
from bayesc.report.plots.canvas import BLUE, COLOURS, GREY, RED, literal, styled

_MOST_COUNTS = 40
_FEW_ROWS = 30
_RANK_BINS = 20
_LONGEST_TRACE = 1500
_SHARES = (0.95, 0.8, 0.5)


class Replicated(NamedTuple):
    observed: Array
    replicates: Array  # a row for each draw
    levels: Sequence[str] | None = None  # what the values stand for, if they are categories


@styled
def predictive(outcomes: Mapping[str, Replicated]) -> Figure:
    figure, panels = canvas.panels(len(outcomes))
    for axes, (name, (observed, replicated, levels)) in zip(panels, outcomes.items(), strict=True):
        seen = np.ravel(observed)
        made = np.reshape(replicated, (len(replicated), -1))
        if levels and len(levels) <= _MOST_COUNTS:
            _histograms(axes, seen, made)
            axes.set_xticks(range(len(levels)), map(literal, levels), rotation=45 * (sum(map(len, levels)) > 40))
        elif len(seen) == 1:
            _one_value(axes, seen[0], made.ravel())
        elif len(seen) <= _FEW_ROWS:
            _row_by_row(axes, seen, made)
        else:
            _histograms(axes, seen, made)
        axes.set_title(literal(name))
    canvas.legend(figure, panels)
    return figure


def _edges(seen: Array, made: Array, bins: int) -> Array:
    """Bins over all that was observed and the bulk of what was not; whole numbers fall in their middles."""
    finite = made[np.isfinite(made)]
    far_low, low, high, far_high = np.quantile(
        finite if len(finite) else seen, [0.001, 0.05, 0.95, 0.999], method="nearest"
    )
    lower, upper = min(seen.min(), max(far_low, 2 * low - high - 1)), max(seen.max(), min(far_high, 2 * high - low + 1))
    if (finite == np.round(finite)).all():
        step = 1 if upper - lower < _MOST_COUNTS else np.ceil((upper - lower + 1) / bins)
        return lower - 0.5 + step * np.arange(np.ceil((upper - lower + 1) / step) + 1)
    return np.linspace(lower, upper, bins + 1)


def _one_value(axes: Axes, seen: float, made: Array) -> None:
    edges = _edges(np.array([seen]), made, 30)
    axes.stairs(np.histogram(made, edges)[0], edges, fill=True, color=BLUE, alpha=0.3, label="replicated")
    axes.axvline(seen, color=RED, label="observed")
    canvas.round_ticks(axes)
    canvas.without_heights(axes)


def _row_by_row(axes: Axes, seen: Array, made: Array) -> None:
    rows = np.arange(1, len(seen) + 1)
    for share, width, alpha in ((0.9, 4, 0.25), (0.5, 4, 0.5)):
        ends = np.nanquantile(made, [(1 - share) / 2, (1 + share) / 2], axis=0)
        axes.vlines(rows, *ends, color=BLUE, linewidth=width, alpha=alpha, label=f"{share:.0%} of replicates")
    axes.plot(rows, seen, "o", color=RED, markersize=4.5, label="observed")
    canvas.round_ticks(axes, 10)
    axes.set_xlabel("observation")


def _histograms(axes: Axes, seen: Array, made: Array) -> None:
    edges = _edges(seen, made, int(np.clip(2 * len(seen) ** (1 / 3), 8, 30)))
    counts = np.array([np.histogram(row, edges)[0] for row in made])
    for share, alpha in ((0.9, 0.25), (0.5, 0.35)):
        lower, upper = np.quantile(counts, [(1 - share) / 2, (1 + share) / 2], axis=0)
        axes.stairs(
            upper, edges, baseline=lower, fill=True, color=BLUE, alpha=alpha, label=f"{share:.0%} of replicates"
        )
    axes.plot(
        (edges[1:] + edges[:-1]) / 2, np.histogram(seen, edges)[0], "o", color=RED, markersize=4.5, label="observed"
    )
    canvas.round_ticks(axes)
    axes.set(ylabel="observations", ylim=(0, None))


@styled
def traces(variables: Mapping[str, Array]) -> Figure:
    """For each variable, a row of draws for each chain. Chains that agree have level histograms of their ranks."""
    figure, panels = canvas.panels(2 * len(variables), columns=2, size=(4.4, 1.9))
    for left, right, (key, chains) in zip(panels[::2], panels[1::2], variables.items(), strict=True):
        count, length = chains.shape
        # Ties are broken at random, or else a discrete variable's ranks would follow the order of the chains.
        order = np.lexsort((np.random.default_rng(0).random(chains.size), chains.ravel()))
        ranks = order.argsort().reshape(chains.shape) / chains.size
        shown, edges = np.arange(0, length, length // _LONGEST_TRACE + 1), np.linspace(0, 1, _RANK_BINS + 1)
        for number, (draws, own) in enumerate(zip(chains, ranks, strict=True)):
            colour = COLOURS[number % len(COLOURS)]
            left.plot(shown, draws[shown], color=colour, linewidth=0.4, alpha=0.65, rasterized=True)
            heights = np.histogram(own, edges)[0] * _RANK_BINS / length
            base, unit = count - number - 1, min(0.55, 0.95 / heights.max())
            right.stairs(base + unit * heights, edges, baseline=base, fill=True, color=colour, alpha=0.7)
            right.hlines(base + unit, 0, 1, color=GREY, linewidth=0.7, linestyle="--")
        left.set(title=literal(key), xlim=(0, length))
        right.set(xlim=(0, 1), ylim=(0, count))
        right.set_yticks(np.arange(count) + 0.3, [f"chain {count - i}" for i in range(count)])
        right.tick_params(axis="y", length=0)
    panels[-2].set_xlabel("draw")
    panels[-1].set_xlabel("rank among all chains")
    return figure


@styled
def joint(names: tuple[str, str], draws: Array) -> Figure:
    """From a row of draws for each: the smallest regions that hold given shares of the mass."""
    from scipy import ndimage

    figure, (axes,) = canvas.panels(1, size=(4.8, 4.2))
    draws = draws[:, np.isfinite(draws).all(axis=0)]
    far_low, low, high, far_high = np.quantile(draws, [0.001, 0.025, 0.975, 0.999], axis=1)
    width = np.where(high > low, high - low, 1.0)
    lower, upper = np.maximum(far_low, low - width / 2), np.minimum(far_high, high + width / 2)
    # The view ends where the draws do, so that no region seems to cross a bound.
    lower = np.maximum(lower - width / 20, draws.min(axis=1) - width / 200)
    upper = np.minimum(upper + width / 20, draws.max(axis=1) + width / 200)
    axes.plot(*draws[:, :1500], ".", color=GREY, markersize=2, alpha=0.35, rasterized=True, zorder=0)

    # The density is smoothed across the regression line, not across the axes, so that a thin ridge stays thin.
    x, y = draws[:, ((lower <= draws.T) & (upper >= draws.T)).all(axis=1)]
    slope = np.nan_to_num(np.mean((x - x.mean()) * (y - y.mean())) / x.var())
    residual = y - slope * (x - x.mean())
    if min(len(np.unique(x)), len(np.unique(y))) > _MOST_COUNTS and residual.std() > 1e-9 * y.std():
        counts, across, along = np.histogram2d(x, residual, 90)
        density = ndimage.gaussian_filter(counts, 2.5 * (60_000 / len(x)) ** (1 / 6))
        ranked = np.sort(density, axis=None)[::-1]
        levels = ranked[
            np.minimum(np.searchsorted(ranked.cumsum(), np.multiply(_SHARES, draws.shape[1])), ranked.size - 1)
        ]
        u, v = np.meshgrid((across[1:] + across[:-1]) / 2, (along[1:] + along[:-1]) / 2, indexing="ij")
        for share, level, alpha in zip(_SHARES, levels, (0.18, 0.38, 0.62), strict=True):
            axes.contourf(
                u, v + slope * (u - x.mean()), density, [level, 2 * ranked[0]], colors=BLUE, alpha=alpha * 0.7
            )
            axes.fill([], [], color=BLUE, alpha=alpha, linewidth=0, label=f"{share:.0%}")
        canvas.legend(figure, [axes])
    axes.set(xlim=(lower[0], upper[0]), ylim=(lower[1], upper[1]), xlabel=literal(names[0]), ylabel=literal(names[1]))
    axes.set_title(
        f"correlation {np.corrcoef(draws)[0, 1]:z.2f}" if draws.std(axis=1).all() else "", fontweight="normal"
    )
    return figure
