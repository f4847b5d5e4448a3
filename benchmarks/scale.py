"""One mirror at scale: from a bucket through Dagster to a published release, its update, and searches."""

import contextlib
import threading
import time

import duckdb
import numpy as np
import psutil

import snapshot_assets as sa
from benchmarks.bucket import serving
from benchmarks.harness import Row, Timing, call, high_water_kb
from benchmarks.laptop import bytes_in
from benchmarks.narrow_root import REFERENCES, WORKS
from benchmarks.snowball import timed_search
from snapshot_assets.core.text import human_bytes
from snapshot_assets.synthetic.graph_source import DATES, GraphSource
from snapshot_assets.synthetic.narrow import NarrowCorpus
from snapshot_assets_tests.defs.deployment import Ui

FILES, KEYPAPERS = 1900, 100
PATIENCE_SECONDS = 3 * 3600
LOOK_SECONDS = 2
"""Looking more often would take a noticeable share of the cores."""
CORE_EDGES = """
CREATE VIEW works AS FROM read_parquet('{works}/*/*.parquet', hive_partitioning = false);
CREATE TABLE keys AS
    SELECT 'https://openalex.org/' || column0 AS id FROM read_csv('{listed}', header = false);
CREATE TABLE links AS
    SELECT DISTINCT * FROM (SELECT id AS "from", unnest(referenced_works) AS "to" FROM works)
    WHERE "from" IN (FROM keys) OR "to" IN (FROM keys);
CREATE TABLE nodes AS
    SELECT id FROM works WHERE id IN (FROM keys UNION SELECT unnest(["from", "to"]) FROM links)
    EXCEPT SELECT work_id FROM '{works}/deleted_ids.csv.gz';
COPY nodes TO '{out}/nodes.parquet';
COPY (FROM links WHERE "from" IN (FROM nodes) AND "to" IN (FROM nodes)) TO '{out}/edges.parquet';
"""


def run(bench):
    source = cached_source(bench)
    root = bench.scratch("root")
    yield from releases(source, root)
    yield from searches(bench, source, root)


def cached_source(bench):
    def source_in(folder):
        shape = bench.scaled(WORKS), bench.scaled(FILES), REFERENCES, bench.seed
        return GraphSource(NarrowCorpus(folder, *shape))

    return source_in(bench.cached("scale", lambda folder: source_in(folder).write()))


def releases(source, root):
    """Each is timed from the moment that the source has it, so the first includes the start of `ui`."""
    works, files, deleted = source.corpus.works, source.corpus.files, len(source.deleted_ids)
    size = human_bytes(bytes_in(source.folder(DATES[0])))
    first = f"{works:,} works in {files:,} files ({size}; columns outside `graph` are null)"
    second = f"{len(source.changed_files):,} of those files changed, {deleted:,} works deleted"
    jobs = [
        ("first release, to published", first, works),
        ("next release, to published", second, works - deleted),
    ]
    with serving(source.folder(DATES[0])) as bucket:
        flags = "--source", bucket.url, "--dataset", "works", "--columns", "graph", "--poll-seconds", 5
        started = time.time()
        with Ui(root, "--watch", *flags) as ui:
            for day, (job, change, records) in zip(DATES, jobs, strict=True):
                bucket.folder = source.folder(day)
                with Usage(ui.process) as used:
                    ui.wait(lambda day=day: is_current(ui, day), f"release {day}", PATIENCE_SECONDS)
                made = [r for r in ui.instance.get_run_records() if r.end_time > started]
                assert all(record.dagster_run.is_success for record in made), ui.describe()
                steps = ui.instance.get_run_step_stats(made[0].dagster_run.run_id)
                indexing, check = sorted(steps, key=lambda step: step.start_time)
                with sa.connect(root) as connection:
                    assert connection.sql("SELECT count(*) FROM works").fetchall() == [(records,)]
                facts = (
                    f"{human_bytes(bucket.sent)} fetched, {human_bytes(bytes_in(root))} on disk, "
                    f"{len(made)} runs, {indexing.end_time - indexing.start_time:.0f} s of indexing; "
                    f"with the check, {used.cpu_seconds:.0f} s of CPU and {used.total_mb:,.0f} MB in all"
                )
                published = Timing(indexing.end_time - started, used.peak_mb)
                yield Row(job, "Dagster", f"{change}: {facts}", published)
                checked = Timing(check.end_time - check.start_time)
                yield Row("then the check of its index", "Dagster", f"{records:,} works", checked)
                bucket.sent, started = 0, time.time()


