"""What a sampler found, as plain arrays, and the same result made from them again with no sampling."""

import numpy as np

from bayesc.engines.mcmc.result import Sampled
from bayesc.engines.mcmc.tails import Rays
from bayesc.engines.result import Recording
from bayesc.numerics.diagnostics import diagnose
from bayesc.plan.part import Part
from bayesc.plan.rules.labels import capped, sum_out


def record(result: Sampled) -> Recording:
    rays = result.rays if result.part.free else None
    return Recording(
        sampler=result.sampler,
        span=result.span,
        values=result.values,
        statistics=result.statistics,
        problems=list(dict.fromkeys(result.problems)),
        evidence=result.evidence if result.part.proper_prior else (np.nan, np.nan),
        ray_names=rays.names if rays else [],
        ray_log_distance=rays.log_distance if rays else np.zeros((0, 3)),
        ray_log_mass=rays.log_mass if rays else np.zeros((0, 3)),
        ray_values=rays.values if rays else {},
    )


def replay(part: Part, recording: Recording) -> Sampled | None:
    """None if the recording is of other unknowns, as it may be once a later release plans the model otherwise."""
    if recording.span is not None:
        sampled = part.for_sampler or part
        if part.keeping and recording.values.keys() - {free.name for free in sampled.free}:
            sampled = part.keeping(recording.values.keys())
        part = sum_out(capped(sampled, recording.span)[0])
    shapes = {name: values.shape[:-1] for name, values in recording.values.items()}
    return _Replayed(part, recording) if shapes == {free.name: free.node.shape for free in part.free} else None


class _Replayed(Sampled):
    def __init__(self, part: Part, recording: Recording) -> None:
        self.part, self.span, self.values, self.problems = part, recording.span, recording.values, [*recording.problems]
        self.sampler, self.statistics, self.sampling_seconds = recording.sampler, recording.statistics, 0.0
        self.divergences = int(np.sum(self.statistics.get("diverging", 0)))
        self.chains, self.draws = self.statistics["lp"].shape
        self.weights = np.full(self.chains * self.draws, 1 / (self.chains * self.draws))
        self.diagnostics = {name: diagnose(self._by_chain(values)) for name, values in self.values.items()}
        self.rays = Rays(recording.ray_names, recording.ray_log_distance, recording.ray_log_mass, recording.ray_values)
        self.evidence = recording.evidence
