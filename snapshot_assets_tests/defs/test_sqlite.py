"""Connections that stay open must behave as the closed ones that Dagster expects."""

import shutil
import sqlite3
from contextlib import closing

import dagster as dg
import psutil
import sqlalchemy

from snapshot_assets.defs.instance import sqlite
from snapshot_assets_tests.support import wait_for


def test_a_runs_page_learns_of_each_event(tmp_path):
    with dg.DagsterInstance.from_config(str(tmp_path)) as instance:
        run, seen = instance.add_run(dg.DagsterRun("job")), []
        for message in ("made", "opened"):
            instance.report_engine_event(message, run)
        instance.watch_event_logs(run.run_id, None, lambda event, _: seen.append(event.message))
        for message in ("one", "two"):
            instance.report_engine_event(message, run)
            wait_for(lambda message=message: message in seen, 20)
        assert seen == ["made", "opened", "one", "two"]


def test_a_half_read_result_does_not_hide_later_writes(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db", isolation_level=None)) as other:
        other.executescript(
            "PRAGMA journal_mode = WAL; CREATE TABLE t (n); INSERT INTO t VALUES (1), (2), (3)"
        )
        engine = sqlite._create_engine(f"sqlite:///{tmp_path}/a.db")
        with engine.connect() as connection:
            half_read = connection.execute(sqlalchemy.text("SELECT n FROM t"))
            assert half_read.fetchone() == (1,)
        other.execute("INSERT INTO t VALUES (4)")
        with engine.connect() as connection:
            assert connection.scalar(sqlalchemy.text("SELECT count(*) FROM t")) == 4


def test_a_deleted_history_begins_again(tmp_path):
    for name in ("first", "second"):
        (tmp_path / "home").mkdir()
        with dg.DagsterInstance.from_config(str(tmp_path / "home")) as instance:
            instance.add_run(dg.DagsterRun(name))
            assert [run.job_name for run in instance.get_runs()] == [name]
        shutil.rmtree(tmp_path / "home")


def test_only_a_few_databases_stay_open(tmp_path):
    with dg.DagsterInstance.from_config(str(tmp_path)) as instance:
        for _ in range(sqlite.MOST_OPEN_DATABASES + 4):
            run = instance.add_run(dg.DagsterRun("job"))
            for message in ("made", "opened"):
                instance.report_engine_event(message, run)
        paths = {file.path for file in psutil.Process().open_files() if file.path.startswith(str(tmp_path))}
        assert 0 < sum(path.endswith(".db") for path in paths) <= sqlite.MOST_OPEN_DATABASES


def test_a_database_that_a_kill_left_empty_is_set_up(tmp_path):
    (tmp_path / "history/runs").mkdir(parents=True)
    for name in ("runs.db", "runs/index.db"):
        (tmp_path / "history" / name).touch()
    with dg.DagsterInstance.from_config(str(tmp_path)) as instance:
        run = instance.add_run(dg.DagsterRun("job"))
        (tmp_path / f"history/runs/{run.run_id}.db").touch()
        instance.report_engine_event("made", run)
        assert [event.message for event in instance.all_logs(run.run_id)] == ["made"]
