"""Makes the UI show what is on the disk: work of the command line, damage, and the mirror's status."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence

import dagster as dg
import sqlalchemy

from snapshot_assets.core.files import changed_ns, locked
from snapshot_assets.core.remedies import worded_by
from snapshot_assets.defs import events, jobs, partitions, searches
from snapshot_assets.defs.instance import history
from snapshot_assets.defs.metadata import Metadata, latest_metadata, lines, tick
from snapshot_assets.defs.partitions import (
    EDGES,
    FILES,
    INDEX_CHECK,
    INDEXES,
    NODES,
    PARQUET,
    RAW,
    RELEASE,
    SEARCHES,
    STATUS,
    STATUS_CHECK,
    VERIFIED,
)
from snapshot_assets.defs.resources import Mirror
from snapshot_assets.defs.runs import MirrorRuns
from snapshot_assets.defs.status import severity_of, status_metadata, status_of
from snapshot_assets.defs.wording import DAGSTER
from snapshot_assets.index.freshness import index_status
from snapshot_assets.mirror.condition import is_broken
from snapshot_assets.mirror.retries import files_to_recheck
from snapshot_assets.state.causes import Cause, State
from snapshot_assets.state.steps import with_remedy
from snapshot_assets.state.survey import DatasetState, EmptyRootError, FileState

SENSOR = "disk_sensor"
SECONDS_IN_A_TICK = 2.5
IN_PASSING = (Cause.INTERRUPTED, Cause.UNVERIFIED, Cause.SWITCHING)
"""A command that is at work leaves these for moments."""
Status = dg.AssetPartitionStatus


def catch_up(instance: dg.DagsterInstance, mirror: Mirror, seconds: float = math.inf) -> "News":
    """Register the root's files and searches, and report what Dagster does not know."""
    news = News(instance, mirror, time.monotonic() + seconds)
    with locked(mirror.paths().locks / "dagster-catch-up.lock"), worded_by(DAGSTER):
        news.of_searches()
        news.of_mirror()
    return news


