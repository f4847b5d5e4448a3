"""Asks the API's search for the works that some titles may name. The matching rule then chooses."""

from collections.abc import Callable, Sequence

import pyarrow as pa

from snapshot_assets.references.entry import Entry
from snapshot_assets.references.same_study import search_words
from snapshot_assets.references.work_table import WorkTable, match_table
from snapshot_assets.snowball.source import Ids, union


def searched_works(
    entries: Sequence[Entry], search: Callable[[list[str]], Ids], describe: Callable[[Ids], pa.Table]
) -> WorkTable:
    """A search needs all its words, so a title that finds nothing is tried again without its subtitle."""
    whole, main = ([search_words(e.title or "", subtitle=keep) for e in entries] for keep in (True, False))
    works = search(whole)
    table = describe(works)
    matches = zip(match_table(entries, table), whole, main, strict=True)
    if again := [shorter for match, words, shorter in matches if not match.compared and shorter != words]:
        table = describe(union(works, search(again)))
    return WorkTable(table)
