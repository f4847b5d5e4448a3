"""Gives a converted file the fields that a later release has added, empty, by copying its other columns."""

from pathlib import Path

import pyarrow as pa

from snapshot_assets.convert.outputs import Outputs
from snapshot_assets.convert.recast import recast
from snapshot_assets.convert.shapes import narrow, pointer_step
from snapshot_assets.convert.sources import BLOCK_BYTES
from snapshot_assets.core.files import partial_path
from snapshot_assets.parquet.batches import leaf_paths, open_streaming, read_batches
from snapshot_assets.parquet.join_columns import UnequalGroupsError, join_columns
from snapshot_assets.parquet.writer import ParquetSink
from snapshot_assets.state.datasets import DatasetRecord
from snapshot_assets.state.receipts import MOST_DRIFTS


def add_fields(
    path: Path, drift: dict[str, int], record: DatasetRecord, schema: pa.Schema, outputs: Outputs
) -> bool:
    """Write the next of `outputs`. False where values would have to move, as out of `_extra`."""
    shapes = narrow(record.columns, record.kept)
    with open_streaming(path) as file:
        old = file.schema_arrow
        changed = pa.schema([field for field in schema if field not in list(old)])
        drifted = {f"/{pointer.split('/')[1]}" if pointer else "" for pointer in drift}
        may_move = len(drift) >= MOST_DRIFTS or drifted & {"", *map(pointer_step, changed.names)}
        if may_move or not changed or not set(old.names) <= set(schema.names):
            return False
        target = outputs.reserve_file(file.metadata.num_rows)
        changes = partial_path(target.with_name(target.name[1:]))
        # `id` is read for its length, in case no other column is.
        read = [leaf for leaf, at in enumerate(leaf_paths(old)) if at.split(".")[0] in ("id", *changed.names)]
        try:
            with ParquetSink(changes, changed) as sink:
                for group in range(file.num_row_groups):
                    for batch in read_batches(file, BLOCK_BYTES, read, [group]):
                        found = dict(zip(batch.schema.names, batch.columns, strict=True))
                        absent = pa.nulls(len(batch))
                        arrays = [recast(found.get(name, absent), shapes[name]) for name in changed.names]
                        sink.write(pa.table(arrays, schema=changed))
                    sink.end_group()
            join_columns(path, changes, schema, target)
        except (pa.ArrowInvalid, UnequalGroupsError):
            return False
        finally:
            changes.unlink(missing_ok=True)
    return True
