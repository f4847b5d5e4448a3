"""A block of source records as a table in our schema."""

import re
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from snapshot_assets.convert.abstracts import Abstracts, read_column, read_spans
from snapshot_assets.convert.choose_reader import strict_reader
from snapshot_assets.convert.citations import citations
from snapshot_assets.convert.coerce_json import EXACT_FLOATS, BadLineError, Mender, Oddities
from snapshot_assets.convert.dates import typed_dates
from snapshot_assets.convert.recast import as_records, recast
from snapshot_assets.convert.schema import arrow_schema, arrow_type
from snapshot_assets.convert.shapes import EXTRA, INDEX, Columns, Shape, narrow, narrowed_objects
from snapshot_assets.convert.strict_json import (
    ArrowReader,
    JsonReader,
    RefusedLinesError,
    Span,
    parse_fitting,
)
from snapshot_assets.core.column_sets import EVERYTHING, ColumnSet

Arrays = dict[str, pa.Array]

_INDEX_KEY = f'"{INDEX}"'.encode()
_BEFORE_OBJECT = re.compile(rb"\s*:\s*(?=\{)")
_BLANK = re.compile(rb"\s*")


def line_spans(block: bytes, most: int = -1) -> list[Span]:
    """Where each line that is not blank starts and ends."""
    spans: list[Span] = []
    start, size = 0, len(block)
    while start < size and len(spans) != most:
        if (end := block.find(b"\n", start)) < 0:
            end = size
        if block[start] > 32 or not _BLANK.fullmatch(block, start, end):
            spans.append((start, end))
        start = end + 1
    return spans


class Converter:
    """Blocks go to a strict reader as they are, and those that it refuses are mended first.

    `compiled` uses the kernels, which take half a second to load.
    """

    def __init__(
        self, dataset: str, columns: Columns, compiled: bool = False, kept: ColumnSet = EVERYTHING
    ) -> None:
        self.schema = arrow_schema(dataset, columns, kept)
        self.drift: Counter[str] = Counter()
        self.surrogates = 0
        self.mended_blocks = 0
        self._columns = columns = narrow(columns, kept)
        self._types = {name: arrow_type(shape) for name, shape in columns.items()}
        self._has_index = dataset == "works" and INDEX in columns
        self._cites = dataset == "works" and kept.holds("citation")
        self._narrowed = narrowed_objects(kept)
        self._compiled = compiled
        self._dates = [name for name, shape in columns.items() if shape in ("date", "timestamp")]
        self._parsed = columns | dict.fromkeys(self._dates, "text")
        self._floats = list(_float_places(columns))
        self._holding_json = [
            name
            for name, shape in columns.items()
            if _refusing_json(shape) != shape and not (self._has_index and name == INDEX)
        ]
        self._expect_odd = False
        self._counting = threading.Lock()

    @cached_property
    def _mended_reader(self) -> JsonReader:
        return strict_reader(pa.schema(arrow_type(self._parsed)), self._compiled, self._narrowed)

    @cached_property
    def _clean_reader(self) -> JsonReader | None:
        """None where every line must go through the mender."""
        # A `json` column that is not lifted out must be refused, even where it holds text.
        schema = pa.schema(arrow_type(_refusing_json(self._parsed)))
        reader = strict_reader(schema, self._compiled, self._narrowed)
        is_lax = isinstance(reader, ArrowReader) and reader.skips_unknown
        return None if is_lax or (self._has_index and not self._compiled) else reader

    @cached_property
    def _mender(self) -> Mender:
        return Mender(self._columns, self._narrowed)

    def from_lines(self, block: bytes, spans: list[Span] | None = None) -> pa.Table:
        spans = line_spans(block) if spans is None else spans
        if not spans:
            return self.schema.empty_table()
        refused: set[int] = set()
        if not self._expect_odd and self._clean_reader:
            try:
                arrays, abstracts = self._read_clean(self._clean_reader, block, spans)
            except RefusedLinesError as error:
                refused = set(error.rows)
            except pa.ArrowInvalid:
                pass
            else:
                odd = Oddities()
                return self._finish(self._type_dates(arrays, odd), odd, abstracts)
        lines = [block[start:end] for start, end in spans]
        if refused and max(refused) < len(lines) and 2 * len(refused) < len(lines):
            return self._mend_only(lines, refused)
        arrays, odd = self._read_mended(lines)
        # Where oddities are the rule, offering the next block to the reader first would only waste time.
        self._expect_odd = 2 * odd.changed_rows > len(lines)
        return self._finish(arrays, odd)

    def _mend_only(self, lines: list[bytes], refused: set[int]) -> pa.Table:
        """Mending takes several times as long as reading, so one odd record must not slow its neighbours."""
        odd, clean = sorted(refused), [row for row in range(len(lines)) if row not in refused]
        with _numbered_as(odd):
            mended = self._finish(*self._read_mended([lines[row] for row in odd]))
        with _numbered_as(clean):
            rest = self.from_lines(b"\n".join([lines[row] for row in clean]))
        return pa.concat_tables([mended, rest]).take(np.argsort(odd + clean))

    def from_batch(self, batch: pa.RecordBatch) -> pa.Table:
        """From OpenAlex's own Parquet. Only the columns that do not cast exactly go by way of JSON."""
        arrays, refused = {}, []
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            try:
                if name in self._columns:
                    arrays[name] = recast(column, self._columns[name], self._types[name])
                elif column.null_count < len(column):
                    refused.append(name)
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
                refused.append(name)
        odd = Oddities()
        if refused:
            mended, odd = self._read_mended(list(as_records(batch.select(refused))))
            arrays = mended | arrays
        for name in self._columns.keys() - arrays.keys():
            arrays[name] = pa.nulls(len(batch), self._types[name])
        return self._finish(arrays, odd)

    def _read_clean(
        self, reader: JsonReader, block: bytes, spans: list[Span]
    ) -> tuple[Arrays, Abstracts | None]:
        holes, abstracts = _lift_abstracts(block, spans) if self._has_index else ([], None)
        table = reader.read(block, holes)
        if len(table) != len(spans):
            raise pa.ArrowInvalid("lines and records differ in number")
        arrays = _arrays(table)
        if abstracts and not arrays[INDEX].is_valid().equals(abstracts.indexes.is_valid()):
            raise pa.ArrowInvalid("what was lifted out was not the record's own index")
        for name, *places in self._floats:
            if _largest(arrays[name], places) >= EXACT_FLOATS:
                raise pa.ArrowInvalid("an integer may have been rounded")
        for name in self._holding_json:
            arrays[name] = recast(arrays[name], self._columns[name])
        return arrays, abstracts

    def _read_mended(self, lines: list[bytes]) -> tuple[Arrays, Oddities]:
        self.mended_blocks += 1
        for thorough in (False, True):
            odd = Oddities()
            mended = self._mender.mend(lines, odd, thorough)
            try:
                table = parse_fitting(mended, self._mended_reader)
                break
            except pa.ArrowInvalid as error:
                if thorough:
                    raise BadLineError(0, f"{error} (here or in the next {len(lines)} lines)") from None
        return self._type_dates(_arrays(table), odd), odd

    def _type_dates(self, arrays: Arrays, odd: Oddities) -> Arrays:
        for name in self._dates:
            texts = arrays[name]
            arrays[name], inexact = typed_dates(texts, self.schema.field(name).type)
            for row in inexact:
                odd.keep(row, (name,), texts[row].as_py())
        return arrays

    def _finish(self, arrays: Arrays, odd: Oddities, abstracts: Abstracts | None = None) -> pa.Table:
        rows = len(arrays["id"])
        if self._has_index:
            arrays[INDEX], arrays["abstract"] = abstracts or read_column(arrays[INDEX], self._compiled)
            if INDEX not in self.schema.names:
                _keep_unread_indexes(arrays[INDEX], arrays["abstract"], odd)
        if self._cites:
            arrays["citation"] = citations(arrays["authorships"], arrays["publication_year"])
        extras: list[bytes | None] = [None] * rows
        for row, values in odd.extras.items():
            extras[row] = msgspec.json.encode(values, order="sorted")
        arrays[EXTRA] = pa.array(extras, pa.string())
        with self._counting:
            self.drift.update(odd.drift)
            self.surrogates += odd.surrogates
        return pa.Table.from_arrays([arrays[name] for name in self.schema.names], schema=self.schema)


