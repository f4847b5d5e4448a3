"""Sorts more rows than fit in memory.

Each batch is sorted and stored as a *run*. Then the runs are merged, one *range* of keys at a time.
"""

import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import TypeVar

import numpy as np

from snapshot_assets.core.arrays import (
    Ints,
    distinct,
    distinct_pairs,
    firsts,
    ints,
    joined,
    ranges,
    sort_pairs,
)
from snapshot_assets.core.threads import in_order
from snapshot_assets.index.columns import ColumnFile, key_columns, write_columns
from snapshot_assets.index.keys import NO_KEY
from snapshot_assets.index.packing import BLOCK
from snapshot_assets.index.sorted_table import KeyedRows

T = TypeVar("T")
B = TypeVar("B")

# A range is read at once, and is long so that each visit to a run pays. It is sorted in pieces that fit
# the processor's cache, which is nearly twice as fast, and handed on in parts whose memory is reused.
PIECE_KEYS = 1 << 17
PART_KEYS = 3 << 20
SAMPLES_A_PIECE = 128


@dataclass(frozen=True)
class _Run:
    file: ColumnFile
    fences: Ints

    def read(self, start: int, end: int) -> KeyedRows:
        values = (self.file.read(str(number), start, end) for number in range(self.file.note(int)))
        return self.file.keys(start, end, self.fences), *values


@dataclass(frozen=True)
class _Range:
    """The keys from `low` up to `high`, and the stretches of runs that cover them."""

    low: int
    high: int
    stretches: Sequence[tuple[_Run, int, int]]


@dataclass(frozen=True)
class Sorter:
    folder: Path
    """Where its runs wait."""
    workers: int
    size: int
    """About how many rows a batch should have, and a range has."""

    def sort(
        self,
        batches: Iterable[B],
        load: Callable[[B], KeyedRows],
        finish: Callable[[str, KeyedRows], T],
        whole_keys: bool = False,
    ) -> Generator[T, None, None]:
        """What `finish` makes of each part of the sorted rows and a name for it, in the order of the keys.

        Rows of one or two columns that repeat within a batch count once. Wider rows that share a key keep
        their order. A key with very many rows is spread over several parts, unless `whole_keys`.
        """

        def merge(task: tuple[int, _Range]) -> list[T]:
            return [finish(f"{task[0]}-{number}", rows) for number, rows in enumerate(self._parts(task[1]))]

        with tempfile.TemporaryDirectory(prefix="runs-", dir=self.folder) as folder:
            store = partial(_write_run, Path(folder), load)
            ahead = 8 if isinstance(batches, Sequence) else 1  # a batch that is made on demand takes memory
            runs = list(filter(None, in_order(store, enumerate(batches), self.workers, ahead)))
            with closing(in_order(merge, enumerate(self._ranges(runs, whole_keys)), self.workers)) as merged:
                yield from chain.from_iterable(merged)

    def _ranges(self, runs: Sequence[_Run], whole_keys: bool) -> Iterator[_Range]:
        """Cut by count, since keys are not spread evenly."""
        lengths = ints([run.file.length("gaps") for run in runs])
        sample, count = np.sort(joined(run.fences for run in runs)), -(-lengths.sum() // self.size)
        inner = sample[np.arange(1, count) * len(sample) // max(1, count)]
        cuts = distinct(joined([ints([0, NO_KEY + 1]), inner, inner[~firsts(inner)] + 1]))
        fences = ints([run.fences.searchsorted(cuts) for run in runs]).reshape(len(runs), len(cuts)).T
        starts, ends = np.maximum(fences[:-1] - 1, 0) * BLOCK, np.minimum(fences[1:] * BLOCK, lengths)
        for (low, high), start, end in zip(pairwise(cuts.tolist()), starts, ends, strict=True):
            stretches = [s for s in zip(runs, start.tolist(), end.tolist(), strict=True) if s[1] < s[2]]
            most = self.size if high == low + 1 and not whole_keys else NO_KEY
            for some in batched([end - start for _, start, end in stretches], most):
                yield _Range(low, high, stretches[some])

    def _parts(self, task: _Range) -> Iterator[KeyedRows]:
        return rejoined(_sorted_pieces(task), min(self.size, PART_KEYS))


def _write_run(folder: Path, load: Callable[[B], KeyedRows], task: tuple[int, B]) -> _Run | None:
    rows = load(task[1])
    if not len(rows[0]):
        return None
    keys, *values = distinct_pairs(*rows) if len(rows) == 2 else _sorted(rows)
    del rows
    columns = key_columns(keys) | {str(number): column for number, column in enumerate(values)}
    write_columns(path := folder / str(task[0]), columns, note=len(values))
    return _Run(ColumnFile(path), columns["fences"].copy())


def _sorted(rows: KeyedRows) -> KeyedRows:
    if len(rows) < 3:
        return sort_pairs(*rows) if len(rows) == 2 else (distinct(rows[0]),)
    keys, order = sort_pairs(rows[0], np.arange(len(rows[0])))
    return keys, *(column[order] for column in rows[1:])


def _sorted_pieces(task: _Range) -> Iterator[KeyedRows]:
    bounds = np.cumsum([0, *(end - start for _, start, end in task.stretches)]).tolist()
    rows = np.empty((1 + task.stretches[0][0].file.note(int), bounds[-1]), np.int64)
    for (run, start, end), first in zip(task.stretches, bounds, strict=False):
        for column, values in zip(rows, run.read(start, end), strict=True):
            column[first : first + len(values)] = values
    step = max(1, PIECE_KEYS // SAMPLES_A_PIECE)
    inner = np.sort(rows[0, ::step])[:: PIECE_KEYS // step].clip(task.low, task.high)
    cuts = distinct(joined([ints([task.low, task.high]), inner]))
    edges = ints([rows[0, start:end].searchsorted(cuts) + start for start, end in pairwise(bounds)])
    for starts, ends in pairwise(edges.T):
        chosen = ranges(starts, ends - starts)
        yield _sorted(tuple(column.take(chosen) for column in rows))


def rejoined(pieces: Iterable[KeyedRows], size: int) -> Iterator[KeyedRows]:
    """Consecutive pieces, joined until they have at least `size` rows."""
    pieces = iter(pieces)
    for first in pieces:
        taken, length = [first], len(first[0])
        while length < size and (piece := next(pieces, None)):
            taken.append(piece)
            length += len(piece[0])
        rows = tuple(map(np.concatenate, zip(*taken, strict=True)))
        taken.clear()
        yield rows


def batched(sizes: Sequence[int], most: int) -> Iterator[slice]:
    """Consecutive items whose sizes add up to at most `most`, or single larger ones."""
    start = total = 0
    for number, size in enumerate(sizes):
        if total and total + size > most:
            yield slice(start, number)
            start, total = number, 0
        total += size
    if total:
        yield slice(start, len(sizes))
