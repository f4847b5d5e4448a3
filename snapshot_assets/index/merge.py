"""Merges the shards' runs into tables, one key range at a time. Which records count is settled here."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from snapshot_assets.core.arrays import Ints, Mask, distinct, firsts, ints, joined, ranges, sort_pairs
from snapshot_assets.index.catalog import ROW_COLUMNS, TRAITS, IndexedFile, Part, Table, Vocabulary
from snapshot_assets.index.columns import ColumnFile, write_columns
from snapshot_assets.index.keys import NO_KEY
from snapshot_assets.index.removals import Removals
from snapshot_assets.index.shards import FENCE, Note, take_updated

# A range is read at once, and is long so that each visit to a shard pays. It is sorted in pieces that fit
# the processor's cache, which is nearly twice as fast, and written in parts whose memory is reused.
PIECE_KEYS = 1 << 17
PART_KEYS = 3 << 20
SAMPLES_A_RANGE = 1024
SAMPLES_A_PIECE = 128
_HIDDEN_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class KeyRange:
    """The keys from `low` up to `high`, and a stretch of each of some shards' runs that covers them."""

    table: Table
    number: int
    low: int
    high: int
    shards: range
    starts: Ints
    ends: Ints


@dataclass(frozen=True)
class Merged:
    table: Table
    part: Part | None
    counts: dict[str, int]
    hidden: Ints | None = None


Task = Callable[[], Iterator[Merged]]


