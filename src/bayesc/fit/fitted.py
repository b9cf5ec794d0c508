"""A fitted model. Marginals and answers are computed when they are asked for."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np

from bayesc.data import Dataset
from bayesc.engines.result import Options, Result
from bayesc.errors import MethodError, SpecError, check_type, listed, meant
from bayesc.expr import Array, Node, ops
from bayesc.fit.stages import Fit, Timings
from bayesc.marginals import Marginal
from bayesc.marginals.marginal import least_exact
from bayesc.model.graph import Graph, Quantity
from bayesc.plan.part import Escape
from bayesc.report.summary import LONGEST_VECTOR, shown_of

if TYPE_CHECKING:
    from bayesc.fit.compiled import Compiled

_LONGEST_WHOLE = 2000


class Fitted:
    """All that `bayesc.Posterior` computes, without its tables, pictures and files."""

    # A prior, or one run of a sensitivity analysis, is a fit of something other than the spec as it stands.
    stands_for: Literal["posterior", "prior", "alternative"] = "posterior"
    batch_sheets: tuple[str, ...] = ()  # those of workbooks that its last update read
    changes: Mapping[str, Any] = {}  # what `model.elaborate` was given beside the data
    later_rows: Dataset | None = None  # those at which it has predicted since it was fitted

    def __init__(self, model: Compiled, dataset: Dataset, options: Options, fit: Fit) -> None:
        self.model, self.dataset, self.options, self.fit = model, dataset, options, fit

    @property
    def graph(self) -> Graph:
        return self.fit.graph

    @property
    def timings(self) -> Timings:
        return self.fit.timings

    @property
    def results(self) -> list[Result]:
        return self.fit.results

    @property
    def files(self) -> list[str]:
        """The spec and the data, where they came from files."""
        names = dict.fromkeys([self.model.source, *(column.origin.name for column in self.dataset.values())])
        return [name for name in names if os.path.isfile(name)]  # noqa: PTH113 (Path.is_file refuses a long name)

    @property
    def method(self) -> str:
        """The least exact method among the parameters."""
        if self.graph.symbolic:
            return "symbolic"
        methods = [result.method for result in self.results]
        if "mcmc" not in methods:  # what was integrated out may have no marginal in closed form
            methods += [self.method_of(quantity) for quantity in self.graph.having("parameter")]
        return least_exact(methods)

    @property
    def conjugate(self) -> bool:
        return self.method in ("exact", "symbolic") and not any(part.free for part in self.fit.planned)

    @property
    def log_evidence(self) -> float | None:
        """With every constant; None under an improper prior, or one that takes an argument out of its domain."""
        return self.fit.log_mass if self._has_proper_prior and not self.escape else None

    @property
    def _has_proper_prior(self) -> bool:
        return not self.graph.symbolic and all(part.proper_prior for part in self.fit.planned)

    @cached_property
    def escape(self) -> Escape | None:
        """A computed argument that leaves its domain too often, under a proper prior, for there to be evidence."""
        if not self._has_proper_prior or not any(part.escapes for part in self.fit.planned):
            return None
        from bayesc.fit.evidence import escape_from_domain

        return escape_from_domain(self.graph, self.fit.planned)

    @property
    def warnings(self) -> list[str]:
        return list(
            dict.fromkeys([*self.graph.warnings, *(warning for part in self.fit.planned for warning in part.warnings)])
        )

    @property
    def problems(self) -> list[str]:
        """The accuracy checks that have failed in what has been computed so far."""
        return self.fit.problems

    def __iter__(self) -> Iterator[str]:
        return (name for name, one in self.graph.quantities.items() if one.role != "query" and not one.hidden)

    def __getitem__(self, name: str) -> Marginal:
        """The marginal of a variable, of one element as the summary prints it (`a[Aitkin]`), or of an expression."""
        self._needs_numbers()
        _check_text(name)
        if name not in self.graph.quantities and (element := self.element(name)):
            return self.marginal_at(*element)
        quantity = self.quantity(name)
        marginal = self.fit.joint.marginal(quantity.node)
        if len(quantity.axes) == 1:
            marginal.labels = quantity.axes[0].labels
        return marginal

    def marginal_at(self, quantity: Quantity, positions: int | Array) -> Marginal:
        """Of the elements at some flat positions. Those of a very long vector are found without the rest."""
        node, joint = quantity.node, self.fit.joint
        if self._is_taken_in_parts(quantity):
            index = np.asarray(positions, np.intp)
            key = node, index.shape, index.tobytes()  # the joint knows a marginal again only by its node
            return joint.marginal(self._parts.setdefault(key, ops.take(node, index)))
        return joint.marginal(node).reshape((node.size,))[positions]

    def method_of(self, quantity: Quantity) -> str:
        self._needs_numbers()
        if self._is_taken_in_parts(quantity) and not self.fit.joint.marginals.has(quantity.node):
            # Those that a table shows speak for all.
            return self.marginal_at(quantity, np.array(shown_of(quantity.node.size, LONGEST_VECTOR))).method
        return self.fit.joint.marginal(quantity.node).method

    @cached_property
    def _parts(self) -> dict[tuple[Any, ...], Node]:
        return {}

    def _is_taken_in_parts(self, quantity: Quantity) -> bool:
        """A Gaussian block on a grid would hold each element at each node."""
        if quantity.node.size <= _LONGEST_WHOLE or quantity.role != "parameter":
            return quantity.node.size > _LONGEST_WHOLE
        on_grids = (part for part, result in self.fit.solved if result and result.method == "grid")
        return any(quantity.name in part.definitions for part in on_grids)

    def element(self, key: str) -> tuple[Quantity, int] | None:
        """The vector of which the summary prints an element by this key, and that element's flat position."""
        for quantity in self.graph.quantities.values():
            start = f"{quantity.shown or quantity.name}["
            if quantity.hidden or not (key.startswith(start) and key.endswith("]")):
                continue
            labels = quantity.axes[0].labels if len(quantity.axes) == 1 else None
            with suppress(ValueError):
                return quantity, labels.index(key[len(start) : -1]) if labels else quantity.keys().index(key)
        return None

    def labels(self, name: str) -> list[str]:
        """The key of each element of a variable or a query, in the order of its arrays."""
        return self.quantity(name).keys()

    def quantity(self, name: str) -> Quantity:
        """A variable or a query by its name, or else the expression that the text spells."""
        _check_text(name)
        if quantity := self.graph.quantities.get(name):
            return quantity
        if name.isidentifier() and name not in self.dataset and name not in self.model.program.variables:
            fix = meant(name, self.graph.quantities, f"choose among {listed(list(self.graph.quantities))}")
            raise SpecError(f"the posterior has no {name}", fix=fix)
        return self.graph.read(name)

    def query(self, query: str) -> Any:
        """The value of a query, by its name in the spec or written out: `Q(lift, 0.05)`. An array for a vector."""
        self._needs_numbers()
        quantity = self.quantity(query)
        if quantity.role != "query" and not quantity.node.settled:
            raise SpecError(
                f"{query} is random, and has no one value", fix=f"ask for P, E or Q of it, as in E({query})"
            )
        value = self.fit.joint.answer(quantity.node).value
        return value if np.ndim(value) else float(value)

    def prob(self, condition: str) -> Any:
        _check_text(condition)
        return self.query(f"P({condition})")

    def expect(self, expression: str) -> Any:
        _check_text(expression)
        return self.query(f"E({expression})")

    def sample(self, count: int = 1, seed: int | np.random.Generator | None = None) -> dict[str, Array]:
        """Joint draws of every variable, in the first axis. `seed` may be a NumPy Generator, which is advanced."""
        self._needs_numbers()
        if not hasattr(count, "__index__") or count < 1:
            raise MethodError(f"cannot take {count!r} draws", fix="give an integer of at least 1")
        try:
            rng = np.random.default_rng(seed)
        except (TypeError, ValueError):
            raise MethodError(f"seed is {seed!r}", fix="give an integer of at least 0, or a Generator") from None
        draws = self.fit.joint.draw(count, rng)
        return {name: np.moveaxis(draws[name], -1, 0) for name in self if name in draws}

    def _needs_numbers(self) -> None:
        if self.graph.symbolic:
            raise MethodError("with no data the posterior is a formula, and has no numbers", fix="give `fit` the data")


F = TypeVar("F", bound=Fitted)


def _check_text(name: object) -> None:
    check_type(name, str, "a name or an expression is text", 'put it in quotes, as in "theta" or "theta > 0.5"')
