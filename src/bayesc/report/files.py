"""Output files."""

from os import PathLike
from pathlib import Path

from bayesc.errors import BayesError


def write(path: str | PathLike[str], content: bytes) -> None:
    try:
        Path(path).write_bytes(content)
    except OSError as error:
        raise BayesError(f"cannot write {path}: {error.strerror}", fix="check the folder and its permissions") from None
