"""A model's graph, in layers from its priors down to its data (Sugiyama's method, with barycentres)."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, Patch
from matplotlib.path import Path

from bayesc.report.plots import canvas
from bayesc.report.plots.canvas import BLUE, GREY, RED, literal, styled

_LOOKS: dict[str, dict[str, Any]] = {
    "integrated out": {"facecolor": "#e3f1fa", "edgecolor": BLUE, "linestyle": "--"},
    "closed form": {"facecolor": "#e3f1fa", "edgecolor": BLUE},
    "on a grid": {"facecolor": "#fdf3dc", "edgecolor": "#b57d00"},
    "sampled": {"facecolor": "#fce9dc", "edgecolor": RED},
    "observed": {"facecolor": "#d5d5d5", "edgecolor": "#333333"},
    "predicted": {"facecolor": "white", "edgecolor": "#333333"},
    "computed": {"facecolor": "white", "edgecolor": "#aaaaaa", "linestyle": ":"},
    "given": {"facecolor": "none", "edgecolor": "none"},
}
_LAYER, _GAP, _LETTER, _HALF_HEIGHT = 0.95, 0.25, 0.078, 0.23  # inches
_SWEEPS = 4


class Vertex(NamedTuple):
    label: str
    note: str
    kind: str  # a key of _LOOKS
    parents: Sequence[str]


@styled
def diagram(vertices: Mapping[str, Vertex]) -> Figure:
    """Each vertex comes after its parents."""
    depth = _depths(vertices)
    # An edge that passes a layer takes a place of its own there, so that it runs through no vertex.
    routes: list[list[Hashable]] = [
        [parent, *((parent, name, layer) for layer in range(depth[parent] + 1, depth[name])), name]
        for name, vertex in vertices.items()
        for parent in vertex.parents
    ]
    for route in routes:
        depth |= {stop: depth[route[0]] + i for i, stop in enumerate(route)}
    widths: dict[Hashable, float] = {
        name: 0.2 + _LETTER * max(len(literal(one.label)), len(literal(one.note))) for name, one in vertices.items()
    }
    x = _across(depth, routes, widths)
    left, right = (end(x[one] + side * widths.get(one, 0) / 2 for one in x) for end, side in ((min, -1), (max, 1)))
    width, height = max(right - left + 0.4, 5.2), max(depth.values()) * _LAYER + 0.7

    figure = canvas.Picture(figsize=(width, height + 0.4))
    axes = figure.add_axes((0, 0.4 / (height + 0.4), 1, height / (height + 0.4)))
    axes.set(xlim=((left + right - width) / 2, (left + right + width) / 2), ylim=(height - 0.35, -0.35))
    axes.set_axis_off()
    for name, vertex in vertices.items():
        text = "\n".join(literal(line) for line in (vertex.label, vertex.note) if line)
        box = {"boxstyle": "round,pad=0.35", "linewidth": 1.2} | _LOOKS[vertex.kind]
        axes.text(x[name], depth[name] * _LAYER, text, ha="center", va="center", bbox=box, gid=vertex.kind)
    for route in routes:
        first, last = (_HALF_HEIGHT if vertices[str(end)].note else 0.15 for end in (route[0], route[-1]))
        points = np.array(
            [(x[stop], depth[stop] * _LAYER + side * _HALF_HEIGHT) for stop in route for side in (-1, 1)]
        )[1:-1]
        points[[0, -1], 1] += first - _HALF_HEIGHT, _HALF_HEIGHT - last
        for end, neighbour, stop in ((0, 1, route[0]), (-1, -2, route[-1])):  # edges fan out along a box
            points[end, 0] += np.clip(
                0.2 * (points[neighbour, 0] - points[end, 0]), -widths[stop] / 3, widths[stop] / 3
            )
        axes.add_patch(
            FancyArrowPatch(
                path=Path(points), arrowstyle="-|>", mutation_scale=11, color=GREY, fill=False, linewidth=0.9
            )
        )
    kinds = [kind for kind in _LOOKS if kind != "given" and any(one.kind == kind for one in vertices.values())]
    handles = [Patch(label=kind, **_LOOKS[kind]) for kind in kinds]
    figure.legend(handles=handles, loc="lower center", ncols=int(width / 1.25), handlelength=1.3, columnspacing=1)
    return figure


def _depths(vertices: Mapping[str, Vertex]) -> dict[Hashable, int]:
    """As far down as its parents force it, and then a vertex with children sinks to just above the first of them."""
    depth: dict[Hashable, int] = {}
    children = defaultdict(list)
    for name, vertex in vertices.items():
        depth[name] = max((depth[parent] + 1 for parent in vertex.parents), default=0)
        for parent in vertex.parents:
            children[parent].append(name)
    for name in reversed(list(vertices)):
        depth[name] = min((depth[child] - 1 for child in children[name]), default=depth[name])
    return depth


def _across(
    depth: Mapping[Hashable, int], routes: Sequence[Sequence[Hashable]], widths: Mapping[Hashable, float]
) -> dict[Hashable, float]:
    """Each layer in turn moves toward the mean of its neighbours, and is then spread until nothing overlaps."""
    neighbours, layers = defaultdict(list), defaultdict(list)
    for upper, lower in (pair for route in routes for pair in pairwise(route)):
        neighbours[upper].append(lower)
        neighbours[lower].append(upper)
    for stop, layer in depth.items():
        layers[layer].append(stop)
    x = dict.fromkeys(depth, 0.0)
    for layer in [*sorted(layers), *sorted(layers, reverse=True)] * _SWEEPS:
        wanted = {stop: float(np.mean([x[other] for other in neighbours[stop]] or [0])) for stop in layers[layer]}
        order = sorted(wanted, key=wanted.__getitem__)
        room = np.array([widths.get(stop, 0) + _GAP for stop in order])
        packed = np.cumsum(room) - room / 2
        shifts = np.array([wanted[stop] for stop in order]) - packed
        shifts = (np.maximum.accumulate(shifts) + np.minimum.accumulate(shifts[::-1])[::-1]) / 2  # so that they rise
        x.update(zip(order, packed + shifts, strict=True))
    return x
