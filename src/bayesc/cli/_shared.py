"""Arguments and output that several commands have in common."""

from __future__ import annotations

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from bayesc import priors
from bayesc.cli import INACCURATE
from bayesc.cli._parsing import fix_for_stray
from bayesc.errors import SpecError, in_shell

if TYPE_CHECKING:
    from bayesc.api.model import Model
    from bayesc.api.posterior import Groups, Posterior


def add_spec(parser: ArgumentParser) -> None:
    parser.add_argument("spec", nargs="?", metavar="SPEC", help="a .bayes file")
    parser.add_argument("-e", dest="text", metavar="TEXT", help="the spec itself, in place of a file")


def add_data(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("data (the first two may be repeated)")
    repeated = partial(group.add_argument, action="append", default=[])
    repeated("--data", metavar="FILE", help="CSV, TSV, JSON, Parquet or xlsx; - is standard input")
    repeated("--set", metavar="NAME=VALUE", help='a value or a list: k=14, "y=[3,1,5]"')
    group.add_argument("--encoding", metavar="NAME", help="of the data files (default: UTF-8)")
    group.add_argument("--sheet", metavar="NAME", help="of a workbook (default: the one that gives most of the names)")
    group.add_argument("--dates", choices=("dmy", "mdy"), help="whether 03/04/2026 has its day or its month first")
    repeated("--key", metavar="COLUMN", help="on which two tables are joined; may be repeated")


def add_fitting(parser: ArgumentParser) -> None:
    """With the options for data, which every fit takes."""
    add_data(parser)
    group = parser.add_argument_group("fitting")
    group.add_argument("--method", choices=("auto", "exact", "grid", "mcmc"), help="(default: auto, the most exact)")
    group.add_argument("--level", type=float, metavar="P", help="of the intervals (default: 0.95)")
    group.add_argument("--seed", type=int, metavar="N", help="one seed gives one answer")
    group.add_argument("--draws", type=int, metavar="N", help="for each chain (default: as many as the checks need)")
    group.add_argument("--chains", type=int, metavar="N", help="of the sampler (default: 4)")
    group.add_argument("--threads", type=int, metavar="N", help="that run the chains (default: all cores)")


def add_json(parser: Any) -> None:
    parser.add_argument("--json", action="store_true", help="print strict JSON")


def add_formats(parser: ArgumentParser) -> None:
    """Those of a derivation."""
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--latex", action="store_true", help="print a LaTeX document")
    add_json(formats)


def add_output(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("output")
    form = group.add_mutually_exclusive_group()
    add_json(form)
    form.add_argument("--csv", action="store_true", help="print one row for each variable and query")
    group.add_argument("--plot", metavar="FILE", help="draw a picture: .png, .svg or .pdf")
    kinds = ("posterior", "curve", "forest", "batches", "predictive", "trace", "joint", "graph")
    group.add_argument("--plot-kind", choices=kinds, help="which picture (default: curve or posterior)")
    group.add_argument("--plot-var", action="append", metavar="NAME", help="what to draw (default: the parameters)")
    group.add_argument("--report", metavar="FILE", help="write one HTML file that needs no network")
    group.add_argument("--title", metavar="TEXT", help="of the report (default: the spec's first comment)")


def model_of(arguments: Namespace) -> Model:
    if arguments.text is None and arguments.spec is None:
        raise SpecError("no spec was given", fix='name a .bayes file, or give the text, as in -e "p ~ Beta(2, 2)"')
    if arguments.text is not None and arguments.spec is not None:
        raise SpecError(f"-e gives the spec, so {arguments.spec} is left over", fix=fix_for_stray(arguments.spec))
    from bayesc.api import model

    return model.load(arguments.spec) if arguments.text is None else model.Model(arguments.text, "-e")


def data_of(arguments: Namespace) -> dict[str, Any]:
    """Keywords for `Model.explain`."""
    return {name: getattr(arguments, name) for name in ("data", "set", "encoding", "sheet", "dates", "key")}


def options_of(arguments: Namespace) -> dict[str, Any]:
    """Keywords for `Model.fit`, with the data."""
    options = {name: getattr(arguments, name) for name in ("method", "level", "seed", "draws", "chains", "threads")}
    if sys.stderr.isatty():
        from bayesc.numerics import jit
        from bayesc.report.progress import ProgressBar

        bar = options["progress"] = ProgressBar()
        jit.while_compiling = lambda: bar.showing("compiling a loop, which later runs will reuse")
    return data_of(arguments) | {name: value for name, value in options.items() if value is not None}


def command_line(arguments: Namespace) -> str:
    return " ".join(map(in_shell, ["bayesc", *arguments.words]))


def expanded(paths: Sequence[str]) -> list[str]:
    """cmd and PowerShell leave a pattern such as *.bayes to the program."""
    import glob

    return [found for path in paths for found in sorted(glob.glob(glob.escape(path).replace("[*]", "*"))) or [path]]  # noqa: PTH207


def print_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False))


