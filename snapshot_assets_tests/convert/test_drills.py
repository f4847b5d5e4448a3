import random
import signal
import subprocess

import psutil
import pytest

import snapshot_assets as sa
from snapshot_assets.mirror import room
from snapshot_assets.synthetic.release import write_release
from snapshot_assets_tests.convert.helpers import table
from snapshot_assets_tests.support import (
    PROGRAM,
    cli,
    copy_writable,
    kill_after,
    part,
    small_disk,
    wait_for,
    work,
    write_dataset,
)

pytestmark = pytest.mark.drill


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    write_release(folder / "raw", 8000, sizes=[2000] * 4, datasets=["works"])
    assert sa.convert(copy_writable(folder / "raw", folder / "clean")).ok
    return folder


def assert_clean(root, release):
    assert sa.verify_convert(root).problems == ()
    assert table(root).equals(table(release / "clean"))
    assert not list((root / "parquet").rglob("*.partial"))


def test_kills_at_random_instants_with_a_changing_split_size(release, tmp_path):
    root, chance = copy_writable(release / "raw", tmp_path / "root"), random.Random(1)
    for _ in range(10):
        split = chance.choice(["0", "1mb", "2mb"])
        kill_after([*PROGRAM, "convert", "--root-dir", root, "--split-size", split], chance.uniform(0.5, 2.5))
        kill_after([*PROGRAM, "verify_convert", "--root-dir", root], chance.uniform(0.3, 1))
    cli("convert", "--root-dir", root)
    assert_clean(root, release)


def test_a_full_disk(release, tmp_path, monkeypatch):
    raw_mb = sum(file.stat().st_size for file in (release / "raw").rglob("*.gz")) / 2**20
    with small_disk(tmp_path / "disk", raw_mb * 1.1) as resize:
        root = copy_writable(release / "raw", tmp_path / "disk" / "root")
        assert "needs about" in cli("convert", "--root-dir", root, exit_code=1).stderr
        monkeypatch.setattr(room, "require_space", lambda *_: None)
        resize(raw_mb * 1.4)
        assert "Free some disk space" in cli("convert", "--root-dir", root, exit_code=1).stderr
        resize(raw_mb * 3)
        cli("convert", "--root-dir", root)
        assert_clean(root, release)


def test_two_commands_on_one_root(release, tmp_path):
    root = copy_writable(release / "raw", tmp_path / "root")
    running = [subprocess.Popen([*PROGRAM, "convert", "--root-dir", root]) for _ in range(2)]
    assert [process.wait() for process in running] == [0, 0]
    assert_clean(root, release)


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_its_command(release, tmp_path, sent):
    root = copy_writable(release / "raw", tmp_path / "root")
    with psutil.Popen(
        [*PROGRAM, "convert", "--root-dir", root], stderr=subprocess.PIPE, text=True
    ) as process:
        wait_for(lambda: list(root.rglob("*.parquet.*.partial")))
        workers = process.children()
        process.send_signal(sent)
        assert "Traceback" not in process.communicate(timeout=30)[1]
    assert workers
    wait_for(lambda: not any(w.is_running() and w.status() != psutil.STATUS_ZOMBIE for w in workers), 10)
    cli("convert", "--root-dir", root)
    assert_clean(root, release)


def test_kills_while_adopting(tmp_path):
    files = {
        part(day): [work(day * 10_000 + n, new=[n] if day > 1 else None) for n in range(1000)]
        for day in range(1, 21)
    }
    write_dataset(tmp_path, {part(1): files[part(1)]})
    sa.convert(tmp_path)
    write_dataset(tmp_path, files)
    sa.convert(tmp_path)
    for seconds in (0.9, 1.2, 1.5, 1.8):
        kill_after([*PROGRAM, "schema", "--root-dir", tmp_path, "--adopt"], seconds)
    cli("schema", "--root-dir", tmp_path, "--adopt")
    assert table(tmp_path)["new"].to_pylist() == [
        record["new"] for records in files.values() for record in records
    ]
    assert sa.verify_convert(tmp_path).ok


@pytest.mark.parametrize("memory_mb", [400, 1000])
def test_a_worker_stays_within_its_memory_figure(tmp_path, memory_mb):
    write_release(tmp_path, 60_000, files=1, datasets=["works"])
    (tally,) = sa.convert(tmp_path, max_memory_mb=memory_mb).datasets
    assert 0 < tally.peak_mb <= memory_mb
