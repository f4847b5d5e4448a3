"""The configuration of docs/cluster.md, on real Postgres, Redis and Celery."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import dagster as dg
import psutil
import pytest
import yaml

from snapshot_assets.defs import runs, tags
from snapshot_assets.mirror.worker import TUNING
from snapshot_assets.state.receipts import file_lock
from snapshot_assets.synthetic.release import write_release
from snapshot_assets_tests.defs.deployment import Ui
from snapshot_assets_tests.defs.support import doc_blocks, fresh_values, values_of
from snapshot_assets_tests.opencitations.servers import redis_server
from snapshot_assets_tests.support import PROGRAM, free_port, missing, program, wait_for


@contextlib.contextmanager
def postgres():
    """Yield its URL. Postgres refuses to run as root."""
    folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
    user, port = "postgres" if os.geteuid() == 0 else None, free_port()
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(name, *arguments):
            command = [program(name, *folders), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--username=dagster", "--auth=trust", "--encoding=UTF8", "--no-sync")
        run("pg_ctl", "start", "-l", "log", "-o", f"-p {port} -h 127.0.0.1 -k {folder} -F")
        try:
            yield f"postgresql+psycopg2://dagster@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


@contextlib.contextmanager
def celery_worker(name, env, folder):
    command = [
        "-m",
        "celery",
        "-A",
        "snapshot_assets.defs.worker",
        "worker",
        "--concurrency",
        "1",
        "-n",
        name,
    ]
    with (folder / f"{name}.log").open("w") as log:
        process = subprocess.Popen(
            [sys.executable, *command], env=os.environ | env, stdout=log, stderr=log, start_new_session=True
        )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """The flags of `ui`, with the servers running and named in the environment."""
    try:
        import dagster_celery  # noqa: F401
    except ImportError:
        missing("the extra `cluster`")
    instance, profiles = doc_blocks("cluster.md", "yaml")
    profiles = yaml.safe_load(profiles)
    profiles["profiles"]["cluster"]["max_workers"] = 2
    profiles["profiles"]["cluster"]["strata"][0]["workers"] = 2
    (tmp_path / "cluster.yaml").write_text(instance)
    (tmp_path / "profiles.yaml").write_text(yaml.safe_dump(profiles))
    with postgres() as database, redis_server(tmp_path) as port:
        monkeypatch.setenv("POSTGRES_URL", database)
        monkeypatch.setenv("REDIS_URL", f"redis://127.0.0.1:{port}/0")
        yield [
            "--instance-config",
            tmp_path / "cluster.yaml",
            "--performance-config",
            tmp_path / "profiles.yaml",
        ]


def test_a_release_outlives_one_of_two_workers(cluster, tmp_path):
    published, root = tmp_path / "published", tmp_path / "root"
    write_release(published, sizes=[20] * 4, datasets=["works"])
    flags = [*cluster, "--source", published / "snapshot", "--watch"]
    refused = subprocess.run(
        [*PROGRAM, "ui", "--root-dir", root, "--port", str(free_port()), *flags],
        capture_output=True,
        text=True,
    )
    assert refused.returncode == 1
    assert "`auto` measures one machine" in refused.stderr

    env = {"SNAPSHOT_ASSETS_ROOT": str(root)}
    with contextlib.ExitStack() as stack:
        ui = stack.enter_context(Ui(root, *flags, "--profile", "cluster"))
        assert "Postgres" in type(ui.instance.run_storage).__name__
        with contextlib.ExitStack() as held:
            # Runs wait for these locks, so the worker is surely killed in the middle of one.
            for path in (published / "snapshot/data/jsonl/works").glob("*/*.gz"):
                held.enter_context(file_lock(ui.root, "works", f"{path.parent.name}/{path.name}"))
            workers = [stack.enter_context(celery_worker(name, env, tmp_path)) for name in ("one", "two")]
            started = dg.RunsFilter(job_name=runs.FILES_JOB, statuses=[dg.DagsterRunStatus.STARTED])
            ui.wait(lambda: ui.instance.get_runs_count(started) == 2, "a run on each worker")
            assert TUNING.items() <= psutil.Process(workers[0].pid).environ().items()
            assert any("numba" in part.path for part in psutil.Process(workers[0].pid).memory_maps())
            os.killpg(workers[0].pid, signal.SIGKILL)
            wait_for(lambda: workers[0].poll() is not None)
        ui.wait_until_current()

        [lost, *others] = [run for run in ui.instance.get_runs() if not run.is_success]
        assert others == []
        retries = ui.instance.get_runs(dg.RunsFilter(tags={tags.RETRY_OF: lost.run_id}))
        assert sorted(ui.keys(run) for run in retries) == sorted([key] for key in ui.keys(lost))
    assert values_of(root) == fresh_values(published, tmp_path / "fresh")
