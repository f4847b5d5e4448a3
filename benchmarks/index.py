"""Building and updating the indexes beside DuckDB, and reading them, on a corpus of narrow works."""

import json
import os
import shutil
import time
from pathlib import Path

from benchmarks.harness import Row, call, command

WORKS = 50_000_000
FILES = 2000

NUMBER = "CAST(substr({}, 23) AS BIGINT)"
DOI = "lower(substr({}, 17))"
EDGES = f"""SELECT {NUMBER.format("id")} AS citing, {NUMBER.format("reference")} AS cited
    FROM (SELECT id, unnest(referenced_works) AS reference FROM works)"""
BASELINE = {
    "ids": f"""SELECT {NUMBER.format("id")} AS id, file_index, file_row_number, updated_date,
        publication_year, type, language, is_retracted, is_xpac FROM works ORDER BY 1""",
    "dois": f"""SELECT {DOI.format("doi")} AS doi, {NUMBER.format("id")} AS id FROM (
        SELECT id, doi FROM works WHERE doi IS NOT NULL UNION ALL
        SELECT id, ids.doi FROM works WHERE ids.doi IS NOT NULL AND ids.doi IS DISTINCT FROM doi
        ) ORDER BY 1""",
    "pmids": f"""SELECT TRY_CAST(substr(ids.pmid, 33) AS BIGINT) AS pmid, {NUMBER.format("id")} AS id
        FROM works WHERE ids.pmid IS NOT NULL ORDER BY 1""",
    "cited": f"{EDGES} ORDER BY citing, cited",
    "citing": f"{EDGES} ORDER BY cited, citing",
}


def baseline(parquet_folder, output_folder):
    """The same indexes of a folder of works by DuckDB's unnest, sort and COPY, with its default memory.

    It is spared settling superseded, deleted and merged records.
    """
    import duckdb

    output = Path(output_folder)
    output.mkdir(parents=True, exist_ok=True)
    with duckdb.connect(config={"temp_directory": str(output / "spill")}) as connection:
        connection.execute("SET enable_progress_bar = false")
        connection.execute("SET VARIABLE files = ?", [f"{parquet_folder}/**/*.parquet"])
        connection.execute("""CREATE VIEW works AS SELECT *, file_index, file_row_number
            FROM read_parquet(getvariable('files'), hive_partitioning = false)""")
        for name, query in BASELINE.items():
            target = str(output / f"{name}.parquet").replace("'", "''")
            connection.execute(f"COPY ({query}) TO '{target}' (FORMAT parquet)")


def read(root, method, ids_file):
    """Opens the corpus and makes one call. Prints the seconds, without Python's start and the imports."""
    import snapshot_assets.parquet.rows  # noqa: F401
    from snapshot_assets.query.corpus import Corpus

    ids = Path(ids_file).read_text().split()
    started = time.perf_counter()
    assert len(getattr(Corpus(root), method)(ids))
    print(time.perf_counter() - started)


def walk(root, ids_file):
    """The nodes of a snowball, their traits and all their edges."""
    import numpy as np

    from snapshot_assets.query.corpus import Corpus

    numbers = [int(text[1:]) for text in Path(ids_file).read_text().split()]
    started = time.perf_counter()
    graph = Corpus(root).graph()
    keypapers = graph.survivors(numbers)
    reached = np.concatenate([keypapers, graph.citing(keypapers).source, graph.cited(keypapers).target])
    nodes = graph.entries(reached)["id"].to_numpy()
    edges = graph.cited(nodes)
    seconds = time.perf_counter() - started
    print(len(nodes), len(edges.source), seconds)


def run(bench):
    import numpy as np

    from snapshot_assets.synthetic.narrow import NarrowCorpus, write_narrow

    works, files = bench.scaled(WORKS), bench.scaled(FILES)
    root, folder = bench.scratch("index-root"), bench.scratch("index-files")
    made = bench.cached("index", lambda place: write_narrow(place, works, files=files, seed=bench.seed))
    # Files are only ever replaced by renaming, so links leave the cached input as it is.
    shutil.copytree(made, root, copy_function=os.link, dirs_exist_ok=True)
    corpus = NarrowCorpus(root, works, files, seed=bench.seed)
    size = f"{works:,} works, {6 * works:,} references, {files:,} files"

    theirs = call(baseline, root / "parquet" / "works", folder / "baseline")
    shutil.rmtree(folder / "baseline")
    ours = command("index", "--root-dir", root)
    yield Row("index", "CLI", size, ours, theirs, "3x, under 4 GB")

    replaced = corpus.replace(0.01)
    update = command("index", "--root-dir", root, "--json")
    assert json.loads(update.output)["datasets"][0]["files_read"] == len(replaced)
    changed = f"{len(replaced):,} of {files:,} files replaced; beside a full build"
    yield Row("index, after a release", "CLI", changed, update, ours, "2x")
    yield Row("verify_index", "CLI", size, command("verify_index", "--root-dir", root))

    random = np.random.default_rng(bench.seed)

    def ids_file(positions):
        path = folder / f"{len(positions)}.txt"
        path.write_text("".join(f"W{number}\n" for number in corpus.ids(positions)))
        return path

    # Keypapers are better cited than most works, so they come from the older fiftieth of the corpus.
    found = call(walk, root, ids_file(random.choice(works // 50, 100, replace=False)))
    nodes, edges = map(int, found.output.split()[:2])
    search = f"100 keypapers: {nodes:,} nodes, {edges:,} edges"
    yield Row("nodes and edges, with opening", "Python", search, found.inner(), goal="under 1 s")

    count = bench.scaled(1_000_000)
    one, many = ids_file([works // 1000]), ids_file(random.choice(works, count, replace=False))
    for method in ("lookup", "citing", "cited"):
        for label, path in (("1 ID", one), (f"{count:,} IDs", many)):
            timing = call(read, root, method, path).inner()
            yield Row(f"Corpus.{method}, with opening", "Python", f"{label} of {works:,}", timing)
    extracted = command("extract", "--root-dir", root, "--ids-file", many, "--output", folder / "out.parquet")
    yield Row("extract", "CLI", f"{count:,} IDs of {works:,}", extracted)
