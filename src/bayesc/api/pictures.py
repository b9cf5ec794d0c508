"""Chooses and computes what a posterior's plots show."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bayesc import marginals
from bayesc.api.fitting import Timings
from bayesc.api.posterior import Groups, Posterior
from bayesc.data import Dataset
from bayesc.errors import BayesError, MethodError, nearest
from bayesc.expr import Array, evaluate, ops
from bayesc.marginals import Marginal
from bayesc.model.graph import Quantity
from bayesc.plan import prior_law
from bayesc.report import plots

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHORT_VECTOR = 4  # a longer one goes in a forest plot
_MOST_PANELS = 12
_MOST_BATCHES = 8
_MOST_REPLICATES = 4_000_000  # numbers


class Element(NamedTuple):
    key: str
    name: str  # of a variable, or the text of an expression
    position: int

    def marginal(self, posterior: Posterior) -> Marginal:
        whole = posterior[self.name]
        return whole[np.unravel_index(self.position, whole.shape)]


def plot(
    subject: Any, kind: str | None = None, names: Any = None, path: str | PathLike[str] | None = None, **more: Any
) -> Figure:
    """`names` are variables, elements such as `a[Aitkin]`, or expressions."""
    kind, kinds = kind or "posterior", _OF_GROUPS if isinstance(subject, Groups) else _KINDS
    if kind not in kinds:
        close = nearest(kind, kinds)
        what = f"several fits have no {kind} plot" if kind in _KINDS else f"there is no kind of plot called {kind}"
        raise MethodError(what, fix=f"did you mean {close}?" if close else f"choose one of {', '.join(kinds)}")
    known = list(inspect.signature(kinds[kind]).parameters)[2:]
    for option in more.keys() - known:
        raise MethodError(f"a {kind} plot has no option {option}", fix=f"it takes {', '.join(known) or 'none'}")
    if path is not None:
        plots.checked_format(path)
    for posterior in subject.values() if isinstance(subject, Groups) else [subject]:
        if posterior.graph.symbolic:
            raise MethodError("with no data the posterior is a formula, and cannot be drawn", fix="give the data")
    names = list(names) if isinstance(names, list | tuple) else [] if names is None else [names]
    if not all(isinstance(name, str) for name in names):
        raise MethodError(f"cannot draw {names!r}", fix='give the names of variables, as in ["mu", "a[Aitkin]"]')
    figure = kinds[kind](subject, names, **more)
    if path is not None:
        plots.save(figure, path)
    return figure


def variables(posterior: Posterior, role: str | None = None) -> list[Quantity]:
    """Parameters first."""
    found = [each for each in posterior.graph.quantities.values() if each.role != "query" and role in (None, each.role)]
    return sorted(found, key=lambda each: each.role != "parameter")


def elements(posterior: Posterior, names: Iterable[str], most: int = _MOST_PANELS) -> list[Element]:
    """The first few of those named; by default, of the single numbers and short vectors if there are any."""
    every = variables(posterior)
    names = (
        list(names) or [each.name for each in every if each.node.size <= SHORT_VECTOR] or [each.name for each in every]
    )
    found: list[Element] = []
    for name in names:
        whole = posterior.graph.quantities.get(name.partition("[")[0])
        keys = whole.keys() if whole else []
        if whole and name in keys:
            found.append(Element(name, whole.name, keys.index(name)))
        else:
            found += [Element(key, name, i) for i, key in enumerate(_quantity(posterior, name).keys()[:most])]
    if not found:
        raise MethodError("this model has no unknown to draw", fix="add a parameter or a prediction")
    return found[:most]


def _quantity(posterior: Posterior, name: str) -> Quantity:
    posterior[name]  # refuses an unknown name, with the nearest
    return posterior.graph.quantities.get(name) or posterior.graph.read(name)


def updates(posterior: Posterior, chosen: Sequence[Element]) -> dict[str, plots.Updating]:
    before = _prior_fit(posterior)
    return {each.key: plots.Updating(each.marginal(posterior), *_prior(posterior, before, each)) for each in chosen}


def _prior_fit(posterior: Posterior) -> Callable[[], Posterior]:
    """Fits when first called, since most priors can be read off their laws."""
    return cache(lambda: posterior.model.fit_dataset(posterior.dataset, posterior.options, Timings(), mode="prior"))


def _prior(
    posterior: Posterior, before: Callable[[], Posterior], element: Element
) -> tuple[Marginal | None, Callable[[Array], Array] | None]:
    """As a marginal, or else as a log density. A prediction has no likelihood, so it is drawn alone."""
    graph = posterior.graph
    quantity = graph.quantities.get(element.name)
    if quantity is None or quantity.role == "prediction" or not graph.observations:
        return None, None
    shape = quantity.node.shape
    index = np.unravel_index(element.position, shape)
    law = quantity.law and prior_law(quantity, graph.having("parameter"), graph.observations)
    if law is None or law.unknowns:
        try:
            return element.marginal(before()), None
        except BayesError:  # an improper prior above it leaves it with none of its own
            return None, None
    if law.proper:
        return marginals.of_law(law, shape)[index], None
    if law.domain.rank:
        return None, None
    density = law.log_density_anywhere(ops.unknown("the value", shape))

    def log_density(x: Array) -> Array:
        return np.broadcast_to(evaluate(density, {"the value": np.broadcast_to(x, shape + x.shape)}), shape + x.shape)[
            index
        ]

    return None, log_density


def _posterior(posterior: Posterior, names: list[str]) -> Figure:
    sizes = [_quantity(posterior, name).node.size for name in names] or [
        each.node.size for each in variables(posterior)
    ]
    if sizes and min(sizes) > (_MOST_PANELS if names else SHORT_VECTOR):
        return _forest(posterior, names)
    return plots.updating(updates(posterior, elements(posterior, names)), posterior.options.level)


def _forest(posterior: Posterior, names: list[str]) -> Figure:
    names = names or [each.name for each in variables(posterior) if each.node.size > 1][:3]
    panels: dict[str, tuple[Sequence[str], Marginal]] = {}
    for name in names:
        if (quantity := _quantity(posterior, name)).node.size > 1:
            start = len(quantity.shown or quantity.name) + 1
            panels[name] = [key[start:-1] for key in quantity.keys()], posterior[name]  # noqa: SIM118
    if len(singles := [name for name in names if name not in panels]) or not panels:
        chosen = elements(posterior, singles, 120)
        panels[""] = [each.key for each in chosen], marginals.stack([each.marginal(posterior) for each in chosen])
    return plots.forest(panels, posterior.options.level)


def _batches(posterior: Posterior, names: list[str], batches: Any = _MOST_BATCHES) -> Figure:
    """`batches` is a number of equal parts of the rows; or the earlier posteriors, in a list or by label."""
    axis = "batch"
    if isinstance(batches, int):
        steps, axis = _refits(posterior, batches), "rows"
    elif isinstance(batches, Mapping):
        steps = {str(label): step for label, step in batches.items()}
    else:
        steps = {
            str(number): step for number, step in enumerate(batches if isinstance(batches, Sequence) else [batches], 1)
        }
    if not all(isinstance(step, Posterior) for step in steps.values()):
        raise MethodError("each batch must be a posterior", fix="keep what each `update` returns")
    if posterior not in steps.values():
        steps[str(len(steps) + 1) if isinstance(batches, Sequence) else "last"] = posterior
    chosen = elements(posterior, names or [each.key for each in _of_parameters(posterior)], 4)
    return plots.batches({each.key: _across(steps, each, posterior) for each in chosen}, posterior.options.level, axis)


def _of_parameters(posterior: Posterior) -> list[Element]:
    return elements(
        posterior, [each.name for each in sorted(variables(posterior, "parameter"), key=lambda q: q.node.size)]
    )


def _across(fits: Mapping[str, Posterior], element: Element, like: Posterior) -> dict[str, Marginal]:
    """An element in each of the fits that has it: a level may be absent from some."""
    found = {}
    for label, fit in fits.items():
        quantity = fit.graph.quantities.get(element.name)
        keys = quantity.keys() if quantity else _quantity(like, element.name).keys()
        if element.key in keys:
            found[label] = element._replace(position=keys.index(element.key)).marginal(fit)
    return found


def _refits(posterior: Posterior, count: int) -> dict[str, Posterior]:
    """The posterior of ever more of the first rows of the outcomes' table."""
    dataset, observations = posterior.dataset, posterior.graph.observations
    columns = [dataset[name] for one in observations for name in one.columns if name in dataset and dataset[name].shape]
    if not columns or count < 1 or any(one.densities is not None for one in observations):
        raise MethodError(
            "there are no rows at hand to split into batches",
            fix="give the data as a table, or in Python pass the earlier posteriors as `batches`",
        )
    table = columns[0]
    beside = [
        name for name, other in dataset.items() if other.origin is table.origin and other.shape[:1] == table.shape[:1]
    ]
    steps = {}
    for end in np.unique(np.ceil(np.linspace(0, table.shape[0], min(count, table.shape[0]) + 1)))[1:-1].astype(int):
        first = Dataset(dataset | {name: dataset[name].select(np.arange(end)) for name in beside})
        try:
            steps[str(end)] = posterior.model.fit_dataset(first, posterior.options, Timings())
        except BayesError:  # too few rows may leave it improper, or lack a level that the spec names
            continue
    return steps | {str(table.shape[0]): posterior}


