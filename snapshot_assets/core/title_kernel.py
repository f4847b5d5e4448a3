"""`title_stem` for the hundreds of millions of titles in an index, at the speed of reading their bytes."""

import functools

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from snapshot_assets.core.pointers import Array, address, kernel, pointer
from snapshot_assets.core.titles import (
    LABEL_STARTS,
    LONGEST_STEM,
    MARKUP,
    NOT_IN_A_STEM,
    SHORTEST_STEM,
    STEM_LETTERS,
    plain_character,
)

_WIDTH = 8
_LABEL_WORDS = tuple(np.frombuffer(b"".join(LABEL_STARTS), np.uint32).tolist())
_DROP, _BREAK, _DASH, _LEAVE = range(4)
"""What a byte does, where it does not stand for itself."""


def simple_stems(titles: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The stems, and a mask of the titles that it left alone, for markup, a label or a rare character."""
    _, offsets, data = titles.buffers()
    bounds = np.frombuffer(offsets or bytes(4), np.int32)[titles.offset :][: len(titles) + 1]
    out = np.empty(len(titles) * LONGEST_STEM * 4, np.uint8)
    ends, left = np.zeros(len(titles) + 1, np.int32), np.zeros(len(titles), bool)
    _stems(np.frombuffer(bytes(1) if data is None else data, np.uint8), bounds, *_tables(), out, ends, left)
    valid = np.packbits((ends[1:] > ends[:-1]) & titles.is_valid().to_numpy(False), bitorder="little")
    buffers = [pa.py_buffer(part) for part in (valid, ends, out[: ends[-1]])]
    return pa.Array.from_buffers(pa.string(), len(titles), buffers), pa.array(left)


@functools.cache
def _tables() -> tuple[npt.NDArray[np.uint8], npt.NDArray[np.uint8], int, int]:
    """The plain form of each character below U+10000, and what each byte of a plain title does."""
    actions = np.arange(256, dtype=np.uint8)
    for code in range(128):
        letter = bytes([code]).lower().translate(STEM_LETTERS, NOT_IN_A_STEM)
        actions[code] = _BREAK if letter == b":" else letter[0] if letter else _DROP
    actions[list(MARKUP.encode())], actions[ord("-")] = _LEAVE, _DASH
    forms = (
        chr(code) if 0x4E00 <= code < 0xA000 or 0xAC00 <= code < 0xD7A4 else plain_character(chr(code))
        for code in range(0x10000)
    )
    plain = np.array([text if len(text := form.encode()) < _WIDTH else b"<" for form in forms], f"S{_WIDTH}")
    return plain.view(np.uint8), actions, SHORTEST_STEM, LONGEST_STEM


@kernel
def _stems(
    data: Array,
    bounds: Array,
    plain: Array,
    actions: Array,
    shortest: int,
    longest: int,
    out: Array,
    ends: Array,
    left: Array,
) -> None:
    size, text = 0, pointer(address(data), np.uint8)
    for row in range(len(left)):
        at, end = np.int64(bounds[row]), bounds[row + 1]
        letters, previous, queued = 0, 0, 0
        while queued or at < end:
            if queued:  # the rest of a character's plain form
                byte = plain[np.uint64(queued)]
                queued = queued + 1 if byte else 0
                if not byte:
                    continue
            else:
                first, before = at, size
                while at < end and size - before < longest - letters:  # ordinary ASCII, which is most
                    action = actions[text[at]]
                    if np.uint8(action - 1) < _LEAVE or text[at] >= 0x80:
                        break
                    out[np.uint64(size)] = action
                    size += action != _DROP
                    at += 1
                letters += size - before
                previous = text[at - 1] if at > first else previous
                if at == end:
                    break
                byte = data[np.uint64(at)]
                at += 1
                if byte >= 0xC0:
                    more = 1 if byte < 0xE0 else 2
                    if byte >= 0xF0 or at + more > end:
                        left[row] = True
                        break
                    code = int(byte & (0x3F >> more))
                    for _ in range(more):
                        code = code << 6 | data[at] & 0x3F
                        at += 1
                    queued = code * _WIDTH
                    continue
            action = actions[byte]
            if _DROP < action <= _LEAVE:
                left[row] = action == _LEAVE
                if left[row] or (letters >= shortest and (action == _BREAK or previous == 32)):
                    break
            else:  # vowels come at random, so they are written and overwritten rather than branched on
                letters += (action != _DROP) & (byte & 0xC0 != 0x80)
                if letters > longest:
                    break
                out[np.uint64(size)] = action
                size += action != _DROP
            previous = byte
        if size - ends[row] >= 4 and pointer(address(out) + ends[row], np.uint32)[0] in _LABEL_WORDS:
            left[row] = True
        ends[row + 1] = size
