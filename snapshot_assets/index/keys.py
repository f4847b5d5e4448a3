"""Columns of IDs, DOIs, PMIDs and titles as int64 keys.

The usual spellings are read in bulk, and any other goes through `core.identifiers`. A key that is
no number is a 61-bit hash of its text, above all numbers.
"""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from snapshot_assets.core.arrays import Ints, Mask, ints
from snapshot_assets.core.identifiers import (
    DOI_PREFIX,
    LETTERS,
    OPENALEX,
    PMID_PREFIX,
    WORK_PREFIX,
    bare_doi,
    parse_id,
    parse_pmid,
    short_id,
)

FIRST_TEXT_KEY = 1 << 61
NO_KEY = 1 << 62
"""Stands for a null."""
_MOST_DIGITS = 18
_STEM_BITS = 40


def work_urls(numbers: npt.ArrayLike) -> pa.Array:
    return pc.binary_replace_slice(pa.array(ints(numbers)).cast(pa.string()), 0, 0, WORK_PREFIX)


def work_numbers(urls: pa.Array | pa.ChunkedArray) -> Ints:
    """Whatever is not a work's ID gives `FIRST_TEXT_KEY` or more."""
    return id_keys(urls, "works")


def id_keys(ids: pa.Array | pa.ChunkedArray | Sequence[str], dataset: str) -> Ints:
    texts = as_strings(ids)
    if dataset in LETTERS:
        keys = numbers_after(OPENALEX + LETTERS[dataset], texts)
    else:
        keys = np.full(len(texts), NO_KEY)
    if len(rest := _unread(texts, keys)):
        shorts = [short_id(text) for text in texts.take(rest).to_pylist()]
        keys[rest] = text_keys(shorts)
        if dataset in LETTERS:
            for row, short in zip(rest, shorts, strict=True):
                if (parsed := parse_id(short)) and parsed[0] == dataset:
                    keys[row] = int(parsed[1][1:])
    return keys


def pmid_keys(pmids: pa.Array) -> Ints:
    keys = numbers_after(PMID_PREFIX, pmids)
    if len(rest := _unread(pmids, keys)):
        keys[rest] = [parse_pmid(text, bare=True) or NO_KEY for text in pmids.take(rest).to_pylist()]
    return keys


def doi_keys(dois: pa.Array) -> Ints:
    """The `text_keys` of each `bare_doi`."""
    lowered = pc.ascii_lower(dois)
    starts, ends, data = _buffers(lowered)
    usual = flags(pc.starts_with(lowered, f"{DOI_PREFIX}10."))
    if data.max(initial=0) > 127:
        usual &= flags(pc.string_is_ascii(lowered))
    rows = np.flatnonzero(usual)
    rows = rows[data[ends[rows] - 1] > ord(" ")]
    keys = np.full(len(dois), NO_KEY)
    keys[rows] = _hashes(data, starts[rows] + len(DOI_PREFIX), ends[rows])
    if len(rest := _unread(dois, keys)):
        keys[rest] = text_keys([bare_doi(text) for text in dois.take(rest).to_pylist()])
    return keys


def stem_keys(stems: pa.Array) -> Ints:
    """Short hashes of the stems of titles. They only propose works, whose titles are then compared."""
    keys = text_keys(stems)
    return np.where(keys == NO_KEY, NO_KEY, keys & ((1 << _STEM_BITS) - 1))


def text_keys(texts: pa.Array | Sequence[str]) -> Ints:
    starts, ends, data = _buffers(strings := as_strings(texts))
    if not strings.null_count:
        return _hashes(data, starts, ends)
    keys, valid = np.full(len(strings), NO_KEY), flags(strings.is_valid())
    keys[valid] = _hashes(data, starts[valid], ends[valid])
    return keys


