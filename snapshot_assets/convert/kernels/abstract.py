"""The compiled loop that turns plain inverted indexes, `{"word":[0,5],…}`, into text.

It declines anything else, and leaves escapes as they are for the JSON parser that reads its output.
"""

import numpy as np

from snapshot_assets.core.pointers import (
    Array,
    Pointer,
    address,
    copy,
    kernel,
    place_of,
    pointer,
    step,
    trailing_zeros,
)

QUOTE, BACKSLASH, COMMA, COLON, SPACE, ZERO, NEWLINE = b'"\\,: 0\n'
OPEN, CLOSE, OPEN_LIST, CLOSE_LIST = b"{}[]"
MOST_WORDS = 1 << 16
MOST_GROWTH = 2
"""It declines a text of more than this many times its index, so the size of its output is known."""
_ONES = 0x0101010101010101
_HEAD = np.frombuffer(b'{"":"', np.uint8)


@step
def _skip_blanks(data: Pointer, at: int, end: int) -> int:
    while at < end and data[at] <= SPACE and (data[at] == SPACE or data[at] in (9, 10, 13)):
        at += 1
    return at


@step
def _copy_plain(data: Pointer, at: int, end: int, out: Pointer, size: int) -> int:
    """Copies a word eight bytes at a time, up to a quote or a backslash. Returns how many are the word's."""
    done = 0
    while at + done + 8 <= end:
        eight = pointer(place_of(data, at + done), np.int64)[0]
        pointer(place_of(out, size + done), np.int64)[0] = eight
        quotes, backslashes = eight ^ QUOTE * _ONES, eight ^ BACKSLASH * _ONES
        zero_bytes = ((quotes - _ONES) & ~quotes | (backslashes - _ONES) & ~backslashes) & _ONES << 7
        if zero_bytes:
            return done + int(trailing_zeros(zero_bytes) >> 3)
        done += 8
    return done


@step
def _read_index(data: Pointer, at: int, end: int, out: Pointer, size: int, words: Pointer) -> tuple[int, ...]:
    """Copy one index to `out` without blanks, and note in `words` where each position's word is in it.

    Returns where it ends in `data` (-1 to decline), the new size of `out`, the positions touched,
    and the length of the text.
    """
    used = length = 0
    if at >= end or data[at] != OPEN:
        return -1, size, used, length
    while data[at] != CLOSE:
        out[size] = data[at]
        size += 1
        at = _skip_blanks(data, at + 1, end)
        if at >= end or data[at] != QUOTE:
            return -1, size, used, length
        out[size] = QUOTE
        size += 1
        at += 1
        first, plain = size, _copy_plain(data, at, end, out, size)
        at, size = at + plain, size + plain
        while at < end - 1 and data[at] != QUOTE:
            if data[at] == BACKSLASH:
                out[size] = BACKSLASH
                size += 1
                at += 1
            out[size] = data[at]
            size += 1
            at += 1
        last = size
        for expected in (QUOTE, COLON, OPEN_LIST):
            if at >= end or data[at] != expected:
                return -1, size, used, length
            out[size] = expected
            size += 1
            at = _skip_blanks(data, at + 1, end)
        closed = False
        while not closed:
            position, start = 0, at
            while at < end and ZERO <= data[at] <= ZERO + 9 and position < MOST_WORDS:
                position = position * 10 + data[at] - ZERO
                out[size] = data[at]
                size += 1
                at += 1
            padded = at - start > 1 and data[start] == ZERO
            if at == start or padded or position >= MOST_WORDS or words[2 * position]:
                return -1, size, used, length
            words[2 * position], words[2 * position + 1] = first, last - first
            used, length = max(used, position + 1), length + last - first + 1
            at = _skip_blanks(data, at, end)
            if at >= end or (data[at] != COMMA and data[at] != CLOSE_LIST):
                return -1, size, used, length
            closed = data[at] == CLOSE_LIST
            out[size] = data[at]
            size += 1
            at = _skip_blanks(data, at + 1, end)
        if at >= end or (data[at] != COMMA and data[at] != CLOSE):
            return -1, size, used, length
    out[size] = CLOSE
    return at + 1, size + 1, used, length


@step
def _write_text(texts: int, size: int, indexes: int, words: Pointer, used: int) -> int:
    out = pointer(texts, np.uint8)
    for byte in _HEAD:
        out[size] = byte
        size += 1
    for position in range(used):
        first, length = words[2 * position], words[2 * position + 1]
        if first:
            copy(texts + size, indexes + first, length)
            size += length + 1
            out[size - 1] = SPACE
    out[size - 1] = QUOTE
    return size


@kernel
def read_indexes(
    data: Array, starts: Array, limits: Array, ends: Array, offsets: Array, indexes: Array, texts: Array
) -> int:
    """Read the index at each of `starts`. Fills `ends` (-1 where declined), `indexes` with its `offsets`,
    and `texts` with a line for each: `{"":"the abstract"}`, or `{}`. Returns the size of `texts`."""
    table = np.zeros(2 * MOST_WORDS, np.int32)
    source, compact = pointer(address(data), np.uint8), pointer(address(indexes), np.uint8)
    words, size, text_size = pointer(address(table), np.int32), 0, 0
    for row in range(len(starts)):
        end, grown, used, length = _read_index(source, starts[row], limits[row], compact, size, words)
        ends[row] = end if length <= MOST_GROWTH * (grown - size) else -1
        if ends[row] >= 0:
            size = grown
            text_size = _write_text(address(texts), text_size, address(indexes), words, used)
        else:
            texts[text_size], text_size = OPEN, text_size + 1
        texts[text_size], texts[text_size + 1], text_size = CLOSE, NEWLINE, text_size + 2
        table[: 2 * used] = 0
        offsets[row + 1] = size
    return text_size
