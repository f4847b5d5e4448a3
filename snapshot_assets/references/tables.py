"""CSV, TSV, workbooks and plain lists."""

import csv
import fnmatch
import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from snapshot_assets.core.errors import InputError, LimitError
from snapshot_assets.core.text import human_bytes
from snapshot_assets.references.entry import Entry, entry_from_fields, entry_from_text
from snapshot_assets.references.spreadsheet_numbers import SEPARATORS, lost_digits, plain_number

HEADER_WITHIN_ROWS = 50
LARGEST_UNPACKED_WORKBOOK = 500_000_000
MOST_SHEET_CELLS = 30_000_000
BULLET = re.compile(r"^(?:\d{1,4}[.)]|[-*•])\s+")
TOTAL = re.compile(r"(?:grand |sub-?)?(?:totals?|sum)\b(?:[\W\d]|\bn\b)*", re.IGNORECASE)
# Column names in lower case, without spaces and punctuation.
COLUMNS = {
    "dois": "doi dois di doilink doiurl doinumber articledoi itemdoi digitalobjectidentifier",
    "pmids": "pmid pmids pm pubmedid pubmedidpmid medlinepmid",
    "others": "id ids openalex openalexid openalexurl workid identifier keypaper keypapers url link",
    "titles": "title titles ti articletitle documenttitle itemtitle primarytitle studytitle displayname",
}
ROLES = {name: role for role, names in COLUMNS.items() for name in names.split()}
NO_HEADER = (
    f"none of its first {HEADER_WITHIN_ROWS} rows names a column DOI, PMID or OpenAlex ID. "
    "Put that name above the identifiers, or list them alone, one to a line."
)

Row = Sequence[str]


def has_header(text: str) -> bool:
    return bool(_headers(text))


def text_entries(text: str) -> list[Entry]:
    """A table where some row names its columns, and otherwise one identifier to a line."""
    if headers := _headers(text):
        separator = max(headers, key=lambda candidate: _merit(headers[candidate]))
        if any(map(str.strip, headers[separator][1:])):
            return _table(_rows(text, separator), headers[separator])
        # Commas and semicolons in a single column belong to its DOIs.
        return _table(([_unquoted(line)] for line in _lines(text)), headers[separator])
    lines = [line for line in map(_unquoted, text.split("\n")) if line]
    if 2 * sum(map(_holds_cells, lines)) > len(lines):
        raise InputError(f"its lines hold more than an identifier, and {NO_HEADER}")
    entries = _listed(lines)
    if not any(entry.has_identifier for entry in entries) and any(
        all(separator in line for line in lines) for separator in SEPARATORS if len(lines) > 1
    ):
        raise InputError(NO_HEADER)
    return entries


