import json
import shutil
import subprocess
import sys

import duckdb
import pyarrow.parquet as pq
import pytest

from snapshot_assets.core.errors import InputError, StaleIndexError
from snapshot_assets.index.build import build_indexes
from snapshot_assets.index.verify import verify_index
from snapshot_assets.query.corpus import Corpus
from snapshot_assets_tests.index.mirrors import (
    flip_byte,
    numbers,
    pairs,
    parquet_of,
    publish,
    viewing,
)
from snapshot_assets_tests.support import copy_writable, part, verify_files, work, write_dataset

RAW = "snapshot/data/jsonl/works"


def test_lookup_takes_any_identifier_and_keeps_the_order(root):
    asked = ["w5", "DOI: 10.1000/W3.", "n/a", "W9", "pmid:77", None, "https://openalex.org/W5", " W1 "]
    assert numbers(Corpus(root / "parquet").lookup(asked)) == [5, 3, 2, 1]


def test_lookup_gives_just_the_columns_asked_for_even_of_nothing(root):
    corpus = Corpus(root)
    assert corpus.lookup("W1", ["title", "doi"]).column_names == ["title", "doi"]
    assert corpus.lookup([]).schema == corpus.lookup("W404").schema == corpus.lookup("W1").schema
    assert corpus.citing([]).schema == corpus.cited("W1").schema


def test_ids_that_are_text(root):
    found = Corpus(root).lookup(["countries/de", "https://openalex.org/countries/US", "countries/XX"])
    assert [text[-2:] for text in found["id"].to_pylist()] == ["DE", "US"]
    assert len(Corpus(root).lookup("US", dataset="countries")) == 1


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda corpus: corpus.lookup("W1", ["titel"]), "Did you mean title"),
        (lambda corpus: corpus.lookup(["W1", "A1"]), "authors and works"),
        (lambda corpus: corpus.lookup([1]), "as text"),
        (lambda corpus: corpus.lookup("S1"), "does not have the dataset 'sources'"),
        (lambda corpus: corpus.citing("A1"), "Only works"),
    ],
)
def test_mistakes_are_named(root, call, cause):
    with pytest.raises(InputError, match=cause):
        call(Corpus(root))


def test_a_doi_is_matched_as_typed_before_it_is_cleaned(tmp_path):
    publish(
        tmp_path, {part(): [work(1, doi="https://doi.org/10.1/a."), work(2, doi="https://doi.org/10.1/a")]}
    )
    assert Corpus(tmp_path).graph().by_doi(["10.1/A.", "10.1/a", "10.1/a;", "x", "10.1/%61."]) == [
        [1],
        [2],
        [2],
        [],
        [1],
    ]


def test_citations_by_doi_and_of_works_that_have_no_record(root):
    assert pairs(Corpus(root).citing(["10.1000/w3", "W99"])) == [(1, 3), (2, 3), (4, 99)]


def test_a_fetch_checks_the_ids_that_it_read(tmp_path):
    publish(tmp_path, {part(1): [work(1)], part(2): [work(2)]})
    first, second = parquet_of(tmp_path, part(1)), parquet_of(tmp_path, part(2))
    assert first.stat().st_size == second.stat().st_size
    shutil.copyfile(second, first)
    with pytest.raises(StaleIndexError, match=r"does not hold the records.*verify_convert"):
        Corpus(tmp_path).lookup("W1", ["title"])
    assert "verify_convert" in verify_index(tmp_path).problems[0]


def test_a_damaged_index_gives_an_error_and_the_command_mends_it(root):
    flip_byte(next(root.glob("indexes/works/tables-*/citers-*")), 0)
    with pytest.raises(StaleIndexError, match=r"damaged.*sa.build_indexes"):
        Corpus(root).citing("W1")
    build_indexes(root)
    assert pairs(Corpus(root).citing("W1")) == [(4, 1), (5, 1)]


def test_an_index_of_a_later_version_is_refused(root):
    next(root.glob("releases/*/indexes/works/catalog.json")).write_text('{"format": 99}')
    with pytest.raises(InputError, match="Upgrade"):
        Corpus(root).lookup("W1")


