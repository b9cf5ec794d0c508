"""The `bayesc` command. Each module of this package whose name has no leading underscore is one subcommand.

Its docstring is its help: a line of summary, then an example. It has `configure(parser)`, which adds its arguments, and
`run(arguments)`, which prints and returns the exit status. It imports the library inside `run`, so that help is quick.
"""

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from bayesc.errors import BayesError

FAULT, INACCURATE, INTERRUPTED = 2, 3, 130


def commands() -> list[str]:
    return sorted(path.stem for path in Path(__file__).parent.glob("[!_]*.py"))


def parser_for(names: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bayesc",
        description="A compiler for Bayesian models: closed forms where they exist, and a grid or MCMC for the rest.",
        epilog='example: bayesc run -e "theta ~ Beta(2, 2); k ~ Binomial(20, theta)" --set k=14',
    )
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in names:
        command = import_module(f"bayesc.cli.{name}")
        summary, _, example = (command.__doc__ or "").partition("\n")
        subparser = subparsers.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=example,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        command.configure(subparser)
        subparser.set_defaults(run=command.run)
    return parser


def execute(words: Sequence[str]) -> int:
    known = commands()
    arguments = parser_for(words[:1] if words and words[0] in known else known).parse_args(words or ["--help"])
    arguments.words = words
    try:
        return int(arguments.run(arguments))
    except BayesError as error:
        print(error, file=sys.stderr)
        return FAULT
    except MemoryError:
        print("this model and its data need more memory than there is\nfix: use fewer rows or draws", file=sys.stderr)
        return FAULT
    except KeyboardInterrupt:
        return INTERRUPTED


def main() -> int:
    gc.set_threshold(200_000, 50, 1000)  # imports make many objects and little garbage; collecting is a third of a run
    try:
        status = execute(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    gc.freeze()
    return status
