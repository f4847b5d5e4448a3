"""`keypapers.csv` and `exclusions.csv`: a row for each entry, with what it matched and how."""

import csv
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from snapshot_assets.core.identifiers import bare_doi, doi_candidates, work_url
from snapshot_assets.core.text import FORMULA_STARTS, spreadsheet_text
from snapshot_assets.references.entry import Entry
from snapshot_assets.references.header import find_header, lines_of
from snapshot_assets.references.matching import Match, MatchedBy, Reason, Status
from snapshot_assets.references.spreadsheet_numbers import lost_digits
from snapshot_assets.references.values import NOT_TEXT
from snapshot_assets.snowball.provenance import Entries

_WAYS = {"id": "OpenAlex ID", "doi": "DOI", "pmid": "PMID", "title": "title", None: "identifier"}
_EXPLANATIONS = {
    "several_works": "Several works fit its title equally well, so none was taken.",
    "other_year_or_author": "A work has this title, but its year or first author does not confirm it.",
    "bare_title": "Its title is too common to name one work.",
    "ambiguous": "Its identifier is on several works, and all were taken.",
    "not_found": "No work matches it.",
    "invalid": "It has no identifier and no title.",
}


class Outcome(msgspec.Struct, frozen=True):
    """One row. `title`, `year` and `author` are the entry's own, and IDs are separated by spaces."""

    input: str = ""
    status: Status = "invalid"
    doi: str = ""
    id: str = ""
    title: str = ""
    """The work's, where the entry has none."""
    matched_by: MatchedBy | None = None
    year: int | None = None
    author: str = ""
    matched_title: str = ""
    matched_citation: str = ""
    """Given for a match by title, and for the first of `possible_ids`."""
    reason: Reason | None = None
    possible_ids: str = ""
    file: str = ""

    @property
    def explanation(self) -> str:
        """A sentence for a reviewer."""
        if self.status == "resolved":
            return f"Matched by its {_WAYS[self.matched_by]}."
        if not self.id and lost_digits(self.input):
            return "A spreadsheet lost digits of its PMID. Format the column as text, and enter it again."
        return _EXPLANATIONS[self.reason or self.status]


class Identity(NamedTuple):
    """What a keypaper's record calls it."""

    title: str | None
    doi: str | None


def count_entries(matches: Sequence[Match]) -> Entries:
    by_title = sum(match.matched_by == "title" for match in matches)
    return Entries(**Counter(str(match.status) for match in matches), by_title=by_title)


def write_outcomes(path: Path, matches: Iterable[Match], records: Mapping[int, Identity]) -> None:
    outcomes = (_outcome(match, [records[n] for n in match.works if n in records]) for match in matches)
    write_csv(path, Outcome.__struct_fields__, map(msgspec.structs.astuple, outcomes))


def read_outcomes(path: Path) -> list[Outcome]:
    """Raises ValueError for a file that is not such a table."""
    return msgspec.convert(
        [{name: cell for name, cell in row.items() if cell} for row in read_csv(path, "status")],
        list[Outcome],
        strict=False,
    )


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8", errors="replace") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows([spreadsheet_text(c) if isinstance(c, str) else c for c in row] for row in rows)


def read_csv(path: Path, column: str) -> list[dict[str, str]]:
    """What `write_csv` wrote, even if a spreadsheet has saved it again. It must still have `column`."""
    text = NOT_TEXT.sub("", path.read_text("utf-8-sig", errors="replace"))
    guarded = tuple(f"'{start}" for start in FORMULA_STARTS)
    if not (header := find_header(text, lambda row: column in row)):
        raise ValueError(f"{path.name} has no column {column!r}")
    rows = filter(any, csv.reader(lines_of(text), delimiter=header.separator))
    names = next(rows)
    return [
        dict.fromkeys(names, "")
        | {name: cell[cell.startswith(guarded) :] for name, cell in zip(names, row, strict=False)}
        for row in rows
    ]


def _outcome(match: Match, found: Sequence[Identity]) -> Outcome:
    entry, closest = match.entry, next(iter(match.compared), None)
    held_title = (closest.title if closest else found[0].title if len(found) == 1 else None) or ""
    return Outcome(
        input=entry.input,
        status=match.status,
        doi=_own_doi(entry, found),
        id=" ".join(map(work_url, match.works)),
        title=entry.title or held_title,
        matched_by=match.matched_by,
        year=entry.year,
        author=entry.author or "",
        matched_title=held_title,
        matched_citation=(closest and closest.citation) or "",
        reason=match.reason,
        possible_ids=" ".join(map(work_url, match.possible)),
        file=entry.file or "",
    )


def _own_doi(entry: Entry, found: Sequence[Identity]) -> str:
    """The reading that matched, since cleaning would spoil a real DOI that ends in a full stop."""
    readings = doi_candidates(entry.doi) if entry.doi else []
    held = {bare_doi(record.doi) for record in found if record.doi}
    return next((reading for reading in readings if reading in held), readings[-1] if readings else "")
