"""Holds an index against the Parquet files, by another route than the merge that made it."""

import time
from collections import Counter
from collections.abc import Iterable
from contextlib import closing, suppress
from functools import partial
from typing import ClassVar

import msgspec
import numpy as np
import pyarrow.parquet as pq

from snapshot_assets.core.arrays import Ints, among, distinct_pairs, ints
from snapshot_assets.core.errors import InputError, SnapshotError, StaleIndexError, explain
from snapshot_assets.core.files import hash_file
from snapshot_assets.core.paths import Root, StrPath
from snapshot_assets.core.progress import phase
from snapshot_assets.core.report import Figure, Report
from snapshot_assets.core.threads import in_order
from snapshot_assets.index.budget import Budget
from snapshot_assets.index.build import converted_datasets
from snapshot_assets.index.catalog import ROW_COLUMNS, TRAITS, Catalog, Part, Places, Table
from snapshot_assets.index.columns import ColumnFile, DamagedFileError
from snapshot_assets.index.freshness import assess, index_command, partial_notice, repair_advice
from snapshot_assets.index.keys import NO_KEY, scramble
from snapshot_assets.index.removals import read_removals
from snapshot_assets.index.shards import (
    Note,
    Span,
    UnreadableError,
    read_span,
    runs_of,
    spans_of,
    take_updated,
)
from snapshot_assets.index.tables import Tables
from snapshot_assets.state.survey import DatasetState, State, dataset_names, survey


class DatasetChecked(msgspec.Struct, frozen=True, kw_only=True):
    dataset: str
    ok: bool
    files: int = 0
    records: int = 0
    references: int = 0
    seconds: float


class VerifyIndexReport(Report, frozen=True, kw_only=True):
    title: ClassVar[str] = "Index verification"

    datasets: tuple[DatasetChecked, ...] = ()

    def rows(self) -> list[dict[str, Figure]]:
        return [
            {
                "Dataset": checked.dataset,
                "Result": "ok" if checked.ok else "failed",
                "Files": checked.files,
                "Records": checked.records,
                "References": checked.references,
                "Seconds": checked.seconds,
            }
            for checked in self.datasets
        ]


def verify_index(
    root_dir: StrPath,
    datasets: Iterable[str] = (),
    *,
    workers: int | None = None,
    max_memory_mb: int | None = None,
) -> VerifyIndexReport:
    """Check every entry. An index that fails is marked, so that readers refuse it and `index` replaces it."""
    names = dataset_names(datasets)
    budget = Budget.of(workers, max_memory_mb)
    states, warnings = converted_datasets(survey(Root.at(root_dir), names), named=bool(names))
    checked, problems = [], []
    for state in states:
        started, facts = time.perf_counter(), {}
        try:
            catalog = _fresh_catalog(state)
            _verify(state, catalog, budget.workers)
        except SnapshotError as error:
            problems.append(explain(error))
        else:
            counts = catalog.counts
            facts = {
                "files": len(catalog.files),
                "records": counts.records,
                "references": counts.references,
            }
            warnings += filter(None, [partial_notice(state)])
        seconds = time.perf_counter() - started
        checked.append(DatasetChecked(dataset=state.name, ok=bool(facts), seconds=seconds, **facts))
    return VerifyIndexReport(datasets=tuple(checked), problems=tuple(problems), warnings=tuple(warnings))


class _MismatchError(Exception):
    """The index says something that the files do not."""


def _fresh_catalog(state: DatasetState) -> Catalog:
    found = assess(state)
    if not found.status.fresh or found.catalog is None:
        raise StaleIndexError(found.status.reason)
    return found.catalog


def _confirm(state: DatasetState, catalog: Catalog, same_build: bool = False) -> None:
    """Fail unless the files are still those that were checked."""
    now = _fresh_catalog(survey(state.root, [state.name])[0])
    if now.fingerprint != catalog.fingerprint or (same_build and now.generation != catalog.generation):
        raise StaleIndexError(f"{state.name} was updated while it was being read. Run this again.")


def _verify(state: DatasetState, catalog: Catalog, workers: int) -> None:
    try:
        _Check(state, catalog).run(workers)
    except InputError:
        _confirm(state, catalog)
        raise
    except (_MismatchError, DamagedFileError, FileNotFoundError) as error:
        _confirm(state, catalog, same_build=True)
        with suppress(OSError):  # a read-only root still gets its verdict
            Places.of(state.root, state.name).damage(catalog.generation).touch()
        cause = (
            error
            if isinstance(error, _MismatchError)
            else f"{getattr(error, 'filename', error)} is not as it was written"
        )
        raise StaleIndexError(
            f"The index of {state.name} is damaged: {cause}. Run `{index_command(state)}`."
        ) from None
    _confirm(state, catalog)