def test_readers_write_nothing_and_load_nothing_heavy(root, tmp_path):
    script = """if True:
        import sys, snapshot_assets as sa
        corpus = sa.Corpus(sys.argv[1])
        assert len(corpus.lookup("W1")) == 1 and len(corpus.citing("W1")) == 2
        assert not {"dagster", "duckdb", "numba", "polars"} & set(sys.modules)
        assert sa.verify_index(sys.argv[1]).ok and sa.extract(sys.argv[1], ["W1"], sys.argv[2]).ok
    """
    before = {path: path.stat().st_ctime_ns for path in [root, *root.rglob("*")]}
    subprocess.run([sys.executable, "-c", script, root, tmp_path / "out.csv"], check=True)
    with viewing(root) as (connection, _):
        assert len(connection.sql("FROM works").fetchall()) == 5
    assert {path: path.stat().st_ctime_ns for path in [root, *root.rglob("*")]} == before


def test_a_view_of_an_unpublished_dataset_fails_with_its_remedy_and_the_others_work(root):
    write_dataset(root, {part(): [{"id": "https://openalex.org/S1"}]}, "sources")
    verify_files(root)
    with viewing(root) as (connection, views):
        for query in ("SELECT display_name FROM sources LIMIT 0", "SELECT count(*) FROM sources"):
            with pytest.raises(duckdb.InvalidInputException, match=r"not been built.*sa.build_indexes"):
                connection.execute(query)
        assert list(views.refused) == ["sources"] and "sources_raw is in no release" in views.warnings[0]
        assert connection.sql("SELECT count(*) FROM works_raw, sources_raw").fetchall() == [(6,)]


def test_a_view_keeps_its_dates_and_hashes_no_record(root):
    with viewing(root) as (connection, _):
        assert connection.sql("SELECT DISTINCT updated_date::DATE::TEXT FROM works").fetchall() == [
            ("2026-01-01",)
        ]
        assert connection.table("works").columns == pq.read_schema(parquet_of(root, part(1))).names
        plan = connection.execute("EXPLAIN (FORMAT json) SELECT * FROM works WHERE id = 'x'").fetchone()[1]
    (node,) = json.loads(plan)
    while len(node["children"]) == 1:
        node = node["children"][0]
    assert node["extra_info"]["Join Type"] == "MARK"
    assert "place" in json.dumps(node["children"][1]) and "title" not in json.dumps(node["children"][1])


@pytest.mark.parametrize("release", ["release-2026", "release-2023"])
def test_real_records_are_found_by_their_own_identifiers(real_data, tmp_path, release):
    root = copy_writable(real_data / release, tmp_path / "root")
    verify_files(root)
    assert build_indexes(root).problems == verify_index(root).problems == ()
    corpus = Corpus(root)
    with viewing(root) as (connection, views):
        for dataset in views.datasets:
            ids = connection.sql(f"SELECT id FROM {dataset} ORDER BY id").to_arrow_table()["id"]
            assert len(ids) and corpus.lookup(ids, ["id"])["id"].to_pylist() == ids.to_pylist()
        works = connection.sql("SELECT id, doi, ids.pmid FROM works").fetchall()
        edges = set(connection.sql("SELECT id, unnest(referenced_works) FROM works").fetchall())
        for dataset, column in {"authors": "orcid", "institutions": "ror", "sources": "issn_l"}.items():
            if release == "release-2026":
                known = connection.sql(f"SELECT id, {column} FROM {dataset} WHERE {column} != ''").fetchall()
                found = corpus.lookup([external for _, external in known], ["id"])
                assert known and set(found["id"].to_pylist()) == {own for own, _ in known}
    for column in (1, 2):
        having = [row for row in works if row[column]]
        found = corpus.lookup([row[column] for row in having], ["id"])
        assert set(found["id"].to_pylist()) == {row[0] for row in having}
    for table in (corpus.cited([row[0] for row in works]), corpus.citing([cited for _, cited in edges])):
        assert sorted(zip(*table.to_pydict().values(), strict=True)) == sorted(edges)
