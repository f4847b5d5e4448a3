import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq
import pytest

from snapshot_assets.core.errors import InputError, StaleIndexError
from snapshot_assets.core.paths import Root
from snapshot_assets.index import budget, merge, shards
from snapshot_assets.index.budget import Budget
from snapshot_assets.index.build import build_indexes
from snapshot_assets.index.catalog import Table
from snapshot_assets.index.verify import verify_index
from snapshot_assets.parquet import writer as layout
from snapshot_assets.query.cautions import PartialMirrorWarning
from snapshot_assets.query.corpus import Corpus
from snapshot_assets.query.extract import extract
from snapshot_assets.state.survey import State, survey
from snapshot_assets.synthetic.narrow import write_narrow
from snapshot_assets_tests.index.conftest import FILES
from snapshot_assets_tests.index.mirrors import (
    flip_byte,
    pairs,
    parquet_of,
    publish,
    tiny_pieces,
    url,
    viewing,
)
from snapshot_assets_tests.support import cli, part, verify_files, work, write_dataset

CITERS_OF_1 = [(4, 1), (5, 1)]


def forget_indexes(root):
    for folder in ("indexes", "releases"):
        shutil.rmtree(root / folder)


def works_of(report):
    return next(done for done in report.datasets if done.dataset == "works")


def test_a_fresh_index_is_left_alone(root):
    before = {path: path.stat().st_mtime_ns for path in root.rglob("*.*") if path.suffix != ".lock"}
    report = json.loads(cli("index", "--root-dir", root, "--json").stdout)
    assert [(done["built"], done["records"]) for done in report["datasets"]] == [
        (False, 1),
        (False, 2),
        (False, 5),
    ]
    assert {path: path.stat().st_mtime_ns for path in before} == before


def test_a_release_reads_only_its_changed_files_and_leaves_nothing_behind(root, monkeypatch):
    opened, read_span = [], shards.read_span
    monkeypatch.setattr(shards, "read_span", lambda span, path: opened.append(path) or read_span(span, path))
    publish(root, {part(1): FILES[part(1)], part(2): [work(3, [1])]})
    assert opened == [parquet_of(root, part(2))]
    assert pairs(Corpus(root).citing("W1")) == [(3, 1)]
    assert len(list(root.glob("indexes/works/shards/*"))) == 2
    assert len(list(root.glob("indexes/works/tables-*"))) == 1


