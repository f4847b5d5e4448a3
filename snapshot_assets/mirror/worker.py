"""The processes that convert files: how they start, and how they end with their parent."""

import gc
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from snapshot_assets.core.remedies import Wording, worded_by

if TYPE_CHECKING:
    from loky import ProcessPoolExecutor

T = TypeVar("T")

TUNING = {
    "OPENBLAS_NUM_THREADS": "1",
    # glibc would give each block's buffers back to the kernel, and fault them in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
    "MIMALLOC_PURGE_DELAY": "2000",  # and Arrow's allocator after a hundredth of a second
}
"""The environment of a process that converts. It is read only when the process starts."""


def start_worker(threads: int) -> "ProcessPoolExecutor":
    """One process, so that its death fails one file. With loky, a script needs no `__main__` guard."""
    from loky import ProcessPoolExecutor

    # A worker that has grown on a wide file is replaced. That is welcome, and no leak.
    warnings.filterwarnings("ignore", "A worker was restarted", module="loky")
    environment = TUNING | {"OMP_NUM_THREADS": str(threads)}  # Arrow's thread count
    return ProcessPoolExecutor(1, initializer=_prepare, initargs=(os.getpid(),), env=environment)


def call(wording: Wording, task: Callable[..., T], *arguments: object) -> T:
    with worded_by(wording):
        return task(*arguments)


def collect_less() -> None:
    gc.set_threshold(100_000)  # Numba's imports alone would set off many full collections


def _prepare(parent: int) -> None:
    collect_less()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)
