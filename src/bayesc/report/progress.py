"""A progress bar for long work, on a terminal."""

import shutil
import sys
import time
from collections.abc import Callable
from typing import TextIO

_WIDTH = 30
_PAUSE = 0.1  # seconds between redrawings


def progress_bar(stream: TextIO | None = None, delay: float = 0.5) -> Callable[[str, int, int], None]:
    """A callback for `Options.progress`. Nothing shows in the first `delay` seconds, and the bar leaves no trace."""
    out = stream or sys.stderr
    due, visible = None, False

    def show(task: str, done: int, total: int) -> None:
        nonlocal due, visible
        now = time.monotonic()
        due = now + delay if due is None else due
        if done >= total:
            line, visible = "\r\x1b[K" * visible, False
        elif now >= due:
            filled = _WIDTH * done // total
            bar = f"{task} [{'#' * filled}{'-' * (_WIDTH - filled)}] {done:,} of {total:,}"
            line, visible, due = f"\r{bar[: shutil.get_terminal_size().columns - 1]}\x1b[K", True, now + _PAUSE
        else:
            return
        out.write(line)
        out.flush()

    return show
