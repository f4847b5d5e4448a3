"""Reading JSON Lines strictly: a reader raises `ArrowInvalid` rather than lose a value."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Protocol

import msgspec
import pyarrow as pa
import pyarrow.json

LONGEST_DOCUMENT = 900_000
"""Arrow refuses a line of a megabyte."""

Span = tuple[int, int]


class RefusedLinesError(pa.ArrowInvalid):  # type: ignore[misc]
    """From a reader that can tell which lines it refused. `rows` is empty where they were too many."""

    def __init__(self, rows: list[int]) -> None:
        super().__init__("a line is not JSON, or does not fit the schema")
        self.rows = rows


class JsonReader(Protocol):
    schema: pa.Schema

    def read(self, content: bytes, holes: Sequence[Span] = ()) -> pa.Table:
        """Each of `holes` is read as `true`. They ascend, a line has one at most, and none is shorter."""


@dataclass
class ArrowReader:
    schema: pa.Schema
    skips_unknown: bool = False
    """Arrow cannot be told where to pass over unknown keys, so the caller must have checked the others."""

    def read(self, content: bytes | pa.Buffer, holes: Sequence[Span] = ()) -> pa.Table:
        if not len(content):
            return self.schema.empty_table()
        if holes:
            view, edges = memoryview(content), [0, *(edge for hole in holes for edge in hole), len(content)]
            content = b"true".join(view[low:high] for low, high in zip(edges[::2], edges[1::2], strict=True))
        unknown = "ignore" if self.skips_unknown else "error"
        return pyarrow.json.read_json(
            pa.BufferReader(content),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(content) + 1),
            pyarrow.json.ParseOptions(explicit_schema=self.schema, unexpected_field_behavior=unknown),
        )


def parse_fitting(lines: list[bytes], reader: JsonReader) -> pa.Table:
    """Lines of any length that are known to fit the schema."""
    return pa.concat_tables(
        pa.Table.from_pylist([msgspec.json.decode(line) for line in run], reader.schema)
        if is_long
        else reader.read(b"\n".join(run))
        for is_long, run in groupby(lines, lambda line: len(line) > LONGEST_DOCUMENT)
    )
