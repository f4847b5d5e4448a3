"""Kills, a full disk, Ctrl-C, a read-only root, updates, and limits under a cap on memory."""

import itertools
import random
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import snapshot_assets as sa
from snapshot_assets.core.errors import InputError
from snapshot_assets.synthetic.narrow import write_narrow
from snapshot_assets.synthetic.release import write_release
from snapshot_assets_tests.snowball.server import HANG
from snapshot_assets_tests.snowball.worlds import index, outcome
from snapshot_assets_tests.support import PROGRAM, cli, kill_after, program, small_disk, wait_for

pytestmark = pytest.mark.drill


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """The arguments of a search of wide records, and its result."""
    folder = tmp_path_factory.mktemp("wide")
    release = write_release(folder / "root", 1500, files=3, datasets=["works"])
    arguments = ["snowball", *release.keypapers(30), "--root-dir", index(folder / "root")]
    cli(*arguments, "--output", folder / "clean")
    return arguments, outcome(folder / "clean")


def whole_or_nothing(folder):
    try:
        return outcome(folder)
    except InputError:
        return None


def test_after_a_kill_at_any_instant_the_same_command_finishes(wide, tmp_path):
    arguments, clean = wide
    started = time.monotonic()
    subprocess.run([*PROGRAM, *arguments, "--output", tmp_path / "timed"], check=True)
    seconds, chance = time.monotonic() - started, random.Random(0)
    for attempt in range(8):
        command = [*arguments, "--output", tmp_path / str(attempt)]
        kill_after([*PROGRAM, *command], seconds * chance.uniform(0.3, 1))
        if (left := whole_or_nothing(tmp_path / str(attempt))) is None:
            cli(*command)
        assert left in (None, clean)
        assert outcome(tmp_path / str(attempt)) == clean
        assert (tmp_path / str(attempt) / "report.html").exists()


def test_a_full_disk_at_any_stage_keeps_the_old_result_and_the_same_command_finishes(wide, tmp_path):
    arguments, clean = wide
    disk = tmp_path / "disk"
    with small_disk(disk, 100) as resize:
        command = [*arguments, "--output", disk / "out", "--overwrite"]
        cli(*command)
        used, stages = shutil.disk_usage(disk).used / 2**20, set()
        nodes = sum(path.stat().st_size for path in disk.glob("out/nodes/*/*")) / 2**20
        for spare in (0, nodes / 2, nodes + 0.05, nodes + 0.1, (nodes + used) / 2):
            resize(shutil.disk_usage(disk).used / 2**20 + spare)
            said = cli(*command, exit_code=1).output
            assert "disk space" in said
            stages.add(said.partition("in the stage ")[2].partition(".")[0])
            assert outcome(disk / "out") == clean
            shutil.rmtree(disk / "out/.snowball/staging", ignore_errors=True)
        assert {"'nodes'", "'edges'", "'review'"} <= stages
        resize(100)
        cli(*command)
        assert outcome(disk / "out") == clean


def test_ctrl_c_does_not_wait_for_a_silent_server(api, tmp_path):
    api.fault = lambda request, _: HANG if "cites" in request.filter else None
    arguments = [
        "snowball",
        "W1",
        "W2",
        "--chunk-limit",
        "1",
        "--endpoint",
        api.url,
        "--output",
        tmp_path / "out",
    ]
    with subprocess.Popen([*PROGRAM, *arguments], stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: sum("cites" in request.filter for request in api.requests) == 2)
        process.send_signal(signal.SIGINT)
        _, said = process.communicate(timeout=25)

    assert process.returncode == 130
    assert "--resume" in said
    assert "Traceback" not in said
    api.fault = None
    cli(*arguments, "--resume")
    assert len(api.answered) == len(set(api.answered))


def test_a_read_only_root_serves_searches(small, tmp_path):
    with small_disk(tmp_path / "disk", 20):
        root = shutil.copytree(small, tmp_path / "disk/root")
        sa.snowball("W1", snapshot=root, output=tmp_path / "disk/search")
        subprocess.run([program("mount"), "-o", "remount,ro", tmp_path / "disk"], check=True)
        assert sa.export(tmp_path / "disk/search", tmp_path / "works.html").candidates == 3
        assert sa.snowball("W1", snapshot=root, output=tmp_path / "out").provenance.nodes == 4
        assert (
            "Read-only"
            in cli("snowball", "W1", "--root-dir", root, "--output", root / "out", exit_code=1).output
        )


def test_searches_during_updates_give_one_release(tmp_path):
    corpus = write_narrow(tmp_path / "root", 20_000, files=10)
    keypapers = [f"W{number}" for number in corpus.ids(range(500, 20_000, 500))]
    folders, answers = (tmp_path / str(number) for number in itertools.count()), []

    def search(folder):
        return outcome(sa.snowball(keypapers, snapshot=corpus.root_dir, output=folder, review=False))

    def update(generation):
        corpus.replace(0.3, generation)
        assert sa.build_indexes(corpus.root_dir).ok
        return search(tmp_path / f"release-{generation}")

    releases = [update(0)]
    with ThreadPoolExecutor(1) as updater:
        updates = [updater.submit(update, generation) for generation in range(1, 9)]
        while not updates[-1].done():
            answers.append(search(next(folders)))
    releases += (done.result() for done in updates)
    assert releases[0] != releases[-1] and all(answer in releases for answer in answers)


def refusal_in_a_gigabyte(*arguments):
    capped = [program("prlimit"), f"--data={1 << 30}", *PROGRAM, "snowball", *arguments]
    run = subprocess.run(capped, capture_output=True, text=True)
    assert run.returncode == 1 and "Traceback" not in run.stderr, run.stderr
    return run.stderr


@pytest.mark.parametrize(
    ("piece", "megabytes", "cause"),
    [("W1\n", 201, "limit of 200.0 MB"), ("🐝\n", 199, "5,000,000 lines"), ("W1,", 199, "limit of 10.0 MB")],
)
def test_a_huge_reference_file_is_refused_in_little_memory(small, tmp_path, piece, megabytes, cause):
    (path := tmp_path / "huge.txt").write_bytes(piece.encode() * (megabytes * 10**6 // len(piece.encode())))
    said = refusal_in_a_gigabyte("--keypapers-file", path, "--root-dir", small, "--output", tmp_path / "out")
    path.unlink()
    assert cause in said


def test_a_huge_search_is_refused_in_little_memory(tmp_path):
    corpus = write_narrow(tmp_path / "root", 2_000_000, files=20)
    assert sa.build_indexes(corpus.root_dir).ok
    (tmp_path / "most-cited").write_text("\n".join(f"W{number}" for number in corpus.ids(range(50_000))))
    arguments = ["--keypapers-file", tmp_path / "most-cited", "--rounds", "5", "--output", tmp_path / "out"]
    assert "--max-nodes is 1,000,000" in refusal_in_a_gigabyte(*arguments, "--root-dir", corpus.root_dir)
    assert not (tmp_path / "out").exists()
