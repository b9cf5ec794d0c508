"""Sets specs out as the examples are, in place. Comments stay, and so does the meaning.

example:
  bayesc fmt model.bayes
  bayesc fmt --check specs/*.bayes
"""

import sys
from argparse import ArgumentParser, Namespace

from bayesc.cli import FAULT, _shared
from bayesc.errors import BayesError

_WOULD_CHANGE = 1


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("specs", nargs="+", metavar="SPEC", help=".bayes files")
    parser.add_argument("--check", action="store_true", help="write nothing, and exit with 1 if a file would change")


def run(arguments: Namespace) -> int:
    return max(_set_out(path, arguments.check) for path in _shared.expanded(arguments.specs))


def _set_out(path: str, only_check: bool) -> int:
    from bayesc.editor.layout import formatted
    from bayesc.report import files
    from bayesc.syntax.files import read_spec

    try:
        text = read_spec(path)
        if (result := formatted(text, path)) == text:
            return 0
        if not only_check:
            files.write(path, result.encode())
    except BayesError as fault:
        print(fault, file=sys.stderr)
        return FAULT
    print(f"{'would change' if only_check else 'changed'} {path}")
    return _WOULD_CHANGE if only_check else 0
