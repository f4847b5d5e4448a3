"""A worker process, and its parent's handle on it.

Workers are plain subprocesses rather than `multiprocessing`'s, so a script needs no `__main__` guard,
and one worker's death fails one file.
"""

import _thread
import gc
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from snapshot_assets.core.errors import EXPLAINED, SnapshotError
from snapshot_assets.core.remedies import current_wording, option, worded_by

GRACE_SECONDS = 3
TUNING = {
    "OPENBLAS_NUM_THREADS": "1",
    # glibc would give each block's buffers back to the kernel, and fault them in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}
"""The environment of a process that converts. It is read only when the process starts."""


class WorkerKilledError(SnapshotError):
    pass


class Worker:
    def __init__(self, threads: int) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ
            | TUNING
            | {
                "OMP_NUM_THREADS": str(threads),  # Arrow's thread count
                "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
            },
        )

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump((function, arguments, current_wording()), self._process.stdin)
            self._process.stdin.flush()
            result, error = pickle.load(self._process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            raise WorkerKilledError(
                f"its worker was killed (exit code {self._process.wait()}), perhaps for want of memory. "
                f"Try again, with fewer {option('workers')} if it recurs."
            ) from None
        if error:
            raise error
        return result

    def dismiss(self) -> None:
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.close()

    def wait(self) -> None:
        assert self._process.stdout
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(GRACE_SECONDS + 1)
        self._process.kill()
        self._process.wait()
        self._process.stdout.close()


def collect_less() -> None:
    gc.set_threshold(100_000)  # Numba's imports alone would set off many full collections


def _serve() -> None:
    collect_less()
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    calls: queue.SimpleQueue[Any] = queue.SimpleQueue()
    # Ctrl-C is the parent's to handle. It ends this process by closing its input, as its death does too.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.Thread(target=_listen, args=(calls,), daemon=True).start()
    while call := calls.get():
        function, arguments, wording = call
        try:
            with worded_by(wording):
                answer: tuple[object, object] = function(*arguments), None
        except EXPLAINED as error:
            answer = None, error
        except Exception:
            answer = None, RuntimeError(f"A worker failed:\n{traceback.format_exc()}")
        pickle.dump(answer, answers)
        answers.flush()


def _listen(calls: "queue.SimpleQueue[Any]") -> None:
    try:
        while True:
            calls.put(pickle.load(sys.stdin.buffer))
    except EOFError:
        pass
    finally:
        calls.put(None)
        _thread.interrupt_main(signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    try:
        _serve()
    except (KeyboardInterrupt, BrokenPipeError):
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)
