"""The sufficient statistics of an outcome that is yet to be seen, each with its own law."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from bayesc import families
from bayesc.expr import Node, elements_of, ops, substitute, walk
from bayesc.expr.dependence import alike_elements
from bayesc.families import Family, Law, Plain

_MOST_KINDS_OF_ROW = 2000  # each is rewritten on its own, in about 0.1 ms
_MOST_TOTALS = 64  # beyond this, the rows as one vector are the quicker way


class Total(NamedTuple):
    """A sum over some amount of rows, trials or exposure. The sums over two amounts add to that over both."""

    amount: float
    arguments: tuple[Node, ...]  # the same for any amount
    make: Callable[..., Law]  # of an amount and the arguments

    def law(self, amount: float) -> Law:
        return self.make(amount, *self.arguments)


class Statistic(NamedTuple):
    outcome: str
    node: Node
    law: Law
    total: Total | None = None


def statistics_of(name: str, node: Node, law: Law, accumulating: bool) -> list[Statistic]:
    """Totals where they suffice, and else the outcome itself. Statistics that are `accumulating` must all be totals."""
    itself = [Statistic(name, node, law)]
    if node.ndim == 1 and isinstance(law, Plain) and law.family.tally and not law.shape:
        counts = law.family.tally(node.size, *law.args)
        return itself if accumulating else [Statistic(name, ops.unknown(f"counts of {name}", counts.shape), counts)]
    if node.shape and isinstance(law, Plain) and law.family.tells_as_much:
        law = law.family.tells_as_much(*law.args)
    totals = _totals(node, law)
    if totals is None:
        return itself
    if node.size == 1 and not node.shape:
        return [Statistic(name, node, law, totals[0])]
    found = []
    for i, total in enumerate(totals):
        found.append(Statistic(name, ops.unknown(f"total {i} of {name}"), total.law(total.amount), total))
        if total.make is _normal_sum and total.arguments[1].unknowns and total.amount > 1:
            squares = families.GAMMA((total.amount - 1) / 2, 0.5 / total.arguments[1] ** 2)  # about the mean
            found.append(Statistic(name, ops.unknown(f"squares {i} of {name}"), squares))
    return itself if accumulating and len(found) > len(totals) else found


def _totals(node: Node, law: Law) -> list[Total] | None:
    """One for each set of elements whose laws differ only in their amounts."""
    if not isinstance(law, Plain) or law.domain.rank or node.attr in law.unknowns:
        return None
    if not law.family.additive and (widen := law.family.images.get("identity")):
        law = widen(*law.args)
    if not isinstance(law, Plain) or not (law.family.additive or law.family is families.NORMAL):
        return None
    firsts, kinds = alike_elements(law.args, node.shape)
    if len(firsts) > _MOST_KINDS_OF_ROW:
        return None
    amounts: dict[tuple[Node, ...], float] = defaultdict(float)
    make: Callable[..., Law] = law.family if law.family.additive else _normal_sum
    for position, count in sorted(zip(firsts.tolist(), np.bincount(kinds).tolist(), strict=True)):
        first, *rest = (_element(argument, node.shape, position) for argument in law.args)
        if not law.family.additive:
            amounts[first, *rest] += count
        elif not rest:  # as a Poisson's mean is an exposure times a rate
            exposure, rate = ops.split_number(first)
            amounts[rate,] += count * exposure
            make = partial(_at_exposure, law.family)
        elif first.settled:
            amounts[*rest,] += count * float(first.value)
        else:
            return None
    if len(amounts) > _MOST_TOTALS:
        return None
    return [Total(amount, arguments, make) for arguments, amount in amounts.items()]


def _normal_sum(rows: float, mean: Node, sd: Node) -> Law:
    return families.NORMAL(rows * mean, math.sqrt(rows) * sd)


def _at_exposure(family: Family, exposure: float, rate: Node) -> Law:
    return family(exposure * rate)


def _element(argument: Node, shape: tuple[int, ...], position: int) -> Node:
    """With its data as plain numbers, so that equal elements are one node."""
    one = elements_of(argument, shape, position)
    known = (part for part in walk([one], lambda part: not part.settled) if part.settled and not part.shape)
    return substitute(one, {part: ops.number(float(part.value)) for part in known if part.op != "number"})
