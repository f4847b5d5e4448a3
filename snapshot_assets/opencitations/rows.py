"""Spells the rows of a block as Meta's CSV does, so that equal rows have equal bytes."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from snapshot_assets.core.errors import InputError
from snapshot_assets.opencitations.blocks import Block, Piece
from snapshot_assets.opencitations.header import SAVE_AS_UTF8


@dataclass(frozen=True)
class Rows:
    lines: pl.Series
    """In the order of `Header.columns`, with commas, every cell in quotes, and no line end."""
    id_cells: pl.Series
    empty: NDArray[np.bool_]


def parse(block: Block) -> Rows:
    header, lines = block.header, _as_text(block)
    empty = np.concatenate([piece.empty for piece in block.pieces])
    if empty.any():
        nothing = header.separator.join(['""'] * len(header.names))
        lines = pl.select(pl.when(empty).then(pl.lit(nothing)).otherwise(lines)).to_series()
    all_quoted = all(piece.all_quoted for piece in block.pieces)
    if not (all_quoted and header.separator == "," and header.names == header.columns):
        lines = _respell(block, lines)
    id_cells = _first_cells(lines)
    if (repeated := id_cells.str.contains("(?i)^\ufeff?id$")).any():
        raise InputError(
            f"{block.place(repeated.arg_max() or 0)}: a second header, as where files were joined. Remove it."
        )
    return Rows(lines, id_cells, empty)


def joined(lines: pl.Series, between: str) -> bytes:
    text: bytes = lines.to_frame().select(pl.first().str.join(between).cast(pl.Binary)).item()
    return text


def _first_cells(lines: pl.Series) -> pl.Series:
    _, cells, after = lines.str.split_exact('"', 2).struct.unnest()
    if not (after == "").any():  # no doubled quote follows
        return cells
    return lines.str.extract('^"([^"]*(?:""[^"]*)*)').str.replace_all('""', '"', literal=True)


def _with_gaps(piece: Piece) -> pa.RecordBatch:
    """Each row, and what lies between it and the next. The text is not copied."""
    offsets = np.append(np.column_stack([piece.starts, piece.ends]), piece.size)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(piece.stretch.text)]
    return pa.record_batch([pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)], ["line"])


def _as_text(block: Block) -> pl.Series:
    batches = list(map(_with_gaps, block.pieces))
    stream = pa.RecordBatchReader.from_batches(batches[0].schema, batches)
    is_row = np.tile([True, False], len(block))  # `gather_every` would copy the text
    rows = pl.DataFrame(stream).to_series().filter(is_row).rechunk()
    try:
        return rows.cast(pl.String)
    except pl.exceptions.PolarsError:
        row = next(n for n, line in enumerate(rows) if line.decode(errors="ignore").encode() != line)
        raise InputError(f"{block.place(row)} {SAVE_AS_UTF8}") from None


def _respell(block: Block, lines: pl.Series) -> pl.Series:
    header = block.header
    names = [f"c{n}" for n in range(len(header.names))]
    text = joined(pl.Series([header.separator.join(names)]).append(lines), "\n") + b"\n"
    cells = pl.read_csv(text, separator=header.separator, infer_schema=False, empty_string_is_null=False)
    for number, (name, column) in enumerate(zip(header.names, cells, strict=True), 1):
        if not name and (filled := column != "").any():
            raise InputError(
                f"{block.place(filled.arg_max() or 0)}: column {number} holds text, but has no name in the "
                "header. Name the column, or remove it."
            )
    ordered = pl.col([names[header.names.index(name)] for name in header.columns])
    inner = pl.concat_str(ordered.str.replace_all('"', '""', literal=True), separator='","')
    return cells.select(pl.concat_str(pl.lit('"'), inner, pl.lit('"'))).to_series()
