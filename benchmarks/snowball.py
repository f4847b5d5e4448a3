"""Whole searches of wide works, beside the same nodes and edges from DuckDB alone."""

import json
import statistics
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

from benchmarks.harness import PROGRAM, Row, call, command

WORKS, FILES, SERVED_WORKS = 590_000, 40, 20_000
BASELINE = """
CREATE VIEW works AS FROM read_parquet('{root}/parquet/works/*/*.parquet', hive_partitioning = false);
CREATE TABLE keys AS
    SELECT 'https://openalex.org/' || column0 AS id FROM read_csv('{listed}', header = false);
CREATE TABLE roles AS
    WITH links AS (SELECT id AS source, unnest(referenced_works) AS target FROM works)
    SELECT id, arg_min(relation, precedence) AS relation FROM (
        SELECT id, 'keypaper' AS relation, 1 AS precedence FROM keys
        UNION ALL SELECT source, 'citing', 2 FROM links WHERE target IN (FROM keys)
        UNION ALL SELECT target, 'cited', 3 FROM links WHERE source IN (FROM keys)
    ) GROUP BY id;
COPY (FROM works WHERE id IN (SELECT id FROM roles WHERE relation = 'keypaper')) TO '{out}/keypaper.parquet';
COPY (FROM works WHERE id IN (SELECT id FROM roles WHERE relation = 'citing')) TO '{out}/citing.parquet';
COPY (FROM works WHERE id IN (SELECT id FROM roles WHERE relation = 'cited')) TO '{out}/cited.parquet';
CREATE VIEW nodes AS FROM read_parquet('{out}/*.parquet');
COPY (
    SELECT *, CASE WHEN "to" NOT IN (SELECT id FROM nodes) THEN 'outside'
        WHEN "from" IN (FROM keys) OR "to" IN (FROM keys) THEN 'core' ELSE 'extended' END AS edge_type
    FROM (SELECT DISTINCT id AS "from", unnest(referenced_works) AS "to" FROM nodes)
) TO '{out}/edges' (FORMAT parquet, PARTITION_BY edge_type);
"""


def baseline(root, listed, out):
    """It uses no index, and spares itself superseded and deleted records."""
    import duckdb

    settings = {"preserve_insertion_order": False, "temp_directory": f"{out}/spill"}
    duckdb.connect(config=settings).execute(BASELINE.format(root=root, listed=listed, out=out))


def search(root, listed, out):
    import snapshot_assets as sa

    print(sa.snowball(Path(listed), snapshot=root, output=out, review=False).provenance.nodes)


def resolve(root, references):
    started = time.perf_counter()
    from snapshot_assets.snowball import keypapers
    from snapshot_assets.snowball.options import Options
    from snapshot_assets.snowball.snapshot import SnapshotSource

    options = Options.of(output=".", keypapers_files=references)
    matches = keypapers.resolve(keypapers.Keypapers.read(options).entries, SnapshotSource(root, options))
    if not all(match.works for match in matches):
        sys.exit("An entry did not resolve.")
    print(time.perf_counter() - started)


def _mirror(bench):
    import snapshot_assets as sa
    from snapshot_assets.synthetic.release import write_release

    def make(folder):
        release = write_release(folder, bench.scaled(WORKS), seed=bench.seed, files=FILES, datasets=["works"])
        command("all", "--root-dir", folder)
        release.write_ris(folder / "references.ris", bench.scaled(5000))
        ids = release.work_ids
        most_cited = ids[(-sa.Corpus(folder).graph().citer_counts(ids)).argsort(kind="stable")]
        lists = {
            "two": ["W1000001", "W1000002"],
            "ten": release.keypapers(10),
            "hundred": release.keypapers(100),
            "most-cited": [f"W{number}" for number in most_cited[: bench.scaled(2137)]],
        }
        for name, keypapers in lists.items():
            (folder / f"{name}.txt").write_text("\n".join(keypapers))

    return bench.cached("snowball", make)


def timed_search(bench, *arguments):
    timing = command("snowball", *arguments, "--output", bench.scratch("ours"), "--json")
    made = json.loads(timing.output)["provenance"]
    nodes = len(made["keypapers"]) + sum(step["citing"] + step["cited"] for step in made["per_round"])
    nodes += made["indirect_found"]["co_cited"] + made["indirect_found"]["co_citing"]
    return timing, f"{len(made['keypapers']):,} keypapers, {nodes:,} nodes"


def _unwatched(bench, root, listed):
    """Seconds as a person sees them, with the table. Sampling memory would slow so short a command."""
    words = ["snowball", "--keypapers-file", listed, "--root-dir", root, "--output", bench.scratch("ours")]
    started = time.perf_counter()
    subprocess.run([*PROGRAM, *words], check=True, capture_output=True)
    return time.perf_counter() - started


def _through_the_api(bench):
    import gzip

    from snapshot_assets.synthetic.release import write_release
    from snapshot_assets_tests.snowball.server import Api

    folder = bench.scratch("served")
    release = write_release(folder, bench.scaled(SERVED_WORKS), seed=bench.seed, datasets=["works"])
    texts = (gzip.decompress(path.read_bytes()) for path in sorted(folder.rglob("part_*.gz")))
    with Api(json.loads(line) for text in texts for line in text.splitlines()) as api:
        timing, size = timed_search(bench, *release.keypapers(100), "--endpoint", api.url, "--no-review")
    return Row("snowball through a local API", "CLI", f"{size}, {len(api.requests):,} requests", timing)


def run(bench):
    root = _mirror(bench)
    corpus = f"of {bench.scaled(WORKS):,} works"
    timed_search(bench, "--keypapers-file", root / "two.txt", "--root-dir", root)  # warms the page cache
    for name, goal in (
        ("two", "under 1.5 s"),
        ("ten", "under 2 s"),
        ("hundred", ""),
        ("most-cited", "under 2 GB"),
    ):
        listed = root / f"{name}.txt"
        timing, size = timed_search(bench, "--keypapers-file", listed, "--root-dir", root)
        if name in ("two", "ten"):
            timing = replace(
                timing, seconds=statistics.median(_unwatched(bench, root, listed) for _ in range(5))
            )
        yield Row("snowball with its review files", "CLI", f"{size} {corpus}", timing, goal=goal)
        ours = call(search, root, listed, bench.scratch("ours"))
        beside = call(baseline, root, listed, bench.scratch("baseline"))
        yield Row("snowball: nodes and edges", "Python", f"{size} {corpus}", ours, beside)
    timing = call(resolve, root, root / "references.ris").inner()
    yield Row("read and resolve", "Python", f"{bench.scaled(5000):,} references", timing, goal="under 2 s")
    yield _through_the_api(bench)
