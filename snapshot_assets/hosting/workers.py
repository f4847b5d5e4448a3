"""A queue of tasks, each run in a process of its own once there is memory for it.

A process is forked from one that has the libraries loaded, so it starts at once, can be killed at any
instant, and gives all its memory back. Windows cannot fork, and loads them each time.
"""

import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, Generic, NamedTuple, TypeVar

from snapshot_assets.core.errors import SnapshotError, explain
from snapshot_assets.core.progress import Advance, shown_by
from snapshot_assets.core.remedies import Wording, worded_by

T = TypeVar("T")

PRELOAD = "snapshot_assets.hosting.preload"
NICENESS = 3
"""Enough for pages to come first. With much more, an update of the mirror would starve the searches."""
SECONDS_BETWEEN_REPORTS = 0.2
KILLED = "The work was stopped from outside, perhaps because the computer ran out of memory."
CRASHED = "The program met a fault of its own. Whoever runs this page will find the details in its log."

if sys.platform == "win32":
    _processes = multiprocessing.get_context("spawn")
else:
    _processes = multiprocessing.get_context("forkserver")


class Progress(NamedTuple):
    phase: str = "Starting"
    done: int = 0
    total: int | None = None


class Job(Generic[T]):
    """A task in the queue. `result` ends with its value or a SnapshotError, or is cancelled."""

    def __init__(self, task: Callable[[], T], memory_mb: int) -> None:
        self.task, self.memory_mb = task, memory_mb
        self.result: Future[T] = Future()
        self.progress = Progress()
        self.process: BaseProcess | None = None
        self.cancelled = False
        self.ended = threading.Event()


class Workers:
    """Starts tasks in the order in which they came. One that needs more than all the memory runs alone."""

    def __init__(self, memory_mb: int, most_at_once: int, wording: Wording) -> None:
        _processes.set_forkserver_preload([PRELOAD])
        self.memory_mb, self._most_at_once, self._wording = memory_mb, most_at_once, wording
        self._lock = threading.Lock()
        self._waiting: list[Job[Any]] = []
        self._running: list[Job[Any]] = []

    def submit(self, task: Callable[[], T], memory_mb: int) -> Job[T]:
        """`task` and its value must be picklable."""
        job = Job(task, memory_mb)
        with self._lock:
            self._waiting.append(job)
            self._start_what_fits()
        return job

    def place(self, job: Job[Any]) -> int:
        """Its place among those that wait, from 1, or 0 if it does not wait."""
        with self._lock:
            return self._waiting.index(job) + 1 if job in self._waiting else 0

    def cancel(self, job: Job[Any]) -> None:
        """Stop the job, and wait until its process is gone."""
        with self._lock:
            job.cancelled = True
            if job in self._waiting:
                self._waiting.remove(job)
                job.ended.set()
                self._start_what_fits()
            elif job in self._running and job.process:
                job.process.kill()
        job.ended.wait()
        job.result.cancel()

    def close(self) -> None:
        with self._lock:
            jobs = self._waiting + self._running
        for job in jobs:
            self.cancel(job)

    def _start_what_fits(self) -> None:
        while self._waiting and len(self._running) < self._most_at_once:
            needed = sum(job.memory_mb for job in (*self._running, self._waiting[0]))
            if self._running and needed > self.memory_mb:
                return
            self._running.append(self._waiting.pop(0))
            threading.Thread(target=self._attend, args=(self._running[-1],), daemon=True).start()

    def _attend(self, job: Job[Any]) -> None:
        try:
            outcome = self._run(job)
        except (OSError, EOFError):
            outcome = SnapshotError(KILLED)
        with self._lock:
            self._running.remove(job)
            self._start_what_fits()
            wanted = not job.cancelled and job.result.set_running_or_notify_cancel()
        job.ended.set()
        if wanted and isinstance(outcome, SnapshotError):
            job.result.set_exception(outcome)
        elif wanted:
            job.result.set_result(outcome)

    def _run(self, job: Job[Any]) -> object:
        answers, childs_end = _processes.Pipe(duplex=False)
        process = _processes.Process(target=_work, args=(job.task, self._wording, childs_end))
        with answers:
            with childs_end:
                process.start()
            try:
                with self._lock:
                    job.process = process
                    if job.cancelled:
                        return None
                while isinstance(answer := answers.recv(), Progress):
                    job.progress = answer
                return answer
            finally:
                process.kill()
                process.join()


def _work(task: Callable[[], object], wording: Wording, answers: Connection) -> None:
    # Stopping is the server's to do. It takes up an interrupted search when it next starts.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)
    threading.Thread(target=_end_with_the_server, daemon=True).start()
    if sys.platform != "win32":
        os.nice(NICENESS)
    sending = threading.Lock()

    def send(answer: object) -> None:
        with sending:
            answers.send(answer)

    @contextmanager
    def display(phase: str, total: int | None) -> Iterator[Advance]:
        done, due = 0, 0.0

        def advance(steps: int) -> None:
            nonlocal done, due
            done += steps
            if time.monotonic() >= due:
                due = time.monotonic() + SECONDS_BETWEEN_REPORTS
                send(Progress(phase, done, total))

        advance(0)
        yield advance

    with worded_by(wording), shown_by(display):
        try:
            send(task())
        except (SnapshotError, OSError) as error:
            send(SnapshotError(explain(error)))
        except MemoryError:
            send(SnapshotError(KILLED))
        except Exception:
            traceback.print_exc()
            send(SnapshotError(CRASHED))


def _end_with_the_server() -> None:
    if server := multiprocessing.parent_process():
        server.join()
        os._exit(1)
