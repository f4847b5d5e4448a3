"""The parts of a Parquet footer that the sink and the row reader take apart and put together.

Field numbers are those of `parquet.thrift` in the format's specification.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import numpy.typing as npt

from snapshot_assets.parquet import thrift
from snapshot_assets.parquet.directory import Column
from snapshot_assets.parquet.thrift import BINARY, BLANK, I32, I64, LIST, STRUCT, Struct

MAGIC = b"PAR1"

VERSION, SCHEMA, FILE_ROWS, ROW_GROUPS = 1, 2, 3, 4  # FileMetaData
PHYSICAL_TYPE, NAME, CHILDREN = 1, 4, 5  # SchemaElement
CHUNKS, GROUP_BYTES, GROUP_ROWS = 1, 2, 3  # RowGroup
UNUSED_OFFSET, METADATA, OFFSET_INDEX = 2, 3, 4  # ColumnChunk
TYPE, ENCODINGS, PATH, CODEC, VALUES, BYTES, STORED_BYTES = range(1, 8)  # ColumnMetaData
FIRST_PAGE, DICTIONARY_PAGE, STATISTICS, PAGE_COUNTS = 9, 11, 12, 13
PAGE_ENCODING, PAGE_COUNT = 2, 3  # PageEncodingStats
BY_DICTIONARY = 8  # Encoding

_EXCERPT_METADATA: Struct = {
    TYPE: (I32, BLANK),
    ENCODINGS: (LIST, bytes([I32])),  # an empty list
    PATH: (LIST, bytes([BINARY])),
    CODEC: (I32, BLANK),
    VALUES: (I64, 1 << 40),  # Arrow reads pages until it has that many values or the chunk ends
    BYTES: (I64, 0),
    STORED_BYTES: (I64, BLANK),
    FIRST_PAGE: (I64, BLANK),
}
_EXCERPT_CHUNK = thrift.encode({UNUSED_OFFSET: (I64, 0), METADATA: (STRUCT, _EXCERPT_METADATA)})


@dataclass(frozen=True)
class Piece:
    """Some rows of one leaf column, encoded."""

    metadata: Struct
    dictionary: memoryview
    """Empty where it has none."""
    pages: list[memoryview]
    """One for each row at which every leaf starts a page. It can hold further pages of this leaf."""

    def pages_by_dictionary(self) -> int:
        """Arrow writes plain pages from the moment that a dictionary is full."""
        counts = self.metadata[PAGE_COUNTS][1]
        return sum(count[PAGE_COUNT][1] for count in counts if count[PAGE_ENCODING][1] == BY_DICTIONARY)


def read_footer(file: bytes, columns: Sequence[Column] = ()) -> Struct:
    """Given the file's columns, it starts after them, which saves a quarter of the work."""
    start = len(file) - 8 - int.from_bytes(file[-8:-4], "little")
    if not columns:
        return thrift.decode(file, start)[0]
    schema = b"".join(element for column in columns for element in column.elements)
    return thrift.decode(file, file.index(schema, start) + len(schema), SCHEMA)[0]


def ending(footer: Struct, row_groups: list[Struct]) -> bytes:
    """The last bytes of a file with these row groups."""
    rows = sum(group[GROUP_ROWS][1] for group in row_groups)
    encoded = thrift.encode(footer | {FILE_ROWS: (I64, rows), ROW_GROUPS: (LIST, row_groups)})
    return encoded + len(encoded).to_bytes(4, "little") + MAGIC


def columns_of(footer: Struct) -> list[Column]:
    """The schema, which is stored depth first, cut into its top-level columns."""
    columns: list[Column] = []
    owed = 0
    for element in footer[SCHEMA][1][1:]:
        if not owed:
            columns.append(Column(element[NAME][1].decode(), [], []))
            owed = 1
        owed += element.get(CHILDREN, (I32, 0))[1] - 1
        columns[-1].elements.append(thrift.encode(element))
        if PHYSICAL_TYPE in element:
            columns[-1].leaf_types.append(element[PHYSICAL_TYPE][1])
    return columns


