"""What verification needs to know of a source, taken while it is converted, apart from the parser."""

import random
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from isal import igzip

from snapshot_assets.convert.gzip_source import GZIP_ERRORS, id_of
from snapshot_assets.convert.sources import Block
from snapshot_assets.core.errors import InputError

SAMPLED_RUNS = 5
RUN_ROWS = 4

_SAMPLE_ERRORS: tuple[type[Exception], ...] = (*GZIP_ERRORS, FileNotFoundError, msgspec.DecodeError)


class IdDigest:
    """A hash of IDs in order, however they are cut into blocks."""

    def __init__(self) -> None:
        self._digest = xxhash.xxh3_128()

    def add(self, ids: pa.Array) -> None:
        lines = pc.binary_join_element_wise(_as_bytes(ids), b"", b"\n")
        self._digest.update(lines.buffers()[2][: lines.total_values_length])

    def __str__(self) -> str:
        return self._digest.hexdigest()


def _as_bytes(ids: pa.Array) -> pa.Array:
    return ids.cast(pa.binary()).fill_null(b"")


@dataclass
class SourceFacts:
    """The number of a source's records, a hash of their IDs, and a sample of them."""

    seed: str
    rows: int = 0
    ids: IdDigest = field(default_factory=IdDigest)
    _runs: list[tuple[int, Block]] = field(default_factory=list)
    _offered: int = 0

    def take(self, block: Block, converted_ids: pa.Array) -> None:
        # A block looks no further than a record's first `id`. Where the key is repeated, the last one counts.
        ids = _as_bytes(block.ids())
        if (
            len(ids) == len(converted_ids)
            and (doubtful := pc.not_equal(ids, _as_bytes(converted_ids))).true_count
        ):
            rows = pc.indices_nonzero(doubtful).to_pylist()
            parsed = [id_of(line) for row in rows for line in block.part(row, row + 1).records()]
            ids = pc.replace_with_mask(ids, doubtful, pa.array(parsed, pa.binary()))
        self.ids.add(ids)
        # A reservoir of short runs of records. Neighbours are cheap to read back together.
        chance = random.Random(f"{self.seed}{self.rows}")
        starts = range(0, len(block), RUN_ROWS)
        for start in chance.sample(starts, min(SAMPLED_RUNS, len(starts))):
            self._offered += 1
            place = len(self._runs) if len(self._runs) < SAMPLED_RUNS else chance.randrange(self._offered)
            if place < SAMPLED_RUNS:
                self._runs[place : place + 1] = [(self.rows + start, block.part(start, start + RUN_ROWS))]
        self.rows += len(block)

    @property
    def sample(self) -> dict[int, bytes]:
        return dict(sorted(pair for first, run in self._runs for pair in enumerate(run.records(), first)))


def write_sample(path: Path, sample: dict[int, bytes]) -> None:
    path.write_bytes(igzip.compress(msgspec.msgpack.encode(sample), 1, mtime=0))


def read_sample(path: Path) -> dict[int, bytes]:
    try:
        return msgspec.msgpack.decode(igzip.decompress(path.read_bytes()), type=dict[int, bytes])
    except _SAMPLE_ERRORS:
        raise InputError("the sample of its source is missing or damaged") from None
