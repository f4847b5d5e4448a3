"""What the UI shows unasked: damage, the mirror's status, and alerts."""

import dagster as dg
import pytest

import snapshot_assets as sa
from snapshot_assets.defs.partitions import INDEX_CHECK, PARQUET, RELEASE, STATUS, STATUS_CHECK, VERIFIED
from snapshot_assets.defs.resources import Source
from snapshot_assets_tests.defs.support import flip_a_bit, parquet_of
from snapshot_assets_tests.support import part, work, write_dataset


@pytest.fixture
def graph(small_root, graph_on):
    graph = graph_on(small_root)
    graph.build()
    graph.tick("disk_sensor")
    return graph


def red(graph, asset):
    return {key for key, status in graph.statuses(asset).items() if status != "MATERIALIZED"}


def test_lost_and_truncated_files_turn_red_and_green_again(graph):
    shown = graph.shown(STATUS)
    assert (shown["Condition"], shown["Release that readers see"]) == ("Current", "2026-02-01")
    assert (shown["Files left"], shown["Progress"]) == (0, "3 of 3 files are verified")
    assert "Files to do" not in graph.shown(RELEASE)
    assert graph.finding(STATUS_CHECK).passed

    lost, cut = graph.key(part(1)), graph.key(part(2))
    parquet_of(graph.root, lost).unlink()
    parquet_of(graph.root, cut).write_bytes(b"PAR1")
    assert not graph.tick("disk_sensor").run_requests
    assert red(graph, VERIFIED) == red(graph, PARQUET) == {lost, cut}
    assert {key for key, status in graph.checks().items() if status == "FAILED"} == {lost, cut}
    assert not graph.finding(INDEX_CHECK).passed
    assert not graph.finding(STATUS_CHECK).passed
    shown = graph.shown(STATUS)
    assert (shown["Condition"], shown["Files failed"]) == ("Failed", 2)
    assert "missing" in shown["Failed files"].records[0].data["Reason"]
    assert graph.tick("disk_sensor").skip_message == "Nothing new on the disk."

    assert sa.run_all(graph.root).ok
    graph.tick("disk_sensor")
    assert red(graph, VERIFIED) == red(graph, PARQUET) == set()
    assert set(graph.checks().values()) == {"SUCCEEDED"}
    assert graph.finding(INDEX_CHECK).passed
    assert graph.finding(STATUS_CHECK).passed


def test_damage_that_a_verifying_run_finds_turns_the_parquet_red_too(graph):
    damaged = graph.key(part(1))
    parquet_of(graph.root, damaged).write_bytes(b"PAR1")
    assert not graph.run("verify_files", [damaged]).success
    graph.tick("disk_sensor")
    assert red(graph, VERIFIED) == red(graph, PARQUET) == {damaged}


def test_materializing_a_red_partition_repairs_it_at_once(graph):
    lost = graph.key(part(1))
    parquet_of(graph.root, lost).unlink()
    job = graph.definitions.resolve_implicit_global_asset_job_def()
    assert job.execute_in_process(
        instance=graph.instance, asset_selection=[VERIFIED], partition_key=lost
    ).success
    assert sa.status(graph.root).datasets[0].verified == 3


def test_a_file_that_was_written_to_is_verified_and_found_damaged(graph):
    flip_a_bit(parquet_of(graph.root, graph.key(part(3))))
    assert graph.settle("disk_sensor")[0] == [("verify_files", [part(3)])]
    assert red(graph, VERIFIED) == {graph.key(part(3))}


def test_a_new_file_that_fails_turns_the_indexes_red(graph):
    kept = [work(n, [n - 1] if n > 1 else []) for n in range(1, 10)]
    files = {part(1): kept[:4], part(2): kept[4:7], part(3): kept[7:], part(4): ["not JSON"]}
    write_dataset(graph.root, files, date="2026-05-01")
    graph.settle("release_sensor")
    graph.tick("disk_sensor")
    assert not graph.finding(INDEX_CHECK).passed
    assert graph.shown(STATUS)["Failed files"].records[0].data["File"] == f"works/{part(4)}"


def test_materializing_the_status_looks_at_the_source(small_root, tmp_path, graph_on):
    graph = graph_on(tmp_path / "mirror", Source(source=str(small_root / "snapshot")))
    graph.build()
    write_dataset(small_root, {part(1): [work(n) for n in range(1, 12)]}, date="2026-05-01")
    job = graph.definitions.resolve_implicit_global_asset_job_def()
    assert job.execute_in_process(instance=graph.instance, asset_selection=[STATUS]).success
    shown, finding = graph.shown(STATUS), graph.finding(STATUS_CHECK)
    assert (shown["Release that readers see"], shown["Release at the source"]) == ("2026-02-01", "2026-05-01")
    assert (finding.passed, finding.severity) == (False, dg.AssetCheckSeverity.WARN)


def test_a_failed_run_a_failed_mirror_and_failing_ticks_are_each_posted_once(
    graph, tmp_path, graph_on, webhook
):
    parquet_of(graph.root, graph.key(part(1))).write_bytes(b"PAR1")
    graph.tick("disk_sensor")
    graph.tick("disk_sensor")
    graph.run("verify_files", graph.keys())
    graph.tick("recovery_sensor", graph.tick("recovery_sensor").cursor)
    sourceless = graph_on(tmp_path / "other", Source(source=str(tmp_path / "gone")))
    for _ in range(2):
        with pytest.raises(dg.Failure):
            sourceless.tick("release_sensor")
    assert [part(1) in alert["text"] for alert in webhook] == [True, True, False]
    assert "release_sensor" in webhook[-1]["title"]
    stored = (path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert not any(b"hunter2" in content for content in stored)
