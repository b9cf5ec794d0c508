"""What the commands of the prior workbench have in common."""

import math
from argparse import Namespace
from typing import Any

from bayesc.cli import _shared
from bayesc.errors import SpecError


def number_in(text: str, option: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise SpecError(f"{option} takes numbers, and {text.strip()!r} is not one", fix="write it like 0.25 or 1e-3")
    return value


def show(findings: Any, arguments: Namespace) -> int:
    """Prints a result, draws it if `--plot` asks, and returns the exit status."""
    if arguments.json:
        _shared.print_json(findings.to_dict())
    else:
        print(findings.summary())
    if path := getattr(arguments, "plot", None):
        from bayesc.report import plots

        plots.save(findings.plot(), path)
    return _shared.status_of(findings.problems)
