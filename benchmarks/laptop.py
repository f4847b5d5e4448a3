"""From an empty disk to the first snowball with fewer columns, beside the reference method's whole mirror.

The bucket has the same works as Snappy Parquet and as JSON Lines, which the reference method reads. It gets
our downloader and every core, and is spared the snowball.
"""

import shutil
from pathlib import Path

from benchmarks import baselines, index
from benchmarks.bucket import serving
from benchmarks.harness import Row, Timing, call, command
from snapshot_assets.core.machine import usable_cores

WORKS, FILES, REFERENCES = 1_000_000, 10, 7.4
FILES_AS_ONE = 4
"""Together they are as long as OpenAlex's longest."""
LINKS = {"no limit": {}, "200 Mbit/s, 50 ms": {"mbit": 200, "latency": 0.05}}


def run(bench):
    from snapshot_assets.synthetic.parquet_layout import add_parquet_layout
    from snapshot_assets.synthetic.release import SyntheticRelease, write_release

    sizes = [bench.scaled(WORKS // FILES)] * FILES

    def make(folder):
        write_release(folder, sizes=sizes, seed=bench.seed, datasets=["works"], mean_references=REFERENCES)
        add_parquet_layout(folder)

    source = bench.cached("laptop", make) / "snapshot"
    whole = bytes_in(source / "data/parquet")
    keypapers = SyntheticRelease.of(sizes=sizes, seed=bench.seed).keypapers(10)
    works = f"{sum(sizes):,} works in {FILES} files"

    def mirror(columns, root, origin):
        return command(
            "all", "--root-dir", root, "--source", origin, "--dataset", "works", "--columns", columns
        )

    their_work = None
    for (link, limits), goal in zip(LINKS.items(), ("12x", "8x"), strict=True):
        with serving(source, **limits) as bucket:
            ours = mirror("graph", root := bench.scratch("graph"), bucket.url)
            shares = f"{bucket.sent / whole:.1%} fetched, {bytes_in(root) / whole:.1%} stored"
            ours += command(
                "snowball", *keypapers, "--root-dir", root, "--output", bench.scratch("out") / "a"
            )
            theirs = command("download", "--root-dir", raw := bench.scratch("theirs"), "--source", bucket.url)
        their_work = their_work or reference(
            raw, bench.scratch("their-parquet"), bench.scratch("their-index")
        )
        job, goal = "`graph` to the first snowball", f"{goal}; 20% fetched, 22% stored"
        yield Row(job, "CLI", f"{works}, {link}: {shares}", ours, theirs + their_work, goal)

    with serving(source) as bucket:
        ours = mirror("screening", root := bench.scratch("screening"), bucket.url)
    shares = f"{bucket.sent / whole:.1%} fetched, {bytes_in(root) / whole:.1%} stored"
    yield Row("`screening` mirror", "CLI", f"{works}: {shares}", ours, goal="45% stored")

    if bench.share >= 1:
        call(as_one_file, source, one := bench.scratch("one-file"))
        for columns in ("graph", "screening"):
            ours = mirror(columns, root := bench.scratch("root"), one)
            yield Row(
                f"`{columns}` mirror",
                "CLI",
                f"{sum(sizes[:FILES_AS_ONE]):,} works in 1 file",
                ours,
                goal="under 1 GB",
            )
            shutil.rmtree(root)


def reference(root, parquet, indexes):
    steps = (
        call(baselines.on_files, step, root, "works", parquet, usable_cores())
        for step in ("convert", "verify")
    )
    return sum(steps, start=Timing(0)) + call(index.baseline, parquet, indexes)


def bytes_in(folder):
    """A file with several hard links counts once."""
    files = (path.stat() for path in folder.rglob("*") if path.is_file())
    return sum({stat.st_ino: stat.st_size for stat in files}.values())


def as_one_file(source, root):
    """With the same row groups."""
    import pyarrow.parquet as pq

    from snapshot_assets.core.paths import Root
    from snapshot_assets.source.layout import Layout
    from snapshot_assets.source.manifest import SourceFile
    from snapshot_assets.synthetic.files import write_manifest

    files = [pq.ParquetFile(path) for path in sorted(Path(source).rglob("*.parquet"))[:FILES_AS_ONE]]
    target = Root.at(root).raw / "parquet/works" / (name := "updated_date=2026-01-01/part_0000.parquet")
    target.parent.mkdir(parents=True)
    with pq.ParquetWriter(target, files[0].schema_arrow, store_schema=False) as writer:
        for file in files:
            for group in range(file.num_row_groups):
                writer.write_table(file.read_row_group(group))
    write_manifest(Root.at(root), "works", Layout.PARQUET, [SourceFile("works", name, target.stat().st_size)])