class News:
    """Compares the disk with what the UI shows, and reports the difference."""

    def __init__(self, instance: dg.DagsterInstance, mirror: Mirror, deadline: float) -> None:
        self.instance, self.mirror, self.deadline = instance, mirror, deadline
        self.count, self.has_more = 0, False

    def of_searches(self) -> None:
        names, known = searches.stored_searches(self.mirror), self.instance.get_dynamic_partitions(SEARCHES)
        if new := [name for name in names if name not in known]:
            self.instance.add_dynamic_partitions(SEARCHES, new)
        order = [*known, *new]
        shown = {
            asset: self._having(asset, order, Status.MATERIALIZED, Status.IN_PROGRESS)
            for asset in (NODES, EDGES)
        }
        folder = searches.searches_folder(self.mirror)
        for name in set(names) - (shown[NODES] & shown[EDGES]):
            self._report(
                made for made in searches.as_stored(folder / name) if name not in shown[made.asset_key]
            )
        gone = [
            (asset, name, f"The search in {folder / name} is gone.")
            for asset in shown
            for name in self._having(asset, order, Status.MATERIALIZED)
            if not (folder / name).exists()
        ]
        self._record([], gone)

    def of_mirror(self) -> None:
        instance, root = self.instance, self.mirror.paths()
        before = MirrorRuns(instance, root)
        datasets = self.mirror.survey()
        order, after = before.register(datasets), MirrorRuns(instance, root)
        files = [file for state in datasets for file in state.files]
        is_idle = not (before.is_busy or after.is_busy)
        if is_idle:
            partitions.forget_departed(instance, [file.source.key for file in files])
            self._if_changed(RELEASE, events.release_metadata(datasets))
        held = before.held(order) | after.held(order)
        self._of_files([file for file in files if file.source.key not in held], order, is_idle)
        if is_idle and not self.has_more:
            self._of_indexes(datasets)
        report = status_of(self.mirror)
        if self._if_changed(STATUS, status_metadata(report)):
            problem = lines(report.problems) or None
            self._report([events.finding(instance, problem, STATUS_CHECK, severity=severity_of(report))])

    def _of_files(self, files: Sequence[FileState], order: Sequence[str], is_idle: bool) -> None:
        """Report on as many as there is time for, and on those with bad news first."""
        done = {
            a: self._having(a, order, Status.MATERIALIZED, Status.IN_PROGRESS)
            for a in (RAW, PARQUET, VERIFIED)
        }
        taken = self._having(VERIFIED, order, Status.IN_PROGRESS)
        shown_red = {
            asset: self._having(asset, order, Status.FAILED) | taken for asset in (PARQUET, VERIFIED)
        }
        red = shown_red[VERIFIED]
        green = done[VERIFIED] - red
        findings: list[dg.AssetCheckEvaluation] = []
        failed: list[tuple[dg.AssetKey, str, str]] = []
        for file in sorted(files, key=lambda file: file.cause is None):
            key, receipt = file.source.key, file.receipt
            if time.monotonic() > self.deadline and (self.count or failed):
                self.has_more = True
                break
            if file.state is not State.MISSING and key not in done[RAW]:
                self._report([events.raw_file(file)])
            is_outdated = is_idle and key in green and file.cause not in (None, *IN_PASSING)
            to_turn = [asset for asset, keys in shown_red.items() if key not in keys]
            if (is_broken(file) or is_outdated) and to_turn:
                problem = f"{file.source.name}: {with_remedy(file)}"
                findings.append(events.finding(self.instance, problem, partition=key))
                failed += [(asset, key, problem) for asset in to_turn]
            if receipt and file.is_converted and key not in done[PARQUET]:
                self._report([events.parquet_file(file, receipt)])
            if receipt and file.cause is None and key not in done[VERIFIED]:
                self._report([events.verified_file(file, receipt)])
                passed = events.finding(self.instance, None, partition=key)
                if key in red or not self._was_stored(passed):
                    findings.append(passed)
        self._record(findings, failed)

    def _was_stored(self, finding: dg.AssetCheckEvaluation) -> bool:
        try:
            self._report([finding])
        except sqlalchemy.exc.IntegrityError:  # the partition has a finding outside a run already
            return False
        return True

    def _of_indexes(self, datasets: Sequence[DatasetState]) -> None:
        statuses = [index_status(state) for state in datasets]
        stale = [status.reason for status in statuses if not status.fresh]
        if not stale:
            self._if_changed(INDEXES, events.index_metadata(datasets))
        latest = history.latest_finding(self.instance, INDEX_CHECK)
        is_red = latest is not None and not latest.passed
        if stale and not is_red and any(status.built for status in statuses):
            self._report([events.finding(self.instance, lines(stale), INDEX_CHECK)])
        elif not stale and is_red and latest and "Reason" in latest.metadata:  # only what was found here
            self._report([events.finding(self.instance, None, INDEX_CHECK)])

    def _having(self, asset: dg.AssetKey, order: Sequence[str], *wanted: Status) -> set[str]:
        return partitions.having(self.instance, asset, order, *wanted) if order else set()

    def _if_changed(self, asset: dg.AssetKey, metadata: Metadata) -> bool:
        if latest_metadata(self.instance, asset).get(events.FINGERPRINT) == metadata[events.FINGERPRINT]:
            return False
        self._report([dg.AssetMaterialization(asset, metadata=metadata)])
        return True

    def _report(self, news: Iterable[events.Event]) -> None:
        for event in news:
            self.instance.report_runless_asset_event(event)
            self.count += 1

    def _record(
        self, findings: Sequence[dg.AssetCheckEvaluation], failed: Sequence[tuple[dg.AssetKey, str, str]]
    ) -> None:
        if findings or failed:
            history.record_findings(self.instance, findings, failed)
            self.count += len(findings) + len(failed)


@dg.sensor(
    name=SENSOR,
    job=jobs.verify_files,
    minimum_interval_seconds=15,
    default_status=dg.DefaultSensorStatus.RUNNING,
    description="Shows what is on the disk: work of the command line, finished searches, damage, and "
    "mirror_status. It verifies a Parquet file that has been written to, and repairs nothing.",
)
def disk_sensor(
    context: dg.SensorEvaluationContext, mirror: Mirror
) -> Iterator[dg.RunRequest | dg.SkipReason]:
    instance, root = context.instance, mirror.paths()
    with tick(context, SENSOR, root):
        try:
            count = catch_up(instance, mirror, SECONDS_IN_A_TICK).count
        except EmptyRootError:
            yield dg.SkipReason(
                "The root holds no release yet. Choose Materialize all, or switch on release_sensor."
            )
            return
        doubtful = [] if MirrorRuns(instance, root).is_busy else files_to_recheck(mirror.survey())
    if doubtful:
        outputs = (
            root.parquet / f.source.dataset / out.path
            for f in doubtful
            if f.receipt
            for out in f.receipt.outputs
        )
        version = str(max(changed_ns(path.stat()) for path in outputs))
        keys = {file.source.key for file in doubtful}
        yield from jobs.verifications(list(instance.get_dynamic_partitions(FILES)), keys, version)
    else:
        yield dg.SkipReason(
            f"Reported {count:,} events from the disk." if count else "Nothing new on the disk."
        )
