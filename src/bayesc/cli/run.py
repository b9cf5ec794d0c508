"""The posterior of a model.

example:
  bayesc run -e "theta ~ Beta(2, 2); k ~ Binomial(20, theta)" --set k=14
  bayesc run specs/ab_test.bayes --data specs/ab_test.csv --json
"""

from argparse import ArgumentParser, Namespace

from bayesc.cli import _shared


def configure(parser: ArgumentParser) -> None:
    _shared.add_spec(parser)
    _shared.add_data(parser)
    _shared.add_fitting(parser)
    parser.add_argument("--by", metavar="COLUMN", help="a separate fit for each level")
    parser.add_argument("--predict", metavar="FILE", help="predict the outcome at these rows")
    _shared.add_json(parser)


def run(arguments: Namespace) -> int:
    model = _shared.model_of(arguments)
    keywords = _shared.data_of(arguments) | _shared.options_of(arguments) | {"predict": arguments.predict}
    posterior = model.fit(**keywords) if arguments.by is None else model.fit_by(arguments.by, **keywords)
    if arguments.json:
        _shared.print_json(posterior.to_dict())
    else:
        print(posterior.summary())
    return _shared.status_of(posterior.problems)
