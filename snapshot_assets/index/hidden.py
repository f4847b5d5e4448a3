"""The rows that do not count: superseded, deleted and merged records, and those without an ID."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from snapshot_assets.core.arrays import Ints, Mask, ints
from snapshot_assets.index.catalog import IndexedFile

_AT_ONCE = 1 << 22


class HiddenRows:
    """A bit for each position."""

    def __init__(self, files: Sequence[IndexedFile]) -> None:
        self._bases = ints([0, *(file.rows for file in files)]).cumsum()
        self._bits = np.zeros(self._bases[-1] // 8 + 1, np.uint8)

    def add(self, positions: Ints) -> None:
        np.bitwise_or.at(self._bits, positions >> 3, (1 << (positions & 7)).astype(np.uint8))

    def between(self, start: int, end: int) -> Mask:
        """Which of the positions from `start` up to `end` are hidden."""
        bits = np.unpackbits(self._bits[start // 8 : end // 8 + 1], bitorder="little")
        return bits[start % 8 :][: end - start].view(bool)

    def write(self, path: Path) -> None:
        """As Parquet, which the views read."""
        schema = pa.schema({"place": pa.int64()})
        with pq.ParquetWriter(path, schema, use_dictionary=False, compression="zstd") as writer:
            for start in range(0, self._bases[-1], _AT_ONCE):
                if len(positions := np.flatnonzero(self.between(start, start + _AT_ONCE)) + start):
                    numbers = self._bases.searchsorted(positions, "right") - 1
                    writer.write_table(pa.table([numbers << 32 | (positions - self._bases[numbers])], schema))

    def read(self, path: Path) -> Self:
        with pq.ParquetFile(path) as file:
            for batch in file.iter_batches():
                places = batch["place"].to_numpy()
                self.add(self._bases[places >> 32] + (places & 0xFFFFFFFF))
        return self
