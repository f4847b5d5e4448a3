"""A snowball in another format."""

from collections.abc import Callable
from pathlib import Path
from typing import ClassVar

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.paths import StrPath
from snapshot_assets.core.publish import exists_already, placing
from snapshot_assets.core.remedies import option
from snapshot_assets.core.report import Figure, Report
from snapshot_assets.review.citations import (
    MOST_RIS_BYTES,
    MOST_RIS_RECORDS,
    ris_parts,
    write_bibtex,
    write_ris,
)
from snapshot_assets.review.graphml import write_graphml
from snapshot_assets.review.prisma import write_prisma
from snapshot_assets.review.ranking import read_ranking
from snapshot_assets.review.report import write_report
from snapshot_assets.review.sheets import write_csv
from snapshot_assets.review.vosviewer import write_vosviewer
from snapshot_assets.review.workbook import write_xlsx
from snapshot_assets.review.works import RankedWorks, ranked_works
from snapshot_assets.snowball import layout
from snapshot_assets.snowball.report import NOT_CHECKED

WRITERS: dict[str, Callable[[RankedWorks, Path], None]] = {
    "ris": write_ris,
    "bibtex": write_bibtex,
    "csv": write_csv,
    "xlsx": write_xlsx,
    "graphml": write_graphml,
    "vosviewer": write_vosviewer,
    "html": write_report,
    "prisma": write_prisma,
}
ALIASES = {"bib": "bibtex", "htm": "html", "json": "vosviewer", "svg": "prisma"}
OF_THE_WHOLE_SEARCH = ("html", "prisma")


class ExportReport(Report, frozen=True, kw_only=True):
    title: ClassVar[str] = "Export"

    format: str
    files: tuple[str, ...]
    keypapers: int
    candidates: int
    excluded: int
    """Nodes that a filter or an exclusion keeps out of every export."""
    retracted: int | None
    """None where it was not checked."""
    likely_duplicates: int

    def figures(self) -> dict[str, Figure]:
        return {
            "Format": self.format,
            "Keypapers": self.keypapers,
            "Candidates": self.candidates,
            "Left out by filters and exclusions": self.excluded,
            "Flagged as retracted": NOT_CHECKED if self.retracted is None else self.retracted,
            "Flagged as likely duplicates": self.likely_duplicates,
        }

    def notes(self) -> list[str]:
        split = (
            f"Covidence takes {MOST_RIS_RECORDS:,} records and {MOST_RIS_BYTES // 10**6} MB a file. "
            f"Import all {len(self.files)} of these."
        )
        return [f"Wrote {file}" for file in self.files] + [split] * (len(self.files) > 1)


def export(
    snowball_dir: StrPath,
    output: StrPath,
    format: str | None = None,
    overwrite: bool = False,
    *,
    keypapers: bool = True,
    direction: str | None = None,
    top: int | None = None,
) -> ExportReport:
    """Write the keypapers, then the candidates in ranked order. The format defaults to the extension's.

    `direction` keeps the candidates found one way: `citing` (forward), `cited` (backward) or `indirect`.
    `top` keeps only the best so many of them.
    """
    folder, target = Path(snowball_dir).expanduser(), Path(output).expanduser()
    format = _format(format, target)
    if format in OF_THE_WHOLE_SEARCH and (direction or top):
        given = option("direction" if direction else "top")
        raise InputError(f"The {format} format describes the whole search. Leave out {given}.")
    earlier = _earlier_export(folder, target, format, overwrite)
    ranking = read_ranking(folder)
    chosen = ranking.chosen(keypapers or format in OF_THE_WHOLE_SEARCH, direction, top)
    with placing(target, overwrite, earlier) as path, ranked_works(ranking, chosen, path.parent) as works:
        WRITERS[format](works, path)
    written = [target] if target.exists() else ris_parts(target)
    retracted, duplicates = ranking.flagged(chosen)
    return ExportReport(
        format=format,
        files=tuple(map(str, written)),
        keypapers=len(works) - len(works.candidates()),
        candidates=len(works.candidates()),
        excluded=len(ranking.nodes) - len(ranking.order),
        retracted=retracted,
        likely_duplicates=duplicates,
        warnings=ranking.caveats,
    )


def _format(chosen: str | None, target: Path) -> str:
    name = (chosen or target.suffix).lower().removeprefix(".")
    if (name := ALIASES.get(name, name)) not in WRITERS:
        cause = f"There is no format {chosen!r}" if chosen else f"The name {target.name!r} tells no format"
        endings = ".ris, .bib, .csv, .xlsx, .graphml, .json, .html or .svg"
        raise InputError(f"{cause}. End the name in {endings}, or give {option('format')}.")
    return name


def _earlier_export(folder: Path, target: Path, format: str, overwrite: bool) -> set[Path]:
    """The files that this export replaces, once it is known that it may."""
    if target.is_dir():
        raise InputError(f"{target} is a folder. Name a file, such as {target / 'works.ris'}.")
    layout.refuse_own_file(folder, target)
    parts = ris_parts(target) if format == "ris" else {}
    # Too few parts are what a kill leaves. `placing` checks that they are this export's.
    if not overwrite and (target.exists() or len(parts) in parts.values()):
        raise exists_already(target if target.exists() else min(parts))
    return {*parts, *[target] * target.exists()}
