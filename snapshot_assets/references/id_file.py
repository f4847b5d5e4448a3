"""A file of identifiers: one a line, or a table with a column of them."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa

from snapshot_assets.core.errors import InputError, LimitError
from snapshot_assets.core.identifiers import doi_candidates, parse_id, parse_pmid
from snapshot_assets.core.text import human_bytes
from snapshot_assets.references.spreadsheet_numbers import SEPARATORS, plain_number

MOST_BYTES = 500_000_000
_HEADER_WITHIN = 20
_PMID_HEADING = re.compile(r"pmids?|pubmed ?ids?")
# In order of preference, where a row has several.
_HEADINGS = [
    re.compile(r"open ?alex( ?(id|url))?s?"),
    re.compile(r"(work ?)?ids?|identifiers?"),
    re.compile(r"dois?"),
    _PMID_HEADING,
]
_OTHER_HEADING = re.compile(r"(author|institution|source|publisher|funder|topic|concept|award) ?ids?")
"""Counts only alone: in a table of works, `source_id` says where each work appeared."""
_SPLIT = re.compile(rf"[\s\"'{SEPARATORS}]+")


def read_identifiers(path: Path) -> pa.Array:
    if (size := path.stat().st_size) > MOST_BYTES:
        raise LimitError(
            f"{path} is {human_bytes(size)}, and a file of IDs may be {human_bytes(MOST_BYTES)}. "
            "Split it, or join it to the records with `snapshot-assets sql`."
        )
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            return pa.array(_identifiers(file), pa.string())
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(
            f"{path} cannot be read as UTF-8 text: {error}. Save it as CSV (UTF-8), or as a plain list."
        ) from None


def _identifiers(lines: Iterator[str]) -> Iterator[str]:
    top = list(islice(lines, _HEADER_WITHIN))
    for number, line in enumerate(top):
        for separator in SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator), [])
            if any(map(_is_identifier, cells)):
                return _listed(chain(top, lines))
            if columns := _columns(cells):
                below = chain(top[number + 1 :], lines)
                if len(cells) == 1:
                    return (_labelled(text, columns[0][1]) for text in _listed(below))
                return _tabled(csv.reader(below, delimiter=separator), columns)
    return _listed(chain(top, lines))


def _columns(cells: list[str]) -> list[tuple[int, bool]]:
    """The places of the identifiers in a header, and whether they are PMIDs."""
    names = [re.sub(r"[\s_-]+", " ", cell.lower()).strip(" \"'#") for cell in cells]
    for headings in (_HEADINGS, [_OTHER_HEADING]):
        matches = [(n, h) for h in headings for n, name in enumerate(names) if h.fullmatch(name)]
        if matches:
            return [(place, heading is _PMID_HEADING) for place, heading in matches]
    return []


def _tabled(rows: Iterator[list[str]], columns: list[tuple[int, bool]]) -> Iterator[str]:
    for row in rows:
        cells = [_labelled(row[place].strip(), is_pmid) for place, is_pmid in columns if place < len(row)]
        if filled := [cell for cell in cells if cell]:
            # A column named `id` may hold the table's own numbering, beside a column of DOIs.
            yield from _separated(
                next(filter(_is_identifier, filled), filled[0]) if filled[1:] else filled[0]
            )
        elif text := " ".join(" ".join(row).split()):
            yield text  # listed as not found, so that no row goes unnoticed


def _listed(lines: Iterator[str]) -> Iterator[str]:
    for line in lines:
        text = line.strip()
        if text and not text.startswith("#"):
            yield from _separated(text)


def _separated(text: str) -> list[str]:
    """A line may hold several IDs. A DOI may hold any separator, so only its quotes are taken off."""
    pieces = _SPLIT.split(text)
    if len(pieces) > 1 and all(parse_id(piece) for piece in pieces if piece):
        return [piece for piece in pieces if piece]
    return [text[1:-1].replace('""', '"') if text[0] == text[-1] == '"' else text]


def _labelled(text: str, is_pmid: bool) -> str:
    return f"pmid:{number}" if is_pmid and (number := plain_number(text)).isdigit() else text


def _is_identifier(text: str) -> bool:
    parsed = parse_id(text)
    return bool((parsed and "/" not in parsed[1]) or doi_candidates(text) or parse_pmid(text))