def is_current(ui, day):
    time.sleep(LOOK_SECONDS)
    said = [tick.skip_reason or "" for tick in ui.ticks(limit=2)]
    assert not any(reason.startswith(("Stopped", "Files not done")) for reason in said), said
    return any(reason.startswith(f"Nothing new: release {day}") for reason in said)


def searches(bench, source, root):
    """Included studies are better cited than most works, as those of the oldest fiftieth are here."""
    corpus, random = source.corpus, np.random.default_rng(bench.seed)
    for kind, among in (("random", corpus.works), ("well-cited", corpus.works // 50)):
        sample = corpus.ids(random.choice(among, 2 * KEYPAPERS, replace=False))
        listed = bench.scratch("keypapers") / "keypapers.txt"
        listed.write_text(
            "\n".join(f"W{n}" for n in sample[~np.isin(sample, source.deleted_ids)][:KEYPAPERS])
        )
        search = "--keypapers-file", listed, "--root-dir", root
        timing, size = timed_search(bench, *search)
        beside = checked_by_plain_sql(bench, source, listed)
        yield Row("snowball with its review files", "CLI", f"{kind}: {size}", timing, beside, "under 5 s")
    timing, size = timed_search(bench, *search, "--indirect", 1000)
    yield Row("the same with --indirect 1000", "CLI", f"{kind}: {size}", timing)


def checked_by_plain_sql(bench, source, listed):
    expected, found = bench.scratch("expected"), bench.folder / "scratch/ours"
    timing = call(by_plain_sql, source.folder(DATES[-1]) / "data/parquet/works", listed, expected)
    for ours, theirs in [
        (f"SELECT id FROM '{found}/nodes/*/*.parquet'", "nodes"),
        (f"""SELECT "from", "to" FROM '{found}/edges/edge_type=core/*.parquet'""", "edges"),
    ]:
        rows = sorted(duckdb.sql(ours).fetchall())
        assert rows and rows == sorted(duckdb.sql(f"FROM '{expected}/{theirs}.parquet'").fetchall()), theirs
    return timing


def by_plain_sql(works, listed, out):
    """Only the nodes' IDs and the keypapers' edges, from the source's own files."""
    settings = {"preserve_insertion_order": False, "temp_directory": f"{out}/spill"}
    duckdb.connect(config=settings).execute(CORE_EDGES.format(works=works, listed=listed, out=out))


class Usage(threading.Thread):
    """What a process and its descendants use while a block runs."""

    def __init__(self, process):
        super().__init__(daemon=True)
        self.process, self.ended = process, threading.Event()
        self.peak_mb = self.total_mb = 0

    def __enter__(self):
        self.cpu_seconds = -self._sum(_cpu_seconds)
        self.start()
        return self

    def __exit__(self, *_):
        self.ended.set()
        self.join()
        self.cpu_seconds += self._sum(_cpu_seconds)

    def run(self):
        while not self.ended.wait(LOOK_SECONDS):
            self.peak_mb = max(self.peak_mb, high_water_kb(self.process) / 1024)
            self.total_mb = max(self.total_mb, self._sum(lambda p: p.memory_full_info().pss) / 2**20)

    def _sum(self, measure):
        total = 0
        with contextlib.suppress(psutil.Error):
            for member in [self.process, *self.process.children(recursive=True)]:
                with contextlib.suppress(psutil.Error):
                    total += measure(member)
        return total


def _cpu_seconds(process):
    """With those of its children that have ended."""
    return sum(process.cpu_times()[:4])
