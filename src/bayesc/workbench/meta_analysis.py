"""A meta-analytic prior: what earlier studies predict for the next, as a mixture that stays conjugate."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bayesc import families, marginals
from bayesc.data import ReadOptions, Want, bind
from bayesc.engines.result import Options
from bayesc.errors import DataError, SpecError, check_type
from bayesc.expr import Array, ops
from bayesc.families import POSITIVE, Family
from bayesc.fit.compiled import Compiled, sources_of
from bayesc.fit.fitted import Fitted
from bayesc.fit.stages import Timings
from bayesc.numerics.residuals import least_squares
from bayesc.report.numbers import number
from bayesc.syntax import quoted
from bayesc.workbench.beliefs import checked, checked_probability, link_of
from bayesc.workbench.elicitation import Elicited, scalar_family

MOST_COMPONENTS = 4
_PROBES = np.linspace(-3, 3, 37)  # Normal scores of the quantiles that a mixture is fitted to
_DRAWS = 400_000
_CLOSE = 0.004  # the greatest difference between two CDFs that needs no further component


class _Design(NamedTuple):
    """`tau` is the sd between studies on the logit, log or plain scale. Each study's own value is integrated out."""

    columns: tuple[str, str]
    spec: str
    centre: Callable[[Array, Array], float]
    heterogeneity: Callable[[Array, Array], float]
    by_moments: Callable[[Array, Array], tuple[Array, Array]]
    vague: Callable[[float, float], tuple[float, float]]  # of the predicted mean and sd


_DESIGNS = {
    "Beta": _Design(
        ("events", "trials"),
        """location ~ Normal(0, 2)
           a = 1 / (tau^2 * logistic(-location)); b = 1 / (tau^2 * logistic(location))
           {0} ~ BetaBinomial({1}, a, b); next_study ~ Beta(a, b)""",
        lambda events, trials: 0.0,
        lambda events, trials: 1.0,
        lambda mean, sd: tuple(share * np.maximum(mean * (1 - mean) / sd**2 - 1, 0.5) for share in (mean, 1 - mean)),
        lambda mean, sd: (1, 1),
    ),
    "Gamma": _Design(
        ("events", "exposure"),
        """location ~ Normal({centre!r}, 2)
           {0} ~ NegativeBinomial(mu=exp(location) * {1}, phi=1 / tau^2)
           next_study ~ Gamma(1 / tau^2, rate=exp(-location) / tau^2)""",
        lambda events, exposure: np.log((np.nansum(events) + 0.5) / np.sum(exposure)),
        lambda events, exposure: 0.5,
        lambda mean, sd: ((mean / sd) ** 2, mean / sd**2),
        lambda mean, sd: (1, 1 / mean),
    ),
    "Normal": _Design(
        ("estimate", "se"),
        """location ~ Flat()
           {0} ~ Normal(location, var=tau^2 + {1}^2); next_study ~ Normal(location, tau)""",
        lambda estimate, se: 0.0,
        lambda estimate, se: max(np.nanstd(estimate), np.median(se)),
        lambda mean, sd: (mean, sd),
        lambda mean, sd: (mean, 10 * sd),
    ),
}


def meta_analytic(
    family: str,
    studies: Any,
    *,
    columns: Sequence[str] | None = None,
    heterogeneity: float | None = None,
    components: int | None = None,
    vague: float | None = None,
    name: str = "theta",
    encoding: str | None = None,
    sheet: str | None = None,
) -> Elicited:
    """A prior for a proportion (Beta), a rate (Gamma) or a mean (Normal), from a table with a row for each study.

    `heterogeneity` is the scale of the HalfNormal prior on the sd between studies. `vague` is the weight of an added
    vague component, which lets new data overrule the old.
    """
    chosen = scalar_family(family)
    if chosen.name not in _DESIGNS:
        fix = "use Beta for a proportion, Gamma for a rate, or Normal for a mean"
        raise SpecError(f"a meta-analytic prior cannot be a mixture of {chosen.name}", fix=fix)
    if components is not None and components not in range(1, MOST_COMPONENTS + 1):
        raise SpecError(f"a mixture cannot have {components} components", fix=f"ask for 1 to {MOST_COMPONENTS}")
    share = checked_probability(vague, "the vague part's weight") if vague else 0.0
    design = _DESIGNS[chosen.name]
    check_type(columns or (), list | tuple, "columns is a list of two names", f"write it like {list(design.columns)}")
    predicted, notes, problems = _predict(
        design, studies, columns or design.columns, heterogeneity, ReadOptions(encoding, sheet)
    )
    x = np.quantile(predicted, special.ndtr(_PROBES))
    for count in [components] if components else range(1, MOST_COMPONENTS + 1):
        weights, args, gap = _fit_mixture(chosen, design, x, count)
        if gap < _CLOSE:
            break
    else:
        notes.append(f"the mixture's CDF is up to {number(gap)} from that of the studies' prediction")
    parts = [chosen(*row) for row in args]
    if share:
        parts.append(chosen(*design.vague(float(predicted.mean()), float(predicted.std()))))
        weights = np.append(weights * (1 - share), share)
    weights = np.round(weights, 6)
    weights[0] = round(1 - weights[1:].sum(), 6)  # as printed, they must sum to 1
    law = families.Mixture(map(ops.number, weights), parts) if len(parts) > 1 else parts[0]
    return Elicited(name, marginals.of_law(law, ()), warnings=notes, problems=problems)