def numbers_after(prefix: str, texts: pa.Array) -> Ints:
    """The number in each text that is just `prefix` and digits with no leading zero; otherwise `NO_KEY`."""
    starts, ends, data = _buffers(texts)
    digits = ends - starts - len(prefix)
    usual = flags(pc.starts_with(texts, prefix)) & (digits > 0) & (digits <= _MOST_DIGITS)
    if not usual.any():
        return np.full(len(texts), NO_KEY)
    usual &= data.take(starts + len(prefix), mode="clip") > ord("0")  # Arrow would also read -1, 01 and 0x1
    bounds = np.empty(2 * len(texts) + 1, np.int32)
    bounds[:-1:2], bounds[1::2], bounds[-1] = starts, np.minimum(starts + len(prefix), ends), ends[-1]

    def tails() -> pa.Array:
        """The same bytes as twice as many strings, of which the prefixes are null. Nothing is copied."""
        valid = np.zeros(2 * len(texts), bool)
        valid[1::2] = usual
        buffers = [np.packbits(valid, bitorder="little"), bounds, data]
        return pa.Array.from_buffers(pa.binary(), len(valid), [pa.py_buffer(buffer) for buffer in buffers])

    try:
        numbers = tails().cast(pa.int64())
    except pa.ArrowInvalid:
        usual &= flags(pc.match_substring_regex(tails(), "^[0-9]+$"))[1::2]
        numbers = tails().cast(pa.int64())
    return np.where(usual, np.frombuffer(numbers.buffers()[1], np.int64)[1 : 2 * len(texts) : 2], NO_KEY)


def as_strings(texts: pa.Array | pa.ChunkedArray | Sequence[str]) -> pa.Array:
    if isinstance(texts, pa.ChunkedArray):
        texts = texts.combine_chunks()
    return texts.cast(pa.string()) if isinstance(texts, pa.Array) else pa.array(texts, pa.string())


def flags(booleans: pa.Array) -> Mask:
    """A writable mask, in which null is false. Arrow's own conversion is ten times slower."""
    if not len(booleans):
        return np.zeros(0, bool)
    valid, values = booleans.buffers()
    bits = np.frombuffer(values, np.uint8)[: (size := (booleans.offset + len(booleans) + 7) // 8)]
    if booleans.null_count:
        bits = bits & np.frombuffer(valid, np.uint8)[:size]
    return np.unpackbits(bits, bitorder="little")[booleans.offset :][: len(booleans)].view(bool)


def _unread(texts: pa.Array, keys: Ints) -> Ints:
    unread = keys == NO_KEY
    return np.flatnonzero(unread & flags(texts.is_valid()) if texts.null_count else unread)


def _buffers(texts: pa.Array) -> tuple[npt.NDArray[np.int32], npt.NDArray[np.int32], npt.NDArray[np.uint8]]:
    """Where each string starts and ends, and their bytes."""
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets if len(texts) else bytes(4), np.int32)
    bounds = bounds[texts.offset :][: len(texts) + 1] if len(texts) else bounds
    return bounds[:-1], bounds[1:], np.frombuffer(data or b"", np.uint8)[: bounds[-1]]


def scramble(words: npt.NDArray[np.uint64]) -> npt.NDArray[np.uint64]:
    """SplitMix64's mixing step, in place."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words ^= words >> shift
        words *= np.uint64(factor)
    words ^= words >> 31
    return words


def _hashes(data: npt.NDArray[np.uint8], starts: npt.ArrayLike, ends: npt.ArrayLike) -> Ints:
    """Each string's length and eight-byte words, scrambled together. Arrow has no hash of its own."""
    words = np.ndarray(len(data) + 1, "<u8", np.concatenate([data, np.zeros(8, np.uint8)]).data, 0, (1,))
    at, left = ints(starts), ints(ends) - ints(starts)
    hashes = np.empty(len(at), np.uint64)
    state, rows = left.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15), np.arange(len(at))
    while len(rows):
        word, ending = words[at], left.min() <= 8
        if ending:
            word <<= ((8 - np.minimum(left, 8)) * 8).view(np.uint64)  # drops the next string's bytes
        state ^= word
        scramble(state)
        at, left = at + 8, left - 8
        if ending:
            hashes[rows] = state
            more = np.flatnonzero(left > 0)
            state, rows, at, left = state[more], rows[more], at[more], left[more]
    return (hashes >> 3).view(np.int64) | FIRST_TEXT_KEY
