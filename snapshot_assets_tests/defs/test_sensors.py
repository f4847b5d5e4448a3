import random
import re
import shutil
import time

import dagster as dg
import pytest
from dagster._core.events import StepMaterializationData

import snapshot_assets as sa
from snapshot_assets.defs import recovery, runs, tags
from snapshot_assets.defs.disk import catch_up
from snapshot_assets.defs.partitions import INDEXES, PARQUET, RAW, RELEASE, VERIFIED, keys_of, range_tags
from snapshot_assets.defs.resources import Performance, Source
from snapshot_assets.mirror import retries, watch
from snapshot_assets_tests.defs.support import (
    FOUR_STRATA,
    add_backfill,
    failure_of,
    flip_a_bit,
    parquet_of,
    written_at,
)
from snapshot_assets_tests.support import part, work, write_dataset


class Daemon:
    """Ticks the release sensor and runs what it requests, in this process and on a clock of its own."""

    def __init__(self, graph, monkeypatch):
        self.graph, self.cursor, self.now = graph, None, time.time()
        monkeypatch.setattr(watch, "time", self)

    def time(self):
        return self.now

    def settle(self, after_seconds=0):
        """Returns the jobs that ran, each with its files, and why the sensor then skipped."""
        self.now += after_seconds
        ran, self.ticks = self.graph.settle("release_sensor", self.cursor)
        self.cursor = self.ticks[-1].cursor
        return ran, self.ticks[-1].skip_message


def files_in(ran):
    return sorted(path for _, paths in ran for path in paths)


def test_a_folder_is_indexed_and_then_only_what_changes_is_done(small_root, graph_on, monkeypatch):
    daemon = Daemon(graph_on(small_root), monkeypatch)
    ran, reason = daemon.settle()
    assert (files_in(ran), ran[-1][0]) == ([part(1), part(2), part(3)], runs.INDEX_JOB)
    assert reason.startswith("Nothing new: release 2026-02-01 is verified and indexed.")

    kept = [work(n, [n - 1] if n > 1 else []) for n in range(1, 8)]
    files = {part(1): kept[:4], part(2): kept[4:], part(4): [work(8), work(10, [1])]}
    write_dataset(small_root, files, date="2026-05-01")
    assert daemon.settle(after_seconds=1) == ([], reason)
    ran, reason = daemon.settle(after_seconds=60)
    assert files_in(ran) == [part(4)]
    assert "release 2026-05-01" in reason
    assert sa.Corpus(small_root).lookup(["W9", "W10"])["title"].to_pylist() == ["Work 10"]
    catch_up(daemon.graph.instance, daemon.graph.mirror)
    assert len(daemon.graph.keys()) == 3


def test_a_file_that_keeps_failing_is_retried_ever_later_and_stops_no_other_dataset(
    small_root, graph_on, monkeypatch
):
    write_dataset(small_root, {part(1): ["not JSON"]}, dataset="authors")
    daemon = Daemon(graph_on(small_root), monkeypatch)
    _, reason = daemon.settle()
    assert f"Files not done: 1, such as authors/{part(1)}" in reason
    assert sa.Corpus(small_root).lookup(["W1"]).num_rows == 1
    attempts = [bool(daemon.settle(after_seconds=20)[0]) for _ in range(6)]
    assert attempts == [True, False, False, True, False, False]

    write_dataset(small_root, {part(1): [{"id": "https://openalex.org/A1"}]}, dataset="authors")
    assert daemon.settle(after_seconds=60)[1].startswith("Nothing new")


def test_damage_that_the_schedule_finds_is_repaired_at_once(small_root, graph_on, monkeypatch):
    graph = graph_on(small_root)
    daemon = Daemon(graph, monkeypatch)
    daemon.settle()
    flip_a_bit(parquet_of(small_root, graph.key(part(2))))
    with dg.build_schedule_context(
        graph.instance,
        repository_def=graph.definitions.get_repository_def(),
        resources={"mirror": graph.mirror},
    ) as context:
        [request] = (
            graph.definitions.resolve_schedule_def("weekly_verification").evaluate_tick(context).run_requests
        )
    assert not graph.run(runs.VERIFY_JOB, keys_of(request, graph.keys())).success
    ran, reason = daemon.settle()
    assert files_in(ran) == [part(2)]
    assert reason.startswith("Nothing new")


