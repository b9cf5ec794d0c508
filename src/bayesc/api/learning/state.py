"""A history as a JSON file, which holds a spec, data and statistics, and never code."""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from operator import index
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bayesc.api.learning.history import EARLIER, History, Rowwise, readers
from bayesc.data import Column, Dataset, Origin
from bayesc.errors import StateError
from bayesc.expr import Array
from bayesc.model import Program
from bayesc.plan.carrying import Carried
from bayesc.plan.statistics import Statistic

FORMAT = 1
_KIND = "bayesc posterior"
_PATIENCE = 600  # seconds to wait for another update of the same file

File = str | os.PathLike[str]


class State(NamedTuple):
    source: str
    spec: str
    options: dict[str, Any]
    history: History
    note: str | None = None


@contextmanager
def locked(path: File) -> Iterator[None]:
    """Keeps other writers waiting. The system releases the lock of a process that dies."""
    import filelock

    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise StateError(f"cannot use {path}: its folder does not exist", fix="check the path")
    try:
        lock = filelock.FileLock(_beside(target, "lock")).acquire(_PATIENCE)
    except filelock.Timeout:
        raise StateError(f"another process is still updating {path}", fix="try again when it has finished") from None
    except OSError as error:
        raise StateError(
            f"cannot write beside {path}: {error.strerror}", fix="check the folder's permissions"
        ) from None
    with lock:
        yield


def write(path: File, state: State) -> None:
    """Replaces the file all at once, or leaves it as it was. The caller holds the lock."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise StateError(f"cannot write {path}: it is not a file", fix="name a file")
    draft, body = _beside(target, "new"), _encoded(state)
    document = {"kind": _KIND, "format": FORMAT, "checksum": _checksum(body)} | body
    try:
        draft.unlink(missing_ok=True)
        with draft.open("x", encoding="ascii") as file:
            with suppress(FileNotFoundError):
                draft.chmod(target.stat().st_mode)
            file.write(json.dumps(document, allow_nan=False) + "\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise StateError(
            f"cannot write {path}: {error.strerror}", fix="it is as it was; mend that and repeat"
        ) from None


def read(path: File) -> State:
    try:
        document = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise StateError(f"cannot read {path}: {error.strerror}", fix="begin a state with `run --save FILE`") from None
    except (ValueError, RecursionError):
        raise _damaged(path, "it is not valid JSON") from None
    if not isinstance(document, dict) or document.pop("kind", None) != _KIND:
        raise StateError(f"{path} is not a saved posterior", fix="give a file that `--save` wrote, not `--json`")
    version = document.pop("format", None)
    if type(version) is int and version > FORMAT:
        cause = f"{path} has format {version}, which is newer than the format {FORMAT} of this release"
        raise StateError(cause, fix="upgrade bayesc")
    try:
        if version != FORMAT or document.pop("checksum") != _checksum(document):
            raise _damaged(path, "its contents do not match its checksum")
        return _decoded(document)
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
        raise _damaged(path, "a part of it is missing or has the wrong form") from None


def check_rows(path: File, program: Program, history: History) -> None:
    """That the columns of each table go together, and that every outcome is among the rows."""
    rows, dataset = history.rows, history.dataset
    outcomes = {name for reader in readers(program) if reader.outcome for name in reader.anchors if name in dataset}
    tables = [{(history.length(name), rows[name].spent) for name in table} for table in history.tables(program)]
    lone = [name for name in outcomes if name not in rows or (rows[name].spent and not dataset[name].shape)]
    if lone or any(len(table) > 1 for table in tables):
        raise _damaged(path, "its rows do not fit its spec")


def _damaged(path: File, how: str) -> StateError:
    return StateError(f"{path} is damaged: {how}", fix="go back to a copy of it, or fit the data again with --save")


def _beside(target: Path, suffix: str) -> Path:
    return target.with_name(f".{target.name}.{suffix}")


def _checksum(body: dict[str, Any]) -> int:
    """Of the contents and not the layout, so that a file may be indented."""
    return zlib.crc32(json.dumps(body, sort_keys=True).encode())


def _encoded(state: State) -> dict[str, Any]:
    history = state.history
    origins = list(dict.fromkeys(column.origin for column in history.dataset.values()))
    data = {}
    for name, column in history.dataset.items():
        data[name] = {"table": origins.index(column.origin), **_array(column.values)}
        data[name] |= {} if column.texts is None else {"texts": list(column.texts)}
        data[name] |= history.rows[name]._asdict() if name in history.rows else {}
    statistics = {
        statement: [
            {"count": one.count, "constant": one.constant, "terms": {text: _term(s) for text, s in one.terms.items()}}
            for one in batches
        ]
        for statement, batches in history.carried.items()
    }
    return {
        "source": state.source,
        "spec": state.spec,
        "options": state.options,
        "note": state.note,
        "started": history.started,
        "tables": [{"tabular": origin.tabular, "marks": origin.marks} for origin in origins],
        "data": data,
        "statistics": statistics,
        "missing": dict(history.missing),
    }


def _term(statistic: Statistic) -> dict[str, Any]:
    return {field: _array(values) for field, values in statistic._asdict().items() if values is not None}


def _array(values: Array) -> dict[str, Any]:
    """Flat, with its shape. Strict JSON has no word for a number that is not finite, so that is text."""
    flat = values.ravel().tolist()
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        flat = [x if x - x == 0 else str(x) for x in flat]
    return {"type": values.dtype.name, "shape": list(values.shape), "values": flat}


def _decoded(document: dict[str, Any]) -> State:
    origins = [Origin(EARLIER, tabular=bool(one["tabular"]), marks=str(one["marks"])) for one in document["tables"]]
    dataset, rows = Dataset(), {}
    for name, entry in document["data"].items():
        values, texts = _values(entry), [text + "" for text in entry["texts"]] if "texts" in entry else None
        _require(texts is None or (values.dtype.kind in "iu" and set(values.flat) == set(range(len(texts)))))
        dataset[name] = Column(name, origins[entry["table"]], values, texts)
        if "rank" in entry:
            rank, spent = rows[name] = Rowwise(index(entry["rank"]), index(entry["spent"]))
            _require(0 <= spent <= len(values) if values.ndim == rank + 1 > 0 else values.ndim == rank and spent < 2)
    carried = {statement: list(map(_carried, batches)) for statement, batches in document["statistics"].items()}
    missing = {name: int(count) for name, count in document["missing"].items()}
    history = History(dataset, rows, carried, missing, bool(document["started"]))
    return State(document["source"] + "", document["spec"] + "", dict(document["options"]), history)


def _carried(entry: dict[str, Any]) -> Carried:
    terms = {text: Statistic(**{key: _values(x) for key, x in term.items()}) for text, term in entry["terms"].items()}
    for rows, values, weights in terms.values():
        _require(rows.dtype.kind == "i" and rows.ndim == 1 and bool(np.isfinite(values).all()))
        _require(weights is None or (weights.shape == rows.shape and bool((weights >= 0).all())))
    return Carried(index(entry["count"]), float(entry["constant"]), terms)


def _require(holds: bool) -> None:
    if not holds:
        raise ValueError


def _values(entry: dict[str, Any]) -> Array:
    kind = np.dtype(entry["type"])
    _require(kind.kind in "biuf")
    return np.array(entry["values"], kind).reshape(entry["shape"])
