"""A review's decisions as files: those that another tool made, and those that the next iteration takes."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.files import atomic_file
from snapshot_assets.core.identifiers import work_url
from snapshot_assets.core.text import spreadsheet_text
from snapshot_assets.hosting.records import Key
from snapshot_assets.hosting.store import ReviewStore
from snapshot_assets.snowball.history import match_decisions

COLUMNS = ("id", "decision", "doi", "year", "title", "iteration")
EXAMPLES = 3


class Merged(NamedTuple):
    stored: int
    reversed: int
    """Of those, the ones that replaced the opposite decision."""
    disputed: int
    unmatched: int
    """Decisions about records that this review never offered."""
    examples: list[str]


def screened_keys(store: ReviewStore, review: str) -> list[Key]:
    return [key for key in store.keys(review) if store.iteration(key).status == "done"]


def as_csv(store: ReviewStore, review: str) -> bytes:
    """Every decision of the review, as a decisions file."""
    table = csv.writer(text := io.StringIO())
    table.writerow(COLUMNS)
    for key in screened_keys(store, review):
        table.writerows([*map(spreadsheet_text, row), key.number] for row in store.screening(key).decided())
    return text.getvalue().encode("utf-8-sig")


def unused(store: ReviewStore, review: str) -> list[str]:
    """The decisions that no iteration has started from yet."""
    keys = screened_keys(store, review)
    made = {row[:2] for key in keys for row in store.screening(key).decided()}
    last = [key for key in keys if store.iteration(key).kind == "next"][-1:]
    return [decision for _, decision in made.difference(*(_read(store.decisions_file(key)) for key in last))]


def hand_on(store: ReviewStore, key: Key) -> int:
    """Fix the decisions that the new iteration `key` starts from. Returns how many more are included."""
    if not (new := unused(store, key.review)):
        raise InputError(
            "There are no new decisions to go on from. Screen some candidates, or upload your decisions."
        )
    with atomic_file(store.decisions_file(key)) as partial:
        partial.write_bytes(as_csv(store, key.review))
    return new.count("include")


def _read(path: Path) -> set[tuple[str, ...]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {tuple(row[:2]) for row in csv.reader(file)}


def merge(store: ReviewStore, review: str, files: Sequence[Path]) -> Merged:
    """Store the decisions of another tool's files. A file that is refused changes nothing."""
    keys = screened_keys(store, review)
    matched = match_decisions(store.search_folder(keys[-1]), files)
    made = {work_url(number): word for number, word in matched.by_work.items()}
    stored: set[str] = set()
    reversals = 0
    for key in keys:
        before = store.screening(key).merge(made)
        stored |= before.keys()
        reversals += sum(decision not in ("", made[work]) for work, decision in before.items())
    others = [entry.title or entry.input for entry in matched.unmatched] + sorted(made.keys() - stored)
    return Merged(len(stored), reversals, len(matched.disputed), len(others), others[:EXAMPLES])
