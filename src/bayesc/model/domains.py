"""Checks that arguments lie in their domains."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from bayesc.data import label_of
from bayesc.errors import BayesError, DataError, SpecError
from bayesc.expr import Array, Node, evaluate, find, interval, ops, record_of, show, walk
from bayesc.expr.stable import stabilised
from bayesc.families import REAL, Domain, Law, Mixture
from bayesc.families.domains import SUM_TOLERANCE
from bayesc.syntax import Tree

if TYPE_CHECKING:
    from bayesc.model.expressions.evaluator import Evaluator
    from bayesc.model.inputs import Inputs

_PIECE = 1 << 15  # as many values as stay in the processor's cache


def unknown_behind(node: Node) -> str | None:
    """The random variable that `node` is, or is some elements of."""
    while (record := record_of(node)).moves and len(record.operands(node)) == 1:
        node = node.args[0]
    return node.attr if node.op == "unknown" else None


def refusal(inputs: Inputs, node: Node, position: int, cause: str, tree: Tree, fix: str | None) -> BayesError:
    """A fault in one element of `node`: of the data if it comes from there, else of the spec."""
    if place := inputs.place(node, position):
        return DataError(f"{place}: {cause}", tree.span, fix)
    return SpecError(cause + f" (element {position}, from 0)" * (node.size > 1 and position > 0), tree.span, fix)


def first_outside(values: Array, domain: Domain) -> int | None:
    """The flat position of the first value that `domain` lacks. The values must be finite."""
    if not domain.rank and values.size:
        if values.dtype.kind == "i" and domain.lower == 0 and domain.lower_included:
            # One pass finds both ends, as a negative number reads as a huge one.
            high = values.view(f"u{values.itemsize}").max()
            low, whole = 0.0 if high <= np.iinfo(values.dtype).max else -1.0, True
        elif values.ndim:
            low = values.min() if domain.lower > -math.inf else 0
            high = values.max() if domain.upper < math.inf else 0
            whole = not domain.discrete or are_whole(values)
        else:
            low = high = float(values)
            whole = not domain.discrete or low % 1 == 0
        above = low >= domain.lower if domain.lower_included else low > domain.lower
        if whole and above and (high <= domain.upper if domain.upper_included else high < domain.upper):
            return None
    inside = domain.contains(values)
    return None if inside.all() else int(np.argmin(inside)) * (values.size // inside.size)


def are_whole(values: Array) -> bool:
    flat = values.ravel()
    pieces = (flat[start : start + _PIECE] for start in range(0, len(flat), _PIECE))
    return values.dtype.kind != "f" or all((piece == np.floor(piece)).all() for piece in pieces)


def check_finite(inputs: Inputs, roots: Iterable[Node], tree: Tree) -> None:
    """Of the data in `roots`, and of what is computed from them alone. A branch of `where` may go unused."""
    finite = inputs.finite
    roots = [root for root in roots if root.op not in ("number", "unknown") and root not in finite]
    if not roots:
        return
    inputs.refuse_gaps(roots)
    for root in roots:
        nodes = list(walk([root], lambda node: not (node.settled or node.op == "where" or node in finite)))
        faulty = [node for node in nodes if node.settled and node not in finite and not np.isfinite(node.value).all()]
        if not faulty:
            finite.update(nodes)
        elif not (all(node.args for node in faulty) and _absorbs_infinities(root)):
            node = faulty[0]
            position = int(np.argmin(np.isfinite(node.value)))
            what = "undefined" if np.isnan(node.value.flat[position]) else "infinite"
            text = tree.text if node is root or node.op == "number" else show(node)
            fix = "correct the value, or leave its row out with `if`" if node.shape else "keep it finite"
            raise refusal(inputs, node, position, f"{text} is {what}", tree, fix)


def _absorbs_infinities(root: Node) -> bool:
    """As emax / (1 + ed50 / dose) does: whether it is finite where all its unknowns are positive, or all negative."""
    if root.settled or find([root], "data", "query"):
        return False
    # Each has its own value, so that no difference of two is 0.
    trial = {x.attr: np.full((*x.shape, 2), [0.7, -0.7]) / (1 + k / 7) for k, x in enumerate(find([root], "unknown"))}
    values = evaluate(stabilised(root), trial)
    return bool(np.isfinite(values).reshape(-1, values.shape[-1]).all(0).any())


def check_argument(scope: Evaluator, node: Node, domain: Domain, title: str, tree: Tree) -> None:
    if domain is REAL:
        return
    if node.settled:
        position = first_outside(node.value, domain)
        if position is not None:
            shown = shown_value(node.value, position, domain)
            subject = "it" if tree.kind in ("number", "numbers") else tree.text
            cause = f"{title} must be {domain.words}, but {subject} is {shown}"
            raise refusal(scope.inputs, node, position, cause, tree, _fix_for_constant(domain, title, shown))
    elif (name := unknown_behind(node)) is not None:
        if name not in scope.observed and _exceeds(scope, name, domain):
            cause = f"{title} must be {domain.words}, but the prior of {name} allows other values"
            raise SpecError(cause, tree.span, f"give {name} a prior such as {_priors_on(domain)}")
    elif domain.shares and node.unknowns and not node.has_symbols:
        _check_sum(scope, node, title, tree)
    elif domain.lower == 0 and not domain.rank and (column := multiplier(node)) is not None:
        signs = REAL._replace(lower=0, lower_included=domain.lower_included)
        if (
            interval(node / column, scope.ranges)[0] >= 0
            and (position := first_outside(column.value, signs)) is not None
        ):
            factor = label_of(column.value.flat[position])
            cause = f"{title} must be {domain.words}, but {tree.text} has a factor of {factor}"
            raise refusal(scope.inputs, column, position, cause, tree, "correct the value")


def multiplier(node: Node) -> Node | None:
    """The one column of data that multiplies the unknowns in `node`, as an exposure does."""
    known = [factor for factor in ops.factors_of(node) if factor.settled and factor.shape]
    return known[0] if len(known) == 1 and node.unknowns else None


def shown_value(values: Array, position: int, domain: Domain) -> str:
    if domain.rank == 2:
        return "not"
    if domain.rank:
        vector = values.reshape(-1, values.shape[-1])[position // values.shape[-1]]
        return f"[{', '.join(f'{x:.10g}' for x in vector[:8])}{', ...' * (len(vector) > 8)}]"
    return label_of(values.flat[position])


def _fix_for_constant(domain: Domain, title: str, shown: str) -> str:
    if title.startswith("Censored"):
        return "only 0 and 1 are flags: write a condition, such as right=(status == 1)"
    if domain.structure:
        return domain.structure.fix
    if shown == "0" and title.startswith(("Beta", "Gamma", "InverseGamma", "Dirichlet")):
        return "use a value above 0; for a vague prior, write Jeffreys() or Flat()"
    return "correct the value"


def _exceeds(scope: Evaluator, name: str, domain: Domain) -> bool:
    law = scope.laws[name]
    own, (low, high) = law.domain, scope.ranges[name]
    if "Jeffreys" in (law.name, getattr(law, "base", law).name):
        return False
    if own.rank == 2 and not domain.rank:  # it may be an element of the diagonal
        return False
    if not domain.admits_kind(own) or low < domain.lower or high > domain.upper:
        return True
    ends = [end for end, included in ((low, own.lower_included), (high, own.upper_included)) if included]
    atoms = [end for end in ends if own.discrete or (law.has_points and _has_point(law, end))]
    return any(first_outside(np.asarray(end), domain._replace(rank=0, kind="real")) is not None for end in atoms)


def _has_point(law: Law, value: float) -> bool:
    parts = law.parts if isinstance(law, Mixture) else [law]
    return any(part.name == "Point" and part.domain.lower == value for part in parts)


def _priors_on(domain: Domain) -> str:
    if domain.structure:
        return domain.structure.prior
    if domain.discrete:
        return "Poisson or DiscreteUniform"
    if (domain.lower, domain.upper) == (0, 1):
        return "Beta, or Truncated(D, lower=0, upper=1); or pass logistic(x)"
    return "HalfNormal, Gamma, Flat(lower=0) or Truncated(D, lower=0); or pass exp(x)"


def _check_sum(scope: Evaluator, node: Node, title: str, tree: Tree) -> None:
    """Computed probabilities must sum to 1 wherever the unknowns are, so one arbitrary point is a fair test."""
    point: dict[str, Array] = {}
    for leaf in find([node], "unknown"):
        domain, (low, high) = scope.laws[leaf.attr].domain, scope.ranges[leaf.attr]
        low = low if low > -math.inf else min(high, 1.0) - 1
        shares = 0.1 + 0.8 * ((ops.positions(leaf.shape) + len(point) + 1) * 0.618034 % 1)
        point[leaf.attr] = domain.trial(np.asarray(low + shares * min(high - low, 1.0)))[..., None]
    if (np.abs(evaluate(ops.total_last(node), point) - 1) > SUM_TOLERANCE).any():
        fix = "give them a Dirichlet prior, or write [w, 1 - w], w / sum(w) or softmax(x)"
        raise SpecError(f"{title} must sum to 1, which {tree.text} need not", tree.span, fix)


def check_order(inputs: Inputs, slack: Node, strict: bool, cause: str, tree: Tree) -> None:
    """A relation between arguments, where the data decide it."""
    if slack.settled and not (holds := slack.value > 0 if strict else slack.value >= 0).all():
        raise refusal(inputs, slack, int(np.argmin(holds)), cause, tree, "correct the arguments")
