"""Nothing is lost, and nothing deleted comes back, when files and logs go missing or grow old."""

import gzip
import os
import shlex
import shutil

import pytest

import snapshot_assets as sa
from snapshot_assets.convert import file as converting
from snapshot_assets.core import files
from snapshot_assets_tests.mirror.releases import (
    KEPT,
    NEW,
    answers,
    converted,
    files_of,
    flip_bit,
    raw,
    refusal,
    report,
)
from snapshot_assets_tests.support import cli, part, work, write_dataset

MERGE_LOG = "merged_ids.csv.gz"


def ids(root):
    return [record["id"][21:] for record in sa.sql(root, "SELECT id FROM works ORDER BY id").records]


def merge_log(*pairs):
    rows = (f"https://openalex.org/W{old},https://openalex.org/W{new},2026-02-01\n" for old, new in pairs)
    return gzip.compress("".join(["id,merge_into_id,merge_date\n", *rows]).encode(), mtime=0)


@pytest.fixture
def source(tmp_path):
    """W1 to W6, of which W2, W3 and W4 are deleted and W5 is merged into W1."""
    folder = tmp_path / "source"
    write_dataset(folder, {KEPT: [work(n) for n in range(1, 7)]}, deleted=[2, 3, 4])
    raw(folder, MERGE_LOG).write_bytes(merge_log((5, 1)))
    return folder


def test_the_merge_log_beside_a_dataset_is_honoured(root, source):
    assert sa.run_all(root, source=source).ok and sa.run_all(source).ok
    assert ids(root) == ids(source) == ["W1", "W6"]
    assert sa.Corpus(root).lookup(["W5"])["title"].to_pylist() == ["Work 1"]


@pytest.mark.parametrize("during_the_update", [True, False])
def test_a_merge_log_that_comes_after_the_manifest_is_taken(root, source, bucket, during_the_update):
    raw(source, MERGE_LOG).unlink()
    bucket.publish(source)

    def arrive(request=None):
        if request is None or "/part_" in request.path:
            bucket.put(f"data/jsonl/works/{MERGE_LOG}", merge_log((5, 1)))

    bucket.fault = arrive if during_the_update else None
    report("all", root, "--source", bucket.url, "--retry", 0)
    if not during_the_update:
        arrive()
        report("all", root, "--source", bucket.url)
    assert ids(root) == ["W1", "W6"]


def test_the_references_dataset_is_fetched_only_when_it_is_named(root, a):
    write_dataset(a, {part(): [{"id": "r1"}]}, "references")
    assert "references" not in sa.run_all(root, source=a).indexed
    assert sa.run_all(root, ["references"], source=a).indexed == ("references",)
    write_dataset(a, {part(): [{"id": "r1"}, {"id": "r2"}]}, "references")
    assert sa.run_all(root, source=a).indexed == ("references",)


@pytest.mark.parametrize("downloaded", [True, False])
@pytest.mark.parametrize("removed", ["snapshot", "snapshot/**/*.gz", "snapshot/**/*.csv*"])
def test_removing_raw_files_brings_no_deleted_work_back(root, source, downloaded, removed):
    root = root if downloaded else source
    assert sa.run_all(root, source=source if downloaded else None).ok
    for path in list(root.glob(removed)):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    found = sa.status(root)
    assert (found.next_command, found.datasets[0].release) == (None, "2026-02-01")
    for command in (["index"], ["all"], ["index", "--rebuild"]):
        report(command[0], root, *command[1:])
        assert ids(root) == ["W1", "W6"]


