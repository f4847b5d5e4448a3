"""Faults under a real daemon. Each ends with the result of a clean build."""

import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import time

import dagster as dg
import psutil
import pytest
import yaml

import snapshot_assets as sa
from snapshot_assets.defs import runs, tags
from snapshot_assets.defs.partitions import FILES, INDEXES
from snapshot_assets.state.receipts import file_lock
from snapshot_assets.synthetic.release import write_release
from snapshot_assets_tests.defs.deployment import Ui
from snapshot_assets_tests.defs.support import flip_a_bit, fresh_values, parquet_of, values_of, written_at
from snapshot_assets_tests.support import CHECKOUT, PROGRAM, copy_writable, free_port, kill_after, small_disk

pytestmark = [pytest.mark.drill, pytest.mark.timeout(1200)]


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    write_release(folder, sizes=[900, 700, 300, 100, 50, 20], datasets=["works"])
    return folder


@pytest.fixture(scope="module")
def clean(published, tmp_path_factory):
    return fresh_values(published, tmp_path_factory.mktemp("clean"))


def wait_for_run(ui, job, having=dg.DagsterEventType.RUN_STARTING):
    def reached():
        found = ui.instance.get_runs(dg.RunsFilter(job_name=job))
        return any(ui.instance.all_logs(run.run_id, of_type=having) for run in found)

    ui.wait(reached, f"{having.value} in a run of {job}")


def fill(root):
    with (root / "filler").open("ab", buffering=0) as filler, pytest.raises(OSError, match="No space"):
        while True:
            filler.write(bytes(4096))


def test_kill_9_of_the_whole_tree_at_each_stage(published, clean, tmp_path):
    flags = ["--source", published / "snapshot", "--watch"]
    instants = random.Random(0)
    for job, event in [
        (runs.RELEASE_JOB, dg.DagsterEventType.RUN_STARTING),
        (runs.FILES_JOB, dg.DagsterEventType.STEP_START),
        (runs.FILES_JOB, dg.DagsterEventType.ASSET_CHECK_EVALUATION),
        (runs.INDEX_JOB, dg.DagsterEventType.STEP_START),
    ]:
        with Ui(tmp_path, *flags) as ui:
            wait_for_run(ui, job, event)
            time.sleep(instants.uniform(0, 0.2))
    with Ui(tmp_path, *flags) as ui:
        ui.wait_until_current()
        assert runs.active(ui.instance) == []
        assert any(run.is_failure for run in ui.instance.get_runs())
    assert values_of(tmp_path) == clean
    assert not list((tmp_path / "parquet").rglob("*.partial"))


def test_a_full_disk(published, clean, tmp_path):
    root, flags = tmp_path / "root", ["--source", published / "snapshot", "--watch"]
    with small_disk(root, 200) as resize:
        with Ui(root, *flags) as ui:
            wait_for_run(ui, runs.FILES_JOB, dg.DagsterEventType.STEP_START)
            fill(root)
            time.sleep(10)
        fill(root)
        code, said = kill_after([*PROGRAM, "ui", "--root-dir", root, "--port", free_port(), *flags], 60)
        assert code == 1
        assert "Free some disk space" in said
        resize(400)
        with Ui(root, *flags) as ui:
            ui.wait_until_current()
        assert values_of(root) == clean


