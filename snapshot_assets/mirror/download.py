"""`download` and `verify_download`."""

import time
from collections.abc import Iterable, Iterator
from typing import ClassVar

from msgspec.structs import replace

from snapshot_assets.core.errors import explain
from snapshot_assets.core.machine import usable_cores
from snapshot_assets.core.paths import Root, StrPath
from snapshot_assets.core.progress import phase
from snapshot_assets.core.remedies import SHELL, command, worded_by
from snapshot_assets.core.report import Figure, Report
from snapshot_assets.core.settings import require_workers
from snapshot_assets.core.text import human_bytes
from snapshot_assets.core.threads import in_threads
from snapshot_assets.index.kept import refuse_release_folder
from snapshot_assets.mirror.logs import damaged_logs
from snapshot_assets.mirror.plan import plan_dataset
from snapshot_assets.mirror.profiles import load_profile
from snapshot_assets.mirror.raw_check import check_raw
from snapshot_assets.mirror.report import MirrorReport, PlanReport
from snapshot_assets.mirror.runner import run
from snapshot_assets.mirror.update import begin_update
from snapshot_assets.source.manifest import SourceFile
from snapshot_assets.source.offers import read_offers
from snapshot_assets.source.origin import OPENALEX_BUCKET, Origin
from snapshot_assets.source.transfer import CONNECTIONS
from snapshot_assets.state.goal import Goal, Step
from snapshot_assets.state.receipts import file_lock
from snapshot_assets.state.settings import read_settings
from snapshot_assets.state.steps import update_command
from snapshot_assets.state.survey import DatasetState, FileState, inspect, survey


def download(
    root_dir: StrPath,
    datasets: Iterable[str] = (),
    *,
    source: StrPath | None = None,
    endpoint_url: str | None = None,
    aws_profile: str | None = None,
    source_format: str | None = None,
    columns: str | Iterable[str] | None = None,
    discard_raw: bool | None = None,
    accept_shrink: bool = False,
    dry_run: bool = False,
    workers: int | None = None,
) -> MirrorReport | PlanReport:
    """Fetch the files that are new or changed at `source`: by default the root's own, or OpenAlex's bucket.

    With `discard_raw`, which needs a source, each file is also converted and verified, and then removed.
    With fewer `columns` it is converted too, since those are read straight from the source's Parquet.
    """
    require_workers(workers)
    goal = Goal.of(
        root_dir,
        datasets,
        source=source
        or read_settings(Root.at(root_dir)).source
        or (None if discard_raw else OPENALEX_BUCKET),
        endpoint_url=endpoint_url,
        aws_profile=aws_profile,
        source_format=source_format,
        columns=columns,
        discard_raw=discard_raw,
        accept_shrink=accept_shrink,
    )
    converts = Step.DISCARD in goal.steps or not goal.settings.kept("works").is_all
    goal = goal if converts else goal.limited_to(Step.DOWNLOAD)
    if dry_run:
        return begin_update(goal, dry_run=True).as_plan()
    result = run(goal, load_profile(workers=workers), 1) if converts else run(goal, workers or CONNECTIONS)
    report = result.report()
    if report.ok and (result.outcomes or report.changes):
        with worded_by(SHELL):
            report = replace(report, next_command=update_command(goal.root, goal.datasets))
    if result.outcomes:
        report.save(goal.root, "download")
    return report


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
    refuse_release_folder(root)
    goal = Goal.of(root, datasets, source=source, endpoint_url=endpoint_url, aws_profile=aws_profile)
    origin, datasets = goal.origin, goal.datasets
    states = survey(root, datasets, source_format)
    differences = list(_differences(origin, states)) if origin else []
    files = sorted((file for state in states for file in state.files), key=lambda file: -file.source.size)

    def check(file: FileState) -> tuple[SourceFile, str | None]:
        try:
            with file_lock(root, file.source.dataset, file.source.path):
                return file.source, check_raw(inspect(root, file.source, file.layout), quick=quick)
        except OSError as error:
            return file.source, explain(error)

    failures: dict[str, str] = {}
    with phase("Checking raw files", len(files)) as advance:
        for checked, problem in in_threads(check, files, workers or usable_cores()):
            failures |= {checked.name: problem} if problem else {}
            advance(1)
    logs = {state.name: list(damaged_logs(state)) for state in states}
    hurt = [s.name for s in states if logs[s.name] or any(f.source.name in failures for f in s.files)]
    with worded_by(SHELL):
        mend = update_command(root, hurt, with_source=True) if hurt else None
    report = DownloadCheck(
        source=str(origin) if origin else None,
        files=len(files),
        bytes=sum(file.source.size for file in files if file.has_raw),
        discarded=sum(file.discarded and not file.has_raw for file in files),
        failed_files=tuple(sorted(failures)),
        seconds=round(time.perf_counter() - started, 2),
        next_command=mend,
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


def _differences(origin: Origin, states: list[DatasetState]) -> Iterator[str]:
    held, store = {state.name: state for state in states}, origin.store()
    offers = read_offers(store, list(held), {state.name: state.layout for state in states}, None)
    yield from (f"{origin} has no manifest for {name}." for name in offers.unfinished)
    for offer in offers.whole:
        plan = plan_dataset(held[offer.dataset], offer, store)
        yield from (f"{offer.dataset}/{path}: {flaw}" for path, flaw in plan.ledger.flaws.items())
        listed = {file.source.path for file in plan.before.files}
        other = sorted(plan.pending | (listed - {file.path for file in offer.manifest.files}))
        if other := [*other, *plan.logs.changed]:
            yield (
                f"{offer.dataset} differs from {origin} in {len(other):,} files, such as {other[0]}. "
                f"Run `{command('download')}` to update it."
            )