class Merger:
    """`merge_ids` settles which rows are hidden, so all of it comes before `merge` and `write_hidden`."""

    def __init__(self, shards: Sequence[ColumnFile], folder: Path, range_size: int) -> None:
        self.shards = shards
        self.folder = folder
        self.range_size = range_size
        self.part_size = min(range_size, PART_KEYS)
        self.bases = ints([0, *(shard.length("id") for shard in shards)]).cumsum()
        self._hidden = np.zeros(self.bases[-1] // 8 + 1, np.uint8)
        self._any_hidden = False

    def ranges(self, table: Table) -> list[KeyRange]:
        """Cut by count, since IDs are not spread evenly."""
        lengths = ints([shard.length(f"{table}.keys") for shard in self.shards])
        cuts = self._cuts(table, int(lengths.sum()))
        fences = np.zeros((len(cuts), len(self.shards)), np.int64)
        for number, shard in enumerate(self.shards):
            fences[:, number] = shard.read(f"{table}.fences").searchsorted(cuts)
        starts, ends = np.maximum(fences[:-1] - 1, 0) * FENCE, np.minimum(fences[1:] * FENCE, lengths)
        found: list[KeyRange] = []
        for (low, high), start, end in zip(pairwise(cuts.tolist()), starts, ends, strict=True):
            # One work can have more citers than a range holds. The copies of an ID must meet, and are few.
            size = NO_KEY if table is Table.IDS else 2 * self.range_size
            for shards in _batches(end - start, size):
                found.append(KeyRange(table, len(found), low, high, shards, start, end))
        return found

    def _cuts(self, table: Table, total: int) -> Ints:
        inner = ints([])
        if (count := -(-total // self.range_size)) > 1:
            step = max(1, self.range_size // (FENCE * SAMPLES_A_RANGE))
            fences = (shard.read(f"{table}.fences") for shard in self.shards)
            sample = np.sort(joined(keys[n % step :: step].copy() for n, keys in enumerate(fences)))
            inner = sample[np.arange(1, count) * len(sample) // count] if len(sample) else inner
        return distinct(joined([ints([0, NO_KEY + 1]), inner, inner[~firsts(inner)] + 1]))

    def _gather(self, task: KeyRange) -> tuple[Ints, Ints, list[int]]:
        """The stretches of a range end to end: their keys, their positions, and their bounds."""
        sizes = (task.ends - task.starts)[task.shards].tolist()
        keys, positions = np.empty(sum(sizes), np.int64), np.empty(sum(sizes), np.int64)
        key_column, row_column, bounds = f"{task.table}.keys", f"{task.table}.rows", [0]
        for number, start, size in zip(task.shards, task.starts[task.shards].tolist(), sizes, strict=True):
            if size:
                shard, inside = self.shards[number], slice(bounds[-1], bounds[-1] + size)
                with shard.open() as file:
                    shard.read_into(file, key_column, start, keys[inside])
                    shard.read_into(file, row_column, start, positions[inside])
                positions[inside] += self.bases[number]
                bounds.append(inside.stop)
        return keys, positions, bounds

    def _sorted_pieces(self, task: KeyRange) -> Iterator[tuple[Ints, Ints]]:
        """The keys of a range and their positions, without those that are hidden by now."""
        keys, positions, bounds = self._gather(task)
        step = max(1, PIECE_KEYS // SAMPLES_A_PIECE)
        inner = np.sort(keys[::step])[:: PIECE_KEYS // step].clip(task.low, task.high)
        cuts = distinct(joined([ints([task.low, task.high]), inner]))
        edges = ints([keys[start:end].searchsorted(cuts) + start for start, end in pairwise(bounds)])
        for starts, ends in pairwise(edges.T):
            rows = ranges(starts, ends - starts)
            if self._any_hidden and task.table is not Table.IDS:
                rows = rows[~self._is_hidden(positions[rows])]
            yield sort_pairs(keys[rows], positions[rows])

    def _sorted_parts(self, task: KeyRange) -> Iterator[tuple[str, Ints, Ints]]:
        """The pieces joined into the content of each file, with its number."""
        pieces = self._sorted_pieces(task)
        for number, first in enumerate(pieces):
            taken, size = [first], len(first[0])
            while size < self.part_size and (piece := next(pieces, None)):
                taken.append(piece)
                size += len(piece[0])
            keys, positions = map(joined, zip(*taken, strict=True))
            taken.clear()
            yield f"{task.number}-{number}", keys, positions

    def merge_ids(self, task: KeyRange, removals: Removals) -> Iterator[Merged]:
        for number, keys, positions in self._sorted_parts(task):
            newest = self._newest(keys, positions)
            named = keys != NO_KEY
            live = newest & named & ~removals.gone(keys)
            counts = {
                "records": int(live.sum()),
                "superseded": int((named & ~newest).sum()),
                "removed": int((named & newest & ~live).sum()),
                "without_id": int((~named).sum()),
            }
            part = self.write_part(Table.IDS, number, keys[live], positions[live])
            yield Merged(Table.IDS, part, counts, positions[~live])

    def _newest(self, keys: Ints, positions: Ints) -> Mask:
        """For each key, the row with the latest `updated_date`, and then the highest position."""
        first = firsts(keys)
        newest = first & np.roll(first, -1)
        rivals = np.flatnonzero(~newest)
        updated = take_updated([shard.path for shard in self.shards], self.bases, positions[rivals])
        ranked = rivals[np.lexsort((positions[rivals], updated, keys[rivals]))]
        newest[ranked[np.roll(firsts(keys[ranked]), -1)]] = True
        return newest

    def hide(self, positions: Ints) -> None:
        np.bitwise_or.at(self._hidden, positions >> 3, (1 << (positions & 7)).astype(np.uint8))
        self._any_hidden |= bool(len(positions))

    def _is_hidden(self, positions: Ints) -> Mask:
        bits = self._hidden[positions >> 3] >> (positions.astype(np.uint8) & 7)
        return np.asarray(bits & 1).view(bool)

    def merge(self, task: KeyRange) -> Iterator[Merged]:
        for number, keys, positions in self._sorted_parts(task):
            counts = {"references": len(keys)} if task.table is Table.CITERS else {}
            yield Merged(task.table, self.write_part(task.table, number, keys, positions), counts)

    def write_part(self, table: Table, number: int | str, keys: Ints, values: Ints) -> Part | None:
        """Sorted keys are stored once each. Where some repeat, `starts` says which values are theirs."""
        if not len(keys):
            return None
        columns = {"keys": keys, "values": values}
        if not (first := firsts(keys)).all():
            starts = np.flatnonzero(first)
            columns |= {"keys": keys[starts], "starts": np.append(starts, len(keys))}
        name = f"{table}-{number}.part"
        size = write_columns(self.folder / name, columns, searchable=["keys"])
        return Part(name, size, int(keys[0]), int(keys[-1]))

    def write_merges(self, removals: Removals) -> Iterator[Merged]:
        survivors, order = sort_pairs(removals.survivors, np.arange(len(removals.merged)))
        for number, start in enumerate(range(0, len(order), self.part_size)):
            inside = slice(start, start + self.part_size)
            for table, keys, values in (
                (Table.SURVIVORS, removals.merged[inside], removals.survivors[inside]),
                (Table.ALIASES, survivors[inside], removals.merged[order[inside]]),
            ):
                yield Merged(table, self.write_part(table, number, keys, values), {})

    def row_tasks(self, vocabulary: Vocabulary) -> list[Task]:
        codes = {name: {value: code for code, value in enumerate(vocabulary[name])} for name in TRAITS}

        def merge_rows(shards: range) -> Iterator[Merged]:
            first, end = self.bases[[shards.start, shards.stop]].tolist()
            columns = {name: np.empty(end - first, np.int64) for name in ROW_COLUMNS}
            for number in shards:
                shard, inside = self.shards[number], slice(*(self.bases[number : number + 2] - first))
                with shard.open() as file:
                    for name, values in columns.items():
                        shard.read_into(file, name, 0, values[inside])
                for name, words in shard.note(Note).vocabulary.items():
                    columns[name][inside] = ints([codes[name][word] for word in words])[columns[name][inside]]
            name = f"{Table.ROWS}-{shards.start}.part"
            yield Merged(
                Table.ROWS, Part(name, write_columns(self.folder / name, columns), first, end - 1), {}
            )

        return [
            partial(merge_rows, shards) for shards in _batches(np.diff(self.bases), self.part_size // 4 + 1)
        ]

    def write_hidden(self, path: Path, files: Sequence[IndexedFile]) -> None:
        bases = ints([0, *(file.rows for file in files)]).cumsum()
        schema = pa.schema({"place": pa.int64()})
        with pq.ParquetWriter(path, schema, use_dictionary=False, compression="zstd") as writer:
            for first in range(0, len(self._hidden), _HIDDEN_AT_ONCE // 8):
                bits = np.unpackbits(self._hidden[first : first + _HIDDEN_AT_ONCE // 8], bitorder="little")
                if len(positions := np.flatnonzero(bits) + first * 8):
                    numbers = bases.searchsorted(positions, "right") - 1
                    writer.write_table(pa.table([numbers << 32 | (positions - bases[numbers])], schema))


def _batches(sizes: Ints, most: int) -> Iterator[range]:
    """Consecutive items whose sizes add up to at most `most`, or single larger ones."""
    start = total = 0
    for number, size in enumerate(sizes.tolist()):
        if total and total + size > most:
            yield range(start, number)
            start, total = number, 0
        total += size
    if total:
        yield range(start, len(sizes))


def summarise_notes(shards: Sequence[ColumnFile]) -> tuple[Vocabulary, Counter[str]]:
    """One vocabulary for all shards, and what they counted."""
    seen: dict[str, dict[bool | int | str | None, None]] = {name: {} for name in TRAITS}
    counts: Counter[str] = Counter()
    for shard in shards:
        note = shard.note(Note)
        counts["unreadable_references"] += note.unreadable_references
        for name, words in note.vocabulary.items():
            seen[name] |= dict.fromkeys(words)
    return {name: list(words) for name, words in seen.items()}, counts
