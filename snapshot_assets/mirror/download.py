"""`download` and `verify_download`."""

import threading
import time
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

from snapshot_assets.convert.outcome import FileOutcome
from snapshot_assets.core.errors import SnapshotError, explain
from snapshot_assets.core.machine import usable_cores
from snapshot_assets.core.paths import Root, StrPath
from snapshot_assets.core.progress import phase
from snapshot_assets.core.report import Figure, Report
from snapshot_assets.core.settings import require_workers
from snapshot_assets.core.text import human_bytes
from snapshot_assets.core.threads import in_threads
from snapshot_assets.mirror.file import Step, process_file
from snapshot_assets.mirror.logs import damaged_logs
from snapshot_assets.mirror.plan import plan_dataset
from snapshot_assets.mirror.raw_check import check_raw
from snapshot_assets.mirror.report import MirrorReport, PlanReport
from snapshot_assets.mirror.tally import Tally
from snapshot_assets.mirror.update import Update, begin_update
from snapshot_assets.source.manifest import SourceFile
from snapshot_assets.source.offers import read_catalogue
from snapshot_assets.source.origin import OPENALEX_BUCKET, Origin
from snapshot_assets.source.transfer import CONNECTIONS
from snapshot_assets.state.survey import DatasetState, FileState, finish_command, refetch_command, survey

_STEPS = frozenset({Step.DOWNLOAD})


def download(
    root_dir: StrPath,
    datasets: Iterable[str] = (),
    *,
    source: StrPath | None = None,
    endpoint_url: str | None = None,
    aws_profile: str | None = None,
    source_format: str | None = None,
    discard_raw: bool = False,
    accept_shrink: bool = False,
    dry_run: bool = False,
    workers: int | None = None,
) -> MirrorReport | PlanReport:
    """Fetch the files that are new or changed at `source`, which is OpenAlex's public bucket by default.

    With `discard_raw`, which needs `source`, each file is also converted and verified, and then removed.
    """
    shared: dict[str, Any] = {
        "source_format": source_format,
        "accept_shrink": accept_shrink,
        "dry_run": dry_run,
    }
    if discard_raw:
        from snapshot_assets.mirror.pipeline import run_all

        reach: dict[str, Any] = {"source": source, "endpoint_url": endpoint_url, "aws_profile": aws_profile}
        return run_all(root_dir, datasets, discard_raw=True, index=False, workers=workers, **reach, **shared)
    root, origin = Root.at(root_dir), Origin.parse(source or OPENALEX_BUCKET, endpoint_url, aws_profile)
    require_workers(workers)
    tally = Tally(root, _STEPS)
    update = begin_update(root, origin, datasets, steps=_STEPS, **shared)
    if dry_run:
        return update.as_plan()
    tally.begin(update)
    tally.count(update.todo, _fetch_all(root, update, workers or CONNECTIONS))
    finished = tally.finish(update)
    arrived = (tally.outcomes or update.changes) and finished.ok and not tally.failures
    report = tally.report(update, finished, next_command=finish_command(update.datasets) if arrived else None)
    if tally.outcomes:
        report.save(root, "download")
    return report


