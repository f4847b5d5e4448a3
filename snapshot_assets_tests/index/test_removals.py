"""The logs of deleted and merged IDs."""

import gzip
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snapshot_assets.core.errors import InputError
from snapshot_assets.index import budget
from snapshot_assets.index.keys import work_urls
from snapshot_assets.index.removals import sort_removals
from snapshot_assets_tests.index.mirrors import tiny_pieces, url, write_merges


def removals_in(folder):
    logs, scratch = (
        sorted(folder.rglob("*.csv*"), key=lambda log: log.name),
        Path(tempfile.mkdtemp(dir=folder)),
    )
    return sort_removals(logs, "works", scratch, scratch, budget.Budget(1, 1000))


def pairs_of(table):
    return [pair for keys, values in table for pair in zip(keys.tolist(), values.tolist(), strict=True)]


def test_merges_are_followed_to_the_end_and_circles_are_broken(tmp_path):
    chain = [(n, n + 1) for n in range(100, 140)]
    write_merges(tmp_path, [*chain, (1, 2), (2, 3), (4, 1), (7, 7), (8, 9)], "2026-01-01")
    write_merges(tmp_path, [(3, 1), (8, 10)], "2026-01-02")
    survivors = dict(pairs_of(removals_in(tmp_path).survivors))
    assert survivors == {2: 1, 3: 1, 4: 1, 8: 10} | dict.fromkeys(range(100, 140), 140)


def end_of_chain(number, merges):
    targets = {old: (row, new) for row, (old, new) in enumerate(merges) if old != new}
    seen = []
    while number in targets and number not in seen:
        seen.append(number)
        number = targets[number][1]
    return max(targets[n] for n in seen[seen.index(number) :])[1] if number in seen else number


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(1, 30), st.integers(1, 40)), min_size=8, max_size=50))
def test_merges_that_do_not_fit_in_memory_end_as_those_that_do(tmp_path_factory, merges):
    write_merges(folder := tmp_path_factory.mktemp("merges"), merges)
    expected = [(n, end) for n in range(1, 31) if (end := end_of_chain(n, merges)) != n]
    with tiny_pieces():
        removals = removals_in(folder)
        assert pairs_of(removals.survivors) == expected
        assert sorted((old, new) for new, old in pairs_of(removals.aliases)) == expected


CUMULATIVE = "id,merge_into_id,merge_date\n"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (gzip.compress(f"{CUMULATIVE}{url(1)},{url(5)},2027-01-02\n".encode()), [(1, 5), (3, 5)]),
        (gzip.compress(CUMULATIVE.encode()), [(1, 2), (3, 2)]),
        (gzip.compress(CUMULATIVE.strip().encode()), [(1, 2), (3, 2)]),
        (gzip.compress(b""), [(1, 2), (3, 2)]),
        (b"", [(1, 2), (3, 2)]),
    ],
    ids=["a row", "a header", "a header with no line break", "nothing", "no bytes"],
)
def test_the_cumulative_log_has_the_last_word_and_may_be_empty(tmp_path, content, expected):
    (tmp_path / "merged_ids.csv.gz").write_bytes(content)
    write_merges(tmp_path, [(1, 2), (3, 1)])
    assert pairs_of(removals_in(tmp_path).survivors) == expected


@pytest.mark.parametrize(
    ("name", "columns", "most"),
    [("deleted_ids.csv", ["work_id"], 8), ("merged_ids.csv", ["id", "merge_into_id"], 20)],
)
def test_a_long_log_is_never_held_whole(tmp_path, monkeypatch, name, columns, most):
    monkeypatch.setattr(budget, "SORT_SIZES", (1 << 15, 1 << 15))
    ids = np.random.default_rng(0).integers(1, 7 * 10**9, (len(columns), rows := 400_000))
    ids[-1, ::10] = ids[0, 1::10]  # chains
    pyarrow.csv.write_csv(pa.table(list(map(work_urls, ids)), columns), tmp_path / name)
    tracemalloc.start()
    removals = removals_in(tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < most * rows
    assert removals.gone(ids[0, ::1000]).all()


@pytest.mark.parametrize(
    ("content", "gone"),
    [
        ("\ufeffWork_ID,deleted_date\r\nW3,x\r\n\r\n,x\r\n 2 ,x\r\nhttps://openalex.org/W1,x", [1, 2, 3]),
        ("work_id,deleted_date\n", []),
        ("", []),
    ],
)
def test_a_deletion_log_in_any_spelling(tmp_path, content, gone):
    (tmp_path / "deleted_ids.csv").write_bytes(content.encode())
    assert np.flatnonzero(removals_in(tmp_path).gone(np.arange(9))).tolist() == gone


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("deleted_ids.csv", "W1,2026-01-01\n", "no column work_id"),
        ("deleted_ids.csv", "work_id\nW1\noops\n", "'oops'"),
        ("deleted_ids.csv.gz", "work_id\nW1\n", "cannot be read"),
    ],
)
def test_a_log_that_cannot_be_read_is_never_ignored(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=cause):
        removals_in(tmp_path)
