"""The jobs, and the schedule that verifies stored files again."""

from collections.abc import Iterator

import dagster as dg

from snapshot_assets.defs import runs, tags
from snapshot_assets.defs.instance.switches import is_on
from snapshot_assets.defs.metadata import library_call, lines
from snapshot_assets.defs.partitions import (
    EDGES,
    FILE_CHECK,
    INDEXES,
    NODES,
    PARQUET,
    RAW,
    RELEASE,
    VERIFIED,
    range_tags,
)
from snapshot_assets.defs.resources import Mirror
from snapshot_assets.defs.runs import RECOVERY_SENSOR
from snapshot_assets.index.freshness import unindexed
from snapshot_assets.mirror.batches import batches
from snapshot_assets.mirror.cycle import Scope
from snapshot_assets.mirror.retries import files_to_repair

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


@dg.op(
    description=f"Find what has failed, in a run or on the command line, and hand it to {RECOVERY_SENSOR}."
)
def request_repairs(context: dg.OpExecutionContext, mirror: Mirror) -> None:
    queue = runs.MirrorRuns(context.instance, mirror.paths())
    with library_call(context.log):
        datasets = mirror.survey()
        failed = files_to_repair(datasets, queue.failed(queue.register(datasets)))
        unpublished = unindexed(datasets)
    waiting = sum(file.cause is not None for state in datasets for file in state.files)
    if not (failed or unpublished):
        rest = f" {waiting:,} have yet to be done: choose Materialize all." if waiting else ""
        context.log.info(f"No file has failed.{rest}")
        return
    if not is_on(context.instance, RECOVERY_SENSOR, by_default=True):
        raise dg.Failure(
            f"{RECOVERY_SENSOR} launches the repairs. Switch it on under Automation, and try again."
        )
    context.instance.add_run_tags(context.run_id, {tags.FOLLOW_UP: Scope.REPAIR.value})
    names = lines([file.source.name for file in failed])
    context.log.info(
        f"{RECOVERY_SENSOR} now repairs {len(failed):,} files, and then builds the indexes.\n{names}"
    )


@dg.job(description="Repair every failed file and no other, and publish what is then whole.")
def repair_failed() -> None:
    request_repairs()


def verifications(order: list[str], keys: set[str], version: str = "") -> Iterator[dg.RunRequest]:
    """Runs that verify these files, behind other work. Those with a `version` are requested only once."""
    for batch in batches(order, keys, MOST_BYTES_TO_VERIFY_IN_A_RUN):
        run_key = f"{batch[0]}/{version}" if version else None
        yield dg.RunRequest(run_key, tags={**range_tags(batch), tags.PRIORITY: "-1"})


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
        order = runs.MirrorRuns(context.instance, mirror.paths()).register(datasets)
    stored = {file.source.key for state in datasets for file in state.files if file.is_converted}
    if not stored:
        yield dg.SkipReason("No file has been converted yet.")
    yield from verifications(order, stored)
