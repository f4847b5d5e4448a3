"""`index` on logs as long as OpenAlex's longest."""

import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from isal import igzip
from pyarrow import csv

from snapshot_assets.index.keys import work_urls
from snapshot_assets.query.corpus import Corpus
from snapshot_assets_tests.support import part, verify_files, work, write_dataset

pytestmark = pytest.mark.drill

MERGES = 100_000_000
DELETIONS = MERGES // 5
BUDGET_MB = 600
CATCH_ALL = 2
BUILD = f"""
import sys, snapshot_assets as sa
assert sa.build_indexes(sys.argv[1], max_memory_mb={BUDGET_MB}).ok
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def merged(rows):
    """Odd IDs, each once, in no order."""
    return rows * 2_654_435_761 % 2**32 * 2 + 1


def target(rows):
    """A fifth of the merges lead on to the next row's, and a tenth go into one record."""
    return np.select([rows % 10 < 2, rows % 10 == 9], [merged(rows + 1), CATCH_ALL], merged(rows) + 3)


def deleted(rows):
    return merged(rows) + 2**34 + 1


def write_log(path, length, **columns):
    with igzip.open(path, "wb", compresslevel=1) as file:
        for start in range(0, length, 1 << 20):
            rows = np.arange(start, min(length, start + (1 << 20)))
            table = pa.table({name: work_urls(make(rows)) for name, make in columns.items()})
            csv.write_csv(table, file, csv.WriteOptions(include_header=not start, quoting_style="none"))


def test_index_keeps_to_its_budget(tmp_path):
    rows = np.arange(0, MERGES, 9973)
    ends = target(np.where(rows % 10 < 2, rows - rows % 10 + 2, rows))
    gone = [*merged(rows[:5]).tolist(), int(deleted(DELETIONS - 1))]
    folder = write_dataset(tmp_path, {part(): [work(CATCH_ALL, gone), *map(work, gone)]})
    verify_files(tmp_path)
    write_log(folder / "merged_ids.csv.gz", MERGES, id=merged, merge_into_id=target)
    write_log(folder / "deleted_ids.csv.gz", DELETIONS, work_id=deleted)

    run = subprocess.run([sys.executable, "-c", BUILD, tmp_path], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    print(peak_mb := int(run.stdout) // 1024, "MB")
    assert peak_mb < BUDGET_MB

    graph = Corpus(tmp_path).graph()
    assert graph.survivors(merged(rows)).tolist() == ends.tolist()
    assert graph.size == 1
    assert graph.citing(ends[:5]).target.tolist() == sorted(set(ends[:5].tolist()))
