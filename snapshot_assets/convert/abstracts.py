"""The `abstract` column: plain text from `abstract_inverted_index`."""

import json
import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from snapshot_assets.convert.choose_reader import strict_reader

GROWTH, LEEWAY = 8, 4096
"""An abstract is at most that many times its index, plus the leeway. An index can repeat a long word
without end, and the size of a block must follow from that of its source."""
MOST_POSITIONS = 1 << 20

_BLANKS = re.compile(r'("(?:[^"\\]|\\.)*+")|[ \t\r\n]+')
_SURROGATE = re.compile("[\ud800-\udfff]")
_TEXTS = pa.schema([("", pa.string())])


class Abstracts(NamedTuple):
    indexes: pa.Array
    texts: pa.Array


def read_abstract(source: str) -> tuple[str, str | None]:
    """An index in any form that OpenAlex has used, as compact JSON text and as an abstract.

    Text that is no index is returned as it is, with no abstract.
    """
    if source.count(",") > MOST_POSITIONS:
        return source, None
    try:
        # Tuples of pairs, because words can repeat as keys.
        pairs = json.loads(source, object_pairs_hook=tuple)
        if isinstance(pairs, tuple) and isinstance(inner := dict(pairs).get("InvertedIndex"), tuple | str):
            pairs = json.loads(inner, object_pairs_hook=tuple) if isinstance(inner, str) else inner
    except (ValueError, RecursionError):
        return source, None
    if not isinstance(pairs, tuple):
        return source, None
    placed = [(p, word) for word, places in pairs if type(places) is list for p in places if type(p) is int]
    placed.sort(key=lambda pair: pair[0])
    words = [word for _, word in placed]
    compact = _BLANKS.sub(r"\1", source) if re.search(r"\s", source) else source
    fits = sum(map(len, words)) + len(words) <= GROWTH * len(compact) + LEEWAY
    text = " ".join(words) if words and fits else None
    return compact, text and _SURROGATE.sub("\ufffd", text)


def read_spans(
    data: bytes | pa.Buffer, starts: np.ndarray, limits: np.ndarray
) -> tuple[Abstracts, np.ndarray]:
    """The plain indexes that begin at `starts`, and where each ends. Others are null, and end at -1."""
    from snapshot_assets.convert.kernels.abstract import MOST_GROWTH, read_indexes
    from snapshot_assets.core.pointers import SLACK

    room = int((limits - starts).sum())
    ends, offsets = np.empty_like(starts), np.zeros(len(starts) + 1, np.int32)
    indexes = np.empty(room + SLACK, np.uint8)
    texts = np.empty(MOST_GROWTH * room + 8 * len(starts) + SLACK, np.uint8)
    source = np.frombuffer(data, np.uint8)
    source.flags.writeable = False  # one signature to compile
    size = read_indexes(source, starts, limits, ends, offsets, indexes, texts)
    read = ends >= 0
    parsed = strict_reader(_TEXTS, compiled=True).read(pa.py_buffer(texts[:size])).column(0).combine_chunks()
    copied = pa.py_buffer(indexes[: offsets[-1]].copy())
    valid = pa.py_buffer(np.packbits(read, bitorder="little"))
    compact = pa.StringArray.from_buffers(len(starts), pa.py_buffer(offsets), copied, valid)
    return Abstracts(compact, parsed), ends


def read_column(sources: pa.Array, compiled: bool) -> Abstracts:
    """From indexes held as text. The kernel takes what it can, and Python the rest."""
    nothing = pa.nulls(len(sources), pa.string())
    found = Abstracts(nothing, nothing)
    left = sources.is_valid().to_numpy(zero_copy_only=False)
    if compiled and left.any():
        _, offsets, data = sources.buffers()
        bounds = np.frombuffer(offsets, np.int32)[sources.offset :][: len(sources) + 1].astype(np.int64)
        try:
            found, ends = read_spans(data, bounds[:-1], bounds[1:])
            left = left & (ends != bounds[1:])
        except pa.ArrowInvalid:
            pass  # a bad escape in some word
    if not left.any():
        return found
    mask = pa.array(left)
    rest = zip(*map(read_abstract, sources.filter(mask).to_pylist()), strict=True)
    return Abstracts(
        *(
            pc.replace_with_mask(old, mask, pa.array(new, pa.string()))
            for old, new in zip(found, rest, strict=True)
        )
    )
