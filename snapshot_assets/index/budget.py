"""How many threads a build uses, and how much each holds."""

from dataclasses import dataclass

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.machine import usable_cores, usable_memory_mb

BASE_MB = 200
WORKER_MB = 350
"""The least memory that earns a worker."""
RANGE_SIZES = (1 << 18, 1 << 24)
"""The fewest and the most keys that are merged at once."""
_KEYS_A_VISIT = 4096
_BYTES_A_KEY = 96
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
            raise InputError("workers and max_memory_mb must be at least 1.")
        memory_mb = memory_mb or default_memory_mb()
        return cls(max(1, min(workers or usable_cores(), (memory_mb - BASE_MB) // WORKER_MB)), memory_mb)

    def range_size(self, keys: int, shards: int) -> int:
        """It fits, and gives each worker several. Each visits every shard, so it grows with them."""
        best = _KEYS_A_VISIT * max(shards, 400)
        fitting = ((self.memory_mb - BASE_MB) << 20) // (self.workers * _BYTES_A_KEY)
        return max(RANGE_SIZES[0], min(RANGE_SIZES[1], best, fitting, keys // (2 * self.workers)))
