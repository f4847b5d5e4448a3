"""Roots whose raw files people bring and change themselves."""

import gzip
import shlex
import shutil

import pytest

import snapshot_assets as sa
from snapshot_assets.mirror import runner
from snapshot_assets.state.shrink import ShrinkError
from snapshot_assets_tests.mirror.releases import (
    KEPT,
    converted,
    flip_bit,
    publishers,
    raw,
    refusal,
    report,
    uncompress,
)
from snapshot_assets_tests.support import cli, part, work, write_dataset


def follow_status(root):
    _, *arguments = shlex.split(sa.status(root).next_command)
    cli(*arguments)
    return arguments[0]


def test_a_release_that_shrinks_during_a_run_retires_nothing(a, monkeypatch):
    run_files = runner.run_files

    def sync_meanwhile(*arguments, **keywords):
        yield from run_files(*arguments, **keywords)
        write_dataset(a, {part(9): publishers(2)[part(1)]}, "publishers")

    monkeypatch.setattr(runner, "run_files", sync_meanwhile)
    with pytest.raises(ShrinkError):
        sa.run_all(a)
    assert converted(a, part(1), "publishers").exists()


def test_unpacked_parts_are_never_passed_over_in_silence(root):
    write_dataset(root, {part(1): [work(1)], part(2): [work(2)]}, manifest=False)
    raw(root, part(1)).rename(raw(root, part(1).removesuffix(".gz")))
    (warning,) = sa.convert(root).warnings
    assert part(1).removesuffix(".gz") in warning
    other = root / "other"
    shutil.copytree(raw(root, part(1)).parent, raw(other, part(1)).parent)
    assert ".gz" in refusal("all", other)


def test_a_raw_file_that_is_not_the_listed_one_is_named_every_time(a):
    raw(a, KEPT).write_bytes(gzip.compress(gzip.decompress(raw(a, KEPT).read_bytes()), 0))
    for command in ("all", "all", "status"):
        (warning,) = report(command, a)["warnings"]
        assert KEPT in warning and "manifest lists" in warning


def test_status_leads_to_the_source_of_a_damaged_download(root, a):
    uncompress(a, KEPT)
    sa.download(root, source=a)
    flip_bit(raw(root, KEPT))
    assert not sa.run_all(root).ok
    follow_status(root)
    assert sa.status(root).next_command is None


@pytest.mark.parametrize("damaged", [False, True])
def test_status_leads_on_from_a_stopped_adoption(root, tmp_path, monkeypatch, damaged):
    source = tmp_path / "source"
    for files in ({part(1): [work(1)]}, {part(1): [work(1)], part(2): [work(2, novel=1)]}):
        write_dataset(source, files)
        assert sa.run_all(root, source=source, discard_raw=True).ok
    with monkeypatch.context() as patch:
        patch.setattr(runner, "run_files", lambda *arguments, label: ())
        sa.schema(root, adopt=True)
    if damaged:
        converted(root, part(1)).unlink()
        assert not sa.schema(root, adopt=True).ok
    assert ("--source" in sa.status(root).next_command) == damaged
    assert follow_status(root) == "all"
    assert sa.sql(root, "SELECT count(*) AS n, sum(novel) AS v FROM works").records == ({"n": 2, "v": 1},)


def test_an_empty_source_is_not_taken_for_none(a):
    assert "--source" in cli("all", "--root-dir", a, "--source", "", exit_code=2).stderr


@pytest.mark.parametrize("manifest", [True, False])
@pytest.mark.parametrize(
    ("ending", "flags"), [(".jsonl.gz", []), (".json.gz", []), ("_001.gz", ["--split-size", 100])]
)
def test_two_raw_files_never_share_a_parquet_file(root, tmp_path, manifest, ending, flags):
    twin = part().replace(".gz", ending)
    write_dataset(root, {part(): [work(1)], twin: [{"id": "https://openalex.org/W2"}]}, manifest=manifest)
    for command in ("convert", "all"):
        error = refusal(command, root, *flags)
        assert part() in error and twin in error and "same Parquet file" in error
    if manifest:
        assert "same Parquet file" in refusal("all", tmp_path / "copy", "--source", root, *flags)
    assert list(tmp_path.rglob("*.parquet")) == []
    if flags:
        assert sa.run_all(root).ok