def test_a_shrunken_release_waits_for_the_operator(tmp_path, graph_on, monkeypatch):
    bucket, root = tmp_path / "bucket", tmp_path / "root"
    write_dataset(bucket, {part(1): [work(n) for n in range(1, 1200)]})
    daemon = Daemon(graph_on(root, Source(source=str(bucket / "snapshot"))), monkeypatch)
    daemon.settle()
    before = written_at(root)
    write_dataset(bucket, {part(1): [work(1)]}, date="2026-05-01")
    ran, reason = daemon.settle(after_seconds=60)
    assert (files_in(ran), written_at(root)) == ([], before)
    assert reason.startswith("Stopped:")
    assert "accept_shrink: true" in failure_of(daemon.graph.run(runs.RELEASE_JOB))

    assert daemon.graph.run(runs.RELEASE_JOB, release={"accept_shrink": True}).success
    assert "release 2026-05-01" in daemon.settle()[1]


def test_ticks_say_what_was_found_what_is_left_and_why_a_file_failed(small_root, graph_on, monkeypatch):
    daemon = Daemon(graph_on(small_root), monkeypatch)
    daemon.settle()
    kept = [work(n, [n - 1] if n > 1 else []) for n in range(1, 10)]
    files = {part(1): kept[:4], part(2): kept[4:7], part(3): kept[7:], part(4): [work(10)], part(5): ["{"]}
    write_dataset(small_root, files, date="2026-05-01")
    _, reason = daemon.settle(after_seconds=60)
    said = daemon.ticks[1].cursor
    assert "Found release 2026-05-01: 2 new files" in said
    assert "2 of 5 files are left" in said
    assert "Nothing new" not in said
    assert part(5) in reason
    assert "line 1" in reason


@pytest.mark.parametrize("fault", ["dataset gone", "file of another size", "source gone"])
def test_trouble_at_the_source_is_never_nothing_new(small_root, tmp_path, graph_on, monkeypatch, fault):
    write_dataset(small_root, {part(1): [{"id": "https://openalex.org/A1"}]}, dataset="authors")
    source = small_root / "snapshot"
    daemon = Daemon(graph_on(tmp_path / "mirror", Source(source=str(source))), monkeypatch)
    assert daemon.settle()[1].startswith("Nothing new")
    if fault == "source gone":
        shutil.rmtree(source)
        with pytest.raises(dg.Failure, match=re.escape(str(source))):
            daemon.settle(after_seconds=60)
        return
    if fault == "dataset gone":
        shutil.rmtree(source / "data/jsonl/works")
    else:
        (source / "data/jsonl/works" / part(2)).write_bytes(b"cut short")
    reason = daemon.settle(after_seconds=60)[1]
    assert reason.startswith("Stopped:")
    assert "works" in reason


def test_an_empty_root_is_a_problem_and_never_nothing_new(tmp_path, graph_on):
    with pytest.raises(dg.Failure, match="holds no OpenAlex release"):
        graph_on(tmp_path).tick("release_sensor")


def after_the_release(graph):
    """The sensor's cursor, once the run that it requests first has ended."""
    cursor = graph.tick("release_sensor").cursor
    assert graph.run(runs.RELEASE_JOB).success
    return cursor


def test_small_files_share_runs_and_the_largest_go_alone_and_first(tmp_path, graph_on):
    (tmp_path / "profiles.yaml").write_text(FOUR_STRATA)
    noise = random.Random(0)
    sizes = [400_000, 400_000] + [1000] * 20
    files = {part(1, n): [work(n + 1, title=noise.randbytes(size).hex())] for n, size in enumerate(sizes)}
    write_dataset(tmp_path / "root", files)
    performance = Performance(profile="tiny", performance_config=str(tmp_path / "profiles.yaml"))
    graph = graph_on(tmp_path / "root", performance=performance)
    requests = graph.tick("release_sensor", after_the_release(graph)).run_requests
    assert [len(keys_of(request, graph.keys())) for request in requests] == [1, 1, 10, 10]


def test_the_last_files_of_a_release_are_not_cut_into_ever_smaller_runs(tmp_path, graph_on):
    write_dataset(tmp_path, {part(1, n): [work(1000 + n)] for n in range(140)})
    graph = graph_on(tmp_path, performance=Performance(workers=2))
    cursor, sizes = after_the_release(graph), []
    while (tick := graph.tick("release_sensor", cursor)).run_requests:
        cursor = tick.cursor
        for request in tick.run_requests:
            sizes.append(len(keys_of(request, graph.keys())))
            run = dg.DagsterRun(runs.FILES_JOB, tags=request.tags, status=dg.DagsterRunStatus.STARTED)
            graph.instance.add_run(run)
    assert sizes == [50, 50, 40]


