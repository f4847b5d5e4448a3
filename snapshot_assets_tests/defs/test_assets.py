import json
from itertools import pairwise

import dagster as dg
import pytest

import snapshot_assets as sa
from snapshot_assets.core.errors import InputError, StaleIndexError
from snapshot_assets.core.identifiers import short_id
from snapshot_assets.defs.graph import build_definitions
from snapshot_assets.defs.partitions import PARQUET, RAW, VERIFIED
from snapshot_assets.defs.resources import Source
from snapshot_assets_tests.defs.support import failure_of, flip_a_bit, parquet_of, written_at
from snapshot_assets_tests.snowball.server import Api
from snapshot_assets_tests.support import cli, copy_writable, part, work, write_dataset


def test_the_graph_is_as_documented():
    graph = build_definitions().resolve_asset_graph()
    line = [
        "release",
        "raw_files",
        "parquet_files",
        "verified_files",
        "indexes",
        "snowball_nodes",
        "snowball_edges",
    ]
    for upstream, asset in pairwise(line):
        assert graph.get(dg.AssetKey(asset)).parent_keys == {dg.AssetKey(upstream)}
    assert all(node.description for node in graph.asset_nodes)
    assert all(graph.get(check).blocking for check in graph.asset_check_keys)


def test_the_recorded_snowball_comes_out_the_same_from_the_cli_python_and_dagster(
    real_root, tmp_path, graph_on
):
    expected = json.loads((real_root / "expected-snowball.json").read_text())
    keypapers = [expected["keypapers"][0], expected["keypaper_dois"][1]]
    for_cli, for_python = (copy_writable(real_root, tmp_path / name) for name in ("cli", "python"))

    cli("all", "--root-dir", for_cli)
    cli("snowball", *keypapers, "--root-dir", for_cli, "--output", tmp_path / "by-cli")
    assert sa.run_all(for_python).ok
    sa.snowball(keypapers, snapshot=for_python, output=tmp_path / "by-python")
    graph = graph_on(real_root)
    graph.build()
    assert graph.search("recorded", keypapers=keypapers).success

    folders = [tmp_path / "by-cli", tmp_path / "by-python", real_root / "snowballs" / "recorded"]
    first, *others = map(sa.read_snowball, folders)
    nodes = first.nodes.select(["id", "relation"]).to_pylist()
    assert len(nodes) == 46
    for relation, ids in expected["nodes"].items():
        assert sorted(short_id(node["id"]) for node in nodes if node["relation"] == relation) == sorted(ids)
    types = first.edges["edge_type"].to_pylist()
    assert {name: types.count(name) for name in set(types)} == expected["edge_counts"]
    by_ends = [("from", "ascending"), ("to", "ascending")]
    for other in others:
        assert other.nodes.sort_by("id").equals(first.nodes.sort_by("id"))
        assert other.edges.sort_by(by_ends).equals(first.edges.sort_by(by_ends))
    assert len({(folder / "keypapers.csv").read_bytes() for folder in folders}) == 1


def test_a_bad_file_fails_its_own_partition_alone_with_the_reason(small_root, graph_on):
    write_dataset(
        small_root, {part(1): [work(1), work(2)], part(2): [work(3), '{"id": '], part(3): [work(4)]}
    )
    graph = graph_on(small_root)
    graph.run("begin_release")
    result, bad = graph.run("process_files", graph.keys()), graph.key(part(2))

    assert "1 of 3 files failed" in failure_of(result)
    assert graph.statuses(VERIFIED) == dict.fromkeys(graph.keys(), "MATERIALIZED") | {bad: "FAILED"}
    assert graph.checks() == dict.fromkeys(graph.keys(), "SUCCEEDED") | {bad: "FAILED"}
    [finding] = [check for check in result.get_asset_check_evaluations() if not check.passed]
    assert part(2) in finding.metadata["Reason"].value
    assert "line 2" in finding.metadata["Reason"].value
    assert not graph.run("build_indexes").success


