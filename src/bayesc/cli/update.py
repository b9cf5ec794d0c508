"""Adds data to a posterior that `run --save` kept, rewrites it, and prints it.

example:
  bayesc run specs/ab_test.bayes --data specs/ab_test.csv --save ab.json
  bayesc update ab.json --data today.csv
"""

import sys
from argparse import ArgumentParser, Namespace

from bayesc.cli import _shared
from bayesc.errors import BayesError


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("state", metavar="STATE", help="a file that --save wrote")
    _shared.add_fitting(parser)
    parser.add_argument("--ahead", metavar="N", type=int, help="continue every series by N steps")
    _shared.add_output(parser)


def run(arguments: Namespace) -> int:
    from bayesc.api.model import Model
    from bayesc.updating.saving import update_file

    options = _shared.options_of(arguments)
    data, settings = options.pop("data"), options.pop("set")
    posterior = update_file(Model, arguments.state, data, settings, options, arguments.ahead)
    done = f"{arguments.state} now holds the new data, so do not add them again"
    try:
        return _shared.show(posterior, arguments)
    except BayesError as error:
        raise type(error)(f"{done}; but {error.cause}", error.span, error.fix) from None
    except (KeyboardInterrupt, MemoryError):
        print(done, file=sys.stderr)
        raise
