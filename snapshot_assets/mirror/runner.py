"""Takes a root to a goal: begins an update, works on its files, and finishes it. Every command runs this."""

import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from msgspec.structs import replace as replace_fields

from snapshot_assets.core.errors import SnapshotError
from snapshot_assets.core.progress import log, phase
from snapshot_assets.core.text import human_bytes
from snapshot_assets.core.threads import in_threads
from snapshot_assets.index import kept
from snapshot_assets.mirror.file import FileOutcome, process_file
from snapshot_assets.mirror.finish import finish_update
from snapshot_assets.mirror.pool import run_files
from snapshot_assets.mirror.profiles import Profile
from snapshot_assets.mirror.report import MirrorReport, UpdateReport
from snapshot_assets.mirror.settle_schema import outdated_by_new_fields
from snapshot_assets.mirror.update import Update, begin_update
from snapshot_assets.source.layout import Layout
from snapshot_assets.source.manifest import SourceFile
from snapshot_assets.state.downloads import Change
from snapshot_assets.state.goal import Goal, Step
from snapshot_assets.state.survey import DatasetState, FileState

MOST_UNANSWERED = 10
"""After this many files in a row, the source is taken to be down, and the others are not tried."""


@dataclass
class Run:
    """What one command came to, over all its passes."""

    before: list[DatasetState]
    update: Update
    finished: UpdateReport = field(default_factory=UpdateReport)
    outcomes: dict[SourceFile, FileOutcome] = field(default_factory=dict)
    """The last of each file."""
    failures: list[FileOutcome] = field(default_factory=list)
    """Of the last pass, by name."""
    done: dict[Step, set[SourceFile]] = field(default_factory=lambda: {step: set() for step in Step})
    fetched: dict[SourceFile, int] = field(default_factory=dict)
    """The bytes of each file that came from the source, whole or by ranges."""
    changes: dict[str, Change] = field(default_factory=dict)
    retired: list[str] = field(default_factory=list)
    source_is_down: bool = False
    started: float = 0

    @property
    def seconds(self) -> float:
        return round(time.perf_counter() - self.started, 2)

    @property
    def problems(self) -> tuple[str, ...]:
        down = ["The source is down, so the other files were not tried."] if self.source_is_down else []
        failures = (outcome.problem for outcome in self.failures if outcome.problem)
        return (*down, *self.finished.problems, *self.update.problems, *failures)

    def report(self) -> MirrorReport:
        return MirrorReport(
            source=self.finished.source,
            changes=tuple(self.changes.values()),
            moved=self.finished.moved,
            missing=self.finished.missing,
            retired=len(self.retired) + self.finished.retired,
            downloaded=len(self.fetched),
            bytes_downloaded=sum(self.fetched.values()),
            converted=len(self.done[Step.CONVERT]),
            discarded=len(self.done[Step.DISCARD]),
            failed=len(self.failures),
            seconds=self.seconds,
            problems=self.problems,
            warnings=tuple(self.update.warnings),
        )


def run(goal: Goal, workers: Profile | int, retry: int = 0) -> Run:
    """Work in a profile's processes, or only download, in that many threads. Failures get `retry` passes."""
    started, update = time.perf_counter(), begin_update(goal)
    result = Run(update.datasets, update, started=started)
    _take_pass(result, workers)
    for attempt in range(1, retry + 1):
        if result.source_is_down or not (result.failures or result.finished.moved):
            break
        log.info(f"[all] retry {attempt}/{retry}: failed={len(result.failures)}")
        result.update = begin_update(goal, is_retry=True)
        _take_pass(result, workers)
    return result


