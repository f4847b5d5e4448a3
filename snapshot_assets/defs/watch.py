"""The release sensor. It goes round a cycle: manifests, files, indexes, rest.

What is left to do is read from the disk each time. The cursor only says where in the cycle it is.
"""

import time
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Literal

import dagster as dg
import msgspec

from snapshot_assets.core.errors import SnapshotError, explain
from snapshot_assets.defs import events, runs
from snapshot_assets.defs.files import begin
from snapshot_assets.defs.jobs import begin_release, build_indexes, process_files
from snapshot_assets.defs.partitions import batches, keys_of, range_tags, register, size_of
from snapshot_assets.defs.resources import Mirror, Performance, Source
from snapshot_assets.index import freshness
from snapshot_assets.mirror.profiles import MB, Profile, Stratum
from snapshot_assets.mirror.update import Update
from snapshot_assets.state.goal import Goal
from snapshot_assets.state.steps import next_steps
from snapshot_assets.state.survey import FileState, State

SENSOR = "release_sensor"
MOST_BYTES_IN_A_BATCH = 256 * MB
# Dagster stores several events for each file of a requested run, so a tick tops up the queue and no more.
MOST_FILES_IN_A_TICK = 100
MOST_RUNS_IN_A_TICK = 8
FIRST_RETRY_SECONDS = 15
LONGEST_RETRY_SECONDS = 6 * 3600


class Cursor(msgspec.Struct, omit_defaults=True):
    stage: Literal["rest", "release", "files", "indexes"] = "rest"
    reached: dict[str, str] = {}
    """For each stratum, the last key that this cycle has requested."""
    look_at: float = 0
    last_run: str = ""
    """A newer run than this may have changed the disk, which ends the rest."""
    reason: str = ""
    stuck: str = ""
    """A digest of what the last cycle left undone. That waits for `retry_at`, and other work does not."""
    retry_at: float = 0
    failures: int = 0


def release_sensor(switched_on: bool) -> dg.SensorDefinition:
    @dg.sensor(
        name=SENSOR,
        jobs=[begin_release, process_files, build_indexes],
        minimum_interval_seconds=5,
        default_status=dg.DefaultSensorStatus.RUNNING if switched_on else dg.DefaultSensorStatus.STOPPED,
        description="Keeps the mirror current: each release is downloaded, converted, verified and indexed.",
    )
    def sensor(
        context: dg.SensorEvaluationContext, mirror: Mirror, source: Source, performance: Performance
    ) -> dg.SensorResult:
        cursor = msgspec.json.decode(context.cursor or "{}", type=Cursor)
        cycle = Cycle(context.instance, cursor, mirror, source, performance)
        try:
            requests = cycle.advance()
        except (SnapshotError, OSError) as error:
            requests = cycle.stopped_by(explain(error))
            context.log.error(cursor.reason)
        return dg.SensorResult(
            run_requests=requests,
            skip_reason=None if requests else cursor.reason,
            cursor=msgspec.json.encode(cursor).decode(),
        )

    return sensor


def wake(instance: dg.DagsterInstance) -> None:
    """Make the sensor look afresh at its next tick, as it should after a restart."""
    for state in instance.all_instigator_state():
        if state.instigator_name == SENSOR and (data := state.sensor_instigator_data):
            instance.update_instigator_state(state.with_data(data._replace(cursor=None)))


