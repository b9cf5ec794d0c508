"""Marginals in plain Python values, as strict JSON can hold them, and their names as a spec would write them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesc import families
from bayesc.expr import Array
from bayesc.lazy import uncollected

if TYPE_CHECKING:
    from bayesc.marginals.marginal import Marginal


def plain(values: Array, integer: bool = False) -> Any:
    """Nested lists, with "inf" and "-inf" for the infinities and None for what is undefined."""
    finite = np.isfinite(values)
    if finite.all():
        return (values.astype(np.int64) if integer and np.abs(values).max() < 2**53 else values + 0.0).tolist()
    result = np.array(values, dtype=object)
    result[np.isnan(values)], result[values == np.inf], result[values == -np.inf] = None, "inf", "-inf"
    return result.tolist()


def names(family: str, params: Mapping[str, Array]) -> list[dict[str, Any]]:
    """From arguments that have the elements in their first axis."""
    rows = zip(*map(plain, params.values()), strict=True)
    return [{"family": family, "params": dict(zip(params, row, strict=False))} for row in rows]


@uncollected()
def entries(marginal: Marginal, level: float) -> list[dict[str, Any]]:
    points, mode, hdi = marginal.positions(level)
    method, integer = marginal.method, marginal.integer
    columns = (
        marginal.family_entries() if method == "exact" else [{}] * marginal.size,
        *map(plain, marginal.mean_and_sd()),
        plain(points[1], integer),
        plain(mode, integer),
        plain(points[::2].T, integer),
        hdi.grouped(plain(np.array(hdi[1:]).T, integer), marginal.size),
    )
    return [
        {"method": method, **name, "mean": mean, "sd": sd, "median": median, "mode": mode, "eti": eti, "hdi": hdi}
        for name, mean, sd, median, mode, eti, hdi in zip(*columns, strict=True)
    ]


def spell(entry: Mapping[str, Any], digits: int = 12) -> str | None:
    """An entry's `family` and `params`, which may be formulas, as text that parses back. None if it has no name."""
    if "family" not in entry:
        return None
    name, params = entry["family"], entry["params"]
    family = None if name in families.WRAPPERS else families.find(name)
    count = family.positional(params) if family else len(params.keys() & {"base", "value", "weights", "components"})
    texts = ((key, None if value is None else _spell_value(value, digits)) for key, value in params.items())
    written = [text if place < count else f"{key}={text}" for place, (key, text) in enumerate(texts) if text]
    return f"{name}({', '.join(written)})"


def _spell_value(value: Any, digits: int) -> str:
    if isinstance(value, Mapping):
        return spell(value, digits) or "?"
    if isinstance(value, list):
        return f"[{', '.join(_spell_value(each, digits) for each in value)}]"
    if isinstance(value, str):
        return value
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:.{digits}g}"
