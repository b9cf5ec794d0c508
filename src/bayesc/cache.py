"""Results that are slow to derive, kept as JSON in the user's cache folder. Losing them costs only time.

Entries hold specs with their inline data, and machine code, so the folder is for its owner alone.
"""

import json
import os
import re
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

# Libraries whose behaviour a cached result may depend on. Their folders' times stand in for their versions.
_LIBRARIES = ("lark", "sympy", "llvmlite")
_OURS = re.compile("[0-9a-f]{8}")  # names of entries and of their top folders: nothing else is ever changed or removed

MOST_BYTES, MOST_ENTRIES = 64 << 20, 2000  # room for some hundreds of compiled models, and a few milliseconds to list
_SHARE = 16  # no entry takes more than one part in this many, and the size is checked whenever as much has been added
_added = 1.0  # since the last check, as a share of the limits; so a process checks when it first stores


@cache
def folder() -> Path:
    """A folder of its own for each state of the code, so that an upgrade never reads an older entry."""
    from importlib.util import find_spec

    root = os.environ.get("BAYESC_CACHE")
    if not root:
        import platformdirs

        root = platformdirs.user_cache_dir("bayesc", appauthor=False)
    origins = [spec.origin for spec in map(find_spec, _LIBRARIES) if spec and spec.origin]
    stamps = [sys.version, *(_stamp(origin) for origin in origins)]
    return Path(root, f"{zlib.crc32(repr(stamps).encode()):08x}")


def remember(kind: str, key: str, compute: Callable[[], T], sources: tuple[str | Path, ...] = ()) -> T:
    """`compute()`, from the cache if it is there. It must return plain JSON data: lists, never tuples.

    `key` holds every input, and `sources` are the files whose code decides the result.
    """
    if not _is_private(folder()):
        return compute()
    key = "\n".join([key, *map(_stamp, sources)])
    path = folder() / kind / f"{zlib.crc32(key.encode(errors='surrogatepass')):08x}"
    with suppress(OSError, ValueError, TypeError, RecursionError):
        checksum, _, body = path.read_bytes().partition(b"\n")
        if int(checksum) == zlib.crc32(body):
            stored_key, value = json.loads(body)
            if stored_key == key:
                return value
    value = compute()
    with suppress(OSError):
        _store(path, [key, value])
    return value


@cache
def _stamp(source: str | Path) -> str:
    status = Path(source).stat()
    return f"{source} {status.st_size} {status.st_mtime_ns}"


@cache
def _is_private(top: Path) -> bool:
    """Makes it so, if it can. A folder that is private already costs one `stat`."""
    with suppress(OSError):
        status = top.lstat()
        if not hasattr(os, "getuid") or (status.st_uid == os.getuid() and not status.st_mode & 0o077):
            return True
    try:
        top.parent.mkdir(0o700, parents=True, exist_ok=True)
        folders = list(top.parent.iterdir())
        for older in filter(_is_ours, folders):
            _close(older)
        if all(map(_is_ours, folders)):  # else BAYESC_CACHE names a folder that has other uses
            with suppress(OSError):
                top.parent.chmod(0o700)
        top.mkdir(0o700, exist_ok=True)
        return _is_ours(top)
    except OSError:
        return False


def _is_ours(path: Path) -> bool:
    if not _OURS.fullmatch(path.name) or path.is_symlink() or not path.is_dir():
        return False
    return not hasattr(os, "getuid") or path.stat().st_uid == os.getuid()


def _close(top: Path) -> None:
    """What others could have written is not to be trusted."""
    was_writable = hasattr(os, "getuid") and top.stat().st_mode & 0o022
    top.chmod(0o700)
    for entry in _entries(top) if was_writable else ():
        Path(entry).unlink()


def _entries(top: Path) -> list[os.DirEntry[str]]:
    kinds = [kind for kind in os.scandir(top) if kind.is_dir(follow_symlinks=False)]
    return [entry for kind in kinds for entry in os.scandir(kind) if _OURS.fullmatch(entry.name) and entry.is_file()]


def _store(path: Path, entry: Any) -> None:
    global _added
    # A reader that meets a half-written file sees a wrong checksum and computes afresh.
    body = json.dumps(entry, separators=(",", ":")).encode()
    if len(body) * _SHARE > MOST_BYTES:
        return
    for level in (path.parent.parent, path.parent):
        level.mkdir(0o700, exist_ok=True)
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(b"%d\n%s" % (zlib.crc32(body), body))
    _added += max(len(body) / MOST_BYTES, 1 / MOST_ENTRIES)
    if _added * _SHARE >= 1:
        _added = 0.0
        _trim(folder().parent)


def _trim(root: Path) -> None:
    """Removes what was used longest ago, in the folders of older releases too."""
    entries = [(entry.stat(), entry) for top in root.iterdir() if _is_ours(top) for entry in _entries(top)]
    entries.sort(key=lambda pair: -max(pair[0].st_atime, pair[0].st_mtime))
    size, room = 0, 1 - 1 / _SHARE  # the rest is for what is added before the next check
    for count, (status, entry) in enumerate(entries, 1):
        size += status.st_size
        if size > room * MOST_BYTES or count > room * MOST_ENTRIES:
            Path(entry).unlink(missing_ok=True)
