"""The language server, which an editor starts and speaks to on standard input and output.

example:
  bayesc lsp
"""

from argparse import ArgumentParser, Namespace
from importlib.util import find_spec

from bayesc.errors import MethodError


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--stdio", action="store_true", help="changes nothing; some editors always add it")


def run(arguments: Namespace) -> int:
    if find_spec("pygls") is None:
        raise MethodError("the language server needs the package pygls", fix="pip install pygls")
    from bayesc.editor.server import serve

    serve()
    return 0
