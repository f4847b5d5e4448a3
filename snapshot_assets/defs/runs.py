"""The jobs' names, the tags on runs, and which runs are under way."""

import dagster as dg
from dagster._core.storage.dagster_run import ACTIVE_RUN_STATUSES

from snapshot_assets.core.machine import usable_cores
from snapshot_assets.defs.partitions import INDEXES
from snapshot_assets.mirror.profiles import Profile

RELEASE_JOB = "begin_release"
FILES_JOB = "process_files"
VERIFY_JOB = "verify_files"
INDEX_JOB = "build_indexes"
INDEX_CHECK_JOB = "verify_indexes"

STRATUM_TAG = "snapshot_assets/stratum"
MEMORY_TAG = "snapshot_assets/memory_mb"
PRIORITY_TAG = "dagster/priority"

INDEXING = "indexing"
OTHER = "other"
"""The strata of runs that work on no file partition."""
OTHER_MEMORY_MB = 2000

_UNFINISHED = dg.RunsFilter(statuses=[dg.DagsterRunStatus.QUEUED, *ACTIVE_RUN_STATUSES])


def works_on_indexes(run: dg.DagsterRun) -> bool:
    selected = {check.asset_key for check in run.asset_check_selection or ()} | set(run.asset_selection or ())
    return run.job_name in (INDEX_JOB, INDEX_CHECK_JOB) or INDEXES in selected


def memory_mb(run: dg.DagsterRun) -> int | None:
    """What the coordinator reserved for a run. A run that passed no coordinator has no figure."""
    return int(run.tags[MEMORY_TAG]) if MEMORY_TAG in run.tags else None


def active(instance: dg.DagsterInstance) -> list[dg.DagsterRun]:
    """The runs that hold a worker."""
    return list(instance.get_runs(dg.RunsFilter(statuses=ACTIVE_RUN_STATUSES)))


def unfinished(instance: dg.DagsterInstance) -> list[dg.DagsterRun]:
    return list(instance.get_runs(_UNFINISHED))


def share_of_cores(instance: dg.DagsterInstance, profile: Profile) -> int:
    """The threads of one run. With fewer runs than workers, as for one huge file, each gets several."""
    crowd = min(profile.max_workers, instance.get_runs_count(_UNFINISHED))
    return max(1, usable_cores() // max(1, crowd))


def changing_the_mirror(instance: dg.DagsterInstance) -> list[dg.DagsterRun]:
    """Unfinished runs, but for searches and the user's own."""
    runs = unfinished(instance)
    return [run for run in runs if run.tags.get(STRATUM_TAG) != OTHER or run.job_name == RELEASE_JOB]
