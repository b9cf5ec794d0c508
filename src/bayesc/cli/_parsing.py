"""Words to arguments, with a fix for each mistake."""

import re
from argparse import Action, ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from bayesc.errors import BayesError, in_shell, meant, nearest

_DESCRIPTION = "Compiles a Bayesian model: to a closed form if it has one, else a grid or MCMC."
_EPILOG = """example:
  bayesc run -e "theta ~ Beta(2, 2); k ~ Binomial(20, theta)" --set k=14

`bayesc COMMAND --help` gives a command's options, and an example."""


class _Once(Action):
    """A second spec, file or column must not displace the first unseen. A later number or choice may, as is usual."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, values: Any, option: str | None = None) -> None:
        earlier = getattr(namespace, self.dest, self.default)
        if option and not (self.type or self.choices) and earlier not in (self.default, values):
            fix = "put the statements in one text, with ; between them" if option == "-e" else "give it once"
            raise BayesError(
                f"{parser.prog}: {option} takes one value, and is given {earlier!r} and {values!r}", fix=fix
            )
        setattr(namespace, self.dest, values)


class _Parser(ArgumentParser):
    def __init__(self, prog: str, description: str, epilog: str) -> None:
        super().__init__(prog, description=description, epilog=epilog, formatter_class=RawDescriptionHelpFormatter)
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf$)")  # else -1e-3 is taken for an option
        self.register("action", None, _Once)

    def error(self, message: str) -> NoReturn:
        raise BayesError(f"{self.prog}: {message}", fix=f"see `{self.prog} --help`")


def commands() -> list[str]:
    return sorted(path.stem for path in Path(__file__).parent.iterdir() if path.suffix == ".py" and path.name[0] != "_")


def parse(words: Sequence[str]) -> Namespace:
    name, *rest = words or ["help"]
    if name == "help":
        return parse([*rest[:1], "--help"])
    if name not in commands():
        if name == "--version":
            from importlib.metadata import version

            print("bayesc", version("bayesc"))
            raise SystemExit(0)
        if name in ("-h", "--help"):
            _overview().parse_args([name])
        fix = meant(name, commands(), f"begin with one of {', '.join(commands())}")
        raise BayesError(f"bayesc has no command {name}", fix=fix)
    command = import_module(f"bayesc.cli.{name}")
    summary, _, example = (command.__doc__ or "").partition("\n")
    parser = _Parser(f"bayesc {name}", summary, example)
    command.configure(parser)
    arguments, unknown = parser.parse_known_intermixed_args(rest, Namespace(run=command.run, words=words))
    if unknown:
        raise BayesError(f"{parser.prog} does not take {' '.join(unknown)}", fix=_fix_for(unknown[0], parser))
    return arguments


def _overview() -> ArgumentParser:
    parser = _Parser("bayesc", _DESCRIPTION, _EPILOG)
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    listing = parser.add_subparsers(title="commands", metavar="COMMAND", parser_class=ArgumentParser)
    for name in commands():
        listing.add_parser(name, help=(import_module(f"bayesc.cli.{name}").__doc__ or "").partition("\n")[0])
    return parser


def _fix_for(word: str, parser: ArgumentParser) -> str:
    options = [option for action in parser._actions for option in action.option_strings]
    if word.startswith("-"):
        if close := nearest(word.partition("=")[0].lstrip("-"), [option[2:] for option in options]):
            return f"did you mean --{close}?"
    elif "--data" in options:
        return fix_for_stray(word)
    return f"see `{parser.prog} --help`"


def fix_for_stray(word: str) -> str:
    if "=" in word:
        return f"give each value an option of its own, as in --set {in_shell(word)}"
    return f"give each file an option of its own, as in --data {in_shell(word)}; put a spec's text in quotes after -e"
