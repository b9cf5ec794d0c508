"""An answer as `bayesc run` prints it."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bayesc.marginals import Marginal
from bayesc.report import summary
from bayesc.report.summary import LONGEST_VECTOR, Answer
from bayesc.report.tables import printable

_BARS = " ▁▂▃▄▅▆▇█"
_BINS = 16


def render(answer: Answer, marginal_of: Callable[[str], Marginal] | None = None) -> str:
    """Given `marginal_of`, which takes a key of the answer's variables, each row gets a sketch of its density."""
    if answer["method"] == "symbolic":
        formulas = summary.formulas(answer)
        width = max((len(formula) for formula, rule in formulas if rule), default=0)
        lines = [f"{formula:{width}}        {rule}".rstrip() for formula, rule in formulas]
        lines += [line for line in summary.methods(answer) if "not conjugate" in line]
        return _lines(lines + [f"warning: {text}" for text in answer["warnings"]])
    tables = (
        summary.variables(answer, LONGEST_VECTOR, marginal_of and partial(_sketches, answer, marginal_of)),
        summary.queries(answer, LONGEST_VECTOR),
    )
    blocks = (
        _lines(summary.methods(answer)),
        *(table.text() for table in tables if table.rows),
        _lines([f"{name}: {text}" for name, text in summary.facts(answer)]),
    )
    return "\n\n".join(filter(None, blocks))


def _lines(lines: list[str]) -> str:
    return "\n".join(map(printable, lines))


def _sketches(answer: Answer, marginal_of: Callable[[str], Marginal], keys: list[str]) -> list[str]:
    """The elements of a vector share one axis, so that they can be compared."""
    ends = np.array([answer["variables"][key]["eti"] for key in keys], dtype=float)
    lower, upper = ends.min(), ends.max()
    if not (np.isfinite(ends).all() and lower < upper):
        return [""] * len(keys)
    marginals = [marginal_of(key) for key in keys]
    least, most = np.array([each.support() for each in marginals]).T
    lower, upper = max(lower - (upper - lower) / 5, least.min()), min(upper + (upper - lower) / 5, most.max())
    if all(each.discrete for each in marginals):  # each bar must cover as many values as the next
        step = np.ceil((upper - lower + 1) / _BINS)
        edges = np.ceil(lower) - 0.5 + step * np.arange(np.ceil((upper - lower + 1) / step) + 1)
    else:
        edges = np.linspace(np.nextafter(lower, -np.inf), upper, _BINS + 1)
    return [_bars(np.diff(each.cdf(edges))) for each in marginals]


def _bars(masses: np.ndarray) -> str:
    heights = np.ceil(masses / max(masses.max(), 1e-300) * (len(_BARS) - 1) - 0.1).astype(int)
    return "".join(_BARS[max(height, 0)] for height in heights)
