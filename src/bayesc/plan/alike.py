"""What the form of a density says about its modes, with no pass over the rows."""

from collections import Counter
from collections.abc import Iterator

from bayesc.expr import Node, ops, walk
from bayesc.expr.concavity import not_concave
from bayesc.families.domains.increasing import INCREASING
from bayesc.families.nodes import is_infinite
from bayesc.plan.part import Part

_FEW_PARTS = 3
_LINEAR = frozenset({"add", "mul", "take", "matmul", "broadcast", "reshape", "weigh"})


def may_have_modes(part: Part) -> frozenset[str]:
    """The unknowns that may give the density several modes: given these, it is log-concave in the others."""
    bounded = {
        x.name for x in part.free if x.domain.kind != "real" or not is_infinite(x.lower) or not is_infinite(x.upper)
    }
    return not_concave(part.log_density, part.ranges(), frozenset(bounded))


def alike_terms(part: Part, curved: frozenset[str]) -> list[int]:
    """The size of each set of terms that could trade roles: the parts of a mixture or a sum, or a chain's states.

    However the unknowns enter these terms, each way to name them may be a mode. `Ordered` unknowns leave just one.
    """
    ordered = {free.name: free.node.shape[-1] for free in part.free if free.domain.kind == INCREASING.kind}
    counts: dict[frozenset[str], int] = {}
    for node, count in _sets_of_terms(part, curved):
        counts[node.unknowns] = max(count, counts.get(node.unknowns, 0))
    outermost = [names for names in counts if not any(names < others for others in counts)]
    return [counts[names] for names in outermost if all(ordered.get(name) != counts[names] for name in names)]


def _sets_of_terms(part: Part, curved: frozenset[str]) -> Iterator[tuple[Node, int]]:
    def is_curved(node: Node) -> bool:
        return not curved.isdisjoint(node.unknowns)

    # The columns under a node, and the functions that bend them on the way: alike terms have the same.
    forms: dict[Node, frozenset[Node | str]] = {}
    mixed: dict[Node, int] = {}
    for node in walk([part.log_density], lambda node: not node.settled):
        form = frozenset([node] if node.settled and node.shape else ()).union(*(forms.get(x, ()) for x in node.args))
        forms[node] = form | {node.op} if form and node.op not in _LINEAR and not node.settled else form
        if not (node.shape and is_curved(node)):
            continue
        count = 0
        if node.op == "logaddexp":
            count = mixed[node] = sum(mixed.get(arg, _has_parameters(arg)) for arg in node.args)
        elif node.op == "logsumexp" or (node.op == "sum" and _is_bent(forms[node.args[0]])):
            # Many parts would share a vector of unknowns. Without one, this is a count that is summed out.
            count = node.args[0].size // max(node.size, 1)
            count *= any(count in x.node.shape for x in part.free if x.name in node.unknowns) or count <= _FEW_PARTS
        elif node.op == "scan" and any(step.rule == "chain" for step in part.steps):
            count = node.shape[1] - 1
        elif node.op == "add":
            count = max(Counter(forms[x] for x in node.args if is_curved(x) and _is_bent(forms[x])).values(), default=0)
        if count > 1:
            yield node, count


def _has_parameters(term: Node) -> bool:
    """Whether a part of a mixture has more that is unknown than its weight, as a point at 0 has not."""
    return any(x.unknowns and ops.core(x).shape for x in ops.terms_of(term))


def _is_bent(form: frozenset[Node | str]) -> bool:
    return any(isinstance(entry, str) for entry in form)
