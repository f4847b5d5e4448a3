"""What became of the references that a reviewer gave, as the report lists them."""

import csv
from typing import NamedTuple

from snapshot_assets.review.ranking import Ranking
from snapshot_assets.snowball.layout import EXCLUSIONS, GAPS, KEYPAPERS
from snapshot_assets.snowball.outcomes import Outcome, read_csv, read_outcomes

STATUSES = ("invalid", "not_found", "ambiguous", "resolved")


class KeypaperRow(NamedTuple):
    number: int
    outcome: Outcome
    works: list[dict[str, str]]
    """Their rows of `keypaper_gaps.csv`."""
    retracted: bool
    unreferenced: bool


class ListedEntries(NamedTuple):
    keypapers: list[KeypaperRow]
    """Those that need attention come first."""
    by_title: list[tuple[str, Outcome]]
    """With the role of each: keypaper, or screened."""
    doubtful_exclusions: list[Outcome]
    """They removed nothing, and perhaps should have."""


def read_entries(ranking: Ranking) -> ListedEntries:
    folder, nodes = ranking.snowball.path, ranking.nodes[: ranking.keypaper_count]
    retracted = set(nodes["id"].filter(nodes["is_retracted"]).to_pylist())
    try:
        gaps = {row["id"]: row for row in read_csv(folder / GAPS, "references_listed")}
        keypapers = read_outcomes(folder / KEYPAPERS)
        exclusions = read_outcomes(folder / EXCLUSIONS) if (folder / EXCLUSIONS).exists() else []
        rows = []
        for number, outcome in enumerate(keypapers, 1):
            works = [gaps[work] for work in outcome.id.split()]
            unreferenced = any(work["references_listed"] == "0" for work in works)
            is_retracted = not retracted.isdisjoint(outcome.id.split())
            rows.append(KeypaperRow(number, outcome, works, is_retracted, unreferenced))
    except (KeyError, ValueError, csv.Error, FileNotFoundError) as error:
        cause = f"{KEYPAPERS}, {EXCLUSIONS} or {GAPS} is not as the search wrote it: {error}"
        raise ranking.snowball.damaged(cause) from None
    rows.sort(key=lambda row: (not row.retracted, STATUSES.index(row.outcome.status), not row.unreferenced))
    roles = {"keypaper": keypapers, "screened": exclusions}
    return ListedEntries(
        rows,
        [(role, one) for role, outcomes in roles.items() for one in outcomes if one.matched_by == "title"],
        [one for one in exclusions if one.status == "invalid" or one.reason],
    )
