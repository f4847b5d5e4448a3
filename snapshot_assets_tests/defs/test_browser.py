"""An operator at work in Dagster's UI, with a real daemon.

With SNAPSHOT_ASSETS_TEST_SCREENSHOT=docs/images/graph.png, this also renews the picture in the docs.
"""

import json
import os
import re
import signal

import dagster as dg
from playwright.sync_api import expect

import snapshot_assets as sa
from snapshot_assets.core.paths import Root
from snapshot_assets.defs import runs, tags
from snapshot_assets.defs.partitions import EDGES, INDEXES, SEARCHES
from snapshot_assets.index.freshness import index_status
from snapshot_assets.state.receipts import file_lock
from snapshot_assets.state.survey import survey
from snapshot_assets_tests.defs.deployment import Ui
from snapshot_assets_tests.defs.support import doc_blocks, parquet_of, written_at
from snapshot_assets_tests.support import part

LOCATION = "/locations/snapshot_assets"
DAMAGED = ("works/updated_date=2026-01-15/part_0000.gz", "works/updated_date=2026-07-22/part_0000.gz")


def backfill(ui, page, path, partitions):
    """Launch a backfill from the page's dialog, and wait for the end of its runs."""
    earlier = set(ui.instance.get_run_ids())
    page.goto(path)
    page.get_by_role("button", name="Materialize").first.click()
    page.get_by_role("dialog").get_by_role("button", name=partitions[0], exact=True).click()
    page.get_by_role("dialog").get_by_text(f"{partitions[1]} partitions").first.wait_for()
    page.get_by_role("button", name="Launch backfill").click()

    def ended():
        new = [run for run in ui.instance.get_runs() if run.run_id not in earlier and ui.keys(run)]
        return sum(len(ui.keys(run)) for run in new if run.is_finished) == partitions[1] and new

    page.get_by_role("dialog").wait_for(state="hidden")
    page.goto("about:blank")
    return ui.wait(ended, "the backfill")


def materialized(ui, asset):
    event = ui.wait(lambda: ui.instance.get_latest_materialization_event(asset), asset)
    assert ui.finished(event.run_id).is_success
    return event.asset_materialization.metadata


def test_from_raw_files_to_a_snowball(real_root, tmp_path):
    expected = json.loads((real_root / "expected-snowball.json").read_text())
    raw = real_root / "snapshot" / "data" / "jsonl"
    whole = {path: (raw / path).read_bytes() for path in DAMAGED}
    for path, content in whole.items():
        (raw / path).write_bytes(content[:-2000] + bytes(2000))
    [own_asset] = doc_blocks("operator.md", "python")
    (tmp_path / "my_assets.py").write_text(own_asset)

    with Ui(real_root, "--definitions", tmp_path / "my_assets.py") as ui, ui.page() as page:
        launched = backfill(ui, page, f"{LOCATION}/jobs/process_files", ("All", 28))
        assert all(tags.STRATUM in run.tags for run in launched)

        page.goto("/assets/parquet_files?view=checks")
        page.get_by_role("tab", name="Execution history").wait_for()
        page.get_by_role("tab", name="Partitions").last.click()
        page.get_by_text("Failed (2)", exact=True).wait_for()
        page.get_by_text("Passed (26)").click()
        page.get_by_text(f"@{len(whole[DAMAGED[0]])}").filter(visible=True).first.click()
        assert DAMAGED[0] in page.get_by_role("row").filter(has_text="Reason").inner_text()

        for path, content in whole.items():
            (raw / path).write_bytes(content)
        before = written_at(real_root)
        repairs = backfill(ui, page, "/assets/verified_files", ("Failed", 2))
        assert all(run.is_success for run in repairs)
        assert written_at(real_root).items() - before.items() == {
            (path, path.stat().st_mtime_ns)
            for path in (parquet_of(real_root, f"{name}@") for name in DAMAGED)
        }

        page.goto("/assets/indexes")
        page.get_by_role("button", name="Materialize").first.click()
        materialized(ui, INDEXES)
        page.goto("/assets/works_per_year")
        page.get_by_role("button", name="Materialize").first.click()
        ui.wait(lambda: ui.instance.get_runs(limit=1)[0].asset_selection != {INDEXES}, "the user's run")

        page.goto(f"{LOCATION}/jobs/snowball")
        page.get_by_role("button", name="Materialize all").wait_for()
        page.get_by_role("button", name="arrow_drop_down").last.click()
        page.get_by_text("Open launchpad").click()
        page.get_by_text("Add new partition").click()
        page.get_by_role("textbox", name="name").last.fill("my-review")
        page.get_by_role("button", name="Save").click()
        launchpad = page.get_by_role("dialog").first
        launchpad.locator("input[value='my-review']").wait_for()
        keypapers = [expected["keypapers"][0], expected["keypaper_dois"][1]]
        launchpad.locator(".CodeMirror").click()
        page.keyboard.press("Control+A")
        page.keyboard.insert_text(f"ops:\n  snowball_nodes:\n    config:\n      keypapers: {keypapers}\n")
        page.wait_for_timeout(2000)  # the editor hands its text over after a pause in typing
        launchpad.get_by_role("button", name="Materialize").click()

        shown = materialized(ui, EDGES)
        assert [shown[f"{kind.title()} edges"].value for kind in expected["edge_counts"]] == [45, 36, 1602]
        assert sa.read_snowball(real_root / "snowballs" / "my-review").nodes.num_rows == 46
        page.goto("/assets/snowball_edges")
        with page.context.expect_page() as opened:
            page.get_by_role("link", name="report.html").first.click()
        expect(opened.value.get_by_role("heading", level=1)).to_be_visible(timeout=60_000)
        assert opened.value.url == f"{ui.url}/searches/my-review/report.html"
        opened.value.close()
        per_year = materialized(ui, dg.AssetKey("works_per_year"))["works"].value
        assert sum(per_year.values()) == index_status(survey(ui.root, ["works"])[0]).records

        if picture := os.environ.get("SNAPSHOT_ASSETS_TEST_SCREENSHOT"):
            page.set_viewport_size({"width": 2700, "height": 800})
            page.goto(f"{LOCATION}/asset-groups/openalex")
            page.get_by_text("28 partitions").first.wait_for()
            page.wait_for_timeout(5000)
            page.screenshot(path=picture, clip={"x": 290, "y": 275, "width": 2355, "height": 385})


