"""Gives a release's works a copy in Parquet, with the types, codec and row groups of OpenAlex's own."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from snapshot_assets.convert.blocks import Converter
from snapshot_assets.convert.schema import arrow_schema
from snapshot_assets.convert.sources import read_blocks
from snapshot_assets.convert.works import WORKS
from snapshot_assets.core.files import atomic_file, files_below
from snapshot_assets.core.machine import usable_cores
from snapshot_assets.core.paths import Root, StrPath
from snapshot_assets.source.layout import Layout, is_part
from snapshot_assets.source.manifest import SourceFile
from snapshot_assets.synthetic.files import write_manifest

GROUP_ROWS = 60_000
"""About 128 MB."""
COMPILED_FROM_BYTES = 8 << 20
_LEFT_OUT = ("grants", "relevance_score", "content_urls", "abstract", "citation", "_extra")
_SCHEMA = pa.schema(field for field in arrow_schema("works", WORKS) if field.name not in _LEFT_OUT)


def add_parquet_layout(root_dir: StrPath) -> list[SourceFile]:
    """Write `parquet/works/` beside `jsonl/works/`, with its manifest and its logs."""
    root = Root.at(root_dir)
    lines, parquet = (root.raw / layout.folder("works") for layout in (Layout.JSONL, Layout.PARQUET))
    parts = [path for path in files_below(lines, "") if is_part(path, Layout.JSONL)]
    is_large = sum((lines / path).stat().st_size for path in parts) > COMPILED_FROM_BYTES
    converter = Converter("works", WORKS, compiled=is_large)

    def write(path: str) -> SourceFile:
        target = (parquet / path).with_suffix(".parquet")
        return write_part(target, parquet, (block.convert(converter) for block in read_blocks(lines / path)))

    with ThreadPoolExecutor(usable_cores()) as threads:
        sources = list(threads.map(write, parts))
    for log in lines.glob("*.csv*"):
        (parquet / log.name).write_bytes(log.read_bytes())
    write_manifest(root, "works", Layout.PARQUET, sources)
    return sources


def write_part(target: Path, folder: Path, tables: Iterable[pa.Table]) -> SourceFile:
    """Write converted works as one file of the dataset in `folder`. Fields that they lack are null."""
    empty = _as_openalex(_SCHEMA.empty_table())
    options = {"compression": "snappy", "store_schema": False, "write_page_checksum": True}
    with atomic_file(target) as partial, pq.ParquetWriter(partial, empty.schema, **options) as writer:
        group, rows = empty, 0
        for table in tables:
            group = pa.concat_tables([group, _as_openalex(table)])
            rows += len(table)
            if len(group) >= GROUP_ROWS:
                writer.write_table(group)
                group = empty
        if len(group):
            writer.write_table(group)
    return SourceFile("works", target.relative_to(folder).as_posix(), target.stat().st_size, rows)


def _as_openalex(table: pa.Table) -> pa.Table:
    """`ids` is a map, counts are int32 and scores float32."""
    has, schema = set(table.column_names), pa.schema(map(_narrower, _SCHEMA))
    columns = [table[f.name].cast(f.type) if f.name in has else pa.nulls(len(table), f.type) for f in schema]
    table = pa.table(columns, schema=schema)
    ids = table["ids"].combine_chunks()
    rows, keys = np.nonzero(np.transpose([value.is_valid() for value in ids.flatten()]))
    values = pa.concat_arrays(ids.flatten()).take(keys * len(ids) + rows)
    offsets = rows.searchsorted(range(len(ids) + 1))
    as_map = pa.MapArray.from_arrays(offsets, pc.take(ids.type.names, keys), values, mask=ids.is_null())
    return table.set_column(table.schema.get_field_index("ids"), "ids", as_map)


def _narrower(field: pa.Field) -> pa.Field:
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct(map(_narrower, field.type)))
    if pa.types.is_list(field.type):
        return field.with_type(pa.list_(_narrower(field.type.value_field)))
    if field.type == pa.int64():
        return field.with_type(pa.int32())
    return field.with_type(pa.float32()) if field.name == "score" else field
