"""Publishing, keeping, sharing and withdrawing releases."""

import errno
import gc
import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
import pytest

import snapshot_assets as sa
from snapshot_assets.core.errors import InputError, LimitError, StaleIndexError
from snapshot_assets.core.paths import Root
from snapshot_assets.index import kept
from snapshot_assets.index import publish as publishing
from snapshot_assets.mirror import room
from snapshot_assets.query.cautions import MirrorWarning
from snapshot_assets_tests.index.conftest import FILES
from snapshot_assets_tests.index.mirrors import flip_byte, keep, parquet_of, publish, verify_files
from snapshot_assets_tests.mirror.releases import files_of, refusal, report
from snapshot_assets_tests.support import cli, part, work, write_dataset

OLD, NEW, NEWER = "2026-02-01", "2026-05-01", "2026-08-01"
pytestmark = pytest.mark.filterwarnings("ignore::snapshot_assets.query.cautions.MirrorWarning")


def update(root, date=NEW):
    """W5 takes the date as its title."""
    return publish(root, FILES | {part(3): [work(5, [1], title=date)]}, date=date)


def title(root, release=None):
    return sa.Corpus(root, release).lookup("W5")["title"][0].as_py()


def listed(root):
    return [(one.name, one.current) for one in sa.releases(root).releases]


def folders(root):
    return sorted(path.name for path in (root / "releases").iterdir() if path.is_dir())


def test_readers_need_nothing_of_the_writer(root):
    for folder in ("snapshot", "parquet", "indexes", "openalex-snapshot_metadata"):
        shutil.rmtree(root / folder)
    assert title(root) == "=1+1"
    assert sa.sql(root, "SELECT count(*) AS n FROM works_raw").records == ({"n": 6},)


def test_every_result_names_its_release(root, tmp_path):
    update(root)
    assert sa.Corpus(root).citing("W1").schema.metadata[b"release"] == NEW.encode()
    assert sa.sql(root, "FROM works", arrow=True).schema.metadata[b"release"] == NEW.encode()
    assert sa.sql(root, "FROM authors").release == OLD
    for command, asked in (("sql", "FROM works"), ("extract", "W1")):
        output = tmp_path / f"{command}.parquet"
        assert report(command, root, asked, "--output", output)["release"] == NEW
        assert pq.read_metadata(output).metadata[b"release"] == NEW.encode()


def test_a_failed_update_takes_nothing_from_readers_who_are_told_of_it(root, tmp_path):
    corpus = sa.Corpus(root)
    write_dataset(root, FILES | {part(3): [work(5), "{oops"]}, date=NEW)
    kept.note_update(Root.at(root), "works", NEW)
    assert f"newer release {NEW} is under way" in sa.sql(root, "FROM works").warnings[0]
    write_dataset(root, {part(): [{"id": "https://openalex.org/A2"}]}, "authors", date=NEW)
    verify_files(root)
    assert sa.build_indexes(root).published == ("authors",)

    with pytest.warns(MirrorWarning, match=f"from release {OLD}.*{NEW} has failed"):
        assert corpus.lookup("W5")["title"].to_pylist() == ["=1+1"]
    assert "has failed" in sa.extract(root, "W5", tmp_path / "out.csv").warnings[0]
    assert title(root, OLD) == "=1+1"
    authors = sa.sql(root, "SELECT short_id(id) AS id FROM authors")
    assert (authors.records, authors.release, authors.warnings) == (({"id": "A2"},), NEW, ())

    update(root)
    assert sa.sql(root, "FROM works").warnings == () and corpus.lookup("W5")["title"].to_pylist() == [NEW]


def test_running_readers_keep_their_release_until_they_end(root):
    corpus = sa.Corpus(root)
    corpus.lookup("W5")
    graph, connection = corpus.graph(), sa.connect(root)
    update(root)
    assert (listed(root), len(folders(root))) == ([(NEW, True)], 2)
    assert next(graph.fetch([5]))["title"].to_pylist() == ["=1+1"]
    del graph
    sa.build_indexes(root)
    assert connection.cursor().sql("SELECT title FROM works WHERE id = full_id('w5')").fetchall() == [
        ("=1+1",)
    ]
    connection.close()
    sa.build_indexes(root)
    assert len(folders(root)) == 1  # an idle Corpus holds none


