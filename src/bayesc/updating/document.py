"""A saved state as plain JSON values, and back."""

from base64 import b64decode, b64encode
from operator import index
from typing import Any, NamedTuple, get_args

import numpy as np

from bayesc.data import Column, Dataset, Origin
from bayesc.data.joins.held import Lookup
from bayesc.data.reading import DateOrder, Kind, Reading
from bayesc.engines.result import Recording
from bayesc.expr import Array
from bayesc.fit.stages import FRESH, Randomness
from bayesc.plan.statistics.reduce import Statistic
from bayesc.plan.statistics.saved import Carried
from bayesc.updating.history import EARLIER, History, Rowwise, settled

_ARRAYS = ("ray_log_distance", "ray_log_mass")  # of a recording
_NAMED_ARRAYS = ("values", "statistics", "ray_values")


class State(NamedTuple):
    source: str
    spec: str
    options: dict[str, Any]
    history: History
    note: str | None = None
    randomness: Randomness = FRESH
    format: int | None = None  # of the file that it was read from


def encoded(state: State) -> dict[str, Any]:
    history = state.history
    origins: dict[Origin, int] = {}
    data = {name: _column(column, origins) for name, column in history.dataset.items()}
    data |= {name: data[name] | rowwise._asdict() for name, rowwise in history.rows.items()}
    lookups = [_lookup(lookup, origins) for lookup in history.lookups]
    statistics = {statement: list(map(_batch, batches)) for statement, batches in history.carried.items()}
    return {
        "source": state.source,
        "spec": state.spec,
        "options": state.options,
        "note": state.note,
        "started": history.started,
        "updates": history.updates,
        "unused": sorted(history.unused),
        "tables": [{"tabular": origin.tabular, "marks": origin.marks} for origin in origins],
        "data": data,
        "lookups": lookups,
        "statistics": statistics,
        "missing": dict(history.missing),
        "seed_used": state.randomness.seed,
        "draws": {part: _draws(recording) for part, recording in state.randomness.recordings.items()},
    }


def _column(column: Column, origins: dict[Origin, int]) -> dict[str, Any]:
    """`origins` numbers the tables as they are met."""
    entry = {"table": origins.setdefault(column.origin, len(origins)), "reading": settled(column.form).to_json()}
    return entry | _array(column.values) | ({} if column.texts is None else {"texts": list(column.texts)})


def _lookup(lookup: Lookup, origins: dict[Origin, int]) -> dict[str, Any]:
    return {
        "name": lookup.name,
        "key": lookup.key,
        "replaced": lookup.replaced,
        "columns": {name: _column(column, origins) for name, column in lookup.columns.items()},
        "keys": {header: _column(column, origins) for header, column in lookup.key_columns().items()},
    }


def _draws(recording: Recording) -> dict[str, Any]:
    entry = recording._asdict()
    entry |= {field: {name: _packed(x) for name, x in entry[field].items()} for field in _NAMED_ARRAYS}
    return entry | {field: _packed(np.asarray(entry[field])) for field in ("evidence", *_ARRAYS)}


def _packed(values: Array) -> dict[str, Any]:
    """Draws are many, so their bytes are kept: that takes half the room of their digits."""
    ordered = np.ascontiguousarray(values, values.dtype.newbyteorder("<"))
    return {"type": values.dtype.name, "shape": list(values.shape), "base64": b64encode(ordered.tobytes()).decode()}


def _batch(carried: Carried) -> dict[str, Any]:
    terms = {
        text: {field: _array(values) for field, values in statistic._asdict().items() if values is not None}
        for text, statistic in carried.terms.items()
    }
    return carried._asdict() | {"terms": terms}


def _array(values: Array) -> dict[str, Any]:
    """Flat, with its shape. Strict JSON has no word for a number that is not finite, so that is text."""
    flat = values.ravel().tolist()
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        flat = [x if x - x == 0 else str(x) for x in flat]
    return {"type": values.dtype.name, "shape": list(values.shape), "values": flat}


