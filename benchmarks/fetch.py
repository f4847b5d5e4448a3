"""Fetching records and scanning columns, in our layout and in the reference one.

The reference file holds the same values, written by DuckDB with snappy in 100,000-row groups, and DuckDB
reads it by row number. Each reading opens a hard link of its own, so neither side has a footer cached.
"""

import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import numpy as np

from benchmarks import baselines
from benchmarks.harness import Row, call, command
from snapshot_assets.core.duck import parquet_scan
from snapshot_assets.core.text import human_bytes
from snapshot_assets.parquet.rows import fetch_rows

FEW_COLUMNS = "id,doi,title,publication_year,type,cited_by_count"
AGGREGATES = {
    "year and type": "publication_year, type, count(*), sum(cited_by_count)",
    "nested fields": "open_access.oa_status, primary_topic.field.display_name, avg(fwci)",
    "venue names": "primary_location.source.display_name, count(*)",
    "references": "sum(len(referenced_works))",
}


def run(bench):
    from snapshot_assets.synthetic.release import write_release

    works = bench.scaled(250_000)

    def make(folder):
        write_release(folder / "root", sizes=[works], seed=bench.seed, datasets=["works"])
        command("convert", "--root-dir", folder / "root")
        next((folder / "root").rglob("*.parquet")).rename(folder / "ours.parquet")
        call(baselines.copy_parquet, folder / "ours.parquet", folder / "theirs.parquet")

    folder = bench.cached("fetch", make)
    both = [folder / "ours.parquet", folder / "theirs.parquet"]

    def fetched(rows, files, cores, rounds=1, columns="*"):
        return [
            call(
                fetch,
                path,
                bench.scratch("links"),
                works,
                rows,
                files,
                rounds,
                columns,
                bench.seed,
                cores=cores,
            ).inner()
            for path in both
        ]

    one_file = f"3 of {works:,} works, 1 core"
    yield Row("fetch whole records", "Python", one_file, *fetched(3, 1, 1, rounds=7), "20x")
    yield Row("fetch 6 columns", "Python", one_file, *fetched(3, 1, 1, rounds=7, columns=FEW_COLUMNS))
    rows, files = bench.scaled(310), bench.scaled(120)
    yield Row(
        "fetch whole records", "Python", f"{rows} from {files} files, 2 cores", *fetched(rows, files, 2), "8x"
    )
    rows = bench.scaled(300_000)
    yield Row("fetch whole records", "Python", f"{rows:,} from 4 files, 2 cores", *fetched(rows, 4, 2))

    sizes = " against ".join(human_bytes(path.stat().st_size) for path in both)
    for name, select in AGGREGATES.items():
        timings = [call(aggregate, path, select, cores=1).inner() for path in both]
        yield Row(f"DuckDB aggregate: {name}", "Python", f"{works:,} works, {sizes}, 1 core", *timings, "1x")


def fetch_ours(path, rows, columns):
    return sum(map(len, fetch_rows([(path, rows)], None if columns == "*" else columns.split(","))))


def fetch_theirs(connection, path, rows, columns):
    source = parquet_scan([path], "file_row_number = true")
    # A short list is pushed into the scan, and a long one is quicker as a join.
    wanted = ",".join(map(str, rows)) if len(rows) < 100 else f"SELECT unnest({rows.tolist()})"
    with connection.cursor() as cursor:
        query = f"SELECT {columns} FROM {source} WHERE file_row_number IN ({wanted})"
        return sum(map(len, cursor.sql(query).to_arrow_reader(8192)))


def fetch(path, links, works, rows, files, rounds, columns, seed):
    """Prints the median seconds of some rounds, after one row of another link has warmed the libraries."""
    random, cores = np.random.default_rng(int(seed)), len(os.sched_getaffinity(0))
    connection = duckdb.connect(config={"threads": cores})

    def read(link, wanted):
        if Path(path).stem == "ours":
            return fetch_ours(link, wanted, columns)
        return fetch_theirs(connection, link, wanted, columns)

    def linked(name):
        os.link(path, link := Path(links) / f"{name}.parquet")
        return link

    read(linked("warm-up"), np.array([0]))
    seconds = []
    for attempt in range(int(rounds)):
        shares = [len(share) for share in np.array_split(range(int(rows)), int(files))]
        wanted = [np.sort(random.choice(int(works), share, replace=False)) for share in shares]
        paths = [linked(f"{attempt}-{number}") for number in range(int(files))]
        started = time.perf_counter()
        with ThreadPoolExecutor(cores) as threads:
            assert sum(threads.map(read, paths, wanted)) == int(rows)
        seconds.append(time.perf_counter() - started)
    print(statistics.median(seconds))


def aggregate(path, select):
    seconds = []
    for _ in range(15):
        with duckdb.connect(config={"threads": 1}) as connection:
            started = time.perf_counter()
            connection.execute(f"SELECT {select} FROM read_parquet(?) GROUP BY ALL", [path]).fetchall()
            seconds.append(time.perf_counter() - started)
    print(statistics.median(seconds))
