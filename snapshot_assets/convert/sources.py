"""Raw files read block by block, with the facts that verification needs taken along the way."""

import codecs
import random
import re
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import msgspec
import pyarrow as pa
import xxhash
from isal import igzip, isal_zlib

from snapshot_assets.convert.blocks import Converter, line_spans
from snapshot_assets.convert.coerce_json import BadLineError, decode_record
from snapshot_assets.convert.recast import as_records
from snapshot_assets.convert.strict_json import Span
from snapshot_assets.core.errors import InputError
from snapshot_assets.parquet.batches import open_streaming as open_streaming
from snapshot_assets.parquet.batches import read_batches

BLOCK_BYTES = 16 << 20
MOST_BLOCK_ROWS = 16384
TEXT_PER_RAW_BYTE = 4
LONGEST_LINE = 32 << 20
SAMPLED_RUNS = 5
RUN_ROWS = 4

_GZIP_ERRORS = cast(tuple[type[Exception], ...], (EOFError, igzip.BadGzipFile, isal_zlib.error))
_SAMPLE_ERRORS: tuple[type[Exception], ...] = (*_GZIP_ERRORS, FileNotFoundError, msgspec.DecodeError)
_LEADING_ID = re.compile(rb'\{"id": ?"([^"\\]*)"')
_REMEDY = "Fetch the file again, then run convert."


class _Identified(msgspec.Struct):
    id: Any = None


@dataclass(frozen=True)
class Lines:
    """A block of JSON Lines."""

    content: bytes
    spans: list[Span]
    first_line: int
    raw_offset: int
    """About how far into the raw file the block starts."""

    def __len__(self) -> int:
        return len(self.spans)

    def convert(self, converter: Converter) -> pa.Table:
        try:
            return converter.from_lines(self.content, self.spans)
        except BadLineError as error:
            line = self.first_line + self.content.count(b"\n", 0, self.spans[error.row][0])
            raise InputError(f"line {line} cannot be read: {error.cause}. {_REMEDY}") from None

    def records(self, start: int, stop: int) -> Iterable[bytes]:
        return (self.content[first:last] for first, last in self.spans[start:stop])

    def ids(self) -> list[bytes]:
        return [
            found[1] if (found := _LEADING_ID.match(self.content, start)) else _id_of(self.content[start:end])
            for start, end in self.spans
        ]


@dataclass(frozen=True)
class Rows:
    """A block of OpenAlex's own Parquet."""

    batch: pa.RecordBatch
    raw_offset: int

    def __len__(self) -> int:
        return len(self.batch)

    def convert(self, converter: Converter) -> pa.Table:
        return converter.from_batch(self.batch)

    def records(self, start: int, stop: int) -> Iterable[bytes]:
        return as_records(self.batch[start:stop])

    def ids(self) -> list[bytes]:
        values = self.batch["id"].to_pylist() if "id" in self.batch.schema.names else [None] * len(self)
        return [_id_text(value) for value in values]


Block = Lines | Rows


def _id_of(line: bytes) -> bytes:
    try:
        return _id_text(msgspec.json.decode(line, type=_Identified).id)
    except msgspec.DecodeError:
        return _id_text(decode_record(line).get("id"))


def _id_text(value: object) -> bytes:
    return str(value).encode() if type(value) in (str, int, float) else b""


def read_blocks(path: Path, block_bytes: int = BLOCK_BYTES) -> Generator[Block]:
    return _read_parquet(path, block_bytes) if path.suffix == ".parquet" else _read_gz(path, block_bytes)


