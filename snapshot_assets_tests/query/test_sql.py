import csv
import json
import re
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import snapshot_assets as sa
from snapshot_assets.cli.main import main
from snapshot_assets.core.errors import StaleIndexError
from snapshot_assets.core.paths import Root
from snapshot_assets.query.cautions import MirrorWarning
from snapshot_assets_tests.mirror.releases import LATER, raw, refusal, report
from snapshot_assets_tests.support import cli, part, work, write_dataset


def build(root):
    files = {
        part(1): [work(1, [2], title="=1+1"), work(2, title="old"), work(3)],
        part(2): [work(2, [1], title='new, "so"\n[bold]', updated_date=LATER)],
    }
    write_dataset(root, files, deleted=[3])
    return root


@pytest.fixture
def root(tmp_path):
    return tmp_path / "root"


@pytest.fixture(scope="module")
def mirror(tmp_path_factory):
    root = build(tmp_path_factory.mktemp("sql"))
    assert sa.run_all(root).problems == ()
    return root


def test_a_view_has_one_record_per_id_and_the_raw_view_every_row(mirror):
    query = (
        "SELECT (SELECT list(title ORDER BY id) FROM works) AS titles, count(*) AS n FROM works_raw; -- both"
    )
    assert report("sql", mirror, query)["records"] == [{"titles": ["=1+1", 'new, "so"\n[bold]'], "n": 4}]
    assert "[bold]" in cli("sql", "SELECT title FROM works", "--root-dir", mirror).stdout


def test_any_value_and_any_name_can_be_shown(mirror):
    query = """SELECT *, id, sum(1) OVER (), 1.5, 'nan'::DOUBLE, uuid(), INTERVAL 1 DAY, MAP {[1]: 2}
        FROM works ORDER BY 1"""
    text = cli("sql", query, "--root-dir", mirror, "--json").stdout
    first, _ = json.loads(text, parse_constant=pytest.fail)["records"]
    assert (first["id_1"], first["updated_date"]) == ("https://openalex.org/W1", "2026-01-01T00:00:00Z")
    cli("sql", query, "--root-dir", mirror)
    assert "referenced_works" in cli("sql", "DESCRIBE works", "--root-dir", mirror).stdout
    assert "No rows" in cli("sql", "FROM works LIMIT 0", "--root-dir", mirror).stdout


def test_a_result_is_whole_unless_a_limit_is_given(mirror):
    assert len(sa.sql(mirror, "FROM range(2500)").records) == 2500
    assert len(report("sql", mirror, "FROM range(2500)")["records"]) == 2500
    assert "first 1,000 rows" in cli("sql", "FROM range(1001)", "--root-dir", mirror).stderr
    found = sa.sql(mirror, "SET VARIABLE n = 10_000_000_000; FROM range(getvariable('n'))", limit=3)
    assert (len(found.records), found.truncated) == (3, True)
    assert "first 3 rows" in found.warnings[0]


READERS = {
    "parquet": lambda path: pq.read_table(path).to_pylist(),
    "jsonl": lambda path: [json.loads(line) for line in path.read_text().splitlines()],
    "csv": lambda path: [
        row | {"cites": json.loads(row["cites"])} for row in csv.DictReader(path.read_text().splitlines(True))
    ],
}


@pytest.mark.parametrize("kind", READERS)
def test_a_result_is_written_unaltered_and_replaces_nothing_unasked(mirror, tmp_path, kind):
    query, output = (
        "SELECT title, referenced_works AS cites FROM works ORDER BY id DESC;",
        tmp_path / f"x.{kind}",
    )
    assert report("sql", mirror, query, "--output", output)["row_count"] == 2
    assert "--overwrite" in refusal("sql", mirror, "SELECT 1", "--output", output)
    refusal("sql", mirror, "SELECT error('no') FROM works", "--output", output, "--overwrite")
    assert list(tmp_path.iterdir()) == [output]
    assert READERS[kind](output) == [
        {"title": 'new, "so"\n[bold]', "cites": ["https://openalex.org/W1"]},
        {"title": "=1+1", "cites": ["https://openalex.org/W2"]},
    ]


