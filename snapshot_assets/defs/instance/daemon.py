"""Dagster's daemon, which goes on to the next stage of an update without waiting."""

from functools import partial
from typing import Any

import dagster as dg

# No setting changes the 30 seconds that each stage of a backfill would wait, or when a sensor is due.
from dagster._daemon import cli, controller, sensor

from snapshot_assets.defs.runs import RECOVERY_SENSOR, RELEASE_SENSOR, has_room_since

BACKFILL_SECONDS = 5
SENSOR_LOOP_SECONDS = 1
"""In Dagster's loop of 5 seconds, a sensor of that interval misses every other turn by an instant."""
_within_interval = sensor.is_under_min_interval


def _may_wait(instance: dg.DagsterInstance, state: Any, *others: Any, **options: Any) -> bool:
    """The sensors that fill the queue are due as soon as it has room."""
    if not _within_interval(state, *others, **options):
        return False
    if state.instigator_name not in (RELEASE_SENSOR, RECOVERY_SENSOR):
        return True
    return not has_room_since(instance, state.instigator_data.last_tick_start_timestamp or 0)


if __name__ == "__main__":
    vars(controller)["DEFAULT_DAEMON_INTERVAL_SECONDS"] = BACKFILL_SECONDS
    vars(sensor)["MIN_INTERVAL_LOOP_TIME"] = SENSOR_LOOP_SECONDS
    vars(sensor)["is_under_min_interval"] = partial(_may_wait, dg.DagsterInstance.get())
    cli.main()
