"""Each parameter's posterior as a formula: its marginal where that is closed, and else its law given other unknowns."""

from functools import cached_property, partial

from bayesc.derive.blocks import block
from bayesc.derive.formal import Formal, marginal
from bayesc.expr import Dimension, Node, ops, substitute, walk
from bayesc.families import Law, Mixture
from bayesc.model.graph import ROWS, Graph
from bayesc.notation.counts import RowMark, is_rows
from bayesc.notation.text import Notation, Unwritable
from bayesc.notation.tidy import Tidier, centred
from bayesc.plan.part import Conditional, Step
from bayesc.reach import reached

DIMENSION = ops.data("d", None)  # the length of one outcome


def _lengths(symbols: list[Node], graph: Graph) -> dict[Node, Node]:
    """What to write for each dimension: the length of some vector that has it, or else d."""
    vectors = [*(quantity.node for quantity in graph.having("parameter")), *symbols]
    marks = {
        x.size: ops.data(RowMark(x.attr), None, x.shape) for x in reversed(vectors) if x.ndim == 1 and x.size != ROWS
    }
    marks |= {x.size: x for x in reversed(symbols) if is_rows(x) and x.shape == (ROWS,)}
    lengths = [length for x in vectors for length in x.shape if isinstance(length, Dimension)]
    return {length.formula: ops.total(marks[length]) if length in marks else DIMENSION for length in lengths}


def relative_weights(law: Mixture) -> list[Node]:
    """Updated weights, which the planner keeps as exp(log - total), without the factors that all of them share."""
    if not all(weight.op == "exp" for weight in law.weights):
        return list(law.weights)
    logs = [ops.terms_of(weight.args[0]) for weight in law.weights]
    shared = set(logs[0]).intersection(*logs[1:])
    return [ops.exp(ops.add(*(term for term in terms if term not in shared))) for terms in logs]


def _with_plain_weights(law: Mixture) -> Mixture:
    weights = relative_weights(law)
    return law if weights == list(law.weights) else Mixture([w / ops.add(*weights) for w in weights], law.parts)


class Posteriors:
    def __init__(self, graph: Graph) -> None:
        self.formal = Formal(graph)
        self.graph = self.formal.graph
        self.text = Notation(self.graph)
        self.symbols: dict[str, dict[Node, Node]] = {}  # those that a variable's block defines, with their formulas
        self._tidy = Tidier(self.graph.observations, _lengths(self.text.symbols, self.graph))
        self._taken = {*graph.quantities, *(symbol.attr for symbol in self.text.symbols)}
        self._left_over: dict[Node, Node] = {}

    def formula(self, node: Node) -> Node:
        return centred(self._tidy(substitute(node, self._left_over)))

    def written(self, law: Law | None) -> Law | None:
        """Tidied, or None if it is too long or too technical to print."""
        if law is None or not law.unknowns <= self.graph.quantities.keys():
            return None
        try:
            law = (_with_plain_weights(law) if isinstance(law, Mixture) else law).map(self.formula)
            self.text.law(law)
        except Unwritable:
            return None
        return law

    @cached_property
    def steps(self) -> dict[str, Step]:
        return {name: step for part in self.formal.parts for step in part.steps for name in step.names}

    @cached_property
    def in_turn(self) -> dict[str, Law]:
        """Each variable's law when it was integrated out, so given those that were still there."""
        found: dict[str, Law] = {}
        for step in (step for part in self.formal.parts for step in part.steps if step.rule):
            variables = [self.graph.quantities[name].node for name in step.names if name in self.graph.quantities]
            if step.names[0] in self.subjects or [one.node for one in step.laws] == variables:
                found[step.names[0]] = step.laws[0].law
            elif len(variables) == len(step.names) and (matrices := block(step, variables, self._taken)):
                found |= {one.node.attr: one.law for one in matrices.variables}
                self.symbols |= dict.fromkeys(step.names, matrices.symbols)
                self._name_left_over(step, list(matrices.symbols)[-1])
        unobserved = [one for one in self.formal.conditionals if one.node.attr not in self.steps]
        return found | {one.node.attr: one.law for one in unobserved if one.node.attr in self.graph.quantities}

    @cached_property
    def subjects(self) -> dict[str, Node]:
        """What has a kernel's law, where that is a function of the variable: s^2, or pct / 100."""
        subjects = {name: step.derivation.subject for name, step in self.steps.items() if name in self.graph.quantities}
        return {name: subject for name, subject in subjects.items() if subject is not None}

    def key(self, name: str, otherwise: str) -> str:
        """What its law is listed under: its subject, if it has one."""
        return self.text(self.subjects[name]) if name in self.subjects else otherwise

    def _name_left_over(self, step: Step, symbol: Node) -> None:
        """The last entry of the block's QR factor is the root of its least sum of squares."""
        definitions = [self.formal.definitions[self.graph.quantities[name].node] for name in step.names]
        for node in walk(definitions):
            if node.op == "triangle":
                self._left_over[ops.take(node, node.size - 1) ** 2] = symbol

    @cached_property
    def _chain(self) -> list[Conditional]:
        own = [(name, law) for name, law in self.in_turn.items() if name not in self.subjects]
        seen = [(name, law) for name, law in reversed(own) if name in self.steps]
        unseen = [(name, law) for name, law in own if name not in self.steps]
        resolved = partial(substitute, replacements=self._left_over)
        return [Conditional(self.graph.quantities[name].node, law.map(resolved)) for name, law in seen + unseen]

    def marginal(self, node: Node) -> Law | None:
        """Only a closed one. Variables of one block each have their own law here, so they may not be combined.

        The rules for marginals compute with the side of a random matrix, so they need it as a number.
        """
        joint = [name for name in node.unknowns if name in self.symbols]
        has_side = any(isinstance(one.node.size, Dimension) and one.law.domain.rank == 2 for one in self._chain)
        if len(joint) > 1 or has_side or not node.unknowns <= {one.node.attr for one in self._chain}:
            return None
        law = self.written(marginal(node, self._chain))
        return None if law is None or law.unknowns else law

    def best(self, name: str, closed: bool = True) -> Law | None:
        """The plainest law that prints: the marginal if `closed` allows, else given as few unknowns as may be."""
        law = self.written(self.in_turn.get(name))
        if law is None:
            self.subjects.pop(name, None)
            return self.written(self.formal.conditional(name))
        return (closed and len(law.unknowns) == 1 and self.marginal(self.graph.quantities[name].node)) or law

    def where(self, *laws: Law) -> dict[Node, Node]:
        """The formulas of the blocks' symbols that these laws use, and of those that they use in turn."""
        known = {symbol: formula for symbols in self.symbols.values() for symbol, formula in symbols.items()}
        used = reached(walk(node for law in laws for node in law.nodes()), lambda x: walk([known.get(x, ops.ONE)]))
        return {symbol: self.formula(formula) for symbol, formula in known.items() if symbol in used}