LOSSES = {
    "absent": lambda folder: raw(folder, "deleted_ids.csv").unlink(),
    "empty": lambda folder: raw(folder, "deleted_ids.csv").write_text(""),
    "header": lambda folder: raw(folder, MERGE_LOG).write_bytes(merge_log()),
    "collapsed": lambda folder: raw(folder, "deleted_ids.csv").write_text("work_id,deleted_date\nW2,2026\n"),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_log_that_vanishes_or_collapses_at_the_source_is_a_shrinking_release(root, source, loss):
    sa.run_all(root, source=source)
    LOSSES[loss](source)
    before = files_of(root / "snapshot")
    for flags in ([], ["--dry-run"]):
        assert "--accept-shrink" in refusal("all", root, "--source", source, *flags)
    assert (files_of(root / "snapshot"), ids(root)) == (before, ["W1", "W6"])
    report("all", root, "--source", source, "--accept-shrink")
    report("all", root, "--source", source)
    assert len(ids(root)) == {"absent": 2, "empty": 5, "header": 3, "collapsed": 4}[loss]


def test_a_log_that_another_tool_emptied_is_not_taken(source):
    sa.run_all(source)
    LOSSES["empty"](source)
    assert "--accept-shrink" in refusal("all", source)
    report("index", source, "--rebuild")
    assert ids(source) == ["W1", "W6"]


def test_verify_download_reads_logs_that_another_tool_fetched(source):
    flip_bit(raw(source, MERGE_LOG))
    (problem,) = report("verify_download", source, exit_code=1)["problems"]
    assert MERGE_LOG in problem


@pytest.mark.parametrize("command", ["convert", "all"])
def test_converting_in_batches_keeps_every_batch_until_it_is_pruned(root, command):
    for days in ((1, 2, 3), (4, 5)):
        for path in root.glob("snapshot/**/*.gz"):
            path.unlink()
        write_dataset(root, {part(day): [work(day)] for day in days}, manifest=False)
        report(command, root)
    report("all", root)
    assert ids(root) == ["W1", "W2", "W3", "W4", "W5"]
    report(command, root, "--prune")
    report("all", root)
    assert ids(root) == ["W4", "W5"]


@pytest.mark.parametrize("downloaded", [True, False])
def test_an_older_release_does_not_replace_a_newer_one(root, a, b, fresh, downloaded):
    flags = ["--source", a] if downloaded else []
    assert sa.run_all(root, source=b).ok if downloaded else sa.run_all(shutil.copytree(b, root)).ok
    if not downloaded:
        shutil.copytree(a, root, dirs_exist_ok=True)
    before = files_of(root / "parquet")
    message = refusal("all", root, *flags)
    assert "2026-02-01" in message and "older" in message and "--accept-shrink" in message
    assert files_of(root / "parquet") == before
    report("all", root, *flags, "--accept-shrink")
    assert answers(root) == fresh["a"]


@pytest.mark.parametrize("fault", ["moved away", "damaged", "samples away"])
@pytest.mark.parametrize("command", ["verify_convert", "convert", "all"])
def test_a_fault_that_has_passed_leaves_no_verdict(root, a, bucket, fault, command):
    bucket.publish(a)
    sa.run_all(root, ["works"], source=bucket.url, discard_raw=True)
    bucket.fetched_parts()
    moved = {"moved away": [root / "parquet"], "samples away": list(root.rglob("*.sample"))}.get(fault, [])
    for back in (False, True):
        for path in moved:
            path.with_suffix(".away").rename(path) if back else path.rename(path.with_suffix(".away"))
        if fault == "damaged":
            flip_bit(converted(root, KEPT))
        report(command if back else "verify_convert", root, exit_code=0 if back else 1)
    assert sa.status(root).datasets[0].verified == 4
    assert (sa.run_all(root, source=bucket.url).problems, bucket.fetched_parts()) == ((), [])


def test_the_disk_estimate_covers_what_real_works_take(root, real_data):
    source = real_data / "release-2026" / "snapshot"
    needed = sa.run_all(root, ["works"], source=source, dry_run=True).bytes_of_disk
    sa.run_all(root, ["works"], source=source)
    folders = ("snapshot", "parquet", "indexes", "openalex-snapshot_metadata")
    taken = sum(len(content) for folder in folders for content in files_of(root / folder).values())
    assert 0.95 * taken <= needed < 1.2 * taken


def test_a_size_that_disagrees_with_the_manifest_is_said_before_anything_is_replaced(root, a, b):
    sa.run_all(root, source=a)
    raw(b, NEW).write_bytes(raw(b, NEW).read_bytes()[:-5])
    (problem,) = report("all", root, "--source", b, "--dry-run", exit_code=1)["problems"]
    assert NEW in problem and "manifest lists" in problem
    shown = cli("all", "--root-dir", root, "--source", b, exit_code=1).output
    assert shown.index("manifest lists") < shown.index("[download] source")


def test_a_rename_is_followed_by_a_sync_of_its_folder(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd).st_ino, target.exists())))
    files.write_json(target := tmp_path / "x.json", 1)
    assert synced == [(target.stat().st_ino, False), (tmp_path.stat().st_ino, True)]


