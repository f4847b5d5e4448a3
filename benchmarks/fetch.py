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
from snapshot_assets.parquet.rows import fetch_rows, read_rows
from snapshot_assets.parquet.writer import ParquetSink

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

    def fetched(rows, files, cores, columns="*", attempt=0):
        return [
            call(
                fetch,
                path,
                bench.scratch("links"),
                works,
                rows,
                files,
                columns,
                bench.seed + attempt,
                cores=cores,
            ).inner()
            for path in both
        ]

    def first_fetch(columns):
        rounds = [fetched(3, 1, 1, columns, attempt) for attempt in range(5)]
        return [sorted(side, key=lambda timing: timing.seconds)[2] for side in zip(*rounds, strict=True)]

    one_file = f"3 of {works:,} works, first in a process, 1 core"
    yield Row("fetch whole records", "Python", one_file, *first_fetch("*"), "25x")
    yield Row("fetch 6 columns", "Python", one_file, *first_fetch(FEW_COLUMNS))
    files = bench.scaled(2500)
    ours = call(one_from_each, both[0], bench.scratch("small"), files, cores=1).inner()
    yield Row(
        "fetch whole records", "Python", f"1 from each of {files:,} files of 40, CPU", ours, goal="under 7 s"
    )
    rows, files = bench.scaled(62), bench.scaled(24)
    yield Row(
        "fetch whole records", "Python", f"{rows} from {files} files, 2 cores", *fetched(rows, files, 2), "8x"
    )
    rows = bench.scaled(300_000)
    yield Row("fetch whole records", "Python", f"{rows:,} from 4 files, 2 cores", *fetched(rows, 4, 2))

    sizes = " against ".join(human_bytes(path.stat().st_size) for path in both)
    for name, select in AGGREGATES.items():
        timings = [call(aggregate, path, select, cores=1).inner() for path in both]
        yield Row(f"DuckDB aggregate: {name}", "Python", f"{works:,} works, {sizes}, 1 core", *timings, "1x")


def one_from_each(path, folder, files):
    """Prints the CPU seconds. Fifty different small files stand under all the names."""
    table, paths = read_rows(Path(path), range(2000)), [Path(folder) / str(n) for n in range(int(files))]
    for number, small in enumerate(paths):
        if number < 50:
            with ParquetSink(small, table.schema) as sink:
                sink.write(table.slice(40 * number, 40))
        else:
            os.link(paths[number % 50], small)
    started = time.process_time()
    assert sum(map(len, fetch_rows((small, [n % 40]) for n, small in enumerate(paths)))) == len(paths)
    print(time.process_time() - started)


def fetch_theirs(connection, path, rows, columns):
    source = parquet_scan([path], "file_row_number = true")
    # A short list is pushed into the scan, and a long one is quicker as a join.
    wanted = ",".join(map(str, rows)) if len(rows) < 100 else f"SELECT unnest({rows.tolist()})"
    with connection.cursor() as cursor:
        query = f"SELECT {columns} FROM {source} WHERE file_row_number IN ({wanted})"
        return sum(map(len, cursor.sql(query).to_arrow_reader(8192)))


def fetch(path, links, works, rows, files, columns, seed):
    """Prints the seconds that a process takes for its first rows, once it has imported what it needs."""
    random, cores = np.random.default_rng(int(seed)), len(os.sched_getaffinity(0))
    connection, requests = duckdb.connect(config={"threads": cores}), []
    for number, share in enumerate(np.array_split(range(int(rows)), int(files))):
        os.link(path, link := Path(links) / f"{number}.parquet")
        requests.append((link, np.sort(random.choice(int(works), len(share), replace=False))))
    started = time.perf_counter()
    if Path(path).stem == "ours":
        found = sum(map(len, fetch_rows(requests, None if columns == "*" else columns.split(","), cores)))
    else:
        with ThreadPoolExecutor(cores) as threads:
            found = sum(threads.map(lambda request: fetch_theirs(connection, *request, columns), requests))
    print(time.perf_counter() - started)
    assert found == int(rows)


def aggregate(path, select):
    seconds = []
    for _ in range(15):
        with duckdb.connect(config={"threads": 1}) as connection:
            started = time.perf_counter()
            connection.execute(f"SELECT {select} FROM read_parquet(?) GROUP BY ALL", [path]).fetchall()
            seconds.append(time.perf_counter() - started)
    print(statistics.median(seconds))
