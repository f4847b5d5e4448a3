"""What becomes of each keypaper and exclusion, on a mirror and through the API alike."""

import csv
import re

import msgspec
import pytest

import snapshot_assets as sa
from snapshot_assets.core.errors import InputError
from snapshot_assets.references.entry import Entry
from snapshot_assets_tests.support import cli, work

MOSS, PONDS, MOTHS = "Moss growth on slate roofs", "Tidal ponds and their snails", "Moths of the old mill"
VARGA = {"authorships": [{"author": {"display_name": "Ilse Varga"}}]}
RECORDS = [
    work(1, [2, 3, 4, 5, 6], ids={"pmid": "https://pubmed.ncbi.nlm.nih.gov/31000001"}),
    work(2, title=MOSS, **VARGA),
    work(3, title=PONDS, locations=[{"doi": "https://doi.org/10.1101/preprint"}]),
    work(4, title=MOTHS),
    work(5, title=MOTHS),
    work(6, title="Editorial", **VARGA),
    work(7, title=PONDS, publication_year=2010),
]
TITLES = (
    f"Title,Year,Authors\n{MOSS}: a survey,2021,Varga I\n"
    f"{MOTHS},2020,\nEditorial,2020,Varga I\n{PONDS},2020,\n"
)
OUTCOMES = [
    ("resolved", "W2", "title", "", ""),
    ("not_found", "", "", "several_works", "W4 W5"),
    ("invalid", "", "", "bare_title", ""),
    ("resolved", "W3", "title", "", ""),
]


def rows(folder, name):
    with (folder / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(line.replace("https://openalex.org/", "") for line in file))


def outcomes(folder, name):
    return [
        tuple(map(row.get, ("status", "id", "matched_by", "reason", "possible_ids")))
        for row in rows(folder, name)
    ]


def screened(folder):
    nodes = sa.read_snowball(folder).nodes.to_pylist()
    return sorted(int(node["id"].rpartition("W")[2]) for node in nodes if node["excluded_by"] == "screened")


@pytest.fixture
def titles(tmp_path):
    (tmp_path / "titles.csv").write_text(TITLES)
    return tmp_path / "titles.csv"


def test_keypapers_are_matched_by_title_and_every_outcome_is_listed(searcher, titles):
    report = searcher(RECORDS)(["31000001", "W7", "10.1000/w7", str(titles)])

    by_identifier = [("resolved", *pair, "", "") for pair in (("W1", "pmid"), ("W7", "id"), ("W7", "doi"))]
    assert outcomes(report.output, "keypapers.csv") == by_identifier + OUTCOMES
    names = ("title", "year", "author", "matched_title", "matched_citation", "file")
    assert list(map(rows(report.output, "keypapers.csv")[3].get, names)) == [
        *(f"{MOSS}: a survey", "2021", "Varga I"),
        *(MOSS, "Ilse Varga (2020)", "titles.csv"),
    ]
    assert (report.provenance.entries.by_title, report.provenance.entries.unmatched) == (2, 2)
    assert any("several works equally well" in warning and MOTHS in warning for warning in report.warnings)


def test_exclusions_are_matched_by_title_and_handed_on(searcher, titles):
    search = searcher(RECORDS)
    report = search("W1", exclude=titles)
    assert (outcomes(report.output, "exclusions.csv"), screened(report.output)) == (OUTCOMES, [2, 3])
    assert (report.provenance.exclusions.total, report.provenance.exclusions.unmatched) == (4, 2)

    elsewhere = search("W7", exclude=titles)
    assert elsewhere.provenance.exclusions.unmatched == 4
    assert screened(search("W1", exclude=elsewhere.output).output) == [2, 3]


def test_exclusions_cost_no_request(api, search, titles, tmp_path):
    api.serve(RECORDS)
    search()
    plain = len(api.requests)
    search(exclude=titles, output=tmp_path / "excluding")
    assert len(api.requests) == 2 * plain