def workbook_entries(content: bytes) -> list[Entry]:
    """The visible sheet that names a column of identifiers, or else the only sheet as a plain list."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        _require_small(io.BytesIO(content))
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [
            sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible
        ]
        sheets = {
            name: rows
            for name in names
            if (rows := _sheet_rows(workbook.get_sheet_by_name(name, load_merged_cells=False).to_python()))
        }
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"it is not a workbook that can be opened ({error}). Save it again as .xlsx."
        ) from None
    tables = {name: header for name, rows in sheets.items() if (header := _header(rows))}
    if len(tables) > 1:
        raise InputError(
            f"several sheets list references ({', '.join(tables)}). Save the one you mean by itself."
        )
    if tables:
        name, header = tables.popitem()
        return _table(sheets[name], header)
    if len(sheets) > 1 or any(sum(map(bool, row)) > 1 for rows in sheets.values() for row in rows):
        raise InputError(NO_HEADER)
    return _listed(["".join(row) for rows in sheets.values() for row in rows])


def _listed(lines: list[str]) -> list[Entry]:
    entries = [entry_from_fields(others=[BULLET.sub("", line)], fallback=line) for line in lines]
    numbers = (line for line in lines if plain_number(line).isdecimal() or lost_digits(line))
    if any(entry.has_identifier for entry in entries) or 2 * len(list(numbers)) <= len(lines):
        return entries
    # PubMed saves its lists as bare numbers.
    return [entry_from_fields(pmids=[line]) for line in lines]


def _require_small(workbook: io.BytesIO) -> None:
    """A sheet is read as one block, from its first cell to its last."""
    if not zipfile.is_zipfile(workbook):
        return
    with zipfile.ZipFile(workbook) as archive:
        size = sum(member.file_size for member in archive.infolist())
        if size > LARGEST_UNPACKED_WORKBOOK:
            raise LimitError(
                f"it unpacks to {human_bytes(size)}, and the limit is "
                f"{human_bytes(LARGEST_UNPACKED_WORKBOOK)}. Save the identifiers and titles alone."
            )
        for name in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
            with archive.open(name) as sheet:
                last = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', sheet.read(4096))
            columns = sum((letter - 64) * 26**n for n, letter in enumerate(last[1][::-1])) if last else 0
            if last and columns * int(last[2]) > MOST_SHEET_CELLS:
                raise LimitError(
                    f"a sheet reaches to cell {(last[1] + last[2]).decode()}, and the limit is "
                    f"{MOST_SHEET_CELLS:,} cells. Copy the references into a new workbook."
                )


def _headers(text: str) -> dict[str, Row]:
    """The header row that each separator would give."""
    # A cell can list thousands of authors or references.
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    found = {
        separator: _header(
            row for row in csv.reader(_lines(text), delimiter=separator, skipinitialspace=True) if any(row)
        )
        for separator in SEPARATORS
    }
    return {separator: header for separator, header in found.items() if header}


def _lines(text: str) -> Iterator[str]:
    return (line[0] for line in re.finditer(r".*\n|.+", text))


def _sheet_rows(rows: Iterable[Sequence[object]]) -> list[Row]:
    texts = ([_cell_text(cell) for cell in row] for row in rows)
    return [row for row in texts if any(row)]


def _cell_text(cell: object) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()


def _rows(text: str, separator: str) -> Iterable[Row]:
    reader = csv.reader(_lines(text), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return list(reader)
    except csv.Error as error:
        if separator == "\t":  # Web of Science and others leave the quotes of a title unescaped
            return (line.split("\t") for line in text.split("\n"))
        raise InputError(
            f"its quotes do not pair up by line {reader.line_num} ({error}). Mend them, or save it as .xlsx."
        ) from None


def _columns(row: Row) -> dict[str, list[int]]:
    """The places of the columns that this row names, by their role."""
    names = [re.findall(r"[^\W_]+", cell.lower()) if len(cell) < 50 else [] for cell in row]
    columns = {
        role: [i for i, name in enumerate(names) if ROLES.get("".join(name)) == role] for role in COLUMNS
    }
    for role, word in (("dois", "doi"), ("pmids", "pmid")):
        # "Study DOI" will do, where it is the only one and the row is plainly a header.
        like = [i for i, name in enumerate(names) if word in name and not any(map(str.isdecimal, name))]
        if not columns[role] and len(like) == 1 and any(columns.values()):
            columns[role] = like
    return columns


def _merit(row: Row) -> tuple[int, int]:
    return sum(map(len, _columns(row).values())), sum(map(bool, row))


def _header(rows: Iterable[Row]) -> Row | None:
    """The row that names the most columns, and the first of equals."""
    first = list(islice(rows, HEADER_WITHIN_ROWS))
    named = [row for row in first if any(_columns(row)[role] for role in ("dois", "pmids", "others"))]
    return max((row for row in named if not _identified(row)), key=_merit, default=None)


def _identified(row: Row) -> list[Entry]:
    return [entry for cell in row if (entry := entry_from_text(cell)).has_identifier]


def _table(rows: Iterable[Row], header: Row) -> list[Entry]:
    entries: list[Entry] = []
    columns, names, below_header = _columns(header), _filled(header), False
    for number, row in enumerate(rows, 1):
        if not (cells := _filled(row)):
            continue
        if cells == names or _begins_a_table(row):
            header, columns, below_header = row, _columns(row), True
        elif not below_header:  # a title is no entry, but an identifier is one wherever it stands
            entries += _identified(row)
        elif _overflows(row, header, columns):
            raise InputError(
                f"row {number} has more cells than the header has names. "
                "Put quotes around cells that hold the separator, or save the file as .xlsx."
            )
        else:
            fields = {role: [row[i] for i in places if i < len(row)] for role, places in columns.items()}
            entry = entry_from_fields(**fields, fallback=cells[0])
            if not _looks_like_a_total(cells):
                entries.append(entry)
            elif entry.pmid and not _counts_or_sums(int(entry.pmid), entries):
                entries.append(Entry(", ".join(cells)))  # a total or a study: the reviewer must say
    return entries


def _overflows(row: Row, header: Row, columns: dict[str, list[int]]) -> bool:
    """Empty cells past the header are harmless, unless a shift has moved a year or volume under PMID."""
    beyond = row[len(header) :]
    shifted = beyond and any(re.fullmatch(r"\d{1,4}", row[place].strip()) for place in columns["pmids"])
    return bool(shifted or "".join(beyond).strip())


def _begins_a_table(row: Row) -> bool:
    """A sheet can hold several tables, each with its own order of columns."""
    if not any(ROLES.get(cell.lower().replace(" ", "")) in ("dois", "pmids") for cell in row):
        return False
    return _merit(row)[0] > 1 and not _identified(row) and not any(map(str.isdecimal, _filled(row)))


def _looks_like_a_total(cells: Row) -> bool:
    """The label, and then nothing but numbers. One under a PMID column would name a stranger's paper."""
    return bool(TOTAL.fullmatch(cells[0])) and all(re.fullmatch(r"[\d\s.,%+E-]+", cell) for cell in cells[1:])


def _counts_or_sums(number: int, above: Sequence[Entry]) -> bool:
    return number <= len(above) or number == sum(int(entry.pmid or 0) for entry in above)


def _filled(row: Row) -> list[str]:
    return [text for cell in row if (text := cell.strip(' \t\n\ufeff",;'))]


def _unquoted(line: str) -> str:
    """A line of a list, without what a spreadsheet adds when it saves one column."""
    line = line.strip().strip(",;\t ")
    return line[1:-1].replace('""', '"') if re.fullmatch(r'"(?:[^"]|"")*"', line) else line


def _holds_cells(line: str) -> bool:
    """Is this an identifier with something beside it? A DOI may itself hold commas and semicolons."""
    cells = [entry_from_fields(others=[cell.strip('" ')]) for cell in re.split(r"[\t,;]", line)]
    if len(cells) == 1:
        return False
    if cells[0].doi and not any(cell.has_identifier for cell in cells[1:]):
        return bool(re.search(r"[,;].*\s|\t|[,;](19|20)\d\d\b", line))
    return any(cell.has_identifier for cell in cells)
