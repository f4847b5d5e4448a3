"""What a search returns."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from msgspec.structs import asdict

from snapshot_assets.core.remedies import option
from snapshot_assets.core.report import Figure, Report
from snapshot_assets.snowball.options import MOST_FILTER_VALUES
from snapshot_assets.snowball.provenance import Provenance

NOT_CHECKED = "not checked"


class SnowballReport(Report, frozen=True, kw_only=True):
    """It also stands for its folder, so `read_snowball(snowball(...))` works."""

    title: ClassVar[str] = "Snowball"

    output: Path
    provenance: Provenance
    files: tuple[str, ...]
    """What the search put at the top of `output`."""
    seconds: float

    def __fspath__(self) -> str:
        return os.fspath(self.output)

    def figures(self) -> dict[str, Figure]:
        made, flow, retracted = self.provenance, self.provenance.flow, self.provenance.retracted_keypapers
        source = made.endpoint or f"snapshot of {made.release or 'an unknown date'}"
        figures: dict[str, Figure | None] = {
            "Source": source,
            "Iteration": len(made.iterations) if made.earlier else None,
            "Filters": "; ".join(_filters(made)) or None,
            "Keypapers": len(made.keypapers),
            "Entries matched by title": made.entries.by_title or None,
            "Entries that matched nothing": made.entries.unmatched or None,
            "Retracted keypapers": NOT_CHECKED if retracted is None else len(retracted),
            "Backward: works that they cite": flow.found_cited if made.direction != "citing" else None,
            "Forward: works that cite them": flow.found_citing if made.direction != "cited" else None,
            "Co-cited": flow.co_cited if made.indirect else None,
            "Co-citing": flow.co_citing if made.indirect else None,
            "Records identified": flow.identified,
            "Duplicates": flow.duplicates,
            "Excluded by year": flow.removed.year or None,
            "Excluded by type": flow.removed.type or None,
            "Excluded by language": flow.removed.language or None,
            "Excluded as retracted": flow.removed.retracted or None,
            "Screened already": flow.removed.screened or None,
            "Seen in earlier iterations": flow.earlier if made.earlier else None,
            "To screen": flow.candidates,
            "Of those, retracted": NOT_CHECKED
            if made.retracted_candidates is None
            else made.retracted_candidates,
            "Nodes": made.nodes,
            **({f"{name.title()} edges": n for name, n in asdict(made.edges).items()} if made.edges else {}),
            "Seconds": self.seconds,
        }
        return {label: figure for label, figure in figures.items() if figure is not None}

    def rows(self) -> list[dict[str, Figure]]:
        """The iterations of a review, or else the rounds of a search."""
        made = self.provenance
        if made.earlier:
            dated = [(f"{n} ({i.created_at:%Y-%m-%d})", i.flow) for n, i in enumerate(made.iterations, 1)]
            return [
                {
                    "Iteration": name,
                    "Identified": flow.identified,
                    "Removed": flow.identified - flow.candidates,
                    "To screen": flow.candidates,
                    "Included": flow.included,
                    "Excluded": flow.excluded,
                    "No decision": flow.undecided,
                }
                for name, flow in (*dated, ("Whole review", made.total))
            ]
        return [
            {
                "Round": step.round,
                "Expanded": step.expanded,
                "New citing": step.citing,
                "New cited": step.cited,
                "Excluded": step.removed.total,
                "To screen": step.candidates,
            }
            for step in made.per_round
            if made.rounds > 1
        ]

    def notes(self) -> list[str]:
        made = self.provenance
        notes = [f"{self.output} holds {', '.join(self.files)}."]
        notes += (f"Open {self.output / name} in a browser." for name in self.files if name.endswith(".html"))
        if made.lacks_abstracts:
            credits = math.ceil((len(made.keypapers) + made.candidates) / MOST_FILTER_VALUES)
            notes.append(
                f"To get abstracts from the API, search with {option('fetch_abstracts', True)}. "
                f"It costs about {credits:,} credit{'s' * (credits != 1)}."
            )
        if made.earlier and not made.candidates:
            notes.append("This iteration found nothing new.")
        return notes


def _filters(made: Provenance) -> Iterator[str]:
    if made.from_year or made.to_year:
        yield " ".join(
            f"{word} {year}" for word, year in (("from", made.from_year), ("to", made.to_year)) if year
        )
    yield from (", ".join(values) for values in (made.types, made.languages) if values)
    if made.exclude_retracted:
        yield "not retracted"
