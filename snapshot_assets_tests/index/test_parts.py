"""The index's building blocks, each against plain Python."""

import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from snapshot_assets.core.arrays import distinct_pairs, ints
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.identifiers import bare_doi, short_id, work_number
from snapshot_assets.index.columns import BLOCK, ColumnFile, DamagedFileError, MappedFile, write_columns
from snapshot_assets.index.keys import NO_KEY, doi_keys, id_keys, text_keys, work_urls
from snapshot_assets.index.removals import read_removals
from snapshot_assets_tests.index.mirrors import flip_byte, write_merges

NUMBERS = st.integers(0, 9) | st.integers(0, 2**62) | st.integers(2**62 - 9, 2**62)


@settings(max_examples=300)
@given(st.lists(st.tuples(NUMBERS, NUMBERS)))
def test_pairs_come_out_sorted_and_distinct(pairs):
    keys, values = distinct_pairs(ints([key for key, _ in pairs]), ints([value for _, value in pairs]))
    assert list(zip(keys.tolist(), values.tolist(), strict=True)) == sorted(set(pairs))


@pytest.mark.parametrize("bits", [1, 8, 9, 17, 32, 33, 41, 49, 63])
def test_columns_of_every_width_read_back(tmp_path, bits):
    values = np.append(np.random.default_rng(bits).integers(0, 2**bits - 1, 3000), 2**bits - 1)
    write_columns(tmp_path / "file", {"empty": ints([]), "values": values})
    file = MappedFile(tmp_path / "file")
    file.check()
    assert file.read("values").tolist() == values.tolist()
    assert file.take("values", ints([3000, 0, 7])).tolist() == values[[3000, 0, 7]].tolist()


def test_a_damaged_file_gives_the_right_answer_or_an_error(tmp_path):
    path, keys = tmp_path / "file", np.arange(1000) * 1000
    size = write_columns(path, {"keys": keys, "values": keys << 20}, searchable=["keys"])
    answered = 0
    for offset in range(0, size, 7):
        flip_byte(path, offset)
        with pytest.raises(DamagedFileError):
            ColumnFile(path).check()
        try:
            file = MappedFile(path)
            found, rows = file.search("keys", ints([1, 128_000, 171_000]))
            assert (found.tolist(), file.take("values", rows).tolist()) == (
                [1, 2],
                [128_000 << 20, 171_000 << 20],
            )
            answered += 1
        except DamagedFileError:
            pass
        file = None
        flip_byte(path, offset)
    assert answered > 5 * BLOCK // 7


TAILS = st.text("0123456789", max_size=20) | st.text("0129x-+ Wé", max_size=5)
IDS = st.none() | st.builds(str.__add__, st.sampled_from(["https://openalex.org/W", "W", "", "A"]), TAILS)


@settings(max_examples=300)
@given(st.lists(IDS), st.integers(0, 9))
@example(["https://openalex.org/W1", "https://openalex.org/W0x1", "https://openalex.org/W1x"], 0)
def test_ids_in_bulk_are_read_as_one_by_one(ids, skip):
    def key(text):
        number = work_number(text)
        return text_keys([short_id(text)])[0] if number is None else number

    keys = id_keys(pa.array(ids, pa.string())[skip:], "works")
    assert keys.tolist() == [NO_KEY if text is None else key(text) for text in ids[skip:]]


@settings(max_examples=300)
@given(
    st.lists(
        st.builds(
            str.__add__,
            st.sampled_from(["https://doi.org/10.1/", "HTTP://dx.doi.org/10.1/", "10.1/"]),
            st.text("aA \0İé\u00a0", max_size=3) | st.text("ab", min_size=10, max_size=30),
        )
    )
)
def test_dois_have_the_same_key_just_when_they_are_the_same(dois):
    *keys, null = doi_keys(pa.array([*dois, None], pa.string())).tolist()
    assert keys == [text_keys([bare_doi(doi)])[0] for doi in dois]
    assert (len(set(keys)), null) == (len(set(map(bare_doi, dois))), NO_KEY)


def test_similar_dois_do_not_collide():
    dois = [f"10.{a}/j.{b}" for a in range(1000, 1500) for b in range(1000)]
    assert len(np.unique(text_keys(dois))) == len(dois)


def test_merges_are_followed_to_the_end_and_circles_are_broken(tmp_path):
    chain = [(n, n + 1) for n in range(100, 140)]
    write_merges(tmp_path, [*chain, (1, 2), (2, 3), (4, 1), (7, 7), (8, 9)], "2026-01-01")
    write_merges(tmp_path, [(3, 1), (8, 10)], "2026-01-02")
    removals = read_removals(sorted(tmp_path.rglob("*.gz")), "works")
    survivors = dict(zip(removals.merged.tolist(), removals.survivors.tolist(), strict=True))
    assert survivors == {2: 1, 3: 1, 4: 1, 8: 10} | dict.fromkeys(range(100, 140), 140)


@pytest.mark.parametrize(
    ("name", "columns", "most"),
    [("deleted_ids.csv", ["work_id"], 10), ("merges.csv", ["id", "merge_into_id"], 50)],
)
def test_a_long_log_takes_the_bytes_a_row_that_the_docs_state(tmp_path, name, columns, most):
    ids = np.random.default_rng(0).integers(1, 7 * 10**9, (len(columns), rows := 1_000_000))
    ids[-1, ::10] = ids[0, 1::10]  # chains
    pyarrow.csv.write_csv(pa.table(list(map(work_urls, ids)), columns), tmp_path / name)
    tracemalloc.start()
    read_removals([tmp_path / name], "works")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < most * rows + 5e6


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
    assert read_removals([tmp_path / "deleted_ids.csv"], "works").deleted.tolist() == gone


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
        read_removals([tmp_path / name], "works")
