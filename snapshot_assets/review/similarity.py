"""How much each work's title and abstract read like the keypapers'. There is no model, only TF-IDF.

A text is the set of its terms: words, cut to eight bytes so that most endings fall away, and pairs of
words. Terms are hashed to numbers, and wait in a temporary file, so that memory does not grow with the texts.
"""

from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from snapshot_assets.core.arrays import Mask, distinct
from snapshot_assets.review.cells import whole

TERM_BITS = 22
TEXTS_AT_ONCE = 1 << 8
"""A text's number and a term's share 32 bits."""
LONGEST_TEXT = 10_000
"""In bytes. An "abstract" that is longer holds a whole paper."""
BACKGROUND = 0.75
"""How much the terms that all candidates use count against a work."""
MOST_SAMPLED = 20_000
"""So many candidates tell well enough how common each term is."""
HALF_TRUST = 20
"""So many candidates, or so many works that the reviewer excluded, count half as much as very many."""

_MIX = np.uint64(0x9E3779B97F4A7C15)
_FIRST_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)
_WHOLE = 2.0**48


class Texts:
    """Takes the texts of all nodes in any order, and then compares them."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._parts = file, 0
        # Terms are numbered from 1 as they are met, so that a small search has small tables.
        self._numbers, self._next = np.zeros(1 << TERM_BITS, np.uint32), 1

    def add(self, texts: pa.Array) -> None:
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            counts, hashes = _terms(texts[start : start + TEXTS_AT_ONCE])
            np.save(self._file, counts)
            np.save(self._file, self._numbered(hashes))
            self._parts += 1

    def _numbered(self, hashes: np.ndarray) -> np.ndarray:
        numbers = self._numbers.take(hashes)
        unmet = np.flatnonzero(numbers == 0)
        new = distinct(hashes[unmet])
        self._numbers[new] = np.arange(self._next, self._next + len(new))
        self._next += len(new)
        numbers[unmet] = self._numbers.take(hashes[unmet])
        return numbers

    def similarity(self, wanted: Mask, candidates: Mask, rejected: Mask) -> np.ndarray:
        """Each text's cosine with the mean wanted text, less that with the candidates and the rejected."""
        used = wanted | candidates  # if the rejected made their terms common, those would weigh less
        holding = np.zeros(self._next, np.int32)
        for _, _, terms in self._read(used):
            np.add.at(holding, terms, np.int32(1))
        squared_idf = (np.log((1 + used.sum()) / (1 + np.arange(used.sum() + 2).clip(1))) + 1) ** 2
        # For each term, its weight in a text's length and in its similarity: side by side, for one read.
        weights = squared_idf.astype(np.complex64)[holding]

        of_rejected = 1 / (rejected.sum() + HALF_TRUST)
        of_candidates = HALF_TRUST * of_rejected / (candidates.sum() + HALF_TRUST)
        pull = wanted / max(1, wanted.sum()) - BACKGROUND * (
            of_candidates * candidates + of_rejected * rejected
        )
        profile = np.zeros(self._next)
        for rows, counts, terms in self._read(used | rejected):
            # Sums of whole numbers are exact, so the order in which nodes are stored changes nothing.
            steps = np.rint(_WHOLE * pull[rows] / _lengths(_sums(weights[terms], counts)))
            np.add.at(profile, terms, np.repeat(steps, counts))
        seen = np.flatnonzero(profile)
        weights.imag[seen] = weights.real[seen] * profile[seen] / _WHOLE

        similarity = np.zeros(len(used))
        for rows, counts, terms in self._read(np.ones(len(used), bool)):
            sums = _sums(weights[terms], counts)
            similarity[rows] = sums.imag / _lengths(sums)
        return similarity

    def _read(self, chosen: Mask) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Some of the chosen texts at a time: their numbers, how many terms each has, and the terms."""
        self._file.seek(0)
        start = 0
        for _ in range(self._parts):
            counts, terms = np.load(self._file), np.load(self._file)
            rows = np.arange(start, start := start + len(counts))
            if not (kept := chosen[rows]).all():
                rows, counts, terms = rows[kept], counts[kept], terms[np.repeat(kept, counts)]
            yield rows, counts, terms.astype(np.intp)


def sample(candidates: Mask) -> Mask:
    """Evenly spaced candidates, to stand for all of them."""
    return np.asarray(candidates & (candidates.cumsum() % (1 + candidates.sum() // MOST_SAMPLED) == 0))


def _sums(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    sums = np.zeros(len(counts), np.complex128)
    sums[counts > 0] = np.add.reduceat(values, (counts.cumsum() - counts)[counts > 0])
    return sums


def _lengths(sums: np.ndarray) -> np.ndarray:
    return np.asarray(np.sqrt(np.maximum(sums.real, 1)))


def _terms(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """How many distinct terms each text has, and those terms, text after text."""
    texts = whole(texts).fill_null("")
    beyond_ascii = pc.invert(pc.string_is_ascii(texts))
    lower = pc.replace_with_mask(
        pc.ascii_lower(texts), beyond_ascii, pc.utf8_lower(texts.filter(beyond_ascii))
    )
    cut = pc.binary_slice(lower.cast(pa.binary()), 0, LONGEST_TEXT)
    # Spaces part each text from the next, and let eight bytes be read at the start of the last word.
    padded = pc.binary_join_element_wise(b" ", cut, b" " * 8, b"")
    offsets = np.frombuffer(padded.buffers()[1], np.int32)[: len(texts) + 1]
    data = np.frombuffer(padded.buffers()[2], np.uint8)[: offsets[-1]]

    starts, ends = _words(data)
    eight_bytes = np.ndarray(len(data) - 7, "<u8", data.data, strides=1)
    words = (eight_bytes[starts] & _FIRST_BYTES[np.minimum(ends - starts, 8)]) * _MIX
    words = (words ^ (words >> np.uint64(32))) * _MIX
    pairs = (words[:-1] + (words[1:] >> np.uint64(7))) * _MIX
    bounds = np.arange(len(texts) + 1, dtype=np.uint32) << TERM_BITS
    owner = np.repeat(bounds[:-1], np.diff(starts.searchsorted(offsets)))
    singles, doubles = ((hashes >> np.uint64(64 - TERM_BITS)).astype(np.uint32) for hashes in (words, pairs))
    keys = np.concatenate([owner | singles, (owner[1:] | doubles)[owner[1:] == owner[:-1]]])
    keys.sort()
    keys = keys[np.diff(keys, prepend=~keys[:1]) != 0]
    return np.diff(keys.searchsorted(bounds)), keys & ((1 << TERM_BITS) - 1)


def _words(data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the words of lower-case UTF-8 start and end. Each Chinese or Japanese character is a word."""
    in_word = (data - ord("a") < 26) | (data - ord("0") < 10) | (data > 0x7F)
    leads = np.flatnonzero(data >= 0xC2)
    first = data[leads]
    signs, ideographs = leads[first == 0xC2], leads[(first >= 0xE3) & (first <= 0xE9)]
    three_bytes = np.concatenate([leads[first == 0xE2], ideographs])  # E2 leads dashes, quotes and symbols
    in_word[np.concatenate([signs, signs + 1, three_bytes, three_bytes + 1, three_bytes + 2])] = False
    edges = np.flatnonzero(in_word[1:] != in_word[:-1]) + 1
    if len(ideographs):
        edges = np.sort(np.concatenate([edges, ideographs, ideographs + 3]))
    return edges[::2], edges[1::2]
