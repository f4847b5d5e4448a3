"""An Excel workbook to screen in: a sheet of works with links, and a sheet with the methods."""

from collections.abc import Callable
from datetime import datetime, time
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pyarrow as pa
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from snapshot_assets.core.errors import LimitError
from snapshot_assets.core.identifiers import DOI_PREFIX, PMID_PREFIX
from snapshot_assets.review import methods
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


def write_xlsx(works: RankedWorks, path: Path) -> None:
    if len(works) > MOST_SHEET_ROWS:
        raise LimitError(
            f"A sheet holds {MOST_SHEET_ROWS:,} works, and these are {len(works):,}. Export them as CSV."
        )
    book = xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True})
    book.set_properties({"created": datetime.combine(works.ranking.provenance.created_at, time())})
    linked = _write_works(book, works)
    notes = [f"Excel allows {MOST_LINKS:,} links, so only the first {linked:,} works have them."]
    _write_methods(book, works.ranking, notes if linked < len(works) else [])
    try:
        book.close()
    except FileCreateError as error:
        raise error.args[0] from None


def _write_works(book: Any, works: RankedWorks) -> int:
    """Returns how many of the works have their links."""
    sheet, names = book.add_worksheet("Works"), list(COLUMNS)
    for number, width in enumerate(COLUMNS.values()):
        sheet.set_column(number, number, width)
    sheet.write_row(0, 0, names, book.add_format({"bold": True}))
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, len(works), len(names) - 1)
    decision = names.index("decision")
    choices = {"validate": "list", "source": ["include", "exclude"], "show_error": False}
    sheet.data_validation(1, decision, max(1, len(works)), decision, choices)
    row = links = linked = 0

    def write_text(row: int, column: int, text: str) -> None:
        sheet.write_string(row, column, _fitted(text))

    def write_link(row: int, column: int, text: str) -> None:
        nonlocal links
        prefix = LINK_PREFIXES[names[column]]
        url = prefix + quote(text, safe="/" if prefix else "%/:?&=#+@;,")
        if linked == row and len(url) <= LONGEST_LINK and url.startswith(("https://", "http://")):
            sheet.write_url(row, column, url, string=_fitted(text))
            links += 1
        else:
            write_text(row, column, text)

    by_type = {pa.string(): write_text, pa.bool_(): sheet.write_boolean}
    for page in works:
        columns = sheet_columns(page)
        writers: list[Callable[[int, int, Any], None]] = [
            write_link if name in LINK_PREFIXES else by_type.get(column.type, sheet.write_number)
            for name, column in columns.items()
        ]
        for values in zip(*(column.to_pylist() for column in columns.values()), strict=True):
            row += 1
            linked += links + len(LINK_PREFIXES) <= MOST_LINKS
            for column, value in enumerate(values):
                if value is not None:
                    writers[column](row, column, value)
    return linked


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
    if text.startswith("<r>"):  # XlsxWriter would take it for XML of its own
        text = f" {text}"
    if 2 * len(text) <= LONGEST_CELL or len(units := text.encode("utf-16-le")) <= 2 * LONGEST_CELL:
        return text
    return units[: 2 * (LONGEST_CELL - len(CUT_MARK))].decode("utf-16-le", "ignore") + CUT_MARK
