"""The page directory of a converted file: where the pages of any row are, without parsing the footer.

It lies between the last row group and the footer, where Parquet readers never look:
`pages, directory (MessagePack), trailer, footer, footer size, PAR1`.
"""

import struct
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from snapshot_assets.core.files import require_format

FORMAT = 1
MARK = b"SAPD"
TRAILER = struct.Struct("<QQI4s")  # the directory's size, its hash, the format, the mark
PAGE = np.dtype([("start", "<i8"), ("size", "<u4"), ("hash", "<u4")])

page_hash = xxhash.xxh32_intdigest
"""It covers a page's header too, which Parquet's own checksum does not."""


class Column(msgspec.Struct, frozen=True, array_like=True):
    """A top-level column."""

    name: str
    elements: list[bytes]
    """Its part of the Parquet schema, in Thrift."""
    leaf_types: list[int]


class Band(msgspec.Struct, frozen=True, array_like=True):
    """Columns of a row group whose pages all start at the same rows."""

    columns: list[int]
    codec: int
    page_rows: bytes
    """The first row of each page, then the row after the last, as little-endian int64."""
    pages: bytes
    """For each leaf, a `PAGE` for its dictionary (of size 0 if it has none) and one for each page."""
    plain_from: dict[int, int] = {}
    """For each leaf that outgrew its dictionary, the first page that can be read without it."""


class Group(msgspec.Struct, frozen=True, array_like=True):
    segment_ends: list[int]
    """Row numbers. The rows between two of them fit in memory at once."""
    bands: list[Band]


class Directory(msgspec.Struct, frozen=True, array_like=True):
    schema: bytes
    """The Arrow schema, in Arrow's IPC format."""
    columns: list[Column]
    groups: list[Group]

    @property
    def rows(self) -> int:
        return self.groups[-1].segment_ends[-1] if self.groups else 0

    def encode(self) -> bytes:
        content = msgspec.msgpack.encode(self)
        return content + TRAILER.pack(len(content), xxhash.xxh3_64_intdigest(content), FORMAT, MARK)


class DamageError(Exception):
    """The file is not as the sink wrote it."""


def read_directory(file: pa.NativeFile, path: Path) -> Directory:
    def before(end: int, size: int) -> bytes:
        if size > end:
            raise DamageError("it is cut short")
        content: bytes = file.read_at(size, end - size)
        return content

    footer_size, magic = struct.unpack("<I4s", before(file.size(), 8))
    if magic != b"PAR1":
        raise DamageError("it is cut short, or is not Parquet")
    footer_start = file.size() - 8 - footer_size
    size, digest, version, mark = TRAILER.unpack(before(footer_start, TRAILER.size))
    if mark != MARK:
        raise DamageError("it has no page directory, so it is damaged or another program has rewritten it")
    require_format(path, version, FORMAT)
    content = before(footer_start - TRAILER.size, size)
    if xxhash.xxh3_64_intdigest(content) != digest:
        raise DamageError("its page directory is damaged")
    return msgspec.msgpack.decode(content, type=Directory)
