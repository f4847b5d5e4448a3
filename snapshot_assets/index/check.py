"""Holds an index against its Parquet files and logs, by another route than the merge that made it."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from snapshot_assets.core.arrays import Ints, distinct_pairs
from snapshot_assets.core.files import hash_file
from snapshot_assets.core.progress import phase
from snapshot_assets.core.threads import in_order
from snapshot_assets.core.titles import expect_titles
from snapshot_assets.index.budget import Budget
from snapshot_assets.index.catalog import Catalog, Part, Places, Table
from snapshot_assets.index.columns import ColumnFile, DamagedFileError
from snapshot_assets.index.hidden import HiddenRows
from snapshot_assets.index.keys import NO_KEY, scramble
from snapshot_assets.index.record_keys import UnreadableError, tables_of
from snapshot_assets.index.removals import Removals, sort_removals
from snapshot_assets.index.shards import RowRange, keys_and_counts, read_span, spans_of
from snapshot_assets.index.sorted_table import read_part
from snapshot_assets.index.sorter import rejoined
from snapshot_assets.index.tables import ShardNote, Tables

_HIDDEN_AT_ONCE = 1 << 20


class MismatchError(Exception):
    """The index says something that the files do not."""

    def __init__(self, cause: str, shard: str | None = None) -> None:
        super().__init__(cause)
        self.shard = shard
        """The name of a shard that is whole but wrong, which the next build must not use."""


def check_index(
    dataset: str, parquet: Path, folder: Path, catalog: Catalog, logs: Sequence[Path], budget: Budget
) -> None:
    """Check every entry of the index in `folder`, and change nothing.

    A faulty index raises `MismatchError`, `DamagedFileError` or `FileNotFoundError`, and a faulty file of
    the dataset's folder `parquet` raises `UnreadableError`.
    """
    with tempfile.TemporaryDirectory(prefix="snapshot-assets-") as scratch:
        removals = sort_removals(logs, dataset, Path(scratch), Path(scratch), budget)
        _Check(dataset, parquet, folder, catalog, removals).run(budget.workers)


class _Check:
    """Each table must hold the same pairs of key and position as the Parquet's rows that are not hidden.

    Both sides are summed into a digest that ignores order, so no record is sorted and little is held.
    """

    def __init__(
        self, dataset: str, parquet: Path, folder: Path, catalog: Catalog, removals: Removals
    ) -> None:
        self.dataset, self.parquet, self.catalog, self.removals = dataset, parquet, catalog, removals
        self.places, self.tables = Places(folder), Tables(folder, catalog)
        self.shards = {part.name: part for part in catalog.shards}
        hidden = self.places.hidden(catalog.generation)
        if hash_file(hidden) != catalog.hidden_hash:
            raise DamagedFileError(hidden)
        self.hidden = HiddenRows(catalog.files).read(hidden)

    def run(self, workers: int) -> None:
        parts = [(table, part) for table, parts in self.catalog.tables.items() for part in parts]
        stages = [
            [partial(self._digest_part, *pair) for pair in parts],
            [partial(self._digest_span, span) for span in spans_of(self.dataset, self.catalog.files)],
        ]
        expect_titles(sum(file.rows for file in self.catalog.files))
        stored: Counter[Table] = Counter()
        expected: Counter[Table] = Counter()
        for merged, survivors in self.removals.survivors:
            expected.update({Table.SURVIVORS: _digest(merged, survivors)})
            expected.update({Table.ALIASES: _digest(survivors, merged)})
        with phase(f"Checking the index of {self.dataset}", sum(map(len, stages))) as advance:
            for totals, tasks in zip((stored, expected), stages, strict=True):
                with closing(in_order(lambda task: task(), tasks, workers)) as results:
                    for digests in results:
                        totals.update(digests)
                        advance(1)
        for table in Table:
            if (stored[table] - expected[table]) % 2**64:
                raise MismatchError(f"its table of {table} differs from the Parquet")
        hidden = (
            (np.flatnonzero(self.hidden.between(part.first, part.last + 1)) + part.first,)
            for part in self.catalog.shards
        )
        for (positions,) in rejoined(hidden, _HIDDEN_AT_ONCE):
            self._require_cause(positions)

    def _digest_part(self, table: Table, part: Part) -> dict[Table, int]:
        file = ColumnFile(self.places.tables(self.catalog.generation) / part.name)
        keys, values = read_part(file)
        if (keys[0], keys[-1]) != (part.first, part.last) or (np.diff(file.keys()) <= 0).any():
            raise MismatchError(f"{part.name} is out of order")
        if table is Table.IDS and "repeats" in file:
            raise MismatchError(f"{part.name} has an ID twice")
        if table is Table.IDS and (keys[-1] == NO_KEY or self.removals.gone(keys).any()):
            raise MismatchError("it holds a deleted or merged ID")
        return {table: _digest(keys, values)}

    def _digest_span(self, span: RowRange) -> dict[Table, int]:
        path, start = self.parquet / span.file.path, span.start
        digests: Counter[Table] = Counter()
        try:
            for columns, note in read_span(span, path):
                part = self.shards.get(name := span.shard_name(start))
                if part is None or not self._shard_equals(part, columns, note):
                    if hash_file(path) != span.file.hash:
                        raise UnreadableError("it has changed since it was verified")
                    raise MismatchError(f"its entries for {span.file.path} differ from that file", name)
                digests.update(self._digest_shard(part, columns))
                start += len(columns["id"])
        except UnreadableError as error:
            raise UnreadableError(f"{path} is damaged: {error}") from None
        return digests

    def _shard_equals(self, part: Part, columns: dict[str, Ints], note: ShardNote) -> bool:
        shard = ColumnFile(self.places.shards / part.name)
        same = (np.array_equal(shard.read(name), values) for name, values in columns.items())
        return shard.note(ShardNote) == note and all(same)

    def _digest_shard(self, part: Part, columns: dict[str, Ints]) -> dict[Table, int]:
        hidden, digests = self.hidden.between(part.first, part.last + 1), {}
        for table in (Table.IDS, *tables_of(self.dataset)):
            keys, counts = keys_and_counts(columns.__getitem__, table)
            keys, rows = distinct_pairs(keys, np.arange(len(counts)).repeat(counts))
            shown = ~hidden[rows]
            digests[table] = _digest(keys[shown], rows[shown] + part.first)
        return digests

    def _require_cause(self, positions: Ints) -> None:
        """Each of these hidden rows is gone, or has lost to the one that the index gives for its ID."""
        ids = self.tables.ids_at(positions)
        lost = (ids != NO_KEY) & ~self.removals.gone(ids)
        ids, positions = ids[lost], positions[lost]
        which, winners = distinct_pairs(*self.tables.probe(Table.IDS, ids))
        if np.array_equal(which, np.arange(len(ids))):
            won, lost_at = (self.tables.shards.take("updated", rows) for rows in (winners, positions))
            if ((won > lost_at) | ((won == lost_at) & (winners > positions))).all():
                return
        raise MismatchError("it hides the newest record of an ID")


def _digest(keys: Ints, values: Ints) -> int:
    return int(scramble(scramble(keys.astype(np.uint64)) + values.view(np.uint64) + np.uint64(1)).sum())
