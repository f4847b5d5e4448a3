"""Writing the Parquet files of one raw file, and putting them in place of the old ones."""

from contextlib import ExitStack
from pathlib import Path
from types import TracebackType

import pyarrow as pa
from msgspec.structs import replace

from snapshot_assets.convert.source_facts import write_sample
from snapshot_assets.core.files import atomic_file, hash_file, partial_path, publish, remove_partials
from snapshot_assets.core.paths import Root
from snapshot_assets.parquet.writer import ParquetSink
from snapshot_assets.source.manifest import SourceFile
from snapshot_assets.state.receipts import Output, Receipt, sample_path, write_receipt

LIBRARIES_MB = 250
"""The part of a worker's memory that the interpreter, Arrow and Numba take."""


class Outputs:
    """Nothing is visible before `commit`. Use it under the raw file's lock."""

    def __init__(
        self,
        root: Root,
        source: SourceFile,
        schema: pa.Schema,
        memory_mb: int,
        numbered: bool,
        threads: int = 1,
    ) -> None:
        self._root, self._schema, self._memory_mb, self._numbered = root, schema, memory_mb, numbered
        self._threads = threads
        self._folder = root.parquet / source.dataset
        self._stem = source.stem
        self._partials: list[Path] = []
        self._rows: list[int] = []
        self._open = ExitStack()
        self._sink: ParquetSink | None = None

    def __enter__(self) -> "Outputs":
        target = self._folder / self._stem
        remove_partials(target.parent, f"{target.name}.parquet.")
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            self._open.__exit__(kind, error, trace)
        finally:
            for partial in self._partials:
                partial.unlink(missing_ok=True)

    def __len__(self) -> int:
        return len(self._partials)

    def reserve_file(self, rows: int = 0) -> Path:
        """Where the next file goes, for a caller that writes it itself."""
        self._open.close()
        self._partials.append(partial_path(self._folder / f"{self._stem}.parquet"))
        self._rows.append(rows)
        return self._partials[-1]

    def next_file(self) -> ParquetSink:
        self._sink = self._open.enter_context(
            ParquetSink(self.reserve_file(), self._schema, self._memory_mb - LIBRARIES_MB, self._threads)
        )
        return self._sink

    def write(self, table: pa.Table) -> None:
        (self._sink or self.next_file()).write(table)
        self._rows[-1] += len(table)

    def finish(self) -> tuple[Output, ...]:
        if not self._partials:
            self.next_file()
        self._open.close()
        names = [f"{self._stem}_{n + 1:03}" for n in range(len(self))] if self._numbered else [self._stem]
        return tuple(
            Output(f"{name}.parquet", rows, partial.stat().st_size, hash_file(partial))
            for name, rows, partial in zip(names, self._rows, self._partials, strict=True)
        )

    def commit(self, receipt: Receipt, previous: Receipt | None, sample: dict[int, bytes]) -> Receipt:
        """At every instant a receipt names each of our files, so a kill leaves none to be read twice."""
        names = {output.path for output in receipt.outputs}
        outdated = tuple(
            output for output in (previous.outputs if previous else ()) if output.path not in names
        )
        write_receipt(self._root, replace(receipt, result="replacing", outputs=receipt.outputs + outdated))
        with atomic_file(sample_path(self._root, receipt.dataset, receipt.path)) as partial:
            write_sample(partial, sample)
        return self.put_in_place(receipt, outdated)

    def put_in_place(self, receipt: Receipt, outdated: tuple[Output, ...] = ()) -> Receipt:
        for partial, output in zip(self._partials, receipt.outputs, strict=True):
            publish(partial, self._folder / output.path)
        for output in outdated:
            (self._folder / output.path).unlink(missing_ok=True)
        return write_receipt(self._root, receipt)
