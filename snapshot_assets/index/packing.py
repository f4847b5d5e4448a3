"""Packs blocks of non-negative integers into as few bits as they need, and reads them at any row.

A block is its least value, in eight bytes, and then how far each of its values is above that, in `width`
bits. So its size tells its width, and eight values take `width` bytes.
"""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
import numpy.typing as npt

from snapshot_assets.core.arrays import Ints

BLOCK = 512
"""The values in a block."""
_BASE_BYTES = 8
_WIDEST_SHIFTED = 57
"""A value is read as the eight bytes that start with its first bit, which a wider one could overrun."""


def pack(values: Ints) -> npt.NDArray[np.uint8]:
    """A row of bytes for each block, all of one width. The last value fills the last block."""
    if short := -len(values) % BLOCK:
        values = np.append(values, np.full(short, values[-1]))
    blocks = values.reshape(-1, BLOCK)
    bases = blocks.min(axis=1)
    eights = (blocks - bases[:, None]).reshape(-1, 8)
    width = int(eights.max()).bit_length()
    width = 64 if width > _WIDEST_SHIFTED else width
    packed = np.empty((len(blocks), _BASE_BYTES + width * BLOCK // 8), np.uint8)
    packed[:, :_BASE_BYTES].view("<i8")[:, 0] = bases
    if width:
        words = np.empty((len(eights), -(-width // 8)), "<i8")
        word = eights[:, 0].copy()
        for lane in range(1, 8):
            number, shift = divmod(lane * width, 64)
            if shift:
                word |= eights[:, lane] << shift
            if not shift or shift + width > 64:
                words[:, number - (not shift)] = word
                word = eights[:, lane] >> (-shift % 64)
        words[:, -1] = word
        used = np.ndarray((len(blocks), BLOCK // 8), f"V{width}", words.data, 0, _strides(words.strides[0]))
        packed[:, _BASE_BYTES:].view(used.dtype)[:] = used
    return packed


def _strides(step: int) -> tuple[int, int]:
    return step * BLOCK // 8, step


def unpack(blocks: Sequence[bytes]) -> Ints:
    """A row of values for each block."""
    values, done = np.empty((len(blocks), BLOCK), np.int64), 0
    for size, alike in groupby(blocks, len):
        content, width = b"".join([*alike, bytes(8)]), (size - _BASE_BYTES) * 8 // BLOCK
        own = values[done : (done := done + (len(content) - 8) // size)]
        eights = own.reshape(len(own), -1, 8)
        for lane in range(8):
            start, shift = divmod(lane * width, 8)
            words = np.ndarray(eights.shape[:2], "<i8", content, _BASE_BYTES + start, (size, width))
            np.right_shift(words, shift, out=eights[:, :, lane])
        own &= (1 << min(width, 63)) - 1
        own += np.ndarray((len(own), 1), "<i8", content, 0, (size, 8))
    return values


def pick(blocks: Sequence[bytes], counts: Ints, places: Ints) -> Ints:
    """The values at these places within their blocks. `counts` says how many of them each block has."""
    content = b"".join([*blocks, bytes(8)])
    words = np.ndarray(len(content) - 7, "<i8", content, 0, (1,))
    sizes = np.fromiter(map(len, blocks), np.int64, len(blocks))
    starts, widths = sizes.cumsum() - sizes, (sizes - _BASE_BYTES) * 8 // BLOCK
    bits = places * widths.repeat(counts) + ((starts + _BASE_BYTES) * 8).repeat(counts)
    values: Ints = words[bits >> 3] >> (bits & 7)
    values &= ((1 << np.minimum(widths, 63)) - 1).repeat(counts)
    values += words[starts].repeat(counts)
    return values