def replicated(posterior: Posterior, count: int = 1000) -> dict[str, tuple[Array, Array]]:
    """For each outcome whose plain rows are at hand: its values, and a row of replicates for each posterior draw."""
    usable = [
        one for one in posterior.graph.observations
        if one.densities is None and not one.summary and one.weight is None
        and one.law.proper and one.law.name != "Censored"
    ]  # fmt: skip
    count = int(np.clip(_MOST_REPLICATES // max(sum(one.value.size for one in usable), 1), 20, count))
    rng = np.random.default_rng(posterior.options.seed)
    draws = posterior.fit.joint.draw(count, rng) if usable else {}
    pieces: dict[str, list[tuple[Array, Array]]] = {}
    for one in usable:
        made = one.law.draw(draws, one.value.shape, count, rng).reshape(-1, count)
        pieces.setdefault(one.name, []).append((one.value.value.ravel(), made))
    return {
        name: (np.concatenate([seen for seen, _ in parts]), np.concatenate([made for _, made in parts]).T)
        for name, parts in pieces.items()
    }


def _predictive(posterior: Posterior, names: list[str]) -> Figure:
    outcomes = replicated(posterior)
    for name in set(names) - outcomes.keys() if outcomes else ["any outcome"]:
        raise MethodError(
            f"there are no observed rows of {name} to set beside their predictions",
            fix=f"choose among {', '.join(outcomes)}"
            if outcomes
            else "fit to plain rows: not censored, weighted, or reduced by an update",
        )
    return plots.predictive({name: outcomes[name] for name in names or list(outcomes)[:_MOST_PANELS]})


def _trace(posterior: Posterior, names: list[str]) -> Figure:
    """By default, of the parameters that mixed worst."""
    if posterior.method != "mcmc":
        raise MethodError(f"there are no chains to trace: the method was {posterior.method}", fix="use the method mcmc")
    entries = posterior.to_dict()["variables"]
    sampled = [
        key for key, entry in entries.items() if entry["role"] == "parameter" and entry.get("ess_bulk") is not None
    ]
    chosen = elements(posterior, names or sorted(sampled, key=lambda key: entries[key]["ess_bulk"])[:6])
    draws = _draws(posterior, chosen, None)
    return plots.traces(
        {each.key: row.reshape(posterior.options.chains, -1) for each, row in zip(chosen, draws, strict=True)}
    )


def _joint(posterior: Posterior, names: list[str]) -> Figure:
    chosen = elements(posterior, names) if names else _of_parameters(posterior)[:2]
    if len(chosen) != 2:
        raise MethodError(f"a joint plot takes two numbers, not {len(chosen)}", fix="name two variables or elements")
    size = sum(each.node.size for each in variables(posterior))
    count = None if posterior.method == "mcmc" else int(np.clip(5 * _MOST_REPLICATES // size, 200, 60_000))
    return plots.joint((chosen[0].key, chosen[1].key), _draws(posterior, chosen, count))


def _draws(posterior: Posterior, chosen: Sequence[Element], count: int | None) -> Array:
    """With no `count`, the sampler's own draws, chain by chain."""
    joint, rng = posterior.fit.joint, np.random.default_rng(posterior.options.seed)
    draws = joint.at_points(rng) if count is None else joint.draw(count, rng)
    rows = [
        draws[each.name] if each.name in draws else evaluate(_quantity(posterior, each.name).node, draws)
        for each in chosen
    ]
    return np.array(
        np.broadcast_arrays(
            *(row.reshape(-1, row.shape[-1])[each.position] for each, row in zip(chosen, rows, strict=True))
        )
    )


def _by_group(groups: Groups, names: list[str], most: int) -> dict[str, dict[str, Marginal]]:
    first = next(iter(groups.values()))
    return {each.key: _across(groups, each, first) for each in elements(first, names, most)}


def _overlay_of_groups(groups: Groups, names: list[str]) -> Figure:
    return (
        plots.overlay(_by_group(groups, names, _MOST_PANELS)) if len(groups) < 8 else _forest_of_groups(groups, names)
    )


def _forest_of_groups(groups: Groups, names: list[str]) -> Figure:
    panels = {
        key: (list(fits), marginals.stack(list(fits.values()))) for key, fits in _by_group(groups, names, 3).items()
    }
    return plots.forest(panels, next(iter(groups.values())).options.level)


_KINDS: dict[str, Callable[..., Figure]] = {
    "posterior": _posterior,
    "forest": _forest,
    "batches": _batches,
    "predictive": _predictive,
    "trace": _trace,
    "joint": _joint,
}
_OF_GROUPS: dict[str, Callable[..., Figure]] = {"posterior": _overlay_of_groups, "forest": _forest_of_groups}
