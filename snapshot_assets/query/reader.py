"""Reads one dataset of a release: from keys to positions, and from positions to records."""

import difflib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import numpy.ma  # Arrow would load it in the middle of the first look-up
import pyarrow as pa

from snapshot_assets.core.arrays import Ints, firsts, ints, sort_pairs, spread
from snapshot_assets.core.errors import InputError, StaleIndexError
from snapshot_assets.core.machine import usable_cores
from snapshot_assets.core.progress import phase
from snapshot_assets.index.columns import DamagedFileError
from snapshot_assets.index.keys import id_keys
from snapshot_assets.index.release import PublishedDataset
from snapshot_assets.index.tables import Tables
from snapshot_assets.parquet.rows import fetch_rows, read_schema


class IndexReader:
    """It keeps its release on disk for as long as it lives."""

    def __init__(self, published: PublishedDataset) -> None:
        self.published = published
        self.dataset = published.name
        self.catalog = published.catalog
        # No bound method here: a cycle would hold the release until the next garbage collection.
        self.tables = Tables(published.places.folder, self.catalog, partial(_reading, published))

    def path_of(self, number: int) -> Path:
        return self.published.parquet / self.catalog.files[number].path

    @cached_property
    def bases(self) -> Ints:
        """The position of each file's first row, and then the number of rows."""
        return ints([0, *(file.rows for file in self.catalog.files)]).cumsum()

    @cached_property
    def schema(self) -> pa.Schema:
        if not self.catalog.files:
            return pa.schema({"id": pa.string()})
        with _reading(self.published):
            return read_schema(self.path_of(0)).remove_metadata()

    def select(self, columns: Sequence[str] | None) -> list[str]:
        """The columns that were asked for, each once, or all."""
        known: list[str] = self.schema.names
        names = list(dict.fromkeys([columns] if isinstance(columns, str) else columns or known))
        for name in names:
            if name not in known:
                close = difflib.get_close_matches(name.lower(), known, 1)
                hint = f"Did you mean {close[0]}?" if close else f"It has: {', '.join(known)}."
                advice = self.published.widening_advice(name) or hint
                raise InputError(f"{self.dataset} has no column {name!r}. {advice}")
        return names

    def fetch(
        self, keys: Ints, positions: Ints, columns: Sequence[str] | None = None, workers: int | None = None
    ) -> Iterator[pa.Table]:
        """The record at each position once, in the order of the positions, with `id` among the columns.

        Each must have its key as its ID.
        """
        names = self.select(columns) if columns else None
        names = names if names is None or "id" in names else ["id", *names]
        positions, keys = sort_pairs(positions, keys)
        once = firsts(positions)
        positions, keys, bases, done = positions[once], keys[once], self.bases, 0
        requests = ((self.path_of(n), positions[inside] - bases[n]) for n, inside in spread(positions, bases))
        with (
            _reading(self.published),
            phase(f"Fetching {self.dataset}", len(positions)) as advance,
            closing(fetch_rows(requests, names, workers or usable_cores())) as tables,
        ):
            for table in tables:
                wrong = np.flatnonzero(id_keys(table["id"], self.dataset) != keys[done : done + len(table)])
                if len(wrong):
                    path = self.path_of(int(bases.searchsorted(positions[done + wrong[0]], "right")) - 1)
                    advice = self.published.repair_advice()
                    raise StaleIndexError(
                        f"{path} does not hold the records that the index expects. {advice}"
                    )
                done += len(table)
                advance(len(table))
                yield table.replace_schema_metadata()
        self.published.confirm()


@contextmanager
def _reading(published: PublishedDataset) -> Iterator[None]:
    """Explain a missing or damaged file. An update that works in place is the likelier cause."""
    try:
        yield
    except (FileNotFoundError, DamagedFileError) as error:
        published.confirm()
        raise published.damaged(f"{getattr(error, 'filename', error)} is not as it was written") from None
    except (InputError, StaleIndexError, pa.ArrowInvalid):
        published.confirm()
        raise
