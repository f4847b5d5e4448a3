"""Streams of records as Parquet, JSON Lines or CSV. Each writer is given at least one table."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path

import pyarrow as pa

from snapshot_assets.core import duck
from snapshot_assets.core.threads import in_order

Writer = Callable[[Iterator[pa.Table], Path], None]
_DUCKDB = duck.DuckDBConfig(memory_limit="1GB", preserve_insertion_order=True)


def write_parquet(tables: Iterator[pa.Table], path: Path) -> None:
    from snapshot_assets.parquet.writer import ParquetSink

    first = next(tables)
    with ParquetSink(path, first.schema) as sink:
        sink.write(first)
        for table in tables:
            sink.write(table)


def write_jsonl(tables: Iterator[pa.Table], path: Path) -> None:
    with _selected(tables, _as_line) as results, path.open("wb") as file:
        for lines in results:
            file.writelines(lines.column(0).cast(pa.binary()).to_pylist())


def write_csv(tables: Iterator[pa.Table], path: Path) -> None:
    """A nested value becomes JSON text. No cell is altered for spreadsheets."""
    from pyarrow import csv

    with _selected(tables, lambda schema: ", ".join(map(_as_cell, schema))) as results:
        first = next(results)
        with csv.CSVWriter(path, first.schema) as writer:
            for table in chain([first], results):
                writer.write(table)


def _value(field: pa.Field) -> str:
    """Instants are written in ISO 8601, as OpenAlex writes them."""
    name = duck.identifier(field.name)
    return f"strftime({name}, '%Y-%m-%dT%H:%M:%S.%fZ')" if pa.types.is_timestamp(field.type) else name


def _as_cell(field: pa.Field) -> str:
    cell = f"to_json({_value(field)})::VARCHAR" if pa.types.is_nested(field.type) else _value(field)
    return f"{cell} AS {duck.identifier(field.name)}"


def _as_line(schema: pa.Schema) -> str:
    fields = ", ".join(f"{duck.identifier(field.name)} := {_value(field)}" for field in schema)
    return f"to_json(struct_pack({fields}))::VARCHAR || chr(10)"


@contextmanager
def _selected(
    tables: Iterator[pa.Table], columns: Callable[[pa.Schema], str]
) -> Iterator[Iterator[pa.Table]]:
    """Each table through DuckDB, in a thread, where it overlaps the writing and never sees Ctrl-C."""
    with duck.connect(_DUCKDB) as connection:

        def select(table: pa.Table) -> pa.Table:
            connection.register("records", table)
            return connection.sql(f"SELECT {columns(table.schema)} FROM records").to_arrow_table()

        with closing(in_order(select, tables, workers=1)) as results:
            yield results


WRITERS: dict[str, Writer] = {"parquet": write_parquet, "jsonl": write_jsonl, "csv": write_csv}