@pytest.mark.parametrize(
    "damage", [flip_a_bit, lambda path: path.write_bytes(b"PAR1"), lambda path: path.unlink()]
)
def test_damage_gets_the_finding_of_verify_convert_and_a_backfill_mends_only_it(
    small_root, graph_on, tmp_path, damage
):
    graph = graph_on(small_root)
    graph.build()
    bad = graph.key(part(2))
    damage(parquet_of(small_root, bad))
    twin = copy_writable(small_root, tmp_path / "twin")

    result = graph.run("verify_files", graph.keys())
    findings = [c.metadata["Reason"].value for c in result.get_asset_check_evaluations() if not c.passed]
    assert findings == list(sa.verify_convert(twin).problems)
    assert [key for key, status in graph.checks().items() if status != "SUCCEEDED"] == [bad]
    with pytest.raises(StaleIndexError):
        sa.Corpus(small_root).lookup(["W5"])

    before = written_at(small_root)
    assert graph.run("repair_failed").success
    [backfill] = graph.instance.get_backfills()
    targets = backfill.asset_backfill_data.target_subset.iterate_asset_partitions()
    assert {(t.asset_key, t.partition_key) for t in targets} == {(a, bad) for a in (RAW, PARQUET, VERIFIED)}
    assert graph.run("process_files", [bad], selection=[VERIFIED]).success
    assert [path for path, time in written_at(small_root).items() if before.get(path) != time] == [
        parquet_of(small_root, bad)
    ]
    assert set(graph.checks().values()) == {"SUCCEEDED"}
    assert graph.run("build_indexes").success


def test_materializations_say_what_was_made(small_root, graph_on):
    graph = graph_on(small_root)
    graph.run("begin_release")
    result = graph.run("process_files", [graph.key(part(1))])
    made = {
        event.asset_key: event.materialization.metadata for event in result.get_asset_materialization_events()
    }
    assert [made[asset]["dagster/row_count"].value for asset in (RAW, PARQUET, VERIFIED)] == [4, 4, 4]
    assert made[PARQUET]["Bytes"].value == parquet_of(small_root, graph.key(part(1))).stat().st_size
    assert made[PARQUET]["Preview"].records[0].data["id"] == "https://openalex.org/W1"


def test_a_run_downloads_converts_and_discards_file_by_file(small_root, tmp_path, graph_on):
    root = tmp_path / "mirror"
    graph = graph_on(root, Source(source=str(small_root / "snapshot"), discard_raw=True))
    graph.build()
    assert not list(root.rglob("part_*.gz"))
    flip_a_bit(parquet_of(root, graph.key(part(3))))
    assert not graph.run("verify_files", graph.keys()).success
    assert graph.run("verify_files", graph.keys()).success
    assert graph.run("build_indexes").success
    assert sa.Corpus(root).lookup(["W9"]).num_rows == 1
    assert not list(root.rglob("part_*.gz"))


def test_a_run_never_discards_the_only_copy(small_root, tmp_path, graph_on):
    root = tmp_path / "mirror"
    graph_on(root, Source(source=str(small_root / "snapshot"))).build()
    graph = graph_on(root, Source(source=str(root / "snapshot"), discard_raw=True))
    assert "only copy" in failure_of(graph.run("begin_release"))
    assert graph.run("process_files", graph.keys()).success
    assert len(list(root.rglob("part_*.gz"))) == 3


def test_the_check_on_the_indexes_finds_damage(small_root, graph_on):
    graph = graph_on(small_root)
    graph.build()
    files = [
        path for path in (small_root / "indexes").rglob("*") if path.is_file() and path.suffix != ".json"
    ]
    for path in files:
        if path.stat().st_size:
            flip_a_bit(path)
    [finding] = graph.run("verify_indexes").get_asset_check_evaluations()
    assert not finding.passed
    assert "index" in finding.description
    assert graph.run("build_indexes").success


def test_a_search_takes_a_reference_file_rounds_filters_and_exclusions(small_root, graph_on):
    graph = graph_on(small_root)
    graph.build()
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


def test_a_search_is_replaced_only_when_asked_and_stays_inside_the_root(small_root, graph_on):
    graph = graph_on(small_root)
    graph.build()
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


def test_settings_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("SNAPSHOT_ASSETS_DISCARD_RAW", "false")
    monkeypatch.setenv("SNAPSHOT_ASSETS_POLL_SECONDS", "7")
    source = Source.from_environment()
    assert (source.source, source.discard_raw, source.poll_seconds) == (None, False, 7)
    monkeypatch.setenv("SNAPSHOT_ASSETS_POLL_SECONDS", "0")
    with pytest.raises(InputError, match="SNAPSHOT_ASSETS_POLL_SECONDS"):
        Source.from_environment()
