"""Arguments and output that several commands have in common."""

from __future__ import annotations

import json
import shlex
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from bayesc.cli import INACCURATE

if TYPE_CHECKING:
    from bayesc.api.model import Model
    from bayesc.api.posterior import Groups, Posterior


def add_spec(parser: ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("spec", nargs="?", metavar="SPEC", help="a .bayes file")
    source.add_argument("-e", dest="text", metavar="TEXT", help="the spec itself")


def add_data(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("data")
    group.add_argument(
        "--data", action="append", default=[], metavar="FILE", help="CSV, TSV, JSON, Parquet or xlsx; - is stdin"
    )
    group.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="one value, or a list")
    group.add_argument("--encoding", help="of the data files (default: UTF-8)")


def add_fitting(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("fitting")
    group.add_argument("--method", choices=("auto", "exact", "grid", "mcmc"), help="(default: auto)")
    group.add_argument("--level", type=float, help="of the intervals (default: 0.95)")
    group.add_argument("--seed", type=int, help="one seed gives one answer")
    group.add_argument("--draws", type=int, help="for each chain (default: as many as the checks need)")
    group.add_argument("--chains", type=int, help="(default: 4)")
    group.add_argument("--threads", type=int, help="(default: all cores)")


def add_json(parser: Any) -> None:
    parser.add_argument("--json", action="store_true", help="print strict JSON")


def add_output(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("output")
    form = group.add_mutually_exclusive_group()
    add_json(form)
    form.add_argument("--csv", action="store_true", help="print one row for each variable and query")
    group.add_argument("--plot", metavar="FILE", help="draw a picture: .png, .svg or .pdf")
    kinds = ("posterior", "forest", "batches", "predictive", "trace", "joint")
    group.add_argument("--plot-kind", choices=kinds, default="posterior", help="(default: posterior)")
    group.add_argument("--plot-var", action="append", metavar="NAME", help="what to draw (default: the parameters)")
    group.add_argument("--report", metavar="FILE", help="write one HTML file that needs no network")


def model_of(arguments: Namespace) -> Model:
    from bayesc.api import model

    return model.load(arguments.spec) if arguments.text is None else model.Model(arguments.text, "-e")


def data_of(arguments: Namespace) -> dict[str, Any]:
    """Keywords for `Model.fit` and `Model.bind`."""
    return {"data": arguments.data, "set": arguments.set, "encoding": arguments.encoding}


def options_of(arguments: Namespace) -> dict[str, Any]:
    """Keywords for `Model.fit`."""
    options = {name: getattr(arguments, name) for name in ("method", "level", "seed", "draws", "chains", "threads")}
    if sys.stderr.isatty():
        from bayesc.report.progress import progress_bar

        options["progress"] = progress_bar()
    return {name: value for name, value in options.items() if value is not None}


def print_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False))


def show(posterior: Posterior | Groups, arguments: Namespace, appendices: Mapping[str, Any] | None = None) -> int:
    """Prints and draws what the arguments of `add_output` ask for, and returns the exit status."""
    appendices = appendices or {}
    if arguments.json:
        print_json(posterior.to_dict() | {name: part.to_dict() for name, part in appendices.items()})
    elif arguments.csv:
        from bayesc.report import spreadsheet

        print(spreadsheet.render(posterior.to_dict()), end="")
    else:
        table = posterior.summary(sketches=sys.stdout.isatty() and sys.stdout.encoding.lower() == "utf-8")
        print(table, *(part.summary() for part in appendices.values()), sep="\n\n")
    if arguments.plot:
        posterior.plot(arguments.plot_kind, arguments.plot_var, arguments.plot)
    if arguments.report:
        posterior.report(arguments.report, shlex.join(["bayesc", *arguments.words]))
    return status_of(posterior.problems)


def status_of(problems: Sequence[str]) -> int:
    """Says why an answer failed its own accuracy checks, if it did."""
    for problem in problems:
        print(f"accuracy check failed: {problem}", file=sys.stderr)
    return INACCURATE if problems else 0
