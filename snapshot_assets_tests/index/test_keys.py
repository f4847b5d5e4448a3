"""Keys and sorting in memory, against plain Python."""

import numpy as np
import pyarrow as pa
import pyarrow.csv
from hypothesis import example, given, settings
from hypothesis import strategies as st

from snapshot_assets.core.arrays import distinct_pairs, ints
from snapshot_assets.core.identifiers import bare_doi, short_id, work_number
from snapshot_assets.index.keys import NO_KEY, doi_keys, id_keys, text_keys

NUMBERS = st.integers(0, 9) | st.integers(0, 2**62) | st.integers(2**62 - 9, 2**62)


@settings(max_examples=300)
@given(st.lists(st.tuples(NUMBERS, NUMBERS)))
def test_pairs_come_out_sorted_and_distinct(pairs):
    keys, values = distinct_pairs(ints([key for key, _ in pairs]), ints([value for _, value in pairs]))
    assert list(zip(keys.tolist(), values.tolist(), strict=True)) == sorted(set(pairs))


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
