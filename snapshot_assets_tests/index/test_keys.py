"""Keys and sorting in memory, against plain Python."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from snapshot_assets.core.arrays import distinct_pairs, ints, owners
from snapshot_assets.core.identifiers import PMID_PREFIX, WORK_PREFIX, bare_doi, short_id, work_number
from snapshot_assets.index.keys import NO_KEY, doi_keys, id_keys, numbers_after, text_keys

NUMBERS = (
    st.integers(0, 9)
    | st.integers(2**52 - 9, 2**52 + 9)
    | st.integers(0, 2**62)
    | st.integers(2**62 - 9, 2**62)
)


@settings(max_examples=300)
@given(st.lists(st.tuples(NUMBERS, NUMBERS)))
def test_pairs_come_out_sorted_and_distinct(pairs):
    keys, values = distinct_pairs(ints([key for key, _ in pairs]), ints([value for _, value in pairs]))
    assert list(zip(keys.tolist(), values.tolist(), strict=True)) == sorted(set(pairs))


@given(st.lists(st.integers(0, 3)), st.integers(0, 2**40))
def test_owners_repeats_each_number_by_its_count(counts, first):
    assert owners(ints(counts), first).tolist() == [first + n for n, c in enumerate(counts) for _ in range(c)]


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


@st.composite
def near_numbers(draw, prefix):
    """Texts that are the prefix and digits, but for at most one character."""
    text = prefix + draw(st.text("0123456789", max_size=20))
    place = draw(st.integers(0, 2 * len(text)))
    return (
        text[:place] + draw(st.sampled_from(["", *"/:?@ \0\x7féÿ"])) * (place < len(text)) + text[place + 1 :]
    )


@pytest.mark.parametrize("prefix", [WORK_PREFIX, PMID_PREFIX, "eight by", "W"])
@settings(max_examples=100, derandomize=True, deadline=None)
@given(data=st.data())
def test_numbers_are_read_as_a_pattern_reads_them(prefix, data):
    texts = data.draw(st.lists(near_numbers(prefix), min_size=1, max_size=20))
    nulls = data.draw(st.sets(st.integers(0, len(texts))))
    valid = pa.array([place not in nulls for place in range(len(texts))]).buffers()[1]
    column = pa.Array.from_buffers(pa.string(), len(texts), [valid, *pa.array(texts).buffers()[1:]])[1:]
    found = (re.fullmatch(re.escape(prefix) + "([1-9][0-9]{0,17})", t or "") for t in column.to_pylist())
    assert numbers_after(prefix, column).tolist() == [int(one[1]) if one else NO_KEY for one in found]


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