def test_a_failed_query_holds_no_release(root):
    kept.withdraw(Root.at(root), "works", NEW)
    gc.disable()
    try:
        for query in ("FROM citations", "SELECT nothing FROM authors"):
            with suppress(sa.SnapshotError):
                sa.sql(root, query)
        update(root)
    finally:
        gc.enable()
    assert len(folders(root)) == 1


def test_kept_releases_share_their_unchanged_files(root):
    keep(root, 2)
    update(root)
    assert (title(root, OLD), title(root, NEW), title(root)) == ("=1+1", NEW, NEW)
    old, new = (Path(one["path"]) for one in report("releases", root)["releases"])
    assert [parquet_of(old, part(n)).samefile(parquet_of(new, part(n))) for n in (1, 2, 3)] == [1, 1, 0]
    update(root, NEWER)
    assert (listed(root), len(folders(root))) == ([(NEW, False), (NEWER, True)], 2)
    assert f"It keeps: {NEW}, {NEWER}" in refusal("sql", root, "FROM works", "--release", OLD)


def test_a_second_publication_under_one_date_replaces_only_the_first(root):
    keep(root, 2)
    write_dataset(root, {part(): [{"id": "https://openalex.org/A2"}]}, "authors", date="2026-05-02")
    publish(root, FILES)
    update(root)
    publish(root, FILES | {part(3): [work(5, title="corrected")]}, date=NEW)
    assert listed(root) == [(OLD, False), (NEW, True)]
    assert (title(root), len(sa.Corpus(root, OLD).lookup("A1"))) == ("corrected", 1)


def test_a_new_date_is_published_even_with_the_same_files(root):
    write_dataset(root, FILES, date=NEW)
    assert "index" in sa.status(root).next_command
    assert sa.build_indexes(root).release == NEW


def test_a_rollback_lasts_until_a_later_release(root):
    keep(root, 2)
    update(root)
    cli("releases", "--root-dir", root, "--use", OLD)
    assert f"rolled back from {NEW}" in sa.sql(root, "FROM works").warnings[0]
    assert f"use='{NEW}'" in sa.build_indexes(root, rebuild=True).warnings[0]
    assert (title(root), sa.status(root).next_command) == ("=1+1", None)

    assert "current release" in refusal("releases", root, "--drop", OLD)
    sa.releases(root, drop=NEW)
    assert len(folders(root)) == 1
    sa.build_indexes(root)
    assert listed(root) == [(OLD, True), (NEW, False)]
    update(root, NEWER)
    assert (title(root), sa.sql(root, "FROM works").warnings) == (NEWER, ())


def test_a_lost_pointer_costs_no_kept_release(root):
    keep(root, 2)
    update(root)
    (root / "releases/published.json").write_text("{")
    with pytest.raises(InputError, match="Delete it"):
        title(root)
    (root / "releases/published.json").unlink()
    assert listed(root) == [(OLD, False), (NEW, True)]


def test_a_release_that_lost_files_is_published_again(root):
    parquet_of(Path(sa.releases(root).releases[0].path), part(3)).unlink()
    assert "verify_convert" in refusal("sql", root, "SELECT max(title) FROM works")
    assert sa.build_indexes(root).published == ("works",)
    shutil.rmtree(sa.releases(root).releases[0].path)
    assert "snapshot-assets index" in refusal("sql", root, "FROM works")
    assert sa.build_indexes(root).ok and title(root) == "=1+1"


def test_a_repair_reaches_every_kept_release(root):
    keep(root, 2)
    update(root)
    flip_byte(parquet_of(root, part(1)), 20)
    assert "verify_convert" in sa.verify_index(root).problems[0]
    assert "check of works has failed" in sa.sql(root, "SELECT count(*) FROM works").warnings[0]
    assert not sa.verify_index(root, release=OLD).ok
    assert sa.run_all(root).ok
    assert sa.verify_index(root).problems == sa.verify_index(root, release=OLD).problems == ()


