"""One fit for each alternative prior or constant; with none, whether the prior dominates or conflicts.

example:
  bayesc sensitivity -e "theta ~ Beta(a, a); k ~ Binomial(20, theta)" --set k=15 --vary "a=0.5,1,10,30"
  bayesc sensitivity specs/drug_trial.bayes --prior "theta ~ Beta(10, 10)" --prior "theta ~ Beta(8, 2)"
"""

from argparse import ArgumentParser, Namespace

from bayesc import priors
from bayesc.cli import _numbers, _shared


def configure(parser: ArgumentParser) -> None:
    _shared.add_spec(parser)
    _shared.add_fitting(parser)
    group = parser.add_argument_group("alternatives")
    group.add_argument(
        "--vary", action="append", default=[], metavar="NAME=VALUES", help='"a=1,2,5" or a=FIRST:LAST:STEP'
    )
    group.add_argument("--prior", action="append", default=[], metavar="TEXT", help="statements to use instead")
    _shared.add_json(parser)
    parser.add_argument("--plot", metavar="FILE", help="the posteriors over one another: .png, .svg or .pdf")


def run(arguments: Namespace) -> int:
    vary: dict[str, list[float]] = {}
    for text in arguments.vary:
        name, values = _numbers.named_values(text, "--vary")
        vary.setdefault(name, []).extend(values)
    keywords = _shared.options_of(arguments)
    found = priors.sensitivity(_shared.model_of(arguments), vary=vary, priors=arguments.prior, **keywords)
    return _shared.show_findings(found, arguments)
