from urllib.parse import urlsplit

import dagster as dg
import pytest

import snapshot_assets as sa
from snapshot_assets.defs.opencitations import META_CSV, PREPROCESSED
from snapshot_assets.defs.partitions import EDGES
from snapshot_assets.opencitations import meta_csv
from snapshot_assets.opencitations.writers import KeptRows
from snapshot_assets_tests.opencitations.faults import http, relay
from snapshot_assets_tests.opencitations.servers import load_redis, oxigraph, quads, redis_server
from snapshot_assets_tests.opencitations.tables import contents, row, write_files, written

ROWS = [row("doi:10.1/a", "Two\nlines"), row("doi:10.1/b"), row("doi:10.1/a", "Two\nlines")]


@pytest.fixture
def graph(graph_on, small_root):
    write_files(small_root / "batch", a=ROWS)
    return graph_on(small_root)


def metadata(result, asset):
    (event,) = result.asset_materializations_for_node(asset.to_python_identifier())
    return {label: entry.value for label, entry in event.metadata.items()}


def failure(result):
    (event,) = result.get_step_failure_events()
    return event.step_failure_data.error.to_string()


def test_a_search_reaches_meta_through_one_lineage(graph, tmp_path, monkeypatch):
    assets = graph.definitions.resolve_asset_graph()
    assert (assets.get(PREPROCESSED).parent_keys, assets.get(META_CSV).parent_keys) == ({META_CSV}, {EDGES})
    graph.build()
    assert graph.search("bees", keypapers=["W5"]).success
    search = graph.root / "snowballs/bees"

    result = graph.run("snowball_to_meta", ["bees"])
    assert result.success
    assert "No backend is set" in metadata(result, PREPROCESSED)["Outcome"]
    assert not (search / "meta-preprocessed").exists()

    assert graph.run("snowball_to_meta", ["bees"], meta_preprocessed={"no_lookup": True}).success
    with redis_server(tmp_path) as port:
        load_redis(port, ["doi:10.1000/w4", "openalex:W4"])
        monkeypatch.setenv("SNAPSHOT_ASSETS_REDIS_PORT", str(port))
        result = graph.run("snowball_to_meta", ["bees"])
        sa.export(search, tmp_path / "meta", "meta")
        sa.preprocess(tmp_path / "meta", tmp_path / "out", redis_port=port)
    assert sorted(one["title"] for one in written(search / "meta-preprocessed")) == ["Work 5", "Work 6"]
    assert contents(search / "meta-preprocessed") == contents(tmp_path / "out")
    (check,) = result.get_asset_check_evaluations()
    assert (check.passed, check.partition) == (True, "bees")
    assert [entry.value for entry in check.metadata.values()] == [3, 2, 1]


def test_any_folder_is_preprocessed_and_its_output_is_kept(graph):
    assert "Give `input_dir`" in failure(graph.run("preprocess"))
    assert "No backend" in failure(graph.run("preprocess", meta_preprocessed_folder={"input_dir": "batch"}))
    config = {"input_dir": "batch", "no_lookup": True}
    assert graph.run("preprocess", meta_preprocessed_folder=config).success
    assert written(graph.root / "meta-preprocessed/batch") == ROWS[:2]
    assert "overwrite" in failure(graph.run("preprocess", meta_preprocessed_folder=config))
    assert graph.run("preprocess", meta_preprocessed_folder=config | {"overwrite": True}).success


def test_the_check_fails_when_a_row_is_lost(graph, monkeypatch):
    write = KeptRows.write

    def lose_the_last_row(kept, lines, columns):
        write(kept, lines, columns)
        (kept._folder / "0.csv").write_bytes(meta_csv.line(columns) + lines[0].encode())

    monkeypatch.setattr(KeptRows, "write", lose_the_last_row)
    result = graph.run("preprocess", meta_preprocessed_folder={"input_dir": "batch", "no_lookup": True})
    assert not result.success
    assert [check.passed for check in result.get_asset_check_evaluations()] == [False]


def test_the_token_is_stored_nowhere(graph, tmp_path, monkeypatch):
    config, faults = {"input_dir": "batch", "output": "new"}, [http(403, "hunter2")]
    with (
        oxigraph(tmp_path, quads(["doi:10.1/b"])) as endpoint,
        relay(urlsplit(endpoint).port, lambda _: faults.pop() if faults else None) as (port, requests),
    ):
        url = f"http://127.0.0.1:{port}/query?access-token=hunter2"
        monkeypatch.setenv("SNAPSHOT_ASSETS_SPARQL_ENDPOINT", url)
        assert "HTTP 403" in failure(graph.run("preprocess", meta_preprocessed_folder=config))
        assert graph.run("preprocess", meta_preprocessed_folder=config).success
    assert written(graph.root / "new") == ROWS[:1]
    assert b"hunter2" in requests[0]
    stored = contents(graph.root)
    assert any(b"HTTP 403" in data for data in stored.values()), "Dagster keeps its state under the root"
    assert [name for name, data in stored.items() if b"hunter2" in data] == []
    with pytest.raises(dg.DagsterInvalidConfigError):
        graph.run("preprocess", meta_preprocessed_folder={"sparql_endpoint": url})
