"""One HTML page that needs no network and holds no local path."""

import re
from datetime import date
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from snapshot_assets.review import counts, methods
from snapshot_assets.review.cells import UNSEEN, Text, joined, looked_up, short_ids, whole
from snapshot_assets.review.entries import read_entries
from snapshot_assets.review.prisma import flow_diagram
from snapshot_assets.review.ranking import BACKWARD, BOTH_WAYS, CO_CITED, CO_CITING, FORWARD, Ranking
from snapshot_assets.review.templates import render
from snapshot_assets.review.work_types import RIS_TYPES
from snapshot_assets.review.works import RankedWorks

# What a browser opens in a moment. The page says when it meets one of these.
MOST_CANDIDATES = 25_000
MOST_LINKS = 200_000
MOST_ENTRIES = 10_000
MOST_BYTES = {"abstract": 8_000_000, "authors": 8_000_000}
"""The best-ranked works have these whole. The rest have no abstract, and their first authors."""
FIRST_AUTHORS = 10
LONGEST_TITLE = 2_000
MOST_YEAR_BARS = 50
KINDS = {FORWARD: "citing", BACKWARD: "cited", BOTH_WAYS: "both", CO_CITED: "indirect", CO_CITING: "indirect"}
"""The colour of each way in which a work is found."""
AS_THEY_ARE = (
    *("rank", "doi", "pmid", "year", "type", "venue", "volume", "issue", "first_page", "last_page", "oa_url"),
    *("found_by", "round", "score", "reason", "cited_by_count", "is_retracted", "direct_links"),
    *("co_citations", "shared_references", "text_percentile"),
)


def write_report(works: RankedWorks, path: Path) -> None:
    ranking, search = works.ranking, works.ranking.provenance
    shown = ranking.order[: ranking.keypaper_count + MOST_CANDIDATES]
    links, link_count = _links(ranking, shown)
    columns, complete = _columns(works, shown)
    data = {"works": columns, "links": links, "keypapers": ranking.keypaper_count, "complete": complete}
    candidates = ranking.nodes.select(["year", "found_by"]).take(ranking.candidates)
    kinds = np.asarray(looked_up(candidates["found_by"], KINDS, ""))
    keypapers = ranking.nodes[: ranking.keypaper_count]
    retracted, duplicates = ranking.flagged(ranking.candidates)

    html = render(
        "report.html",
        search=search,
        date=methods.search_date(search),
        index=methods.index_name(search),
        direction=methods.DIRECTIONS[search.direction],
        methods=methods.methods_paragraph(ranking),
        references=methods.references(search),
        filters=list(counts.filters(search).values()),
        changes=methods.changes(search.earlier[-1], search) if search.earlier else [],
        counts=counts.counts_table(search),
        diagram=flow_diagram(search),
        retracted_keypapers=keypapers.filter(whole(keypapers["is_retracted"])).to_pylist(),
        retracted=retracted,
        duplicates=duplicates,
        lacking=ranking.lacking,
        kinds={kind: int((kinds == kind).sum()) for kind in KINDS.values()},
        years=_years(candidates["year"], kinds),
        entries=read_entries(ranking),
        most_entries=MOST_ENTRIES,
        candidates_shown=len(shown) - ranking.keypaper_count,
        complete={name: max(0, number - ranking.keypaper_count) for name, number in complete.items()},
        first_authors=FIRST_AUTHORS,
        links_shown=len(links[0]),
        link_count=link_count,
        # With no "<" in it, no text can end the script element.
        data=msgspec.json.encode(data).decode().replace("<", "\\u003c"),
    )
    path.write_bytes(re.sub(UNSEEN, "", html).encode())


def _columns(works: RankedWorks, shown: np.ndarray) -> tuple[dict[str, list[Any]], dict[str, int]]:
    """The page's works, a list for each field, and how many of them have all their abstract and authors.

    A keypaper's place in the lists is its position.
    """
    columns: dict[str, list[Any]] = {}
    done, room, complete = 0, dict(MOST_BYTES), dict.fromkeys(MOST_BYTES, 0)

    def within_room(name: str, texts: Text, otherwise: Text | None) -> Text:
        left = room[name] - pc.binary_length(texts).fill_null(0).to_numpy().cumsum()
        room[name], complete[name] = int(left[-1]), complete[name] + int((left >= 0).sum())
        return pc.if_else(left >= 0, texts, otherwise)

    for page in works:
        page = page[: len(shown) - done]
        first_authors = joined(pc.list_slice(page["authors"], 0, FIRST_AUTHORS), "; ")
        fields = {
            **{name: page[name] for name in AS_THEY_ARE},
            "id": short_ids(page["id"]),
            "kind": looked_up(page["found_by"], KINDS, "keypaper"),
            "ris_type": looked_up(page["type"].fill_null("article"), RIS_TYPES, "GEN"),
            "title": pc.utf8_slice_codeunits(page["title"], 0, LONGEST_TITLE),
            "authors": within_room("authors", joined(page["authors"], "; "), first_authors),
            "abstract": within_room("abstract", page["abstract"], None),
            "likely_duplicate_of": short_ids(page["likely_duplicate_of"]),
            "via": joined(page["via"], " ", short_ids),
            "keypapers": works.ranking.nodes["keypapers"].take(shown[done : done + len(page)]),
        }
        for name, values in fields.items():
            columns.setdefault(name, []).extend(values.to_pylist())
        if (done := done + len(page)) == len(shown):
            break
    return columns, complete


def _links(ranking: Ranking, shown: np.ndarray) -> tuple[list[list[int]], int]:
    """Sources and targets by place, those of keypapers and the best ranked first, and how many there were."""
    place = np.full(len(ranking.nodes), -1, np.int32)
    place[shown] = np.arange(len(shown))
    # Each link becomes a number that sorts by: no keypaper in it, later end, other end, direction.
    size, kept, count = len(shown), np.empty(0, np.int64), 0
    shape = (2, size, size, 2)
    for source, target in ranking.links.between_two():
        both = (place[source] >= 0) & (place[target] >= 0)
        citer, cited = place[source[both]], place[target[both]]
        early, late = np.minimum(citer, cited), np.maximum(citer, cited)
        keys = np.ravel_multi_index((early >= ranking.keypaper_count, late, early, citer == late), shape)
        kept, count = np.sort(np.concatenate([kept, keys]))[:MOST_LINKS], count + len(keys)
    _, late, early, late_cites = np.unravel_index(kept, shape)
    return [np.where(late_cites, late, early).tolist(), np.where(late_cites, early, late).tolist()], count


def _years(all_years: pa.ChunkedArray, kinds: np.ndarray) -> list[dict[str, Any]]:
    """A bar for each year of all the candidates. The first and last also hold the years beyond them."""
    years, kinds = all_years.drop_null().to_numpy(), kinds[all_years.is_valid().to_numpy()]
    if not len(years):
        return []
    # A mistyped year such as 2109 must not push every real one into the first bar.
    last = int(years[years <= max(np.median(years), date.today().year + 1)].max())
    first = max(int(years.min()), last - MOST_YEAR_BARS + 1)
    places, bars = years.clip(first, last), []
    for year in range(first, last + 1):
        held = places == year
        earliest, latest = int(years[held].min(initial=year)), int(years[held].max(initial=year))
        bars.append(
            {
                "label": f"{'≤' if earliest < year else '≥' if latest > year else ''}{year}",
                "years": (earliest, latest),
                "kinds": {kind: int((kinds[held] == kind).sum()) for kind in KINDS.values()},
                "total": int(held.sum()),
            }
        )
    return bars
