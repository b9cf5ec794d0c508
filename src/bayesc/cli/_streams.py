"""Standard output and error that survive an old terminal, a closed pipe and a full disk."""

import codecs
import errno
import io
import os
import sys
from typing import Any

from bayesc.errors import BayesError

_READER_LEFT = (errno.EPIPE, errno.EINVAL)  # Windows gives the second
_IN_ASCII = {"±": "+/-", "∝": "proportional to", "×": "x", "…": "..."}


class _Sink(io.FileIO):
    """A reader that has left, as `head` does, must not stop the files that a command has still to write."""

    failed = False

    def write(self, content: Any) -> int:
        try:
            return len(content) if self.failed else super().write(content)
        except OSError as error:
            self.failed = True
            if error.errno in _READER_LEFT or self.fileno() == 2:
                return len(content)
            raise BayesError(f"cannot print the answer: {error.strerror}", fix="send it somewhere else") from None


def prepare() -> None:
    codecs.register_error("bayesc", _spelt)
    sys.stdout, sys.stderr = _sturdy(sys.stdout), _sturdy(sys.stderr)


def _sturdy(stream: Any) -> Any:
    """What goes to a file or a pipe is UTF-8, as data are, unless Python was told otherwise."""
    sink = _Sink(stream.fileno(), "w", closefd=False) if stream else _Sink(os.devnull, "w")
    encoding = stream.encoding if stream and (stream.isatty() or "PYTHONIOENCODING" in os.environ) else "utf-8"
    if stream and sys.platform == "win32" and stream.isatty():  # a console is no file there
        stream.reconfigure(errors="bayesc")  # NUL passes for one, but has a narrow encoding
        return stream
    return io.TextIOWrapper(io.BufferedWriter(sink), encoding, errors="bayesc", line_buffering=True)


def _spelt(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    sign = error.object[error.start]
    return _IN_ASCII.get(sign) or ascii(sign)[1:-1], error.start + 1
