"""What `emit` writes out: each parameter's posterior, as formulas in the columns of any table."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bayesc.derive.formal import marginal
from bayesc.derive.posteriors import Posteriors
from bayesc.emit import checks
from bayesc.emit.checks import Check
from bayesc.emit.samples import Declared, Grouping, Sample, Table, has_rows
from bayesc.errors import MethodError
from bayesc.expr import Node, affine, ops, substitute, walk
from bayesc.families import Law, Plain
from bayesc.model.graph import WIDTH, Graph, Quantity
from bayesc.notation.counts import SUMS, is_rows
from bayesc.notation.text import Unwritable
from bayesc.notation.tidy import Tidier


class Update(NamedTuple):
    key: str
    law: Law  # of each element, or of the whole if that is a simplex or a matrix
    levels: Grouping | None  # what its elements stand for
    checks: list[Check]  # that the data have made it proper


class Updates:
    def __init__(self, graph: Graph, declared: Declared, predictions: Sequence[str] = ()) -> None:
        self.predictions = predictions  # which are left out, so that the table must not have them
        self.table = table = Table(graph, declared)
        self._posteriors = posteriors = Posteriors(table.graph)
        self.graph, self._formal = posteriors.graph, posteriors.formal
        if misses := [name for name, step in posteriors.steps.items() if not step.rule]:
            cause = f"only a conjugate model has an update to write, and {', '.join(misses)} is not conjugate"
            span = self.graph.quantities[misses[0]].span if misses[0] in self.graph.quantities else None
            raise MethodError(cause, span, "`bayesc explain` shows why")
        self.widths = [x for x in posteriors.text.symbols if x.shape[-1:] == (WIDTH,)]
        if self.widths and any(step.rule != "Dirichlet" for step in posteriors.steps.values()):
            cause = f"the source depends on the length of {self.widths[0].attr}, which only data would give"
            raise MethodError(cause, fix="write the prior's vectors and matrices, or size=, in the spec")
        self.tidy = Tidier(self.graph.observations)
        self.indexes = {index: grouping for sample in table.samples for index, grouping in sample.indexes.items()}
        self._owners = {x: sample for sample in table.samples for x in (*sample.columns, *sample.indexes)}

    def sample_of(self, node: Node) -> Sample:
        """The outcome over whose rows an expression runs."""
        samples = self.table.samples
        for part in walk([node], lambda part: part.op not in SUMS or part is node):
            if part in self._owners:
                return self._owners[part]
            if is_rows(part):
                return next(sample for sample in samples if sample.name == part.attr)
        if len(samples) > 1:
            raise Unwritable
        return samples[0]

    def _levels(self, quantity: Quantity) -> Grouping | None:
        if quantity.axes and quantity.axes[0].columns:
            return Grouping(quantity.axes[0].columns)
        outcomes = [one for one in self.graph.observations if quantity.name in one.law.unknowns]
        found = [self.indexes.get(one.value) for one in outcomes]
        if quantity.node.ndim != 1 or not any(found):
            return None
        if len(found) > 1 and any(
            one and one.size is None and one.columns[0] not in self.table.declared for one in found
        ):
            cause = f"emitted source cannot match the categories of {' and '.join(one.name for one in outcomes)}"
            raise MethodError(cause, quantity.span, "declare their `levels`")
        if len({self.table.declared.get(one.columns[0]) for one in found if one}) > 1:
            raise MethodError(f"the outcomes of {quantity.name} have different levels", quantity.span)
        return next(filter(None, found))

    def __iter__(self) -> Iterator[Update]:
        formal = self._formal
        proper = all(formal.prior(q.name).proper for q in self.graph.having("parameter"))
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
            law = law.map_ranked(lambda x, rank: self.tidy(x) if rank else ops.core(self.tidy(x)))
            law = law.map(_with_empty_levels_allowed) if proper else law
            message = f"these data leave {name} with no proper posterior"
            found = checks.needed(() if proper and isinstance(law, Plain) else checks.of_arguments(law, str))
            doubts = [check._replace(message=message) for check in found if not has_rows(check.node)]
            yield Update(key, law, self._levels(quantity), doubts)

    def correlations(self) -> dict[str, Node]:
        """Of the elements of each Gaussian block, in order, since their marginals leave that out."""
        found, formal = {}, self._formal
        for step in (step for part in formal.parts for step in part.steps):
            quantities = [self.graph.quantities[name] for name in step.names]
            noise = [one.node for one in step.laws if one.node.attr not in step.names]
            if step.derivation.kernel or not noise or any(axis.columns for q in quantities for axis in q.axes):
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


def _with_empty_levels_allowed(root: Node) -> Node:
    """The mean of no rows may be any number, since it then has no weight."""
    guarded: dict[Node, Node] = {}
    for node in walk([root]):
        total, exponent = ops.split_power(node)
        if exponent < 0 and total.op in SUMS and has_rows(total.args[0]):
            total = substitute(total, guarded)
            guarded[node] = ops.where(ops.equal(total, 0), 1, total) ** exponent
    return substitute(root, guarded)


def unwritable(name: str, language: str) -> MethodError:
    fix = "try --to python" if language == "SQL" else "fit it with bayesc itself"
    return MethodError(f"the update of {name} needs an operation that plain {language} lacks", fix=fix)
