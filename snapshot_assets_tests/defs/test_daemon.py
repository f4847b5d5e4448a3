"""A real daemon, started by `ui` from the top-level workspace.yaml and dagster.yaml."""

import gzip
import json
import signal

import psutil
import pytest
import yaml

import snapshot_assets as sa
from snapshot_assets.defs import runs, tags
from snapshot_assets.defs.home import home_of
from snapshot_assets.defs.partitions import FILE_CHECK, FILES
from snapshot_assets.mirror.batches import size_of
from snapshot_assets.mirror.profiles import load_profile
from snapshot_assets.synthetic.release import write_release
from snapshot_assets_tests.defs.deployment import Ui
from snapshot_assets_tests.defs.support import (
    FOUR_STRATA,
    flip_a_bit,
    fresh_values,
    parquet_of,
    values_of,
    written_at,
)
from snapshot_assets_tests.servers import s3_server  # noqa: F401
from snapshot_assets_tests.support import CHECKOUT, cli, free_port, write_dataset


def next_release(folder):
    """One record moves and changes, one file goes, and one work is deleted. Returns the files that stay."""
    works = folder / "snapshot" / "data" / "jsonl" / "works"
    files = {
        path.relative_to(works).as_posix(): gzip.decompress(path.read_bytes()).splitlines()
        for path in sorted(works.glob("*/*.gz"))
    }
    by_size = sorted(files, key=lambda path: len(files[path]))
    gone, shrunk = by_size[:2]
    moved = json.loads(files[shrunk].pop()) | {"title": "Moved", "updated_date": "2027-01-01T00:00:00"}
    del files[gone]
    (works / gone).unlink()
    log = gzip.decompress((works / "deleted_ids.csv.gz").read_bytes()).decode().splitlines()[1:]
    (works / "deleted_ids.csv.gz").unlink()
    deleted = json.loads(files[by_size[-1]][0])["id"].rpartition("W")[2]
    kept = {path: (works / path).read_bytes() for path in by_size[2:]}
    files["updated_date=2027-01-01/part_0000.gz"] = [moved]
    write_dataset(
        folder,
        files,
        date="2027-01-02",
        deleted=[*(row.partition(",")[0].rpartition("W")[2] for row in log), deleted],
    )
    manifest = json.loads((works / "manifest.json").read_text())
    for entry in manifest["files"]:
        if content := kept.get(path := entry["url"].partition("/works/")[2]):
            (works / path).write_bytes(content)
            entry["meta"]["content_length"] = len(content)
    (works / "manifest.json").write_text(json.dumps(manifest))
    return list(kept), f"W{deleted}"


def assert_limits_were_kept(spans, profile):
    crowds = [[span for span in spans if span[0] <= start < span[1]] for start, *_ in spans]
    for crowd in crowds:
        assert len(crowd) <= profile.max_workers
        assert sum(memory for *_, memory in crowd) <= profile.budget_mb
        for stratum in profile.strata:
            assert sum(name == stratum.name for _, _, name, _ in crowd) <= stratum.workers
    assert any(len({name for _, _, name, _ in crowd}) > 1 for crowd in crowds), "no strata overlapped"


def test_releases_arrive_unattended_within_the_limits(tmp_path, s3_server):  # noqa: F811
    published, root, profiles = (
        tmp_path / "published",
        tmp_path / "a root's [copy] é",
        tmp_path / "profiles.yaml",
    )
    profiles.write_text(FOUR_STRATA)
    profile = load_profile("tiny", profiles)
    write_release(published, sizes=[2, 3, 3, 4, 15, 20, 50, 130], datasets=["works"])
    bucket = s3_server.bucket()
    bucket.publish(published)
    flags = [
        "--source",
        bucket.url,
        "--poll-seconds",
        1,
        "--profile",
        "tiny",
        "--performance-config",
        profiles,
    ]

    with Ui(root, *flags) as ui:
        for name in ("dagster.yaml", "workspace.yaml"):
            used, ours = (
                yaml.safe_load((place / name).read_text()) for place in (home_of(ui.root), CHECKOUT)
            )
            assert used == ours
        assert ui.addresses() == {"127.0.0.1"}
        assert not ui.instance.telemetry_enabled

        ui.switch_on()
        ui.wait_until_current()
        assert values_of(root) == fresh_values(published, tmp_path / "a")
        for run in ui.instance.get_runs():
            assert run.is_success
            if keys := ui.keys(run):
                assert run.tags[tags.STRATUM] == profile.stratum_of(max(map(size_of, keys))).name
        assert {name for _, _, name, _ in ui.spans()} >= {stratum.name for stratum in profile.strata}
        assert_limits_were_kept(ui.spans(), profile)

        before = written_at(root)
        kept, deleted = next_release(published)
        bucket.publish(published)
        ui.wait_until_current("2027-01-02")
        assert values_of(root) == fresh_values(published, tmp_path / "b")
        untouched = {path for path, time in written_at(root).items() if before.get(path) == time}
        assert untouched == {parquet_of(root, f"works/{path}@") for path in kept}
        assert sa.Corpus(root).lookup([deleted]).num_rows == 0

        ui.switch_off()
        damaged = next(key for key in ui.instance.get_dynamic_partitions(FILES) if kept[-1] in key)
        flip_a_bit(parquet_of(root, damaged))
        assert ui.finished(ui.launch(runs.VERIFY_JOB, [damaged])).is_failure
        checks = ui.instance.event_log_storage.get_asset_check_partition_info([FILE_CHECK])
        assert [c.partition_key for c in checks if c.latest_execution_status.value == "FAILED"] == [damaged]
        with pytest.warns(match="failed"):
            sa.Corpus(root).lookup([deleted])
        partial = {"ops": {"indexes": {"config": {"allow_partial": True}}}}
        assert ui.finished(ui.launch(runs.INDEX_JOB, config=partial)).is_success
        lost = gzip.decompress((published / "snapshot/data/jsonl/works" / kept[-1]).read_bytes()).splitlines()
        with pytest.warns(match="partial mirror"):
            assert sa.Corpus(root).lookup([json.loads(lost[-1])["id"]]).num_rows == 0

        assert "already running" in cli("ui", "--root-dir", root, "--port", free_port(), exit_code=1).output
        tree = ui.process.children(recursive=True)
        ui.process.send_signal(signal.SIGINT)
        assert ui.process.wait(60) == 0
        assert [p for p in tree if p.is_running() and p.status() != psutil.STATUS_ZOMBIE] == []