def _fetch_all(root: Root, update: Update, connections: int) -> Iterator[FileOutcome]:
    stopped = threading.Event()
    with phase("Downloading, in kB", sum(file.source.size for file in update.todo) // 1000) as show:

        def advance(size: int) -> None:
            if stopped.is_set():
                raise SnapshotError("the download was stopped")
            show(size // 1000)

        def fetch(file: FileState) -> FileOutcome:
            return process_file(
                root, file.source, file.layout, steps=_STEPS, origin=update.origin, advance=advance
            )

        try:
            yield from in_threads(fetch, update.todo, connections)
        finally:
            stopped.set()


class DownloadCheck(Report, frozen=True, kw_only=True):
    title: ClassVar[str] = "Raw files"

    source: str | None
    files: int
    bytes: int
    discarded: int
    failed_files: tuple[str, ...]
    seconds: float
    next_command: str | None

    def figures(self) -> dict[str, Figure]:
        return {
            "Files": self.files,
            "Size": human_bytes(self.bytes),
            "Discarded": self.discarded,
            "Failed": len(self.failed_files),
            "Compared with": self.source or "the mirror's manifests",
            "Seconds": self.seconds,
        }

    def notes(self) -> list[str]:
        return [f"Next: {self.next_command}"] if self.next_command else []


def verify_download(
    root_dir: StrPath,
    datasets: Iterable[str] = (),
    *,
    source: StrPath | None = None,
    endpoint_url: str | None = None,
    aws_profile: str | None = None,
    source_format: str | None = None,
    quick: bool = False,
    workers: int | None = None,
) -> DownloadCheck:
    """Check each raw file's size, hash, checksum and record count. `download` replaces those that fail.

    Only with `source` is anything asked of the network: whether the source still has this release.
    `quick` does not inflate a file whose hash is the one that it was downloaded with.
    """
    started, root = time.perf_counter(), Root.at(root_dir)
    require_workers(workers)
    origin = Origin.of(source, endpoint_url, aws_profile)
    states = survey(root, datasets, source_format)
    differences = list(_differences(origin, states)) if origin else []
    files = sorted((file for state in states for file in state.files), key=lambda file: -file.source.size)

    def check(file: FileState) -> tuple[SourceFile, str | None]:
        try:
            return file.source, check_raw(root, file.source, file.layout, quick=quick)
        except OSError as error:
            return file.source, explain(error)

    failures: dict[str, str] = {}
    with phase("Checking raw files", len(files)) as advance:
        for checked, problem in in_threads(check, files, workers or usable_cores()):
            failures |= {checked.name: problem} if problem else {}
            advance(1)
    logs = {state.name: list(_damaged_logs(state)) for state in states}
    hurt = [s for s in states if logs[s.name] or any(file.source.name in failures for file in s.files)]
    report = DownloadCheck(
        source=str(origin) if origin else None,
        files=len(files),
        bytes=sum(file.source.size for file in files if file.has_raw),
        discarded=sum(file.discarded and not file.has_raw for file in files),
        failed_files=tuple(sorted(failures)),
        seconds=round(time.perf_counter() - started, 2),
        next_command=refetch_command(hurt) if hurt else None,
        problems=(
            *differences,
            *(problem for found in logs.values() for problem in found),
            *(f"{name}: {problem}" for name, problem in sorted(failures.items())),
        ),
        warnings=tuple(
            f"{state.name} has no manifest, so a file that is missing cannot be noticed."
            for state in states
            if not state.manifest
        ),
    )
    report.save(root, "verify_download")
    return report


def _damaged_logs(state: DatasetState) -> Iterator[str]:
    for path in damaged_logs(state.root, state.ledger.logs) if state.ledger else ():
        yield f"{path}: the log is missing, or has changed since it was downloaded"


def _differences(origin: Origin, states: list[DatasetState]) -> Iterator[str]:
    held, store = {state.name: state for state in states}, origin.store()
    catalogue = read_catalogue(store, list(held), {state.name: state.layout for state in states}, None)
    yield from (f"{origin} has no manifest for {name}." for name in catalogue.unfinished)
    for offer in catalogue.offers:
        plan = plan_dataset(held[offer.dataset], offer, store, origin.flags())
        yield from (f"{offer.dataset}/{path}: {flaw}" for path, flaw in plan.ledger.flaws.items())
        listed = {file.source.path for file in plan.before.files}
        other = sorted(plan.pending | (listed - {file.path for file in offer.manifest.files}))
        if other := [*other, *plan.logs.changed]:
            yield (
                f"{offer.dataset} differs from {origin} in {len(other):,} files, such as {other[0]}. "
                "Run `download` to update it."
            )
