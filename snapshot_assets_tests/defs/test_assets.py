import json
from itertools import pairwise

import dagster as dg
import pytest

import snapshot_assets as sa
from snapshot_assets.core.identifiers import short_id
from snapshot_assets.core.text import human_bytes
from snapshot_assets.defs import runs, tags
from snapshot_assets.defs.graph import build_definitions
from snapshot_assets.defs.instance import history
from snapshot_assets.defs.partitions import FILE_CHECK, PARQUET, RAW, VERIFIED
from snapshot_assets.defs.resources import Source
from snapshot_assets_tests.defs.support import failure_of, flip_a_bit, parquet_of, written_at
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
def test_damage_gets_the_finding_of_verify_convert_and_repair_failed_mends_only_it(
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

    before = written_at(small_root)
    assert graph.run("repair_failed").success
    assert graph.settle("recovery_sensor")[0][0] == ("process_files", [part(2)])
    assert [path for path, time in written_at(small_root).items() if before.get(path) != time] == [
        parquet_of(small_root, bad)
    ]
    assert set(graph.checks().values()) == {"SUCCEEDED"}
    assert sa.Corpus(small_root).lookup(["W5"]).num_rows == 1


def test_materializations_say_what_was_made(small_root, graph_on):
    graph = graph_on(small_root)
    graph.run("begin_release")
    result = graph.run("process_files", [graph.key(part(1))])
    made = {
        event.asset_key: event.materialization.metadata for event in result.get_asset_materialization_events()
    }
    assert [made[asset]["dagster/partition_row_count"].value for asset in (RAW, PARQUET, VERIFIED)] == [
        4,
        4,
        4,
    ]
    assert made[PARQUET]["Size"].value == human_bytes(
        parquet_of(small_root, graph.key(part(1))).stat().st_size
    )
    assert not any("dagster/row_count" in metadata for metadata in made.values())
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
    graph.run("process_files", graph.keys())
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


def test_execute_all_checks_every_file(small_root, graph_on):
    graph = graph_on(small_root)
    graph.build()
    flip_a_bit(parquet_of(small_root, graph.key(part(2))))
    job = graph.definitions.resolve_implicit_global_asset_job_def()
    job = job.get_subset(asset_selection=set(), asset_check_selection={FILE_CHECK})
    result = job.execute_in_process(instance=graph.instance, raise_on_error=False)
    passed = {check.partition: check.passed for check in result.get_asset_check_evaluations()}
    assert passed == dict.fromkeys(graph.keys(), True) | {graph.key(part(2)): False}


def test_remedies_name_jobs_and_keys(small_root, graph_on):
    graph = graph_on(small_root)
    graph.run("begin_release")
    refusal = failure_of(graph.run("build_indexes")).partition("Stack Trace")[0]
    assert "allow_partial: true" in refusal
    assert "snapshot-assets" not in refusal
    assert "--" not in refusal


def test_files_that_are_verified_side_by_side_name_their_latest_parquet(small_root, graph_on, monkeypatch):
    monkeypatch.setattr(runs, "share_of_cores", lambda *_: 2)
    monkeypatch.setattr(history, "RECORDS_IN_A_QUERY", 2)
    graph = graph_on(small_root)
    graph.build()
    keys = graph.keys()
    assert graph.run("process_files", keys[:1]).success
    latest = {key: history.check_target(graph.instance, PARQUET, key) for key in keys}
    assert history.check_targets(graph.instance, PARQUET, {*keys, "unknown"}) == latest
    result = graph.run("verify_files", keys, tags={tags.MEMORY: "1000"})
    assert {
        one.partition: one.target_materialization_data for one in result.get_asset_check_evaluations()
    } == latest