class Cycle:
    def __init__(
        self,
        instance: dg.DagsterInstance,
        cursor: Cursor,
        mirror: Mirror,
        source: Source,
        performance: Performance,
    ) -> None:
        self.instance, self.cursor = instance, cursor
        self.mirror, self.source, self.performance = mirror, source, performance
        self.root = mirror.paths()
        self.busy = runs.changing_the_mirror(instance)

    def advance(self) -> list[dg.RunRequest]:
        cursor = self.cursor
        if cursor.stage == "files" and (requests := self._more_files()):
            return requests
        if self.busy:
            cursor.reason = f"Waiting for {len(self.busy):,} runs to end."
            return []
        if cursor.stage == "files" and (requests := self._indexes()):
            return requests
        if cursor.stage == "release":
            # Files wait for their manifests: a release that was refused must not be converted.
            return self._files() if self._release_was_taken() else self._look(after_cycle=True)
        if cursor.stage != "rest":
            return self._look(after_cycle=True)
        if time.time() < cursor.look_at and cursor.last_run == self._last_run():
            return []
        return self._look(after_cycle=False)

    def stopped_by(self, problem: str) -> list[dg.RunRequest]:
        return self._rest(f"Stopped: {problem}", min(60, self.source.seconds_between_polls()))

    def _look(self, after_cycle: bool) -> list[dg.RunRequest]:
        cursor, poll = self.cursor, self.source.seconds_between_polls()
        update = begin(self.mirror, self.source, dry_run=True)
        unindexed = freshness.unindexed(update.datasets)
        left = [file for state in update.datasets for file in state.files if self._is_left(file)]
        if not (update.switches or update.problems or left or unindexed):
            cursor.stuck, cursor.failures = "", 0
            newest = max(state.release for state in update.datasets)
            return self._rest(f"Nothing new: release {newest} is verified and indexed.", poll)

        versions = [(file.source.key, update.version(file)) for file in left]
        work = events.digest([update.switches and update.changes, versions, unindexed])
        if after_cycle:
            cursor.failures = cursor.failures + 1 if work == cursor.stuck else 0
            wait = min(LONGEST_RETRY_SECONDS, FIRST_RETRY_SECONDS * 4**cursor.failures)
            cursor.stuck, cursor.retry_at = work, time.time() + wait
        if work == cursor.stuck and time.time() < cursor.retry_at:
            reason = f"{_left_undone(update, left)} The next attempt is at {_clock(cursor.retry_at)}."
            return self._rest(reason, min(poll, cursor.retry_at - time.time()))
        if not (update.switches or update.problems or after_cycle):
            return self._files()
        cursor.stage = "release"
        return [dg.RunRequest(job_name=runs.RELEASE_JOB)]

    def _is_left(self, file: FileState) -> bool:
        return file.state != State.VERIFIED or bool(next_steps(file, self._goal))

    @cached_property
    def _goal(self) -> Goal:
        return self.source.goal(self.mirror)

    def _rest(self, reason: str, seconds: float) -> list[dg.RunRequest]:
        cursor = self.cursor
        cursor.stage, cursor.reached, cursor.last_run = "rest", {}, self._last_run()
        cursor.look_at = time.time() + seconds
        cursor.reason = f"{reason} The next look is at {_clock(cursor.look_at)}."
        return []

    def _last_run(self) -> str:
        return "".join(self.instance.get_run_ids(limit=1))

    def _release_was_taken(self) -> bool:
        latest = self.instance.get_runs(dg.RunsFilter(job_name=runs.RELEASE_JOB), limit=1)
        return any(run.is_success for run in latest)

    def _files(self) -> list[dg.RunRequest]:
        self.cursor.stage, self.cursor.reached = "files", {}
        return self._more_files() or self._indexes() or self._look(after_cycle=True)

    def _more_files(self) -> list[dg.RunRequest]:
        """Keep enough runs of each stratum queued that no worker waits for the next tick."""
        profile, reached = self.performance.load(), self.cursor.reached
        queued = Counter(
            r.tags.get(runs.STRATUM_TAG) for r in self.busy if r.status == dg.DagsterRunStatus.QUEUED
        )
        datasets = self.mirror.survey()
        order = register(self.instance, self.root, datasets)
        todo = {f.source.key for state in datasets for f in state.files if next_steps(f, self._goal)}
        free = todo - {key for run in self.busy for key in keys_of(run, order)}

        offers = []
        for stratum in reversed(profile.strata):
            own = {key for key in todo if profile.stratum_of(size_of(key)) == stratum}
            start = order.index(reached[stratum.name]) + 1 if reached.get(stratum.name) in order else 0
            cut = list(batches(order[start:], free & own, _batch_bytes(profile, stratum, own)))
            room = max(0, 2 * stratum.workers - queued[stratum.name])
            offers += [(turn, stratum.name, batch) for turn, batch in enumerate(cut[:room])]
        chosen: list[list[str]] = []
        for _, name, batch in sorted(offers, key=lambda offer: offer[0]):
            if (
                len(chosen) == MOST_RUNS_IN_A_TICK
                or sum(map(len, chosen)) + len(batch) > MOST_FILES_IN_A_TICK
            ):
                break
            chosen.append(batch)
            reached[name] = batch[-1]
        chosen.sort(key=lambda batch: -max(map(size_of, batch)))
        return [dg.RunRequest(job_name=runs.FILES_JOB, tags=range_tags(batch)) for batch in chosen]

    def _indexes(self) -> list[dg.RunRequest]:
        """A dataset is indexed once all its files are verified, whatever became of the others."""
        if not (ready := freshness.unindexed(self.mirror.survey())):
            return []
        self.cursor.stage = "indexes"
        config = {"ops": {"indexes": {"config": {"datasets": list(ready)}}}}
        return [dg.RunRequest(job_name=runs.INDEX_JOB, run_config=config)]


def _batch_bytes(profile: Profile, stratum: Stratum, todo: set[str]) -> float:
    """The largest stratum's files go alone. Others share runs, but every worker gets one.

    `todo` includes the files that runs already hold, or each tick would halve the rest again.
    """
    if stratum == profile.strata[-1] and len(profile.strata) > 1:
        return 0
    sizes = [size_of(key) for key in todo]
    return min(MOST_BYTES_IN_A_BATCH, sum(sizes) / stratum.workers + max(sizes, default=0) / 2)


def _left_undone(update: Update, left: Sequence[FileState]) -> str:
    if update.problems or update.switches:
        return " ".join(["Stopped:", *update.problems, f"See the last run of {runs.RELEASE_JOB}."])
    if not left:
        return f"The indexes were not built. See the last run of {runs.INDEX_JOB}."
    return f"Files not done: {len(left):,}, such as {left[0].source.name} ({left[0].reason})."


def _clock(timestamp: float) -> str:
    return f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%d %H:%M:%S} UTC"
