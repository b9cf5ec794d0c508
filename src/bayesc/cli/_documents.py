"""The formats in which `explain` and `lookup` print."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from bayesc.cli import _shared

if TYPE_CHECKING:
    from bayesc.derive.document import Document


def add_formats(parser: ArgumentParser) -> None:
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--latex", action="store_true", help="print a LaTeX document")
    _shared.add_json(formats)


def show(document: Document, arguments: Namespace) -> int:
    if arguments.json:
        _shared.print_json(document.to_dict())
    else:
        print(document.to_latex() if arguments.latex else document)
    return 0
