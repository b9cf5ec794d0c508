"""The same expressions, respelled so that overflow, underflow and cancellation on the way do not spoil their values.

A factor is *wide* if it is an exponential in all but name. Ratios and logarithms of wide factors are taken on the log
scale. This is a pass of its own, and not the canonical form, since saved statistics and printed formulas follow the
spec's own spelling.
"""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import cast

import numpy as np

from bayesc.expr import ops
from bayesc.expr.intervals import interval
from bayesc.expr.node import Interval, Node, chained, find, walk
from bayesc.expr.operations.record import Move, record_of
from bayesc.expr.ops import ONE, ZERO
from bayesc.expr.rewrite import push_takes

_CDFS = ("logistic", "Phi")  # both have F(-x) = 1 - F(x)
_EXPONENTIALS = frozenset({"exp", "expm1", "softplus", *_CDFS})
_MOVES = ("take", "reshape", "broadcast")
_CARRIERS = frozenset({"add", "mul", "pow", "sum", "concatenate", "where", *_MOVES})
_LINEAR_BELOW = -40.0  # there log(1 + exp(x)) and 1 - exp(-exp(x)) are exp(x), to the last digit
_LOG_OF_LARGEST = 700.0


def stabilised(root: Node, ranges: Mapping[str, Interval] | None = None) -> Node:
    """`ranges` are bounds on the unknowns. An expression with nothing to mend comes back as the same node."""
    if not any(map(_is_exponential, find([root], "pow", *_EXPONENTIALS))):
        return root
    speller, done, as_factor = _Speller(ranges or {}), dict[Node, Node](), dict[Node, Node]()
    for node in walk([root], lambda node: bool(node.unknowns)):
        if node.unknowns and node.args and node.op != "query":
            # A denominator is mended together with its numerator.
            args = [(as_factor if node.op == "mul" and arg.op == "pow" else done).get(arg, arg) for arg in node.args]
            as_factor[node] = new = node if tuple(args) == node.args else ops.rebuild(node, args)
            if (new := ops.broadcast(speller.mended(ops.core(new)), node.shape)) is not node:
                done[node] = new
    return done.get(root, root)


def _is_exponential(x: Node) -> bool:
    return bool(x.unknowns) and (x.op in _EXPONENTIALS or (x.op == "pow" and bool(x.args[1].unknowns)))


