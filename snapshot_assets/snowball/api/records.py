"""Turns the API's records into tables, in blocks of bounded size."""

from collections.abc import Iterable, Iterator

import msgspec
import pyarrow as pa

from snapshot_assets.convert.blocks import Converter
from snapshot_assets.convert.coerce_json import BadLineError
from snapshot_assets.convert.shapes import declared_columns
from snapshot_assets.core.column_sets import EVERYTHING, ColumnSet
from snapshot_assets.core.errors import ServiceError
from snapshot_assets.snowball.api.pages import Pages

LISTED_AUTHORSHIPS = 100
BLOCK_BYTES = 16 << 20
WORTH_COMPILING = 8 << 20
"""A block of this size repays loading the converter's kernels."""

Records = Iterable[tuple[int, bytes | msgspec.Raw]]
"""Each with its work number."""


class _Authors(msgspec.Struct):
    authorships: list[msgspec.Raw] | None = None


def blocks(records: Records) -> Iterator[dict[int, bytes]]:
    block: dict[int, bytes] = {}
    size = 0
    for number, record in records:
        block[number] = bytes(record)
        size += len(record)
        if size >= BLOCK_BYTES:
            yield block
            block, size = {}, 0
    if block:
        yield block


def works_converter(compiled: bool, kept: ColumnSet = EVERYTHING) -> Converter:
    return Converter("works", declared_columns("works"), compiled, kept)


def converted(records: Iterable[bytes], server: str, kept: ColumnSet = EVERYTHING) -> pa.Table:
    # Inside JSON, a line break can only be spacing.
    lines = b"\n".join(record.replace(b"\n", b" ").replace(b"\r", b" ") for record in records)
    try:
        return works_converter(len(lines) >= WORTH_COMPILING, kept).from_lines(lines)
    except BadLineError as error:
        raise ServiceError(f"{server} sent a record that cannot be read: {error}") from None


def with_all_authors(pages: Pages, records: Records, still_cut: list[int]) -> Records:
    """A list cuts the authors off without saying so. A single look-up is free and has them all."""
    for block in blocks(records):
        cut = [number for number, record in block.items() if _may_be_cut(record)]
        found = pages.each("Completing author lists", pages.single, [f"W{number}" for number in cut])
        names = dict(zip(cut, found, strict=True))
        for number, record in block.items():
            page = pages.read(name) if (name := names.get(number)) else None
            if page and [other for other, _ in page.works()] == [number]:
                fields = msgspec.json.decode(record, type=dict[str, msgspec.Raw])
                whole = msgspec.json.decode(page.records[0], type=dict[str, msgspec.Raw])
                fields["authorships"] = whole.get("authorships", fields["authorships"])
                record = msgspec.json.encode(fields)
            elif page:
                still_cut.append(number)
            yield number, record


def _may_be_cut(record: bytes) -> bool:
    try:
        return len(msgspec.json.decode(record, type=_Authors).authorships or ()) == LISTED_AUTHORSHIPS
    except msgspec.ValidationError:
        return False
