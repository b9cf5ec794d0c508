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
    _shared.add_fitting(parser)
    parser.add_argument("--by", metavar="COLUMN", help="a separate fit for each level")
    parser.add_argument("--predict", metavar="FILE", help="predict the outcome at these rows")
    parser.add_argument("--ahead", metavar="N", type=int, help="continue every series by N steps")
    parser.add_argument("--classical", action="store_true", help="add the maximum-likelihood estimates")
    parser.add_argument("--check", action="store_true", help="add a posterior predictive check")
    parser.add_argument("--save", metavar="FILE", help="keep the posterior, for `bayesc update`")
    parser.add_argument("--force", action="store_true", help="let --save replace any file")
    _shared.add_output(parser)


def run(arguments: Namespace) -> int:
    appendices = [name for name in ("classical", "check") if getattr(arguments, name)]
    if appendices and arguments.csv:
        raise MethodError(f"--csv has no columns for --{appendices[0]}", fix="use --json, or the plain table")
    if arguments.force and not arguments.save:
        raise MethodError("--force lets --save replace a file, and there is no --save", fix="add --save FILE")
    if arguments.save and not arguments.force:
        from bayesc.updating.state import check_replaceable

        check_replaceable(arguments.save)
    model = _shared.model_of(arguments)
    keywords = _shared.options_of(arguments) | {"predict": arguments.predict, "ahead": arguments.ahead}
    if arguments.by is not None:
        if arguments.save:
            fix = f"index the parameters by the column instead, as in theta[{arguments.by}]"
            raise MethodError("--save takes one posterior, and --by makes several", fix=fix)
        return _shared.show(model.fit_by(arguments.by, **keywords), arguments, appendices)

    needs_rows = arguments.check or arguments.plot_kind in ("batches", "predictive", "curve")
    posterior = model.fit(**keywords, keep_rows=needs_rows)
    try:
        return _shared.show(posterior, arguments, appendices)
    finally:  # a picture that cannot be drawn must not cost the fit
        if arguments.save:
            from bayesc.updating.saving import save

            if note := save(posterior, arguments.save, arguments.force):
                print(note, file=sys.stderr)
