"""Output files."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from bayesc.errors import BayesError, MethodError, checked_path

File = str | os.PathLike[str]


def picture_format(path: File) -> str:
    suffix = checked_path(path).suffix.lower().removeprefix(".")
    if suffix not in ("png", "svg", "pdf"):
        raise MethodError(f"cannot tell what kind of picture {path} should be", fix="end it in .png, .svg or .pdf")
    return suffix


def check_page_name(path: File) -> None:
    if checked_path(path).suffix.lower() not in (".html", ".htm"):
        raise MethodError(f"a report is a web page, and {path} is not named like one", fix="end it in .html")


def check_writable(path: File, in_use: Iterable[File] = ()) -> None:
    """`in_use` are the files that must not be overwritten."""
    target = checked_path(path)
    try:
        if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
            raise _unwritable(path, "it names a folder", "give the name of a file")
        if not target.parent.is_dir():
            raise _unwritable(path, f"there is no folder {target.parent}", "make the folder, or choose another")
        if not os.access(target if target.exists() else target.parent, os.W_OK):
            raise _unwritable(path, "it is read-only", "change its permissions, or choose another place")
    except OSError as error:
        raise _unwritable(path, error.strerror) from None
    if any(_same(target, Path(other)) for other in in_use):
        raise _unwritable(path, "this analysis already uses that file", "give the output a name of its own")


def write(path: File, content: bytes) -> None:
    try:
        checked_path(path).write_bytes(content)
    except OSError as error:
        raise _unwritable(path, error.strerror) from None


def _same(one: Path, other: Path) -> bool:
    with suppress(OSError, ValueError):
        return one.samefile(other)
    return one.absolute() == other.absolute()


def _unwritable(path: File, why: str | None, fix: str = "check the folder and its permissions") -> BayesError:
    return MethodError(f"cannot write {path}: {why}", fix=fix)
