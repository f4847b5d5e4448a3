import shlex
import shutil

import pytest

import snapshot_assets as sa
from snapshot_assets.core.paths import Root
from snapshot_assets.mirror.file import steps_for
from snapshot_assets.mirror.update import begin_update
from snapshot_assets.source.origin import Origin
from snapshot_assets_tests.mirror.releases import (
    GONE,
    KEPT,
    SHRUNK,
    converted,
    files_of,
    flip_bit,
    identity,
    raw,
    refusal,
    report,
)
from snapshot_assets_tests.support import cli

STATES = ("missing", "new", "stale", "failed", "converted", "verified")


def glance(root):
    found = sa.status(root, ["works"])
    (works,) = found.datasets
    counts = {state: getattr(works, state) for state in STATES if getattr(works, state)}
    return works.release, counts, works.index, found.next_command and shlex.split(found.next_command)[1]


def test_it_follows_a_root_through_each_stage(a):
    before = files_of(a)
    assert glance(a) == ("2026-02-01", {"new": 4}, "none", "all")
    assert files_of(a) == before
    sa.convert(a)
    assert glance(a) == ("2026-02-01", {"converted": 4}, "none", "all")
    sa.verify_convert(a)
    assert glance(a) == ("2026-02-01", {"verified": 4}, "none", "index")
    sa.build_indexes(a)
    assert glance(a) == ("2026-02-01", {"verified": 4}, "fresh", None)
    assert "Everything is converted" in cli("status", "--root-dir", a).stdout


def test_it_names_failed_stale_and_stray_files(a):
    sa.run_all(a)
    flip_bit(converted(a, KEPT))
    sa.verify_convert(a)
    converted(a, SHRUNK).unlink()
    shutil.copy(converted(a, GONE), a / "parquet" / "works" / "mine.parquet")
    assert glance(a) == ("2026-02-01", {"stale": 1, "failed": 1, "verified": 2}, "stale", "all")
    failed, stale, stray = report("status", a)["warnings"]
    assert (KEPT in failed, "damaged" in failed, SHRUNK in stale, "mine.parquet" in stray) == (True,) * 4
    sa.build_indexes(a, allow_partial=True)
    assert glance(a)[2] == "partial"


def test_its_next_command_finishes_an_interrupted_update(root, a, b):
    sa.run_all(root, source=a)
    begin_update(Root.at(root), origin := Origin.of(b), steps=steps_for(origin))
    assert glance(root) == ("2026-04-01", {"missing": 3, "verified": 1}, "stale", "all")
    cli(*shlex.split(sa.status(root).next_command)[1:])
    assert glance(root) == ("2026-04-01", {"verified": 4}, "fresh", None)


@pytest.mark.parametrize("lost", ["parquet", "raw"])
def test_its_next_command_keeps_the_split_size_of_each_dataset(root, a, lost):
    sa.run_all(root, ["works"], source=a, split_size=100)
    sa.run_all(root, ["publishers"], source=a)
    gone = [*root.glob("parquet/works/*-04/*.parquet"), *([raw(root, GONE)] if lost == "raw" else [])]
    kept = sorted(set(root.rglob("parquet/*/*/*.parquet")) - set(gone))
    before = identity(*kept)
    for path in gone:
        path.unlink()
    found = sa.status(root)
    assert all("--split-size 100`" in warning for warning in found.warnings if "`" in warning)
    cli(*shlex.split(found.next_command)[1:])
    assert (identity(*kept), sa.status(root).next_command) == (before, None)


def test_the_next_commands_of_a_download_keep_the_split_size(root, a, b):
    sa.run_all(root, source=a, split_size=100)
    assert sa.download(root, source=b).next_command.endswith("--split-size 100")
    flip_bit(raw(root, KEPT))
    assert sa.verify_download(root).next_command.endswith("--split-size 100")


@pytest.mark.parametrize("folder", ["datasets", "releases", "downloads"])
def test_what_a_later_version_stored_is_refused_whatever_its_shape(root, a, folder):
    sa.run_all(root, ["works"], source=a)
    (root / "openalex-snapshot_metadata" / folder / "works.json").write_text('{"format": 99, "other": 1}')
    assert "Upgrade snapshot-assets" in refusal("all", root)
