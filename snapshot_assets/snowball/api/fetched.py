"""The works that a search has been sent. Memory holds a few facts of each, and the pages hold the rest."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from snapshot_assets.core.identifiers import PLACEHOLDER, bare_doi, doi_candidates, parse_pmid
from snapshot_assets.snowball.api.answers import ListedWork
from snapshot_assets.snowball.api.pages import Pages
from snapshot_assets.snowball.options import CorpusName


class Facts(NamedTuple):
    page: str
    row: int
    publication_year: int | None
    type: str | None
    language: str | None
    is_retracted: bool | None
    """Or withdrawn, or removed."""
    cited_by_count: int


class Fetched:
    """The first copy of a work counts. Pages are added in a fixed order, whichever arrived first."""

    def __init__(self, pages: Pages, corpus: CorpusName) -> None:
        self.facts: dict[int, Facts] = {}
        self.merged: dict[int, int] = {}
        self._pages = pages
        self._core_only = corpus == "core"
        self._dois: defaultdict[str, tuple[int, ...]] = defaultdict(tuple)
        self._location_dois: defaultdict[str, tuple[int, ...]] = defaultdict(tuple)
        self._pmids: defaultdict[int, tuple[int, ...]] = defaultdict(tuple)

    def add(self, names: Iterable[str]) -> list[int]:
        """Returns the works on those pages that can be nodes."""
        numbers = []
        for name in names:
            for row, (number, work) in enumerate(self._pages.read(name).works()):
                if number == PLACEHOLDER or not self.in_corpus(work):
                    continue
                numbers.append(number)
                if number not in self.facts:
                    self.facts[number] = _facts(name, row, work)
                    self._note_identifiers(number, work)
        return numbers

    def in_corpus(self, work: ListedWork) -> bool:
        return not (self._core_only and _as(bool, work.is_xpac))

    def records(self, works: Iterable[int]) -> Iterator[tuple[int, msgspec.Raw]]:
        """Page by page, in the order in which the pages were added."""
        wanted, name, records = set(works), None, []
        for number, facts in self.facts.items():
            if number in wanted:
                if facts.page != name:
                    name, records = facts.page, self._pages.read(facts.page).records
                yield number, records[facts.row]

    def by_id(self, numbers: Sequence[int]) -> list[list[int]]:
        survivors = (self.merged.get(number, number) for number in numbers)
        return [[number] if number in self.facts else [] for number in survivors]

    def by_doi(self, typed: Sequence[str]) -> list[list[int]]:
        return [next(filter(None, map(self.with_doi, doi_candidates(text))), []) for text in typed]

    def by_pmid(self, numbers: Sequence[int]) -> list[list[int]]:
        return [list(self._pmids.get(number, ())) for number in numbers]

    def with_doi(self, doi: str) -> list[int]:
        """The works whose own DOI it is, or else those that have it on a location, as for a preprint."""
        return list(self._dois.get(doi) or self._location_dois.get(doi, ()))

    def _note_identifiers(self, number: int, work: ListedWork) -> None:
        ids = work.ids if isinstance(work.ids, dict) else {}
        own = {bare_doi(text) for text in (work.doi, ids.get("doi")) if isinstance(text, str)}
        for doi in own:
            self._dois[doi] += (number,)
        for doi in set(map(bare_doi, work.location_dois())) - own:
            self._location_dois[doi] += (number,)
        if pmid := parse_pmid(str(ids.get("pmid")), bare=True):
            self._pmids[pmid] += (number,)


def _facts(page: str, row: int, work: ListedWork) -> Facts:
    kind, language = (
        sys.intern(text) if isinstance(text, str) else None for text in (work.type, work.language)
    )
    year, citers = _as(int, work.publication_year), _as(int, work.cited_by_count) or 0
    retracted = _as(bool, work.is_pulled) or _as(bool, work.is_retracted)
    return Facts(page, row, year, kind, language, retracted, citers)


def _as(kind: type, value: object) -> Any:
    try:
        return None if value is None else msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError:
        return None
