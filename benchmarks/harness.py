"""Times whole commands, each in a process of its own."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

PROGRAM = [sys.executable, "-m", "snapshot_assets"]


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_mb: float = 0
    """The resident memory of the largest process."""
    output: str = ""

    def __add__(self, other):
        return Timing(self.seconds + other.seconds, max(self.peak_mb, other.peak_mb))

    def inner(self):
        """For a call that times itself and prints its seconds last, leaving out start-up."""
        return Timing(float(self.output.split()[-1]), self.peak_mb)


@dataclass(frozen=True)
class Row:
    job: str
    interface: str
    """CLI, Python or Dagster."""
    input: str
    ours: Timing
    baseline: Timing | None = None
    goal: str = ""


@dataclass(frozen=True)
class Bench:
    """A topic is a module with `def run(bench)`, which yields rows."""

    folder: Path
    seed: int
    share: float
    """1 for the large input, 0.1 for the small one."""

    def scaled(self, count):
        return max(1, round(count * self.share))

    def cached(self, name, make):
        """An input folder that `make(folder)` fills once for this seed and size."""
        folder = self.folder / f"{name}-{self.seed}-{self.share}"
        if not folder.exists():
            make(partial := self.scratch(f"{name}.partial"))
            partial.rename(folder)
        return folder

    def scratch(self, name):
        """An empty folder, which goes when the topic ends."""
        folder = self.folder / "scratch" / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        return folder


def timed(command, cores=None, env=None):
    """Run a command to its end, on the first `cores` cores if given (Linux only)."""
    pin = (lambda: os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])) if cores else None
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = psutil.Popen(
            [str(word) for word in command],
            stdout=output,
            stderr=errors,
            preexec_fn=pin,
            env={**os.environ, **(env or {})},
        )
        peak = 0
        while True:
            with contextlib.suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
                code = process.wait(0.02 if time.perf_counter() - started < 2 else 0.2)
                break
            peak = max(peak, high_water_kb(process))
        seconds = time.perf_counter() - started
        output.seek(0)
        errors.seek(0)
        if code:
            raise RuntimeError(
                f"{command} ended with {code}:\n{output.read()[-2000:]}{errors.read()[-4000:]}"
            )
        return Timing(seconds, peak / 1024, output.read())


def high_water_kb(process):
    """The kernel keeps each process's peak, so sampling misses no spike but one in its last instant."""
    peak = 0
    with contextlib.suppress(psutil.Error):
        for member in [process, *process.children(recursive=True)]:
            with contextlib.suppress(OSError, IndexError):
                status = Path(f"/proc/{member.pid}/status").read_text()
                peak = max(peak, int(status.split("VmHWM:")[1].split()[0]))
    return peak


def command(*arguments, **options):
    return timed([*PROGRAM, *arguments], **options)


def call(function, *arguments, **options):
    """Time a module-level function in a fresh interpreter. Its arguments arrive as text."""
    code = f"import sys; from {function.__module__} import {function.__name__} as f; f(*sys.argv[1:])"
    return timed([sys.executable, "-c", code, *arguments], **options)
