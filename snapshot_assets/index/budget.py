"""How many threads a build uses, and how much each holds."""

import math
from dataclasses import dataclass

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.machine import usable_cores, usable_memory_mb
from snapshot_assets.core.remedies import option

BASE_MB = 200
WORKER_MB = 350
"""The least memory that earns a worker."""
SORT_SIZES = (1 << 18, 1 << 24)
"""The fewest and the most rows that are sorted at once."""
_USUAL_ROWS = 1 << 20
_ROWS_A_VISIT = 1 << 15
_BYTES_A_ROW = 96
"""A range can come out twice as large as planned, and if it is all one key, takes six words for each."""


def default_memory_mb() -> int:
    return min(3000, usable_memory_mb() // 2)


@dataclass(frozen=True)
class Budget:
    workers: int
    memory_mb: int

    @classmethod
    def of(cls, workers: int | None, memory_mb: int | None) -> "Budget":
        if any(value is not None and value < 1 for value in (workers, memory_mb)):
            raise InputError(f"{option('workers')} and {option('max_memory_mb')} must be at least 1.")
        memory_mb = memory_mb or default_memory_mb()
        return cls(max(1, min(workers or usable_cores(), (memory_mb - BASE_MB) // WORKER_MB)), memory_mb)

    def rows_at_once(self, total: int, row_bytes: int = _BYTES_A_ROW) -> int:
        """How many of so many rows a worker sorts at once.

        They fit, give each worker several turns, and grow with the total, as each range visits every run.
        """
        best = max(_USUAL_ROWS, math.isqrt(total * _ROWS_A_VISIT))
        fitting = ((self.memory_mb - BASE_MB) << 20) // (self.workers * row_bytes)
        return max(SORT_SIZES[0], min(SORT_SIZES[1], best, fitting, total // (2 * self.workers)))
