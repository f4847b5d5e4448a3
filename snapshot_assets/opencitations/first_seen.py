"""Remembers where each row or identifier was first seen, in about 30 bytes however long it is."""

import secrets

import numpy as np
import polars as pl
from numpy.typing import NDArray

from snapshot_assets.core.errors import LimitError

Digests = NDArray[np.uint64]
"""One row of two halves for each text."""

FREE = np.iinfo(np.uint32).max
REHASH_STEP = 1 << 16
FIRST_CAPACITY = 2_000_000


class FirstSeen:
    """A hash table of 128-bit digests, filled a block at a time.

    Two of a billion different texts share a digest with a chance of about 1e-21. At 64 bits it would be 3%.
    """

    def __init__(self, capacity: int = FIRST_CAPACITY) -> None:
        # Fresh seeds, so that no input collides twice.
        self._seeds = (secrets.randbits(64), secrets.randbits(64))
        self._digests: Digests = np.empty((0, 2), np.uint64)
        self._slots = np.empty(0, np.uint32)
        self.count = 0
        self._grow(capacity)

    def digest(self, texts: pl.Series) -> Digests:
        """Any thread may call this."""
        return np.column_stack([texts.hash(seed).to_numpy() for seed in self._seeds])

    def add(self, digests: Digests) -> NDArray[np.uint32]:
        """Number these texts from `count` on, and return for each the number of the first that equals it."""
        start, end = self.count, self.count + len(digests)
        if end > len(self._digests):
            self._grow(end)
        self._digests[start:end] = digests
        self.count = end
        return self._place(start, end)

    def _grow(self, needed: int) -> None:
        if needed >= FREE:
            raise LimitError(f"The input has over {FREE:,} rows or identifiers. Preprocess it in parts.")
        capacity = 1 << needed.bit_length()
        self._slots = np.empty(0, np.uint32)  # frees the old table before the digests are copied
        digests = np.empty((capacity, 2), np.uint64)
        digests[: self.count] = self._digests[: self.count]
        self._digests = digests
        self._slots = np.full(2 * capacity, FREE, np.uint32)
        for start in range(0, self.count, REHASH_STEP):
            self._place(start, min(start + REHASH_STEP, self.count))

    def _place(self, start: int, end: int) -> NDArray[np.uint32]:
        """Linear probing for all texts at once. Equal ones probe in step, and the earliest gets the slot."""
        first = np.empty(end - start, np.uint32)
        waiting, digests = np.arange(start, end, dtype=np.uint32), self._digests[start:end]
        slots = digests[:, 0].astype(np.int64)
        while len(waiting):
            slots &= len(self._slots) - 1
            free = np.flatnonzero(self._slots.take(slots) == FREE)
            np.minimum.at(self._slots, slots.take(free), waiting.take(free))
            owners = self._slots.take(slots)
            first[waiting - start] = owners
            differences = self._digests.take(owners, axis=0) ^ digests
            others = np.flatnonzero(differences[:, 0] | differences[:, 1])
            waiting, digests, slots = (
                waiting.take(others),
                digests.take(others, axis=0),
                slots.take(others) + 1,
            )
        return first
