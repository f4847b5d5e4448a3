"""Convert one raw file."""

import time
from collections.abc import Generator, Iterator
from contextlib import closing, suppress

import pyarrow as pa
from msgspec.structs import replace

from snapshot_assets.convert.blocks import Converter
from snapshot_assets.convert.columns import fixed_record
from snapshot_assets.convert.outcome import FileOutcome
from snapshot_assets.convert.outputs import LIBRARIES_MB, Outputs
from snapshot_assets.convert.sources import BLOCK_BYTES, Block, SourceFacts, read_blocks
from snapshot_assets.core.errors import InputError, explain
from snapshot_assets.core.machine import peak_memory_mb, usable_cores
from snapshot_assets.core.paths import Root
from snapshot_assets.core.threads import in_order, read_ahead
from snapshot_assets.source.layout import Layout
from snapshot_assets.source.manifest import SourceFile
from snapshot_assets.state.datasets import DatasetRecord
from snapshot_assets.state.receipts import Fingerprint, Receipt, file_lock, write_receipt
from snapshot_assets.state.survey import FileState, State, inspect

MOST_PARTS = 200
"""So that `--split-size 256`, meant as megabytes, does not write a file for each record."""
PARSER_MB, ENCODER_MB = 450, 250
"""A worker may have one such thread for each of this much memory."""
KERNEL_PAYS_BYTES = 4 << 20
"""Loading the kernels pays off once a process has this much raw input."""
_raw_bytes_seen = 0


def needs_converting(file: FileState, split_size: int = 0) -> bool:
    if file.state not in (State.CONVERTED, State.VERIFIED) or file.receipt is None:
        return True
    return file.receipt.split_size != _split_for(file.receipt.source.size, split_size) and file.has_raw


def _split_for(size: int, split_size: int) -> int:
    return max(split_size, size // MOST_PARTS) if 0 < split_size < size else 0


def convert_file(
    root: Root,
    source: SourceFile,
    layout: Layout,
    *,
    memory_mb: int,
    split_size: int = 0,
    force: bool = False,
    etag: str | None = None,
) -> FileOutcome:
    """A failure is returned and kept in the receipt. Earlier outputs stay until new ones are whole."""
    try:
        with file_lock(root, source.dataset, source.path):
            file = inspect(root, source, layout)
            if not needs_converting(file, split_size) and not (force and file.has_raw):
                return FileOutcome(source, file.receipt)
            if file.state is State.MISSING or not file.has_raw:
                return FileOutcome.failed(source, file.reason, file.receipt)
            record = fixed_record(root, source.dataset, layout)
            return _convert_or_fail(root, file, record, memory_mb, split_size, etag)
    except OSError as error:
        return FileOutcome.failed(source, explain(error))


def _convert_or_fail(
    root: Root, file: FileState, record: DatasetRecord, memory_mb: int, split_size: int, etag: str | None
) -> FileOutcome:
    source, previous = file.source, file.receipt
    if etag is None and previous and previous.source.matches(file.raw):
        etag = previous.source.etag
    fingerprint = Fingerprint.of(file.raw, etag)
    draft = Receipt(
        dataset=source.dataset,
        path=source.path,
        source=fingerprint,
        listed_size=source.size,
        schema_version=record.schema_version,
        result="converted",
        split_size=_split_for(fingerprint.size, split_size),
    )
    try:
        return FileOutcome(source, _convert(root, file, record, draft, memory_mb), True)
    except InputError as error:
        failed = replace(
            draft, result="failed", problem=str(error), outputs=previous.outputs if previous else ()
        )
        with suppress(OSError):
            write_receipt(root, failed)
        return FileOutcome.failed(source, str(error), failed)


def load_kernels() -> None:
    """For a process that others are forked from, which then use the kernels from their first file."""
    global _raw_bytes_seen
    from numba.core.registry import cpu_target

    cpu_target.target_context.refresh()  # most of the cost, and it compiles nothing
    _raw_bytes_seen = KERNEL_PAYS_BYTES


def converter_for(dataset: str, record: DatasetRecord, raw_bytes: int) -> Converter:
    global _raw_bytes_seen
    _raw_bytes_seen += raw_bytes
    return Converter(dataset, record.columns, compiled=_raw_bytes_seen > KERNEL_PAYS_BYTES)


def _convert(root: Root, file: FileState, record: DatasetRecord, draft: Receipt, memory_mb: int) -> Receipt:
    started, source = time.perf_counter(), file.source
    converter = converter_for(source.dataset, record, draft.source.size)
    facts = SourceFacts(draft.source.tail_hash)
    block_bytes = min(BLOCK_BYTES, ((memory_mb - LIBRARIES_MB) << 20) // 48, draft.split_size or BLOCK_BYTES)
    cores = min(pa.cpu_count(), usable_cores())
    parsers, encoders = min(cores, memory_mb // PARSER_MB), min(cores, memory_mb // ENCODER_MB)
    with (
        Outputs(root, source, converter.schema, memory_mb, bool(draft.split_size), encoders) as outputs,
        closing(read_blocks(file.raw, block_bytes)) as blocks,
        closing(_converted(blocks, converter, parsers)) as tables,
    ):
        for block, table in tables:
            if draft.split_size and block.raw_offset >= len(outputs) * draft.split_size:
                outputs.next_file()
            outputs.write(table)
            facts.take(block)
        if source.records not in (None, facts.rows):
            raise InputError(
                f"it holds {facts.rows:,} records and the manifest lists {source.records:,}. "
                "Fetch the file and its manifest again."
            )
        if not draft.source.matches(file.raw):
            raise InputError("it changed while it was being read. Run convert again.")
        receipt = replace(
            draft,
            outputs=outputs.finish(),
            source_rows=facts.rows,
            ids_hash=str(facts.ids),
            drift=summarise_drift(converter),
            surrogates=converter.surrogates,
            seconds=round(time.perf_counter() - started, 3),
            peak_mb=peak_memory_mb(),
        )
        return outputs.commit(receipt, file.receipt, facts.sample)


def _converted(
    blocks: Iterator[Block], converter: Converter, threads: int
) -> Generator[tuple[Block, pa.Table], None, None]:
    """With cores to spare, one thread inflates and several parse while the caller writes."""

    def convert(block: Block) -> tuple[Block, pa.Table]:
        return block, block.convert(converter)

    if threads < 2:
        yield from map(convert, blocks)
        return
    with closing(read_ahead(blocks)) as inflated:
        yield from in_order(convert, inflated, threads, ahead=1)


def summarise_drift(converter: Converter) -> dict[str, int]:
    """The commonest pointers, since every survey reads every receipt."""
    return dict(converter.drift.most_common(100))
