"""What follows a failed run: an alert, or for one that was killed, retries and the rest of its update."""

import dagster as dg
import msgspec

from snapshot_assets.defs import runs, tags
from snapshot_assets.defs.instance.coordinator import StratifiedRunCoordinator
from snapshot_assets.defs.instance.history import assets_of_backfill
from snapshot_assets.defs.instance.launcher import LocalRunLauncher
from snapshot_assets.defs.jobs import (
    begin_release,
    build_indexes,
    process_files,
    verify_files,
)
from snapshot_assets.defs.metadata import tick
from snapshot_assets.defs.partitions import (
    FILES,
    INDEXES,
    PARQUET,
    RAW,
    RELEASE,
    VERIFIED,
    keys_of,
    range_tags,
)
from snapshot_assets.defs.resources import Mirror, Performance, Source, goal_of
from snapshot_assets.defs.runs import RECOVERY_SENSOR
from snapshot_assets.mirror import alerts
from snapshot_assets.mirror.cycle import Cycle, Position, Scope
from snapshot_assets.mirror.retries import MOST_ATTEMPTS

MOST_REQUESTS_IN_A_TICK = 40
OWN_FAULT = ("STEP_FAILURE", "JOB_INITIALIZATION_FAILURE")
"""The reasons of runs that were not killed."""


class Cursor(msgspec.Struct, omit_defaults=True):
    last_failure: int = 0
    at: Position = msgspec.field(default_factory=Position)
    following: list[str] = []
    """The runs that asked for the cycle under way."""


def clear_dead_runs(instance: dg.DagsterInstance) -> None:
    """Before the daemon starts: fail what the last one left running, and tag the queue by today's profile."""
    if isinstance(launcher := instance.run_launcher, LocalRunLauncher):
        launcher.end_dead_runs()
    if isinstance(coordinator := instance.run_coordinator, StratifiedRunCoordinator):
        for run in instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.QUEUED])):
            coordinator.tag(run)


@dg.sensor(
    name=RECOVERY_SENSOR,
    jobs=[begin_release, process_files, verify_files, build_indexes],
    minimum_interval_seconds=10,
    default_status=dg.DefaultSensorStatus.RUNNING,
    description="Retries the files of a killed run one at a time and finishes its update, launches the "
    "repairs that repair_failed asks for, and alerts to failed runs.",
)
def recovery_sensor(
    context: dg.SensorEvaluationContext, mirror: Mirror, source: Source, performance: Performance
) -> dg.SensorResult:
    stored = msgspec.json.decode(context.cursor or "{}", type=Cursor | int)
    instance, cursor = context.instance, Cursor(stored) if isinstance(stored, int) else stored
    with tick(context, RECOVERY_SENSOR, mirror.paths()):
        requests, problems = _after_failures(instance, cursor)
        if not requests and _has_a_cycle(instance, cursor):
            queue = runs.MirrorRuns(instance, mirror.paths())
            cycle = Cycle(goal_of(mirror, source, performance), performance.load(), queue)
            requests = [runs.run_request(request) for request in cycle.advance(cursor.at)]
        if problems:
            alerts.post(mirror.paths(), "Work on the mirror has failed", problems)
    says = "No run has been killed, and no repair asked for."
    if cursor.at.stage != "ended":
        says = "Waiting for runs to end, and then finishing what was interrupted or has failed."
    encoded = msgspec.json.encode(cursor).decode()
    return dg.SensorResult(run_requests=requests, cursor=encoded, skip_reason=None if requests else says)


