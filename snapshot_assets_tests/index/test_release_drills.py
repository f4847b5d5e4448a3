"""Readers in a loop through whole updates: sound, damaged, killed, and on full or small disks."""

import random
import shutil
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import snapshot_assets as sa
from snapshot_assets.core.errors import StaleIndexError
from snapshot_assets_tests.mirror.releases import flip_bit, raw
from snapshot_assets_tests.support import (
    PROGRAM,
    copy_root,
    kill_after,
    part,
    small_disk,
    verify_files,
    wait_for,
    work,
    write_dataset,
)

pytestmark = [
    pytest.mark.drill,
    pytest.mark.filterwarnings("ignore::snapshot_assets.query.cautions.MirrorWarning"),
]
OLD, NEW, FILES, ROWS = "2026-02-01", "2026-05-01", 10, 300
IDS = [f"W{number}" for number in range(1, FILES * ROWS, 97)]


def source(folder, date):
    """The new release changes every file but the first, and deletes a work of that one."""
    files = {}
    for file in range(FILES):
        stamp = date if file else OLD
        chance, numbers = random.Random(f"{stamp} {file}"), range(file * ROWS + 1, (file + 1) * ROWS + 1)
        files[part(file + 1)] = [
            work(n, chance.sample(range(1, FILES * ROWS), 5), title=chance.randbytes(400).hex())
            for n in numbers
        ]
    write_dataset(folder, files, date=date, deleted=[2] if date == OLD else [2, 98])
    return folder


def through_corpus(root):
    table = sa.Corpus(root).lookup(IDS, ["id", "title"])
    return table.schema.metadata[b"release"].decode(), table.to_pylist()


def through_sql(root):
    found = sa.sql(
        root, "SELECT count(*), sum(hash(title)), (SELECT count(*) FROM works_raw) FROM works", workers=1
    )
    return found.release, found.records


def through_a_slow_search(root):
    graph = sa.Corpus(root).graph()
    citers = graph.citing(range(1, 50)).source
    time.sleep(0.3)
    return graph.release, [row for table in graph.fetch(citers, ["title"]) for row in table.to_pylist()]


READERS = (through_corpus, through_sql, through_a_slow_search)


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """A folder with both sources and a mirror of each, and each reader's two right answers."""
    folder = tmp_path_factory.mktemp("releases")
    for date in (OLD, NEW):
        assert sa.run_all(folder / f"mirror-{date}", source=source(folder / date, date)).ok
    return folder, {read: dict(read(folder / f"mirror-{date}") for date in (OLD, NEW)) for read in READERS}


@contextmanager
def reading(root, world, may_be_refused=False):
    """Yields how often each release has answered. A wrong answer, or an error, fails the test."""
    seen, stop = Counter(), threading.Event()

    def loop(read):
        while not stop.is_set():
            try:
                release, answer = read(root)
            except StaleIndexError:
                if not may_be_refused:
                    raise
                seen["refused"] += 1
            else:
                assert answer == world[1][read][release]
                seen[release] += 1
            time.sleep(0.03)

    with ThreadPoolExecutor(len(READERS)) as threads:
        loops = [threads.submit(loop, read) for read in READERS]
        try:
            wait_for(lambda: seen, what="a first answer")
            yield seen
        finally:
            stop.set()
            for one in loops:
                one.result()


def command(root, source):
    return [*PROGRAM, "all", "--root-dir", root, "--source", source, "--workers", "1"]


def update(root, source):
    return subprocess.run(command(root, source), capture_output=True, text=True)


def finish(root, world, seen):
    done = update(root, world[0] / NEW)
    assert done.returncode == 0, done.stderr
    wait_for(lambda: seen[NEW], what="the new release")
    return done


def assert_tidy(root):
    assert sa.run_all(root).ok and sa.verify_index(root).ok
    assert [path.name[:10] for path in (root / "releases").iterdir() if path.is_dir()] == [NEW]
    assert sa.sql(root, "FROM works LIMIT 1").warnings == ()


def test_through_a_damaged_file_and_then_a_sound_update(world, tmp_path):
    root = copy_root(world[0] / f"mirror-{OLD}", tmp_path / "root")
    damaged = shutil.copytree(world[0] / NEW, tmp_path / "damaged")
    flip_bit(raw(damaged, part(5)))
    with reading(root, world) as seen:
        assert update(root, damaged).returncode == 1
        assert set(seen) == {OLD} and f"{NEW} has failed" in sa.sql(root, "FROM works LIMIT 1").warnings[0]
        finish(root, world, seen)
    assert_tidy(root)


