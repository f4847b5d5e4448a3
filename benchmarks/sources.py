"""Converting what is not today's works in JSON Lines, beside a bare `COPY`, and updates with a new field."""

import json
import shutil
from pathlib import Path

from isal import igzip

from benchmarks import baselines
from benchmarks.convert import fresh, release, warm_up
from benchmarks.harness import Row, call, command
from snapshot_assets.source.layout import Layout

NEW_FIELDS = b'{"study_designs":[{"id":"S1","display_name":"Trial"}],"child_works_count":0,'
KNOWN_FIELD = b'{"relevance_score":1,'
"""The other update must change its Parquet too, or it would be spared the index."""


def run(bench):
    from snapshot_assets.synthetic.parquet_layout import add_parquet_layout

    def beside_copy(job, root, size, step, dataset="works"):
        ours = command("convert", "--root-dir", root, cores=1)
        theirs = call(baselines.on_files, step, root, dataset, bench.scratch("theirs"), cores=1)
        return Row(job, "CLI", f"{size}, 1 core", ours, theirs, "1x")

    warm_up(bench)
    works = bench.scaled(100_000)
    source = release(bench, "one-part", [works])
    add_parquet_layout(root := fresh(bench, source))
    shutil.rmtree(root / "snapshot/data/jsonl")
    yield beside_copy("convert OpenAlex's Parquet", root, f"{works:,} works", "copy-parquet")
    call(as_authors, root / "parquet/works/*/*.parquet", authors := bench.scratch("authors"))
    yield beside_copy("convert authors", authors, f"{works:,} authors", "copy", "authors")

    # Two of the three files change. The third must be given the new columns too.
    three, timings = release(bench, "three-parts", [works // 3] * 3), []
    command("all", "--root-dir", before := fresh(bench, three, "before"))
    for start in (NEW_FIELDS, KNOWN_FIELD):
        shutil.copytree(before, root := bench.scratch("root"), dirs_exist_ok=True)
        command("all", "--root-dir", root)
        next_release(root, start)
        timings.append(command("all", "--root-dir", root, cores=1))
    size = f"{works:,} works, 1 core, beside an update with none"
    yield Row("an update with new fields", "CLI", size, *timings, "0.83x")

    root = fresh(bench, release(bench, "old-layout", [works], layout=Layout.LEGACY))
    yield beside_copy("convert the pre-2026 layout", root, f"{works:,} works", "copy")


def next_release(root, start):
    """Rewrite all files but the first, with `start` in place of each record's opening brace."""
    folder = root / "snapshot/data/jsonl/works"
    manifest = json.loads((folder / "manifest.json").read_text())
    for entry in manifest["files"][1:]:
        path = folder / entry["url"].partition("/works/")[2]
        with igzip.open(path) as old, igzip.open(path.with_suffix(".new"), "wb", 1) as new:
            while lines := old.readlines(1 << 22):
                new.write(b"".join(start + line[1:] for line in lines))
        entry["meta"]["content_length"] = path.with_suffix(".new").replace(path).stat().st_size
    (folder / "manifest.json").write_text(json.dumps(manifest | {"date": "2026-10-14"}))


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
