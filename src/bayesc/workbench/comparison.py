"""Rival models of the same observations."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special

from bayesc.data import Dataset, bind
from bayesc.data.meeting import alias
from bayesc.data.settings import Settings
from bayesc.errors import BayesError, DataError, ImproperError, SpecError, check_type, checked_numbers, listed
from bayesc.expr import Array, ops
from bayesc.families import Censored
from bayesc.fit.compiled import Compiled, sources_of, split_options
from bayesc.fit.fitted import Fitted
from bayesc.fit.periods import during, times_of
from bayesc.fit.stages import Timings
from bayesc.model import Graph, Observation
from bayesc.model.graph import Chronology
from bayesc.model.spec.meetings import meetings_of
from bayesc.numerics.grouping import kinds_of_row
from bayesc.plan.part import Escape
from bayesc.report import summary
from bayesc.report.numbers import counted, number
from bayesc.report.tables import PrintedTable
from bayesc.workbench.findings import Findings
from bayesc.workbench.loo import leave_one_out, total_and_error
from bayesc.workbench.measures import unlike_measures
from bayesc.workbench.observed import check_model, observations_of
from bayesc.workbench.one_step import OneStep

SCORES = ("both", "evidence", "loo")


class Comparison(Findings):
    """`models` holds a row of figures for each model, in the order given, and `posteriors` holds their fits."""

    def __init__(self, posteriors: dict[str, Fitted], probabilities: Array, scores: str, learn: int = 0) -> None:
        self.posteriors = posteriors
        self.models: list[dict[str, Any]] = [{"name": name, "method": fit.method} for name, fit in posteriors.items()]
        self.warnings: list[str] = unlike_measures(posteriors)
        self._problems: list[str] = []
        self.scored_steps: dict[str, Any] | None = None
        if scores != "evidence" and any(posterior.graph.steps for posterior in posteriors.values()):
            self._score_series(probabilities, scores, learn)
        elif learn:
            raise SpecError("only the one-step scores of a series have steps to learn from", fix="leave out --learn")
        else:
            _refuse_other_observations({name: posterior.graph for name, posterior in posteriors.items()})
            if scores != "loo":
                self._weigh_evidence(probabilities, alone=scores == "evidence" or self._is_summarised())
            if scores == "loo" or (scores == "both" and not self._is_summarised()):
                self._cross_validate()
        for name, posterior in posteriors.items():
            self.warnings += [f"{name}: {text}" for text in posterior.warnings]
            self._problems += [f"{name}: {text}" for text in posterior.problems]

    def _is_summarised(self) -> bool:
        return any(one.summary for fit in self.posteriors.values() for one in fit.graph.observations)

    def _weigh_evidence(self, probabilities: Array, alone: bool) -> None:
        """`alone` says that there is no other score to give."""
        for name, posterior in self.posteriors.items():
            if posterior.escape:
                refusal = _leaves_domain(name, posterior.escape)
                if alone:
                    raise refusal
                self.warnings.append(f"{refusal.cause}; {refusal.fix}")
            elif posterior.log_evidence is None:
                raise _no_evidence(name, posterior)
        if any(posterior.escape for posterior in self.posteriors.values()):
            for row, posterior in zip(self.models, self.posteriors.values(), strict=True):
                row["log_evidence"] = posterior.log_evidence
            return
        logs = np.array([posterior.log_evidence for posterior in self.posteriors.values()])
        after = special.softmax(logs + np.log(probabilities)).tolist()
        for row, posterior, chance in zip(self.models, self.posteriors.values(), after, strict=True):
            log, error = posterior.fit.log_mass, posterior.fit.log_mass_error
            against_best = log - float(logs.max())
            row |= {"log_evidence": log, "log_evidence_error": error, "log_bayes_factor": against_best}
            row |= {"bayes_factor": math.exp(against_best), "probability": chance}

    def _cross_validate(self) -> None:
        found = [leave_one_out(posterior) for posterior in self.posteriors.values()]
        best = max(found, key=lambda one: one.elpd)
        for row, one in zip(self.models, found, strict=True):
            error = math.nan
            if np.array_equal(np.sort(one.places), np.sort(best.places)) and math.isfinite(one.elpd):
                own, rival = np.argsort(one.places), np.argsort(best.places)
                error = total_and_error(one.pointwise[own] - best.pointwise[rival], one.counts[own])[1]
            row["loo"] = one.figures | {"difference": one.elpd - best.elpd, "difference_se": error}
            self._problems += [f"{row['name']}: {text}" for text in one.problems]

    def _score_series(self, probabilities: Array, scores: str, learn: int) -> None:
        """To leave one row out would let the future predict the past."""
        graphs = {name: posterior.graph for name, posterior in self.posteriors.items()}
        order = _shared_chronology(graphs)
        found = OneStep(self.posteriors, order.times, learn)
        _refuse_other_observations({name: during(one, order.times, found.steps[0]) for name, one in graphs.items()})
        for row, figures, rival in zip(self.models, found.figures(), found.rivals, strict=True):
            row["one_step"] = figures
            self._problems += [f"{rival.name}, on its first steps: {text}" for text in dict.fromkeys(rival.problems)]
        first, last = order.labels(found.steps[[0, -1]])
        self.scored_steps = {"column": order.column, "first": first, "last": last, "count": len(found.steps)}
        if scores == "both":
            try:
                _refuse_other_observations(graphs)
                self._weigh_evidence(probabilities, alone=True)
            except (DataError, ImproperError) as refusal:
                conditioned = "the models are conditioned on different first steps, so there are no Bayes factors"
                self.warnings.append(conditioned if isinstance(refusal, DataError) else refusal.cause)

    def _fields(self) -> dict[str, Any]:
        models = [{"log_evidence": None, "probability": None} | row for row in self.models]
        return {"models": models} | ({"scored_steps": self.scored_steps} if self.scored_steps else {})

    def _sections(self) -> list[str | PrintedTable]:
        score = "one step ahead" if self.scored_steps else "LOO"
        header = ["model", "method", "log evidence", "Bayes factor", "probability", score, "difference", "LOO by"]
        rows = [[row["name"], row["method"], *_evidence_cells(row), *_loo_cells(row)] for row in self.models]
        return [PrintedTable(header, rows, "<<>>>>><"), *self._notes()]

    def _notes(self) -> list[str]:
        if not (steps := self.scored_steps):
            return []
        notes = [
            f"one step ahead: the log density of each step given those before it, summed over "
            f"{counted(steps['count'], 'step')} of {steps['column']}, from {steps['first']} to {steps['last']}"
        ]
        if steps["count"] > 1 and any(math.isnan(row["one_step"]["difference_se"]) for row in self.models):
            notes.append("a score without ± has no standard error, which would take a fit for every step")
        return notes


def _shared_chronology(graphs: Mapping[str, Graph]) -> Chronology:
    """One numbering of the steps for all the rivals, so that one with no time of its own can be among them."""
    found = [own for graph in graphs.values() if graph.chronology and (own := graph.chronology())]
    alike = [own for own in found if own.column == found[0].column]
    times = {name: steps for own in reversed(alike) for name, steps in own.times.items()}
    fix = "compare by the evidence alone, with --scores evidence"
    for name, graph in graphs.items():
        if len(alike) < len(found):
            raise DataError("the models go by different time columns, so they share no next step", fix=fix)
        for one in graph.observations:
            if times_of(one, times) is None:
                raise DataError(f"in {name}, the values of {one.name} have no one order in time", one.span, fix)
    return found[0]._replace(times=times)


def _evidence_cells(row: Mapping[str, Any]) -> list[str]:
    if "probability" not in row:
        return [summary.evidence(row) if "log_evidence" in row else "", "", ""]
    log = row["log_bayes_factor"]
    factor = number(row["bayes_factor"]) if log > -700 else f"10^{log / math.log(10):.0f}"
    return [summary.evidence(row), factor, f"{row['probability']:.4f}"]


def _loo_cells(row: Mapping[str, Any]) -> list[str]:
    if not (loo := row.get("loo") or row.get("one_step")):
        return [""] * 3

    def with_error(value: float, error: float) -> str:
        return f"{value:z.2f}" + (f" ± {error:.2f}" if error > 0 else "")

    method = loo["method"] if "loo" in row else ""
    return [with_error(loo["elpd"], loo["se"]), with_error(loo["difference"], loo["difference_se"]), method]


def compare(
    models: Sequence[Compiled] | Mapping[str, Compiled],
    data: Any = None,
    *,
    probabilities: Sequence[float] | None = None,
    scores: str = "both",
    learn: int = 0,
    set: Settings = (),
    **options: Any,
) -> Comparison:
    """Evidence and leave-one-out scores, or just the one that `scores` names: `evidence` or `loo`.

    `probabilities` are those of the models before the data, and by default equal. Each Bayes factor, and each
    difference of scores, is against the best model.

    A series is scored by what each step predicts of the next, in place of leave-one-out. Its first `learn` steps are
    only learnt from.
    """
    check_type(models, Sequence | Mapping, "compare takes a list of models", "write compare([model, rival], data)")
    for model in models.values() if isinstance(models, Mapping) else models:
        check_model(model, "each side of a comparison")
    named = dict(models) if isinstance(models, Mapping) else _named(models)
    if len(named) < 2:
        raise SpecError("a comparison needs at least two models", fix="give a rival spec")
    if scores not in SCORES:
        raise SpecError(f"there are no scores {scores!r}", fix=f"choose from {', '.join(SCORES)}")
    if not (hasattr(learn, "__index__") and learn >= 0):
        raise SpecError(f"learn is {learn!r}", fix="give a number of steps, of at least 0")
    given = [1.0] * len(named) if probabilities is None else probabilities
    before = np.array(checked_numbers(given, "the probabilities"))
    if before.shape != (len(named),) or not ((before > 0) & (before < np.inf)).all():
        raise SpecError(f"the models' probabilities are {before.tolist()}", fix="give one positive number for each")
    read, checked = split_options(options)
    wants = [want for model in named.values() for want in model.program.wants]
    wants.sort(key=lambda want: (want.kind != "parent", want.labels))  # the fullest reading of a name goes last
    dataset = bind(wants, sources_of(data), set, read)
    posteriors = {}
    for name, model in named.items():
        own = [want.name for want in model.program.wants if want.kind != "parent"]
        own += [alias(one, meeting.label) for meeting in meetings_of(model.program) for one in meeting.names]
        own = [key for key in own if key in dataset]
        try:
            posteriors[name] = model.fit_dataset(Dataset({key: dataset[key] for key in own}), checked, Timings())
            observations_of(posteriors[name], "a comparison")
        except BayesError as error:
            raise error if error.span else type(error)(f"{name}: {error.cause}", None, error.fix) from None
    return Comparison(posteriors, before, scores, learn)


def _named(models: Sequence[Compiled]) -> dict[str, Compiled]:
    sources = [model.source for model in models]
    distinct = len({*sources}) == len(sources)
    return {model.source if distinct else f"model {i}": model for i, model in enumerate(models, 1)}


def _leaves_domain(name: str, escape: Escape) -> BayesError:
    cause = (
        f"{name} has no evidence, so there are no Bayes factors: its prior lets an argument of {escape.name}'s "
        "distribution leave its domain, and the evidence would depend on whether the prior is renormalised"
    )
    return ImproperError(cause, escape.span, "give priors that keep it inside, as Truncated does, or use a link")


def _no_evidence(name: str, posterior: Fitted) -> BayesError:
    fix = "or compare by leave-one-out alone, with --scores loo"
    written: list[Any] = [*posterior.graph.having("parameter"), *posterior.graph.observations]
    for one in written:
        if one.law and not one.law.normalised:
            cause = f"the constant of {one.name}'s {one.law.name} is not known, so {name} has no evidence"
            return ImproperError(cause, one.span, "use a named distribution, with one law for all of an Ordered")
    for quantity in posterior.graph.having("parameter"):
        if quantity.law and not quantity.law.proper:
            cause = f"the prior of {quantity.name} is improper, so {name} has no evidence and no Bayes factor"
            return ImproperError(cause, quantity.span, f"give it a proper prior, {fix}")
    return DataError(f"{name} has no evidence: a summary does not fix its data's whole density", fix="give the rows")


def _sightings(observation: Observation) -> Array:
    """What was seen of each value, and last its weight, in a form that does not depend on the model."""
    if published := observation.summary:
        return np.array([[published.mean, 4, published.sd or 0, published.n]])
    x, law = observation.value, observation.law
    weights = observation.weights().reshape(observation.outer_shape + (1,) * law.domain.rank)
    case, upper = np.zeros(()), np.zeros(())
    if isinstance(law, Censored):
        flags = {name: flag.value for name, flag in law.cases(x).items()}
        case = case + sum(code * flags.get(name, 0) for code, name in enumerate(("right", "left", "between"), 1))
        if law.domain.discrete and "right" in flags:  # 3 or more is more than 2
            x = ops.where(flags["right"], law.least_above(x) - 1, x)
        upper = upper if law.upper is None else np.where(flags.get("between", 0), law.upper.value, 0)
    rows = np.stack([column.ravel() for column in np.broadcast_arrays(x.value, case, upper, weights)], axis=-1)
    return rows[rows[:, -1] > 0]


def _tally(graph: Graph) -> Array:
    """Each distinct value with its total weight, so that a frequency table equals the rows that it stands for."""
    rows = np.concatenate([_sightings(observation) for observation in graph.observations] or [np.zeros((1, 4))])
    firsts, kinds = kinds_of_row(list(rows.T[:-1]), len(rows))
    return np.column_stack([rows[firsts, :-1], np.bincount(kinds, rows[:, -1])])


def _refuse_other_observations(graphs: Mapping[str, Graph]) -> None:
    def seen(name: str) -> str:
        return f"{name} observes {listed(list({one.name: 0 for one in graphs[name].observations}))}"

    (first, expected), *others = ((name, _tally(graph)) for name, graph in graphs.items())
    for name, found in others:
        if found.shape != expected.shape or not np.allclose(found, expected, rtol=1e-12, atol=0):
            raise DataError(
                f"these are models of different observations: {seen(first)} ({number(expected[:, -1].sum())} values), "
                f"and {seen(name)} ({number(found[:, -1].sum())} values), which are not the same values",
                fix="observe the same rows on the same scale in each: LogNormal, say, rather than a Normal of logs",
            )