def _keep_unread_indexes(indexes: pa.Array, abstracts: pa.Array, odd: Oddities) -> None:
    """An index that gave no abstract would otherwise be lost with its column. That is no drift."""
    for row in pc.indices_nonzero(pc.and_(pc.not_equal(indexes, "{}"), abstracts.is_null())).to_pylist():
        odd.extras.setdefault(row, {})[f"/{INDEX}"] = indexes[row].as_py()


@contextmanager
def _numbered_as(rows: list[int]) -> Iterator[None]:
    try:
        yield
    except BadLineError as error:
        raise BadLineError(rows[error.row], error.cause) from None


def _lift_abstracts(block: bytes, spans: list[Span]) -> tuple[list[Span], Abstracts]:
    """The indexes and where they are. A schema has no place for an object whose keys are data."""
    starts = []
    for start, end in spans:
        key = block.rfind(_INDEX_KEY, start, end)
        colon = key >= 0 and _BEFORE_OBJECT.match(block, key + len(_INDEX_KEY), end)
        starts.append(colon.end() if colon else end)
    limits = np.array([end for _, end in spans], np.int64)
    abstracts, ends = read_spans(block, np.array(starts, np.int64), limits)
    return [hole for hole in zip(starts, ends.tolist(), strict=True) if hole[1] >= 0], abstracts


def _refusing_json(shape: Shape) -> Shape:
    """With `bool` for each `json`: a reader then takes only null and the marker there."""
    if isinstance(shape, dict):
        return {name: _refusing_json(inner) for name, inner in shape.items()}
    if isinstance(shape, list):
        return [_refusing_json(shape[0])]
    return "bool" if shape == "json" else shape


def _arrays(table: pa.Table) -> Arrays:
    return dict(zip(table.column_names, table.combine_chunks().to_batches()[0].columns, strict=True))


def _float_places(shape: Shape) -> Iterator[tuple[str, ...]]:
    if isinstance(shape, dict):
        yield from ((name, *below) for name, inner in shape.items() for below in _float_places(inner))
    elif isinstance(shape, list):
        yield from _float_places(shape[0])
    elif shape == "float":
        yield ()


def _largest(array: pa.Array, names: list[str]) -> float:
    if isinstance(array, pa.ListArray):
        return _largest(array.values, names)
    return _largest(array.field(names[0]), names[1:]) if names else pc.max(pc.abs(array)).as_py() or 0.0
