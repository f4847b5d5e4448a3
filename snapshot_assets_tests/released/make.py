"""Stores a small root and a snowball as the `snapshot_assets` on the path writes them, with its answers."""

import contextlib
import gzip
import json
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import snapshot_assets as sa
from snapshot_assets.synthetic.release import write_release
from snapshot_assets_tests.released.questions import ANSWERS, KEYPAPERS, ask
from snapshot_assets_tests.support import add_files, part, work


def build():
    write_release("source", 24, files=3, datasets=["works", "countries"])
    assert sa.run_all("root", source="source", discard_raw=True, split_size="8kb").ok

    # Enough rows for several pages. W2 is superseded, W3 deleted and W4 merged into W5.
    narrow = [work(n, [1, n // 2, 9_000_000_000], type="article") for n in range(1, 1201)]
    newer = [work(2, [3, 4, 1000001], updated_date="2026-01-02T00:00:00", unheard_of={"a": [1.5]})]
    add_files("source", {part(1): narrow, part(2): newer})
    data = Path("source/snapshot/data")
    with gzip.open(data / "jsonl/works/deleted_ids.csv.gz", "at") as log:
        log.write("https://openalex.org/W3,2026-01-02\n")
    (data / "merged_ids/works").mkdir(parents=True)
    (data / "merged_ids/works/2026-01-02.csv").write_text("merge_date,id,merge_into_id\n2026-01-02,W4,W5\n")
    assert sa.run_all("root", source="source").ok

    Path("screened.txt").write_text("W10\n")
    options = {"exclude": ["screened.txt"], "review": False}
    assert sa.snowball(KEYPAPERS, snapshot="root", output="snowball", **options).ok
    Path(ANSWERS).write_text(json.dumps(ask(Path()), indent=1))


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def store(archive):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        # Ledgers and provenance store paths, which must not be this machine's.
        with mock.patch.multiple(Path, absolute=lambda path: path, resolve=lambda path: path):
            build()
        with tarfile.open(archive, "x:xz") as tar:
            for kept in ("root", "snowball", ANSWERS):
                tar.add(kept, filter=anonymous)


if __name__ == "__main__":
    store(Path(sys.argv[1]).absolute())
