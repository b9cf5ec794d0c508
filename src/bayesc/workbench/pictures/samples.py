"""Pictures of draws: replicated data, chains, and two numbers together."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from bayesc.errors import MethodError
from bayesc.expr import Array, evaluate
from bayesc.fit.answers import answer_of
from bayesc.fit.draws import generator, has_chains
from bayesc.fit.fitted import Fitted
from bayesc.report import plots
from bayesc.workbench.pictures.choosing import MOST_PANELS, Element, elements, of_parameters, variables
from bayesc.workbench.replicates import Replicator, has_rows, is_periodic, levels_of, on_turn, plain_rows

_NUMBERS_DRAWN = 20_000_000
_FILLED = ", with censored values filled in"


def replicated(posterior: Fitted) -> dict[str, plots.Replicated]:
    """For each outcome whose rows are at hand: their values, and a row of replicates for each posterior draw.

    Each element of a vector is an outcome. A censored value is filled in by one draw from the model.
    """
    rng = generator(posterior)
    usable = [
        (one, rows)
        for one in posterior.graph.observations
        if has_rows(one) and not one.summary and one.law.proper and (rows := plain_rows(one, rng)).x.size
    ]
    size, replicator = sum(rows.x.size for _, rows in usable), Replicator(posterior, rng, fewest=20)
    levels = {one.name: levels_of(posterior, one) for one, _ in usable}
    pieces: dict[str, list[tuple[Array, Array]]] = {}
    for one, rows in usable:
        batches = list(replicator.batches(rows, size))
        seen, made = batches[0].observed[..., 0], np.concatenate([batch.replicated for batch in batches], axis=-1)
        if is_periodic(one.law):
            centre = float(np.angle(np.exp(1j * seen).mean()))
            seen, made = on_turn(seen, centre), on_turn(made, centre)
        inner = seen.shape[seen.ndim - one.law.domain.rank :]
        for index in np.ndindex(inner if seen.shape != inner else ()):
            if (suffix := one.key_of(index)) is None:
                continue
            key = one.name + suffix + _FILLED * (one.law.name == "Censored")
            own = seen[..., *index].ravel()
            pieces.setdefault(key, []).append((own, made[..., *index, :].reshape(len(own), -1)))
    joined = {key: list(map(np.concatenate, zip(*parts, strict=True))) for key, parts in pieces.items()}
    return {key: plots.Replicated(seen, made.T, levels.get(key)) for key, (seen, made) in joined.items()}


def predictive(posterior: Fitted, names: list[str]) -> Figure:
    outcomes = replicated(posterior)
    if not outcomes:
        fix = "fit to the rows themselves, with keep_rows=True: not to a summary, nor through an update"
        raise MethodError("there are no observed rows to set beside their predictions", fix=fix)
    chosen = [] if names else list(outcomes)
    for name in names:
        if not (own := [key for key in outcomes if key.removesuffix(_FILLED) == name or key.startswith(f"{name}[")]):
            raise MethodError(f"there are no observed rows of {name}", fix=f"choose among {', '.join(outcomes)}")
        chosen += own
    return plots.predictive({key: outcomes[key] for key in chosen[:MOST_PANELS]})


def trace(posterior: Fitted, names: list[str]) -> Figure:
    """By default, of the parameters that mixed worst."""
    if not has_chains(posterior):
        raise MethodError("there are no chains to trace, as no sampler ran", fix="use the method mcmc")
    entries = answer_of(posterior)["variables"]
    sizes = {key: entry.get("ess_bulk") for key, entry in entries.items() if entry["role"] == "parameter"}
    worst = sorted((key for key, size in sizes.items() if size is not None), key=sizes.__getitem__)
    chosen = elements(posterior, names or worst[:6])
    draws = _draws(posterior, chosen, None).reshape(len(chosen), posterior.options.chains, -1)
    return plots.traces({each.key: chains for each, chains in zip(chosen, draws, strict=True)})


def joint(posterior: Fitted, names: list[str]) -> Figure:
    chosen = elements(posterior, names) if names else of_parameters(posterior)[:2]
    if len(chosen) != 2:
        raise MethodError(f"a joint plot takes two numbers, not {len(chosen)}", fix="name two variables or elements")
    size = sum(each.node.size for each in variables(posterior))
    count = None if has_chains(posterior) else int(np.clip(_NUMBERS_DRAWN // size, 200, 60_000))
    return plots.joint((chosen[0].key, chosen[1].key), _draws(posterior, chosen, count))


def _draws(posterior: Fitted, chosen: Sequence[Element], count: int | None) -> Array:
    """With no `count`, the sampler's own draws, chain by chain."""
    joint, rng = posterior.fit.joint, generator(posterior)
    draws = joint.at_points(rng) if count is None else joint.draw(count, rng)
    rows = []
    for _, name, position in chosen:
        values = draws[name] if name in draws else evaluate(posterior.quantity(name).node, draws)
        rows.append(values.reshape(-1, values.shape[-1])[position])
    return np.array(np.broadcast_arrays(*rows))
