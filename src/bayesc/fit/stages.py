"""Runs the stages in order: a checked graph to a plan, each part to its engine, and the results to one joint."""

import math
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from typing import Any, NamedTuple

from bayesc.engines.result import Options, Recording, Result
from bayesc.errors import ImproperError, MethodError, meant
from bayesc.expr import precise_value
from bayesc.expr.solve import switches
from bayesc.model.graph import Graph
from bayesc.plan import GRID_DIMENSIONS, plan
from bayesc.plan.part import Part
from bayesc.queries import Joint

METHODS = ("auto", "exact", "grid", "mcmc")
_LEAST = {"seed": 0, "draws": 8, "chains": 1, "threads": 1}
_DEFAULT_OPTIONS = Options()
_MANY = 16  # elements of a block, or kinks of a density, with which a nested rule runs for seconds

Solved = tuple[Part, Result | None]


class Timings(dict[str, float]):
    """Seconds by stage."""

    @contextmanager
    def of(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self[stage] = self.get(stage, 0.0) + time.perf_counter() - start


class Fit(NamedTuple):
    graph: Graph
    planned: list[Part]  # as the planner left them, with the reasons; an engine may have solved a variant
    solved: list[Solved]
    joint: Joint
    exact_evidence: float  # the log evidence of the parts in closed form
    timings: Timings

    @property
    def results(self) -> list[Result]:
        """Of the engines that had anything to solve."""
        return [result for _, result in self.solved if result]

    @property
    def log_mass(self) -> float:
        """The log evidence, but for the constant of an improper prior, which cancels in a ratio."""
        return self.exact_evidence + sum(float(result.log_evidence) for result in self.results)

    @property
    def log_mass_error(self) -> float:
        return math.hypot(*(result.log_evidence_error for result in self.results))

    @property
    def problems(self) -> list[str]:
        """The accuracy checks that have failed in what has been computed so far."""
        found = [problem for result in self.results for problem in result.problems]
        return list(dict.fromkeys([*found, *self.joint.problems]))


class Randomness(NamedTuple):
    """What makes a fit repeat: the seed that it used, given or not, and the sampler's draws for each sampled part."""

    seed: int | None = None
    recordings: Mapping[str, Recording] = {}


FRESH = Randomness()


def name_of_part(part: Part) -> str:
    return ", ".join(sorted(free.name for free in part.free))


def randomness_of(seed: int | None, planned: Sequence[Part], solved: Sequence[Solved]) -> Randomness:
    """With all the draws of each part that was sampled: a seed repeats them only in one release on one machine."""
    recordings = {}
    for part, (_, result) in zip(planned, solved, strict=True):
        if result and result.method == "mcmc":
            from bayesc.engines.mcmc.recording import record

            recordings[name_of_part(part)] = record(result)
    return Randomness(seed, recordings)


def checked_options(**given: Any) -> Options:
    if not given:
        return _DEFAULT_OPTIONS
    known = [field.name for field in fields(Options)]
    for name in given.keys() - known:
        raise MethodError(f"there is no option {name}", fix=meant(name, known, f"use {known}"))
    options = Options(**{name: value for name, value in given.items() if value is not None})
    if options.method not in METHODS:
        raise MethodError(f"there is no method {options.method!r}", fix=f"choose one of {', '.join(METHODS)}")
    checked_level(options.level)
    for name, least in _LEAST.items():
        value = getattr(options, name)
        if value is not None and not (hasattr(value, "__index__") and value >= least):
            raise MethodError(f"{name} is {value!r}", fix=f"give an integer of at least {least}")
    return options


def checked_level(level: float) -> float:
    if not (isinstance(level, float) and 0 < level < 1):
        raise MethodError(f"the level of an interval is {level!r}", fix="give a number between 0 and 1, such as 0.95")
    return level


def fit_graph(graph: Graph, options: Options, timings: Timings | None = None, earlier: Randomness = FRESH) -> Fit:
    if options.seed is None:  # chosen here, so that it can be saved
        options = replace(options, seed=int.from_bytes(os.urandom(6)) if earlier.seed is None else earlier.seed)
    timings = Timings() if timings is None else timings
    with timings.of("planning"), options.stage("planning"):
        sampled = frozenset(name for recording in earlier.recordings.values() for name in recording.values)
        parts = plan(graph, options.method in ("grid", "mcmc"), sampled)
        evidence = 0.0 if graph.symbolic else sum(_closed_evidence(part, graph) for part in parts if not part.free)
    solved = [
        _solve(part, options, timings, earlier) if part.free and not graph.symbolic else (part, None) for part in parts
    ]
    timings["sampling"] = sum(getattr(result, "sampling_seconds", 0.0) for _, result in solved)
    return Fit(graph, parts, solved, Joint(graph, solved, options), evidence, timings)


def method_for(part: Part, asked: str = "auto") -> str:
    """The step of the ladder that a part is sent to first."""
    if not part.free:
        return "exact"
    return asked if asked in ("grid", "mcmc") else "grid" if part.dimension <= GRID_DIMENSIONS else "mcmc"


def _closed_evidence(part: Part, graph: Graph) -> float:
    evidence = precise_value(part.log_density)
    if math.isfinite(evidence):
        return evidence
    names = {name for step in part.steps for name in step.names}
    seen = [one for one in graph.observations if one.law.unknowns & names or not (names or one.law.unknowns)]
    what = "have probability zero, or one too small to compute," if not evidence > 0 else "have an infinite density"
    raise ImproperError(
        f"the data of {', '.join(one.name for one in seen)} {what} under this model",
        seen[0].span if seen else None,
        "check the values, and that the prior and the likelihood allow them",
    )


def _solve(part: Part, options: Options, timings: Timings, earlier: Randomness) -> Solved:
    if options.method == "exact":
        reasons = "; ".join(step.reason for step in part.steps if not step.rule)
        raise MethodError(f"there is no closed form: {reasons}", fix="leave the method at auto, or change the prior")
    result: Result | None = None
    if recording := earlier.recordings.get(name_of_part(part)):
        from bayesc.engines.mcmc.recording import replay

        result = replay(part, recording)
    was_on_grid = earlier.seed is not None and not recording  # and so it stays, whichever release chose that
    sampler_first = options.method == "auto" and not was_on_grid and _is_slow_to_nest(part)
    if result is None and options.method != "mcmc":
        with timings.of("grid"):
            result = _by_grid(part, options, lattice_only=sampler_first)
    if result is None:
        with timings.of("mcmc"):
            from bayesc.engines import mcmc

            result = mcmc.sample(part, options)
        if sampler_first and result.problems:
            with timings.of("grid"):
                result = _by_grid(part, options) or result
    return result.part, result


def _is_slow_to_nest(part: Part) -> bool:
    """Down a funnel, over a series or across many kinks, a rule nested three deep is far slower than a sampler."""
    if part.dimension != GRID_DIMENSIONS or not part.proper_prior or any(free.domain.discrete for free in part.free):
        return False
    kinks = set(switches(part.log_density)) - set(switches(part.log_density, kinks=False))
    return part.is_hierarchy or any(node.size >= _MANY for node in (*kinks, *(block for _, block in part.blocks())))


def _by_grid(part: Part, options: Options, lattice_only: bool = False) -> Result | None:
    if part.dimension > GRID_DIMENSIONS:
        if options.method == "grid":
            names = ", ".join(free.name for free in part.free)
            cause = f"a grid serves at most {GRID_DIMENSIONS} dimensions, and {part.dimension} are left: {names}"
            raise MethodError(cause, fix="use the method mcmc, or leave it at auto")
        return None
    from bayesc.engines import grid

    try:
        return grid.solve(part, options, lattice_only)
    except grid.NotConverged:
        if options.method == "grid":
            raise
        return None
