"""The `bayesc` command. Each module of this package whose name has no leading underscore is one subcommand.

Its docstring is its help: a line of summary, then an example. It has `configure(parser)`, which adds its arguments, and
`run(arguments)`, which prints and returns the exit status. It imports the library inside `run`, so that help is quick.
"""

import gc
import sys
from collections.abc import Callable, Sequence

from bayesc.cli import _outputs, _startup, _streams
from bayesc.cli._parsing import commands, parse
from bayesc.errors import BayesError

__all__ = ["commands", "execute", "main"]

FAULT, INACCURATE, INTERRUPTED = 2, 3, 130


def execute(words: Sequence[str], prepare: Callable[[], None] = lambda: None) -> int:
    """`prepare` is called once the words are known to ask for more than help."""
    try:
        arguments = parse(words)
        prepare()
        _outputs.check(arguments)
        return int(arguments.run(arguments))
    except BayesError as error:
        print(error, file=sys.stderr)
        return FAULT
    except MemoryError:
        print("this model and its data need more memory than there is\nfix: use fewer rows or draws", file=sys.stderr)
        return FAULT
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return INTERRUPTED


def main() -> int:
    _startup.before_imports()
    _streams.prepare()
    status = execute(sys.argv[1:], _startup.import_numpy)
    gc.freeze()
    return status