def schema_field(columns: Sequence[Column]) -> Struct:
    root = {NAME: (BINARY, b"schema"), CHILDREN: (I32, len(columns))}
    elements = [thrift.encode(root), *(element for column in columns for element in column.elements)]
    return {SCHEMA: (LIST, thrift.struct_list(len(elements), b"".join(elements)))}


def take_apart(file: bytes, columns: Sequence[Column]) -> tuple[npt.NDArray[np.int64], list[Piece]]:
    """The rows at which every leaf starts a page, and the leaves, of a file of one indexed row group."""
    [group] = read_footer(file, columns)[ROW_GROUPS][1]
    chunks = group[CHUNKS][1]
    index_start = chunks[0][OFFSET_INDEX][1]
    index = file[index_start:]
    # A page's entry is a header and a varint for each of offset, size and first row, then a stop byte.
    # Headers end like varints, so the entries are runs of seven varints.
    ends = np.flatnonzero(np.frombuffer(index, np.uint8) < 128)
    lists = [thrift.list_header(index, chunk[OFFSET_INDEX][1] - index_start + 1) for chunk in chunks]
    entries = np.concatenate([ends.searchsorted(start) + 7 * np.arange(count) for _, count, start in lists])
    offsets, first_rows = (thrift.counts_at(index, ends[entries + field] + 1) for field in (0, 4))
    rows, leaves_starting = np.unique(first_rows, return_counts=True)
    shared = rows[leaves_starting == len(chunks)]
    cuts = offsets[np.isin(first_rows, shared)].reshape(len(chunks), -1).tolist()
    pieces, view = [], memoryview(file)
    for chunk, own_cuts in zip(chunks, cuts, strict=True):
        metadata = chunk[METADATA][1]
        start = metadata.get(DICTIONARY_PAGE, metadata[FIRST_PAGE])[1]
        bounds = pairwise([start, *own_cuts, start + metadata[STORED_BYTES][1]])
        dictionary, *pages = (view[low:high] for low, high in bounds)
        pieces.append(Piece(metadata, dictionary, pages))
    return shared, pieces


def joined_chunk(pieces: Sequence[Piece], start: int) -> Struct:
    """The metadata of pieces that lie end to end from `start`. Only a lone piece may have a dictionary."""
    first = pieces[0]
    # Optional fields are left out, since every SQL scan parses them all.
    metadata = {
        n: first.metadata[n] for n in (TYPE, ENCODINGS, PATH, CODEC, STATISTICS) if n in first.metadata
    }
    for total in (VALUES, BYTES, STORED_BYTES):
        metadata[total] = I64, sum(piece.metadata[total][1] for piece in pieces)
    metadata[FIRST_PAGE] = I64, start + len(first.dictionary)
    if first.dictionary:
        metadata[DICTIONARY_PAGE] = I64, start
    return metadata


def row_group(chunks: Sequence[Struct], rows: int) -> Struct:
    return {
        CHUNKS: (LIST, [{UNUSED_OFFSET: (I64, 0), METADATA: (STRUCT, chunk)} for chunk in chunks]),
        GROUP_BYTES: (I64, sum(chunk[BYTES][1] for chunk in chunks)),
        GROUP_ROWS: (I64, rows),
    }


def excerpt_ending(columns: Sequence[Column], chunks: npt.NDArray[np.int64], rows: Sequence[int]) -> bytes:
    """The last bytes of a file that is just some pages of each leaf of `columns`, in groups of so many rows.

    `chunks` has the codecs, the sizes and the starts, each with a row for a group and a column for a leaf.
    """
    leaf_types = [kind for column in columns for kind in column.leaf_types]
    encoded = thrift.encode_many(_EXCERPT_CHUNK, [np.tile(leaf_types, len(rows)), *chunks.reshape(3, -1)])
    groups: list[Struct] = [
        {
            CHUNKS: (LIST, thrift.struct_list(len(leaf_types), own.tobytes())),
            GROUP_BYTES: (I64, 0),
            GROUP_ROWS: (I64, count),
        }
        for own, count in zip(encoded.reshape(len(rows), -1), rows, strict=True)
    ]
    return ending({VERSION: (I32, 2), **schema_field(columns)}, groups)
