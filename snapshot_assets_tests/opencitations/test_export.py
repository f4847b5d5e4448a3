import json
import subprocess

import pytest

import snapshot_assets as sa
from snapshot_assets.core.errors import InputError
from snapshot_assets_tests.opencitations.servers import oc_meta_python
from snapshot_assets_tests.opencitations.tables import contents, read_rows, row, written
from snapshot_assets_tests.support import cli, work, write_dataset

JOURNAL = {
    "id": "https://openalex.org/S9",
    "display_name": "Bees [and wasps]",
    "issn_l": "0003-7028",
    "issn": ["1943-3530", "0003-7028"],
    "type": "journal",
    "host_organization_name": "Hive; Comb",
}
AUTHORS = [
    {"author": {"display_name": "Jan van der Berg", "orcid": "https://orcid.org/0000-0002-1825-0097"}},
    {"author": {"display_name": "Sukarno", "orcid": "https://orcid.org/0000-0002-1694-233X"}},
    {"author": {}},
    {"author": {"display_name": "The Bee Consortium; [doi:10.1/x]"}},
]
BIBLIO = {"volume": "007", "issue": "2", "first_page": "5", "last_page": "9"}
WORKS = [
    work(
        1,
        [2, 3, 4, 99],
        title='=Bees, "mostly"',
        type="article",
        publication_date="2020-01-05",
        ids={"pmid": "https://pubmed.ncbi.nlm.nih.gov/77"},
        authorships=AUTHORS,
        primary_location={"source": JOURNAL},
        biblio=BIBLIO,
    ),
    work(2, [3], doi=None, type="book-chapter", biblio=BIBLIO),
    work(3, type="paratext", primary_location={"source": JOURNAL}, biblio={"volume": "1"}),
    work(4, publication_year=1990),
]
VENUE = "Bees (and wasps) [issn:0003-7028 issn:1943-3530 openalex:S9]"
ROWS = [
    row(
        "doi:10.1000/w1 pmid:77 openalex:W1",
        '=Bees, "mostly"',
        author="van der Berg, Jan [orcid:0000-0002-1825-0097]; Sukarno, [orcid:0000-0002-1694-233X]; "
        "The Bee Consortium (doi:10.1/x)",
        pub_date="2020-01-05",
        venue=VENUE,
        volume="007",
        issue="2",
        page="5-9",
        type="journal article",
        publisher="Hive Comb",
    ),
    row("openalex:W2", "Work 2", pub_date="2020", page="5-9", type="book chapter"),
    row("doi:10.1000/w3 openalex:W3", "Work 3", pub_date="2020", venue=VENUE, publisher="Hive Comb"),
]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("mirror")
    write_dataset(root, {"updated_date=2026-01-01/part_0000.gz": WORKS})
    for step in (sa.convert, sa.verify_convert, sa.build_indexes):
        assert step(root).ok
    return root


@pytest.fixture
def search(root, tmp_path):
    sa.snowball(["W1"], snapshot=root, output=tmp_path / "search", from_year=2000, review=False)
    return tmp_path / "search"


def by_id(rows):
    return {one["id"]: one for one in rows}


def test_a_snowball_becomes_metadata_and_citations(search, tmp_path):
    shown = cli("export", search, "--format", "META", "--output", tmp_path / "meta", "--json").stdout
    assert by_id(read_rows(tmp_path / "meta/metadata/metadata.csv")) == by_id(ROWS)
    assert sorted(tuple(one.values()) for one in read_rows(tmp_path / "meta/citations/citations.csv")) == [
        ("doi:10.1000/w1", "2020-01-05", "doi:10.1000/w3", "2020"),
        ("doi:10.1000/w1", "2020-01-05", "openalex:W2", "2020"),
        ("openalex:W2", "2020", "doi:10.1000/w3", "2020"),
    ]
    assert (json.loads(shown)["works_left_out"], json.loads(shown)["references_left_out"]) == (1, 2)
    sa.preprocess(tmp_path / "meta", tmp_path / "out", no_lookup=True)
    assert by_id(written(tmp_path / "out")) == by_id(ROWS)


def test_an_export_to_a_csv_file_keeps_citations_out_of_its_folder(search, tmp_path):
    report = sa.export(search, tmp_path / "meta/works.csv", "meta", keypapers=False)
    assert by_id(read_rows(*(tmp_path / "meta").glob("*.csv"))) == by_id(ROWS[1:])
    assert [one["citing_id"] for one in read_rows(report.citations_file)] == ["openalex:W2"]


def test_a_search_with_only_ids_is_exported(root, tmp_path):
    sa.snowball(["W4"], snapshot=root, output=tmp_path / "search", select=["id"], review=False)
    report = sa.export(tmp_path / "search", tmp_path / "meta", "meta")
    assert read_rows(report.metadata_file) == [row("openalex:W4", ""), row("openalex:W1", "")]


@pytest.mark.parametrize(
    ("output", "message"), [("meta", "overwrite=True"), (".", "holds the input"), ("nodes", "part of")]
)
def test_an_export_replaces_nothing_unasked(search, output, message):
    sa.export(search, search / "meta", "meta")
    before = contents(search)
    with pytest.raises(InputError, match=message):
        sa.export(search, search / output, "meta")
    sa.export(search, search / "meta", "meta", overwrite=True)
    assert contents(search) == before


def test_extract_writes_works_as_metadata(root, tmp_path):
    arguments = [
        "W1",
        "W2",
        "10.1000/w3",
        "--root-dir",
        root,
        "--format",
        "meta",
        "--output",
        tmp_path / "a.csv",
    ]
    assert "--format meta takes no choice" in cli("extract", *arguments, "--select", "id", exit_code=1).output
    cli("extract", *arguments)
    assert read_rows(tmp_path / "a.csv") == ROWS


def test_meta_accepts_every_row_of_a_real_snowball(real_mirror, tmp_path):
    keypapers = ["W3045921891", "W3046863325"]
    sa.snowball(keypapers, snapshot=real_mirror, output=tmp_path / "search", review=False)
    report = sa.export(tmp_path / "search", tmp_path / "meta", "meta")
    code = (
        "import sys; from oc_meta.core.curator import is_a_valid_row\n"
        "from oc_meta.lib.file_manager import get_csv_data\n"
        "print(sum(map(is_a_valid_row, get_csv_data(sys.argv[1]))))"
    )
    valid = subprocess.run(
        [oc_meta_python(), "-c", code, report.metadata_file], capture_output=True, check=True
    )
    assert (int(valid.stdout), report.citations) == (46, 45 + 36)
