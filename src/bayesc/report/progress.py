"""A progress bar with the time left, for long work on a terminal."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

_WITH_SHARE = "{desc} {percentage:3.0f}%|{bar:30}| {remaining} left"
_WITHOUT = "{desc}..."


class ProgressBar:
    """A callback for `Options.progress`. Nothing shows in the first `delay` seconds, and the bar leaves no trace.

    A timer shows it, since one step of a task may be long; so short work does not even import tqdm. That draws with
    carriage returns alone, which every terminal knows.
    """

    def __init__(self, stream: TextIO | None = None, delay: float = 1.0) -> None:
        self._stream, self._delay = stream or sys.stderr, delay
        self._lock = threading.RLock()
        self._timer: threading.Timer | None = None
        self._bar: Any = None
        self._latest = ("", 0, 0)
        self._is_held = False

    def __call__(self, task: str, done: int, total: int) -> None:
        with self._lock:
            if self._is_held:
                return
            is_new = task != self._latest[0] or done < self._latest[1]
            self._latest = task, done, total
            if done >= total:
                self._clear()
            elif self._bar is not None:
                self._draw(is_new)
            elif not self._timer:
                self._timer = threading.Timer(self._delay, self._show)
                self._timer.daemon = True
                self._timer.start()

    @contextmanager
    def showing(self, task: str) -> Iterator[None]:
        """For work that holds up another task, whose reports are dropped meanwhile."""
        with self._lock:
            self(task, 0, 1)
            self._is_held = True
        try:
            yield
        finally:
            self._is_held = False
            self(task, 1, 1)

    def _show(self) -> None:
        with self._lock:
            if self._timer is threading.current_thread():  # else the work has ended meanwhile
                self._draw(is_new=True)

    def _draw(self, is_new: bool) -> None:
        """The time left is judged afresh for each task."""
        from tqdm import tqdm

        task, done, total = self._latest
        form = _WITH_SHARE if done else _WITHOUT
        if is_new:
            if self._bar is not None:
                self._bar.close()
            self._bar = tqdm(
                desc=task, total=total, initial=done, file=self._stream, leave=False, position=0, miniters=0,
                bar_format=form, dynamic_ncols=True,
            )  # fmt: skip
        self._bar.bar_format = form
        self._bar.update(done - self._bar.n)

    def _clear(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._bar is not None:
            self._bar.close()
        self._timer = self._bar = None
