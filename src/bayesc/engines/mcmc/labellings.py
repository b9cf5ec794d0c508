"""Draws from one labelling of a symmetric model stand for all the others.

Folding takes each draw to its labelling nearest a reference. The folded draws are checked, and give the evidence of
one labelling; the answer gives each draw a labelling at random.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from bayesc.expr import Array
from bayesc.plan.alike import alike_terms, may_have_modes
from bayesc.plan.part import Part
from bayesc.plan.symmetry import Blocks, Symmetry, Values, swapped_along_long_axes

MOST_LABELLINGS = 5040  # of seven parts
_MOST_LEAPT = 24  # with more, the modes are too many for a proposal, unless they merge as like groups' effects do
_ELEMENTS_AT_ONCE = 1 << 22
_LOOKED_AT = 200  # draws of each chain


class TooManyLabellings(Exception):
    """Its argument is the names of the unknowns that are swapped."""


class LabelSearch:
    """Keeps what it has found out about a part, from one batch of draws to the next."""

    def __init__(self, part: Part) -> None:
        self._part, self._blocks, self.curved = part, Blocks(part), may_have_modes(part)
        # Where the density is log-concave in all that a swap moves, its labellings are one mode.
        self.possible = any(free.name in self.curved for free in self._blocks.free)
        self._symmetry: Symmetry | None = None

    @cached_property
    def alike(self) -> list[int]:
        """The size of each set of terms that could trade roles."""
        return alike_terms(self._part, self.curved) if self.curved else []

    def among(self, draws: Values, chains: int, leaping: bool = False) -> Labellings | None:
        """None if there is no symmetry, or none that the chains do not cover already.

        Chains that are `leaping` between modes can seem to cover them all, and miss one.
        """
        if names := swapped_along_long_axes(self._part, self.curved, draws, chains):
            raise TooManyLabellings(", ".join(names))
        if not self.possible:
            return None
        length = next(iter(draws.values())).shape[-1] // chains
        most = int(np.clip(_ELEMENTS_AT_ONCE // (chains * self._blocks.ends[-1]), 20, _LOOKED_AT))
        chosen = (np.arange(chains)[:, None] * length + np.arange(0, length, -(-length // most))).ravel()
        some = {name: x[..., chosen] for name, x in draws.items()}
        self._symmetry = self._symmetry or Symmetry(self._part, self._blocks, some)
        swaps = self._symmetry.swaps(some, chains, every=leaping)
        if leaping and swaps and len(_generated(swaps)) > _MOST_LEAPT:
            self._symmetry = None
            return self.among(draws, chains)
        return Labellings(self._blocks, swaps, some) if swaps else None


class Labellings:
    """They are numbered from 0, which changes nothing."""

    def __init__(self, blocks: Blocks, swaps: list[Array], draws: Values) -> None:
        self._blocks = blocks
        if len(group := _generated(swaps)) > MOST_LABELLINGS:
            rows = np.flatnonzero(blocks.of_rows(swaps[0]) != blocks.of_rows(group[0]))
            owners = np.unique(np.searchsorted(blocks.ends, rows, "right") - 1)
            raise TooManyLabellings(", ".join(blocks.free[owner].name for owner in owners))
        self._orders = np.array([blocks.of_rows(swap) for swap in group])
        self.count = len(self._orders)
        folded = joined = blocks.joined(draws)
        reference = joined[:, 0]
        for _ in range(4):  # as in k-means. Rows that can be swapped must share a scale, or folding would not tile
            weights = reference / np.maximum(folded.var(1)[self._orders].mean(0), 1e-300)
            weights[(self._orders == self._orders[0]).all(0)] = 0
            self._scores = np.zeros(self._orders.shape)
            np.put_along_axis(self._scores, self._orders, weights[None], 1)
            folded = self._reordered(joined, self._nearest(joined))
            reference = folded.mean(1)

    def nearest(self, values: Values) -> Array:
        """For each point, the labelling that folds it."""
        return self._nearest(self._blocks.joined(values))

    def relabelled(self, values: Values, which: Array) -> Values:
        return values | self._blocks.parted(self._reordered(self._blocks.joined(values), which))

    def _nearest(self, joined: Array) -> Array:
        step = max(1, _ELEMENTS_AT_ONCE // self.count)
        return np.concatenate(
            [(self._scores @ joined[:, k : k + step]).argmax(0) for k in range(0, joined.shape[1], step)]
        )

    def _reordered(self, joined: Array, which: Array) -> Array:
        return np.take_along_axis(joined, self._orders[which].T, 0)


def _generated(swaps: list[Array]) -> list[Array]:
    """Every product of the swaps, beginning with none; or enough of them to pass `MOST_LABELLINGS`."""
    found = [np.arange(len(swaps[0]))]
    seen = {found[0].tobytes()}
    for known in found:
        for product in (known[swap] for swap in swaps):
            if product.tobytes() not in seen:
                seen.add(product.tobytes())
                found.append(product)
        if len(found) > MOST_LABELLINGS:
            break
    return found