def _predict(
    design: _Design, studies: Any, columns: Sequence[str], heterogeneity: float | None, read: ReadOptions
) -> tuple[Array, list[str], list[str]]:
    """Draws of the next study's value, with the fit's warnings and problems."""
    own = {"location", "a", "b", "tau", "next_study"}
    usable = {column for column in columns if isinstance(column, str) and "`" not in column} - own
    if not len(usable) == len(columns) == 2:
        raise DataError(f"the studies cannot be in columns {list(columns)}", fix=f"name two, like {design.columns}")

    dataset = bind([Want(column) for column in columns], sources_of(studies), read=read)
    if absent := [column for column in columns if column not in dataset]:
        raise DataError(f"the studies have no column {absent[0]}", fix="name the two columns with --columns")
    first, second = (dataset[column].numbers() for column in columns)
    if not (second > 0).all():
        raise DataError(f"{dataset[columns[1]].place(int(np.argmin(second > 0)))}: it must be positive", fix="mend it")
    scale = design.heterogeneity(first, second) if heterogeneity is None else heterogeneity
    checked(scale, "the heterogeneity", POSITIVE)
    spec = design.spec.format(*map(quoted, columns), centre=float(np.nan_to_num(design.centre(first, second))))
    model = Compiled(f"tau ~ HalfNormal({float(scale)!r})\n{spec}", "<spec>", Fitted)
    try:
        posterior = model.fit_dataset(dataset, Options(seed=0), Timings())
    except DataError as error:  # its place is in a spec that the user never saw
        raise DataError(error.cause, fix="correct the studies") from None
    return posterior.sample(_DRAWS, seed=0)["next_study"], posterior.warnings, posterior.problems


def _fit_mixture(family: Family, design: _Design, x: Array, count: int) -> tuple[Array, Array, float]:
    """The weights, heaviest first, each component's arguments, and the greatest error of the CDF at `x`."""
    support, rng, middle = family.support, np.random.default_rng(0), len(x) // 2
    line = link_of(support).inverse(np.clip(x, support.lower + 1e-300, support.upper - 1e-16))
    origin, unit = line[middle], (line[middle + 6] - line[middle - 6]) / 2
    wanted = special.ndtr(_PROBES)

    def unpack(points: Array) -> tuple[Array, tuple[Array, Array]]:
        logits, places, sizes = np.split(points, 3, axis=-1)
        mean = link_of(support).forward(origin + unit * places)
        derivative = {"Beta": mean * (1 - mean), "Gamma": mean}.get(family.name, 1)
        return special.softmax(logits, axis=-1), design.by_moments(mean, unit * derivative * np.exp(sizes))

    def cdf(points: Array) -> Array:
        weights, args = unpack(points[..., None, :])
        return np.sum(weights * family.tails_or_quadrature.cdf(x[:, None], *args), axis=-1)

    starts = rng.normal(0, 0.5, (40, 3 * count))
    weighing = np.sqrt(wanted * (1 - wanted))  # so that the tails, which meet a conflict with new data, count
    best = least_squares(lambda points: (cdf(points) - wanted) / weighing, starts, kept=3, evaluations=25)
    weights, args = unpack(best)
    order = np.argsort(-weights)
    return weights[order], np.stack(args, axis=-1)[order], float(np.abs(cdf(best) - wanted).max())
