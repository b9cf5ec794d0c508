"""The lines of a derivation, each written once for both notations."""

from collections.abc import Callable, Iterable, Sequence

from bayesc.conjugacy.kernels import matching
from bayesc.conjugacy.separate import Piece, split
from bayesc.derive.document import Line
from bayesc.derive.posteriors import Posteriors
from bayesc.expr import Node, leaves, ops, substitute, variable_of
from bayesc.families import Law
from bayesc.model.graph import Observation, Quantity
from bayesc.notation.latex import Latex
from bayesc.notation.text import Notation, Unwritable

# For each logarithm, what it is the logarithm of, given its argument.
_UNLOGGED: dict[str, Callable[[Node], Node]] = {
    "log": lambda x: x,
    "log1p": lambda x: 1 + x,
    "softplus": lambda x: 1 + ops.exp(x),
    "log1mexp": lambda x: 1 - ops.exp(x),
    "lgamma": lambda x: ops.apply("exp", ops.lgamma(x)),
    "logdet": lambda x: ops.apply("exp", ops.logdet(x)),
}


class Writer:
    """Each method gives one line, or none if its formula is too long or too technical to print."""

    def __init__(self, posteriors: Posteriors) -> None:
        self.posteriors = posteriors
        self._notations = posteriors.text, Latex(posteriors.graph)

    def line(self, words: str, formula: Callable[[Notation], str]) -> list[Line]:
        try:
            return [Line(words, *map(formula, self._notations))]
        except Unwritable:
            return []

    def law(
        self, words: str, subject: Node | str, law: Law, given: Sequence[str] = (), spelt: bool = False
    ) -> list[Line]:
        return self.line(words, lambda n: f"{_given(n, [subject], given)} {n.signs['~']} {n.law(law, spelt)}")

    def statements(self, words: str, names: Sequence[str]) -> list[Line]:
        """The distributions of these variables, as the spec gives them."""
        graph = self.posteriors.graph
        variables: list[Quantity | Observation] = [graph.quantities[name] for name in names if name in graph.quantities]
        variables += graph.observations
        laws = [(one.name, one.law.map(self.posteriors.formula)) for one in variables if one.law and one.name in names]
        lines = [line for name, law in laws for line in self.law("", name, law, spelt=True)]
        return [line._replace(words="" if i else words) for i, line in enumerate(lines)]

    def formula(self, words: str, node: Node) -> list[Line]:
        return self.line(words, lambda notation: notation(node))

    def equation(self, words: str, left: Node, right: Node) -> list[Line]:
        return self.line(words, lambda n: f"{n(left)} = {n(right)}")

    def where(self, *laws: Law) -> list[Line]:
        found = self.posteriors.where(*laws).items()
        return [line for i, pair in enumerate(found) for line in self.equation("" if i else "where", *pair)]

    def density(
        self, words: str, of: Sequence[str], given: Sequence[str], logs: Iterable[Node], names: Sequence[str]
    ) -> list[Line]:
        """The factors of a density that hold the unknowns `names`, from the terms of its logarithm."""
        pieces = [p for log in logs for p in split(log, frozenset(names)) if p.function is not ops.ONE]
        product = self._product(pieces, names)
        others = [name for name in product.unknowns if name not in (*of, *given)]
        return self.proportional(words, of, [*given, *sorted(others)], product)

    def proportional(self, words: str, of: Sequence[str], given: Sequence[str], product: Node) -> list[Line]:
        return self.line(words, lambda n: f"p{n.bracketed(_given(n, of, given))} {n.signs['∝']} {n(product)}")

    def _product(self, pieces: list[Piece], names: Sequence[str]) -> Node:
        """c log(u) becomes u^c, and the other terms go under one exponential."""
        totals: dict[Node, list[Node]] = {}
        for piece in self._in_normal_form(pieces, names):
            function, coefficient = _collected(piece, names)
            if function is ops.ONE and len(names) > 1:
                coefficient = ops.total(coefficient)
            totals.setdefault(function, []).append(coefficient)
        factors, rest = [], []
        for function, coefficients in totals.items():
            function, coefficient = ops.core(function), ops.core(self.posteriors.formula(ops.add(*coefficients)))
            if function.op in _UNLOGGED:
                base = _UNLOGGED[function.op](self.posteriors.formula(function.args[0]))
                power = ops.apply("pow", base, coefficient) if base.op == "exp" else base**coefficient
                factors.append(ops.reduce("prod", power) if self._is_joint(function, names) else power)
            else:
                term = coefficient * function
                rest.append(ops.total(term) if self._is_joint(function, names) else term)
        return ops.mul(*factors, ops.apply("exp", ops.core(self.posteriors.formula(ops.add(*rest)))))

    def _in_normal_form(self, pieces: list[Piece], names: Sequence[str]) -> list[Piece]:
        """As the rule saw them, so that any spelling shows the kernel."""
        step, quantity = self.posteriors.steps.get(names[0]), self.posteriors.graph.quantities[names[0]]
        if not (kernel := step and step.derivation.kernel) or (
            names[0] in self.posteriors.subjects and not kernel.inner
        ):
            return pieces
        terms = matching.terms(pieces, quantity.node, {names[0]: kernel.support[:2]})
        return [term.piece for term in terms if term.form != "1"]

    def _is_joint(self, function: Node, names: Sequence[str]) -> bool:
        """Whether its elements belong to one value, such as a simplex, and not each to a level."""
        axes = self.posteriors.graph.quantities[names[0]].axes
        by_level = len(names) == 1 and all(axis.columns for axis in axes) and function.ndim == len(axes)
        return bool(function.shape) and not by_level


def _collected(piece: Piece, names: Sequence[str]) -> tuple[Node, Node]:
    """A function of the unknown and its coefficient over all the rows; or 1 and the total, where rows differ in it."""
    mentions = [leaf for leaf in leaves(piece.function) if not leaf.unknowns.isdisjoint(names)]
    leaf, values = mentions[0], ops.broadcast(piece.coefficient, piece.shape)
    if len(mentions) == 1 and variable_of(leaf).op == "unknown":
        if substitute(piece.function, {leaf: ops.unknown("one element")}).shape:
            return ops.ONE, matching.collect(piece.node, leaf) if leaf.op == "take" else ops.total(piece.node)
        return substitute(piece.function, {leaf: variable_of(leaf)}), matching.collect(values, leaf)
    if piece.function is leaf and leaf.op in ("logdet", "inv"):
        return leaf, ops.total_to(values, leaf.shape)
    return ops.ONE, ops.total(piece.node)


def _given(notation: Notation, subjects: Sequence[Node | str], given: Sequence[str]) -> str:
    left = ", ".join(notation.name(one) if isinstance(one, str) else notation(one) for one in subjects)
    return f"{left} {notation.signs['|']} {', '.join(map(notation.name, given))}" if given else left