def decoded(document: dict[str, Any]) -> State:
    """Raises one of Python's own errors if a part is missing or has the wrong form."""
    origins = [Origin(EARLIER, tabular=bool(one["tabular"]), marks=str(one["marks"])) for one in document["tables"]]
    dataset, rows = Dataset(), {}
    for name, entry in document["data"].items():
        dataset[name] = _column_of(name, entry, origins)
        values = dataset[name].values
        if "rank" in entry:
            rank, spent = rows[name] = Rowwise(index(entry["rank"]), index(entry["spent"]))
            _require(0 <= spent <= len(values) if values.ndim == rank + 1 > 0 else values.ndim == rank and spent < 2)
    carried = {statement: list(map(_carried, batches)) for statement, batches in document["statistics"].items()}
    missing = {name: int(count) for name, count in document["missing"].items()}
    history = History(dataset, rows, carried, missing, bool(document["started"]), index(document["updates"]))
    history = history._replace(unused=frozenset(header + "" for header in document["unused"]))
    history = history._replace(lookups=[_lookup_of(entry, origins) for entry in document["lookups"]])
    seed = None if document["seed_used"] is None else index(document["seed_used"])
    _require(seed is None or seed >= 0)
    randomness = Randomness(seed, {part: _recording(entry) for part, entry in document["draws"].items()})
    return State(document["source"] + "", document["spec"] + "", dict(document["options"]), history, None, randomness)


def _column_of(name: str, entry: dict[str, Any], origins: list[Origin]) -> Column:
    values, texts = _values(entry), [text + "" for text in entry["texts"]] if "texts" in entry else None
    _require(texts is None or (values.dtype.kind in "iu" and set(values.flat) == set(range(len(texts)))))
    return Column(name, origins[entry["table"]], values, texts, _reading(entry.get("reading", {})))


def _lookup_of(entry: dict[str, Any], origins: list[Origin]) -> Lookup:
    columns, keys = (
        {name: _column_of(name, one, origins) for name, one in entry[field].items()} for field in ("columns", "keys")
    )
    key = tuple((ours + "", theirs + "") for ours, theirs in entry["key"])
    _require(bool(key) and all(len(keys[header].shape) == 1 for _, header in key))
    return Lookup(entry["name"] + "", key, columns, keys, bool(entry.get("replaced")))


def _reading(entry: dict[str, Any]) -> Reading:
    reading = Reading.from_json(entry)
    _require(reading.kind in (None, *get_args(Kind)) and reading.dates in (None, *get_args(DateOrder)))
    _require(all(isinstance(level, str) for level in reading.levels or ()) and isinstance(reading.base, int | None))
    _require(isinstance(reading.mark, str | None))
    return reading


def _recording(entry: dict[str, Any]) -> Recording:
    arrays: dict[str, Any] = {field: {name: _values(x) for name, x in entry[field].items()} for field in _NAMED_ARRAYS}
    log_evidence, error = _values(entry["evidence"]).tolist()
    others: dict[str, Any] = {field: _values(entry[field]) for field in _ARRAYS} | {"evidence": (log_evidence, error)}
    recording = Recording(**entry | arrays | others)
    chains, draws = recording.statistics["lp"].shape
    _require(all(values.shape[-1] == chains * draws for values in recording.values.values()))
    return recording


def _carried(entry: dict[str, Any]) -> Carried:
    terms = {text: Statistic(**{key: _values(x) for key, x in term.items()}) for text, term in entry["terms"].items()}
    for rows, values, weights in terms.values():
        _require(rows.dtype.kind == "i" and rows.ndim == 1 and bool(np.isfinite(values).all()))
        _require(weights is None or (weights.shape == rows.shape and bool((weights >= 0).all())))
    return Carried(index(entry["count"]), float(entry["constant"]), terms, tuple(map(str, entry["scalars"])))


def _require(holds: bool) -> None:
    if not holds:
        raise ValueError


def _values(entry: dict[str, Any]) -> Array:
    kind = np.dtype(entry["type"])
    _require(kind.kind in "biuf")
    if "base64" in entry:
        return np.frombuffer(b64decode(entry["base64"]), kind.newbyteorder("<")).astype(kind).reshape(entry["shape"])
    return np.array(entry["values"], kind).reshape(entry["shape"])
