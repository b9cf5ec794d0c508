"""Reads the file of a spec."""

from contextlib import suppress
from os import PathLike
from pathlib import Path

from bayesc.errors import SpecError, checked_path, nearest


def read_spec(path: str | PathLike[str]) -> str:
    """Its text as saved, with its own line ends and any byte order mark."""
    file = checked_path(path)
    if file.suffix.lower() in (".csv", ".tsv", ".json", ".parquet", ".xlsx"):
        raise SpecError(f"{path} holds data, and not a spec", fix="name the .bayes file first, and this with --data")
    try:
        return file.read_bytes().decode()
    except OSError as error:
        raise SpecError(f"cannot read {path}: {error.strerror}", fix=_fix_for_missing(file)) from None
    except UnicodeError as error:
        raise SpecError(f"cannot read {path}: {error}", fix="save the spec as UTF-8") from None


def _fix_for_missing(file: Path) -> str:
    if "~" in str(file)[1:]:
        return "give a spec's text after -e, or to bayesc.compile"
    with suppress(OSError):
        if close := nearest(file.name, (other.name for other in file.parent.glob("*.bayes") if other != file)):
            return f"did you mean {file.parent / close}?"
    return "check the path"