def show_findings(found: Any, arguments: Namespace) -> int:
    """Prints and writes a derivation, or a result of the workbench, as the command's options ask."""
    given = vars(arguments)
    if arguments.json:
        print_json(found.to_dict())
    elif given.get("csv"):
        print(found.to_csv(), end="")
        sys.stderr.writelines(f"warning: {text}\n" for text in found.warnings)
    else:
        print(found.to_latex() if given.get("latex") else found)
    if given.get("plot") and hasattr(found, "plot"):  # a derivation has drawn its own
        from bayesc.report import plots

        plots.save(found.plot(), arguments.plot)
    if given.get("report"):
        found.report(arguments.report, command_line(arguments))
    return status_of(getattr(found, "problems", ()))


def show(posterior: Posterior | Groups, arguments: Namespace, appendices: Sequence[str] = ()) -> int:
    """Prints and draws what the arguments of `add_output` ask for, and returns the exit status.

    `appendices` name functions of `bayesc.priors`, whose findings follow each posterior.
    """
    if arguments.json:
        answer = posterior.to_dict()
        for level, one in _fits(posterior).items():
            own = answer if level is None else answer["groups"][level]
            own |= {name: getattr(priors, name)(one).to_dict() for name in appendices}
        print_json(answer)
    elif arguments.csv:
        from bayesc.report import spreadsheet

        answer = posterior.to_dict()
        print(spreadsheet.render(answer), end="")
        for level, own in answer.get("groups", {None: answer}).items():
            where = "" if level is None else f"where {answer['by']} is {level}: "
            for sheet in own.get("data", {}).get("sheets", ()):
                print(f"sheet: {where}{sheet}", file=sys.stderr)
            for warning in own["warnings"]:
                print(f"warning: {where}{warning}", file=sys.stderr)
    else:
        print(posterior.summary(sketches=sys.stdout.isatty() and sys.stdout.encoding.lower() == "utf-8"))
        for name in appendices:
            for level, one in _fits(posterior).items():
                heading = f"{posterior.heading(level)}\n" if isinstance(posterior, Mapping) else ""
                print(f"\n{heading}{getattr(priors, name)(one).summary()}")
    if arguments.plot:
        posterior.plot(arguments.plot_kind, arguments.plot_var, arguments.plot)
    if arguments.report:
        posterior.report(arguments.report, command_line(arguments), title=arguments.title)
    return status_of(posterior.problems)


def _fits(posterior: Posterior | Groups) -> Mapping[Any, Posterior]:
    return posterior if isinstance(posterior, Mapping) else {None: posterior}


def status_of(problems: Sequence[str]) -> int:
    """Says why an answer failed its own accuracy checks, if it did."""
    for problem in problems:
        print(f"accuracy check failed: {problem}", file=sys.stderr)
    return INACCURATE if problems else 0
