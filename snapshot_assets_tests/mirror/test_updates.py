"""From one release to the next."""

import gzip
import itertools
import json
import random
import shutil
from pathlib import Path
from unittest.mock import Mock

import pytest

import snapshot_assets as sa
from snapshot_assets.core.errors import StaleIndexError
from snapshot_assets.core.paths import Root
from snapshot_assets.mirror.file import process_file
from snapshot_assets.mirror.finish import finish_update
from snapshot_assets.mirror.update import begin_update
from snapshot_assets.state.goal import Goal, Step
from snapshot_assets.state.survey import State, survey
from snapshot_assets_tests.mirror.releases import (
    GONE,
    KEPT,
    NEW,
    SAME_SIZE,
    SHRUNK,
    answers,
    converted,
    edit_manifest,
    files_of,
    identity,
    indexed_answers,
    publishers,
    raw,
    refusal,
    report,
    uncompress,
)
from snapshot_assets_tests.support import cli, part, work, write_dataset


@pytest.fixture
def mirror(root, bucket, a):
    """A finished mirror of release A."""
    bucket.publish(a)
    assert sa.run_all(root, source=bucket.url).problems == ()
    assert len(bucket.fetched_parts()) == 5
    return root


def test_an_update_equals_a_fresh_build_and_leaves_unchanged_files_untouched(mirror, bucket, a, b, fresh):
    assert answers(mirror) == fresh["a"] != fresh["b"]
    assert raw(a, SAME_SIZE).stat().st_size == raw(b, SAME_SIZE).stat().st_size
    kept = (raw(mirror, KEPT), converted(mirror, KEPT), converted(mirror, KEPT, "publishers"))
    before = identity(*kept)
    bucket.publish(b)

    done = report("all", mirror, "--source", bucket.url)

    assert answers(mirror) == fresh["b"]
    assert [record["id"][-2:] for record in fresh["b"]["records"]] == ["W1", "W3", "W4", "W5", "W6", "W8"]
    assert files_of(mirror / "snapshot") == files_of(b / "snapshot")
    assert identity(*kept) == before
    assert bucket.fetched_parts() == [f"works/{path}" for path in (SHRUNK, SAME_SIZE, NEW)]
    assert (done["downloaded"], done["converted"], done["retired"], done["indexed"]) == (3, 3, 1, ["works"])
    saved = json.loads(max(Root.at(mirror).reports.glob("update-*.json")).read_text())
    assert saved["changes"] == done["changes"]
    assert saved["changes"] == [
        {
            "dataset": "works",
            "previous_release": "2026-02-01",
            "release": "2026-04-01",
            "previous_records": 7,
            "records": 7,
            "added": [NEW],
            "changed": [SHRUNK, SAME_SIZE],
            "removed": [GONE],
            "unchanged": 1,
            "logs": ["jsonl/works/deleted_ids.csv"],
        }
    ]


def test_with_nothing_new_nothing_is_fetched_or_written(mirror, bucket):
    before = files_of(mirror)
    assert "Nothing to do" in cli("all", "--root-dir", mirror, "--source", bucket.url).stdout
    assert not begin_update(Goal.of(mirror, source=bucket.url)).switches
    assert (files_of(mirror), bucket.fetched_parts()) == (before, [])


def test_a_dry_run_shows_the_plan_and_writes_nothing(mirror, bucket, b, tmp_path):
    bucket.publish(b)
    before = files_of(mirror)
    plan = report("all", mirror, "--source", bucket.url, "--dry-run")
    shown = cli("download", "--root-dir", tmp_path / "none", "--source", bucket.url, "--dry-run").stdout
    size = sum(raw(b, path).stat().st_size for path in (SHRUNK, SAME_SIZE, NEW))
    assert (plan["files_to_download"], plan["bytes_to_download"], plan["files_to_convert"]) == (3, size, 3)
    assert f"works/{NEW}" in shown
    assert (files_of(mirror), bucket.fetched_parts(), (tmp_path / "none").exists()) == (before, [], False)


def test_a_change_that_only_the_etag_shows_is_awaited_while_readers_keep_their_release(mirror, bucket, b):
    bucket.put(f"data/jsonl/works/{SAME_SIZE}", raw(b, SAME_SIZE).read_bytes())
    goal, before = Goal.of(mirror, source=bucket.url), indexed_answers(mirror)

    update = begin_update(goal)

    (file,) = update.todo
    assert (file.source.path, file.state, file.has_raw) == (SAME_SIZE, State.MISSING, True)
    assert indexed_answers(mirror) == before
    assert bucket.name in refusal("all", mirror)
    assert not begin_update(goal, dry_run=True).switches
    for step in (Step.DOWNLOAD, Step.CONVERT, Step.VERIFY):
        outcome = process_file(goal.limited_to(step), file.source, file.layout, 500)
        assert (outcome.done, outcome.problem) == ((step,), None)
    assert finish_update(goal).changes[0].changed == (SAME_SIZE,)
    assert finish_update(goal).changes == ()
    sa.build_indexes(mirror)
    assert sa.Corpus(mirror).lookup(["W5"])["title"].to_pylist() == ["z"]


