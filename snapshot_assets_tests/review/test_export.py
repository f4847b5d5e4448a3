import json
import os
import random
import shutil
import signal
import subprocess
import time
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import bibtexparser
import networkx
import openpyxl
import pyarrow as pa
import pytest
import rispy
from hypothesis import given
from hypothesis import strategies as st
from pylatexenc.latex2text import LatexNodes2Text
from python_calamine import CalamineWorkbook

import snapshot_assets as sa
from snapshot_assets.core import files
from snapshot_assets.core.errors import InputError, LimitError
from snapshot_assets.references.read import read_references
from snapshot_assets.review import cells, citations, workbook, works
from snapshot_assets.review.markup import plain_text
from snapshot_assets.review.ranking import read_ranking
from snapshot_assets.snowball import folder as snowball_folder
from snapshot_assets_tests.review.samples import (
    BREAKS,
    FORMULA,
    MARKUP,
    OPEN_ACCESS,
    RANKED,
    SICI,
    STUDY,
    TITLES,
    by,
    csv_rows,
)
from snapshot_assets_tests.snowball.worlds import mirror
from snapshot_assets_tests.support import PROGRAM, cli, kill_after, missing, small_disk, work

EXTENSIONS = ["ris", "bib", "csv", "xlsx", "graphml", "json", "html"]
ON_ONE_LINE = [TITLES[url].replace(BREAKS, "First line ER  - TY  - JOUR TI  - Injected") for url in RANKED]
READ_WITH_ASREVIEW = """
import sys
from asreview.data.ris import RISReader
print(RISReader.read_data(sys.argv[1]).to_json(orient="records"))
"""


def exported(folder, path, **options):
    sa.export(folder, path, **options)
    return path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if not path.name.startswith(".")}


def read_with_asreview(path):
    python = os.environ.get("SNAPSHOT_ASSETS_TEST_ASREVIEW_PYTHON") or missing(
        "ASReview: set SNAPSHOT_ASSETS_TEST_ASREVIEW_PYTHON to a Python that has it"
    )
    # It leaves a cache file in its working folder.
    return json.loads(subprocess.check_output([python, "-c", READ_WITH_ASREVIEW, path], cwd=path.parent))


def test_asreview_reads_every_field_back(searched, tmp_path):
    records = read_with_asreview(exported(searched, tmp_path / "works.ris"))
    assert [record["title"] for record in records] == ON_ONE_LINE
    assert {name: value for name, value in records[2].items() if value is not None} == {
        "type_of_reference": "JOUR",
        "title": STUDY,
        "authors": ["van der Berg, Jan", "Bees and Wasps Group", "Roe, R."],
        "year": "2020",
        "date": "2020/05/04",
        "secondary_title": "Bees & Wasps",
        "volume": "7",
        "number": "2",
        "start_page": "10",
        "end_page": "19",
        "abstract": "We counted bees.",
        "doi": SICI,
        "issn": "1234-5678",
        "language": "en",
        "urls": [OPEN_ACCESS, "https://openalex.org/W3"],
        "keywords": ["Bees", "Parks", "Pollination"],
        "notes": [
            "Likely duplicate of W8. Rank 1 (backward). Cited by 2 keypapers; cited beside a keypaper by 2 "
            "works; shares 2 references with the keypapers; title and abstract closer to the keypapers than "
            "16% of candidates. Found through: W1, W2. PMID: 33"
        ],
        "accession_number": "W3",
        "name_of_database": "OpenAlex",
    }
    assert records[6]["notes"][0].startswith("RETRACTED.")


def test_asreview_reads_real_records_back(real_search):
    nodes = {row["id"]: row for row in sa.read_snowball(real_search).nodes.to_pylist()}
    records = read_with_asreview(real_search / "screening.ris")
    assert [record["urls"][-1] for record in records] == sa.rank(real_search)["id"].to_pylist()
    assert len(records) == 44
    for record in records:
        node = nodes[record["urls"][-1]]
        for field in ("title", "abstract"):
            assert (record[field] or "").split() == plain_text(node[field] or "").split()
        assert (record["doi"] and f"https://doi.org/{record['doi']}") == node["doi"]
        assert len(record["authors"] or ()) == len(node["authorships"])


