"""Sorting and grouping of non-negative int64 arrays."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import numpy.typing as npt

Ints = npt.NDArray[np.int64]
Mask = npt.NDArray[np.bool_]

_PACKED_BITS = 62
_FRACTION_BITS = 52
_LEAST_NORMAL_FLOAT = 1 << _FRACTION_BITS


def reuse_freed_memory() -> None:
    """Once glibc has seen so large a block freed, it reuses memory instead of asking for fresh pages."""
    np.empty(31 << 20, np.uint8)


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


def owners(counts: Ints, first: int = 0) -> Ints:
    """Each number from `first` on, as often as its count says. NumPy's `repeat` would stop other threads."""
    steps = np.bincount(counts.cumsum(), minlength=1)
    steps[0] += first
    return ints(steps.cumsum(out=steps)[:-1])


def sort_pairs(keys: Ints, values: Ints) -> tuple[Ints, Ints]:
    """Sort by key. Pairs that share a key come in the order of their values, or else as they were given.

    NumPy sorts one array several times faster than it finds an order, so each pair is packed into one word.
    """
    return _sort_packed(keys, values) or _sort_wide(keys, values)


def _sort_wide(keys: Ints, values: Ints) -> tuple[Ints, Ints]:
    """A stable sort of pairs that do not fit in a word."""
    leading = keys - keys.min()
    leading >>= max(0, int(leading.max()).bit_length() + len(keys).bit_length() - _PACKED_BITS)
    order = sort_pairs(leading, np.arange(len(keys)))[1]
    keys = keys[order]
    if (keys[1:] < keys[:-1]).any():  # ties in the leading bits, which a stable sort mends in one pass
        mended = keys.argsort(kind="stable")
        keys, order = keys[mended], order[mended]
    return keys, values[order]


def _sort_packed(keys: Ints, values: Ints, once: bool = False) -> tuple[Ints, Ints] | None:
    """None unless each pair fits in a word. With `once`, repeated pairs are dropped."""
    if not len(keys):
        return keys, values
    lowest, least, most = int(keys.min()), 0, int(values.max())
    room = min(_PACKED_BITS - (int(keys.max()) - lowest).bit_length(), _FRACTION_BITS)
    if most.bit_length() > room:
        least = int(values.min())
    if (value_bits := (most - least).bit_length()) > room:
        return None
    # Positive floats are ordered as their bits are, and most processors sort floats a third faster.
    lift = (_LEAST_NORMAL_FLOAT >> value_bits) - lowest
    words = keys + lift
    words <<= value_bits
    words |= values - least if least else values
    words.view(np.float64).sort()
    if once and not (new := firsts(words)).all():
        words = words[new]
    values = words & ((1 << value_bits) - 1)
    if least:
        values += least
    words >>= value_bits
    words -= lift
    return words, values


def distinct_pairs(keys: Ints, values: Ints) -> tuple[Ints, Ints]:
    """Each pair once, sorted by key and then by value."""
    if packed := _sort_packed(keys, values, once=True):
        return packed
    keys, values = _sort_wide(keys, values)
    if ((keys[1:] == keys[:-1]) & (values[1:] < values[:-1])).any():
        values, keys = sort_pairs(values, keys)
        keys, values = _sort_wide(keys, values)
    keep = firsts(keys, values)
    return (keys, values) if keep.all() else (keys[keep], values[keep])