def test_a_change_that_keeps_both_the_size_and_the_tail_is_converted(root, tmp_path):
    """Each member of a gz has its own checksum, so a change in the first leaves the tail as it was."""
    noise = [work(number, title=random.Random(number).randbytes(2000).hex()) for number in range(10, 60)]
    tail = raw(write_dataset(tmp_path / "noise", {KEPT: noise}).parents[3], KEPT).read_bytes()
    source = tmp_path / "source"
    for title in "qz":
        write_dataset(source, {KEPT: [work(5, [1], title=title)]})
        uncompress(source, KEPT, tail)
        assert sa.run_all(root, source=source).problems == ()
        assert sa.Corpus(root).lookup(["W5"])["title"].to_pylist() == [title]


class CrashError(Exception):
    pass


@pytest.mark.drill
@pytest.mark.parametrize("discard", [False, True])
def test_a_crash_before_any_rename_gives_no_wrong_answer_and_the_same_command_ends_the_job(
    tmp_path, bucket, a, b, fresh, monkeypatch, discard
):
    bucket.publish(a)
    start = tmp_path / "start"
    sa.run_all(start, ["works"], source=bucket.url, discard_raw=discard)
    bucket.publish(b)
    whole = [{key: fresh[name][key] for key in ("records", "citing")} for name in "ab"]
    rename = Path.replace
    for crash_at in itertools.count():
        root, renames = shutil.copytree(start, tmp_path / str(crash_at)), itertools.count()

        def replace(path, target, renames=renames, crash_at=crash_at):
            if next(renames) >= crash_at:
                raise CrashError
            return rename(path, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", replace)
            try:
                sa.run_all(root, ["works"], source=bucket.url, discard_raw=discard)
                break
            except CrashError:
                pass
        for offline in (lambda root: None, sa.run_all)[: 2 if crash_at < 8 else 1]:
            offline(root)
            try:
                assert indexed_answers(root) in whole, crash_at
            except StaleIndexError as error:
                assert "snapshot-assets" in str(error)
        assert sa.run_all(root, ["works"], source=bucket.url, discard_raw=discard).problems == ()
        assert indexed_answers(root) == whole[1], crash_at
        assert sorted(files_of(root / "parquet")) == [
            name[8:] for name in fresh["b"]["files"] if "works" in name
        ]
        assert discard or files_of(raw(root)) == files_of(raw(b))
        saved = json.loads(max(Root.at(root).reports.glob("update-*.json")).read_text())["changes"][0]
        assert (saved["changed"], saved["removed"]) == ([SHRUNK, SAME_SIZE], [GONE]), crash_at
    assert crash_at > 15


def test_a_new_manifest_is_never_indexed_with_the_old_deletion_log(root, a, monkeypatch):
    sa.run_all(root, source=a)
    edit_manifest(a, lambda manifest: manifest["files"].pop())
    raw(a, "deleted_ids.csv").write_text("work_id,deleted_date\nhttps://openalex.org/W1,2026-04-01\n")
    with monkeypatch.context() as patch, pytest.raises(CrashError):
        patch.setattr("snapshot_assets.mirror.logs.publish", Mock(side_effect=CrashError))
        sa.download(root, source=a)
    assert "or was interrupted at that" in refusal("all", root)
    sa.run_all(root, source=a)
    assert [record["id"][-2:] for record in indexed_answers(root)["records"]] == ["W2", "W3", "W4", "W5"]


def publish_at_first_part(bucket, release):
    def fault(request):
        if "/works/updated_date" in request.path:
            bucket.fault = None
            bucket.publish(release)

    bucket.fault = fault


def test_a_release_that_changes_during_a_download_is_noticed(root, bucket, a, b):
    bucket.publish(a)
    publish_at_first_part(bucket, b)
    done = report("download", root, "--source", bucket.url, "--workers", 1, exit_code=1)
    assert done["moved"] == ["works"]
    assert sum("no longer has this version" in problem for problem in done["problems"]) == 3
    assert not raw(root, SAME_SIZE).exists()
    report("download", root, "--source", bucket.url)
    assert files_of(root / "snapshot") == files_of(b / "snapshot")


def test_all_follows_a_release_that_changes_under_it(root, bucket, a, b, fresh):
    bucket.publish(a)
    publish_at_first_part(bucket, b)
    report("all", root, "--source", bucket.url)
    assert answers(root) == fresh["b"]


def test_a_half_published_release_leaves_the_mirror_usable(mirror, bucket, b, fresh):
    for path in (SHRUNK, SAME_SIZE, NEW, "deleted_ids.csv"):
        bucket.put(f"data/jsonl/works/{path}", raw(b, path).read_bytes())
    assert "being published" in report("all", mirror, "--source", bucket.url)["warnings"][0]
    bucket.delete("data/jsonl/works/manifest.json")
    assert "no manifest for works" in refusal("all", mirror, "--source", bucket.url)
    assert answers(mirror) == fresh["a"]


def test_a_root_that_another_tool_synced_is_taken_over_without_fetching_it_again(
    bucket, a, b, fresh, tmp_path
):
    root = shutil.copytree(a, tmp_path / "synced")
    sa.run_all(root)
    kept = identity(raw(root, KEPT), converted(root, KEPT))
    bucket.publish(b)
    done = report("all", root, "--source", bucket.url)
    assert (done["downloaded"], identity(raw(root, KEPT), converted(root, KEPT))) == (3, kept)
    assert answers(root) == fresh["b"]
    assert raw(root, GONE).exists(), "it was not ours to remove"


def test_copying_a_source_folder_anew_changes_nothing(root, a):
    sa.run_all(root, source=a)
    for path in [path for path in a.rglob("*") if path.is_file()]:
        path.write_bytes(path.read_bytes())
    assert sa.verify_download(root, source=a).problems == ()
    done = sa.run_all(root, source=a)
    assert (done.changes, done.downloaded, done.indexed) == ((), 0, ())


def test_a_log_that_is_renamed_or_changed_at_the_same_size_is_followed(mirror, bucket):

    bucket.put(
        "data/jsonl/works/deleted_ids.csv",
        (log := raw(mirror, "deleted_ids.csv").read_bytes()).replace(b"W99,", b"W1,0"),
    )
    sa.run_all(mirror, source=bucket.url)
    assert len(sa.Corpus(mirror).lookup(["W1", "W3"])) == 1
    bucket.delete("data/jsonl/works/deleted_ids.csv")
    bucket.put("data/jsonl/works/deleted_ids.csv.gz", gzip.compress(log))
    sa.run_all(mirror, source=bucket.url)
    assert len(sa.Corpus(mirror).lookup(["W1", "W3"])) == 2


@pytest.mark.parametrize("command", ["download", "all"])
def test_a_release_that_shrinks_is_stopped_before_anything_is_replaced(root, bucket, a, b, command):
    write_dataset(a, publishers(10_719), "publishers")
    bucket.publish(a)
    report(command, root, "--source", bucket.url)
    write_dataset(b, publishers(16), "publishers")
    bucket.publish(b)
    before = files_of(root / "snapshot"), files_of(root / "parquet")
    for flags in ([], ["--dry-run"]):
        message = refusal(command, root, "--source", bucket.url, *flags)
        assert "publishers has 16 records where the last release had 10,719" in message
        assert "--accept-shrink" in message
    assert (files_of(root / "snapshot"), files_of(root / "parquet")) == before
    report(command, root, "--source", bucket.url, "--accept-shrink")
    report("all", root)
    assert len(sa.Corpus(root).lookup(["P16", "P17"])) == 1


def test_a_shrunk_release_that_another_tool_synced_is_stopped_too(a):
    sa.run_all(a)
    before = files_of(a / "parquet")
    write_dataset(a, {part(9): publishers(2)[part(1)]}, "publishers")
    assert "--accept-shrink" in refusal("all", a)
    assert files_of(a / "parquet") == before
    assert report("all", a, "--accept-shrink")["retired"] == 1


def test_an_old_file_left_by_a_sync_gives_no_duplicate_and_no_stale_citation(a, b, fresh):
    sa.run_all(a)
    shutil.copytree(b, a, dirs_exist_ok=True)
    done = report("all", a)
    assert raw(a, GONE).exists()
    assert any(GONE in warning for warning in done["warnings"])
    assert answers(a) == fresh["b"]
    assert survey(Root.at(a), ["works"])[0].departed == ()


@pytest.mark.parametrize("order", [("works", "sources", "publishers"), ("publishers", "sources", "works")])
def test_datasets_of_one_quarter_make_one_release_whatever_their_days_and_order(root, order):
    def publish(dataset, month):
        day, letter = {"publishers": (1, "P"), "works": (2, "W"), "sources": (3, "S")}[dataset]
        records = [{"id": f"https://openalex.org/{letter}1"}]
        write_dataset(root, {part(): records}, dataset, date=f"2026-{month}-0{day}")

    for dataset in order:
        publish(dataset, "01")
    assert sa.run_all(root, keep=2).ok
    for dataset in order:
        publish(dataset, "04")
        assert sa.run_all(root).ok
    kept = [(one.name, {date[:7] for date in one.datasets.values()}) for one in sa.releases(root).releases]
    assert kept == [("2026-01-02", {"2026-01"}), ("2026-04-02", {"2026-04"})]


def test_another_dataset_s_next_release_does_not_undo_a_rollback(root):
    def publish(dataset, date):
        write_dataset(root, {part(): [{"id": f"https://openalex.org/{dataset[0].upper()}1"}]}, dataset, date)
        return sa.run_all(root, keep=2).release

    publish("works", "2026-01-01"), publish("sources", "2026-01-01"), publish("works", "2026-04-01")
    sa.releases(root, use="2026-01-01")
    assert publish("sources", "2026-07-01") == "2026-01-01"
    assert publish("works", "2026-07-01") == "2026-07-01"
