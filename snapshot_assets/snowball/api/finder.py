"""Finds works through the API, by identifier or by title."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from itertools import chain, compress

import numpy as np

from snapshot_assets.core.arrays import Ints, among, distinct, ints
from snapshot_assets.core.identifiers import PLACEHOLDER, doi_candidates, work_number
from snapshot_assets.references.entry import Entry
from snapshot_assets.snowball.api.answers import Query
from snapshot_assets.snowball.api.client import RefusedError
from snapshot_assets.snowball.api.fetched import Fetched
from snapshot_assets.snowball.api.pages import Pages
from snapshot_assets.snowball.options import MOST_FILTER_VALUES, Options
from snapshot_assets.snowball.source import Finder, Ids

SEARCH_CREDITS = 10
LONGEST_TITLE = 300
MOST_LOOKED_UP = 100
"""Look-ups are free and slow, so more missing IDs than this are first asked for in lists of their own."""

_FITS_A_FILTER = re.compile(r"[\w./:;()<>\[\]-]{1,300}", re.ASCII)
_SINGLE_PREFIXES = {"openalex": "", "doi": "doi:"}
_SINGLE_DOIS = (
    "The server refused a list of DOIs, so they were looked up singly, "
    "which finds only one of the works that share a DOI."
)
_NO_TITLES = "The server refused a search by title, so some entries could not be matched by theirs."


class ApiFinder:
    def __init__(self, pages: Pages, options: Options) -> None:
        self.warnings: list[str] = []
        self._pages = pages
        self._options = options
        self._most_values = options.chunk_limit or MOST_FILTER_VALUES
        self._fetched = Fetched(pages, options.corpus)
        self._asked = {PLACEHOLDER}

    @property
    def local(self) -> Finder:
        return self._fetched

    def by_id(self, numbers: Sequence[int]) -> list[list[int]]:
        self._pages.announce("Finding the keypapers by ID", len(self._id_queries(numbers)))
        self._fetch("Finding keypapers", numbers)
        return self._fetched.by_id(numbers)

    def by_doi(self, typed: Sequence[str]) -> list[list[int]]:
        readings = [doi_candidates(text) for text in typed]
        answers: list[list[int]] = [[] for _ in typed]
        found: dict[str, list[int]] = {}
        for turn in range(max(map(len, readings), default=0)):
            asked = {
                at: dois[turn] for at, dois in enumerate(readings) if turn < len(dois) and not answers[at]
            }
            found |= self._find_dois(sorted(set(asked.values()) - found.keys()))
            for at, doi in asked.items():
                answers[at] = found[doi]
        return answers

    def by_pmid(self, numbers: Sequence[int]) -> list[list[int]]:
        asked = sorted(set(numbers))
        found = dict(zip(asked, self._look_up([f"pmid:{number}" for number in asked]), strict=True))
        return [found[number] for number in numbers]

    def works_titled(self, titles: Sequence[str]) -> Ids:
        """The best page of a search for each of these titles, which are plain words."""
        # In capitals, AND, OR and NOT would be operators.
        texts = sorted(
            {textwrap.shorten(title.lower(), LONGEST_TITLE, placeholder="") for title in titles} - {""}
        )
        self._pages.announce(
            f"Searching for {len(texts):,} of the entries by title", SEARCH_CREDITS * len(texts)
        )
        names = self._pages.each("Searching by title", self._search, texts)
        return distinct(self._fetched.add(filter(None, names)))

    def is_known(self, entry: Entry) -> bool:
        """Whether one of its identifiers names a work. This costs no credit."""
        number = work_number(entry.openalex_id or "")
        names = [f"doi:{doi}" for doi in doi_candidates(entry.doi or "")]
        names += [f"W{number}"] * (number is not None) + [f"pmid:{entry.pmid}"] * bool(entry.pmid)
        return any(page and self._pages.read(page).records for page in map(self._pages.single, names))

    def survivors(self, numbers: Ints) -> Ints:
        if not (merged := self._fetched.merged):
            return numbers
        numbers = numbers.copy()
        at = np.flatnonzero(among(numbers, distinct(list(merged))))
        numbers[at] = [merged[number] for number in numbers[at].tolist()]
        return numbers

    def existing(self, works: Ids) -> Ids:
        self._fetch("Fetching works", works.tolist())
        return distinct(ints([number for found in self._fetched.by_id(works.tolist()) for number in found]))

    def _fetch(self, label: str, numbers: Sequence[int]) -> None:
        """A list gives a merged work's survivor, or nothing, and does not say so. A look-up redirects."""
        unknown = self._unknown(numbers)
        self._list(label, self._id_queries(unknown))
        lost = self._unknown(unknown)
        names = [f"W{number}" for number in lost]
        if len(lost) > MOST_LOOKED_UP:
            queries = self._id_queries(lost)
            answered = self._pages.each("Looking for merged works", self._has_any, queries)
            names = [name for query in compress(queries, answered) for name in query.values]
        for name, found in zip(names, self._look_up(names), strict=True):
            self._fetched.merged.update((int(name[1:]), other) for other in found if f"W{other}" != name)
        self._asked.update(lost)

    def _has_any(self, query: Query) -> bool:
        return any(self._pages.read(name).records for name in self._listing(query))

    def _unknown(self, numbers: Iterable[int]) -> list[int]:
        return sorted({n for n in numbers if n not in self._fetched.facts and n not in self._asked})

    def _id_queries(self, numbers: Iterable[int]) -> list[Query]:
        return self._pages.queries("openalex", [f"W{n}" for n in self._unknown(numbers)], self._most_values)

    def _find_dois(self, dois: Sequence[str]) -> dict[str, list[int]]:
        """A filter finds every work with a DOI. A single look-up takes any character and `ids.doi`."""
        queries = self._pages.queries("doi", list(filter(_FITS_A_FILTER.fullmatch, dois)), self._most_values)
        self._pages.announce("Finding the keypapers by DOI", len(queries))
        self._list("Finding keypapers", queries)
        found = {doi: self._fetched.with_doi(doi) for doi in dois}
        rest = [doi for doi in dois if not (found[doi] and _FITS_A_FILTER.fullmatch(doi))]
        for doi, works in zip(rest, self._look_up([f"doi:{doi}" for doi in rest]), strict=True):
            found[doi] = sorted({*found[doi], *works})
        return found

    def _search(self, words: str) -> str | None:
        try:
            return self._pages.first(Query("title.search", (words,))).name
        except RefusedError:
            self._warn(_NO_TITLES)
            return None

    def _list(self, label: str, queries: Sequence[Query]) -> list[int]:
        return self._fetched.add(chain.from_iterable(self._pages.each(label, self._listing, queries)))

    def _listing(self, query: Query) -> list[str]:
        """One odd value fails a whole filter, and not every server has each filter. Look-ups are free."""
        try:
            return self._pages.listing(query)
        except RefusedError:
            if query.kind not in _SINGLE_PREFIXES:
                raise
        if query.kind == "doi":
            self._warn(_SINGLE_DOIS)
        names = (self._pages.single(_SINGLE_PREFIXES[query.kind] + value) for value in query.values)
        return list(filter(None, names))

    def _look_up(self, identifiers: Sequence[str]) -> list[list[int]]:
        names = self._pages.each("Looking up single works", self._pages.single, identifiers)
        return [self._fetched.add([name] if name else []) for name in names]

    def _warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)
