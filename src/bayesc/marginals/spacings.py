"""A density estimate from the spacings of sorted draws.

The log density is smoothed against normal scores, not against the variable. There it is close to a parabola whatever
the scale, the skew or the bounds, so a wide window does little harm. Separate modes are smoothed separately.
"""

from functools import lru_cache
from itertools import pairwise

import numpy as np
from scipy import special

from bayesc.expr import Array

_NODES = 97
_CELLS = 48
ATOM = 1e3  # stands for the log density of a value that many draws share


def value_at(ordered: Array, rows: Array, p: Array) -> Array:
    """The quantiles of sorted rows, interpolated."""
    last = ordered.shape[1] - 1
    position = np.where((p >= 0) & (p <= 1), p * last, np.nan)
    before = np.minimum(np.fmax(position, 0).astype(np.intp), max(last - 1, 0))
    left, right = ordered[rows, before], ordered[rows, np.minimum(before + 1, last)]
    share, gap = position - before, right - left
    return np.where(np.isfinite(gap), left + share * gap, np.where(share < 0.5, left, right) + 0 * share)


def profile(ordered: Array) -> tuple[Array, Array]:
    """For each row, ascending probabilities and the log density at those quantiles."""
    count = ordered.shape[1]
    edges, shares, smoother = _smoother(count)
    raw = _raw(ordered, edges)
    below, log_densities = np.broadcast_to(shares, (len(ordered), _NODES)), np.nan_to_num(raw) @ smoother
    awkward = np.flatnonzero((raw == ATOM).any(axis=1) | _valleys(raw, _noise(ordered, edges)).any(axis=1))
    if not len(awkward):
        return below, log_densities
    pieced = [_pieced(ordered[row]) for row in awkward]
    extra = max(0, max(len(each) for each, _ in pieced) - _NODES)
    nodes = np.arange(_NODES + extra)  # a shorter profile repeats its last node
    below, log_densities = (each.take(nodes, axis=1, mode="clip") for each in (below, log_densities))
    for row, found in zip(awkward, pieced, strict=True):
        below[row], log_densities[row] = (each.take(nodes, mode="clip") for each in found)
    return below, log_densities


def summit(below: Array, log_densities: Array) -> Array:
    """The probability at which each row is highest, between its nodes. The extremes are too noisy to count."""
    rows = np.arange(len(below))[:, None]
    top = np.where((np.abs(below - 0.5) < 0.495) | (log_densities == ATOM), log_densities, -np.inf).argmax(axis=1)
    near = np.clip(top[:, None] + np.arange(-1, 2), 0, below.shape[1] - 1)
    p, h = below[rows, near].T, log_densities[rows, near].T
    shift = np.clip(np.nan_to_num((h[0] - h[2]) / (2 * (h[0] - 2 * h[1] + h[2]))), -0.5, 0.5)
    return np.where(h[1] == ATOM, (p[1] + p[2]) / 2, p[1] + shift * (p[2] - p[0]) / 2)


