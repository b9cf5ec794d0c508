"""A formula as a spec would write it. LaTeX, NumPy and SQL each change a few of these methods."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import takewhile
from typing import Any, ClassVar, NamedTuple

import numpy as np

from bayesc.expr import Node, ops, record_of, walk
from bayesc.families import Law, Mixture, Plain, Point, Wrapper
from bayesc.families.laws.stepwise import StepIndex, Stepwise
from bayesc.model.graph import Graph
from bayesc.notation.counts import is_count, is_rows
from bayesc.syntax import quoted

LOGIC, SUM, PRODUCT, POWER, ATOM = range(5)
_OF_ONE = (  # functions of one argument
    *("sum", "prod", "max", "min", "mean", "count", "inv", "transpose", "det", "logdet", "diag", "trace"),
    *("sqrt", "exp", "log", "logistic", "logit", "abs", "floor", "sin", "cos"),
    *("gamma", "lgamma", "digamma", "trigamma", "Phi", "log_i0", "bessel_ratio"),
)


class Unwritable(Exception):
    """The formula is too long to be of use, or holds an operation that the notation lacks."""


class Phrase(NamedTuple):
    text: str
    binding: int = ATOM  # that of its outermost operator


class Notation:
    longest = 1500
    signs: ClassVar = {"~": "~", "|": "|", "∝": "∝", ",": ", ", "like": "acts as", "to": " to "}
    infix: ClassVar = {"less": "<", "less_equal": "<=", "equal": "==", "and": "and", "or": "or"}
    forms: ClassVar = {
        **{op: op + "({0})" for op in _OF_ONE},
        "maximum": "max({0}, {1})",
        "minimum": "min({0}, {1})",
        "atan2": "atan2({0}, {1})",
        "where": "where({0}, {1}, {2})",
        "not": "(not {0})",
    }
    bracketed = "({})".format
    indexed = "{}[{}]".format
    matrix_product = "{} @ {}".format
    # These are written through the operations above, in order of their operands.
    spelt_out: ClassVar[dict[str, Callable[..., Node]]] = {
        "log1p": lambda x: ops.apply("log", 1 + x),
        "expm1": lambda x: ops.apply("exp", x) - 1,
        "softplus": lambda x: ops.apply("log", 1 + ops.apply("exp", x)),
        "log1mexp": lambda x: ops.apply("log", 1 - ops.apply("exp", x)),
        "log_Phi": lambda x: ops.apply("log", ops.apply("Phi", x)),
        "logaddexp": lambda x, y: ops.apply("log", ops.apply("exp", x) + ops.apply("exp", y)),
        "div": lambda x, y: x * y**-1,
        "weigh": ops.mul,
    }

    def __init__(self, graph: Graph) -> None:
        samples = {one.name for one in graph.observations if one.value.ndim > one.law.domain.rank}
        roots = [node for q in graph.quantities.values() if q.law for node in q.law.nodes()]
        for one in graph.observations:
            roots += [*one.law.nodes(), one.value, *([] if one.weight is None else [one.weight])]
        self.symbols = list(dict.fromkeys(node for node in walk(roots) if node.op == "data" and node.attr))
        alone = len(samples) == 1 and "n" not in {*graph.quantities, *(node.attr for node in self.symbols)}
        self.counted_by_n = samples if alone else set()
        self.graph = graph
        self._phrases: dict[Node, Phrase] = {}

    def __call__(self, root: Node) -> str:
        return self.phrase(root).text

    def or_ellipsis(self, root: Node) -> str:
        try:
            return self(root)
        except Unwritable:
            return "..."

    def phrase(self, root: Node) -> Phrase:
        for node in walk([root], self.opens) if root not in self._phrases else ():
            if node not in self._phrases and (node is root or node.args):
                self._phrases[node] = self.written(node)
                if len(self._phrases[node].text) > self.longest:
                    del self._phrases[node]
                    raise Unwritable
        return self._phrases[root]

    def opens(self, node: Node) -> bool:
        """Whether its arguments are written first, which keeps the recursion shallow."""
        return node not in self._phrases and node.op not in ("take", "segment_sum")

    def within(self, node: Node, binding: int) -> str:
        return self.tight(self.phrase(node), binding)

    def written(self, node: Node) -> Phrase:
        op, args = node.op, node.args
        if op == "number":
            plain = len(f"{node.attr:.15g}") < 8 or _as_ratio(abs(node.attr))[1] == 1
            return Phrase(self.number(node.attr), SUM if node.attr < 0 else ATOM) if plain else self.product(node)
        if not args:
            return Phrase(self.leaf(node))
        if op == "add":
            return self.sum(node)
        if op in ("mul", "pow"):
            return self.product(node)
        if op in self.infix:
            return Phrase(f"{self.within(args[0], SUM)} {self.infix[op]} {self.within(args[1], SUM)}", LOGIC)
        if op in self.spelt_out and op not in self.forms:
            return self.phrase(self.spelt_out[op](*args))
        return self.tensor(node) or self.call(op, *args)

    def tensor(self, node: Node) -> Phrase | None:
        """Operations that move or combine elements."""
        op, (first, *rest) = node.op, node.args
        if is_count(node):
            return self.count(first) if op == "sum" or rest[0].settled else self.call("count", rest[0])
        matrices = [factor for factor in ops.factors_of(first) if factor.ndim == 2]
        if op == "sum" and first.ndim == len(node.attr) == len(matrices) == 2 and first.shape[0] == first.shape[1]:
            return self.call("trace", matrices[0] @ matrices[1])  # as both are symmetric
        if op == "segment_sum":
            return self.call("sum", first)
        if op == "reshape" and node.shape == (*first.shape[:-1], 1, *first.shape[-1:]):
            return self.call("transpose", first)
        if op in ("broadcast", "reshape"):
            return self.phrase(first)
        if op == "take":
            return self.element(first, rest[0])
        if op == "concatenate":
            return Phrase(self.listed([self(arg.args[0] if arg.op == "reshape" else arg) for arg in node.args]))
        if op == "matmul":
            return Phrase(self.matrix_product(self.within(first, PRODUCT), self.within(rest[0], POWER)), PRODUCT)
        if op == "mahalanobis":
            inner = self.matrix_product(self.call("transpose", first).text, self.call("inv", rest[0]).text)
            return Phrase(self.matrix_product(inner, self.within(first, ATOM)), PRODUCT)
        if op == "lpoch":
            return Phrase(f"{self.call('lgamma', first + rest[0]).text} - {self.call('lgamma', first).text}", SUM)
        if op == "exp" and first.op in ("logdet", "lgamma"):
            return self.call("det" if first.op == "logdet" else "gamma", first.args[0])
        if name := node.attr.name if op == "call" else record_of(node).spec_name:
            return Phrase(self.name(name) + self.bracketed(", ".join(map(self, node.args))))
        return None

    def sum(self, node: Node) -> Phrase:
        terms = sorted(node.args, key=lambda term: (ops.split_number(term)[0] < 0, term.op == "number"))
        text = self.within(terms[0], SUM)
        for term in terms[1:]:
            negative = ops.split_number(term)[0] < 0
            text += f" - {self.within(-term, PRODUCT)}" if negative else f" + {self.within(term, SUM)}"
        return Phrase(text, SUM)

    def product(self, node: Node) -> Phrase:
        scale, rest = ops.split_number(node)
        powers = {} if rest is ops.ONE else self.powers(rest)
        is_root = len(f"{scale * scale:.14g}") < len(f"{scale:.14g}") - 8
        if len(powers) + is_root > 1 and scale > 0 and all(abs(k) == 0.5 for k in powers.values()):  # under one root
            square = float(f"{scale * scale:.14g}")
            return self.call("sqrt", ops.mul(square, *(base ** (2 * k) for base, k in powers.items())))
        above, below = ([Phrase(self.number(part))] * (part != 1) for part in _as_ratio(abs(scale)))
        for base, exponent in self.with_means(powers):
            (above if exponent > 0 else below).append(self.raised(base, abs(exponent)))
        phrase = self.fraction(above or [Phrase(self.number(1))], below)
        return Phrase(f"-{self.tight(phrase, PRODUCT)}", SUM) if scale < 0 else phrase

    def powers(self, product: Node) -> dict[Node, float]:
        """The exponent of each base. Sums that read alike are one base."""
        bases: dict[str | Node, Node] = {}
        powers: dict[Node, float] = {}
        for base, exponent in map(ops.split_power, ops.factors_of(product)):
            first = bases.setdefault(self(base) if base.op == "add" else base, base)
            powers[first] = powers.get(first, 0) + exponent
        return {base: exponent for base, exponent in powers.items() if exponent}

    def with_means(self, powers: dict[Node, float]) -> list[tuple[Phrase, float]]:
        """The factors of a product, with Σy / n as one."""
        counts = [base for base, k in powers.items() if is_count(base) and k == -1]
        totals = [base for base, k in powers.items() if base.op in ("sum", "segment_sum") and k == 1]
        counts = [count for count in counts if count.args[0].attr in self.counted_by_n]
        mean = counts and len(totals) == 1 and totals[0].op == counts[0].op and totals[0].args[0].op == "data"
        return [
            (self.call("mean", base.args[0]) if mean and base is totals[0] else self.base(base), k)
            for base, k in powers.items()
            if not (mean and base is counts[0])
        ]

    def base(self, node: Node) -> Phrase:
        return self.power(*map(self.phrase, node.args)) if node.op == "pow" else self.phrase(node)

    def raised(self, base: Phrase, exponent: float) -> Phrase:
        if exponent == 0.5:
            return Phrase(self.forms["sqrt"].format(base.text))
        return base if exponent == 1 else self.power(base, Phrase(self.number(exponent)))

    def tight(self, phrase: Phrase, binding: int) -> str:
        return phrase.text if phrase.binding >= binding else self.bracketed(phrase.text)

    def power(self, base: Phrase, exponent: Phrase) -> Phrase:
        return Phrase(f"{self.tight(base, ATOM)}^{self.tight(exponent, ATOM)}", POWER)

    def fraction(self, above: list[Phrase], below: list[Phrase]) -> Phrase:
        top, bottom = self.times(above), self.times(below) if below else None
        return Phrase(f"{self.tight(top, PRODUCT)} / {self.tight(bottom, POWER)}", PRODUCT) if bottom else top

    def times(self, factors: list[Phrase]) -> Phrase:
        if len(factors) == 1:
            return factors[0]
        return Phrase(" * ".join(self.tight(factor, POWER) for factor in factors), PRODUCT)

    def call(self, op: str, *args: Node) -> Phrase:
        if op not in self.forms:
            raise Unwritable
        return Phrase(self.forms[op].format(*map(self, args)))

    def element(self, source: Node, index: Node) -> Phrase:
        quantity = self.graph.quantities.get(source.attr) if source.op == "unknown" else None
        labels = quantity.axes[0].labels if quantity and len(quantity.axes) == 1 else None
        if index.op == "number":
            position = ", ".join(map(str, np.unravel_index(int(index.attr), source.shape)))
            at = self.label(labels[int(index.attr)]) if labels else position
        elif source.ndim == 2 and index.settled and np.array_equal(index.value, ops.positions(source.shape).diagonal()):
            return self.call("diag", source)
        elif isinstance(index.attr, StepIndex):
            at = ", ".join(map(self.name, index.attr.columns)) + index.attr.offset
        elif quantity and quantity.axes and quantity.axes[0].columns and index.settled:
            within = np.unravel_index(np.asarray(index.value, int), source.shape)[1:]
            fixed = takewhile(lambda places: places.size and not np.ptp(places), within)  # as the 0 of b[g, 0]
            at = ", ".join([*map(self.name, quantity.axes[0].columns), *(str(places.flat[0]) for places in fixed)])
        elif index.settled and not index.attr and source.op == "data":
            return self.phrase(source)  # the rows in use
        else:
            at = self(index)
        return Phrase(self.indexed(self.within(source, ATOM), at))

    def leaf(self, node: Node) -> str:
        if is_rows(node):
            return self.number(1)
        if node.attr:
            return self.name(node.attr)
        if node.settled and node.ndim == 2 and np.array_equal(node.value, np.eye(len(node.value))):
            return self.name("I")
        if not node.settled or node.size > 25:
            raise Unwritable
        return self.array(node.value.tolist())

    def array(self, values: Any) -> str:
        return self.listed([self.array(item) for item in values]) if isinstance(values, list) else self.number(values)

    def count(self, rows: Node) -> Phrase:
        return Phrase("n" if rows.attr in self.counted_by_n else f"len({self.name(rows.attr)})")

    def name(self, name: str) -> str:
        return quoted(name)

    def label(self, label: str) -> str:
        return f'"{label}"'

    def number(self, value: float) -> str:
        return f"{value:.15g}"

    def listed(self, items: Sequence[str]) -> str:
        return f"[{', '.join(items)}]"

    def keyword(self, key: str, value: str) -> str:
        return f"{key}={value}"

    def applied(self, family: str, arguments: Sequence[str]) -> str:
        return f"{family}({', '.join(arguments)})"

    def law(self, law: Law, as_written: bool = False) -> str:
        """With the keywords that textbooks disagree on, or with all that the spec needs for its own spelling."""
        plain: list[str] = []
        named: dict[str, Node] = {}
        if isinstance(law, Stepwise):
            return ", then ".join(self.law(one, as_written) for _, one in law.stretches)
        if isinstance(law, Plain):
            named = dict(law.written if as_written else zip(law.family.arguments, law.args, strict=True))
            plain = [self(named.pop(key)) for key in list(named)[: law.family.positional(named)]]
        elif isinstance(law, Mixture):
            plain = [self.listed([*map(self, law.weights)]), self.listed([self.law(p, as_written) for p in law.parts])]
        elif isinstance(law, Point):
            plain = [self(law.value)]
        else:
            plain = [self.law(law.base, as_written)] if isinstance(law, Wrapper) else []
            named = law.keywords()
        given = {key: node for key, node in named.items() if not is_endless(node)}
        return self.applied(law.name, [*plain, *(self.keyword(key, self(node)) for key, node in given.items())])


def is_endless(node: Node) -> bool:
    return ops.core(node).op == "number" and abs(ops.core(node).attr) == float("inf")


def _as_ratio(value: float) -> tuple[float, float]:
    """1/9 and 3/2 as fractions, and 0.37 as it is."""
    if value in (0, float("inf")) or value != value:
        return value, 1
    ratio = Fraction(value).limit_denominator(10**6)
    short = len(f"{value:.15g}") < 8 and ratio.denominator not in (2, 4) and ratio.numerator != 1
    exact = abs(ratio - value) <= 1e-15 * value and ratio.numerator < 10**4
    return (ratio.numerator, ratio.denominator) if exact and not short else (value, 1)
