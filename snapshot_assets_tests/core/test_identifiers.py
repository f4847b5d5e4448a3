import pytest
from hypothesis import given
from hypothesis import strategies as st

from snapshot_assets.core.identifiers import doi_candidates, parse_id, parse_pmid, work_number

SICI = "10.1577/1548-8659(1981)110<446:EOTOFR>2.0.CO;2"


@pytest.mark.parametrize(
    "text",
    [
        "W7012345678",
        " w7012345678\r",
        "openalex:W7012345678",
        "https://openalex.org/W7012345678",
        "openalex.org/works/w7012345678/",
        "https://api.openalex.org/works/W7012345678?select=id",
    ],
)
def test_a_work_in_every_spelling(text):
    assert work_number(text) == 7012345678


@pytest.mark.parametrize("text", ["", "W", "12", "A12", "W1 W2", "W-1", "W١٢", "authors/W12", "W" + "9" * 19])
def test_what_is_no_work(text):
    assert work_number(text) is None


def test_ids_of_other_datasets():
    assert parse_id("https://openalex.org/a5") == ("authors", "A5")
    assert parse_id("https://openalex.org/countries/US") == ("countries", "countries/US")
    assert parse_id("keywords/c4") == ("keywords", "keywords/c4")
    assert parse_id("10.1000/w1") is parse_id("doi/10.1000/w1") is parse_id("https://example.org/W1") is None


@pytest.mark.parametrize(
    "doi", ["10.1001/jama.251.7.878,883", SICI, "10.1002/(sici)1<2>3.0.co;2-#", "10.1/a(1)"]
)
@pytest.mark.parametrize("form", ["{}", "DOI: {}", "http://dx.doi.org/{}", "({}).", "doi:https://doi.org/{}"])
def test_a_doi_stays_whole(doi, form):
    assert doi_candidates(form.format(doi))[-1] == doi.lower()


def test_a_doi_is_tried_as_typed_before_it_is_cleaned():
    assert doi_candidates("10.1000/A%3Cb.") == ["10.1000/a%3cb.", "10.1000/a<b.", "10.1000/a<b"]
    assert doi_candidates("https://doi.org/10.1000%2Fa\u2013b?via=x")[-1] == "10.1000/a-b"
    assert doi_candidates("https://doi-org.proxy.example.edu/10.1000/a") == ["10.1000/a"]
    assert doi_candidates("see 10.1000/a") == doi_candidates("10.1000/") == []


def test_a_plain_number_is_a_pmid_only_where_that_is_known():
    assert parse_pmid("PMID: 17") == parse_pmid("https://pubmed.ncbi.nlm.nih.gov/17/?from=x") == 17
    assert (parse_pmid("17"), parse_pmid("17", bare=True), parse_pmid("17/", bare=True)) == (None, 17, None)


@given(st.text(), st.sampled_from(["", "10.1/", "doi:10.1/", "https://doi.org/10.1/", "W", "pmid:"]))
def test_any_text_is_at_most_one_kind_of_identifier(tail, lead):
    text = lead + tail
    assert sum(map(bool, (parse_id(text), doi_candidates(text), parse_pmid(text)))) <= 1
