"""How a study will behave before it is run: power, false positives, sample size and stopping rules.

example:
  bayesc design specs/two_arm_trial.bayes --truth pc=0.3 --truth "pt=0.3,0.5" --vary n=20:100:20
  bayesc design specs/single_arm_trial.bayes --truth "p=0.2,0.4" --looks "n=15,30,45" --stop "go or futile"
"""

import re
from argparse import ArgumentParser, Namespace
from functools import partial

from bayesc.cli import _numbers, _shared
from bayesc.errors import SpecError

_SCENARIOS = {"--truth": 'or "NAME ~ D(...)", or "NAME = formula"', "--vary": '"n=1,2,5" or n=FIRST:LAST:STEP'}
_TRUTH = re.compile(r"\s*((?:\[[^]]*\]|[^[=~])+?)\s*([=~])(.+)", re.DOTALL)
_NUMBERS = re.compile(r"[-+\d.eE,:\s\[\]]*\d[-+\d.eE,:\s\[\]]*")


def configure(parser: ArgumentParser) -> None:
    _shared.add_spec(parser)
    group = parser.add_argument_group("scenarios (the first two may be repeated)")
    for option, words in _SCENARIOS.items():  # in one list, since scenarios follow their order
        marked = partial(lambda option, text: (option, text), option)
        group.add_argument(option, action="append", dest="scenarios", type=marked, metavar="NAME=VALUES", help=words)
    group.add_argument("--rows", type=int, metavar="N", help="the size of a sample that no column gives")
    group.add_argument("--looks", metavar="NAME=SIZES", help="at which the data so far are analysed")
    group.add_argument("--stop", metavar="CONDITION", help="that ends the study at a look")
    group.add_argument("--solve", metavar="NAME=FIRST:LAST", help="find the least size that meets the target")
    group.add_argument("--target", metavar="TEXT", help='for the mean of a query, as in "go >= 0.8"')
    group.add_argument("--simulations", type=int, metavar="N", help="where no sum serves (default: 10,000)")
    _shared.add_fitting(parser)
    group = parser.add_argument_group("output")
    form = group.add_mutually_exclusive_group()
    _shared.add_json(form)
    form.add_argument("--csv", action="store_true", help="print one row for each scenario")
    group.add_argument("--plot", metavar="FILE", help="the queries and the boundary: .png, .svg or .pdf")
    group.add_argument("--report", metavar="FILE", help="write one HTML file that needs no network")


def run(arguments: Namespace) -> int:
    from bayesc.workbench.design.scenarios import design

    given: dict[str, dict[str, list]] = {"--truth": {}, "--vary": {}}
    order = []
    for option, text in arguments.scenarios or ():
        name, values = _truth(text) if option == "--truth" else _numbers.named_values(text, option)
        given[option].setdefault(name, []).extend(values)
        order.append(name)
    found = design(
        _shared.model_of(arguments),
        truth=given["--truth"],
        vary=given["--vary"],
        looks=dict([_numbers.named_values(arguments.looks, "--looks")]) if arguments.looks else None,
        solve=_range(arguments.solve) if arguments.solve else None,
        order=order,
        **{name: getattr(arguments, name) for name in ("rows", "stop", "target", "simulations")},
        **_shared.options_of(arguments),
    )
    return _shared.show_findings(found, arguments)


def _truth(text: str) -> tuple[str, list]:
    match = _TRUTH.fullmatch(text)
    if not match:
        raise SpecError(f"--truth {text} gives no value", fix='write it like p=0.2,0.4 or "p ~ Beta(9, 11)"')
    name, sign, rest = match.groups()
    if sign == "=" and _NUMBERS.fullmatch(rest) and "[" not in rest and not re.search(r"[\d.]\s*[-+]", rest):
        return name, _numbers.values_in(rest, "--truth")
    return name, [sign + rest]


def _range(text: str) -> dict[str, list[float]]:
    name, _, ends = text.partition("=")
    return {name.strip(" `"): [_numbers.number_in(end, "--solve") for end in ends.split(":")]}
