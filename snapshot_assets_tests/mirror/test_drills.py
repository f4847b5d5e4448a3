"""Kills, full disks, Ctrl-C and a read-only root, against real processes."""

import contextlib
import random
import shutil
import signal
import subprocess
import threading
import time

import psutil
import pyarrow.parquet as pq
import pytest

import snapshot_assets as sa
from snapshot_assets.core.errors import StaleIndexError
from snapshot_assets.mirror import room
from snapshot_assets.synthetic.release import write_release
from snapshot_assets_tests.mirror.releases import files_of, raw, refusal, report
from snapshot_assets_tests.support import PROGRAM, add_files, kill_after, part, small_disk, wait_for, work

pytestmark = pytest.mark.drill

DIGEST = "SELECT count(*) AS n, bit_xor(hash(works)) AS hash FROM works"


def digest(root):
    return sa.sql(root, DIGEST).records


@pytest.fixture(scope="module")
def releases(tmp_path_factory):
    """Two releases that are large enough for worker processes, and what a fresh build of each holds."""
    made = []
    for seed, files in ((1, 18), (2, 14)):
        source, built = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("built")
        write_release(source, 2000, seed=seed, files=files, datasets=["works"])
        assert sa.run_all(built, source=source).problems == ()
        made.append((source, digest(built)))
    return made


def leftovers(root):
    return [*(root / "snapshot").rglob("*.partial"), *(root / "parquet").rglob("*.partial")]


@pytest.mark.parametrize("flags", [[], ["--discard-raw"]])
def test_kills_at_random_instants_of_an_update(root, bucket, releases, flags):
    (first, old), (second, new) = releases
    command = [*PROGRAM, "all", "--root-dir", root, "--source", bucket.url, *flags]
    bucket.publish(first)
    started = time.monotonic()
    subprocess.run(command, check=True, capture_output=True)
    whole, chance, kills = time.monotonic() - started, random.Random(4), 0
    bucket.publish(second)
    # The instants get later, so that the job ends however slow the machine is.
    while (code := kill_after(command, whole * (kills * 0.05 + chance.uniform(0.1, 0.3)))[0]) != 0:
        assert code == -signal.SIGKILL
        kills += 1
        try:
            assert digest(root) in (old, new)
        except StaleIndexError as error:
            assert "snapshot-assets" in str(error)
    assert (kills > 1, digest(root), leftovers(root)) == (True, new, [])
    assert list(root.rglob("part_*.gz")) == [] if flags else files_of(raw(root)) == files_of(raw(second))


def test_kills_at_random_instants_of_a_download(root, bucket, releases):
    source, chance = releases[0][0], random.Random(5)
    bucket.publish(source)
    bucket.fault = lambda _: time.sleep(0.1)
    command = [*PROGRAM, "download", "--root-dir", root, "--source", bucket.url, "--workers", 2]
    seconds = 0.2
    while kill_after(command, seconds)[0] != 0:
        seconds += chance.uniform(0, 0.3)
        assert all(
            files_of(raw(source))[name] == content
            for name, content in files_of(raw(root)).items()
            if name.endswith(".gz")
        )
    assert files_of(raw(root)) == files_of(raw(source))


@pytest.mark.parametrize("command", ["download", "all"])
def test_a_disk_that_fills_up_midway(tmp_path, bucket, releases, command):
    source, clean = releases[0]
    bucket.publish(source)
    root = tmp_path / "disk" / "root"
    with small_disk(root.parent, 40) as resize:
        resize(1)
        assert "needs about" in refusal(command, root, "--source", bucket.url)
        resize(40)

        def fill(request):
            if "/part_" in request.path and not (root.parent / "filler").exists():
                (root.parent / "filler").write_bytes(bytes(shutil.disk_usage(root).free - 1_500_000))

        bucket.fault = fill
        assert "Free some" in refusal(command, root, "--source", bucket.url)
        bucket.fault = None
        (root.parent / "filler").unlink()
        report(command, root, "--source", bucket.url)
        report("verify_download", root)
        report("all", root)
        assert (digest(root), leftovers(root)) == (clean, [])


def with_a_new_field(root, source):
    assert sa.run_all(root, source=source).ok
    add_files(root, {part(): [work(1, unheard_of=7)]})
    assert sa.convert(root).ok
    return root


