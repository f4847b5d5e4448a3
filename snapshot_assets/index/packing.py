"""Packs blocks of non-negative integers into as few bits as they need, and reads them at any row.

A block is its least value, in eight bytes, and then how far each of its values is above that, in `width`
bits. So its size tells its width. Its values are dealt to groups in turn, and the eight *lanes* of a group
take `width` bytes. That way one operation on a long stretch of values fills a lane of every group.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby, islice

import numpy as np
import numpy.typing as npt

from snapshot_assets.core.arrays import Ints

BLOCK = 512
"""The values in a block."""
SPARE_BYTES = 8
_BASE_BYTES = 8
_WIDEST_SHIFTED = 57
"""A value is read as the eight bytes that start with its first bit, which a wider one could overrun."""


def pack(values: Ints) -> npt.NDArray[np.uint8]:
    """A row of bytes for each block, all of one width. The last value fills the last block.

    Each row ends in `SPARE_BYTES` for the caller to fill.
    """
    if short := -len(values) % BLOCK:
        values = np.append(values, np.full(short, values[-1]))
    blocks = values.reshape(-1, BLOCK)
    bases = blocks.min(axis=1)
    width = int((blocks.max(axis=1) - bases).max()).bit_length()
    width = 64 if width > _WIDEST_SHIFTED else width
    packed = np.empty((len(blocks), _BASE_BYTES + width * BLOCK // 8 + SPARE_BYTES), np.uint8)
    packed[:, :_BASE_BYTES].view("<i8")[:, 0] = bases
    if width:
        lanes = np.subtract(blocks.reshape(len(blocks), 8, -1).swapaxes(0, 1), bases[:, None], order="C")
        words, word = np.empty((*lanes[0].shape, -(-width // 8)), "<i8"), lanes[0]
        for lane in range(1, 8):
            number, shift = divmod(lane * width, 64)
            if shift:
                word |= lanes[lane] << shift
            if not shift or shift + width > 64:
                words[..., number - (not shift)] = word
                word = lanes[lane] >> (-shift % 64)
        words[..., -1] = word
        groups = np.ndarray(word.shape, f"V{width}", words.data, 0, words.strides[:2])
        packed[:, _BASE_BYTES:-SPARE_BYTES].view(groups.dtype)[:] = groups
    return packed


def unpack(blocks: Sequence[memoryview]) -> Ints:
    """A row of values for each block."""
    values, done = np.empty((len(blocks), 8, BLOCK // 8), np.int64), 0
    for size, alike in groupby(blocks, len):
        for some in _at_once(alike):
            content, width = b"".join([*some, bytes(8)]), (size - _BASE_BYTES) * 8 // BLOCK
            own = values[done : done + len(some)]
            for lane in range(8):
                start = _BASE_BYTES + lane * width // 8
                own[:, lane] = np.ndarray(own[:, lane].shape, "<i8", content, start, (size, width))
            rows = own.reshape(len(own), BLOCK)
            if width % 8:
                rows >>= np.arange(8).repeat(BLOCK // 8) * width % 8
            rows &= (1 << min(width, 63)) - 1
            rows += np.ndarray((len(own), 1), "<i8", content, 0, (size, 8))
            done += len(own)
    return values.reshape(-1, BLOCK)


def _at_once(blocks: Iterator[memoryview]) -> Iterator[list[memoryview]]:
    """As many as stay in the processor's cache."""
    while some := list(islice(blocks, 128)):
        yield some


def pick(blocks: Sequence[memoryview], counts: Ints, places: Ints) -> Ints:
    """The values at these places within their blocks. `counts` says how many of them each block has."""
    content = b"".join([*blocks, bytes(8)])
    words = np.ndarray(len(content) - 7, "<i8", content, 0, (1,))
    sizes = np.fromiter(map(len, blocks), np.int64, len(blocks))
    starts, widths = sizes.cumsum() - sizes, (sizes - _BASE_BYTES) * 8 // BLOCK
    lanes, groups = places // (BLOCK // 8), places & (BLOCK // 8 - 1)
    bits = (groups * 8 + lanes) * widths.repeat(counts) + ((starts + _BASE_BYTES) * 8).repeat(counts)
    values: Ints = words[bits >> 3] >> (bits & 7)
    values &= ((1 << np.minimum(widths, 63)) - 1).repeat(counts)
    values += words[starts].repeat(counts)
    return values
