"""Excel and OpenDocument workbooks."""

import fnmatch
import io
import re
import zipfile
import zlib
from collections.abc import Sequence

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from snapshot_assets.core.errors import InputError, LimitError
from snapshot_assets.core.text import human_bytes
from snapshot_assets.references.entry import Entry
from snapshot_assets.references.header import HEADER_WITHIN_ROWS, Row, best_row
from snapshot_assets.references.lists import NO_HEADER, cell_entries
from snapshot_assets.references.spreadsheet_numbers import some
from snapshot_assets.references.tables import column_entries, header_merit, is_legend, table_entries

LARGEST_UNPACKED_WORKBOOK = 500_000_000
MOST_SHEET_CELLS = 30_000_000


def workbook_entries(content: bytes) -> list[Entry]:
    """The one visible sheet that lists references, or else the only sheet as a plain list."""
    sheets = _sheets(content)
    if len(sheets) > 1:  # Ovid adds a sheet that explains the names of its columns
        sheets = {name: rows for name, rows in sheets.items() if not is_legend(rows[:HEADER_WITHIN_ROWS])}
    tables = {
        name: column_entries(map("".join, rows), "".join(header))
        if _is_one_column(rows)
        else table_entries(rows, header)
        for name, rows in sheets.items()
        if (header := best_row(rows, header_merit))
    }
    if len(tables) > 1:
        tables = {name: entries for name, entries in tables.items() if _are_references(entries)}
    if len(tables) > 1:
        raise InputError(f"several sheets list references ({some(tables)}). Save the one you mean by itself.")
    if tables:
        return tables.popitem()[1]
    if len(sheets) > 1 or not all(map(_is_one_column, sheets.values())):
        raise InputError(NO_HEADER)
    return cell_entries("".join(row) for rows in sheets.values() for row in rows)


def _is_one_column(rows: Sequence[Row]) -> bool:
    return all(sum(map(bool, row)) <= 1 for row in rows)


def _are_references(entries: Sequence[Entry]) -> bool:
    return any(entry.has_identifier or (entry.title and (entry.year or entry.author)) for entry in entries)


def _sheets(content: bytes) -> dict[str, list[Row]]:
    try:
        _require_small(io.BytesIO(content))
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [
            sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible
        ]
        return {
            name: rows
            for name in names
            if any(rows := _sheet_rows(workbook.get_sheet_by_name(name, load_merged_cells=False)))
        }
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise InputError(
            f"it is not a workbook that can be opened ({error}). Save it again as .xlsx."
        ) from None


def _require_small(workbook: io.BytesIO) -> None:
    """A sheet is read as one block, from its first cell to its last."""
    if not zipfile.is_zipfile(workbook):
        return
    with zipfile.ZipFile(workbook) as archive:
        if {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}.isdisjoint(names := archive.namelist()):
            if "word/document.xml" in names:
                raise InputError(
                    "it is a Word document. Save it as plain text, or export the references as RIS."
                )
            raise InputError(f"it is a ZIP archive, which holds {some(names)}. Unpack it, and name a file.")
        size = sum(member.file_size for member in archive.infolist())
        if size > LARGEST_UNPACKED_WORKBOOK:
            raise LimitError(
                f"it unpacks to {human_bytes(size)}, and the limit is "
                f"{human_bytes(LARGEST_UNPACKED_WORKBOOK)}. Save the identifiers and titles alone."
            )
        for name in fnmatch.filter(names, "xl/worksheets/*.xml"):
            with archive.open(name) as sheet:
                last = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', sheet.read(4096))
            columns = sum((letter - 64) * 26**n for n, letter in enumerate(last[1][::-1])) if last else 0
            if last and columns * int(last[2]) > MOST_SHEET_CELLS:
                raise LimitError(
                    f"a sheet reaches to cell {(last[1] + last[2]).decode()}, and the limit is "
                    f"{MOST_SHEET_CELLS:,} cells. Copy the references into a new workbook."
                )


def _sheet_rows(sheet: CalamineSheet) -> list[Row]:
    """Empty rows keep their places, so that a message can give a row's number."""
    texts = ([_cell_text(cell) for cell in row] for row in sheet.to_python())
    above: list[Row] = [()] * (sheet.start[0] if sheet.start else 0)
    return above + [row if any(row) else () for row in texts]


def _cell_text(cell: object) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()
