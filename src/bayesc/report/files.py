"""Output files."""

import errno
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from bayesc.errors import BayesError, MethodError, checked_path

File = str | os.PathLike[str]

_IN_USE = (5, 32)  # ERROR_ACCESS_DENIED and ERROR_SHARING_VIOLATION
_PATIENCE = 30.0  # seconds; giving up loses the fit that was to be saved


def picture_format(path: File) -> str:
    suffix = checked_path(path).suffix.lower().removeprefix(".")
    if suffix not in ("png", "svg", "pdf"):
        raise MethodError(f"cannot tell what kind of picture {path} should be", fix="end it in .png, .svg or .pdf")
    return suffix


def check_page_name(path: File) -> None:
    if checked_path(path).suffix.lower() not in (".html", ".htm"):
        raise MethodError(f"a report is a web page, and {path} is not named like one", fix="end it in .html")


def check_writable(path: File, in_use: Iterable[File | int] = ()) -> None:
    """`in_use` are the files that must not be overwritten."""
    target = checked_path(path)
    try:
        with suppress(FileNotFoundError, NotADirectoryError):
            target.stat()  # from Python 3.14 the tests below hide any other fault, such as too long a name
        if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
            raise _unwritable(path, "it names a folder", "give the name of a file")
        if not target.parent.is_dir():
            raise _unwritable(path, f"there is no folder {target.parent}", "make the folder, or choose another")
        places = [target] if target.exists() else []
        if target.is_file() or not places:  # its replacement is written beside it
            places.append(target.resolve().parent)
        if not all(os.access(place, os.W_OK) for place in places):
            raise _unwritable(path, "it is read-only", "change its permissions, or choose another place")
    except OSError as error:
        raise _unwritable(path, error.strerror) from None
    if any(_same(target, other) for other in in_use):
        raise _unwritable(path, "this analysis already uses that file", "give the output a name of its own")


def write(path: File, content: bytes) -> None:
    try:
        replace(checked_path(path), content)
    except OSError as error:
        raise _unwritable(path, error.strerror) from None


def replace(path: Path, content: bytes, draft: Path | None = None) -> None:
    """Replaces a file all at once, or raises `OSError` and leaves it as it was. It keeps its links and permissions.

    A writer that holds a lock may name the `draft`, so that one left by a killed process is cleared by the next.
    """
    if path.exists() and not path.is_file():  # a pipe or a device holds nothing to lose
        path.write_bytes(content)
        return
    target = path.resolve()
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    draft = draft or target.with_name(f".{target.name[:50]}.{os.urandom(4).hex()}.new")
    try:
        draft.unlink(missing_ok=True)
        with draft.open("xb") as file:
            with suppress(FileNotFoundError):
                draft.chmod(target.stat().st_mode)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        _rename(draft, target)
    finally:
        with suppress(OSError):
            draft.unlink()


def _rename(draft: Path, target: Path) -> None:
    """Windows replaces no file that is open, so this waits for a reader, or a virus scanner, to finish."""
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            draft.replace(target)
            return
        except PermissionError as error:
            if getattr(error, "winerror", None) not in _IN_USE:
                raise
            if time.monotonic() > deadline:
                raise PermissionError(errno.EACCES, "another program has it open") from None
            time.sleep(0.05)


def _same(one: Path, other: File | int) -> bool:
    with suppress(OSError, ValueError):
        return os.path.samestat(one.stat(), os.fstat(other)) if isinstance(other, int) else one.samefile(other)
    return not isinstance(other, int) and one.absolute() == Path(other).absolute()


def _unwritable(path: File, why: str | None, fix: str = "check the folder and its permissions") -> BayesError:
    return MethodError(f"cannot write {path}: {why}", fix=fix)
