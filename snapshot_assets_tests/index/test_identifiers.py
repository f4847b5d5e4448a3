"""Finding records by other DOIs, titles, ORCIDs, RORs and ISSNs."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.titles import title_stems
from snapshot_assets.index import record_keys
from snapshot_assets.index.catalog import Table
from snapshot_assets.index.keys import text_keys
from snapshot_assets.query.corpus import Corpus
from snapshot_assets.query.extract import extract
from snapshot_assets_tests.index.mirrors import numbers, publish, url
from snapshot_assets_tests.support import cli, part, work, write_dataset

ORCID = "0000-0002-1825-009X"


def located(number, *dois, **fields):
    return work(number, locations=[{"doi": doi} for doi in dois], **fields)


@pytest.fixture(scope="module")
def mirror(tmp_path_factory):
    root = tmp_path_factory.mktemp("identifiers")
    for dataset, records in {
        "authors": {"A1": {"orcid": f"https://orcid.org/{ORCID}"}, "A2": {"orcid": None}},
        "institutions": {"I1": {"ror": None}, "I2": {"ror": "https://ror.org/02mhbdp94"}},
        "funders": {"F1": {"ids": {"ror": "https://ror.org/02mhbdp94"}}},
        "publishers": {"P1": {"ids": "no struct", "ror": 5}},
        "sources": {
            "S1": {"issn_l": "0028-0836", "issn": ["1476-4687", None, "0028-0836"]},
            "S2": {"issn_l": None, "issn": None},
            "S3": {"issn_l": "2049-363X", "issn": ["1476-4687"]},
        },
    }.items():
        rows = [{"id": f"https://openalex.org/{name}", **fields} for name, fields in records.items()]
        write_dataset(root, {part(): rows}, dataset)
    works = [
        located(1, "https://doi.org/10.1000/w1", None, "https://doi.org/10.1101/PRE", "10.1000/w2"),
        located(2, "https://doi.org/10.1101/shared", title="Sleep and memory: a review"),
        located(3, "https://doi.org/10.1101/shared", doi=None, title="SLEEP AND MEMORY"),
        located(4, "https://doi.org/10.1101/gone", title="Sleep and memory"),
        work(5, [1, 1, 2], title=None),
    ]
    publish(root, {part(): works}, deleted=[4])
    return root


def test_a_location_doi_finds_its_work_unless_another_has_it_as_its_own(mirror):
    asked = ["10.1101/pre", "doi:10.1101/Pre.", "10.1000/w1", "10.1000/w2", "10.1101/shared", "10.1101/gone"]
    assert Corpus(mirror).graph().by_doi(asked) == [[1], [1], [1], [2], [2, 3], []]
    assert numbers(Corpus(mirror).lookup("10.1101/pre")) == [1]


def test_fields_that_an_earlier_conversion_left_in_extra_are_indexed(tmp_path):
    extras = [
        {"/locations/1/doi": "https://doi.org/10.1101/PRE", "/locations/2/doi": 7},
        {"/is_pulled": True},
    ]
    none = pa.nulls(3, pa.string())
    columns = dict.fromkeys(["doi", "title", "type", "language"], none) | {
        "id": [url(1), url(2), url(3)],
        "ids": pa.StructArray.from_arrays([none, none], ["doi", "pmid"]),
        "locations": [[{"is_oa": True}]] * 3,
        "referenced_works": pa.nulls(3, pa.list_(pa.string())),
        "updated_date": pa.nulls(3, pa.timestamp("us")),
        "publication_year": [2020] * 3,
        "is_retracted": [False] * 3,
        "is_xpac": [False] * 3,
        "_extra": [*map(json.dumps, extras), None],
    }
    pq.write_table(pa.table(columns), tmp_path / "old.parquet")
    [batch] = record_keys.read_keys(tmp_path / "old.parquet", "works", 0, 3, 3)
    counts, keys = batch.keys[Table.LOCATION_DOIS]
    assert (counts.tolist(), keys.tolist()) == ([1, 0, 0], text_keys(["10.1101/pre"]).tolist())
    assert batch.traits["is_pulled"].to_pylist() == [None, True, None]


def test_works_with_very_long_lists_are_read_a_few_at_a_time(tmp_path, monkeypatch):
    publish(tmp_path, {part(): [work(n, range(1000)) for n in range(1, 21)]})
    monkeypatch.setattr(record_keys, "BATCH_BYTES", 100_000)
    batches = record_keys.read_keys(next(tmp_path.glob("parquet/works/*/*")), "works", 0, 20, 20)
    assert max(len(batch.ids) for batch in batches) == 3


def test_works_are_proposed_by_the_stems_of_their_titles(mirror):
    graph = Corpus(mirror).graph()
    stems = title_stems(pa.array(["Unheard of", "Sleep and Memory.", None, "work 1", ""]))
    assert [found.tolist() for found in graph.by_title_stem(stems)] == [[1, 1, 3], [2, 3, 1]]
    assert [found.tolist() for found in graph.by_title_stem(stems, most=1)] == [[3], [1]]


def test_references_are_counted_without_being_read(mirror):
    graph = Corpus(mirror).graph()
    assert (graph.size, graph.reference_counts([5, 404, 1, 5]).tolist()) == (4, [3, 0, 0, 3])


@pytest.mark.parametrize(
    ("typed", "found"),
    [
        *((text, ["A1"]) for text in (ORCID, f"https://orcid.org/{ORCID}/", f"ORCID: {ORCID.lower()}")),
        (ORCID.replace("-", ""), ["A1"]),
        ("0000-0000-0000-0001", []),
        *((text, ["I2"]) for text in ("https://ror.org/02mhbdp94", "ror:02MHBDP94", "02mhbdp94")),
        *((text, ["S1"]) for text in ("0028-0836", "issn:00280836", "ISSN 0028\u20130836")),
        ("1476-4687", ["S1", "S3"]),
        ("2049-363x", ["S3"]),
    ],
)
def test_records_are_found_by_orcid_ror_and_issn(mirror, typed, found):
    assert sorted(text[21:] for text in Corpus(mirror).lookup(typed)["id"].to_pylist()) == found


def test_a_ror_names_an_institution_unless_another_dataset_is_asked_for(mirror, tmp_path):
    assert Corpus(mirror).lookup("02mhbdp94", dataset="funders")["id"][0].as_py().endswith("F1")
    assert len(Corpus(mirror).lookup("02mhbdp94", dataset="publishers")) == 0
    report = extract(mirror, [ORCID, "02mhbdp94", "1476-4687", "F404", "1111-1111"], tmp_path / "out.jsonl")
    assert (report.records, report.not_found) == (4, ("F404", "1111-1111"))
    with pytest.raises(InputError, match="Only works"):
        Corpus(mirror).citing(ORCID)


@pytest.mark.parametrize(
    "asked",
    [
        ["W1", "isbn:978-3-16-148410-0"],
        ["W1", "Q42"],
        ["W1", "https://example.org/paper"],
        ["12345678"],
        ["Ada Lovelace"],
    ],
)
def test_an_unknown_kind_of_identifier_is_an_error(mirror, tmp_path, asked):
    for call in (Corpus(mirror).lookup, Corpus(mirror).citing):
        with pytest.raises(InputError, match=f"{asked[-1]}.*ORCID"):
            call(asked)
    result = cli("extract", *asked, "--root-dir", mirror, "--output", tmp_path / "out.csv", exit_code=1)
    assert asked[-1] in result.stderr and not list(tmp_path.iterdir())


def test_an_odd_line_in_a_file_of_ids_is_listed_as_not_found(mirror, tmp_path):
    (tmp_path / "ids.txt").write_text("W1\nQ42\n")
    assert extract(mirror, output=tmp_path / "out.csv", ids_file=tmp_path / "ids.txt").not_found == ("Q42",)
