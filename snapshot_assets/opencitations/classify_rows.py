"""Decides what becomes of each row, in one pass: reading, parsing and looking up overlap."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from multiprocessing.pool import AsyncResult, ThreadPool
from typing import TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from snapshot_assets.core.machine import usable_cores
from snapshot_assets.core.threads import in_order, read_ahead
from snapshot_assets.opencitations.backend import Backend, Flags
from snapshot_assets.opencitations.blocks import Block
from snapshot_assets.opencitations.first_seen import Digests, FirstSeen
from snapshot_assets.opencitations.identifiers import in_cells
from snapshot_assets.opencitations.rows import Rows, parse

T = TypeVar("T")
Numbers = NDArray[np.uint32]

MOST_PARSERS = 4
BLOCKS_BEING_LOOKED_UP = 4


@dataclass(frozen=True)
class Verdicts:
    """The rows of one block. A row is at most one of empty, existing and duplicate."""

    rows: Rows
    size: int
    start: int
    """How many rows came before the block."""
    first: Numbers
    """For each row, the number of the first that equals it."""
    existing: Flags
    duplicate: Flags
    identifiers: pl.DataFrame


@dataclass(frozen=True)
class _Parsed:
    block: Block
    rows: Rows
    row_digests: Digests
    identifiers: pl.DataFrame
    """Those that Meta could hold."""
    identifier_digests: Digests
    malformed: Numbers
    """Rows whose id cell holds something else too."""


@dataclass(frozen=True)
class _Asked:
    parsed: _Parsed
    first: Numbers
    """For each identifier, the number of the first that equals it."""
    answers: list[tuple[Numbers, "AsyncResult[Flags]"]]


class RowClassifier:
    def __init__(self, backend: Backend | None, workers: int) -> None:
        self._backend, self._workers = backend, workers
        self._rows, self._identifiers = FirstSeen(), FirstSeen()
        self._held: Flags = np.zeros(0, np.bool_)
        self.identifiers_asked = 0
        self.malformed_rows = 0
        self.first_malformed = ""

    def classify(self, blocks: Iterable[Block]) -> Generator[Verdicts, None, None]:
        parsers = min(self._workers, usable_cores(), MOST_PARSERS)
        with (
            closing(read_ahead(blocks)) as read,
            closing(in_order(self._parse, read, parsers)) as parsed,
            # These threads are daemons: neither an error nor Ctrl-C waits for a server that hangs.
            ThreadPool(self._workers) as asking,
        ):
            for asked in _ahead((self._ask(block, asking) for block in parsed), BLOCKS_BEING_LOOKED_UP):
                yield self._judge(asked)

    def _parse(self, block: Block) -> _Parsed:
        rows = parse(block)
        found = in_cells(rows.id_cells)
        malformed = found["row"].filter(found["identifier"].is_null()).unique().sort().to_numpy()
        found = found.drop_nulls() if self._backend else found.clear()
        digests = self._identifiers.digest(found["identifier"])
        return _Parsed(block, rows, self._rows.digest(rows.lines), found, digests, malformed)

    def _ask(self, parsed: _Parsed, asking: ThreadPool) -> _Asked:
        start = self._identifiers.count
        first = self._identifiers.add(parsed.identifier_digests)
        answers = []
        if self._backend:
            is_new = first == np.arange(start, start + len(first))
            numbers, texts = first[is_new], parsed.identifiers["identifier"].filter(is_new)
            self.identifiers_asked += len(numbers)
            for offset in range(0, len(numbers), self._backend.batch_size):
                batch = slice(offset, offset + self._backend.batch_size)
                answers.append((numbers[batch], asking.apply_async(self._backend.holds, (texts[batch],))))
        return _Asked(parsed, first, answers)

    def _judge(self, asked: _Asked) -> Verdicts:
        parsed, rows, start = asked.parsed, asked.parsed.rows, self._rows.count
        if len(self._held) < self._identifiers.count:
            self._held = np.concatenate([self._held, np.zeros(self._identifiers.count, np.bool_)])
        for numbers, answer in asked.answers:
            while not answer.ready():
                answer.wait(0.1)  # Polars' signal handler keeps Ctrl-C from ending a wait that has no limit
            self._held[numbers] = answer.get()
        owners = parsed.identifiers["row"].to_numpy()
        existing = np.zeros(len(rows.lines), np.bool_)
        existing[owners] = True
        existing[owners[~self._held[asked.first]]] = False
        existing[parsed.malformed] = False
        if len(parsed.malformed):
            self.malformed_rows += len(parsed.malformed)
            self.first_malformed = self.first_malformed or parsed.block.place(int(parsed.malformed[0]))
        first = self._rows.add(parsed.row_digests)
        duplicate = (first != np.arange(start, start + len(first))) & ~existing & ~rows.empty
        return Verdicts(rows, parsed.block.size, start, first, existing, duplicate, parsed.identifiers)


def _ahead(items: Iterable[T], count: int) -> Iterator[T]:
    """Yield each item only once `count` later ones have been started."""
    started: deque[T] = deque()
    for item in items:
        started.append(item)
        if len(started) > count:
            yield started.popleft()
    yield from started
