"""Indirect citation searching in a large corpus of narrow works."""

import time
from pathlib import Path

from benchmarks.harness import Row, call
from benchmarks.narrow_root import narrow_root
from benchmarks.snowball import timed_search


def choose_indirect(root, listed):
    from snapshot_assets.core.arrays import ints
    from snapshot_assets.snowball.history import History
    from snapshot_assets.snowball.options import Options
    from snapshot_assets.snowball.screened import Screened
    from snapshot_assets.snowball.snapshot import SnapshotSource
    from snapshot_assets.snowball.walk import walk

    started, options = time.perf_counter(), Options.of(output=".", indirect=1000)
    keypapers = ints(sorted(int(name[1:]) for name in Path(listed).read_text().split()))
    walked = walk(SnapshotSource(root, options), keypapers, options, Screened(), History())
    print(len(walked.indirect.works), walked.indirect.counts.considered, time.perf_counter() - started)


def run(bench):
    """The keypapers are the best cited hundredth of a sample, since included studies are well cited."""
    import numpy as np

    import snapshot_assets as sa

    corpus = narrow_root(bench)
    sample = np.unique(corpus.ids(np.random.default_rng(bench.seed).integers(corpus.works, size=10_000)))
    counts = sa.Corpus(corpus.root_dir).graph().citer_counts(sample)
    listed = bench.scratch("keypapers") / "keypapers.txt"
    listed.write_text("\n".join(f"W{number}" for number in sample[np.argsort(-counts, kind="stable")[:100]]))
    timing = call(choose_indirect, corpus.root_dir, listed)
    chosen, considered = map(int, timing.output.split()[:2])
    size = f"100 keypapers, {chosen:,} of {considered:,} linked works, among {corpus.works:,}"
    yield Row("choose indirect works", "Python", size, timing.inner(), goal="under 5 s")
    timing, size = timed_search(
        bench, "--keypapers-file", listed, "--root-dir", corpus.root_dir, "--indirect", 1000
    )
    yield Row(
        "snowball --indirect 1000 with its review files", "CLI", f"{size}, among {corpus.works:,}", timing
    )
