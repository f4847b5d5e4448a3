"""Damage, the docs' examples, and ways to compare roots."""

import os
import re
import time

import pyarrow.parquet as pq
from dagster._core.execution.backfill import BulkActionStatus, PartitionBackfill
from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteRepositoryOrigin

import snapshot_assets as sa
from snapshot_assets.core.paths import Root
from snapshot_assets.index.freshness import index_status
from snapshot_assets.state.survey import survey
from snapshot_assets_tests.support import CHECKOUT, copy_writable

REPOSITORY = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin("snapshot_assets"), "__repository__")
FOUR_STRATA = """
profiles:
  tiny:
    budget_mb: 2000
    max_workers: 3
    strata:
      - {max_file_mb: 0.02, workers: 2, per_worker_mb: 500}
      - {max_file_mb: 0.06, workers: 2, per_worker_mb: 600}
      - {max_file_mb: 0.15, workers: 1, per_worker_mb: 900}
      - {workers: 1, per_worker_mb: 1400}
"""


def doc_blocks(page, language):
    text = (CHECKOUT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def parquet_of(root, key):
    return root / "parquet" / key.rpartition("@")[0].replace(".gz", ".parquet")


def flip_a_bit(path):
    """Damage that leaves the size and the times as they were."""
    before, content = path.stat(), bytearray(path.read_bytes())
    content[len(content) // 3] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def written_at(root):
    return {path: path.stat().st_mtime_ns for path in (root / "parquet").rglob("*.parquet")}


def failure_of(result):
    [event] = result.get_step_failure_events()
    return event.step_failure_data.error_display_string


def add_backfill(graph, **fields):
    """The record of a backfill that has ended. Returns the tag of its runs."""
    ended = BulkActionStatus.COMPLETED_FAILED
    graph.instance.add_backfill(PartitionBackfill("abcdefgh", ended, False, {}, time.time(), **fields))
    return {"dagster/backfill": "abcdefgh"}


def values_of(root):
    """Every converted row, and what the indexes answer for each work."""
    assert all(index_status(state).fresh for state in survey(Root.at(root)))
    paths = sorted(written_at(root))
    rows = {str(path.relative_to(root)): pq.ParquetFile(path).read().to_pylist() for path in paths}
    ids = sorted({row["id"] for name in rows if name.startswith("parquet/works/") for row in rows[name]})
    corpus = sa.Corpus(root)
    records = corpus.lookup(ids, columns=["id", "title", "updated_date"]).sort_by("id").to_pylist()
    return rows, records, corpus.citing(ids).to_pylist(), corpus.cited(ids).to_pylist()


def fresh_values(release, folder):
    """The values of a build from nothing, without Dagster."""
    copy_writable(release / "snapshot", folder / "snapshot")
    for step in (sa.convert, sa.verify_convert, sa.build_indexes):
        assert step(folder).problems == ()
    return values_of(folder)
