"""The names of jobs and sensors, and the runs that are under way."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cached_property

import dagster as dg

from snapshot_assets.core.machine import usable_cores
from snapshot_assets.core.paths import Root
from snapshot_assets.defs import partitions, tags
from snapshot_assets.defs.instance import history
from snapshot_assets.defs.partitions import FILE_CHECK, INDEXES, PARQUET, RAW, RELEASE, VERIFIED
from snapshot_assets.mirror.cycle import Request
from snapshot_assets.mirror.profiles import Profile
from snapshot_assets.state.survey import DatasetState

RELEASE_JOB = "begin_release"
FILES_JOB = "process_files"
VERIFY_JOB = "verify_files"
INDEX_JOB = "build_indexes"
INDEX_CHECK_JOB = "verify_indexes"
RELEASE_SENSOR = "release_sensor"
RECOVERY_SENSOR = "recovery_sensor"

INDEXING = "indexing"
OTHER = "other"
"""The strata of runs that work on no file partition."""
OTHER_MEMORY_MB = 2000

MIRROR_ASSETS = {RELEASE, RAW, PARQUET, VERIFIED, INDEXES}
_ACTIVE = [dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]
_ENDED = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]
_UNFINISHED = dg.RunsFilter(statuses=[dg.DagsterRunStatus.QUEUED, *_ACTIVE])


def selected(run: dg.DagsterRun) -> set[dg.AssetKey]:
    """The assets that were chosen for a run, or whose checks were."""
    return {check.asset_key for check in run.asset_check_selection or ()} | set(run.asset_selection or ())


def works_on_indexes(run: dg.DagsterRun) -> bool:
    return run.job_name in (INDEX_JOB, INDEX_CHECK_JOB) or INDEXES in selected(run)


def works_on_the_mirror(run: dg.DagsterRun) -> bool:
    """False for searches and the user's own runs."""
    ours = (RELEASE_JOB, FILES_JOB, VERIFY_JOB, INDEX_JOB, INDEX_CHECK_JOB)
    has_files = run.tags.get(tags.STRATUM, OTHER) != OTHER
    return has_files or run.job_name in ours or bool(selected(run) & MIRROR_ASSETS)


def files_of(run: dg.DagsterRun, order: Sequence[str]) -> Sequence[str]:
    """The files that a run works on. "Execute all" launches the check with no partition, for all of them."""
    checks_all = FILE_CHECK in (run.asset_check_selection or ()) and not run.asset_selection
    has_range = {tags.ONE_KEY, tags.FIRST_KEY} & run.tags.keys()
    return order if checks_all and not has_range else partitions.keys_of(run, order)


def memory_mb(run: dg.DagsterRun) -> int | None:
    """What the coordinator reserved for a run. A run that passed no coordinator has no figure."""
    return int(run.tags[tags.MEMORY]) if tags.MEMORY in run.tags else None


def active(instance: dg.DagsterInstance) -> list[dg.DagsterRun]:
    """The runs that hold a worker."""
    return list(instance.get_runs(dg.RunsFilter(statuses=_ACTIVE)))


def unfinished(instance: dg.DagsterInstance) -> list[dg.DagsterRun]:
    return list(instance.get_runs(_UNFINISHED))


def has_room_since(instance: dg.DagsterInstance, timestamp: float) -> bool:
    """Whether a run has ended since then, and none is queued to take its place."""
    # A worker's clock may be ahead of this one.
    since, now = datetime.fromtimestamp(timestamp, UTC), datetime.now(UTC)
    ended = dg.RunsFilter(statuses=_ENDED, updated_after=since, updated_before=now)
    queued = dg.RunsFilter(statuses=[dg.DagsterRunStatus.QUEUED])
    return bool(instance.get_run_ids(ended, limit=1)) and not instance.get_run_ids(queued, limit=1)


def share_of_cores(instance: dg.DagsterInstance, profile: Profile) -> int:
    """The cores of one run. With fewer runs than workers, as for one huge file, each gets several."""
    crowd = min(profile.max_workers, instance.get_runs_count(_UNFINISHED))
    return max(1, usable_cores() // max(1, crowd))


def run_request(request: Request) -> dg.RunRequest:
    if request.stage == "release":
        return dg.RunRequest(job_name=RELEASE_JOB)
    if request.stage == "files":
        return dg.RunRequest(job_name=FILES_JOB, tags=partitions.range_tags(request.names))
    config = {"ops": {"indexes": {"config": {"datasets": list(request.names)}}}}
    return dg.RunRequest(job_name=INDEX_JOB, run_config=config)


class MirrorRuns:
    """The runs that work on the mirror at one moment. It is the queue of a `Cycle`."""

    def __init__(self, instance: dg.DagsterInstance, root: Root) -> None:
        self.instance, self.root = instance, root
        self.runs = list(filter(works_on_the_mirror, unfinished(instance)))

    @cached_property
    def is_busy(self) -> bool:
        return bool(self.runs) or any(
            map(MIRROR_ASSETS.intersection, history.backfills_under_way(self.instance))
        )

    def register(self, datasets: Sequence[DatasetState]) -> list[str]:
        keys = [file.source.key for state in datasets for file in state.files]
        return partitions.register(self.instance, self.root, keys)

    def held(self, order: Sequence[str]) -> set[str]:
        return {key for run in self.runs for key in files_of(run, order)}

    def failed(self, order: Sequence[str]) -> set[str]:
        return partitions.having(self.instance, VERIFIED, order, dg.AssetPartitionStatus.FAILED)

    def queued(self) -> Counter[str]:
        waiting = (run for run in self.runs if run.status == dg.DagsterRunStatus.QUEUED)
        return Counter(run.tags.get(tags.STRATUM, OTHER) for run in waiting)

    def took_release(self) -> bool:
        return any(
            run.is_success for run in self.instance.get_runs(dg.RunsFilter(job_name=RELEASE_JOB), limit=1)
        )

    def last_run(self) -> str:
        return "".join(self.instance.get_run_ids(limit=1))