class _Speller:
    def __init__(self, ranges: Mapping[str, Interval]) -> None:
        self._ranges = ranges
        self._wide: dict[Node, bool] = {}

    def mended(self, x: Node) -> Node:
        """`x` respelled, given that its arguments have been."""
        if x.op in ("mul", "pow") and self._is_wide(x):
            return self._product(x)
        if x.op in ("log", "log1p") and self._is_wide(x.args[0]):
            return self._log(x.args[0] if x.op == "log" else 1 + x.args[0])
        if x.op == "log1mexp" and self._is_wide(x.args[0]):
            return self._log_one_less_exp(x.args[0])
        if x.op == "logit" and self._is_wide(x.args[0]):
            return self._log(x.args[0]) - self._log(1 - x.args[0])
        return x

    def _is_wide(self, root: Node) -> bool:
        """Whether an exponential reaches it through arithmetic and rearrangements alone."""
        wide = self._wide
        for x in walk([root], lambda x: x not in wide and bool(x.unknowns) and x.op in _CARRIERS):
            if x not in wide:
                carried = bool(x.unknowns) and x.op in _CARRIERS and any(wide[arg] for arg in x.args)
                wide[x] = carried or _is_exponential(x)
        return wide[root]

    def _never_negative(self, x: Node) -> bool:
        return interval(x, self._ranges)[0] >= 0

    def _exponent(self, factor: Node) -> Node | None:
        """The logarithm of a wide factor that is no sum of terms."""
        base, power = ops.split_power(factor)
        if base.op == "pow" and _is_exponential(base):
            return (
                power * ops.weigh(base.args[1], ops.log(base.args[0])) if self._never_negative(base.args[0]) else None
            )
        if base.op == "add" and power < 0 and self._is_wide(base) and _all_positive(terms := self._by_exponent(base)):
            return power * _log_total(terms)
        if base.op == "add" or not self._is_wide(base) or not self._never_negative(base):
            return None
        return power * self._log(base)

    def _split(self, term: Node) -> tuple[Node, Node]:
        """A product as coefficient * exp(exponent)."""
        exponents = {factor: self._exponent(factor) for factor in ops.factors_of(term)}
        coefficient = ops.mul(*(factor for factor, exponent in exponents.items() if exponent is None))
        return coefficient, ops.add(*(exponent for exponent in exponents.values() if exponent is not None))

    def _by_exponent(self, total: Node) -> dict[Node, Node]:
        """A sum as the coefficient of each exponential."""
        coefficients: dict[Node, Node] = {}
        for coefficient, exponent in map(self._split, ops.terms_of(total)):
            coefficients[ops.core(exponent)] = coefficients.get(ops.core(exponent), ZERO) + coefficient
        return coefficients

    def _product(self, x: Node) -> Node:
        powers = [ops.split_power(factor) for factor in ops.factors_of(x)]
        wide = [(base, power) for base, power in powers if self._is_wide(base)]
        exponentials = sum(base.op == "exp" and base.shape == x.shape for base, _ in wide)
        if exponentials < 2 and not any(power < 0 for _, power in wide):
            divided = any(power < 0 and base.unknowns for base, power in powers)
            return ops.mul(*map(_with_expm1, x.args)) if divided and x.op == "mul" else x
        sums = [(self._by_exponent(base), power) for base, power in wide if base.op == "add"]
        others = [base**power for base, power in powers if base.op != "add" or not self._is_wide(base)]
        rest, exponent = self._split(ops.mul(*others))
        if exponent is ZERO and len(sums) == 1:  # nothing for the sum to overflow against
            terms, power = sums[0]
            return rest * _logistic(terms, ZERO) ** -power if _is_logistic(terms, ZERO) else x
        for terms, power in sums:
            pivot = next((one for one in terms if ops.core(exponent + power * one) is ZERO), None)
            if pivot is not None and len(sums) == 1 and _is_logistic(terms, pivot):
                return rest * _logistic(terms, pivot) ** -power
            if _all_positive(terms):
                exponent += power * _log_total(terms)
                continue
            if pivot is None or len(sums) > 1:
                pivot = reduce(ops.logaddexp, terms)
            rest, exponent = rest * _over(terms, pivot) ** power, exponent + power * pivot
        return rest * ops.exp(exponent)

    def _log(self, x: Node) -> Node:
        if not self._is_wide(x):
            return ops.log(x)
        if x.op == "take" and x.args[0].op == "concatenate" and x.args[1].settled and x.shape:
            return self._log_of_chosen(*x.args)
        if x.op in _MOVES:
            return ops.on_operands(x, [self._log(x.args[0])])
        if x.op == "concatenate":
            return ops.concatenate([self._log(part) for part in x.args], x.attr)
        if x.op == "where":
            return ops.where(x.args[0], self._log(x.args[1]), self._log(x.args[2]))
        if x.op == "sum" and self._never_negative(x.args[0]):
            return ops.reduce("logsumexp", self._log(x.args[0]), x.attr)
        if x.op == "softplus":
            above, below = _split_at_linear(x.args[0])
            return ops.log(ops.softplus(above)) + below
        if x.op == "expm1":
            return x.args[0] + self._log_one_less_exp(-x.args[0])
        if x.op in ("mul", "pow"):
            return self._log_of_product(x)
        return self._log_of_sum(x) if x.op == "add" else ops.log(x)

    def _log_of_chosen(self, joined: Node, index: Node) -> Node:
        """Of one element of a list in each row, as a Categorical takes. Each part is computed at its own rows only."""
        starts = ops.offsets(joined.args)
        origins = cast(Move, record_of(joined)).origins(joined)
        wanted, back = np.unique(origins.flat[index.value.astype(np.intp)], return_inverse=True)
        logs = []
        for part, start, own in zip(
            joined.args, starts, np.split(wanted, wanted.searchsorted(starts[1:-1])), strict=False
        ):
            if own.size:
                logs.append(ops.broadcast(self._log(ops.core(push_takes(ops.take(part, own - start)))), own.shape))
        return ops.take(ops.concatenate(logs), back.reshape(index.shape))

    def _log_of_product(self, x: Node) -> Node:
        """A product is positive just where its one factor of doubtful sign is."""
        scale, rest = ops.split_number(x)
        if scale < 0 and rest.op == "expm1":
            return ops.log(-scale) + self._log_one_less_exp(rest.args[0])
        powers = [ops.split_power(factor) for factor in ops.factors_of(x)]
        doubtful = [(base, power) for base, power in powers if not self._never_negative(base)]
        if len(doubtful) > 1 or any(power % 2 == 0 for _, power in doubtful) or powers == [(x, 1)]:
            return ops.log(x)
        return ops.add(*(power * self._log(base) for base, power in powers))

    def _log_of_sum(self, x: Node) -> Node:
        scales = _with_complements(x)
        if len(scales) == 2:
            (low, taken), (high, scale) = sorted(scales.items(), key=lambda pair: pair[1])
            if low.op == high.op and low.op in _CDFS and taken == -scale:
                return ops.log(scale) + _log_between(low.op, low.args[0], high.args[0])
        total = ops.add(*(scale * rest for rest, scale in scales.items()))
        if ops.core(total).op != "add":
            return self._log(total)
        terms = _without_other_shares(self._by_exponent(ops.core(total)))
        added = [ops.log(c) + exponent for exponent, c in terms.items() if self._never_negative(c)]
        taken_away = [ops.log(-c) + exponent for exponent, c in terms.items() if self._never_negative(-c)]
        if len(terms) == 2 and len(added) == len(taken_away) == 1 and all(c.op == "number" for c in terms.values()):
            return added[0] + self._log_one_less_exp(taken_away[0] - added[0])
        if ZERO in terms and all(interval(exponent, self._ranges)[1] < _LOG_OF_LARGEST for exponent in terms):
            return ops.log(x)  # it can neither overflow nor underflow
        if _all_positive(terms):
            return _log_total(terms)
        pivot = reduce(ops.logaddexp, terms)
        return ops.log(_over(terms, pivot)) + pivot

    def _log_one_less_exp(self, x: Node) -> Node:
        """log(1 - exp(x)), where -x may itself underflow, as under a complementary log-log link."""
        coefficient, exponent = self._split(ops.core(-x))
        if exponent is ZERO or not self._never_negative(coefficient):
            return ops.log1mexp(x)
        above, below = _split_at_linear(exponent + ops.log(coefficient))
        return ops.broadcast(ops.log1mexp(-ops.exp(above)) + below, x.shape)


