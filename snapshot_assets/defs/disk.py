"""The disk is the truth. This tells Dagster of what happened there without it, as on the command line."""

import math
import time
from collections.abc import Iterator, Sequence
from functools import cached_property

import dagster as dg
from dagster._core.storage.asset_check_execution_record import AssetCheckExecutionRecordStatus as CheckStatus
from dagster._core.storage.partition_status_cache import AssetPartitionStatus

from snapshot_assets.core.errors import SnapshotError
from snapshot_assets.core.files import locked
from snapshot_assets.core.paths import Root
from snapshot_assets.defs import events, runs
from snapshot_assets.defs.events import Event
from snapshot_assets.defs.metadata import Metadata
from snapshot_assets.defs.partitions import (
    FILE_CHECK,
    INDEXES,
    PARQUET,
    RAW,
    RELEASE,
    VERIFIED,
    file_partitions,
    forget_departed,
    keys_of,
    register,
)
from snapshot_assets.defs.resources import Mirror
from snapshot_assets.state.survey import DatasetState, FileState, State

SECONDS_IN_A_TICK = 2.5
FINDINGS_JOB = "found_on_disk"


def catch_up(
    instance: dg.DagsterInstance, mirror: Mirror, seconds: float = math.inf, patient: bool = True
) -> int:
    """Register the root's files, and report what Dagster does not know yet. Returns the number of events."""
    deadline, root = time.monotonic() + seconds, mirror.paths()
    busy = runs.changing_the_mirror(instance)
    datasets = mirror.survey()
    order = register(instance, root, datasets)
    busy += runs.changing_the_mirror(instance)
    if not busy:
        forget_departed(instance, datasets)
    held = {key for run in busy for key in keys_of(run, order)}
    files = [file for state in datasets for file in state.files if file.source.key not in held]
    with locked(root.locks / "dagster-catch-up.lock", busy=None if patient else "`ui` is catching up."):
        shown = Shown(instance, order)
        if not busy:
            shown.add(_if_changed(instance, RELEASE, events.release_metadata(datasets)))
        for file in files:
            if time.monotonic() > deadline:
                return shown.added
            shown.add(shown.news_of(root, file))
        if not busy:
            shown.add(_news_of_indexes(instance, datasets))
    return shown.added


class Shown:
    """The state of each file as the UI shows it."""

    def __init__(self, instance: dg.DagsterInstance, order: Sequence[str]) -> None:
        self.instance, self.added = instance, 0
        self.done = {asset: self._done(asset, order) for asset in (RAW, PARQUET, VERIFIED)}
        checks = instance.event_log_storage.get_asset_check_partition_info([FILE_CHECK])
        self.checks = {check.partition_key: check.latest_execution_status for check in checks}

    def add(self, news: Iterator[Event]) -> None:
        for event in news:
            self.added += 1
            if isinstance(event, dg.AssetCheckEvaluation) and event.partition in self.checks:
                kind = dg.DagsterEventType.ASSET_CHECK_EVALUATION.value
                finding = dg.DagsterEvent(kind, FINDINGS_JOB, event_specific_data=event)
                self.instance.report_dagster_event(finding, self._run_id)
            else:
                self.instance.report_runless_asset_event(event)

    @cached_property
    def _run_id(self) -> str:
        """Dagster can store only one finding for a partition outside a run, so later ones get a run."""
        return self.instance.add_run(dg.DagsterRun(FINDINGS_JOB, status=dg.DagsterRunStatus.SUCCESS)).run_id

    def _done(self, asset: dg.AssetKey, order: Sequence[str]) -> set[str]:
        statuses = self.instance.get_status_by_partition(asset, order, file_partitions) or {}
        done = (AssetPartitionStatus.MATERIALIZED, AssetPartitionStatus.IN_PROGRESS)
        return {key for key, status in statuses.items() if status in done}

    def news_of(self, root: Root, file: FileState) -> Iterator[Event]:
        key, receipt = file.source.key, file.receipt
        if file.state != State.MISSING and key not in self.done[RAW]:
            yield events.raw_file(file)
        if file.state == State.FAILED and self.checks.get(key) != CheckStatus.FAILED:
            yield events.check(self.instance, key, file.reason)
        if receipt is None or file.state not in (State.CONVERTED, State.VERIFIED):
            return
        if converted := key not in self.done[PARQUET]:
            yield events.parquet_file(root, file.source, receipt)
        if file.state == State.VERIFIED:
            if converted or self.checks.get(key) != CheckStatus.SUCCEEDED:
                yield events.check(self.instance, key, None)
            if key not in self.done[VERIFIED]:
                yield events.verified_file(file.source, receipt)


def _news_of_indexes(instance: dg.DagsterInstance, datasets: Sequence[DatasetState]) -> Iterator[Event]:
    from snapshot_assets.index.freshness import index_status

    if all(index_status(state).fresh for state in datasets):
        yield from _if_changed(instance, INDEXES, events.index_metadata(datasets))


def _if_changed(instance: dg.DagsterInstance, asset: dg.AssetKey, metadata: Metadata) -> Iterator[Event]:
    latest = instance.get_latest_materialization_event(asset)
    known = latest.asset_materialization.metadata if latest and latest.asset_materialization else {}
    if events.FINGERPRINT not in known or known[events.FINGERPRINT].value != metadata[events.FINGERPRINT]:
        yield dg.AssetMaterialization(asset, metadata=metadata)


@dg.sensor(
    minimum_interval_seconds=30,
    default_status=dg.DefaultSensorStatus.RUNNING,
    description="Registers the files in the root, and shows work of the command line as done. Starts no run.",
)
def disk_sensor(context: dg.SensorEvaluationContext, mirror: Mirror) -> dg.SkipReason:
    try:
        count = catch_up(context.instance, mirror, SECONDS_IN_A_TICK, patient=False)
    except SnapshotError as error:
        return dg.SkipReason(str(error))
    return dg.SkipReason(f"Reported {count:,} events from the disk." if count else "Nothing new on the disk.")