def test_bibtex(searched, tmp_path):
    library = bibtexparser.parse_file(str(exported(searched, tmp_path / "works.bib")))
    assert not library.failed_blocks
    assert [entry["openalex"] for entry in library.entries] == RANKED
    assert library.entries[2]["author"] == "van der Berg, Jan and {Bees and Wasps Group} and Roe, R."
    assert [library.entries[2][name] for name in ("journal", "pages", "doi")] == [
        r"Bees \& Wasps",
        "10--19",
        SICI,
    ]
    spelled = library.entries[3]["title"]
    for command, character in (("textbraceleft", r"\{"), ("textbraceright", r"\}"), ("textasciicircum", "^")):
        spelled = spelled.replace(f"\\{command}{{}}", character)
    assert LatexNodes2Text().latex_to_text(spelled) == MARKUP
    assert library.entries[4]["title"] == ON_ONE_LINE[4]


def test_csv_guards_formulas_and_keeps_line_breaks(searched, tmp_path):
    rows = csv_rows(exported(searched, tmp_path / "works.csv"))
    assert [row["title"] for row in rows] == [TITLES[url].replace(FORMULA, f"'{FORMULA}") for url in RANKED]
    assert (rows[6]["authors"], rows[6]["abstract"], rows[6]["is_retracted"]) == (
        "'@Handle",
        "'-1 bees",
        "true",
    )
    assert [row["rank"] for row in rows] == ["", "", *"123456"]
    assert rows[2:] == csv_rows(searched / "candidates.csv")


def test_xlsx_holds_text_as_text_and_numbers_as_numbers(searched, tmp_path):
    path = exported(searched, tmp_path / "works.xlsx")
    header, *rows = (
        CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
    )
    assert [row[header.index("title")] for row in rows] == [TITLES[url] for url in RANKED]
    retracted = dict(zip(header, openpyxl.load_workbook(path).active[8], strict=True))
    typed = {
        name: (retracted[name].data_type, retracted[name].value) for name in ("title", "year", "is_retracted")
    }
    assert typed == {"title": ("s", FORMULA), "year": ("n", 2020), "is_retracted": ("b", True)}


def test_xlsx_keeps_within_excels_limits(tmp_path, monkeypatch):
    records = [work(1, [2], title="a\x00\x0bb", authorships=by(*["Bee 🐝"] * 6000)), work(2)]
    sa.snowball("W1", snapshot=mirror(tmp_path / "root", records), output=tmp_path / "search")
    header, row, _ = openpyxl.load_workbook(exported(tmp_path / "search", tmp_path / "a.xlsx")).active.values
    authors = row[header.index("authors")]
    assert len(authors.encode("utf-16-le")) // 2 <= 32_767 and authors.endswith(workbook.CUT_MARK)
    assert row[header.index("title")] == "a b"
    monkeypatch.setattr(workbook, "MOST_SHEET_ROWS", 1)
    with pytest.raises(LimitError, match="Export them as CSV"):
        sa.export(tmp_path / "search", tmp_path / "b.xlsx")


def test_networkx_reads_the_graph_back(searched, tmp_path):
    graph = networkx.read_graphml(exported(searched, tmp_path / "works.graphml"))
    assert graph.is_directed()
    assert dict(graph.nodes(data="title")) == {url: TITLES[url] for url in RANKED}
    assert BREAKS in dict(graph.nodes(data="label")).values()
    edges = sa.read_snowball(searched).edges.to_pylist()
    assert set(graph.edges(data="edge_type")) == {
        (edge["from"], edge["to"], edge["edge_type"])
        for edge in edges
        if edge["from"] in RANKED and edge["to"] in RANKED
    }
    assert [graph.nodes[RANKED[6]][name] for name in ("year", "rank", "is_retracted")] == [2020, 5, True]


@pytest.mark.parametrize("extension", ["ris", "bib", "csv", "xlsx"])
def test_an_export_is_a_reference_file_in_ranked_order(searched, tmp_path, monkeypatch, extension):
    monkeypatch.setattr(works, "PAGE_BYTES", 2000)
    monkeypatch.setattr(snowball_folder, "NODE_BATCH", 3)
    for keypapers, expected in ((True, RANKED), (False, RANKED[2:])):
        path = exported(searched, tmp_path / f"{keypapers}.{extension}", keypapers=keypapers)
        assert [entry.openalex_id for entry in read_references(path)] == expected