class _Check:
    """Each table must hold the same pairs of key and position as the Parquet's rows that are not hidden.

    Both sides are summed into a digest that ignores order, so nothing is sorted and little is held.
    """

    def __init__(self, state: DatasetState, catalog: Catalog) -> None:
        self.state, self.catalog = state, catalog
        self.places = Places.of(state.root, state.name)
        self.index = Tables(self.places.folder, catalog)
        self.tables = self.places.tables(self.catalog.generation)
        self.shards = {part.name: part for part in self.catalog.shards}
        self.shard_paths = [self.places.shards / name for name in self.shards]
        self.bases = ints([0, *(part.last + 1 for part in self.catalog.shards)])
        self.removals = read_removals(state.removal_logs(), state.name)
        hidden = self.places.hidden(self.catalog.generation)
        if hash_file(hidden) != self.catalog.hidden_hash:
            raise DamagedFileError(hidden)
        with pq.ParquetFile(hidden) as file:
            places = file.read()["place"].to_numpy()
        files = ints([0, *(file.rows for file in self.catalog.files)]).cumsum()
        self.hidden = files[places >> 32] + (places & 0xFFFFFFFF)

    def run(self, workers: int) -> None:
        receipts = [file.receipt for file in self.state.having(State.VERIFIED) if file.receipt]
        parts = [(table, part) for table, parts in self.catalog.tables.items() for part in parts]
        # Every checksum comes first, since the comparisons read from any of the files.
        stages = [
            [partial(self._digest_part, *pair) for pair in parts],
            [partial(self._digest_span, span) for receipt in receipts for span in spans_of(receipt)],
        ]
        merged, survivors = self.removals.merged, self.removals.survivors
        stored: Counter[Table] = Counter()
        expected = Counter(
            {Table.SURVIVORS: _digest(merged, survivors), Table.ALIASES: _digest(survivors, merged)}
        )
        with phase(f"Checking the index of {self.state.name}", sum(map(len, stages))) as advance:
            for totals, tasks in zip((stored, expected), stages, strict=True):
                with closing(in_order(lambda task: task(), tasks, workers)) as results:
                    for digests in results:
                        totals.update(digests)
                        advance(1)
        for table in Table:
            if (stored[table] - expected[table]) % 2**64:
                raise _MismatchError(f"its table of {table} differs from the Parquet")

    def _digest_part(self, table: Table, part: Part) -> dict[Table, int]:
        file = ColumnFile(self.tables / part.name)
        file.check()
        if table is Table.ROWS:
            return {}
        keys = file.read("keys")
        if (keys[0], keys[-1]) != (part.first, part.last) or (np.diff(keys) <= 0).any():
            raise _MismatchError(f"{part.name} is out of order")
        if "starts" in file:
            if table is Table.IDS:
                raise _MismatchError(f"{part.name} has an ID twice")
            keys = np.repeat(keys, np.diff(file.read("starts")))
        return {table: _digest(keys, file.read("values"))}

    def _digest_span(self, span: Span) -> dict[Table, int]:
        state, start = self.state, span.start
        parquet = state.root.parquet / state.name / span.output.path
        digests: Counter[Table] = Counter()
        try:
            for columns, note in read_span(span, parquet):
                part = self.shards.get(span.shard_name(start))
                if part is None or not self._shard_equals(part, columns, note):
                    if hash_file(parquet) != span.output.hash:
                        raise UnreadableError("it has changed since it was verified")
                    with suppress(OSError):
                        (self.places.shards / span.shard_name(start)).unlink()
                    raise _MismatchError(f"its entries for {span.output.path} differ from that file")
                digests.update(self._digest_shard(part, columns, note))
                start += len(columns["id"])
        except UnreadableError as error:
            raise InputError(f"{parquet} is damaged: {error}. {repair_advice(state)}") from None
        return digests

    def _shard_equals(self, part: Part, columns: dict[str, Ints], note: Note) -> bool:
        shard = ColumnFile(self.places.shards / part.name)
        shard.check()
        same = (np.array_equal(shard.read(name), values) for name, values in columns.items())
        return shard.note(Note) == note and all(same)

    def _digest_shard(self, part: Part, columns: dict[str, Ints], note: Note) -> dict[Table, int]:
        ids, positions = columns["id"], np.arange(part.first, part.last + 1)
        hidden = among(positions, self.hidden)
        gone = (ids == NO_KEY) | self.removals.gone(ids)
        if (gone & ~hidden).any():
            raise _MismatchError("it holds a deleted or merged ID")
        self._require_newer(*(values[hidden & ~gone] for values in (ids, positions, columns["updated"])))
        if self.state.name == "works":
            stored = self.index.work_columns(positions, ROW_COLUMNS)
            for name, values in stored.items():
                codes = {word: code for code, word in enumerate(self.catalog.vocabulary.get(name, ()))}
                recoded = ints([codes.get(word, -1) for word in note.vocabulary.get(name, ())])
                if not np.array_equal(values, recoded[columns[name]] if name in TRAITS else columns[name]):
                    raise _MismatchError(f"its copy of {name} differs from the Parquet")
        digests = {}
        for table in runs_of(self.state.name):
            keys, rows = columns[f"{table}.keys"], columns[f"{table}.rows"]
            shown = ~hidden[rows]
            digests[table] = _digest(keys[shown], rows[shown] + part.first)
        return digests

    def _require_newer(self, ids: Ints, positions: Ints, updated: Ints) -> None:
        """Each of these hidden rows has lost to the one that the index gives for its ID."""
        which, winners = distinct_pairs(*self.index.probe(Table.IDS, ids))
        if np.array_equal(which, np.arange(len(ids))):
            later = take_updated(self.shard_paths, self.bases, winners) - updated
            if ((later > 0) | ((later == 0) & (winners > positions))).all():
                return
        raise _MismatchError("it hides the newest record of an ID")


def _digest(keys: Ints, values: Ints) -> int:
    return int(scramble(scramble(keys.astype(np.uint64)) + values.view(np.uint64) + np.uint64(1)).sum())
