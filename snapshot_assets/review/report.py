"""One HTML page that needs no network and holds no local path."""

import csv
import io
from datetime import date
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from snapshot_assets.core.identifiers import short_id
from snapshot_assets.core.text import FORMULA_STARTS
from snapshot_assets.references.header import SEPARATORS
from snapshot_assets.references.spreadsheet_numbers import lost_digits
from snapshot_assets.review import methods
from snapshot_assets.review.cells import (
    Text,
    glued,
    joined,
    present,
    short_ids,
    visible,
    where_matching,
    whole,
)
from snapshot_assets.review.ranking import Ranking
from snapshot_assets.review.works import RankedWorks
from snapshot_assets.snowball.folder import SnowballFolder
from snapshot_assets.snowball.layout import GAPS, KEYPAPERS

# What a browser opens in a moment. The page says when it meets one of these.
MOST_CANDIDATES = 25_000
MOST_LINKS = 200_000
MOST_ABSTRACTS = 2_000
MOST_ENTRIES = 10_000
LONGEST_TEXT = 2_000
AUTHORS_SHOWN = 6
MOST_YEAR_BARS = 50
STATUSES = ("invalid", "not_found", "ambiguous", "resolved")
AS_THEY_ARE = (
    *("rank", "doi", "year", "type", "venue", "relation", "round", "cited_by_count", "is_retracted"),
    *("direct_links", "co_citations", "shared_references"),
)


