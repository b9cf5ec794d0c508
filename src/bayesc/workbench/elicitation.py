"""A member of a family that meets what an expert says."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayesc import families, marginals
from bayesc.errors import SpecError, check_type, checked_numbers, meant
from bayesc.expr import Array, numeric
from bayesc.families import Family
from bayesc.families.registry import known_as
from bayesc.marginals import Marginal
from bayesc.marginals.sample_size import effective_sample_size
from bayesc.numerics.residuals import least_squares
from bayesc.report.numbers import against, number, percent
from bayesc.report.tables import PrintedTable
from bayesc.syntax import quoted
from bayesc.workbench.beliefs import Beliefs, checked, checked_probability, link_of
from bayesc.workbench.findings import Findings

_SHOWN = (0.025, 0.05, 0.25, 0.5, 0.75, 0.95, 0.975)
_MET = 1e-6
_NEAR = 0.25  # the greatest miss, in standard deviations, that is still offered as a compromise


class Elicited(Findings):
    """`line` can be pasted into a spec, and `marginal` answers any other question about the prior."""

    def __init__(
        self,
        name: str,
        marginal: Marginal,
        met: Sequence[dict[str, Any]] = (),
        warnings: Sequence[str] = (),
        problems: Sequence[str] = (),
        unit_sd: float | None = None,
    ) -> None:
        if not isinstance(name, str) or not name or "`" in name:
            raise SpecError(f"{name!r} cannot be the name of a variable", fix="give text with no backtick in it")
        self.marginal, self.met, self.warnings, self._problems = marginal, list(met), list(warnings), problems
        self._entry = marginal.summaries()[0]
        self.family, self.params = self._entry["family"], self._entry["params"]
        lower, upper = marginal.quantile([0.25, 0.75])
        self._unit = float(upper - lower) or 1.0
        # A prior that is narrow beside its distance from 0 needs more digits to stay in place.
        self._digits = int(np.clip(np.log10(abs(upper) / self._unit + 1) + 5, 7, 16))
        self.line = f"{quoted(name)} ~ {marginals.spell(self._entry, self._digits)}"
        self.sample_size = _sample_size(self._entry, unit_sd)

    def _fields(self) -> dict[str, Any]:
        values = marginals.plain(self.marginal.quantile(_SHOWN), self.marginal.discrete)
        quantiles = dict(zip(map(str, _SHOWN), values, strict=True))
        described = {key: self._entry[key] for key in ("family", "params", "mean", "sd", "mode")}
        return described | {"line": self.line, "quantiles": quantiles, "beliefs": self.met, "ess": self.sample_size}

    def _sections(self) -> list[str | PrintedTable]:
        fields = self._fields()
        values = [fields["mean"], fields["sd"], *fields["quantiles"].values()]
        figures = [against(value, self._unit) for value in values]
        met = [[one["what"], *(number(one[key], self._digits) for key in ("asked", "reached"))] for one in self.met]
        return [
            self.line,
            PrintedTable(["", "asked", "reached"], met),
            PrintedTable(["mean", "sd", *map(percent, _SHOWN)], [figures], ">"),
            *([] if self.sample_size is None else [f"effective sample size: {number(self.sample_size)}"]),
        ]


def _sample_size(entry: Mapping[str, Any], unit_sd: float | None) -> float | None:
    parts = entry["params"].get("components", [entry])
    family = families.find(parts[0]["family"])
    if family is None or (family.location_and_scale and unit_sd is None):
        return None
    arguments = [list(part["params"].values()) for part in parts]
    return effective_sample_size(family, entry["params"].get("weights", [1]), arguments, unit_sd or 1.0)


def elicit(
    family: str,
    quantiles: Mapping[float, float] | None = None,
    *,
    mean: float | None = None,
    mode: float | None = None,
    sd: float | None = None,
    ess: float | None = None,
    unit_sd: float | None = None,
    interval: tuple[float, float] | None = None,
    level: float = 0.95,
    fixed: Mapping[str, float] | None = None,
    name: str = "theta",
) -> Elicited:
    """The member of `family` that has these quantiles, moments or effective sample size.

    `interval` holds probability `level`; its tails are equal unless something else places the prior. `fixed` gives
    the arguments that are known.
    """
    chosen = scalar_family(family)
    fixed = _checked_fixed(chosen, fixed or {})
    quantiles = {} if quantiles is None else quantiles
    check_type(quantiles, Mapping, "quantiles map probabilities to values", "write them like {0.5: 0.65, 0.9: 0.85}")
    beliefs, probabilities = Beliefs(chosen), checked_numbers(quantiles, "the probabilities")
    quantiles = dict(zip(probabilities, checked_numbers(quantiles.values(), "the quantiles"), strict=True))
    ends = [] if interval is None else checked_numbers(interval, "the interval's ends")
    if interval is not None and len(ends) != 2:
        raise SpecError(f"an interval has two ends, and this has {len(ends)}", fix="give the lower, then the upper")
    unknowns = len(chosen.arguments) - len(fixed)
    checked_probability(level, "the level of an interval")
    if ends and len(quantiles) + sum(x is not None for x in (mean, mode, sd, ess)) + 1 < unknowns:
        quantiles |= {round((1 - level) / 2, 15): ends[0], round((1 + level) / 2, 15): ends[1]}
    elif ends:
        beliefs.interval(ends[0], ends[1], level)
    beliefs.quantiles(quantiles)
    for state, value in ((beliefs.mean, mean), (beliefs.mode, mode), (beliefs.sd, sd)):
        if value is not None:
            state(value)
    if ess is not None:
        beliefs.sample_size(ess, unit_sd)
    if len(beliefs) < unknowns:
        free = [argument for argument in chosen.arguments if argument not in fixed]
        raise SpecError(
            f"finding {chosen.name}'s {' and '.join(free)} takes {unknowns} facts, and {len(beliefs)} were given",
            fix=f"add a --quantile, --mean, --mode, --sd, --ess or --interval, or --fix {free[0]}=VALUE",
        )
    with np.errstate(all="ignore"):
        args = _solve(beliefs, fixed)
        reached = [float(belief.reached(*args)) for belief in beliefs]
        warnings = _judge(beliefs, args, reached, exact=len(beliefs) == unknowns and not chosen.support.discrete)
    met = [{"what": b.words, "asked": b.wanted, "reached": x} for b, x in zip(beliefs, reached, strict=True)]
    return Elicited(name, marginals.of_family(chosen, args, ()), met, warnings, unit_sd=unit_sd)


def scalar_family(name: str) -> Family:
    check_type(name, str, "a family's name is text", 'write it like "Beta"')
    if (family := known_as(name)) is None:
        raise SpecError(f"there is no family {name}", fix=meant(name, families.names(), "try Beta or Normal"))
    if any(domain.rank for domain in (family.support, *family.arguments.values())):
        raise SpecError(f"{family.name} is built on a vector", fix="choose a family of single numbers, such as Beta")
    return family


def _checked_fixed(family: Family, fixed: Mapping[str, float]) -> dict[str, float]:
    check_type(fixed, Mapping, "fixed maps arguments to values", 'write it like {"nu": 4}')
    for name in fixed.keys() - family.arguments:
        raise SpecError(f"{family.name} has no argument {name}", fix=f"choose from {', '.join(family.arguments)}")
    if len(fixed) == len(family.arguments):
        raise SpecError(f"every argument of {family.name} is fixed", fix="leave one to be found")
    return {name: checked(value, name, family.arguments[name]) for name, value in fixed.items()}


def _solve(beliefs: Beliefs, fixed: Mapping[str, float]) -> list[Array]:
    family = beliefs.family
    free = {name: domain for name, domain in family.arguments.items() if name not in fixed}
    centre, width = float(np.median(beliefs.landmarks or [1.0])), beliefs.width()
    # An argument on the real line moves in the prior's own steps, unless it is the location of a logarithm.
    origin = float(link_of(family.support).inverse(centre))
    unit = beliefs.width(stretch=True)

    def arguments(points: Array) -> list[Array]:
        found = {
            name: origin + unit * u if np.isinf(domain.lower) else link_of(domain).forward(u)
            for (name, domain), u in zip(free.items(), np.moveaxis(points, -1, 0), strict=True)
        }
        return [np.asarray((found | dict(fixed))[name], float) for name in family.arguments]

    def misses(points: Array) -> Array:
        args = arguments(points)
        valid = np.ones(points.shape[:-1], bool)
        for condition in family.conditions:
            valid &= condition.slack(numeric, *args) >= 0
        return np.stack([np.where(valid, belief.miss(*args), np.nan) for belief in beliefs], axis=-1)

    if not free:
        return arguments(np.empty(0))
    starts = _starts(list(free.values()), centre, width)
    if family.mean and family.variance:  # moments are cheap, and far-fetched arguments can make a CDF expensive
        args = arguments(starts)
        unlike = np.abs(family.mean(*args) - centre) / width + np.abs(np.log(family.variance(*args) / width**2))
        starts = starts[np.argsort(unlike, kind="stable")]
    args = arguments(least_squares(misses, starts[: 12 if family.support.discrete else 200]))
    integer = next((name for name, domain in free.items() if domain.discrete), None)
    if integer is None:
        return args
    return _solve(beliefs, {**fixed, integer: float(np.round(args[list(family.arguments).index(integer)]))})


def _starts(domains: Sequence[families.Domain], centre: float, width: float) -> Array:
    """A family's arguments are mostly small powers of its centre and its width."""
    rng, count = np.random.default_rng(0), 4000
    logs = np.log([abs(centre) or width, width])
    columns = [
        rng.normal(0, 2, count)
        + (domain.upper == np.inf and domain.lower > -np.inf) * (rng.integers(-2, 3, (count, 2)) @ logs)
        for domain in domains
    ]
    return np.stack(columns, axis=-1)


def _judge(beliefs: Beliefs, args: list[Array], reached: list[float], exact: bool) -> list[str]:
    """Refuses a prior that misses by more than a compromise should, and warns of a smaller miss."""
    misses = [
        0.0 if x == belief.wanted else float(np.nan_to_num(np.abs(belief.miss(*args)), nan=np.inf))
        for belief, x in zip(beliefs, reached, strict=True)
    ]
    worst = int(np.argmax(misses))
    belief, name = beliefs[worst], beliefs.family.name
    closest = f"its {belief.words} is {number(reached[worst])}, not {number(belief.wanted)}"
    if misses[worst] > (_MET if exact else _NEAR):
        asked = ", ".join(f"{one.words} {one.wanted:g}" for one in beliefs)
        tried = f": in the closest, {closest}" if np.isfinite(reached).all() else ""
        raise SpecError(f"no {name} has {asked}{tried}", fix="check the values, give fewer, or try another family")
    return [f"no {name} meets all of this; in the closest, {closest}"] if misses[worst] > _MET else []