@given(st.lists(st.none() | st.text(), max_size=5))
def test_any_text_becomes_one_line_and_well_formed_xml(texts):
    column = pa.array(texts, pa.string())
    for text, line, xml in zip(
        texts, cells.one_line(column).to_pylist(), cells.xml_text(column).to_pylist(), strict=True
    ):
        if text is not None:
            letters = list(filter(str.isalnum, text))
            assert len(line.splitlines()) <= 1 and list(filter(str.isalnum, line)) == letters
            assert list(filter(str.isalnum, ElementTree.fromstring(f"<a>{xml}</a>").text or "")) == letters


@pytest.mark.parametrize("extension", EXTENSIONS)
@pytest.mark.parametrize(("keypaper", "select"), [("W1", ["id"]), ("W11", [])], ids=["only IDs", "no edges"])
def test_sparse_snowballs(library, tmp_path, extension, keypaper, select):
    sa.snowball(keypaper, snapshot=library, output=tmp_path / "search", select=select)
    report = sa.export(tmp_path / "search", tmp_path / f"works.{extension}")
    assert report.candidates == len(csv_rows(tmp_path / "search" / "candidates.csv")) == (6 if select else 0)
    assert extension == "xlsx" or keypaper in (tmp_path / f"works.{extension}").read_text("utf-8")


@pytest.mark.parametrize(("limit", "value"), [("MOST_RIS_RECORDS", 3), ("MOST_RIS_BYTES", 900)])
def test_ris_is_split_at_its_limits(searched, tmp_path, monkeypatch, limit, value):
    whole = exported(searched, tmp_path / "whole.ris").read_bytes()
    monkeypatch.setattr(citations, limit, value)
    monkeypatch.setattr(works, "PAGE_BYTES", 5000)
    report = sa.export(searched, tmp_path / "out" / "works.ris")
    parts = sorted((tmp_path / "out").iterdir())
    assert parts == list(map(Path, report.files)) and parts[0].name == f"works-1-of-{len(parts)}.ris"
    assert b"".join(part.read_bytes() for part in parts) == whole
    sizes = [len(rispy.load(part, encoding="utf-8")) if value == 3 else part.stat().st_size for part in parts]
    assert max(sizes) <= value < min(map(sum, pairwise(sizes)))


def test_overwriting_leaves_no_part_of_the_earlier_export(searched, tmp_path, monkeypatch):
    (tmp_path / "works-2.ris").write_text("mine")
    for records, names in (
        (99, ["works"]),
        (3, [f"works-{n}-of-3" for n in "123"]),
        (4, ["works-1-of-2", "works-2-of-2"]),
        (99, ["works"]),
    ):
        monkeypatch.setattr(citations, "MOST_RIS_RECORDS", records)
        sa.export(searched, tmp_path / "works.ris", overwrite=True)
        assert {path.stem for path in tmp_path.iterdir()} == {*names, "works-2"}
        with pytest.raises(InputError, match="exists already"):
            sa.export(searched, tmp_path / "works.ris")


def test_parts_that_a_kill_left_are_completed_unless_they_were_changed(searched, tmp_path, monkeypatch):
    monkeypatch.setattr(citations, "MOST_RIS_RECORDS", 3)
    first, _, last = map(Path, sa.export(searched, tmp_path / "works.ris").files)
    whole = contents(tmp_path)
    last.unlink()
    sa.export(searched, tmp_path / "works.ris")
    assert contents(tmp_path) == whole
    last.unlink()
    first.write_text("screened by hand")
    with pytest.raises(InputError, match="exists already"):
        sa.export(searched, tmp_path / "works.ris")
    assert first.read_text() == "screened by hand"


def test_a_search_says_when_its_ris_is_split(library, tmp_path, monkeypatch):
    monkeypatch.setattr(citations, "MOST_RIS_RECORDS", 4)
    report = sa.snowball("W1", snapshot=library, output=tmp_path)
    assert sorted(path.name for path in tmp_path.glob("*.ris")) == [
        "screening-1-of-2.ris",
        "screening-2-of-2.ris",
    ]
    assert any("2 RIS files" in warning for warning in report.warnings)


