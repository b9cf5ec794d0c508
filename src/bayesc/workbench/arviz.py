"""A posterior as ArviZ holds one: a `DataTree`, or an `InferenceData` before ArviZ 1."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayesc.errors import BayesError, MethodError
from bayesc.expr import Array, Program, evaluate, ops
from bayesc.expr.stable import stabilised
from bayesc.fit.draws import generator, has_chains
from bayesc.fit.fitted import Fitted
from bayesc.fit.stages import fit_graph
from bayesc.model import elaborate
from bayesc.model.graph import Observation, Quantity
from bayesc.plan import prior_law
from bayesc.plan.densities import row_density
from bayesc.workbench.replicates import ObservedRows

Variables = dict[str, tuple[Sequence[str], Array]]  # with the name of each dimension

_SAMPLE = ("chain", "draw")
_DRAWS = 1000  # for each chain, where there was no sampler
_CELLS = 1 << 18  # computed at once: they stay in the processor's cache
_MOST_NUMBERS = 250_000_000  # in the pointwise log likelihood, and in the replicates


def to_arviz(posterior: Fitted) -> Any:
    try:
        import arviz
        import xarray
    except ImportError:
        raise MethodError("to_arviz needs ArviZ", fix="install it: pip install arviz") from None

    graph, options, joint = posterior.graph, posterior.options, posterior.fit.joint
    if graph.symbolic:
        posterior.sample()  # which refuses
    rng, count = np.random.default_rng(options.seed), options.chains * (options.draws or _DRAWS)
    values = joint.at_points(rng) if has_chains(posterior) else joint.draw(count, rng)
    count = max((draws.shape[-1] for draws in values.values()), default=options.chains)
    coordinates = _Coordinates({*graph.quantities, *(one.name for one in graph.observations)}, options.chains, count)

    groups: dict[str, Variables] = {"posterior": {}, "predictions": {}, "observed_data": {}, "log_likelihood": {}}
    for name, draws in values.items():
        if (quantity := graph.quantities[name]).hidden:
            continue
        group = groups["predictions" if quantity.role == "prediction" else "posterior"]
        group[name] = (*_SAMPLE, *coordinates.of(quantity)), coordinates.by_chain(draws)
    rng = generator(posterior)
    groups["prior"] = {
        name: (groups["posterior"][name][0], coordinates.by_chain(draws))
        for name, draws in _prior_draws(posterior, list(groups["posterior"]), count, rng).items()
    }
    groups["log_prior"], groups["posterior_predictive"] = _log_prior(posterior, values, coordinates), {}
    groups["sample_stats"] = _statistics(posterior, count // options.chains)
    for name, statements in _with_rows(graph.observations).items():
        rows, observed = _in_order(statements, [_values(one) for one in statements])
        dimensions = [coordinates.named(f"{name}_row", rows), *(f"{name}_dim_{k}" for k in range(1, observed.ndim))]
        groups["observed_data"][name] = dimensions, observed
        if observed.size * count > _MOST_NUMBERS:
            warnings.warn(f"the log likelihood and replicates of {name} are left out: too many rows", stacklevel=3)
            continue
        for kind, made in _by_row(statements, values, count, rng).items():
            groups[kind][name] = (*_SAMPLE, *dimensions[: made.ndim - 1]), coordinates.by_chain(made)

    datasets = {
        group: xarray.Dataset(
            {_plain(name): ([*map(_plain, dimensions)], array) for name, (dimensions, array) in variables.items()},
            coordinates.used_by(variables),
            {"inference_library": "bayesc", "method": posterior.method},
        )
        for group, variables in groups.items()
        if variables
    }
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**datasets)
    return xarray.DataTree.from_dict(datasets)


class _Coordinates:
    """The labels along each dimension. Variables over the same column share one, which has that column's name."""

    def __init__(self, variables: set[str], chains: int, count: int) -> None:
        self._variables, self._chains = variables, chains
        self._labels: dict[str, list] = {"chain": [*range(chains)], "draw": [*range(count // chains)]}

    def named(self, name: str, labels: Sequence | Array) -> str:
        while name in self._variables or self._labels.setdefault(name, list(labels)) != list(labels):
            name += "_"
        return name

    def of(self, quantity: Quantity) -> list[str]:
        names: list[str] = []
        for position, axis in enumerate(quantity.axes):
            column = ",".join(axis.columns)
            name = column if column and column not in names else f"{quantity.name}_dim_{position}"
            names.append(self.named(name, axis.labels or range(axis.length)))
        return names

    def by_chain(self, draws: Array) -> Array:
        return np.moveaxis(draws, -1, 0).reshape(self._chains, -1, *draws.shape[:-1])

    def used_by(self, variables: Variables) -> dict[str, list]:
        used = {name for dimensions, _ in variables.values() for name in dimensions}
        return {_plain(name): labels for name, labels in self._labels.items() if name in used}


def _plain(name: str) -> str:
    return name.replace("/", "_")  # a tree reads a slash as a path


def _prior_draws(posterior: Fitted, names: list[str], count: int, rng: np.random.Generator) -> dict[str, Array]:
    """None of them where a prior is improper."""
    try:
        changes: dict[str, Any] = {**posterior.changes, "mode": "prior", "predict": None}
        graph = elaborate(posterior.model.program, posterior.dataset, **changes)
        needed = graph.behind(names)  # so that no outcome is drawn for nothing
        kept = {name: one for name, one in graph.quantities.items() if name in needed or one.hidden}
        draws = fit_graph(replace(graph, quantities=kept), posterior.fit.joint.options).joint.draw(count, rng)
    except BayesError:
        return {}
    fitted = posterior.graph.quantities
    return {name: draws[name] for name in names if name in draws and draws[name].shape[:-1] == fitted[name].node.shape}


def _log_prior(posterior: Fitted, values: dict[str, Array], coordinates: _Coordinates) -> Variables:
    """Of each parameter given those above it: by element, where its density has a term for each."""
    parameters, found = posterior.graph.having("parameter"), Variables()
    for one in parameters:
        law = prior_law(one, parameters, posterior.graph.observations)
        density = stabilised(law.log_density(one.node))
        logs = evaluate(density, values)
        logs = np.broadcast_to(logs, (*density.shape, values[one.name].shape[-1]))
        if density.shape != one.node.shape[: density.ndim]:
            logs = logs.reshape(-1, logs.shape[-1]).sum(axis=0)
        found[one.name] = (*_SAMPLE, *coordinates.of(one)[: logs.ndim - 1]), coordinates.by_chain(logs)
    return found


def _by_row(
    statements: list[Observation], values: dict[str, Array], count: int, rng: np.random.Generator
) -> dict[str, Array]:
    """The log likelihood, and any replicates. A few draws at a time, so that nothing else is as large as these."""
    densities = Program([ops.broadcast(stabilised(row_density(one)), one.outer_shape) for one in statements])
    has_replicates = all(one.law.proper and one.law.normalised and one.seen is None for one in statements)
    found, step = dict[str, Array](), _CELLS // sum(one.value.size for one in statements) + 1
    for start in range(0, count, step):
        at, size = {name: x[..., start : start + step].copy() for name, x in values.items()}, min(step, count - start)
        made = {"log_likelihood": [np.broadcast_to(x, (*x.shape[:-1], size)) for x in densities(at)]}
        if has_replicates:
            laws = [(ObservedRows(one.law, one.value).drawn, one.value.shape) for one in statements]
            made["posterior_predictive"] = [law.draw(at, shape, size, rng) for law, shape in laws]
        for group, arrays in made.items():
            piece = np.moveaxis(_in_order(statements, arrays)[1], -1, 0)
            if not start:
                found[group] = np.empty((count, *piece.shape[1:]), piece.dtype)
            found[group][start : start + step] = piece
    return {group: np.moveaxis(array, 0, -1) for group, array in found.items()}


def _statistics(posterior: Fitted, draws: int) -> Variables:
    """Over independent parts, the log densities add and any divergence counts. The rest are the first part's."""
    found: dict[str, Array] = {}
    for result in posterior.results:
        for name, values in getattr(result, "statistics", {}).items():
            cut = values[:, :draws] > 0 if name == "diverging" else values[:, :draws]
            found[name] = found[name] + cut if name in found and name in ("lp", "diverging") else found.get(name, cut)
    return {name: (_SAMPLE, values) for name, values in found.items()}


def _with_rows(observations: Sequence[Observation]) -> dict[str, list[Observation]]:
    """The statements of each observed name, unless statistics have taken the place of any of its rows."""
    by_name: dict[str, list[Observation]] = {}
    for one in observations:
        by_name.setdefault(one.name, []).append(one)
    return {name: own for name, own in by_name.items() if not any(one.summary or one.densities for one in own)}


def _values(observation: Observation) -> Array:
    """With NaN in each cell that is missing."""
    values, seen = observation.value.value, observation.seen
    if seen is None:
        return values
    whole, places = np.full((*values.shape[:-1], len(seen)), np.nan), observation.places()
    whole[..., places] = values[..., : len(places)]
    return np.where(seen, whole, np.nan)


def _in_order(statements: list[Observation], arrays: list[Array]) -> tuple[Array, Array]:
    """The positions of the statements' rows in their table, ascending; and the arrays' rows in that order."""
    arrays = [array if one.outer_shape else array[None] for one, array in zip(statements, arrays, strict=True)]
    own = [np.arange(len(x)) if one.rows is None else one.rows for one, x in zip(statements, arrays, strict=True)]
    if len(own) == 1 and (np.diff(own[0]) > 0).all():
        return own[0], arrays[0]
    order = np.argsort(np.concatenate(own))
    return np.concatenate(own)[order], np.concatenate(arrays)[order]