def test_a_large_result_keeps_its_order(mirror, tmp_path):
    sa.sql(mirror, "SELECT range AS n FROM range(600000) ORDER BY n DESC", tmp_path / "n.parquet", workers=4)
    assert pq.read_table(tmp_path / "n.parquet")["n"].to_pylist() == list(range(599_999, -1, -1))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["SELEC 1"], "syntax error"),
        (["SELECT titel FROM works"], "title"),
        (["FROM wroks"], "The views are works"),
        ([" ; "], "The query is empty"),
        (["FROM works", "--output", "x.xlsx"], ".parquet"),
        (["SELECT list(range) FROM range(100000000)", "--max-memory-mb", 50], "--max-memory-mb"),
    ],
)
def test_a_mistake_is_a_clear_message(mirror, arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert message in refusal("sql", mirror, *arguments)


def test_a_result_cannot_replace_the_mirror_s_own_files(mirror):
    assert "own files" in refusal(
        "sql", mirror, "SELECT 1", "--output", raw(mirror, "deleted_ids.csv"), "--overwrite"
    )


def test_an_unpublished_dataset_is_refused_and_a_partial_one_says_so(root):
    raw(build(root), part(2)).write_bytes(b"cut")
    assert not sa.run_all(root).ok
    for query in ("SELECT count(*) FROM works", "SELECT title FROM works LIMIT 0", "FROM citations"):
        with pytest.raises(StaleIndexError, match=r"failed.*allow_partial=True"):
            sa.sql(root, query)
    assert "works_raw is partial" in sa.sql(root, "SELECT count(*) FROM works_raw").warnings[0]
    sa.build_indexes(root, allow_partial=True)
    for view in ("WORKS", "works_raw", "citations"):
        assert "partial mirror" in sa.sql(root, f"SELECT count(*) FROM {view}").warnings[0]


def test_a_query_may_hold_text_in_any_script(mirror):
    query = "SELECT '日本語; Müller' AS t, count(*) AS n FROM works WHERE title <> 'éééééééé'; -- é"
    assert report("sql", mirror, query)["records"] == [{"t": "日本語; Müller", "n": 2}]
    assert "UTF-8" in refusal("sql", mirror, "SELECT '\udcff'")


def test_a_dataset_with_capitals_has_its_view_beside_others(tmp_path):
    write_dataset(build(tmp_path), {part(): [{"id": "https://openalex.org/G1"}]}, "Awards")
    sa.convert(tmp_path)
    assert sa.sql(tmp_path, "SELECT count(*) AS n FROM awards_raw, works_raw").records == ({"n": 4},)


def test_a_query_spills_elsewhere_when_it_cannot_write_in_the_root(root):
    sa.run_all(build(root))
    query, spill = "SELECT current_setting('temp_directory') AS folder", Root.at(root).spill
    assert Path(sa.sql(root, query).records[0]["folder"]).parent == spill
    spill.rmdir()
    spill.touch()  # as on Windows, nothing but an attempt shows that it cannot be written in
    assert not Path(sa.sql(root, query).records[0]["folder"]).is_relative_to(root)


def test_a_dataset_with_an_empty_manifest_has_empty_views(root):
    write_dataset(build(root), {}, "authors")
    assert sa.run_all(root).problems == ()
    query = "SELECT count(id) AS n FROM (FROM authors UNION ALL FROM authors_raw)"
    assert sa.sql(root, query).records == ({"n": 0},)
    write_dataset(root, {})
    assert sa.run_all(root, accept_shrink=True).problems == ()
    assert sa.sql(root, "SELECT title, authorships[1].author.id FROM works").records == ()
    assert sa.sql(root, "SELECT abstract FROM works_raw").records == ()


def test_a_short_id_needs_the_macro_and_a_query_without_it_is_told(mirror):
    assert sa.sql(mirror, "SELECT title FROM works WHERE id = full_id('W1')").records == ({"title": "=1+1"},)
    for query in ("FROM works WHERE id = 'W1'", "FROM citations WHERE \"to\" = 'W1'"):
        assert "full_id('W1')" in sa.sql(mirror, query).warnings[0]
    assert sa.sql(mirror, "FROM works WHERE short_id(id) = 'W1'").warnings == ()


def test_a_result_can_be_an_arrow_table(mirror):
    table = sa.sql(mirror, "SELECT title, title FROM works ORDER BY id", arrow=True)
    assert (table.column_names, table["title_1"][0].as_py()) == (["title", "title_1"], "=1+1")
    with pytest.warns(MirrorWarning, match="first 1 rows"):
        assert len(sa.sql(mirror, "FROM works", arrow=True, limit=1)) == 1


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_query_from_standard_input_streams_what_a_file_would_hold(mirror, tmp_path, kind, encoding):
    query = "SELECT title, referenced_works AS cites, 'é' AS é, NULL AS none, range AS n -- all\r\n"
    query += "FROM works, range(1100) ORDER BY ALL;\r\n"
    arguments = ["sql", "--root-dir", str(mirror), "--format", kind]
    streamed = CliRunner().invoke(main, arguments, input=query.encode(encoding), catch_exceptions=False)
    sa.sql(mirror, query, tmp_path / f"x.{kind}")
    assert streamed.stdout_bytes == (tmp_path / f"x.{kind}").read_bytes()


def test_wide_rows_are_printed_one_below_the_other(mirror):
    shown = cli("sql", "FROM works ORDER BY id", "--root-dir", mirror).stdout
    assert re.search(r"Row 2\n  id +https://openalex.org/W2\n", shown)


def test_no_escape_sequence_reaches_the_terminal(root):
    steering = "\x1b]0;owned\x07\x9b2J"
    write_dataset(root, {part(1): [work(1, title=steering, publication_year={steering: 1})]})
    write_dataset(
        root, {part(): [{"id": "https://openalex.org/A1", "ids": {steering: [1]}, steering: 1}]}, "authors"
    )
    results = [
        cli("all", "--root-dir", root),
        cli("schema", "--root-dir", root),
        cli("sql", "SELECT title::INT FROM works", "--root-dir", root, exit_code=1),
        cli("sql", "PIVOT works ON title USING count(*) GROUP BY id", "--root-dir", root),
    ]
    assert all(
        "owned" in result.output and not set(result.output) & set("\x1b\x07\x9b") for result in results[1:]
    )
    assert not set(results[0].output) & set("\x1b\x07\x9b")


def test_a_notebook_shows_a_report_as_text_in_a_table(mirror):
    shown = sa.sql(mirror, "SELECT '<b>' AS \"<i>\" FROM range(60)")._repr_html_()
    assert shown.count("&lt;b&gt;</td>") == 50 and "&lt;i&gt;</th>" in shown and "first 50 of 60" in shown
    assert "works</td>" in sa.status(mirror)._repr_html_()
