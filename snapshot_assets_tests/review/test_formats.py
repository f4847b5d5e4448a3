import json
import os
import subprocess
from urllib.parse import unquote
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
from snapshot_assets.core.errors import InputError, LimitError
from snapshot_assets.references.read import read_references
from snapshot_assets.review import cells, workbook, works
from snapshot_assets.review.markup import plain_text
from snapshot_assets.review.ranking import read_ranking
from snapshot_assets.snowball import folder as snowball_folder
from snapshot_assets_tests.review.samples import (
    BREAKS,
    EXTENSIONS,
    FORMULA,
    MARKUP,
    OPEN_ACCESS,
    RANKED,
    SICI,
    STUDY,
    TITLES,
    by,
    csv_rows,
    exported,
)
from snapshot_assets_tests.snowball.worlds import mirror
from snapshot_assets_tests.support import cli, missing, work

ON_ONE_LINE = [TITLES[url].replace(BREAKS, "First line ER  - TY  - JOUR TI  - Injected") for url in RANKED]
READ_WITH_ASREVIEW = """
import sys
from asreview.data.ris import RISReader
print(RISReader.read_data(sys.argv[1]).to_json(orient="records"))
"""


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


def test_xlsx_keeps_text_that_looks_like_its_own_markup(tmp_path, monkeypatch):
    monkeypatch.setattr(works, "PAGE_BYTES", 2000)
    volumes = ["_x0041_", "_x0041_x0042_ _x00", "</row></sheetData>&amp;", "<r>a</r>", "007"]
    records = [work(1), *(work(n, [1], biblio={"volume": text}) for n, text in enumerate(volumes, 2))]
    sa.snowball("W1", snapshot=mirror(tmp_path / "root", records), output=tmp_path / "search")
    path = exported(tmp_path / "search", tmp_path / "a.xlsx")
    header, _, *rows = (
        CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
    )
    assert sorted(row[header.index("volume")] for row in rows) == sorted(volumes)
    ids = openpyxl.load_workbook(path).active["B"][1:]
    assert [cell.hyperlink.target for cell in ids] == [cell.value for cell in ids]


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


def test_the_workbook_has_links_a_decision_column_and_the_methods(searched, tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "MOST_LINKS", 8)
    book = openpyxl.load_workbook(exported(searched, tmp_path / "works.xlsx"))
    header = [cell.value for cell in book["Works"][1]]
    third, fourth = (dict(zip(header, book["Works"][row], strict=True)) for row in (4, 5))
    assert {name: unquote(cell.hyperlink.target) for name, cell in third.items() if cell.hyperlink} == {
        "id": RANKED[2],
        "doi": f"https://doi.org/{SICI}",
        "pmid": "https://pubmed.ncbi.nlm.nih.gov/33",
        "oa_url": OPEN_ACCESS,
    }
    assert [third[name].value for name in ("doi", "decision", "mesh")] == [SICI, None, "Pollination"]
    assert (fourth["id"].value, fourth["id"].hyperlink) == (RANKED[3], None)
    assert [bool(cell.font.underline) for cell in (third["id"], third["title"], fourth["id"])] == [
        True,
        False,
        False,
    ]
    (choices,) = book["Works"].data_validations.dataValidation
    assert (str(choices.sqref), choices.formula1) == (f"C2:C{len(RANKED) + 1}", '"include,exclude"')
    assert openpyxl.load_workbook(tmp_path / "works.xlsx", read_only=True).active.max_row == len(RANKED) + 1
    methods = {row[0]: row[1] for row in book["Methods"].values}
    assert next(iter(methods)) in (searched / "report.html").read_text("utf-8")
    assert methods["To screen"] == 6 and any("only the first 3 works" in str(text) for text in methods)


def test_vosviewer(searched, tmp_path):
    network = json.loads(exported(searched, tmp_path / "works.json").read_bytes())["network"]
    urls = {item["id"]: item["url"] for item in network["items"]}
    assert list(urls.values()) == RANKED
    assert network["items"][2]["label"] == "van der Berg (2020)"
    assert "<script>" not in network["items"][5]["description"]
    edges = {frozenset((edge["from"], edge["to"])) for edge in sa.read_snowball(searched).edges.to_pylist()}
    links = [frozenset((urls[link["source_id"]], urls[link["target_id"]])) for link in network["links"]]
    assert sorted(links, key=sorted) == sorted((edge for edge in edges if edge <= set(RANKED)), key=sorted)


