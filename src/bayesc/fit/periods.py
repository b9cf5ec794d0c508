"""A series' graph with only the observations of some of its steps."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bayesc.expr import Array, ops
from bayesc.model.graph import Graph, Observation


def times_of(observation: Observation, times: Mapping[str, Array]) -> Array | None:
    """The step of each row in use, shaped to broadcast against its densities. None if they have no steps."""
    value, own = observation.value, times.get(observation.name)
    if own is None or observation.ragged or observation.summary or value.ndim <= observation.law.domain.rank:
        return None
    own = own if observation.rows is None else own[observation.rows]
    inner = (1,) * (value.ndim - observation.law.domain.rank - 1)
    return own.reshape(-1, *inner) if len(own) == value.shape[0] else None


def during(graph: Graph, times: Mapping[str, Array], start: float = -np.inf, stop: float = np.inf) -> Graph:
    """Rows outside `start <= step < stop` get no weight. They stay, for later steps may read them as lags."""
    kept = []
    for observation in graph.observations:
        own = times_of(observation, times)
        assert own is not None
        inside = (own >= start) & (own < stop)
        if inside.all():
            kept.append(observation)
        elif inside.any():
            shape = observation.value.shape[: own.ndim]
            weights = np.broadcast_to(inside, shape) * (1.0 if observation.weight is None else observation.weight.value)
            kept.append(replace(observation, weight=ops.data("weight", weights), densities=None))
    return replace(graph, observations=tuple(kept))
