"""A progress bar with the time left, for long work on a terminal."""

import atexit
import sys
import threading
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from rich.progress import Progress


class ProgressBar:
    """A callback for `Options.progress`. Nothing shows in the first `delay` seconds, and the bar leaves no trace.

    A timer shows it, since one step of a task may be long; so short work does not even import rich.
    """

    def __init__(self, stream: TextIO | None = None, delay: float = 1.0) -> None:
        self._stream, self._delay = stream or sys.stderr, delay
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None
        self._bar: Progress | None = None
        self._latest = ("", 0, 0)

    def __call__(self, task: str, done: int, total: int) -> None:
        with self._lock:
            is_new = task != self._latest[0] or done < self._latest[1]
            self._latest = task, done, total
            if done >= total:
                self._clear()
            elif self._bar:
                self._draw(self._bar, is_new)
            elif not self._timer:
                self._timer = threading.Timer(self._delay, self._show)
                self._timer.daemon = True
                self._timer.start()

    def _show(self) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

        columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
        with self._lock:
            if self._timer is threading.current_thread():  # else the work has ended meanwhile
                console = Console(file=self._stream)
                self._bar = Progress(
                    *columns, TimeRemainingColumn(), "left", console=console, transient=True, redirect_stdout=False
                )
                self._draw(self._bar, is_new=True)
                self._bar.start()
                atexit.register(self._bar.stop)  # an error must not leave the cursor hidden

    def _draw(self, bar: "Progress", is_new: bool) -> None:
        """The time left is judged afresh for each task, and the bar pulses until something is done."""
        task, done, total = self._latest
        if is_new:
            for earlier in bar.task_ids:
                bar.remove_task(earlier)
            bar.add_task(task, total=None, completed=done)
        bar.update(bar.task_ids[0], completed=done, total=total if done else None)

    def _clear(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._bar:
            self._bar.stop()
        self._timer = self._bar = None
