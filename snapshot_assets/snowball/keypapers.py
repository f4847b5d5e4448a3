"""The entries that a search starts from: reading them, finding their works, and what to warn of."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.remedies import option
from snapshot_assets.references.entry import Entry, entry_from_text
from snapshot_assets.references.matching import Match, match_entries
from snapshot_assets.references.read import read_references
from snapshot_assets.references.same_study import titles_differ
from snapshot_assets.references.spreadsheet_numbers import lost_digits_advice, some
from snapshot_assets.snowball.layout import KEYPAPERS
from snapshot_assets.snowball.options import Options
from snapshot_assets.snowball.outcomes import Identity
from snapshot_assets.snowball.source import WorkSource

_TROUBLES = {
    "not_found": "Entries that were not found",
    "several_works": "Entries whose title fits several works equally well, of which none was taken",
    "invalid": "Entries without an OpenAlex ID, a DOI, a PMID or a distinctive title",
    "ambiguous": "Entries that name several works, all of which were taken",
    "other_title": "Entries whose identifier names a work with another title, which was taken",
}


class NoKeypaperError(InputError):
    """No entry names a work."""


class Keypapers(NamedTuple):
    entries: list[Entry]
    warnings: list[str]

    @classmethod
    def read(cls, options: Options) -> "Keypapers":
        """Of entries with screening decisions, only the included ones are kept."""
        given = [
            one if isinstance(one, Entry) else entry_from_text(one)
            for one in options.keypapers
            if isinstance(one, Entry) or one.strip()
        ]
        for path in options.keypapers_files:
            given += read_file(Path(path))
        return cls([e for e in given if e.decision in (None, "include")], _decision_notes(given))

    def require_some(self) -> None:
        if not self.entries:
            advice = f"Name some IDs or DOIs, or a reference file with {option('keypapers_files')}."
            raise InputError(" ".join(["No keypapers were given.", *self.warnings, advice]))


def read_file(path: Path, *, check_decisions: bool = True) -> list[Entry]:
    entries = read_references(path, check_decisions=check_decisions)
    return [entry._replace(file=path.name) for entry in entries]


def resolve(entries: Sequence[Entry], source: WorkSource) -> list[Match]:
    return match_entries(entries, source, source.title_finder)


def none_found(matches: Sequence[Match], options: Options, place: str) -> NoKeypaperError:
    advice = "Check their identifiers and titles."
    invalid = [match.entry.input for match in matches if match.status == "invalid"]
    if invalid:
        advice = (
            "A keypaper is an OpenAlex work ID (W123), a DOI (10.1000/abc), a PMID (pmid:123), "
            f"a whole title or a reference file.{lost_digits_advice(invalid)}"
        )
    if possible := [f"W{number}" for match in matches for number in match.possible]:
        advice += f" These works came close, and you can name them by ID: {some(possible)}."
    if options.corpus == "core":
        advice += f" {option('corpus', 'core')} leaves out expansion works."
    inputs = some(match.entry.input for match in matches)
    return NoKeypaperError(f"No keypaper was found in {place}: {inputs}. {advice}")


def entry_warnings(matches: Sequence[Match], records: Mapping[int, Identity]) -> list[str]:
    inputs: dict[str, list[str]] = {}
    for match in matches:
        kind: str = match.reason if match.reason == "several_works" else match.status
        held = records.get(match.works[0]) if kind == "resolved" and match.matched_by != "title" else None
        if held and titles_differ(match.entry.title, held.title):
            kind = "other_title"
        inputs.setdefault(kind, []).append(match.entry.input)
    return [
        f"{trouble} ({len(named):,}): {some(named)}. See {KEYPAPERS}.{lost_digits_advice(named)}"
        for kind, trouble in _TROUBLES.items()
        if (named := inputs.get(kind))
    ]


def _decision_notes(entries: Sequence[Entry]) -> list[str]:
    counts = Counter((entry.file, entry.decision) for entry in entries if entry.decision)
    return [
        f"{some([file or 'The list of keypapers'])} holds screening decisions, so only its included entries "
        f"are keypapers: {counts[file, 'include']:,} included, {counts[file, 'exclude']:,} excluded and "
        f"{counts[file, 'undecided']:,} with no decision."
        for file in dict.fromkeys(file for file, _ in counts)
    ]
