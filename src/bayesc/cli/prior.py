"""The prior and the prior predictive, with each query answered before any data.

example:
  bayesc prior -e "p ~ Beta(4, 6); k ~ Binomial(40, p); enough = P(k >= 20)"
  bayesc prior specs/bioassay.bayes --data specs/bioassay.csv --plot curves.png
"""

from argparse import ArgumentParser, Namespace

from bayesc import priors
from bayesc.cli import _shared


def configure(parser: ArgumentParser) -> None:
    _shared.add_spec(parser)
    _shared.add_fitting(parser)
    _shared.add_json(parser)
    parser.add_argument("--plot", metavar="FILE", help="a regression's curves, or else the densities: .png, .svg, .pdf")


def run(arguments: Namespace) -> int:
    before = priors.prior(_shared.model_of(arguments), **_shared.options_of(arguments))
    return _shared.show_findings(before, arguments)
