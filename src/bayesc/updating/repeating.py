"""Keeps what was random in a fit, so that a restored posterior gives the very numbers that were saved."""

from bayesc.fit.fitted import Fitted
from bayesc.fit.stages import Randomness, name_of_part
from bayesc.updating.history import History

_MOST_NUMBERS = 1 << 20  # of draws that are saved although the seed would repeat them: 11 MB in the file


def randomness_of(posterior: Fitted, saved: History) -> Randomness:
    """A seed repeats a chain only on the very same numbers, and statistics differ from their rows by rounding."""
    fit, recordings = posterior.fit, {}
    same_data = all(column.values is posterior.dataset[name].values for name, column in saved.dataset.items())
    for part, (_, result) in zip(fit.planned, fit.solved, strict=True):
        if result is None or result.method != "mcmc":
            continue
        from bayesc.engines.mcmc import Sampled
        from bayesc.engines.mcmc.recording import record

        assert isinstance(result, Sampled)
        if not same_data or sum(values.size for values in result.values.values()) <= _MOST_NUMBERS:
            recordings[name_of_part(part)] = record(result)
    return Randomness(fit.joint.options.seed, recordings)
