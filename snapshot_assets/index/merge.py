"""Merges the shards into tables. Which records count is settled here."""

from collections import Counter
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from snapshot_assets.core.arrays import Ints, Mask, firsts, ints, joined, owners
from snapshot_assets.index.budget import Budget
from snapshot_assets.index.catalog import IndexedFile, Part, Table
from snapshot_assets.index.hidden import HiddenRows
from snapshot_assets.index.keys import NO_KEY
from snapshot_assets.index.removals import Removals
from snapshot_assets.index.shards import keys_and_counts
from snapshot_assets.index.sorted_table import KeyedRows, write_part
from snapshot_assets.index.sorter import Sorter, batched
from snapshot_assets.index.tables import Shards


@dataclass(frozen=True)
class MergedStretch:
    """What came of one stretch of a table's keys."""

    parts: list[Part]
    keys: int
    counts: Counter[str] = field(default_factory=Counter)
    hidden: Ints = field(default_factory=lambda: ints([]))


class Merger:
    """The table of IDs settles which rows are hidden, so it is merged first."""

    def __init__(
        self,
        shards: Shards,
        files: Sequence[IndexedFile],
        removals: Removals,
        folder: Path,
        budget: Budget,
    ) -> None:
        self.shards, self.removals, self.folder, self.budget = shards, removals, folder, budget
        self.hidden = HiddenRows(files)

    def lengths(self, table: Table) -> list[int]:
        """How many keys each shard has for a table."""
        column = "id" if table is Table.IDS else table
        return [self.shards.file(number).length(column) for number in range(len(self.shards.parts))]

    def merge(self, table: Table) -> Generator[MergedStretch, None, None]:
        lengths = self.lengths(table)
        sorter = Sorter(self.folder, self.budget.workers, self.budget.rows_at_once(sum(lengths)))
        # The copies of an ID must meet, and are few. One work can have more citers than fit in memory.
        ids = table is Table.IDS
        finish = self._settle if ids else partial(self._store, table)
        return sorter.sort(
            list(batched(lengths, sorter.size)), partial(self._load, table), finish, whole_keys=ids
        )

    def _load(self, table: Table, batch: slice) -> KeyedRows:
        """The keys of some shards and their positions, without those that are hidden by now."""
        pairs = []
        for number, part in enumerate(self.shards.parts[batch], batch.start):
            keys, counts = keys_and_counts(self.shards.file(number).read, table)
            positions = owners(counts, part.first)
            if (hidden := self.hidden.between(part.first, part.last + 1)).any():
                shown = ~hidden[positions - part.first]
                keys, positions = keys[shown], positions[shown]
            pairs.append((keys, positions))
        return tuple(map(joined, zip(*pairs, strict=True)))

    def _store(self, table: Table, name: str, rows: KeyedRows) -> MergedStretch:
        counts = Counter(references=len(rows[0]) if table is Table.CITERS else 0)
        return MergedStretch(write_part(self.folder / f"{table}-{name}.part", rows), len(rows[0]), counts)

    def _settle(self, name: str, rows: KeyedRows) -> MergedStretch:
        keys, positions = rows
        newest, named = self._newest(keys, positions), keys != NO_KEY
        live = newest & named & ~self.removals.gone(keys)
        counts = Counter(
            records=int(live.sum()),
            superseded=int((named & ~newest).sum()),
            removed=int((named & newest & ~live).sum()),
            without_id=int((~named).sum()),
        )
        parts = write_part(self.folder / f"{Table.IDS}-{name}.part", (keys[live], positions[live]))
        return MergedStretch(parts, len(keys), counts, positions[~live])

    def _newest(self, keys: Ints, positions: Ints) -> Mask:
        """For each key, the row with the latest `updated_date`, and then the highest position."""
        first = firsts(keys)
        newest = first & np.roll(first, -1)
        rivals = np.flatnonzero(~newest)
        updated = self.shards.take("updated", positions[rivals])
        ranked = rivals[np.lexsort((positions[rivals], updated, keys[rivals]))]
        newest[ranked[np.roll(firsts(keys[ranked]), -1)]] = True
        return newest
