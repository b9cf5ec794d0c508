"""A family with its arguments."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from math import inf
from typing import TYPE_CHECKING

import numpy as np

from bayesc.expr import Array, Node, Operand, Shape, numeric, ops
from bayesc.expr.reuse import reused
from bayesc.families.domains import Domain
from bayesc.families.laws.law import Drawing, Law, Mapper, narrowed, slacks
from bayesc.families.nodes import choose, is_always, is_infinite, node, rounded_up

if TYPE_CHECKING:
    from bayesc.families.family import Family, Spelling

_NO_NAMES: frozenset[str] = frozenset()
_TINY = np.finfo(float).tiny


@lru_cache(maxsize=256)
def _traced_density(family: Family) -> Callable[..., Node]:
    return reused(lambda *args: node(family.log_density(ops, *args)))


class Plain(Law):
    """`args` are canonical and in order; `written` holds them as they were given, in `family.keywords`' domains."""

    def __init__(self, family: Family, args: Sequence[Operand], keywords: Mapping[str, Operand] | None = None) -> None:
        keywords = keywords or {}
        self.family, self.name = family, family.name
        names = list(family.arguments)
        spellings: list[Spelling] = []
        if len(args) > len(names) or names[len(args) :] != list(keywords):
            names, spellings = family.bind(len(args), list(keywords))
        self.written = dict(zip(names, map(node, [*args, *keywords.values()]), strict=True))
        self._unknowns = _NO_NAMES.union(*[value.unknowns for value in self.written.values()])
        known = dict(self.written)
        for form in spellings:
            known.update(zip(form.gives, form.convert(ops, *(self.written[key] for key in form.takes)), strict=True))
        self.args: tuple[Node, ...] = tuple(known[name] for name in family.arguments)
        self._traced = next((form.direct for form in spellings if form.direct), family)
        self._traced_args = [known[name] for name in self._traced.arguments]

    def keywords(self) -> dict[str, Node]:
        return self.written

    @property
    def domains(self) -> Mapping[str, Domain]:
        return self.family.keywords

    @property
    def domain(self) -> Domain:
        family = self.family
        return narrowed(family.support, *self.bounds()) if family.bounds and not family.periodic else family.support

    @property
    def shape(self) -> Shape:
        size = max((part.shape[-1] for part, rank in self.ranked_nodes() if rank and part.ndim), default=1)
        return super().shape + (size,) * self.family.support.rank

    @property
    def unknowns(self) -> frozenset[str]:
        return self._unknowns

    def nodes(self) -> list[Node]:
        return list(self.written.values())

    def log_density(self, x: Node) -> Node:
        density = _traced_density(self._traced)(x, *self._traced_args)
        shape = ops.joint_shape(density.shape, x.shape[: x.ndim - self.family.support.rank])
        return density if density.shape == shape else ops.broadcast(density, shape)

    def bounds(self) -> tuple[Node, Node]:
        lower, upper = self.family.limits(ops, *self.args)
        return node(lower), node(upper)

    def map_ranked(self, function: Mapper) -> Plain:
        return Plain(self.family, (), self._mapped_keywords(function))

    def support_constraints(self, x: Node) -> list[Node]:
        family, found = self.family, []
        if family.bounds and not family.periodic:
            lower, upper = family.bounds(ops, *self.args)
            fixed_lower = not isinstance(lower, Node) and lower == family.support.lower
            found += slacks(x, node(-inf if fixed_lower else lower), node(upper))
        if family.total:
            excess = ops.total_last(x) - family.total(ops, *self.args)
            found += [excess, -excess]
        return found

    def argument_constraints(self) -> list[Node]:
        found = [condition.slack(ops, *self.args) for condition in self.family.conditions]
        return [slack for slack in (*found, *super().argument_constraints()) if slack.unknowns]

    def log_mass(self, lower: Operand, upper: Operand) -> Node:
        if self.family.support.rank:
            return super().log_mass(lower, upper)
        tails, args, (least, most) = self._traced.tails_or_quadrature, self._traced_args, self.bounds()
        lower, upper = node(lower), node(upper)
        from_start = (is_infinite(lower) and is_always(lower < 0)) or is_always(lower <= least)
        to_end = (is_infinite(upper) and is_always(upper > 0)) or is_always(upper >= most)
        if from_start:
            return node(0) if to_end else tails.traced_log_cdf(upper, *args)
        if self.family.support.discrete:
            lower = rounded_up(lower) - 1
        above_lower = tails.traced_log_sf(lower, *args)
        if to_end:
            return above_lower
        below_upper = tails.traced_log_cdf(upper, *args)
        on_left = below_upper < above_lower  # subtract within the smaller tail, where no digit is lost
        whole = choose(on_left, below_upper, above_lower)
        cut = choose(on_left, tails.traced_log_cdf(lower, *args), tails.traced_log_sf(upper, *args))
        return ops.where(cut < whole, whole + ops.log1mexp(cut - whole), -inf)

    def arguments_at(self, drawing: Drawing) -> list[Array]:
        return [drawing.array(x, one.rank) for x, one in zip(self.args, self.family.arguments.values(), strict=True)]

    def draw_between(self, drawing: Drawing, lower: Node, upper: Node) -> Array:
        family, size = self.family, drawing.size
        domains, args = family.arguments.values(), self.arguments_at(drawing)
        valid = np.ones(size, bool)
        for arg, domain in zip(args, domains, strict=True):
            valid &= domain._replace(lower_included=True, upper_included=True).contains(arg)
        # A positive argument may have underflowed to 0, which NumPy's generators refuse.
        args = [
            np.maximum(arg, _TINY) if domain.lower == 0 and not domain.lower_included else arg
            for arg, domain in zip(args, domains, strict=True)
        ]
        for condition in family.conditions:
            valid &= condition.slack(numeric, *args) >= 0
        low, high = drawing.array(lower), drawing.array(upper)
        if valid.all():
            return self._draw(drawing.rng, size, args, low, high)
        drawn = np.full(size + self.shape[len(self.shape) - family.support.rank :], np.nan)
        if valid.any():
            low, high, *args = (np.broadcast_to(a, size + a.shape[len(size) :])[valid] for a in (low, high, *args))
            drawn[valid] = self._draw(drawing.rng, low.shape, args, low, high)
        return drawn

    def _draw(self, rng: np.random.Generator, size: Shape, args: list[Array], lower: Array, upper: Array) -> Array:
        if self.family.draw and np.isinf(lower).all() and np.isinf(upper).all():
            return self.family.draw(rng, size, *args)
        return self.family.tails_or_quadrature.quantile_between(1 - rng.random(size), lower, upper, *args)
