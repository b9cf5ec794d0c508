"""Conjugate priors, with the update, the predictive and the meaning of the hyperparameters.

example:
  bayesc lookup poisson
  bayesc lookup Normal inverse-gamma
  bayesc lookup
"""

from argparse import ArgumentParser, Namespace

from bayesc.cli import _shared


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("likelihood", nargs="?", metavar="LIKELIHOOD", help="a family (default: the whole table)")
    parser.add_argument("prior", nargs="?", metavar="PRIOR", help="a family, to ask whether it is conjugate")
    _shared.add_formats(parser)


def run(arguments: Namespace) -> int:
    from bayesc.derive.cached_lookup import lookup

    return _shared.show_findings(lookup(arguments.likelihood, arguments.prior), arguments)
