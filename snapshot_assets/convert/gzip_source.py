"""A gzipped file of JSON Lines read block by block."""

import codecs
import io
import re
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import msgspec
import pyarrow as pa
from isal import igzip, isal_zlib

from snapshot_assets.convert.blocks import Converter, line_spans
from snapshot_assets.convert.coerce_json import BadLineError, decode_record
from snapshot_assets.convert.strict_json import Span
from snapshot_assets.core.errors import InputError
from snapshot_assets.source.ranges import Raw, size_of

MOST_BLOCK_ROWS = 16384
TEXT_PER_RAW_BYTE = 4
LONGEST_LINE = 32 << 20

GZIP_ERRORS = cast(tuple[type[Exception], ...], (EOFError, igzip.BadGzipFile, isal_zlib.error))
REMEDY = "Fetch the file again."
_LEADING_ID = re.compile(rb'\{"id": ?"([^"\\]*)"')


class _Identified(msgspec.Struct):
    id: Any = None


@dataclass(frozen=True)
class Lines:
    """A block of JSON Lines."""

    content: bytes
    spans: list[Span]
    first_line: int = 1
    raw_offset: int = 0
    """About how far into the raw file the block starts."""

    def __len__(self) -> int:
        return len(self.spans)

    def convert(self, converter: Converter) -> pa.Table:
        try:
            return converter.from_lines(self.content, self.spans)
        except BadLineError as error:
            line = self.first_line + self.content.count(b"\n", 0, self.spans[error.row][0])
            raise InputError(f"line {line} cannot be read: {error.cause}. {REMEDY}") from None

    def part(self, start: int, stop: int) -> "Lines":
        """A copy, which does not keep the whole block in memory."""
        content = b"\n".join(self.content[first:last] for first, last in self.spans[start:stop])
        return Lines(content, line_spans(content))

    def records(self) -> Iterable[bytes]:
        return (self.content[first:last] for first, last in self.spans)

    def ids(self) -> pa.Array:
        content = self.content
        ids = [
            found[1] if (found := _LEADING_ID.match(content, start)) else id_of(content[start:end])
            for start, end in self.spans
        ]
        return pa.array(ids, pa.binary())


def id_of(line: bytes) -> bytes:
    try:
        return id_text(msgspec.json.decode(line, type=_Identified).id)
    except msgspec.DecodeError:
        return id_text(decode_record(line).get("id"))


def id_text(value: object) -> bytes:
    return str(value).encode() if type(value) in (str, int, float) else b""


def read_gzip(raw: Raw, block_bytes: int) -> Generator[Lines]:
    if not size_of(raw):
        raise InputError(f"the file is empty, which no gzip file is. {REMEDY}")
    line, offset = 1, 0
    with _open(raw) as text:
        while True:
            try:
                block = io.BytesIO(text.read(block_bytes))  # it grows in place, where `+` would copy it
                begun = block.seek(0, io.SEEK_END) - block.getvalue().rfind(b"\n") - 1
                rest = block.write(text.readline(LONGEST_LINE - begun))
            except GZIP_ERRORS as error:
                damage = "is cut short" if isinstance(error, EOFError) else f"is damaged ({error})"
                line = _readable_lines(raw) + 1
                raise InputError(f"the gzip stream {damage} at line {line}. {REMEDY}") from None
            content = block.getvalue()
            if begun + rest == LONGEST_LINE:
                line += content.count(b"\n", 0, -rest)
                raise InputError(
                    f"line {line} is over the limit of {LONGEST_LINE >> 20} MB. Is it JSON Lines?"
                )
            if not content:
                return
            whole = content if offset else content.removeprefix(codecs.BOM_UTF8)
            for content, spans in _with_few_rows(whole):
                yield Lines(content, spans, line, offset // TEXT_PER_RAW_BYTE)
                offset += len(content)
                # Counting is a pass over the block, so it is left for blocks that have blank lines.
                has_blanks = sum(end + 1 - start for start, end in spans) != len(content)
                line += content.count(b"\n") if has_blanks else len(spans)


def _open(raw: Raw) -> igzip.GzipFile:
    if isinstance(raw, Path):
        return igzip.GzipFile(raw)
    raw.seek(0)
    return igzip.GzipFile(fileobj=raw, mode="rb")


def _with_few_rows(content: bytes) -> Iterator[tuple[bytes, list[Span]]]:
    """Each row takes room in every column, however short its line."""
    while len(spans := line_spans(content, MOST_BLOCK_ROWS)) == MOST_BLOCK_ROWS:
        end = spans[-1][1] + 1
        yield content[:end], spans
        content = content[end:]
    yield content, spans


def _readable_lines(raw: Raw) -> int:
    count = 0
    try:
        with _open(raw) as text:
            while piece := text.read1(1 << 12):
                count += piece.count(b"\n")
    except GZIP_ERRORS:
        pass
    return count
