"""The file of a saved state: locked, replaced all at once, and checked when read. It never holds code."""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from bayesc.errors import StateError, checked_path, plural
from bayesc.model import Program
from bayesc.report import files
from bayesc.updating.document import State, decoded, encoded
from bayesc.updating.history import History, as_read, outcome_columns, tables_of

FORMAT = 2
_KIND = "bayesc posterior"
_PATIENCE = 600  # seconds to wait for another update of the same file
# Format 1 did not count updates, so its files are guarded as if they had taken one.
_ADDED_IN_FORMAT_2: dict[str, Any] = {"updates": 1, "unused": [], "lookups": [], "seed_used": None, "draws": {}}

File = str | os.PathLike[str]


@contextmanager
def locked(path: File) -> Iterator[None]:
    """Keeps other writers waiting. The system releases the lock of a process that dies."""
    import filelock

    target = checked_path(path).resolve()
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
    target = checked_path(path).resolve()
    if target.exists() and not target.is_file():
        raise StateError(f"cannot write {path}: it is not a file", fix="name a file")
    body = encoded(state)
    document = {"kind": _KIND, "format": FORMAT, "checksum": _checksum(body)} | body
    try:
        files.replace(target, (json.dumps(document, allow_nan=False) + "\n").encode("ascii"), _beside(target, "new"))
    except OSError as error:
        raise StateError(
            f"cannot write {path}: {error.strerror}", fix="it is as it was; mend that and repeat"
        ) from None


def read(path: File) -> State:
    try:
        document = json.loads(checked_path(path).read_bytes())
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
        if version not in (1, FORMAT) or document.pop("checksum") != _checksum(document):
            raise _damaged(path, "its contents do not match its checksum")
        return decoded(document if version == FORMAT else document | _ADDED_IN_FORMAT_2)._replace(format=version)
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
        raise _damaged(path, "a part of it is missing or has the wrong form") from None


def check_replaceable(path: File, updates: int = 0) -> None:
    """That nothing is lost if a posterior that has taken so many updates is written there."""
    target = checked_path(path)
    if not target.is_file() or not target.stat().st_size:
        return
    force = "to replace it, add --force (force=True in Python)"
    try:
        saved = read(path) if _begins_as_json(target) else None
    except StateError:
        saved = None
    if saved is None:
        cause = f"{path} exists, and is not a saved posterior that this release can read"
        raise StateError(cause, fix=f"choose another name; or, {force}")
    if (taken := saved.history.updates) > updates:
        what = "may have taken updates" if saved.format == 1 else f"has taken {taken} {plural('update', taken)}"
        cause = f"the posterior in {path} {what}, and saving over it would lose data that this one has not seen"
        raise StateError(cause, fix=f"add data to it with `bayesc update`, or choose another name; or, {force}")


def _begins_as_json(target: Path) -> bool:
    """Spares reading a large file of data whole."""
    with suppress(OSError), target.open("rb") as file:
        return file.read(1024).lstrip().startswith(b"{")
    return False


def check_rows(path: File, program: Program, history: History) -> None:
    """That the columns of each table go together, and that every outcome is among the rows."""
    rows, dataset, program = history.rows, history.dataset, as_read(program, history.dataset)
    outcomes = outcome_columns(program, dataset)
    tables = [{(history.length(name), rows[name].spent) for name in table} for table in tables_of(program, rows)]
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
