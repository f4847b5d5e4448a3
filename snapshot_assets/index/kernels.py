"""Compiled forms of the steps that a large build spends most on. Each gives what NumPy's form gives."""

import numpy as np

from snapshot_assets.core.pointers import Array, address, kernel, pointer, step
from snapshot_assets.index.keys import scramble

PREFIX_SIZES = range(8, 33)
"""Four words cover such a prefix, and a word that ends in a digit starts within its own text."""
_ONES = 0x0101010101010101
_scramble = step(scramble)


@step
def _word(place: int) -> int:
    return pointer(place, np.int64)[0]  # type: ignore[no-any-return]


@kernel
def read_numbers(
    prefix: Array, starts: Array, ends: Array, data: Array, longest: int, numbers: Array
) -> None:
    """Fill in `numbers` for texts that are `prefix` and at most `longest` digits, with no leading zero."""
    skip, lead, texts = len(prefix), address(prefix), address(data)
    for row in range(len(numbers)):
        start, end = texts + starts[row], texts + ends[row]
        left = end - start - skip
        if not 0 < left <= longest:
            continue
        wrong = np.int64(pointer(start, np.uint8)[skip] == ord("0"))
        for place in (0, min(8, skip - 8), min(16, skip - 8), skip - 8):
            wrong |= _word(start + place) ^ _word(lead + place)
        number, scale = 0, 1
        while left > 0:
            word = (_word(end - 8) ^ ord("0") * _ONES) & -1 << 8 * max(0, 8 - left)
            digits = word & 15 * _ONES
            wrong |= (word | digits + 6 * _ONES) & ~(15 * _ONES)
            digits = (digits * (10 << 8 | 1) >> 8) & 0x00FF00FF00FF00FF
            digits = (digits * (100 << 16 | 1) >> 16) & 0x0000FFFF0000FFFF
            number += (digits * (10_000 << 32 | 1) >> 32) * scale
            end, left, scale = end - 8, left - 8, scale * 10**8
        if not wrong:
            numbers[row] = number


@kernel
def mix_in(padded: Array, starts: Array, sizes: Array, hashes: Array) -> None:
    """Scramble each text's words into its hash."""
    for row in range(len(hashes)):
        state = hashes[row]
        for done in range(0, max(1, sizes[row]), 8):
            surplus = 4 * max(0, done + 8 - sizes[row])  # in two halves, since 64 is too far for one shift
            word = _word(address(padded) + starts[row] + done) << surplus << surplus
            state = _scramble(state ^ np.uint64(word))
        hashes[row] = state


@kernel
def fill_groups(blocks: Array, bases: Array, width: int, packed: Array) -> None:
    """Write the groups of each block. A write can reach seven bytes beyond the last."""
    groups = blocks.shape[1] // 8
    for number in range(len(blocks)):
        values, base = pointer(address(blocks) + number * blocks.strides[0], np.int64), bases[number]
        start = address(packed) + number * packed.strides[0] + 8
        for group in range(groups):
            word = 0
            for lane in range(8):
                value, shift = values[lane * groups + group] - base, lane * width & 7
                word |= value << shift
                pointer(start + group * width + (lane * width >> 3), np.int64)[0] = word
                if shift + width >= 8:  # keep the bits of the byte that is not yet full
                    word = value >> min(63, ((shift + width) & ~7) - shift)


@kernel
def read_groups(packed: Array, width: int, blocks: Array) -> None:
    """Read whole blocks. A read can reach eight bytes beyond the last."""
    groups, mask = blocks.shape[1] // 8, ~(-1 << min(width, 63))
    for number in range(len(blocks)):
        start = address(packed) + number * (8 + groups * width)
        values, base = pointer(address(blocks) + number * blocks.strides[0], np.int64), _word(start)
        for lane in range(8):
            first, shift = start + 8 + (lane * width >> 3), lane * width & 7
            for group in range(groups):
                values[lane * groups + group] = (_word(first + group * width) >> shift & mask) + base
