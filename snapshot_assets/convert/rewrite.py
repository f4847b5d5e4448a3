"""Rewrite a converted file in its dataset's new schema, from the Parquet alone."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from snapshot_assets.convert.add_fields import add_fields
from snapshot_assets.convert.blocks import Converter
from snapshot_assets.convert.coerce_json import decode_record
from snapshot_assets.convert.file import converter_for, summarise_drift
from snapshot_assets.convert.outputs import Outputs
from snapshot_assets.convert.recast import as_records
from snapshot_assets.convert.shapes import EXTRA, INDEX, Columns, Shape, added_columns
from snapshot_assets.convert.verify import stored_batches
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.files import hash_file, read_json, write_json
from snapshot_assets.core.remedies import command
from snapshot_assets.state.causes import Cause
from snapshot_assets.state.datasets import DatasetRecord, required_record
from snapshot_assets.state.receipts import receipt_path, write_receipt
from snapshot_assets.state.survey import FileState


def rewrite_file(file: FileState, memory_mb: int) -> None:
    """Hold the file's lock. Damaged Parquet raises `InputError`, and its receipt says so."""
    root, source, receipt = file.root, file.source, file.receipt
    assert receipt
    record = required_record(root, source.dataset)
    # The raw file may be gone, so a rewrite that was killed between two renames must be able to go on
    # from either version of each output. The journal holds the hashes of those it may have put in place.
    journal = receipt_path(root, source.dataset, source.path).with_suffix(".rewriting")
    hashes = (read_json(journal, list[str], "Delete it.") or []) + [output.hash for output in receipt.outputs]
    for output in receipt.outputs:
        path = root.parquet / source.dataset / output.path
        if not path.exists() or hash_file(path) not in hashes:
            problem = f"{output.path} is damaged or missing"
            write_receipt(root, replace(receipt, result="failed", cause=Cause.DAMAGED, problem=problem))
            raise InputError(f"{problem}. Run `{command('convert')}` to make it again from its raw file.")
    converter = converter_for(source.dataset, record, receipt.source.size)
    paths = [root.parquet / source.dataset / output.path for output in receipt.outputs]
    with ExitStack() as stack:
        anew = partial(Outputs, root, source, converter.schema, memory_mb, numbered=bool(receipt.split_size))
        outputs, drift = stack.enter_context(anew()), receipt.drift
        if not all(add_fields(path, receipt.drift, record, converter.schema, outputs) for path in paths):
            stack.close()
            outputs = stack.enter_context(anew())
            for path in paths:
                outputs.next_file()
                for batch in stored_batches(path):
                    outputs.write(_convert_again(batch, converter, source.dataset, record))
            drift = summarise_drift(converter)
        rewritten = replace(
            receipt,
            schema_version=record.schema_version,
            result="converted",
            outputs=outputs.finish(),
            drift=drift,
        )
        write_json(journal, hashes + [output.hash for output in rewritten.outputs])
        outputs.put_in_place(rewritten)
    journal.unlink()


def _convert_again(
    batch: pa.RecordBatch, converter: Converter, dataset: str, record: DatasetRecord
) -> pa.Table:
    odd = batch[EXTRA].is_valid().to_numpy(zero_copy_only=False)
    stored = batch.drop_columns(list(added_columns(dataset, record.kept)))
    parts = [] if odd.all() else [converter.from_batch(stored.filter(~odd) if odd.any() else stored)]
    if odd.any():
        restored = _restore(stored.filter(odd), batch[EXTRA].drop_null().to_pylist(), record.columns)
        parts.append(converter.from_lines(b"\n".join(restored)))
        parts = [pa.concat_tables(parts).take(np.argsort(np.argsort(odd, kind="stable")))]
    if record.kept.holds("abstract") and not record.kept.holds(INDEX):  # it cannot be made again
        return parts[0].set_column(parts[0].schema.get_field_index("abstract"), "abstract", batch["abstract"])
    return parts[0]


def _restore(rows: pa.RecordBatch, extras: list[str], columns: Columns) -> Iterator[bytes]:
    """Each row as a source record again."""
    for line, extra in zip(as_records(rows), extras, strict=True):
        values = decode_record(extra.encode())
        if "" in values:
            yield values[""].encode()
            continue
        record = _with_json_inlined(decode_record(line), columns | {INDEX: "text"})
        for pointer, value in values.items():
            put(record, columns, pointer, value)
        yield msgspec.json.encode(record)


def _with_json_inlined(value: Any, shape: Shape) -> Any:
    if isinstance(value, dict) and isinstance(shape, dict):
        return {name: _with_json_inlined(inner, shape.get(name)) for name, inner in value.items()}
    if isinstance(value, list) and isinstance(shape, list):
        return [_with_json_inlined(item, shape[0]) for item in value]
    if shape == "json" and isinstance(value, str):
        try:
            return msgspec.json.decode(value, type=msgspec.Raw)
        except msgspec.DecodeError:
            return value
    return value


def put(record: dict[str, Any], columns: Columns, pointer: str, value: object) -> None:
    """Set the value at a JSON Pointer, making the lists and objects on the way to it."""
    steps = [step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]]
    holder: Any = record
    shape: Shape = columns
    for depth, step in enumerate(steps, 1):
        key: str | int = step
        if isinstance(holder, list):
            key, shape = int(step), shape[0]
            holder.extend([None] * (key + 1 - len(holder)))
        else:
            shape = shape.get(step)
            holder.setdefault(step, None)
        if depth == len(steps):
            holder[key] = value
        else:
            holder[key] = holder[key] or type(shape)()
            holder = holder[key]