def test_a_killed_batch_is_retried_file_by_file_and_one_job_repairs(published, clean, tmp_path):
    root = copy_writable(published, tmp_path / "root")
    with Ui(root) as ui:
        keys = ui.instance.get_dynamic_partitions(FILES)
        with file_lock(ui.root, "works", keys[3].partition("/")[2].partition("@")[0]):
            batch = ui.launch(runs.FILES_JOB, keys)
            made = dg.DagsterEventType.ASSET_MATERIALIZATION
            ui.wait(lambda: len(ui.instance.all_logs(batch, of_type=made)) == 9, "three files")
            events = ui.instance.all_logs(batch, of_type=dg.DagsterEventType.ENGINE_EVENT)
            pids = [event.dagster_event.engine_event_data.metadata.get("pid") for event in events]
            os.kill(int(next(filter(None, pids)).value), signal.SIGKILL)
        succeeded = dg.RunsFilter(tags={tags.RETRY_OF: batch}, statuses=[dg.DagsterRunStatus.SUCCESS])
        ui.wait(lambda: ui.instance.get_runs_count(succeeded) == 3, "three retries")
        assert sorted(map(ui.keys, ui.instance.get_runs(succeeded))) == sorted([key] for key in keys[3:])

        with file_lock(ui.root, "works", keys[0].partition("/")[2].partition("@")[0]):
            unwanted = ui.launch(runs.VERIFY_JOB, keys)
            ui.wait(
                lambda: ui.instance.all_logs(unwanted, of_type=dg.DagsterEventType.STEP_START), "its step"
            )
            assert ui.instance.run_launcher.terminate(unwanted)
            assert ui.finished(unwanted).status == dg.DagsterRunStatus.CANCELED

        flip_a_bit(parquet_of(root, keys[1]))
        before = written_at(root)
        assert ui.finished(ui.launch(runs.VERIFY_JOB, keys)).is_failure
        assert ui.finished(ui.launch("repair_failed")).is_success
        ui.wait(
            lambda: (
                ui.instance.get_latest_materialization_event(INDEXES)
                and sa.status(root).condition == "current"
            ),
            "the repair",
        )
        assert [path for path, at in written_at(root).items() if at != before[path]] == [
            parquet_of(root, keys[1])
        ]
    assert values_of(root) == clean


def test_no_process_outlives_ctrl_c_or_the_next_ui(published, clean, tmp_path):
    def alive(processes):
        return [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]

    flags = ["--source", published / "snapshot", "--watch"]
    with Ui(tmp_path, *flags) as first:
        orphans = first.process.children(recursive=True)
        first.process.kill()
        first.process.wait()
        with Ui(tmp_path, *flags) as ui:
            assert alive(orphans) == []
            wait_for_run(ui, runs.FILES_JOB)
            tree = ui.process.children(recursive=True)
            os.killpg(ui.process.pid, signal.SIGINT)
            assert ui.process.wait(60) == 0
            assert alive(tree) == []
    with Ui(tmp_path, *flags) as ui:
        ui.wait_until_current()
    assert values_of(tmp_path) == clean


def test_plain_dagster_dev_takes_the_two_yaml_files(published, clean, tmp_path, monkeypatch):
    class Dev(Ui):
        def command(self, flags):
            return [sys.executable, "-m", "dagster", "dev", "--port", self.port]

        def open_instance(self):
            return dg.DagsterInstance.from_config(str(next(tmp_path.glob(".tmp_dagster_home*"))))

    for name in ("dagster.yaml", "workspace.yaml"):
        shutil.copy(CHECKOUT / name, tmp_path)
    root = copy_writable(published, tmp_path / "root")
    monkeypatch.delenv("DAGSTER_HOME", raising=False)
    with Dev(root, env={"SNAPSHOT_ASSETS_ROOT": str(root)}, cwd=tmp_path) as dev:
        threading.Thread(target=dev.process.stdout.read, daemon=True).start()  # or its log fills the pipe
        dev.wait(dev.addresses, "the web server")
        assert dev.addresses() == {"127.0.0.1"}
        settings = yaml.safe_load(dev.graphql("{ instance { info } }")["instance"]["info"])
        assert settings["telemetry"] == {"enabled": False}
        dev.switch_on()
        dev.wait_until_current()
        assert all(tags.STRATUM in run.tags for run in dev.instance.get_runs())
    assert values_of(root) == clean


def test_a_killed_demo_is_finished_by_the_next(tmp_path):
    command = [*PROGRAM, "demo", "--root-dir"]
    started = time.monotonic()
    subprocess.run([*command, tmp_path / "clean"], check=True, capture_output=True)
    seconds = time.monotonic() - started
    for share in (0.25, 0.4, 0.6, 0.8):
        kill_after([*command, tmp_path / "demo"], seconds * share)
    subprocess.run([*command, tmp_path / "demo"], check=True, capture_output=True)
    assert values_of(tmp_path / "demo") == values_of(tmp_path / "clean")
