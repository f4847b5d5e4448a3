"""The identifiers that a file of references or IDs asks for."""

from collections.abc import Sequence

import pyarrow as pa

from snapshot_assets.core.arrays import ints
from snapshot_assets.core.paths import StrPath
from snapshot_assets.index.release import Release
from snapshot_assets.query.graph import Graph
from snapshot_assets.query.indexed_titles import IndexedTitles
from snapshot_assets.query.reader import IndexReader
from snapshot_assets.references.entry import Entry
from snapshot_assets.references.id_file import read_id_file
from snapshot_assets.references.matching import Match, match_entries
from snapshot_assets.references.spreadsheet_numbers import some


def listed_identifiers(path: StrPath, release: Release, dataset: str | None) -> tuple[pa.Array, list[str]]:
    """One text for each entry, and warnings. An entry that names no work keeps its own words."""
    of_works = dataset in (None, "works")
    plain, entries = read_id_file(path, of_works=of_works)
    matches = list(map(Match, entries))
    if of_works and "works" in release.datasets and any(e.title or len(_ways(e)) > 1 for e in entries):
        graph = Graph(IndexReader(release.dataset("works")))
        matches = match_entries(entries, _Identifiers(graph), lambda _: IndexedTitles(graph))
    texts = [_text(match) if of_works else match.entry.input for match in matches]
    by_title = [
        f"W{match.works[0]} for {match.entry.title}" for match in matches if match.matched_by == "title"
    ]
    warnings = [f"Matched by title, year and first author ({len(by_title):,}): {some(by_title)}."]
    return pa.concat_arrays([plain, pa.array(texts, pa.string())]), warnings if by_title else []


class _Identifiers:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def by_id(self, numbers: Sequence[int]) -> list[list[int]]:
        works = self._graph.survivors(ints(numbers))
        return [
            [work] * known
            for work, known in zip(works.tolist(), self._graph.has(works).tolist(), strict=True)
        ]

    def by_doi(self, typed: Sequence[str]) -> list[list[int]]:
        return self._graph.by_doi(typed)

    def by_pmid(self, numbers: Sequence[int]) -> list[list[int]]:
        return self._graph.by_pmid(numbers)


def _ways(entry: Entry) -> dict[str | None, str]:
    ways = {"id": entry.openalex_id, "doi": entry.doi, "pmid": entry.pmid and f"pmid:{entry.pmid}"}
    return {way: text for way, text in ways.items() if text}


def _text(match: Match) -> str:
    if match.matched_by == "title":
        return f"W{match.works[0]}"
    ways = _ways(match.entry)
    return ways.get(match.matched_by) or next(iter(ways.values()), match.entry.input)
