"""One cached root of narrow works, which every topic that needs a large corpus shares."""

import os
import shutil

from benchmarks.harness import command

WORKS = 50_000_000
FILES = 2000
REFERENCES = 7.4


def narrow_root(bench, indexed=True):
    """A `NarrowCorpus` in a scratch folder, which the topic may change. Only the first call takes long."""
    from snapshot_assets.synthetic.narrow import NarrowCorpus, write_narrow

    works = bench.scaled(WORKS)
    shape = {"files": bench.scaled(FILES), "references": REFERENCES, "seed": bench.seed}
    cached = bench.cached("narrow", lambda folder: write_narrow(folder, works, **shape))
    if indexed:
        command("index", "--root-dir", cached)
    # Files are only ever replaced by renaming, so links leave the cached root as it is.
    root, built = bench.scratch("narrow-root"), ["indexes", "releases"]

    def left_out(folder, _):
        return built if folder == str(cached) and not indexed else []

    shutil.copytree(cached, root, copy_function=os.link, dirs_exist_ok=True, ignore=left_out)
    return NarrowCorpus(root, works, **shape)
