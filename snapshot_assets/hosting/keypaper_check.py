"""What each of a review's entries matched, and what the reviewer has done about it."""

from typing import Literal, get_args

import msgspec

from snapshot_assets.hosting.records import FORMAT
from snapshot_assets.references.entry import Entry
from snapshot_assets.snowball.preview import Work

Group = Literal["not_found", "several", "other_title", "title", "retracted", "identifier"]
"""In the order in which they need a person's eye."""


class EntryWorks(msgspec.Struct, frozen=True, kw_only=True):
    works: tuple[Work, ...] = ()
    choices: tuple[Work, ...] = ()
    """Works that fit equally well, or nearly, and were not taken."""
    by_title: bool = False
    other_title: bool = False
    """The identifier names a work whose title is not the entry's."""
    explanation: str = ""

    @property
    def group(self) -> Group:
        if len(self.works) != 1:
            return "several" if self.works else "not_found"
        if self.other_title:
            return "other_title"
        return "title" if self.by_title else "retracted" if self.works[0].is_retracted else "identifier"


class Correction(msgspec.Struct, frozen=True):
    typed: str
    entry: Entry
    found: EntryWorks


class Keypaper(msgspec.Struct, frozen=True, kw_only=True):
    token: str
    """Names the entry by its content, so that a correction outlasts a change to the form."""
    given: Entry
    first_found: EntryWorks
    correction: Correction | None = None
    dropped: bool = False

    @property
    def entry(self) -> Entry:
        return self.correction.entry if self.correction else self.given

    @property
    def found(self) -> EntryWorks:
        return self.correction.found if self.correction else self.first_found

    @property
    def group(self) -> Group:
        """It stays in its group when it is corrected, so that nothing moves under the reviewer's hand."""
        return self.first_found.group


class Check(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    keypapers: tuple[Keypaper, ...] = ()
    screened: int = 0
    """The entries of the files of screened records."""
    expected_works: int = 0
    credits: int | None = None
    """What the search will take of the API's budget. None on a mirror."""
    credits_left: int | None = None
    warnings: tuple[str, ...] = ()

    @property
    def kept(self) -> list[Keypaper]:
        return [keypaper for keypaper in self.keypapers if not keypaper.dropped]

    @property
    def works(self) -> list[Work]:
        return list({work.id: work for keypaper in self.kept for work in keypaper.found.works}.values())

    @property
    def not_found(self) -> int:
        return sum(not keypaper.found.works for keypaper in self.kept)

    def worst_first(self) -> list[Keypaper]:
        return sorted(self.keypapers, key=lambda keypaper: _GROUPS.index(keypaper.group))


_GROUPS = get_args(Group)
