import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from snapshot_assets.opencitations.first_seen import FirstSeen

# Few values, so that many digests share one half or one slot.
HALVES = st.sampled_from([0, 1, 2, 63, 1 << 32, (1 << 32) + 1, 1 << 63, (1 << 64) - 1])


@given(st.lists(st.lists(st.tuples(HALVES, HALVES), max_size=40), max_size=8))
def test_digests_are_equal_only_when_all_128_bits_are(blocks):
    first_seen, everything = FirstSeen(capacity=1), [digest for block in blocks for digest in block]
    found = [n for block in blocks for n in first_seen.add(np.array(block, np.uint64).reshape(-1, 2))]
    assert found == [everything.index(digest) for digest in everything]


def test_first_sightings_survive_growth():
    first_seen = FirstSeen(capacity=1)
    for start in range(0, 300_000, 50_000):
        numbers = np.arange(start, start + 50_000) % 170_001
        assert (first_seen.add(first_seen.digest(pl.Series(numbers).cast(pl.String))) == numbers).all()


def test_each_half_of_a_digest_tells_similar_texts_apart_by_itself():
    """Polars may change its hash, and does not promise that it reads every byte or heeds the seed."""
    texts = ["a" * size for size in range(600)]
    texts += [f"{text[:at]}b{text[at:]}" for text in texts for at in range(len(text) + 1)]
    digests = FirstSeen().digest(pl.Series(texts))
    assert len(np.unique(digests)) == 2 * len(texts)
    assert len(np.unique(digests[:, 0] ^ digests[:, 1])) == len(np.unique(np.diff(digests))) == len(texts)
    # Texts that agree in 16 bits of one half must do so in the other no more often than by chance.
    for shift in (0, 48):
        short = (digests >> np.uint64(shift)).astype(np.uint16)
        assert len(texts) - len(np.unique(short.view(np.uint32))) < 30  # about 4 are expected
