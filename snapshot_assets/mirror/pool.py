"""Runs a task on many files, largest first, as far as the profile admits."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait

from snapshot_assets.core.errors import SnapshotError
from snapshot_assets.core.machine import usable_cores
from snapshot_assets.core.progress import phase
from snapshot_assets.core.remedies import current_wording, option
from snapshot_assets.mirror.file import FileOutcome
from snapshot_assets.mirror.profiles import Claim, Profile
from snapshot_assets.mirror.worker import call, start_worker
from snapshot_assets.source.manifest import SourceFile

Task = Callable[[SourceFile, int], FileOutcome]

# A job this small is done sooner than a worker starts.
SMALL_JOB_BYTES = 2 << 20
SMALL_JOB_FILES = 12
LONE_FILE_BYTES = 24 << 20
"""A second process gains nothing on one file, and its start is much of the time of one this small."""


def run_files(
    profile: Profile, sources: Iterable[SourceFile], task: Task, *, label: str
) -> Iterator[FileOutcome]:
    """Yields outcomes as files finish. `task(source, memory_mb)` must be picklable."""
    ordered = sorted(sources, key=lambda source: (-source.size, source.name))
    with phase(label, len(ordered)) as advance:
        most = LONE_FILE_BYTES if len(ordered) == 1 else SMALL_JOB_BYTES
        if len(ordered) <= SMALL_JOB_FILES and sum(source.size for source in ordered) <= most:
            outcomes = (task(source, profile.claim_for(source.size).memory_mb) for source in ordered)
            for outcome in outcomes:
                advance(1)
                yield outcome
        else:
            yield from _in_workers(profile, ordered, task, advance)


def _in_workers(
    profile: Profile, ordered: list[SourceFile], task: Task, advance: Callable[[int], None]
) -> Iterator[FileOutcome]:
    waiting: dict[Claim, deque[SourceFile]] = {}
    for source in ordered:
        waiting.setdefault(profile.claim_for(source.size), deque()).append(source)
    # Where a few files hold most of the bytes, each worker gets several cores.
    busy = min(profile.max_workers, sum(source.size for source in ordered) // max(1, ordered[0].size))
    threads = max(1, usable_cores() // max(1, busy))
    from loky import BrokenProcessPool, ProcessPoolExecutor

    started: list[ProcessPoolExecutor] = []
    idle: list[ProcessPoolExecutor] = []
    running: dict[Future[FileOutcome], tuple[Claim, SourceFile, ProcessPoolExecutor]] = {}
    ended: list[FileOutcome] = []
    try:
        while ended or running or any(waiting.values()):
            for claim, files in waiting.items():
                while files and profile.admits([held for held, _, _ in running.values()], claim):
                    if not idle:
                        started.append(start_worker(threads))
                        idle.append(started[-1])
                    source, worker = files.popleft(), idle.pop()
                    future = worker.submit(call, current_wording(), task, source, claim.memory_mb)
                    running[future] = claim, source, worker
            while ended:  # only now, so that no worker waits while the caller deals with these
                advance(1)
                yield ended.pop(0)
            for future in wait(running, timeout=1, return_when=FIRST_COMPLETED).done:
                _, source, worker = running.pop(future)
                try:
                    ended.append(future.result())
                    idle.append(worker)
                except BrokenProcessPool:
                    ended.append(FileOutcome.failed(source, _killed()))
    finally:
        for worker in started:
            worker.shutdown(kill_workers=True)


def _killed() -> SnapshotError:
    return SnapshotError(
        f"its worker was killed, perhaps for want of memory. "
        f"Try again, with fewer {option('workers')} if it recurs."
    )
