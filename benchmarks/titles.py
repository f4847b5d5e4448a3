"""Entries without identifiers, matched by title, year and first author among many works."""

import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import Row, call
from benchmarks.narrow_root import narrow_root

KEYPAPERS, EXCLUSIONS, NODES = 5_000, 50_000, 100_000


def keypapers(root, references, right):
    from snapshot_assets.snowball.keypapers import Keypapers, resolve

    options, open_source = _search(root, keypapers_files=references)
    started = time.perf_counter()
    matches = resolve(Keypapers.read(options).entries, open_source())
    _finish(started, matches, right)


def exclusions(root, references, right, nodes, through):
    """The API has no index, so its search matches against a table of the nodes that it has fetched."""
    import pyarrow as pa

    from snapshot_assets.references.matching import DESCRIBED_BY
    from snapshot_assets.references.work_table import match_table
    from snapshot_assets.snowball.screened import Screened

    source, nodes, screened = _search(root)[1](), np.load(nodes), Screened.read([references])
    table = pa.concat_tables(source.records(nodes, DESCRIBED_BY)) if through == "table" else None
    started = time.perf_counter()
    matches = match_table(screened.entries, table) if table else screened.among(nodes, source).matches
    _finish(started, matches, right)


def read(references):
    from snapshot_assets.references.read import read_references

    started = time.perf_counter()
    read_references(references)
    print(time.perf_counter() - started)


def _search(root, **given):
    from snapshot_assets.snowball.options import Options
    from snapshot_assets.snowball.snapshot import SnapshotSource

    options = Options.of(output=".", **given)
    return options, lambda: SnapshotSource(root, options)


def _finish(started, matches, right):
    seconds, right = time.perf_counter() - started, np.load(right)
    found = np.array([match.works[0] if match.works else 0 for match in matches])
    if ((found != 0) & (found != right)).mean() > 0.003 or (found == right)[right != 0].mean() < 0.97:
        sys.exit("Too few entries were matched rightly.")
    print(seconds)


def _write(folder: Path, corpus, positions, findable):
    """As MEDLINE would have them, and one in ten with a subtitle that the work's record lacks."""
    columns = corpus.titles(positions).to_pylist(), corpus.first_authors(positions).to_pylist()
    with (folder / "records.ris").open("w", encoding="utf-8") as file:
        for number, (title, author, year) in enumerate(zip(*columns, corpus.years(positions), strict=True)):
            given, _, family = author.rpartition(" ")
            title += ": a cohort study" * (number % 10 == 0)
            file.write(f"TY  - JOUR\nTI  - {title}.\nAU  - {family}, {given[0]}.\nPY  - {year}\nER  - \n\n")
    np.save(folder / "right.npy", np.where(findable, corpus.ids(positions), 0))
    return folder / "records.ris", folder / "right.npy"


def run(bench):
    corpus = narrow_root(bench)
    drawn = np.random.default_rng(bench.seed).choice(corpus.works, NODES + EXCLUSIONS // 2, replace=False)
    among = f"among {corpus.works:,} works"

    files = _write(bench.scratch("keypapers"), corpus, drawn[:KEYPAPERS], True)
    timing = call(keypapers, corpus.root_dir, *files).inner()
    yield Row("read and match keypapers", "Python", f"{KEYPAPERS:,} titles {among}", timing, goal="under 3 s")

    folder = bench.scratch("exclusions")
    files = _write(folder, corpus, drawn[-EXCLUSIONS:], np.arange(EXCLUSIONS) < EXCLUSIONS // 2)
    np.save(folder / "nodes.npy", np.sort(corpus.ids(drawn[:NODES])))
    sizes = f"{EXCLUSIONS:,} titles, half of them of {NODES:,} nodes {among}"
    for through, job in (("index", "on a mirror"), ("table", "as after an API search")):
        timing = call(exclusions, corpus.root_dir, *files, folder / "nodes.npy", through).inner()
        yield Row(f"match exclusions, {job}", "Python", sizes, timing, goal="under 5 s")
    yield Row("read RIS", "Python", f"{EXCLUSIONS:,} records", call(read, files[0]).inner())
