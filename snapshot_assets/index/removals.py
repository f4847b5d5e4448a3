"""Turns the logs of deleted and merged IDs into tables. They are sorted on disk, whatever their length."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from snapshot_assets.core.arrays import Ints, Mask, among, distinct, firsts, ints, joined
from snapshot_assets.index.budget import Budget
from snapshot_assets.index.removal_logs import deleted_ids, merged_ids
from snapshot_assets.index.sorted_table import KeyedRows, SortedTable, write_part
from snapshot_assets.index.sorter import Sorter, rejoined

_LEAST_STORED_BYTES = 8
_BYTES_A_ROW = 600
"""Each sort is fed from other tables, whose parts are held meanwhile."""


@dataclass(frozen=True)
class Removals:
    deleted: SortedTable
    survivors: SortedTable
    """From a merged ID to the end of its chain."""
    aliases: SortedTable
    """The same, the other way."""

    def gone(self, keys: Ints) -> Mask:
        return np.asarray(self.deleted.count(keys) + self.survivors.count(keys) > 0)


def sort_removals(
    logs: Sequence[Path], dataset: str, folder: Path, scratch: Path, budget: Budget
) -> Removals:
    """The tables of merges are written to `folder`, and all else to `scratch`.

    Where the logs disagree about an ID, the last word stands.
    """
    rows = sum(log.stat().st_size for log in logs) // _LEAST_STORED_BYTES
    sorter = Sorter(scratch, budget.workers, budget.rows_at_once(rows, _BYTES_A_ROW))
    deleted = _table(sorter, scratch / "deleted", deleted_ids(logs, dataset))
    merges = _table(sorter, scratch / "merges", merged_ids(logs, dataset), _last_words)
    pa.default_memory_pool().release_unused()
    moved = ((old[old != new], new[old != new]) for old, new in _followed(sorter, merges, 0))
    survivors = _table(sorter, folder / "survivors", moved)
    return Removals(
        deleted, survivors, _table(sorter, folder / "aliases", (rows[::-1] for rows in survivors))
    )


def _table(
    sorter: Sorter,
    stem: Path,
    rows: Iterable[KeyedRows],
    choose: Callable[[KeyedRows], KeyedRows] | None = None,
) -> SortedTable:
    """`choose` sees all the rows of a key together."""
    parts = sorter.sort(
        rejoined(_sliced(rows, sorter.size // 8 + 1), sorter.size),
        lambda batch: batch,
        lambda name, part: write_part(Path(f"{stem}-{name}.part"), choose(part) if choose else part),
        whole_keys=choose is not None,
    )
    return SortedTable(stem.parent, list(chain.from_iterable(parts)))


def _sliced(pieces: Iterable[KeyedRows], size: int) -> Iterator[KeyedRows]:
    for rows in pieces:
        for start in range(0, len(rows[0]), size):
            yield tuple(column[start : start + size] for column in rows)


def _last_words(rows: KeyedRows) -> KeyedRows:
    last = np.roll(firsts(rows[0]), -1)
    return tuple(column[last] for column in rows)


def _followed(sorter: Sorter, merges: SortedTable, depth: int) -> Iterator[KeyedRows]:
    """Each merged ID with the end of its chain, in any order.

    Only a merge of an ID that is itself a target makes a chain longer. Those are fewer, so they are followed
    first, in the same way, until they fit in memory or only long chains and circles are left.
    """
    if (length := merges.length()) > sorter.size:
        by_target = _table(sorter, sorter.folder / f"targets{depth}", ((new, old) for old, new, _ in merges))
        links = (_merges_of(distinct(targets), merges) for targets, _ in by_target)
        inner = _table(sorter, sorter.folder / f"inner{depth}", links, _last_words)
        if inner.length() < 0.9 * length:
            ends = _table(sorter, sorter.folder / f"ends{depth}", _followed(sorter, inner, depth + 1))
            yield from ((old, ends.translate(targets)) for targets, old in by_target)
            return
    old, new, logged = map(joined, zip((ints([]),) * 3, *merges, strict=True))
    yield old, _chain_ends(old, new, logged)


def _merges_of(ids: Ints, merges: SortedTable) -> KeyedRows:
    which, targets = merges.probe(ids)
    return ids[which], targets, merges.probe(ids[which], 1)[1]


def _chain_ends(old: Ints, new: Ints, logged: Ints) -> Ints:
    """In a circle of merges, the target of the one that was `logged` last survives, and is its own end."""
    # Each merge points at the next of its chain, and the last at itself. Each pass doubles the distance.
    goes_on = among(new, old) & (new != old)
    step = np.where(goes_on, old.searchsorted(new), np.arange(len(old)))
    end, latest = step, logged
    for _ in range(int(np.count_nonzero(goes_on)).bit_length() + 1):
        if not goes_on[end].any():
            return new[end]
        end, latest = end[end], np.maximum(latest, latest[end])
    in_circle = distinct(end[goes_on[end]])
    surviving = step[in_circle[logged[in_circle] == latest[in_circle]]]
    new[surviving] = old[surviving]
    return _chain_ends(old, new, logged)
