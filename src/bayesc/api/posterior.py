"""A fitted model. Summaries and answers are computed when they are asked for."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesc.api.fitting import Fit, checked_level, method_for
from bayesc.data import Dataset
from bayesc.data.binding import Settings
from bayesc.engines.result import Options
from bayesc.errors import MethodError, SpecError, nearest
from bayesc.expr import Array
from bayesc.marginals import Marginal
from bayesc.model.graph import Graph, Observation

if TYPE_CHECKING:
    from bayesc.api.learning import History
    from bayesc.api.model import Model

FORMAT = 1
_BY_EXACTNESS = ("exact", "grid", "mcmc")


class Shown:
    """What a posterior and a set of them have in common: a table, pictures and a report."""

    summary: Callable[..., str]

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        from bayesc.api import pages

        return pages.display(self)

    def plot(self, kind: str = "posterior", names: Any = None, path: Any = None, **more: Any) -> Any:
        """A matplotlib figure: posterior, forest, batches, predictive, trace or joint. A `path` saves it too."""
        from bayesc.api import pictures

        return pictures.plot(self, kind, names, path, **more)

    def report(self, path: str | PathLike[str], command: str | None = None) -> None:
        """Writes one HTML file that needs no network. `command` is shown there as the way to repeat it."""
        from bayesc.api import pages

        pages.report(self, path, command)


class Posterior(Shown):
    def __init__(self, model: Model, dataset: Dataset, options: Options, fit: Fit) -> None:
        self.model, self.dataset, self.options, self.fit = model, dataset, options, fit

    @property
    def graph(self) -> Graph:
        return self.fit.graph

    @property
    def timings(self) -> dict[str, float]:
        return self.fit.timings

    @property
    def method(self) -> str:
        """The least exact method among the parameters."""
        if self.graph.symbolic:
            return "symbolic"
        methods = [result.method for _, result in self.fit.solved if result]
        if "mcmc" not in methods:  # what was integrated out may have no marginal in closed form
            methods += [self[quantity.name].method for quantity in self.graph.having("parameter")]
        return max(methods, key=_BY_EXACTNESS.index, default="exact")

    @property
    def conjugate(self) -> bool:
        return self.method in ("exact", "symbolic") and not any(part.free for part in self.fit.planned)

    @property
    def log_evidence(self) -> float | None:
        """With every constant; None under an improper prior."""
        if self.graph.symbolic or not all(part.proper_prior for part in self.fit.planned):
            return None
        return self.fit.exact_evidence + sum(float(result.log_evidence) for _, result in self.fit.solved if result)

    @property
    def warnings(self) -> list[str]:
        return list(
            dict.fromkeys([*self.graph.warnings, *(text for part in self.fit.planned for text in part.warnings)])
        )

    @property
    def problems(self) -> list[str]:
        """The accuracy checks that have failed in what has been computed so far."""
        found = [text for _, result in self.fit.solved if result for text in result.problems]
        return list(dict.fromkeys([*found, *self.fit.joint.problems]))

    def __iter__(self) -> Iterator[str]:
        return (name for name, quantity in self.graph.quantities.items() if quantity.role != "query")

    def __getitem__(self, name: str) -> Marginal:
        """The marginal of a variable, of one element as the summary prints it (`a[Aitkin]`), or of an expression."""
        self._needs_numbers()
        quantity = self.graph.quantities.get(name)
        whole = self.graph.quantities.get(name.partition("[")[0])
        if quantity is None and whole is not None and name in (keys := whole.keys()):
            return self[whole.name][np.unravel_index(keys.index(name), whole.node.shape)]
        if (
            quantity is None
            and name.isidentifier()
            and name not in self.dataset
            and name not in self.model.program.variables
        ):
            close = nearest(name, self.graph.quantities)
            raise SpecError(f"the posterior has no {name}", fix=f"did you mean {close}?" if close else None)
        quantity = quantity or self.graph.read(name)
        marginal = self.fit.joint.marginal(quantity.node)
        if len(quantity.axes) == 1:
            marginal.labels = quantity.axes[0].labels
        return marginal

    def labels(self, name: str) -> list[str]:
        """The key of each element of a variable or a query, in the order of its arrays."""
        return self.graph.quantities[name].keys()

    def query(self, text: str) -> Any:
        """The value of a query, by its name in the spec or written out: `Q(lift, 0.05)`. An array for a vector."""
        self._needs_numbers()
        value = self.fit.joint.answer((self.graph.quantities.get(text) or self.graph.read(text)).node).value
        return value if np.ndim(value) else float(value)

    def prob(self, condition: str) -> Any:
        return self.query(f"P({condition})")

    def expect(self, expression: str) -> Any:
        return self.query(f"E({expression})")

    def sample(self, count: int = 1, seed: int | np.random.Generator | None = None) -> dict[str, Array]:
        """Joint draws of every variable, in the first axis. `seed` may be a NumPy Generator, which is advanced."""
        self._needs_numbers()
        if not hasattr(count, "__index__") or count < 1:
            raise MethodError(f"cannot take {count!r} draws", fix="give a whole number of at least 1")
        draws = self.fit.joint.draw(count, np.random.default_rng(seed))
        return {name: np.moveaxis(draws[name], -1, 0) for name in self if name in draws}

    def to_dict(self, level: float | None = None) -> dict[str, Any]:
        """What `bayesc run --json` prints."""
        level = self.options.level if level is None else checked_level(level)
        with self.fit.timings.of("summaries"):
            variables, queries = (
                (self._symbols(), {}) if self.graph.symbolic else (self._variables(level), self._queries)
            )
            evidence = self.log_evidence
        results = [result for _, result in self.fit.solved if result]
        accuracy: dict[str, Any] = {}
        if results and evidence is not None:
            accuracy["log_evidence_error"] = math.hypot(*(result.log_evidence_error for result in results))
        if self.method == "mcmc":
            accuracy["divergences"] = sum(int(getattr(result, "divergences", 0)) for result in results)
        return strict(
            {"format": FORMAT, "method": self.method, "conjugate": self.conjugate, "log_evidence": evidence}
            | accuracy
            | {"level": level, "warnings": self.warnings, "problems": self.problems}
            | {"data": self._data(), "steps": self._steps()}
        ) | {"variables": variables, "queries": queries}

    def _needs_numbers(self) -> None:
        if self.graph.symbolic:
            raise MethodError("with no data the posterior is a formula, and has no numbers", fix="give `fit` the data")

    def _symbols(self) -> dict[str, Any]:
        from bayesc.report import symbolic

        return symbolic.variables(self.graph)

    def _variables(self, level: float) -> dict[str, Any]:
        entries = {}
        for name in self:
            quantity = self.graph.quantities[name]
            role = {"role": quantity.role}
            for key, summary in zip(quantity.keys(), self[name].summaries(level), strict=True):
                entries[key] = role | summary
        return entries

    @cached_property
    def _queries(self) -> dict[str, Any]:
        entries = {}
        for quantity in self.graph.having("query"):
            answer = self.fit.joint.answer(quantity.node)
            values, errors = (np.broadcast_to(x, quantity.node.shape).ravel().tolist() for x in answer[:2])
            for key, value, error in zip(quantity.keys(), values, errors, strict=True):
                entries[key] = {"method": answer.method, "value": value, "error": error}
        return strict(entries)

    def _data(self) -> dict[str, Any]:
        observed = [{"name": one.name, "rows": rows_of(one), "missing": one.missing} for one in self.graph.observations]
        return {"roles": dict(self.graph.roles), "observed": observed}

    def _steps(self) -> list[dict[str, Any]]:
        steps = [step for part in self.fit.planned for step in part.steps if step.obstacle is not None]
        obstacles = {step.names[0]: repr(step.obstacle) for step in steps}
        if obstacles and self.graph.symbolic:
            from bayesc.report import symbolic

            obstacles = symbolic.obstacles(self.graph)
        return [
            {
                "names": list(step.names),
                "rule": step.rule,
                "title": step.title,
                "obstacle": obstacles.get(step.names[0]),
                "source": step.source,
                "method": result.method if result else method_for(part),
            }
            for part, (_, result) in zip(self.fit.planned, self.fit.solved, strict=True)
            for step in part.steps
        ]

    def summary(self, level: float | None = None, sketches: bool = False) -> str:
        """The table that `bayesc run` prints; `sketches` draws each density in block characters."""
        from bayesc.report import text

        return text.render(self.to_dict(level), self.__getitem__ if sketches else None)

    def to_arviz(self) -> Any:
        """Draws, sampler statistics, observed data and the pointwise log likelihood, for ArviZ."""
        from bayesc.api.arviz import to_arviz

        return to_arviz(self)

    def update(self, data: Any = None, *, set: Settings = (), encoding: str | None = None, **options: Any) -> Posterior:
        """The posterior that one fit on all the data so far would give. This one is unchanged."""
        from bayesc.api import learning

        return learning.update(self, data, set, encoding, options)

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the spec and the statistics as JSON, for `bayesc.restore` and `bayesc update`."""
        from bayesc.api import learning

        learning.save(self, path)

    @cached_property
    def history(self) -> History:
        """What an update needs of the data seen so far."""
        from bayesc.api import learning

        return learning.History.of(self.model.program, self.dataset, self.graph)


def rows_of(observation: Observation) -> int:
    if observation.count is not None:
        return observation.count
    value, rank = observation.value, observation.law.domain.rank
    return int(observation.summary.n) if observation.summary else value.shape[0] if value.ndim > rank else 1


def strict(value: Any) -> Any:
    """The same data as strict JSON holds it: an infinite number as "inf", and an undefined one as null."""
    if isinstance(value, dict):
        return {key: strict(item) for key, item in value.items()}
    if isinstance(value, list):
        return [strict(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


class Groups(Shown, dict[str, Posterior]):
    """A separate posterior for each level of the column `by`."""

    def __init__(self, by: str, posteriors: Mapping[str, Posterior]) -> None:
        super().__init__(posteriors)
        self.by = by

    @property
    def problems(self) -> list[str]:
        return [f"{self.by} = {level}: {text}" for level, posterior in self.items() for text in posterior.problems]

    def to_dict(self, level: float | None = None) -> dict[str, Any]:
        return {"format": FORMAT, "by": self.by, "groups": {key: one.to_dict(level) for key, one in self.items()}}

    def summary(self, level: float | None = None, sketches: bool = False) -> str:
        return "\n\n".join(f"{self.by} = {key}\n{one.summary(level, sketches)}" for key, one in self.items())
