"""The jobs, and the schedule that verifies stored files again."""

import time
from collections.abc import Iterator

import dagster as dg
from dagster._core.definitions.assets.graph.asset_graph_subset import AssetGraphSubset
from dagster._core.execution.backfill import PartitionBackfill
from dagster._core.storage.partition_status_cache import AssetPartitionStatus
from dagster._core.utils import make_new_backfill_id

from snapshot_assets.defs import runs
from snapshot_assets.defs.metadata import library_call
from snapshot_assets.defs.partitions import (
    EDGES,
    FILE_CHECK,
    INDEXES,
    NODES,
    PARQUET,
    RAW,
    RELEASE,
    VERIFIED,
    batches,
    file_partitions,
    range_tags,
    register,
)
from snapshot_assets.defs.resources import Mirror
from snapshot_assets.state.survey import State

MOST_BYTES_TO_VERIFY_IN_A_RUN = 20e9

begin_release = dg.define_asset_job(
    runs.RELEASE_JOB, [RELEASE], description="Take the newest release's manifests, and register its files."
)
process_files = dg.define_asset_job(
    runs.FILES_JOB, [RAW, PARQUET, VERIFIED], description="Download, convert and verify files."
)
verify_files = dg.define_asset_job(
    runs.VERIFY_JOB,
    dg.AssetSelection.assets(VERIFIED) | dg.AssetSelection.checks(FILE_CHECK),
    description="Read stored Parquet files back and verify them again.",
)
build_indexes = dg.define_asset_job(runs.INDEX_JOB, [INDEXES], description="Build and check the indexes.")
verify_indexes = dg.define_asset_job(
    runs.INDEX_CHECK_JOB,
    dg.AssetSelection.checks_for_assets(INDEXES),
    description="Check the indexes against the Parquet.",
)
snowball = dg.define_asset_job(
    "snowball",
    [NODES, EDGES],
    description="Search from keypapers. Add a partition to name the search.",
)


@dg.op(description="Launch a backfill of the files that failed, in a run or on the command line.")
def backfill_failed_files(context: dg.OpExecutionContext, mirror: Mirror) -> None:
    instance = context.instance
    with library_call(context.log):
        datasets = mirror.survey()
        order = register(instance, mirror.paths(), datasets)
    shown = instance.get_status_by_partition(VERIFIED, order, file_partitions) or {}
    failed = [
        file.source.key
        for state in datasets
        for file in state.files
        if file.state in (State.FAILED, State.STALE)
        or shown.get(file.source.key) == AssetPartitionStatus.FAILED
    ]
    if not failed:
        context.log.info("No file has failed.")
        return
    subset = file_partitions.empty_subset().with_partition_keys(failed)
    backfill = PartitionBackfill.from_asset_graph_subset(
        backfill_id=make_new_backfill_id(),
        backfill_timestamp=time.time(),
        tags={},
        dynamic_partitions_store=instance,
        asset_graph_subset=AssetGraphSubset(dict.fromkeys((RAW, PARQUET, VERIFIED), subset)),  # type: ignore[call-arg]
        title="Repair failed files",
        description=None,
        run_config=None,
    )
    instance.add_backfill(backfill)
    context.log.info(f"Backfill {backfill.backfill_id} repairs {len(failed):,} files.")


@dg.job(description="Repair every failed file, and no other.")
def repair_failed() -> None:
    backfill_failed_files()


@dg.schedule(
    job=verify_files,
    cron_schedule="0 3 * * 0",
    description="Verifies every stored file again, so that damage on the disk is found.",
)
def weekly_verification(
    context: dg.ScheduleEvaluationContext, mirror: Mirror
) -> Iterator[dg.RunRequest | dg.SkipReason]:
    with library_call(context.log):
        datasets = mirror.survey()
        order = register(context.instance, mirror.paths(), datasets)
    stored = {file.source.key for state in datasets for file in state.having(State.VERIFIED, State.CONVERTED)}
    if not stored:
        yield dg.SkipReason("No file has been converted yet.")
    for batch in batches(order, stored, MOST_BYTES_TO_VERIFY_IN_A_RUN):
        yield dg.RunRequest(tags={**range_tags(batch), runs.PRIORITY_TAG: "-1"})
