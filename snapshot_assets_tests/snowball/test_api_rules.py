"""What OpenAlex's API hides, limits and refuses, and that a search is right all the same."""

import logging
from datetime import UTC, datetime, timedelta

import pytest

import snapshot_assets as sa
from snapshot_assets.core.errors import LimitError, ServiceError
from snapshot_assets.snowball.api import client, pages
from snapshot_assets_tests.snowball.server import Api, refusal
from snapshot_assets_tests.snowball.worlds import outcome, table
from snapshot_assets_tests.support import cli, work

HIDDEN = [
    work(1),
    work(2, [1], is_pulled=True, is_retracted=False),
    work(3, [1], parent_works=["https://openalex.org/W4"]),
    work(4, [1], is_retracted=True),
]


@pytest.fixture
def two_pages(monkeypatch):
    """Page numbers reach 200 results, where they really reach 10,000."""
    monkeypatch.setattr(pages, "PAGED_RESULTS", 200, raising=False)
    monkeypatch.setattr(Api, "paged_results", 200)


def test_a_search_without_a_key_pages_by_number_and_splits_what_that_cannot_reach(api, search, two_pages):
    api.serve([*(work(n) for n in (1, 2, 3)), *(work(n, [1 + n % 3]) for n in range(1000, 1450))])

    assert search(["W1", "W2", "W3"]).provenance.nodes == 453
    assert not any("cursor" in request.query for request in api.requests)


def test_a_key_is_asked_for_only_for_one_much_cited_work_and_before_the_rest_is_paid(
    api, search, two_pages, monkeypatch
):
    api.serve([work(1), work(2), *(work(n, [1 if n < 1150 else 2]) for n in range(1000, 1400))])
    with pytest.raises(LimitError, match=r"W2 has 250 citers.*OPENALEX_ENDPOINT_KEY.*max_results"):
        search(["W1", "W2"])
    assert not any(request.query.get("page") == "2" for request in api.requests)

    monkeypatch.setenv("OPENALEX_ENDPOINT_KEY", "key")
    api.answered.clear()
    assert search(["W1", "W2"]).provenance.nodes == 402
    assert len(api.answered) == 4, "two more pages and an empty one for W2, and one for W1"


@pytest.mark.parametrize("older", [False, True])
def test_pulled_works_and_parts_are_found_and_pulled_counts_as_retracted(api, search, older):
    api.serve(HIDDEN).older = older
    nodes, _ = outcome(search(exclude_retracted=True))

    assert {n: node["excluded_by"] for n, node in nodes.items()} == {
        1: None,
        2: "retracted",
        3: None,
        4: "retracted",
    }


def test_a_passing_refusal_does_not_switch_the_pulled_works_off(api, search):
    api.serve(HIDDEN).fault = lambda request, _: request.filter.startswith("doi:") and refusal(400, "No")
    assert search(["W1", "10.1000/w1"]).provenance.nodes == 4


def test_retractions_are_told_first_whatever_columns_are_kept(searcher):
    records = [work(1, [404], is_retracted=True), work(2, [1], is_retracted=True), work(3, [1])]
    report = searcher(records)(["W1", "W9"], select="doi")

    assert report.warnings[0] == "The keypaper W1 is retracted or withdrawn: Work 1"
    assert (report.figures()["Retracted keypapers"], report.figures()["Of those, retracted"]) == (1, 1)


def test_a_reference_to_a_merged_work_leads_to_its_survivor(api, search):
    records = [work(1, [8, 9, 3]), work(2), work(3), work(4, [1, 9])]
    api.serve(records, merged={"W9": "W2", "W8": "W3"})
    nodes, edges = outcome(search())

    assert (nodes[2]["relation"], nodes[2]["is_cited"]) == ("cited", True)
    assert edges == {(1, 2): "core", (1, 3): "core", (4, 1): "core", (4, 2): "extended"}


def test_many_missing_references_are_not_looked_up_one_by_one(api, search):
    api.serve([work(1, [2, *range(1000, 1500)]), work(2)], merged={"W1000": "W2"})

    assert len(outcome(search())[1]) == 500
    assert len([request for request in api.requests if not request.filter]) == 101, (
        "one chunk, and a redirect"
    )


