"""Convert and verify beside the reference method, core for core, and raw files to indexes."""

import os
import shutil
import time
from pathlib import Path

from isal import igzip

from benchmarks import baselines, index
from benchmarks.harness import Row, call, command
from snapshot_assets.source.layout import Layout


def run(bench):
    from snapshot_assets.synthetic.release import write_release

    def release(name, sizes, **options):
        def make(folder):
            write_release(
                folder, sum(sizes), seed=bench.seed, sizes=sizes, **{"datasets": ["works"], **options}
            )

        return bench.cached(name, make)

    def fresh(source):
        root = bench.scratch("root")
        shutil.copytree(source / "snapshot", root / "snapshot", copy_function=os.link)
        return root

    def reference(step, root, dataset="works"):
        return call(baselines.on_files, step, root, dataset, theirs, cores=1)

    theirs, each = bench.scratch("theirs"), bench.scaled(100_000)
    two_files, size = release("two-files", [each, each]), f"{2 * each:,} works in 2 files, 1 core"
    command("convert", "--root-dir", fresh(release("warm-up", [3000])))  # compiles the kernel

    root = fresh(two_files)
    converted, their_converted = command("convert", "--root-dir", root, cores=1), reference("convert", root)
    yield Row("convert", "CLI", size, converted, their_converted, "3x, under 1 GB")
    verified = converted + command("verify_convert", "--root-dir", root, cores=1)
    their_verified = their_converted + reference("verify", root)
    yield Row("convert and verify", "CLI", size, verified, their_verified, "3x")
    their_indexed = their_verified + call(index.baseline, theirs, bench.scratch("their-index"), cores=1)
    yield Row(
        "raw to indexed (`all`)",
        "CLI",
        size,
        command("all", "--root-dir", fresh(two_files), cores=1),
        their_indexed,
        "4x",
    )
    root = fresh(two_files)
    yield Row(
        "convert", "Python", f"{2 * each:,} works in 2 files, 2 cores", call(convert_in_python, root).inner()
    )

    parquet_source, authors = bench.scratch("parquet-source"), bench.scratch("authors")
    call(as_authors, root / "parquet/works/*/*.parquet", authors)
    call(as_openalex_parquet, min((root / "parquet").rglob("*.parquet")), parquet_source)
    ours = command("convert", "--root-dir", parquet_source, cores=1)
    yield Row(
        "convert OpenAlex's Parquet",
        "CLI",
        f"{each:,} works, 1 core",
        ours,
        reference("copy-parquet", parquet_source),
        "1x",
    )

    root = fresh(release("old-layout", [each], layout=Layout.LEGACY))
    ours = command("convert", "--root-dir", root, cores=1)
    yield Row(
        "convert the pre-2026 layout", "CLI", f"{each:,} works, 1 core", ours, reference("copy", root), "1x"
    )

    ours = command("convert", "--root-dir", authors, cores=1)
    yield Row(
        "convert authors",
        "CLI",
        f"{2 * each:,} authors, 1 core",
        ours,
        reference("copy", authors, "authors"),
        "1x",
    )

    root = fresh(release("one-file", [4 * each]))
    ours = command("convert", "--root-dir", root)
    yield Row("convert one large file", "CLI", f"{4 * each:,} works, 2 cores", ours, goal="under 1 GB")

    few = bench.scaled(10_000)
    root = fresh(release("deep", [few]))
    command("convert", "--root-dir", root)
    yield Row(
        "verify_convert --deep",
        "CLI",
        f"{few:,} works",
        command("verify_convert", "--root-dir", root, "--deep"),
    )
    yield Row("schema", "CLI", f"{few:,} works", command("schema", "--root-dir", root))
    yield Row("--help", "CLI", "", command("--help"), goal="under 0.3 s")


def convert_in_python(root):
    import snapshot_assets as sa

    started = time.perf_counter()
    assert sa.convert(root).ok
    print(time.perf_counter() - started)


def as_openalex_parquet(ours, root):
    """With OpenAlex's types and row groups: `ids` a map, int32 counts, float32 scores, snappy."""
    import duckdb

    from snapshot_assets.convert.works import WORKS

    def cast(name, shape):
        kind = (
            baselines.sql_type(shape).replace("BIGINT", "INTEGER").replace('"score" DOUBLE', '"score" FLOAT')
        )
        return f"{name}::{kind.replace('JSON', 'VARCHAR').replace('TIMESTAMP', 'TIMESTAMPTZ')} AS {name}"

    entries = "map_entries(ids::MAP(VARCHAR, VARCHAR))"
    ids = f"map_from_entries(list_filter({entries}, lambda e: e.value IS NOT NULL)) AS ids"
    columns = ", ".join(ids if name == "ids" else cast(name, shape) for name, shape in WORKS.items())
    target = Path(root) / "snapshot/data/parquet/works/updated_date=2026-01-01/part_0000.parquet"
    target.parent.mkdir(parents=True)
    duckdb.execute(
        f"COPY (SELECT {columns} FROM read_parquet($ours, hive_partitioning = false)) TO $target "
        "(FORMAT parquet, COMPRESSION snappy, ROW_GROUP_SIZE 118000)",
        {"ours": ours, "target": str(target)},
    )


AUTHORS = """
SELECT replace(id, '/W', '/A') AS id, first.author.orcid, first.author.display_name,
    [first.raw_author_name] AS display_name_alternatives, referenced_works_count AS works_count,
    cited_by_count,
    {'2yr_mean_citedness': fwci, 'h_index': locations_count, 'i10_index': len(topics)} AS summary_stats,
    {'openalex': first.author.id, 'orcid': first.author.orcid} AS ids,
    [{'institution': place, 'years': [publication_year]} FOR place IN first.institutions] AS affiliations,
    first.institutions AS last_known_institutions, topics, topics AS topic_share, concepts AS x_concepts,
    counts_by_year, updated_date::TIMESTAMP AS updated_date, created_date::DATE AS created_date
FROM (SELECT *, authorships[1] AS first FROM read_parquet($works, hive_partitioning = false))
"""


def as_authors(works, root):
    """One author for each work, with the nesting of real author records."""
    import duckdb

    target = Path(root) / "snapshot/data/jsonl/authors/updated_date=2026-01-01/part_0000.gz"
    target.parent.mkdir(parents=True)
    text = Path(root) / "authors.jsonl"
    duckdb.execute(f"COPY ({AUTHORS}) TO $text (FORMAT json)", {"works": works, "text": str(text)})
    with text.open("rb") as plain, igzip.open(target, "wb") as packed:
        shutil.copyfileobj(plain, packed)
    text.unlink()
