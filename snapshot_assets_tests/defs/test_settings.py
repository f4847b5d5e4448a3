import shutil

import pytest
from dagster._core.remote_origin import RemoteInstigatorOrigin
from dagster._core.scheduler.instigation import (
    InstigatorState,
    InstigatorStatus,
    InstigatorType,
    SensorInstigatorData,
)

import snapshot_assets as sa
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.paths import Root
from snapshot_assets.defs import server
from snapshot_assets.defs.home import home_of, open_instance, save_settings
from snapshot_assets.defs.instance import switches
from snapshot_assets.defs.partitions import RAW
from snapshot_assets.defs.resources import CorpusDuckDB, Source, goal_of
from snapshot_assets.synthetic.parquet_layout import add_parquet_layout
from snapshot_assets.synthetic.release import write_release
from snapshot_assets_tests.defs.support import REPOSITORY
from snapshot_assets_tests.support import cli, part, work, write_dataset


@pytest.fixture
def ui(monkeypatch, small_root):
    """The resources that `ui` would serve with these arguments."""
    served = []
    monkeypatch.setattr(server, "serve", lambda *arguments: served.append(arguments[:3]))

    def ui(*flags, before=()):
        cli(*before, "ui", "--root-dir", small_root, *flags)
        return served.pop()

    return ui


def test_settings_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("SNAPSHOT_ASSETS_DISCARD_RAW", "false")
    monkeypatch.setenv("SNAPSHOT_ASSETS_POLL_SECONDS", "7")
    source = Source.from_environment()
    assert (source.source, source.discard_raw, source.poll_seconds) == (None, False, 7)
    monkeypatch.setenv("SNAPSHOT_ASSETS_POLL_SECONDS", "0")
    with pytest.raises(InputError, match="SNAPSHOT_ASSETS_POLL_SECONDS"):
        Source.from_environment()


def test_a_flag_or_the_settings_file_beats_the_environment_even_with_false_or_zero(ui, tmp_path, monkeypatch):
    for name, value in {"DISCARD_RAW": "true", "SPLIT_SIZE": "1gb", "DATASETS": "works, authors"}.items():
        monkeypatch.setenv(f"SNAPSHOT_ASSETS_{name}", value)
    mirror, source, performance = ui()
    assert (mirror.datasets, source.discard_raw, performance.split_size) == (
        ["works", "authors"],
        True,
        "1gb",
    )

    (tmp_path / "settings.yaml").write_text("ui:\n  discard_raw: false\n")
    _, source, performance = ui("--split-size", "0", before=["--config", tmp_path / "settings.yaml"])
    assert (source.discard_raw, performance.split_size) == (False, "0")


def test_a_setting_that_is_left_out_keeps_the_roots(ui, small_root):
    assert goal_of(*ui("--split-size", "256mb")).settings.split_size == 256 << 20
    assert sa.run_all(small_root, split_size="1gb", keep=3).ok
    settings = goal_of(*ui()).settings
    assert (settings.split_size, settings.keep) == (1 << 30, 3)
    assert goal_of(*ui("--keep", 2)).settings.keep == 2


@pytest.mark.parametrize(
    "flags",
    [
        ["--source", "http://me:hunter2@127.0.0.1:9/bucket?token=hunter2"],
        ["--source", "s3://bucket", "--endpoint-url", "http://me:hunter2@127.0.0.1:9"],
        ["--endpoint-url", "http://me:hunter2@127.0.0.1:9"],
    ],
)
def test_a_password_in_an_address_is_not_saved(ui, tmp_path, flags):
    save_settings(tmp_path, *ui(*flags))
    assert "hunter2" not in (tmp_path / "settings.yaml").read_text()


def test_a_sensor_stays_on_when_dagsters_folder_is_deleted(tmp_path):
    root = Root(tmp_path)
    origin = RemoteInstigatorOrigin(REPOSITORY, "release_sensor")
    data = SensorInstigatorData(cursor="of a history that will be gone")
    with open_instance(root) as instance:
        instance.add_instigator_state(
            InstigatorState(origin, InstigatorType.SENSOR, InstigatorStatus.RUNNING, data)
        )
        switches.save_switches(instance, root)
    shutil.rmtree(home_of(root))
    with open_instance(root) as instance:
        assert not switches.is_on(instance, "release_sensor", by_default=False)
        switches.restore_switches(instance, root)
        assert switches.is_on(instance, "release_sensor", by_default=False)
        assert [state.instigator_data.cursor for state in instance.all_instigator_state()] == [None]


def test_columns_and_keep_reach_the_root_and_duckdb_reads_a_kept_release(small_root, graph_on):
    graph = graph_on(small_root, columns="graph", keep=2)
    graph.settle("release_sensor")
    write_dataset(small_root, {part(1): [work(n) for n in range(1, 12)]}, date="2026-05-01")
    graph.settle("release_sensor")
    for release, works in [(None, 11), ("2026-02-01", 9)]:
        with CorpusDuckDB(mirror=graph.mirror, release=release).get_connection() as db:
            assert db.sql("SELECT count(*) FROM works").fetchall() == [(works,)]
            assert "abstract" not in db.sql("FROM works").columns
            assert db.sql("SELECT count(*) FROM citations").fetchall() == [(8 if release else 0,)]


def test_a_narrow_mirror_reads_a_parquet_source_by_ranges(tmp_path, graph_on):
    write_release(tmp_path / "bucket", sizes=[5, 6], datasets=["works"])
    add_parquet_layout(tmp_path / "bucket")
    graph = graph_on(tmp_path / "root", Source(source=str(tmp_path / "bucket/snapshot")), columns="graph")
    assert graph.settle("release_sensor")[1][-1].skip_message.startswith("Nothing new")
    assert all(run.is_success for run in graph.instance.get_runs())
    assert set(graph.statuses(RAW).values()) == {"MATERIALIZED"}
    assert not list((tmp_path / "root" / "snapshot").rglob("part_*"))
