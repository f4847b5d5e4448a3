"""What a search returns."""

import os
from pathlib import Path
from typing import ClassVar

from snapshot_assets.core.report import Figure, Report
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
        made, retracted = self.provenance, self.provenance.retracted_keypapers
        figures: dict[str, Figure] = {
            "Source": made.endpoint or f"snapshot of {made.release or 'an unknown date'}",
            "Keypapers": len(made.keypapers),
            "Retracted keypapers": NOT_CHECKED if retracted is None else len(retracted),
            "Nodes": made.nodes,
            "Citing": sum(step.citing for step in made.per_round),
            "Cited": sum(step.cited for step in made.per_round),
        }
        removed = made.removed
        optional = {
            "Excluded by year": removed.year,
            "Excluded by type": removed.type,
            "Excluded by language": removed.language,
            "Excluded as retracted": removed.retracted,
            "Screened already": removed.screened,
        }
        figures |= {label: count for label, count in optional.items() if count}
        figures["To screen"] = made.candidates
        figures["Of those, retracted"] = (
            NOT_CHECKED if made.retracted_candidates is None else made.retracted_candidates
        )
        if made.edges is not None:
            figures["Core edges"] = made.edges.core
            figures["Extended edges"] = made.edges.extended
            figures["Outside edges"] = made.edges.outside
        return figures | {"Seconds": self.seconds}

    def rows(self) -> list[dict[str, Figure]]:
        return [
            {
                "Round": step.round,
                "Expanded": step.expanded,
                "New citing": step.citing,
                "New cited": step.cited,
                "Excluded": step.removed.total,
                "To screen": step.candidates,
            }
            for step in self.provenance.per_round
            if self.provenance.rounds > 1
        ]

    def notes(self) -> list[str]:
        pages = [f"Open {self.output / name} in a browser." for name in self.files if name.endswith(".html")]
        return [f"{self.output} holds {', '.join(self.files)}.", *pages]
