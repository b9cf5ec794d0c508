"""Integrates out whatever is conjugate given the rest, again and again. A closed form is this, run to the end."""

from collections.abc import Callable, Mapping, Sequence, Set
from functools import partial

from bayesc.conjugacy.separate import Piece, split
from bayesc.expr import Node, ops, substitute
from bayesc.plan.cancellation import merged
from bayesc.plan.part import Conditional, Factor, Part, Step
from bayesc.plan.problem import Problem
from bayesc.plan.rules import gaussian, kernel


class Collapse:
    """A problem, and the record of what has been integrated out of it."""

    def __init__(self, problem: Problem, families: Mapping[str, str]) -> None:
        self.problem, self.steps = problem.copy(), list[Step]()
        self._families = families  # of each variable, for the titles of steps
        self._removed: list[tuple[list[Conditional], dict[Node, Node]]] = []
        self._tried: dict[str, list[Factor]] = {}

    def run(self, blocks_first: bool = True, kept: Set[str] = frozenset()) -> "Collapse":
        singles = partial(self.take_singles, lambda name: name not in kept)
        moves: list[Callable[[], bool]] = [self.take_blocks, singles] if blocks_first else [singles, self.take_blocks]
        while self.problem.free and any([move() for move in moves]):  # noqa: C419  (both moves must be made)
            pass
        return self

    def take_blocks(self) -> bool:
        taken = False
        for names in gaussian.find(self.problem):
            factors = self.problem.holding(names)
            pieces, rest = _take_apart(factors, frozenset(names))
            if block := gaussian.integrate(self.problem, names, pieces):
                definitions = {self.problem.free[name].node: node for name, node in block.definitions.items()}
                self._replace(names, kernel.GAUSSIAN, factors, rest, block.log_masses, block.conditionals, definitions)
                taken = True
        return taken

    def take_singles(self, wanted: Callable[[str], bool] = lambda name: True) -> bool:
        taken = False
        bounding = {name for free in self.problem.free.values() for name in free.lower.unknowns | free.upper.unknowns}
        for name, free in reversed(list(self.problem.free.items())):
            factors = self.problem.holding([name])
            if not wanted(name) or name in bounding or self._tried.get(name) == factors:
                continue
            self._tried[name] = factors
            mixed = [f for f in factors if f.is_prior and f.sources == (name,) and kernel.is_mixed(free.prior)]
            if kernel.is_mixed(free.prior) and not mixed:
                continue
            pieces, rest = _take_apart([factor for factor in factors if factor not in mixed], free.node.unknowns)
            if found := kernel.integrate(self.problem, free, pieces):
                integral, beside = found
                variable = ops.unknown(f"{name}.inner", free.node.shape) if integral.outer else free.node
                definitions = {free.node: integral.outer(ops, variable)} if integral.outer else {}
                log_mass = ops.broadcast(integral.log_mass, free.node.shape[: free.node.ndim - free.domain.rank])
                conditionals = [Conditional(variable, integral.law)]
                own = [factor for factor in rest if factor.sources == (name,)]
                log_masses = [*merged([log_mass, *(factor.node for factor in own)], free.prior, integral.law), *beside]
                rest = [factor for factor in rest if factor not in own]
                self._replace([name], integral.rule, factors, rest, log_masses, conditionals, definitions)
                taken = True
        return taken

    def _replace(
        self,
        names: Sequence[str],
        rule: str,
        factors: list[Factor],
        rest: list[Factor],
        log_masses: list[Node],
        conditionals: list[Conditional],
        definitions: dict[Node, Node],
    ) -> None:
        sources = tuple(dict.fromkeys(source for factor in factors for source in factor.sources))
        children = [source for source in sources if source not in names]
        for factor in factors:
            self.problem.remove(factor)
        for factor in [*rest, *(Factor(node, (*children, *names)) for node in log_masses)]:
            self.problem.add(factor)
        for name in names:
            del self.problem.free[name]
        priors, likelihoods = (dict.fromkeys(self._families[name] for name in group) for group in (names, children))
        title = f"{'/'.join(priors)}-{'/'.join(likelihoods)}".rstrip("-")
        self.steps.append(Step(tuple(names), rule, title, factors=tuple(factors), laws=tuple(conditionals)))
        self._removed.append((conditionals, definitions))

    def part(self) -> Part:
        """What is left; then what was integrated out, in the order in which it can be drawn."""
        conditionals: list[Conditional] = []
        definitions: dict[Node, Node] = {}

        def resolved(node: Node) -> Node:
            return substitute(node, definitions) if node.unknowns and definitions else node

        for own_conditionals, own_definitions in reversed(self._removed):
            conditionals += [Conditional(c.node, c.law.map(resolved)) if definitions else c for c in own_conditionals]
            definitions |= {variable: resolved(node) for variable, node in own_definitions.items()}
        return Part(
            tuple(self.problem.free.values()),
            ops.add(*(ops.total(factor.node) for factor in self.problem.factors)),
            tuple(conditionals),
            {variable.attr: node for variable, node in definitions.items()},
            warnings=tuple(dict.fromkeys(self.problem.warnings)),
            escapes=tuple(self.problem.escapes),
        )


def _take_apart(factors: list[Factor], names: frozenset[str]) -> tuple[list[Piece], list[Factor]]:
    """The pieces that hold the unknowns, and what else the factors hold."""
    pieces, rest = [], []
    for factor in factors:
        for piece in split(factor.node, names):
            if piece.function is ops.ONE:
                rest.append(Factor(piece.node, factor.sources))
            else:
                pieces.append(piece)
    return pieces, rest
