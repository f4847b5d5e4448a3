"""`preprocess` beside oc-meta 3.0.0, and the exports for OpenCitations Meta."""

import re
import shutil

from benchmarks.harness import Row, call, command, timed
from benchmarks.preprocess_calls import in_dagster, in_python
from snapshot_assets_tests.opencitations import servers
from snapshot_assets_tests.opencitations.generated import write_input

COUNTS = re.compile(r"│ (?:Total input rows|Rows [^│]+)\s*│ ([\d,]+)")


def run(bench):
    with servers.redis_server(bench.scratch("redis")) as port:
        yield from _with_redis(bench, port)
    yield _with_sparql(bench)
    yield from _bridge(bench)


def _with_redis(bench, port):
    flags = ["--redis-port", port]

    def prepared(rows, files):
        source, rows, files = bench.scratch("input"), bench.scaled(rows), bench.scaled(files)
        servers.load_redis(port, write_input(source, rows, files, bench.seed))
        return source, f"{rows:,} rows in {files:,} files"

    source, label = prepared(1_000_000, 100)
    ours, theirs = _side_by_side(bench, source, flags, flags)
    yield Row("preprocess, Redis", "CLI", label, ours, theirs, "12x, goal 15x")
    for interface, function in (("Python", in_python), ("Dagster", in_dagster)):
        timing = call(function, source, bench.scratch("ours"), port)
        yield Row("preprocess, Redis", interface, label, timing, theirs)

    source, label = prepared(100_000, 5000)
    yield Row("preprocess, Redis", "CLI", label, *_side_by_side(bench, source, flags, flags))

    source, label = prepared(10_000_000, 1000)
    timing = command("preprocess", source, output := bench.scratch("ours"), *flags)
    for folder in (source, output):
        shutil.rmtree(folder)
    yield Row("preprocess, Redis", "CLI", label, timing, goal="under 2 GB")


def _with_sparql(bench):
    source, rows = bench.scratch("input"), bench.scaled(100_000)
    stored = write_input(source, rows, bench.scaled(10), bench.seed)
    with servers.oxigraph(bench.scratch("oxigraph"), servers.quads(stored)) as endpoint:
        timings = _side_by_side(bench, source, ["--sparql-endpoint", endpoint], ["--sparql"], endpoint)
    return Row("preprocess, SPARQL (Oxigraph)", "CLI", f"{rows:,} rows", *timings, "2x")


def _side_by_side(bench, source, our_flags, their_flags, endpoint=""):
    ours = command("preprocess", source, bench.scratch("ours"), *our_flags)
    theirs = timed(servers.oc_meta_command(source, bench.scratch("theirs"), *their_flags, endpoint=endpoint))
    counts = [COUNTS.findall(timing.output.replace(",", "")) for timing in (ours, theirs)]
    assert len(counts[0]) == 4 and counts[0] == counts[1], counts
    return ours, theirs


def _bridge(bench):
    import snapshot_assets as sa
    from snapshot_assets.synthetic.release import write_release

    root, output = bench.scratch("mirror"), bench.scratch("bridge")
    release = write_release(root, max(500, bench.scaled(40_000)), seed=bench.seed, datasets=["works"])
    assert sa.run_all(root).ok
    search = sa.snowball(
        release.keypapers(bench.scaled(500)), snapshot=root, output=output / "s", review=False
    )
    timing = command("export", output / "s", "--format", "meta", "--output", output / "meta")
    yield Row("export --format meta", "CLI", f"{search.provenance.nodes:,} nodes", timing)

    (output / "ids.txt").write_text("".join(f"W{number}\n" for number in release.work_ids))
    flags = ["--root-dir", root, "--ids-file", output / "ids.txt", "--format", "meta"]
    timing = command("extract", *flags, "--output", output / "works.csv")
    yield Row("extract --format meta", "CLI", f"{len(release.work_ids):,} works", timing)