def test_a_citer_that_lists_a_keypaper_under_its_old_id_is_joined_to_it(api, search):
    api.serve([work(1), work(2, [9, 404])], merged={"W9": "W1"})
    api._by["cites"]["w1"].append("W2")

    assert outcome(search())[1] == {(2, 1): "core", (2, 404): "outside"}


def test_the_doi_of_a_preprint_finds_the_work_unless_another_has_it_as_its_own(api, search):
    places = [{"doi": "https://doi.org/10.1101/Pre"}, {"doi": "10.1000/w2"}, {"doi": None}]
    api.serve([work(1, locations=places), work(2), work(3, [1])])
    report = search(["10.1101/pre", "10.1000/w2"])

    assert [row["id"][-2:] for row in table(report.output / "keypapers.csv")] == ["W1", "W2"]
    screened = report.output.parent / "screened.txt"
    screened.write_text("10.1101/pre")
    assert search("W3", exclude=screened, overwrite=True).provenance.removed.screened == 1


@pytest.mark.parametrize(
    ("said", "told"), [("Plan upgrade required", "needs a paid plan"), ("key_not_activated", "Activate it")]
)
def test_a_403_for_the_account_stops_at_once(api, search, said, told):
    api.fault = lambda *_: refusal(403, said)
    with pytest.raises(ServiceError, match=told):
        search()
    assert len(api.requests) == 1


def test_a_list_that_takes_too_long_is_asked_in_halves_and_never_again_whole(api, search):
    api.serve([*(work(n) for n in range(1, 9)), *(work(100 + n, [n]) for n in range(1, 9))]).credits = 8
    api.fault = lambda request, _: request.filter.count("|") > 1 and refusal(504, "Query timeout")
    with pytest.raises(ServiceError, match="budget") as stop:
        search([f"W{n}" for n in range(1, 9)], workers=1)
    assert abs(stop.value.resets_at - datetime.now(UTC) - timedelta(seconds=53578)) < timedelta(minutes=1)

    api.credits = 100
    assert search([f"W{n}" for n in range(1, 9)], resume=True).provenance.nodes == 16
    slow = [request.filter for request in api.requests if request.filter.count("|") > 1]
    assert len(slow) <= len(set(slow)) + 1, "only the request that met the budget is repeated"


def test_a_paced_account_is_waited_for_and_told_why(api, search, caplog, monkeypatch):
    monkeypatch.setattr(client, "RATE_WITHOUT_KEY", 1000)
    paced = refusal(429, "New accounts are paced", Retry_After=0.01)
    api.fault = lambda *_: len(api.requests) < 30 and paced
    with caplog.at_level(logging.INFO, "snapshot_assets"):
        assert search().ok

    assert (
        len([line for line in caplog.messages if "Waiting" in line and "New accounts are paced" in line]) == 1
    )


def test_a_reference_list_that_openalex_cut_is_noted(searcher):
    report = searcher([work(1, [2] * 5000), work(2, [1])])("W1")

    assert "stops at 5,000" in table(report.output / "keypaper_gaps.csv")[0]["note"]
    assert any("5,000" in warning and "W1" in warning for warning in report.warnings)


def test_completed_author_lists_are_converted_in_blocks_of_bounded_size(api, search, monkeypatch):
    from snapshot_assets.convert.blocks import Converter
    from snapshot_assets.snowball.api import records

    authors = [{"raw_author_name": f"Author {n}"} for n in range(1000)]
    api.serve([work(n, [1], authorships=authors) for n in range(1, 13)])
    sizes, convert = [], Converter.from_lines
    monkeypatch.setattr(records, "BLOCK_BYTES", 50_000)
    monkeypatch.setattr(
        Converter, "from_lines", lambda c, block: sizes.append(len(block)) or convert(c, block)
    )

    assert {len(names) for names in sa.read_snowball(search()).nodes["authorships"].to_pylist()} == {1000}
    assert max(sizes) < 100_000


def test_old_type_names_pass_a_filter_by_todays(api, tmp_path):
    api.serve([work(1), work(2, [1], type="journal-article"), work(3, [1], type="monograph")])
    said = cli(
        "snowball", "W1", "--endpoint", api.url, "--output", tmp_path / "out", "--type", "article"
    ).output

    assert [row["title"] for row in table(tmp_path / "out/candidates.csv")] == ["Work 2"]
    assert "No node has the type" not in said
