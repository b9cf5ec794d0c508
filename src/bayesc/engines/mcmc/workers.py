"""Threads whose work can be watched and interrupted. What they compute never depends on how many there are."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import lru_cache
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from bayesc.engines.result import Options

T = TypeVar("T")

_WORTH_A_THREAD = 5e6  # instructions
_WORTH_WATCHING = 5e8  # where nothing could be shared: about a glance
_GLANCE = 0.1  # seconds between reports of progress


@lru_cache(1)
def _libraries(modules: int) -> ThreadpoolController:
    """Finding them takes milliseconds, so it is done again only when more modules have been imported."""
    return ThreadpoolController()


class Workers:
    def __init__(self, options: Options) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self.threads, self._progress = options.threads or cores or 1, options.progress
        self._pool: ThreadPoolExecutor | None = None
        self._has_shares = False  # a task has told its own progress, so the batches between its runs tell none
        self._unfinished = ""  # the task that was last reported
        self.stop = np.zeros(1, bool)  # a job that may run long looks at this
        self.seconds = 0.0  # of warm-up, pilots and draws, but no compiling and no diagnostics

    @contextmanager
    def timed(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - start

    def run(
        self, jobs: Sequence[Callable[[], T]], cost: float, task: str, progress: Callable[[], float] | None = None
    ) -> list[T]:
        """`cost` bounds the instructions that they take, and `progress` gives the share of the task that is done."""
        if cost < (_WORTH_A_THREAD if min(self.threads, len(jobs)) > 1 else _WORTH_WATCHING):
            return [job() for job in jobs]
        if not self._pool:
            # After each call, BLAS's own threads would spin on the cores that the chains need.
            self._blas = _libraries(len(sys.modules)).limit(limits=1, user_api="blas")
            self._pool = ThreadPoolExecutor(self.threads)
        self._has_shares |= progress is not None
        futures = [self._pool.submit(job) for job in jobs]
        try:
            while pending := wait(futures, _GLANCE).not_done:
                if progress or not self._has_shares:
                    self.report(task, progress() if progress else 1 - len(pending) / len(jobs))
        except BaseException:
            self.stop[0] = True
            self.close()
            raise
        return [future.result() for future in futures]

    def report(self, task: str, share: float) -> None:
        if self._progress:
            self._unfinished = task
            self._progress(task, min(int(1000 * share), 999), 1000)

    def close(self) -> None:
        """End the threads; more work would start new ones."""
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
            self._blas.restore_original_limits()
        self._pool, self.stop[0] = None, False
        if self._progress and (task := self._unfinished):
            self._unfinished = ""
            self._progress(task, 1000, 1000)