def test_exclusions_may_be_identifiers_and_entries_and_any_doi_of_a_work_counts(searcher):
    another_work = Entry("", MOSS, doi="10.1000/w7")
    mistyped = another_work._replace(doi="10.1000/slip")
    search = searcher(RECORDS)
    report = search("W1", exclude=["10.1101/preprint", "W4", another_work])
    assert screened(report.output) == [3, 4]
    assert [row[:3] for row in outcomes(report.output, "exclusions.csv")] == [
        ("resolved", "W3", "doi"),
        ("resolved", "W4", "id"),
        ("not_found", "", ""),
    ]
    assert screened(search("W1", exclude=mistyped).output) == [2]


def test_only_the_included_rows_of_a_file_with_decisions_are_keypapers(small, tmp_path):
    (path := tmp_path / "screened.csv").write_text("id,decision\nW1,Include\nW2,exclude\nW3,\n")
    report = sa.snowball(path, snapshot=small, output=tmp_path / "out", review=False)
    assert report.provenance.keypapers == ("https://openalex.org/W1",)
    assert any("1 included, 1 excluded and 1 with no decision" in warning for warning in report.warnings)
    path.write_text("id,decision\nW2,exclude\n")
    with pytest.raises(InputError, match=r"No keypapers .* 0 included, 1 excluded"):
        sa.snowball(path, snapshot=small, output=tmp_path / "none")


@pytest.mark.parametrize(
    "given", [["--exclude", "a.ris", "b.ris"], ["--exclude=a.ris", "b.ris"], ["--exclude", "?.ris"]]
)
def test_every_file_after_exclude_is_an_exclusion(small, tmp_path, monkeypatch, given):
    monkeypatch.chdir(tmp_path)
    for name, number in (("a", 3), ("b", 4), ("included", 1)):
        (tmp_path / f"{name}.ris").write_text(f"TY  - JOUR\nDO  - 10.1000/w{number}\nER  - \n")
    where = ["--root-dir", small, "--output", "out", "--no-review"]
    assert "No keypapers" in cli("snowball", *given, *where, exit_code=1).stderr
    assert "There is no file" in cli("snowball", "W1", "lost.ris", *where, exit_code=1).stderr

    cli("snowball", "included.ris", *given, "W2", *where)
    assert [row["id"] for row in rows(tmp_path / "out", "keypapers.csv")] == ["W2", "W1"]
    assert screened(tmp_path / "out") == [3, 4]


def test_a_nul_in_a_file_of_candidates_and_a_line_of_brackets(small, tmp_path):
    (tmp_path / "candidates.csv").write_text("id,abstract\nW3,a\0b\n")
    (tmp_path / "keypapers.txt").write_text("10.1000/w1" + ")" * 400_000)
    given = {"keypapers": tmp_path / "keypapers.txt", "exclude": tmp_path / "candidates.csv"}
    assert screened(sa.snowball(**given, snapshot=small, output=tmp_path / "out", review=False).output) == [3]


def test_records_without_the_flag_are_not_checked_for_retractions(searcher):
    records = [{k: v for k, v in one.items() if k != "is_retracted"} for one in (work(1, [2]), work(2))]
    report = searcher(records)("W1", review=True)
    assert report.figures()["Retracted keypapers"] == report.figures()["Of those, retracted"] == "not checked"
    assert "Retractions were not checked." in (report.output / "report.html").read_text()


def test_a_finished_search_of_the_first_format_is_resumed_as_finished(search):
    first = search()
    msgspec.structs.replace(first.provenance, format=1).write(first.output)
    state = first.output / ".snowball/published.json"
    state.write_text(re.sub(r'("entries": ?")\w+', r"\1other", state.read_text()))
    assert search(resume=True).provenance.created_at == first.provenance.created_at


def test_an_identifier_that_names_a_work_of_another_title_is_named(searcher):
    search = searcher([work(1, [2], title=MOSS), work(2, [1], title=PONDS)])
    report = search([Entry(doi, f"{MOSS}: a survey", doi=doi) for doi in ("10.1000/w1", "10.1000/w2")])
    assert [w for w in report.warnings if "another title" in w and "(1): 10.1000/w2." in w]
