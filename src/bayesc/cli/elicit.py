"""A prior, from what an expert believes or from earlier studies.

example:
  bayesc elicit Beta --quantile 0.5=0.65 --quantile 0.9=0.85
  bayesc elicit Gamma --mean 4 --interval 2 7 --level 0.9
  bayesc elicit Beta --studies specs/earlier_trials.csv --vague 0.2
"""

from argparse import ArgumentParser, Namespace

from bayesc import priors
from bayesc.cli import _numbers, _shared
from bayesc.errors import SpecError

_BELIEFS = ("mean", "mode", "sd", "ess", "unit_sd", "interval", "level")
_OF_STUDIES = ("columns", "heterogeneity", "components", "vague", "encoding", "sheet")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("family", metavar="FAMILY", help="any family of single numbers")
    beliefs = parser.add_argument_group("beliefs")
    beliefs.add_argument("--quantile", action="append", default=[], metavar="P=X", help="P of the prior is below X")
    for moment in ("mean", "mode", "sd"):
        beliefs.add_argument(f"--{moment}", type=float, metavar="X", help=f"the prior's {moment}")
    beliefs.add_argument(
        "--interval", type=float, nargs=2, metavar=("LOWER", "UPPER"), help="a range that has the probability --level"
    )
    beliefs.add_argument("--level", type=float, metavar="P", help="of the interval (default: 0.95)")
    beliefs.add_argument("--ess", type=float, metavar="N", help="how many observations the prior is worth")
    beliefs.add_argument("--unit-sd", type=float, metavar="X", help="of one observation, for a Normal's --ess")
    beliefs.add_argument(
        "--fix", action="append", default=[], metavar="ARGUMENT=X", help="an argument that is known, such as nu=4"
    )
    studies = parser.add_argument_group("earlier studies")
    studies.add_argument(
        "--studies",
        metavar="FILE",
        help="with columns events, trials (Beta); events, exposure (Gamma); or estimate, se (Normal)",
    )
    studies.add_argument("--columns", nargs=2, metavar="NAME", help="those two columns, if named otherwise")
    studies.add_argument("--heterogeneity", type=float, metavar="X", help="the scale of the sd between studies")
    studies.add_argument("--components", type=int, metavar="K", help="of the mixture (default: as few as fit)")
    studies.add_argument("--vague", type=float, metavar="WEIGHT", help="of an added vague component")
    studies.add_argument("--encoding", help="of the file (default: UTF-8)")
    studies.add_argument("--sheet", help="of the file, if it is a workbook")
    parser.add_argument("--name", default="theta", help="of the variable, in the line printed (default: theta)")
    _shared.add_json(parser)


def run(arguments: Namespace) -> int:
    beliefs, of_studies = (
        {name: value for name in names if (value := getattr(arguments, name)) is not None}
        for names in (_BELIEFS, _OF_STUDIES)
    )
    if arguments.studies is None:
        if of_studies:
            raise SpecError(f"--{next(iter(of_studies))} is about earlier studies", fix="give them with --studies")
        quantiles = [_pair(text, "--quantile", "0.9=0.85") for text in arguments.quantile]
        fixed = dict(_pair(text, "--fix", "nu=4") for text in arguments.fix)
        if len(fixed) < len(arguments.fix):
            raise SpecError("one argument is fixed twice", fix="give each once")
        if "level" in beliefs and "interval" not in beliefs:
            raise SpecError("--level is the probability of --interval, which is not given", fix="give both, or neither")
        by_probability = {_numbers.number_in(p, "--quantile"): x for p, x in quantiles}
        if len(by_probability) < len(quantiles):
            raise SpecError("one quantile is given twice", fix="give each probability once")
        found = priors.elicit(arguments.family, by_probability, fixed=fixed, name=arguments.name, **beliefs)
    elif beliefs or arguments.quantile or arguments.fix:
        raise SpecError("a prior comes from beliefs or from --studies, not from both", fix="leave one out")
    else:
        found = priors.meta_analytic(arguments.family, arguments.studies, name=arguments.name, **of_studies)
    return _shared.show_findings(found, arguments)


def _pair(text: str, option: str, example: str) -> tuple[str, float]:
    left, equals, right = text.partition("=")
    if not equals:
        raise SpecError(f"{option} {text} has no =", fix=f"write it like {option} {example}")
    return left.strip(), _numbers.number_in(right, option)