@cache
def _template() -> jinja2.Template:
    def asset(name: str) -> str:
        return (files(__package__) / "page" / name).read_text("utf-8")

    templates = jinja2.Environment(
        loader=jinja2.FunctionLoader(asset),
        # Compiling the page takes longer than filling it for a small search.
        bytecode_cache=jinja2.FileSystemBytecodeCache(pattern=f"snapshot-assets-{jinja2.__version__}-%s"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        optimized=False,
    )
    templates.filters |= {"n": "{:,}".format, "count": methods.count}
    templates.tests["rounded"] = lost_digits
    templates.globals["asset"] = asset
    return templates.get_template("report.html")


def write_report(works: RankedWorks, path: Path) -> None:
    ranking, search = works.ranking, works.ranking.provenance
    shown = ranking.order[: ranking.keypaper_count + MOST_CANDIDATES]
    links, link_count = _links(ranking, shown)
    data = {"works": _columns(works, shown), "links": links, "keypapers": ranking.keypaper_count}
    candidates = ranking.nodes.take(works.candidates().positions)
    retracted = whole(candidates["is_retracted"]).true_count
    duplicates = len(candidates) - candidates["likely_duplicate_of"].null_count
    entries = _entries(ranking.snowball)

    html = _template().render(
        search=search,
        date=methods.search_date(search),
        index=methods.index_name(search),
        direction=methods.DIRECTIONS[search.direction],
        methods=methods.methods_paragraph(search, retracted, duplicates),
        filters=methods.filters(search),
        retracted=retracted,
        duplicates=duplicates,
        years=_years(candidates),
        entries=entries[:MOST_ENTRIES],
        entry_count=len(entries),
        candidates_shown=len(shown) - ranking.keypaper_count,
        links_shown=len(links[0]),
        link_count=link_count,
        abstracts_shown=MOST_ABSTRACTS,
        # With no "<" in it, no text can end the script element.
        data=msgspec.json.encode(data).decode().replace("<", "\\u003c"),
    )
    path.write_bytes(html.encode())


def _columns(works: RankedWorks, shown: np.ndarray) -> dict[str, list[Any]]:
    """The page's works, a list for each field. A keypaper's place in them is its position."""
    columns: dict[str, list[Any]] = {}
    done, abstracts_end = 0, works.ranking.keypaper_count + MOST_ABSTRACTS
    for page in works:
        page = page[: len(shown) - done]
        more_authors = pc.greater(pc.list_value_length(page["authors"]), AUTHORS_SHOWN)
        fields = {
            **{name: page[name] for name in AS_THEY_ARE},
            "id": short_ids(page["id"]),
            "title": _readable(page["title"]),
            "authors": present(
                joined(pc.list_slice(page["authors"], 0, AUTHORS_SHOWN), "; "),
                pc.if_else(more_authors, "; …", None),
            ),
            "abstract": _readable(page["abstract"][: max(0, abstracts_end - done)]),
            "likely_duplicate_of": short_ids(page["likely_duplicate_of"]),
            "keypapers": works.ranking.nodes["keypapers"].take(shown[done : done + len(page)]),
        }
        for name, values in fields.items():
            shown_values = visible(values) if values.type == pa.string() else values
            columns.setdefault(name, []).extend(shown_values.to_pylist())
        if (done := done + len(page)) == len(shown):
            break
    return columns


def _readable(texts: Text) -> Text:
    """Without the typesetting that publishers leave in titles, and of bounded length."""
    typesetting = r"</?(?:i|em|sub|sup|scp)>"
    texts = where_matching(texts, typesetting, lambda few: pc.replace_substring_regex(few, typesetting, ""))
    start = pc.utf8_slice_codeunits(texts, 0, LONGEST_TEXT)
    return pc.if_else(pc.equal(start, texts), texts, glued(start, "…"))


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


def _years(candidates: pa.Table) -> list[dict[str, Any]]:
    """A bar for each year of all the candidates. The first bar also holds the years before it."""
    dated = candidates.filter(candidates["year"].is_valid().combine_chunks())
    if not len(dated):
        return []
    years, citing = dated["year"].to_numpy(), pc.equal(dated["relation"], "citing").to_numpy()
    # A mistyped year such as 2109 must not push every real one into the first bar.
    last = int(years[years <= max(np.median(years), date.today().year + 1)].max())
    first = max(int(years.min()), last - MOST_YEAR_BARS + 1)
    bars = years.clip(first, last) - first
    citers, cited = (
        np.bincount(bars[side], minlength=last - first + 1).tolist() for side in (citing, ~citing)
    )
    labels = [str(year) for year in range(first, last + 1)]
    labels[0] = f"≤{labels[0]}" if years.min() < first else labels[0]
    labels[-1] = f"≥{labels[-1]}" if years.max() > last else labels[-1]
    return [
        {"label": label, "citing": up, "cited": down, "total": up + down}
        for label, up, down in zip(labels, citers, cited, strict=True)
    ]


def _entries(snowball: SnowballFolder) -> list[dict[str, Any]]:
    """Each input entry with the gaps of its keypapers. Those that need attention come first."""
    try:
        gaps = {row["id"]: {**row, "id": short_id(row["id"])} for row in _csv_rows(snowball.path / GAPS)}
        entries = [
            {**row, "number": number, "works": [gaps[work] for work in row["id"].split()]}
            for number, row in enumerate(_csv_rows(snowball.path / KEYPAPERS), 1)
        ]
        return sorted(entries, key=lambda entry: STATUSES.index(entry["status"]))
    except (KeyError, ValueError, csv.Error, FileNotFoundError) as error:
        raise snowball.damaged(f"{KEYPAPERS} or {GAPS} is not as the search wrote it: {error}") from None


def _csv_rows(path: Path) -> list[dict[str, str]]:
    """A spreadsheet may have saved the file again, with its own separator and empty rows."""
    guarded = tuple(f"'{start}" for start in FORMULA_STARTS)
    text = visible(pa.array([path.read_bytes().decode("utf-8-sig")]))[0].as_py()
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    separator = max(SEPARATORS, key=text.partition("\n")[0].count)
    return [
        {name: cell[1:] if cell.startswith(guarded) else cell for name, cell in row.items() if name}
        for row in csv.DictReader(io.StringIO(text, newline=""), delimiter=separator, restval="")
        if any(row.values())
    ]
