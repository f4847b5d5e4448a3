"""Reading JSON Lines strictly: a reader raises `ArrowInvalid` rather than lose a value."""

from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from itertools import groupby
from typing import Protocol

import msgspec
import pyarrow as pa
import pyarrow.json

LONGEST_DOCUMENT = 900_000
"""Arrow refuses a line of a megabyte."""


class RefusedLinesError(pa.ArrowInvalid):  # type: ignore[misc]
    """From a reader that can tell which lines it refused. `rows` is empty where they were too many."""

    def __init__(self, rows: list[int]) -> None:
        super().__init__("a line is not JSON, or does not fit the schema")
        self.rows = rows


class Reader(Protocol):
    schema: pa.Schema

    def read(self, content: bytes) -> pa.Table: ...


@dataclass
class ArrowReader:
    schema: pa.Schema

    def read(self, content: bytes | pa.Buffer) -> pa.Table:
        if not len(content):
            return self.schema.empty_table()
        return pyarrow.json.read_json(
            pa.BufferReader(content),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(content) + 1),
            pyarrow.json.ParseOptions(explicit_schema=self.schema, unexpected_field_behavior="error"),
        )


@lru_cache(maxsize=8)
def strict_reader(schema: pa.Schema, compiled: bool) -> Reader:
    """simdjson is installed only where it has wheels, and needs the kernel."""
    if not (compiled and find_spec("cysimdjson")):
        return ArrowReader(schema)
    from snapshot_assets.convert.tape import TapeReader

    return TapeReader(schema)


def parse_fitting(lines: list[bytes], reader: Reader) -> pa.Table:
    """Lines of any length that are known to fit the schema."""
    return pa.concat_tables(
        pa.Table.from_pylist([msgspec.json.decode(line) for line in run], reader.schema)
        if is_long
        else reader.read(b"\n".join(run))
        for is_long, run in groupby(lines, lambda line: len(line) > LONGEST_DOCUMENT)
    )
