"""Opening, publishing and rolling back a release of 2,500 files, and the start of a query over it."""

import json
import shutil
import time

from benchmarks.harness import Row, call, command

FILES = 2500
WORKS = 2_500_000


def open_and_look_up(root, work_id):
    import snapshot_assets as sa

    corpus = sa.Corpus
    started = time.perf_counter()
    assert len(corpus(root).lookup(work_id)) == 1
    print(time.perf_counter() - started)


def describe(root):
    import snapshot_assets as sa

    sql = sa.sql
    started = time.perf_counter()
    assert sql(root, "DESCRIBE works").records
    print(time.perf_counter() - started)


def describe_plainly(root):
    import duckdb

    started = time.perf_counter()
    assert duckdb.connect().sql(f"DESCRIBE FROM '{root}/parquet/works/*/*.parquet'").fetchall()
    print(time.perf_counter() - started)


def median(function, *arguments):
    return sorted((call(function, *arguments).inner() for _ in range(3)), key=lambda t: t.seconds)[1]


def run(bench):
    import numpy as np

    import snapshot_assets as sa
    from snapshot_assets.synthetic.narrow import write_narrow

    corpus = write_narrow(bench.scratch("root"), bench.scaled(WORKS), files=FILES, seed=bench.seed)
    root, size = corpus.root_dir, f"{corpus.works:,} works in {FILES:,} files"
    command("index", "--root-dir", root)
    shutil.rmtree(root / "releases")
    (root / "releases").mkdir()
    (root / "releases/published.json").write_text("{}")
    yield Row(
        "Publish, with the survey of every file",
        "CLI",
        size,
        command("index", "--root-dir", root),
        goal="under 5 s",
    )
    (number,) = corpus.ids(np.array([corpus.works // 2]))
    yield Row(
        "Open and look up one ID",
        "Python",
        size,
        median(open_and_look_up, root, f"W{number}"),
        goal="under 50 ms",
    )
    yield Row(
        "`DESCRIBE works`, beside plain DuckDB",
        "Python",
        size,
        median(describe, root),
        median(describe_plainly, root),
    )

    old = sa.releases(root).release
    corpus.replace(0.01)
    manifest = root / "snapshot/data/jsonl/works/manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"date": (new := "2099-01-01")}))
    command("all", "--root-dir", root, "--keep", 2)
    yield Row(
        "`diff` with 1% of the files changed", "CLI", size, command("diff", old, new, "--root-dir", root)
    )
    yield Row(
        "Roll back", "CLI", size, command("releases", "--use", old, "--root-dir", root), goal="under 1 s"
    )
