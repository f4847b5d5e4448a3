"""One build of one dataset's index: shards, then tables, then the catalog."""

import os
import secrets
import shutil
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import numpy as np

from snapshot_assets.core.files import atomic_file, hash_file
from snapshot_assets.core.progress import log, phase
from snapshot_assets.core.threads import in_order
from snapshot_assets.index.budget import Budget
from snapshot_assets.index.catalog import Catalog, Counts, IndexedFile, Part, Places, Table, write_catalog
from snapshot_assets.index.columns import ColumnFile
from snapshot_assets.index.freshness import Assessment
from snapshot_assets.index.merge import Merged, Merger, Task, summarise_notes
from snapshot_assets.index.removals import Removals, read_removals
from snapshot_assets.index.shards import Span, UnreadableError, runs_of, spans_of, stored_shards, write_shards
from snapshot_assets.state.receipts import read_receipt, receipt_path
from snapshot_assets.state.survey import DatasetState, State


class DamagedSourcesError(Exception):
    """Its argument says, by raw path, why files could not be read."""


def _sync(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


class Builder:
    """Workers compute and write, while the calling thread waits for the disk."""

    def __init__(self, state: DatasetState, budget: Budget) -> None:
        self.state = state
        self.budget = budget
        self.places = Places.of(state.root, state.name)
        self.generation = secrets.token_hex(6)
        self.folder = self.places.tables(self.generation)
        self.tables: dict[Table, list[Part]] = {table: [] for table in Table}
        self.counts: Counter[str] = Counter()
        self._told_at = time.monotonic()

    def run(self, found: Assessment, reuse: bool) -> tuple[Catalog, int]:
        """The published catalog, and how many Parquet files were read."""
        receipts = [file.receipt for file in self.state.having(State.VERIFIED) if file.receipt]
        files = [IndexedFile(output.path, output.rows) for receipt in receipts for output in receipt.outputs]
        log.info(f"[index] dataset={self.state.name} files={len(files)} workers={self.budget.workers}")
        # Once glibc has seen so large a block freed, it reuses memory instead of asking for fresh pages.
        np.empty(31 << 20, np.uint8)
        removals = read_removals(self.state.removal_logs(), self.state.name)
        kept = found.catalog and self.places.tables(found.catalog.generation)
        for unfinished in set(self.places.folder.glob("tables-*")) - {kept}:
            shutil.rmtree(unfinished, ignore_errors=True)
        try:
            self.folder.mkdir(parents=True)
            shards, files_read = self._shards([span for r in receipts for span in spans_of(r)], reuse)
            catalog = self._merge(shards, files, removals, found)
        except BaseException:
            shutil.rmtree(self.folder, ignore_errors=True)
            raise
        write_catalog(self.places, catalog)
        return catalog, files_read

    def _shards(self, spans: Sequence[Span], reuse: bool) -> tuple[list[ColumnFile], int]:
        def obtain(span: Span) -> tuple[list[ColumnFile] | UnreadableError, bool]:
            if reuse and (stored := stored_shards(self.places.shards, span)):
                return stored, False
            try:
                return self._read(span), True
            except UnreadableError as error:
                return error, True

        shards, read, unreadable = [], set(), {}
        with (
            phase(f"Reading {self.state.name}", len(spans)) as advance,
            closing(in_order(obtain, spans, self.budget.workers, ahead=64)) as results,
        ):
            for done, (span, (result, was_read)) in enumerate(zip(spans, results, strict=True), 1):
                if isinstance(result, UnreadableError):
                    unreadable[span.receipt.path] = str(result)
                    continue
                shards += result
                for shard in result:
                    _sync(shard.path)
                read |= {span.output.path} if was_read else set()
                advance(1)
                self._tell(f"{done / len(spans):.0%} of the files are read")
        if unreadable:
            raise DamagedSourcesError(unreadable)
        return shards, len(read)

    def _read(self, span: Span) -> list[ColumnFile]:
        root, receipt = self.state.root, span.receipt
        parquet = root.parquet / receipt.dataset / span.output.path
        try:
            verified_ns = receipt_path(root, receipt.dataset, receipt.path).stat().st_mtime_ns
            touched = span.start == 0 and parquet.stat().st_mtime_ns >= verified_ns
            if touched and hash_file(parquet) != span.output.hash:
                raise UnreadableError("it has changed since it was verified")
        except FileNotFoundError:
            raise UnreadableError("it has gone") from None

        def confirm() -> None:
            """A receipt is changed before its outputs are, so this proves which version was read."""
            now = read_receipt(root, receipt.dataset, receipt.path)
            if now is None or now.result == "replacing" or now.outputs != receipt.outputs:
                raise UnreadableError("it was replaced meanwhile")

        return write_shards(self.places.shards, span, parquet, confirm)

    def _merge(
        self, shards: Sequence[ColumnFile], files: list[IndexedFile], removals: Removals, found: Assessment
    ) -> Catalog:
        ids, *others = runs_of(self.state.name)
        keys = sum(shard.length(f"{table}.keys") for shard in shards for table in (ids, *others))
        merger = Merger(shards, self.folder, self.budget.range_size(keys, len(shards)))
        vocabulary, self.counts = summarise_notes(shards)
        self._run("IDs", merger, [partial(merger.merge_ids, task, removals) for task in merger.ranges(ids)])
        if others:
            tasks = [
                partial(merger.merge, task) for table in reversed(others) for task in merger.ranges(table)
            ]
            self._run("citations and DOIs", merger, [*tasks, *merger.row_tasks(vocabulary)])
        for merged in merger.write_merges(removals):
            self._keep(merged)
        merger.write_hidden(hidden := self.places.hidden(self.generation), files)
        _sync(hidden)
        bases = merger.bases.tolist()
        return Catalog(
            fingerprint=found.status.fingerprint,
            generation=self.generation,
            files=files,
            logs=found.logs,
            shards=[Part(s.path.name, s.size, bases[n], bases[n + 1] - 1) for n, s in enumerate(shards)],
            tables=self.tables,
            hidden_size=hidden.stat().st_size,
            hidden_hash=hash_file(hidden),
            vocabulary=vocabulary,
            counts=Counts(**self.counts),
        )

    def _run(self, what: str, merger: Merger, tasks: Sequence[Task]) -> None:
        with (
            phase(f"Merging the {what} of {self.state.name}", len(tasks)) as advance,
            closing(in_order(lambda task: list(task()), tasks, self.budget.workers, ahead=4)) as results,
        ):
            for done, parts in enumerate(results, 1):
                for merged in parts:
                    self._keep(merged)
                    if merged.hidden is not None:
                        merger.hide(merged.hidden)
                advance(1)
                self._tell(f"{done / len(tasks):.0%} of the {what} are merged")

    def _keep(self, merged: Merged) -> None:
        self.counts.update(merged.counts)
        if merged.part:
            _sync(self.folder / merged.part.name)
            self.tables[merged.table].append(merged.part)

    def _tell(self, progress: str) -> None:
        """Leave word for readers, who are refused until the build ends."""
        if time.monotonic() - self._told_at > 1:
            self._told_at = time.monotonic()
            with suppress(PermissionError), atomic_file(self.places.progress) as path:
                path.write_text(progress)