@pytest.mark.parametrize("command", [["verify_convert"], ["schema", "--adopt"]])
def test_a_full_disk_while_verifying_or_adopting(tmp_path, releases, command, monkeypatch):
    monkeypatch.setattr(room, "free_bytes", lambda _: 1 << 40)
    monkeypatch.setattr(room, "require_space", lambda *_: None)
    clean = with_a_new_field(tmp_path / "clean", releases[0][0])
    root, filler = tmp_path / "disk" / "root", tmp_path / "disk" / "filler"
    with small_disk(root.parent, 40):
        shutil.copytree(clean, root)
        for spare in (0, 60_000) if "--adopt" in command else (0,):
            with contextlib.suppress(OSError):
                filler.write_bytes(bytes(shutil.disk_usage(root).free - spare))
            assert "Free some" in refusal(command[0], root, *command[1:])
            filler.unlink()
        for place in (root, clean):
            report(command[0], place, *command[1:])
            report("all", place)
        assert (digest(root), leftovers(root)) == (digest(clean), [])


def test_commands_at_once_on_one_root_end_well_or_say_why(root, releases):
    (first, _), (second, new) = releases
    assert sa.run_all(root, source=first).ok
    words = ["all", "--source", second]
    commands = [
        words,
        words,
        ["convert"],
        ["verify_convert"],
        ["schema", "--adopt"],
        ["status"],
        ["sql", DIGEST],
    ]
    running = [
        subprocess.Popen(
            [*PROGRAM, *words, "--root-dir", root], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        )
        for words in commands
    ]
    for process in running:
        errors = process.communicate()[1].decode()
        assert "Traceback" not in errors
        assert process.returncode == 0 or "run " in errors.lower(), errors
    report(words[0], root, *words[1:])
    assert (digest(root), leftovers(root)) == (new, [])
    assert sa.verify_convert(root, deep=True).problems == ()


def test_kills_while_a_query_writes_leave_the_old_result_or_the_new(a, tmp_path):
    output, chance, rows = tmp_path / "out" / "x.parquet", random.Random(7), 3_000_000
    sa.run_all(a)
    sa.sql(a, "FROM works", output)
    query = f"SELECT md5(range::TEXT) FROM range({rows})"
    command = [*PROGRAM, "sql", query, "--root-dir", a, "--output", output, "--overwrite"]
    seconds, was_writing = 0.3, False
    while kill_after(command, seconds)[0] != 0:
        seconds *= chance.uniform(1, 1.5)
        was_writing |= any(output.parent.glob(".*.partial"))
        assert pq.read_metadata(output).num_rows in (7, rows)
    assert (was_writing, pq.read_metadata(output).num_rows) == (True, rows)
    assert list(output.parent.iterdir()) == [output]
    assert list(a.glob("*/duckdb_tmp/*")) == []


def test_a_full_disk_leaves_no_result_of_a_query(tmp_path, root, releases):
    sa.run_all(root, source=releases[0][0])
    with small_disk(tmp_path / "disk", 0.2):
        for name in ("x.parquet", "x.csv", "x.jsonl"):
            assert "Free some" in refusal("sql", root, "FROM works", "--output", tmp_path / "disk" / name)
        assert list((tmp_path / "disk").iterdir()) == []


@pytest.mark.parametrize("command", ["download", "all"])
def test_ctrl_c_while_the_server_hangs_ends_at_once_and_leaves_no_worker(root, bucket, releases, command):
    bucket.publish(releases[0][0])
    hanging, released = threading.Event(), threading.Event()

    def hang(request):
        if len([seen for seen in bucket.requests if "/part_" in seen.path]) > 12:
            hanging.set()
            released.wait()

    bucket.fault = hang
    words = [*PROGRAM, command, "--root-dir", root, "--source", bucket.url]
    with psutil.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_for(hanging.is_set)
            workers = process.children(recursive=True)
            process.send_signal(signal.SIGINT)
            _, errors = process.communicate(timeout=25)
        finally:
            released.set()
    assert (process.returncode, "Traceback" in errors) == (130, False)
    wait_for(lambda: not any(w.is_running() and w.status() != psutil.STATUS_ZOMBIE for w in workers), 5)


def test_ctrl_c_stops_a_query(root, a, tmp_path):
    sa.run_all(a)
    query = "SELECT sum(hash(range)) FROM range(1000000000000)"
    command = [*PROGRAM, "sql", query, "--root-dir", a, "--workers", 1, "--output", tmp_path / "x.csv"]
    code, errors = kill_after(command, 5, signal.SIGINT)
    assert (code, "Traceback" in errors, list(tmp_path.glob("*x.csv*"))) == (130, False, [])


def test_readers_work_on_a_read_only_root(tmp_path, a):
    root = tmp_path / "disk" / "root"
    with small_disk(root.parent, 20):
        sa.run_all(root, source=a)
        subprocess.run(["mount", "-o", "remount,ro", root.parent], check=True)
        assert report("status", root)["next_command"] is None
        assert report("sql", root, "FROM works", "--output", tmp_path / "x.parquet")["row_count"] == 7
        assert "Read-only" in refusal("all", root, "--source", a)