def _read_gz(path: Path, block_bytes: int) -> Generator[Lines]:
    if not path.stat().st_size:
        raise InputError(f"the file is empty, which no gzip file is. {_REMEDY}")
    line, offset = 1, 0
    with igzip.GzipFile(path) as text:
        while True:
            try:
                content = text.read(block_bytes)
                begun = len(content) - content.rfind(b"\n") - 1
                rest = text.readline(LONGEST_LINE - begun)
            except _GZIP_ERRORS as error:
                damage = "is cut short" if isinstance(error, EOFError) else f"is damaged ({error})"
                line = _readable_lines(path) + 1
                raise InputError(f"the gzip stream {damage} at line {line}. {_REMEDY}") from None
            if begun + len(rest) == LONGEST_LINE:
                line += content.count(b"\n")
                raise InputError(
                    f"line {line} is over the limit of {LONGEST_LINE >> 20} MB. Is it JSON Lines?"
                )
            if not content:
                return
            whole = content + rest if offset else (content + rest).removeprefix(codecs.BOM_UTF8)
            for content, spans in _with_few_rows(whole):
                yield Lines(content, spans, line, offset // TEXT_PER_RAW_BYTE)
                offset += len(content)
                # Counting is a pass over the block, so it is left for blocks that have blank lines.
                has_blanks = sum(end + 1 - start for start, end in spans) != len(content)
                line += content.count(b"\n") if has_blanks else len(spans)


def _with_few_rows(content: bytes) -> Iterator[tuple[bytes, list[Span]]]:
    """Each row takes room in every column, however short its line."""
    while len(spans := line_spans(content, MOST_BLOCK_ROWS)) == MOST_BLOCK_ROWS:
        end = spans[-1][1] + 1
        yield content[:end], spans
        content = content[end:]
    yield content, spans


def _readable_lines(path: Path) -> int:
    count = 0
    try:
        with igzip.GzipFile(path) as text:
            while piece := text.read1(1 << 12):
                count += piece.count(b"\n")
    except _GZIP_ERRORS:
        pass
    return count


def _read_parquet(path: Path, block_bytes: int) -> Generator[Rows]:
    try:
        with open_streaming(path) as file:
            total, done, size = file.metadata.num_rows, 0, path.stat().st_size
            for batch in read_batches(file, block_bytes):
                yield Rows(batch, size * done // total)
                done += len(batch)
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None):
            raise
        raise InputError(f"it is not a whole Parquet file ({str(error).strip()}). {_REMEDY}") from None


class IdDigest:
    """A hash of IDs in order, however they are cut into blocks."""

    def __init__(self) -> None:
        self._digest = xxhash.xxh3_128()

    def add(self, ids: list[bytes]) -> None:
        self._digest.update(b"\n".join([*ids, b""]))

    def __str__(self) -> str:
        return self._digest.hexdigest()


@dataclass
class SourceFacts:
    """What a raw file holds, found without the parser that converts it."""

    seed: str
    rows: int = 0
    ids: IdDigest = field(default_factory=IdDigest)
    _runs: list[dict[int, bytes]] = field(default_factory=list)
    _offered: int = 0

    def take(self, block: Block) -> None:
        self.ids.add(block.ids())
        # A reservoir of short runs of records. Neighbours are cheap to read back together.
        chance = random.Random(f"{self.seed}{self.rows}")
        starts = range(0, len(block), RUN_ROWS)
        for start in chance.sample(starts, min(SAMPLED_RUNS, len(starts))):
            self._offered += 1
            place = len(self._runs) if len(self._runs) < SAMPLED_RUNS else chance.randrange(self._offered)
            if place < SAMPLED_RUNS:
                records = block.records(start, start + RUN_ROWS)
                self._runs[place : place + 1] = [dict(enumerate(records, self.rows + start))]
        self.rows += len(block)

    @property
    def sample(self) -> dict[int, bytes]:
        return dict(sorted(pair for run in self._runs for pair in run.items()))


def write_sample(path: Path, sample: dict[int, bytes]) -> None:
    path.write_bytes(igzip.compress(msgspec.msgpack.encode(sample), 1, mtime=0))


def read_sample(path: Path) -> dict[int, bytes]:
    try:
        return msgspec.msgpack.decode(igzip.decompress(path.read_bytes()), type=dict[int, bytes])
    except _SAMPLE_ERRORS:
        raise InputError("the sample of its source is missing or damaged") from None
