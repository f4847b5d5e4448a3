import csv
import json

import pyarrow.parquet as pq
import pytest

from snapshot_assets.core.errors import InputError, LimitError
from snapshot_assets.index.release import open_release
from snapshot_assets.query.corpus import Corpus
from snapshot_assets.query.extract import extract
from snapshot_assets.query.listed import listed_identifiers
from snapshot_assets.references import id_file as idfile
from snapshot_assets_tests.index.mirrors import parquet_of, publish, url
from snapshot_assets_tests.support import cli, part, work

SICI = "10.1577/1548-8659(1981)110<446:EOTOFR>2.0.CO;2"


def lines_of(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def test_each_format_holds_the_same_records(root, tmp_path, monkeypatch):
    asked = ["W1", "10.1000/w3", "W5", "W1"]
    monkeypatch.setattr("snapshot_assets.parquet.rows.TABLE_BYTES", 1)
    for name in ("out.parquet", "out.JSONL", "out.csv"):
        cli("extract", *asked, "--root-dir", root, "--output", tmp_path / name)
    records = Corpus(root).lookup(asked).to_pylist()
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == records
    with (tmp_path / "out.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    for record, line, row in zip(records, lines_of(tmp_path / "out.JSONL"), rows, strict=True):
        assert list(record) == list(line) == list(row)
        assert record["title"] == line["title"] == row["title"]
        assert record["authorships"] == line["authorships"] == json.loads(row["authorships"] or "null")
        assert line["updated_date"] == row["updated_date"] == "2026-01-01T00:00:00.000000Z"


def test_what_is_not_found_is_listed(root, tmp_path):
    output, listed = tmp_path / "out.csv", tmp_path / "out.csv.not-found.txt"
    arguments = ["extract", "--root-dir", root, "--output", output, "--select", "title, id"]
    result = cli(*arguments, "W1", "W9", "10.1/none", "S1", "what?", "W9", "--json")
    missing = ["W9", "10.1/none", "S1", "what?"]
    assert json.loads(result.stdout)["not_found"] == listed.read_text().splitlines() == missing
    assert "W9, 10.1/none" in result.stderr
    assert output.read_text() == f'"title","id"\n"Work 1","{url(1)}"\n'

    assert "--overwrite" in cli(*arguments, "W2", exit_code=1).stderr
    assert "Not found: W9" in cli(*arguments, "W9", "--overwrite", exit_code=1).stderr
    assert "Work 1" in output.read_text()
    cli(*arguments, "W2", "--overwrite")
    assert "Work 2" in output.read_text() and not listed.exists()


def test_ids_of_several_datasets(root, tmp_path):
    asked = ["W1", "A1", "countries/US"]
    extract(root, asked, tmp_path / "out.jsonl")
    assert [line["id"][21:] for line in lines_of(tmp_path / "out.jsonl")] == ["A1", "countries/US", "W1"]
    report = extract(root, asked, tmp_path / "out.parquet")
    assert report.outputs == tuple(
        str(tmp_path / f"out_{n}.parquet") for n in ("authors", "countries", "works")
    )
    assert [pq.read_metadata(path).num_rows for path in report.outputs] == [1, 1, 1]


def test_a_doi_on_two_works_gives_both(tmp_path):
    publish(tmp_path, {part(): [work(1), work(2, ids={"doi": "https://doi.org/10.1000/W1"})]})
    report = extract(tmp_path, "10.1000/w1", tmp_path / "out.parquet")
    assert report.records == 2 and "several works" in report.warnings[0]


def test_outputs_that_would_destroy_something_are_refused(root, tmp_path):
    (ids := tmp_path / "ids.csv").write_text("W1\n")
    for output, cause in [
        (ids, "file of IDs"),
        (parquet_of(root, part(1)), "own files"),
        ("x.txt", "no format"),
    ]:
        with pytest.raises(InputError, match=cause):
            extract(root, output=output, ids_file=ids, overwrite=True)


@pytest.mark.parametrize(
    "content",
    [
        f"W1\nW2\n{SICI}\npmid:7\n",
        f'\ufeff# mine\r\n\r\n W1, W2;\r\n"{SICI}"\r\npmid:7',
        f"ID\nW1\nW2\n{SICI}\npmid:7\n",
        f'My list\n\nid,Title,OpenAlex ID,DOI,PMID\n1,"a\nW5",W1,10.1/x,\n'
        f"2,b,W2,,\n,,,,\n3,c,,{SICI},\n4,d,,,7\n",
        f'title;work_id;doi;pmid\na, b;W1;;\nb;W2\nc;;"{SICI}";\nd;;;7\n',
        f"source_id\tdoi\tid\nS1\t\tW1\nS1\t\tW2\nS1\t{SICI}\t\n\t\tpmid:7\n",
    ],
)
def test_a_file_of_ids_as_people_save_it(root, tmp_path, content):
    (tmp_path / "ids").write_bytes(content.encode())
    listed, _ = listed_identifiers(tmp_path / "ids", open_release(root), None)
    assert sorted(listed.to_pylist()) == [SICI, "W1", "W2", "pmid:7"]


def test_a_file_of_ids_that_is_too_large(tmp_path, monkeypatch):
    (tmp_path / "ids").write_text("W1\n", encoding="utf-16")
    monkeypatch.setattr(idfile, "MOST_BYTES", 4)
    with pytest.raises(LimitError, match="Split it"):
        idfile.read_id_file(tmp_path / "ids")


def test_pmids_that_a_spreadsheet_saved_with_an_exponent(root, tmp_path):
    (tmp_path / "ids").write_text("title,pmid\nWhole,7.7E+01\nRounded,1.23E+07\n")
    report = extract(root, output=tmp_path / "out.csv", ids_file=tmp_path / "ids")
    assert (report.records, report.not_found) == (1, ("1.23E+07",))
    assert "spreadsheet lost digits" in report.warnings[0]


@pytest.mark.parametrize("content", ["77\n", "PMID\n77\n", "ids,type\n77,pmid\n", "n;doi\n1;10.1000/W1\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_what_names_a_keypaper_names_a_record(root, tmp_path, content, encoding):
    (tmp_path / "ids").write_text(content, encoding=encoding)
    report = extract(root, output=tmp_path / "out.csv", ids_file=tmp_path / "ids")
    assert (report.records, report.not_found) == (1, ())
