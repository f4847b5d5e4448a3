"""For each keypaper, what the search could and could not follow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from snapshot_assets.core.identifiers import work_url
from snapshot_assets.references.spreadsheet_numbers import some
from snapshot_assets.snowball.layout import GAPS
from snapshot_assets.snowball.options import Options
from snapshot_assets.snowball.outcomes import Identity, write_csv
from snapshot_assets.snowball.walk import Walk

LONGEST_LIST = 5000
COLUMNS = (
    "id",
    "title",
    "references_listed",
    "references_found",
    "references_missing",
    "citers_found",
    "stopped_by_max_results",
    "note",
)


@dataclass
class KeypaperLinks:
    identity: Identity
    listed: int
    found: int
    """References that are nodes."""
    citers: int = 0
    """Nodes that cite it."""


def write_gaps(
    folder: Path,
    keypapers: Mapping[int, KeypaperLinks],
    cut_lists: Sequence[int],
    walk: Walk,
    options: Options,
) -> list[str]:
    """Write the table, and return the warnings that it gives reason for."""
    stopped = {work.id: work.citers for work in walk.stopped if work.round == 0}
    followed = options.direction != "citing"
    rows, unreferenced = [], []
    for number, paper in sorted(keypapers.items()):
        url, notes = work_url(number), []
        if not paper.listed:
            unreferenced.append(f"W{number}")
            notes.append("OpenAlex holds no references for this work: read its reference list by hand.")
        if number in cut_lists:
            notes.append(f"OpenAlex's list stops at {LONGEST_LIST:,} references: read the rest by hand.")
        if url in stopped:
            notes.append(f"Its {stopped[url]:,} citers were not followed.")
        found, missing = (paper.found, paper.listed - paper.found) if followed else (None, None)
        was_stopped = "true" if url in stopped else "false"
        rows.append(
            [
                url,
                paper.identity.title,
                paper.listed,
                found,
                missing,
                paper.citers,
                was_stopped,
                " ".join(notes),
            ]
        )
    write_csv(folder / GAPS, COLUMNS, rows)

    warnings = []
    if unreferenced:
        warnings.append(
            f"Keypapers for which OpenAlex holds no references ({len(unreferenced):,}): "
            f"{some(unreferenced)}. See {GAPS}."
        )
    if cut_lists:
        warnings.append(
            f"Works whose reference list OpenAlex cut at {LONGEST_LIST:,}, so the rest were not followed "
            f"({len(cut_lists):,}): {some(f'W{number}' for number in cut_lists)}."
        )
    if walk.stopped:
        names = some(f"{work.id.rpartition('/')[2]} ({work.citers:,} citers)" for work in walk.stopped)
        warnings.append(
            f"Works whose citers were not followed, since they have more than {options.max_results:,} "
            f"({len(walk.stopped):,}): {names}."
        )
    return warnings