def _after_failures(instance: dg.DagsterInstance, cursor: Cursor) -> tuple[list[dg.RunRequest], list[str]]:
    """The retries of runs that have been killed since the last tick, and why the others failed."""
    since = dg.RunStatusChangeRecordsFilter(
        dg.DagsterEventType.RUN_FAILURE, after_storage_id=cursor.last_failure
    )
    requests: list[dg.RunRequest] = []
    problems = []
    for failure in instance.fetch_run_status_changes(since, limit=100, ascending=True).records:
        if len(requests) >= MOST_REQUESTS_IN_A_TICK:
            break
        cursor.last_failure = failure.storage_id
        if not ((run := instance.get_run_by_id(failure.run_id)) and runs.works_on_the_mirror(run)):
            continue
        if is_retried(run):
            requests += retries(instance, run)
            instance.add_run_tags(run.run_id, {tags.FOLLOW_UP: _scope(instance, run).value})
        else:
            problems.append(f"{run.job_name}: {_reason(instance, run) or failure.event_log_entry.message}")
    return requests, problems


def is_retried(run: dg.DagsterRun) -> bool:
    attempts = int(run.tags.get(tags.ATTEMPT, 1))
    return run.tags.get(tags.FAILURE_REASON) not in OWN_FAULT and attempts < MOST_ATTEMPTS


def _scope(instance: dg.DagsterInstance, run: dg.DagsterRun) -> Scope:
    """A backfill gives up on all that comes after a failed run, so "Materialize all" is begun again."""
    return Scope.UPDATE if {RELEASE, INDEXES} <= assets_of_backfill(instance, run) else Scope.PUBLISH


def _reason(instance: dg.DagsterInstance, run: dg.DagsterRun) -> str:
    entries = instance.all_logs(run.run_id, of_type=dg.DagsterEventType.STEP_FAILURE)
    shown = (entry.get_dagster_event().step_failure_data.error_display_string for entry in entries)
    return " ".join(text.partition("\nStack Trace")[0].strip() for text in shown)


def _has_a_cycle(instance: dg.DagsterInstance, cursor: Cursor) -> bool:
    """Whether one is under way, or a run has asked for one, which then begins."""
    if cursor.at.stage != "ended":
        return True
    for run_id in filter(instance.has_run, cursor.following):
        instance.add_run_tags(run_id, {tags.FOLLOW_UP: "done"})
    asking = instance.get_runs(dg.RunsFilter(tags={tags.FOLLOW_UP: [scope.value for scope in Scope]}))
    cursor.following = [run.run_id for run in asking]
    if asking:
        cursor.at = Position(
            "start", max((Scope(run.tags[tags.FOLLOW_UP]) for run in asking), key=list(Scope).index)
        )
    return bool(asking)


def retries(instance: dg.DagsterInstance, run: dg.DagsterRun) -> list[dg.RunRequest]:
    """A run for each file that a killed run had left, so that one file cannot stop the rest."""
    marks = {tags.ATTEMPT: str(int(run.tags.get(tags.ATTEMPT, 1)) + 1), tags.RETRY_OF: run.run_id}
    keys = keys_of(run, instance.get_dynamic_partitions(FILES))
    if not keys:
        if not runs.works_on_indexes(run):
            return []
        return [dg.RunRequest(run.run_id, _config_of(run, "indexes"), marks, job_name=runs.INDEX_JOB)]

    selection = [asset for asset in (RAW, PARQUET, VERIFIED) if asset in (run.asset_selection or ())]
    only_verifies = run.job_name == runs.VERIFY_JOB or (run.asset_selection is not None and not selection)
    last = selection[-1] if selection else VERIFIED
    events = instance.all_logs(run.run_id, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION)
    made = [event.asset_materialization for event in events]
    done = {event.partition for event in made if event and event.asset_key == last}
    return [
        dg.RunRequest(
            run_key=f"{run.run_id}/{key}",
            run_config=_config_of(run, "files"),
            tags=marks | range_tags([key]),
            job_name=runs.VERIFY_JOB if only_verifies else runs.FILES_JOB,
            asset_selection=None if only_verifies else selection or None,
        )
        for key in keys
        if key not in done
    ]


def _config_of(run: dg.DagsterRun, op: str) -> dict[str, object]:
    ops = run.run_config.get("ops")
    own = {op: ops[op]} if isinstance(ops, dict) and op in ops else {}
    return {**run.run_config, "ops": own}