def test_by_direction_and_the_top(tmp_path):
    records = [work(1, [3, 4]), work(2, [3]), work(3, [2]), work(4), work(5, [1])]
    search = tmp_path / "search"
    sa.snowball(["W1", "W2"], snapshot=mirror(tmp_path / "root", records), output=search)

    def found(*flags):
        cli("export", search, "--output", tmp_path / "a.csv", "--overwrite", *flags)
        return {row["title"][-1]: row["found_by"] for row in csv_rows(tmp_path / "a.csv")}

    assert found("--no-keypapers", "--direction", "cited") == {"3": "both ways", "4": "backward"}
    assert found("--no-keypapers", "--direction", "citing") == {"3": "both ways", "5": "forward"}
    assert found("--top", "1") == {"1": "", "2": "", "3": "both ways"}
    assert found("--no-keypapers", "--direction", "indirect") == {}
    assert "(both ways)" in (search / "screening.ris").read_text()
    assert sa.export(search, tmp_path / "meta", "meta", top=1).works == 3
    for name in ("ris", "bib", "xlsx", "graphml", "json"):
        assert sa.export(search, tmp_path / f"none.{name}", keypapers=False, direction="indirect").ok
    with pytest.raises(InputError, match="whole search"):
        sa.export(search, tmp_path / "a.html", top=1)
    with pytest.raises(InputError, match="not 'sideways'"):
        sa.export(search, tmp_path / "b.csv", direction="sideways")


def test_types_as_zotero_reads_them(tmp_path):
    types = {
        "journal-article": "JOUR",
        "posted-content": "MANSCPT",
        "preprint": "MANSCPT",
        "monograph": "BOOK",
    }
    venue = {"source": {"display_name": "Bees", "issn_l": "1234-5678"}}
    records = [work(n, type=name, primary_location=venue) for n, name in enumerate(types, 1)]
    root = mirror(tmp_path / "root", records)
    sa.snowball([record["id"] for record in records], snapshot=root, output=tmp_path / "search")
    read = rispy.load(exported(tmp_path / "search", tmp_path / "a.ris"), encoding="utf-8")
    assert [record["type_of_reference"] for record in read] == list(types.values())
    assert [record.get("issn") for record in read] == ["1234-5678", None, None, None]


def test_our_files_can_be_excluded_whatever_the_text_holds(tmp_path):
    records = [work(1), work(2, [1], title="<r>a</r>", abstract_inverted_index={"wild\x00bees": [0]})]
    root, search = mirror(tmp_path / "root", records), tmp_path / "search"
    sa.snowball("W1", snapshot=root, output=search)
    assert csv_rows(search / "candidates.csv")[0]["abstract"] == "wild bees"
    for path in (search / "candidates.csv", search / "screening.ris", exported(search, tmp_path / "a.xlsx")):
        again = sa.snowball(
            "W1", snapshot=root, output=tmp_path / path.suffix[1:], exclude=[path], review=False
        )
        assert again.provenance.candidates == 0
    assert sa.read_references(tmp_path / "a.xlsx")[1].title == "<r>a</r>"


def test_pages_are_bounded_in_bytes(tmp_path, monkeypatch):
    crowd = by(*(f"Given Family{n}" for n in range(300)))
    records = [work(1), *(work(n, [1], authorships=crowd) for n in range(2, 42))]
    sa.snowball("W1", snapshot=mirror(tmp_path / "root", records), output=tmp_path / "search", review=False)
    monkeypatch.setattr(works, "PAGE_BYTES", 30_000)
    ranking = read_ranking(tmp_path / "search")
    with works.ranked_works(ranking, ranking.order, tmp_path) as ranked:
        pages = list(ranked)
    assert sum(map(len, pages)) == 41 and max(page["authors"].nbytes for page in pages) < 45_000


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
