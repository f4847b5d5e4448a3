"""The release sensor, which keeps the mirror current."""

import dagster as dg
import msgspec

from snapshot_assets.defs import runs
from snapshot_assets.defs.jobs import begin_release, build_indexes, process_files
from snapshot_assets.defs.metadata import tick
from snapshot_assets.defs.resources import Mirror, Performance, Source, goal_of
from snapshot_assets.mirror.cycle import Cycle
from snapshot_assets.mirror.watch import Memory, Watcher


def release_sensor(switched_on: bool) -> dg.SensorDefinition:
    @dg.sensor(
        name=runs.RELEASE_SENSOR,
        jobs=[begin_release, process_files, build_indexes],
        minimum_interval_seconds=5,
        default_status=dg.DefaultSensorStatus.RUNNING if switched_on else dg.DefaultSensorStatus.STOPPED,
        description="Keeps the mirror current: each release is fetched, converted, verified and published.",
    )
    def sensor(
        context: dg.SensorEvaluationContext, mirror: Mirror, source: Source, performance: Performance
    ) -> dg.SensorResult:
        memory = msgspec.json.decode(context.cursor or "{}", type=Memory)
        with tick(context, runs.RELEASE_SENSOR, mirror.paths()):
            queue = runs.MirrorRuns(context.instance, mirror.paths())
            cycle = Cycle(goal_of(mirror, source, performance), performance.load(), queue)
            requests = Watcher(cycle, source.seconds_between_polls(), memory).tick()
        return dg.SensorResult(
            run_requests=[runs.run_request(request) for request in requests],
            skip_reason=None if requests else memory.says,
            cursor=msgspec.json.encode(memory).decode(),  # all that a tick with runs can show
        )

    return sensor
