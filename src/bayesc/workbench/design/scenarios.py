"""Goes through every combination of truths and sizes, each by the most exact method that serves."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from numbers import Real
from typing import Any

import numpy as np

from bayesc.data.settings import Settings
from bayesc.errors import MethodError, SpecError, check_type, checked_number, checked_numbers
from bayesc.fit.compiled import Compiled, split_options
from bayesc.queries.network import Intractable
from bayesc.workbench.design.analysis import Analysis
from bayesc.workbench.design.averages import Averages, check_accumulation
from bayesc.workbench.design.boundaries import boundary_of
from bayesc.workbench.design.compositions import composed
from bayesc.workbench.design.results import Design, Scenario
from bayesc.workbench.design.solving import Target, margin_of, solve, targets_in
from bayesc.workbench.design.study import ROWS, Protocol, Study
from bayesc.workbench.design.sums import MOST_COUNTS, summed
from bayesc.workbench.design.truth import Truth, Truths, truth_of
from bayesc.workbench.observed import check_model
from bayesc.workbench.prior_predictive import refuse_set_parameters

MOST_SCENARIOS = 10_000
_MOST_LOOKS = 1000
_MOST_SIMULATIONS = 10_000_000

Constants = dict[str, float]


def design(
    model: Compiled,
    data: Any = None,
    *,
    truth: Mapping[str, Any] | None = None,
    vary: Mapping[str, Iterable[float]] | None = None,
    set: Settings = (),
    rows: int | None = None,
    looks: Mapping[str, Iterable[float]] | None = None,
    stop: str | None = None,
    solve: Mapping[str, Any] | None = None,
    target: str | None = None,
    simulations: int | None = None,
    order: Sequence[str] = (),
    **options: Any,
) -> Design:
    """Each query of the spec, averaged over the data that each truth could give: power, false positives, assurance.

    A truth is a number, a distribution ("~ Beta(9, 11)"), a formula ("= pc + 0.1"), or a list of these. `looks` maps
    one name to its sizes, and `solve` one name to the ends of its range. Scenarios go through the truths and then
    `vary`, the last fastest, unless `order` lists their names otherwise.
    """
    check_model(model, "design")
    read, checked = split_options(options)
    dataset = model.bind(data, set, read)
    refuse_set_parameters(model.program, dataset)
    seed = int.from_bytes(os.urandom(6)) if checked.seed is None else checked.seed  # one for all, so curves are smooth
    protocol = Protocol(model.program, dataset, replace(checked, seed=seed))
    truths = {key: _truths(key, given) for key, given in _mapping(truth, "truth", '{"p": [0.2, 0.4]}').items()}
    varied = {name: _sizes(name, given) for name, given in _mapping(vary, "vary", '{"n": [20, 40]}').items()}
    fixed = {} if rows is None else {ROWS: checked_number(rows, "rows")}
    planner = Planner(protocol, _looks(looks, stop), _count(simulations))
    sought = _range(solve, target)
    targets = targets_in(target) if target else []
    protocol.stop, protocol.targets = stop, [one.expression for one in targets]
    firsts = [(name, values[0]) for one in (varied, planner.looks, sought) for name, values in one.items()]
    first = _once_each([*fixed.items(), *firsts], dataset.keys())
    if ROWS in first and ROWS not in model.program.mentions and ROWS not in model.program.variables:
        protocol.give_rows(first)
    axes = truths | varied
    if len(axes) < len(truths) + len(varied) or math.prod(map(len, axes.values())) > MOST_SCENARIOS:
        raise SpecError(
            f"a design has at most {MOST_SCENARIOS:,} scenarios, and varies each name once", fix="ask for fewer"
        )
    names = sorted(axes, key=lambda name: order.index(name) if name in order else len(order))
    chosen = [dict[str, Any](zip(names, values, strict=True)) for values in product(*(axes[name] for name in names))]
    cases = [({k: one[k] for k in truths}, fixed | {k: one[k] for k in varied}) for one in chosen]
    found = [planner.solved(*case, sought, targets) for case in cases] if sought else planner.scenarios(cases)
    return Design(model, protocol, found, next(iter(planner.looks), None), target, list(planner.problems))


class Planner:
    def __init__(self, protocol: Protocol, looks: dict[str, list[float]], simulations: int | None) -> None:
        self.protocol, self.looks, self.simulations = protocol, looks, simulations
        self.problems: dict[str, None] = {}

    def scenarios(self, cases: Sequence[tuple[Truths, Constants]]) -> list[Scenario]:
        """Those of one size share one plan."""
        by_size: dict[tuple, list[int]] = {}
        for i, (_, constants) in enumerate(cases):
            by_size.setdefault(tuple(constants.items()), []).append(i)
        found: dict[int, Scenario] = {}
        for size, members in by_size.items():
            found |= zip(members, self._at_size(dict(size), [cases[i][0] for i in members]), strict=True)
            if progress := self.protocol.options.progress:
                progress("scenarios", len(found), len(cases))
        return [found[i] for i in range(len(cases))]

    def solved(self, truths: Truths, constants: Constants, sought: dict[str, range], targets: list[Target]) -> Scenario:
        """The scenario at the least size that meets the targets, or else at the greatest size."""
        ((name, sizes),) = sought.items()

        def margin(size: int) -> tuple[float, float]:
            averages = self._at_size(constants | {name: size}, [truths], boundaries=False)[0].averages
            return margin_of(targets, averages.means[-1 - len(targets) : -1]), averages.step

        solution = solve(margin, sizes)
        size = sizes[-1] if solution.least is None else solution.least
        scenario = self._at_size(constants | {name: size}, [truths])[0]
        return scenario._replace(solved={name: solution.least, "holds_from": solution.holds_from})

    def _at_size(self, constants: Constants, cases: Sequence[Truths], boundaries: bool = True) -> list[Scenario]:
        at_looks = [constants | {name: size} for name, sizes in self.looks.items() for size in sizes] or [constants]
        studies = [Study(self.protocol, one, len(at_looks) > 1) for one in at_looks]
        truths = [[truth_of(study, given) for study in studies] for given in cases]
        for name in self.looks:
            check_accumulation(studies, truths[0][-1], name)
        looks = list(map(Analysis, studies, truths[0]))
        with np.errstate(all="ignore"):
            averages = self._averages(looks, truths)
            boundary = boundary_of(looks, truths) if boundaries else None
        self.problems |= {text: None for look in looks for text in look.problems}
        means = (pair for one in averages for pair in zip(studies[0].keys, one.means, strict=False))
        for key in (key for key, mean in means if np.isnan(mean)):
            self.problems[f"{key} is undefined for some data that the study could give"] = None
        sizes = next(iter(self.looks.values()), [])
        pairs = zip(cases, averages, strict=True)
        return [Scenario(given, constants, studies[-1], one, sizes, boundary) for given, one in pairs]

    def _averages(self, looks: list[Analysis], truths: list[list[Truth]]) -> list[Averages]:
        statistics, method = looks[0].study.statistics, self.protocol.options.method
        are_numbers = method != "mcmc" and not any(one.node.shape or one.law.has_points for one in statistics)
        are_counts = all(one.law.domain.discrete for one in statistics)
        with suppress(Intractable):
            if are_numbers and are_counts and len(statistics) <= MOST_COUNTS:
                return summed(looks, truths)
            if method != "mcmc" and are_counts and len(statistics) == len(looks) == 1:
                return [composed(looks[0], own[0]) for own in truths]
            if are_numbers and len(statistics) <= 2:
                from bayesc.workbench.design.integrals import integrated

                return [integrated(looks, own) for own in truths]
        if len(truths) > 1 and are_numbers:  # one truth may be too hard, and the others not
            return [self._averages(looks, [own])[0] for own in truths]
        if method in ("exact", "grid"):
            raise MethodError("no sum or integral serves this design", fix="leave the method at auto, to simulate it")
        from bayesc.workbench.design.simulation import SIMULATIONS, simulated

        return [simulated(looks, own[-1], self.simulations or SIMULATIONS) for own in truths]


def _mapping(given: Any, what: str, example: str) -> Mapping[str, Any]:
    check_type(given or {}, Mapping, f"{what} maps names to values", f"write it like {example}")
    return given or {}


def _truths(key: str, given: Any) -> list[float | str]:
    found: list[float | str] = []
    for one in [given] if isinstance(given, str | Real) or not isinstance(given, Iterable) else given:
        if not isinstance(one, str):
            found.append(checked_number(one, f"the truth of {key}"))
        elif (text := one.strip())[:1] in ("~", "="):
            found.append(f"{text[0]} {text[1:].strip()}")
        else:
            found.append(f"~ {text}" if text[:1].isupper() and text.endswith(")") else f"= {text}")
    if not found:
        raise SpecError(f"the truth of {key} has no value", fix="give at least one")
    return found


def _sizes(name: str, given: Any) -> list[float]:
    sizes = list(dict.fromkeys(checked_numbers(given, f"the values of {name}")))
    if not sizes:
        raise SpecError(f"{name} has no values", fix="give at least one")
    return sizes


def _looks(looks: Mapping[str, Iterable[float]] | None, stop: str | None) -> dict[str, list[float]]:
    found = {name: _sizes(name, given) for name, given in _mapping(looks, "looks", '{"n": [20, 40]}').items()}
    if bool(found) != bool(stop):
        raise SpecError(
            "--looks and --stop go together", fix='write them like --looks "n=20,40,60" --stop "go or futile"'
        )
    for name, sizes in found.items():
        if len(found) > 1 or sizes != sorted(sizes) or sizes[0] <= 0 or len(sizes) > _MOST_LOOKS:
            cause = f"--looks takes one name, with at most {_MOST_LOOKS:,} sizes that are positive and rise"
            raise SpecError(cause, fix=f'write it like --looks "{name}=20,40,60"')
    return found


def _range(solve: Mapping[str, Any] | None, target: str | None) -> dict[str, range]:
    given = _mapping(solve, "solve", '{"n": (10, 500)}')
    if bool(given) != bool(target) or len(given) > 1:
        raise SpecError(
            "--solve takes one name, and a --target", fix='write them like --solve n=10:500 --target "go >= 0.8"'
        )
    found = {}
    for name, ends in given.items():
        numbers = [ends.start, ends.stop - 1, ends.step] if isinstance(ends, range) else checked_numbers(ends, "solve")
        are_counts = len(numbers) in (2, 3) and not any(x % 1 or x < 0 for x in numbers)
        if not (are_counts and numbers[0] <= numbers[1] and numbers[-1]):
            raise SpecError(f"--solve needs a rising range of integers for {name}", fix=f"write it like {name}=10:500")
        found[name] = range(int(numbers[0]), int(numbers[1]) + 1, int([*numbers, 1][2]))
    return found


def _count(simulations: int | None) -> int | None:
    if simulations is not None and not (hasattr(simulations, "__index__") and 2 <= simulations <= _MOST_SIMULATIONS):
        raise MethodError(f"simulations is {simulations!r}", fix=f"give an integer from 2 to {_MOST_SIMULATIONS:,}")
    return simulations


def _once_each(sizes: Sequence[tuple[str, float]], in_data: Iterable[str]) -> Constants:
    names = [*in_data, *(name for name, _ in sizes)]
    for name in (name for name, _ in sizes if names.count(name) > 1):
        raise SpecError(
            f"{name} is given twice", fix="give it by one of --set, --data, --rows, --vary, --looks and --solve"
        )
    return dict(sizes)