def test_the_command(searched, tmp_path):
    path = tmp_path / "works.txt"
    path.write_text("mine")
    assert "tells no format" in cli("export", searched, "--output", path, exit_code=1).output
    assert "--overwrite" in cli("export", searched, "--output", path, "--format", "RIS", exit_code=1).output
    assert (
        "is a folder" in cli("export", searched, "--output", tmp_path, "--format", "csv", exit_code=1).output
    )
    assert (
        "no finished snowball" in cli("export", tmp_path, "--output", tmp_path / "a.csv", exit_code=1).output
    )
    own = cli("export", searched, "--output", searched / "keypapers.csv", "--overwrite", exit_code=1)
    assert "part of the snowball" in own.output
    assert contents(tmp_path) == {"works.txt": b"mine"}
    result = cli(
        "export", searched, "--output", path, "--format", "ris", "--overwrite", "--no-keypapers", "--json"
    )
    report = json.loads(result.stdout)
    assert [report[n] for n in ("keypapers", "candidates", "excluded", "retracted", "likely_duplicates")] == [
        0,
        6,
        2,
        1,
        2,
    ]
    assert path.read_bytes() == (searched / "screening.ris").read_bytes()


def test_a_file_that_appears_meanwhile_is_not_replaced(searched, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "remove_partials", lambda *_: (tmp_path / "works.csv").write_text("mine"))
    with pytest.raises(InputError, match="exists already"):
        sa.export(searched, tmp_path / "works.csv")
    assert contents(tmp_path) == {"works.csv": b"mine"}


@pytest.mark.drill
@pytest.mark.parametrize("extension", EXTENSIONS)
def test_a_full_disk_keeps_the_earlier_file(real_search, tmp_path, extension):
    disk, failures = tmp_path / "disk", 0
    path = disk / f"works.{extension}"
    with small_disk(disk, 0.02) as resize:
        path.write_text("earlier")
        for kilobytes in (20, 60, 100, 130, 300, 1000):
            resize(kilobytes / 1024)
            run = subprocess.run(
                [*PROGRAM, "export", real_search, "--output", path, "--overwrite"],
                capture_output=True,
                text=True,
            )
            if not run.returncode:
                break
            failures += 1
            assert "Free some disk space" in run.stderr and "Traceback" not in run.stderr
            assert [p.read_text() for p in disk.iterdir()] == ["earlier"]
        assert failures and path.stat().st_size == exported(real_search, tmp_path / path.name).stat().st_size


@pytest.mark.drill
@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGINT])
def test_a_kill_at_any_instant_leaves_whole_files_and_the_same_command_finishes(tmp_path, sent):
    records = [work(1), *(work(n, [1], title=f"{n} {'bees ' * 200}") for n in range(2, 32_000))]
    sa.snowball("W1", snapshot=mirror(tmp_path / "root", records), output=tmp_path / "search", review=False)
    out = tmp_path / "out"
    command = [*PROGRAM, "export", tmp_path / "search", "--output", out / "works.ris"]
    started = time.monotonic()
    subprocess.run(command, check=True, capture_output=True)
    seconds, clean, chance = time.monotonic() - started, contents(out), random.Random(0)
    assert [content.count(b"\nER  - ") for _, content in sorted(clean.items())] == [15_000, 15_000, 1999]
    for _ in range(6):
        shutil.rmtree(out)
        out.mkdir()
        kill_after(command, chance.uniform(0.4, 1) * seconds, sent)
        assert contents(out).items() <= clean.items()
        if contents(out) != clean:
            subprocess.run(command, check=True, capture_output=True)
            assert len(list(out.iterdir())) == len(clean) and contents(out) == clean


def test_a_search_that_is_replaced_during_its_export_is_not_mixed_in(library, tmp_path, monkeypatch):
    def search(keypaper):
        sa.snowball(keypaper, snapshot=library, output=tmp_path / "search", review=False, overwrite=True)

    def rank_and_replace(folder):
        ranking = read_ranking(folder)
        search("W10")
        return ranking

    search("W9")
    monkeypatch.setattr("snapshot_assets.review.export.read_ranking", rank_and_replace)
    with pytest.raises(InputError, match="replaced while"):
        sa.export(tmp_path / "search", tmp_path / "works.csv")
    assert not (tmp_path / "works.csv").exists()
