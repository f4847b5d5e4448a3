"""What has been screened already. Each snowball hands that on, so a living review names only the last."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from snapshot_assets.core.arrays import among
from snapshot_assets.core.identifiers import work_url
from snapshot_assets.references.entry import Entry
from snapshot_assets.references.matching import Match, match_entries, works_of
from snapshot_assets.references.spreadsheet_numbers import lost_digits_advice, some
from snapshot_assets.snowball import layout
from snapshot_assets.snowball.folder import SnowballFolder
from snapshot_assets.snowball.keypapers import read_file
from snapshot_assets.snowball.outcomes import write_outcomes
from snapshot_assets.snowball.source import Ids, WorkSource

_SCHEMA = pa.schema(
    dict.fromkeys(("openalex_id", "doi", "pmid", "title", "author"), pa.string()) | {"year": pa.int64()}
)


class Excluded(NamedTuple):
    works: Ids
    """The nodes that were screened already."""
    matches: list[Match]
    """Of the entries that were listed."""

    @property
    def warnings(self) -> list[str]:
        """Most exclusions are simply not among a search's works. These are the ones that may be."""
        troubles = {
            "exclude nothing, for want of an identifier or a distinctive title": [
                match.entry.input for match in self.matches if match.status == "invalid"
            ],
            "came close to a work but did not exclude it": [
                match.entry.input for match in self.matches if match.possible
            ],
        }
        return [
            f"Exclusions that {trouble} ({len(named):,}): {some(named)}. See {layout.EXCLUSIONS}."
            + lost_digits_advice(named)
            for trouble, named in troubles.items()
            if named
        ]


class Screened(NamedTuple):
    listed: Sequence[Entry] = ()
    """Given as entries or in reference files. Each gets a row in `exclusions.csv`."""
    inherited: Sequence[Entry] = ()
    """From earlier snowballs."""

    @classmethod
    def read(cls, given: Sequence[str | Entry]) -> "Screened":
        listed: list[Entry] = []
        inherited: list[Entry] = []
        for one in given:
            if isinstance(one, Entry):
                listed.append(one)
            elif Path(one).is_dir():
                inherited += _of_snowball(Path(one))
            else:
                listed += read_file(Path(one), check_decisions=False)
        return cls(listed, inherited)

    @property
    def entries(self) -> list[Entry]:
        return [*self.listed, *self.inherited]

    def among(self, nodes: Ids, source: WorkSource) -> Excluded:
        """Matches the entries against the nodes, which costs no API credit."""
        matches = match_entries(self.entries, source.local, lambda left: source.title_finder(left, nodes))
        for at, match in enumerate(matches):
            # Its DOI may be that of a work with the same title, such as a conference abstract.
            if match.compared and match.entry.has_identifier and source.is_known(match.entry):
                matches[at] = Match(match.entry)
        named = works_of(matches)
        found = named[among(named, nodes)]
        kept = set(found.tolist())
        return Excluded(found, [_within(match, kept) for match in matches[: len(self.listed)]])

    def write(self, folder: Path, excluded: Excluded, even_if_empty: bool) -> None:
        if self.listed:
            write_outcomes(folder / layout.EXCLUSIONS, excluded.matches, {})
        usable = (entry for entry in self.entries if entry.has_identifier or entry.title)
        rows = dict.fromkeys((e.openalex_id, e.doi, e.pmid, e.title, e.author, e.year) for e in usable)
        if rows or even_if_empty:
            table = pa.table([[row[at] for row in rows] for at in range(len(_SCHEMA))], schema=_SCHEMA)
            pq.write_table(table, folder / layout.SCREENED, compression="zstd")


def _within(match: Match, nodes: set[int]) -> Match:
    """A mirror knows works that the search did not reach and the API does not, so those count for neither."""
    if match.works:
        works = [work for work in match.works if work in nodes]
        return match._replace(works=works) if works else Match(match.entry)
    return Match(match.entry) if match.entry.has_identifier and not match.possible else match


def _of_snowball(folder: Path) -> list[Entry]:
    """Its nodes, except those that a filter hid from the reviewer, and all that it was told to exclude."""
    stored = SnowballFolder.open(folder)
    with stored.unchanged():
        return [
            *(Entry("", None, work_url(number)) for number in stored.offered().tolist()),
            *stored.exclusions(),
        ]
