"""From entries to the works that they name: by identifier, or else by title, year and first author."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from snapshot_assets.core.arrays import Ints, distinct
from snapshot_assets.core.identifiers import work_number
from snapshot_assets.core.titles import title_stem
from snapshot_assets.references.entry import Entry
from snapshot_assets.references.same_study import (
    MOST_YEARS_APART,
    Description,
    Likeness,
    Unlike,
    cited_author,
    compare,
    is_bare,
    is_notice,
    other_stems,
)

FEW_TO_READ, MOST_TO_READ = 8, 2000
"""Of the works with one stem. More than a few are narrowed by year, and too many name nothing."""
MOST_POSSIBLE = 10
DESCRIBED_BY = ("id", "title", "publication_year", "citation", "type")
NOTICE_TYPES = ("erratum", "retraction")

MatchedBy = Literal["id", "doi", "pmid", "title"]
Reason = Literal["several_works", "bare_title", "other_year_or_author"]
Status = Literal["resolved", "ambiguous", "not_found", "invalid"]


class Finder(Protocol):
    """For each identifier, the works that it names. Only works of the chosen corpus count."""

    def by_id(self, numbers: Sequence[int]) -> list[list[int]]: ...

    def by_doi(self, typed: Sequence[str]) -> list[list[int]]: ...

    def by_pmid(self, numbers: Sequence[int]) -> list[list[int]]: ...


class TitledWork(NamedTuple):
    """A row of `DESCRIBED_BY`."""

    number: int
    title: str | None
    year: int | None
    citation: str | None
    type: str | None


class TitleFinder(Protocol):
    def by_stem(self, stems: pa.Array) -> tuple[Ints, Ints]:
        """Pairs of a place in `stems` and a work that may have that stem."""

    def years(self, works: Ints) -> Ints:
        """Of distinct, ascending works. 0 where there is none."""

    def described(self, works: Ints) -> Iterable[TitledWork]: ...


class Match(NamedTuple):
    entry: Entry
    works: Sequence[int] = ()
    matched_by: MatchedBy | None = None
    reason: Reason | None = None
    """Why its title matched nothing, where there is more to say than that no work has it."""
    compared: Sequence[TitledWork] = ()
    """The work that its title matched, or else those that came close."""

    @property
    def possible(self) -> list[int]:
        """The works that came close and were not taken."""
        return [] if self.works else [work.number for work in self.compared]

    @property
    def status(self) -> Status:
        if self.works:
            return "resolved" if len(self.works) == 1 else "ambiguous"
        usable = self.entry.has_identifier or (self.entry.title and self.reason != "bare_title")
        return "not_found" if usable else "invalid"


def match_entries(
    entries: Sequence[Entry], finder: Finder, titles: Callable[[list[Entry]], TitleFinder]
) -> list[Match]:
    """`titles` is given the entries that are left to be matched by title, and only if there are any."""
    matches = match_identifiers(entries, finder)
    left = [at for at, match in enumerate(matches) if match.entry.title and not match.works]
    typed = {at: Description.of(entries[at].title, entries[at].year, entries[at].author) for at in left}
    for at in left:
        if is_bare(typed[at].plain):
            matches[at] = Match(entries[at], reason="bare_title")
            del typed[at]
    if typed:
        search = _TitleSearch(typed, titles([entries[at] for at in typed]))
        search.look_up({at: [title_stem(one.plain)] for at, one in typed.items()})
        search.look_up({at: other_stems(one.plain) for at, one in typed.items() if not search.is_sure(at)})
        for at in typed:
            matches[at] = search.match(at, entries[at])
    return matches


def match_identifiers(entries: Sequence[Entry], finder: Finder) -> list[Match]:
    """Try each entry's OpenAlex ID, then its DOI, then its PMID."""
    matches = list(map(Match, entries))
    ways: list[tuple[MatchedBy, str, Callable[[list[str]], list[list[int]]]]] = [
        ("id", "openalex_id", lambda typed: finder.by_id([work_number(text) or 0 for text in typed])),
        ("doi", "doi", finder.by_doi),
        ("pmid", "pmid", lambda typed: finder.by_pmid(list(map(int, typed)))),
    ]
    for way, field, find in ways:
        typed = ((at, getattr(match.entry, field)) for at, match in enumerate(matches) if not match.works)
        if asked := {at: text for at, text in typed if text}:
            for at, works in zip(asked, find(list(asked.values())), strict=True):
                if works:
                    matches[at] = Match(entries[at], sorted(works), way)
    return matches


def works_of(matches: Iterable[Match]) -> Ints:
    return distinct([work for match in matches for work in match.works])


class _TitleSearch:
    """How each typed description compares with the works that its stems lead to."""

    def __init__(self, typed: Mapping[int, Description], finder: TitleFinder) -> None:
        self._typed, self._finder = typed, finder
        self._works: dict[int, TitledWork] = {}
        self._verdicts: defaultdict[int, dict[int, Likeness | Unlike]] = defaultdict(dict)
        self._too_common: set[int] = set()

    def look_up(self, stems: Mapping[int, Iterable[str]]) -> None:
        pairs = [pair for pair in self._candidates(stems) if pair[1] not in self._verdicts[pair[0]]]
        if unread := [number for _, number in pairs if number not in self._works]:
            self._works.update((work.number, work) for work in self._finder.described(distinct(unread)))
        for at, number in pairs:
            if work := self._works.get(number):
                typed = self._typed[at]
                if work.type not in NOTICE_TYPES or is_notice(typed.plain):
                    held = Description.of(work.title, work.year, cited_author(work.citation))
                    self._verdicts[at][number] = compare(typed, held)

    def _candidates(self, stems: Mapping[int, Iterable[str]]) -> Iterator[tuple[int, int]]:
        owners = [at for at, some in stems.items() for _ in some]
        asked = pa.array([stem for some in stems.values() for stem in some], pa.string()).dictionary_encode()
        which, works = self._finder.by_stem(asked.dictionary)
        bounds = which.searchsorted(np.arange(len(asked.dictionary) + 1))
        counts, codes = np.diff(bounds), asked.indices.to_numpy()
        crowd = distinct(works[counts[which] > FEW_TO_READ])
        years = self._finder.years(crowd) if len(crowd) else crowd
        for place in np.flatnonzero(counts[codes]).tolist():
            at, code = owners[place], codes[place]
            found = works[bounds[code] : bounds[code + 1]]
            if len(found) > FEW_TO_READ and (year := self._typed[at].year):
                held = years[crowd.searchsorted(found)]
                found = found[(held == 0) | (abs(held - year) <= MOST_YEARS_APART)]
            if len(found) > MOST_TO_READ:
                self._too_common.add(at)
            else:
                yield from ((at, number) for number in found.tolist())

    def is_sure(self, at: int) -> bool:
        return any(isinstance(how, Likeness) and how.same_title for how in self._verdicts[at].values())

    def match(self, at: int, entry: Entry) -> Match:
        verdicts = self._verdicts[at]
        best = max((how for how in verdicts.values() if isinstance(how, Likeness)), default=None)
        closest = sorted(number for number, how in verdicts.items() if how == (best or Unlike.YEAR_OR_AUTHOR))
        compared = [self._works[number] for number in closest[:MOST_POSSIBLE]]
        if best and len(closest) == 1:
            return Match(entry, closest, "title", None, compared)
        if closest:
            return Match(entry, (), None, "several_works" if best else "other_year_or_author", compared)
        return Match(entry, reason="bare_title" if at in self._too_common else None)
