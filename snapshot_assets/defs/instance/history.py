"""Reads and writes the parts of Dagster's history that it offers no public way to."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

import dagster as dg

# Without it, the UI leaves a finding out of the asset's status.
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationTargetMaterializationData,
)

# A partition shows as failed only if a failed run had planned it.
from dagster._core.events import AssetMaterializationPlannedData

# `get_backfills` is the only way to learn that more runs are coming.
from dagster._core.execution.backfill import BulkActionsFilter, BulkActionStatus

from snapshot_assets.defs.tags import BACKFILL, FIRST_KEY, LAST_KEY, STRATUM

FINDINGS_JOB = "found_on_disk"
RECORDS_IN_A_QUERY = 500

Target = AssetCheckEvaluationTargetMaterializationData


def check_target(
    instance: dg.DagsterInstance, asset: dg.AssetKey, partition: str | None = None
) -> Target | None:
    """The latest materialization, as a check's finding names it."""
    wanted = dg.AssetRecordsFilter(asset, asset_partitions=[partition] if partition else None)
    return next(map(_target, instance.fetch_materializations(wanted, limit=1).records), None)


def check_targets(
    instance: dg.DagsterInstance, asset: dg.AssetKey, partitions: set[str]
) -> dict[str | None, Target]:
    """`check_target` of each partition that has one, in a few queries."""
    latest = instance.get_latest_storage_id_by_partition(asset, dg.DagsterEventType.ASSET_MATERIALIZATION)
    ids = [latest[partition] for partition in partitions & latest.keys()]
    targets = {}
    for start in range(0, len(ids), RECORDS_IN_A_QUERY):
        wanted = dg.AssetRecordsFilter(asset, storage_ids=ids[start : start + RECORDS_IN_A_QUERY])
        for record in instance.fetch_materializations(wanted, limit=RECORDS_IN_A_QUERY).records:
            targets[record.partition_key] = _target(record)
    return targets


def _target(record: dg.EventLogRecord) -> Target:
    return Target(storage_id=record.storage_id, run_id=record.run_id, timestamp=record.timestamp)


def latest_finding(instance: dg.DagsterInstance, check: dg.AssetCheckKey) -> dg.AssetCheckEvaluation | None:
    record = instance.event_log_storage.get_latest_asset_check_execution_by_key([check]).get(check)
    finding = record.evaluation if record else None
    return finding if isinstance(finding, dg.AssetCheckEvaluation) else None


def record_findings(
    instance: dg.DagsterInstance,
    findings: Iterable[dg.AssetCheckEvaluation],
    failed: Sequence[tuple[dg.AssetKey, str, str]] = (),
) -> None:
    """Store findings, and show each `failed` asset and partition as such, with its reason.

    They get a run that no process executes: outside one, Dagster stores one finding for a partition at most.
    """
    status = dg.DagsterRunStatus.FAILURE if failed else dg.DagsterRunStatus.SUCCESS
    run = instance.add_run(dg.DagsterRun(FINDINGS_JOB, tags={STRATUM: "other"}, status=status))

    def store(kind: dg.DagsterEventType, data: object, message: str | None) -> None:
        event = dg.DagsterEvent(kind.value, FINDINGS_JOB, event_specific_data=data, message=message)  # type: ignore[arg-type]
        instance.report_dagster_event(event, run.run_id)

    for asset, partition, reason in failed:
        planned = AssetMaterializationPlannedData(asset, partition=partition)
        store(dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED, planned, reason)
    for finding in findings:
        store(dg.DagsterEventType.ASSET_CHECK_EVALUATION, finding, finding.description)


def backfills_under_way(instance: dg.DagsterInstance) -> list[set[dg.AssetKey]]:
    """The assets of each."""
    wanted = BulkActionsFilter(statuses=[BulkActionStatus.REQUESTED])
    return [set(backfill.asset_selection or ()) for backfill in instance.get_backfills(wanted)]


def assets_of_backfill(instance: dg.DagsterInstance, run: dg.DagsterRun) -> set[dg.AssetKey]:
    """What the run's backfill is to materialize. A run of none has none."""
    backfill = instance.get_backfill(run.tags[BACKFILL]) if BACKFILL in run.tags else None
    return set(backfill.asset_selection or ()) if backfill else set()


def count_apart(instance: dg.DagsterInstance, run: dg.DagsterRun, passed: Mapping[str, bool]) -> None:
    """Make the page of a job's backfill count only the failed files of a failing run as failed.

    It gives each partition the status of its run. So the run keeps its first range of failures, and each
    other range of `passed`, which is in the partitions' order, gets a record of its own.
    """
    backfill = instance.get_backfill(run.tags[BACKFILL]) if BACKFILL in run.tags else None
    if backfill is None or backfill.is_asset_backfill:
        return
    ranges = [(good, list(keys)) for good, keys in groupby(passed, passed.__getitem__)]
    own = next(keys for good, keys in ranges if not good)
    for good, keys in ranges:
        tags = {FIRST_KEY: keys[0], LAST_KEY: keys[-1]}
        if keys is own:
            instance.add_run_tags(run.run_id, tags)
        else:
            status = dg.DagsterRunStatus.SUCCESS if good else dg.DagsterRunStatus.FAILURE
            instance.add_run(dg.DagsterRun(run.job_name, tags={**run.tags, **tags}, status=status))
