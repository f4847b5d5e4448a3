"""What the files of one run of `download` or `all` came to."""

import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from snapshot_assets.convert.outcome import FileOutcome
from snapshot_assets.core.paths import Root
from snapshot_assets.core.progress import log
from snapshot_assets.core.text import human_bytes
from snapshot_assets.mirror.file import Step, needs_download
from snapshot_assets.mirror.report import MirrorReport, UpdateReport
from snapshot_assets.mirror.update import Update, finish_datasets
from snapshot_assets.source.store import UNREACHABLE
from snapshot_assets.state.downloads import Change
from snapshot_assets.state.survey import FileState, State

MOST_UNANSWERED = 10
"""After this many files in a row, the source is taken to be down, and the others are not tried."""


@dataclass
class Tally:
    root: Root
    steps: Collection[Step]
    failures: dict[str, str] = field(default_factory=dict)
    """By file. A later success removes the entry."""
    outcomes: dict[str, FileOutcome] = field(default_factory=dict)
    changes: dict[str, Change] = field(default_factory=dict)
    retired: int = 0
    source_is_down: bool = False
    _downloaded: dict[str, int] = field(default_factory=dict)
    _converted: set[str] = field(default_factory=set)
    _started: float = field(default_factory=time.perf_counter)

    def begin(self, update: Update) -> None:
        """Take note of an update, and state its size."""
        self.failures.clear()
        self.retired += update.retired
        for change in update.changes:
            if update.origin or change.dataset not in self.changes:
                self.changes[change.dataset] = change
        if (load := update.workload).downloads:
            log.info(
                f"[download] source={update.origin} files={load.downloads} "
                f"size={human_bytes(load.download_bytes)} disk={human_bytes(load.disk_bytes)}"
            )

    def count(self, todo: Collection[FileState], outcomes: Iterable[FileOutcome]) -> None:
        """`outcomes` must be lazy: the work starts only when it is first asked."""
        before = {file.source: file for file in todo}
        lacking = {file.source for file in todo if needs_download(self.root, file, self.steps)}
        unanswered = 0
        for outcome in outcomes:
            source = outcome.source
            self.outcomes[source.name] = outcome
            unanswered = unanswered + 1 if UNREACHABLE in (outcome.problem or "") else 0
            if outcome.problem:
                self.failures[source.name] = outcome.problem
            else:
                if source in lacking:
                    self._downloaded[source.name] = source.size
                if Step.CONVERT in self.steps and _was_converted(before[source], outcome):
                    self._converted.add(source.name)
            if unanswered >= MOST_UNANSWERED:
                self.source_is_down = True
                return

    def finish(self, update: Update) -> UpdateReport:
        states = (
            [state.again() for state in update.datasets]
            if self.outcomes or update.retired
            else update.datasets
        )
        origin = None if self.source_is_down else update.origin
        return finish_datasets(self.root, origin, states, retire_departed=Step.CONVERT in self.steps)

    def report(
        self,
        update: Update,
        finished: UpdateReport,
        *,
        indexed: Iterable[str] = (),
        problems: Iterable[str] = (),
        warnings: Iterable[str] = (),
        next_command: str | None = None,
    ) -> MirrorReport:
        down = ["The source is down, so the other files were not tried."] if self.source_is_down else []
        failures = [problem for _, problem in sorted(self.failures.items())]
        return MirrorReport(
            source=str(update.origin) if update.origin else None,
            changes=tuple(self.changes.values()),
            moved=finished.moved,
            missing=finished.missing,
            retired=self.retired + finished.retired,
            downloaded=len(self._downloaded),
            bytes_downloaded=sum(self._downloaded.values()),
            converted=len(self._converted),
            discarded=sum(
                bool(o.receipt and o.receipt.discarded and not o.problem) for o in self.outcomes.values()
            ),
            failed=len(failures),
            indexed=tuple(indexed),
            seconds=round(time.perf_counter() - self._started, 2),
            next_command=next_command,
            problems=(*down, *finished.problems, *update.problems, *failures, *problems),
            warnings=(*update.warnings, *warnings),
        )


def _was_converted(before: FileState, outcome: FileOutcome) -> bool:
    if before.state is not State.VERIFIED or not (before.receipt and outcome.receipt):
        return True
    return before.receipt.outputs != outcome.receipt.outputs
