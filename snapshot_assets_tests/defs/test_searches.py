import shutil

import dagster as dg
import pytest

import snapshot_assets as sa
from snapshot_assets.defs.disk import catch_up
from snapshot_assets.defs.partitions import EDGES, NODES, SEARCHES, search_partitions
from snapshot_assets_tests.defs.support import failure_of
from snapshot_assets_tests.opencitations.tables import contents
from snapshot_assets_tests.snowball.server import Api
from snapshot_assets_tests.support import part, work, write_dataset


@pytest.fixture
def graph(small_root, graph_on):
    assert sa.run_all(small_root).ok
    return graph_on(small_root)


def colours(graph, name):
    found = (
        graph.instance.get_status_by_partition(asset, [name], search_partitions) for asset in (NODES, EDGES)
    )
    return [status[name] and status[name].value for status in found]


def test_a_search_takes_a_reference_file_rounds_filters_and_exclusions(small_root, graph):
    (small_root / "included.ris").write_text("TY  - JOUR\nDO  - 10.1000/w5\nER  - \n")
    assert graph.search("first", keypapers_files=["included.ris"]).success
    assert graph.search("second", keypapers=["W5"], rounds=2, exclude=["snowballs/first"]).success
    assert graph.search("recent", keypapers=["W5"], from_year=2021, direction="citing").success

    def outcomes(name):
        nodes = sa.read_snowball(small_root / "snowballs" / name, shorten_ids=True).nodes.to_pylist()
        return {node["id"]: node["excluded_by"] for node in nodes}

    assert outcomes("second") == {"W3": None, "W4": "screened", "W5": None, "W6": "screened", "W7": None}
    assert outcomes("recent") == {"W5": None, "W6": "year"}
    assert (small_root / "snowballs" / "second" / "report.html").is_file()


def test_a_search_is_replaced_only_when_asked_and_stays_inside_the_root(small_root, graph):
    assert "keypapers" in failure_of(graph.search("review"))
    assert graph.search("review", keypapers=["W1"]).success
    assert "overwrite" in failure_of(graph.search("review", keypapers=["W5"]))
    assert graph.search("review").success
    assert sa.read_snowball(small_root / "snowballs" / "review").nodes.num_rows == 2
    assert graph.search("review", keypapers=["W5"], overwrite=True).success
    assert sa.read_snowball(small_root / "snowballs" / "review").nodes.num_rows == 3
    assert "cannot name a folder" in failure_of(graph.search("../outside", keypapers=["W1"]))


def test_a_search_through_the_api_needs_no_mirror_and_stores_no_key(tmp_path, graph_on, monkeypatch):
    monkeypatch.setenv("OPENALEX_ENDPOINT_KEY", "the-secret-key")
    graph = graph_on(tmp_path)
    with Api([work(1), work(2, [1]), work(3, [2])]) as api:
        assert graph.search("online", keypapers=["W2"], source="api", endpoint=api.url).success
    assert {request.authorization for request in api.requests} == {"Bearer the-secret-key"}
    assert sa.read_snowball(tmp_path / "snowballs" / "online").nodes.num_rows == 3
    assert not [
        path for path in tmp_path.rglob("*") if path.is_file() and b"the-secret-key" in path.read_bytes()
    ]


@pytest.mark.parametrize("key", ["from-dagster", None])
def test_the_key_is_optional_and_comes_through_env_var(tmp_path, graph_on, monkeypatch, key):
    monkeypatch.setenv("OPENALEX_ENDPOINT_KEY", "read-directly")
    values = {"OPENALEX_ENDPOINT_KEY": key, "OPENALEX_API_KEY": "only-for-openalex"}
    monkeypatch.setattr(dg.EnvVar, "get_value", lambda self, default=None: values[self.env_var_name])
    with Api([work(1)]) as api:
        assert graph_on(tmp_path).search("online", keypapers=["W1"], source="api", endpoint=api.url).success
    assert {request.authorization or None for request in api.requests} == {key and f"Bearer {key}"}


def test_a_finished_search_and_a_persons_edits_outlive_later_runs(graph):
    assert graph.search("review", keypapers=["W5"]).success
    folder = graph.root / "snowballs" / "review"
    (folder / "screening.ris").write_text("TY  - JOUR\nN1  - include\nER  - \n")
    before = contents(folder)
    assert graph.run("snowball", ["review"], tags={"dagster/backfill": "all"}).success
    assert graph.search("review").success

    refusal = failure_of(graph.search("review", keypapers=["W1"]))
    assert "`overwrite: true`" in refusal
    assert "--" not in refusal.partition("Stack Trace")[0]
    assert contents(folder) == before
    assert colours(graph, "review") == ["MATERIALIZED"] * 2


def test_a_backfill_passes_over_a_name_that_has_no_search(graph):
    graph.instance.add_dynamic_partitions(SEARCHES, ["never launched"])
    assert graph.run("snowball", ["never launched"], tags={"dagster/backfill": "all"}).success
    assert colours(graph, "never launched") == [None, None]


def test_a_bare_pmid_is_a_keypaper_and_a_refusal_names_the_keys(tmp_path, graph_on):
    ids = {"pmid": "https://pubmed.ncbi.nlm.nih.gov/32735586"}
    write_dataset(tmp_path, {part(1): [work(1, ids=ids), work(2, [1])]})
    assert sa.run_all(tmp_path).ok
    graph = graph_on(tmp_path)
    assert graph.search("pubmed", keypapers=[32735586]).success
    assert sa.read_snowball(tmp_path / "snowballs" / "pubmed").nodes.num_rows == 2
    refusal = failure_of(graph.search("years", keypapers=["W1"], from_year=2020, to_year=2010))
    assert "`from_year: 2020` is after `to_year: 2010`" in refusal


def test_searches_on_the_disk_are_shown_with_their_links_first(graph):
    folder = graph.root / "snowballs" / "my review"
    sa.snowball(["W5"], snapshot=graph.root, output=folder)
    catch_up(graph.instance, graph.mirror)
    assert colours(graph, "my review") == ["MATERIALIZED"] * 2
    assert next(iter(graph.shown(EDGES).items())) == ("Report", "/searches/my%20review/report.html")
    assert catch_up(graph.instance, graph.mirror).count == 0

    shutil.rmtree(folder)
    catch_up(graph.instance, graph.mirror)
    assert colours(graph, "my review") == ["FAILED"] * 2


def test_a_review_is_continued_with_its_decisions_and_filters(graph):
    assert graph.search("first", keypapers=["W5"], direction="citing", indirect=5).success
    (graph.root / "screened.csv").write_text("id,decision\nhttps://openalex.org/W6,include\n")
    assert graph.search("second", continue_from="first", decisions=["screened.csv"]).success
    nodes = sa.read_snowball(graph.root / "snowballs" / "second", shorten_ids=True).nodes
    assert dict(zip(nodes["id"].to_pylist(), nodes["relation"].to_pylist(), strict=True)) == {
        "W5": "keypaper",
        "W6": "keypaper",
        "W7": "citing",
    }
    assert "2026-02-01" in failure_of(graph.search("old", keypapers=["W5"], release="2020-01-01"))