@lru_cache(maxsize=32)
def _smoother(count: int) -> tuple[Array, Array, Array]:
    """The ranks that bound cells, the probabilities to estimate at, and the local parabolas from one to the other."""
    cells = min(_CELLS, max(1, count // 12))
    ranks = np.round((count - 1) * np.sin(np.linspace(0, np.pi / 2, cells + 1)) ** 2)
    edges = np.unique(
        np.where(np.minimum(ranks, count - 1 - ranks) < 8, np.round(ranks / max(count - 1, 1)) * (count - 1), ranks)
    ).astype(np.intp)
    if len(edges) < 2:
        edges = np.zeros(2, dtype=np.intp)
    reach = -special.ndtri(1 / (count + 1))
    scores = np.linspace(-reach, reach, _NODES)
    bounds = special.ndtri((edges + 1) / (count + 1))
    sizes = np.maximum(np.diff(edges), 1)
    centres = (bounds[1:] + bounds[:-1]) / 2
    gaps = centres - scores[:, None]
    weights = sizes * np.exp(-((gaps / (2.4 * count ** (-1 / 9))) ** 2) / 2) + 1e-9
    design = gaps[..., None] ** np.arange(min(3, len(centres)))
    smoother = np.linalg.solve(
        np.einsum("nci,nc,ncj->nij", design, weights, design), design.transpose(0, 2, 1) * weights[:, None]
    )[:, 0]
    shares = special.ndtr(scores)
    shares[0], shares[-1] = 0.0, 1.0
    return edges, shares, smoother.T


def _raw(ordered: Array, edges: Array) -> Array:
    """The log density in each cell."""
    sizes = np.maximum(np.diff(edges), 1)
    ends = ordered[:, edges]
    widths = np.where(ends[:, 1:] == ends[:, :-1], 0, np.diff(ends, axis=1))  # an atom may lie at infinity
    return np.minimum(special.digamma(sizes) - np.log(ordered.shape[1] * widths), ATOM)


def _noise(ordered: Array, edges: Array) -> Array:
    """The standard error of that. A sampler that repeats its draws has fewer than it seems to."""
    repeats = np.array([[np.count_nonzero(row[1:] == row[:-1])] for row in ordered]) / max(ordered.shape[1] - 1, 1)
    return np.sqrt((1 + repeats) / (1 - repeats + 1e-9) / np.maximum(np.diff(edges), 1))


def _noise_of_runs(ordered: Array, edges: Array) -> Array:
    """The same for one row, from each cell's own repeats: a chain that sticks in one place makes no mode there."""
    lengths = np.unique(ordered, return_counts=True)[1]
    squares = np.diff(np.repeat(lengths, lengths).cumsum()[edges])  # each draw counts as often as it is repeated
    return np.sqrt(squares) / np.maximum(np.diff(edges), 1)


def _valleys(raw: Array, noise: Array) -> Array:
    """How far each cell lies below higher ones on both sides, beyond any doubt; 0 if it does not."""
    surely = raw - 3 * noise
    left, right = np.fmax.accumulate(surely, axis=1), np.fmax.accumulate(surely[:, ::-1], axis=1)[:, ::-1]
    return np.fmax(np.minimum(left, right) - raw - 3 * noise, 0.0)


def _pieced(ordered: Array) -> tuple[Array, Array]:
    """The profile of one row that has atoms or several modes."""
    count = len(ordered)
    if ordered[0] == ordered[-1]:
        return _smoother(count)[1], np.full(_NODES, ATOM)
    steps = np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1], True])
    shared = np.diff(steps) >= min(count, max(8, count // 100))
    cuts = sorted({0, count, *steps[:-1][shared].tolist(), *steps[1:][shared].tolist()})
    below: list[Array] = []
    log_densities: list[Array] = []
    for start, stop in (piece for ends in pairwise(cuts) for piece in _modes(ordered, *ends)):
        edges, shares, smoother = _smoother(stop - start)
        raw = _raw(ordered[None, start:stop], edges)[0]
        if ordered[start] == ordered[stop - 1] and (stop - start >= 8 or count < 8):
            log_density = np.full(_NODES, ATOM)
        else:
            finite = raw[np.abs(raw) < ATOM]
            log_density = np.clip(raw, finite.min(initial=0), finite.max(initial=-ATOM)) @ smoother + np.log(
                (stop - start) / count
            )
        if start:  # the gap between two pieces, which is some times wider than its neighbours by chance alone
            gap = min(log_densities[-1][-1], log_density[0], np.log(8 / count / (ordered[start] - ordered[start - 1])))
            below.append(np.array([start - 1, start]) / (count - 1))
            log_densities.append(np.full(2, max(gap, -ATOM)))
        below.append((start + shares * (stop - start - 1)) / max(count - 1, 1))
        log_densities.append(log_density)
    return np.concatenate(below), np.concatenate(log_densities)


def _modes(ordered: Array, start: int, stop: int) -> list[tuple[int, int]]:
    """A range of ranks, cut at the widest gap of each valley."""
    piece, edges = ordered[None, start:stop], _smoother(stop - start)[0]
    raw, noise = _raw(piece, edges), np.maximum(_noise(piece, edges), _noise_of_runs(piece[0], edges))
    depth = _valleys(np.where(raw < ATOM, raw, np.nan), noise)[0]
    if not depth.any():
        return [(start, stop)]
    first, last = edges[depth.argmax() : depth.argmax() + 2]
    cut = start + first + 1 + int(np.diff(piece[0, first : last + 1]).argmax())
    return _modes(ordered, start, cut) + _modes(ordered, cut, stop)
