"""Dagster with a real daemon: beside the command line on one release, and at size large, on 2,500 files."""

import re
import time

from benchmarks.harness import Row, Timing, command
from snapshot_assets.defs import runs
from snapshot_assets.defs.partitions import FILES, INDEXES, SEARCHES
from snapshot_assets.synthetic.release import SyntheticRelease, write_release
from snapshot_assets_tests.defs.deployment import Ui

PATIENCE_SECONDS = 1800


def run(bench):
    yield from beside_the_command_line(bench)
    if bench.share == 1:
        demo = command("demo", "--root-dir", bench.scratch("demo"))
        yield Row("demo", "CLI", "2,000 works", demo, goal="under 60 s")
        yield from many_files(bench)


def fresh_root(bench, name, release):
    root = bench.scratch(name)
    (root / "snapshot").symlink_to(release / "snapshot")
    return root


def beside_the_command_line(bench):
    sizes = [bench.scaled(200_000)] * 8 + [800] * bench.scaled(500)
    size = f"{sum(sizes):,} works in 8 large and {len(sizes) - 8} small files"
    release = bench.cached(
        "orchestration",
        lambda folder: write_release(folder, sizes=sizes, seed=bench.seed, datasets=["works"]),
    )
    root = fresh_root(bench, "root", release)
    by_command = command("all", "--root-dir", root)
    keypapers = SyntheticRelease.of(sizes=sizes, seed=bench.seed).keypapers(100)
    baselines = same_work_by_command(root, keypapers)

    root = fresh_root(bench, "root", release)
    with Ui(root, "--watch") as ui:
        ui.wait_until_current(seconds=PATIENCE_SECONDS)
        records = ui.instance.get_run_records(ascending=True)
        by_dagster = Timing(records[-1].end_time - records[0].create_timestamp.timestamp())
        goal = f"at most {by_command.seconds * 1.1 + 20:.0f} s (the CLI + 10% + 20 s)"
        yield Row("a release, from its first run to published", "Dagster", size, by_dagster, by_command, goal)
        ui.switch_off()

        search = {"ops": {"snowball_nodes": {"config": {"keypapers": keypapers}}}}
        ui.instance.add_dynamic_partitions(SEARCHES, ["search"])
        for job, keys, config in [
            (runs.VERIFY_JOB, ui.instance.get_dynamic_partitions(FILES), None),
            (runs.INDEX_CHECK_JOB, (), None),
            ("snowball", ["search"], search),
        ]:
            run = ui.finished(ui.launch(job, keys, config))
            assert run.is_success, job
            times = ui.instance.get_run_stats(run.run_id)
            yield Row(
                f"job {job}",
                "Dagster",
                "100 keypapers" if job == "snowball" else size,
                Timing(times.end_time - times.launch_time),
                baselines[job],
                "at most 1.3 times the command's" if job == runs.VERIFY_JOB else "",
            )


def same_work_by_command(root, keypapers):
    return {
        runs.INDEX_CHECK_JOB: command("verify_index", "--root-dir", root),
        runs.VERIFY_JOB: command("verify_convert", "--root-dir", root),
        "snowball": command("snowball", *keypapers, "--root-dir", root, "--output", root / "search"),
    }


def many_files(bench):
    count = bench.scaled(2500)
    size = f"{count:,} files"
    release = bench.cached(
        "orchestration-files",
        lambda folder: write_release(folder, sizes=[2] * count, seed=bench.seed, datasets=["works"]),
    )
    root = fresh_root(bench, "root", release)
    with Ui(root, "--watch") as ui:
        wanted = min(3, 1 + count // 400)
        ui.wait(
            lambda: sum(bool(t.run_ids and t.end_timestamp) for t in ui.ticks()) >= wanted,
            "ticks that request",
        )
        ui.switch_off()
        ui.wait(lambda: not runs.unfinished(ui.instance), "the requested runs")
        yield Row(
            "slowest sensor tick, all files new", "Dagster", size, slowest(ui.ticks()), goal="under 5 s"
        )

    command("all", "--root-dir", root)
    started = time.time()
    with Ui(root, "--poll-seconds", 1) as ui:
        yield Row("start `ui`", "CLI", size, Timing(time.time() - started))
        ui.wait(lambda: ui.instance.get_latest_materialization_event(INDEXES), "the CLI's work to show")
        yield Row("start `ui` and show the CLI's work", "CLI", size, Timing(time.time() - started))
        ui.switch_on()
        ui.wait_until_current()
        ui.wait_until_current()
        ticks = [tick for tick in ui.ticks() if tick.timestamp > started]
        yield Row("slowest sensor tick, nothing new", "Dagster", size, slowest(ticks), goal="under 5 s")
        ui.switch_off()
        number = f"{count:,}".replace(",", ",?")
        with ui.page() as page:
            for name, path, shown in [
                ("the graph", "/locations/snapshot_assets/jobs/process_files", f"{number} partitions"),
                (
                    "an asset's partitions",
                    "/assets/verified_files?view=partitions",
                    rf"Materialized \({number}",
                ),
                ("the check's partitions", "/assets/parquet_files?view=checks", rf"Passed \({number}"),
            ]:
                started = time.time()
                page.goto(path)
                if "checks" in path:
                    page.get_by_role("tab", name="Execution history").wait_for()
                    page.get_by_role("tab", name="Partitions").last.click()
                page.get_by_text(re.compile(shown)).first.wait_for()
                yield Row(f"load the page of {name}", "Chromium", size, Timing(time.time() - started))


def slowest(ticks):
    return Timing(max(tick.end_timestamp - tick.timestamp for tick in ticks if tick.end_timestamp))
