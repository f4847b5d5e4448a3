"""Tables, whether they come from CSV, TSV or a workbook."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.identifiers import parse_id
from snapshot_assets.references.entry import Entry, entry_from_record, lone_identifier
from snapshot_assets.references.fields import OTHER_ID_COLUMN, TABLE, VOTE_COLUMN, field_name
from snapshot_assets.references.header import HEADER_WITHIN_ROWS, Row
from snapshot_assets.references.lists import cell_entries, one_each, separated, unknown_format
from snapshot_assets.references.values import PLAIN_DOI, YEAR, doi_in, year_in

IDENTIFYING = ("doi", "pmid", "link")
_NAMING = (*IDENTIFYING, "arxiv", "title", "citation")
_TOTAL = re.compile(r"(?:grand |sub-?)?(?:totals?|sum)\b(?:[\W\d]|\bn\b)*", re.IGNORECASE)
_PLAIN_ID = re.compile(r"(?:W|https://openalex\.org/[A-Z])\d+")
"""Without its address, only a work's ID is told from a table's own labels, such as S1."""
_OF_ANOTHER_WORK = re.compile(r"book|journal|data|parent|related|notice|retraction|correction|errat")
_HEADS_A_TABLE = re.compile(r"(?i)(?:^|\0)\s*(?:doi|pmid|pubmed ?id)\s*(?:\0|$)")

Columns = dict[int, str]
"""By place, the name that each column has in `TABLE`."""


def header_merit(row: Row) -> int:
    """How many kinds of field a row names, if one of them can name a work."""
    roles = _roles(columns_of(row))
    is_data = any(lone_identifier(cell.strip()) for cell in row) if roles else True
    return 0 if is_data or roles.isdisjoint(_NAMING) else len(roles) + (not roles.isdisjoint(IDENTIFYING))


def columns_of(header: Row) -> Columns:
    names = [field_name(cell) if len(cell) < 50 else "" for cell in header]
    columns = {place: name for place, name in enumerate(names) if name in TABLE.names}
    for word in ("doi", "pmid"):
        # "Study DOI" will do, where it is the only one and the row is plainly a header.
        like = [
            place
            for place, cell in enumerate(header)
            if word in names[place]
            and not _OF_ANOTHER_WORK.search(names[place])
            and re.fullmatch(rf"(?i)\D*(?<![a-z]){word}(?![a-z])\D*", cell)
        ]
        if word not in _roles(columns) and len(like) == 1 and columns:
            columns[like[0]] = word
    if _roles(columns).isdisjoint(IDENTIFYING) and "title" not in _roles(
        {p: n for p, n in columns.items() if n != "displayname"}
    ):
        others = {place: "id" for place, name in enumerate(names) if OTHER_ID_COLUMN.fullmatch(name)}
        return others or columns
    return columns


def is_legend(rows: Sequence[Row]) -> bool:
    """Do the names of the fields run down the first column, each beside its value?"""
    names = {TABLE.roles.get(field_name(row[0][:50])) for row in rows if row}
    return "title" in names and len(names & {"doi", "pmid", "author", "year", "database"}) >= 2


def table_entries(rows: Iterable[Row], header: Row, ids: list[str] | None = None) -> list[Entry]:
    """With `ids`, a row with a plain identifier adds that there, which is far quicker than an entry."""
    numbered = ((number, row) for number, row in enumerate(rows, 1) if row)
    first = list(islice(numbered, HEADER_WITHIN_ROWS))
    if is_legend(top := [row for _, row in first]):
        return list(_by_field(row for _, row in chain(first, numbered)))
    entries: list[Entry] = []
    names, columns, below_header = _filled(header), _read_columns(header, top), False
    plain = _plain_ids(columns)
    for number, row in chain(first, numbered):
        cells_with_ids = (row[place] for place, pattern in plain if pattern.fullmatch(row[place]))
        if ids is not None and len(row) == len(header) and (found := next(cells_with_ids, None)):
            ids.append(found)
            continue
        if not (cells := _filled(row)):
            continue
        if cells == names or _begins_a_table(row):
            header, columns, below_header = row, _read_columns(row, top), True
            plain = _plain_ids(columns)
        elif not below_header:  # a title is no entry, but an identifier is one wherever it stands
            entries += filter(None, map(lone_identifier, cells))
        else:
            entry = _entry(_aligned(row, header, columns, number), columns, cells[0], number)
            if not _looks_like_a_total(cells):
                entries.append(entry)
            elif entry.pmid and not _counts_or_sums(int(entry.pmid), entries):
                entries.append(Entry(", ".join(cells)))  # a total or a study: the reviewer must say
    return entries


def column_entries(cells: Iterable[str], heading: str) -> list[Entry]:
    """A table of one column, in which commas and semicolons belong to the DOIs and titles."""
    name, lines = columns_of([heading])[0], [cell for cell in cells if cell]
    role, start = TABLE.roles[name], lines.index(heading) if heading in lines else 0
    items = [cell for cell in lines[start + 1 :] if cell != heading and not _TOTAL.fullmatch(cell)]
    # A format that puts each field's name on a line of its own is no table.
    names = {TABLE.roles.get(field_name(line)) for line in lines[:HEADER_WITHIN_ROWS] if len(line) < 30}
    if not names.isdisjoint({"title", "author", "doi", "pmid"} - {role}):
        raise unknown_format(heading)
    above = list(filter(None, map(lone_identifier, lines[:start])))
    if role != "title":
        items = [piece for item in items if not item.startswith("#") for piece in separated(item)]
    if role in ("link", "citation"):
        return above + (one_each(items) if all(" " not in item for item in items) else cell_entries(items))
    return above + [_entry([item], {0: name}, item) for item in items]


def _read_columns(header: Row, top: Sequence[Row]) -> Columns:
    """With those that may hold decisions, and without a `Label` or `Included` that holds other numbers."""
    votes = {place: "vote" for place, cell in enumerate(header) if VOTE_COLUMN.search(field_name(cell))}
    return {
        place: name
        for place, name in (votes | columns_of(header)).items()
        if name not in ("label", "included")
        or not any(re.fullmatch(r"[2-9]|\d\d+", row[place]) for row in top if len(row) == len(header))
    }


def _entry(row: Row, columns: Columns, first_cell: str, number: int | None = None) -> Entry:
    record = [(name, row[place]) for place, name in columns.items() if place < len(row)]
    entry = entry_from_record(record, TABLE, first_cell, number)
    if entry.has_identifier:
        return entry
    # The ID of an author, a source or the like is kept for `extract`. Its name is no title.
    ids = [text.strip() for name, text in record if TABLE.roles.get(name) == "link" and text.strip()]
    is_name = not entry.title or "displayname" in columns.values()
    other = next(
        (
            text
            for text in ids
            if _PLAIN_ID.fullmatch(text) or (is_name and (parse_id(text) or not entry.title))
        ),
        None,
    )
    if other and entry.input in (entry.title, first_cell):
        return Entry(other, decision=entry.decision, unknown_decision=entry.unknown_decision)
    return entry


def _by_field(rows: Iterable[Row]) -> Iterator[Entry]:
    """Embase can export a row for each field. A record ends where its first field comes again."""
    record: list[tuple[str, str]] = []
    for row in filter(None, rows):
        if (name := field_name(row[0][:50])) in TABLE.names:
            if record and name == record[0][0]:
                yield entry_from_record(record, TABLE)
                record = []
            record.append((name, "; ".join(filter(None, row[1:]))))
    yield entry_from_record(record, TABLE)


def _roles(columns: Columns) -> set[str]:
    return {TABLE.roles[name] for name in columns.values() if name in TABLE.roles}


def _plain_ids(columns: Columns) -> list[tuple[int, re.Pattern[str]]]:
    """Where a row may hold an identifier that needs no cleaning and has nothing to fall back on."""
    roles = {place: role for place, name in columns.items() if (role := TABLE.roles.get(name)) in _NAMING}
    if list(roles.values()) == ["doi"]:
        return [(min(roles), PLAIN_DOI)]
    return [(place, _PLAIN_ID) for place, role in roles.items() if role == "link"]


def _aligned(row: Row, header: Row, columns: Columns, number: int) -> Row:
    """A row with too many cells, as Scopus writes them, with those that were pushed along put back.

    A year or a DOI in its own place shows that the cells up to it are sound. The rest count from the end.
    """
    if (surplus := len(row) - len(header)) <= 0:
        return row
    places = {TABLE.roles.get(name): place for place, name in reversed(columns.items())}
    # Empty cells past the header are harmless, unless a shift has moved a year or volume under PMID.
    if not "".join(row[len(header) :]).strip() and not (
        "pmid" in places and re.fullmatch(r"\d{1,4}", row[places["pmid"]].strip())
    ):
        return row
    sound = [
        place
        for role, place in places.items()
        if (role == "year" and re.match(YEAR, row[place]) and year_in(row[place]))
        or (role == "doi" and doi_in(row[place]) and not row[place + 1][:1].isdecimal())
    ]
    if not sound:
        raise InputError(
            f"row {number} has more cells than the header has names. "
            "Put quotes around cells that hold the separator, or save the file as .xlsx."
        )
    aligned = list(row)
    for place, name in columns.items():
        if TABLE.roles.get(name) == "doi" and not lone_identifier(row[place].strip().partition(" ")[0]):
            aligned[place] = ""
        if place > max(sound) and TABLE.roles.get(name) not in ("doi", "link", "title", "author"):
            moved = row[place + surplus]
            aligned[place] = "" if TABLE.roles.get(name) == "pmid" and len(moved) < 5 else moved
    return aligned


def _begins_a_table(row: Row) -> bool:
    """A sheet can hold several tables, each with its own order of columns."""
    if not _HEADS_A_TABLE.search("\0".join([cell for cell in row if len(cell) < 20])):
        return False
    return header_merit(row) > 2 and not any(map(str.isdecimal, _filled(row)))


def _looks_like_a_total(cells: Row) -> bool:
    """The label, and then nothing but numbers. One under a PMID column would name a stranger's paper."""
    return bool(_TOTAL.fullmatch(cells[0])) and all(
        re.fullmatch(r"[\d\s.,%+E-]+", cell) for cell in cells[1:]
    )


def _counts_or_sums(number: int, above: Sequence[Entry]) -> bool:
    return number <= len(above) or number == sum(int(entry.pmid or 0) for entry in above)


def _filled(row: Row) -> list[str]:
    return [text for cell in row if (text := cell.strip(' \t\n",;'))]
