"""Convert and verify beside the reference method, core for core, and raw files to indexes."""

import os
import shutil
import time

from benchmarks import baselines, index
from benchmarks.harness import Row, call, command


def release(bench, name, sizes, **options):
    from snapshot_assets.synthetic.release import write_release

    return bench.cached(
        name,
        lambda folder: write_release(folder, seed=bench.seed, sizes=sizes, datasets=["works"], **options),
    )


def fresh(bench, source, name="root"):
    root = bench.scratch(name)
    shutil.copytree(source / "snapshot", root / "snapshot", copy_function=os.link)
    return root


def warm_up(bench):
    """Compile the kernels."""
    command("all", "--root-dir", fresh(bench, release(bench, "warm-up", [12_000])))
    index.warm_up(bench)


def run(bench):
    def reference(step, root):
        return call(baselines.on_files, step, root, "works", theirs, cores=1)

    theirs, each = bench.scratch("theirs"), bench.scaled(100_000)
    two_files, size = release(bench, "two-files", [each, each]), f"{2 * each:,} works in 2 files, 1 core"
    warm_up(bench)

    root = fresh(bench, two_files)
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
        command("all", "--root-dir", fresh(bench, two_files), cores=1),
        their_indexed,
        "4x",
    )
    root = fresh(bench, two_files)
    yield Row(
        "convert", "Python", f"{2 * each:,} works in 2 files, 2 cores", call(convert_in_python, root).inner()
    )

    root = fresh(bench, release(bench, "one-file", [4 * each]))
    ours = command("convert", "--root-dir", root)
    yield Row("convert one large file", "CLI", f"{4 * each:,} works, 2 cores", ours, goal="under 1 GB")

    few = bench.scaled(10_000)
    root = fresh(bench, release(bench, "deep", [few]))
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
