"""An Excel workbook to screen in: a sheet of works with links, and a sheet with the methods.

XlsxWriter makes all of it but the cells of the works. It takes those one at a time, which is several
times as slow as spelling them by column.
"""

import shutil
import tempfile
import zipfile
from datetime import datetime, time
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError
from xlsxwriter.utility import xl_col_to_name

from snapshot_assets.core.errors import LimitError
from snapshot_assets.core.identifiers import DOI_PREFIX, PMID_PREFIX
from snapshot_assets.review import methods
from snapshot_assets.review.cells import Text, glued, mapped, present, where_matching, write_texts, xml_text
from snapshot_assets.review.counts import counts_table
from snapshot_assets.review.ranking import Ranking
from snapshot_assets.review.sheets import COLUMNS, sheet_columns
from snapshot_assets.review.works import RankedWorks

# Excel's limits.
MOST_SHEET_ROWS = 1_048_575
MOST_LINKS = 65_530
LONGEST_LINK = 2_000
LONGEST_CELL = 32_767
CUT_MARK = " [cut at the length that Excel allows; a CSV export has the rest]"
LINK_PREFIXES = {"id": "", "doi": DOI_PREFIX, "pmid": PMID_PREFIX, "oa_url": ""}
WORKS_SHEET = "xl/worksheets/sheet1.xml"
LINK_STYLE = 2
"""XlsxWriter numbers styles as they are first used: none, the header's, and that of links."""


def write_xlsx(works: RankedWorks, path: Path) -> None:
    if len(works) > MOST_SHEET_ROWS:
        raise LimitError(
            f"A sheet holds {MOST_SHEET_ROWS:,} works, and these are {len(works):,}. Export them as CSV."
        )
    with tempfile.TemporaryFile(dir=path.parent) as frame, tempfile.TemporaryFile(dir=path.parent) as rows:
        book = xlsxwriter.Workbook(frame, {"constant_memory": True, "tmpdir": path.parent})
        book.set_properties({"created": datetime.combine(works.ranking.provenance.created_at, time())})
        linked = _write_works(book, works, rows)
        notes = [f"Excel allows {MOST_LINKS:,} links, so only the first {linked:,} works have them."]
        _write_methods(book, works.ranking, notes if linked < len(works) else [])
        try:
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None
        _assemble(frame, rows, path)


def _write_works(book: Any, works: RankedWorks, rows: IO[bytes]) -> int:
    """The sheet gets its layout and links, and `rows` its cells. Returns how many works have their links."""
    sheet, names = book.add_worksheet("Works"), list(COLUMNS)
    for number, width in enumerate(COLUMNS.values()):
        sheet.set_column(number, number, width)
    sheet.write_row(0, 0, names, book.add_format({"bold": True}))
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, len(works), len(names) - 1)
    decision = names.index("decision")
    choices = {"validate": "list", "source": ["include", "exclude"], "show_error": False}
    sheet.data_validation(1, decision, max(1, len(works)), decision, choices)
    done = links = linked = 0
    for page in works:
        columns = sheet_columns(page)
        has_link = {name: np.zeros(len(page), np.bool_) for name in LINK_PREFIXES}
        for row, texts in enumerate(zip(*(columns[name].to_pylist() for name in has_link), strict=True)):
            if links + len(has_link) > MOST_LINKS:
                break
            linked += 1
            for name, text in zip(has_link, texts, strict=True):
                if url := text and _url(LINK_PREFIXES[name], text):
                    sheet.write_url(linked, names.index(name), url, string="-")
                    has_link[name][row] = True
                    links += 1
        numbers = pa.array(np.arange(done + 2, (done := done + len(page)) + 2)).cast(pa.string())
        cells = (
            _cells(xl_col_to_name(at), numbers, column, has_link.get(name))
            for at, (name, column) in enumerate(columns.items())
        )
        write_texts(rows, present('<row r="', numbers, '">', *cells, "</row>"))
    if done:
        sheet.write_number(done, len(names) - 1, 0)  # so that the sheet states its true size
    return linked


def _url(prefix: str, text: str) -> str | None:
    url = prefix + quote(text, safe="/" if prefix else "%/:?&=#+@;,")
    return url if len(url) <= LONGEST_LINK and url.startswith(("https://", "http://")) else None


def _cells(letters: str, rows: Text, values: Text, has_link: np.ndarray | None) -> Text:
    """One column in the sheet's XML. Null where the value is."""
    start = (f'<c r="{letters}', rows)
    if values.type == pa.bool_():
        return glued(*start, '" t="b"><v>', values.cast(pa.int8()), "</v></c>")
    if values.type != pa.string():
        return glued(*start, '"><v>', values, "</v></c>")
    if (pc.max(pc.binary_length(values)).as_py() or 0) > LONGEST_CELL:
        values = mapped(values, _fitted)
    # Excel reads _x0041_ as "A".
    code = "_(x[0-9A-Fa-f]{4})"
    values = where_matching(
        values, f"{code}_", lambda few: pc.replace_substring_regex(few, code, r"_x005F_\1")
    )
    style = "" if has_link is None else pc.if_else(has_link, f'" s="{LINK_STYLE}', "")
    return glued(
        *start, style, '" t="inlineStr"><is><t xml:space="preserve">', xml_text(values), "</t></is></c>"
    )


def _assemble(frame: IO[bytes], rows: IO[bytes], path: Path) -> None:
    """Copy the workbook `frame`, with `rows` in place of whatever is under the header of its works."""
    with (
        zipfile.ZipFile(frame) as parts,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book,
    ):
        for name in parts.namelist():
            text = parts.read(name)
            # Older spreadsheets cannot open the zip format that a part of over 2 GB needs.
            is_huge = name == WORKS_SHEET and len(text) + rows.tell() >= 1 << 31
            with book.open(name, "w", force_zip64=is_huge) as part:
                if name == WORKS_SHEET:
                    part.write(text[: text.index(b"</row>") + len(b"</row>")])
                    rows.seek(0)
                    shutil.copyfileobj(rows, part)
                    text = text[text.rindex(b"</sheetData>") :]
                part.write(text)


def _write_methods(book: Any, ranking: Ranking, notes: list[str]) -> None:
    sheet, wrapped = book.add_worksheet("Methods"), book.add_format({"text_wrap": True, "valign": "top"})
    heading, counts = counts_table(ranking.provenance)
    sheet.set_column(0, 0, 130, wrapped)
    sheet.set_column(1, len(heading), 19)
    texts = [methods.methods_paragraph(ranking), *methods.references(ranking.provenance), *notes]
    for row, text in enumerate(texts):
        sheet.write_string(row, 0, _fitted(text))
    sheet.write_row(len(texts) + 1, 0, heading, book.add_format({"bold": True}))
    for row, cells in enumerate(counts, len(texts) + 2):
        sheet.write_row(row, 0, cells)


def _fitted(text: str) -> str:
    if 2 * len(text) <= LONGEST_CELL or len(units := text.encode("utf-16-le")) <= 2 * LONGEST_CELL:
        return text
    return units[: 2 * (LONGEST_CELL - len(CUT_MARK))].decode("utf-16-le", "ignore") + CUT_MARK
