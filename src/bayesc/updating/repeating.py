"""Keeps what was random in a fit, so that a restored posterior gives the very numbers that were saved."""

import math
from collections.abc import Sequence

from bayesc.engines.result import Recording
from bayesc.fit.fitted import Fitted
from bayesc.fit.stages import Randomness, Solved, name_of_part
from bayesc.plan.part import Part
from bayesc.updating.history import History

_MOST_NUMBERS = 1 << 20  # of draws that are saved although the seed would repeat them: 11 MB in the file


def randomness_of(posterior: Fitted, saved: History) -> Randomness:
    """A seed repeats a chain only on the very same numbers, and statistics differ from their rows by rounding."""
    fit = posterior.fit
    same_data = all(column.values is posterior.dataset[name].values for name, column in saved.dataset.items())
    return Randomness(
        fit.joint.options.seed, recordings_of(fit.planned, fit.solved, _MOST_NUMBERS if same_data else math.inf)
    )


def recordings_of(planned: Sequence[Part], solved: Sequence[Solved], most: float = math.inf) -> dict[str, Recording]:
    """Of each part that was sampled, unless its draws are more than `most` numbers."""
    recordings = {}
    for part, (_, result) in zip(planned, solved, strict=True):
        if result is None or result.method != "mcmc":
            continue
        from bayesc.engines.mcmc import Sampled
        from bayesc.engines.mcmc.recording import record

        assert isinstance(result, Sampled)
        if sum(values.size for values in result.values.values()) <= most:
            recordings[name_of_part(part)] = record(result)
    return recordings