def test_work_of_the_command_line_shows_as_done_once(small_root, graph_on):
    graph = graph_on(small_root)
    graph.tick("disk_sensor")
    assert set(graph.statuses(RAW).values()) == {"MATERIALIZED"}
    assert set(graph.statuses(PARQUET).values()) == {None}

    assert sa.run_all(small_root).ok
    catch_up(graph.instance, graph.mirror)
    assert set(graph.statuses(VERIFIED).values()) == {"MATERIALIZED"}
    assert graph.checks() == dict.fromkeys(graph.keys(), "SUCCEEDED")
    assert graph.instance.get_latest_materialization_event(INDEXES)
    assert catch_up(graph.instance, graph.mirror).count == 0

    flip_a_bit(parquet_of(small_root, graph.key(part(1))))
    sa.verify_convert(small_root)
    catch_up(graph.instance, graph.mirror)
    assert [key for key, status in graph.checks().items() if status == "FAILED"] == [graph.key(part(1))]


@pytest.fixture
def started(small_root, graph_on):
    """A batch that Dagster takes for running, though no process works on it."""
    graph = graph_on(small_root)
    catch_up(graph.instance, graph.mirror)
    run = dg.DagsterRun(runs.FILES_JOB, tags=range_tags(graph.keys()), status=dg.DagsterRunStatus.STARTED)
    return graph, graph.instance.add_run(run)


def test_a_dead_run_leaves_the_queue_and_is_retried_one_file_at_a_time(started):
    graph, run = started
    done = dg.AssetMaterialization(VERIFIED, partition=graph.keys()[0])
    event = dg.DagsterEvent(
        "ASSET_MATERIALIZATION", run.job_name, event_specific_data=StepMaterializationData(done)
    )
    graph.instance.report_dagster_event(event, run.run_id)
    assert graph.tick("release_sensor").skip_message.startswith(
        "Other runs are at work. 3 of 3 files are left"
    )

    recovery.clear_dead_runs(graph.instance)
    assert runs.unfinished(graph.instance) == []
    tick = graph.tick("recovery_sensor")
    assert [keys_of(request, graph.keys()) for request in tick.run_requests] == [
        [k] for k in graph.keys()[1:]
    ]
    assert not graph.tick("recovery_sensor", tick.cursor).run_requests


def test_a_run_that_failed_by_itself_or_too_often_is_not_retried(started):
    _, run = started
    assert recovery.is_retried(run)
    for marks in (
        {"dagster/failure_reason": "STEP_FAILURE"},
        {tags.ATTEMPT: str(retries.MOST_ATTEMPTS)},
    ):
        assert not recovery.is_retried(run.with_tags({**run.tags, **marks}))


@pytest.mark.parametrize("killed_in", [runs.RELEASE_JOB, runs.FILES_JOB])
def test_an_interrupted_materialize_all_is_finished_with_the_release_sensor_off(
    small_root, graph_on, killed_in
):
    graph = graph_on(small_root)
    catch_up(graph.instance, graph.mirror)
    marks = add_backfill(graph, asset_selection=[RELEASE, RAW, PARQUET, VERIFIED, INDEXES])
    marks |= range_tags(graph.keys()[:1]) if killed_in == runs.FILES_JOB else {}
    graph.instance.add_run(dg.DagsterRun(killed_in, tags=marks, status=dg.DagsterRunStatus.STARTED))
    recovery.clear_dead_runs(graph.instance)

    ran, ticks = graph.settle("recovery_sensor")
    assert (files_in(ran), ran[-1][0]) == ([part(1), part(2), part(3)], runs.INDEX_JOB)
    assert sa.Corpus(small_root).lookup(["W9"]).num_rows == 1
    assert graph.settle("recovery_sensor", ticks[-1].cursor)[0] == []


def test_a_killed_run_of_chosen_files_starts_no_whole_update(small_root, graph_on):
    graph = graph_on(small_root)
    catch_up(graph.instance, graph.mirror)
    marks = range_tags([graph.key(part(2))])
    graph.instance.add_run(dg.DagsterRun(runs.FILES_JOB, tags=marks, status=dg.DagsterRunStatus.STARTED))
    recovery.clear_dead_runs(graph.instance)
    assert graph.settle("recovery_sensor")[0] == [(runs.FILES_JOB, [part(2)])]


def test_repair_failed_publishes_files_that_only_lack_their_indexes(small_root, graph_on):
    graph = graph_on(small_root)
    graph.run(runs.RELEASE_JOB)
    graph.run(runs.FILES_JOB, graph.keys())
    assert graph.run("repair_failed").success
    assert graph.settle("recovery_sensor")[0] == [(runs.INDEX_JOB, [])]
