"""Runs Dagster's web server and daemon on one root, and stops them again."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from typing import Any

import dagster as dg
import psutil
from sqlalchemy.exc import SQLAlchemyError

from snapshot_assets.core.errors import InputError, ServiceError, SnapshotError
from snapshot_assets.core.files import locked
from snapshot_assets.core.paths import Root
from snapshot_assets.core.progress import log, stamped
from snapshot_assets.core.remedies import option
from snapshot_assets.core.settings import read_yaml
from snapshot_assets.defs.disk import catch_up
from snapshot_assets.defs.home import (
    dagster_home,
    home_of,
    load_settings,
    open_instance,
    save_settings,
    shipped,
    write_yaml,
)
from snapshot_assets.defs.instance.coordinator import active_profile
from snapshot_assets.defs.instance.switches import is_on, restore_switches, save_switches, wake
from snapshot_assets.defs.metadata import latest_metadata
from snapshot_assets.defs.partitions import STATUS
from snapshot_assets.defs.recovery import clear_dead_runs
from snapshot_assets.defs.resources import Mirror, Performance, Source, goal_of
from snapshot_assets.defs.runs import RELEASE_SENSOR, MirrorRuns
from snapshot_assets.mirror.profiles import PERFORMANCE_FILE
from snapshot_assets.readers import prepare
from snapshot_assets.source.origin import Origin
from snapshot_assets.state.survey import EmptyRootError

HOST = "127.0.0.1"
OWNER_VARIABLE = "SNAPSHOT_ASSETS_UI_HOME"
"""Every process that `ui` starts inherits this, and so can be found after its parent has gone."""
GRACE_SECONDS = 5
SECONDS_OF_CATCHING_UP = 10
SECONDS_BETWEEN_LINES = 20
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def settings_from(flags: Mapping[str, Any]) -> tuple[Mirror, Source, Performance]:
    """The resources of these flags over the environment, with no secret and no relative path."""
    mirror, source = Mirror.from_environment(**flags), Source.from_environment(**flags)
    performance = Performance.from_environment(**flags)
    clean: dict[str, Any] = {**flags, "root": str(mirror.paths())}
    if origin := Origin.of(source.source, source.endpoint_url):
        clean["source"] = origin.location
    clean["endpoint_url"] = (origin.endpoint if origin else None) or ""
    if performance.performance_config or PERFORMANCE_FILE.exists():
        profiles = Path(performance.performance_config or PERFORMANCE_FILE)
        clean["performance_config"] = str(profiles.expanduser().absolute())
    return (
        Mirror.from_environment(**clean),
        Source.from_environment(**clean),
        Performance.from_environment(**clean),
    )


def serve(
    mirror: Mirror,
    source: Source,
    performance: Performance,
    port: int = 3000,
    definitions: Path | None = None,
    instance_config: Path | None = None,
) -> None:
    """Serve until interrupted. Paths in the resources must be absolute."""
    root = mirror.paths()
    home = home_of(root)
    goal_of(mirror, source, performance)  # which checks the settings
    if not (root.path.is_dir() or source.source):
        raise InputError(
            f"{root} does not exist. Check {option('root_dir')}, "
            f"or give {option('source')} to begin a mirror there."
        )
    with locked(home / "ui.lock", busy=f"`ui` is already running on {root}. Use that one, or stop it first."):
        _stop_processes(home)
        _require_free(port)
        with open_instance(root, instance_config) as instance:
            active_profile(instance, performance)
            save_settings(home, mirror, source, performance)
            load_settings(home)
            clear_dead_runs(instance)
            restore_switches(instance, root)
            wake(instance, RELEASE_SENSOR)
            _migrate(root)
            log.info(f"Starting Dagster. Its log is {home / 'ui.log'}")
            for number in STOP_SIGNALS:
                signal.signal(number, signal.default_int_handler)
            try:
                _run(_start(root, port, definitions), instance, mirror, source, port)
            except KeyboardInterrupt:
                return
            finally:
                for number in STOP_SIGNALS:
                    signal.signal(number, signal.SIG_IGN)
                _stop_processes(home)
                _save_switches(instance, root)
    last_lines = (home / "ui.log").read_text(encoding="utf-8", errors="replace").splitlines()[-15:]
    raise ServiceError("\n".join([f"Dagster stopped by itself. The end of {home / 'ui.log'}:", *last_lines]))


def _migrate(root: Root) -> None:
    """Publish the first release of a root from before releases, as any reader would."""
    try:
        prepare(root)
    except SnapshotError as error:
        log.warning(str(error))


def _start(root: Root, port: int, definitions: Path | None) -> "subprocess.Popen[bytes]":
    home, plain_home = home_of(root), dagster_home(root)
    workspace = read_yaml(shipped("workspace.yaml"))
    if definitions:
        # The location keeps its name, and with it the state of its sensors.
        name = workspace["load_from"][0]["python_module"]["location_name"]
        file = {"relative_path": str(definitions), "working_directory": str(definitions.parent)}
        workspace["load_from"] = [{"python_file": {**file, "location_name": name}}]
    write_yaml(home / "workspace.yaml", workspace)
    command = [
        "-m",
        "snapshot_assets.defs.instance.dev",
        "--host",
        HOST,
        "--port",
        str(port),
        "--log-level",
        "warning",
    ]
    with (home / "ui.log").open("wb") as output:
        return subprocess.Popen(
            [sys.executable, *command, "--workspace", str(Path(plain_home, "workspace.yaml"))],
            cwd=home,
            env=os.environ | {"DAGSTER_HOME": plain_home, OWNER_VARIABLE: str(home)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
        )


def _run(
    process: "subprocess.Popen[bytes]",
    instance: dg.DagsterInstance,
    mirror: Mirror,
    source: Source,
    port: int,
) -> None:
    """Returns only if Dagster stops by itself."""
    behind = _show_the_disk(instance, mirror, source)
    while not _answers(port):
        if process.poll() is not None:
            return
        time.sleep(0.1)
    _require_definitions(port)
    log.info(f"Dagster is at http://{HOST}:{port}  (Ctrl-C stops it)")
    if not is_on(instance, RELEASE_SENSOR, source.watch):
        log.info(f"To keep the mirror current, switch on {RELEASE_SENSOR} under Automation.")
    for second in count(1):
        time.sleep(1)
        if process.poll() is not None:
            return
        if second % SECONDS_BETWEEN_LINES == 0:
            _log_progress(instance, mirror.paths())
        behind = behind and _show_the_disk(instance, mirror, source)
        _save_switches(instance, mirror.paths())


def _log_progress(instance: dg.DagsterInstance, root: Root) -> None:
    with suppress(SQLAlchemyError):
        if at_work := MirrorRuns(instance, root).runs:
            shown = latest_metadata(instance, STATUS)
            facts = [str(shown[label]) for label in ("Progress", "Time left") if label in shown]
            log.info(stamped(". ".join([f"Runs under way or queued: {len(at_work):,}", *facts])))


def _save_switches(instance: dg.DagsterInstance, root: Root) -> None:
    with suppress(OSError, SQLAlchemyError):  # a full disk or a lost database is Dagster's to report
        save_switches(instance, root)


def _show_the_disk(instance: dg.DagsterInstance, mirror: Mirror, source: Source) -> bool:
    """Catch up for a while, and say whether there is more to show."""
    try:
        return catch_up(instance, mirror, SECONDS_OF_CATCHING_UP).has_more
    except SnapshotError as error:
        if not (source.source and isinstance(error, EmptyRootError)):  # with one, a root begins empty
            log.warning(str(error))
        return False


def _require_definitions(port: int) -> None:
    """Dagster serves an empty graph when the definitions do not load."""
    entries = "locationEntries { locationOrLoadError { ... on PythonError { message } } }"
    query = f"{{ workspaceOrError {{ ... on Workspace {{ {entries} }} }} }}"
    with closing(HTTPConnection(HOST, port)) as server:
        server.request("POST", "/graphql", json.dumps({"query": query}), {"Content-Type": "application/json"})
        workspace = json.load(server.getresponse())["data"]["workspaceOrError"]
    for entry in workspace.get("locationEntries", ()):
        if message := (entry["locationOrLoadError"] or {}).get("message"):
            raise InputError(f"The definitions do not load: {message.strip()}")


def _require_free(port: int) -> None:
    if _answers(port):
        raise InputError(f"Port {port} is in use. Choose another with {option('port')}.")


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((HOST, port)) == 0


def _stop_processes(home: Path) -> None:
    """Stop what this `ui` started, or what a killed one left behind. All work survives being killed."""
    for process in _processes(home):
        with suppress(psutil.Error):
            process.terminate()
    deadline = time.monotonic() + GRACE_SECONDS
    while left := _processes(home):
        for process in left if time.monotonic() > deadline else ():
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.1)


def _processes(home: Path) -> list[psutil.Process]:
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.pid != os.getpid() and process.environ().get(OWNER_VARIABLE) == str(home):
                found.append(process)
    return found
