"""Which works exist and which cite which.

A work is known by its position in order of publication. Its ID, year and DOI follow from that and
the seed alone, so any file of a release can be made without the others.
"""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from snapshot_assets.synthetic.text import Ints, Random, fill, scatter

# As in OpenAlex, most IDs crowd into a few stretches. Each row: share of the works, first ID, last ID.
ID_STRETCHES = np.array(
    [
        (0.03, 2e6, 1.4e9),
        (0.42, 1.48e9, 2.2e9),
        (0.25, 2.2e9, 3.2e9),
        (0.18, 4.2e9, 4.42e9),
        (0.12, 6.6e9, 7.2e9),
    ]
)
CITATION_SKEW = 2.5
DANGLING_SHARE = 0.005
NEWEST_YEAR = 2025


@dataclass(frozen=True)
class SyntheticGraph:
    works: int
    seed: int = 0
    mean_references: float = 14

    @property
    def absent(self) -> int:
        """How many positions after the last work have an ID and no record."""
        return self.works // 100 + 10

    def positions(self, first_row: int, rows: int) -> Ints:
        """The works in a run of the release's rows. Old and new ones are mixed, as in a real file."""
        return _shuffled(np.arange(first_row, first_row + rows), self.works, 0.618, self.seed)

    def ids(self, positions: Ints) -> Ints:
        slots = self.works + self.absent
        shares, lowest, highest = ID_STRETCHES.T
        starts = ((np.cumsum(shares) - shares) * slots).astype(np.int64)
        steps = ((highest - lowest) // (shares * slots + 2)).astype(np.int64)
        slot = _shuffled(np.asarray(positions, np.int64), slots, 0.414, self.seed)
        stretch = sum((slot >= start).view(np.int8) for start in starts[1:])
        step = steps[stretch]
        origin = (lowest.astype(np.int64) - starts * steps)[stretch]
        return np.asarray(origin + slot * step + self.trait(slot, 0, step))

    def trait(self, positions: Ints, name: int, below: int | Ints) -> Ints:
        """A number that is the same for a work wherever it is asked for."""
        return scatter(positions, self.seed * 64 + name, below)

    def years(self, positions: Ints) -> Ints:
        age: Ints = np.clip(-14 * np.log((positions + 1) / self.works), 0, 125).astype(np.int64)
        return NEWEST_YEAR - age

    def dois(self, positions: Ints) -> pa.Array:
        """Bare DOIs. A fifth of the works have none."""
        publisher = self.trait(positions, 1, 1000) ** 3 // 100_000
        return fill(
            "10.<prefix>/j.<journal>.<year>.<serial>",
            prefix=pa.array(1000 + publisher, mask=self.trait(positions, 2, 5) == 0),
            journal=self.trait(positions, 3, 900) + 100,
            year=self.years(positions),
            serial=positions,
        )

    def pmids(self, positions: Ints) -> pa.Array:
        return pa.array(positions + 1000, mask=self.trait(positions, 4, 7) > 0)

    def references(self, positions: Ints, random: Random) -> tuple[Ints, Ints]:
        """How many works each cites, and their positions. A few dangle, and a list can name a work twice."""
        listed = random.random(len(positions)) < 0.6  # as in OpenAlex, many works list none
        counts = np.rint(random.gamma(2, self.mean_references / 1.2, len(positions))) * listed
        counts = np.minimum(counts.astype(np.int64), positions)
        citing = np.repeat(positions, counts)
        cited = (random.random(len(citing)) ** CITATION_SKEW * citing).astype(np.int64)
        dangling = random.integers(max(1, len(cited)), size=random.binomial(len(cited), DANGLING_SHARE))
        cited[dangling] = self.works + random.integers(self.absent, size=len(dangling))
        return counts, cited

    def expected_citations(self, positions: Ints) -> Ints:
        """About how often `references` names each work."""
        growth = (self.works / (positions + 0.3)) ** (1 - 1 / CITATION_SKEW) - 1
        return np.rint(np.maximum(growth, 0) * self.mean_references / (CITATION_SKEW - 1)).astype(np.int64)


def _shuffled(numbers: Ints, count: int, fraction: float, seed: int) -> Ints:
    """A permutation of range(count) that needs no table."""
    stride = int(count * fraction) + 1
    while math.gcd(stride, count) > 1:
        stride += 1
    stepped = numbers * stride + seed % count
    return stepped - stepped // count * count  # NumPy divides by a constant much faster than it takes `%`
