"""Sorting and grouping of non-negative int64 arrays."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import numpy.typing as npt

Ints = npt.NDArray[np.int64]
Mask = npt.NDArray[np.bool_]

_PACKED_BITS = 62
_LEAST_NORMAL_FLOAT = 1 << 52


def ints(values: npt.ArrayLike) -> Ints:
    return np.asarray(values, np.int64)


def joined(arrays: Iterable[Ints]) -> Ints:
    return np.concatenate([ints([]), *arrays])


def firsts(*columns: Ints) -> Mask:
    """Which rows of sorted columns differ from the row before."""
    mask = np.ones(len(columns[0]), bool)
    np.not_equal(columns[0][1:], columns[0][:-1], out=mask[1:])
    for column in columns[1:]:
        mask[1:] |= column[1:] != column[:-1]
    return mask


def distinct(values: npt.ArrayLike) -> Ints:
    ordered = np.sort(ints(values))
    return ordered[firsts(ordered)]


def among(values: Ints, ordered: Ints) -> Mask:
    """Which values occur in a sorted array."""
    if not len(ordered):
        return np.zeros(len(values), bool)
    return np.asarray(ordered.take(ordered.searchsorted(values), mode="clip") == values)


def ranges(starts: Ints, counts: Ints) -> Ints:
    """`range(start, start + count)` for each pair, end to end."""
    return ints(np.repeat(starts - (counts.cumsum() - counts), counts) + np.arange(counts.sum()))


def spread(ordered: Ints, bounds: Ints) -> Iterator[tuple[int, slice]]:
    """Each interval between ascending `bounds` that holds sorted values, and which values those are."""
    for number, (start, end) in enumerate(pairwise(ordered.searchsorted(bounds).tolist())):
        if start < end:
            yield number, slice(start, end)


def sort_pairs(keys: Ints, values: Ints) -> tuple[Ints, Ints]:
    """Sort by key. Pairs that share a key come in the order of their values, or else as they were given.

    NumPy sorts one array several times faster than it finds an order, so each pair is packed into one word.
    """
    if not len(keys):
        return keys, values
    lowest = int(keys.min())
    key_bits, value_bits = (int(keys.max()) - lowest).bit_length(), int(values.max()).bit_length()
    if key_bits + value_bits <= _PACKED_BITS:
        keys, values = _sort_packed(keys - lowest, values, value_bits)
        keys += lowest
        return keys, values
    if (least := int(values.min())) and key_bits + (int(values.max()) - least).bit_length() <= _PACKED_BITS:
        keys, values = sort_pairs(keys, values - least)
        return keys, values + least
    index_bits = len(keys).bit_length()
    leading = keys - lowest
    leading >>= max(0, key_bits + index_bits - _PACKED_BITS)
    order = _sort_packed(leading, np.arange(len(keys)), index_bits)[1]
    keys = keys[order]
    if (keys[1:] < keys[:-1]).any():  # ties in the leading bits, which a stable sort mends in one pass
        mended = keys.argsort(kind="stable")
        keys, order = keys[mended], order[mended]
    return keys, values[order]


def _sort_packed(scratch: Ints, values: Ints, value_bits: int) -> tuple[Ints, Ints]:
    """Positive floats are ordered as their bits are, and most processors sort floats a third faster."""
    scratch <<= value_bits
    scratch |= values
    scratch += _LEAST_NORMAL_FLOAT
    scratch.view(np.float64).sort()
    scratch -= _LEAST_NORMAL_FLOAT
    values = scratch & ((1 << value_bits) - 1)
    scratch >>= value_bits
    return scratch, values


def distinct_pairs(keys: Ints, values: Ints) -> tuple[Ints, Ints]:
    """Each pair once, sorted by key and then by value."""
    keys, values = sort_pairs(keys, values)
    same_key = keys[1:] == keys[:-1]
    if not (same_key & (values[1:] <= values[:-1])).any():
        return keys, values
    if (same_key & (values[1:] < values[:-1])).any():
        values, keys = sort_pairs(values, keys)
        keys, order = sort_pairs(keys, np.arange(len(keys)))
        values = values[order]
    keep = firsts(keys, values)
    return keys[keep], values[keep]
