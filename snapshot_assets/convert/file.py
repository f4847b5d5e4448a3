"""Convert one raw file."""

import time
from collections.abc import Generator, Iterator
from contextlib import closing, suppress

import pyarrow as pa
import xxhash
from msgspec.structs import replace

from snapshot_assets.convert.blocks import Converter
from snapshot_assets.convert.outputs import LIBRARIES_MB, Outputs
from snapshot_assets.convert.source_facts import SourceFacts
from snapshot_assets.convert.sources import BLOCK_BYTES, Block, read_blocks
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.machine import peak_memory_mb, usable_cores
from snapshot_assets.core.threads import in_order, read_ahead
from snapshot_assets.source.ranges import RangeFile
from snapshot_assets.source.store import is_etag
from snapshot_assets.state.causes import Cause
from snapshot_assets.state.datasets import DatasetRecord, required_record
from snapshot_assets.state.receipts import MOST_DRIFTS, Fingerprint, Receipt, write_receipt
from snapshot_assets.state.steps import split_size_for
from snapshot_assets.state.survey import FileState

PARSER_MB, ENCODER_MB = 450, 250
"""A worker may have one such thread for each of this much memory."""
KERNEL_PAYS_BYTES = 4 << 20
"""Loading the kernels pays off once a process has this much raw input."""
_raw_bytes_seen = 0


def convert_file(
    file: FileState, memory_mb: int, split_size: int = 0, remote: RangeFile | None = None
) -> Receipt:
    """Write a raw file's Parquet. Hold its lock. Earlier outputs stay until the new ones are whole.

    A file that cannot be read raises `InputError`, and its receipt says so. `remote` is the file at the
    source, to be read in place of one here.
    """
    source, previous, stamp = file.source, file.receipt, file.stamp()
    record = required_record(file.root, source.dataset)
    etag = stamp.version if stamp and is_etag(stamp.version) and file.is_stamped(stamp) else None
    if remote:
        fingerprint = Fingerprint(remote.size, xxhash.xxh3_128_hexdigest(remote.tail()), 0)
    else:
        fingerprint = Fingerprint.of(file.raw, etag)
    draft = Receipt(
        dataset=source.dataset,
        path=source.path,
        source=fingerprint,
        listed_size=source.size,
        schema_version=record.schema_version,
        column_set=record.column_set,
        result="converted",
        discarded=remote is not None,
        split_size=split_size_for(fingerprint.size, split_size),
    )
    try:
        return _convert(file, remote, record, draft, memory_mb)
    except InputError as error:
        failed = replace(draft, result="failed", cause=Cause.UNREADABLE, problem=str(error))
        with suppress(OSError):
            write_receipt(file.root, replace(failed, outputs=previous.outputs if previous else ()))
        raise


def load_kernels() -> None:
    """For a process that others are forked from, which then use the kernels from their first file."""
    global _raw_bytes_seen
    from numba.core.registry import cpu_target

    cpu_target.target_context.refresh()  # most of the cost, and it compiles nothing
    _raw_bytes_seen = KERNEL_PAYS_BYTES


def converter_for(dataset: str, record: DatasetRecord, raw_bytes: int) -> Converter:
    global _raw_bytes_seen
    _raw_bytes_seen += raw_bytes
    return Converter(dataset, record.columns, _raw_bytes_seen > KERNEL_PAYS_BYTES, record.kept)


def _convert(
    file: FileState, remote: RangeFile | None, record: DatasetRecord, draft: Receipt, memory_mb: int
) -> Receipt:
    started, source = time.perf_counter(), file.source
    converter = converter_for(source.dataset, record, draft.source.size)
    facts = SourceFacts(draft.source.tail_hash)
    block_bytes = min(BLOCK_BYTES, ((memory_mb - LIBRARIES_MB) << 20) // 48, draft.split_size or BLOCK_BYTES)
    cores = min(pa.cpu_count(), usable_cores())
    parsers, encoders = min(cores, memory_mb // PARSER_MB), min(cores, memory_mb // ENCODER_MB)
    with (
        Outputs(file.root, source, converter.schema, memory_mb, bool(draft.split_size), encoders) as outputs,
        closing(read_blocks(remote or file.raw, block_bytes, record.kept)) as blocks,
        closing(_converted(blocks, converter, parsers)) as tables,
    ):
        for block, table in tables:
            if draft.split_size and block.raw_offset >= len(outputs) * draft.split_size:
                outputs.next_file()
            outputs.write(table)
            facts.take(block, table["id"].combine_chunks())
        if source.records not in (None, facts.rows):
            raise InputError(
                f"it holds {facts.rows:,} records and the manifest lists {source.records:,}. "
                "Fetch the file and its manifest again."
            )
        if not (remote or draft.source.matches(file.raw)):
            raise InputError("it changed while it was being read. Try again.")
        receipt = replace(
            draft,
            outputs=outputs.finish(),
            source_rows=facts.rows,
            ids_hash=str(facts.ids),
            drift=summarise_drift(converter),
            surrogates=converter.surrogates,
            fetched_bytes=remote.fetched_bytes if remote else 0,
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
    return dict(converter.drift.most_common(MOST_DRIFTS))