def test_running_out_of_memory_is_explained(a, monkeypatch):
    def exhaust(*_, **__):
        raise MemoryError

    monkeypatch.setattr(converting, "read_blocks", exhaust)
    assert all("memory" in problem for problem in sa.convert(a).problems)
    monkeypatch.setattr("snapshot_assets.state.survey.survey_dataset", exhaust)
    assert "memory" in refusal("status", a)


@pytest.mark.parametrize(("date", "days"), [("2026-01-01", (1, 2, 3)), ("2026-03-01", (1,))])
def test_index_publishes_no_older_or_shrunken_release_that_another_tool_synced(root, date, days):
    files = {part(day): [work(20 * day + n) for n in range(20)] for day in (1, 2, 3)}
    write_dataset(root, files, date="2026-02-01")
    report("all", root)
    write_dataset(root, {part(day): files[part(day)] for day in days}, date=date)
    (problem,) = report("index", root, exit_code=1)["problems"]
    assert f"all --root-dir {root} --dataset works --accept-shrink" in problem
    assert (sa.releases(root).release, len(ids(root))) == ("2026-02-01", 60)
    assert report("all", root, "--accept-shrink")["release"] == date


def test_a_release_that_index_alone_published_outlives_the_raw_files(root):
    write_dataset(root, {part(day): [work(day)] for day in (1, 2)}, date="2026-02-01")
    report("all", root)
    write_dataset(root, {part(1): [work(1)]}, date="2026-03-01")
    report("index", root)
    shutil.rmtree(root / "snapshot")
    assert (report("index", root)["release"], ids(root)) == ("2026-03-01", ["W1"])


def test_raw_files_that_are_moved_back_after_an_update_bring_no_deleted_work_back(root, source, tmp_path):
    sa.run_all(root, source=source, discard_raw=True)
    away = (root / "snapshot").rename(tmp_path / "away")
    os.utime(away / "data/jsonl/works/deleted_ids.csv", (0, 0))
    write_dataset(source, {KEPT: [work(n) for n in range(1, 7)]}, deleted=[2, 3, 4, 6])
    sa.run_all(root, source=source)
    shutil.rmtree(root / "snapshot")
    away.rename(root / "snapshot")
    report("index", root)
    assert ids(root) == ["W1"]
    assert "3 rows where the last had 4" in refusal("all", root)
    report("all", root, "--source", source)
    report("all", root)
    assert ids(root) == ["W1"]


def test_index_checks_again_what_was_damaged(root, source):
    sa.run_all(root, source=source, discard_raw=True)
    for command, exit_code in (("verify_convert", 1), ("index", 0)):
        flip_bit(converted(root, KEPT))
        report(command, root, exit_code=exit_code)


def test_a_log_that_is_lost_with_its_copy_is_fetched_by_the_command_that_is_named(root, source):
    sa.run_all(root, source=source)
    for folder in ("snapshot", "openalex-snapshot_metadata/logs"):
        shutil.rmtree(root / folder)
    (problem,) = report("index", root, exit_code=1)["problems"]
    cli(*shlex.split(problem.split("`")[1])[1:])
    assert report("index", root, "--rebuild")["ok"] and ids(root) == ["W1", "W6"]


def test_a_release_that_is_published_again_is_not_called_nothing_to_do(root, source):
    sa.run_all(root, source=source)
    shutil.rmtree(sa.releases(root).releases[0].path)
    assert "Published release" in cli("all", "--root-dir", root).stdout