def _take_pass(result: Run, workers: Profile | int) -> None:
    update, goal = result.update, result.update.goal
    result.retired += update.retired
    for change in update.changes:
        if goal.origin or change.dataset not in result.changes:
            result.changes[change.dataset] = change
    if (load := update.workload).downloads:
        log.info(
            f"[download] source={goal.origin} files={load.downloads} "
            f"size={human_bytes(load.download_bytes)} disk={human_bytes(update.disk_bytes)}"
        )
    if isinstance(workers, int):
        _count(result, _download_files(goal, update.todo, workers))
    else:
        for state in update.datasets if Step.CONVERT in goal.steps else ():
            sources = [file.source for file in update.todo if file.source.dataset == state.name]
            if sources or Step.VERIFY not in goal.steps:  # `convert` always shows what its profile comes to
                _log_strata(workers, state.name, sources)
        todo = {file.source: file for file in (*update.todo, *outdated_by_new_fields(goal, update.todo))}
        _count(result, process_files(goal, list(todo.values()), workers))
    states = [state.again() for state in update.datasets] if update.todo else update.datasets
    for state in states if Step.CONVERT in goal.steps else ():
        if any(outcome.source.dataset == state.name for outcome in result.failures):
            kept.note_update(goal.root, state.name, state.release, failed=True)
    finished = finish_update(replace(goal, origin=None) if result.source_is_down else goal, states)
    result.finished = replace_fields(finished, source=str(goal.origin) if goal.origin else None)


def _count(result: Run, outcomes: Iterable[FileOutcome]) -> None:
    failures, unanswered = [], 0
    for outcome in outcomes:
        source, steps = outcome.source, set(outcome.done)
        result.outcomes[source] = outcome
        if outcome.problem:
            failures.append(outcome)
        else:
            if Step.RECHECK not in steps:  # fixing the schema fetches some files ahead of their turn
                steps |= {Step.DOWNLOAD} & set(result.update.steps.get(source, ()))
            for step in steps:
                result.done[step].add(source)
            if Step.DOWNLOAD in steps:
                result.fetched[source] = source.size
            elif Step.CONVERT in steps and outcome.receipt and outcome.receipt.fetched_bytes:
                result.fetched[source] = outcome.receipt.fetched_bytes
        unanswered = unanswered + 1 if outcome.unanswered else 0
        if unanswered >= MOST_UNANSWERED:
            result.source_is_down = True
            break
    result.failures = sorted(failures, key=lambda outcome: outcome.source.name)


def process_files(goal: Goal, files: Sequence[FileState], profile: Profile) -> Iterator[FileOutcome]:
    """Take files through their steps, as many at once as the profile admits. Outcomes come as they end."""
    names = {
        Step.DOWNLOAD: "Downloading and converting",
        Step.CONVERT: "Converting",
        Step.REWRITE: "Rewriting",
    }
    label = next((name for step, name in names.items() if step in goal.steps), "Verifying")
    task = partial(_process, goal, {file.source.dataset: file.layout for file in files})
    return run_files(profile, [file.source for file in files], task, label=label)


def _process(goal: Goal, layouts: dict[str, Layout], source: SourceFile, memory_mb: int) -> FileOutcome:
    return process_file(goal, source, layouts[source.dataset], memory_mb)


def _download_files(goal: Goal, files: Sequence[FileState], connections: int) -> Iterator[FileOutcome]:
    stopped = threading.Event()
    with phase("Downloading, in kB", sum(file.source.size for file in files) // 1000) as show:

        def advance(size: int) -> None:
            if stopped.is_set():
                raise SnapshotError("the download was stopped")
            show(size // 1000)

        try:
            yield from in_threads(
                lambda file: process_file(goal, file.source, file.layout, advance=advance), files, connections
            )
        finally:
            stopped.set()


def _log_strata(profile: Profile, dataset: str, sources: Sequence[SourceFile]) -> None:
    counts = Counter(profile.stratum_of(source.size) for source in sources)
    strata = [stratum for stratum in reversed(profile.strata) if counts[stratum]]
    prefix = f"[convert] dataset={dataset}"
    log.info(f"{prefix} profile={profile.name} strata={len(strata)} flat={str(profile.flat).lower()}")
    for number, stratum in enumerate(strata, 1):
        log.info(
            f"{prefix} stratum {number}/{len(strata)}: files={counts[stratum]} "
            f"workers={stratum.workers} per_worker_mb={stratum.per_worker_mb}"
        )
