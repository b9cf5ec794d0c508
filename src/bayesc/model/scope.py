"""The evaluator, with the calls that evaluate their own arguments. Each is imported only if a spec makes it."""

from collections.abc import Callable

from bayesc.errors import SpecError
from bayesc.model.expressions.evaluator import Evaluator
from bayesc.model.inputs import Absent
from bayesc.model.spec.signatures import OF_DISTRIBUTIONS
from bayesc.model.values import Item
from bayesc.syntax import Tree


class Scope(Evaluator):
    at_new_rows: Callable[[Tree], Item] | None = None  # evaluates what `predicted` holds

    def special(self, tree: Tree) -> Item:
        if tree.value in OF_DISTRIBUTIONS:
            from bayesc.model.statements.distribution_functions import of_distribution

            return of_distribution(self, tree)
        if tree.value == "spline":
            from bayesc.model.expressions.splines import spline

            return spline(self, tree)
        if "axis" in tree.keywords:
            from bayesc.model.expressions.reductions import along_axis

            return along_axis(self, tree)
        if "by" in tree.keywords and self.inputs.symbolic:
            raise self.inputs.needs_data(tree)
        group, self.group = self.group, None  # what they run over are rows, whatever the statement is declared over
        try:
            return self._predicted(tree) if tree.value == "predicted" else self._across(tree)
        finally:
            self.group = group

    def _predicted(self, tree: Tree) -> Item:
        if self.at_new_rows is None:
            raise Absent(f"{tree.text} needs rows to predict at", tree.span, "give them with --predict")
        return self.at_new_rows(tree.args[0])

    def _across(self, tree: Tree) -> Item:
        from bayesc.model.expressions import orders, reductions

        if tree.value not in ("rank", "cumsum", "sort"):
            return reductions.by_level(self, tree)
        if not self.fitted or self.reduces_new_rows:
            return orders.ordered(self, tree)
        fitted = self.fitted.item(tree)
        if fitted.axes[0].rows and tree.value != "sort" and self.reads_new_rows(tree):
            raise SpecError(
                f"{tree.text} runs over the fitted rows, so it has no value at a new row",
                tree.span,
                "compute it as a column of both tables; or, for the new rows among themselves, write it in predicted()",
            )
        return fitted

    def reads_new_rows(self, tree: Tree) -> bool:
        assert self.fitted is not None
        names = self.inputs.program.behind(tree.names(), lambda variable: not variable.first.groups)
        old, new = self.fitted.inputs.dataset, self.inputs.dataset
        return any(old[name] is not new.get(name) for name in names if name in old)
