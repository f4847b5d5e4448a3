"""Spells the rows of a block as Meta's CSV does, so that equal rows have equal bytes."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from snapshot_assets.core.errors import InputError
from snapshot_assets.opencitations.header import SAVE_AS_UTF8
from snapshot_assets.opencitations.reader import Block


@dataclass(frozen=True)
class Rows:
    lines: list[bytes]
    """In the order of `Header.columns`, with commas, every cell in quotes, and no line end."""
    id_cells: pl.Series
    empty: NDArray[np.bool_]


def parse(block: Block) -> Rows:
    header, text, lines = block.header, _as_text(block), block.rows
    if not (block.all_quoted and header.separator == "," and header.names == header.columns):
        text = _respell(block)
        lines = text.cast(pl.Binary).to_list()
    id_cells = _first_cells(text)
    if (repeated := id_cells.str.contains("(?i)^\ufeff?id$")).any():
        raise InputError(
            f"{block.place(repeated.arg_max() or 0)}: a second header, as where files were joined. Remove it."
        )
    empty = np.zeros(len(lines), np.bool_)
    empty[block.empty] = True
    return Rows(lines, id_cells, empty)


def _first_cells(lines: pl.Series) -> pl.Series:
    _, cells, after = lines.str.split_exact('"', 2).struct.unnest()
    if not (after == "").any():  # no doubled quote follows
        return cells
    return lines.str.extract('^"([^"]*(?:""[^"]*)*)').str.replace_all('""', '"', literal=True)


def _as_text(block: Block) -> pl.Series:
    try:
        return pl.Series(block.rows, dtype=pl.Binary).cast(pl.String)
    except pl.exceptions.PolarsError:
        row = next(n for n, line in enumerate(block.rows) if line.decode(errors="ignore").encode() != line)
        raise InputError(f"{block.place(row)} {SAVE_AS_UTF8}") from None


def _respell(block: Block) -> pl.Series:
    header = block.header
    names = [f"c{n}" for n in range(len(header.names))]
    lines = [header.separator.join(names).encode(), *block.rows, b""]
    cells = pl.read_csv(
        b"\n".join(lines), separator=header.separator, infer_schema=False, empty_string_is_null=False
    )
    for number, (name, column) in enumerate(zip(header.names, cells, strict=True), 1):
        if not name and (filled := column != "").any():
            raise InputError(
                f"{block.place(filled.arg_max() or 0)}: column {number} holds text, but has no name in the "
                "header. Name the column, or remove it."
            )
    ordered = pl.col([names[header.names.index(name)] for name in header.columns])
    inner = pl.concat_str(ordered.str.replace_all('"', '""', literal=True), separator='","')
    return cells.select(pl.concat_str(pl.lit('"'), inner, pl.lit('"'))).to_series()
