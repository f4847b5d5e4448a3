"""Checks a search's keypapers without searching, and tells what the search would find and cost."""

import math
import os
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from snapshot_assets.core.arrays import distinct
from snapshot_assets.core.identifiers import bare_doi, work_url
from snapshot_assets.index.keys import work_numbers
from snapshot_assets.references.entry import Entry
from snapshot_assets.references.matching import Match, MatchedBy, Reason, Status
from snapshot_assets.snowball.inputs import Inputs, api_pages
from snapshot_assets.snowball.keypapers import resolve
from snapshot_assets.snowball.options import MOST_FILTER_VALUES, Direction, Options
from snapshot_assets.snowball.snapshot import SnapshotSource
from snapshot_assets.snowball.source import Ids, WorkSource
from snapshot_assets.snowball.workspace import Workspace

_COLUMNS = ("id", "title", "publication_year", "citation", "doi", "primary_location")


class Work(msgspec.Struct, frozen=True):
    id: str
    title: str | None
    year: int | None
    citation: str | None
    venue: str | None
    doi: str | None
    is_retracted: bool | None
    references: int
    citers: int


class CheckedEntry(msgspec.Struct, frozen=True):
    entry: Entry
    status: Status
    matched_by: MatchedBy | None
    reason: Reason | None
    works: tuple[Work, ...]
    possible: tuple[Work, ...]
    """The works that came close and were not taken."""


class Checked(msgspec.Struct, frozen=True):
    entries: tuple[CheckedEntry, ...]
    credits_left: int | None = None
    warnings: tuple[str, ...] = ()


class Estimate(msgspec.Struct, frozen=True):
    works: int
    """Before duplicates and filters, so at most this many are left to screen."""
    credits: int


def check_keypapers(keypapers: Any = (), **options: Any) -> Checked:
    """What each entry matches, with the options of `sa.snowball`.

    With an `output`, the API's answers are kept there for a day, and a search into it does not pay again.
    """
    with ExitStack() as stack:
        output = options.pop("output", None) or stack.enter_context(tempfile.TemporaryDirectory())
        inputs = Inputs.read(Options.of(keypapers=keypapers, output=output, **options))
        checked, pages = inputs.options, None
        if checked.snapshot:
            source: WorkSource = SnapshotSource(checked.snapshot, checked)
        else:
            from snapshot_assets.snowball.api.source import ApiSource

            space = stack.enter_context(Workspace.claim(Path(checked.output)))
            pages = stack.enter_context(api_pages(checked, space.pages, os.environ))
            source = ApiSource(pages, checked)
        matches = resolve(inputs.keypapers.entries, source)
        named = distinct([number for match in matches for number in (*match.works, *match.possible)])
        works = dict(_described(source, named))
        return Checked(
            tuple(_checked(match, works) for match in matches),
            pages.client.credits if pages else None,
            (*inputs.keypapers.warnings, *source.warnings),
        )


def estimate(
    works: Iterable[Work],
    *,
    direction: Direction = "both",
    indirect: int = 0,
    max_results: int | None = None,
    online: bool = False,
) -> Estimate:
    """The size and the cost of one round from these keypapers."""
    keypapers = {work.id: work for work in works}.values()
    citers = sum(work.citers for work in keypapers if max_results is None or work.citers <= max_results)
    references = sum(work.references for work in keypapers)
    found = citers * (direction != "cited") + references * (direction != "citing")
    # Following a shared reference takes about a page, and indirect links need both directions.
    fetched = citers + references * (1 + MOST_FILTER_VALUES) + indirect if indirect else found
    credits = math.ceil(fetched / MOST_FILTER_VALUES) + math.ceil(len(keypapers) / 10)
    return Estimate(found + indirect, credits if online else 0)


def _checked(match: Match, works: dict[int, Work]) -> CheckedEntry:
    def described(numbers: Sequence[int]) -> tuple[Work, ...]:
        return tuple(works[number] for number in numbers)

    return CheckedEntry(
        match.entry,
        match.status,
        match.matched_by,
        match.reason,
        described(match.works),
        described(match.possible),
    )


def _described(source: WorkSource, works: Ids) -> Iterator[tuple[int, Work]]:
    references = Counter(number for links in source.links_from(works) for number in links.source.tolist())
    citers = dict(zip(works.tolist(), source.citer_counts(works).tolist(), strict=True))
    retracted = dict(zip(works.tolist(), source.facts(works)["is_retracted"].to_pylist(), strict=True))
    tables: Iterable[pa.Table] = source.records(
        works, [name for name in _COLUMNS if name in source.schema.names]
    )
    for table in tables:
        for number, row in zip(work_numbers(table["id"]).tolist(), table.to_pylist(), strict=True):
            yield (
                number,
                Work(
                    id=work_url(number),
                    title=row["title"],
                    year=row["publication_year"],
                    citation=row.get("citation"),
                    venue=((row.get("primary_location") or {}).get("source") or {}).get("display_name"),
                    doi=row["doi"] and bare_doi(row["doi"]),
                    is_retracted=retracted[number],
                    references=references[number],
                    citers=citers[number],
                ),
            )
