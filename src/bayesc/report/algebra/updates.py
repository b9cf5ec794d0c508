"""What `emit` writes out: each parameter's posterior, as formulas in the columns of any table."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from bayesc.errors import MethodError
from bayesc.expr import Node, affine, ops, substitute, walk
from bayesc.families import Law
from bayesc.model.graph import ROWS, WIDTH, Graph
from bayesc.report.algebra.formal import marginal
from bayesc.report.algebra.posteriors import Posteriors, kernel_of
from bayesc.report.algebra.tidy import Tidier


class Update(NamedTuple):
    key: str
    law: Law  # of each element, or of the whole if that is a simplex or a matrix
    levels: tuple[str, ...]  # the columns whose values its elements stand for


def _with_totals_named(graph: Graph) -> tuple[Graph, dict[Node, Node]]:
    """A symbol for each reduction of a column, with its formula: mean(x) takes in the rows that have no outcome too."""
    laws = [q.law for q in graph.having("parameter") if q.law] + [one.law for one in graph.observations]
    weights = [one.weight for one in graph.observations if one.weight is not None]
    symbols: dict[Node, Node] = {}
    totals: dict[Node, Node] = {}
    for node in walk([*(node for law in laws for node in law.nodes()), *weights]):
        if node is ROWS.formula:
            symbol = ops.data("whole`n", None)
            totals[symbol], symbols[node] = ops.total(ops.broadcast(1, (ROWS,))), symbol
        elif node.op in ops.REDUCTIONS and not (node.unknowns or node.shape) and node.args[0].shape == (ROWS,):
            symbol = ops.data(f"whole`{len(totals) + 1}", None)  # no name of a spec holds a backtick
            totals[symbol], symbols[node] = substitute(node, symbols), symbol
    named = partial(substitute, replacements=symbols)
    quantities = {name: replace(q, law=q.law and q.law.map(named)) for name, q in graph.quantities.items()}
    observations = tuple(
        replace(one, law=one.law.map(named), weight=None if one.weight is None else named(one.weight))
        for one in graph.observations
    )
    return replace(graph, quantities=quantities, observations=observations), totals


class Updates:
    def __init__(self, graph: Graph) -> None:
        graph, self.totals = _with_totals_named(graph)
        self._posteriors = posteriors = Posteriors(graph)
        self.graph, self._formal = posteriors.graph, posteriors.formal
        if misses := [name for name, step in posteriors.steps.items() if not step.rule]:
            cause = f"only a conjugate model has an update to write, and {', '.join(misses)} is not conjugate"
            raise MethodError(
                cause,
                self.graph.quantities[misses[0]].span if misses[0] in graph.quantities else None,
                "`bayesc explain` shows why",
            )
        self.widths = [x for x in posteriors.text.symbols if x.shape[-1:] == (WIDTH,)]
        if self.widths and any(step.rule != "Dirichlet" for step in posteriors.steps.values()):
            cause = f"the source depends on the length of {self.widths[0].attr}, which only data would give"
            raise MethodError(cause, fix="write the prior's vectors and matrices, or size=, in the spec")
        self.outcomes = list(dict.fromkeys(one.name for one in self.graph.observations))
        self.tidy = Tidier(self.graph.observations, keep_rows=len(self.outcomes) > 1)
        self.columns = self._group_columns()

    def _group_columns(self) -> dict[Node, tuple[str, ...]]:
        """For each index that sends a row to its level, the columns that it comes from."""
        found = {}
        for node in walk(part for one in self.graph.observations for part in one.law.nodes()):
            if node.op == "take" and node.args[0].op == "unknown" and node.args[1].shape:
                axes = self.graph.quantities[node.args[0].attr].axes
                if axes[0].columns and node.args[1].ndim == 1:
                    found[node.args[1]] = axes[0].columns
        return found

    def __iter__(self) -> Iterator[Update]:
        formal = self._formal
        for quantity in self.graph.having("parameter"):
            name, step = quantity.name, self._posteriors.steps.get(quantity.name)
            key = name
            law = next((one.law for one in formal.conditionals if one.node is quantity.node), None)
            if step and (subject := self._posteriors.subjects.get(name)) is not None:
                key, law = self._posteriors.text(subject), step.laws[0].law
            elif law is None or law.unknowns:
                law = marginal(substitute(quantity.node, formal.definitions), formal.conditionals)
            if law is None or law.unknowns:
                raise MethodError(
                    f"the marginal posterior of {name} is of no family", quantity.span, "use `bayesc run`"
                )
            levels = quantity.axes[0].columns if quantity.axes else ()
            if quantity.node.shape == (WIDTH,) and not any(x.ndim == 1 for x in self.widths):
                levels = tuple(
                    one.name for one in self.graph.observations if name in one.law.unknowns and not one.law.domain.rank
                )
            yield Update(key, law.map_ranked(lambda x, rank: self.tidy(x) if rank else ops.core(self.tidy(x))), levels)

    def correlations(self) -> dict[str, Node]:
        """Of the elements of each Gaussian block, in order, since their marginals leave that out."""
        found, formal = {}, self._formal
        for step in (step for part in formal.parts for step in part.steps):
            quantities = [self.graph.quantities[name] for name in step.names]
            noise = [one.node for one in step.laws if one.node.attr not in step.names]
            if kernel_of(step) or not noise or any(axis.columns for q in quantities for axis in q.axes):
                continue
            joint = ops.concatenate([ops.reshape(formal.definitions[q.node], (q.node.size,)) for q in quantities])
            form = affine(joint, {z.attr for z in noise})
            if form and joint.size > 1:
                root = ops.concatenate([form.matrix(z, joint.shape) for z in noise], -1)
                scales = {node: ops.ONE for node in walk([root]) if node.op == "unknown"}  # they cancel
                root = substitute(root, scales)
                unit = root / ops.reshape(ops.sqrt(ops.total_last(root**2)), (joint.size, 1))
                found[f"correlation({', '.join(step.names)})"] = self.tidy(unit @ ops.transpose(unit))
        return found


def unwritable(name: str, language: str) -> MethodError:
    fix = "try --to python" if language == "SQL" else "fit it with bayesc itself"
    return MethodError(f"the update of {name} needs an operation that plain {language} lacks", fix=fix)
