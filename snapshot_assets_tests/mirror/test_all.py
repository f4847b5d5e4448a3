import os
import shlex

import pytest

import snapshot_assets as sa
from snapshot_assets_tests.mirror.releases import (
    GONE,
    KEPT,
    SHRUNK,
    answers,
    converted,
    edit_manifest,
    files_of,
    flip_bit,
    identity,
    publishers,
    raw,
    refusal,
    release_a,
    report,
)
from snapshot_assets_tests.support import cli, part, work, write_dataset


def test_without_a_source_nothing_is_asked_of_the_network(a, fresh, monkeypatch):
    monkeypatch.setattr("snapshot_assets.source.origin.Origin.store", lambda _: pytest.fail("asked"))
    assert report("all", a)["converted"] == 5
    before = files_of(a)
    assert "Nothing to do" in cli("all", "--root-dir", a).stdout
    assert (files_of(a), answers(a)) == (before, fresh["a"])


def test_every_partition_keeps_its_own_part_0000_in_worker_processes(root, bucket, tmp_path):
    write_dataset(tmp_path / "many", {part(day): [work(day)] for day in range(1, 21)})
    bucket.publish(tmp_path / "many")
    assert report("all", root, "--source", bucket.url, "--workers", 2)["converted"] == 20
    assert len(sa.Corpus(root).lookup([f"W{day}" for day in range(1, 21)])) == 20
    assert len(bucket.fetched_parts()) == 20


def test_a_root_path_with_spaces_quotes_brackets_and_accents_works(tmp_path, fresh):
    odd = tmp_path / """mes données [2026] l'été "x" {a,b}*"""
    report("all", odd / "root", "--source", release_a(odd / "source"))
    assert answers(odd / "root") == fresh["a"]
    report("verify_download", odd / "root")
    assert report("sql", odd / "root", "FROM works", "--output", odd / "l'[1].csv")["row_count"] == 7


@pytest.mark.parametrize("fault", ["cut short", "manifest lists 3"])
def test_one_bad_file_fails_alone_and_the_other_datasets_are_indexed(a, fault):
    if fault == "cut short":
        raw(a, SHRUNK).write_bytes(raw(a, SHRUNK).read_bytes()[:-20])
    else:
        edit_manifest(a, lambda manifest: manifest["files"][1]["meta"].update(record_count=3))
    done = report("all", a, "--retry", 2, exit_code=1)
    assert (done["converted"], done["failed"], done["indexed"]) == (4, 1, ["publishers"])
    assert done["problems"][0].startswith(f"works/{SHRUNK}: ")
    assert fault in done["problems"][0]
    assert not converted(a, SHRUNK).exists()
    assert report("all", a, "--allow-partial", exit_code=1)["indexed"] == ["works"]


def test_parquet_that_was_written_to_since_it_was_verified_is_repaired_by_a_retry(a, fresh):
    sa.run_all(a)
    file, kept = converted(a, SHRUNK), identity(converted(a, KEPT))
    for retry, exit_code in ((0, 1), (0, 0), (1, 0)):
        if (retry, exit_code) != (0, 0):
            times = file.stat()
            flip_bit(file)
            os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
        assert report("all", a, "--retry", retry, exit_code=exit_code)["converted"] == 1 - exit_code
    assert (answers(a), identity(converted(a, KEPT))) == (fresh["a"], kept)


def test_a_raw_file_that_was_damaged_here_is_fetched_again(root, a, fresh):
    sa.download(root, source=a)
    flip_bit(raw(root, SHRUNK))
    report("all", root, "--source", a)
    assert answers(root) == fresh["a"]


@pytest.mark.parametrize("discard", [[], ["--discard-raw"]])
def test_the_schema_does_not_depend_on_which_file_arrives_first(root, tmp_path, discard):
    newest = [{"id": "https://openalex.org/P99", "motto": "New"}]
    write_dataset(tmp_path / "source", publishers(40) | {part(2): newest}, "publishers")
    report("all", root, "--source", tmp_path / "source", *discard)
    assert sa.Corpus(root).lookup(["P99"])["motto"].to_pylist() == ["New"]


@pytest.fixture
def slim(root, bucket, a):
    """A mirror of release A without its raw files."""
    bucket.publish(a)
    assert sa.run_all(root, source=bucket.url, discard_raw=True).discarded == 5
    bucket.fetched_parts()
    return root


@pytest.mark.parametrize("command", ["all", "download"])
def test_with_discard_raw_the_release_is_never_on_disk_whole(root, bucket, a, fresh, command):
    bucket.publish(a)
    on_disk = []
    bucket.fault = lambda _: on_disk.append(len(list(root.rglob("*.gz"))))
    report(command, root, "--source", bucket.url, "--discard-raw")
    assert max(on_disk) <= 1
    assert [*root.rglob("*.gz"), *root.rglob("*.partial")] == []
    assert report("all", root)["converted"] == 0
    assert answers(root) == fresh["a"]


def test_a_discarded_file_counts_as_present_and_is_followed_through_a_release(slim, bucket, b, fresh):
    for command in ("download", "all", "verify_download"):
        report(command, slim, "--source", bucket.url)
    report("verify_convert", slim)
    assert (bucket.fetched_parts(), report("status", slim)["next_command"]) == ([], None)
    bucket.publish(b)
    report("all", slim, "--source", bucket.url, "--discard-raw")
    assert (len(bucket.fetched_parts()), answers(slim), list(slim.rglob("*.gz"))) == (3, fresh["b"], [])


def test_discard_raw_is_refused_without_another_copy(a, tmp_path):
    (linked := tmp_path / "linked").mkdir()
    (linked / "snapshot").symlink_to(a / "snapshot")
    before = files_of(a)
    for root, *source in ([a], [a, "--source", a / "snapshot"], [linked, "--source", a / "snapshot"]):
        for command in ("all", "download"):
            assert "outside the root" in refusal(command, root, "--discard-raw", *source)
    assert files_of(a) == before


def test_raw_files_are_not_discarded_on_the_word_of_an_old_verification(root, a, fresh):
    sa.run_all(root, source=a)
    flip_bit(converted(root, KEPT))
    report("all", root, "--source", a, "--discard-raw", "--retry", 0, exit_code=1)
    assert list(root.rglob("*.gz")) == [raw(root, KEPT)]


def test_convert_says_how_to_repair_a_discarded_file_and_that_command_does(slim, bucket, fresh):
    flip_bit(converted(slim, SHRUNK))
    report("verify_convert", slim, exit_code=1)
    (problem,) = report("convert", slim, exit_code=1)["problems"]
    command = report("status", slim)["next_command"]
    assert f"`{command}`" in problem
    cli(*shlex.split(command)[1:])
    assert bucket.fetched_parts() == [f"works/{SHRUNK}"]
    assert (answers(slim), list(slim.rglob("*.gz"))) == (fresh["a"], [])


def test_when_the_source_has_lost_that_version_the_parquet_is_kept_and_marked_failed(slim, bucket, b, fresh):
    with converted(slim, GONE).open("ab") as file:
        file.write(b"!")
    damaged = converted(slim, GONE).read_bytes()
    bucket.delete(f"data/jsonl/works/{GONE}")
    assert "no longer has this version" in refusal("all", slim, "--source", bucket.url, "--discard-raw")
    assert converted(slim, GONE).read_bytes() == damaged
    assert report("status", slim, "--dataset", "works")["datasets"][0]["failed"] == 1
    bucket.publish(b)
    report("all", slim, "--source", bucket.url, "--discard-raw")
    assert answers(slim) == fresh["b"]