def test_an_interrupted_build_resumes_from_its_shards(root, monkeypatch):
    forget_indexes(root)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(merge.Merger, "merge", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        build_indexes(root, "works")
    with pytest.raises(StaleIndexError, match="has not been built"):
        Corpus(root).citing("W1")
    assert works_of(build_indexes(root)).files_read == 0
    assert pairs(Corpus(root).citing("W1")) == CITERS_OF_1


def test_a_failed_file_refuses_its_dataset_alone(root):
    write_dataset(root, FILES | {part(4): [work(6, [1]), "{oops"]})
    verify_files(root)
    forget_indexes(root)
    output = cli("index", "--root-dir", root, exit_code=1).stderr
    assert "3 of 4 files are verified" in output and part(4) in output and "--allow-partial" in output
    assert Corpus(root).lookup("A1")["display_name"].to_pylist() == ["Ada"]
    with pytest.raises(StaleIndexError):
        Corpus(root).lookup("W1")


def test_every_result_of_a_partial_mirror_says_so(root, tmp_path):
    folder = write_dataset(root, FILES | {part(4): [work(6, [1])]})
    (folder / part(4)).rename(tmp_path / "late.gz")
    assert "source=" in build_indexes(root).problems[0]
    notice = works_of(report := build_indexes(root, allow_partial=True)).partial
    assert report.ok and "3 of 4 files" in notice

    corpus = Corpus(root)
    for read in (corpus.lookup, corpus.citing, corpus.cited):
        with pytest.warns(PartialMirrorWarning, match="3 of 4"):
            assert read("W1").schema.metadata[b"partial"] == notice.encode()
    assert corpus.graph().partial == notice
    for result in (report, verify_index(root), extract(root, "W1", tmp_path / "out.csv")):
        assert notice in result.warnings
    with viewing(root) as (_, views):
        assert views.warnings == [notice]
    assert not build_indexes(root).ok

    (tmp_path / "late.gz").rename(folder / part(4))
    verify_files(root)
    with pytest.warns(PartialMirrorWarning):
        assert pairs(corpus.citing("W1")) == CITERS_OF_1
    assert works_of(build_indexes(root)).partial is None
    assert pairs(corpus.citing("W1")) == [*CITERS_OF_1, (6, 1)]


@pytest.mark.parametrize("keep_time", [False, True])
def test_a_file_damaged_after_its_verification_stays_out(root, keep_time):
    shutil.rmtree(root / "indexes")
    path = parquet_of(root, part(3))
    flip_byte(path, -1 if keep_time else 200)
    if keep_time:
        os.utime(path, (0, 0))
    assert "1 failed" in build_indexes(root).problems[0]
    assert survey(Root.at(root), ["works"])[0].files[2].state is State.FAILED
    assert build_indexes(root, allow_partial=True).ok
    assert Corpus(root).graph().citing([1]).source.tolist() == [4]


def test_a_file_that_is_replaced_while_it_is_read_poisons_no_shard(root, monkeypatch):
    read_span = shards.read_span

    def replace_first(span, path):
        if path == parquet_of(root, part(3)):
            write_dataset(root, FILES | {part(3): [work(6, [1])]})
            verify_files(root)
            write_dataset(root, FILES | {part(3): [work(7)]})  # the update goes on, so the build gives up
        return read_span(span, path)

    with monkeypatch.context() as patch:
        patch.setattr(shards, "read_span", replace_first)
        assert "under way" in build_indexes(root, "works", rebuild=True).problems[0]
    publish(root, FILES)
    assert pairs(Corpus(root).citing("W1")) == CITERS_OF_1


def test_datasets_that_were_never_converted_are_only_mentioned(root, tmp_path):
    for folder in (root, tmp_path / "new"):
        write_dataset(folder, {part(): [{"id": "https://openalex.org/S1"}]}, "sources")
    report = build_indexes(root)
    assert report.ok and "sources has not been converted" in report.warnings[0]
    assert not build_indexes(root, ["sources"]).ok
    assert not build_indexes(tmp_path / "new", allow_partial=True).ok


def test_a_folder_that_is_no_root_is_left_empty(tmp_path):
    with pytest.raises(InputError, match="no OpenAlex release"):
        build_indexes(tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_odd_ids_and_references_are_kept_or_counted(tmp_path):
    odd = [work(1, referenced_works=[None, "junk", "W2", url(2)]), work(2, id=url("02")), work(3, id=None)]
    report = publish(tmp_path, {part(1): [*odd, work(4, referenced_works=None)], part(2): []})
    assert [warning[:12] for warning in report.warnings] == ["1 rows have ", "2 references"]
    corpus = Corpus(tmp_path)
    assert pairs(corpus.cited(["W1", "W4"])) == [(1, 2)]
    assert corpus.lookup(["W2", url("02")])["title"].to_pylist() == ["Work 2"]
    assert verify_index(tmp_path).ok


@tiny_pieces()
def test_the_citers_of_one_work_are_never_sorted_at_once(tmp_path):
    publish(tmp_path, {part(): [work(n, [500, n + 1000]) for n in range(1, 61)]})
    corpus = Corpus(tmp_path)
    parts = corpus.reader("works").catalog.tables[Table.CITERS]
    assert sum(part.first <= 500 <= part.last for part in parts) >= 60 / 8
    assert pairs(corpus.citing("W500")) == [(n, 500) for n in range(1, 61)]
    assert corpus.graph().citer_counts([500]).tolist() == [60]


def test_builds_at_once_take_turns(root):
    shutil.rmtree(root / "indexes")
    with ThreadPoolExecutor() as threads:
        reports = list(threads.map(build_indexes, [root] * 3))
    assert sorted(works_of(report).built for report in reports) == [False, False, True]
    assert verify_index(root).ok


def test_memory_bounds_the_workers_and_their_ranges():
    assert (Budget.of(64, 3000).workers, Budget.of(64, 100).workers) == (8, 1)
    assert Budget.of(8, 3000).rows_at_once(3 * 10**9) * 8 * budget._BYTES_A_ROW < 3000 << 20


def test_one_long_file_is_shared_out_across_its_row_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "GROUP_ROWS", 2048)
    monkeypatch.setattr(shards, "SPAN_ROWS", 7001)
    write_narrow(tmp_path, 20_000, files=1)
    (path,) = tmp_path.glob("parquet/works/*/*")
    assert pq.read_metadata(path).num_row_groups > 1
    assert build_indexes(tmp_path).ok
    corpus, stored = Corpus(tmp_path), pq.ParquetFile(path).read(["id", "referenced_works"])
    assert len(corpus.reader("works").catalog.shards) == 3
    assert corpus.lookup(stored["id"], ["id"])["id"] == stored["id"]
    edges = {(row["id"], cited) for row in stored.to_pylist() for cited in row["referenced_works"]}
    found = corpus.citing([cited for _, cited in edges])
    assert sorted(zip(*found.to_pydict().values(), strict=True)) == sorted(edges)
