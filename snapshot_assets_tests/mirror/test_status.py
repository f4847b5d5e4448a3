import shlex
import shutil
import time
from types import SimpleNamespace

import pytest

import snapshot_assets as sa
from snapshot_assets.mirror import condition
from snapshot_assets.mirror.file import process_file
from snapshot_assets.mirror.update import begin_update
from snapshot_assets.state.goal import Goal
from snapshot_assets_tests.mirror.releases import (
    GONE,
    KEPT,
    NEW,
    SHRUNK,
    converted,
    files_of,
    flip_bit,
    identity,
    raw,
    refusal,
    report,
)
from snapshot_assets_tests.support import cli, write_dataset

STATES = ("missing", "new", "stale", "failed", "converted", "verified")


def glance(root):
    found = sa.status(root, ["works"])
    (works,) = found.datasets
    counts = {state: getattr(works, state) for state in STATES if getattr(works, state)}
    return works.release, counts, works.index, found.next_command and shlex.split(found.next_command)[1]


def test_it_follows_a_root_through_each_stage(a):
    before = files_of(a)
    assert glance(a) == ("2026-02-01", {"new": 4}, "none", "all")
    assert files_of(a) == before
    sa.convert(a)
    assert glance(a) == ("2026-02-01", {"converted": 4}, "none", "all")
    sa.verify_convert(a)
    assert glance(a) == ("2026-02-01", {"verified": 4}, "none", "index")
    sa.build_indexes(a)
    assert glance(a) == ("2026-02-01", {"verified": 4}, "fresh", None)
    assert "Everything is converted" in cli("status", "--root-dir", a).stdout


def test_it_names_failed_stale_and_stray_files(a):
    sa.run_all(a)
    flip_bit(converted(a, KEPT))
    sa.verify_convert(a)
    converted(a, SHRUNK).unlink()
    shutil.copy(converted(a, GONE), a / "parquet" / "works" / "mine.parquet")
    assert glance(a) == ("2026-02-01", {"stale": 1, "failed": 1, "verified": 2}, "stale", "all")
    failed, stale, stray = report("status", a)["warnings"]
    assert (KEPT in failed, "damaged" in failed, SHRUNK in stale, "mine.parquet" in stray) == (True,) * 4
    sa.build_indexes(a, allow_partial=True)
    assert glance(a)[2] == "partial"


def test_its_next_command_finishes_an_interrupted_update(root, a, b):
    sa.run_all(root, source=a)
    begin_update(Goal.of(root, source=b))
    assert glance(root) == ("2026-04-01", {"missing": 3, "verified": 1}, "stale", "all")
    cli(*shlex.split(sa.status(root).next_command)[1:])
    assert glance(root) == ("2026-04-01", {"verified": 4}, "fresh", None)


def test_a_flag_that_is_left_out_keeps_its_stored_value(root, a, b):
    sa.run_all(root, ["works"], source=a, split_size=100, discard_raw=True)
    kept = sorted(root.glob("parquet/works/*-01/*.parquet"))
    before = identity(*kept)
    assert sa.run_all(root, source=b).indexed == ("works",)
    assert (identity(*kept), list(root.rglob("*.gz"))) == (before, [])
    assert converted(root, NEW).with_name("part_0000_001.parquet").exists()
    assert sa.download(root).source == str(b)
    assert sa.run_all(root).source is None

    report("all", root, "--source", b, "--dataset", "all", "--split-size", 0, "--no-discard-raw")
    assert converted(root, KEPT, "publishers").exists() and raw(root, KEPT, "publishers").exists()


def test_naming_one_dataset_does_not_stop_the_others_being_followed(root, a):
    sa.run_all(root, source=a)
    sa.run_all(root, ["works"], source=a)
    write_dataset(a, {KEPT: [{"id": "https://openalex.org/F1"}]}, "funders")
    assert sa.run_all(root, source=a).indexed == ("funders",)


def test_a_remedy_is_worded_for_its_reader(root, a):
    sa.run_all(root, ["works"], source=a, discard_raw=True)
    converted(root, KEPT).unlink()
    assert f"sa.run_all(root_dir='{root}', source='{a}', datasets=['works'])" in sa.convert(root).problems[0]
    assert f"snapshot-assets all --root-dir {root} --source {a} --dataset works" in refusal("convert", root)


@pytest.mark.parametrize("folder", ["datasets", "manifests", "downloads"])
def test_what_a_later_version_stored_is_refused_whatever_its_shape(root, a, folder):
    sa.run_all(root, ["works"], source=a)
    (root / "openalex-snapshot_metadata" / folder / "works.json").write_text('{"format": 99, "other": 1}')
    assert "Upgrade snapshot-assets" in refusal("all", root)


def checked(root, *flags):
    found = report("status", root, *flags)
    report("status", root, "--check", *flags, exit_code=int(found["condition"] != "current"))
    return found["condition"]


def hours_later(monkeypatch, hours):
    now = time.time() + hours * 3600
    monkeypatch.setattr(condition, "time", SimpleNamespace(time=lambda: now))


def test_check_tells_current_from_behind_stuck_and_failed(root, bucket, a, b, monkeypatch):
    bucket.publish(a)
    sa.run_all(root, source=bucket.url)
    bucket.publish(b)
    bucket.requests.clear()
    assert (checked(root), bucket.requests) == ("current", [])
    assert checked(root, "--source", bucket.url) == checked(root) == "behind"
    assert [(row.published, row.at_source) for row in sa.status(root, "works").datasets] == [
        ("2026-02-01", "2026-04-01")
    ]
    begin_update(Goal.of(root, source=bucket.url))
    assert checked(root) == "behind"
    hours_later(monkeypatch, 4)
    assert checked(root) == "stuck"
    cli(*shlex.split(sa.status(root).next_command)[1:])
    assert checked(root) == "current"
    converted(root, KEPT).unlink()
    assert checked(root) == "failed"


def test_a_source_that_stays_half_published_is_stuck(root, a, b, monkeypatch):
    sa.run_all(root, source=a)
    shutil.copy(raw(b, SHRUNK), raw(a, SHRUNK))
    assert sa.status(root, check=True).condition == "behind"
    hours_later(monkeypatch, 4)
    assert "do not match" in refusal("status", root, "--check")
    assert checked(root) == "stuck"


def test_a_refused_release_and_a_source_that_has_gone_fail_the_check(root, a, tmp_path):
    sa.run_all(root, source=a)
    refusal("all", root, "--source", tmp_path / "mistyped")
    assert checked(root) == "current"
    raw(a, "deleted_ids.csv").unlink()
    refusal("all", root, "--source", a)
    assert checked(root) == "failed"
    shutil.rmtree(a)
    assert "could not be read" in refusal("status", root, "--check")


def test_the_time_left_follows_the_recent_pace(a, monkeypatch):
    goal = Goal.of(a, ["works"])
    for file in begin_update(goal).todo[:3]:
        process_file(goal, file.source, file.layout, 500)
    hours_later(monkeypatch, 0.25)
    assert 200 < sa.status(a, ["works"]).seconds_left < 600
    hours_later(monkeypatch, 1)
    assert sa.status(a, ["works"]).seconds_left is None


def test_a_copy_of_a_release_says_what_it_is(a, tmp_path):
    sa.run_all(a)
    copy = shutil.copytree(sa.releases(a).releases[0].path, tmp_path / "copy")
    assert report("status", copy, "--check")["release"] == "2026-02-01"
    for command in ("all", "convert", "verify_convert", "verify_download", "schema"):
        assert "is one published release" in refusal(command, copy)