def _split_at_linear(x: Node) -> tuple[Node, Node]:
    """Two terms that add up to `x`, of which the first is never below `_LINEAR_BELOW`."""
    return ops.maximum(x, _LINEAR_BELOW), ops.minimum(x - _LINEAR_BELOW, 0)


def _over(terms: Mapping[Node, Node], pivot: Node) -> Node:
    """The sum of the terms, divided by exp(pivot)."""
    return ops.add(*(coefficient * ops.exp(exponent - pivot) for exponent, coefficient in terms.items()))


def _without_other_shares(terms: dict[Node, Node]) -> dict[Node, Node]:
    """1 less some shares of a softmax, as the shares that are left."""
    logs = (ops.split_number(part) for exponent in terms for part in ops.terms_of(exponent))
    normaliser = next((log for scale, log in logs if scale == -1 and log.op == "logaddexp"), None)
    if ZERO not in terms or normaliser is None:
        return terms
    spread = {exponent: c for exponent, c in terms.items() if exponent is not ZERO}
    for part in chained(normaliser):
        share = ops.core(part - normaliser)
        spread[share] = spread.get(share, ZERO) + terms[ZERO]
    left = {exponent: c for exponent, c in spread.items() if ops.core(c) is not ZERO}
    return left if left and len(left) < len(spread) else terms


def _all_positive(terms: Mapping[Node, Node]) -> bool:
    return all(coefficient.settled and (coefficient.value > 0).all() for coefficient in terms.values())


def _log_total(terms: Mapping[Node, Node]) -> Node:
    return reduce(ops.logaddexp, (exponent + ops.log(coefficient) for exponent, coefficient in terms.items()))


def _is_logistic(terms: Mapping[Node, Node], pivot: Node) -> bool:
    return len(terms) == 2 and pivot in terms and _all_positive(terms)


def _logistic(terms: Mapping[Node, Node], pivot: Node) -> Node:
    """exp(pivot) over the sum of two terms."""
    (other,) = (exponent for exponent in terms if exponent is not pivot)
    return ops.logistic(pivot - other + ops.log(terms[pivot] / terms[other])) / terms[pivot]


def _with_expm1(factor: Node) -> Node:
    """1 - exp(x) keeps its digits at small x, where a ratio such as (1 - exp(-k t)) / k needs them."""
    if factor.op != "add" or len(factor.args) != 2:
        return factor
    (constant, one), (scale, rest) = map(ops.split_number, factor.args)
    return scale * ops.expm1(rest.args[0]) if one is ONE and rest.op == "exp" and constant == -scale else factor


def _with_complements(total: Node) -> dict[Node, float]:
    """The scale of each term of a sum, in which F(x) + F(-x) has become 1, and 1 - F(x) has become F(-x)."""
    scales = {ONE: 0.0} | {rest: scale for scale, rest in map(ops.split_number, total.args)}

    def mirror(cdf: Node) -> None:
        scale, image = scales.pop(cdf), ops.apply(cdf.op, -cdf.args[0])
        scales[ONE] += scale
        scales[image] = scales.get(image, 0.0) - scale

    def cdfs() -> Sequence[Node]:
        return [rest for rest, scale in scales.items() if scale and rest.op in _CDFS]

    for cdf in cdfs():
        if scales.get(cdf) and scales.get(ops.apply(cdf.op, -cdf.args[0])):
            mirror(cdf)
    for cdf in cdfs():
        if scales[cdf] == -scales[ONE]:
            mirror(cdf)
    return {rest: scale for rest, scale in scales.items() if scale}


def _log_between(cdf: str, low: Node, high: Node) -> Node:
    """log(F(high) - F(low))."""
    if cdf == "logistic":
        return ops.log1mexp(low - high) - ops.softplus(-high) - ops.softplus(low)
    # In the upper tail, take the mirror image.
    larger, smaller = ops.log_Phi(ops.minimum(high, -low)), ops.log_Phi(ops.minimum(low, -high))
    return larger + ops.log1mexp(smaller - larger)
