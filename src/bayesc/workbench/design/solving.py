"""The least size that meets a target, where power is saw-toothed."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bayesc.errors import SpecError
from bayesc.expr import Array

_FIRST_TRIES = 9


class Target(NamedTuple):
    """The mean of `expression`, times `sign`, must reach `level` times `sign`."""

    expression: str
    sign: int
    level: float


class Solution(NamedTuple):
    least: int | None
    holds_from: int | None


def targets_in(text: str) -> list[Target]:
    """One for each clause of `go >= 0.8 and futile <= 0.05`."""
    clause = re.compile(r"\s*(?:and\s+)?(.+?)\s*([<>])=?\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(?=and\s|$)")
    found, end = [], 0
    while end < len(text) and (match := clause.match(text, end)):
        found.append(Target(match[1], 1 if match[2] == ">" else -1, float(match[3])))
        end = match.end()
    if end < len(text) or not found:
        raise SpecError(f"--target cannot read {text!r}", fix='compare a query with a number, as in "go >= 0.8"')
    return found


def margin_of(targets: Sequence[Target], means: Array) -> float:
    """Not negative where every target is met."""
    margins = [one.sign * (mean - one.level) for one, mean in zip(targets, means, strict=True)]
    return float(np.nan_to_num(np.min(margins), nan=-np.inf))


def solve(margin: Callable[[int], tuple[float, float]], sizes: range) -> Solution:
    """`margin` gives that of a size, and the height that a tooth of the saw may have there.

    Only those sizes are passed over that lie between two which are more than a tooth away on one side of the target.
    """
    known: dict[int, tuple[float, float]] = {}
    fresh = np.unique(np.linspace(0, len(sizes) - 1, _FIRST_TRIES).round().astype(int)).tolist()
    while fresh:
        known |= {place: margin(sizes[place]) for place in fresh}
        places, fresh = sorted(known), []
        for low, high in pairwise(places):
            (one, first_tooth), (other, second_tooth) = known[low], known[high]
            settled = (one >= 0) == (other >= 0) and abs(one) >= first_tooth and abs(other) >= second_tooth
            if high - low > 1 and not settled:
                fresh.append((low + high) // 2)
    met = [place for place in sorted(known) if known[place][0] >= 0]
    last_miss = max((place for place in known if known[place][0] < 0), default=-1)
    return Solution(sizes[met[0]] if met else None, sizes[last_miss + 1] if last_miss + 1 < len(sizes) else None)
