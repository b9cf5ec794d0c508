"""Rival models of the same data: Bayes factors and leave-one-out scores, or for a series one-step scores.

example:
  bayesc compare specs/admissions.bayes specs/admissions_overdispersed.bayes --data specs/admissions.csv
"""

from argparse import ArgumentParser, Namespace

from bayesc import priors
from bayesc.cli import _shared


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("specs", nargs="*", metavar="SPEC", help=".bayes files")
    parser.add_argument("-e", dest="texts", action="append", default=[], metavar="TEXT", help="a spec, after the files")
    _shared.add_fitting(parser)
    parser.add_argument("--probabilities", type=float, nargs="+", metavar="P", help="before the data (default: equal)")
    parser.add_argument(
        "--scores", choices=("both", "evidence", "loo"), default="both", help="which to compute (default: both)"
    )
    parser.add_argument(
        "--learn", type=int, default=0, metavar="N", help="of a series, leave the first N steps unscored (default: 0)"
    )
    _shared.add_json(parser)


def run(arguments: Namespace) -> int:
    from bayesc.api.model import Model, load

    models = [*map(load, arguments.specs), *(Model(text, f"-e {i}") for i, text in enumerate(arguments.texts, 1))]
    own = {name: getattr(arguments, name) for name in ("probabilities", "scores", "learn")}
    return _shared.show_findings(priors.compare(models, **own, **_shared.options_of(arguments)), arguments)
