"""One build of one dataset's index: shards, then tables, then the catalog."""

import secrets
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import accumulate
from pathlib import Path

from snapshot_assets.core.arrays import reuse_freed_memory
from snapshot_assets.core.files import hash_file, sync_file, sync_folder
from snapshot_assets.core.progress import log, phase
from snapshot_assets.core.threads import in_order
from snapshot_assets.core.titles import expect_titles
from snapshot_assets.index.budget import Budget
from snapshot_assets.index.catalog import Catalog, Counts, IndexedFile, Part, Places, Table, write_catalog
from snapshot_assets.index.columns import ColumnFile
from snapshot_assets.index.freshness import Assessment
from snapshot_assets.index.merge import Merger
from snapshot_assets.index.record_keys import UnreadableError, tables_of
from snapshot_assets.index.removals import Removals, sort_removals
from snapshot_assets.index.shards import RowRange, spans_of, stored_shards, write_shards
from snapshot_assets.index.tables import ShardNote, Shards
from snapshot_assets.state.receipts import read_receipt, receipt_path
from snapshot_assets.state.survey import DatasetState, State

Sync = Callable[[Path], None]
_SYNCS_AT_ONCE = 4
"""Files that are synced together share a commit of the file system's journal."""


@contextmanager
def _syncing() -> Iterator[Sync]:
    """Syncs files in the background. When the block ends well, they are all on the disk."""
    pool, syncs = ThreadPoolExecutor(_SYNCS_AT_ONCE), []
    try:
        yield lambda path: syncs.append(pool.submit(sync_file, path))
        for sync in syncs:
            sync.result()
    finally:
        pool.shutdown(cancel_futures=True)


class DamagedSourcesError(Exception):
    """Its argument says, by raw path, why files could not be read."""


class Builder:
    """Workers compute and write, while other threads wait for the disk."""

    def __init__(self, state: DatasetState, budget: Budget) -> None:
        self.state = state
        self.budget = budget
        self.places = Places.of(state.root, state.name)
        self.generation = secrets.token_hex(6)
        self.folder = self.places.tables(self.generation)
        receipts = [file.receipt for file in state.having(State.VERIFIED) if file.receipt]
        outputs = [(output, receipt) for receipt in receipts for output in receipt.outputs]
        self.receipts = {output.path: receipt for output, receipt in outputs}
        self.files = [
            IndexedFile(output.path, output.rows, output.size, output.hash) for output, _ in outputs
        ]

    def run(self, found: Assessment, reuse: bool) -> tuple[Catalog, int]:
        """The catalog that it wrote, and how many Parquet files were read."""
        dataset = self.state.name
        log.info(f"[index] dataset={dataset} files={len(self.files)} workers={self.budget.workers}")
        reuse_freed_memory()
        expect_titles(sum(file.rows for file in self.files))
        kept = found.catalog and self.places.tables(found.catalog.generation)
        for unfinished in set(self.places.folder.glob("tables-*")) - {kept}:
            shutil.rmtree(unfinished, ignore_errors=True)
        try:
            self.folder.mkdir(parents=True)
            with tempfile.TemporaryDirectory(dir=self.folder) as scratch, _syncing() as sync:
                logs = self.state.removal_logs()
                removals = sort_removals(logs, dataset, self.folder, Path(scratch), self.budget)
                shards, files_read = self._shards(spans_of(dataset, self.files), reuse, sync)
                catalog = self._merge(shards, removals, found, sync)
            for folder in (self.folder, *([self.places.shards] if shards else [])):
                sync_folder(folder)
        except BaseException:
            shutil.rmtree(self.folder, ignore_errors=True)
            raise
        write_catalog(self.places, catalog)
        return catalog, files_read

    def _shards(self, spans: Sequence[RowRange], reuse: bool, sync: Sync) -> tuple[list[ColumnFile], int]:
        def obtain(span: RowRange) -> tuple[list[ColumnFile] | UnreadableError, bool]:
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
            for span, (result, was_read) in zip(spans, results, strict=True):
                if isinstance(result, UnreadableError):
                    unreadable[self.receipts[span.file.path].path] = str(result)
                    continue
                shards += result
                for shard in result:
                    sync(shard.path)
                read |= {span.file.path} if was_read else set()
                advance(1)
        if unreadable:
            raise DamagedSourcesError(unreadable)
        return shards, len(read)

    def _read(self, span: RowRange) -> list[ColumnFile]:
        root, receipt = self.state.root, self.receipts[span.file.path]
        parquet = root.parquet / receipt.dataset / span.file.path
        try:
            verified_ns = receipt_path(root, receipt.dataset, receipt.path).stat().st_mtime_ns
            touched = span.start == 0 and parquet.stat().st_mtime_ns >= verified_ns
            if touched and hash_file(parquet) != span.file.hash:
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
        self, shards: Sequence[ColumnFile], removals: Removals, found: Assessment, sync: Sync
    ) -> Catalog:
        bases = [0, *accumulate(shard.length("id") for shard in shards)]
        parts = [Part(s.path.name, s.size, bases[n], bases[n + 1] - 1) for n, s in enumerate(shards)]
        merger = Merger(Shards(self.places.shards, parts), self.files, removals, self.folder, self.budget)
        counts = Counter(unreadable_references=sum(s.note(ShardNote).unreadable_references for s in shards))
        tables: dict[Table, list[Part]] = {table: [] for table in Table}

        def keep(table: Table, written: Sequence[Part]) -> None:
            for part in written:
                sync(self.folder / part.name)
                tables[table].append(part)

        keep(Table.SURVIVORS, removals.survivors.parts)
        keep(Table.ALIASES, removals.aliases.parts)
        wanted = [Table.IDS, *tables_of(self.state.name)]
        keys = sum(sum(merger.lengths(table)) for table in wanted)
        with phase(f"Sorting the index of {self.state.name}", keys) as advance:
            for table in wanted:
                with closing(merger.merge(table)) as stretches:
                    for merged in stretches:
                        keep(table, merged.parts)
                        counts.update(merged.counts)
                        merger.hidden.add(merged.hidden)
                        advance(merged.keys)
        merger.hidden.write(hidden := self.places.hidden(self.generation))
        sync(hidden)
        return Catalog(
            fingerprint=found.status.fingerprint,
            generation=self.generation,
            files=self.files,
            logs=found.logs,
            shards=parts,
            tables=tables,
            hidden_size=hidden.stat().st_size,
            hidden_hash=hash_file(hidden),
            counts=Counts(**counts),
        )
