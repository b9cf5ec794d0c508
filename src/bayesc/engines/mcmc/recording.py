"""What a sampler found, as plain arrays, and the same result made from them again with no sampling."""

import numpy as np

from bayesc.engines.mcmc.result import Sampled
from bayesc.engines.mcmc.tails import Rays
from bayesc.engines.result import Recording, Result
from bayesc.plan.part import Part
from bayesc.plan.rules.labels import capped, sum_out


def record(result: Result) -> Recording:
    assert isinstance(result, Sampled)
    rays = result.rays if result.part.free else Rays([], np.zeros((0, 3)), np.zeros((0, 3)), {})
    evidence = result.evidence if result.part.proper_prior else (np.nan, np.nan)
    problems = list(dict.fromkeys(result.problems))
    return Recording(result.sampler, result.span, result.values, result.statistics, problems, evidence, *rays)


def replay(part: Part, recording: Recording) -> Sampled | None:
    """None if the recording is of other unknowns, as it may be once a later release plans the model otherwise."""
    if recording.span is not None:
        part = sum_out(capped(part.for_sampler or part, recording.span)[0])
    shapes = {name: values.shape[:-1] for name, values in recording.values.items()}
    if shapes != {free.name: free.node.shape for free in part.free}:
        return None
    result = Sampled(part, recording.sampler, recording.values, recording.statistics, review=None)
    result.span, result.problems, result.evidence = recording.span, [*recording.problems], recording.evidence
    result.rays = Rays(recording.ray_names, recording.ray_log_distance, recording.ray_log_mass, recording.ray_values)
    return result
