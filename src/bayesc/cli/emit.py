"""Stand-alone source for the update of a conjugate model.

example:
  bayesc emit -e "ctr[arm] ~ Beta(1, 1); clicks ~ Binomial(views, ctr[arm])" --to sql --dialect duckdb
"""

from argparse import ArgumentParser, Namespace

from bayesc.cli import _shared


def configure(parser: ArgumentParser) -> None:
    _shared.add_spec(parser)
    parser.add_argument("--to", choices=("python", "sql"), default="python", help="(default: python)")
    parser.add_argument(
        "--dialect",
        choices=("standard", "sqlite", "duckdb", "postgres", "mysql"),
        help="the database that will run the SQL (default: standard)",
    )


def run(arguments: Namespace) -> int:
    print(_shared.model_of(arguments).emit(arguments.to, dialect=arguments.dialect), end="")
    return 0
