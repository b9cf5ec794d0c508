"""The posterior of a model.

example:
  bayesc run -e "theta ~ Beta(2, 2); k ~ Binomial(20, theta)" --set k=14
  bayesc run specs/ab_test.bayes --data specs/ab_test.csv --json
"""

import sys
from argparse import ArgumentParser, Namespace

from bayesc.cli import _shared
from bayesc.errors import MethodError


def configure(parser: ArgumentParser) -> None:
    _shared.add_spec(parser)
    _shared.add_data(parser)
    _shared.add_fitting(parser)
    parser.add_argument("--by", metavar="COLUMN", help="a separate fit for each level")
    parser.add_argument("--predict", metavar="FILE", help="predict the outcome at these rows")
    _shared.add_output(parser)
    parser.add_argument("--save", metavar="FILE", help="keep the posterior, for `bayesc update`")


def run(arguments: Namespace) -> int:
    model = _shared.model_of(arguments)
    keywords = _shared.data_of(arguments) | _shared.options_of(arguments) | {"predict": arguments.predict}
    if arguments.by is not None:
        if arguments.save:
            raise MethodError("--save keeps one posterior, and --by makes several", fix="index the spec by the column")
        return _shared.show(model.fit_by(arguments.by, **keywords), arguments)
    posterior = model.fit(**keywords)
    status = _shared.show(posterior, arguments)
    if arguments.save:
        from bayesc.api import learning

        if note := learning.save(posterior, arguments.save):
            print(note, file=sys.stderr)
    return status
