"""Results that are slow to derive, kept as JSON in the user's cache folder. Losing them costs only time."""

import json
import os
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


def _store(path: Path, entry: Any) -> None:
    # A reader that meets a half-written file sees a wrong checksum and computes afresh.
    body = json.dumps(entry, separators=(",", ":")).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"%d\n%s" % (zlib.crc32(body), body))
