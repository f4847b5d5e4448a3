"""Building and updating the indexes beside DuckDB, and reading them, on a corpus of narrow works."""

import json
import shutil
import time
from pathlib import Path

from benchmarks.harness import Row, Timing, call, command
from benchmarks.narrow_root import narrow_root

NUMBER = "CAST(substr({}, 23) AS BIGINT)"
DOI = "lower(substr({}, 17))"
EDGES = f"""SELECT {NUMBER.format("id")} AS citing, {NUMBER.format("reference")} AS cited
    FROM (SELECT id, unnest(referenced_works) AS reference FROM works)"""
BASELINE = {
    "ids": f"""SELECT {NUMBER.format("id")} AS id, file_index, file_row_number, updated_date,
        publication_year, type, language, is_retracted, is_pulled, is_xpac FROM works ORDER BY 1""",
    "dois": f"""SELECT {DOI.format("doi")} AS doi, {NUMBER.format("id")} AS id FROM (
        SELECT id, doi FROM works WHERE doi IS NOT NULL UNION ALL
        SELECT id, ids.doi FROM works WHERE ids.doi IS NOT NULL AND ids.doi IS DISTINCT FROM doi
        ) ORDER BY 1""",
    "pmids": f"""SELECT TRY_CAST(substr(ids.pmid, 33) AS BIGINT) AS pmid, {NUMBER.format("id")} AS id
        FROM works WHERE ids.pmid IS NOT NULL ORDER BY 1""",
    "cited": f"{EDGES} ORDER BY citing, cited",
    "citing": f"{EDGES} ORDER BY cited, citing",
}
TITLES_AND_OTHER_DOIS = {
    "titles": f"""SELECT hash(regexp_replace(lower(strip_accents(title)), '[^\\pL\\pN]+', '', 'g')) AS title,
        {NUMBER.format("id")} AS id FROM works WHERE title IS NOT NULL ORDER BY 1""",
    "location_dois": f"""SELECT {DOI.format("other")} AS doi, {NUMBER.format("id")} AS id
        FROM (SELECT id, doi, unnest(locations).doi AS other FROM works)
        WHERE other IS NOT NULL AND other IS DISTINCT FROM doi ORDER BY 1""",
}


def baseline(parquet_folder, output_folder):
    """The same indexes of a folder of works by DuckDB's unnest, sort and COPY, with its default memory.

    It is spared settling superseded, deleted and merged records. Prints the seconds that titles and other
    DOIs took.
    """
    import duckdb

    output = Path(output_folder)
    output.mkdir(parents=True, exist_ok=True)
    with duckdb.connect(config={"temp_directory": str(output / "spill")}) as connection:
        connection.execute("SET enable_progress_bar = false")
        connection.execute("SET VARIABLE files = ?", [f"{parquet_folder}/**/*.parquet"])
        connection.execute("""CREATE VIEW works AS SELECT *, file_index, file_row_number
            FROM read_parquet(getvariable('files'), hive_partitioning = false)""")
        for queries in (BASELINE, TITLES_AND_OTHER_DOIS):
            started = time.perf_counter()
            for name, query in queries.items():
                target = str(output / f"{name}.parquet").replace("'", "''")
                connection.execute(f"COPY ({query}) TO '{target}' (FORMAT parquet)")
    print(time.perf_counter() - started)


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


def warm_up(bench):
    """Compile the kernels, which an installation does once."""
    from snapshot_assets.core.titles import WORTH_A_KERNEL
    from snapshot_assets.synthetic.narrow import write_narrow

    write_narrow(root := bench.scratch("index-warm-up"), WORTH_A_KERNEL, files=8)
    command("index", "--root-dir", root)


def run(bench):
    import numpy as np

    from snapshot_assets.query.corpus import Corpus

    warm_up(bench)
    corpus, folder = narrow_root(bench, indexed=False), bench.scratch("index-files")
    root, works, files = corpus.root_dir, corpus.works, corpus.files

    theirs = call(baseline, root / "parquet" / "works", folder / "baseline")
    shutil.rmtree(folder / "baseline")
    ours = command("index", "--root-dir", root, "--json")
    [built] = json.loads(ours.output)["datasets"]
    size = f"{works:,} works, {built['references']:,} references, {files:,} files"
    yield Row("index", "CLI", f"{size}: {built['bytes'] / works:.0f} bytes a work", ours, theirs, "4x")
    fewer = Timing(theirs.seconds - theirs.inner().seconds, theirs.peak_mb)
    yield Row("index", "CLI", "the same, beside a baseline without titles and other DOIs", ours, fewer)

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
    old = works // 1000 + np.arange(100)
    graph = Corpus(root).graph()
    linked = old[graph.reference_counts(corpus.ids(old)) * graph.citer_counts(corpus.ids(old)) > 0]
    one, many = ids_file(linked[:1]), ids_file(random.choice(works, count, replace=False))
    for method in ("lookup", "citing", "cited"):
        for label, path in (("1 ID", one), (f"{count:,} IDs", many)):
            timing = call(read, root, method, path).inner()
            yield Row(f"Corpus.{method}, with opening", "Python", f"{label} of {works:,}", timing)
    extracted = command("extract", "--root-dir", root, "--ids-file", many, "--output", folder / "out.parquet")
    yield Row("extract", "CLI", f"{count:,} IDs of {works:,}", extracted)
