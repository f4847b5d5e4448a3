"""From the entries that a person gave to the works that they name."""

import csv
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from snapshot_assets.core.arrays import distinct
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.identifiers import bare_doi, doi_candidates, work_number, work_url
from snapshot_assets.core.text import spreadsheet_text
from snapshot_assets.references.entry import Entry, entry_from_text
from snapshot_assets.references.read import read_references
from snapshot_assets.references.spreadsheet_numbers import lost_digits_advice, some
from snapshot_assets.snowball.layout import KEYPAPERS
from snapshot_assets.snowball.options import Options
from snapshot_assets.snowball.provenance import Entries
from snapshot_assets.snowball.source import Finder, Ids

_TROUBLES = {
    "not_found": "Entries that were not found",
    "invalid": "Entries without an OpenAlex ID, DOI or PMID",
    "ambiguous": "Entries that name several works, all of which were taken",
}


class NoKeypaperError(InputError):
    """No entry names a work."""


class Match(NamedTuple):
    entry: Entry
    works: list[int]

    @property
    def status(self) -> str:
        if self.works:
            return "resolved" if len(self.works) == 1 else "ambiguous"
        return "not_found" if self.entry.has_identifier else "invalid"


def read_entries(options: Options) -> list[Entry]:
    entries = [
        given if isinstance(given, Entry) else entry_from_text(given)
        for given in options.keypapers
        if isinstance(given, Entry) or given.strip()
    ]
    for path in options.keypapers_files:
        entries += read_references(path)
    if not entries:
        raise InputError("No keypapers were given. Name some IDs or DOIs, or a file with --keypapers-file.")
    return entries


def resolve(entries: Sequence[Entry], finder: Finder) -> list[Match]:
    """Try each entry's OpenAlex ID, then its DOI, then its PMID."""
    matches = [Match(entry, []) for entry in entries]

    def fill(asked: Sequence[Match], answers: list[list[int]]) -> None:
        for match, works in zip(asked, answers, strict=True):
            match.works.extend(sorted(works))

    if asked := [match for match in matches if match.entry.openalex_id]:
        fill(asked, finder.by_id([work_number(match.entry.openalex_id or "") or 0 for match in asked]))
    if asked := [match for match in matches if match.entry.doi and not match.works]:
        fill(asked, finder.by_doi([match.entry.doi or "" for match in asked]))
    if asked := [match for match in matches if match.entry.pmid and not match.works]:
        fill(asked, finder.by_pmid([int(match.entry.pmid or 0) for match in asked]))
    return matches


def works_of(matches: Iterable[Match]) -> Ids:
    return distinct([work for match in matches for work in match.works])


def none_found(matches: Sequence[Match], options: Options, place: str) -> NoKeypaperError:
    advice = "Check their identifiers."
    invalid = [match.entry.input for match in matches if match.status == "invalid"]
    if invalid:
        advice = "A keypaper is an OpenAlex work ID (W123), a DOI (10.1000/abc) or a PMID (pmid:123)."
    if rounded := lost_digits_advice(invalid):
        advice += rounded
    elif any(Path(text).suffix for text in invalid):
        advice += " Give a reference file with --keypapers-file, or in Python as a Path."
    if options.corpus == "core":
        advice += " --corpus core leaves out expansion works."
    inputs = some(match.entry.input for match in matches)
    return NoKeypaperError(f"No keypaper was found in {place}: {inputs}. {advice}")


def count_entries(matches: Sequence[Match]) -> Entries:
    return Entries(**Counter(match.status for match in matches))


def entry_warnings(matches: Sequence[Match]) -> list[str]:
    return [
        f"{trouble} ({len(inputs):,}): {some(inputs)}. See {KEYPAPERS}.{lost_digits_advice(inputs)}"
        for status, trouble in _TROUBLES.items()
        if (inputs := [match.entry.input for match in matches if match.status == status])
    ]


def write_keypapers(folder: Path, matches: Sequence[Match], records: Mapping[int, "Identity"]) -> None:
    rows = []
    for match in matches:
        found = [records[work] for work in match.works]
        title = match.entry.title or (found[0].title if len(found) == 1 else None)
        ids = " ".join(map(work_url, match.works))
        rows.append([match.entry.input, match.status, _own_doi(match.entry, found), ids, title])
    write_csv(folder / KEYPAPERS, ["input", "status", "doi", "id", "title"], rows)


class Identity(NamedTuple):
    """What a keypaper's record calls it."""

    title: str | None
    doi: str | None


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8", errors="replace") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows([spreadsheet_text(c) if isinstance(c, str) else c for c in row] for row in rows)


def _own_doi(entry: Entry, found: Sequence[Identity]) -> str | None:
    """The reading that matched, since cleaning would spoil a real DOI that ends in a full stop."""
    readings = doi_candidates(entry.doi or "")
    held = {bare_doi(record.doi) for record in found if record.doi}
    return next((reading for reading in readings if reading in held), readings[-1] if readings else None)
