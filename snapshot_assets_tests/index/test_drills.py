"""Kills, Ctrl-C, full disks and readers during updates, on real processes and file systems."""

import random
import shutil
import signal
import subprocess
import time
from contextlib import suppress

import numpy as np
import pyarrow.parquet as pq
import pytest

from snapshot_assets.core.errors import StaleIndexError
from snapshot_assets.index.build import build_indexes
from snapshot_assets.index.verify import verify_index
from snapshot_assets.query.corpus import Corpus
from snapshot_assets.synthetic.narrow import write_narrow
from snapshot_assets_tests.support import PROGRAM, cli, kill_after, small_disk

pytestmark = pytest.mark.drill


@pytest.fixture
def corpus(tmp_path):
    return write_narrow(tmp_path / "root", 200_000, files=20)


def some_ids(corpus, step=97):
    return [f"W{number}" for number in corpus.ids(np.arange(0, corpus.works, step))]


def seconds_of(command):
    started = time.monotonic()
    subprocess.run([str(word) for word in command], check=True, capture_output=True)
    return time.monotonic() - started


@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGINT])
def test_a_build_that_is_stopped_at_any_instant_finishes_next_time(corpus, sent):
    root, chance, ids = corpus.root_dir, random.Random(sent), some_ids(corpus)
    command = [*PROGRAM, "index", "--root-dir", root]
    seconds, clean = seconds_of(command), Corpus(root).citing(ids)
    for attempt in range(8):
        if attempt % 2:
            shutil.rmtree(root / "indexes")
        code, errors = kill_after([*command, "--rebuild"], seconds * chance.uniform(0.35, 1), sent)
        assert code != 1, errors
        with suppress(StaleIndexError):
            assert Corpus(root).citing(ids) == clean
        assert build_indexes(root).ok and Corpus(root).citing(ids) == clean
        assert len(list(root.glob("indexes/works/*"))) == 3 and not list(root.glob("indexes/**/.*"))
    assert verify_index(root).ok


def test_a_build_on_a_full_disk_says_so_and_finishes_when_there_is_room(corpus, tmp_path):
    root = corpus.root_dir
    with small_disk(root / "indexes", 2) as resize:
        for megabytes in (2, 7, 14):  # among the shards, and in the merge
            resize(megabytes)
            assert "Free some disk space" in cli("index", "--root-dir", root, exit_code=1).stderr
            with pytest.raises(StaleIndexError):
                Corpus(root).graph()
        resize(60)
        assert build_indexes(root).datasets[0].files_read == 0
        assert verify_index(root).ok


@pytest.mark.parametrize("name", ["out.parquet", "out.jsonl", "out.csv"])
def test_an_extract_is_whole_or_absent(corpus, tmp_path, name):
    build_indexes(corpus.root_dir)
    (tmp_path / "ids").write_text("\n".join(some_ids(corpus, 3)))
    output, chance = tmp_path / "disk" / name, random.Random(name)
    arguments = ["extract", "--root-dir", corpus.root_dir, "--ids-file", tmp_path / "ids", "--output", output]
    with small_disk(output.parent, 0.5) as resize:
        assert "Free some disk space" in cli(*arguments, exit_code=1).stderr
        assert list(output.parent.iterdir()) == []
        resize(200)
        seconds, clean = seconds_of([*PROGRAM, *arguments]), output.read_bytes()
        for sent in [signal.SIGKILL, signal.SIGINT] * 2:
            output.unlink()
            code, errors = kill_after([*PROGRAM, *arguments], seconds * chance.uniform(0.5, 1), sent)
            assert code != 1, errors
            if not output.exists():
                cli(*arguments)
            assert output.read_bytes() == clean and list(output.parent.iterdir()) == [output]


def test_readers_work_on_a_read_only_disk(corpus, tmp_path):
    build_indexes(corpus.root_dir)
    with small_disk(disk := tmp_path / "disk", 100):
        root = shutil.copytree(corpus.root_dir, disk / "root")
        subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
        cli("verify_index", "--root-dir", root)
        cli("extract", *some_ids(corpus)[:5], "--root-dir", root, "--output", tmp_path / "out.parquet")
        assert pq.read_metadata(tmp_path / "out.parquet").num_rows == 5
        assert "permissions" in cli("index", "--root-dir", root, exit_code=1).stderr