def materialize_all(page):
    page.goto("/asset-groups")
    page.get_by_role("button", name="Materialize all").click()
    page.get_by_role("dialog").get_by_text("Preview").first.click()
    page.get_by_role("dialog").last.get_by_text(part(3)).first.wait_for()
    page.get_by_role("dialog").last.get_by_text("Left out").first.wait_for()
    page.get_by_role("button", name="OK").last.click()
    page.get_by_role("button", name="Launch backfill").click()
    page.get_by_role("dialog").wait_for(state="hidden")


def test_the_pages_tell_the_truth_through_an_interruption_a_failure_and_damage(small_root, tmp_path):
    root, flags = tmp_path / "empty", ["--source", small_root / "snapshot"]
    # The run of the files waits for this lock, so Ctrl-C surely comes in the middle of it.
    with Ui(root, *flags) as ui, file_lock(Root(root), "works", part(2)):
        ui.instance.add_dynamic_partitions(SEARCHES, ["never-launched"])
        with ui.page() as page:
            materialize_all(page)

        def at_the_files():
            started = (run for run in runs.active(ui.instance) if ui.keys(run))
            return any(
                ui.instance.all_logs(run.run_id, of_type=dg.DagsterEventType.STEP_START) for run in started
            )

        ui.wait(at_the_files, "the run of the files")
        os.killpg(ui.process.pid, signal.SIGINT)
        assert ui.process.wait(60) == 0
    assert sa.status(root).datasets[0].published is None

    with Ui(root, *flags) as ui:
        materialized(ui, INDEXES)
        assert not ui.ticks("release_sensor")
        assert sa.Corpus(root).lookup(["W5"]).num_rows == 1
        with ui.page() as page:
            page.goto("/assets/mirror_status")
            page.get_by_role("row").filter(has_text="Release that readers see").get_by_text(
                "2026-02-01"
            ).wait_for()

            # The run fails only once its page is open.
            with file_lock(Root(root), "works", part(1)):
                keys = [key for key in ui.instance.get_dynamic_partitions("files") if part(1) in key]
                page.goto(f"/runs/{ui.launch(runs.VERIFY_JOB, keys)}")
                page.get_by_text("STEP_START").first.wait_for()
                parquet_of(root, keys[0]).write_bytes(b"PAR1")
            page.get_by_text("STEP_FAILURE").first.wait_for()
            expect(page.get_by_text("No steps have errored")).to_be_hidden()

            page.goto(f"{LOCATION}/jobs/process_files")
            page.get_by_text(re.compile(r"\(1 failed\)")).first.wait_for()
            parquet_of(root, f"works/{part(3)}@").unlink()
            page.get_by_text(re.compile(r"\(2 failed\)")).first.wait_for()
