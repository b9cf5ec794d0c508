"""Every fault that shows without fitting, each as file:line:column with its fix.

example:
  bayesc check specs/*.bayes
  bayesc check specs/ab_test.bayes --data specs/ab_test.csv
"""

import sys
from argparse import ArgumentParser, Namespace

from bayesc.cli import FAULT, _shared
from bayesc.errors import BayesError, SpecError, plural


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("specs", nargs="*", metavar="SPEC", help=".bayes files")
    parser.add_argument("-e", dest="text", metavar="TEXT", help="a spec itself, in place of a file")
    _shared.add_data(parser)


def run(arguments: Namespace) -> int:
    paths = [*_shared.expanded(arguments.specs), *[None] * (arguments.text is not None)]
    if not paths:
        raise SpecError("no spec was given", fix='name .bayes files, or give the text, as in -e "p ~ Beta(2, 2)"')
    if "-" in arguments.data and paths[1:]:
        raise SpecError("standard input can serve only one spec", fix="put the data in a file")
    counts = [_check(path, arguments) for path in paths]
    total, faulty = sum(counts), sum(map(bool, counts))
    where = f"{f'{faulty} of ' * (0 < faulty < len(paths))}{len(paths)} {plural('spec', len(paths))}"
    print(f"{total or 'no'} {plural('fault', total)} in {where}", file=sys.stderr if total else sys.stdout)
    return FAULT if total else 0


def _check(path: str | None, arguments: Namespace) -> int:
    from bayesc.data import bind
    from bayesc.data.options import ReadOptions
    from bayesc.editor.faults import MOST_FAULTS, Checker, in_order
    from bayesc.editor.outline import Outline
    from bayesc.syntax.files import read_spec
    from bayesc.syntax.reading import plain_text

    read = ReadOptions.taken_from(_shared.data_of(arguments))
    try:
        outline = Outline(arguments.text, "-e") if path is None else Outline(plain_text(read_spec(path)), path)
    except BayesError as fault:
        print(fault, file=sys.stderr)
        return 1
    given = arguments.data or arguments.set
    checker = Checker(
        outline, (lambda program: bind(program.wants, arguments.data, arguments.set, read)) if given else None
    )
    faults = in_order(list(checker.faults()))
    warnings = [BayesError(f"warning: {one.cause}", one.span, one.fix) for one in checker.warnings]
    lines = [str(one) if one.span else f"{outline.source}: {one}" for one in faults + warnings]
    lines += [f"{outline.source}: the check stops at {MOST_FAULTS} faults"] * (len(faults) == MOST_FAULTS)
    for line in lines:
        print(line, file=sys.stderr)
    return len(faults)
