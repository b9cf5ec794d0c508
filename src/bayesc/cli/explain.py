"""For each unknown, the rule and its derivation, or why none applies, and the method that will run.

example:
  bayesc explain -e "theta ~ Beta(2, 2); k ~ Binomial(20, theta)" --set k=14
  bayesc explain specs/ab_test.bayes --latex > ab_test.tex
"""

from argparse import ArgumentParser, Namespace

from bayesc.cli import _shared


def configure(parser: ArgumentParser) -> None:
    _shared.add_spec(parser)
    _shared.add_data(parser)
    _shared.add_formats(parser)
    parser.add_argument("--plot", metavar="FILE", help="draw the model's graph: .png, .svg or .pdf")


def run(arguments: Namespace) -> int:
    explanation = _shared.model_of(arguments).explain(**_shared.data_of(arguments), plot=arguments.plot)
    return _shared.show_findings(explanation, arguments)
