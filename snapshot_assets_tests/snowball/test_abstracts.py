"""A search on a mirror that keeps no abstracts."""

import pytest

import snapshot_assets as sa
from snapshot_assets.core.errors import InputError, ServiceError
from snapshot_assets_tests.snowball.worlds import number, outcome, table
from snapshot_assets_tests.support import cli, part, work, write_dataset


def described(n, references=(), **fields):
    place = {"landing_page_url": f"https://example.org/{n}", "source": {"display_name": "Journal"}}
    return work(
        n, references, abstract_inverted_index={"About": [0], str(n): [1]}, primary_location=place, **fields
    )


RECORDS = [
    described(1),
    described(2),
    *(described(n, [1]) for n in range(1000, 1150)),
    described(2000, [1, 2]),
    described(3000, [1], publication_year=1990),
]


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    root = tmp_path_factory.mktemp("graph")
    write_dataset(root, {part(): RECORDS})
    assert sa.run_all(root, columns="graph").ok
    return root


def test_it_says_so_and_uses_no_network(graph, api, tmp_path):
    said = cli(
        "snowball", "W1", "--root-dir", graph, "--endpoint", api.url, "--output", tmp_path / "out"
    ).output

    assert "This mirror keeps no abstracts" in said
    assert "search with --fetch-abstracts. It costs about 2 credits." in said
    assert not api.requests
    with pytest.raises(InputError, match="columns='screening'"):
        sa.snowball("W1", snapshot=graph, select="abstract", output=tmp_path / "other")


def test_told_to_it_fetches_its_candidates_best_first_and_resumes(graph, api, tmp_path, caplog):
    api.serve([record for record in RECORDS if number(record["id"]) != 1149]).credits = 1
    asked = {"keypapers": ["W1", "W2"], "snapshot": graph, "from_year": 2000, "output": tmp_path / "out"}
    fetching = {"fetch_abstracts": True, "endpoint": api.url, "workers": 1}
    with caplog.at_level("INFO", "snapshot_assets"), pytest.raises(ServiceError, match="budget"):
        sa.snowball(**asked, **fetching)
    assert "Fetching the abstracts of 153 works needs about 2 API credits." in caplog.messages
    assert api.requests[0].filter.startswith("openalex:W1|W2|W2000|W1000|")

    api.credits = 1
    report = sa.snowball(**asked, **fetching, resume=True)
    assert not any("W3000" in request.filter for request in api.requests)
    rows = {number(row["id"]): row for row in table(report.output / "candidates.csv")}
    assert {n: row["abstract"] for n, row in rows.items()} == {n: f"About {n}" for n in rows} | {1149: ""}
    assert (rows[2000]["url"], rows[1149]["venue"]) == ("https://example.org/2000", "Journal")
    assert "Works without an abstract, since the API lacks them (1): W1149." in report.warnings
    assert outcome(report) == outcome(sa.snowball(**asked | {"output": tmp_path / "plain"}))