def test_files_that_change_before_they_are_linked_are_not_published(root, monkeypatch):
    link = publishing._link

    def overtaken(*arguments):
        write_dataset(root, FILES | {part(3): [work(6)]}, date=NEW)
        verify_files(root)
        return link(*arguments)

    monkeypatch.setattr(publishing, "_link", overtaken)
    assert "changed meanwhile" in sa.build_indexes(root, "works", rebuild=True).problems[0]
    assert title(root) == "=1+1"


def test_a_manifest_s_date_cannot_place_a_folder(root):
    update(root, "../../up")
    assert [Path(one.path).parent for one in sa.releases(root).releases] == [root / "releases"]


def test_a_copy_of_a_release_is_a_whole_mirror(root, tmp_path, monkeypatch):
    copy = shutil.copytree(sa.releases(root).releases[0].path, tmp_path / "shared [1]")
    shutil.rmtree(root)
    before = files_of(copy)
    assert (title(copy), title(copy, OLD), listed(copy)) == ("=1+1", "=1+1", [(OLD, True)])
    assert sa.snowball(["W1"], snapshot=copy, output=tmp_path / "search").ok
    assert sa.verify_index(copy).problems == ()
    assert "one published release" in refusal("index", copy)
    assert files_of(copy) == before

    monkeypatch.chdir(copy)
    plain = duckdb.connect().execute((copy / "views.sql").read_text())
    assert plain.sql("SELECT list(short_id(id) ORDER BY id) FROM works").fetchall() == [
        (["W1", "W2", "W3", "W4", "W5"],)
    ]
    assert plain.sql("SELECT count(*) FROM citations").fetchall() == [(6,)]
    flip_byte(parquet_of(copy, part(1)), 2000)
    assert "Copy the release again" in sa.verify_index(copy).problems[0]


def test_a_withdrawn_dataset_frees_its_files_and_is_refused_until_it_is_published(root):
    graph = sa.Corpus(root).graph()
    kept.withdraw(Root.at(root), "works", NEW)
    assert parquet_of(root, part(1)).stat().st_nlink == 1
    with pytest.raises(StaleIndexError, match="updated while"):
        list(graph.fetch([5]))
    for view in ("works", "works_raw"):
        assert "under way" in refusal("sql", root, f"FROM {view}")
    assert len(sa.Corpus(root).lookup("A1")) == 1
    update(root)
    assert title(root) == NEW

    keep(root, 2)
    with pytest.raises(LimitError, match="keep"):
        kept.withdraw(Root.at(root), "works", NEWER)


@pytest.mark.parametrize("from_the_start", [True, False])
def test_only_an_update_that_says_so_first_works_in_place(root, monkeypatch, from_the_start):
    write_dataset(root, FILES | {part(3): [work(5), "{oops"]}, date=NEW)
    free = iter([0 if from_the_start else 10**12, 0])
    monkeypatch.setattr(room, "free_bytes", lambda _: next(free))
    assert not sa.run_all(root, "works", workers=1).ok
    assert kept.holds(Path(sa.releases(root).releases[0].path), "works") != from_the_start


def test_without_hard_links_a_release_names_the_root_s_own_files(root, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    shutil.rmtree(root / "releases")
    assert sa.build_indexes(root).ok and not list(root.glob("releases/*/parquet"))
    assert title(root) == "=1+1" and sa.verify_index(root).ok
    graph, connection = sa.Corpus(root).graph(), sa.connect(root)

    kept.note_update(Root.at(root), "works", NEW)
    with pytest.raises(StaleIndexError, match="under way"):
        title(root)
    update(root)
    assert title(root) == NEW
    with pytest.raises(StaleIndexError, match="updated while"):
        list(graph.fetch([5]))
    with pytest.raises(duckdb.Error, match=r"Connect again|No files found"):
        connection.sql("SELECT title FROM works").fetchall()
    assert connection.sql("SELECT count(*) FROM authors").fetchall() == [(1,)]


def test_a_release_of_a_later_version_is_refused(root):
    next(root.glob("releases/*/release.json")).write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="Upgrade"):
        title(root)
