"""One dataset's index as it was when found fresh: from keys to positions, and from positions to records."""

import difflib
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from snapshot_assets.core.arrays import Ints, firsts, ints, sort_pairs, spread
from snapshot_assets.core.errors import InputError, StaleIndexError
from snapshot_assets.core.machine import usable_cores
from snapshot_assets.core.paths import Root
from snapshot_assets.core.progress import phase
from snapshot_assets.core.threads import in_order
from snapshot_assets.index.catalog import Catalog, Places
from snapshot_assets.index.columns import DamagedFileError
from snapshot_assets.index.freshness import Watch, assess, index_command, repair_advice
from snapshot_assets.index.keys import id_keys
from snapshot_assets.index.tables import Tables
from snapshot_assets.state.survey import DatasetState, survey

FETCH_ROWS = 4096
"""Records are read, and handed on, about this many at a time."""
MOST_READERS = 8
"""Each holds records in memory, so the default stops here however many cores there are."""


class IndexReader:
    def __init__(self, state: DatasetState, surveyed_ns: int) -> None:
        found = assess(state)
        if not found.status.fresh or found.catalog is None:
            raise StaleIndexError(found.status.reason)
        self.state = state
        self.dataset = state.name
        self.catalog: Catalog = found.catalog
        self.partial = found.status.partial
        self.places = Places.of(state.root, state.name)
        self._tables = self.places.tables(self.catalog.generation)
        self.tables = Tables(self.places.folder, self.catalog, self.reading)
        self._watch = Watch(state, surveyed_ns, self._tables)

    @classmethod
    def open(cls, root: Root, dataset: str) -> Self:
        now = time.time_ns()
        return cls(survey(root, [dataset])[0], now)

    @property
    def labels(self) -> dict[str, str]:
        """The schema metadata of a result."""
        return {"release": self.state.release} | ({"partial": self.partial} if self.partial else {})

    def current(self) -> Self:
        """A reader of the root as it is now: this one, unless anything was touched."""
        return self if self._watch.unchanged() else self.open(self.state.root, self.dataset)

    def confirm(self, same_build: bool = False) -> None:
        """Fail unless the files are still those that this reader answered from."""
        now = self.current()
        if now.catalog.fingerprint != self.catalog.fingerprint:
            raise StaleIndexError(f"{self.dataset} was updated while it was being read. Run this again.")
        if now.catalog.generation == self.catalog.generation:
            self._watch = now._watch
        elif same_build:
            raise StaleIndexError(
                f"{self.dataset} was indexed again while it was being read. Run this again."
            )

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Explain a missing or damaged index file. An update is the likelier cause."""
        try:
            yield
        except (FileNotFoundError, DamagedFileError) as error:
            self.confirm(same_build=True)
            raise StaleIndexError(
                f"The index of {self.dataset} is damaged: {getattr(error, 'filename', error)} is not as it "
                f"was written. Run `{index_command(self.state, '--rebuild')}`."
            ) from None

    def path_of(self, number: int) -> Path:
        return self.state.root.parquet / f"{self.dataset}/{self.catalog.files[number].path}"

    @cached_property
    def schema(self) -> pa.Schema:
        from snapshot_assets.parquet.rows import read_rows

        if not self.catalog.files:
            return pa.schema({"id": pa.string()})
        try:
            return read_rows(self.path_of(0), []).schema.remove_metadata()
        except InputError:
            self.confirm()
            raise

    def select(self, columns: Sequence[str] | None) -> list[str]:
        """The columns that were asked for, each once, or all."""
        known: list[str] = self.schema.names
        names = list(dict.fromkeys([columns] if isinstance(columns, str) else columns or known))
        for name in names:
            if name not in known:
                close = difflib.get_close_matches(name.lower(), known, 1)
                hint = f"Did you mean {close[0]}?" if close else f"It has: {', '.join(known)}."
                raise InputError(f"{self.dataset} has no column {name!r}. {hint}")
        return names

    def fetch(
        self, keys: Ints, positions: Ints, columns: Sequence[str] | None = None, workers: int | None = None
    ) -> Iterator[pa.Table]:
        """The record at each position once, in the order of the positions, with `id` among the columns.

        Each must have its key as its ID, and at the end the files must still be the same.
        """
        from snapshot_assets.parquet.rows import read_rows

        names = self.select(columns)
        names = names if "id" in names else ["id", *names]
        positions, keys = sort_pairs(positions, keys)
        once = firsts(positions)
        positions, keys = positions[once], keys[once]
        bases = ints([0, *(file.rows for file in self.catalog.files)]).cumsum()

        def read(task: tuple[int, slice]) -> pa.Table:
            number, inside = task
            table = read_rows(path := self.path_of(number), positions[inside] - bases[number], names)
            if not np.array_equal(id_keys(table["id"], self.dataset), keys[inside]):
                raise StaleIndexError(
                    f"{path} does not hold the records that the index expects. {repair_advice(self.state)}"
                )
            return table.replace_schema_metadata()

        tasks = [
            (number, slice(start, min(inside.stop, start + FETCH_ROWS)))
            for number, inside in spread(positions, bases)
            for start in range(inside.start, inside.stop, FETCH_ROWS)
        ]
        waiting, rows = [], 0
        try:
            with (
                phase(f"Fetching {self.dataset}", len(positions)) as advance,
                closing(in_order(read, tasks, workers or min(usable_cores(), MOST_READERS))) as tables,
            ):
                for table in tables:
                    advance(len(table))
                    waiting.append(table)
                    # Each small table of nested columns costs far more than its rows.
                    if (rows := rows + len(table)) >= FETCH_ROWS // 2 or len(waiting) >= 256:
                        yield pa.concat_tables(waiting).combine_chunks()
                        waiting, rows = [], 0
        except (InputError, StaleIndexError, pa.ArrowInvalid):
            self.confirm()
            raise
        self.confirm()
        if waiting:
            yield pa.concat_tables(waiting).combine_chunks()
