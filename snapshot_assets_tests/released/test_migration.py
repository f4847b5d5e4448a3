"""The first use of a root from before releases."""

import errno
import json
import shutil
from pathlib import Path

import pytest

import snapshot_assets as sa
from snapshot_assets.core.paths import Root
from snapshot_assets.index.old_catalogs import was_indexed_as_it_is
from snapshot_assets.state.survey import survey
from snapshot_assets_tests.mirror.releases import files_of, refusal
from snapshot_assets_tests.released.questions import ask_root
from snapshot_assets_tests.released.test_released import assert_as_recorded, unpack
from snapshot_assets_tests.support import add_files, cli, part, work


@pytest.fixture
def stored(tmp_path):
    return unpack(Path(__file__).with_name("0.1.0.tar.xz"), tmp_path)


def test_it_is_migrated_once(stored, caplog):
    ask_root(stored / "root")
    assert caplog.text.count("written by an earlier version") == 1


def test_a_root_in_the_middle_of_an_update_is_not_published_in_part(stored):
    root = stored / "root"
    assert all(map(was_indexed_as_it_is, survey(Root.at(root))))
    add_files(root, {part(3): [work(5000)]})
    with pytest.raises(sa.SnapshotError, match="index of works has not been built"):
        sa.Corpus(root).lookup("W2")
    assert len(sa.Corpus(root).lookup("countries/US")) == 1


def test_a_root_that_lost_a_log_brings_no_record_back(stored):
    shutil.rmtree(stored / "root/openalex-snapshot_metadata/downloads")  # as when another tool synced it
    (stored / "root/snapshot/data/merged_ids/works/2026-01-02.csv").unlink()
    with pytest.raises(sa.SnapshotError):
        sa.Corpus(stored / "root").lookup("W4")
    assert "2026-01-02.csv, which has gone" in sa.run_all(stored / "root").problems[0]
    assert sa.build_indexes(stored / "root", rebuild=True).ok


def test_a_read_only_root_names_the_one_command(stored, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr("filelock.FileLock.acquire", refuse)
    assert "run `snapshot-assets index --root-dir" in refusal("sql", stored / "root", "FROM works")


def test_the_first_use_says_so_and_keeps_out_of_a_streamed_result(stored):
    done = cli("sql", "SELECT 1 AS n FROM works LIMIT 1", "--root-dir", stored / "root", "--format", "csv")
    assert done.stdout == "n\n1\n" and "being built again" in done.stderr


def test_a_failure_that_has_passed_does_not_outlive_the_first_use(stored):
    before = files_of(stored / "root/parquet")
    for path in (stored / "root/openalex-snapshot_metadata/receipts").rglob("*.json"):
        failure = {"result": "failed", "problem": "part_0000.parquet is missing"}
        path.write_text(json.dumps(json.loads(path.read_text()) | failure))
    assert_as_recorded(ask_root(stored / "root"), stored)
    assert files_of(stored / "root/parquet") == before


def test_the_converted_rows_of_a_root_in_the_middle_of_an_update_can_be_read(stored):
    root = stored / "root"
    shutil.rmtree(root / "indexes/countries")
    add_files(root, {part(3): [work(5000)]})
    assert sa.sql(root, "FROM works_raw").row_count and sa.releases(root).releases == ()
    assert "snapshot-assets all --root-dir" in refusal("sql", root, "FROM works")
