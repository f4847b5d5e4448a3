"""Runs Dagster's web server and daemon on one root, and stops them again."""

import json
import math
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import dagster as dg
import psutil

from snapshot_assets.core.errors import InputError, ServiceError, SnapshotError
from snapshot_assets.core.files import locked
from snapshot_assets.core.paths import Root
from snapshot_assets.core.progress import log
from snapshot_assets.core.settings import parse_size, read_yaml
from snapshot_assets.defs.coordinator import active_profile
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
from snapshot_assets.defs.recovery import clear_dead_runs
from snapshot_assets.defs.resources import Mirror, Performance, Settings, Source
from snapshot_assets.defs.watch import SENSOR, wake
from snapshot_assets.mirror.profiles import PERFORMANCE_FILE

HOST = "127.0.0.1"
OWNER_VARIABLE = "SNAPSHOT_ASSETS_UI_HOME"
"""Every process that `ui` starts inherits this, and so can be found after its parent has gone."""
GRACE_SECONDS = 5
SECONDS_BEFORE_SERVING = 10
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def settings_from(flags: Mapping[str, Any]) -> tuple[Mirror, Source, Performance]:
    """The resources of these flags and the environment, with paths that hold in any working folder."""
    given: dict[str, Any] = {}
    for kind in (Mirror, Source, Performance):
        found = kind.from_environment()
        given |= {name: flags.get(name) or getattr(found, name) for name in kind.model_fields}
    if PERFORMANCE_FILE.exists():
        given["performance_config"] = given["performance_config"] or PERFORMANCE_FILE
    for name in ("root", "source", "performance_config"):
        if given[name] and "://" not in str(given[name]):
            given[name] = str(Path(given[name]).expanduser().absolute())
    given["datasets"] = list(given["datasets"])

    def fields(kind: type[Settings]) -> dict[str, Any]:
        return {name: given[name] for name in kind.model_fields}

    return Mirror(**fields(Mirror)), Source(**fields(Source)), Performance(**fields(Performance))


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
    if source.origin() is None and source.discard_raw:
        raise InputError("--discard-raw needs a --source, from which a raw file can be fetched again.")
    parse_size(performance.split_size)
    if not (root.path.is_dir() or source.source):
        raise InputError(
            f"{root} does not exist. Check --root-dir, or give --source to begin a mirror there."
        )
    with locked(home / "ui.lock", busy=f"`ui` is already running on {root}. Use that one, or stop it first."):
        _stop_processes(home)
        _require_free(port)
        with open_instance(root, instance_config) as instance:
            active_profile(instance, performance)
            save_settings(home, mirror, source, performance)
            load_settings(home)
            clear_dead_runs(instance)
            wake(instance)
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
    last_lines = (home / "ui.log").read_text(encoding="utf-8", errors="replace").splitlines()[-15:]
    raise ServiceError("\n".join([f"Dagster stopped by itself. The end of {home / 'ui.log'}:", *last_lines]))


def _start(root: Root, port: int, definitions: Path | None) -> "subprocess.Popen[bytes]":
    home, plain_home = home_of(root), dagster_home(root)
    workspace = read_yaml(shipped("workspace.yaml"))
    if definitions:
        # The location keeps its name, and with it the state of its sensors.
        name = workspace["load_from"][0]["python_module"]["location_name"]
        file = {"relative_path": str(definitions), "working_directory": str(definitions.parent)}
        workspace["load_from"] = [{"python_file": {**file, "location_name": name}}]
    write_yaml(home / "workspace.yaml", workspace)
    command = ["-m", "dagster", "dev", "--host", HOST, "--port", str(port), "--log-level", "warning"]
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
    behind = _show_the_disk(instance, mirror, source, SECONDS_BEFORE_SERVING)
    while not _answers(port):
        if process.poll() is not None:
            return
        time.sleep(0.1)
    _require_definitions(port)
    log.info(f"Dagster is at http://{HOST}:{port}  (Ctrl-C stops it)")
    if not source.watch:
        log.info(f"To keep the mirror current, switch on {SENSOR} under Automation.")
    if behind:
        _show_the_disk(instance, mirror, source, math.inf)
    process.wait()


def _show_the_disk(instance: dg.DagsterInstance, mirror: Mirror, source: Source, seconds: float) -> bool:
    """Whether there was anything to show."""
    try:
        return catch_up(instance, mirror, seconds) > 0
    except SnapshotError as error:
        if not source.source:  # with one, a root begins empty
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
        raise InputError(f"Port {port} is in use. Choose another with --port.")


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
