"""Chooses and computes what a posterior's plots show."""

import inspect
from collections.abc import Callable
from typing import Any

from matplotlib.figure import Figure

from bayesc.errors import MethodError, check_type, meant
from bayesc.fit.groups import FittedGroups
from bayesc.report import files, plots
from bayesc.workbench.pictures import batches, choosing, curves, densities, graph, samples

# The first of each table is its default, unless the answer is a line.
_KINDS: dict[str, Callable[..., Figure]] = {
    "posterior": densities.updating,
    "curve": curves.curve,
    "forest": densities.forest,
    "batches": batches.batches,
    "predictive": samples.predictive,
    "trace": samples.trace,
    "joint": samples.joint,
    "graph": graph.of_posterior,
}
_OF_PRIOR = {"prior": densities.prior, **_KINDS}
_OF_GROUPS: dict[str, Callable[..., Figure]] = {
    "posterior": densities.overlay_of_groups,
    "forest": densities.forest_of_groups,
}


def plot(
    subject: Any, kind: str | None = None, names: Any = None, path: files.File | None = None, **more: Any
) -> Figure:
    """`names` are variables, elements such as `a[Aitkin]`, or expressions."""
    kinds = _OF_GROUPS if isinstance(subject, FittedGroups) else _OF_PRIOR if subject.stands_for == "prior" else _KINDS
    may_be_a_line = not kind and kinds is _KINDS
    kind = kind or next(iter(kinds))
    check_type(kind, str, "the kind of a plot is text", 'name what to draw after it, as in plot("forest", ["a"])')
    if kind not in kinds:
        fix = f"choose one of {', '.join(kinds)}; a variable goes in `names`, and a file in `path`"
        what = f"several fits have no {kind} plot" if kind in _KINDS else f"there is no kind of plot called {kind}"
        raise MethodError(what, fix=meant(kind, kinds, fix))
    known = list(inspect.signature(kinds[kind]).parameters)[2:]
    for option in more.keys() - known:
        raise MethodError(f"a {kind} plot has no option {option}", fix=f"it takes {', '.join(known) or 'none'}")
    if path is not None:
        files.picture_format(path)
    for posterior in subject.values() if isinstance(subject, FittedGroups) else [subject]:
        if posterior.graph.symbolic and kind != "graph":
            raise MethodError("with no data the posterior is a formula, and cannot be drawn", fix="give the data")
    names = choosing.listed(names)
    figure = (curves.by_default(subject, names) if may_be_a_line else None) or kinds[kind](subject, names, **more)
    if path is not None:
        plots.save(figure, path)
    return figure
