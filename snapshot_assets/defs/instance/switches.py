"""The states of sensors and schedules, which Dagster offers only through its web server."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import dagster as dg
import msgspec

from snapshot_assets.core.files import read_json, write_json
from snapshot_assets.core.paths import Root

FORMAT = 1


class _Stored(msgspec.Struct):
    format: int
    states: dict[str, str]


def is_on(instance: dg.DagsterInstance, sensor: str, by_default: bool) -> bool:
    switched = (state.is_running for state in _switched(instance) if state.instigator_name == sensor)
    return next(switched, by_default)


def wake(instance: dg.DagsterInstance, sensor: str) -> None:
    """Make a sensor start afresh at its next tick."""
    for state in instance.all_instigator_state():
        if state.instigator_name == sensor:
            instance.update_instigator_state(_without_cursor(state))


def save_switches(instance: dg.DagsterInstance, root: Root) -> None:
    """Keep what the operator has switched on or off outside Dagster's folder, which may be deleted."""
    states = {
        f"{s.instigator_name} {s.status.value}": dg.serialize_value(_without_cursor(s))
        for s in _switched(instance)
    }
    if states.keys() != _saved(root).keys():
        write_json(_path(root), _Stored(FORMAT, states))


def restore_switches(instance: dg.DagsterInstance, root: Root) -> None:
    known = {state.selector_id for state in instance.all_instigator_state()}
    for text in _saved(root).values():
        state: Any = dg.deserialize_value(text)
        if state.selector_id not in known:
            instance.add_instigator_state(state)


def _switched(instance: dg.DagsterInstance) -> list[Any]:
    return [
        state for state in instance.all_instigator_state() if state.status.value in ("RUNNING", "STOPPED")
    ]


def _without_cursor(state: Any) -> Any:
    data = state.sensor_instigator_data
    return state.with_data(data._replace(cursor=None)) if data else state


def _saved(root: Root) -> Mapping[str, str]:
    stored = read_json(_path(root), _Stored, "Delete it, and switch the sensors on again.", FORMAT)
    return stored.states if stored else {}


def _path(root: Root) -> Path:
    return root.metadata / "automation.json"