def test_through_kills_at_random_instants(world, tmp_path):
    chance, root = random.Random(13), copy_root(world[0] / f"mirror-{OLD}", tmp_path / "timed")
    started = time.monotonic()
    assert update(root, world[0] / NEW).returncode == 0
    seconds = time.monotonic() - started
    for attempt in range(3):
        root = copy_root(world[0] / f"mirror-{OLD}", tmp_path / str(attempt))
        with reading(root, world) as seen:
            for _ in range(3):
                code, errors = kill_after(command(root, world[0] / NEW), seconds * chance.uniform(0.3, 1))
                assert code != 1, errors
            finish(root, world, seen)
        assert_tidy(root)


@pytest.mark.parametrize("call", ["link", "rename", "replace", "rmdir"])
def test_a_death_at_each_step_of_publishing(world, tmp_path, call):
    """A random kill seldom hits the few milliseconds of the switch."""
    script = f"""if True:
        import itertools, os, sys
        import snapshot_assets as sa
        from snapshot_assets.index import build
        real, calls, publish = os.{call}, itertools.count(), build.publish
        def dying(*arguments, **options):
            real(*arguments, **options)
            if next(calls) == int(sys.argv[2]):
                os._exit(9)
        def publishing(*arguments):
            os.{call} = dying
            return publish(*arguments)
        build.publish = publishing
        sa.build_indexes(sys.argv[1])
    """
    ready = copy_root(world[0] / f"mirror-{OLD}", tmp_path / "ready")
    assert sa.download(ready, source=world[0] / NEW).ok
    verify_files(ready)
    for count in range(4 if call == "replace" else 2):
        root = copy_root(ready, tmp_path / str(count))
        assert subprocess.run([PROGRAM[0], "-c", script, root, str(count)]).returncode == 9
        release, answer = through_sql(root)
        assert answer == world[1][through_sql][release]
        assert_tidy(root)


def used_mb(folder):
    return shutil.disk_usage(folder).used / 2**20


def test_through_a_disk_that_fills_up(world, tmp_path):
    with small_disk(disk := tmp_path / "disk", 100) as resize:
        root = copy_root(world[0] / f"mirror-{OLD}", disk / "root")
        with reading(root, world) as seen:
            with subprocess.Popen(
                command(root, world[0] / NEW), stderr=subprocess.PIPE, text=True
            ) as running:
                wait_for(lambda: sa.releases(root).updates, what="the update to begin")
                with pytest.raises(OSError), (disk / "filler").open("wb", buffering=0) as filler:
                    while True:
                        filler.write(bytes(1 << 20))
                errors = running.communicate()[1]
            assert running.returncode == 1 and "Free some" in errors and "Traceback" not in errors
            assert set(seen) == {OLD}
            resize(200)
            finish(root, world, seen)
        assert_tidy(root)


def test_with_no_room_for_two_the_update_says_so_and_works_in_place(world, tmp_path):
    with small_disk(disk := tmp_path / "disk", 100) as resize:
        root = copy_root(world[0] / f"mirror-{OLD}", disk / "root")
        beside = sa.run_all(root, source=world[0] / NEW, dry_run=True).bytes_of_disk / 2**20
        resize(used_mb(disk) + 0.8 * beside)
        refused = subprocess.run(
            [*command(root, world[0] / NEW), "--keep", "2"], capture_output=True, text=True
        )
        assert refused.returncode == 1 and "Nothing was replaced" in refused.stderr
        with reading(root, world, may_be_refused=True) as seen:
            assert "works in place" in finish(root, world, seen).stderr
        assert seen["refused"]
        assert_tidy(root)


def test_a_reader_who_cannot_write_keeps_its_release(world, tmp_path):
    root = copy_root(world[0] / f"mirror-{OLD}", tmp_path / "root")
    with small_disk(view := tmp_path / "view", 1):  # which proves the right to mount
        subprocess.run(["mount", "--bind", "-o", "ro", root, view], check=True)
        try:
            with sa.connect(view) as connection:
                assert update(root, world[0] / NEW).returncode == 0
                assert connection.sql("SELECT count(title) FROM works").fetchall() == [(FILES * ROWS - 1,)]
                assert through_sql(view)[0] == NEW
        finally:
            subprocess.run(["umount", "--lazy", view], check=True)
    assert_tidy(root)
